"""Prediction variances under every kind of plan, for levels that never met in the training rows."""

import numpy as np
import pyarrow as pa
import pytest

import lmmcli
from lmmcli.pls import posterior
from lmmcli.pls.accumulate import Entries, Rows
from lmmcli.pls.dense import DenseStorage
from lmmcli.pls.elimination import Elimination
from lmmcli.pls.plan import Plan, make_plan
from lmmcli.pls.system import arrange
from tests.model.test_predict import draw


@pytest.mark.parametrize("piece", [200_000, 400])
@pytest.mark.parametrize("kind", ["stacked", "dense", "cholmod"])
def test_variances_equal_the_dense_inverse(kind, piece, monkeypatch):
    rng = np.random.default_rng(0)
    formula = "y ~ x + factor(f) + (x | g) + (x | h) + (1 | k) + (x | c)"
    gram = lmmcli.fit(pa.table(draw(rng, 150)), formula).solution.model.gram
    columns, rest = gram.columns, [1, 2, 3, 4]
    plan = (
        Plan([0], rest, True, DenseStorage(gram.restricted(rest)), 0, 0) if kind == "dense" else make_plan(gram, kind)
    )
    lambdas = [rng.normal(size=(1, k, k)) for k, _ in columns.shapes[:4]]
    matrix = gram.matrix(list(range(5)))[0]
    for f, (lam,) in enumerate(lambdas):
        own = slice(columns.starts[f], columns.starts[f + 1])
        matrix[own, own] += np.kron(np.linalg.inv(lam @ lam.T), np.eye(columns.shapes[f][1]))
    blocks = tuple(Entries(rng.integers(m, size=300), rng.normal(size=(k, 300))) for k, m in columns.shapes)
    rows = Rows(blocks, rng.normal(size=(columns.dense, 300)), None)
    w = rows.times(columns, np.eye(columns.size))
    monkeypatch.setattr(posterior, "PIECE", max(piece, 20_000 * (kind == "stacked")))
    monkeypatch.setattr(posterior, "_FEW_SOLVES", 0)
    found = posterior.Posterior(Elimination(arrange(gram, plan), lambdas)).variances(rows)
    assert found == pytest.approx((w * np.linalg.solve(matrix, w)).sum(axis=0))
