"""The profile deviance by brute force on the dense oracle."""

from dataclasses import replace

import numpy as np
from scipy import optimize

from tests import oracle


def sd(block, a):
    return lambda sigmas, ratios: np.sqrt(sigmas[block][a, a])


def correlation(block, a, b):
    return lambda sigmas, ratios: sigmas[block][a, b] / np.sqrt(sigmas[block][a, a] * sigmas[block][b, b] + 1e-300)


def residual_sd(stratum=0):
    return lambda sigmas, ratios: np.sqrt(ratios[stratum])


def at_coefficient(problem, j, value, starts=4):
    rest = replace(problem, y=problem.y - value * problem.x[:, j], x=np.delete(problem.x, j, axis=1))
    if rest.x.shape[1]:
        return oracle.best(rest, starts).criterion
    return _least(problem, lambda search, t: _without_x(rest, *search.unpack(t)), starts)


def _without_x(problem, roots, ratios):
    n = len(problem.y)
    gls = _gls(replace(problem, x=np.ones((n, 1))), roots, ratios)
    return gls.criterion + n * np.log((gls.whiten(problem.y) ** 2).mean() / gls.sigma2)


def _gls(problem, roots, ratios):
    spread = oracle._spread([oracle._independent(term) for term in problem.blocks], roots)
    return oracle._Gls(problem, spread, ratios[oracle._strata(problem)] / oracle._weights(problem))


def at_sd(problem, function, value, starts=3):
    """σ is whatever gives the standard deviation that value."""
    dof = len(problem.y) - problem.reml * problem.x.shape[1]

    def deviance(search, t):
        roots, ratios = search.unpack(t)
        gls = _gls(problem, roots, ratios)
        share = gls.sigma2 * (function([r @ r.T for r in roots], ratios) / value) ** 2 + 1e-300
        return gls.criterion + dof * (share - np.log(share) - 1)

    return _least(problem, deviance, starts)


def at_correlation(problem, function, value, starts=3):
    def miss(search, t):
        roots, ratios = search.unpack(t)
        return np.arctanh(0.99999999 * function([r @ r.T for r in roots], ratios)) - np.arctanh(0.99999999 * value)

    return _least(problem, lambda search, t: search.objective(t), starts, miss)


def _least(problem, deviance, starts, constraint=None):
    search, rng, values = oracle._Search(problem), np.random.default_rng(0), []
    equal = [{"type": "eq", "fun": lambda t: constraint(search, t)}] if constraint else []
    bounds = [(low, high if high < 2 else None) for low, high in zip(search.bounds.lb, search.bounds.ub, strict=True)]
    for start in [0, *range(3, 2 + starts)]:
        with np.errstate(all="ignore"):
            run = optimize.minimize(
                lambda t: deviance(search, t.clip(-20, 20)),
                search.start(start, rng),
                jac=bool(constraint) or None,
                method="SLSQP" if constraint else "L-BFGS-B",
                bounds=search.bounds if constraint else bounds,
                constraints=equal,
                options={"ftol": 1e-9 if constraint else 1e-12, "maxiter": 300},
            )
        if np.isfinite(run.fun) and not (constraint and abs(constraint(search, run.x)) > 1e-5):
            values.append(run.fun)
    return min(values, default=np.inf)


def rises(problem, least, rows, functions, starts=3):
    """For each limit: the parameter, whether the limit is a bound, and the deviance there less the least.

    `functions` has one entry for each row before the coefficients. A bound is tried from just inside.
    """
    for at, row in enumerate(rows):
        name = row["parameter"]
        for limit in (row["lower"], row["upper"]):
            if at >= len(functions):
                yield name, False, at_coefficient(problem, at - len(functions), limit, starts) - least
            elif name.startswith(("cor", "rho")):
                bound = abs(limit) == 1 or row.get("lowest") == limit
                if not bound or row["upper"] - row["lower"] < 2:
                    inside = limit * (1 - 1e-5 * bound)
                    yield name, bound, at_correlation(problem, functions[at], inside, starts) - least
            else:
                yield name, not limit, at_sd(problem, functions[at], limit or 0.01 * row["upper"], starts) - least


def functions_of(problem, parts):
    """For unstructured and diagonal terms, in the order of the table."""
    found = []
    for at, (block, part) in enumerate(zip(problem.blocks, parts, strict=True)):
        k = block.z.shape[2]
        if part.component is not None:
            found += [sd(at, a) for a in range(k)]
            found += [correlation(at, a, b) for a in range(k) for b in range(a + 1, k) if block.structure == "us"]
    return [*found, residual_sd()]
