"""lmmfit means"""

from typing import Any

import click

from lmmcli.cli import options as shared
from lmmcli.cli.job import INCOMPLETE, Job
lazy from lmmcli.formula import parse_formula
lazy from lmmcli.inference.grid import grid_columns, make_axes
lazy from lmmcli.model.confidence import check_level
lazy from lmmcli.report.means import grid_report, without_flags


@click.command(
    "means",
    epilog="\b\nExample:\n  lmmfit means oats.csv -f 'yield ~ Variety + nitro + (1 | Block/Variety)' \\\n"
    "    --of Variety --at nitro=0.4 --pairs",
)
@shared.data_argument
@shared.formula_option
@click.option("--of", required=True, multiple=True, metavar="FACTOR,...", help="A mean for each level or cell.")
@click.option(
    "--at",
    metavar="COLUMN=VALUE,...",
    multiple=True,
    callback=shared.assignments,
    help="A covariate's values, or a factor's levels.",
)
@click.option("--pairs", is_flag=True, help="Add all differences, with Tukey's adjustment.")
@click.option(
    "--level",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.95,
    metavar="P",
    help="Of the intervals (default: 0.95).",
)
@shared.model_options
@shared.ddf_option
@shared.robust_option
@shared.output_options(tables=("means", "contrasts"))
@shared.read_options
@shared.run_options
def command(**options: Any) -> int:
    """Marginal means and their differences.

    Other factors are averaged with equal weights. A covariate stands at its mean, or is averaged like a factor if it
    has only two values.
    """
    with Job(options) as job:
        formula, show = parse_formula(options["formula"]), options["show"]
        of = [name for text in options["of"] for name in ([text] if text in formula.columns else _split(text))]
        at = {name: _split(text) for name, text in options["at"].items()}
        check_level(options["level"])
        grid_columns(formula, of, at)
        axes = make_axes(problem := job.prepare(), of, at)
        fit = job.fit(problem)
        pairs = options["pairs"] if show is None else "contrasts" in show
        report = job.shown(grid_report(fit.solution, options["ddf"], of, axes, pairs, options["level"]))
        job.write(without_flags(report) if job.format == "table" else report)
    return 0 if fit.converged else INCOMPLETE


def _split(text: str) -> list[str]:
    return [part.strip() for part in text.split(",")]
