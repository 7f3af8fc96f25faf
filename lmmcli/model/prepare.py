"""From data and a specification to a model that is ready to solve."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.assemble import Products, assemble
from lmmcli.design.conditioning import Conditioner
from lmmcli.design.data import Data
from lmmcli.design.design import Design
from lmmcli.design.levels import Grouping
from lmmcli.design.needs import Needs, needs_of
from lmmcli.design.passes import Passes
from lmmcli.design.survey import learn_encoding, take_census
from lmmcli.design.totals import check_totals
from lmmcli.errors import LmmError
from lmmcli.formula import Formula, locate, parse_formula
from lmmcli.model.limits import CHOLMOD_ADVICE, check_factorization, check_memory, check_size, predicted_memory
from lmmcli.model.matrices import check_known, in_bases, known_bases
from lmmcli.model.settings import Settings
from lmmcli.model.terms import RandomPart, random_parts
from lmmcli.notes import Note
from lmmcli.pls.covariance import Covariance
from lmmcli.pls.known import LevelBasis, change_responses
from lmmcli.pls.objective import Objective
from lmmcli.pls.plan import Plan, make_plan
from lmmcli.pls.products import Gram, Responses
from lmmcli.pls.strata import StratifiedObjective
from lmmcli.spec import ModelSpec
from lmmcli.table import MissingColumn, Source, open_source
from lmmcli.table.source import held_in_memory


@dataclass(frozen=True)
class Model:
    """Everything but the response, so that batches and bootstraps can share it."""

    spec: ModelSpec
    design: Design
    groupings: tuple[Grouping, ...]  # the design's, with the further levels of known covariances
    bases: dict[int, LevelBasis]  # of the factors with a known covariance
    gram: Gram  # in those bases
    parts: list[RandomPart]
    covariance: Covariance
    plan: Plan
    memory: float  # the predicted peak, in bytes
    notes: tuple[Note, ...]

    @property
    def nobs(self) -> int:
        return int(self.gram.count.sum())

    @property
    def parameters(self) -> int:
        """All of them: coefficients, covariance parameters and residual variances."""
        strata = self.design.encoding.strata
        return self.gram.columns.p + sum(part.parameters for part in self.parts) + (len(strata.levels) if strata else 1)

    def fixed_moments(self) -> Array:
        """X'WX over all strata, in the engine's basis: (p, p)."""
        return self.gram.fixed().sum(axis=0).astype(float)

    def objective(self, responses: Responses) -> Objective:
        """A fresh workspace, for cross-products over the design's columns."""
        strata = self.design.encoding.strata
        kind = StratifiedObjective if strata and len(strata.levels) > 1 else Objective
        changed = change_responses(responses, self.design.columns, self.bases)
        return kind(self.gram, changed, self.plan, self.covariance, self.spec.reml)

    def with_gram(self, gram: Gram) -> Model:
        """The same model on other cross-products. Not for known covariances, whose bases depend on the weights."""
        assert not self.bases
        return replace(self, gram=gram)


@dataclass(frozen=True)
class Problem:
    model: Model
    products: Products
    data: Data
    settings: Settings

    def with_criterion(self, reml: bool) -> Problem:
        return replace(self, model=replace(self.model, spec=replace(self.model.spec, reml=reml)))


def open_data(data: Any, needs: Needs, formulas: list[Formula], settings: Settings) -> Source:
    settings.phase("reading")
    try:
        source = open_source(data, needs.request, settings.read)
    except MissingColumn as error:
        places = [locate(formula, error.column) for formula in formulas if error.column in formula.columns]
        raise LmmError("\n".join([str(error), *places[:1]])) from None
    return held_in_memory(source) if needs.totals_by else source  # a total's rows may lie anywhere


def prepare(data: Any, spec: ModelSpec, settings: Settings) -> Problem:
    formula = parse_formula(spec.formula)
    needs = needs_of(formula, spec)
    return prepare_from(open_data(data, needs, [formula], settings), formula, spec, needs, settings)


def prepare_from(
    source: Source, formula: Formula, spec: ModelSpec, needs: Needs, settings: Settings, repeats: int = 1
) -> Problem:
    """On the rows that `needs` allows. `repeats` is the number of responses that the plan will serve."""
    if not formula.random:
        raise LmmError(f"{formula.text} has no random term, such as (1 | group).")
    check_factorization(settings.factorization)
    settings.phase("encoding")
    passes = Passes(source, settings.mapper)
    census = take_census(needs, passes)
    encoding = learn_encoding(formula, spec, needs, census, passes)
    check_size(encoding, settings.max_memory)
    check_known(spec, encoding)
    data = Data(passes, encoding, needs, census)
    if spec.totals_by:
        check_totals(encoding, *next(data.frames()))
    settings.phase("accumulating")
    with np.errstate(over="ignore", invalid="ignore"):  # overflow has its own error
        products = assemble(data, Conditioner(encoding, data.sample()))
    design, gram = products.design, products.gram
    bases, groupings = known_bases(spec, encoding, gram, settings)
    gram = in_bases(gram, bases)
    settings.phase("planning")
    parts, covariance, notes = random_parts(design, gram)
    plan = make_plan(gram, settings.factorization, repeats, settings.max_memory)
    held = 32.0 * len(needs.columns) * min(sum(census.sizes), np.inf if source.resident else 2**21)
    memory = predicted_memory(gram, plan, held)
    notes = [*source.notes, *census.notes(needs), *_design_notes(design, plan), *notes]
    model = Model(spec, design, groupings, bases, gram, parts, covariance, plan, memory, tuple(notes))
    return Problem(model, products, data, settings)


def check_affordable(problem: Problem) -> None:
    model = problem.model
    check_memory(model.design.encoding, model.plan, model.memory, problem.settings.max_memory)


def _design_notes(design: Design, plan: Plan) -> list[Note]:
    notes = []
    if dropped := [name for name, kept in zip(design.encoding.fixed.names, design.kept, strict=True) if not kept]:
        count = f"{len(dropped)} column{'s that depend' if len(dropped) > 1 else ' that depends'}"
        notes.append(Note("columns_dropped", f"Dropped {count} on earlier ones: {', '.join(dropped)}."))
    if plan.wants_cholmod:
        notes.append(Note("cholmod_missing", f"This model would probably be faster with CHOLMOD: {CHOLMOD_ADVICE}."))
    return notes
