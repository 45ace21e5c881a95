"""Platt scaling, so that predicted totals match true ones on rows that training did not see."""

import torch
from torch import Tensor
from torch.nn import functional

_SLOPE_PRECISION = 25.0  # A prior of 1 ± 0.2, which matters only where events are few.
_SHIFT_PRECISION = 1.0


def platt(logits: Tensor, label: Tensor, weight: Tensor, offset: float) -> tuple[float, float]:
    """The slope and intercept that best fit `label`. `offset` is the intercept that training itself implies."""
    if not len(logits):
        return 1.0, offset
    logits, label, weight = logits.double(), label.double(), weight.double()
    # Scaled so that an event counts about once: the priors then weigh the same however the log was sampled.
    weight = weight / (weight[label > 0] if label.any() else weight).mean()
    centre = (logits * weight * (logits + offset).sigmoid()).sum() / (weight * (logits + offset).sigmoid()).sum()
    change = torch.zeros(2, dtype=torch.float64, requires_grad=True)
    optimizer = torch.optim.LBFGS([change], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimizer.zero_grad()
        scaled = logits + offset + change[0] * (logits - centre) + change[1]
        total = functional.binary_cross_entropy_with_logits(scaled, label, weight, reduction="sum")
        total = total + (_SLOPE_PRECISION * change[0] ** 2 + _SHIFT_PRECISION * change[1] ** 2) / 2
        total.backward()
        return total

    optimizer.step(loss)
    tilt, shift = change.tolist()
    return 1 + tilt, offset + shift - tilt * centre.item()
