"""lmmfit batch"""

import gc
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click

from lmmcli.cli import options as shared
from lmmcli.cli.cluster import cluster_options, connect
from lmmcli.cli.job import INCOMPLETE, Job
from lmmcli.errors import UsageError
from lmmcli.files import check_outputs
from lmmcli.notes import Note
lazy from lmmcli.batch.blocks import Block, Tally
lazy from lmmcli.batch.fits import open_batch
lazy from lmmcli.batch.journal import Journal, check_same
lazy from lmmcli.batch.merge import merged, survey
lazy from lmmcli.batch.run import run_batch
lazy from lmmcli.batch.workers import keep_to_one_thread
lazy from lmmcli.report.batch_lines import Contents
lazy from lmmcli.report.batch_table import tidy_table
lazy from lmmcli.report.report import Report

_FORMATS = ("jsonl", "csv", "parquet")
_LINE_TABLES = ("groups", "random", "correlations", "residual", "fixed")


def _shard(ctx: click.Context, option: click.Parameter, value: str | None) -> tuple[int, int]:
    match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", "1/1" if value is None else value)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise click.BadParameter(f"{value!r} is not I/N with I from 1 to N, such as 3/20")
    return int(match[1]), int(match[2])


@click.command(
    "batch",
    epilog="\b\nExample:\n  lmmfit batch genes.csv -f '{} ~ arm + (1 | subject)' --responses 'g*' -o tests.csv",
)
@click.argument("files", nargs=-1, required=True, type=click.Path(allow_dash=True), metavar="DATA")
@click.option("-f", "--formula", metavar="TEXT", help="The model; {} stands for each response.")
@click.option("--responses", metavar="GLOB", multiple=True, help="The columns that {} stands for.")
@click.option("--by", metavar="COLUMN", help="A separate fit for each level.")
@shared.model_options
@shared.ddf_option
@shared.robust_option
@click.option("--anova", is_flag=True, help="Add the F tests of the fixed terms.")
@click.option("--type", type=click.IntRange(1, 3), metavar="1|2|3", help="Their type (default: 2).")
@shared.output_options(_FORMATS, (*_LINE_TABLES, "anova"))
@click.option("--resume", is_flag=True, help="Finish an interrupted run that had -o.")
@click.option("--shard", metavar="I/N", callback=_shard, help="Only the Ith of N parts, from 1.")
@click.option("--merge", is_flag=True, help="Fit nothing: DATA... are the shards' JSON lines.")
@shared.read_options
@cluster_options
@shared.run_options
def command(files: tuple[str, ...], **options: Any) -> int:
    """Fit many responses, or many subsets.

    Each fit gives one JSON line, in the input's order. CSV and Parquet give one table with a row for each fit and
    term, and Benjamini-Hochberg q-values. A fit that fails gives a record with its error.
    """
    _check_usage(files, options)
    with Job({"data": files[0], **options}, _FORMATS) as job:
        gc.freeze()
        gc.enable()  # a failed fit's exception is a reference cycle
        if options["merge"]:
            check_outputs(filter(None, [job.output]), files)
            tally = _write(job, merged(files), _tables(job), True)
        else:
            tally = _fit(job)
        job.tell(tally.notes())
    return INCOMPLETE if tally.failed or tally.unconverged else 0


def _check_usage(files: tuple[str, ...], options: dict[str, Any]) -> None:
    if options["merge"]:
        for name in ("formula", "responses", "by", "resume", "scheduler"):
            if options[name]:
                raise UsageError(f"--merge fits nothing, so it takes no --{name}.")
    elif len(files) > 1:
        raise UsageError(f"A batch reads one input, but {len(files)} were given. Quote a pattern: --responses 'g*'.")
    elif not options["formula"]:
        raise UsageError("A batch needs -f / --formula.")
    if options["type"] and not (options["anova"] or "anova" in (options["show"] or ())):
        raise UsageError("--type is that of the F tests, so it needs --anova.")
    if options["resume"] and options["output"] in (None, "-"):
        raise UsageError("--resume needs the -o FILE of the interrupted run.")


def _tables(job: Job) -> tuple[str, ...]:
    shown = job.options["show"]
    if shown is None:
        shown = _LINE_TABLES if job.format == "jsonl" else ("fixed",)
    return tuple(dict.fromkeys((*shown, *["anova"] * job.options["anova"])))


def _fit(job: Job) -> Tally:
    options = job.options
    contents = Contents(_tables(job), options["ddf"], options["type"] or 2)
    connect(job, job.threads)
    batch = open_batch(options["data"], job.spec(), options["responses"], options["by"], contents, job.settings)
    keep_to_one_thread()  # what is computed here must round as it would in a worker
    fits, fingerprint, notes = batch.shard(*options["shard"]), batch.fingerprint(), list(batch.notes)
    if not job.output or (Path(job.output).exists() and not Path(job.output).is_file()):
        blocks = run_batch(batch, fingerprint, fits, job.settings)
    else:
        journal = job.enter_context(Journal(job.output, fingerprint, fits, options["resume"]))
        if options["resume"] and not journal.found and (finished := _finished(job, fingerprint, fits)):
            return finished
        notes += _journal_notes(journal.found, options["resume"], journal.tally.fits, len(fits))
        for block in run_batch(batch, fingerprint, fits, job.settings, journal.tally.fits):
            journal.add(block)
        blocks = journal.blocks()
    if job.format != "jsonl" and len(fits) < len(batch):
        notes.append(Note("q_withheld", "q needs all shards: write them as JSON lines, and join them with --merge."))
    tally = _write(job, blocks, contents.tables, len(fits) == len(batch))
    job.tell(notes)
    return tally


def _finished(job: Job, fingerprint: str, fits: range) -> Tally | None:
    """The tally of the output, if a run has completed it. Only JSON lines say which run they are from."""
    if not (job.output and job.format == "jsonl" and Path(job.output).exists() and (written := survey(job.output))):
        return None
    check_same(written.fingerprint, fingerprint, written.fits == fits, job.output)
    job.tell([Note("resumed", f"{job.output} is already complete.")])
    return written.tally


def _journal_notes(found: bool, resume: bool, done: int, total: int) -> list[Note]:
    if found and resume:
        return [Note("resumed", f"Resumed after {done:,} of {total:,} fits.")]
    if found:
        return [Note("restarted", "An interrupted run was started again; --resume would have continued it.")]
    return [Note("restarted", "There was no interrupted run to resume, so all fits were done.")] * resume


def _write(job: Job, blocks: Iterable[Block], tables: tuple[str, ...], whole: bool) -> Tally:
    tally = Tally()

    def lines() -> Iterator[bytes]:
        nonlocal tally
        for block in blocks:
            tally += block.tally
            yield block.lines

    if job.format == "jsonl":
        with job.stream() as stream:
            for text in lines():
                stream.write(text)
                stream.flush()
    else:
        job.write(Report({}, {"fits": tidy_table(lines(), tables, whole)}))
    return tally
