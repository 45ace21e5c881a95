"""Training settings. A preset is a set of values, and the spec can override each of them."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

Count = Annotated[int, Field(ge=1, le=4096)]
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]
Rate = Annotated[float, Field(gt=0)]


class Table(BaseModel):
    """A table of the spec or the manifest."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class FitSettings(Table):
    """What both networks have. A setting left at None is chosen from the size of the log."""

    paper: ClassVar[dict[str, Any]] = {
        "members": 1,
        "numbers": "scaled",
        "unknown_rate": 0.01,
        "shrinkage": 0,
        "learning_rate": 1e-3,
        "weight_decay": 0,
        "epochs": 150,
        "averaging": False,
    }

    most_epochs: ClassVar[int]  # for a small log, where `epochs` is left to be chosen

    preset: Literal["tuned", "paper"] = "tuned"
    members: Annotated[int, Field(ge=1, le=32)] | None = None
    embedding: Count = 8
    numbers: Literal["piecewise", "scaled"] = "piecewise"
    unknown_rate: Annotated[float, Field(ge=0, lt=1)] = 0.1
    shrinkage: Amount = 30
    optimizer: Literal["adamw", "radam", "qhadam"] = "adamw"
    learning_rate: Rate = 0.01
    weight_decay: Amount = 0.01
    batch_size: Annotated[int, Field(ge=1)] | None = None
    epochs: Rate | None = None
    averaging: bool = True

    def continuing(self, earlier: Self) -> Self:
        """For a warm start: the earlier network's shape, with these settings for how it learns."""
        learning = ("optimizer", "learning_rate", "weight_decay", "batch_size", "epochs", "unknown_rate")
        return earlier.model_copy(update={name: getattr(self, name) for name in learning})

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        return cls.paper | given if isinstance(given, dict) and given.get("preset") == "paper" else given


class WinPriceSettings(FitSettings):
    """DeepHit with Label Distribution Learning."""

    paper: ClassVar[dict[str, Any]] = FitSettings.paper | {
        "embedding": 16,
        "width": 128,
        "bins": 55,
        "peaks": 0,
        "floor_aware": False,
        "sigma": 1,
        "smoothing": 1,
        "recency": 0,
        "coupled": False,
        "separate_markets": True,
    }

    most_epochs: ClassVar[int] = 25

    weight_decay: Amount = 0.1
    shrinkage: Amount = 50
    width: Count = 64
    depth: Annotated[int, Field(ge=1, le=16)] = 2
    coupled: bool = True
    bins: Annotated[int, Field(ge=2, le=1024)] = 32
    peaks: Annotated[int, Field(ge=0, le=1024)] = 128
    floor_aware: bool = True
    sigma: Amount = 3.0
    smoothing: Share | None = None
    recency: Amount = 2.0
    separate_markets: bool = False


class ResponseSettings(FitSettings):
    """Weighted Multi-Level Feature Factorization."""

    paper: ClassVar[dict[str, Any]] = FitSettings.paper | {
        "embedding": 32,
        "width": 32,
        "depth": 3,
        "noise": 0.5,
        "pooling": "mean",
        "encode_under": 20,
        "bias": False,
        "funnel": False,
        "rebalance": False,
        "calibrate": False,
        "optimizer": "radam",
        "batch_size": 1024,
    }

    most_epochs: ClassVar[int] = 45

    width: Count = 12
    depth: Annotated[int, Field(ge=1, le=16)] = 2
    noise: Amount = 0.1
    shared_tower: bool = True
    similarity: Literal["dot", "cosine"] = "dot"
    pooling: Literal["concatenate", "mean"] = "concatenate"
    encode_under: Annotated[int, Field(ge=0, le=4096)] = 0
    bias: bool = True
    funnel: bool = True
    rebalance: bool = True
    calibrate: bool = True
