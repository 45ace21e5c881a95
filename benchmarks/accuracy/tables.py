"""Running the rows of some tables side by side, and printing each table as soon as it is whole."""

import argparse
import json
import os
import re
import sys
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from itertools import groupby
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np

_DECIMALS = {"CRPS": 2, "MAE": 2, "ANLP": 3, "surplus %": 1, "total": 3}


class Row(NamedTuple):
    table: str
    model: str
    run: Callable  # (seeds) -> the scores of each seed


def parser(description):
    found = argparse.ArgumentParser(description=description)
    found.add_argument("--seeds", type=int, default=5)
    found.add_argument("--processes", type=int, default=2, help="each has one thread")
    found.add_argument("--tables", default="", metavar="REGEX", help="run only the tables whose title matches")
    found.add_argument("--models", default="", metavar="REGEX", help="run only the rows whose model matches")
    found.add_argument("--results", type=Path, metavar="FILE", help="keep each row here, and show those it has as is")
    return found


def report(rows, options):
    kept = {}
    if options.results and options.results.exists():
        kept = {(row["table"], row["model"]): row for row in map(json.loads, options.results.read_text().splitlines())}
    rows = [row for row in rows if re.search(options.tables, row.table)]
    wanted = [row for row in rows if row[:2] not in kept and re.search(options.models, row.model)]
    os.environ["OMP_NUM_THREADS"] = "1"
    with ProcessPoolExecutor(options.processes, get_context("spawn")) as pool:
        running = {row[:2]: pool.submit(_measure, row, options.seeds, options.results) for row in wanted}
        for title, table in groupby(rows, lambda row: row.table):
            keys = [row[:2] for row in table if row[:2] in kept or row[:2] in running]
            if results := [kept.get(key) or running[key].result() for key in keys]:
                print_table(title, [_summary(result) for result in results])


def print_table(title, rows):
    columns = list({name: None for row in rows for name in row})
    lines = [columns, ["---"] * len(columns), *([cell(name, row.get(name, "")) for name in columns] for row in rows)]
    print(f"### {title}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", end="\n\n", flush=True)


def cell(column, value):
    decimals = next((places for name, places in _DECIMALS.items() if column.endswith(name)), 4)
    return f"{value:.{decimals}f}" if isinstance(value, float) else str(value)


def _measure(row, seeds, results):
    started = time.time()
    result = {"table": row.table, "model": row.model, "scores": []}
    try:
        result["scores"] += row.run(seeds)
    except Exception as error:  # The other rows are still worth having.
        traceback.print_exc()
        return result | {"error": error.__class__.__name__}
    print(f"{row.table}: {row.model} took {time.time() - started:.0f} s", file=sys.stderr)
    if results:
        with results.open("a") as file:
            file.write(json.dumps(result) + "\n")
    return result


def _summary(result):
    """Each score's mean and standard deviation over the seeds."""
    if "error" in result:
        return {"model": result["model"], "seeds": f"failed: {result['error']}"}
    summary = {"model": result["model"], "seeds": len(result["scores"])}
    for name in result["scores"][0]:
        values = [scores[name] for scores in result["scores"]]
        spread = f" ± {cell(name, np.std(values, ddof=1))}" if len(values) > 1 else ""
        summary[name] = cell(name, np.mean(values)) + spread
    return summary
