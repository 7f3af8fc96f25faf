"""The remainder as a full matrix."""

import numpy as np
lazy from scipy.linalg import blas, lapack

from lmmcli.arrays import Array
from lmmcli.pls.blocks import inverse_root
from lmmcli.pls.products import Columns
from lmmcli.pls.storage import Cholesky

LAPACK_ORDER = 700  # from here on, LAPACK's triangular routines repay the import of scipy


class DenseStorage:
    name = "dense"

    def __init__(self, columns: Columns) -> None:
        self.columns, self.order, self.size = columns, columns.size, columns.size**2

    def locate(self, rows: Array, columns: Array) -> Array:
        return rows * self.order + columns

    def holds(self, rows: Array, columns: Array) -> Array:
        return np.ones(len(rows), bool)

    def square(self, data: Array) -> Array:
        return data.reshape(len(data), self.order, self.order)

    def rotate(self, data: Array, bases: dict[int, Array]) -> None:
        matrix, starts = self.square(data), self.columns.starts
        mirror(matrix)
        for block, basis in bases.items():
            rows = matrix[:, starts[block] : starts[block + 1]].reshape(len(data), basis.shape[1], -1)
            rows[:] = basis.mT @ rows
            columns = self.columns.view(matrix, block)
            columns[:] = basis.mT[:, None] @ columns

    def factor(self, data: Array) -> Cholesky:
        if self.order >= LAPACK_ORDER and len(data) == 1 and data.dtype == np.float64:
            return _Lapack(self.square(data)[0])
        return _Stacked(self.square(data))


def mirror(matrix: Array, tile: int = 128) -> None:
    """Copy the lower triangle over the upper, in strips that stay in cache."""
    for start in range(0, matrix.shape[1], tile):
        end = start + tile
        corner = matrix[:, start:end, start:end]
        corner[:] = np.tril(corner) + np.tril(corner, -1).mT
        matrix[:, start:end, end:] = matrix[:, end:, start:end].mT


class _Stacked:
    """Small matrices, one for each response, kept as L⁻¹."""

    def __init__(self, matrix: Array) -> None:
        root, log_det = inverse_root(matrix[..., None])
        self.root, self.log_det = root[..., 0], log_det[:, 0]

    def solve(self, vectors: Array) -> Array:
        return (vectors @ self.root.mT) @ self.root

    def trailing(self, count: int) -> tuple[Array, Array]:
        start = self.root.shape[1] - count
        return self.root[:, start:], -2 * np.log(self.root.diagonal(0, 1, 2)[:, start:]).sum(axis=1)

    def inverse(self, less: Array | None) -> Array:
        root = self.root if less is None else self.root[:, : self.root.shape[1] - less.shape[1]]
        return (root.mT @ root).reshape(len(root), -1)


class _Lapack:
    """One large matrix, factored in place. LAPACK sees the transpose, so it works on an upper triangle."""

    def __init__(self, matrix: Array) -> None:
        self.upper, failed = lapack.dpotrf(matrix.T, overwrite_a=True, clean=False)
        self.logs = 2 * np.log(self.upper.diagonal())
        self.log_det = np.array([np.nan if failed else self.logs.sum()])

    def solve(self, vectors: Array) -> Array:
        return lapack.dpotrs(self.upper, vectors[0].T)[0].T[None]

    def trailing(self, count: int) -> tuple[Array, Array]:
        start = len(self.upper) - count
        unit = np.eye(len(self.upper), count, -start, order="F")
        return blas.dtrsm(1.0, self.upper, unit, overwrite_b=True).T[None], self.logs[start:].sum(keepdims=True)

    def inverse(self, less: Array | None) -> Array:
        inverse, _ = lapack.dpotri(self.upper)
        if less is not None and less.size:
            inverse = blas.dsyrk(-1.0, less[0].T, 1.0, inverse, overwrite_c=True)
        return inverse.T.reshape(1, -1)
