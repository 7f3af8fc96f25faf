"""What the two factorizations of the remainder have in common.

A symmetric matrix of order c is held as flat `data` of shape (R, size). Only its lower triangle counts.
"""

from typing import Protocol

from lmmcli.arrays import Array
from lmmcli.pls.products import Columns


class Cholesky(Protocol):
    log_det: Array  # (R,), NaN where the matrix is not positive definite

    def solve(self, vectors: Array) -> Array:
        """Solve for vectors (R, J, c)."""

    def trailing(self, count: int) -> tuple[Array, Array]:
        """What the last `count` columns add: U (R, count, c), adding U'U to the inverse, and to log_det (R,)."""

    def inverse(self, less: Array | None) -> Array:
        """The inverse, wherever the matrix has entries, as data; minus less'less if given."""


class Storage(Protocol):
    name: str
    columns: Columns
    size: int

    def locate(self, rows: Array, columns: Array) -> Array:
        """The positions in data of entries with rows ≥ columns."""

    def holds(self, rows: Array, columns: Array) -> Array:
        """Whether such entries have a position."""

    def rotate(self, data: Array, bases: dict[int, Array]) -> None:
        """Replace the matrix by U'(·)U, where U (R, k, k) acts on each level of a block."""

    def factor(self, data: Array) -> Cholesky:
        """Factor the matrix; data may be overwritten."""
