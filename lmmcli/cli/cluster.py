"""--jobs and --scheduler: where a command's independent tasks run."""

import gc
from dataclasses import replace

import click

from lmmcli.cli.job import Job
from lmmcli.cli.options import together
from lmmcli.errors import UsageError
lazy from lmmcli.batch.cluster import Cluster
lazy from lmmcli.batch.processes import Processes

cluster_options = together(
    click.option("--jobs", type=click.IntRange(1), metavar="N", help="Worker processes on this machine."),
    click.option("--scheduler", metavar="ADDRESS", help="Use a Dask cluster: its address or scheduler file."),
)


def connect(job: Job, default_jobs: int | None = None) -> None:
    """Make `job.settings.mapper` run on the workers that the options name, until the job ends.

    Without either option or a default, the mapper stays `map`, and a streamed input is read by threads.
    """
    jobs, scheduler = job.options["jobs"], job.options["scheduler"]
    if jobs and scheduler is not None:
        raise UsageError("Give --jobs for this machine or --scheduler for a cluster, not both.")
    if scheduler is not None:
        job.settings.phase("connecting")
        gc.enable()  # Dask leaves reference cycles
        job.settings = replace(job.settings, mapper=job.enter_context(Cluster(scheduler)).map)
    elif count := jobs or default_jobs:
        job.settings = replace(job.settings, mapper=job.enter_context(Processes(count)).map)
