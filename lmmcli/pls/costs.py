"""Rough prices of the engine's operations, in seconds. They choose among exact methods and never alter a result."""

from dataclasses import dataclass

import numpy as np

from lmmcli.arrays import Array

FLOP = 1.5e-11  # in a large BLAS call
ENTRY = 1.5e-9  # one pass of an array operation over one number
PAIR = 2.2e-8  # one entry of the stored Schur operator, both ways, with its share of the set-up
AXPY = 1.2e-9  # a sparse entry times one entry of a dense row, both ways
SUPERNODE = 6e-5  # the interpreter's time for one supernode of the selected inverse
SCIPY_IMPORT = 0.2

STORED_PAIRS = 40_000_000  # entries of the Schur operator that are kept; the rest are rebuilt for each use
PIECE_PAIRS = 2_000_000
PANEL_ENTRIES = 4_000_000


def pair_counts(degrees: Array, k: int) -> Array:
    """The entries of the Schur operator for levels with k columns and so many neighbouring columns."""
    return degrees.astype(np.int64) * (degrees + 1) // 2 * (k * (k + 1) // 2)


@dataclass(frozen=True)
class Split:
    """How the Schur update into a dense remainder is shared between panels and pairs."""

    head: Array  # the columns that go in panels
    heavy: Array  # (m,) the levels that go in panels whole
    pairs: float
    seconds: float


def split_link(degrees: Array, popularity: Array, k: int) -> Split:
    """From each level's number of columns, and each column's number of levels."""
    order, popular_first = len(popularity), np.argsort(-popularity, kind="stable")
    tails = 1 - np.cumsum([0, *popularity[popular_first]]) / max(1, popularity.sum())
    sizes = np.flatnonzero(counts := np.bincount(degrees))
    whole, splits = k * order * (2 * order * FLOP + 4 * ENTRY), []
    for width in np.unique(np.geomspace(1, max(2, order), 30).astype(int) - 1):
        pairs = (sizes * tails[width] + 1) * sizes * tails[width] * (k * (k + 1) / 4)
        each = pairs * PAIR + k * width * (2 * width * FLOP + 5 * ENTRY + sizes * tails[width] * AXPY)
        seconds = counts[sizes] @ np.minimum(each, whole) + order * width * 10 * ENTRY
        light = each <= whole
        splits.append((seconds, width, sizes[light].max(initial=-1), counts[sizes[light]] @ pairs[light]))
    seconds, width, most, stored = min(splits)
    return Split(np.sort(popular_first[:width]), degrees > most, stored, seconds)


def dense_seconds(order: int) -> float:
    """Factoring and inverting a full matrix."""
    return order**3 * FLOP + 4 * order**2 * ENTRY
