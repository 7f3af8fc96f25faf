"""The pattern of a sparse remainder, and the size of its Cholesky factor."""

import numpy as np
from scipy import sparse
lazy from scipy.sparse.csgraph import minimum_spanning_tree

from lmmcli.arrays import Array
from lmmcli.pls.products import Gram


class LevelGraph:
    """Which of the remainder's levels meet: in a row, or in a level of the eliminated tier."""

    def __init__(self, gram: Gram, tier: int | None, rest: list[int]) -> None:
        self.columns = gram.restricted(rest)
        sizes = [m for _, m in self.columns.shapes]
        starts = dict(zip(rest, np.cumsum([0, *sizes]), strict=False))
        self.order = sum(sizes)
        direct = [(p.first + starts[f], p.second + starts[g]) for (f, g), p in gram.pairs.items() if {f, g} <= {*rest}]
        direct += [(second, first) for first, second in direct] + [(np.arange(self.order), np.arange(self.order))]
        self.direct = _incidence(direct, (self.order, self.order))
        self.through = None
        if tier is not None and rest:
            links = [(gram.between(tier, g).first, gram.between(tier, g).second + starts[g]) for g in rest]
            self.through = _incidence(links, (gram.columns.shapes[tier][1], self.order))

    def _neighbours(self, levels: slice) -> sparse.csr_array:
        if self.through is None:
            return self.direct[levels]
        return self.direct[levels] + self.through[:, levels].T.tocsr() @ self.through

    def density(self) -> float:
        """The share of nonzero entries, from a few rows."""
        rows = self._neighbours(slice(None, None, max(1, self.order // 40)))
        return rows.nnz / max(1, rows.shape[0] * self.order)

    def pattern(self) -> sparse.csr_array:
        """The symmetric pattern over all columns, with whole blocks and sorted indices."""
        columns = self.columns
        graph = self._neighbours(slice(None))
        if any(k > 1 for k, _ in columns.shapes):
            starts = np.cumsum([0, *(m for _, m in columns.shapes)])
            level = np.concatenate([np.tile(np.arange(m) + starts[f], k) for f, (k, m) in enumerate(columns.shapes)])
            graph = graph[level][:, level]
        edge = sparse.csr_array(np.ones((columns.dense, columns.size), bool))
        pattern = sparse.vstack([sparse.hstack([graph, edge[:, : graph.shape[0]].T.tocsr()], "csr"), edge], "csr")
        pattern.sort_indices()
        return pattern


def _incidence(entries: list[tuple[Array, Array]], shape: tuple[int, int]) -> sparse.csr_array:
    rows, columns = (np.concatenate(side).astype(np.int32) for side in zip(*entries, strict=True))
    return sparse.csr_array((np.ones(len(rows), bool), (rows, columns)), shape=shape)


def column_counts(rows: Array, columns: Array, order: int) -> tuple[Array, Array]:
    """The entries in each column of L, and the elimination tree, for a postordered matrix with rows > columns.

    Row i of L is the union of the tree's paths from the row's entries up to i. Each entry adds one at its node, each
    pair of successive entries takes one from their common ancestor, and a column's count is its subtree's sum.
    """
    lower = sparse.csr_array((rows + 1.0, (rows, columns)), shape=(order, order))
    lower.sort_indices()
    parent = _tree(minimum_spanning_tree(lower).tocoo(), order)
    depth, first = [0] * (order + 1), list(range(order + 1))
    for node, above in enumerate(parent):
        first[above] = min(first[above], first[node])
    for node in range(order - 1, -1, -1):
        depth[node] = depth[parent[node]] + 1
    parents, lengths = np.array(parent), np.diff(lower.indptr)
    entries, last = lower.indices, lower.indptr[1:][lengths > 0] - 1
    follows = np.delete(np.arange(len(entries)), last)
    common = parents[_range_argmin(np.array(depth[:order]), entries[follows], entries[follows + 1])]
    change = np.bincount(entries, minlength=order + 1) - np.bincount(common, minlength=order + 1)
    change[:order] -= lengths > 0
    sums = np.concatenate([[0], np.cumsum(change[:order])])
    return sums[1:] - sums[first[:order]] + 1, parents


def _tree(edges: sparse.coo_array, order: int) -> list[int]:
    """The elimination tree, from the spanning forest whose edges weigh as their later node. Roots point to `order`."""
    later, earlier = np.maximum(edges.row, edges.col), np.minimum(edges.row, edges.col)
    turn = np.argsort(later, kind="stable")
    parent, top = [order] * order, list(range(order))
    for node, other in zip(later[turn].tolist(), earlier[turn].tolist(), strict=True):
        while top[other] != other:
            top[other], other = node, top[other]
        parent[other] = top[other] = node
    return parent


def _range_argmin(values: Array, starts: Array, ends: Array) -> Array:
    """The position of a least value in each range [start, end)."""
    size = len(values)
    table = [values * size + np.arange(size)]
    while (width := 2 ** (len(table) - 1)) * 2 <= size:
        table.append(np.minimum(table[-1], np.roll(table[-1], -width)))
    level = np.frexp(ends - starts)[1] - 1
    stacked = np.stack(table)
    return np.minimum(stacked[level, starts], stacked[level, ends - (1 << level)]) % size
