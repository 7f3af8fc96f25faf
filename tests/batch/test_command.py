"""Tables, shards, and what is refused."""

import subprocess
import sys
from functools import partial
from io import BytesIO
from os import environ, pathsep
from pathlib import Path

import numpy as np
import pytest
from pyarrow import csv, parquet

from lmmcli.batch import fits
from lmmcli.model import prepare
from lmmcli.report.batch_table import q_values
from lmmcli.table import open_source
from tests.batch.tables import FORMULA, GENES, genes, write


def test_q_values_step_up_and_skip_missing_tests():
    q = q_values(np.array([0.04, np.nan, 0.001, 0.03, 0.5]))
    np.testing.assert_allclose(q, [0.04 * 4 / 3, np.nan, 0.004, 0.04 * 4 / 3, 0.5])


def test_the_tidy_table_has_q_for_each_term(tmp_path, run, lines):
    columns = genes(8)
    data = write(tmp_path / "genes.csv", columns | {"g_flat": 0 * columns["w"]})
    assert run(data, *GENES, "--anova", "-o", tmp_path / "out.parquet")[0] == 3
    *rows, failed = parquet.read_table(tmp_path / "out.parquet").to_pylist()
    assert (failed["response"], failed["term"], failed["nobs"]) == ("g_flat", None, None)
    assert "constant" in failed["error"]
    assert len(rows) == 8 * (4 + 2)
    assert {(row["singular"], row["notes"]) for row in rows} == {(False, None), (True, "singular")}
    fitted = lines(data, *GENES, "--anova", status=3)[:8]
    for name, term in (("fixed", "age"), ("fixed", "arma1"), ("anova", "age"), ("anova", "arm")):
        p = [row["p"] for line in fitted for row in line[name] if row["term"] == term]
        family = [row for row in rows if (row["table"], row["term"]) == (name, term)]
        assert [row["p"] for row in family] == p
        expected = [min(8 * other / sum(x <= other for x in p) for other in p if other >= own) for own in p]
        assert [row["q"] for row in family] == pytest.approx(expected)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["genes.csv", "out.parquet"]


def test_the_table_holds_every_column_of_the_lines(data, run, lines):
    arguments = (data, "--responses", "g0", "-f", "{} ~ time + (time | subject)")
    arguments += ("--show", "groups,random,correlations,residual,fixed,anova")
    rows = csv.read_csv(BytesIO(run(*arguments, "--format", "csv")[1])).to_pylist()
    (line,) = lines(*arguments)
    records = [record for name in arguments[-1].split(",") for record in line[name]]
    for row, record in zip(rows, records, strict=True):
        assert {name: row[name] for name in record} == record


def test_results_do_not_depend_on_the_workers(data, run, monkeypatch):
    monkeypatch.setattr(fits, "TASK_RESPONSES", 3)
    assert run(data, *GENES, "--by", "site", "--jobs", "2") == run(data, *GENES, "--by", "site", "--jobs", "1")


def test_workers_on_a_sparse_factorization(data, run, monkeypatch):
    monkeypatch.setattr(fits, "TASK_RESPONSES", 1)
    job = (data, "--responses", "g[12]", "-f", FORMULA, "--factorization", "cholmod")
    alone = run(*job)
    assert b'"factorization": "cholmod"' in alone[1]
    assert run(*job, "--jobs", "2") == alone


def test_shards_together_equal_the_whole_run(tmp_path, data, run, monkeypatch):
    monkeypatch.setattr(fits, "TASK_RESPONSES", 5)
    job, shards = (data, *GENES, "--by", "site"), [tmp_path / f"{number}.jsonl" for number in (1, 2, 3)]
    for path in shards:
        assert run(*job, "--shard", f"{path.stem}/3", "-o", path)[0] == 0
    whole = run(*job)[1]
    assert b"".join(path.read_bytes() for path in shards) == whole == run("--merge", *shards[::-1])[1]
    assert run("--merge", *shards, "--format", "csv")[1] == run(*job, "--format", "csv")[1]
    _, part, notes = run(*job, "--shard", "1/3", "--format", "csv")
    assert set(csv.read_csv(BytesIO(part))["q"].to_pylist()) == {None}
    assert "q needs all shards" in notes
    assert run(*job, "--shard", "1/99")[:2] == (0, b"")

    run(*job, "--ml", "--shard", "3/3", "-o", tmp_path / "other.jsonl")
    for files, message in (
        (shards[:2], "no file holds fits 11 to 16 of 16"),
        ([*shards, shards[0]], "repeats fit 1"),
        ([*shards[:2], tmp_path / "other.jsonl"], "different data, models or options"),
        ([data], "line 1"),
    ):
        status, out, err = run("--merge", *files)
        assert (status, out) == (1, b"")
        assert message in err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["-f", FORMULA], 2, "--responses"),
        (["-f", "g0 ~ (1 | subject)"], 2, "--responses, --by or both"),
        (["-f", "g0 ~ (1 | subject)", "--responses", "g*"], 2, "write {}"),
        (["--responses", "g*"], 2, "--formula"),
        ([*GENES, "g1"], 2, "Quote a pattern"),
        ([*GENES, "--shard", "0/2"], 2, "from 1 to N"),
        ([*GENES, "--type", "3"], 2, "needs --anova"),
        ([*GENES, "--resume"], 2, "-o FILE"),
        ([*GENES, "--jobs", "2", "--scheduler", "file.json"], 2, "not both"),
        ([*GENES, "--ml", "--ddf", "kenward-roger"], 2, "REML"),
        ([*GENES, "--responses", "h*"], 1, "'h*' matches no column"),
        ([*GENES, "--by", "sight"], 1, "no column 'sight'"),
        ([*GENES, "--reference", "arm=a9"], 1, "no level 'a9'"),
        ([*GENES, "--by", "site", "--reference", "arm=a9", "--shard", "2/2"], 1, "no level 'a9'"),
        (["--responses", "g*", "-f", "{} ~ log(-age) + (1 | subject)"], 1, "undefined"),
    ],
)
def test_a_fault_of_all_fits_is_one_error(tmp_path, data, run, arguments, status, message):
    output = [] if "--resume" in arguments else ["-o", tmp_path / "out.jsonl"]
    actual, out, err = run(data, *arguments, *output)
    assert (actual, out) == (status, b"")
    assert message in err
    assert [path.name for path in tmp_path.iterdir()] == ["genes.csv"]


def test_the_example_pipeline(tmp_path):
    script = Path(__file__).parents[2] / "examples" / "many_responses.sh"
    path = f"{Path(sys.executable).parent}{pathsep}{environ['PATH']}"
    subprocess.run(["sh", script, tmp_path], check=True, env={**environ, "PATH": path}, capture_output=True)
    hits = {f"g{g}" for g in range(1, 6)}
    rows = csv.read_csv(tmp_path / "tests.csv").to_pylist()
    assert {row["response"] for row in rows if row["term"] == "armtreated" and row["q"] < 1e-4} == hits


def test_an_input_that_would_be_streamed_is_held_if_it_fits(data, run, monkeypatch):
    expected = run(data, *GENES)
    monkeypatch.setattr(prepare, "open_source", partial(open_source, resident_bytes=0, chunk_rows=30))
    assert run(data, *GENES) == expected
    status, _, err = run(data, *GENES, "--max-memory", "10K")
    assert status == 1
    assert "holds its columns in memory" in err
