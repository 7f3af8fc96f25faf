"""Time `predict` and `--show rows` beside the fit, and weigh the report. The exit status is 1 if a target is missed."""

import argparse
import sys
import tempfile
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet

from benchmarks.measure import measure
from benchmarks.workloads import GROWTH, WORKLOADS, write

LMMFIT = [sys.executable, "-m", "lmmcli"]
SMALL_TABLES = "groups,random,correlations,fixed"
RUNS = 3


def fit_command(folder: Path, name: str, show: str = SMALL_TABLES) -> list[str]:
    data, output = str(folder / f"{name}.csv"), str(folder / "fit.parquet")
    return [*LMMFIT, data, "-f", WORKLOADS[name].formula, "--ddf", "none", "--show", show, "-o", output, "-q"]


def growth(folder: Path, scale: float) -> pyarrow.Table:
    if not (folder / "growth.parquet").exists():
        write(folder, "growth", scale=scale)
    return pyarrow.parquet.read_table(folder / "growth.parquet")


def predict(folder: Path, scale: float) -> tuple[str, bool]:
    new, model = growth(folder, scale).drop_columns("y").slice(0, round(1e6 * scale)), str(folder / "growth.lmm")
    pyarrow.csv.write_csv(new, folder / "new.csv")
    measure([*fit_command(folder, "growth"), "--save", model])
    fit = measure(fit_command(folder, "growth"), RUNS).seconds
    command = [*LMMFIT, "predict", model, str(folder / "new.csv"), "-o"]
    parquet, csv = (measure([*command, str(folder / name)], RUNS).seconds for name in ("out.parquet", "out.csv"))
    text = (
        f"{len(new):,} rows to Parquet {parquet:.2f} s, to CSV {csv:.2f} s, fit {fit:.2f} s; target under twice the fit"
    )
    return text, max(parquet, csv) < 2 * fit


def rows(folder: Path, scale: float) -> tuple[str, bool]:
    write(folder, "insteval")
    fit, both = (measure(fit_command(folder, "insteval", show), RUNS).seconds for show in (SMALL_TABLES, "rows"))
    return (
        f"InstEval's rows add {both - fit:.2f} s to a fit of {fit:.2f} s; target no more than the fit",
        both <= 2 * fit,
    )


def report(folder: Path, scale: float) -> tuple[str, bool]:
    count, page = len(growth(folder, scale)), folder / "report.html"
    seconds = measure([*LMMFIT, str(folder / "growth.csv"), "-f", GROWTH, "--report", str(page), "-q"]).seconds
    size = page.stat().st_size / 1e6
    return f"{size:.2f} MB for {count:,} rows, in {seconds:.1f} s with the fit; target under 2 MB", size < 2


def main() -> None:
    cases = {case.__name__: case for case in (predict, rows, report)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)} (default: all)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of the growth table")
    args, missed = parser.parse_args(), False
    for name in set(args.names) - set(cases):
        parser.error(f"{name} is not one of {', '.join(cases)}")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.names or cases:
            text, met = cases[name](Path(folder), args.scale)
            print(f"{name}: {text}{'' if met else '  MISSED'}", flush=True)
            missed |= not met
    sys.exit(missed)


if __name__ == "__main__":
    main()
