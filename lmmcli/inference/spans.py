"""How the columns of X depend on each other, and on those of other codings.

A column's coordinates are its coefficients on the columns of X that the fit kept.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.assemble import accumulate, slices
from lmmcli.design.frame import Frame
from lmmcli.design.matrix import Matrix, TermColumns
from lmmcli.design.rank import sweep
from lmmcli.design.survey import learn_encoding
from lmmcli.design.totals import Totals
from lmmcli.model.prepare import Problem

_ROUNDING = 1e-9


def _unweighted(problem: Problem) -> Iterator[Frame]:
    return (replace(frame, weights=None, offset=None, y=None) for frame, _ in problem.data.frames())


def unweighted_moments(problem: Problem) -> Array:
    """X'X in the engine's basis."""
    design = problem.model.design
    if not design.encoding.weights:
        return problem.model.fixed_moments()
    return accumulate(design.fixed_part(), np.zeros((0, design.columns.p)), _unweighted(problem))[0].fixed()[0]


def user_coordinates(problem: Problem) -> Array:
    """Of all the formula's columns, dropped ones too: (p, columns)."""
    design = problem.model.design.fixed_part()
    out, dropped = np.eye(len(design.kept))[design.kept], ~design.kept
    if not (count := int(dropped.sum())):
        return out

    def as_responses(frame: Frame) -> Frame:
        y = design.encoding.fixed.dense(frame)[dropped]
        if frame.sets is not None:
            totals = Totals(frame)
            y[:, totals.first] = totals.sum(y)
        return replace(frame, y=y)

    frames = (as_responses(piece) for whole in _unweighted(problem) for piece in slices(design, whole, len(dropped)))
    gram, responses = accumulate(design, np.zeros((count, design.columns.p)), frames)
    moments = gram.fixed()[0]
    found = sweep(moments).regress(responses.cross)[0]
    found[found**2 * moments.diagonal() <= 1e-26 * responses.squares[:, None]] = 0
    out[:, dropped] = product(design.to_user(np.eye(len(moments))).T, found.T)
    return out


def product(left: Array, right: Array) -> Array:
    """left @ right, with exact zeros where only rounding is left."""
    out = left @ right
    return np.where(np.abs(out) > _ROUNDING * (np.abs(left) @ np.abs(right)), out, 0)


def independent(columns: Array) -> Array:
    """Which columns do not depend on earlier ones."""
    sizes = np.abs(columns).max(axis=1, keepdims=True, initial=0)
    scaled = columns / np.where(sizes > 0, sizes, 1)
    return sweep(scaled.T @ scaled).sound


@dataclass(frozen=True)
class Standard:
    """The fixed terms in the coding that fixes their hypotheses: treatment contrasts, and levels in their own order."""

    matrix: Matrix
    columns: Array  # (p, its columns): their coordinates
    indicators: Array | None  # (p, ·): those of a column for every cell of every term, if the model spans them


def standard_coding(problem: Problem, with_indicators: bool) -> Standard:
    spec, data, own = problem.model.spec, problem.data, problem.model.design.encoding
    coordinates, recoded = user_coordinates(problem), bool(spec.reference or spec.contrast)
    if not (recoded or with_indicators):
        return Standard(own.fixed, coordinates, None)
    plain = own
    if recoded:
        defaults = replace(spec, reference={}, contrast={})
        plain = learn_encoding(own.formula, defaults, data.needs, data.census, data.passes)
    cells = Matrix(tuple(map(_every_cell, plain.fixed.terms)))
    frame = _telling_rows(cells)
    codes = {
        label: np.array([*map(own.codings[label].position, plain.codings[label].levels)])[levels]
        for label, levels in frame.codes.items()
    }
    basis = own.fixed.dense(replace(frame, codes=codes))
    solver = sweep(basis @ basis.T)

    def coordinates_of(matrix: Matrix) -> Array | None:
        columns = matrix.dense(frame)
        mixing = solver.regress(columns @ basis.T)[0]
        mixing += solver.regress((columns - mixing @ basis) @ basis.T)[0]
        mixing[np.abs(mixing) < 1e-11] = 0
        return product(coordinates, mixing.T) if np.allclose(mixing @ basis, columns, atol=1e-6) else None

    columns = coordinates_of(plain.fixed) if recoded else None
    if columns is None:  # no recoding, or a formula whose span changes with it
        return Standard(own.fixed, coordinates, coordinates_of(cells))
    return Standard(plain.fixed, columns, coordinates_of(cells))


def _every_cell(term: TermColumns) -> TermColumns:
    return TermColumns(term.label, tuple(replace(piece, reduced=False) for piece in term.pieces))


def _telling_rows(cells: Matrix) -> Frame:
    """Artificial rows, one for each column, on which columns have only the relations that hold on any data.

    A row has its column's levels and the first level of other factors; its covariates are one, and the others zero.
    """
    pieces = {piece.label: piece for term in cells.terms for piece in term.pieces}
    codes = {label: np.zeros(cells.width, np.intp) for label, piece in pieces.items() if piece.coding}
    values = {label: np.zeros((piece.width, cells.width)) for label, piece in pieces.items() if not piece.coding}
    for at, term in enumerate(cells.terms):
        rows = np.flatnonzero(cells.owners == at)
        rest = np.arange(term.width)
        for piece in term.pieces:
            rest, index = np.divmod(rest, piece.width)
            if piece.coding:
                codes[piece.label][rows] = index
            else:
                values[piece.label][index, rows] = 1
    return Frame(cells.width, values, codes, {})
