"""The t tests of the coefficients."""

from dataclasses import dataclass

import numpy as np

from lmmcli.arrays import Array
from lmmcli.inference.distributions import two_sided_p
from lmmcli.inference.methods import method_of
from lmmcli.inference.statistic import Wald
from lmmcli.model.solution import Solution


@dataclass(frozen=True)
class Coefficients:
    """For R responses."""

    estimate: Array  # (R, p)
    vcov: Array  # (R, p, p)
    df: Array  # (R, p), NaN without a method

    @property
    def std_error(self) -> Array:
        """A robust variance may be zero, or by rounding just under it."""
        return np.sqrt(self.vcov.diagonal(0, 1, 2).clip(min=0))

    @property
    def t(self) -> Array:
        error = self.std_error
        return self.estimate / np.where(error > 0, error, np.nan)

    @property
    def p(self) -> Array:
        return two_sided_p(self.t, self.df)


def t_tests(method: Wald) -> Coefficients:
    design, beta = method.estimates.model.design, method.estimates.beta
    vcov = design.to_user(design.to_user(method.vcov).mT)
    return Coefficients(beta, vcov, method.df(design.to_engine(np.eye(beta.shape[1]))))


def fit_coefficients(solution: Solution, ddf: str) -> Coefficients:
    return t_tests(method_of(solution, ddf))
