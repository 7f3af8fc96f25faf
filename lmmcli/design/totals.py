"""Rows of which only the totals over sets were observed."""

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.encoding import Encoding
from lmmcli.design.frame import Frame
from lmmcli.errors import LmmError
from lmmcli.pls.accumulate import Entries, Rows
from lmmcli.pls.blocks import sum_by
from lmmcli.pls.products import Pairs


class Totals:
    """The sums L over one frame's sets."""

    def __init__(self, frame: Frame) -> None:
        assert frame.sets is not None
        _, self.first, self.sets = np.unique(frame.sets, return_index=True, return_inverse=True)

    def sum(self, by_row: Array) -> Array:
        return sum_by(self.sets, by_row, len(self.first))

    def check(self, by_row: Array, rows: Array | range, complaint: str) -> None:
        """Insist that values are the same throughout each set."""
        expected = by_row[..., self.first[self.sets]]
        if (bad := np.nonzero(np.abs(by_row - expected) > 1e-9 * np.abs(expected))[-1]).size:
            raise LmmError(f"Rows {rows[self.first[self.sets[bad[0]]]] + 1} and {rows[bad[0]] + 1} {complaint}")

    def rows(self, units: Rows, weights: Array | None) -> Rows:
        """LZ and LX. A total's variance is the sum of its rows'."""
        blocks = []
        for block in units.blocks:
            merged = Pairs.merge([Pairs(block.spread(self.sets), block.levels, block.values[None, None])])
            blocks.append(Entries(merged.second, merged.values[0, 0], merged.first))
        variances = self.sum(np.ones(len(self.sets)) if weights is None else 1 / weights)
        return Rows(tuple(blocks), self.sum(units.dense), 1 / variances[None])


def check_totals(encoding: Encoding, frame: Frame, rows: Array | range) -> None:
    totals, shared = Totals(frame), f"have the same {encoding.totals_by}"
    if frame.y is not None:
        totals.check(frame.y, rows, f"{shared}, but their totals {encoding.formula.response.label} differ.")
    if encoding.strata and frame.strata is not None:
        totals.check(frame.strata, rows, f"{shared}, so --variance-by {encoding.strata.column} must not part them.")
