"""Confidence intervals by any method: which parameters get them, and what the user should know."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lmmcli.arrays import Array
from lmmcli.errors import LmmError, UsageError, listing
from lmmcli.inference.bootstrap import bootstrap_limits
from lmmcli.inference.parameters import Parameter, variance_parameters
from lmmcli.inference.profile import coefficient_profiles, variance_profiles
from lmmcli.inference.wald import coefficient_limits, variance_limits
from lmmcli.model.confidence import check_level
from lmmcli.model.prepare import Model
from lmmcli.model.solution import Solution, solve
from lmmcli.notes import Note


@dataclass(frozen=True)
class Intervals:
    names: list[str]
    estimate: Array
    limits: Array  # (names, 2), NaN where there is none
    notes: list[Note]
    complete: bool  # whether every search converged


def _chosen(model: Model, wanted: Sequence[str]) -> tuple[list[Parameter], list[int]]:
    """By name, or as `fixed` and `random`. No choice is all."""
    parameters, coefficients = variance_parameters(model), model.design.names
    sets = {"random": [parameter.name for parameter in parameters], "fixed": coefficients}
    known, names = [*sets["random"], *coefficients], set[str]()
    for name in wanted:
        if name not in sets and name not in known:
            shown = listing(known, 20)
            raise LmmError(f"The model has no parameter {name!r}. Choose fixed, random, or from {shown}.")
        names.update([name] if name in known else sets[name])
    if not wanted:
        names = set(known)
    if not names:
        raise LmmError("The model has no coefficients.")
    return [each for each in parameters if each.name in names], [j for j, c in enumerate(coefficients) if c in names]


def check_request(model: Model, method: str, level: float, wanted: Sequence[str]) -> tuple[list[Parameter], list[int]]:
    """The parameters and coefficients that get intervals. It needs no estimates, so it can come before the fit."""
    check_level(level)
    if model.spec.robust and method != "wald":
        raise UsageError(f"--method {method} trusts the model's covariance, so --robust needs --method wald.")
    return _chosen(model, wanted)


def _profile(
    solution: Solution, parameters: list[Parameter], coefficients: list[int], level: float, ddf: str
) -> tuple[Array, list[Note]]:
    if solution.model.spec.variogram:
        fixed = coefficient_limits(solution, coefficients, level, ddf)
        message = "--variogram leaves only the REML criterion to profile, so the coefficients get Wald intervals."
        return np.vstack([variance_profiles(solution, parameters, level), fixed]), [Note("profile_reml", message)]
    notes = []
    if solution.model.spec.reml:
        solution = solve(solution.problem.with_criterion(reml=False))
        notes.append(Note("profile_ml", "The estimates are REML's; the limits are from the ML deviance, as in lme4."))
        notes += [note for note in solution.notes if note.code == "not_converged"]
    limits = variance_profiles(solution, parameters, level), coefficient_profiles(solution, coefficients, level)
    return np.vstack(limits), notes


def intervals(
    solution: Solution, method: str, level: float, wanted: Sequence[str], ddf: str, replicates: int, seed: int
) -> Intervals:
    parameters, coefficients = check_request(solution.model, method, level, wanted)
    estimates = solution.estimates
    with np.errstate(all="ignore"):  # a correlation of an effect without variance is NaN
        estimate = np.array([*(each.estimate(estimates)[0] for each in parameters), *estimates.beta[0, coefficients]])
        if method == "profile":
            limits, notes = _profile(solution, parameters, coefficients, level, ddf)
        elif method == "bootstrap":
            limits, notes = bootstrap_limits(solution, parameters, coefficients, level, replicates, seed)
        else:
            fixed = coefficient_limits(solution, coefficients, level, ddf)
            limits, notes = np.vstack([variance_limits(estimates, parameters, level), fixed]), []
    names = [*(each.name for each in parameters), *(solution.model.design.names[j] for j in coefficients)]
    if lacking := ", ".join(name for name, row in zip(names, limits, strict=True) if np.isnan(row).any()):
        if method == "wald":
            message = f"On a bound there is no Wald interval, so {lacking} needs --method profile."
            notes.append(Note("wald_on_bound", message))
        elif method == "profile":
            notes.append(Note("not_converged", f"The search for a limit of {lacking} failed. Try --method bootstrap."))
    if endless := ", ".join(name for name, row in zip(names, limits, strict=True) if np.isinf(row).any()):
        notes.append(Note("infinite_limit", f"The data leave the interval of {endless} without end."))
    notes = [*solution.notes, *notes]
    return Intervals(names, estimate, limits, notes, all(note.code != "not_converged" for note in notes))
