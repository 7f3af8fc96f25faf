"""The factorization of the PLS matrix at given Λ: tier by tier, and then the remainder.

It works on the scale of the effects b = Λu, through Kᵢ = Λ(Λ'AᵢΛ + I)⁻¹Λ', which needs no Σ⁻¹. Q is the inverse on
that scale: σ²Q is the covariance of the errors in (b, β). H is Z'PZ. With `given_beta`, Q is the conditional
covariance of b alone and H is Z'V⁻¹Z.
"""

from dataclasses import dataclass, replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls.blocks import flat, flip, identity, inverse_root, mul, sum_by, times, total
from lmmcli.pls.remainder import Remainder
from lmmcli.pls.system import System, Tier


@dataclass(frozen=True)
class Inverse:
    """The part of Q that the gradient needs."""

    information: dict[int, Array]  # each factor's Σᵢ Hᵢᵢ, (R, k, k)
    remainder: Array  # Q on the remainder's pattern
    tiers: dict[int, tuple[Array, Array]]  # each tier's K and BQB'
    positions: dict[int, Array]  # of the other factors' diagonal blocks in `remainder`

    def block(self, f: int) -> Array:
        """A factor's diagonal blocks Qᵢᵢ: (R, k, k, m)."""
        return _diagonal(*self.tiers[f]) if f in self.tiers else self.remainder[:, self.positions[f]]


class Elimination:
    def __init__(self, system: System, lambdas: list[Array]) -> None:
        """Factor at each grouping factor's Λ of shape (R, k, any)."""
        self.system, self.responses = system, len(lambdas[0])
        plan = system.plan
        self.tiers: list[Tier] = []  # each as the earlier ones leave it
        self.gains: list[Array] = []  # K
        self.inverses: dict[bool, Inverse] = {}  # those computed so far, by `given_beta`
        self.information: dict[int, Array] = {}  # (R,) the mean diagonal entry of a factor when its turn comes
        self.log_det = np.zeros(self.responses, system.base.dtype)
        self.crossed = plan.rest[: plan.storage.columns.factors]
        self._factor(lambdas)
        self.information.update(zip(self.crossed, self.remainder.information, strict=True))

    def _factor(self, lambdas: list[Array]) -> None:
        system, storage = self.system, self.system.plan.storage
        data, carry = None, None
        for tier in system.tiers:
            data, carry = self._eliminate(tier, lambdas[tier.block], data, carry)
        if data is None:
            data = np.zeros((self.responses, storage.size), system.base.dtype)
        data[:, system.base_positions] += system.base
        self.remainder = Remainder(storage, system.diagonal_blocks, data, [lambdas[f] for f in self.crossed])
        self.log_det += self.remainder.log_det  # log|L|² + log|R_X|²

    def _pivot(self, tier: Tier, lam: Array) -> Array:
        """Record a tier with its K, and return a root of K."""
        root, log_det = gain_root(tier.own, lam)
        self.log_det += log_det.sum(axis=1)
        self.tiers.append(tier)
        self.gains.append(mul(flip(root), root))
        mean = np.abs(np.einsum("raam->r", tier.own)).astype(float) / tier.own[0, 0].size
        self.information[tier.block] = np.broadcast_to(mean, self.responses)
        return root

    def _eliminate(self, tier: Tier, lam: Array, data: Array | None, carry: Array | None) -> tuple[Array, Array | None]:
        """Add a tier's Schur update to the remainder's data, and to the carry.

        The carry holds, for each level of the next tier, what to subtract from the rows of all later tiers.
        """
        k, inherited = tier.own.shape[1], tier.inherited
        if carry is not None:
            tier = replace(tier, own=tier.own - carry[:, :k, :k], link=tier.link - flip(carry[:, :k, k:]))
        root = self._pivot(tier, lam)
        weighted = mul(tier.link, self.gains[-1])
        update = total(weighted[:, inherited:], tier.link[:, inherited:])
        if self.system.plan.sparse:
            edge = self.system.edge
            data = tier.coupling.update(root) if tier.coupling else np.zeros((1, self.system.plan.storage.size))
            strip = tier.coupling.push(weighted) if tier.coupling else np.zeros((1, *edge.shape))
            strip[..., edge.shape[1] - len(edge) :] = update
            data[:, edge] -= strip
        else:
            update = update.reshape(self.responses, -1)
            data = -update if data is None else data - update
        if not inherited:
            return data, None
        passed = mul(weighted[:, :inherited], flip(tier.link))
        if carry is not None:
            passed += carry[:, k:, k:]
        block, _, parent = tier.ancestors[0]
        return data, sum_by(parent, passed, self.system.columns.shapes[block][1])

    def _forward(self, first: int, parts: dict[int, Array], rest: Array) -> None:
        """Eliminate the tiers from `first` on from right-hand sides, in place."""
        for tier, gain in zip(self.tiers[first:], self.gains[first:], strict=True):
            tier.push(mul(parts[tier.block], gain), parts, rest)

    def _backward(
        self, first: int, parts: dict[int, Array], rest: Array, given_beta: bool
    ) -> tuple[dict[int, Array], Array, dict[int, Array]]:
        """The solutions of the tiers from `first` on, the remainder's, and the scores. Absent parts are zero."""
        rest, rest_scores = self.remainder.solve(rest, given_beta)
        solution: dict[int, Array] = {}
        scores = self._crossed_parts(rest_scores)
        for tier, gain in reversed(list(zip(self.tiers[first:], self.gains[first:], strict=True))):
            left = tier.pull(solution, rest)
            np.subtract(parts.get(tier.block, 0.0), left, out=left)
            solution[tier.block] = mul(left, gain)
            left -= mul(solution[tier.block], tier.own)
            scores[tier.block] = left
        return solution, rest, scores

    def _crossed_parts(self, rest: Array) -> dict[int, Array]:
        return {f: self.remainder.columns.view(rest, at) for at, f in enumerate(self.crossed)}

    def solve(self, vectors: Array, given_beta: bool = False) -> tuple[Array, dict[int, Array]]:
        """x = Qv for vectors v (R or 1, J, N), and the scores v − Cx of each factor, (R, J, k, m).

        For v = [Z X]'y, x holds the modes and β, and the scores are Z'Py.
        """
        columns = self.system.columns
        out = np.empty((self.responses, *vectors.shape[1:]), self.log_det.dtype)
        out[:] = vectors
        parts = {tier.block: columns.view(out, tier.block) for tier in self.tiers}
        rest = out[..., self.system.rest]
        self._forward(0, parts, rest)
        return self._gathered(out, *self._backward(0, parts, rest, given_beta))

    def solve_fixed(self, vectors: Array) -> tuple[Array, dict[int, Array]]:
        """The same for vectors (R or 1, J, p) that are zero on Z. The scores are then −Z'V⁻¹XΦv."""
        leading, columns = (self.responses, vectors.shape[1]), self.remainder.columns
        rest = np.zeros((*leading, columns.size), self.log_det.dtype)
        rest[..., columns.q :] = vectors
        out = np.empty((*leading, self.system.columns.size), rest.dtype)
        return self._gathered(out, *self._backward(0, {}, rest, given_beta=False))

    def _gathered(
        self, out: Array, solution: dict[int, Array], rest: Array, scores: dict[int, Array]
    ) -> tuple[Array, dict[int, Array]]:
        out[..., self.system.rest] = rest
        for f, part in solution.items():
            self.system.columns.view(out, f)[:] = part
        return out, scores

    def project(self, f: int, vectors: Array, given_beta: bool = False) -> dict[int, Array]:
        """H times vectors (R or 1, J, k, m) on one factor, for that factor and those that are eliminated after it."""
        leading, dtype = (self.responses, vectors.shape[1]), self.log_det.dtype
        rest = np.zeros((*leading, self.remainder.columns.size), dtype)
        if f in self.crossed:
            self._crossed_parts(rest)[f][:] = vectors
            images = self._crossed_parts(self.remainder.project(rest, given_beta))
            return {g: images[g] for g in self.crossed[self.crossed.index(f) :]}
        at = self.system.plan.tiers.index(f)
        tier, gain = self.tiers[at], self.gains[at]
        parts = {g: np.zeros(leading + self.system.columns.shapes[g], dtype) for g, _, _ in tier.ancestors}
        image = mul(vectors, tier.own)
        tier.push(mul(image, gain) - vectors, parts, rest)
        self._forward(at + 1, parts, rest)
        solution, rest, scores = self._backward(at + 1, parts, rest, given_beta)
        image = image - tier.pull(solution, rest)
        image -= mul(mul(image, gain), tier.own)
        return {f: image, **scores}

    def invert(self, given_beta: bool) -> Inverse:
        """The selected inverse."""
        if given_beta not in self.inverses:
            self.inverses[given_beta] = self._invert(given_beta)
        return self.inverses[given_beta]

    def _invert(self, given_beta: bool) -> Inverse:
        """From the remainder back to the first tier."""
        data, sums = self.remainder.invert(given_beta)
        information, tiers = dict(zip(self.crossed, sums, strict=True)), {}
        strip = data[:, self.system.edge]
        front: Array | None = None  # Q between a level's ancestors and all that its link reaches
        for tier, gain in reversed(list(zip(self.tiers, self.gains, strict=True))):
            if front is not None:
                front = front.take(tier.ancestors[0][2], axis=3)
            image, spread = _sandwich(tier, front, strip, data)
            left = identity(gain.shape[1]) - mul(tier.own, gain)
            information[tier.block] = total(left, flip(tier.own - mul(spread, flip(left))))
            tiers[tier.block] = gain, spread
            if tier is not self.tiers[0]:
                across = -mul(image, gain)
                top = np.concatenate([_diagonal(gain, spread), flip(across)], axis=2)
                if front is not None:
                    top = np.concatenate([top, np.concatenate([across[:, : tier.inherited], front], axis=2)], axis=1)
                front = top
        return Inverse(information, data, tiers, dict(zip(self.crossed, self.system.diagonal_blocks, strict=True)))


def gain_root(own: Array, lam: Array) -> tuple[Array, Array]:
    """For each level, a matrix F with F'F = K, and log|Λ'AΛ + I|."""
    lam = lam[..., None]
    root, log_det = inverse_root(mul(flip(lam), mul(own, lam)) + identity(lam.shape[2]))
    return mul(root, flip(lam)), log_det


def _diagonal(gain: Array, spread: Array) -> Array:
    return gain + mul(gain, mul(spread, gain))


def _sandwich(tier: Tier, front: Array | None, strip: Array, data: Array) -> tuple[Array, Array]:
    """QBᵢ' on the link's rows, and BᵢQBᵢ'."""
    inherited = tier.inherited
    dense = tier.link[:, inherited:]
    corner = strip[..., strip.shape[2] - strip.shape[1] :]
    image = times(corner, flat(dense)).reshape(len(strip), *dense.shape[1:])
    if front is not None:
        image += mul(flip(front[:, :, inherited:]), tier.link[:, :inherited])
        image = np.concatenate([mul(front, tier.link), image], axis=1)
    spread = mul(flip(tier.link), image)
    if tier.coupling:
        mixed = mul(flip(dense), tier.coupling.pull(strip))
        spread += mixed + flip(mixed) + tier.coupling.sandwich(data)
    return image, spread
