"""The studentized range, on the scale of one pair's t statistic.

P(max |t| > t) is the mean of g(ts) over s = √(χ²/df), where g is the same tail for known variance. g is tabulated
once, as its ratio to one pair's tail. That ratio lies between one and the number of pairs, so small tails keep their
relative accuracy.
"""

from functools import lru_cache

import numpy as np
from scipy.special import log_ndtr, ndtr, stdtrit

from lmmcli.arrays import Array
from lmmcli.inference.distributions import stirling_error, two_sided_p

_STEP, _REACH = 0.01, 16.0  # of the table; beyond it the ratio is the number of pairs
_DEPTH = 40.0  # how far the outer integrand's logarithm falls within the range of integration
_ENTRIES = 500_000


@lru_cache(maxsize=4)
def _ratio_table(means: int) -> Array:
    """log(g(t) / 2Φ(−t)), from the density of the largest mean and the chance that another lies far below it."""
    t = np.arange(0, _REACH + 3.5 * _STEP, _STEP)[:, None]
    z = t / np.sqrt(2) + np.arange(-9, 9.01, 0.1)
    below = log_ndtr(z)
    with np.errstate(divide="ignore"):
        some_far = -np.expm1((means - 1) * np.log1p(-np.exp(log_ndtr(z - np.sqrt(2) * t) - below)))
    tail = (np.exp((means - 1) * below - z**2 / 2) * some_far).sum(axis=1) * 0.1 * means / np.sqrt(2 * np.pi)
    return np.log(tail / (2 * ndtr(-t[:, 0])))


def _log_known_tail(t: Array, means: int) -> Array:
    """log g(t), by cubic interpolation."""
    table, place = _ratio_table(means), np.minimum(t, _REACH) / _STEP
    first = np.maximum(place.astype(np.intp) - 1, 0)
    u, (d1, d2, d3) = place - first, (np.diff(table, order)[first] for order in (1, 2, 3))
    return table[first] + u * (d1 + (u - 1) / 2 * (d2 + (u - 2) / 3 * d3)) + np.log(2) + log_ndtr(-t)


def _tail(t: Array, df: Array, means: int) -> Array:
    """The trapezoid rule in log s, about the peak of one pair's integrand."""
    room = _DEPTH / df
    low, high = -room - np.sqrt(room), np.log1p(2 * room + 2 * np.sqrt(room)) / 2
    nodes = int(np.clip((high - low).max() * 8 * np.log(means), 48, 4000))
    out, width = np.empty(len(t)), (high - low) / nodes
    start = low - np.log1p(t**2 / df) / 2
    step = _ENTRIES // nodes
    for at in range(0, len(t), step):
        some = slice(at, at + step)
        u = start[some, None] + width[some, None] * np.arange(nodes + 1)
        density = df[some, None] * (u - np.expm1(2 * u) / 2)
        out[some] = np.exp(density + _log_known_tail(t[some, None] * np.exp(u), means)).sum(axis=1)
    return np.minimum(out * width * np.sqrt(df / np.pi) * np.exp(-stirling_error(df / 2)), 1)


def tukey_p(t: Array, df: Array, means: int) -> Array:
    """The chance that the largest |t| among all pairs of so many means exceeds |t|; NaN where t or df is."""
    out = two_sided_p(t, df)
    if means > 2:
        for some in (np.isfinite(t) & (df > 0) & (df < 30), np.isfinite(t) & (df >= 30)):
            if some.any():
                out[some] = _tail(np.abs(t[some]), np.minimum(df[some], 1e12), means)
    return out


def tukey_quantile(level: float, df: Array, means: int) -> Array:
    """The t that all pairs stay within at that level. Secant steps on log scales, from Bonferroni's bound."""
    if means <= 2:
        return -stdtrit(df, (1 - level) / 2)
    distinct, back = np.unique(df.astype(np.float32), return_inverse=True)
    df = distinct.astype(float)

    def miss(log_t: Array, some: Array) -> Array:
        """log(−log P(within)) is nearly straight in log t at every level."""
        tail = np.minimum(tukey_p(np.exp(log_t), df[some], means), 1 - 1e-15)
        return np.log(np.log1p(-tail) / np.log(level))

    active = np.flatnonzero(df > 0)
    out = np.log(-stdtrit(df, (1 - level) / (means * (means - 1))))
    error, step = miss(out[active], active), np.full(len(active), -0.02)
    for _ in range(60):
        out[active] += step
        going = np.abs(step) > 1e-8
        if not going.any():
            break
        active, old, step = active[going], error[going], step[going]
        error = miss(out[active], active)
        step = np.clip(step * np.divide(error, old - error, out=np.zeros_like(old), where=old != error), -2, 2)
    return np.exp(out)[back]
