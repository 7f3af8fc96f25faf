"""Variances of predictions where some factors have a known covariance, by level and not in the engine's basis F."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls.accumulate import Rows
from lmmcli.pls.known import LevelBasis
from lmmcli.pls.posterior import PIECE, Posterior, row_variances
from lmmcli.pls.products import Columns


def level_columns(columns: Columns, bases: Mapping[int, LevelBasis]) -> Columns:
    """The layout with every level of each known covariance, whether it has rows or not."""
    shapes = ((k, len(bases[f].loadings) if f in bases else m) for f, (k, m) in enumerate(columns.shapes))
    return replace(columns, shapes=tuple(shapes))


def by_level(vectors: Array, columns: Columns, bases: Mapping[int, LevelBasis]) -> Array:
    """F times vectors (J, N) of effects, which gives them that layout."""
    if not bases:
        return vectors
    parts = [columns.view(vectors, f) for f in range(len(columns.shapes))]
    parts = [part @ bases[f].loadings.T if f in bases else part for f, part in enumerate(parts)]
    flat = [part.reshape(len(part), part.shape[1] * part.shape[2]) for part in parts]
    return np.hstack([*flat, vectors[:, columns.starts[-1] :]])


class LevelPosterior:
    def __init__(self, posterior: Posterior, bases: Mapping[int, LevelBasis]) -> None:
        self.posterior, self.bases = posterior, bases
        self.columns = level_columns(posterior.columns, bases)
        self.fixed_root = by_level(posterior.fixed_root, posterior.columns, bases)

    def variances(self, rows: Rows) -> Array:
        """w'Qw for each row w of [Z X]. What the levels with rows leave unexplained is not part of it."""
        return row_variances(rows, self.columns, self.fixed_root, self.between)

    def between(self, f: int, first: Array, g: int, second: Array) -> Array:
        """The conditional covariance of pairs of levels (k, k', pairs), by solves for each distinct level of f."""
        if f not in self.bases:
            if g not in self.bases:
                return self.posterior.between(f, first, g, second)
            return self.between(g, second, f, first).swapaxes(0, 1)
        columns, (needed, which) = self.posterior.columns, np.unique(first, return_inverse=True)
        out = np.empty((columns.shapes[f][0], columns.shapes[g][0], len(first)))
        for start in range(0, len(needed), step := max(1, PIECE // self.columns.size)):
            loadings = self.bases[f].loadings[needed[start : start + step]]
            at = np.flatnonzero((start <= which) & (which < start + step))
            for a in range(len(out)):
                vectors = np.zeros((1, len(loadings), columns.size))
                columns.view(vectors, f)[0, :, a] = loadings
                solved = columns.view(self.posterior.elimination.solve(vectors, given_beta=True)[0][0], g)
                solved = solved @ self.bases[g].loadings.T if g in self.bases else solved
                out[a][:, at] = solved[which[at] - start, :, second[at]].T
        return out
