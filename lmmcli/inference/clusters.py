"""The rows of each cluster, reduced to as many as it has columns, and stacked with those of like clusters.

Rows are scaled to a residual variance of one, so a cluster's V is I + (ZΛ)(ZΛ)'. Whatever is computed from them is
unchanged by rotating a cluster's rows, and by adding rows of zeros.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.levels import Grouping
from lmmcli.design.totals import Totals
from lmmcli.errors import LmmError
from lmmcli.model.solution import Solution
from lmmcli.pls.accumulate import Rows
from lmmcli.pls.blocks import spans
from lmmcli.resources import size_text

_BATCH_ENTRIES = 2_000_000
_LARGEST_ORDER = 3000  # of a cluster's reduced rows; the time grows with its cube
_KEY = ""  # the clusters' name among the groups, which no grouping factor can have


@dataclass(frozen=True)
class Stack:
    """c clusters of r rows."""

    random: Array  # ZΛ: (c, r, ·)
    fixed: Array  # X: (c, r, p)
    residual: Array  # y − Xβ̂: (c, r)


@dataclass(frozen=True)
class _Block:
    """The entries of one block of [ZΛ X], sorted by cluster."""

    starts: Array  # (clusters + 1,)
    rows: Array  # (e,) within the cluster
    columns: Array  # (e,) the first of k; those of X count back from the end
    values: Array  # (e, k)


class Clusters:
    def __init__(self, solution: Solution) -> None:
        self.solution, self.name = solution, solution.model.spec.robust or ""
        self.p = solution.model.design.columns.p
        rows, residual, cluster = self._read()
        self.sizes = np.bincount(cluster)
        self.count = len(self.sizes)
        if self.count < 2:
            raise LmmError(f"--robust {self.name} has only one cluster in the usable rows; it needs two.")
        self.widths = np.zeros(self.count, np.intp)  # each cluster's columns of Z
        self.blocks = list(self._blocks(rows, residual, cluster))

    def _read(self) -> tuple[Rows, Array, Array]:
        data, design = self.solution.problem.data, self.solution.model.design
        clusters = Grouping(_KEY, (self.name,), False, (data.census.levels[self.name],))
        self._check_memory(32 * data.census.usable * (self.p + 4 * design.columns.factors))
        frame = replace(data, encoding=replace(data.encoding, groupings=(*data.encoding.groupings, clusters))).whole()
        cluster = frame.groups[_KEY].astype(np.intp)
        if frame.sets is not None:
            totals = Totals(frame)
            if (cluster != cluster[totals.first[totals.sets]]).any():
                raise LmmError(f"--robust {self.name} parts rows that share a total of {data.encoding.totals_by}.")
            cluster = cluster[totals.first]
        rows, y = design.observations(frame)
        estimates = self.solution.estimates
        rest = estimates.point.effects[:, design.columns.q :].astype(float)
        return rows, design.residuals(rows, design.residuals(rows, y, estimates.shift), rest)[0], cluster

    def _check_memory(self, needed: float) -> None:
        if needed > self.solution.problem.settings.max_memory:
            raise LmmError(f"--robust {self.name} needs about {size_text(needed)}, more than --max-memory allows.")

    def _blocks(self, rows: Rows, residual: Array, cluster: Array) -> Iterator[_Block]:
        estimates, columns = self.solution.estimates, self.solution.model.design.columns
        scale = np.ones(len(rows)) if rows.weights is None else np.sqrt((1 / estimates.ratios[0]) @ rows.weights)
        place = _places(cluster, self.sizes)

        def block(at: Array, first: Array, values: Array) -> _Block:
            order = np.argsort(cluster[at], kind="stable")
            starts = np.searchsorted(cluster[at[order]], np.arange(self.count + 1))
            return _Block(starts, place[at[order]], first[order], (values * scale[at]).T[order])

        every = np.arange(len(rows))
        for f, entries in enumerate(rows.blocks):
            at = entries.spread(every)
            if f < columns.factors:
                values = estimates.point.lambdas[f][0].T @ entries.values
                yield block(at, self._local_columns(f, entries.levels, cluster[at], len(values)), values)
            else:
                yield block(at, entries.levels + columns.starts[f] - columns.size - 1, entries.values)
        yield block(every, np.full(len(rows), -columns.dense - 1), np.vstack([rows.dense, residual]))

    def _local_columns(self, f: int, levels: Array, cluster: Array, k: int) -> Array:
        """Give each level k further columns of its cluster; return each entry's first."""
        grouping = self.solution.model.groupings[f]
        home = np.zeros(len(grouping), np.intp)
        home[levels] = cluster
        if (home[levels] != cluster).any():
            raise LmmError(
                f"--robust {self.name} needs each level of {grouping.name} to lie within one cluster, but some span "
                f"several levels of {self.name}."
            )
        counts = np.bincount(home, minlength=self.count)
        first = self.widths[home] + k * _places(home, counts)
        self.widths += k * counts
        return first[levels]

    def stacks(self) -> Iterator[Stack]:
        heights, widths = _rounded(self.sizes), _rounded(self.widths)
        orders = np.minimum(self.sizes, self.widths + self.p + 1)
        if orders.max() > _LARGEST_ORDER:
            raise LmmError(
                f"--robust handles up to {_LARGEST_ORDER} random effects and coefficients in a cluster, but one level "
                f"of {self.name} has {self.widths[orders.argmax()] + self.p}."
            )
        shapes = heights * (widths.max() + 1) + widths
        order = np.argsort(shapes, kind="stable")
        for alike in np.split(order, np.flatnonzero(np.diff(shapes[order])) + 1):
            height, width = self.sizes[alike].max(), self.widths[alike].max() + self.p + 1
            self._check_memory(24 * height * width)
            step = max(1, _BATCH_ENTRIES // (height * width))
            for start in range(0, len(alike), step):
                yield self._stack(alike[start : start + step], height, width)

    def _stack(self, members: Array, height: int, width: int) -> Stack:
        matrix = np.zeros((len(members), height, width))
        for block in self.blocks:
            owner, at = spans(block.starts[members], np.diff(block.starts)[members])
            cells = (owner * height + block.rows[at]) * width + block.columns[at] % width
            np.add.at(matrix.ravel(), cells[:, None] + np.arange(block.values.shape[1]), block.values[at])
        if height > width:
            matrix = np.asarray(np.linalg.qr(matrix, mode="r"))
        return Stack(matrix[..., : -self.p - 1], matrix[..., -self.p - 1 : -1], matrix[..., -1])


def _places(owners: Array, counts: Array) -> Array:
    """Each item's number among those of its owner."""
    places = np.empty_like(owners)
    places[np.argsort(owners, kind="stable")] = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
    return places


def _rounded(sizes: Array) -> Array:
    """Classes of sizes within about a fifth of each other."""
    return np.ceil(4 * np.log2(sizes + 1)).astype(np.intp)
