"""The first pass: which rows are usable, which levels occur in them, and a sample to condition the columns on."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np
import pyarrow as pa

from lmmcli.arrays import Array
from lmmcli.design.constants import learn_constants
from lmmcli.design.contrasts import Coding, sorted_levels
from lmmcli.design.encoding import Encoding
from lmmcli.design.expressions import is_logical
from lmmcli.design.levels import UNSEEN, Grouping, united, used_levels
from lmmcli.design.needs import Needs, groups, is_factor_call, predictors
from lmmcli.design.passes import Passes
from lmmcli.errors import LmmError, listing
from lmmcli.formula import Formula, Group, Name, Variable
from lmmcli.notes import Note
from lmmcli.spec import ModelSpec
from lmmcli.table import Chunk, Labels, Part, Source, to_arrow

_SAMPLE_ROWS = 2048  # of each chunk
_SAMPLES = 32  # chunks that are sampled


@dataclass(frozen=True)
class Census:
    sizes: tuple[int, ...]  # the rows of each part
    usable: int
    incomplete: int
    gaps: Counter[str]  # missing values by column
    levels: dict[str, pa.Array]  # of each label column, in the usable rows
    samples: tuple[Chunk, ...]  # of usable rows

    def __add__(self, other: Census) -> Census:
        samples = self.samples + other.samples
        if len(samples) > _SAMPLES:
            samples = samples[: _SAMPLES // 2 : 2] + samples[_SAMPLES // 2 :: 2]
        return Census(
            self.sizes + other.sizes,
            self.usable + other.usable,
            self.incomplete + other.incomplete,
            self.gaps + other.gaps,
            {name: united([levels, other.levels[name]]) for name, levels in self.levels.items()},
            samples,
        )

    def notes(self, needs: Needs) -> list[Note]:
        notes, total = [], sum(self.sizes)
        if self.incomplete:
            counts = ", ".join(f"{count} in {name}" for name, count in self.gaps.most_common())
            notes.append(
                Note("rows_dropped", f"Dropped {self.incomplete} of {total} rows for missing values: {counts}.")
            )
        if others := total - self.usable - self.incomplete:
            weightless = f"whose weight {needs.weights} is zero"
            reason = f"that share a total of {needs.totals_by} with an unusable row" if needs.totals_by else weightless
            notes.append(
                Note("sets_dropped" if needs.totals_by else "zero_weights", f"Dropped {others} rows {reason}.")
            )
        return notes


def take_rows(chunk: Chunk, rows: Array) -> Chunk:
    labels = {name: replace(column, codes=column.codes[rows]) for name, column in chunk.labels.items()}
    return replace(chunk, size=len(rows), numbers={name: x[rows] for name, x in chunk.numbers.items()}, labels=labels)


def compacted(chunk: Chunk) -> Chunk:
    """The chunk with only the levels that it uses."""
    return replace(chunk, labels={name: _compact(labels) for name, labels in chunk.labels.items()})


def _compact(labels: Labels) -> Labels:
    used, codes = np.unique(labels.codes[labels.codes >= 0], return_inverse=True)
    compact = labels.codes.copy()
    compact[labels.codes >= 0] = codes
    return Labels(compact, labels.levels.take(to_arrow(used)), labels.ordered)


def _count(needs: Needs, streamed: bool, part: Part) -> Census:
    def one(chunk: Chunk) -> Census:
        gaps = needs.gaps(chunk)
        rows = needs.usable(chunk, gaps)
        count = chunk.size if rows is None else len(rows)
        picked = np.arange(count)
        if count > _SAMPLE_ROWS and not needs.totals_by:  # an irrational stride follows no period of the design
            picked = np.sort((np.arange(_SAMPLE_ROWS) * 0.6180339887498949 % 1 * count).astype(np.intp))
        sample = take_rows(chunk, picked if rows is None else rows[picked])
        if streamed:
            sample = compacted(sample)
        levels = {name: used_levels(labels, rows) for name, labels in chunk.labels.items()}
        incomplete = int(np.logical_or.reduce(list(gaps.values())).sum())
        missing = Counter({name: int(gap.sum()) for name, gap in gaps.items()})
        return Census((chunk.size,), count, incomplete, missing, levels, (sample,) * bool(count))

    census = reduce(add, map(one, part.chunks()))
    return replace(census, sizes=(sum(census.sizes),))


def take_census(needs: Needs, passes: Passes) -> Census:
    census = reduce(add, passes.map(partial(_count, needs, not passes.source.resident)))
    if not census.usable:
        total = sum(census.sizes)
        empty = [name for name, count in census.gaps.items() if count == total]
        reason = f"{', '.join(empty)} has no values" if empty else " ".join(n.message for n in census.notes(needs))
        raise LmmError(f"{passes.source.name} has no complete row to fit: {reason.rstrip('.')}.")
    return census


def learn_encoding(formula: Formula, spec: ModelSpec, needs: Needs, census: Census, passes: Passes) -> Encoding:
    variables = predictors(formula)
    codings = {v.label: coding for v in variables if (coding := _coding(v, spec, census, passes))}
    _check_options(spec, variables, codings, passes.source)
    computed = [*variables, *formula.offsets, *([] if "{}" in formula.response.columns else [formula.response])]
    return Encoding(
        formula,
        learn_constants(computed, passes),
        codings,
        tuple(_grouping(group, needs, census, passes) for group in groups(formula)),
        spec.weights,
        Coding(spec.variance_by, tuple(_ordered(spec.variance_by, census, passes))) if spec.variance_by else None,
        spec.totals_by,
    )


def _check_options(spec: ModelSpec, variables: list[Variable], codings: dict[str, Coding], source: Source) -> None:
    """An option may name a column that this model does not use, so that one spec can serve several."""
    coded = {name for label, coding in codings.items() for name in (label, coding.column)}
    numeric = {variable.label for variable in variables} | {name for v in variables for name in v.columns}
    for option, names in (("--factor", spec.factor), ("--reference", spec.reference), ("--contrast", spec.contrast)):
        for name in set(names) - coded:
            if name in numeric and option != "--factor":
                raise LmmError(f"{option} names {name!r}, which is used as a number; add --factor {name}.")
            if name not in source.header:
                raise LmmError(f"{option} names {name!r}, but {source.name} has no such column.")


def _ordered(column: str, census: Census, passes: Passes) -> list[str]:
    labels = census.levels[column].to_pylist()
    if not census.samples[0].labels[column].ordered:
        return sorted_levels(labels)
    declared = next(passes.source.chunks()).labels[column].levels.to_pylist()
    place = {label: at for at, label in enumerate(declared)}
    return sorted(labels, key=lambda label: place.get(label, len(place)))


def _coding(variable: Variable, spec: ModelSpec, census: Census, passes: Passes) -> Coding | None:
    column = None
    if is_logical(variable.expr):
        levels = ["FALSE", "TRUE"]
    elif isinstance(variable.expr, Name) or is_factor_call(variable):
        column = variable.columns[0]
        if column in census.samples[0].numbers and not (is_factor_call(variable) or column in spec.factor):
            return None
        levels = _ordered(column, census, passes)
    else:
        return None
    if len(levels) < 2:
        raise LmmError(
            f"The factor {variable.label} has only the level {levels[0]!r} in the usable rows; it needs two."
        )
    key = variable.label if variable.label in {*spec.reference, *spec.contrast} else column or ""
    if key in spec.reference:
        at = Coding(column, tuple(levels)).position(spec.reference[key])
        if at == UNSEEN:
            shown = listing([*map(repr, levels)])
            raise LmmError(f"--reference: {key} has no level {spec.reference[key]!r}. Its levels are {shown}.")
        levels.insert(0, levels.pop(at))
    return Coding(column, tuple(levels), spec.contrast.get(key, "treatment"))


def _grouping(group: Group, needs: Needs, census: Census, passes: Passes) -> Grouping:
    columns = tuple(variable.columns[0] for variable in group.variables)
    dictionaries = [census.levels[column] for column in columns]
    ordered = len(columns) == 1 and census.samples[0].labels[columns[0]].ordered
    if group.membership:
        dictionaries = [united(dictionaries)]
    elif ordered:
        dictionaries = [to_arrow(_ordered(columns[0], census, passes))]
    grouping = Grouping(group.name, columns, group.membership, tuple(dictionaries), ordered=ordered)
    if len(dictionaries) > 1:
        grouping = replace(grouping, keys=reduce(_union, passes.map(partial(_combinations, grouping, needs))))
    if len(grouping) < 2:
        raise LmmError(f"The grouping factor {group.name} has only one level in the usable rows; it needs two.")
    return grouping


def _union(a: Array, b: Array) -> Array:
    keys = np.sort(np.concatenate([a, b]))
    return keys[np.diff(keys, prepend=-1) != 0]


def _combinations(grouping: Grouping, needs: Needs, part: Part) -> Array:
    keys = np.zeros(0, np.int64)
    for chunk in part.chunks():
        rows, found = needs.usable(chunk), grouping.combinations(chunk)
        keys = _union(keys, found if rows is None else found[rows])
    return keys
