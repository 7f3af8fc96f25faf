"""The reference grid of marginal means: the values that each column of the data takes, and X averaged over them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.contrasts import Coding, sorted_levels
from lmmcli.design.encoding import Encoding
from lmmcli.design.expressions import evaluate, roles
from lmmcli.design.matrix import TermColumns
from lmmcli.errors import LmmError, UsageError, listing
from lmmcli.formula import Formula, Variable
from lmmcli.model.prepare import Problem
from lmmcli.table import Chunk, Labels, to_arrow

_MOST_MEANS = 100_000


@dataclass(frozen=True)
class Axis:
    """The values of one column."""

    labels: tuple[str, ...]
    is_factor: bool
    is_mean: bool = False

    def numbers(self) -> Array:
        return np.array([_number(label) for label in self.labels])

    def shown(self) -> list[str]:
        return list(self.labels) if self.is_factor else [f"{x:.{6 if self.is_mean else 15}g}" for x in self.numbers()]


def _number(label: str) -> float:
    try:
        return float(label)
    except ValueError:
        return np.nan


def grid_columns(formula: Formula, of: Sequence[str], at: Iterable[str]) -> list[str]:
    """The columns that the fixed part reads. `of` and `at` must name some of them."""
    columns = list(dict.fromkeys(name for v in (*formula.fixed.variables, *formula.offsets) for name in v.columns))
    for option, name in [*(("--of", name) for name in of), *(("--at", name) for name in at)]:
        if name not in columns:
            known = f"which are {', '.join(columns)}" if columns else "of which there are none"
            raise LmmError(f"{option} names {name!r}, which is not among the fixed predictors' columns, {known}.")
    if not of or len(set(of)) < len(of):
        raise UsageError("--of needs one or more columns, each once.")
    return columns


def _usable_numbers(problem: Problem, names: list[str]) -> Iterator[tuple[str, Array]]:
    for chunk in problem.data.passes.source.chunks() if names else ():
        usable = problem.data.needs.usable(chunk)
        for name in names:
            yield name, chunk.numbers[name] if usable is None else chunk.numbers[name][usable]


def _covariate_axes(problem: Problem, names: list[str]) -> dict[str, Axis]:
    """A covariate stands at its mean, unless it has just two values."""
    sums, seen = dict.fromkeys(names, 0.0), {name: set[float]() for name in names}
    for name, x in _usable_numbers(problem, names):
        sums[name] += float(x.sum())
        if len(x) and len(seen[name]) <= 2:
            low, high = x.min(), x.max()
            seen[name].update([low, high, *x[(low < x) & (x < high)][:1]])
    return {
        name: Axis(tuple(repr(float(x)) for x in sorted(seen[name])), False)
        if len(seen[name]) == 2
        else Axis((repr(sums[name] / problem.data.census.usable),), False, True)
        for name in names
    }


def _chosen(name: str, levels: tuple[str, ...] | None, given: Sequence[str]) -> Axis:
    if not given:
        raise UsageError(f"--at gives {name} no value.")
    if levels is None:
        for value in given:
            if not np.isfinite(_number(value)):
                raise UsageError(f"--at: {name} is numeric, and {value!r} is not a finite number.")
        return Axis(tuple(dict.fromkeys(repr(float(value)) for value in given)), False)
    coding = Coding(name, levels)
    for whole in (",".join(given), ", ".join(given)):
        if whole in levels:  # one level with commas in its name
            return Axis((whole,), True)
    for value in given:
        if coding.position(value) < 0:
            shown = listing([*map(repr, levels)])
            raise LmmError(f"--at: {name} has no level {value!r}. Its levels are {shown}.")
    return Axis(tuple(dict.fromkeys(levels[coding.position(value)] for value in given)), True)


def make_axes(problem: Problem, of: Sequence[str], at: Mapping[str, Sequence[str]]) -> dict[str, Axis]:
    encoding = problem.model.design.encoding
    columns = grid_columns(encoding.formula, of, at)
    levels: dict[str, tuple[str, ...]] = {}
    for variable in (*encoding.formula.fixed.variables, *encoding.formula.offsets):
        for name in roles(variable.expr)[1]:
            levels.setdefault(name, tuple(sorted_levels(problem.data.census.levels[name].to_pylist())))
        if (coding := encoding.codings.get(variable.label)) and coding.column:
            levels[coding.column] = coding.levels
    axes = {name: Axis(labels, True) for name, labels in levels.items()}
    axes |= {name: _chosen(name, levels.get(name), given) for name, given in at.items()}
    axes |= _covariate_axes(problem, [name for name in columns if name not in axes])
    for name in of:
        if axes[name].is_mean:
            raise LmmError(f"--of names the covariate {name}; give its values with --at, or add --factor {name}.")
    if (count := prod(len(axes[name].labels) for name in of)) > _MOST_MEANS:
        raise LmmError(f"--of {','.join(of)} makes {count:,} means; choose fewer levels with --at.")
    return {name: axes[name] for name in columns}


def combinations(axes: Mapping[str, Axis], names: Sequence[str]) -> dict[str, Array]:
    """Each column's position on its axis in every combination of some columns, the first varying fastest."""
    sizes = [len(axes[name].labels) for name in names]
    return dict(zip(names, np.indices(sizes[::-1]).reshape(len(sizes), prod(sizes))[::-1], strict=True))


def _chunk(axes: Mapping[str, Axis], places: Mapping[str, Array], size: int) -> Chunk:
    """Columns without places stand at their first value."""
    codes = {name: places.get(name, np.zeros(size, np.intp)) for name in axes}
    numbers = {name: axis.numbers()[codes[name]] for name, axis in axes.items()}
    labels = {name: Labels(codes[name], to_arrow(list(axis.labels))) for name, axis in axes.items() if axis.is_factor}
    return Chunk(size, numbers, labels, {})


def _check_finite(variable: Variable, chunk: Chunk, encoding: Encoding, axes: Mapping[str, Axis]) -> None:
    coding = encoding.codings.get(variable.label)
    if not (coding and coding.column) and not np.isfinite(evaluate(variable.expr, chunk, encoding.constants)).all():
        where = "; ".join(f"{name} = {', '.join(axes[name].shown())}" for name in variable.columns)
        raise LmmError(f"{variable.label} is not finite at {where}; choose other values with --at.")


def averaged_rows(encoding: Encoding, axes: Mapping[str, Axis], of: Sequence[str]) -> tuple[Array, Array]:
    """X (means, all columns) and the offset (means,). Each term is averaged over the grid of its own columns alone."""
    encoding, wanted = encoding.fixed_part(), combinations(axes, of)
    fixed, count = encoding.formula.fixed, len(wanted[of[0]])

    def averaged(variables: Sequence[Variable], columns: TermColumns | None) -> Array:
        """(width, means), of a term's columns or else of an offset."""
        names = sorted({name for v in variables for name in v.columns}, key=lambda name: (name not in of, name))
        chunk = _chunk(axes, combinations(axes, names), prod(len(axes[name].labels) for name in names))
        for variable in variables:
            _check_finite(variable, chunk, encoding, axes)
        cell, cells = np.zeros(count, np.intp), 1
        for name in filter(of.__contains__, names):
            cell, cells = cell + cells * wanted[name], cells * len(axes[name].labels)
        if columns:
            values = columns.dense(encoding.variables(chunk))
        else:
            values = evaluate(variables[0].expr, chunk, encoding.constants)[None]
        return values.reshape(len(values), -1, cells).mean(axis=1)[:, cell]

    terms = zip(fixed.terms, encoding.fixed.terms[fixed.intercept :], strict=True)
    rows = np.vstack([np.ones((int(fixed.intercept), count)), *(averaged(t.variables, own) for t, own in terms)])
    return rows.T, sum((averaged([offset], None)[0] for offset in encoding.formula.offsets), np.zeros(count))
