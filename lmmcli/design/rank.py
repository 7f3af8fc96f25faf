"""Gram-Schmidt on a matrix of cross-products, for as many digits as it holds."""

from dataclasses import dataclass

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls.blocks import invert_lower

WEAK = 1e-5  # a column with less of its squared norm outside the earlier ones is formed again, as its residual
LOST = 1e-10  # with less than this, the cross-products cannot tell it from a dependent column


@dataclass(frozen=True)
class Sweep:
    residualizer: Array  # unit upper triangular: its columns make each column's residual on the sound earlier ones
    residuals: Array  # their squared norms
    squares: Array  # the columns' own squared norms
    sound: Array  # whether a residual is more than rounding

    @property
    def weak(self) -> Array:
        return self.residuals <= WEAK * self.squares

    @property
    def bound(self) -> Array:
        """What the residuals' squared norms cannot exceed, rounding included."""
        return np.maximum(self.residuals, 0) + 1e-13 * self.squares

    def regress(self, cross: Array) -> tuple[Array, Array]:
        """From responses' cross-products (R, p): their coefficients, and the sums of squares that they explain."""
        projected = cross @ self.residualizer
        orthogonal = projected * np.divide(1, self.residuals, out=np.zeros(len(self.squares)), where=self.sound)
        return orthogonal @ self.residualizer.T, np.vecdot(projected, orthogonal)


def sweep(gram: Array, negligible: Array | float = 0.0, panel: int = 64) -> Sweep:
    """LDL' in the given order, passing over each column whose squared residual is lost in rounding or negligible."""
    size, squares = len(gram), gram.diagonal().astype(float)
    least = np.maximum(LOST * squares, negligible)
    work, residuals = gram.astype(float), np.zeros(size)  # work's upper triangle becomes L'
    for start in range(0, size, panel):
        end = min(start + panel, size)
        work[start:end, start:] -= (work[:start, start:end] * residuals[:start, None]).T @ work[:start, start:]
        for j in range(start, end):
            row = work[j, j:] - (work[start:j, j] * residuals[start:j]) @ work[start:j, j:]
            residuals[j] = row[0]
            work[j, j:] = row / row[0] if row[0] > least[j] else 0
    return Sweep(invert_lower(np.triu(work, 1).T + np.eye(size)).T, residuals, squares, residuals > least)
