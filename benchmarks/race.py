"""Time lmmfit beside lme4, each as a whole process from file to result.

A workload is met when lme4's time over ours reaches its target, in no more memory, with a criterion that is no worse.
The exit status is 1 if any is missed. LMMFIT, RSCRIPT and MIXEDLM_PYTHON name the commands.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.cases import PEERS, RUNS, SMALL_TABLES, Line, cost, lmmfit, show
from benchmarks.measure import CommandFailed, Measurement, measure
from benchmarks.workloads import WORKLOADS, add_arguments, rscript, write

AUTO_SLACK = 1.3  # how much slower the automatic factorization may be than the better forced one


def lmmfit_command(name: str, folder: Path) -> list[str]:
    workload = WORKLOADS[name]
    data = str(folder / f"{name}.{workload.suffix}")
    if workload.is_batch:
        job = ["batch", data, "--responses", "g*", "--format", "jsonl"]
    else:
        job = [data, "--show", SMALL_TABLES, "--format", "json"]
    weights = ["--weights", workload.weights] if workload.weights else []
    return lmmfit(*job, "--formula", workload.formula, *weights, "--reml", "--ddf", "none")


def peer_arguments(name: str, folder: Path) -> list[str]:
    workload = WORKLOADS[name]
    return [str(folder / f"{name}.csv"), workload.formula, *([workload.weights] if workload.weights else [])]


def criterion(name: str, run: Measurement) -> float:
    """A batch's criterion is the sum over its fits."""
    documents = run.output.splitlines() if WORKLOADS[name].is_batch else [run.output]
    return sum(json.loads(document)["criterion"] for document in documents)


def against_lme4(name: str, folder: Path, ours: Measurement) -> Line:
    workload = WORKLOADS[name]
    command = [*rscript(), str(PEERS / "lme4.R"), *peer_arguments(name, folder)]
    theirs = measure(command, RUNS if name == "tiny" else 1)
    ratio = theirs.seconds / ours.seconds
    excess = criterion(name, ours) - criterion(name, theirs)
    # A criterion far below lme4's would belong to another model.
    slack = 1e-4 * abs(criterion(name, theirs)) if workload.peer_stops_short else 0.1
    checks = {
        "time": ratio >= workload.target,
        "memory": ours.peak_mib <= theirs.peak_mib,
        "criterion": -slack < excess < 1e-3,
    }
    text = f"lme4 {cost(theirs)}, ours {excess:+.1e} | {ratio:.1f}x, target {workload.target:g}x"
    return text, checks


def against_mixedlm(name: str, folder: Path, ours: Measurement, timeout: float) -> str:
    python = os.environ.get("MIXEDLM_PYTHON", sys.executable)
    try:
        theirs = measure([python, str(PEERS / "mixedlm_fit.py"), *peer_arguments(name, folder)], timeout=timeout)
    except CommandFailed as failure:
        return f"mixedlm {failure.reason}"
    return f"mixedlm {cost(theirs)}, ours {criterion(name, ours) - criterion(name, theirs):+.1e}"


def against_forced(command: list[str], auto: Measurement, timeout: float) -> Line:
    """A forced factorization may be refused or far too slow, which is no miss."""
    cells, best = [], auto.seconds
    for factorization in ("dense", "cholmod"):
        try:
            seconds = measure([*command, "--factorization", factorization], RUNS, timeout).seconds
        except CommandFailed as failure:
            cells.append(f"{factorization} {failure.reason}")
        else:
            cells.append(f"{factorization} {seconds:.2f} s")
            best = min(best, seconds)
    text = f"auto {auto.seconds:.2f} s, {', '.join(cells)}"
    return text, {"factorization": auto.seconds <= AUTO_SLACK * best}


def race(name: str, folder: Path, args: argparse.Namespace) -> bool:
    """Print the workload's line, and return whether it was met."""
    write(folder, name, args.seed, args.scale)
    command = lmmfit_command(name, folder)
    results: list[Line] = []
    try:
        ours = measure([*command, "--factorization", "auto"] if args.factorizations else command, RUNS)
        results.append((f"lmmfit {cost(ours)} criterion {criterion(name, ours):.5f}", {}))
        if args.factorizations:
            results.append(against_forced(command, ours, args.timeout))
        if not args.alone:
            results.append(against_lme4(name, folder, ours))
        if args.mixedlm:
            results.append((against_mixedlm(name, folder, ours, args.timeout), {}))
    except CommandFailed as failure:
        results.append((str(failure), {"result": False}))
    checks = {check: met for _, own in results for check, met in own.items()}
    return show(name, " | ".join(text for text, _ in results), checks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    peers = parser.add_mutually_exclusive_group()
    peers.add_argument("--alone", action="store_true", help="skip the peers, for quick rounds of tuning")
    peers.add_argument("--mixedlm", action="store_true", help="also time mixedlm, which sets no target")
    parser.add_argument("--factorizations", action="store_true", help="time auto, dense and cholmod side by side")
    parser.add_argument("--timeout", type=float, default=120, help="seconds for mixedlm or a forced factorization")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        missed = [name for name in args.names if not race(name, Path(folder), args)]
    if missed:
        print("missed:", *missed)
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
