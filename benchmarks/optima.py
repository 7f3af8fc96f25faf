"""How often a fit reaches the best optimum, on the seeded random designs of tests/designs.py.

    python -m benchmarks.optima [--designs 2000] [--first 0] [--cache FILE] [--without-lme4] [--references-only]

The references are the best of many starts on the dense oracle, and lme4's criterion with its default settings
(RSCRIPT names the command, which needs lme4 and jsonlite). Both are cached, so a second run only repeats the fits.
The exit status is 1 when the target is missed: 99.9% at the best, none unconverged or refused, none behind lme4.
"""

import argparse
import hashlib
import json
import math
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from threadpoolctl import threadpool_limits

from tests import oracle
from tests.designs import Case, random_design

HERE = Path(__file__).parent
TOLERANCE = 1e-4
LME4_TOLERANCE = 1e-3
TARGET_SHARE = 0.999
SAVE_EVERY = 50


class References:
    """For each seed, the criteria `oracle` and `lme4` (null where lme4 failed), kept in a JSON file.

    An entry carries a digest of its design, and is discarded when the seed no longer gives that design.
    """

    def __init__(self, path: Path, cases: dict[int, Case]):
        self.path = path
        stored = self._read()
        self.entries = {}
        for seed, case in cases.items():
            digest = hashlib.sha256(describe(seed, case).encode()).hexdigest()[:16]
            entry = stored.get(str(seed), {})
            self.entries[seed] = entry if entry.get("design") == digest else {"design": digest}

    def lacking(self, name: str) -> list[int]:
        return [seed for seed, entry in self.entries.items() if name not in entry]

    def save(self) -> None:
        """Write atomically, keeping what runs on other seeds have stored meanwhile."""
        stored = self._read()
        for seed, entry in self.entries.items():
            old = stored.get(str(seed), {})
            stored[str(seed)] = old | entry if old.get("design") == entry["design"] else entry
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_suffix(f".{os.getpid()}.tmp")
        draft.write_text(json.dumps(stored))
        draft.replace(self.path)

    def _read(self) -> dict:
        return json.loads(self.path.read_text()) if self.path.exists() else {}


@dataclass(frozen=True)
class Outcome:
    criterion: float = math.inf
    converged: bool = False
    error: str | None = None


def describe(seed: int, case: Case) -> str:
    """The design as a line of JSON, in the form that peers/optima.R reads."""
    columns = {name: list(values) for name, values in case.columns.items()}
    model = {"formula": case.formula, "reml": case.reml, "weights": case.weights}
    return json.dumps({"seed": seed, **model, "columns": columns})


def add_oracle(references: References, cases: dict[int, Case]) -> None:
    seeds = references.lacking("oracle")
    for done, seed in enumerate(seeds, 1):
        references.entries[seed]["oracle"] = oracle.best(cases[seed].problem).criterion
        if done % SAVE_EVERY == 0 or done == len(seeds):
            references.save()
            print(f"oracle: {done} of {len(seeds)}", file=sys.stderr)


def add_lme4(references: References, cases: dict[int, Case]) -> None:
    seeds = references.lacking("lme4")
    if not seeds:
        return
    rscript = shlex.split(os.environ.get("RSCRIPT") or "Rscript")
    if shutil.which(rscript[0]) is None:
        sys.exit(f"{rscript[0]} was not found: set RSCRIPT, or pass --without-lme4")
    print(f"lme4: fitting {len(seeds)} designs", file=sys.stderr)
    with tempfile.TemporaryDirectory() as folder:
        designs, results = Path(folder, "designs.jsonl"), Path(folder, "results.jsonl")
        designs.write_text("".join(describe(seed, cases[seed]) + "\n" for seed in seeds))
        if subprocess.run([*rscript, HERE / "peers" / "optima.R", designs, results]).returncode:
            sys.exit("R failed: install lme4 and jsonlite, or pass --without-lme4")
        for result in map(json.loads, results.read_text().splitlines()):
            references.entries[result["seed"]] |= {"lme4": result.get("criterion"), "lme4_error": result.get("error")}
    references.save()


def fit(case: Case) -> Outcome:
    import lmmcli  # The references do not need the package.

    try:
        result = lmmcli.fit(case.table(), case.formula, reml=case.reml, weights=case.weights, ddf="none")
    except Exception as error:  # Every design is valid, so a refusal and a crash are both findings.
        return Outcome(error=f"{type(error).__name__}: {error}")
    if not math.isfinite(result.criterion):
        return Outcome(error=f"the criterion is {result.criterion}")
    return Outcome(result.criterion, result.converged)


def report(cases: dict[int, Case], entries: dict[int, dict], outcomes: dict[int, Outcome], with_lme4: bool) -> bool:
    """Print the findings, and return whether the target is met. "The best" is the lower of the oracle's and ours."""

    def listing(title: str, details: dict[int, str]) -> None:
        print(f"{title}: {len(details)}")
        for seed, detail in details.items():
            case = cases[seed]
            traits = ", ".join(["REML" if case.reml else "ML", *case.traits])
            print(f"  {seed:5}  {detail}  {case.formula}  [{traits}]")

    def gaps(higher: dict[int, float], lower: dict[int, float], tolerance: float) -> dict[int, str]:
        differences = {seed: value - lower[seed] for seed, value in higher.items() if seed in lower}
        return {seed: f"by {gap:<8.3g}" for seed, gap in differences.items() if gap > tolerance}

    ours = {seed: outcome.criterion for seed, outcome in outcomes.items() if outcome.error is None}
    dense = {seed: entry["oracle"] for seed, entry in entries.items()}
    worse = gaps(ours, dense, TOLERANCE)
    unconverged = {seed: "unconverged" for seed in ours if not outcomes[seed].converged}
    refused = {seed: outcome.error for seed, outcome in outcomes.items() if outcome.error is not None}
    reached, total = len(ours) - len(worse), len(cases)

    print(f"Within {TOLERANCE:g} of the best: {reached} of {total} ({reached / total:.2%})")
    listing("Worse than the oracle", worse)
    listing("Unconverged", unconverged)
    listing("Refused", refused)
    listing("Better than the oracle", gaps(dense, ours, TOLERANCE))
    behind = {}
    if with_lme4:
        lme4 = {seed: entry["lme4"] for seed, entry in entries.items() if entry["lme4"] is not None}
        behind = gaps(ours, lme4, LME4_TOLERANCE)
        listing(f"Worse than lme4's default by over {LME4_TOLERANCE:g}", behind)
        lowest = {seed: min(dense[seed], outcomes[seed].criterion) for seed in cases}
        for tolerance in (TOLERANCE, 0.1):
            missed = len(gaps(lme4, lowest, tolerance))
            print(f"lme4's default misses the best by over {tolerance:g}: {missed} ({missed / total:.2%})")
        print(f"lme4 gives no fit: {total - len(lme4)}")
    return reached >= TARGET_SHARE * total and not (unconverged or refused or behind)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--designs", type=int, default=2000, help="how many designs")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--cache", type=Path, default=HERE.parent / ".bench" / "optima.json", help="the references")
    parser.add_argument("--without-lme4", action="store_true", help="compare with the oracle only")
    parser.add_argument("--references-only", action="store_true", help="stop before the fits")
    options = parser.parse_args()
    if options.designs < 1 or options.first < 0:
        parser.error("--designs must be positive and --first must not be negative")

    with threadpool_limits(1):
        cases = {seed: random_design(seed) for seed in range(options.first, options.first + options.designs)}
        references = References(options.cache, cases)
        add_oracle(references, cases)
        if not options.without_lme4:
            add_lme4(references, cases)
        if options.references_only:
            return
        outcomes = {seed: fit(case) for seed, case in cases.items()}
    sys.exit(0 if report(cases, references.entries, outcomes, not options.without_lme4) else 1)


if __name__ == "__main__":
    main()
