import numpy as np
import pyarrow as pa
import pytest

import lmmcli
from lmmcli.pls import costs, coupling, dense, schur_pairs
from tests import oracle
from tests.agreement import assert_agrees
from tests.designs import random_design


def fit_case(case, **options):
    return lmmcli.fit(case.table(), case.formula, reml=case.reml, weights=case.weights, ddf="none", **options)


@pytest.mark.parametrize("seed", range(44))
def test_everything_reported_matches_dense_gls(seed):
    case = random_design(seed)
    assert_agrees(fit_case(case), case.problem, 2e-4 if "large ratio" in case.traits else 1e-5)


@pytest.mark.parametrize("seed", [0, 1, 3, 5, 6, 8, 10, 12, 16, 17, 21])
def test_cholmod_matches_dense_gls(seed):
    case = random_design(seed)
    fit = fit_case(case, factorization="cholmod")
    assert fit.result([]).scalars["optimizer"]["factorization"] == "cholmod"
    assert_agrees(fit, case.problem, 2e-4 if "large ratio" in case.traits else 1e-5)


# Seeds from 170 on are hard: a start that runs away, a curved valley, huge cancelling variances of uncentred columns.
@pytest.mark.parametrize("seed", [*range(24), 170, 646, 1643, 1658, 1861, 1901, 2849])
def test_the_optimum_is_the_best_of_many_starts(seed):
    case = random_design(seed)
    fit = fit_case(case)
    assert fit.converged
    assert fit.criterion < oracle.best(case.problem).criterion + 1e-4


def crossed_slopes(reml):
    """Large enough for sparse links: uneven subjects by items, both with slopes, and a wide fixed factor."""
    rng = np.random.default_rng(5)
    n = 700
    subject = np.sort(np.append(np.arange(150), rng.choice(150, n - 150, p=rng.dirichlet(np.full(150, 0.3)))))
    item, site, x = rng.integers(0, 45, n), rng.integers(0, 14, n), rng.normal(3, 1, n)
    y = sum(rng.normal(size=g.max() + 1)[g] + rng.normal(0, 0.5, g.max() + 1)[g] * (x - 3) for g in (subject, item))
    y = y + rng.normal(size=n)
    table = pa.table({"y": y, "x": x, "site": [f"c{i:02}" for i in site], "subject": subject, "item": item})
    z = np.column_stack([np.ones(n), x])
    design = np.column_stack([z, site[:, None] == np.arange(1, 14)])
    return table, oracle.Problem(y, design, [oracle.block(subject, z), oracle.block(item, z)], reml=reml)


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize("route", ["stacked", "pairs", "rebuilt pairs", "panels", "lapack", "cholmod"])
def test_every_route_through_the_remainder_is_exact(route, reml, monkeypatch):
    monkeypatch.setattr(costs, "SCIPY_IMPORT", 1e9 if route == "stacked" else -1e9)
    head, most = {"panels": ([], 0), "lapack": ([1, 7, 46, 50, 95], 14)}.get(route, ([], 999))
    monkeypatch.setattr(
        coupling, "split_link", lambda degrees, *_: costs.Split(np.array(head, int), degrees > most, 0, 0)
    )
    if route == "rebuilt pairs":
        monkeypatch.setattr(schur_pairs, "STORED_PAIRS", 2000)
        monkeypatch.setattr(schur_pairs, "PIECE_PAIRS", 20_000)
    if route == "lapack":
        monkeypatch.setattr(dense, "LAPACK_ORDER", 1)
    monkeypatch.setattr("lmmcli.pls.search._CHEAP", 0)
    table, problem = crossed_slopes(reml)
    formula, factorization = "y ~ x + site + (x | subject) + (x | item)", "cholmod" if route == "cholmod" else "dense"
    fit = lmmcli.fit(table, formula, reml=reml, factorization=factorization)
    assert fit.solution.model.plan.sparse == (route != "stacked")
    assert_agrees(fit, problem)
