"""The two matrices that make up the criterion's curvature, with Vⱼ = Z ∂ⱼΣ Z'.

The average information y'PVⱼPVₗPy costs one solve for each parameter. The expected information tr(PVⱼPVₗ) needs all of
H = Z'PZ, which is read through probes: each level gets one of n colours and a sign, and a probe is one colour's signs.
With a colour for each level the result is exact. With fewer, only entries of H between different levels of one colour
are miscounted; they are small and their signs cancel.
"""

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls.blocks import flat
from lmmcli.pls.covariance import Covariance
from lmmcli.pls.elimination import Elimination

_PROBE_ENTRIES = 2_000_000  # of one solve's right-hand sides
_FOUR_WAY_ENTRIES = 150  # k·k' up to which all products of two entries of H are summed


def working_vectors(tangents: Array, scores: Array) -> Array:
    """∂ⱼΣ times each level's scores: (R, j, k, k) and (R, J, k, m) give (R, j·J, k, m)."""
    product = tangents[:, :, None] * scores[:, None] if scores.shape[2] == 1 else tangents[:, :, None] @ scores[:, None]
    return product.reshape(len(product), -1, *scores.shape[2:])


def sandwiched(elimination: Elimination, vectors: list[Array], places: list[Array]) -> Array:
    """w'Hw for vectors (R, ·, k, m) on each factor, which fill the given rows and columns of the result."""
    size = sum(map(len, places))
    out = np.empty((elimination.responses, size, size))
    for f in elimination.system.plan.order:
        for g, image in elimination.project(f, vectors[f]).items():
            block = flat(image) @ flat(vectors[g]).mT
            out[:, places[f][:, None], places[g]], out[:, places[g][:, None], places[f]] = block, block.mT
    return out


def expected_information(
    elimination: Elimination, covariance: Covariance, tangents: list[Array], colours: list[int], given_beta: bool
) -> tuple[Array, list[Array]]:
    """tr(PVⱼPVₗ) of shape (R, size, size), and each factor's Σᵢ Hᵢᵢ from the same probes."""
    columns, owned, responses = elimination.system.columns, covariance.owned, elimination.responses
    out = np.zeros((responses, covariance.size, covariance.size))
    sums = [np.zeros((responses, k, k)) for k, _ in columns.shapes[: columns.factors]]
    order = elimination.system.plan.order
    for at, f in enumerate(order):
        k, m = columns.shapes[f]
        signs, colour = colouring(m, colours[f])
        reach = sum(columns.starts[g + 1] - columns.starts[g] for g in order[at:]) + columns.p
        batch = max(1, _PROBE_ENTRIES // (responses * k * reach))
        for start in range(0, colours[f], batch):
            marks = signs * (colour == np.arange(start, min(start + batch, colours[f]))[:, None])
            probes = (np.eye(k)[:, None, :, None] * marks[:, None]).reshape(1, -1, k, m)
            for g, image in elimination.project(f, probes, given_beta).items():
                image = image.reshape(responses, k, len(marks), *image.shape[2:])
                block = _contract(image, tangents[f], tangents[g])
                out[:, owned[f][:, None], owned[g]] += block
                if g == f:
                    sums[f] += np.einsum("rcnam,nm->rac", image, marks)
                else:
                    out[:, owned[g][:, None], owned[f]] += block.mT
    return (out + out.mT) / 2, sums


def colouring(levels: int, colours: int) -> tuple[Array, Array]:
    """Fixed, scrambled signs, and colours in turn."""
    index = np.arange(levels, dtype=np.uint64)
    mixed = (index + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ (mixed >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
    return 1.0 - 2.0 * (mixed >> np.uint64(63)), (index % np.uint64(colours)).astype(np.intp)


def _contract(image: Array, probed: Array, other: Array) -> Array:
    """Σ tr(∂ⱼΣ h ∂ₗΣ h') over the blocks h of an image (R, k, colours, k', m)."""
    responses, k, _, width, _ = image.shape
    blocks = image.transpose(0, 1, 3, 2, 4).reshape(responses, k, width, -1)
    if k * width <= _FOUR_WAY_ENTRIES:
        entries = blocks.reshape(responses, k * width, -1)
        pairs = (entries @ entries.mT).reshape(responses, k, width, k, width)
        return flat(probed) @ pairs.swapaxes(2, 3).reshape(responses, k * k, -1) @ flat(other).mT
    rows = []
    for j in range(probed.shape[1]):
        left = (probed[:, j] @ flat(blocks)).reshape(blocks.shape)
        rows.append(flat(other) @ (left @ blocks.mT).sum(axis=1).reshape(responses, -1, 1))
    return np.concatenate(rows, axis=2).mT
