"""The oracle against lme4's values and against itself, and the random designs against their promises."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import block_diag

from tests.designs import random_design
from tests.oracle import Block, Problem, best, block, evaluate

DATA = Path(__file__).parent.parent / "examples" / "data"


def read(name):
    with open(DATA / f"{name}.csv", newline="") as file:
        header, *rows = csv.reader(file)
    return dict(zip(header, np.transpose(rows), strict=True))


def codes(labels):
    return np.unique(labels, return_inverse=True)[1]


def indicators(labels):
    return (labels[:, None] == np.unique(labels)).astype(float)


def with_intercept(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns]).astype(float)


def sleepstudy(structure="us", reml=True, origin=0.0, unit=1.0):
    data = read("sleepstudy")
    x = with_intercept(origin + unit * data["Days"].astype(float))
    return Problem(data["Reaction"].astype(float), x, [block(codes(data["Subject"]), x, structure)], reml=reml)


def test_sleepstudy_matches_lme4():
    result = best(sleepstudy(), starts=3)
    assert result.criterion == pytest.approx(1743.628271958, abs=1e-6)
    assert result.sigma2 == pytest.approx(654.941025, rel=1e-5)
    assert result.hat_trace == pytest.approx(29.022068, rel=1e-5)
    assert_allclose(result.beta, [251.4051048, 10.4672860], rtol=1e-7)
    assert_allclose(np.sqrt(np.diag(result.vcov)), [6.8245568, 1.5457889], rtol=1e-5)
    assert_allclose(np.sqrt(result.sigma2 * np.diag(result.sigmas[0])), [24.7404526, 5.9221330], rtol=1e-5)
    assert result.modes[0][0, 0] == pytest.approx(2.2585658, abs=1e-3)
    assert_allclose(result.conditional_sd[0][0], [12.0708370, 2.3048370], rtol=1e-5)


def test_sleepstudy_by_ml_and_uncorrelated():
    assert best(sleepstudy(reml=False), starts=1).criterion == pytest.approx(1751.939344463, abs=1e-6)
    assert best(sleepstudy("diag"), starts=1).criterion == pytest.approx(1743.669293581, abs=1e-6)


def test_search_ignores_a_predictors_units():
    result = best(sleepstudy(reml=False, origin=1.7e9, unit=60.0), starts=1)
    assert result.criterion == pytest.approx(1751.939344463, abs=1e-5)


@pytest.mark.parametrize(
    ("structure", "homogeneous", "criterion"),
    [
        ("us", False, 208.3112183164),
        ("diag", False, 217.6510785762),
        ("diag", True, 221.2555900496),
        ("cs", False, 209.2204423143),
        ("cs", True, 215.6875680082),
    ],
)
def test_machines_match_lme4(structure, homogeneous, criterion):
    data = read("machines")
    machine = indicators(data["Machine"])
    term = block(codes(data["Worker"]), machine, structure, homogeneous)
    problem = Problem(data["score"].astype(float), with_intercept(machine[:, 1:]), [term])
    assert best(problem, starts=3).criterion == pytest.approx(criterion, abs=1e-6)


def test_autoregression_matches_lme4():
    data = read("sleepstudy")
    term = block(codes(data["Subject"]), indicators(data["Days"].astype(int) // 2), "ar1", homogeneous=True)
    assert best(replace(sleepstudy(), blocks=[term]), starts=1).criterion == pytest.approx(1744.91288491, abs=1e-6)


def test_crossed_factors_match_lme4():
    data = read("penicillin")
    blocks = [block(codes(data["plate"])), block(codes(data["sample"]))]
    problem = Problem(data["diameter"].astype(float), np.ones((144, 1)), blocks)
    assert best(problem, starts=1).criterion == pytest.approx(330.8605889911, abs=1e-6)


def test_weights_match_lme4():
    data = read("ratpupweight")
    treatment, male = indicators(data["Treatment"])[:, 1:], indicators(data["sex"])[:, 1:]
    x = with_intercept(treatment, male, treatment * male)
    problem = Problem(data["weight"].astype(float), x, [block(codes(data["Litter"]))], data["Lsize"].astype(float))
    assert best(problem, starts=1).criterion == pytest.approx(393.4767566189, abs=1e-6)


def test_zero_variance_matches_lme4():
    data = read("dyestuff2")
    result = best(Problem(data["Yield"].astype(float), np.ones((30, 1)), [block(codes(data["Batch"]))]))
    assert result.criterion == pytest.approx(161.8282778123, abs=1e-8)
    assert result.sigmas[0][0, 0] < 1e-10


@pytest.fixture
def general():
    """Weights, strata, a known covariance and shared memberships at once."""
    rng = np.random.default_rng(1)
    n, strata = 60, np.arange(60) % 3
    x = with_intercept(rng.normal(size=n))
    known = np.cov(rng.normal(size=(6, 12)))
    blocks = [block(np.arange(n) // 10, x, known=known), Block(rng.dirichlet(np.full(5, 0.2), n)[:, :, None])]
    y = rng.normal(size=n) * (1 + strata) + sum((b.z * rng.normal(0, 3, b.z.shape[1:])).sum((1, 2)) for b in blocks)
    return Problem(y, x, blocks, rng.uniform(0.5, 2, n), strata)


def test_evaluate_solves_the_mixed_model_equations(general):
    sigmas, ratios = [np.array([[2.0, 0.3], [0.3, 0.5]]), np.array([[0.7]])], np.array([1.0, 2.0, 0.4])
    result = evaluate(general, sigmas, ratios)
    design = np.hstack([general.x, *(term.z.reshape(60, -1) for term in general.blocks)])
    prior = block_diag(np.kron(general.blocks[0].known, sigmas[0]), 0.7 * np.eye(5))
    precision = general.weights / ratios[general.strata]
    inverse = np.linalg.inv(design.T * precision @ design + block_diag(np.zeros((2, 2)), np.linalg.inv(prior)))
    solver = inverse @ design.T * precision

    assert_allclose(result.joint, result.sigma2 * inverse, atol=1e-10)
    assert_allclose(np.concatenate([result.beta, *map(np.ravel, result.modes)]), solver @ general.y, atol=1e-10)
    assert_allclose(result.prediction_sd[1].ravel() ** 2, result.sigma2 * np.diag(inverse)[-5:])
    assert_allclose(result.fitted, design @ solver @ general.y, atol=1e-10)
    assert_allclose(result.leverage, np.diag(design @ solver))
    assert_allclose(result.v, design[:, 2:] @ prior @ design[:, 2:].T + np.diag(1 / precision), atol=1e-12)


def test_no_nearby_point_beats_the_best(general):
    result = best(general, starts=3)
    rng = np.random.default_rng(0)
    for _ in range(20):
        moves = [np.eye(len(sigma)) + rng.normal(0, 1e-3, sigma.shape) for sigma in result.sigmas]
        sigmas = [move @ sigma @ move.T for move, sigma in zip(moves, result.sigmas, strict=True)]
        assert evaluate(general, sigmas, result.ratios * rng.lognormal(0, 1e-3, 3)).criterion > result.criterion


@pytest.mark.parametrize("seed", range(22))
def test_random_designs_are_valid_and_repeatable(seed):
    case = random_design(seed)
    x, blocks = case.problem.x, case.problem.blocks
    both = np.hstack([x, *(term.z.reshape(len(x), -1) for term in blocks)])
    both = both / np.maximum(np.linalg.norm(both, axis=0), 1e-300)
    assert np.linalg.matrix_rank(both[:, : x.shape[1]]) == x.shape[1]
    assert len(x) - np.linalg.matrix_rank(both) >= 3
    assert case.formula.count("(") == len(blocks)
    assert case.table().equals(random_design(seed).table())
