"""Win-price, click and install predictions for real-time bidding."""

from typing import TYPE_CHECKING, Any

from bidcast.errors import BidcastError, RequestError

if TYPE_CHECKING:
    from bidcast.predictor import Predictor

__all__ = ["BidcastError", "Predictor", "RequestError"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `bidcast --help` does not wait for ONNX Runtime.
    if name == "Predictor":
        from bidcast.predictor import Predictor

        return Predictor
    raise AttributeError(f"module 'bidcast' has no attribute {name!r}")
