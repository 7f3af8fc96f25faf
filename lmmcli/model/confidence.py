"""The level of an interval."""

from statistics import NormalDist

from lmmcli.errors import UsageError


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise UsageError(f"The level must lie between 0 and 1, as 0.95 does, not {level:g}.")


def normal_quantile(level: float) -> float:
    """The half-width of an interval, in standard errors."""
    return -NormalDist().inv_cdf((1 - level) / 2)
