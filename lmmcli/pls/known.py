"""A known covariance K among a factor's levels.

With K = FF', the effects are F times independent ones, so the engine fits the factor ZF. F is chosen to keep Z'WZ
diagonal where that is possible, and the factor is then eliminated like any other.
"""

from dataclasses import dataclass, replace

import numpy as np
lazy from scipy import sparse

from lmmcli.arrays import Array
from lmmcli.pls.blocks import flip
from lmmcli.pls.elimination import Elimination
from lmmcli.pls.products import Columns, Gram, Pairs, Responses

_ROUNDING = 1e-6  # how far below zero an eigenvalue may lie, relative to the largest: files keep few digits


class IndefiniteError(ValueError):
    pass


@dataclass(frozen=True)
class LevelBasis:
    loadings: Array  # F: (levels, rank); the levels that have rows come first
    unexplained: Array  # (levels,) the variance that the levels with rows leave open


def level_basis(matrix: Array, counts: Array) -> LevelBasis:
    """Decompose K, whose first levels have the given total weights. The matrix is overwritten."""
    m, root = len(counts), np.sqrt(counts)
    scaled = matrix[:m, :m]
    scaled *= root
    scaled *= root[:, None]
    values, vectors = np.linalg.eigh(scaled)
    if values[0] < -_ROUNDING * values[-1] or values[-1] <= 0:
        raise IndefiniteError
    start = np.searchsorted(values, 1e-13 * m * values[-1])
    values, vectors = values[start:], vectors[:, start:]
    loadings = np.empty((len(matrix), len(values)))
    np.multiply(vectors, np.sqrt(values), out=loadings[:m])
    loadings[:m] /= root[:, None]
    loadings[m:] = (matrix[m:, :m] * root) @ vectors / np.sqrt(values)
    unexplained = np.append(np.zeros(m), matrix.diagonal()[m:] - np.vecdot(loadings[m:], loadings[m:]))
    if len(matrix) > m:
        scaled /= root
        scaled /= root[:, None]
        matrix[np.diag_indices_from(matrix)] += _ROUNDING * np.abs(matrix).sum(axis=1).max()
        try:
            np.linalg.cholesky(matrix)
        except np.linalg.LinAlgError:
            raise IndefiniteError from None
    return LevelBasis(loadings, np.maximum(unexplained, 0))


def changed_columns(columns: Columns, bases: dict[int, LevelBasis]) -> Columns:
    shapes = ((k, bases[f].loadings.shape[1] if f in bases else m) for f, (k, m) in enumerate(columns.shapes))
    return replace(columns, shapes=tuple(shapes))


def change_vectors(vectors: Array, columns: Columns, bases: dict[int, LevelBasis]) -> Array:
    """F' times vectors (..., N) of cross-products."""
    parts = [columns.view(vectors, f) for f in range(len(columns.shapes))]
    for f, basis in bases.items():
        parts[f] = parts[f] @ basis.loadings[: columns.shapes[f][1]]
    flat = [part.reshape(*vectors.shape[:-1], -1) for part in parts]
    return np.concatenate([*flat, vectors[..., columns.starts[-1] :]], axis=-1)


def change_responses(responses: Responses, columns: Columns, bases: dict[int, LevelBasis]) -> Responses:
    return Responses(change_vectors(responses.cross, columns, bases), responses.squares) if bases else responses


def change_gram(gram: Gram, f: int, basis: LevelBasis) -> Gram:
    """The cross-products with ZF in place of factor f. A single set of weights must be the one that F was made for."""
    k, m = gram.columns.shapes[f]
    loadings = basis.loadings[:m]
    rank, pairs = loadings.shape[1], {key: value for key, value in gram.pairs.items() if f not in key}

    def times_loadings(links: Pairs, levels: int) -> Array:
        """(S, k, k', rank, levels of the other block)."""
        out = np.empty((*links.values.shape[:3], rank, levels))
        for at in np.ndindex(out.shape[:3]):
            out[at] = (sparse.csr_array((links.values[at], (links.second, links.first)), (levels, m)) @ loadings).T
        return out

    for g, (_, levels) in enumerate(gram.columns.shapes):
        if g != f:
            values = times_loadings(gram.between(f, g), levels)
            pairs[f, g] = Pairs(*np.divmod(np.arange(rank * levels), levels), values.reshape(*values.shape[:3], -1))
    if k == 1 and len(gram.count) == 1 and (f, f) not in gram.pairs:
        own = np.einsum("m,mr,mr->r", gram.own[f][0, 0, 0], loadings, loadings).reshape(1, 1, 1, rank)
    else:
        full = times_loadings(Pairs(np.arange(m), np.arange(m), gram.own[f]), m) @ loadings
        if (f, f) in gram.pairs:
            below = times_loadings(gram.pairs[f, f], m) @ loadings
            full += below + flip(below).mT
        first, second = np.tril_indices(rank, -1)
        own, pairs[f, f] = full.diagonal(0, 3, 4).copy(), Pairs(first, second, full[..., first, second])
    return replace(
        gram,
        columns=changed_columns(gram.columns, {f: basis}),
        own=(*gram.own[:f], own, *gram.own[f + 1 :]),
        pairs=pairs,
        border=(*gram.border[:f], gram.border[f] @ loadings, *gram.border[f + 1 :]),
    )


def level_blocks(elimination: Elimination, f: int, basis: LevelBasis, fixed_root: Array) -> tuple[Array, Array]:
    """The diagonal blocks (k, k, levels) of FQF', given β and with β's uncertainty."""
    columns, loadings = elimination.system.columns, basis.loadings
    k = columns.shapes[f][0]
    given = np.empty((k, k, len(loadings)))
    for start in range(0, len(loadings), step := max(1, 200_000 // columns.size)):
        rows = loadings[start : start + step]
        for a in range(k):
            vectors = np.zeros((1, len(rows), columns.size))
            columns.view(vectors, f)[0, :, a] = rows
            solution = columns.view(elimination.solve(vectors, given_beta=True)[0][0], f)
            given[a, :, start : start + step] = np.vecdot(solution, rows[:, None]).T
    root = columns.view(fixed_root, f) @ loadings.T
    return given, given + np.einsum("pam,pbm->abm", root, root)
