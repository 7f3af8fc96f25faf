"""The t tests of the coefficients."""

from dataclasses import dataclass

import numpy as np

from lmmcli.arrays import Array
from lmmcli.inference.satterthwaite import satterthwaite_df
from lmmcli.model.estimates import Estimates
from lmmcli.model.solution import Solution


@dataclass(frozen=True)
class Coefficients:
    """For R responses."""

    estimate: Array  # (R, p)
    vcov: Array  # (R, p, p)
    df: Array  # (R, p), NaN without a method

    @property
    def std_error(self) -> Array:
        return np.sqrt(self.vcov.diagonal(0, 1, 2))

    @property
    def t(self) -> Array:
        return self.estimate / self.std_error

    @property
    def p(self) -> Array:
        return two_sided_p(self.t, self.df)


def two_sided_p(t: Array, df: Array) -> Array:
    if np.isnan(df).all():
        return np.full(t.shape, np.nan)
    from scipy.special import stdtr

    return 2 * stdtr(df, -np.abs(t))


def coefficients(estimates: Estimates, ddf: str) -> Coefficients:
    df = np.full(estimates.beta.shape, np.nan)
    if ddf == "satterthwaite":
        df = satterthwaite_df(estimates, estimates.model.design.to_engine(np.eye(df.shape[1])))
    return Coefficients(estimates.beta, estimates.vcov, df)


def fit_coefficients(solution: Solution, ddf: str) -> Coefficients:
    return coefficients(solution.estimates, ddf)
