"""Pools of workers: processes, and a real Dask cluster on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
from pyarrow import parquet

from lmmcli.batch import cluster
from lmmcli.batch.processes import Processes
from lmmcli.errors import LmmError, UsageError
from lmmcli.formula import parse_formula
from tests.batch.tables import GENES, LMMFIT, genes, has_entry, table, wait_until, write
from tests.design.test_streaming import streamed

ROOT = Path(__file__).parents[2]


def mark(folder: Path, item: int) -> int:
    (folder / str(item)).touch()
    return item


def threads_of_blas(_: int) -> set[int]:
    from threadpoolctl import threadpool_info

    return {library["num_threads"] for library in threadpool_info()}


def process_id(_: int) -> int:
    time.sleep(0.02)
    return os.getpid()


def test_processes_keep_the_order_and_stay_near_the_reader(tmp_path):
    with Processes(2) as pool:
        results = pool.map(partial(mark, tmp_path), range(500))
        assert [next(results) for _ in range(5)] == [0, 1, 2, 3, 4]
    assert len(list(tmp_path.iterdir())) < 20


def test_processes_have_one_thread_and_report_faults():
    with Processes(2) as pool:
        assert list(pool.map(threads_of_blas, range(2))) == [{1}, {1}]
        with pytest.raises(UsageError):
            list(pool.map(parse_formula, ["y ~ x", "y ~ ("]))
        with pytest.raises(LmmError, match="worker process was killed"):
            list(pool.map(os._exit, [1, 1]))


def test_an_unreachable_scheduler_is_an_error(tmp_path, data, run, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.3)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        for scheduler, message in (
            (address, f"Cannot reach a Dask scheduler at {address}"),
            (str(tmp_path / "none.json"), "Cannot read the scheduler file"),
            (data, "is not a file that"),
        ):
            status, out, err = run(data, *GENES, "--scheduler", scheduler)
            assert (status, out) == (1, b"")
            assert message in err


def start(stack: ExitStack, *command, **options) -> subprocess.Popen:
    process = stack.enter_context(subprocess.Popen(command, **options))
    stack.callback(process.kill)
    return process


def test_a_dask_cluster_that_loses_a_worker(tmp_path, run, monkeypatch):
    pytest.importorskip("distributed")
    file, columns = tmp_path / "scheduler.json", genes(20, gaps=0.05)
    copies = {name: [*values] * 12 for name, values in columns.items()}
    copies["copy"] = [number for number in range(12) for _ in columns["w"]]
    job = [write(tmp_path / "genes.csv", copies), *GENES, "--by", "copy"]
    parquet.write_to_dataset(table(copies), tmp_path / "parts", partition_cols=["plate"])
    with ExitStack() as stack:
        loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        dask = partial(start, stack, sys.executable, "-m", "dask", stderr=subprocess.DEVNULL, cwd=ROOT)
        scheduler = dask("scheduler", *loopback, "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        address = json.loads(file.read_text())["address"]
        alone = ["--nthreads", "1", "--no-nanny", "--local-directory", tmp_path]
        workers = [dask("worker", address, *loopback, *alone) for _ in range(2)]
        expected = run(*job)[1]

        with cluster.Cluster(str(file)) as pool:
            pool.client.wait_for_workers(2, timeout=90)
            assert set(pool.map(process_id, range(8))) == {worker.pid for worker in workers}
            with pytest.raises(UsageError):
                list(pool.map(parse_formula, ["y ~ x", "y ~ ("]))
            formula = "g1 ~ poly(age, 2) + (1 | subject) + (1 | plate)"
            there, here = streamed(tmp_path / "parts", formula, pool.map), streamed(tmp_path / "parts", formula)
            assert there.table("fixed").equals(here.table("fixed"))

        output = tmp_path / "out.jsonl"
        client = start(stack, *LMMFIT, "batch", *job, "--scheduler", address, "-o", output)
        wait_until(lambda: has_entry(tmp_path / "out.jsonl.journal"))
        workers[0].kill()
        assert client.poll() is None
        assert client.wait(90) == 0
        assert output.read_bytes() == expected

        monkeypatch.setattr(cluster, "WORKER_SECONDS", 0.1)
        monkeypatch.setattr(cluster, "_POLL_SECONDS", 0.1)
        monkeypatch.setattr(cluster, "CONNECT_SECONDS", 1)
        with cluster.Cluster(address) as pool:
            for process, message in ((workers[1], "had no workers"), (scheduler, "Lost the Dask scheduler")):
                process.kill()
                with pytest.raises(LmmError, match=message):
                    list(pool.map(process_id, range(8)))
