"""A model matrix, with the columns, names and order of R's."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from math import prod

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.contrasts import Coding
from lmmcli.design.expressions import degree
from lmmcli.design.frame import Frame
from lmmcli.formula import Terms

INTERCEPT = "(Intercept)"


@dataclass(frozen=True)
class Piece:
    """One variable's part in a term."""

    label: str
    coding: Coding | None  # None for numbers
    reduced: bool
    order: int  # of a polynomial

    @property
    def width(self) -> int:
        return len(self.coding.levels) - self.reduced if self.coding else max(1, self.order)

    def names(self) -> list[str]:
        if self.coding:
            return [self.label + suffix for suffix in self.coding.suffixes(self.reduced)]
        return [f"{self.label}{order}" for order in range(1, self.order + 1)] if self.order > 1 else [self.label]

    def columns(self, frame: Frame) -> Array:
        return self.coding.columns(frame.codes[self.label], self.reduced) if self.coding else frame.values[self.label]


@dataclass(frozen=True)
class TermColumns:
    """The products of a term's pieces, the first varying fastest. The intercept has no pieces."""

    label: str
    pieces: tuple[Piece, ...]

    @cached_property
    def width(self) -> int:
        return prod(piece.width for piece in self.pieces)

    def names(self) -> list[str]:
        return [":".join(reversed(parts)) or INTERCEPT for parts in product(*(p.names() for p in self.pieces[::-1]))]

    def dense(self, frame: Frame) -> Array:
        """(width, n)."""
        out = self.pieces[0].columns(frame) if self.pieces else np.ones((1, frame.size))
        for piece in self.pieces[1:]:
            out = (piece.columns(frame)[:, None] * out).reshape(piece.width * len(out), frame.size)
        return out

    @property
    def single(self) -> bool:
        """Whether a row has at most one nonzero."""
        return all(p.coding.is_indicator(p.reduced) if p.coding else p.width == 1 for p in self.pieces)

    def sparse(self, frame: Frame) -> tuple[Array, Array]:
        """For such a term, each row's column and value."""
        column, value = np.zeros(frame.size, np.intp), np.ones(frame.size)
        for piece in reversed(self.pieces):
            if piece.coding:
                own = frame.codes[piece.label] - piece.reduced
                column = column * piece.width + own.clip(min=0)
                value *= own >= 0
            else:
                value *= frame.values[piece.label][0]
        return column, value


@dataclass(frozen=True)
class Matrix:
    terms: tuple[TermColumns, ...]

    @cached_property
    def width(self) -> int:
        return sum(term.width for term in self.terms)

    @cached_property
    def names(self) -> list[str]:
        return [name for term in self.terms for name in term.names()]

    @cached_property
    def owners(self) -> Array:
        """Each column's term."""
        return np.repeat(np.arange(len(self.terms)), [term.width for term in self.terms])

    def dense(self, frame: Frame) -> Array:
        """(width, n)."""
        return np.concatenate([np.zeros((0, frame.size)), *(term.dense(frame) for term in self.terms)])


def model_matrix(terms: Terms, codings: Mapping[str, Coding]) -> Matrix:
    """Without an intercept, the first factor gets a column for each level."""
    out = [TermColumns(INTERCEPT, ())] if terms.intercept else []
    spans_constant = terms.intercept
    for term in terms.terms:
        pieces = []
        for variable, reduced in zip(term.variables, term.contrasts, strict=True):
            coding = codings.get(variable.label)
            pieces.append(Piece(variable.label, coding, reduced and spans_constant, degree(variable.expr)))
            spans_constant = spans_constant or coding is not None
        out.append(TermColumns(term.label, tuple(pieces)))
    return Matrix(tuple(out))
