"""The win-price network: DeepHit (Lee et al., 2018) with Label Distribution Learning (Gao et al., 2017)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from bidcast.curve import Bins
from bidcast.features import Encoder
from bidcast.settings import WinPriceSettings
from bidcast.training.layers import Dense, Embeddings, Reader, by_member
from bidcast.training.store import Batch, Side


def overlap(places: Tensor, bins: int) -> Tensor:
    """[rows, bins]: the share of each bin that lies in each row's interval."""
    k = torch.arange(bins, device=places.device)
    return (places[:, 1:] - k).clamp(0, 1) - (places[:, :1] - k).clamp(0, 1)


def gaussian(position: Tensor, sigma: float) -> Tensor:
    """[bins, bins]: row y is the normal density around bin y. σ = 0 gives the one-hot label."""
    if sigma == 0:
        return torch.eye(len(position))
    density: Tensor = torch.exp(-0.5 * ((position[:, None] - position) / sigma) ** 2) / (sigma * (2 * torch.pi) ** 0.5)
    return density * (density > 1e-9)  # Denormal numbers make a matrix product many times slower.


def label_distributions(baseline: Tensor, sigma: float, keep_peaks: bool) -> Tensor:
    """[bins, bins]: LDL's target for a price in each bin. The price 0 and the open bin are never smoothed.

    With `keep_peaks`, neighbours share the label in proportion to how common they are, so a peak stays a peak.
    """
    labels = gaussian(torch.arange(len(baseline) - 2.0), sigma)
    if keep_peaks:
        labels = functional.normalize(labels * baseline[1:-1], p=1, eps=1e-30)
    padded: Tensor = torch.block_diag(torch.ones(1), labels, torch.ones(1))
    return padded


def coupling(baseline: Tensor) -> Tensor:
    """[bins, bins]: mixes each bin's output weights with its neighbours', so that bins near in rank learn together."""
    rank = (torch.linspace(0, 1, len(baseline)) + baseline.cumsum(0) - baseline / 2) / 2
    near, far = (functional.normalize(gaussian(rank, sigma), dim=0) for sigma in (0.02, 0.1))
    return 0.7 * torch.eye(len(rank)) + 0.5 * near + 0.5 * far


class WinPriceNetwork(nn.Module):
    prior: Tensor
    labels: Tensor
    coupling: Tensor
    per_middle: Tensor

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
        self.output = Dense(self.copies, settings.width, len(bins))
        self.near_floor = Dense(self.copies, settings.width, 2) if settings.floor_aware else None
        for layer in filter(None, (self.output, self.near_floor)):  # Training starts from the baseline.
            for parameter in layer.parameters():
                nn.init.zeros_(parameter)

        mass = torch.tensor(baseline)
        for name, buffer in {
            "prior": mass.log(),
            "labels": label_distributions(mass, settings.sigma, settings.peaks > 0),
            "coupling": coupling(mass) if settings.coupled else torch.eye(len(bins)),
            "per_middle": 1 / torch.tensor(bins.middle).clamp(min=1e-20).float(),
        }.items():
            self.register_buffer(name, buffer, persistent=False)

    def logits(self, request: Side, floor: Tensor, second: Tensor) -> Tensor:
        """[members, rows, bins]"""
        vectors, scalars = self.request(self.embeddings, request, floor)
        x = by_member(vectors, [*scalars, (second.float() * 3 - 1.5)[:, None]], self.copies)
        for layer in self.hidden:
            x = functional.relu(layer(x))
        logits = x.mT @ (self.output.weight @ self.coupling) + (self.output.bias @ self.coupling + self.prior)
        if self.near_floor:
            # Two shapes that move with the floor: the bins under it, and the crowd of bids just above it.
            ratio = floor[:, None] * self.per_middle
            under = (ratio >= 0.99999).float()
            closeness = ratio * (1 - under)
            shapes = torch.stack([under, (squared := closeness * closeness) * squared], 1)
            logits = logits + ((self.near_floor(x) / 2).permute(2, 0, 1) @ shapes).transpose(0, 1)
        if self.settings.separate_markets:
            logits = torch.where(second[:, None], logits[self.copies // 2 :], logits[: self.copies // 2])
        return logits

    def mass(self, request: Side, floor: Tensor, second: Tensor) -> Tensor:
        """[rows, bins]: what is exported."""
        return self.logits(request, floor, second).softmax(2).mean(0)

    def forward(self, batch: Batch) -> Tensor:
        """[members, rows]: the weighted negative log probability of each row's interval.

        Its gradient is that of LDL's cross entropy: the predicted distribution less the row's label distribution.
        Before smoothing, the label is the network's own distribution within the interval, which is one-hot for a
        seen price. Writing the gradient out saves autograd several passes over [members, rows, bins].
        """
        logits = self.logits(batch.request, batch.floor, batch.second)
        with torch.no_grad():
            mass = logits.softmax(2)
            label = mass.clamp(min=1e-20).mul_(overlap(batch.target, mass.shape[2]))
            probability = label.sum(2, keepdim=True)
            loss = -probability[:, :, 0].log() * batch.weight
            if not self.training:
                return loss
            label /= probability
            if smoothing := self.settings.smoothing:
                at_floor = (batch.target[:, :1] == 0) & self.settings.floor_aware
                label.lerp_(label @ self.labels, smoothing * ~at_floor)
            if not self.settings.peaks:  # The published labels sum to less than 1 near the outer bins.
                mass *= label.sum(2, keepdim=True)
            gradient = mass.sub_(label).mul_(batch.weight[:, None])
        surrogate = (logits * gradient).sum(2)
        return loss + (surrogate - surrogate.detach())
