"""Kernels on stacks of small matrices.

A stack has shape (R, rows, columns, m): one matrix for each of R responses and m levels. The levels come last, so
that each array operation runs along them. An axis R or m of length one is shared.
"""

import numpy as np

from lmmcli.arrays import Array

_LOOPED_ORDER = 12  # above it, one LAPACK call for each matrix beats array operations on single entries
_STRIP = 8192  # BLAS multiplies a few rows this long in cache and without packing them: two to three times faster


def flip(stack: Array) -> Array:
    """Transpose each matrix."""
    return stack.swapaxes(1, 2)


def identity(order: int) -> Array:
    return np.eye(order)[None, :, :, None]


def mul(a: Array, b: Array) -> Array:
    """Multiply level by level: (R, x, y, m) by (R, y, z, m)."""
    x, y, z = a.shape[1], a.shape[2], b.shape[2]
    if y == 1:
        return a * b
    if b.shape[3] == 1:
        return flip(b)[:, None, :, :, 0] @ a
    if a.shape[3] == 1:
        return flip(a[:, None, :, :, 0] @ flip(b))
    if x * y * z <= 150 or min(x, z) == 1 or y < 4:
        return np.einsum("rxym,ryzm->rxzm", a, b)
    return np.ascontiguousarray(np.moveaxis(_levels_first(a) @ _levels_first(b), 1, 3))


def _levels_first(stack: Array) -> Array:
    return np.ascontiguousarray(np.moveaxis(stack, 3, 1))


def flat(stack: Array) -> Array:
    """View (R, x, y, m) as (R, x, y·m)."""
    responses, x, y, m = stack.shape
    return stack.reshape(responses, x, y * m)


def times(a: Array, b: Array) -> Array:
    """Multiply (R, x, y) by (R, y, z), in one BLAS call where all responses share b."""
    if len(b) == 1 < len(a):
        return (a.reshape(len(a) * a.shape[1], a.shape[2]) @ b[0]).reshape(len(a), a.shape[1], b.shape[2])
    if a.shape[2] > 4 * _STRIP and a.shape[1] > 1 and a.shape[1] * b.shape[2] <= 120:
        return np.sum(
            [a[..., at : at + _STRIP] @ b[:, at : at + _STRIP] for at in range(0, a.shape[2], _STRIP)], axis=0
        )
    return a @ b


def total(a: Array, b: Array) -> Array:
    """Σᵢ aᵢbᵢ' over the levels: (R, x, y, m) and (R, z, y, m) give (R, x, z)."""
    return times(flat(a), flat(b).mT)


def inverse_root(stack: Array) -> tuple[Array, Array]:
    """Return L⁻¹, where LL' is each matrix, and log|LL'| of shape (R, m). NaN marks an indefinite matrix."""
    order = stack.shape[1]
    if stack.dtype == np.float64 and (order > _LOOPED_ORDER or (order > 2 and stack[:, 0, 0].size < 30)):
        try:
            lower = np.linalg.cholesky(np.moveaxis(stack, 3, 1))
        except np.linalg.LinAlgError:
            pass  # the loop below finds which matrices failed
        else:
            return np.moveaxis(invert_lower(lower), 1, 3), 2 * np.log(lower.diagonal(0, 2, 3)).sum(axis=2)
    if stack.shape[3] == 1 < len(stack):  # the responses are the long axis
        root, log_det = inverse_root(np.ascontiguousarray(stack.swapaxes(0, 3)))
        return np.ascontiguousarray(root.swapaxes(0, 3)), log_det.T
    work, root = stack.copy(), np.zeros(stack.shape, stack.dtype)
    log_det = np.zeros((len(stack), stack.shape[3]), stack.dtype)
    for j in range(order):
        log_det += np.log(work[:, j, j])
        root[:, j, j] = pivot = 1 / np.sqrt(work[:, j, j])
        root[:, j, :j] *= pivot[:, None]
        column = (work[:, j + 1 :, j] * pivot[:, None])[:, :, None]
        work[:, j + 1 :, j + 1 :] -= column * flip(column)
        root[:, j + 1 :, : j + 1] -= column * root[:, None, j, : j + 1]
    return root, log_det


def invert_lower(lower: Array) -> Array:
    """Invert lower triangles by halves; numpy has no triangular solver, and scipy is slow to import."""
    half = lower.shape[-1] // 2
    if half < 16:
        return np.linalg.inv(lower.mT).mT  # an upper triangle needs no row exchanges, whatever its scaling
    inverse = np.zeros_like(lower)
    inverse[..., :half, :half] = first = invert_lower(lower[..., :half, :half])
    inverse[..., half:, half:] = second = invert_lower(lower[..., half:, half:])
    inverse[..., half:, :half] = -second @ (lower[..., half:, :half] @ first)
    return inverse


def scatter_add(out: Array, index: Array, values: Array) -> None:
    """Add values[..., i] to out[..., index[i]], in place."""
    if values.shape[:-1] != out.shape[:-1]:
        values = np.broadcast_to(values, out.shape[:-1] + index.shape)
    if len(index) > 2000:
        if len(starts := run_starts(index)) * 6 < len(index):  # sorted rows, as a rule
            index, values = index[starts], np.add.reduceat(values, starts, axis=-1)
        low, high = index.min(), index.max() + 1
        counted = values.dtype == np.float64 and high - low < 2 * len(index)  # bincount lets other threads run
        index = index - low if low else index
        for row in np.ndindex(out.shape[:-1]):
            if counted:
                out[row][low:high] += np.bincount(index, values[row])
            else:
                np.add.at(out[row][low:], index, values[row])
    elif len(index):
        order = np.argsort(index, kind="stable")
        starts = run_starts(index[order])
        out[..., index[order[starts]]] += np.add.reduceat(values[..., order], starts, axis=-1)


def sum_by(index: Array, values: Array, size: int) -> Array:
    """Sum the last axis within each of `size` groups."""
    out = np.zeros((*values.shape[:-1], size), values.dtype)
    scatter_add(out, index, values)
    return out


def run_starts(keys: Array) -> Array:
    """Where each run of equal keys begins."""
    new = np.ones(len(keys), bool)
    np.not_equal(keys[1:], keys[:-1], out=new[1:])
    return np.flatnonzero(new)


def sort_keys(keys: Array) -> tuple[Array, Array]:
    """Sort non-negative integers stably; return them and the order."""
    bits = len(keys).bit_length()
    if len(keys) and int(keys.max()).bit_length() + bits < 63:  # a plain sort is several times faster than argsort
        packed = keys.astype(np.int64) << bits
        packed |= np.arange(len(keys))
        packed.sort()
        return packed >> bits, packed & ((1 << bits) - 1)
    order = np.argsort(keys, kind="stable")
    return keys[order], order


def spans(starts: Array, lengths: Array) -> tuple[Array, Array]:
    """Expand ranges: for each element of each range, the range's number and the element."""
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (starts - (np.cumsum(lengths) - lengths))[owner]
