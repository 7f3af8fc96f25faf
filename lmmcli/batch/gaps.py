"""Whether a response with missing cells has, on its own rows, the model that all rows have."""

import numpy as np

from lmmcli.arrays import Array
from lmmcli.design.frame import Frame
from lmmcli.pls.accumulate import Rows
from lmmcli.pls.blocks import sum_by
from lmmcli.pls.products import Gram, Responses

_CONDITION = 1e-4  # the least eigenvalue of scaled cross-products that is plainly not zero


def levels_present(rows: Rows, gram: Gram, present: Array) -> Array:
    """(R, factors): how many levels each response has rows in."""
    factors = zip(rows.blocks[: gram.columns.factors], gram.columns.shapes, strict=False)
    counts = [sum_by(block.levels, block.spread(present).astype(float), m) for block, (_, m) in factors]
    return np.column_stack([np.count_nonzero(count, axis=1) for count in counts])


def _spectrum(moments: Array, whole: Array) -> tuple[Array, Array]:
    """The eigenvalues and scaled eigenvectors of (R, k, k) cross-products, in the units of those of all rows."""
    scale = np.sqrt(whole[0].diagonal())
    values, basis = np.linalg.eigh(moments / scale / scale[:, None])
    return values, basis / scale[:, None]


def unexplained_each(gram: Gram, whole: Gram, responses: Responses) -> Array:
    """The squares that X leaves of each response on its own rows; zero where X may have lost rank."""
    values, basis = _spectrum(gram.fixed(), whole.fixed())
    projected = (responses.cross[:, None, gram.columns.q :] @ basis)[:, 0]
    left = responses.squares - (projected**2 / np.maximum(values, _CONDITION)).sum(axis=1)
    return np.where((values > _CONDITION).all(axis=1), left, 0)


def keeps_structure(frame: Frame, gram: Gram, whole: Gram, present: Array, levels: Array) -> Array:
    """Whether each response's rows have all the fixed levels, and enough for every random effect."""
    good = np.ones(len(present), bool)
    for codes in frame.codes.values():
        good &= sum_by(codes, present.astype(float), codes.max() + 1).all(axis=1)
    for f, (k, _) in enumerate(gram.columns.shapes[: gram.columns.factors]):
        good &= (levels[:, f] > 1) & (gram.count > k * levels[:, f])
        good &= (_spectrum(gram.own[f].sum(axis=3), whole.own[f].sum(axis=3))[0] > _CONDITION).all(axis=1)
    return good
