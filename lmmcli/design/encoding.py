"""All that was learned of the training rows in order to turn any rows into columns."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.contrasts import Coding
from lmmcli.design.expressions import Constants, evaluate
from lmmcli.design.frame import Frame
from lmmcli.design.levels import Grouping
from lmmcli.design.matrix import Matrix, model_matrix
from lmmcli.design.needs import predictors
from lmmcli.formula import Formula
from lmmcli.table import Chunk


@dataclass(frozen=True)
class Encoding:
    formula: Formula
    constants: Constants
    codings: Mapping[str, Coding]  # by the variable's label; every other variable is numeric
    groupings: tuple[Grouping, ...]  # the engine's factors, in the formula's order
    weights: str | None = None
    strata: Coding | None = None
    totals_by: str | None = None

    @cached_property
    def fixed(self) -> Matrix:
        return model_matrix(self.formula.fixed, self.codings)

    @cached_property
    def random(self) -> list[Matrix]:
        """Each random term's columns."""
        return [model_matrix(term.terms, self.codings) for term in self.formula.random]

    @cached_property
    def factor_of(self) -> list[int]:
        """Each random term's grouping factor."""
        names = [grouping.name for grouping in self.groupings]
        return [names.index(term.group.name) for term in self.formula.random]

    @cached_property
    def merged(self) -> list[Matrix]:
        """For each grouping factor, the columns of all its terms side by side."""
        pairs = list(zip(self.factor_of, self.random, strict=True))
        return [
            Matrix(tuple(term for owner, matrix in pairs if owner == f for term in matrix.terms))
            for f in range(len(self.groupings))
        ]

    @cached_property
    def places(self) -> list[slice]:
        """Where each random term's columns are among its factor's."""
        used, places = [0] * len(self.groupings), []
        for f, matrix in zip(self.factor_of, self.random, strict=True):
            places.append(slice(used[f], used[f] + matrix.width))
            used[f] += matrix.width
        return places

    def fixed_part(self) -> Encoding:
        """The encoding of X and the offset alone."""
        return replace(self, formula=replace(self.formula, random=()), groupings=(), strata=None)

    def variables(self, chunk: Chunk) -> Frame:
        """The predictors and the offset on all rows, unchecked: gaps show as NaN or as negative codes."""
        values: dict[str, Array] = {}
        codes: dict[str, Array] = {}
        for variable in predictors(self.formula):
            coding = self.codings.get(variable.label)
            if coding is None:
                values[variable.label] = np.atleast_2d(evaluate(variable.expr, chunk, self.constants))
            elif coding.column is None:
                truth = np.nan_to_num(evaluate(variable.expr, chunk, self.constants), nan=-1).astype(np.intp)
                codes[variable.label] = np.array([coding.position("FALSE"), coding.position("TRUE"), -1])[truth]
            else:
                codes[variable.label] = coding.codes(chunk.labels[coding.column])
        offsets = [evaluate(offset.expr, chunk, self.constants) for offset in self.formula.offsets]
        return Frame(chunk.size, values, codes, {}, np.sum(offsets, axis=0) if offsets else None)

    def frame(self, chunk: Chunk) -> Frame:
        """The same with the groups, weights, strata and totals."""
        return replace(
            self.variables(chunk),
            groups={grouping.name: grouping.codes(chunk) for grouping in self.groupings},
            weights=chunk.numbers[self.weights] if self.weights else None,
            strata=self.strata.codes(chunk.labels[self.strata.column or ""]) if self.strata else None,
            sets=chunk.labels[self.totals_by].codes if self.totals_by else None,
        )
