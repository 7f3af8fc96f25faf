"""Time degrees of freedom beside lmerTest and pbkrtest, each as a whole process from file to table.

`overhead` is the time of a default fit over that of `--ddf none`, on each speed workload that is one fit.
The exit status is 1 if a target is missed. LMMFIT and RSCRIPT name the commands.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks.measure import Measurement, measure
from benchmarks.race import PEERS, RUNS, cost, lmmfit_command
from benchmarks.scale import lmmfit
from benchmarks.workloads import WORKLOADS, rscript, write

EXAM = "normexam ~ standLRT + sex + schgend + (standLRT | school)"
SINGLE_FITS = ("tiny", "insteval", "ratings", "maximal", "growth", "nested", "movers", "wide")
Line = tuple[str, bool]  # and whether its target was met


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
    return measure([*lmmfit(), str(data), "-f", formula, "--ddf", ddf, "--show", "fixed", "--format", "json"], RUNS)


def df_of(run: Measurement) -> np.ndarray:
    return np.array([row["df"] for row in json.loads(run.output)["fixed"]], float)


def beside_r(data: Path, formula: str, method: str, target: float) -> Line:
    mine, theirs = (
        ours(data, formula, method.lower()),
        measure([*rscript(), str(PEERS / "df.R"), str(data), formula, method]),
    )
    ratio, gap = theirs.seconds / mine.seconds, np.abs(df_of(mine) / np.array(theirs.output.split(), float) - 1).max()
    text = f"lmmfit {cost(mine)} | R {cost(theirs)} | df within {gap:.1e} | {ratio:.1f}x, target {target:g}x"
    return text, ratio >= target and gap < 0.01


def run(case: str, folder: Path, args: argparse.Namespace) -> Iterator[Line]:
    if case == "exam":
        yield beside_r(args.exam or simulate_exam(folder / "exam.csv", args.scale), EXAM, "Kenward-Roger", 15)
        return
    for name in SINGLE_FITS if case == "overhead" else ["insteval"]:
        data, formula = folder / f"{name}.csv", WORKLOADS[name].formula
        if not data.exists():
            write(folder, name, scale=args.scale)
        if case == "satterthwaite":
            yield beside_r(data, formula, "Satterthwaite", 20)
        elif case == "kenward-roger":
            mine = ours(data, formula, case)
            yield f"lmmfit {cost(mine)} | target: it finishes on InstEval", bool(np.isfinite(df_of(mine)).all())
        else:
            command = lmmfit_command(name, folder)
            without, default = (measure([*command, "--ddf", ddf], RUNS).seconds for ddf in ("none", "satterthwaite"))
            yield f"{name:9} {default:.2f} s over {without:.2f} s, target at most 1.5 times", default <= 1.5 * without


def main() -> int:
    cases = ["satterthwaite", "exam", "kenward-roger", "overhead"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)} (default: all)")
    parser.add_argument("--exam", type=Path, metavar="FILE", help="mlmRev's Exam as CSV (default: a simulated table)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of each simulated table")
    args = parser.parse_args()
    for case in set(args.cases) - set(cases):
        parser.error(f"{case} is not one of {', '.join(cases)}")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for case in args.cases or cases:
            for text, met in run(case, Path(folder), args):
                print(f"{case:14} {text}{'' if met else '  MISSED'}", flush=True)
                missed |= not met
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
