"""Kenward and Roger's (1997) adjusted covariance of β̂, with their scaled F and its degrees of freedom.

V varies along itself and along Vⱼ = Z Dⱼ Z', with σ² = 1. With tⱼ = tr(PVⱼ) and ν = n − p, the estimates along the Dⱼ
have the covariance W = 2 (tr(PVⱼPVₗ) − tⱼtₗ/ν)⁻¹. With U = Z'V⁻¹XΦ and H = Z'PZ, the adjusted covariance is
Φ + 2 Σ Wⱼₗ (DⱼU)' H (DₗU); V's own direction adds nothing to it, because PX = 0.
"""

from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.inference.satterthwaite import Satterthwaite
from lmmcli.pls.blocks import flat
from lmmcli.pls.covariance import Component
from lmmcli.pls.information import expected_information
from lmmcli.pls.structures import Correlated

_FLAT = 1e-7  # an information under which the data say nothing about a direction
_PROBE_SECONDS, _PROBE_EVALUATIONS, _LEAST_COLOURS = 0.3, 10, 16


def _directions(component: Component, theta: Array, information: Array) -> Array:
    """A term's Dⱼ on its factor's columns, each about as large as Σ plus a level's sampling variance.

    Tangents vanish on a boundary, so they are taken inside. Any point gives the same span if the structure is linear.
    """
    structure, floor = component.structure, component.floor(information)
    widened = structure.covariance(theta) + floor[:, None] * np.eye(structure.k)
    inside = structure.nearest(widened, floor)
    if not isinstance(structure, Correlated):
        return component.loading @ structure.tangents(inside, floor) @ component.loading.T
    tangents = structure.tangents(np.where(structure.bounds(theta)[:, None] > 0, inside, theta), floor)
    sd = np.sqrt(widened.diagonal(0, 1, 2))[:, None]
    sizes = np.linalg.norm(tangents / (sd[..., None] * sd[..., None, :]), axis=(2, 3), keepdims=True)
    return component.loading @ (tangents / sizes) @ component.loading.T


class KenwardRoger(Satterthwaite):
    """For one contrast the df are Satterthwaite's, from the expected information in place of the observed."""

    @cached_property
    def tangents(self) -> list[Array]:
        point = self.estimates.point
        own = [(c.factor, _directions(c, theta, point.information)) for c, theta in point.covariance.parts(point.theta)]
        return [np.concatenate([d for owner, d in own if owner == f], axis=1) for f in range(point.covariance.factors)]

    def _along(self, matrices: list[Array]) -> Array:
        """tr(Dⱼ M) for each factor's M (R, J, k, k): (R, J, size)."""
        covariance = self.estimates.model.covariance
        out = np.empty((*matrices[0].shape[:2], covariance.size))
        for owned, tangents, matrix in zip(covariance.owned, self.tangents, matrices, strict=True):
            out[..., owned] = flat(matrix) @ flat(tangents).mT
        return out

    @cached_property
    def _shrink(self) -> Array:
        """t/ν: (R, size)."""
        point = self.estimates.point
        sums = [point.inverse.information[f][:, None] for f in range(point.covariance.factors)]
        return self._along(sums)[:, 0] / point.dof[:, None]

    @cached_property
    def _weights(self) -> Array:
        """W: (R, size, size)."""
        point, objective, shrink = self.estimates.point, self.estimates.objective, self._shrink
        colours = objective.colours(max(_PROBE_SECONDS, _PROBE_EVALUATIONS * objective.plan.seconds), _LEAST_COLOURS)
        expected = expected_information(point.elimination, point.covariance, self.tangents, colours, False)[0]
        values, basis = np.linalg.eigh(expected - point.dof[:, None, None] * shrink[:, :, None] * shrink[:, None])
        informed = values > _FLAT + 1e-12 * values[:, -1:]
        return (basis * np.divide(2, values, out=np.zeros_like(values), where=informed)[:, None]) @ basis.mT

    @cached_property
    def vcov(self) -> Array:
        point, p = self.estimates.point, self.beta.shape[1]
        owned, scores = point.covariance.owned, self._scores(np.eye(p)[None])
        half = np.zeros((len(self.beta), p, p))  # of the sum, which is symmetric
        for f, tangents in enumerate(self.tangents):
            mixed = [
                np.einsum("rjl,rlab->rjab", self._weights[:, owned[f][:, None], others], theirs)
                for others, theirs in zip(owned, self.tangents, strict=True)
            ]
            for some in self._stacks(p):
                sums: dict[int, Array] = {}
                for j in range(len(owned[f])):
                    for g, image in point.elimination.project(f, tangents[:, j, None] @ scores[f][:, some]).items():
                        sums[g] = sums.get(g, 0) + mixed[g][:, j, None] @ image.astype(float)
                for g, total in sums.items():
                    half[:, some] += flat(total) @ flat(scores[g]).mT / (2 if g == f else 1)
        return self.estimates.engine_vcov + 2 * (half + half.mT) * point.sigma2[:, None, None]

    def _df(self, slopes: Array) -> Array:
        relative = slopes - self._shrink[:, None]
        return 2 / (np.vecdot(relative @ self._weights, relative) + 2 / self.estimates.point.dof[:, None])

    def _should_difference(self, count: int) -> bool:
        """Never: the Dⱼ are not the optimizer's coordinates."""
        return False

    def _solved_slopes(self, contrasts: Array) -> Array:
        variances = np.vecdot(contrasts @ self.estimates.engine_vcov, contrasts) / self.estimates.sigma2[:, None]
        return self._along([own @ own.mT for own in self._scores(contrasts)]) / variances[..., None]

    def _reference(self, unit: Array) -> tuple[Array, Array]:
        point, count = self.estimates.point, unit.shape[1]
        slopes = self._covariance_slopes(self._scores(unit * np.sqrt(point.sigma2)[:, None, None]))
        slopes -= self._shrink[..., None, None] * np.eye(count)
        traces = np.trace(slopes, axis1=2, axis2=3)
        a1 = np.einsum("rj,rjl,rl->r", traces, self._weights, traces) + 2 * count**2 / point.dof
        a2 = (self._weights * (flat(slopes) @ flat(slopes).mT)).sum(axis=(1, 2)) + 2 * count / point.dof
        return _matched_f(a1, a2, count)


def _matched_f(a1: Array, a2: Array, q: int) -> tuple[Array, Array]:
    """The scale λ and the df m that give λF the mean and variance of F(q, m); NaN if there are none.

    Where A₁ = qA₂, as within one stratum of a balanced design, F is exact, and the general form can be 0/0.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        g = ((q + 1) * a1 - (q + 4) * a2) / ((q + 2) * a2)
        b = (a1 + 6 * a2) / (2 * q * (3 * q + 2 * (1 - g)))
        rho = ((1 - a2 / q) / (1 - (q - g) * b)) ** 2 * (1 + g * b) / (q * (1 - (q + 2 - g) * b))
        df = 4 + (q + 2) / (q * rho - 1)
        scale = np.where(np.abs(df - 2) < 0.01, 1.0, df * (1 - a2 / q) / (df - 2))
    exact, valid = np.abs(a1 - q * a2) <= 1e-7 * a1, (df > 0) & (scale > 0)
    return np.where(exact, 1, np.where(valid, scale, np.nan)), np.where(exact, 2 * q / a2, np.where(valid, df, np.nan))
