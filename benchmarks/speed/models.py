"""The two simulated logs, and the default models trained on them. Each is built once into the work folder."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from bidcast.logs.simulator import TEST_SPAN, Market
from bidcast.logs.simulator_files import write_log

BIDCAST = str(Path(sys.executable).with_name("bidcast"))
LONG_ROWS = 1_000_000

_SEED = 2027
_ROWS = 50_000
# The 67 features that the wide log has beyond the simulator's 13. The long ones hold a value for every training row.
_LONG = [f"id{n}" for n in range(20)]
_SHORT = [f"kind{n}" for n in range(27)]
_NUMBERS = [f"count{n}" for n in range(15)]
WIDE_AD = [f"style{n}" for n in range(5)]


def bundle(work: Path, model: str) -> Path:
    """`model` is "small" or "wide". Its logs and spec lie beside the bundle."""
    folder = work / model
    path = folder / "model.bidcast"
    if not path.exists():
        _run("simulate", f"--rows={_ROWS}", f"--seed={_SEED}", f"--out={folder}")
        if model == "wide":
            _widen(folder)
        _run("train", folder / "train.parquet", f"--spec={folder / 'spec.toml'}", f"--out={path}")
        subprocess.run([sys.executable, "-m", "benchmarks.speed.plain", path], check=True)  # torch stays out of here.
    return path


def long_log(work: Path) -> Path:
    path = work / "long.parquet"
    if not path.exists():
        draft = path.with_suffix(".draft")
        write_log(draft, Market(_SEED), np.random.default_rng(_SEED), LONG_ROWS, TEST_SPAN)
        draft.rename(path)
    return path


def _run(*arguments: object) -> None:
    subprocess.run([BIDCAST, *map(str, arguments)], check=True, stdout=sys.stderr)


def _widen(folder: Path) -> None:
    """Add features that are noise: what a model costs to serve does not depend on what it has learned."""
    rng = np.random.default_rng(_SEED)
    for name in ("train.parquet", "test.parquet"):
        log = pq.read_table(folder / name)
        rows, seen = len(log), name == "train.parquet"
        # One in eleven of the test log's long values is unseen.
        added = {each: rng.permutation(rows) if seen else rng.integers(0, _ROWS * 1.1, rows) for each in _LONG}
        added |= {each: rng.integers(0, 4 + 3 * n, rows) for n, each in enumerate(_SHORT + WIDE_AD)}
        added = {each: np.char.add("v", codes.astype(str)) for each, codes in added.items()}
        added |= {each: rng.lognormal(1, 1, rows).round(2) for each in _NUMBERS}
        for each, cells in added.items():
            log = log.append_column(each, pa.array(cells))
        pq.write_table(log, folder / name)

    def listed(names: list[str], kind: str) -> str:
        return "".join(f'{name} = "{kind}"\n' for name in names)

    spec = folder / "spec.toml"
    text = spec.read_text().replace("\n[rates]", "min_count = 1\n\n[rates]")
    text = text.replace("\n[ad]", listed(_LONG + _SHORT, "category") + listed(_NUMBERS, "number") + "\n[ad]")
    spec.write_text(text + listed(WIDE_AD, "category") + "\n[win_price]\nepochs = 0.5\n\n[response]\nepochs = 0.5\n")
