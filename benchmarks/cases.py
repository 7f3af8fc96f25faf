"""The command line of a benchmark that is a list of cases, each with its target."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

LMMFIT = [sys.executable, "-m", "lmmcli"]
Case = Callable[[Path, float], tuple[str, bool]]  # from a scratch folder and a scale to a line, and whether it was met


def run_cases(description: str | None, cases: Sequence[Case]) -> None:
    """The exit status is 1 if a target is missed."""
    named = {case.__name__: case for case in cases}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar="CASE", help=f"any of {', '.join(named)} (default: all)")
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of the data")
    args, missed = parser.parse_args(), False
    for name in set(args.names) - set(named):
        parser.error(f"{name} is not one of {', '.join(named)}")
    with tempfile.TemporaryDirectory() as folder:
        for name in args.names or named:
            text, met = named[name](Path(folder), args.scale)
            print(f"{name}: {text}{'' if met else '  MISSED'}", flush=True)
            missed |= not met
    sys.exit(missed)
