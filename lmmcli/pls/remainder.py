"""The columns that structure cannot eliminate: crossed factors, and X."""

from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls.blocks import identity
from lmmcli.pls.storage import Storage

# A level's columns are turned to Λ's singular vectors and penalized by 1/s², which is Λ'SΛ + I up to a diagonal scaling
# and saves every scaling pass. A zero s² is raised to this share of a level's sampling variance, so that the gradient
# off the boundary can be read from the inverse; the criterion takes the raise back to first order.
_LEAST_VARIANCE = 1e-8


def block_positions(storage: Storage) -> list[Array]:
    """For each random block, where its diagonal blocks (k, k, m) lie in the data."""
    positions = []
    for f in range(storage.columns.factors):
        index = storage.columns.index(f, np.arange(storage.columns.shapes[f][1]))
        positions.append(storage.locate(np.maximum(index[:, None], index), np.minimum(index[:, None], index)))
    return positions


class Remainder:
    """The factored Schur complement S, with the penalty of its random blocks."""

    def __init__(self, storage: Storage, positions: list[Array], data: Array, lambdas: list[Array]) -> None:
        self.storage, self.columns, self.positions = storage, storage.columns, positions
        diagonals = [position.diagonal().T for position in positions]
        self.information = [np.abs(data[:, diagonal].mean(axis=(1, 2))).astype(float) for diagonal in diagonals]
        self.bases: dict[int, Array] = {}
        self.variances: list[Array] = []  # (R, k)
        self.raised: list[Array] = []  # (R, k, k): what the floor adds to Σ
        for f, factor in enumerate(lambdas):
            if (k := factor.shape[1]) == 1:
                exact = (factor**2).sum(axis=2)
            else:
                self.bases[f], singular, _ = np.linalg.svd(factor)
                exact = np.pad(singular**2, ((0, 0), (0, k - singular.shape[1])))
            self.variances.append(np.maximum(exact, _LEAST_VARIANCE / self.information[f][:, None]))
            self.raised.append(self._unturned(f, (self.variances[f] - exact)[:, None] * np.eye(k)))
        if self.bases:
            storage.rotate(data, self.bases)
        scaling = np.zeros(len(data))
        for diagonal, variance in zip(diagonals, self.variances, strict=True):
            data[:, diagonal] += 1 / variance[..., None]
            scaling += diagonal.shape[1] * np.log(variance).sum(axis=1)
        self.cholesky = storage.factor(data)
        self.log_det = self.cholesky.log_det + scaling

    def _unturned(self, f: int, matrix: Array) -> Array:
        return self.bases[f] @ matrix @ self.bases[f].mT if f in self.bases else matrix

    def _turn(self, vectors: Array, back: bool) -> Array:
        """Turn vectors (R, J, c) to the singular bases, or back, in place."""
        for f, basis in self.bases.items():
            part = self.columns.view(vectors, f)
            part[:] = (basis if back else basis.mT)[:, None] @ part
        return vectors

    @cached_property
    def _fixed(self) -> tuple[Array, Array]:
        return self.cholesky.trailing(self.columns.p)

    @property
    def fixed_log_det(self) -> Array:
        """log|R_X|²."""
        return self._fixed[1]

    def fixed_covariance(self) -> Array:
        """(R_X'R_X)⁻¹: (R, p, p)."""
        root = self._fixed[0][..., self.columns.q :]
        return root.mT @ root

    def _solve(self, turned: Array, given_beta: bool) -> Array:
        solution = self.cholesky.solve(turned)
        if given_beta:
            solution -= (turned @ self._fixed[0].mT) @ self._fixed[0]
        return solution

    def _penalized(self, turned: Array) -> Array:
        """Σ⁻¹ on the random blocks, and zero on X."""
        out = np.zeros_like(turned)
        for f, variance in enumerate(self.variances):
            np.divide(self.columns.view(turned, f), variance[:, None, :, None], out=self.columns.view(out, f))
        return out

    def solve(self, vectors: Array, given_beta: bool) -> tuple[Array, Array]:
        """Q·vectors, and the scores: what the solution leaves of the vectors. Vectors (R, J, c) are overwritten."""
        solution = self._solve(self._turn(vectors, back=False), given_beta)
        scores = self._penalized(solution)
        return self._turn(solution, back=True), self._turn(scores, back=True)

    def project(self, vectors: Array, given_beta: bool) -> Array:
        """H·vectors. Vectors (R, J, c) are overwritten."""
        turned = self._turn(vectors, back=False)
        return self._turn(self._penalized(turned - self._solve(self._penalized(turned), given_beta)), back=True)

    def invert(self, given_beta: bool) -> tuple[Array, list[Array]]:
        """Q on the pattern, as data, and Σᵢ Hᵢᵢ (R, k, k) for each random block."""
        data = self.cholesky.inverse(self._fixed[0] if given_beta else None)
        sums = []
        for f, (position, variance) in enumerate(zip(self.positions, self.variances, strict=True)):
            shrinkage = identity(len(position)) - data[:, position] / variance[:, None, :, None]
            sums.append(self._unturned(f, shrinkage.sum(axis=3) / variance[:, :, None]))
        if self.bases:
            self.storage.rotate(data, {f: basis.mT for f, basis in self.bases.items()})
        return data, sums
