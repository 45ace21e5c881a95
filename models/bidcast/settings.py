"""Training settings. A preset is a set of values, and the spec can override each of them."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

Count = Annotated[int, Field(ge=1, le=4096)]
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0)]


class Table(BaseModel):
    """A table of the spec or the manifest."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class FitSettings(Table):
    """What both networks have. A setting left at None is chosen from the size of the log."""

    paper: ClassVar[dict[str, Any]]

    preset: Literal["tuned", "paper"] = "tuned"
    members: Annotated[int, Field(ge=1, le=32)] | None = None
    embedding: Count = 8
    unknown_rate: Annotated[float, Field(ge=0, lt=1)] = 0.1
    optimizer: Literal["adamw", "radam", "qhadam"] = "adamw"
    learning_rate: Annotated[float, Field(gt=0)] = 5e-3
    weight_decay: Amount = 0.01
    batch_size: Annotated[int, Field(ge=1)] | None = None
    epochs: Annotated[float, Field(gt=0)] | None = None
    averaging: bool = True

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        return cls.paper | given if isinstance(given, dict) and given.get("preset") == "paper" else given


class WinPriceSettings(FitSettings):
    """DeepHit with Label Distribution Learning."""

    paper: ClassVar[dict[str, Any]] = {}

    bins: Annotated[int, Field(ge=2, le=1024)] = 48


class ResponseSettings(FitSettings):
    """Weighted Multi-Level Feature Factorization."""

    paper: ClassVar[dict[str, Any]] = {}

    width: Count = 16
