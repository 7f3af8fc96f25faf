"""Time degrees of freedom beside lmerTest and pbkrtest, each as a whole process from file to table.

`overhead` is the time of a default fit over that of `--ddf none`, on each speed workload that is one fit.
"""

import json
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.cases import PEERS, RUNS, Line, cost, lmmfit, make_parser, run_cases
from benchmarks.measure import Measurement, measure
from benchmarks.race import lmmfit_command
from benchmarks.workloads import WORKLOADS, rscript, write

EXAM = "normexam ~ standLRT + sex + schgend + (standLRT | school)"
SINGLE_FITS = ("tiny", "insteval", "ratings", "maximal", "growth", "nested", "movers", "wide")


def simulate_exam(path: Path, scale: float) -> Path:
    """A table with the shape of mlmRev's Exam: 4,059 pupils in 65 schools."""
    rng, rows = np.random.default_rng(1), int(4059 * scale)
    school = rng.choice(65, rows, p=rng.dirichlet(np.full(65, 4.0)))
    kind = rng.choice(["mixed", "girls", "boys"], 65, p=[0.55, 0.3, 0.15])[school]
    male = np.where(kind == "mixed", rng.random(rows) < 0.5, kind == "boys")
    intake, effects = rng.normal(size=rows), rng.multivariate_normal([0, 0], [[0.09, 0.02], [0.02, 0.015]], 65)[school]
    score = effects[:, 0] + (0.55 + effects[:, 1]) * intake - 0.17 * male + rng.normal(0, 0.74, rows)
    columns = {"normexam": score, "standLRT": intake, "sex": np.where(male, "M", "F"), "schgend": kind}
    pyarrow.csv.write_csv(pa.table(columns | {"school": school}), path)
    return path


def ours(data: Path, formula: str, ddf: str) -> Measurement:
    return measure(lmmfit(data, "-f", formula, "--ddf", ddf, "--show", "fixed", "--format", "json"), RUNS)


def df_of(run: Measurement) -> np.ndarray:
    return np.array([row["df"] for row in json.loads(run.output)["fixed"]], float)


def beside_r(data: Path, formula: str, method: str, target: float) -> Line:
    mine = ours(data, formula, method.lower())
    theirs = measure([*rscript(), str(PEERS / "df.R"), str(data), formula, method])
    ratio, gap = theirs.seconds / mine.seconds, np.abs(df_of(mine) / np.array(theirs.output.split(), float) - 1).max()
    text = f"lmmfit {cost(mine)} | R {cost(theirs)} | df within {gap:.1e} | {ratio:.1f}x, target {target:g}x"
    return text, {"time": ratio >= target, "df": gap < 0.01}


def workload(name: str, folder: Path, scale: float) -> tuple[Path, str]:
    """Its file and formula."""
    if not (data := folder / f"{name}.csv").exists():
        write(folder, name, scale=scale)
    return data, WORKLOADS[name].formula


def satterthwaite(folder: Path, args: Namespace) -> Iterator[Line]:
    yield beside_r(*workload("insteval", folder, args.scale), "Satterthwaite", 20)


def exam(folder: Path, args: Namespace) -> Iterator[Line]:
    yield beside_r(args.exam or simulate_exam(folder / "exam.csv", args.scale), EXAM, "Kenward-Roger", 15)


def kenward_roger(folder: Path, args: Namespace) -> Iterator[Line]:
    mine = ours(*workload("insteval", folder, args.scale), "kenward-roger")
    yield f"lmmfit {cost(mine)} | target: it finishes on InstEval", {"df": bool(np.isfinite(df_of(mine)).all())}


def overhead(folder: Path, args: Namespace) -> Iterator[Line]:
    for name in SINGLE_FITS:
        workload(name, folder, args.scale)
        command = lmmfit_command(name, folder)
        without, default = (measure([*command, "--ddf", ddf], RUNS).seconds for ddf in ("none", "satterthwaite"))
        text = f"{name:9} {default:.2f} s over {without:.2f} s, target at most 1.5 times"
        yield text, {"time": default <= 1.5 * without}


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--exam", type=Path, metavar="FILE", help="mlmRev's Exam as CSV (default: a simulated table)")
    cases = {"satterthwaite": satterthwaite, "exam": exam, "kenward-roger": kenward_roger, "overhead": overhead}
    run_cases(parser, cases)
