"""How often 95% intervals cover, and 5% tests reject a true hypothesis, on a small unbalanced design.

Twelve groups have 2 to 12 rows, 72 in all. `between` is constant within a group and `within` is not. The data are drawn
here, without lmmfit. Methods that claim small-sample accuracy are held to their rate, within three standard errors of
the simulation, and a boundary test to at most its rate. The others are only shown. The exit status is 1 on a miss.
"""

import argparse
import sys
from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

import lmmcli
from lmmcli.model.settings import Settings
from lmmcli.report.comparison import compare_report
from lmmcli.report.intervals import confint_report
from lmmcli.report.report import Report, pieces
from lmmcli.spec import ModelSpec

GROUP = np.repeat(np.arange(12), [2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 11, 12])
WITHIN, BETWEEN = np.random.default_rng(0).normal(size=len(GROUP)), GROUP % 2 * 1.0
FORMULA = "y ~ within + between + (1 | g)"
TRUTH = {"sd_(Intercept)|g": 1.0, "sigma": 1.0, "(Intercept)": 0.0, "within": 0.5, "between": 0.0}
REPLICATES = 199
EXACT = ("interval wald between", "interval wald within", "test satterthwaite", "test kenward-roger", "test bootstrap")
CONSERVATIVE = ("test chi-square variance",)


def table(rng: np.random.Generator, sd: float) -> pa.Table:
    y = TRUTH["within"] * WITHIN + sd * rng.normal(size=12)[GROUP] + rng.normal(size=len(GROUP))
    return pa.table({"y": y, "within": WITHIN, "between": BETWEEN, "g": GROUP})


def records(report: Report, name: str) -> list[dict]:
    return [row for piece in pieces(report.tables[name]) for row in piece.to_pylist()]


def events(seed: int) -> Iterator[tuple[str, bool]]:
    """For one data set: whether each interval covers, and whether each test rejects."""
    rng = np.random.default_rng(seed)
    data = table(rng, TRUTH["sd_(Intercept)|g"])
    fit = lmmcli.fit(data, FORMULA)
    for method in ("profile", "bootstrap", "wald"):
        report = confint_report(fit.solution, method, replicates=REPLICATES, seed=seed)
        for row in records(report, "intervals"):
            covers = row["lower"] is not None and row["lower"] <= TRUTH[row["parameter"]] <= row["upper"]
            yield f"interval {method} {row['parameter']}", covers
    for ddf in ("satterthwaite", "kenward-roger"):
        yield f"test {ddf} between", lmmcli.Fit(fit.solution, ddf).table("fixed")["p"][2].as_py() <= 0.05
    nulls = {"between": (data, "y ~ within + (1 | g)"), "variance": (table(rng, 0), "y ~ within + between")}
    for name, (rows, null) in nulls.items():
        report = compare_report(rows, [null, FORMULA], ModelSpec(FORMULA), Settings(), None, REPLICATES, seed)
        row = records(report, "models")[1]
        yield f"test chi-square {name}", row["p"] <= 0.05
        yield f"test bootstrap {name}", row["p_bootstrap"] <= 0.05


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", type=int, default=300, help="data sets (default: 300)")
    sets = parser.parse_args().sets
    counts: dict[str, int] = defaultdict(int)
    for seed in range(1, sets + 1):
        for name, happened in events(seed):
            counts[name] += happened
    error, misses = np.sqrt(0.05 * 0.95 / sets), 0
    print(f"{sets} data sets; a rate's standard error is {error:.1%}")
    for name, count in counts.items():
        nominal = 0.95 if name.startswith("interval") else 0.05
        excess, exact, bounded = count / sets - nominal, name.startswith(EXACT), name.startswith(CONSERVATIVE)
        misses += (missed := (exact and abs(excess) > 3 * error) or (bounded and excess > 3 * error))
        target = f"  target {'at most ' * bounded}{nominal:.0%}" if exact or bounded else ""
        print(f"{name:<38}{count / sets:7.1%}{target}{' MISSED' if missed else ''}")
    return 1 if misses else 0


if __name__ == "__main__":
    sys.exit(main())
