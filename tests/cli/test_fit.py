import csv
import io
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from lmmcli import resources

SLEEP = ("sleepstudy.csv", "-f", "Reaction ~ Days + (Days | Subject)")
CRITERION = pytest.approx(1743.628272)
COMMAND = (sys.executable, "-m", "lmmcli")


def test_the_summary_reads_like_lme4s_and_fits_80_columns(lmmfit):
    text = lmmfit(*SLEEP).text
    for words in ("fit by REML (converged)", "REML criterion: 1743.6283", "Groups: Subject 18", "30 more rows"):
        assert words in text
    assert ["Days", "10.47", "1.5458", "6.77", "17.0", "3.3e-06"] in [line.split() for line in text.splitlines()]
    assert max(map(len, text.splitlines())) <= 80


def test_json_has_the_scalars_the_factors_and_the_provenance(lmmfit):
    result = lmmfit("fit", *SLEEP, "--format", "json", "--show", "vcov", "--threads", 2).json
    assert result["criterion"] == CRITERION and result["log_likelihood"] == -result["criterion"] / 2
    assert result["theta"] == pytest.approx([0.96674, 0.01517, 0.23091], abs=1e-4)
    (factor,) = result["lambda"]
    assert [factor["S"][0], factor["T"][1][0] * factor["S"][0], factor["S"][1]] == pytest.approx(result["theta"])
    assert result["vcov"][1] == {"term1": "(Intercept)", "term2": "Days", "covariance": pytest.approx(-1.451, abs=1e-3)}
    assert "fixed" not in result and result["options"]["threads"] == 2 and "numpy" in result["versions"]


def test_csv_and_parquet_hold_all_that_json_does(lmmfit, tmp_path):
    result = lmmfit(*SLEEP, "--format", "json").json
    for name, read in (("a.csv", pyarrow.csv.read_csv), ("a.parquet", pyarrow.parquet.read_table)):
        assert lmmfit(*SLEEP, "-o", tmp_path / name).out == b""
        rows = read(tmp_path / name).to_pylist()
        for table, column in (("fixed", "p"), ("modes", "sd"), ("correlations", "correlation")):
            assert [row[column] for row in rows if row["table"] == table] == [row[column] for row in result[table]]
        assert [row["value"] for row in rows if row["name"] == "criterion"] == [result["criterion"]]
    one = list(csv.DictReader(io.StringIO(lmmfit(*SLEEP, "--show", "fixed", "--format", "csv").text)))
    assert [*one[0]] == ["term", "estimate", "std_error", "t", "df", "p"] and len(one) == 2


@pytest.mark.parametrize("copies", [1, 700])
def test_labels_stay_text_in_every_format(copies, lmmfit, tmp_path):
    labels = ["=cmd()", "-1", "\x1b[31mred", 'a:x:b [b]"é"\\', "@x"]
    names = [f"{label}{copy or ''}" for copy in range(copies) for label in labels]
    table = pa.table({"y": [(i * i) % 11 + i % len(names) % 5 for i in range(3 * len(names))], "g": names * 3})
    pyarrow.parquet.write_table(table, tmp_path / "d.parquet")
    job = (tmp_path / "d.parquet", "-f", "y ~ (1 | g)", "--show", "modes")
    assert [row["level"] for row in lmmfit(*job, "--format", "json").json["modes"]] == sorted(names)
    assert "\x1b" not in (text := lmmfit(*job).text) and r"\x1b[31mred" in text
    cells = {row["level"] for row in csv.DictReader(io.StringIO(lmmfit(*job, "--format", "csv").text))}
    assert {"'=cmd()", "-1", "'@x", labels[3]} <= cells


def test_a_spec_file_gives_options_and_the_command_line_wins(lmmfit, tmp_path):
    (spec := tmp_path / "m.toml").write_text(
        'formula = "yield ~ Variety + nitro + (1 | Block)"\nml = true\nfactor = ["nitro"]\n'
        '[reference]\nVariety = "Victory"\nnitro = 0.6\n'
    )
    result = lmmfit("oats.csv", "--spec", spec, "--reference", "nitro=0.2", "--format", "json").json
    names = ["(Intercept)", "VarietyGolden Rain", "VarietyMarvellous", "nitro0", "nitro0.4", "nitro0.6"]
    assert result["method"] == "ML" and [row["term"] for row in result["fixed"]] == names
    assert lmmfit("oats.csv", "--spec", spec, "--reml", "--format", "json").json["method"] == "REML"
    spec.write_text('wieghts = "w"')
    assert "wieghts" in lmmfit(*SLEEP, "--spec", spec).err


@pytest.mark.parametrize(
    ("args", "status", "words"),
    [
        (("sleepstudy.csv", "-f", "Reaction ~ Days + (Days | Subject"), 2, "^"),
        (("sleepstudy.csv", "-f", "Reaction ~ Dyas + (1 | Subject)"), 1, "Days"),
        (("absent.csv", *SLEEP[1:]), 1, "absent.csv"),
        (("sleepstudy.csv",), 2, "--formula"),
        ((*SLEEP, "--show", "fxied"), 2, "fxied"),
        ((*SLEEP, "--reference", "Days=1"), 1, "--factor Days"),
        ((*SLEEP, "--factor", "Days", "--reference", "Days=11"), 1, "no level '11'"),
        ((*SLEEP, "--factor", "Dyas"), 1, "no such column"),
        ((*SLEEP, "--contrast", "Days=best"), 2, "helmert"),
        ((*SLEEP, "--max-memory", "1M"), 1, "needs about"),
        ((*SLEEP, "-o", "fit.xlsx"), 2, "--format"),
        ((*SLEEP, "-o", "no/such/folder/fit.json"), 1, "Cannot write"),
        ((*SLEEP, "-o", "../data/sleepstudy.csv"), 1, "also an input"),
    ],
)
def test_a_mistake_gets_one_error_and_its_status(args, status, words, lmmfit):
    outcome = lmmfit(*args)
    assert (outcome.status, outcome.out) == (status, b"")
    assert words in outcome.err and outcome.err.count("Error:") == 1


def test_an_unconverged_fit_is_written_with_status_3(lmmfit, monkeypatch):
    monkeypatch.setattr("lmmcli.optimize.newton._ITERATIONS", 0)
    outcome = lmmfit("pixel.csv", "-f", "pixel ~ day + (day | Dog)", "--format", "json")
    result = json.loads(outcome.out)
    assert (outcome.status, result["converged"], result["notes"][-1]["code"]) == (3, False, "not_converged")


def test_a_failed_write_leaves_the_old_file(lmmfit, tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "fit.json").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    outcome = lmmfit(*SLEEP, "-o", path)
    assert outcome.status == 1 and "No space left" in outcome.err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_dry_run_and_verbose(lmmfit):
    job = ("penicillin.csv", "-f", "diameter ~ (1 | sample) + (1 | plate)")
    result = lmmfit(*job, "--dry-run", "--format", "json", "--max-memory", "1M").json
    assert (result["random_effects"], result["remainder"]) == (30, 7) and result["predicted_memory"] > 1e6
    assert [row["group"] for row in result["plan"]] == ["plate", "sample"]
    assert {"reading", "optimizing", "writing"} <= {line.split()[0] for line in lmmfit(*job, "-v").err.splitlines()}


def test_notes_go_to_standard_error_unless_quiet(lmmfit):
    job = ("dyestuff2.csv", "-f", "Yield ~ (1 | Batch)")
    assert "Singular fit" in lmmfit(*job).err and lmmfit(*job, "--quiet").err == ""


@pytest.mark.parametrize("installed", [[], [SimpleNamespace(version="0.5.1")]])
def test_without_cholmod_a_dense_fit_works_and_the_extra_is_named(lmmfit, monkeypatch, installed):
    monkeypatch.setattr("lmmcli.pls.plan.distributions", lambda name: installed)
    assert lmmfit(*SLEEP, "--format", "json").json["criterion"] == CRITERION
    assert ".[cholmod]" in lmmfit(*SLEEP, "--factorization", "cholmod").err


def test_a_pipe_in_and_a_closed_pipe_out(lmmfit):
    reader, writer = os.pipe()
    os.close(reader)
    data = Path("sleepstudy.csv").read_bytes()
    closed = subprocess.run([*COMMAND, "-", *SLEEP[1:]], input=data, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (closed.returncode, closed.stderr) == (0, b"")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_the_job_quietly(number, tmp_path):
    os.mkfifo(fifo := tmp_path / "data.csv")
    job = subprocess.Popen([*COMMAND, fifo, *SLEEP[1:], "-o", tmp_path / "fit.json"], stderr=subprocess.PIPE)
    with open(fifo, "w"):  # opens once the job is reading
        time.sleep(0.05)
        job.send_signal(number)
        assert job.communicate(timeout=30)[1] == b""
    assert job.returncode in (128 + number, -number) and [*tmp_path.iterdir()] == [fifo]


def test_resources_are_the_least_that_cgroups_and_slurm_allow(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    monkeypatch.setattr(resources, "_CGROUPS", tmp_path)
    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "cgroup")
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    (tmp_path / "job" / "step").mkdir(parents=True)
    files = {"cgroup": "0::/job/step", "job/cpu.max": "450000 100000", "job/step/cpu.max": "max 100000"}
    for name, text in (files | {"job/memory.max": str(1 << 29)}).items():
        (tmp_path / name).write_text(text)
    assert (resources.available_threads(), resources.available_memory()) == (5, 1 << 29)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "100")
    assert (resources.available_threads(), resources.available_memory()) == (3, 100 << 20)
