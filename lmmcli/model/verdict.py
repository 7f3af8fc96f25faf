"""What a user should know about an optimum: where it is singular, and whether it was reached."""

from dataclasses import replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.formula import Formula, RandomTerm, Terms
from lmmcli.model.estimates import Estimates
from lmmcli.model.terms import RandomPart
from lmmcli.notes import Note


def verdict_notes(estimates: Estimates, at: int) -> list[Note]:
    """The notes on one of the responses."""
    model, optimum, notes = estimates.model, estimates.optimum, []
    level = []
    if estimates.singular[at] or optimum.flat[at].any():
        for number, part in enumerate(model.parts):
            if part.component is None:
                continue
            theta = optimum.theta[at : at + 1, model.covariance.places[part.component]]
            bounded = model.covariance.components[part.component].structure.bounds(theta)[0]
            if bounded:
                notes.append(Note("singular", _singular_message(estimates, number, theta)))
            vacuous = bounded and part.term.structure in ("cs", "ar1")  # ρ means nothing without variances
            if optimum.flat[at, model.covariance.steps[part.component]].sum() > 0.05 and not vacuous:
                level.append(part.term.label)
    if estimates.noiseless[at]:
        notes.append(Note("singular", "Singular fit: the residual variance is zero, to the precision of the search."))
    elif level:
        message = (
            f"The data cannot tell the variances of {' and '.join(level)} from other terms: other values fit as well."
        )
        notes.append(Note("not_identified", message))
    if not optimum.converged[at]:
        message = f"The search ended with a decrease of {optimum.decrease[at]:.2g} in the criterion still expected."
        notes.append(Note("not_converged", message))
    return notes


def _singular_message(estimates: Estimates, number: int, theta: Array) -> str:
    model = estimates.model
    part, formula = model.parts[number], model.design.encoding.formula
    assert part.component is not None
    term, component = part.term, model.covariance.components[part.component]
    factor = part.to_user @ component.structure.factor(theta)[0]
    if not factor.any():
        return f"Singular fit: {term.label} has no variance." + _advice(formula, number, None, "The same fit")
    owners = model.design.encoding.random[number].owners - term.terms.intercept
    if zero := [name for name, row in zip(part.names, factor, strict=True) if not row.any()]:
        alive = set(owners[factor.any(axis=1)])
        kept = Terms(-1 in alive, tuple(t for j, t in enumerate(term.terms.terms) if j in alive))
        numeric = len(owners) == len(term.terms.terms) + term.terms.intercept
        advice = (
            _advice(formula, number, replace(term, terms=kept), "The same fit")
            if numeric and term.structure == "diag"
            else ""
        )
        return f"Singular fit: in {term.label}, {', '.join(zero)} has no variance.{advice}"
    if term.structure != "us":
        return f"Singular fit: the correlation in {term.label} is at its bound, {theta[0, -1]:.3g}."
    if len(factor) == 2:
        collapse = f"the correlation of {' and '.join(part.names)} is {'+' if factor[0] @ factor[1] > 0 else '-'}1"
    else:
        rank = np.count_nonzero(factor.any(axis=0))
        collapse = (
            f"the covariance has rank {rank} of {len(factor)}, and {_null_direction(part, factor)} has no variance"
        )
    simpler = _without_weakest(term, owners, np.linalg.norm(factor, axis=1))
    return f"Singular fit: in {term.label}, {collapse}." + _advice(formula, number, simpler, "A simpler model")


def _null_direction(part: RandomPart, factor: Array) -> str:
    """A combination of the term's effects that does not vary: the first that the earlier ones determine."""
    sd = np.linalg.norm(factor, axis=1)
    rank = np.count_nonzero(factor.any(axis=0))
    weights = np.linalg.svd((factor / sd[:, None])[: rank + 1])[0][:, -1]
    shown = np.flatnonzero(np.abs(weights) > 1e-3)
    weights = weights / sd[: rank + 1]
    weights /= weights[shown[-1]]
    return " ".join(f"{weights[j]:+.3g}*{part.names[j]}" for j in shown[::-1]).removeprefix("+1*")


def _without_weakest(term: RandomTerm, owners: Array, sd: Array) -> RandomTerm:
    """Drop the slope with the least variance among those of the highest degree."""
    slopes = term.terms.terms
    highest = max(len(slope.variables) for slope in slopes)
    candidates = [j for j, slope in enumerate(slopes) if len(slope.variables) == highest]
    weakest = min(candidates, key=lambda j: sd[owners == j].max())
    kept = tuple(slope for j, slope in enumerate(slopes) if j != weakest)
    return replace(term, terms=Terms(term.terms.intercept or not kept, kept))


def _advice(formula: Formula, number: int, simpler: RandomTerm | None, lead: str) -> str:
    random = [*formula.random[:number], *([simpler] if simpler else []), *formula.random[number + 1 :]]
    if not random:
        return " The fit is that of ordinary least squares."
    fixed = [term.label for term in (*formula.fixed.terms, *formula.offsets)]
    if not (formula.fixed.intercept and fixed):
        fixed.insert(0, str(int(formula.fixed.intercept)))
    return f" {lead}: {formula.response.label} ~ {' + '.join([*fixed, *(term.label for term in random)])}"
