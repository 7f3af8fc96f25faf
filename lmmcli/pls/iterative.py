"""Solves by conjugate gradients, which never form the remainder.

Where crossed factors meet densely, the remainder is dear to factor but nearly diagonal. A few sparse products then
solve it, which is all that a starting point needs. There is no determinant and no inverse.
"""

import numpy as np
from scipy import sparse

from lmmcli.arrays import Array
from lmmcli.pls.blocks import mul
from lmmcli.pls.elimination import Elimination
from lmmcli.pls.system import System

_ITERATIONS = 40
_RESIDUAL = 1e-6


class SlowConvergence(Exception):
    pass


class IterativeElimination(Elimination):
    """For one tier, a dense storage and Σ of full rank."""

    def _factor(self, lambdas: list[Array]) -> None:
        (tier,) = self.system.tiers
        self._pivot(tier, lambdas[tier.block])
        self.remainder = _Unfactored(self.system, self.gains[0], [lambdas[f] for f in self.crossed])  # type: ignore[assignment]


class _Unfactored:
    """Stands in for a `Remainder`."""

    def __init__(self, system: System, gain: Array, lambdas: list[Array]) -> None:
        self.tier, self.gain, self.columns = system.tiers[0], gain, system.plan.storage.columns
        size = self.columns.size
        lower = sparse.csr_array((system.base[0], np.divmod(np.asarray(system.base_positions), size)), (size, size))
        self.base, self.diagonal = lower + sparse.tril(lower, -1).T, lower.diagonal()
        self.precisions = [np.linalg.pinv(lam @ lam.mT, hermitian=True) for lam in lambdas]
        self.information = [self.columns.view(self.diagonal, f).mean()[None] for f in range(len(lambdas))]
        for f, precision in enumerate(self.precisions):
            self.columns.view(self.diagonal, f)[:] += precision[0].diagonal()[:, None]

    def _penalized(self, vectors: Array) -> Array:
        out = np.zeros_like(vectors)
        for f, precision in enumerate(self.precisions):
            self.columns.view(out, f)[:] = precision[:, None] @ self.columns.view(vectors, f)
        return out

    def _times(self, vectors: Array) -> Array:
        out = (self.base @ vectors[0].T).T[None] + self._penalized(vectors)
        self.tier.push(mul(self.tier.pull({}, vectors), self.gain), {}, out)
        return out

    def solve(self, vectors: Array, given_beta: bool) -> tuple[Array, Array]:
        scale = np.where(given_beta & (np.arange(self.columns.size) >= self.columns.q), 0, 1 / self.diagonal)
        solution, residual, direction = np.zeros_like(vectors), vectors, vectors * scale
        size = first = np.vecdot(residual, direction) + 1e-300
        for _ in range(_ITERATIONS):
            image = self._times(direction)
            step = (size / (np.vecdot(direction, image) + 1e-300))[..., None]
            solution, residual = solution + step * direction, residual - step * image
            before, size = size, np.vecdot(residual, residual * scale) + 1e-300
            if (size <= _RESIDUAL**2 * first + 1e-299).all():
                return solution, self._penalized(solution)
            direction = residual * scale + (size / before)[..., None] * direction
        raise SlowConvergence

    def project(self, vectors: Array, given_beta: bool) -> Array:
        return self._penalized(vectors - self.solve(self._penalized(vectors), given_beta)[0])
