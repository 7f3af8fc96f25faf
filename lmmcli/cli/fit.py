"""lmmfit fit"""

from typing import Any

import click

from lmmcli.cli import options as shared
from lmmcli.cli.cluster import cluster_options, connect
from lmmcli.cli.job import INCOMPLETE, Job
from lmmcli.errors import UsageError
from lmmcli.files import atomic_file
from lmmcli.report.extra import check_plotting
from lmmcli.spec import DEFAULT_TABLES, FIT_TABLES
lazy from lmmcli.report.dry_run import dry_run_report
lazy from lmmcli.report.fit_text import for_reading


@click.command(
    "fit", epilog="\b\nExample:\n  lmmfit sleepstudy.csv -f 'Reaction ~ Days + (Days | Subject)' -o fit.json"
)
@shared.data_argument
@shared.formula_option
@shared.model_options
@shared.ddf_option
@shared.robust_option
@shared.output_options(tables=FIT_TABLES)
@click.option("--save", type=click.Path(), metavar="MODEL", help="Save the model for `lmmfit predict`.")
@click.option("--report", type=click.Path(), metavar="FILE.html", help="Write a page of tables and plots.")
@click.option("--dry-run", is_flag=True, help="Print the sizes, the plan and the memory; do not fit.")
@shared.read_options
@cluster_options
@shared.run_options
def command(**options: Any) -> int:
    """Fit one model.

    DATA is a CSV, TSV, Parquet or Arrow file, a folder of Parquet files, or - for standard input.
    """
    _check_files(options)
    with Job(options) as job:
        connect(job)
        if options["dry_run"]:
            job.write(dry_run_report(job.prepare()))
            return 0
        fit = job.fit(job.prepare())
        if options["save"]:
            job.settings.phase("saving")
            fit.saved.write(job.enter_context(atomic_file(options["save"])))
        if options["report"]:
            fit.write_report(job.enter_context(atomic_file(options["report"])))
        job.settings.phase("summarizing")
        report = fit.result(DEFAULT_TABLES if options["show"] is None else options["show"])
        job.write(for_reading(report) if job.format == "table" else report)
    return 0 if fit.converged else INCOMPLETE


def _check_files(options: dict[str, Any]) -> None:
    for name in ("save", "report"):
        if options[name] in ("", "-"):
            raise UsageError(f"--{name} needs the name of a file.")
        if options[name] and options["dry_run"]:
            raise UsageError(f"--dry-run fits nothing, so it cannot go with --{name}.")
    if options["report"]:
        check_plotting()
