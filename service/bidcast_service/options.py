"""How the service is set up. `bidcast serve --help` describes each option."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True)
class Options:
    bundle: Path
    host: str
    port: int
    workers: int
    rates: dict[str, float]
    max_wait: float  # This and the two that follow are in seconds.
    drain: float
    stall_timeout: float
    token: str | None = field(repr=False)
