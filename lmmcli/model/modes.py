"""The conditional modes and their standard deviations, on the user's scales."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lmmcli.arrays import Array
from lmmcli.model.solution import Solution
from lmmcli.pls.known import level_blocks


@dataclass(frozen=True)
class Modes:
    """One grouping factor's, each (the columns of all its terms, levels)."""

    mode: Array
    sd: Array  # given β, as in lme4
    prediction_sd: Array  # with β's uncertainty


def factor_modes(solution: Solution, f: int) -> Modes:
    model, estimates = solution.model, solution.estimates
    modes = model.gram.columns.view(estimates.effects[0], f)
    own = factor_effects(solution, f)
    to_user, unseen = own.to_user, np.vecdot(own.hidden, own.hidden)
    if basis := model.bases.get(f):
        modes, prior = modes @ basis.loadings.T, np.vecdot(basis.loadings, basis.loadings)
        blocks = level_blocks(estimates.point.elimination, f, basis, solution.posterior.fixed_root)
        lam = to_user @ estimates.point.lambdas[f][0]
        extra = unseen[:, None] * (prior + basis.unexplained) + np.vecdot(lam, lam)[:, None] * basis.unexplained
    else:
        blocks = solution.posterior.blocks(f, given_beta=True), solution.posterior.blocks(f, given_beta=False)
        extra = unseen[:, None]
    variances = (np.einsum("abm,ab->am", np.tensordot(to_user, block, 1), to_user) + extra for block in blocks)
    return Modes(to_user @ modes, *(np.sqrt(estimates.sigma2[0] * v.clip(min=0)) for v in variances))


@dataclass(frozen=True)
class FactorEffects:
    """One grouping factor's effects are σΛu for a spherical u, in either basis."""

    user: Array  # Λ (the columns of all its terms, r)
    engine: Array  # Λ (k, r)

    @cached_property
    def to_user(self) -> Array:
        """(columns, k): the terms' expected effects, given the engine's."""
        return self.user @ np.linalg.pinv(self.engine, rcond=1e-12)

    @cached_property
    def hidden(self) -> Array:
        """(columns, r): the part of Λ that the engine cannot see. It is zero unless the columns are dependent."""
        return (self.user - self.to_user @ self.engine) * (self.engine.shape[1] > len(self.engine))


def factor_effects(solution: Solution, f: int) -> FactorEffects:
    parts = [part for part in solution.model.parts if part.factor == f]
    engine = solution.estimates.point.lambdas[f][0].astype(float)
    user, row, column = np.zeros((sum(len(part.names) for part in parts), engine.shape[1])), 0, 0
    for part in parts:
        if part.component is not None:
            own = solution.estimates.relative_factor(part)[0]
            user[row : row + len(own), column : column + own.shape[1]] = own
            column += own.shape[1]
        row += len(part.names)
    return FactorEffects(user, engine)
