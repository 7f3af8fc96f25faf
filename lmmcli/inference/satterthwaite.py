"""Satterthwaite's degrees of freedom: 2v²/Var(v̂) for a contrast's variance v, from the observed Hessian."""

import numpy as np

from lmmcli.arrays import Array
from lmmcli.inference.statistic import Wald
from lmmcli.pls import costs
from lmmcli.pls.blocks import flat

_SOLVE_ENTRIES = 500_000  # of one solve's right-hand sides
_STEP = 1e-4  # of central differences, in the local coordinates
_NOTICEABLE = 0.02  # seconds


class Satterthwaite(Wald):
    """Variances are relative to σ² here, and slopes are along the coordinates of `tangents`."""

    @property
    def tangents(self) -> list[Array]:
        return self.estimates.point.tangents

    def _stacks(self, count: int) -> list[slice]:
        step = max(4, _SOLVE_ENTRIES // (len(self.beta) * self.estimates.point.system.columns.size))
        return [slice(start, start + step) for start in range(0, count, step)]

    def _df(self, slopes: Array) -> Array:
        """From the slopes (R, J, size) of log variances."""
        relative = slopes - self.estimates.point.shrink[:, None]
        return 2 / self.estimates.sampling_variance(np.ones(slopes.shape[:2]), relative)

    def _solved_slopes(self, contrasts: Array) -> Array:
        images, slopes = self.estimates.point.variance_slopes(contrasts)
        return slopes / np.vecdot(images, contrasts).astype(float)[..., None]

    def _differenced_slopes(self, contrasts: Array) -> Array:
        objective, point = self.estimates.objective, self.estimates.point

        def log_variances(step: Array) -> Array:
            theta = objective.move(point.theta, point.information, np.tile(step, (len(point.theta), 1)))
            covariance = objective.at(theta, self.estimates.members).elimination.remainder.fixed_covariance()
            return np.log(np.vecdot(contrasts @ covariance, contrasts))

        steps = _STEP * np.eye(objective.size)
        return np.stack([log_variances(step) - log_variances(-step) for step in steps], axis=2) / (2 * _STEP)

    def _should_difference(self, count: int) -> bool:
        """Whether two factorizations a coordinate cost less than a solve a contrast, and keep enough digits."""
        objective, columns = self.estimates.objective, self.estimates.point.system.columns
        factoring = objective.plan.seconds + 2 * columns.p**2 * (count + columns.p) * costs.FLOP
        solving = 15 * count * columns.size * costs.ENTRY
        accurate = np.all(self.estimates.point.r2 > 1e-4 * self.estimates.point.responses.squares)
        return bool(accurate) and solving > max(_NOTICEABLE, 2 * objective.size * factoring)

    def df(self, contrasts: Array) -> Array:
        stacked = contrasts if contrasts.ndim == 3 else contrasts[None]
        if self._should_difference(stacked.shape[1]):
            return self._df(self._differenced_slopes(stacked))
        out = np.empty((len(self.beta), stacked.shape[1]))
        for some in self._stacks(stacked.shape[1]):
            out[:, some] = self._df(self._solved_slopes(stacked[:, some]))
        return out

    def _scores(self, contrasts: Array) -> list[Array]:
        """−Z'V⁻¹XΦc for contrasts (R or 1, J, p), by factor: (R, J, k, m)."""
        point, count = self.estimates.point, contrasts.shape[1]
        columns = point.system.columns
        out = [np.empty((len(self.beta), count, *shape)) for shape in columns.shapes[: columns.factors]]
        for some in self._stacks(count):
            scores = point.elimination.solve_fixed(contrasts[:, some])[1]
            for f, part in enumerate(out):
                part[:, some] = scores[f]
        return out

    def _covariance_slopes(self, scores: list[Array]) -> Array:
        """Of the covariances among the contrasts that have these scores: (R, size, J, J)."""
        covariance, count = self.estimates.model.covariance, scores[0].shape[1]
        out = np.empty((len(self.beta), covariance.size, count, count))
        for owned, tangents, own in zip(covariance.owned, self.tangents, scores, strict=True):
            for at, j in enumerate(owned):
                out[:, j] = flat(tangents[:, at, None] @ own) @ flat(own).mT
        return out

    def pair_df(self, contrasts: Array, first: Array, second: Array) -> Array:
        """One solve for each contrast serves all its pairs."""
        if self.estimates.model.design.encoding.strata or len(first) <= len(contrasts):
            return super().pair_df(contrasts, first, second)

        def of_pairs(matrix: Array) -> Array:
            return matrix[..., first, first] + matrix[..., second, second] - 2 * matrix[..., first, second]

        centred = contrasts - contrasts.mean(axis=0)
        variances = of_pairs(centred @ self.estimates.engine_vcov @ centred.T) / self.estimates.sigma2[:, None]
        return self._df(of_pairs(self._covariance_slopes(self._scores(centred[None]))).mT / variances[..., None])

    def _reference(self, unit: Array) -> tuple[Array, Array]:
        """Fai and Cornelius: the F whose mean is that of the average of the principal contrasts' t²."""
        each = self.df(unit)
        with np.errstate(divide="ignore", invalid="ignore"):
            matched = np.where(each.min(axis=1) <= 2, 2.0, 2 + 1 / (1 / (each - 2)).mean(axis=1))
        equal = np.ptp(each, axis=1) <= 1e-6 * each.mean(axis=1)
        return np.ones(len(each)), np.where(equal, each.mean(axis=1), matched)
