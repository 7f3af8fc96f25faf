"""The cross-products, arranged for elimination as a plan says."""

from dataclasses import dataclass, replace

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls.blocks import flat, flip, mul, scatter_add, times
from lmmcli.pls.plan import Plan
from lmmcli.pls.products import Columns, Gram
from lmmcli.pls.remainder import block_positions
lazy from lmmcli.pls.coupling import Coupling, link_matrix

type _Coupling = Coupling  # a dataclass resolves a lazy import that a field's type names, but not one behind an alias


@dataclass(frozen=True)
class Tier:
    """A block diagonal factor. Each of its levels lies within one level of each later tier, its ancestors."""

    block: int
    own: Array  # A: (S, k, k, m)
    link: Array  # B': (S, J, k, m), to the ancestors' columns and then to the remainder's last columns
    ancestors: tuple[tuple[int, slice, Array], ...]  # block, its rows of link, and each level's ancestor
    coupling: _Coupling | None  # the link to the remainder's other columns

    @property
    def inherited(self) -> int:
        """The number of the ancestors' columns."""
        return self.ancestors[-1][1].stop if self.ancestors else 0

    def push(self, vectors: Array, later: dict[int, Array], rest: Array) -> None:
        """Subtract B'·vectors (R, J, k, m) from the later tiers' vectors and from the remainder's (R, J, c)."""
        for block, rows, parent in self.ancestors:
            scatter_add(later[block], parent, -mul(vectors, flip(self.link[:, rows])))
        dense = flat(self.link[:, self.inherited :])
        rest[..., rest.shape[2] - dense.shape[1] :] -= times(flat(vectors), dense.mT)
        if self.coupling:
            rest -= self.coupling.push(vectors)

    def pull(self, later: dict[int, Array], rest: Array) -> Array:
        """B times the later tiers' vectors and the remainder's: (R, J, k, m)."""
        dense = flat(self.link[:, self.inherited :])
        out = times(rest[..., rest.shape[2] - dense.shape[1] :], dense).reshape(rest.shape[:2] + self.own.shape[2:])
        for block, rows, parent in self.ancestors:
            out += mul(later[block].take(parent, axis=3), self.link[:, rows])
        if self.coupling:
            out += self.coupling.pull(rest)
        return out


@dataclass(frozen=True)
class System:
    plan: Plan
    columns: Columns
    tiers: tuple[Tier, ...]
    rest: Array  # (c,) the remainder's columns among all N
    base: Array  # (S, ·) the remainder's cross-products
    base_positions: Array | slice  # where they lie in its data
    edge: Array  # (dense columns of the tiers' links, c): where those rows of the remainder lie in its data
    diagonal_blocks: list[Array]
    count: Array  # (S,)
    log_weight: Array  # (S,)

    def take(self, members: Array) -> System:
        """The system for some responses, where each has its own weights."""
        if len(self.count) == 1:
            return self
        tiers = tuple(replace(tier, own=tier.own[members], link=tier.link[members]) for tier in self.tiers)
        shared = {name: getattr(self, name)[members] for name in ("base", "count", "log_weight")}
        return replace(self, tiers=tiers, **shared)


def arrange(gram: Gram, plan: Plan) -> System:
    columns, storage = gram.columns, plan.storage
    rest = [np.arange(columns.starts[f], columns.starts[f + 1]) for f in plan.rest]
    order = storage.columns.size
    positions: Array | slice = slice(None)
    if plan.sparse:
        rows, cols, values = (np.concatenate(part, axis=-1) for part in zip(*gram.entries(plan.rest), strict=True))
        positions = storage.locate(np.maximum(rows, cols), np.minimum(rows, cols))
    else:
        values = gram.matrix(plan.rest).reshape(len(gram.count), order * order)
    last, every = np.arange(order - columns.dense if plan.sparse else 0, order)[:, None], np.arange(order)
    return System(
        plan,
        columns,
        tuple(_tier(gram, plan, at) for at in range(len(plan.tiers))),
        np.concatenate([*rest, np.arange(columns.starts[-1], columns.size)]),
        values,
        positions,
        storage.locate(np.maximum(last, every), np.minimum(last, every)),
        block_positions(storage),
        gram.count,
        gram.log_weight,
    )


def _tier(gram: Gram, plan: Plan, at: int) -> Tier:
    f, sets = plan.tiers[at], len(gram.count)
    k, m = gram.columns.shapes[f]
    links, ancestors, start = [], [], 0
    for g in plan.tiers[at + 1 :]:
        pairs, width = gram.between(f, g), gram.columns.shapes[g][0]
        parent, link = np.zeros(m, np.intp), np.zeros((sets, width, k, m), gram.corner.dtype)
        parent[pairs.first], link[..., pairs.first] = pairs.second, flip(pairs.values)
        ancestors.append((g, slice(start, start + width), parent))
        links.append(link)
        start += width
    coupling = None
    if plan.sparse and plan.rest:
        coupling = Coupling(link_matrix(gram, f, plan.rest), k, plan.storage)
    elif plan.rest:
        for g in plan.rest:
            pairs, (width, levels) = gram.between(f, g), gram.columns.shapes[g]
            link = np.zeros((sets, width, levels, k, m), gram.corner.dtype)
            link.transpose(0, 3, 1, 4, 2)[..., pairs.first, pairs.second] = pairs.values
            links.append(link.reshape(sets, width * levels, k, m))
    link = np.concatenate([*links, gram.border[f]], axis=1) if links else gram.border[f]
    return Tier(f, gram.own[f], link, tuple(ancestors), coupling)
