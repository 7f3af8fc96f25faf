"""lmmfit simulate"""

from typing import Any

import click

from lmmcli.cli import options as shared
from lmmcli.cli.job import INCOMPLETE, Job
lazy from lmmcli.report.simulated import response_names, simulate_report

_FORMATS = ("csv", "parquet", "json", "table")
_EXAMPLE = """\b
Example:
  lmmfit simulate sleepstudy.csv -f 'Reaction ~ Days + (Days | Subject)' -n 500 |
      lmmfit batch - -f '{} ~ Days + (Days | Subject)' --responses 'sim*'"""


@click.command("simulate", epilog=_EXAMPLE)
@shared.data_argument
@shared.formula_option
@click.option("-n", "--replicates", type=click.IntRange(1), default=1, metavar="N", help="How many (default: 1).")
@click.option("--prefix", default="sim", metavar="TEXT", help="Of the new columns' names (default: sim).")
@shared.seed_option
@shared.model_options
@shared.output_options(_FORMATS)
@shared.read_options
@shared.run_options
def command(**options: Any) -> int:
    """Draw new responses from a fitted model.

    Each has new random effects and residuals. They are written as sim1, sim2, ... beside the columns that the model
    reads, for the rows that it used.
    """
    with Job(options, _FORMATS) as job:
        response_names(problem := job.prepare(), options["replicates"], options["prefix"])
        report = simulate_report(job.fit(problem).solution, options["replicates"], options["seed"], options["prefix"])
        job.write(report)
    return 0 if report.scalars["converged"] else INCOMPLETE
