"""Wald limits: t for coefficients, and normal on the log or Fisher-z scale for the other parameters."""

import numpy as np
lazy from scipy.special import stdtrit

from lmmcli.arrays import Array
from lmmcli.inference.coefficients import fit_coefficients
from lmmcli.inference.parameters import Chart, Parameter
from lmmcli.model.confidence import normal_quantile
from lmmcli.model.estimates import Estimates
from lmmcli.model.solution import Solution

SIDES = np.array([-1.0, 1.0])


def coefficient_limits(solution: Solution, coefficients: list[int], level: float, ddf: str) -> Array:
    """(coefficients, 2). Without degrees of freedom the quantile is the normal's."""
    if not coefficients:
        return np.empty((0, 2))
    tests = fit_coefficients(solution, ddf)
    quantile = np.where(np.isnan(tests.df[0]), normal_quantile(level), stdtrit(tests.df[0], (1 + level) / 2))
    return (tests.estimate[0, :, None] + SIDES * (quantile * tests.std_error[0])[:, None])[coefficients]


def working_error(estimates: Estimates, gradient: Array) -> float:
    """The standard error of a function with this gradient (size + 1,) in a chart's coordinates."""
    variance = gradient[:-1] @ estimates.theta_vcov[0] @ gradient[:-1] + 2 * gradient[-1] ** 2 / estimates.point.dof[0]
    return float(np.sqrt(variance))


def variance_limits(estimates: Estimates, parameters: list[Parameter], level: float) -> Array:
    """(parameters, 2), NaN for an estimate on a bound."""
    chart, limits = Chart.at(estimates.point, np.zeros(1)), np.full((len(parameters), 2), np.nan)
    for parameter, row in zip(parameters, limits, strict=True):
        if parameter.range[0] < parameter.estimate(estimates)[0] < parameter.range[1]:
            psi = parameter.working(chart, [0, 0])
            if (error := working_error(estimates, psi.gradient[0])) > 0:
                row[:] = parameter.natural(psi.value + SIDES * normal_quantile(level) * error, [0, 0])
    return limits
