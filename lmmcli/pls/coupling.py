"""The sparse link B between the first tier and the remainder: the Schur update Σᵢ Bᵢ'KᵢBᵢ, and its adjoint."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from lmmcli.arrays import Array
from lmmcli.pls.blocks import flat, flip, mul, run_starts
from lmmcli.pls.costs import PANEL_ENTRIES, PIECE_PAIRS, STORED_PAIRS, heavy_levels, pair_counts
from lmmcli.pls.dense import DenseStorage
from lmmcli.pls.products import Gram
from lmmcli.pls.storage import Storage


def link_matrix(gram: Gram, tier: int, rest: list[int]) -> sparse.csr_array:
    """B (k·m, c), with the same sorted pattern in each of a level's k rows."""
    k, m = gram.columns.shapes[tier]
    columns, parts = gram.restricted(rest), []
    for at, g in enumerate(rest):
        pairs = gram.between(tier, g)
        rows = (m * np.arange(k)[:, None] + pairs.first).ravel().astype(np.int32)
        for b in range(columns.shapes[at][0]):
            entries = (pairs.values[0, :, b].ravel(), (rows, np.tile(pairs.second.astype(np.int32), k)))
            parts.append(sparse.csr_array(entries, shape=(k * m, columns.shapes[at][1])))
    return sparse.hstack([*parts, sparse.csr_array((k * m, columns.dense))], format="csr")


class Coupling:
    """Levels with many neighbours go through BLAS as dense panels.

    For the others, the update is linear in the entries of K, so it is a sparse matrix that is built once.
    """

    def __init__(self, matrix: sparse.csr_array, k: int, storage: Storage) -> None:
        self.matrix, self.k, self.storage = matrix, k, storage
        self.m, self.order = matrix.shape[0] // k, matrix.shape[1]
        self.degrees = np.diff(matrix.indptr[: self.m + 1])
        self.halves = np.tril_indices(k)
        heavy = heavy_levels(self.degrees, k, self.order) & isinstance(storage, DenseStorage)
        self.heavy = np.flatnonzero(heavy)
        light = np.flatnonzero(~heavy & (self.degrees > 0))
        light = light[np.argsort(self.degrees[light], kind="stable")]
        work = np.cumsum(pair_counts(self.degrees[light], k))
        stored = np.searchsorted(work, STORED_PAIRS, side="right")
        self.stored = light[:stored], self._operator(light[:stored])
        cuts = run_starts(work[stored:] // PIECE_PAIRS)[1:]
        self.unstored = np.split(light[stored:], cuts) if stored < len(light) else []

    def push(self, vectors: Array) -> Array:
        """B' times the tier's vectors (1, J, k, m): (1, J, c)."""
        return (self.matrix.T @ flat(vectors)[0].T).T[None]

    def pull(self, vectors: Array) -> Array:
        """B times vectors (1, J, c): (1, J, k, m)."""
        return (self.matrix @ vectors[0].T).T.reshape(1, -1, self.k, self.m)

    def _operator(self, levels: Array) -> sparse.csc_array:
        """The map from the lower triangles of K, for levels in order of degree, to the remainder's data."""
        degrees, halves = self.degrees[levels], len(self.halves[0])
        starts = np.concatenate([[0], np.cumsum(np.repeat(pair_counts(degrees, 1), halves))])
        index_type = np.int32 if max(self.storage.size, starts[-1]) < 2**31 else np.int64
        positions, products = np.empty(starts[-1], index_type), np.empty(starts[-1])
        by_row = self.matrix.data.reshape(self.k, -1)
        runs = run_starts(degrees)
        for first, last in zip(runs, [*runs[1:], len(levels)], strict=False):
            entries = self.matrix.indptr[levels[first:last], None] + np.arange(degrees[first])
            neighbours, values = self.matrix.indices[entries].astype(index_type), by_row[:, entries]
            repeats, second = _triangle(degrees[first])
            part, shape = slice(starts[first * halves], starts[last * halves]), (last - first, halves, -1)
            located = self.storage.locate(neighbours.repeat(repeats, axis=1), neighbours.take(second, axis=1))
            positions[part].reshape(shape)[:] = located[:, None]
            left, right = values.repeat(repeats, axis=2), values.take(second, axis=2)
            for half, (a, b) in enumerate(zip(*self.halves, strict=True)):
                target = np.multiply(left[a], right[b], out=products[part].reshape(shape)[:, half])
                if a != b:
                    target += left[b] * right[a]
        size = (self.storage.size, len(levels) * halves)
        return sparse.csc_array((products, positions, starts.astype(index_type)), shape=size)

    def _operators(self) -> Iterator[tuple[Array, sparse.csc_array]]:
        yield self.stored
        for levels in self.unstored:
            yield levels, self._operator(levels)

    def _panels(self) -> Iterator[tuple[Array, Array]]:
        """Heavy levels with their rows of B, as (levels, k, c)."""
        step = max(1, PANEL_ENTRIES // (self.k * self.order))
        for start in range(0, len(self.heavy), step):
            levels = self.heavy[start : start + step]
            rows = (levels[:, None] + self.m * np.arange(self.k)).ravel()
            yield levels, self.matrix[rows].toarray().reshape(len(levels), self.k, self.order)

    def update(self, root: Array) -> Array:
        """−Σᵢ Bᵢ'KᵢBᵢ as data, given K = root'root."""
        weights = -mul(flip(root), root)[0][self.halves].T
        data = self.stored[1] @ weights[self.stored[0]].ravel()
        for levels in self.unstored:
            operator = self._operator(levels)
            scale = weights[levels].ravel().repeat(np.diff(operator.indptr))
            np.add.at(data, operator.indices, operator.data * scale)
        for levels, panel in self._panels():
            from scipy.linalg.blas import dsyrk

            scaled = np.einsum("xai,iac->ixc", root[0][..., levels], panel).reshape(-1, self.order)
            dsyrk(-1.0, scaled.T, 1.0, data.reshape(self.order, self.order).T, overwrite_c=True)
        return data[None]

    def sandwich(self, inverse: Array) -> Array:
        """BᵢQBᵢ' for each level, (1, k, k, m), from Q as data."""
        data, every = inverse[0], np.arange(self.order)
        diagonal = self.storage.locate(every, every)
        kept = data[diagonal]
        data[diagonal] = kept / 2  # the lower triangle is now half of Q
        half = np.zeros((self.k, self.k, self.m))
        a, b = self.halves
        for levels, operator in self._operators():
            half[a, b, levels[:, None]] = (operator.T @ data).reshape(len(levels), len(a))
        for levels, panel in self._panels():
            from scipy.linalg.blas import dtrmm

            product = dtrmm(1.0, data.reshape(self.order, self.order).T, panel.reshape(-1, self.order).T)
            half[..., levels] = np.einsum("iac,ibc->abi", product.T.reshape(panel.shape), panel)
        data[diagonal] = kept
        return (half + half.swapaxes(0, 1))[None]


def _triangle(order: int) -> tuple[Array, Array]:
    """The entries of a lower triangle, by rows: how many each row has, and their columns."""
    lengths = np.arange(1, order + 1)
    return lengths, np.arange(lengths.sum()) - (np.cumsum(lengths) - lengths).repeat(lengths)
