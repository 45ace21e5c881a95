"""The win-price network: DeepHit (Lee et al., 2018) with Label Distribution Learning (Gao et al., 2017)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bidcast.curve import Bins
from bidcast.features import Encoder
from bidcast.settings import WinPriceSettings
from bidcast.training.layers import Dense, Embeddings, Reader, by_member
from bidcast.training.store import Batch, Side

import os
X = lambda k, d: float(os.environ.get(k, d))


def overlap(places: Tensor, bins: int) -> Tensor:
    """[rows, bins]: the share of each bin that lies in each row's interval."""
    k = torch.arange(bins, device=places.device)
    return (places[:, 1:] - k).clamp(0, 1) - (places[:, :1] - k).clamp(0, 1)


def gaussian(position: Tensor, sigma: float) -> Tensor:
    """[bins, bins]: row y is the label distribution of bin y, a normal density. σ = 0 gives the one-hot label."""
    if sigma == 0:
        return torch.eye(len(position))
    return torch.exp(-0.5 * ((position[:, None] - position) / sigma) ** 2) / (sigma * (2 * torch.pi) ** 0.5)


class WinPriceNetwork(nn.Module):
    prior: Tensor
    labels: Tensor
    basis: Tensor
    middle: Tensor

    def __init__(self, encoder: Encoder, settings: WinPriceSettings, bins: Bins, baseline: list[float]) -> None:
        super().__init__()
        self.settings = settings
        self.copies = (settings.members or 1) * (2 if settings.separate_markets else 1)
        self.embeddings = Embeddings(encoder, self.copies, settings)
        self.request = Reader(encoder, "request", self.copies, settings)
        inputs = self.request.vectors * settings.embedding + self.request.scalars + 1
        self.hidden = nn.ModuleList(
            Dense(self.copies, settings.width if level else inputs, settings.width) for level in range(settings.depth)
        )
        mass = torch.tensor(baseline)
        self.register_buffer("prior", mass.log(), persistent=False)
        k = torch.arange(len(bins)).float()
        inner = (k > 0) & (k < len(bins) - 1)
        labels = gaussian(k, settings.sigma) * inner
        if settings.censoring:
            labels = labels * mass
            labels = labels / labels.sum(1, keepdim=True).clamp(min=1e-30)
        labels = torch.where(inner[:, None], labels, torch.eye(len(bins)))
        self.register_buffer("labels", labels, persistent=False)

        rank = k / len(bins)
        basis = sum(X(f"A{i}", a) * functional.normalize(gaussian(rank, s), dim=0) for i, (a, s) in enumerate([(1, 0), (0.3, 0.02), (0.3, 0.1)]))
        self.register_buffer("basis", basis, persistent=False)
        self.output = Dense(self.copies, settings.width, len(bins))
        nn.init.zeros_(self.output.weight)
        self.register_buffer("middle", torch.tensor(bins.middle).float(), persistent=False)
        self.near = Dense(self.copies, settings.width, 4)
        nn.init.zeros_(self.near.weight)

    def logits(self, request: Side, floor: Tensor, second: Tensor) -> Tensor:
        """[members, rows, bins]"""
        vectors, scalars = self.request(self.embeddings, request, floor)
        x = by_member(vectors, [*scalars, second.float()[:, None]], self.copies)
        for layer in self.hidden:
            x = functional.relu(layer(x))
        x = functional.dropout(x, self.settings.dropout, self.training)
        logits = x @ (self.output.weight @ self.basis) + (self.output.bias @ self.basis + self.prior)
        if X("NEAR", 0):
            ratio = floor[:, None] / self.middle.clamp(min=1e-30)
            under = (ratio >= 1).float()
            r = ratio.clamp(max=1) * (1 - under)
            shapes = torch.stack([under, r, r**4, r**16], 1) * X("NEAR", 0)
            logits = logits + (self.near(x).transpose(0, 1) @ shapes).transpose(0, 1)
        if self.settings.separate_markets:
            logits = torch.where(second[:, None], *logits.chunk(2))
        return logits

    def mass(self, request: Side, floor: Tensor, second: Tensor) -> Tensor:
        """[rows, bins]: what is exported."""
        if X("GEO", 0):
            return self.logits(request, floor, second).mean(0).softmax(1)
        return self.logits(request, floor, second).softmax(2).mean(0)

    def forward(self, batch: Batch) -> Tensor:
        """[members, rows]: each row's weighted loss. In validation, that is its interval's negative log probability.

        Training uses the cross entropy against the row's label distribution. Its hard part is the network's own
        distribution within the interval, which has the same gradient as the interval's log probability.
        """
        log_mass = self.logits(batch.request, batch.floor, batch.second).log_softmax(2)
        inside = log_mass.detach().clamp(min=-60).exp() * overlap(batch.target, log_mass.shape[2])
        probability = inside.sum(2, keepdim=True)
        if not self.training:
            return -probability[:, :, 0].log() * batch.weight
        label = inside / probability
        if self.settings.smoothing and self.settings.sigma:
            share = self.settings.smoothing * (batch.target[:, :1] > 0 if self.settings.censoring else 1)
            label = label + share * (label @ self.labels - label)
        return -(label * log_mass).sum(2) * batch.weight
