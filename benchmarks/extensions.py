"""Time --covariance beside one eigendecomposition, and --variance-by beside nlme."""

import json
import time
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import scipy.linalg

from benchmarks.cases import PEERS, RUNS, Line, lmmfit, make_parser, run_cases
from benchmarks.measure import measure
from benchmarks.workloads import rscript


def kinship(folder: Path, args: Namespace) -> Iterator[Line]:
    """One row for each individual, related through markers, with the default output."""
    rng, n = np.random.default_rng(1), round(5000 * args.scale)
    markers = (rng.binomial(2, 0.3, (n, 2 * n)) - 0.6) / np.sqrt(0.42 * 2 * n)
    matrix, ids, x = markers @ markers.T, [f"i{i}" for i in range(n)], rng.normal(size=n)
    y = x + markers @ rng.normal(size=2 * n) + rng.normal(size=n)
    pyarrow.parquet.write_table(pa.table({"id": ids, **dict(zip(ids, matrix, strict=True))}), folder / "k.parquet")
    pyarrow.parquet.write_table(pa.table({"y": y, "x": x, "id": ids}).take(rng.permutation(n)), folder / "d.parquet")
    start = time.perf_counter()
    scipy.linalg.eigh(matrix)
    theirs = time.perf_counter() - start
    job = [str(folder / "d.parquet"), "-f", "y ~ x + (1 | id)", "--covariance", f"id={folder / 'k.parquet'}"]
    ours = measure(lmmfit(*job, "--format", "json")).seconds
    text = f"{n:,} individuals {ours:.1f} s, scipy.linalg.eigh {theirs:.1f} s"
    yield f"{text}: {ours / theirs:.2f}x, target at most 1.5x", {"time": ours <= 1.5 * theirs}


def variances(folder: Path, args: Namespace) -> Iterator[Line]:
    """Slopes on subjects, measured in five laboratories."""
    rng, subjects = np.random.default_rng(1), round(10_000 * args.scale)
    subject = np.repeat(np.arange(subjects), 10)
    t, lab = rng.uniform(0, 5, subject.size), rng.integers(0, 5, subject.size)
    y = rng.normal(size=subjects)[subject] + rng.normal(0.5, 0.3, subjects)[subject] * t
    table = {"y": y + rng.normal(0, 0.5 + 0.3 * lab), "t": t, "subject": subject, "lab": [f"l{i}" for i in lab]}
    pyarrow.csv.write_csv(pa.table(table), data := str(folder / "labs.csv"))
    job = [data, "-f", "y ~ t + (t | subject)", "--variance-by", "lab", "--show", "random,residual,fixed"]
    ours = measure(lmmfit(*job, "--format", "json"), RUNS)
    theirs = measure([*rscript(), str(PEERS / "nlme.R"), data])
    ratio, excess = theirs.seconds / ours.seconds, json.loads(ours.output)["criterion"] - float(theirs.output)
    text = f"{subject.size:,} rows {ours.seconds:.2f} s, nlme {theirs.seconds:.1f} s, criterion {excess:+.1e}"
    yield f"{text}: {ratio:.1f}x, target 20x", {"time": ratio >= 20, "criterion": -0.1 < excess < 1e-3}


if __name__ == "__main__":
    run_cases(make_parser(__doc__), {"kinship": kinship, "variances": variances})
