"""Write the speed workloads: each NAME becomes FOLDER/NAME.csv and FOLDER/NAME.parquet.

`insteval` is real data, exported from lme4 by the R that RSCRIPT names; it has no seed or scale.
"""

import argparse
import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from benchmarks import shapes


@dataclass(frozen=True)
class Workload:
    formula: str
    target: float  # lme4's time over ours
    generate: Callable[[np.random.Generator, float], shapes.Columns]
    weights: str | None = None
    suffix: str = "csv"  # of the file that lmmfit reads; the peers always read the CSV
    peer_stops_short: bool = False  # so that our criterion may be well below lme4's

    @property
    def is_batch(self) -> bool:
        """A batch is one fit for each column g*."""
        return self.formula.startswith("{}")


def rscript() -> list[str]:
    return shlex.split(os.environ.get("RSCRIPT", "Rscript"))


def insteval(rng: np.random.Generator, scale: float) -> shapes.Columns:
    code = 'write.csv(lme4::InstEval[c("s", "d", "service", "dept", "y")], row.names = FALSE, quote = FALSE)'
    try:
        text = subprocess.run([*rscript(), "-e", code], stdout=subprocess.PIPE, check=True).stdout
    except OSError, subprocess.CalledProcessError:
        sys.exit("insteval comes from lme4: set RSCRIPT to an Rscript that has it")
    table = pyarrow.csv.read_csv(pa.BufferReader(text))
    return {name: table[name].combine_chunks() for name in table.column_names}


GROWTH = "y ~ t * arm + age + (t | subject)"
NESTED = "y ~ t + x + (t | pupil) + (t | school) + (1 | district)"
WORKLOADS = {
    "tiny": Workload("y ~ t + (t | subject)", 3, shapes.tiny),
    "insteval": Workload("y ~ service + (1 | s) + (1 | d) + (1 | dept) + (0 + service | dept)", 15, insteval),
    "ratings": Workload("y ~ 1 + (1 | user) + (1 | item)", 20, shapes.ratings),
    "maximal": Workload(
        "y ~ a * b * c + (a * b * c | subject) + (a * b * c | item)", 25, shapes.maximal, peer_stops_short=True
    ),
    "growth": Workload(GROWTH, 35, shapes.growth),
    "nested": Workload(NESTED, 120, shapes.nested),
    "movers": Workload("y ~ x + (1 | worker) + (1 | firm)", 10, shapes.movers),
    "wide": Workload("y ~ x + site + (1 | subject)", 150, shapes.wide),
    "genes": Workload("{} ~ arm + age + (1 | subject) + (1 | batch)", 20, shapes.genes, peer_stops_short=True),
    "crossed3": Workload("y ~ x + (1 | user) + (1 | item) + (1 | day)", 5, shapes.crossed3),
    "slopes": Workload("y ~ x + (x | subject) + (x | item)", 5, shapes.slopes),
    "survey": Workload("y ~ x + (1 | subject) + (1 | item)", 5, shapes.survey),
    "raters": Workload("y ~ x + (1 | school/pupil) + (1 | rater)", 5, shapes.raters),
    "giants": Workload("y ~ x + (x | owner)", 5, shapes.giants),
    "weighted": Workload("y ~ t + (t | subject)", 5, shapes.weighted, weights="w"),
    "shuffled": Workload(NESTED, 5, shapes.shuffled),
    "parquet": Workload(GROWTH, 5, shapes.parquet, suffix="parquet"),
}


def write(folder: Path, name: str, seed: int = 1, scale: float = 1.0) -> int:
    """Write both files, and return the number of rows."""
    columns = WORKLOADS[name].generate(np.random.default_rng(seed), scale)
    table = pa.table({k: v.round(5) if isinstance(v, np.ndarray) else v for k, v in columns.items()})
    folder.mkdir(parents=True, exist_ok=True)
    pyarrow.csv.write_csv(table, folder / f"{name}.csv")
    pyarrow.parquet.write_table(table, folder / f"{name}.parquet")
    return table.num_rows


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments that choose workloads: `names`, `seed` and `scale`."""

    def known(name: str) -> str:
        if name not in WORKLOADS:
            raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(WORKLOADS)}")
        return name

    listed = f"any of {', '.join(WORKLOADS)} (default: all)"
    parser.add_argument("names", nargs="*", type=known, default=list(WORKLOADS), metavar="NAME", help=listed)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--scale", type=float, default=1.0, help="multiplies the size of each table")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    add_arguments(parser)
    args = parser.parse_args()
    for name in args.names:
        print(f"{name}: {write(args.folder, name, args.seed, args.scale)} rows, {WORKLOADS[name].formula}")


if __name__ == "__main__":
    main()
