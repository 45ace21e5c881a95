"""From logs to a bundle."""

import hashlib
import os
import tempfile
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

import msgspec
import torch
from torch import distributed
from tqdm import tqdm

from bidcast.atomic import replacing
from bidcast.bundle import Bundle, Manifest, Training
from bidcast.errors import BidcastError
from bidcast.features import HOUR, Encoder, columns_of
from bidcast.logs.encoding import encode
from bidcast.logs.files import find_files
from bidcast.spec import Spec
from bidcast.training import weights
from bidcast.training.export import Networks, export
from bidcast.training.fit import Run, fit
from bidcast.training.lesson import Lesson, NothingToLearn
from bidcast.training.response_lesson import ResponseLesson
from bidcast.training.staging import StagedLog
from bidcast.training.store import Store
from bidcast.training.weights import Earlier
from bidcast.training.win_price_lesson import WinPriceLesson

ModelName = Literal["win_price", "response"]
TITLES = {"win_price": "win-price", "response": "click and install"}


def train(
    logs: Sequence[Path],
    spec: Spec,
    out: Path,
    *,
    seed: int = 0,
    start: Path | None = None,
    only: ModelName | None = None,
    device: str = "auto",
    checkpoint: Path | None = None,
) -> Manifest:
    """Train each model that the logs have labels for, or `only` one, and write the bundle.

    With `start`, training goes on from that bundle's weights, and a model that is not trained is kept from it.
    """
    if any(out.resolve() == log.resolve() for log in find_files(logs)):
        raise BidcastError(f"{out}: this is one of the logs; write the bundle elsewhere")
    earlier = Earlier(Bundle.read(start)) if start else None
    if earlier:
        _check_same_features(spec, earlier.manifest)
    with ExitStack() as stack:
        run = stack.enter_context(_processes(seed, device))
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="bidcast-")))
        draft = stack.enter_context(replacing(out)) if run.rank == 0 else scratch / "unused"
        log = StagedLog(logs, spec, scratch)
        lessons, notes = _lessons(log, earlier, only, seed)
        columns = (
            earlier.manifest.columns if earlier else columns_of(spec, log.one("SELECT count(time) FROM log")[0] > 0)
        )
        known = log.vocabularies(columns, earlier.known if earlier else {})
        encoder = Encoder(columns, known, spec.zone)
        stores = _encode(log, encoder, lessons, scratch, seed)

        networks = earlier.networks(encoder) if earlier else Networks(None, None)
        models: dict[str, Any] = {name: getattr(earlier.manifest, name) for name in TITLES} if earlier else {}
        saved = {name: _checkpoint(checkpoint, name, stores[name], spec, seed, earlier) for name in lessons}
        for name, lesson in lessons.items():
            torch.manual_seed(seed)
            setattr(networks, name, network := lesson.network(encoder))
            if earlier and models[name]:
                earlier.load(name, network, encoder)
            else:
                lesson.measure(network, stores[name])

        def learn(name: str) -> Training:
            network, lesson, store, warm = getattr(networks, name), lessons[name], stores[name], models.get(name)
            history = fit(network, store, lesson.settings, run, TITLES[name], saved[name], bool(warm))
            if not warm:
                network.embeddings.forget(store.seen, encoder)
            return lesson.finish(network, store, history).since(warm)

        models |= _side_by_side(learn, list(lessons), run)
        manifest = Manifest(trained_at=datetime.now(UTC), spec=spec, columns=columns, notes=notes, **models)
        if run.rank == 0:
            parts = export(networks, next(iter(stores.values()))), msgspec.json.encode(known), weights.pack(networks)
            manifest = Bundle(manifest, *parts).write(draft)
    for file in saved.values():
        if file and run.rank == 0:
            file.unlink(missing_ok=True)
    return manifest


def _side_by_side(learn: Callable[[str], Training], names: list[str], run: Run) -> dict[str, Training]:
    """Each model on a thread of its own. Processes that exchange gradients must take them in turn."""
    with ThreadPoolExecutor(len(names) if run.world == 1 else 1) as pool:
        try:
            running = {pool.submit(learn, name): name for name in names}
            return {running[done]: done.result() for done in as_completed(running)}
        finally:
            run.stop.set()


def _lessons(
    log: StagedLog, earlier: Earlier | None, only: ModelName | None, seed: int
) -> tuple[dict[str, Lesson], list[str]]:
    lessons: dict[str, Lesson] = {}
    notes = [f"{rows:,} rows: {what}" for what, rows in log.mended.items()]
    for name, title in TITLES.items():
        before = getattr(earlier.manifest, name) if earlier else None
        try:
            if only not in (None, name):
                raise NothingToLearn(f"only the {TITLES[only]} model was asked for")
            lesson = WinPriceLesson(log, before) if name == "win_price" else ResponseLesson(log, before, seed)
            lessons[name] = lesson
            notes += lesson.notes
        except NothingToLearn as reason:
            notes.append(f"the {title} model is kept as it was: {reason}" if before else f"no {title} model: {reason}")
    if not lessons:
        raise BidcastError(f"{log.name}: nothing to train: {'; '.join(notes)}")
    return lessons, notes


def _encode(log: StagedLog, encoder: Encoder, lessons: dict[str, Lesson], scratch: Path, seed: int) -> dict[str, Store]:
    """Each model's rows, on disk."""
    stores = {
        name: Store(scratch / name, encoder, lesson.rows, lesson.settings.members or 1, seed)
        for name, lesson in lessons.items()
    }
    with tqdm(desc="encoding", total=log.rows, unit=" rows", unit_scale=True, disable=None, leave=False) as bar:
        for chunk in log.chunks():
            inputs = encode(chunk, encoder, log.spec, log.spec.auction or "second")
            for name, lesson in lessons.items():
                stores[name].add(inputs, *lesson.examples(chunk))
            bar.update(len(chunk))
    return stores


def _check_same_features(spec: Spec, earlier: Manifest) -> None:
    timed = any(column.name == HOUR for column in earlier.columns)
    if columns_of(spec, timed) != earlier.columns:
        raise BidcastError("--from needs the features of that bundle, in its order; train without it to change them")
    for field in ("currency", "timezone"):
        if getattr(spec, field) != getattr(earlier.spec, field):
            raise BidcastError(f"--from needs the {field} of that bundle, {getattr(earlier.spec, field)}")


def _checkpoint(
    folder: Path | None, name: str, store: Store, spec: Spec, seed: int, earlier: Earlier | None
) -> Path | None:
    """The file is named after all that shapes the run, so that no other run resumes from it."""
    if folder is None:
        return None
    folder.mkdir(parents=True, exist_ok=True)
    shape = f"{store.digest()} {spec.model_dump_json()} {seed} {earlier and earlier.manifest.model}"
    return folder / f"{name}-{hashlib.sha256(shape.encode()).hexdigest()[:16]}.pt"


@contextmanager
def _processes(seed: int, name: str) -> Iterator[Run]:
    """Join the other processes if torchrun started this one."""
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    try:
        device = torch.device(f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if name == "cuda" else name)
        torch.zeros(1, device=device)
    except (RuntimeError, AssertionError) as error:
        raise BidcastError(f"--device {name}: {str(error).splitlines()[0]}") from None
    threads = torch.get_num_threads()
    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, threads)
        torch.set_num_threads(1)
        if distributed.is_torchelastic_launched():
            warnings.filterwarnings("ignore", "Grad strides do not match")  # They differ only on axes of length 1.
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            stack.callback(distributed.destroy_process_group)
            yield Run(seed, device, threads, distributed.get_rank(), distributed.get_world_size())
        else:
            yield Run(seed, device, max(threads // 2, 1))
