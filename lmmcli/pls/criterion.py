"""The profiled criterion and its derivatives, for a stack of responses.

With ν = n − p for REML and n for ML, the criterion is log_det + ν(1 + log(2π r²/ν)). Along ∂ⱼΣ, log_det changes by
tⱼ = tr(∂ⱼΣ Σᵢ Hᵢᵢ), and r² by −sⱼ = −Σᵢ aᵢ'∂ⱼΣ aᵢ, where a = Z'Py are the scores.
"""

from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls.covariance import Covariance
from lmmcli.pls.elimination import Elimination, Inverse
from lmmcli.pls.information import expected_information, sandwiched, working_vectors
from lmmcli.pls.products import Responses
from lmmcli.pls.system import System


class Point:
    """The model at θ (R, width). Everything is computed when first asked for."""

    def __init__(
        self,
        system: System,
        responses: Responses,
        covariance: Covariance,
        theta: Array,
        reml: bool,
        kind: type[Elimination] = Elimination,
    ) -> None:
        self.system, self.responses, self.covariance, self.theta, self.reml = system, responses, covariance, theta, reml
        self.lambdas = covariance.lambdas(theta)
        self.elimination = kind(system, self.lambdas)
        solution, self.scores = self.elimination.solve(responses.cross[:, None])
        self.effects = solution[:, 0]  # (R, N): the modes, then β
        self.r2 = (responses.squares - np.vecdot(responses.cross, self.effects)).astype(float)
        self.dof = np.broadcast_to(system.count - reml * system.columns.p, len(theta))
        self.information = np.column_stack([self.elimination.information[f] for f in range(covariance.factors)])

    @property
    def sigma2(self) -> Array:
        return self.r2 / self.dof

    @property
    def noise(self) -> Array:
        """The rounding error to expect in the criterion, from the subtractions in r² and in the Schur complements."""
        in_r2 = self.dof * self.responses.squares.astype(float) / np.abs(self.r2)
        in_log_det = sum((lam**2).sum(axis=(1, 2)) * self.information[:, f] for f, lam in enumerate(self.lambdas))
        return 8 * (float(np.finfo(self.effects.dtype).eps) * (in_r2 + in_log_det) + 4e-15 * self.dof)

    @property
    def inverse(self) -> Inverse:
        return self.elimination.invert(given_beta=not self.reml)

    @cached_property
    def _score_squares(self) -> list[Array]:
        return [(self.scores[f][:, 0] @ self.scores[f][:, 0].mT).astype(float) for f in range(self.covariance.factors)]

    @cached_property
    def slopes(self) -> list[Array]:
        """G = ∂criterion/∂Σ for each factor: (R, k, k)."""
        sums, scale = self.inverse.information, self.sigma2[:, None, None]
        return [
            (sums[f] + sums[f].mT).astype(float) / 2 - square / scale for f, square in enumerate(self._score_squares)
        ]

    @property
    def rough_value(self) -> Array:
        """The criterion, without the selected inverse: off by about 1e-8·√levels where a crossed variance is zero."""
        log_det = self.elimination.log_det - self.system.log_weight
        if not self.reml:
            log_det = log_det - self.elimination.remainder.fixed_log_det
        return log_det.astype(float) + self.dof * (1 + np.log(2 * np.pi * self.sigma2))

    @cached_property
    def value(self) -> Array:
        value = self.rough_value
        for f, raised in zip(self.elimination.crossed, self.elimination.remainder.raised, strict=True):
            value = value - (self.slopes[f] * raised).sum(axis=(1, 2))
        return value

    @cached_property
    def tangents(self) -> list[Array]:
        return self.covariance.tangents(self.theta, self.information)

    def along(self, matrices: list[Array]) -> Array:
        """tr(∂ⱼΣ M) for each factor's M (..., k, k), with the coordinates j last."""
        out = np.empty((*matrices[0].shape[:-2], self.covariance.size))
        for owned, tangents, matrix in zip(self.covariance.owned, self.tangents, matrices, strict=True):
            out[..., owned] = np.einsum("rjab,r...ab->r...j", tangents, matrix)
        return out

    @cached_property
    def shrink(self) -> Array:
        """s/r², which is −∂ log r²: (R, size)."""
        return self.along(self._score_squares) / self.r2[:, None]

    @cached_property
    def gradient(self) -> Array:
        return self.along(self.slopes)

    @cached_property
    def _working(self) -> list[Array]:
        return [working_vectors(tangents, self.scores[f]) for f, tangents in enumerate(self.tangents)]

    @cached_property
    def average(self) -> Array:
        """The average information y'PVⱼPVₗPy/σ²: (R, size, size)."""
        return sandwiched(self.elimination, self._working, self.covariance.owned) / self.sigma2[:, None, None]

    @cached_property
    def bend(self) -> Array:
        """The part of the Hessian that comes from the curvature of Σ(θ)."""
        return self.covariance.curvature(self.theta, self.information, self.slopes)

    def expected(self, colours: list[int]) -> Array:
        """The expected information tr(PVⱼPVₗ), with V⁻¹ for P under ML.

        Its part along V itself is tt'/ν, which is known exactly. Putting that in place of the probes' own version
        keeps the Hessian's digits where the residual variance vanishes.
        """
        probed, rough = expected_information(self.elimination, self.covariance, self.tangents, colours, not self.reml)
        exact = [self.inverse.information[f].astype(float) for f in range(len(rough))]
        excess = sum(
            ((a - b) * (lam @ lam.mT)).sum(axis=(1, 2)) for a, b, lam in zip(rough, exact, self.lambdas, strict=True)
        )
        for sign, sums, dof in ((-1, rough, self.dof + excess), (1, exact, self.dof)):
            traces = self.along(sums)
            probed += traces[:, :, None] * traces[:, None] * (sign / dof)[:, None, None]
        return probed

    def hessian(self, expected: Array) -> Array:
        """The observed Hessian. The average information may stand in for the expected."""
        profile = self.dof[:, None, None] * self.shrink[:, :, None] * self.shrink[:, None]
        return 2 * self.average - expected - profile + self.bend

    def variance_slopes(self, vectors: Array) -> tuple[Array, Array]:
        """For contrasts c (R or 1, J, p): Φc, and how c'Φc changes along each coordinate (R, J, size)."""
        solution, scores = self.elimination.solve_fixed(vectors)
        return solution[..., self.system.columns.q :], self._variance_slopes(solution, scores)

    def _variance_slopes(self, solution: Array, scores: dict[int, Array]) -> Array:
        return self.along([scores[f] @ scores[f].mT for f in range(self.covariance.factors)])
