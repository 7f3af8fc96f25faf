"""lmmfit anova"""

from typing import Any

import click

from lmmcli.cli import options as shared
from lmmcli.cli.job import INCOMPLETE, Job
lazy from lmmcli.report.anova import ask, tests_report


@click.command(
    "anova",
    epilog="\b\nExample:\n  lmmfit anova oats.csv -f 'yield ~ Variety * nitro + (1 | Block/Variety)' --type 3",
)
@shared.data_argument
@shared.formula_option
@click.option("--type", type=click.IntRange(1, 3), default=2, metavar="1|2|3", help="Of the tests (default: 2).")
@click.option("--test", metavar="EQUATIONS", multiple=True, help="Test this instead, as in 'a - b = 0, c = 1'.")
@shared.model_options
@shared.ddf_option
@shared.robust_option
@shared.output_options(tables=("anova",))
@shared.read_options
@shared.run_options
def command(**options: Any) -> int:
    """F tests of the fixed terms, or of linear hypotheses.

    Type 1 adds the terms in order. Type 2 tests each after all that do not contain it. Type 3 tests each on average
    over the levels of the factors that it interacts with. No result depends on the contrast coding.
    """
    with Job(options) as job:
        question = ask(problem := job.prepare(), options["type"], options["test"])
        fit = job.fit(problem)
        job.write(job.shown(tests_report(fit.solution, options["ddf"], question)))
    return 0 if fit.converged else INCOMPLETE
