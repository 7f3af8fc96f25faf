"""The saved file and the commands around it.

Each file in saved/ was written by the release that introduced its format, and must never be written again.
"""

import io
import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest

import lmmcli
from lmmcli import LmmError
from lmmcli.cli.main import exit_status
from lmmcli.model.store import VERSION

SAVED = Path(__file__).parent / "saved"
EXAMPLES = Path(__file__).parents[2] / "examples"
FIT = [str(EXAMPLES / "data" / "sleepstudy.csv"), "-f", "Reaction ~ Days + (Days | Subject)"]


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_old_files_predict_the_same(version):
    found = lmmcli.load(SAVED / f"v{version}.lmm").predict(SAVED / "new.csv", interval="prediction").table
    expected = pyarrow.csv.read_csv(SAVED / f"v{version}.csv")
    for name in expected.column_names:
        np.testing.assert_allclose(*(np.array(table[name].to_pylist(), float) for table in (found, expected)), 1e-7)


def rewritten(path, name, content):
    with zipfile.ZipFile(SAVED / "v1.lmm") as old, zipfile.ZipFile(path, "w") as new:
        for member in old.namelist():
            if member != name or content is not None:
                new.writestr(member, content if member == name else old.read(member))
    return path


def npy(array):
    np.save(stream := io.BytesIO(), array)
    return stream.getvalue()


def test_a_later_version_is_named(tmp_path):
    path = rewritten(tmp_path / "m", "model.json", json.dumps({"format": "lmmfit-model", "version": VERSION + 1}))
    with pytest.raises(LmmError, match=f"format version {VERSION + 1}.*Upgrade"):
        lmmcli.load(path)


def test_every_array_is_checked(tmp_path):
    with zipfile.ZipFile(SAVED / "v1.lmm") as archive:
        arrays = {name: np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()[1:]}
    for name, array in arrays.items():
        wrong = [npy(array[:-1]), npy(array.astype(object))]
        wrong += [npy(array + (np.nan if array.dtype == float else 10**6))] if array.itemsize == 8 else [None]
        for content in wrong:
            with pytest.raises(LmmError, match="is damaged"):
                lmmcli.load(rewritten(tmp_path / "m", name, content))


def test_cut_and_foreign_files_are_refused(tmp_path):
    whole, path = (SAVED / "v1.lmm").read_bytes(), tmp_path / "m"
    for content in (b"", b"a,b\n1,2\n", whole[:100], whole[:-30], whole.replace(b'"sigma2": ', b'"sigma2":1')):
        path.write_bytes(content)
        with pytest.raises(LmmError, match="not a saved model"):
            lmmcli.load(path)
    with pytest.raises(LmmError, match="Cannot read"):
        lmmcli.load(tmp_path / "absent")


def test_kept_columns_are_copied_as_written(tmp_path, capfdbinary):
    model, new = str(tmp_path / "m"), tmp_path / "new.csv"
    new.write_text("id,Days,Subject\n007,0.50,308\nNA,1.0,999\n 1.0,,308\n")
    assert exit_status([*FIT, "--save", model]) == 0
    capfdbinary.readouterr()
    assert exit_status(["predict", model, str(new), "--keep", "id", "--keep", "Days", "--format", "json"]) == 0
    result = json.loads(capfdbinary.readouterr().out)
    assert [(row["id"], row["Days"]) for row in result["predictions"]] == [("007", "0.50"), ("NA", "1.0"), (" 1.0", "")]
    assert result["predictions"][1]["predicted"] == pytest.approx(251.4051 + 10.46729)
    assert [note["code"] for note in result["notes"]] == ["rows_incomplete", "unseen_levels"]


def test_a_failed_command_leaves_no_file(tmp_path, monkeypatch):
    def fail(*_):
        raise LmmError("No room.")

    monkeypatch.setattr("lmmcli.cli.job.Job.write", fail)
    assert exit_status([*FIT, "--save", str(tmp_path / "m")]) == 1
    assert not list(tmp_path.iterdir())


def test_the_example_script(tmp_path):
    pytest.importorskip("matplotlib")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    subprocess.run(
        ["sh", EXAMPLES / "report_and_predict.sh", tmp_path / "a b"], env=os.environ | {"PATH": path}, check=True
    )
    assert "<h2>Residuals</h2>" in (tmp_path / "a b" / "report.html").read_text("utf-8")
    predictions = pyarrow.csv.read_csv(tmp_path / "a b" / "predictions.csv")
    assert predictions["predicted"][0].as_py() == pytest.approx(253.6637, abs=0.01)
