"""lmmfit confint"""

from typing import Any

import click

from lmmcli.cli import options as shared
from lmmcli.cli.cluster import cluster_options, connect
from lmmcli.cli.job import INCOMPLETE, Job
lazy from lmmcli.inference.intervals import check_request
lazy from lmmcli.report.intervals import confint_report

_EXAMPLE = "\b\nExample:\n  lmmfit confint sleepstudy.csv -f 'Reaction ~ Days + (Days | Subject)' --method bootstrap"


@click.command("confint", epilog=_EXAMPLE)
@shared.data_argument
@shared.formula_option
@click.option(
    "--method",
    type=click.Choice(("profile", "bootstrap", "wald")),
    default="profile",
    metavar="METHOD",
    help="profile (default), bootstrap or wald.",
)
@click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    metavar="P",
    help="The confidence level (default: 0.95).",
)
@click.option("--parameter", metavar="NAME", multiple=True, help="Only this one, or all that are fixed or random.")
@click.option(
    "-n", "--replicates", type=click.IntRange(2), default=1000, metavar="N", help="Of the bootstrap (default: 1000)."
)
@shared.seed_option
@shared.model_options
@shared.ddf_option
@shared.robust_option
@shared.output_options(tables=("intervals",))
@shared.read_options
@shared.run_options
@cluster_options
def command(**options: Any) -> int:
    """Give confidence intervals for a model's parameters.

    Profiles are of the ML deviance, and the bootstrap draws new random effects. --ddf and --robust serve Wald
    intervals.
    """
    with Job(options) as job:
        connect(job)
        problem, request = job.prepare(), [options[name] for name in ("method", "level", "parameter")]
        check_request(problem.model, *request)
        report = confint_report(
            job.fit(problem).solution, *request, *(options[n] for n in ("ddf", "replicates", "seed"))
        )
        job.write(job.shown(report))
    return 0 if report.scalars["converged"] else INCOMPLETE
