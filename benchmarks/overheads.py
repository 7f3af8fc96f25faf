"""What the full output adds to a fit, and how a fit grows with its rows."""

import statistics
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from benchmarks.cases import RUNS, SMALL_TABLES, Line, lmmfit, make_parser, run_cases
from benchmarks.measure import Measurement, measure
from benchmarks.workloads import WORKLOADS, write

LARGE = ("ratings", "growth", "nested", "movers")
ROUNDS = 9  # of each kind in turn: the difference is smaller than a machine's drift
BARE = ["--show", SMALL_TABLES, "--format", "json", "--ddf", "none"]


def fit(folder: Path, name: str, *options: str, runs: int = RUNS) -> Measurement:
    return measure(lmmfit(folder / f"{name}.csv", "-f", WORKLOADS[name].formula, *options), runs)


def output(folder: Path, args: Namespace) -> Iterator[Line]:
    """Every default table, with degrees of freedom and all modes, as JSON and as Parquet."""
    cells, worst = [], 0.0
    kinds = [BARE, *(["-o", str(folder / file)] for file in ("fit.json", "fit.parquet"))]
    for name in LARGE:
        write(folder, name, scale=args.scale)
        rounds = [[fit(folder, name, *options, runs=1).seconds for options in kinds] for _ in range(ROUNDS)]
        bare, *full = map(statistics.median, zip(*rounds, strict=True))
        added = [seconds / bare - 1 for seconds in full]
        cells.append(f"{name} {added[0]:+.0%} and {added[1]:+.0%}")
        worst = max(worst, *added)
    yield f"JSON and Parquet add: {', '.join(cells)}; target at most +50%", {"time": worst <= 0.5}


def rows(folder: Path, args: Namespace) -> Iterator[Line]:
    runs = []
    for size in (0.5 * args.scale, 5 * args.scale):
        write(folder, "nested", scale=size)
        runs.append(fit(folder, "nested", *BARE))
    time, memory = runs[1].seconds / runs[0].seconds, runs[1].peak_mib / runs[0].peak_mib
    text = f"ten times the rows of nested cost {time:.1f}x the time and {memory:.1f}x the memory; target at most 12x"
    yield text, {"time": time <= 12, "memory": memory <= 12}


if __name__ == "__main__":
    run_cases(make_parser(__doc__), {"output": output, "rows": rows})
