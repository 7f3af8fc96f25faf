"""Time batches with df and with missing cells beside lme4, and one fit on a table that is streamed."""

import json
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks import shapes
from benchmarks.cases import PEERS, RUNS, Line, cost, lmmfit, make_parser, run_cases
from benchmarks.measure import Measurement, measure
from benchmarks.race import criterion
from benchmarks.workloads import WORKLOADS, rscript

BATCH_TARGET = 10  # lme4's time over ours
ROWS, SUBJECTS, FILES = 100_000_000, 50_000, 20
SECONDS, MIB, GROWTH = 30, 1024, 1.5  # targets: for all rows, and their memory over that of a tenth


def genes(folder: Path, args: Namespace, ddf: str = "none", share: float = 0) -> Iterator[Line]:
    """`share` of the responses' cells are missing."""
    rng = np.random.default_rng(args.seed)
    columns = {
        key: pa.array(values.round(5), mask=rng.random(len(values)) < share) if key.startswith("g") else values
        for key, values in shapes.genes(rng, args.scale).items()
    }
    path, formula = str(folder / "genes.csv"), WORKLOADS["genes"].formula
    pyarrow.csv.write_csv(pa.table(columns), path)
    ours = measure(lmmfit("batch", path, "--responses", "g*", "-f", formula, "--ddf", ddf), RUNS)
    if args.alone:
        yield f"lmmfit {cost(ours)}", {}
        return
    theirs = measure([*rscript(), str(PEERS / "lme4_batch.R"), path, formula, ddf])
    ratio, excess = theirs.seconds / ours.seconds, criterion("genes", ours) - criterion("genes", theirs)
    text = f"lmmfit {cost(ours)} | lme4 {cost(theirs)}, ours {excess:+.1e} | {ratio:.1f}x, target {BATCH_TARGET}x"
    agrees = -1e-4 * abs(criterion("genes", theirs)) < excess < 1e-3
    yield text, {"time": ratio >= BATCH_TARGET, "criterion": agrees}


def write_visits(folder: Path, rows: int, subjects: int, seed: int) -> None:
    """Every file has rows of all subjects, in random order. The slopes' SD is 0.3."""
    rng = np.random.default_rng(seed)
    level, slope = rng.normal(0, 1, subjects), rng.normal(0, 0.3, subjects)
    folder.mkdir()
    for number in range(FILES):
        subject, t = rng.integers(0, subjects, rows // FILES), rng.integers(0, 1000, rows // FILES) / 100
        y = 5 + level[subject] + (0.5 + slope[subject]) * t + rng.normal(size=len(t))
        table = pa.table({"y": y, "t": t, "subject": subject})
        pyarrow.parquet.write_table(table, folder / f"part-{number:02}.parquet")


def fit_visits(folder: Path, rows: int, args: Namespace) -> Measurement:
    write_visits(folder, rows, max(20, int(SUBJECTS * args.scale)), args.seed)
    return measure(lmmfit(folder, "-f", "y ~ t + (t | subject)", "--show", "random", "--format", "json"))


def stream(folder: Path, args: Namespace) -> Iterator[Line]:
    rows = int(ROWS * args.scale)
    tenth, whole = fit_visits(folder / "tenth", rows // 10, args), fit_visits(folder / "whole", rows, args)
    growth, slopes = whole.peak_mib / tenth.peak_mib, json.loads(whole.output)["random"][1]["sd"]
    text = (
        f"{rows:,} rows {cost(whole)}, target {SECONDS} s and {MIB} MiB | a tenth {cost(tenth)} | "
        f"{growth:.2f}x the memory, target {GROWTH}x"
    )
    checks = {"time": whole.seconds < SECONDS, "memory": whole.peak_mib < MIB, "growth": growth <= GROWTH}
    yield text, checks | {"estimate": abs(slopes - 0.3) < 0.005 / args.scale**0.5}


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--alone", action="store_true", help="skip lme4")
    batches = {"satterthwaite": partial(genes, ddf="satterthwaite"), "missing": partial(genes, share=0.05)}
    run_cases(parser, {**batches, "stream": stream})
