"""Time `predict` and `--show rows` beside the fit, and weigh the report."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet

from benchmarks.cases import RUNS, SMALL_TABLES, Line, lmmfit, make_parser, run_cases
from benchmarks.measure import measure
from benchmarks.workloads import GROWTH, WORKLOADS, write


def fit_command(folder: Path, name: str, show: str = SMALL_TABLES) -> list[str]:
    data, output = folder / f"{name}.csv", folder / "fit.parquet"
    return lmmfit(data, "-f", WORKLOADS[name].formula, "--ddf", "none", "--show", show, "-o", output)


def growth(folder: Path, scale: float) -> pyarrow.Table:
    if not (folder / "growth.parquet").exists():
        write(folder, "growth", scale=scale)
    return pyarrow.parquet.read_table(folder / "growth.parquet")


def predict(folder: Path, args: Namespace) -> Iterator[Line]:
    new, model = growth(folder, args.scale).drop_columns("y").slice(0, round(1e6 * args.scale)), folder / "growth.lmm"
    pyarrow.csv.write_csv(new, folder / "new.csv")
    measure([*fit_command(folder, "growth"), "--save", str(model)])
    fit = measure(fit_command(folder, "growth"), RUNS).seconds
    commands = (lmmfit("predict", model, folder / "new.csv", "-o", folder / out) for out in ("out.parquet", "out.csv"))
    parquet, csv = (measure(command, RUNS).seconds for command in commands)
    text = f"{len(new):,} rows to Parquet {parquet:.2f} s, to CSV {csv:.2f} s, fit {fit:.2f} s"
    yield f"{text}; target under twice the fit", {"time": max(parquet, csv) < 2 * fit}


def rows(folder: Path, args: Namespace) -> Iterator[Line]:
    write(folder, "insteval")
    fit, both = (measure(fit_command(folder, "insteval", show), RUNS).seconds for show in (SMALL_TABLES, "rows"))
    text = f"InstEval's rows add {both - fit:.2f} s to a fit of {fit:.2f} s; target no more than the fit"
    yield text, {"time": both <= 2 * fit}


def report(folder: Path, args: Namespace) -> Iterator[Line]:
    count, page = len(growth(folder, args.scale)), folder / "report.html"
    seconds = measure(lmmfit(folder / "growth.csv", "-f", GROWTH, "--report", page)).seconds
    size = page.stat().st_size / 1e6
    yield f"{size:.2f} MB for {count:,} rows, in {seconds:.1f} s with the fit; target under 2 MB", {"size": size < 2}


if __name__ == "__main__":
    run_cases(make_parser(__doc__), {"predict": predict, "rows": rows, "report": report})
