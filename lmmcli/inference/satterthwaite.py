"""Satterthwaite's degrees of freedom: 2v²/Var(v̂) for a contrast's variance v, from the observed Hessian."""

import numpy as np

from lmmcli.arrays import Array
from lmmcli.model.estimates import Estimates

_SOLVE_ENTRIES = 500_000


def satterthwaite_df(estimates: Estimates, contrasts: Array) -> Array:
    """(R, J), for contrasts (J, p) in the engine's basis."""
    point = estimates.point
    out = np.empty((len(estimates.members), len(contrasts)))
    for start in range(0, len(contrasts), step := max(4, _SOLVE_ENTRIES // point.system.columns.size)):
        some = contrasts[start : start + step]
        images, slopes = point.variance_slopes(some[None])
        relative = slopes / np.vecdot(images, some).astype(float)[..., None] - point.shrink[:, None]
        out[:, start : start + step] = 2 / estimates.sampling_variance(np.ones(relative.shape[:2]), relative)
    return out
