"""The bundle: one zip file that holds a trained model."""

import hashlib
import io
import json
import zipfile
import zlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Self

from pydantic import Field

from bidcast.errors import BidcastError
from bidcast.features import Column
from bidcast.settings import ResponseSettings, Table, WinPriceSettings
from bidcast.spec import Auction, Spec

FORMAT = 1
Task = Literal["click", "install"]
# With both tasks, an install is either one head of the network or two: after a click, and after a view alone.
Head = Literal[Task, "install_after_click", "install_after_view"]

_MANIFEST = "manifest.json"
_PARTS = ("graph.onnx", "vocabularies.json", "weights.npz")


class Check(Table):
    """One look at the validation rows during training."""

    epoch: float
    training_loss: float
    validation_loss: float


class Training(Table):
    """How one of the two models was trained."""

    rows: int  # used, the validation rows among them
    left_out: dict[str, int]  # by reason
    period: tuple[float, float] | None  # the first and last time trained on, in epoch seconds
    validation: dict[str, float]
    history: list[Check]

    def since(self, earlier: "Training | None") -> Self:
        """After a warm start, the period also covers what the earlier model saw."""
        times = [*(self.period or ()), *(earlier.period or () if earlier else ())]
        return self.model_copy(update={"period": (min(times), max(times)) if times else None})


class WinPriceModel(Training):
    settings: WinPriceSettings
    bins: list[tuple[float, float]]  # see `Bins`
    baseline: list[float]  # the mass of each bin for a model with no features
    grid: list[float]  # the bids of a curve that the request does not choose
    auctions: list[Auction]  # the types that training saw, the most common first
    wins_only: bool

    @property
    def top(self) -> float:
        """The highest bid or price in the log."""
        return self.bins[-1][1]


class ResponseModel(Training):
    settings: ResponseSettings
    rates: dict[Task, float]  # the tasks, each with its weighted rate in the log
    heads: list[Head]
    encoded: list[str]  # the categories that are target-encoded


class Manifest(Table):
    format: int = FORMAT
    model: str = ""
    trained_at: datetime
    spec: Spec
    columns: list[Column]
    notes: list[str] = Field(default_factory=list)
    win_price: WinPriceModel | None = None
    response: ResponseModel | None = None

    @property
    def tasks(self) -> list[Task]:
        return list(self.response.rates) if self.response else []


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graph: bytes
    vocabularies: bytes  # JSON: the known values of each category, in the order of their ids
    weights: bytes  # the torch modules' tensors as .npz, for a warm start

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            return cls.parse(path.read_bytes(), str(path))
        except OSError as error:
            raise BidcastError(f"{path}: {error.strerror}") from None

    @classmethod
    def parse(cls, content: bytes, name: str) -> Self:
        """Check and open a bundle's bytes. `name` is for the error message."""
        try:
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                described = json.loads(archive.read(_MANIFEST))
                if described["format"] > FORMAT:
                    raise BidcastError(
                        f"{name}: bundle format {described['format']} is newer than this bidcast's {FORMAT}; upgrade"
                    )
                parts = [archive.read(part) for part in _PARTS]
            if described["model"] != _model_id(described, parts):
                raise ValueError("its content does not match its model id")
            return cls(Manifest.model_validate(described), *parts)
        except (
            zipfile.BadZipFile,
            zlib.error,
            EOFError,
            OSError,
            KeyError,
            TypeError,
            ValueError,
            RuntimeError,
        ) as error:
            raise BidcastError(f"{name}: damaged, or not a bidcast bundle: {error}") from None

    def write(self, path: Path) -> Manifest:
        """Write to `path`, which should be a draft from `atomic.replacing`. Returns the manifest with its id."""
        parts = [self.graph, self.vocabularies, self.weights]
        described = self.manifest.model_dump(mode="json")
        described["model"] = _model_id(described, parts)
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(_MANIFEST, json.dumps(described, indent=1))
            for name, part in zip(_PARTS, parts, strict=True):
                archive.writestr(name, part)
        return Manifest.model_validate(described)


def _model_id(manifest: dict[str, object], parts: list[bytes]) -> str:
    """A digest of everything but the time of training, so that a repeated run gives the same id."""
    content = {key: value for key, value in manifest.items() if key not in ("model", "trained_at")}
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:12]
