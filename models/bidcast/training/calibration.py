"""Calibration, so that predicted totals match true ones on rows that training did not see.

It is Platt scaling with one bend. Shrinkage holds the rare, very likely rows back more than the common ones, and a
second slope above the typical event's logit gives that back.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

_SETTLED_EVENTS = 100  # What an earlier calibration counts for, beside a new day's events.


class Calibration(nn.Module):
    """Each head's logit x becomes slope · x + intercept + bend · max(x − knot, 0)."""

    slope: Tensor
    intercept: Tensor
    bend: Tensor
    knot: Tensor

    def __init__(self, heads: int) -> None:
        super().__init__()
        for name in ("slope", "intercept", "bend", "knot"):
            self.register_buffer(name, torch.full((heads, 1), float(name == "slope")))

    def forward(self, logits: Tensor) -> Tensor:
        """[..., heads, rows] → probabilities of the same shape."""
        scaled = logits * self.slope + self.intercept + self.bend * functional.relu(logits - self.knot)
        # ONNX Runtime's Sigmoid is off by 11% at 1e-6, where install rates live. Its Exp is not.
        return (1 + (-scaled).clamp(max=60).exp()).reciprocal()

    def match_total(self, head: int, logits: Tensor, label: Tensor, weight: Tensor, settled: bool) -> None:
        """Shift one head until it predicts the total of these rows. `logits` is [members, heads, rows]."""
        prior = (_SETTLED_EVENTS if settled else 0.5) * (weight[label > 0] if label.any() else weight).mean()
        before = self.intercept[head].clone()
        for _ in range(10):
            predicted = self(logits)[:, head].mean(0) @ weight + prior * (self.intercept[head] - before).exp()
            self.intercept[head] += ((label @ weight + prior) / predicted).log()

    def fit(self, head: int, logits: Tensor, label: Tensor, weight: Tensor, settled: bool) -> None:
        """Fit one head to held-out rows. Where events are few it stays near what it was.

        `settled` says that it was calibrated on earlier days, and so deserves more trust.
        """
        logits, label, weight = logits.double(), label.double(), weight.double()
        # An event is made to count about once, so that the priors weigh the same however the log was sampled.
        weight = weight / (weight[label > 0] if label.any() else weight).mean()
        if not settled:
            expected = weight * (logits + self.intercept[head]).sigmoid()
            self.knot[head] = expected @ logits / expected.sum()
        above = logits - self.knot[head]
        terms = torch.stack([torch.ones_like(above), above, above.relu()], 1)
        before = logits * self.slope[head] + self.intercept[head] + self.bend[head] * above.relu()
        spread = torch.tensor(
            [_SETTLED_EVENTS**-0.5, 0.05, 0.05] if settled else [1.0, 0.2, 0.15]
        )  # of each term's prior
        change = torch.zeros(3, dtype=torch.float64, requires_grad=True)
        optimizer = torch.optim.LBFGS([change], max_iter=50, line_search_fn="strong_wolfe")

        def loss() -> Tensor:
            optimizer.zero_grad()
            total = functional.binary_cross_entropy_with_logits(before + terms @ change, label, weight, reduction="sum")
            total = total + (change / spread).square().sum() / 2
            total.backward()
            return total

        optimizer.step(loss)
        shift, tilt, bend = change.tolist()
        self.intercept[head] += shift - tilt * self.knot[head]
        self.slope[head] += tilt
        self.bend[head] += bend
