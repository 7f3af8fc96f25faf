"""The Schur update Σᵢ Bᵢ'KᵢBᵢ and its adjoint, pair by pair of a level's neighbours.

The update is linear in the entries of K, so it is a sparse matrix that is built once.
"""

import numpy as np
from scipy import sparse

from lmmcli.arrays import Array
from lmmcli.pls.blocks import flip, mul, run_starts
from lmmcli.pls.costs import PIECE_PAIRS, STORED_PAIRS, pair_counts
from lmmcli.pls.storage import Storage


class PairSums:
    def __init__(self, link: sparse.csr_array, k: int, levels: Array, storage: Storage) -> None:
        self.link, self.k, self.storage, self.halves = link, k, storage, np.tril_indices(k)
        self.degrees = np.diff(link.indptr[: link.shape[0] // k + 1])
        levels = levels[self.degrees[levels] > 0]
        levels = levels[np.argsort(self.degrees[levels], kind="stable")]
        work = np.cumsum(pair_counts(self.degrees[levels], k))
        stored = np.searchsorted(work, STORED_PAIRS, side="right")
        self.stored, self.operator = levels[:stored], self._operator(levels[:stored])
        cuts = run_starts(work[stored:] // PIECE_PAIRS)[1:]
        self.unstored = np.split(levels[stored:], cuts) if stored < len(levels) else []

    def _operator(self, levels: Array) -> sparse.csc_array:
        """The map from the lower triangles of K, for levels in order of degree, to the remainder's data."""
        degrees, halves = self.degrees[levels], len(self.halves[0])
        starts = np.concatenate([[0], np.cumsum(np.repeat(pair_counts(degrees, 1), halves))])
        index_type = np.int32 if max(self.storage.size, starts[-1]) < 2**31 else np.int64
        positions, products = np.empty(starts[-1], index_type), np.empty(starts[-1])
        by_row = self.link.data.reshape(self.k, -1)
        runs = run_starts(degrees)
        for first, last in zip(runs, [*runs[1:], len(levels)], strict=False):
            entries = self.link.indptr[levels[first:last], None] + np.arange(degrees[first])
            neighbours, values = self.link.indices[entries].astype(index_type), by_row[:, entries]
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

    def update(self, root: Array) -> Array:
        """The negated update as new data, given K = root'root."""
        weights = -mul(flip(root), root)[0][self.halves].T
        data = self.operator @ weights[self.stored].ravel()
        for levels in self.unstored:
            operator = self._operator(levels)
            np.add.at(data, operator.indices, operator.data * weights[levels].ravel().repeat(np.diff(operator.indptr)))
        return data

    def sandwich(self, data: Array, out: Array) -> None:
        """Add BᵢTBᵢ', up to a transposition, to out (k, k, m); T is the data's lower triangle."""
        a, b = self.halves
        for levels in (self.stored, *self.unstored):
            operator = self.operator if levels is self.stored else self._operator(levels)
            out[a, b, levels[:, None]] += (operator.T @ data).reshape(len(levels), len(a))


def _triangle(order: int) -> tuple[Array, Array]:
    """The entries of a lower triangle, by rows: how many each row has, and their columns."""
    lengths = np.arange(1, order + 1)
    return lengths, np.arange(lengths.sum()) - (np.cumsum(lengths) - lengths).repeat(lengths)
