"""All that predictions need of a fit: no rows, no response, and nothing that depends on the plan or on θ."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.design import Design
from lmmcli.design.levels import Grouping
from lmmcli.errors import LmmError
from lmmcli.model.aliasing import Aliasing, find_aliasing
from lmmcli.model.limits import check_factorization, check_memory, predicted_memory
from lmmcli.model.matrices import in_bases, level_weights
from lmmcli.model.modes import FactorEffects, factor_effects
from lmmcli.model.settings import Settings
from lmmcli.model.solution import Solution
from lmmcli.notes import Note
from lmmcli.pls.elimination import Elimination
from lmmcli.pls.known import LevelBasis
from lmmcli.pls.level_posterior import LevelPosterior, by_level
from lmmcli.pls.plan import make_plan
from lmmcli.pls.posterior import Posterior
from lmmcli.pls.products import Gram
from lmmcli.pls.strata import mixed
from lmmcli.pls.system import arrange


@dataclass(frozen=True)
class Predictor:
    design: Design
    groupings: tuple[Grouping, ...]  # the design's, with the further levels of known covariances
    bases: Mapping[int, LevelBasis]
    gram: Gram  # of the design's columns, with the strata's precisions applied
    factors: tuple[FactorEffects, ...]
    effects: Array  # the modes of all those levels and then β, in the design's bases
    sigma2: float
    ratios: Array  # each stratum's residual variance over σ²
    aliasing: Aliasing | None
    notes: tuple[Note, ...]  # what bears on every prediction

    @cached_property
    def level_design(self) -> Design:
        """The design for new rows: it knows all levels, and reaches the effects of dependent columns too."""
        pairs = zip(self.design.whitening, self.design.independent, self.factors, strict=True)
        maps = tuple(basis if independent.all() else own.to_user for basis, independent, own in pairs)
        encoding = replace(self.design.encoding, groupings=self.groupings)
        every = tuple(np.ones(basis.shape[1], bool) for basis in maps)
        return replace(self.design, encoding=encoding, triangles=maps, independent=every)

    def posterior(self, settings: Settings) -> LevelPosterior:
        """Factor the model again, by the plan that suits this machine."""
        check_factorization(settings.factorization)
        settings.phase("factoring")
        gram = in_bases(self.gram, self.bases)
        plan = make_plan(gram, settings.factorization, 1, settings.max_memory)
        check_memory(self.design.encoding, plan, predicted_memory(gram, plan, 0), settings.max_memory)
        with np.errstate(all="ignore"):
            elimination = Elimination(arrange(gram, plan), [own.engine[None] for own in self.factors])
        if not np.isfinite(elimination.log_det).all():
            raise LmmError("The model's cross-products are not positive definite, so it has no standard errors.")
        return LevelPosterior(Posterior(elimination), self.bases)


def _turned(basis: LevelBasis, counts: Array) -> LevelBasis:
    """The same covariance, by loadings that are orthogonal under other total weights, as `change_gram` expects."""
    fitted = basis.loadings[: len(counts)]
    return replace(basis, loadings=basis.loadings @ np.linalg.eigh(fitted.T * counts @ fitted)[1])


def make_predictor(solution: Solution) -> Predictor:
    model, estimates = solution.model, solution.estimates
    ratios, gram, bases = estimates.ratios[0], solution.problem.products.gram, model.bases
    if len(ratios) > 1:
        gram = mixed(gram, 1 / ratios)
        bases = {f: _turned(basis, level_weights(gram, f)) for f, basis in bases.items()}
    notes = []
    if not estimates.optimum.converged[0]:
        notes.append(Note("not_converged", "The fit behind these predictions did not converge."))
    if model.spec.robust:
        notes.append(Note("not_robust", "The standard errors of predictions are the model's, not those of --robust."))
    return Predictor(
        model.design,
        model.groupings,
        bases,
        gram.map(lambda array: array.astype(float, copy=False)),
        tuple(factor_effects(solution, f) for f in range(len(model.groupings))),
        by_level(estimates.effects, model.gram.columns, model.bases)[0],
        float(estimates.sigma2[0]),
        ratios,
        find_aliasing(solution.problem),
        tuple(notes),
    )
