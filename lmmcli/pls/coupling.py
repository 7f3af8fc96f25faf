"""The sparse link B between the first tier and the remainder."""

import numpy as np
from scipy import sparse

from lmmcli.arrays import Array
from lmmcli.pls.blocks import flat
from lmmcli.pls.costs import split_link
from lmmcli.pls.dense import DenseStorage
from lmmcli.pls.products import Gram
from lmmcli.pls.schur_pairs import PairSums
from lmmcli.pls.schur_panels import Panels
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
    """Into a dense remainder, popular columns and levels with many neighbours go as panels; the rest goes by pairs."""

    def __init__(self, matrix: sparse.csr_array, k: int, storage: Storage) -> None:
        self.matrix, self.k, self.storage = matrix, k, storage
        self.m, self.order = matrix.shape[0] // k, matrix.shape[1]
        self.degrees = np.diff(matrix.indptr[: self.m + 1])
        self.panels: list[Panels] = []
        light = np.arange(self.m)
        if isinstance(storage, DenseStorage):
            popularity = np.bincount(matrix.indices[: matrix.indptr[self.m]], minlength=self.order)
            split = split_link(self.degrees, popularity, k)
            light, heavy = light[~split.heavy], light[split.heavy]
            for levels, head in ((light, split.head), (heavy, np.arange(self.order))):
                if len(levels) and len(head):
                    self.panels.append(Panels(matrix, k, levels, head, storage))
            if len(split.head):
                kept = np.flatnonzero(~np.isin(np.arange(self.order), split.head)[matrix.indices])
                parts = matrix.data[kept], matrix.indices[kept], np.searchsorted(kept, matrix.indptr)
                matrix = sparse.csr_array(parts, shape=matrix.shape)
        self.pairs = PairSums(matrix, k, light, storage)

    def push(self, vectors: Array) -> Array:
        """B' times the tier's vectors (1, J, k, m): (1, J, c)."""
        return (self.matrix.T @ flat(vectors)[0].T).T[None]

    def pull(self, vectors: Array) -> Array:
        """B times vectors (1, J, c): (1, J, k, m)."""
        return (self.matrix @ vectors[0].T).T.reshape(1, -1, self.k, self.m)

    def update(self, root: Array) -> Array:
        """−Σᵢ Bᵢ'KᵢBᵢ as data, given K = root'root."""
        data = self.pairs.update(root)
        for panels in self.panels:
            panels.update(root, data)
        return data[None]

    def sandwich(self, inverse: Array) -> Array:
        """BᵢQBᵢ' for each level, (1, k, k, m), from Q as data."""
        data, every = inverse[0], np.arange(self.order)
        diagonal = self.storage.locate(every, every)
        kept = data[diagonal]
        data[diagonal] = kept / 2  # the lower triangle is now half of Q
        half = np.zeros((self.k, self.k, self.m))
        self.pairs.sandwich(data, half)
        for panels in self.panels:
            panels.sandwich(data, half)
        data[diagonal] = kept
        return (half + half.swapaxes(0, 1))[None]
