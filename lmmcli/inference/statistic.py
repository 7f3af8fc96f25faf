"""Wald statistics without degrees of freedom: what every method of testing starts from.

Contrasts are in the engine's basis, and come as (J, p) or as (R, J, p) with a set for each response.
"""

from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.model.estimates import Estimates

_PAIRS = 4096  # at a time


class Wald:
    def __init__(self, estimates: Estimates) -> None:
        self.estimates, self.beta = estimates, estimates.engine_beta

    @property
    def vcov(self) -> Array:
        """The covariance of β̂ that standard errors come from: (R, p, p)."""
        return self.estimates.engine_vcov

    @cached_property
    def root(self) -> Array:
        """A square root of the model's own Var(β̂). Eigenvectors, because one failed response must not stop a stack."""
        covariance = np.nan_to_num(self.estimates.engine_vcov, posinf=0, neginf=0)
        sd = np.sqrt(covariance.diagonal(0, 1, 2).clip(min=1e-300))[..., None]
        values, basis = np.linalg.eigh(covariance / sd / sd.mT)
        return sd * basis * np.sqrt(values.clip(min=1e-16))[:, None]

    def df(self, contrasts: Array) -> Array:
        """Of each contrast's t statistic: (R, J)."""
        return np.full((len(self.beta), contrasts.shape[-2]), np.nan)

    def pair_df(self, contrasts: Array, first: Array, second: Array) -> Array:
        """Of the differences between some pairs of contrasts (J, p): (R, pairs)."""
        stacks = (slice(at, at + _PAIRS) for at in range(0, len(first), _PAIRS))
        parts = [self.df(contrasts[first[some]] - contrasts[second[some]]) for some in stacks]
        return np.hstack([np.zeros((len(self.beta), 0)), *parts])

    def f_test(self, contrasts: Array, values: Array | None = None) -> tuple[Array, Array]:
        """F and its denominator df, (R,) each, for independent contrasts that equal `values` (J,), or zero."""
        basis, upper = np.linalg.qr((contrasts @ self.root).mT)  # whatever the contrasts' scales, no span is lost
        turn = np.linalg.svd(upper)[0]
        unit = np.linalg.solve(self.root.mT, basis @ turn).mT
        distance = unit @ self.beta[..., None]
        if values is not None:
            distance -= turn.mT @ np.linalg.solve(upper.mT, values[:, None])
        scale, df = self._reference(unit)
        return scale * self._squared(unit, distance) / contrasts.shape[-2], df

    def _squared(self, unit: Array, distance: Array) -> Array:
        """Wald's statistic; NaN if the contrasts' covariance is singular."""
        values, basis = np.linalg.eigh(np.nan_to_num(unit @ self.vcov @ unit.mT))
        values = np.where(values > 1e-12 * values[:, -1:], values, np.nan)
        return ((basis.mT @ distance)[..., 0] ** 2 / values).sum(axis=1)

    def _reference(self, unit: Array) -> tuple[Array, Array]:
        """F's scale and denominator df, for a hypothesis's principal contrasts (R, J, p), which have unit variance."""
        return np.ones(len(unit)), np.full(len(unit), np.nan)
