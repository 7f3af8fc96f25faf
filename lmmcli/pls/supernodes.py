"""The selected inverse of a sparse Cholesky factor, by Takahashi's recurrence on its supernodes.

A supernode has the columns J, and below them the rows R. With Y = L_RJ L_JJ⁻¹, the inverse Z has Z_RJ = −Z_RR Y and
Z_JJ = (L_JJ L_JJ')⁻¹ − Y'Z_RJ. R lies within the parent's J ∪ R, so Z_RR is cut from the parent's dense front.
"""

import numpy as np
from scipy.linalg import blas, lapack

from lmmcli.arrays import Array
from lmmcli.pls.blocks import spans
from lmmcli.pls.dense import mirror

_WIDE = 100


class Supernodes:
    def __init__(self, starts: Array, indices: Array, rows: Array, columns: Array) -> None:
        """Prepare to find the entries (rows ≥ columns) of the inverse, from the compressed columns of L."""
        order, counts = len(starts) - 1, np.diff(starts)
        below = np.where(counts > 1, indices[np.minimum(starts[:-1] + 1, len(indices) - 1)], order)
        joined = (below[:-1] == np.arange(1, order)) & (counts[:-1] == counts[1:] + 1)
        first = np.flatnonzero(np.concatenate([[True], ~joined]))
        widths, heights = np.diff(first, append=order), counts[first].astype(np.int64)
        node_of = np.append(np.repeat(np.arange(len(first)), widths), -1)
        parents = node_of[below[first + widths - 1]]
        owner, entry = spans(starts[first].astype(np.int64), heights)
        front_rows, front_starts = indices[entry], np.concatenate([[0], np.cumsum(heights)])
        keys = owner * order + front_rows

        def place(nodes: Array, wanted: Array) -> Array:
            return np.searchsorted(keys, nodes * order + wanted) - front_starts[nodes]

        in_parent = place(parents[owner], front_rows)
        offsets = np.concatenate([[0], np.cumsum(widths * heights)])
        nodes = node_of[columns]
        self.wanted = offsets[nodes] + (columns - first[nodes]) * heights[nodes] + place(nodes, rows)
        self.size = int(offsets[-1])
        self.trapezoid = ~np.tri(widths.max(), heights.max(), -1, bool)
        has_children = np.bincount(parents + 1, minlength=len(first) + 1)[1:] > 0
        self.nodes = [
            (node, parent, width, height, start, offset, inner, in_parent[at + width : at + height])
            for node, (parent, width, height, start, offset, inner, at) in enumerate(
                zip(
                    *(
                        a.tolist()
                        for a in (parents, widths, heights, starts[first], offsets, has_children, front_starts)
                    ),
                    strict=False,
                )
            )
        ][::-1]

    def inverse(self, values: Array) -> Array:
        """The wanted entries, from the values of L."""
        panels = np.zeros(self.size)
        fronts: list[tuple[int, Array]] = []
        for node, parent, width, height, start, offset, has_children, relative in self.nodes:
            panel = panels[offset : offset + width * height].reshape(width, height)  # [L_JJ' L_RJ'], then [Z_JJ Z_JR]
            panel[self.trapezoid[:width, :height]] = values[start : start + width * height - width * (width - 1) // 2]
            root = lapack.dtrtri(panel[:, :width].T, lower=1)[0]
            corner = blas.dgemm(1.0, root, root, trans_a=1) if width < _WIDE else _squared(root)
            while fronts and fronts[-1][0] != parent:
                fronts.pop()
            if fronts:
                outer = _submatrix(fronts[-1][1], relative)
                y = blas.dgemm(1.0, panel[:, width:].T, root)
                across = blas.dgemm(-1.0, outer.T, y)
                corner = blas.dgemm(-1.0, y, across, 1.0, corner, trans_a=1, overwrite_c=1)
                panel[:, width:] = across.T
            panel[:, :width] = corner.T
            if has_children:
                front = np.empty((height, height))
                front[:width] = panel
                if fronts:
                    front[width:, :width], front[width:, width:] = across, outer
                fronts.append((node, front))
        return panels[self.wanted]


def _squared(root: Array) -> Array:
    """root'root for a lower triangle, in a sixth of a general product's operations."""
    square = lapack.dlauum(root, lower=1)[0]
    mirror(square[None])
    return square


def _submatrix(front: Array, index: Array) -> Array:
    if 8 * len(index) < len(front):
        return front.ravel().take(index[:, None] * len(front) + index)
    return front.take(index, axis=0).take(index, axis=1)
