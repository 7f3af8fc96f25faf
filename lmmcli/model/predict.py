"""Best linear predictions of new rows, with their prediction-error variances."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from lmmcli.arrays import Array
from lmmcli.design.frame import Frame
from lmmcli.design.levels import MISSING, UNSEEN, recoded, united
from lmmcli.errors import UsageError
from lmmcli.model.confidence import check_level, normal_quantile
from lmmcli.model.new_rows import NewRows, needs_for, new_rows, open_new
from lmmcli.model.predictor import Predictor
from lmmcli.model.rows import piece_rows
from lmmcli.model.settings import Settings
from lmmcli.notes import Note
from lmmcli.pls.posterior import squared_images
from lmmcli.spec import check_choice
from lmmcli.table import Labels, to_arrow

_COLUMNS = ("row", "predicted", "std_error", "lower", "upper")
_NOTES = {
    "rows_incomplete": "No prediction for {rows}: a value is missing, or a function of it is undefined.",
    "not_estimable": "No prediction for {rows}: the answer would depend on which dependent columns the fit dropped.",
    "unseen_levels": "In {rows}, the level of {group} is new: its effect is zero and its variance is in the interval.",
    "no_std_error": "No standard error for {rows}: several members of {group} had no rows in the fit.",
}


@dataclass(frozen=True)
class Question:
    population: bool = False
    interval: str = "confidence"
    level: float = 0.95
    keep: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_choice("The interval", self.interval, ("confidence", "prediction"))
        check_level(self.level)
        if taken := set(self.keep) & set(_COLUMNS):
            raise UsageError(f"Cannot keep {min(taken)!r}: the predictions have a column of that name.")


class Predictions:
    """Faults of the data are raised on construction, so that nothing is half written. Notes follow the pieces."""

    def __init__(self, predictor: Predictor, data: Any, question: Question, settings: Settings) -> None:
        self.predictor, self.question, self.settings = predictor, question, settings
        self.design = predictor.level_design
        encoding = replace(self.design.encoding, totals_by=None)
        if question.interval == "confidence":
            encoding = replace(encoding, weights=None, strata=None)
        if question.population:
            self.design = self.design.fixed_part()
            encoding = encoding.fixed_part() if question.interval == "confidence" else replace(encoding, groupings=())
        self.encoding, self.needs = encoding, needs_for(encoding, question.keep)
        self.source = open_new(data, encoding, self.needs, settings)
        self.held: list[NewRows] = []
        for rows in new_rows(self.source, encoding, self.needs):
            self.size = rows.before + rows.chunk.size
            if self.source.resident:
                self.held.append(rows)
            settings.progress("checking", self.size, None)
        self.posterior = predictor.posterior(settings)
        self.counts: Counter[tuple[str, str]] = Counter()  # rows, by a note's code and grouping factor

    def pieces(self) -> Iterator[dict[str, Any]]:
        """The columns of the table `predictions`."""
        self.counts.clear()
        step, quantile = piece_rows(self.posterior), normal_quantile(self.question.level)
        for rows in self.held or new_rows(self.source, self.encoding, self.needs):
            whole = self._with_new_members(rows)
            for start in range(0, whole.size, step):
                self.settings.progress("predicting", rows.before + start, self.size)
                part = slice(start, min(start + step, whole.size))
                frame, complete = whole.take(part), rows.complete[part]
                self._count("rows_incomplete", ~complete)
                out = np.full((3, frame.size), np.nan)
                if complete.all():
                    out = self._moments(frame)
                elif complete.any():
                    out[:, complete] = self._moments(frame.take(np.flatnonzero(complete)))
                mean, (error, spread) = out[0], np.sqrt(self.predictor.sigma2 * out[1:])
                kept = {name: _text(labels, part) for name, labels in rows.chunk.verbatim.items()}
                numbers = np.arange(part.start, part.stop) + rows.before + 1
                values = mean, error, mean - quantile * spread, mean + quantile * spread
                yield {"row": numbers, **kept, **dict(zip(_COLUMNS[1:], values, strict=True))}

    def notes(self) -> Iterator[Note]:
        yield from self.source.notes
        yield from self.predictor.notes
        for (code, group), count in self.counts.items():
            if count:
                yield Note(code, _NOTES[code].format(rows=f"{count} of {self.size} rows", group=group))

    def _count(self, code: str, flags: Array | np.bool, group: str = "") -> None:
        self.counts[code, group] += int(np.count_nonzero(flags))

    def _with_new_members(self, rows: NewRows) -> Frame:
        """Give each unseen member of an mm() its own code from UNSEEN down, as one may stand twice in a row."""
        groups = dict(rows.frame.groups)
        for grouping in self.encoding.groupings:
            if grouping.membership:
                columns = [rows.chunk.labels[name] for name in grouping.columns]
                labels = united([column.levels for column in columns])
                own = UNSEEN - np.array([recoded(column, labels) for column in columns])
                groups[grouping.name] = np.where(groups[grouping.name] == UNSEEN, own, groups[grouping.name])
        return replace(rows.frame, groups=groups)

    def _moments(self, frame: Frame) -> Array:
        """(3, n): the mean, and over σ² the variance of its error and the variance that the interval covers."""
        predictor, design, factors = self.predictor, self.design, range(len(self.predictor.factors))
        rows, start = design.units(frame), len(predictor.effects) - design.columns.size
        mean = rows.times(design.columns, predictor.effects[None, start:])[0]
        if self.question.population:
            error = squared_images(rows, design.columns, self.posterior.fixed_root[:, start:])
        else:
            error = self.posterior.variances(rows) + sum(self._unlearned(f, frame) for f in factors)
        spread = error
        if self.question.interval == "prediction":
            noise = 1.0 if frame.strata is None else predictor.ratios[frame.strata]
            weights = 1 if frame.weights is None else np.where(frame.weights, frame.weights, np.nan)
            spread = error + noise / weights
            if self.question.population:
                spread += sum(self._prior(f, frame) / self._members(f) for f in factors)
        out = np.array([mean if frame.offset is None else mean + frame.offset, error, spread])
        if predictor.aliasing:
            self._count("not_estimable", violated := predictor.aliasing.violated(design, frame, rows))
            out[:, violated] = np.nan
        return out

    def _members(self, f: int) -> int:
        grouping = self.predictor.groupings[f]
        return len(grouping.columns) if grouping.membership else 1

    def _variance(self, f: int, frame: Frame, factor: Array) -> Array:
        """|Λ'z|² for each row."""
        image = factor.T @ self.predictor.design.encoding.merged[f].dense(frame)
        return np.einsum("rn,rn->n", image, image)

    def _prior(self, f: int, frame: Frame) -> Array:
        """The variance that a new level adds. Under a known covariance it has the mean of the diagonal."""
        scale = 1.0
        if basis := self.predictor.bases.get(f):
            scale = np.vdot(basis.loadings, basis.loadings) / len(basis.loadings) + basis.unexplained.mean()
        return scale * self._variance(f, frame, self.predictor.factors[f].user)

    def _unlearned(self, f: int, frame: Frame) -> Array | float:
        """The variance of a factor's effects that the training rows say nothing about."""
        own, basis, name = self.predictor.factors[f], self.predictor.bases.get(f), self.predictor.groupings[f].name
        levels, hidden = np.atleast_2d(frame.groups[name]), not self.predictor.design.independent[f].all()
        new, seen = levels <= UNSEEN, levels >= 0
        if not (new.any() or basis or hidden):
            return 0.0
        self._count("unseen_levels", new.any(axis=0), name)
        members = (levels != MISSING).sum(axis=0)
        squares = (levels[:, None] == levels).sum(axis=0) / members**2  # over a level's places, its share squared
        out = (squares * new).sum(axis=0) * self._prior(f, frame)
        reach = (squares * seen).sum(axis=0)
        if basis:
            open_levels = basis.unexplained[levels.clip(min=0)] * seen
            out += (squares * open_levels).sum(axis=0) * self._variance(f, frame, own.user)
            joint = ((levels[:, None] != levels) & (open_levels[:, None] * open_levels > 0)).any(axis=(0, 1))
            self._count("no_std_error", joint, name)  # of what is left unexplained, only the diagonal is kept
            out[joint] = np.nan
            if hidden:
                reach = ((basis.loadings[levels.clip(min=0)] * seen[..., None]).sum(axis=0) ** 2).sum(axis=1)
                reach /= members**2
        return out + reach * self._variance(f, frame, own.hidden) if hidden else out


def _text(labels: Labels, part: slice) -> pa.Array:
    codes, levels = labels.codes[part], pa.concat_arrays([labels.levels, to_arrow([None])])
    return levels.take(to_arrow(np.where(codes < 0, len(labels.levels), codes)))
