"""The Python interface, which the commands use too. It holds no logic of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any

import pyarrow as pa

from lmmcli.inference.coefficients import Coefficients, fit_coefficients
from lmmcli.model.prepare import prepare
from lmmcli.model.settings import Settings
from lmmcli.model.solution import Solution, solve
from lmmcli.notes import Note
from lmmcli.report.as_text import write_text
from lmmcli.report.fit_text import fit_heading, for_reading
from lmmcli.report.report import Report
from lmmcli.report.tables import fit_scalars, fit_table
from lmmcli.spec import DDF_METHODS, DEFAULT_TABLES, FIT_TABLES, ModelSpec, check_choice
from lmmcli.table import ReadOptions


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
        check_choice("The table", name, FIT_TABLES)
        return fit_table(self.solution, name, self.ddf != "none", lambda: self._tests)

    def result(self, tables: Sequence[str] = DEFAULT_TABLES) -> Report:
        """The scalars, some tables and the notes: what the command line writes."""
        scalars = fit_scalars(self.solution)
        return Report(scalars, {name: self.table(name) for name in tables}, self.notes, fit_heading(scalars))

    def __repr__(self) -> str:
        return f"<Fit {self.formula}: {self.method} criterion {self.criterion:.4f}>"

    def __str__(self) -> str:
        write_text(for_reading(self.result()), text := BytesIO())
        return text.getvalue().decode() + "".join(f"Note: {note.message}\n" for note in self.notes)


def fit(
    data: Any,
    formula: str,
    *,
    reml: bool = True,
    weights: str | None = None,
    factor: Sequence[str] = (),
    reference: Mapping[str, str] | None = None,
    contrast: Mapping[str, str] | None = None,
    covariance: Mapping[str, str] | None = None,
    variogram: Mapping[str, str] | None = None,
    variance_by: str | None = None,
    totals_by: str | None = None,
    ddf: str = "satterthwaite",
    robust: str | None = None,
    read: ReadOptions | None = None,
    factorization: str | None = None,
    max_memory: int | None = None,
) -> Fit:
    """Fit a model to a path, an Arrow table, or a pandas or polars frame. The options are the command line's."""
    check_choice("ddf", ddf, DDF_METHODS)
    factors = (factor,) if isinstance(factor, str) else tuple(factor)
    coding = dict(reference or {}), dict(contrast or {})
    known = dict(covariance or {}), dict(variogram or {})
    spec = ModelSpec(formula, reml, weights, factors, *coding, *known, variance_by, totals_by, robust)
    given: dict[str, Any] = {"read": read, "factorization": factorization, "max_memory": max_memory}
    settings = Settings(**{name: value for name, value in given.items() if value is not None})
    return Fit(solve(prepare(data, spec, settings)), ddf)
