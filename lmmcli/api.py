"""The Python interface, which the commands use too. It holds no logic of its own."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from io import BytesIO
from typing import Any, BinaryIO, TypedDict, Unpack

import pyarrow as pa

from lmmcli.files import StrPath, atomic_file
from lmmcli.inference.coefficients import Coefficients, fit_coefficients
from lmmcli.inference.methods import check_method, describe_method
from lmmcli.model.predictor import Predictor, make_predictor
from lmmcli.model.prepare import prepare
from lmmcli.model.settings import Settings
from lmmcli.model.solution import Solution, solve
from lmmcli.notes import Note
from lmmcli.report.as_text import write_text
from lmmcli.report.extra import check_plotting
from lmmcli.report.fit_text import fit_heading, for_reading
from lmmcli.report.report import Report, pieces
from lmmcli.report.tables import fit_scalars, fit_table
from lmmcli.spec import DEFAULT_TABLES, FIT_TABLES, ModelSpec, check_choice
from lmmcli.table import ReadOptions
lazy from lmmcli.model.predict import Question
lazy from lmmcli.model.store import read_model, write_model
lazy from lmmcli.report.anova import anova_report
lazy from lmmcli.report.comparison import compare_report
lazy from lmmcli.report.intervals import confint_report
lazy from lmmcli.report.means import means_report
lazy from lmmcli.report.page import TABLES, write_page
lazy from lmmcli.report.predictions import prediction_report
lazy from lmmcli.report.simulated import simulate_report


@dataclass(frozen=True)
class Result:
    """What a command other than `fit` writes."""

    scalars: Mapping[str, Any]
    tables: Mapping[str, pa.Table]
    notes: tuple[Note, ...]

    @property
    def table(self) -> pa.Table:
        """The first table, which is usually the only one."""
        return next(iter(self.tables.values()))

    @staticmethod
    def of(report: Report) -> Result:
        tables = {name: pa.concat_tables(pieces(table)) for name, table in report.tables.items()}
        return Result(report.scalars, tables, tuple(report.notes))


@dataclass(frozen=True, repr=False, eq=False)
class SavedModel:
    """A model that predicts, without its training rows."""

    predictor: Predictor
    settings: Settings

    @property
    def formula(self) -> str:
        return self.predictor.design.encoding.formula.text

    def predict(
        self,
        data: Any,
        *,
        population: bool = False,
        interval: str = "confidence",
        level: float = 0.95,
        keep: Sequence[str] = (),
        read: ReadOptions | None = None,
    ) -> Result:
        """Predict a path, an Arrow table or a data frame. The options are those of `lmmfit predict`."""
        question = Question(population, interval, level, _names(keep))
        settings = replace(self.settings, read=read or ReadOptions())
        return Result.of(prediction_report(self.predictor, data, question, settings))

    def write(self, stream: BinaryIO) -> None:
        write_model(self.predictor, stream)

    def __repr__(self) -> str:
        return f"<SavedModel {self.formula}>"


@dataclass(frozen=True, repr=False, eq=False)
class Fit:
    """A fitted model. Tables are pyarrow tables, computed when asked for."""

    solution: Solution
    ddf: str = "satterthwaite"

    @cached_property
    def _scalars(self) -> dict[str, Any]:
        return fit_scalars(self.solution)

    @cached_property
    def _tests(self) -> Coefficients:
        return fit_coefficients(self.solution, self.ddf)

    @property
    def formula(self) -> str:
        return self.solution.model.spec.formula

    @property
    def method(self) -> str:
        return self.solution.model.spec.method

    @property
    def nobs(self) -> int:
        return self.solution.model.nobs

    @property
    def criterion(self) -> float:
        return self._scalars["criterion"]

    @property
    def log_likelihood(self) -> float:
        return self._scalars["log_likelihood"]

    @property
    def aic(self) -> float:
        return self._scalars["aic"]

    @property
    def bic(self) -> float:
        return self._scalars["bic"]

    @property
    def sigma(self) -> float:
        return self._scalars["sigma"]

    @property
    def sigma2(self) -> float:
        return self._scalars["sigma2"]

    @property
    def hat_trace(self) -> float:
        return self._scalars["hat_trace"]

    @property
    def icc(self) -> float:
        return self._scalars["icc"]

    @property
    def r2_marginal(self) -> float:
        return self._scalars["r2_marginal"]

    @property
    def r2_conditional(self) -> float:
        return self._scalars["r2_conditional"]

    @property
    def converged(self) -> bool:
        return self._scalars["converged"]

    @property
    def singular(self) -> bool:
        return self._scalars["singular"]

    @property
    def theta(self) -> tuple[float, ...]:
        return tuple(self._scalars["theta"])

    @property
    def notes(self) -> tuple[Note, ...]:
        return self.solution.notes

    def table(self, name: str) -> pa.Table:
        """One of the tables that `--show` names."""
        return pa.concat_tables(pieces(self._table(name)))

    def _table(self, name: str) -> pa.Table | Iterable[pa.Table]:
        check_choice("The table", name, FIT_TABLES)
        return fit_table(self.solution, name, self.ddf != "none", lambda: self._tests)

    def result(self, tables: Sequence[str] = DEFAULT_TABLES) -> Report:
        """The scalars, some tables and the notes: what the command line writes."""
        scalars = fit_scalars(self.solution)
        heading = [*fit_heading(scalars), f"Tests: {describe_method(self.solution.model.spec, self.ddf)}"]
        return Report(scalars, {name: self._table(name) for name in tables}, self.notes, heading)

    def anova(self, type: int = 2, test: Sequence[str] = ()) -> Result:
        check_choice("The type", type, (1, 2, 3))
        return Result.of(anova_report(self.solution, self.ddf, type, _names(test)))

    def means(
        self, of: Sequence[str], at: Mapping[str, Any] | None = None, pairs: bool = False, level: float = 0.95
    ) -> Result:
        """`at` gives a column one value, or a list of them."""
        return Result.of(means_report(self.solution, self.ddf, of, at, pairs, level))

    def confint(
        self,
        method: str = "profile",
        level: float = 0.95,
        parameter: Sequence[str] = (),
        replicates: int = 1000,
        seed: int | None = None,
    ) -> Result:
        return Result.of(confint_report(self.solution, method, level, _names(parameter), self.ddf, replicates, seed))

    def simulate(self, replicates: int = 1, seed: int | None = None, prefix: str = "sim") -> Result:
        return Result.of(simulate_report(self.solution, replicates, seed, prefix))

    @cached_property
    def saved(self) -> SavedModel:
        """What `save` writes and `load` returns."""
        return SavedModel(make_predictor(self.solution), self.solution.problem.settings)

    def save(self, path: StrPath) -> None:
        with atomic_file(path) as stream:
            self.saved.write(stream)

    def predict(self, data: Any, **options: Any) -> Result:
        """See `SavedModel.predict`."""
        return self.saved.predict(data, **options)

    def write_report(self, stream: BinaryIO) -> None:
        check_plotting()
        write_page(self.solution, self.result(TABLES), self.ddf, stream)

    def report(self, path: StrPath) -> None:
        """Write the HTML page of `--report`."""
        with atomic_file(path) as stream:
            self.write_report(stream)

    def __repr__(self) -> str:
        return f"<Fit {self.formula}: {self.method} criterion {self.criterion:.4f}>"

    def __str__(self) -> str:
        write_text(for_reading(self.result()), text := BytesIO())
        return text.getvalue().decode() + "".join(f"Note: {note.message}\n" for note in self.notes)


class Options(TypedDict, total=False):
    """The command line's options of the same names."""

    weights: str | None
    factor: Sequence[str]
    reference: Mapping[str, str]
    contrast: Mapping[str, str]
    covariance: Mapping[str, StrPath]
    variogram: Mapping[str, StrPath]
    variance_by: str | None
    totals_by: str | None
    robust: str | None
    read: ReadOptions
    factorization: str
    max_memory: int


def fit(data: Any, formula: str, *, reml: bool = True, ddf: str = "satterthwaite", **options: Unpack[Options]) -> Fit:
    """Fit a model to a path, an Arrow table, or a pandas or polars frame."""
    spec, settings = _job(formula, reml, dict(options))
    check_method(spec, ddf)
    return Fit(solve(prepare(data, spec, settings)), ddf)


def compare(
    data: Any,
    formulas: Sequence[str],
    *,
    reml: bool | None = None,
    bootstrap: int | None = None,
    seed: int | None = None,
    **options: Unpack[Options],
) -> Result:
    """Likelihood-ratio tests, AIC and BIC. By default the criterion is REML wherever that is valid."""
    spec, settings = _job("", True, dict(options))
    return Result.of(compare_report(data, _names(formulas), spec, settings, reml, bootstrap, seed))


def _job(formula: str, reml: bool, options: dict[str, Any]) -> tuple[ModelSpec, Settings]:
    settings = _settings(**{name: options.pop(name, None) for name in ("read", "factorization", "max_memory")})
    for name in ("reference", "contrast", "covariance", "variogram"):
        options[name] = {key: str(value) for key, value in (options.get(name) or {}).items()}
    return ModelSpec(formula, reml, factor=_names(options.pop("factor", ())), **options), settings


def load(path: StrPath, *, factorization: str | None = None, max_memory: int | None = None) -> SavedModel:
    """Read what `Fit.save` or `--save` wrote."""
    return SavedModel(read_model(path), _settings(factorization=factorization, max_memory=max_memory))


def _names(columns: Sequence[str]) -> tuple[str, ...]:
    return (columns,) if isinstance(columns, str) else tuple(columns)


def _settings(**given: Any) -> Settings:
    return Settings(**{name: value for name, value in given.items() if value is not None})
