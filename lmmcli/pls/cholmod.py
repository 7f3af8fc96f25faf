"""The remainder as a sparse matrix, factored by CHOLMOD."""

from functools import cached_property

import numpy as np
from scipy import sparse
from sksparse import cholmod

from lmmcli.arrays import Array
from lmmcli.pls.blocks import inverse_root
from lmmcli.pls.products import Columns
from lmmcli.pls.storage import Cholesky
from lmmcli.pls.supernodes import Supernodes
from lmmcli.pls.symbolic import column_counts


class SparseStorage:
    """Data follows the compressed columns of the whole symmetric pattern, which is analysed once."""

    name = "cholmod"

    def __init__(self, columns: Columns, pattern: sparse.csr_array) -> None:
        self.columns, self.order, self.size = columns, columns.size, pattern.nnz
        self.rows, self.starts = pattern.indices.astype(np.int32), pattern.indptr.astype(np.int32)
        self.cols = np.repeat(np.arange(self.order), np.diff(self.starts))
        self.keys = self.cols * self.order + self.rows
        self.lower = np.flatnonzero(self.rows >= self.cols)
        rank = np.argsort(self.analysis.P())
        first, second = rank[self.rows[self.lower]], rank[self.cols[self.lower]]
        self.permuted = np.maximum(first, second), np.minimum(first, second)
        self.supernodes: Supernodes | None = None

    @cached_property
    def analysis(self) -> cholmod.Factor:
        return cholmod.analyze(self.matrix(np.ones(self.size)), mode="supernodal")

    def __reduce__(self) -> tuple[type, tuple[Columns, sparse.csr_array]]:
        """CHOLMOD's objects cannot be pickled, so a worker analyses the pattern again."""
        return SparseStorage, (self.columns, sparse.csr_array(self.matrix(np.ones(self.size, bool)).T))

    def matrix(self, data: Array) -> sparse.csc_matrix:
        return sparse.csc_matrix((data, self.rows, self.starts), shape=(self.order, self.order))

    def counts(self) -> tuple[Array, Array]:
        """The entries in each column of the factor, and the elimination tree."""
        rows, columns = self.permuted
        return column_counts(rows[rows > columns], columns[rows > columns], self.order)

    def locate(self, rows: Array, columns: Array) -> Array:
        return np.searchsorted(self.keys, columns.astype(np.int64) * self.order + rows)

    def holds(self, rows: Array, columns: Array) -> Array:
        return self.keys.take(self.locate(rows, columns), mode="clip") == columns * self.order + rows

    @cached_property
    def _transposed(self) -> Array:
        return self.locate(self.cols, self.rows)

    @cached_property
    def _block_rows(self) -> list[Array]:
        """For each random block, the positions (k, ·) of its rows, a level's k entries side by side."""
        starts, positions = self.columns.starts, []
        for f, (k, m) in enumerate(self.columns.shapes[: self.columns.factors]):
            bounds = starts[f] + m * np.arange(k + 1)
            positions.append(np.stack([np.flatnonzero((a <= self.rows) & (self.rows < a + m)) for a in bounds[:-1]]))
        return positions

    def rotate(self, data: Array, bases: dict[int, Array]) -> None:
        values = data[0]
        values[self._transposed[self.lower]] = values[self.lower]
        for _ in ("rows", "columns"):
            for f, basis in bases.items():
                values[self._block_rows[f]] = basis[0].T @ values[self._block_rows[f]]
            values[:] = values[self._transposed]

    def factor(self, data: Array) -> Cholesky:
        return _Cholmod(self, data[0])


class _Cholmod:
    def __init__(self, storage: SparseStorage, values: Array) -> None:
        self.storage = storage
        try:
            self.factor = storage.analysis.cholesky(storage.matrix(values))
            self.log_det = np.array([self.factor.logdet()])
        except cholmod.CholmodNotPositiveDefiniteError:  # rounding, at absurd variances; the step will be refused
            self.factor = storage.analysis.cholesky(storage.matrix(1.0 * (storage.rows == storage.cols)))
            self.log_det = np.array([np.nan])
        except cholmod.CholmodOutOfMemoryError as error:
            raise MemoryError from error

    def solve(self, vectors: Array) -> Array:
        return np.array(self.factor.solve_A(vectors[0].T).T[None]) if vectors.size else vectors.copy()

    def trailing(self, count: int) -> tuple[Array, Array]:
        start = self.storage.order - count
        rows = self.solve(np.eye(count, self.storage.order, start)[None])
        root, log_det = inverse_root(rows[:, :, start:, None])
        return root[..., 0] @ rows, -log_det[:, 0]

    def inverse(self, less: Array | None) -> Array:
        storage, factor = self.storage, self.factor.copy().L()  # L() gives up the supernodal form
        if storage.supernodes is None:
            storage.supernodes = Supernodes(factor.indptr, factor.indices, *storage.permuted)
        values = storage.supernodes.inverse(factor.data)
        if less is not None:
            rows, columns = storage.rows[storage.lower], storage.cols[storage.lower]
            for vector in less[0]:
                values -= vector[rows] * vector[columns]
        data = np.zeros((1, storage.size))
        data[0, storage.lower] = values
        return data
