"""The tails of t and F, in numpy alone: importing scipy.special takes longer than a small fit."""

import numpy as np

from lmmcli.arrays import Array

_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)
_LARGEST_DF = 1e18  # from here on, t is normal to every digit
_MOST_TERMS = 20_000


def stirling_error(a: Array) -> Array:
    """log Γ(a) less Stirling's (a − ½) log a − a + ½ log 2π."""
    small = np.minimum(a, 10)
    lifted = np.where(a < 10, a + 10, a)
    rising = np.prod([small + step for step in range(10)], axis=0)
    back = (small + 9.5) * np.log(small + 10) - (small - 0.5) * np.log(small) - 10 - np.log(rising)
    return np.polyval(_STIRLING, lifted**-2.0) / lifted + np.where(a < 10, back, 0)


def _beta_fraction(a: Array, b: Array, x: Array, y: Array) -> Array:
    """xᵃyᵇ / (B(a, b) Iₓ(a, b)) for y = 1 − x, by Lentz's method.

    This is the even part of the usual continued fraction. It takes x and y apart, so a huge a costs no digits.
    """
    gap = a * y - b * x + 1
    value = upper = a * gap / (a + 1)
    lower = np.zeros_like(value)
    for m in range(1, _MOST_TERMS):
        share = m * (b - m) * x / (a + (2 * m - 1))
        numerator = share * (a + (m - 1)) * (a + b + (m - 1)) * x / (a + (2 * m - 1))
        denominator = m + share + (a + m) * (gap + m * (1 + y)) / (a + (2 * m + 1))
        lower, upper = 1 / (denominator + numerator * lower), denominator + numerator / upper
        value = value * (change := lower * upper)
        if not (np.abs(change - 1) > 1e-14).any():
            break
    return value


def f_tail(f: Array, df_num: Array | float, df_den: Array) -> Array:
    """P(F > f); NaN where an argument is."""
    with np.errstate(all="ignore"):
        a, b, f = np.broadcast_arrays(np.minimum(df_den, _LARGEST_DF) / 2, np.divide(df_num, 2), f)
        x, y = a / (a + b * f), b * f / (a + b * f)
        drift = b * (f - 1) / (a + b)
        log_ratio = np.where(drift > -0.5, np.log1p(drift), np.log((a + b * f) / (a + b)))
        errors = stirling_error(np.array([a + b, a, b]))
        exponent = b * np.log(f) - (a + b) * log_ratio + errors[0] - errors[1] - errors[2]
        direct = y * (a + 0.5) > x * (b + 0.5)  # otherwise the other tail's fraction converges faster
        fraction = _beta_fraction(*np.where(direct, [a, b, x, y], [b, a, y, x]))
        tail = np.exp(exponent + np.log(a * b / (2 * np.pi * (a + b))) / 2 - np.log(fraction))
        return np.where(np.isposinf(f) & (a > 0), 0.0, np.where(direct, tail, 1 - tail))


def two_sided_p(t: Array, df: Array) -> Array:
    return f_tail(t * t, 1, df)
