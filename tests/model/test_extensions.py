"""Structures, known covariances, memberships, totals and residual strata against the dense oracle."""

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import lmmcli
from tests import oracle
from tests.agreement import assert_agrees, column

SEEDS = range(3)


class Sample:
    def __init__(self, seed, n=96):
        self.rng = rng = np.random.default_rng(seed)
        self.n, self.reml = n, seed != 1
        self.g, self.h, self.f = rng.permutation(n) % 16, rng.permutation(n) % 7, rng.permutation(n) % 4
        self.x, self.w = rng.normal(1, 1, n), rng.uniform(0.5, 2, n)
        cells = rng.normal(size=(16, 4)).cumsum(axis=1) * 0.6
        self.y = self.x + cells[self.g, self.f] + rng.normal(size=7)[self.h] + rng.normal(size=n) * (1 + self.f / 3)
        self.design, self.cells = np.column_stack([np.ones(n), self.x]), np.eye(4)[self.f]

    def fit(self, random, extra=None, **options):
        columns = {name: getattr(self, name) for name in "yxwgh"} | {"f": [f"f{i}" for i in self.f]} | (extra or {})
        return lmmcli.fit(pa.table(columns), f"y ~ x + {random}", **{"weights": "w", "reml": self.reml, **options})

    def problem(self, *blocks, **options):
        return oracle.Problem(self.y, self.design, list(blocks), weights=self.w, reml=self.reml, **options)


def assert_best(fit, problem):
    assert_agrees(fit, problem)
    assert fit.criterion < oracle.best(problem, starts=8).criterion + 1e-4


def write_matrix(path, matrix, rng):
    order = rng.permutation(len(matrix))
    pyarrow.csv.write_csv(pa.table({"id": order, **{str(j): matrix[order, j] for j in order[::-1]}}), path)
    return str(path)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("homogeneous", [True, False])
@pytest.mark.parametrize("structure", ["diag", "cs", "ar1"])
def test_structures(structure, homogeneous, seed):
    s = Sample(seed)
    fit = s.fit(f"{structure}(0 + f | g, hom = {str(homogeneous).upper()}) + (1 | h)")
    assert_best(fit, s.problem(oracle.block(s.g, s.cells, structure, homogeneous), oracle.block(s.h)))


@pytest.mark.parametrize("structure", ["cs", "ar1"])
def test_a_correlation_at_its_bound_is_a_singular_fit(structure):
    g, f = np.divmod(np.arange(96) // 2, 4)
    y = 2 * np.sin(g) + np.tile([1, -1], 48) * np.cos(g + f)
    fit = lmmcli.fit(pa.table({"y": y, "g": g, "f": f}), f"y ~ {structure}(0 + factor(f) | g, hom = TRUE)")
    assert fit.converged and fit.singular
    assert set(column(fit, "correlations", "correlation")) == {1}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("slope", [False, True])
@pytest.mark.parametrize("strata", [False, True])
def test_a_singular_known_covariance_with_levels_that_have_no_rows(slope, strata, seed, tmp_path):
    s = Sample(seed)
    half = s.rng.normal(size=(20, 12 if seed else 18))
    known = half @ half.T / 12
    options = {
        "covariance": {"g": write_matrix(tmp_path / "k.csv", known, s.rng)},
        "variance_by": "f" if strata else None,
    }
    fit = s.fit(f"({'x' if slope else 1} | g) + (1 | h)", **options)
    first = oracle.block(s.g, s.design if slope else None, known=known)
    assert_best(fit, s.problem(first, oracle.block(s.h), strata=s.f if strata else None))


@pytest.mark.parametrize("noise", [1.0, 0.0])
def test_a_variogram_with_one_row_for_each_level(noise, tmp_path):
    s = Sample(0)
    places = s.rng.uniform(0, 10, (s.n, 2))
    variogram = np.linalg.norm(places[:, None] - places, axis=2)
    s.y, s.g = s.x + np.sin(places).sum(axis=1) + noise * s.rng.normal(size=s.n), np.arange(s.n)
    fit = s.fit("(1 | g)", variogram={"g": write_matrix(tmp_path / "v.csv", variogram, s.rng)})
    centring = np.eye(s.n) - 1 / s.n
    problem = s.problem(oracle.block(s.g, known=centring @ variogram @ centring / -2))
    assert fit.converged and fit.criterion == pytest.approx(oracle.best(problem, starts=6).criterion, abs=1e-4)
    assert fit.singular == (not noise)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda k: k + np.eye(16, k=1), "not symmetric"),
        (lambda k: k - 0.2, "not positive semidefinite"),
        (lambda k: np.pad(k, (0, 1), constant_values=0.3), "not positive semidefinite"),
        (lambda k: k[:15, :15], "lacks 1 of the levels of g: '15'"),
    ],
)
def test_a_bad_matrix_is_refused_with_the_reason(change, words, tmp_path):
    s = Sample(0)
    with pytest.raises(lmmcli.LmmError, match=words):
        s.fit("(1 | g)", covariance={"g": write_matrix(tmp_path / "k.csv", change(np.eye(16)), s.rng)})


def test_a_variogram_needs_reml():
    with pytest.raises(lmmcli.LmmError, match="needs REML"):
        Sample(1).fit("(1 | g)", variogram={"g": "unread.csv"})


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("factorization", ["dense", "cholmod"])
def test_multi_membership_with_empty_cells(factorization, seed):
    s = Sample(seed)
    second, alone = s.rng.integers(0, 16, s.n), s.rng.random(s.n) < 0.3
    share = (np.eye(16)[s.g] + np.eye(16)[np.where(alone, s.g, second)]) / 2
    extra = {"other": pa.array(second, mask=alone)}
    fit = s.fit("(x | mm(g, other)) + (1 | h)", extra, factorization=factorization)
    assert_best(fit, s.problem(oracle.Block(share[:, :, None] * s.design[:, None]), oracle.block(s.h)))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("strata", [False, True])
def test_totals(strata, seed):
    s = Sample(seed, n=180)
    lot = s.rng.permutation(np.append(np.arange(70), s.rng.integers(0, 70, 110)))
    sums = np.eye(70)[lot].T
    extra = {"y": (sums @ s.y)[lot], "lot": lot, "lab": lot % 2}
    fit = s.fit("(x | g) + (1 | h)", extra, totals_by="lot", variance_by="lab" if strata else None)
    blocks = [
        oracle.Block(np.tensordot(sums, block.z, 1)) for block in (oracle.block(s.g, s.design), oracle.block(s.h))
    ]
    labs = np.arange(70) % 2 if strata else None
    assert fit.nobs == 70
    assert_best(fit, oracle.Problem(sums @ s.y, sums @ s.design, blocks, 1 / (sums @ (1 / s.w)), labs, s.reml))


def test_totals_must_agree_and_go_whole():
    s = Sample(0)
    lot = np.arange(s.n) // 2
    with pytest.raises(lmmcli.LmmError, match="Rows 1 and 2 have the same lot, but their totals y differ"):
        s.fit("(1 | g)", {"lot": lot}, totals_by="lot")
    fit = s.fit("(1 | g)", {"lot": lot, "y": s.y[2 * lot], "x": np.append(np.nan, s.x[1:])}, totals_by="lot")
    assert fit.nobs == 47 and {"rows_dropped", "sets_dropped"} <= {note.code for note in fit.notes}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("factorization", ["dense", "cholmod"])
def test_a_residual_variance_for_each_level(factorization, seed):
    s = Sample(seed)
    fit = s.fit("(x | g) + (1 | h)", variance_by="f", factorization=factorization)
    assert_best(fit, s.problem(oracle.block(s.g, s.design), oracle.block(s.h), strata=s.f))
    assert fit.table("residual")["level"].to_pylist() == ["f0", "f1", "f2", "f3"]
    assert fit.aic == pytest.approx(fit.criterion + 2 * (2 + 4 + 4))


@pytest.mark.parametrize(("subjects", "nugget"), [(12, 0.0), (12, 0.5), (400, 0.0), (400, 0.5), (3000, 0.0)])
def test_ar1_with_one_row_in_each_cell_finds_the_nugget_or_its_absence(subjects, nugget):
    rng = np.random.default_rng(2)
    series = rng.normal(size=(subjects, 8))
    for t in range(1, 8):  # without a nugget, smoother than any AR(1), so that the best residual variance is zero
        series[:, t] = 0.8 * series[:, t - 1] + 0.6 * series[:, t]
    series = series + (nugget * rng.normal(size=series.shape) if nugget else np.roll(series, 1, axis=1))
    g, t = np.divmod(np.arange(series.size), 8)
    fit = lmmcli.fit(pa.table({"y": series.ravel(), "g": g, "t": t}), "y ~ ar1(0 + factor(t) | g)")
    assert fit.converged and fit.singular == (not nugget)
    if subjects == 12:
        problem = oracle.Problem(series.ravel(), np.ones((96, 1)), [oracle.block(g, np.eye(8)[t], "ar1", True)])
        assert fit.criterion < oracle.best(problem, starts=6).criterion + 1e-4
    elif nugget:
        assert fit.sigma == pytest.approx(nugget, rel=0.1)
