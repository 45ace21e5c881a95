"""What both networks are built from. An ensemble's members lie along the first axis, and run as one matrix product."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from bidcast.features import Encoder
from bidcast.settings import FitSettings
from bidcast.training.store import Side

PIECES = 16


class Dense(nn.Module):
    """`stack` independent linear layers: [stack, inputs, rows] → [stack, outputs, rows]."""

    def __init__(self, stack: int, inputs: int, outputs: int) -> None:
        super().__init__()
        bound = max(inputs, 1) ** -0.5
        self.weight = nn.Parameter(torch.empty(stack, inputs, outputs).uniform_(-bound, bound))
        self.bias = nn.Parameter(torch.empty(stack, 1, outputs).uniform_(-bound, bound))

    def forward(self, x: Tensor) -> Tensor:
        return self.weight.mT @ x + self.bias.mT


class Embeddings(nn.Module):
    """One table for all categories and tags. A row holds the vectors of every member."""

    def __init__(self, encoder: Encoder, members: int, settings: FitSettings) -> None:
        super().__init__()
        # Under shrinkage, vectors start at zero, so that a rare value holds only what was learnt about it.
        spread = 0.0 if settings.shrinkage else 1.0
        self.table = nn.Parameter(torch.randn(encoder.size, members * settings.embedding) * spread)
        self.unknown_rate = settings.unknown_rate
        self.categories = len(encoder.vocabularies)
        self.sparse = False  # whether gradients name their rows; the fit loop decides
        self.random: torch.Generator | None = None  # its network's own, since the two networks train side by side

    def forward(self, ids: Tensor, unknown: Tensor) -> Tensor:
        """Training swaps some ids for their feature's `unknown`, which is how that vector gets trained."""
        if self.training and self.unknown_rate:
            ids = torch.where(
                torch.rand(ids.shape, generator=self.random, device=ids.device) < self.unknown_rate, unknown, ids
            )
        return functional.embedding(ids, self.table, sparse=self.sparse)

    @torch.no_grad()
    def forget(self, seen: NDArray[np.bool_], encoder: Encoder) -> None:
        """Give the unknown vector to each id that this network never met, such as one seen only in lost auctions."""
        for vocabulary in encoder.vocabularies.values():
            ids = np.array(vocabulary.all_ids)
            self.table[ids[~seen[ids]]] = self.table[vocabulary.unknown].clone()

    def pool(self, side: Side, unknown: Tensor) -> Tensor:
        """The mean vector of each row's tags, for each tags feature: [rows, features, width]."""
        rows, features = side.ids.shape[0], len(unknown)
        unknown = unknown[side.tag_slots % features]
        present = (side.tags != unknown + self.categories).float()[:, None]
        counted = torch.cat([self(side.tags, unknown) * present, present], 1)
        zeros = counted.new_zeros(rows * features, counted.shape[1])
        sums = zeros.index_add(0, side.tag_slots, counted)
        return (sums[:, :-1] / sums[:, -1:].clamp(min=1)).view(rows, features, counted.shape[1] - 1)


class PiecewiseLinear(nn.Module):
    """A vector for each number, linear between its quantiles and constant outside them (Gorishniy et al., 2022)."""

    start: Tensor
    per_width: Tensor
    mean: Tensor

    def __init__(self, numbers: int, width: int) -> None:
        super().__init__()
        for name in ("start", "per_width", "mean"):
            self.register_buffer(name, torch.zeros(numbers, PIECES, 1))
        self.weight = nn.Parameter(torch.zeros(numbers, PIECES + 1, width))

    def measure(self, index: int, seen: NDArray[Any]) -> None:
        knots = np.unique(np.quantile(seen, np.linspace(0.001, 0.999, PIECES + 1), method="nearest"))
        if len(knots) == 1:  # Nearly constant: what little variation there is may still tell.
            knots = np.unique([seen.min(), knots[0], seen.max()])
        start, per_width = knots[:-1], 1 / np.maximum(np.diff(knots), 1e-30)
        mean = ((seen[:, None].astype(np.float64) - start) * per_width).clip(0, 1).mean(0)
        for buffer, values in ((self.start, start), (self.per_width, per_width), (self.mean, mean)):
            buffer[index, : len(values), 0] = torch.from_numpy(values)

    def forward(self, x: Tensor) -> Tensor:
        """[rows, numbers] → [rows, numbers, width]. A missing number has a vector of its own."""
        x = x.T[:, None]
        missing = x.isnan()
        filled = ((torch.where(missing, 0, x) - self.start) * self.per_width).clamp(0, 1) - self.mean
        pieces = torch.cat([filled * (~missing).float(), missing.float()], 1)
        return (pieces.mT @ self.weight).transpose(0, 1)


class Scaled(nn.Module):
    """WMLFF's numbers: filled with the mean, t = (x − μ) / 3σ, and sign(t) · log2(|t| + 1) beyond ±1."""

    mean: Tensor
    scale: Tensor

    def __init__(self, numbers: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(numbers))
        self.register_buffer("scale", torch.zeros(numbers))

    def measure(self, index: int, seen: NDArray[Any]) -> None:
        seen = seen.clip(*np.quantile(seen, [0.001, 0.999], method="nearest")).astype(np.float64)  # One 1e30 is no σ.
        self.mean[index], self.scale[index] = seen.mean(), min(1 / (3 * seen.std()), 1e7) if seen.std() else 0

    def forward(self, x: Tensor) -> Tensor:
        t = torch.where(x.isnan(), 0, (x - self.mean) * self.scale)
        return torch.where(t.abs() > 1, t.sign() * (t.abs() + 1).log2(), t)


class Reader(nn.Module):
    """Turns the features of one side into vectors [rows, `vectors`, members × embedding] and plain `scalars`."""

    embedded: Tensor
    unknown: Tensor
    unknown_tags: Tensor

    def __init__(
        self, encoder: Encoder, side: str, members: int, settings: FitSettings, skipped: Sequence[str] = ()
    ) -> None:
        """The request's side has the floor as one more number. `skipped` categories are not embedded."""
        super().__init__()
        names = getattr(encoder, side)
        embedded = [name for name in names.categories if name not in skipped]
        for buffer, ids in {
            "embedded": [names.categories.index(name) for name in embedded],
            "unknown": [encoder.vocabularies[name].unknown for name in embedded],
            "unknown_tags": [encoder.vocabularies[name].unknown for name in names.tags],
        }.items():
            self.register_buffer(buffer, torch.tensor(ids, dtype=torch.int64), persistent=False)
        self.numbers = len(names.numbers) + (side == "request")
        piecewise = settings.numbers == "piecewise"
        self.encoding = (
            PiecewiseLinear(self.numbers, members * settings.embedding) if piecewise else Scaled(self.numbers)
        )
        self.vectors = len(embedded) + len(names.tags) + self.numbers * piecewise
        self.scalars = self.numbers * (not piecewise)

    def measure(self, numbers: NDArray[Any]) -> None:
        """Fit the numbers' encoding to a sample [rows, numbers]."""
        for index, column in enumerate(numbers.T):
            if len(seen := column[~np.isnan(column)]):
                self.encoding.measure(index, seen)

    def forward(
        self, embeddings: Embeddings, side: Side, floor: Tensor | None = None
    ) -> tuple[list[Tensor], list[Tensor]]:
        vectors, scalars = [], list[Tensor]()
        if len(self.embedded):
            ids = side.ids if len(self.embedded) == side.ids.shape[1] else side.ids[:, self.embedded]
            vectors.append(embeddings(ids, self.unknown))
        if len(self.unknown_tags):
            vectors.append(embeddings.pool(side, self.unknown_tags))
        if self.numbers:
            numbers = [side.numbers] * bool(side.numbers.shape[1]) + ([] if floor is None else [floor[:, None]])
            (scalars if self.scalars else vectors).append(self.encoding(join(numbers, 1)))
        return vectors, scalars


def join(parts: Sequence[Tensor], axis: int) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), axis)


def by_member(vectors: Sequence[Tensor], scalars: Sequence[Tensor], members: int) -> Tensor:
    """A reader's output as each member's input: [members, inputs, rows]."""
    parts = [scalar.T.expand(members, -1, -1) for scalar in scalars]
    if vectors:
        joined = join(vectors, 1)
        parts.insert(0, joined.flatten(1).T.unflatten(0, (joined.shape[1], members, -1)).transpose(0, 1).flatten(1, 2))
    return join(parts, 1)
