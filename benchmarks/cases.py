"""What benchmarks share: the lmmfit command, a case's line, and the command line of a list of cases."""

import argparse
import os
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from benchmarks.measure import Measurement

PEERS = Path(__file__).parent / "peers"
RUNS = 3  # of lmmfit; a peer gets as many only where it takes about a second
SMALL_TABLES = "groups,random,correlations,fixed"

type Line = tuple[str, dict[str, bool]]  # a text, and whether each of its targets was met
type Case = Callable[[Path, argparse.Namespace], Iterator[Line]]  # from a scratch folder and the options


def lmmfit(*arguments: str | Path) -> list[str]:
    """A quiet run of the command that LMMFIT names, or else of the one beside this Python."""
    command = shlex.split(os.environ.get("LMMFIT", "")) or [str(Path(sys.executable).with_name("lmmfit"))]
    return [*command, *map(str, arguments), "-q"]


def cost(run: Measurement) -> str:
    return f"{run.seconds:6.2f} s {run.peak_mib:5.0f} MiB"


def show(name: str, text: str, checks: Mapping[str, bool]) -> bool:
    """Print a line, and return whether all its targets were met."""
    missed = [check for check, met in checks.items() if not met]
    print(f"{name:14} {text}{'  MISSED ' + ', '.join(missed) if missed else ''}", flush=True)
    return not missed


def make_parser(description: str | None, scalable: bool = True) -> argparse.ArgumentParser:
    epilog = "The exit status is 1 if a target is missed. LMMFIT and RSCRIPT name the commands."
    parser = argparse.ArgumentParser(description=description, epilog=epilog)
    if scalable:
        parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of each simulated table")
    return parser


def run_cases(parser: argparse.ArgumentParser, cases: Mapping[str, Case]) -> None:
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"any of {', '.join(cases)} (default: all)")
    args = parser.parse_args()
    if unknown := set(args.names) - set(cases):
        parser.error(f"{min(unknown)} is not one of {', '.join(cases)}")
    with tempfile.TemporaryDirectory() as folder:
        met = [show(name, *line) for name in args.names or cases for line in cases[name](Path(folder), args)]
    sys.exit(not all(met))
