"""Time every command beside R, on a small and a large trial that no other benchmark uses.

Each job is timed twice: as a whole process, and as a call in a session that has loaded its packages. Both read the CSV.
"""

import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import lmmcli
from benchmarks import shapes
from benchmarks.cases import PEERS, RUNS, Line, lmmfit, make_parser, run_cases
from benchmarks.measure import CommandFailed, measure
from benchmarks.workloads import rscript

FULL = "y ~ arm * week + age + (week | patient) + (1 | site)"
REDUCED = "y ~ arm + week + age + (week | patient) + (1 | site)"
PATIENTS = {"small": 120, "large": 20_000}
TARGET = 2  # R's time over ours


@dataclass(frozen=True)
class Job:
    command: str
    options: str
    call: Callable[[Path], object] | None  # the same job in Python, from the data's path


def fit(data: Path, ddf: str = "satterthwaite") -> lmmcli.Fit:
    return lmmcli.fit(data, FULL, ddf=ddf)


JOBS = {
    "summary": Job("fit", "", lambda data: str(fit(data))),
    "modes": Job("fit", "--show modes --format csv", lambda data: fit(data).table("modes")),
    "rows": Job("fit", "--show rows --format csv", lambda data: fit(data).table("rows")),
    "anova": Job("anova", "", lambda data: fit(data).anova()),
    "kenward-roger": Job("anova", "--ddf kenward-roger", lambda data: fit(data, "kenward-roger").anova()),
    "means": Job("means", "--of arm --pairs", lambda data: fit(data).means("arm", pairs=True)),
    "compare": Job("compare", "", lambda data: lmmcli.compare(data, [FULL, REDUCED])),
    "profile": Job("confint", "", lambda data: fit(data).confint()),
    "bootstrap": Job(
        "confint", "--method bootstrap -n 200", lambda data: fit(data).confint("bootstrap", replicates=200)
    ),
    "simulate": Job("simulate", "-n 20 --format csv", lambda data: fit(data).simulate(20)),
    "predict": Job("predict", "--format csv", lambda data: lmmcli.load(data.with_suffix(".lmm")).predict(data)),
    "by": Job("batch", "--by region", None),
}


def trial(path: Path, patients: int) -> None:
    """Three arms, up to eight visits with dropout, in sites of uneven size within regions."""
    rng, sites = np.random.default_rng(7), max(12, patients // 40)
    visits = np.minimum(1 + rng.geometric(0.15, patients), 8)
    patient = np.repeat(np.arange(patients), visits)
    week = np.arange(len(patient)) - np.repeat(np.cumsum(visits) - visits, visits) + rng.uniform(0, 0.5, len(patient))
    site, arm = rng.choice(sites, patients, p=shapes.skewed(rng, sites, 0.5))[patient], patient % 3
    age = rng.integers(20, 80, patients)[patient]
    y = 50 + 0.1 * age + shapes.effects(rng, site, 2) + shapes.effects(rng, patient, 4) + rng.normal(0, 3, len(patient))
    y += week * (0.3 * arm + shapes.effects(rng, patient, 0.8))
    codes = {"arm": arm, "patient": patient, "site": site, "region": site % max(2, sites // 10)}
    labels = {name: shapes.labels(name[0], values) for name, values in codes.items()}
    pyarrow.csv.write_csv(pa.table({"y": y.round(3), "week": week.round(2), "age": age, **labels}), path)


def command(name: str, data: Path) -> list[str]:
    job = JOBS[name]
    inputs = {"predict": [data.with_suffix(".lmm"), data], "compare": [data, "-f", FULL, "-f", REDUCED]}
    return lmmfit(job.command, *inputs.get(name, [data, "-f", FULL]), *job.options.split())


def call_seconds(call: Callable[[], object]) -> float:
    """Of the second call, when imports are done."""
    call()
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def beside_r(name: str, folder: Path, args: Namespace) -> Iterator[Line]:
    for size, patients in PATIENTS.items():
        peer = [*rscript(), str(PEERS / "commands.R"), str(data := folder / f"{size}.csv"), FULL, REDUCED]
        if not data.exists():
            trial(data, max(PATIENTS["small"], int(patients * args.scale)))
            fit(data).save(data.with_suffix(".lmm"))
            if not args.alone:
                measure([*peer, "save"])
        ours = {"process": measure(command(name, data), RUNS).seconds}
        if call := JOBS[name].call:
            ours["call"] = call_seconds(partial(call, data))
        text = f"{size} | lmmfit " + ", ".join(f"{kind} {seconds:.3f} s" for kind, seconds in ours.items())
        if args.alone:
            yield text, {}
            continue
        try:
            run = measure([*peer, name], timeout=args.timeout)
        except CommandFailed as failure:
            yield f"{text} | R {failure.reason}", {}
            continue
        theirs = {"process": run.seconds, "call": float(run.output)}
        cells = ", ".join(f"{theirs[kind]:.2f} s ({theirs[kind] / seconds:.1f}x)" for kind, seconds in ours.items())
        yield f"{text} | R {cells}", {kind: theirs[kind] >= TARGET * seconds for kind, seconds in ours.items()}


if __name__ == "__main__":
    parser = make_parser(__doc__)
    parser.add_argument("--alone", action="store_true", help="skip R")
    parser.add_argument("--timeout", type=float, default=30, help="seconds for R")
    run_cases(parser, {name: partial(beside_r, name) for name in JOBS})
