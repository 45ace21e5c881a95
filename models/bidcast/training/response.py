"""The click and install network: Weighted Multi-Level Feature Factorization (Rodriguez et al., 2023)."""

from collections.abc import Iterable, Sequence
from functools import reduce

import torch
from torch import Tensor, nn
from torch.nn import functional

from bidcast.bundle import Head
from bidcast.features import Encoder
from bidcast.settings import ResponseSettings
from bidcast.training.calibration import Calibration
from bidcast.training.layers import Dense, Embeddings, Reader, by_member, join
from bidcast.training.store import Batch, Side

_ENCODING_FOLDS = 10


class TargetEncoding(nn.Module):
    """Stands for each value of a small category by its rate on each head.

    A training row gets the rates of the other folds, so its own label is never among its features.
    """

    place: Tensor
    rates: Tensor

    def __init__(self, encoder: Encoder, names: Sequence[str], heads: int) -> None:
        super().__init__()
        self.columns = [
            [index for index, name in enumerate(side.categories) if name in names]
            for side in (encoder.request, encoder.ad)
        ]
        place = torch.zeros(encoder.size if names else 0, dtype=torch.int64)
        ids = [each for name in names for each in encoder.vocabularies[name].all_ids]
        place[ids] = torch.arange(len(ids))
        self.register_buffer("place", place)
        self.register_buffer("rates", torch.zeros(_ENCODING_FOLDS + 1, len(ids), heads))

    def measure(self, batches: Iterable[Batch]) -> None:
        totals = torch.zeros(2, *self.rates.shape, dtype=torch.float64)
        for batch in batches:
            weight = (batch.weight[:, None] * ~batch.target.isnan()).double()
            for side, columns in zip((batch.request, batch.ad), self.columns, strict=True):
                for place in self.place[side.ids[:, columns]].T:
                    for total, amount in zip(totals, (weight * batch.target.nan_to_num(), weight), strict=True):
                        total.index_put_((batch.fold % _ENCODING_FOLDS, place), amount, accumulate=True)
        events, rows = totals.sum(1, keepdim=True) - totals  # The last entry has no fold of its own to take away.
        overall = events.sum(1, keepdim=True) / rows.sum(1, keepdim=True).clamp(min=1e-30)
        self.rates.copy_(torch.where(rows > 1e-9, events / rows, overall))

    def forward(self, side: int, ids: Tensor, fold: Tensor | None) -> list[Tensor]:
        if not self.columns[side]:
            return []
        place = self.place[ids[:, self.columns[side]]]
        rates = self.rates[-1][place] if fold is None else self.rates[fold[:, None] % _ENCODING_FOLDS, place]
        return [rates.flatten(1)]


class ResponseNetwork(nn.Module):
    balance: Tensor
    pairing: Tensor

    def __init__(self, encoder: Encoder, settings: ResponseSettings, heads: Sequence[Head], encoded: Sequence[str]):
        """`encoded` names the categories that are target-encoded rather than embedded."""
        super().__init__()
        self.settings, self.heads = settings, list(heads)
        self.members = members = settings.members or 1
        self.embeddings = Embeddings(encoder, members, settings)
        self.request = Reader(encoder, "request", members, settings, encoded)
        self.ad = Reader(encoder, "ad", members, settings, encoded)
        self.target_encoding = TargetEncoding(encoder, encoded, len(heads))

        tasks = 1 if len(heads) == 1 else 2
        self.towers = tasks + (1 if settings.shared_tower else tasks)
        self.tasks = tasks
        # The first level is linear, so the request's share of it is computed once, however many ads there are.
        mean = settings.pooling == "mean"
        self.pooled = settings.embedding * mean
        self.own = [
            reader.vectors * settings.embedding * (not mean) + reader.scalars + len(columns) * len(heads)
            for reader, columns in zip((self.request, self.ad), self.target_encoding.columns, strict=True)
        ]
        self.first = Dense(members * self.towers, self.pooled + sum(self.own), settings.width)
        self.deeper = nn.ModuleList(
            Dense(members * self.towers, settings.width, settings.width) for _ in range(settings.depth - 1)
        )
        self.level_weights = nn.Parameter(torch.randn(settings.depth, members, 1, 1))  # the paper's w
        self.multiplier = nn.Parameter(torch.randn(members, 1, 1))  # the paper's m
        self.bias = nn.Parameter(torch.zeros(members, len(heads))) if settings.bias else None
        if settings.bias:  # Start near the base rate, with partners that pass the task towers' linear part through.
            nn.init.constant_(self.level_weights, 0.25)
            nn.init.ones_(self.multiplier)
            nn.init.constant_(self.first.bias.view(members, self.towers, -1)[:, tasks:], 0.5)
        pairing = torch.zeros(tasks, settings.width, len(heads))
        for index in range(len(heads)):
            pairing[min(index, tasks - 1), :, index] = 1
        self.register_buffer("pairing", pairing.flatten(0, 1), persistent=False)
        # Lets each head weigh the terms of an inner product in its own way, so that two heads can share a tower.
        self.tilt = (
            nn.Parameter(torch.zeros(settings.depth, members, *pairing.flatten(0, 1).shape))
            if settings.funnel
            else None
        )

        # Training weighs events and non-events by `balance`; the calibration's intercept undoes that.
        self.register_buffer("balance", torch.ones(2, len(heads)))
        self.calibration = Calibration(len(heads))

    def logits(
        self, request: Side, ad: Side, floor: Tensor, owner: Tensor | None, fold: Tensor | None = None
    ) -> Tensor:
        """[members, heads, ads]: m · Σ w ⟨task tower's vector, its partner's⟩ over the levels.

        The ads lie along the last axis throughout. The towers are narrow, and this way each step still runs over long
        contiguous rows, which ONNX Runtime does three times as fast.
        """
        x = self._first_level(0, self.request, request, floor, fold) + self._by_tower(self.first.bias)
        if owner is not None:
            x = x.flatten(0, 2).T.index_select(0, owner).T.unflatten(0, x.shape[:3])
        if self.ad.vectors or self.own[1]:
            x = x + self._first_level(1, self.ad, ad, None, fold)

        weights = self.level_weights * self.multiplier * self.pairing + (0 if self.tilt is None else self.tilt)
        levels = []
        for weight, layer in zip(weights, [None, *self.deeper], strict=True):
            if layer:
                x = self._by_tower(layer.weight) @ functional.leaky_relu(x) + self._by_tower(layer.bias)
            x = self._noisy(x)  # [members, towers, width, ads]
            unit = functional.normalize(x, dim=2) if self.settings.similarity == "cosine" else x
            own, partner = unit.split([self.tasks, self.towers - self.tasks], 1)
            levels.append(weight.mT @ (own * partner).flatten(1, 2))
        return reduce(torch.add, levels if self.bias is None else [*levels, self.bias[:, :, None]])

    def rates(self, logits: Tensor) -> Tensor:
        """[members, heads, ads] → [members, tasks, ads]: calibrated probabilities for a shown ad."""
        p: Tensor = self.calibration(logits)
        if "install_after_click" not in self.heads:
            return p
        click, after_click, after_view = p.split(1, 1)
        return torch.cat([click, click * after_click + (1 - click) * after_view], 1)

    def probabilities(self, request: Side, ad: Side, floor: Tensor, owner: Tensor | None) -> Tensor:
        """[ads, tasks]: what is exported. Members are averaged as probabilities, which keeps their calibration."""
        return self.rates(self.logits(request, ad, floor, owner)).mean(0).T

    def forward(self, batch: Batch) -> Tensor:
        """[members, rows]: the mean of the heads' weighted cross entropies. A NaN target is no label."""
        logits = self.logits(batch.request, batch.ad, batch.floor, None, batch.fold)
        label = batch.target.nan_to_num()
        weight = (
            batch.weight[:, None] * torch.where(label > 0, self.balance[0], self.balance[1]) * ~batch.target.isnan()
        )
        losses = functional.binary_cross_entropy_with_logits(logits, label.T.expand_as(logits), reduction="none")
        return (losses * weight.T).mean(1)

    def _first_level(self, index: int, reader: Reader, side: Side, floor: Tensor | None, fold: Tensor | None) -> Tensor:
        vectors, scalars = reader(self.embeddings, side, floor)
        scalars += self.target_encoding(index, side.ids, fold)
        start = self.pooled + self.own[0] * index
        weight = self.first.weight[:, start : start + self.own[index]]
        if self.pooled and vectors:
            vectors = [join(vectors, 1).sum(1, keepdim=True) / (self.request.vectors + self.ad.vectors)]
            weight = torch.cat([self.first.weight[:, : self.pooled], weight], 1)
        x = by_member(vectors, scalars, self.members)
        if self.training and self.pooled:  # As in the authors' code, each tower has its own noise on its input too.
            return self._by_tower(weight) @ self._noisy(x[:, None].expand(-1, self.towers, -1, -1))
        return torch.unflatten(self._by_tower(weight).flatten(1, 2) @ x, 1, (self.towers, -1))

    def _by_tower(self, parameter: Tensor) -> Tensor:
        """A `Dense` layer's weight or bias as [members, towers, outputs, inputs]."""
        return torch.unflatten(parameter.mT, 0, (self.members, self.towers))

    def _noisy(self, x: Tensor) -> Tensor:
        if not self.training or not self.settings.noise:
            return x
        return x * x.new_empty(x.shape).normal_(1, self.settings.noise, generator=self.embeddings.random)
