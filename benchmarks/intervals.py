"""Time sleepstudy's intervals beside lme4's, each as a whole process."""

import json
from argparse import Namespace
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.cases import PEERS, RUNS, Line, lmmfit, make_parser, run_cases
from benchmarks.measure import measure
from benchmarks.workloads import rscript

DATA = Path(__file__).parents[1] / "examples" / "data" / "sleepstudy.csv"
FORMULA = "Reaction ~ Days + (Days | Subject)"
TARGETS = {"profile": 15, "bootstrap": 20}  # lme4's time over ours
AGREEMENT = {"profile": 1e-3, "bootstrap": 0.25}  # the largest gap between limits, in widths of the interval


def beside_lme4(method: str, folder: Path, args: Namespace) -> Iterator[Line]:
    options = ["--method", method, "-n", str(args.replicates), "--seed", "1", "--format", "json"]
    ours = measure(lmmfit("confint", DATA, "-f", FORMULA, *options), RUNS)
    theirs = measure([*rscript(), str(PEERS / "intervals.R"), str(DATA), FORMULA, method, str(args.replicates)])
    limits = [*map(float, theirs.output.split())]
    pairs = sorted(zip(limits[: len(limits) // 2], limits[len(limits) // 2 :], strict=True), key=sum)
    own = sorted(((row["lower"], row["upper"]) for row in json.loads(ours.output)["intervals"]), key=sum)
    gap = max(max(abs(a - c), abs(b - d)) / (b - a) for (a, b), (c, d) in zip(own, pairs, strict=True))
    ratio = theirs.seconds / ours.seconds
    text = (
        f"lmmfit {ours.seconds:.2f} s | lme4 {theirs.seconds:.1f} s | limits within {gap:.1e} widths | "
        f"{ratio:.1f}x, target {TARGETS[method]}x"
    )
    yield text, {"time": ratio >= TARGETS[method], "limits": gap <= AGREEMENT[method]}


if __name__ == "__main__":
    parser = make_parser(__doc__, scalable=False)
    parser.add_argument("--replicates", type=int, default=1000)
    run_cases(parser, {method: partial(beside_lme4, method) for method in TARGETS})
