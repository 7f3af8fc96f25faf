"""Several models on the same rows, and the likelihood-ratio tests between those that are nested."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from operator import or_
from typing import Any

import numpy as np

from lmmcli.design.needs import Needs, groups, needs_of, predictors
from lmmcli.errors import LmmError, UsageError
from lmmcli.formula import PLACEHOLDER, Formula, parse_formula
from lmmcli.inference.nesting import fixed_within, random_within
from lmmcli.model.prepare import Model, Problem, open_data, prepare_from
from lmmcli.model.settings import Settings
from lmmcli.model.solution import Solution, solve
from lmmcli.pls.covariance import Component, Covariance
from lmmcli.pls.structures import Diagonal
from lmmcli.spec import ModelSpec
from lmmcli.table import Source


@dataclass(frozen=True)
class Test:
    """Of one model against the largest that is nested in it."""

    against: int
    chisq: float
    df: int  # zero if the two are the same model
    boundary: bool


@dataclass(frozen=True)
class Comparison:
    solutions: list[Solution]
    same_span: bool
    criteria: list[float]  # under REML, all for the first model's basis of X
    tests: dict[int, Test]


def _names(formula: Formula) -> set[str]:
    """What the options for factors and groups may name."""
    variables = predictors(formula)
    return {*(v.label for v in variables), *(c for v in variables for c in v.columns)}


def _own_spec(spec: ModelSpec, formula: Formula, formulas: list[Formula]) -> ModelSpec:
    """Without the options that concern only other models. One that concerns none stays, to be refused."""
    variables = _names(formula), set().union(*map(_names, formulas))
    factors = {g.name for g in groups(formula)}, {g.name for other in formulas for g in groups(other)}

    def kept(option: Mapping[str, str], own: set[str], anywhere: set[str]) -> dict[str, str]:
        return {name: value for name, value in option.items() if name in own or name not in anywhere}

    return replace(
        spec,
        formula=formula.text,
        reference=kept(spec.reference, *variables),
        contrast=kept(spec.contrast, *variables),
        covariance=kept(spec.covariance, *factors),
        variogram=kept(spec.variogram, *factors),
    )


def _prepare(
    source: Source, formula: Formula, formulas: list[Formula], spec: ModelSpec, needs: Needs, settings: Settings
) -> Problem:
    """A model without random terms borrows one, and loads it with zero so that it has no effect."""
    borrowed = [term for other in formulas for term in other.random]
    padded = formula if formula.random else replace(formula, random=(min(borrowed, key=lambda t: len(t.terms.terms)),))
    problem = prepare_from(source, padded, _own_spec(spec, padded, formulas), needs, settings)
    if formula.random:
        return problem
    absent = Covariance([Component(0, Diagonal(1), np.zeros((problem.model.gram.columns.shapes[0][0], 1)))])
    return replace(problem, model=replace(problem.model, parts=[], covariance=absent))


def _problems(data: Any, texts: Sequence[str], spec: ModelSpec, settings: Settings) -> list[Problem]:
    if isinstance(texts, str) or len(texts) < 2:
        raise UsageError("A comparison needs at least two formulas.")
    formulas = [parse_formula(text) for text in texts]
    response = formulas[0].response
    if PLACEHOLDER in response.columns:
        raise UsageError(f"{PLACEHOLDER} stands for the responses of `lmmfit batch`; name one response.")
    for other in (formula.response for formula in formulas):
        if other.expr != response.expr:
            raise LmmError(f"Likelihoods of different responses, {response.label} and {other.label}, do not compare.")
    if not any(formula.random for formula in formulas):
        raise LmmError("None of the formulas has a random term, such as (1 | group).")
    needs = reduce(or_, (needs_of(formula, spec) for formula in formulas))
    source = open_data(data, needs, formulas, settings)
    return [_prepare(source, formula, formulas, spec, needs, settings) for formula in formulas]


def _free(model: Model) -> int:
    """The coefficients and covariance parameters, without those that are held at zero."""
    return model.gram.columns.p + (model.covariance.size if model.parts else 0)


def compare(data: Any, formulas: Sequence[str], spec: ModelSpec, settings: Settings, reml: bool | None) -> Comparison:
    """Without a choice of criterion, it is REML exactly when the fixed spans agree."""
    problems = _problems(data, formulas, replace(spec, reml=reml is not False), settings)
    widths = [problem.model.gram.columns.p for problem in problems]
    settings.phase("nesting")

    @cache
    def spans(small: int, large: int) -> bool:
        return widths[small] <= widths[large] and fixed_within(problems[small], problems[large])

    same_span = len(set(widths)) == 1 and all(spans(0, at) for at in range(1, len(problems)))
    if not same_span and (reml or spec.variogram):
        cause = "--variogram needs REML, which" if spec.variogram else "REML"
        advice = "" if spec.variogram else " Leave out --reml."
        raise LmmError(f"{cause} cannot compare models whose fixed effects or offsets differ.{advice}")
    reml = same_span and reml is not False
    solutions = [solve(problem.with_criterion(reml)) for problem in problems]
    bases = [np.linalg.slogdet(p.model.fixed_moments()).logabsdet if reml else 0.0 for p in problems]
    criteria = [float(s.estimates.criterion[0] + bases[0] - basis) for s, basis in zip(solutions, bases, strict=True)]

    settings.phase("nesting")
    tests = _tests(problems, criteria, lambda small, large: same_span or spans(small, large))
    return Comparison(solutions, same_span, criteria, tests)


def _tests(problems: list[Problem], criteria: list[float], spans: Callable[[int, int], bool]) -> dict[int, Test]:
    """`spans` tells whether one model's means lie within another's."""
    free, tests = [_free(problem.model) for problem in problems], {}
    order = sorted(range(len(problems)), key=free.__getitem__)
    for place, large in enumerate(order):
        for small in reversed(order[:place]):
            if not spans(small, large):
                continue
            inner, outer = problems[small], problems[large]
            nested, boundary = random_within(inner, outer)
            if nested:
                same = inner.model.gram.columns.p == outer.model.gram.columns.p and random_within(outer, inner)[0]
                df = 0 if same else free[large] - free[small]
                tests[large] = Test(small, max(0.0, criteria[small] - criteria[large]), df, boundary)
                break
    return tests
