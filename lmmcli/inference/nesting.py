"""Whether one model lies within another, judged by what they can express and not by how they are written.

A generic member of the smaller model stands for all of it. Its mean must lie in the larger's fixed span, and its
covariance V = ZΣZ' must be one that the larger has. V is compared through its action on a few random vectors.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.rank import sweep
from lmmcli.model.generic import generic_theta
from lmmcli.model.prepare import Model, Problem
from lmmcli.model.simulate import on_levels, random_part, row_slices, shared_rows
from lmmcli.optimize.newton import Local, minimize
from lmmcli.pls.accumulate import Rows
from lmmcli.pls.blocks import flat
from lmmcli.pls.information import working_vectors
from lmmcli.pls.known import change_responses
from lmmcli.pls.products import Gram, Responses

_EQUAL = 1e-9  # a squared distance, relative to the squared length, that is rounding
_SCALE = 1e5  # brings that within the optimizer's sight


def _pooled(rows: Rows) -> Rows:
    return rows if rows.weights is None else replace(rows, weights=rows.weights.sum(axis=0, keepdims=True))


def fixed_within(small: Problem, large: Problem) -> bool:
    """Whether the larger model has every mean, Xβ + offset, of the smaller."""
    design, other = small.model.design, large.model.design
    norms = np.sqrt(small.model.fixed_moments().diagonal())
    generic = np.random.default_rng(0).uniform(1, 2, (1, len(norms))) / norms
    sums, offset_squares = Responses.zeros(2, other.columns), 0.0
    for (frame, _), (twin, _) in zip(small.data.frames(), large.data.frames(), strict=True):
        for part in row_slices(frame, design.columns.dense + other.columns.dense + 2):
            zero = np.zeros((1, frame.take(part).size))
            rows, offset = design.observations(replace(frame.take(part), y=zero))
            wider, other_offset = other.observations(replace(twin.take(part), y=zero))
            vectors = np.vstack([design.residuals(rows, np.zeros_like(offset), generic), offset - other_offset])
            _pooled(wider).add_responses(other.columns, vectors, sums)
            offset_squares += float((offset**2 * (1 if rows.weights is None else rows.weights)).sum())
    explained = sweep(large.model.fixed_moments()).regress(sums.cross[:, other.columns.q :])[1]
    return bool((sums.squares - explained <= _EQUAL * sums.squares + [0, 1e-28 * offset_squares]).all())


@dataclass(frozen=True)
class _Match:
    """The squared distance from V(θ)r to target vectors, relative to theirs, as a problem for `minimize`."""

    model: Model
    gram: Gram
    probes: list[Array]  # each factor's Z'r: (J, k, m)
    target: Responses

    @property
    def information(self) -> Array:
        """Makes the floor a variance that is small beside a generic one."""
        return 10 / np.sqrt([[probes.shape[2] for probes in self.probes]])

    def _linear(self, theta: Array) -> tuple[float, list[Array], Array, Array]:
        """For one θ: the distance, its slope by each Σ, and its gradient and Gauss-Newton matrix."""
        covariance, columns, scale = self.model.covariance, self.gram.columns, _SCALE / self.target.squares.sum()
        tangents, count = covariance.tangents(theta, self.information), len(self.target)
        effects = np.zeros((count, columns.size))
        for f, lam in enumerate(covariance.lambdas(theta)):
            columns.view(effects, f)[:] = lam @ lam.mT @ self.probes[f]
        excess = self.gram.multiply(effects[None])[0] - self.target.cross
        value = (effects * (excess - self.target.cross)).sum() + self.target.squares.sum()
        halves = [(columns.view(excess, f) @ a.mT).sum(axis=0, keepdims=True) for f, a in enumerate(self.probes)]
        gradient, matrix = np.zeros(covariance.size), np.zeros((covariance.size, covariance.size))
        for probe in range(count):
            moves = np.zeros((covariance.size, columns.size))
            for f, owned in enumerate(covariance.owned):
                working = working_vectors(tangents[f], self.probes[f][None, probe : probe + 1])
                moves[owned, columns.starts[f] : columns.starts[f + 1]] = flat(working)[0]
            gradient += moves @ excess[probe]
            matrix += self.gram.multiply(moves[None])[0] @ moves.T
        return scale * value, [scale * (half + half.mT) for half in halves], 2 * scale * gradient, 2 * scale * matrix

    def local(self, theta: Array, members: Array) -> Local:
        value, slopes, gradient, matrix = self._linear(theta)
        hessian = matrix + self.model.covariance.curvature(theta, self.information, slopes)
        return Local(theta, np.array([value]), np.array([1e-14 * _SCALE]), gradient[None], hessian, self.information)

    def move(self, theta: Array, context: Array, step: Array) -> Array:
        return self.model.covariance.move(theta, context, step)

    def bounds(self, theta: Array) -> Array:
        return self.model.covariance.bounds(theta)

    def starts(self) -> Iterator[Array]:
        """A least-squares step on the scale of the variances, which is exact for linear structures; then others."""
        covariance = self.model.covariance
        floors = [component.floor(self.information) for component in covariance.components]
        theta = _generic(self.model)
        gradient, matrix = self._linear(theta)[2:]
        step, sigmas = np.linalg.lstsq(matrix, -gradient, 1e-14)[0], []
        for (component, part), at, floor in zip(covariance.parts(theta), covariance.steps, floors, strict=True):
            change = np.tensordot(step[at], component.structure.tangents(part, floor)[0], 1)
            sigmas.append(component.structure.covariance(part) + change)
        for least in (0, 0.1):
            yield covariance.nearest(sigmas, [least * floor for floor in floors])
        yield theta


def _generic(model: Model) -> Array:
    """A generic θ at which each term's part of V has about the same norm."""
    levels = np.array([[m for _, m in model.gram.columns.shapes[: model.covariance.factors]]])
    return generic_theta(model.covariance, 1 / np.sqrt(levels))


def _match(small: Problem, large: Problem) -> _Match:
    """Two passes: for Z'r under both models, and for the larger's cross-products with the smaller's Vr."""
    models, readings = (small.model, large.model), [small.data.readings, large.data.readings]
    designs, rng = [model.design for model in models], np.random.default_rng(2)
    count = 3 + max(k // m for model in models for k, m in model.gram.columns.shapes)
    sums = [Responses.zeros(count, design.columns) for design in designs]
    for pair in shared_rows(designs, readings, count):
        weights = _pooled(pair[0]).weights
        r = rng.standard_normal((count, len(pair[0]))) / np.sqrt(1 if weights is None else weights)
        for design, rows, into in zip(designs, pair, sums, strict=True):
            _pooled(rows).add_responses(design.columns, r, into)
    probes = []
    for model, into in zip(models, sums, strict=True):
        cross = change_responses(into, model.design.columns, model.bases).cross
        probes.append([model.gram.columns.view(cross, f) for f in range(model.covariance.factors)])
    lambdas = small.model.covariance.lambdas(_generic(small.model))
    effects = [on_levels(small.model, f, lam @ lam.mT @ probes[0][f]) for f, lam in enumerate(lambdas)]
    target = Responses.zeros(count, designs[1].columns)
    for rows, wider in shared_rows(designs, readings, count):
        _pooled(wider).add_responses(designs[1].columns, random_part(designs[0], rows, effects), target)
    target = change_responses(target, designs[1].columns, large.model.bases)
    gram = large.model.gram.map(lambda array: array.sum(axis=0, keepdims=True).astype(float))
    return _Match(large.model, gram, probes[1], target)


def _effects(model: Model) -> int:
    shapes = model.gram.columns.shapes
    return sum(c.structure.k * shapes[c.factor][1] for c in model.covariance.components if c.loading.any())


def random_within(small: Problem, large: Problem) -> tuple[bool, bool]:
    """Whether the larger model has every covariance of the smaller, and whether only on its boundary."""
    more = _effects(large.model) > _effects(small.model)
    if not (small.model.parts and large.model.parts):
        return not small.model.parts, more
    match = _match(small, large)
    for start in match.starts():
        with np.errstate(all="ignore"):
            optimum = minimize(match, start, np.zeros(1, int), 1e-8)
        if optimum.value[0] < _EQUAL * _SCALE:
            least = [
                np.linalg.svd(c.structure.factor(part)[0] / np.sqrt(c.floor(match.information)).T).S.min()
                for c, part in large.model.covariance.parts(optimum.theta)
            ]
            return True, more and min(least) < 0.05
    return False, False
