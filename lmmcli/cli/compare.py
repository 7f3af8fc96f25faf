"""lmmfit compare"""

from typing import Any

import click

from lmmcli.cli import options as shared
from lmmcli.cli.cluster import cluster_options, connect
from lmmcli.cli.job import INCOMPLETE, Job
lazy from lmmcli.report.comparison import compare_report, formulas_above

_EXAMPLE = """\b
Example:
  lmmfit compare sleepstudy.csv -f 'Reaction ~ Days + (1 | Subject)' \\
      -f 'Reaction ~ Days + (Days | Subject)' --bootstrap 1000"""


@click.command("compare", epilog=_EXAMPLE)
@shared.data_argument
@click.option("-f", "--formula", required=True, multiple=True, metavar="TEXT", help="A model; give two or more.")
@shared.model_options
@click.option("--bootstrap", type=click.IntRange(1), metavar="N", help="Add p-values from N simulated responses.")
@shared.seed_option
@shared.output_options(tables=("models",))
@shared.read_options
@shared.run_options
@cluster_options
def command(**options: Any) -> int:
    """Compare models by likelihood ratio, AIC and BIC.

    All are fitted to the rows that all can use: by REML if their fixed effects span the same space, and otherwise by
    ML. Each is tested against the largest model that is nested in it.
    """
    with Job(options) as job:
        connect(job)
        formulas = options["formula"]
        choices = options["reml"], options["bootstrap"], options["seed"]
        report = compare_report(options["data"], formulas, job.spec(formulas[0]), job.settings, *choices)
        job.write(job.shown(formulas_above(report) if job.format == "table" else report))
    return 0 if report.scalars["converged"] else INCOMPLETE
