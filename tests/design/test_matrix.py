"""Model matrices against R's. tests/reference/model_matrices.R made the reference."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from lmmcli.design.contrasts import Coding, sorted_levels
from lmmcli.model.prepare import prepare
from lmmcli.model.settings import Settings
from lmmcli.spec import ModelSpec

REFERENCE = Path(__file__).parents[1] / "reference"
CASES = json.loads(Path(os.environ.get("MODEL_MATRICES", REFERENCE / "model_matrices.json")).read_text())


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["rhs"])
def test_columns_are_those_of_r(case, monkeypatch):
    monkeypatch.setattr("lmmcli.design.assemble.check_response", lambda *_: None)  # some are saturated
    monkeypatch.setattr("lmmcli.design.assemble.unexplained", lambda *_: (0, [0], [False]))
    data = prepare(REFERENCE / "model_matrices.csv", ModelSpec(f"y ~ (1 | g) + {case['rhs']}"), Settings()).data
    matrix, frame = data.encoding.fixed, data.whole()
    assert matrix.names == case["columns"]
    sums = matrix.dense(frame) @ np.sin(np.arange(1, frame.size + 1))
    np.testing.assert_allclose(sums, case["checksums"], rtol=1e-8, atol=1e-8)
    for term in matrix.terms:
        if term.single:
            column, value = term.sparse(frame)
            np.testing.assert_allclose((column == np.arange(term.width)[:, None]) * value, term.dense(frame))


def test_levels_sort_by_value_or_by_code_point():
    assert sorted_levels(["10", "9", "0.50", "0.5", "-1"]) == ["-1", "0.5", "9", "10"]
    assert sorted_levels(["b", "10", "B", "9"]) == ["10", "9", "B", "b"]


@pytest.mark.parametrize(
    ("kind", "names", "rows"),
    [
        ("treatment", ["b", "c"], [[0, 1, 0], [0, 0, 1]]),
        ("sum", ["1", "2"], [[1, 0, -1], [0, 1, -1]]),
        ("helmert", ["1", "2"], [[-1, 1, 0], [-1, -1, 2]]),
        ("poly", [".L", ".Q"], [np.array([-1, 0, 1]) / 2**0.5, np.array([1, -2, 1]) / 6**0.5]),
    ],
)
def test_contrasts(kind, names, rows):
    coding = Coding("f", ("a", "b", "c"), kind)
    assert coding.suffixes(True) == names
    np.testing.assert_allclose(coding.columns(np.arange(3), True), rows, atol=1e-15)
