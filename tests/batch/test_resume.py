"""Interrupted runs."""

import subprocess
from pathlib import Path

import pytest

from lmmcli.batch import fits
from lmmcli.batch.run import Fitter
from tests.batch.tables import GENES, LMMFIT, genes, has_entry, wait_until, write


@pytest.fixture
def tasks(monkeypatch):
    """The first response of each task that ran, three responses to a task. The third task is interrupted, once."""
    begun, call = [], Fitter.__call__

    def interrupted(self, task):
        begun.append(task.wanted.start)
        if len(begun) == 3:
            raise SystemExit(130)
        return call(self, task)

    monkeypatch.setattr(fits, "TASK_RESPONSES", 3)
    monkeypatch.setattr(Fitter, "__call__", interrupted)
    return begun


def interrupt(run, *arguments) -> Path:
    with pytest.raises(SystemExit):
        run(*arguments)
    assert not arguments[-1].exists()
    return Path(f"{arguments[-1]}.journal")


@pytest.mark.parametrize(
    ("suffix", "damage", "again"),
    [
        ("jsonl", lambda text: text, [6]),
        ("csv", lambda text: text + b"1234 56", [6]),
        ("jsonl", lambda text: text[:-1], [3, 6]),
        ("jsonl", lambda text: text[:-200] + bytes(200), [3, 6]),
        ("jsonl", lambda text: text[:30], [0, 3, 6]),
    ],
)
def test_resume_does_only_what_is_missing(tmp_path, data, run, tasks, suffix, damage, again):
    output = tmp_path / f"out.{suffix}"
    journal = interrupt(run, data, *GENES, "-o", output)
    journal.write_bytes(damage(journal.read_bytes()))
    assert run(data, *GENES, "--resume", "-o", output)[0] == 0
    assert tasks[3:] == again
    assert not journal.exists()
    assert output.read_bytes() == run(data, *GENES, "--format", suffix)[1]


def test_resume_refuses_another_run(tmp_path, data, run, tasks):
    job = (data, *GENES, "-o", tmp_path / "out.jsonl")
    before = (journal := interrupt(run, *job)).read_bytes()
    assert "the model" in run(*job, "--resume", "--ml")[2]
    assert "--shard has changed" in run(*job, "--resume", "--shard", "1/2")[2]
    columns = genes(8)
    columns["g7"][0] += 1e-9
    write(Path(data), columns)
    status, _, err = run(*job, "--resume")
    assert (status, journal.read_bytes()) == (1, before)
    assert "the data have changed" in err
    assert "started again" in run(*job)[2]
    count = len(tasks)
    assert "already complete" in run(*job, "--resume")[2]
    assert len(tasks) == count


def test_another_file_of_the_journals_name_is_left_alone(tmp_path, data, run):
    (tmp_path / "out.csv.journal").write_text("Dear diary")
    assert run(data, *GENES, "-o", tmp_path / "out.csv")[0] == 1
    assert (tmp_path / "out.csv.journal").read_text() == "Dear diary"


def test_kill_9(tmp_path, run):
    columns = genes(30)
    columns["g0"] *= 0  # a failure before the kill still counts after it
    copies = {name: [*values] * 16 for name, values in columns.items()}
    copies["copy"] = [number for number in range(16) for _ in columns["w"]]
    job = [write(tmp_path / "genes.csv", copies), *GENES, "--by", "copy"]
    output, journal = tmp_path / "out.jsonl", tmp_path / "out.jsonl.journal"
    with subprocess.Popen([*LMMFIT, "batch", *job, "--jobs", "2", "-o", output], stdout=subprocess.PIPE) as process:
        try:
            wait_until(lambda: has_entry(journal))
        finally:
            process.kill()
        process.communicate(timeout=30)  # the pipe stays open for as long as a worker lives
    assert not output.exists()
    status, _, err = run(*job, "-o", output, "--resume")
    assert status == 3
    assert "Resumed after" in err
    assert "16 of 480 fits failed" in err
    assert output.read_bytes() == run(*job)[1]
