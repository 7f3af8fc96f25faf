"""Rough prices of the engine's operations, in seconds. They choose among exact methods and never alter a result."""

import numpy as np

from lmmcli.arrays import Array

FLOP = 1.5e-11  # in a large BLAS call
ENTRY = 1.5e-9  # one pass of an array operation over one number
PAIR = 1e-8  # one entry of the stored Schur operator, both ways, with its share of the set-up
SUPERNODE = 6e-5  # the interpreter's time for one supernode of the selected inverse
SCIPY_IMPORT = 0.2

STORED_PAIRS = 40_000_000  # entries of the Schur operator that are kept; the rest are rebuilt for each use
PIECE_PAIRS = 2_000_000
PANEL_ENTRIES = 4_000_000


def pair_counts(degrees: Array, k: int) -> Array:
    """The entries of the Schur operator for levels with k columns and so many neighbouring columns."""
    return degrees.astype(np.int64) * (degrees + 1) // 2 * (k * (k + 1) // 2)


def panel_seconds(k: int, order: int) -> float:
    """One level in a dense panel, both ways."""
    return k * order * (2 * order * FLOP + 5 * ENTRY)


def heavy_levels(degrees: Array, k: int, order: int) -> Array:
    return pair_counts(degrees, k) * PAIR > panel_seconds(k, order)


def dense_seconds(order: int) -> float:
    """Factoring and inverting a full matrix."""
    return order**3 * FLOP + 4 * order**2 * ENTRY
