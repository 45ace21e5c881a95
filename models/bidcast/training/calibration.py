"""Platt scaling, so that predicted totals match true ones on rows that training did not see."""

import torch
from torch import Tensor
from torch.nn import functional


def platt(
    logits: Tensor, label: Tensor, weight: Tensor, slope: float, intercept: float, settled: bool
) -> tuple[float, float]:
    """The slope and intercept that best fit `label`. Where events are few they stay near those given.

    `settled` says that those come from an earlier calibration, and so deserve more trust.
    """
    if not len(logits):
        return slope, intercept
    scaled, label, weight = logits.double() * slope + intercept, label.double(), weight.double()
    # An event is made to count about once, so that the priors weigh the same however the log was sampled.
    weight = weight / (weight[label > 0] if label.any() else weight).mean()
    expected = weight * scaled.sigmoid()
    centre = (expected @ scaled / expected.sum()).item()
    spread = torch.tensor([0.05, 0.1] if settled else [0.2, 1.0])  # of the priors on the tilt and the shift
    change = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([change], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        changed = scaled + change[0] * (scaled - centre) + change[1]
        total = functional.binary_cross_entropy_with_logits(changed, label, weight, reduction="sum")
        total = total + (change / spread).square().sum() / 2
        total.backward()
        return total

    optimizer.step(loss)
    tilt, shift = change.tolist()
    return slope * (1 + tilt), intercept * (1 + tilt) - tilt * centre + shift
