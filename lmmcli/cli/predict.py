"""lmmfit predict"""

from typing import Any

import click

from lmmcli.cli import options as shared
from lmmcli.cli.job import Job
lazy from lmmcli.model.predict import Question
lazy from lmmcli.model.store import read_model
lazy from lmmcli.report.predictions import prediction_report


@click.command("predict", epilog="\b\nExample:\n  lmmfit predict sleep.lmm new.csv --keep Subject -o predictions.csv")
@click.argument("model", type=click.Path())
@shared.data_argument
@click.option("--population", is_flag=True, help="Leave the random effects out; needs no groups.")
@click.option(
    "--interval",
    type=click.Choice(("confidence", "prediction")),
    default="confidence",
    metavar="KIND",
    help="confidence (default) for a row's mean, or prediction for a new observation.",
)
@click.option("--level", type=float, default=0.95, metavar="P", help="The interval's coverage (default: 0.95).")
@click.option("--keep", metavar="COLUMN", multiple=True, help="Copy a column of DATA to the result.")
@shared.output_options(tables=("predictions",))
@shared.read_options
@shared.run_options
def command(**options: Any) -> int:
    """Predict new rows from a saved model.

    MODEL was written by --save. DATA needs the formula's predictors and groups, but no response. A new group gets the
    population's mean and a wider interval; an incomplete row gets no prediction.
    """
    with Job(options) as job:
        question = Question(*(options[name] for name in ("population", "interval", "level", "keep")))
        job.settings.phase("loading")
        job.write(job.shown(prediction_report(read_model(options["model"]), options["data"], question, job.settings)))
    return 0
