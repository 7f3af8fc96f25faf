"""Small tables with many responses, and the processes that the tests start."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

FORMULA = "{} ~ arm + age + (1 | subject) + (1 | plate)"
GENES = ("--responses", "g*", "-f", FORMULA)
LMMFIT = (sys.executable, "-m", "lmmcli")


def genes(count: int, gaps: float = 0.0, seed: int = 1) -> dict:
    """Every third response has no variance between plates. Every second has that share of gaps."""
    rng = np.random.default_rng(seed)
    subject = np.repeat(np.arange(24), rng.integers(3, 7, 24))
    n, plate = len(subject), rng.integers(0, 5, len(subject))
    columns = {
        "subject": [f"s{s}" for s in subject],
        "plate": [f"p{p}" for p in plate],
        "arm": [f"a{s % 3}" for s in subject],
        "site": [("west", "east")[s % 2] for s in subject],
        "age": rng.normal(50, 10, n),
        "time": rng.uniform(0, 3, n),
        "w": rng.uniform(0.5, 2, n),
    }
    for g in range(count):
        effects = rng.normal(0, 0.8, 24)[subject] + rng.normal(0, 0.5 * bool(g % 3), 5)[plate]
        y = 10 + 0.3 * (subject % 3) + effects + rng.normal(0, 0.6, n)
        columns[f"g{g}"] = np.where(rng.random(n) < gaps * (g % 2), np.nan, y)
    return columns


def table(columns: dict) -> pa.Table:
    return pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})


def write(path: Path, columns: dict) -> str:
    csv.write_csv(table(columns), path)
    return str(path)


def wait_until(condition: Callable[[], object], seconds: float = 90) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)


def has_entry(journal: Path) -> bool:
    return journal.exists() and journal.read_bytes().count(b"\n") > 2
