"""The gradient and the Hessian against finite differences of the criterion."""

import numpy as np
import pyarrow as pa
import pytest

from lmmcli.model.prepare import prepare
from lmmcli.model.settings import Settings
from lmmcli.pls.information import expected_information
from lmmcli.spec import ModelSpec

ONE = np.arange(1)


def workspace(random, factorization="auto", n=150, **options):
    rng = np.random.default_rng(3)
    inner = rng.integers(0, 24, n)
    columns = {"y": rng.normal(size=n) + np.sin(inner), "x": rng.normal(2, 1, n), "w": rng.uniform(0.5, 2, n)}
    groups = {"g": inner, "h": inner // 3, "k": inner // 6, "c": rng.integers(0, 7, n), "d": rng.integers(0, 7, n)}
    table = pa.table({**columns, **groups, "f": [f"f{i}" for i in rng.integers(0, 4, n)]})
    spec = ModelSpec(f"y ~ x + {random}", weights="w", **options)
    problem = prepare(table, spec, Settings(factorization=factorization))
    objective = problem.model.objective(problem.products.responses)
    roots = [rng.normal(size=(1, c.structure.k, c.structure.k + 3)) / 3 for c in objective.covariance.components]
    theta = objective.covariance.nearest([root @ root.mT for root in roots], [0 * root[..., 0] for root in roots])
    return objective, objective.completed(theta)


@pytest.mark.parametrize("reml", [True, False])
@pytest.mark.parametrize(
    ("random", "options"),
    [
        ("(x | g)", {}),
        ("(x | g) + (x | h) + (1 | k)", {}),
        ("(1 | g) + (x | h) + (x | c)", {}),
        ("(x | g) + (x || c) + (1 | h)", {"factorization": "cholmod"}),
        ("(1 | h) + (0 + x | h) + (1 | mm(c, d))", {}),
        ("cs(0 + f | h) + ar1(0 + f | c)", {}),
        ("cs(0 + f | h, hom = TRUE) + ar1(0 + f | c, hom = FALSE) + diag(0 + f | k, hom = TRUE)", {}),
        ("(x | g) + (1 | c)", {"variance_by": "f"}),
    ],
)
def test_derivatives_match_differences(random, options, reml):
    objective, theta = workspace(random, reml=reml, **options)
    point, step = objective.at(theta, ONE), 1e-3
    gradient, hessian = point.gradient[0], objective.observed(point, ONE)[0]

    def value(direction):
        return objective.at(objective.move(theta, point.information, step * direction[None]), ONE).value[0]

    for direction in np.random.default_rng(0).normal(size=(4, objective.size)):
        up, down = value(direction), value(-direction)
        assert (up - down) / (2 * step) == pytest.approx(gradient @ direction, rel=1e-4, abs=1e-3)
        assert (up + down - 2 * point.value[0]) / step**2 == pytest.approx(direction @ hessian @ direction, rel=1e-3)


def test_the_slope_off_a_boundary_is_that_of_a_small_variance():
    objective, theta = workspace("(1 | g) + (1 | c)")
    theta[0, 1], variance = 0, 1e-6
    point = objective.at(theta, ONE)
    theta = theta + np.array([0, variance**0.5])
    loading = objective.covariance.components[1].loading.item()
    expected = (objective.at(theta, ONE).value - point.value) / (variance * loading**2)
    assert point.slopes[1].item() == pytest.approx(expected.item(), rel=1e-3)


def test_a_few_probes_nearly_give_the_expected_information():
    objective, theta = workspace("(x | g) + (1 | c)", n=600)
    point = objective.at(theta, ONE)
    exact, few = (
        expected_information(point.elimination, point.covariance, point.tangents, colours, False)[0][0]
        for colours in (objective.levels, [8, 7])
    )
    scale = np.sqrt(exact.diagonal())
    assert 0 < np.abs((few - exact) / np.outer(scale, scale)).max() < 0.05
