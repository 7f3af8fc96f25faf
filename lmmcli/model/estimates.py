"""The estimates at an optimum, on the user's scales, for a stack of R responses."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.model.prepare import Model
from lmmcli.model.terms import RandomPart
from lmmcli.optimize.newton import Optimum
from lmmcli.pls.covariance import Component
from lmmcli.pls.criterion import Point
from lmmcli.pls.objective import Objective

_FLAT = 1e-6  # a curvature under which the data say nothing about a direction


@dataclass(frozen=True)
class Estimates:
    model: Model
    objective: Objective
    optimum: Optimum
    members: Array  # (R,) which of the objective's responses these are; at most its capacity
    shift: Array  # (R, p): the coefficients that were taken out of each response beforehand

    @cached_property
    def point(self) -> Point:
        return self.objective.at(self.optimum.theta, self.members)

    @property
    def criterion(self) -> Array:
        return self.optimum.value

    @property
    def sigma2(self) -> Array:
        return self.point.sigma2

    @cached_property
    def nobs(self) -> Array:
        return np.broadcast_to(self.point.system.count, len(self.members)).astype(int)

    @property
    def aic(self) -> Array:
        return self.criterion + 2 * self.model.parameters

    @property
    def bic(self) -> Array:
        return self.criterion + np.log(self.nobs) * self.model.parameters

    @property
    def degenerate(self) -> Array:
        """Whether the random effects leave no residual, so that the criterion falls without end."""
        if not np.isfinite(self.criterion).any():
            return np.ones(len(self.members), bool)
        share = self.point.r2 / self.point.responses.squares.astype(float)
        return ~np.isfinite(self.criterion) | ~(share > np.where(self.optimum.converged, 1e-16, 1e-11))

    @cached_property
    def singular(self) -> Array:
        held = any(part.component is None or len(part.names) > part.to_user.shape[1] for part in self.model.parts)
        return (self.objective.bounds(self.optimum.theta) > 0) | held | self.noiseless

    @cached_property
    def noiseless(self) -> Array:
        """Whether the best residual variance is zero. That takes as many effects as rows, as with a kinship matrix."""
        _, terms, residual = self.variance_shares
        return (self.nobs <= self.model.gram.columns.size) & (residual < 1e-5 * terms.sum(axis=1))

    @cached_property
    def effects(self) -> Array:
        """The modes and then β, in the engine's bases: (R, N)."""
        effects = self.point.effects.astype(float)
        effects[:, self.model.gram.columns.q :] += self.shift
        return effects

    @property
    def engine_beta(self) -> Array:
        return self.effects[:, self.model.gram.columns.q :]

    @cached_property
    def beta(self) -> Array:
        return self.model.design.to_user(self.engine_beta)

    @cached_property
    def engine_vcov(self) -> Array:
        """Var(β̂) in the engine's basis, which stays well conditioned: (R, p, p)."""
        return self.point.elimination.remainder.fixed_covariance().astype(float) * self.sigma2[:, None, None]

    @cached_property
    def ratios(self) -> Array:
        """Each stratum's residual variance relative to the first's: (R, strata)."""
        return np.exp(np.pad(self.optimum.theta[:, self.model.covariance.width :], ((0, 0), (1, 0))))

    def component(self, number: int) -> tuple[Component, Array]:
        """One of the engine's terms, with its part of θ."""
        covariance = self.model.covariance
        return covariance.components[number], self.optimum.theta[:, covariance.places[number]]

    def relative_factor(self, part: RandomPart) -> Array:
        """A term's Λ on its own columns: (R, columns, ·)."""
        if part.component is None:
            return np.zeros((len(self.members), len(part.names), 1))
        component, theta = self.component(part.component)
        return part.to_user @ component.structure.factor(theta)

    def covariance(self, part: RandomPart) -> Array:
        """A term's covariance matrix: (R, columns, columns)."""
        factor = self.relative_factor(part)
        return factor @ factor.mT * self.sigma2[:, None, None]

    def covariance_slopes(self, part: RandomPart) -> Array:
        """Its derivatives by the local coordinates, with σ² profiled: (R, size, columns, columns)."""
        slopes = -self.covariance(part)[:, None] * self.point.shrink[..., None, None]
        if part.component is not None:
            component, theta = self.component(part.component)
            steps = self.model.covariance.steps[part.component]
            own = part.to_user @ component.structure.tangents(theta, component.floor(self.point.information))
            slopes[:, steps] += own @ part.to_user.T * self.sigma2[:, None, None, None]
        return slopes

    @cached_property
    def theta_vcov(self) -> Array:
        """The covariance of the local coordinates, from the observed Hessian: (R, size, size).

        With σ² profiled out, log σ̂²'s own error is independent of them and has the variance 2/ν.
        """
        values, basis = np.linalg.eigh(self.objective.observed(self.point, self.members))
        inverse = np.divide(2, values, out=np.zeros_like(values), where=values > _FLAT)
        return (basis * inverse[:, None]) @ basis.mT

    def sampling_variance(self, value: Array, slopes: Array) -> Array:
        """The variance of estimates (R, J) that are proportional to σ², from their slopes (R, J, size)."""
        return np.vecdot(slopes @ self.theta_vcov, slopes) + 2 * value**2 / self.point.dof[:, None]

    @cached_property
    def hat_trace(self) -> Array:
        """p + tr(Σ·Z'PZ)."""
        point = self.point
        sums = point.elimination.invert(given_beta=False).information
        traces = [np.einsum("rab,rac,rcb->r", lam, sums[f].astype(float), lam) for f, lam in enumerate(point.lambdas)]
        return self.model.gram.columns.p + np.sum(traces, axis=0)

    def _pooled(self, array: Array) -> Array:
        """An array of the cross-products, for these responses."""
        if self.model.design.encoding.strata:
            return array.sum(axis=0, keepdims=True).astype(float)
        return (array if len(array) == 1 else array[self.members]).astype(float)

    def column_variances(self, part: RandomPart) -> Array:
        """What a term adds to the variance of a row, on average: (R,)."""
        if part.component is None:
            return np.zeros(len(self.members))
        component, theta = self.component(part.component)
        gram, lam = self.objective.gram, component.loading @ component.structure.factor(theta)
        moments = self._pooled(gram.own[part.factor].sum(axis=3))
        return ((moments @ lam) * lam).sum(axis=(1, 2)) * self.sigma2 / self._pooled(gram.sums)[:, 0]

    @cached_property
    def variance_shares(self) -> tuple[Array, Array, Array]:
        """The mean variances of a row: from the fixed effects (R,), each random term (R, terms) and the residual."""
        gram = self.objective.gram
        sums, beta = self._pooled(gram.sums), self.engine_beta.copy()
        if self.model.design.encoding.formula.fixed.intercept:  # a huge mean would swamp the rest
            beta[:, gram.columns.p - gram.columns.dense] = 0
        squares = np.vecdot((self._pooled(gram.fixed()) @ beta[..., None])[..., 0], beta)
        spread = np.maximum(squares - np.vecdot(sums[:, 1:], beta) ** 2 / sums[:, 0], 0) / sums[:, 0]
        rows = self.ratios @ gram.count if self.model.design.encoding.strata else self.nobs
        terms = np.column_stack([self.column_variances(part) for part in self.model.parts])
        return spread * self.nobs / (self.nobs - 1), terms, self.sigma2 * rows / sums[:, 0]
