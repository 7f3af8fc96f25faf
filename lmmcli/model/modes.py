"""The conditional modes and their standard deviations, on the user's scales."""

from dataclasses import dataclass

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
    to_user, unseen = _user_map(solution, f)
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


def _user_map(solution: Solution, f: int) -> tuple[Array, Array]:
    """The matrix that gives the terms' effects from the factor's, and each effect's variance that it cannot see.

    The latter is zero unless the terms' columns are dependent.
    """
    parts = [part for part in solution.model.parts if part.factor == f]
    engine = solution.estimates.point.lambdas[f][0]
    user, row, column = np.zeros((sum(len(part.names) for part in parts), engine.shape[1])), 0, 0
    for part in parts:
        if part.component is not None:
            own = solution.estimates.relative_factor(part)[0]
            user[row : row + len(own), column : (column := column + own.shape[1])] = own
        row += len(part.names)
    inverse = np.linalg.pinv(engine, rcond=1e-12)
    hidden = user - user @ inverse @ engine if engine.shape[1] > len(engine) else 0 * user
    return user @ inverse, np.vecdot(hidden, hidden)
