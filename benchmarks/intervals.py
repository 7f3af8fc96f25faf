"""Time sleepstudy's intervals beside lme4's, each as a whole process. The exit status is 1 if a target is missed."""

import argparse
import json
import sys
from pathlib import Path

from benchmarks.measure import measure
from benchmarks.workloads import rscript

DATA = Path(__file__).parents[1] / "examples" / "data" / "sleepstudy.csv"
PEER = Path(__file__).parent / "peers" / "intervals.R"
FORMULA = "Reaction ~ Days + (Days | Subject)"
TARGETS = {"profile": 15, "bootstrap": 20}  # lme4's time over ours
AGREEMENT = {"profile": 1e-3, "bootstrap": 0.25}  # the largest gap between limits, in widths of the interval


def run(method: str, replicates: int) -> bool:
    options = ["--method", method, "-n", str(replicates), "--seed", "1", "--format", "json", "--quiet"]
    ours = measure([sys.executable, "-m", "lmmcli", "confint", str(DATA), "-f", FORMULA, *options], runs=3)
    theirs = measure([*rscript(), str(PEER), str(DATA), FORMULA, method, str(replicates)])
    limits = [*map(float, theirs.output.split())]
    pairs = sorted(zip(limits[: len(limits) // 2], limits[len(limits) // 2 :], strict=True), key=sum)
    own = sorted(((row["lower"], row["upper"]) for row in json.loads(ours.output)["intervals"]), key=sum)
    gap = max(max(abs(a - c), abs(b - d)) / (b - a) for (a, b), (c, d) in zip(own, pairs, strict=True))
    ratio = theirs.seconds / ours.seconds
    met = ratio >= TARGETS[method] and gap <= AGREEMENT[method]
    print(
        f"{method:<10} lmmfit {ours.seconds:.2f} s | lme4 {theirs.seconds:.1f} s | limits within {gap:.1e} widths | "
        f"{ratio:.1f}x, target {TARGETS[method]}x{'' if met else ' MISSED'}"
    )
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(TARGETS)} (default: all)")
    parser.add_argument("--replicates", type=int, default=1000)
    options = parser.parse_args()
    if unknown := set(options.cases) - set(TARGETS):
        parser.error(f"unknown case {min(unknown)}")
    met = [run(method, options.replicates) for method in options.cases or TARGETS]
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main())
