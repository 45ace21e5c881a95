"""The one fit loop: weight averaging, early stopping, checkpoints, and any number of processes."""

import copy
import io
import math
from concurrent.futures import CancelledError
from dataclasses import dataclass, field
from pathlib import Path
from threading import Event
from typing import Any

import torch
from torch import Tensor, distributed, nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from bidcast.atomic import replacing
from bidcast.bundle import Check
from bidcast.errors import BidcastError
from bidcast.settings import FitSettings
from bidcast.training.layers import Embeddings, PiecewiseLinear
from bidcast.training.store import Batch, Store

_PATIENCE = 8  # checks without a gain; feature interactions often show only after a plateau


@dataclass(frozen=True)
class Run:
    """Where and how this process trains."""

    seed: int
    device: torch.device
    threads: int = 1
    rank: int = 0
    world: int = 1
    stop: Event = field(default_factory=Event)  # set when the other model failed, or the user interrupted


@dataclass(frozen=True)
class Schedule:
    batch_size: int
    steps_per_epoch: int
    steps: int
    check_every: int


def schedule(store: Store, settings: FitSettings, warm: bool) -> Schedule:
    """Batches grow with the square root of the log, and passes shrink: many for 2,000 rows, one for 10 million."""
    batch_size = settings.batch_size or int(2 ** min(max(round(math.log2(3 * store.rows**0.5)), 6), 12))
    per_epoch = store.steps(batch_size)
    visits, most = (3e5, 3) if warm else (3e6, settings.most_epochs)
    epochs = settings.epochs or min(max(visits / store.rows, 1), most)
    steps = max(round(epochs * per_epoch), 1)
    return Schedule(batch_size, per_epoch, steps, max(min(max(per_epoch, 25), steps // 8), 1))


def fit(
    network: nn.Module,
    store: Store,
    settings: FitSettings,
    run: Run,
    name: str,
    checkpoint: Path | None = None,
    warm: bool = False,
) -> list[Check]:
    """Train `network`, whose forward gives losses [members, rows], and leave it at its best validation loss."""
    plan = schedule(store, settings, warm)
    # Both hold for this thread. Small batches gain nothing from more threads, which crawl on a busy machine.
    torch.set_flush_denormal(True)
    torch.set_num_threads(run.threads if plan.batch_size >= 2048 else 1)
    if run.device.type == "cuda":
        torch.cuda.set_device(run.device)
    network.to(run.device)
    held_out = store.held_out(run.device)
    embeddings = next(module for module in network.modules() if isinstance(module, Embeddings))
    # With sparse gradients a step's cost follows the batch. It is the slower way unless the table dwarfs the batch.
    table_in_batches = len(embeddings.table) // (plan.batch_size * max(embeddings.categories, 1))
    embeddings.sparse = table_in_batches > 2 and run.device.type == "cpu"
    optimizers = _optimizers(network, embeddings, settings, store.rows, warm)
    averaged = copy.deepcopy(network).eval() if settings.averaging else network
    average_every = max(table_in_batches, 4)
    state: dict[str, Any] = {"step": 0, "checks": [], "best": copy.deepcopy(network.state_dict()), "stale": 0}
    state["least"] = _validation_loss(network, held_out, run)
    parts: list[Any] = [network, averaged, *optimizers]
    if checkpoint and checkpoint.exists():
        state = torch.load(checkpoint, run.device, weights_only=True)
        for part, saved in zip(parts, state.pop("parts"), strict=True):
            part.load_state_dict(saved)
    # Some specs leave a layer without input, such as that for an ad's numbers. A static graph may have such layers.
    model = DistributedDataParallel(network, static_graph=True) if run.world > 1 else network

    batches = store.shuffled(plan.batch_size, state["step"], run.rank, run.world, run.device)
    with tqdm(desc=name, total=plan.steps, initial=state["step"], disable=run.rank > 0 or None, leave=False) as bar:
        while state["step"] < plan.steps and state["stale"] < _PATIENCE:
            # Seeded at each check, so that a resumed run draws the same noise.
            embeddings.random = torch.Generator(run.device).manual_seed(hash((run.seed, run.rank, state["step"])))
            network.train()
            steps = range(state["step"] + 1, min(state["step"] + plan.check_every, plan.steps) + 1)
            total = torch.zeros((), device=run.device)
            for step, batch in zip(steps, batches, strict=False):
                if run.stop.is_set():
                    raise CancelledError
                losses = model(batch)
                loss = (losses * ~_held_out(batch, len(losses))).sum() * (run.world / plan.batch_size)
                loss.backward()
                for optimizer in optimizers:
                    optimizer.step()
                    optimizer.zero_grad()
                total += loss.detach() / len(losses)
                if settings.averaging and (step % average_every == 0 or step == steps[-1]):
                    _average(averaged, network, min(3 * average_every / step, 1))
                bar.update()

            validation = _validation_loss(averaged, held_out, run)
            if not math.isfinite(validation + total.item()):
                raise BidcastError(f"the {name} model's loss diverged; lower its learning_rate")
            # Progress is judged among the checks alone, since the first steps may leave a good start behind.
            gained = all(validation < earlier * (1 - 1e-4) for *_, earlier in state["checks"])
            state["step"], state["stale"] = steps[-1], 0 if gained else state["stale"] + 1
            state["checks"].append((steps[-1] / plan.steps_per_epoch, total.item() / len(steps), validation))
            if validation < state["least"]:
                state |= {"best": copy.deepcopy(averaged.state_dict()), "least": validation}
            bar.set_postfix(validation=f"{validation:.4f}")
            if checkpoint and run.rank == 0:
                # Through memory, since torch reports a full disk as an error of its own.
                torch.save(state | {"parts": [part.state_dict() for part in parts]}, saving := io.BytesIO())
                with replacing(checkpoint) as draft:
                    draft.write_bytes(saving.getbuffer())

    network.load_state_dict(state["best"])
    _flush(network)
    embeddings.sparse = False
    network.eval().cpu()
    return [Check(epoch=epoch, training_loss=loss, validation_loss=held) for epoch, loss, held in state["checks"]]


def _held_out(batch: Batch, members: int) -> Tensor:
    """[members, rows]: whether each member is kept from training on each row."""
    return batch.fold == torch.arange(members, device=batch.fold.device)[:, None]


@torch.no_grad()
def _validation_loss(network: nn.Module, held_out: list[Batch], run: Run) -> float:
    network.eval()
    losses = torch.cat([network(batch).gather(0, batch.fold[None])[0] for batch in held_out])
    loss = losses.double().mean()
    if run.world > 1:
        distributed.broadcast(loss, 0)  # Machines that round differently must still stop at the same step.
    return loss.item()


@torch.no_grad()
def _flush(network: nn.Module) -> None:
    """Zero the weights that shrinkage has all but removed. Their products would be denormal, and slow to serve."""
    for parameter in network.parameters():
        parameter.copy_(nn.functional.hardshrink(parameter, 1e-10))


@torch.no_grad()
def _average(averaged: nn.Module, network: nn.Module, rate: float) -> None:
    for mean, parameter in zip(averaged.parameters(), network.parameters(), strict=True):
        mean.lerp_(parameter, rate)


def _optimizers(network: nn.Module, embeddings: Embeddings, settings: FitSettings, rows: int, warm: bool) -> list[Any]:
    """Shrinkage is a normal prior on each embedding, so it holds a rare value near zero and leaves a common one be."""
    rate = settings.learning_rate
    vectors = [module.weight for module in network.modules() if isinstance(module, PiecewiseLinear)]
    others = [each for each in network.parameters() if all(each is not own for own in [*vectors, embeddings.table])]
    # A warm start keeps what earlier days taught: no pull toward zero, and small steps for all that values share.
    shared = rate / 10 if warm else rate
    prior = {"weight_decay": 0 if warm else settings.shrinkage / rows, "decoupled_weight_decay": False}
    groups: list[dict[str, Any]] = [
        {"params": others, "lr": shared, "weight_decay": settings.weight_decay},
        {"params": vectors, "lr": shared, **prior},
        {"params": [] if embeddings.sparse else [embeddings.table], **prior},
    ]
    optimizer: Any
    if settings.optimizer == "qhadam":
        from pytorch_optimizer import QHAdam  # Slow to import.

        optimizer = QHAdam(groups, rate, nus=(0.7, 1.0))
    elif settings.optimizer == "radam":
        optimizer = torch.optim.RAdam(groups, rate, decoupled_weight_decay=True)
    else:
        optimizer = torch.optim.Adam(groups, rate, decoupled_weight_decay=True, fused=True)
    return [optimizer, torch.optim.SparseAdam([embeddings.table], rate)] if embeddings.sparse else [optimizer]
