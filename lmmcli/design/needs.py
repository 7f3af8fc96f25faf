"""Which columns a model reads, in which role, and which rows it can use."""

from dataclasses import dataclass

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.expressions import roles
from lmmcli.formula import PLACEHOLDER, Call, Formula, Group, Name, Variable
from lmmcli.spec import ModelSpec
from lmmcli.table import Chunk, Request


def predictors(formula: Formula) -> list[Variable]:
    """The variables that make columns of X or Z."""
    return list(
        dict.fromkeys([*formula.fixed.variables, *(v for term in formula.random for v in term.terms.variables)])
    )


def groups(formula: Formula) -> list[Group]:
    """The distinct grouping factors, in the formula's order."""
    return list({term.group.name: term.group for term in formula.random}.values())


def is_factor_call(variable: Variable) -> bool:
    return isinstance(variable.expr, Call) and variable.expr.function == "factor"


@dataclass(frozen=True)
class Needs:
    request: Request
    memberships: tuple[tuple[str, ...], ...]  # sets of columns of which a row needs only one
    optional: frozenset[str]  # the columns that are in such sets only
    weights: str | None
    totals_by: str | None

    def __or__(self, other: Needs) -> Needs:
        """What two models need in order to share their rows."""
        a, b = self.request, other.request
        request = _request(a.numbers + b.numbers, a.labels + b.labels, a.either + b.either)
        optional = (self.optional | other.optional) - {*self.required, *other.required}
        return Needs(request, self.memberships + other.memberships, optional, self.weights, self.totals_by)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.request.numbers, *self.request.either, *self.request.labels)))

    @property
    def required(self) -> tuple[str, ...]:
        return tuple(name for name in self.columns if name not in self.optional)

    def gaps(self, chunk: Chunk) -> dict[str, Array]:
        """For each column that lacks values, the rows that do."""
        gaps = {name: _missing(chunk, name) for name in self.required}
        for names in self.memberships:
            gaps[f"mm({', '.join(names)})"] = np.logical_and.reduce([_missing(chunk, name) for name in names])
        return {name: gap for name, gap in gaps.items() if gap.any()}

    def usable(self, chunk: Chunk, gaps: dict[str, Array] | None = None) -> Array | None:
        """The rows to fit, or None for all of them."""
        unusable = list((self.gaps(chunk) if gaps is None else gaps).values())
        if self.weights and (zero := chunk.numbers[self.weights] == 0).any():
            unusable.append(zero)
        if not unusable:
            return None
        lost = np.logical_or.reduce(unusable)
        if self.totals_by:
            sets = chunk.labels[self.totals_by].codes
            lost |= np.isin(sets, sets[lost])
        return np.flatnonzero(~lost)


def _missing(chunk: Chunk, name: str) -> Array:
    return np.isnan(chunk.numbers[name]) if name in chunk.numbers else chunk.labels[name].codes < 0


def _request(*roles: tuple[str, ...] | list[str]) -> Request:
    return Request(*(tuple(name for name in dict.fromkeys(names) if name != PLACEHOLDER) for names in roles))


def needs_of(formula: Formula, spec: ModelSpec) -> Needs:
    numbers: list[str] = []
    labels: list[str] = []
    either: list[str] = []
    computed = [formula.response, *formula.offsets]
    for variable in predictors(formula):
        if is_factor_call(variable) or (isinstance(variable.expr, Name) and variable.expr.name in spec.factor):
            labels += variable.columns
        elif isinstance(variable.expr, Name):
            either += variable.columns
        else:
            computed.append(variable)
    for variable in computed:
        as_numbers, as_labels = roles(variable.expr)
        numbers += as_numbers
        labels += as_labels
    numbers += filter(None, [spec.weights])
    labels += filter(None, [spec.variance_by, spec.totals_by, spec.robust])
    memberships = []
    for group in groups(formula):
        columns = tuple(column for variable in group.variables for column in variable.columns)
        if group.membership:
            memberships.append(columns)
        else:
            labels += columns
    members = [name for names in memberships for name in names]
    optional = frozenset(members) - {*numbers, *labels, *either}
    return Needs(
        _request(numbers, labels + members, either), tuple(memberships), optional, spec.weights, spec.totals_by
    )
