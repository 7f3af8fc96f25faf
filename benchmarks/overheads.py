"""What the full output adds to a fit, and how a fit grows with its rows."""

from pathlib import Path

from benchmarks.cases import LMMFIT, run_cases
from benchmarks.measure import Measurement, measure
from benchmarks.workloads import WORKLOADS, write

LARGE = ("ratings", "growth", "nested", "movers")
SMALL_TABLES = ["--show", "groups,random,correlations,fixed", "--format", "json"]


def fit(folder: Path, name: str, *options: str) -> Measurement:
    command = [*LMMFIT, str(folder / f"{name}.csv"), "-f", WORKLOADS[name].formula, "-q", *options]
    return measure(command, 3)


def output(folder: Path, scale: float) -> tuple[str, bool]:
    """Every default table, with degrees of freedom and all modes, as JSON and as Parquet."""
    cells, worst = [], 0.0
    for name in LARGE:
        write(folder, name, scale=scale)
        bare = fit(folder, name, *SMALL_TABLES, "--ddf", "none").seconds
        added = [fit(folder, name, "-o", str(folder / file)).seconds / bare - 1 for file in ("fit.json", "fit.parquet")]
        cells.append(f"{name} {added[0]:+.0%} and {added[1]:+.0%}")
        worst = max(worst, *added)
    return f"JSON and Parquet add: {', '.join(cells)}; target at most +50%", worst <= 0.5


def rows(folder: Path, scale: float) -> tuple[str, bool]:
    runs = []
    for size in (0.5 * scale, 5 * scale):
        write(folder, "nested", scale=size)
        runs.append(fit(folder, "nested", *SMALL_TABLES, "--ddf", "none"))
    time, memory = runs[1].seconds / runs[0].seconds, runs[1].peak_mib / runs[0].peak_mib
    text = f"ten times the rows of nested cost {time:.1f}x the time and {memory:.1f}x the memory; target at most 12x"
    return text, max(time, memory) <= 12


if __name__ == "__main__":
    run_cases(__doc__, [output, rows])
