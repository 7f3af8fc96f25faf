"""Cluster-robust inference: the CR2 covariance, Satterthwaite's df, and Hotelling's T² (HTZ) for joint tests.

The working model is the fitted V. A cluster's residuals e are adjusted by the symmetric A that makes Var(Ae) equal to
its V under that model. Everything is on scales where V = I and Var(β̂) = I. There a cluster adds Te to the error of
β̂, and the residuals of clusters i and j have the covariance δᵢⱼI − XᵢXⱼ'.
"""

import numpy as np

from lmmcli.arrays import Array
from lmmcli.inference.clusters import Clusters, Stack
from lmmcli.inference.statistic import Wald
from lmmcli.model.solution import Solution

_FITTED = 1e-9  # one less a leverage, under which a cluster's own coefficients leave no residual
_LEAST_SEEN = 0.9  # of a contrast's variance; what one cluster alone determines leaves no trace in the residuals
_PAIR_ENTRIES = 4_000_000


def _adjusted(stack: Stack, root: Array) -> tuple[Array, Array, Array]:
    """T' and X, (c, r, p) each, and Te (c, p).

    In V's eigenbasis, with the eigenvalues v, T = X'(v (I − XX') v)^(−½) v. The singular values of v (I − XX')^½ give
    that root without squaring the spread of v.
    """
    variances, basis = np.linalg.eigh(stack.random @ stack.random.mT)
    variances = 1 + variances.clip(min=0)[..., None]
    whitening = basis.mT / np.sqrt(variances)
    fixed = whitening @ (stack.fixed @ root)
    leverages, basis = np.linalg.eigh(fixed @ fixed.mT)
    left = np.where(1 - leverages > _FITTED, 1 - leverages, 0)  # largest first, like the singular values
    basis, singular, _ = np.linalg.svd(variances * basis * np.sqrt(left)[:, None])
    inverse = np.divide(1, singular, out=np.zeros_like(singular), where=left > 0)
    influence = variances * (basis @ (inverse[..., None] * (basis.mT @ fixed)))
    return influence, fixed, (influence.mT @ (whitening @ stack.residual[..., None]))[..., 0]


class Robust(Wald):
    def __init__(self, solution: Solution, with_df: bool) -> None:
        super().__init__(solution.estimates)
        self.with_df, self.progress = with_df, solution.problem.settings.progress
        solution.problem.settings.phase("adjusting clusters")
        clusters, root = Clusters(solution), self.root[0] / np.sqrt(self.estimates.sigma2[0])
        self.parts: list[tuple[Array, Array]] = []  # T' and X of each stack
        squares, done = np.zeros_like(root), 0
        for stack in clusters.stacks():
            influence, fixed, errors = _adjusted(stack, root)
            self.parts.append((influence, fixed))
            squares += errors.T @ errors
            done += len(errors)
            self.progress("adjusting clusters", done, clusters.count)
        self._vcov = (root @ squares @ root.T)[None]

    @property
    def vcov(self) -> Array:
        return self._vcov

    def df(self, contrasts: Array) -> Array:
        out, rows = super().df(contrasts), contrasts.reshape(contrasts.shape[-2:]) @ self.root[0]
        for at, row in enumerate(rows if self.with_df else ()):
            out[0, at] = self._wishart_df(row[None] / np.linalg.norm(row))
            self.progress("robust df", at + 1, len(rows))
        return out

    def _reference(self, unit: Array) -> tuple[Array, Array]:
        if not self.with_df:
            return super()._reference(unit)
        wishart = self._wishart_df(unit[0] @ self.root[0])
        df = np.array([wishart - unit.shape[1] + 1])
        df[df <= 0] = np.nan
        return df / wishart, df

    def _wishart_df(self, contrasts: Array) -> float:
        """The df of the Wishart matrix that varies as much as the robust covariance of q orthonormal contrasts.

        With Pᵢⱼ = δᵢⱼTᵢTᵢ' − (TᵢXᵢ)(TⱼXⱼ)' scaled to ΣPᵢᵢ = I, they are q(q + 1) / Σᵢⱼ (tr(Pᵢⱼ²) + (tr Pᵢⱼ)²).
        """
        images = [((influence @ contrasts.T).mT, fixed) for influence, fixed in self.parts]
        own = np.concatenate([image @ image.mT for image, _ in images])
        shared = np.concatenate([image @ fixed for image, fixed in images])
        overlap = shared @ shared.mT
        values, basis = np.linalg.eigh((own - overlap).sum(axis=0))
        if values[0] < _LEAST_SEEN:
            return np.nan
        scaling = (basis / np.sqrt(values)).T
        diagonal, overlap = (scaling @ matrix @ scaling.T for matrix in (own - overlap, overlap))
        total = _spread(diagonal) - _spread(overlap) + _spread_of_pairs(scaling @ shared)
        return len(contrasts) * (len(contrasts) + 1) / total


def _spread(matrices: Array) -> float:
    """Σ tr(M²) + (tr M)² over matrices (..., q, q)."""
    return float((matrices * matrices.mT).sum() + (np.trace(matrices, axis1=-2, axis2=-1) ** 2).sum())


def _spread_of_pairs(factors: Array) -> float:
    """The same over all UᵢUⱼ' for U (m, q, p), summed over the clusters first where that is cheaper."""
    m, q, p = factors.shape
    if p < m:
        flat = factors.reshape(m, q * p)
        moments = ((factors[:, s].T @ flat).reshape(p, q, p) for s in range(q))
        return float(sum((part * (part + part.transpose(2, 1, 0))).sum() for part in moments))
    step = max(1, _PAIR_ENTRIES // (m * q * q))
    return sum(_spread(factors[at : at + step, None] @ factors.mT) for at in range(0, m, step))
