"""The Schur update Σᵢ Bᵢ'KᵢBᵢ and its adjoint through BLAS, for the part of B that is nearly full.

That part, the head, is some columns of some levels. It is unpacked into dense panels, a few levels at a time.
"""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.linalg import blas

from lmmcli.arrays import Array
from lmmcli.pls.costs import PANEL_ENTRIES
from lmmcli.pls.dense import DenseStorage


class Panels:
    """Covers the products of the head with itself and with the levels' other columns, the tail."""

    def __init__(self, link: sparse.csr_array, k: int, levels: Array, head: Array, storage: DenseStorage) -> None:
        self.k, self.width, self.storage = k, len(head), storage
        tail = np.delete(np.arange(storage.order), head)
        self.pieces = []
        for start in range(0, len(levels), step := max(1, PANEL_ENTRIES // (k * len(head)))):
            some = levels[start : start + step]
            rows = link[(some[:, None] + link.shape[0] // k * np.arange(k)).ravel()]
            self.pieces.append((some, rows[:, head], rows[:, tail]) if len(tail) else (some, rows, None))
        self.corner = storage.locate(head[:, None], head) if len(tail) else None
        self.side = storage.locate(np.maximum(tail[:, None], head), np.minimum(tail[:, None], head))

    def _unpacked(self) -> Iterator[tuple[Array, Array, sparse.csr_array | None]]:
        for levels, head, tail in self.pieces:
            yield levels, head.toarray().reshape(len(levels), self.k, self.width), tail

    def _head(self, data: Array) -> Array:
        """The head's own block, transposed for BLAS; a view if the head is every column."""
        return (data.reshape(self.width, self.width) if self.corner is None else data[self.corner]).T

    def update(self, root: Array, data: Array) -> None:
        """Subtract the update from the data, given K = root'root."""
        corner, side = self._head(data), 0.0
        for levels, panel, tail in self._unpacked():
            own = root[0][..., levels]
            scaled = np.einsum("xai,iac->ixc", own, panel)
            blas.dsyrk(-1.0, scaled.reshape(-1, self.width).T, 1.0, corner, overwrite_c=True)
            if tail is not None:
                side = side + tail.T @ np.einsum("xai,ixc->iac", own, scaled, out=panel).reshape(-1, self.width)
        if self.corner is not None:
            data[self.corner] = corner.T
            data[self.side] -= side

    def sandwich(self, data: Array, out: Array) -> None:
        """Add BᵢTBᵢ', up to a transposition, to out (k, k, m); T is the data's lower triangle."""
        corner, side = self._head(data), data[self.side]
        for levels, panel, tail in self._unpacked():
            product = blas.dtrmm(1.0, corner, panel.reshape(-1, self.width).T).T
            if tail is not None:
                product += tail @ side
            out[..., levels] += np.einsum("iac,ibc->abi", product.reshape(panel.shape), panel)
