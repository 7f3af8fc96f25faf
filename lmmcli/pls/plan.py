"""The elimination plan: which factors go by structure, how the remainder is factored, and what that will cost."""

from dataclasses import dataclass, replace
from functools import cached_property
lazy from importlib.metadata import distributions

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls import costs
from lmmcli.pls.dense import LAPACK_ORDER, DenseStorage
from lmmcli.pls.products import Gram
from lmmcli.pls.storage import Storage
lazy from lmmcli.pls.cholmod import SparseStorage
lazy from lmmcli.pls.symbolic import LevelGraph

_WORTH_ANALYSING = 0.04  # seconds for an evaluation
_EVALUATIONS = 6  # in a typical fit; one-time costs are spread over them
_STACK_BYTES = 2e7  # the working set of one stack of responses


@dataclass(frozen=True)
class Plan:
    tiers: list[int]  # blocks eliminated by structure, each nested in the next
    rest: list[int]  # the remainder's blocks, random ones first
    sparse: bool  # whether the links are sparse matrices; responses then go one at a time
    storage: Storage
    seconds: float  # predicted, for one criterion with its gradient
    memory: float  # predicted bytes, for one response
    wants_cholmod: bool = False  # CHOLMOD is missing, and would probably be much faster

    @property
    def order(self) -> list[int]:
        """The grouping factors in the order of their elimination."""
        return self.tiers + self.rest[: self.storage.columns.factors]

    @property
    def capacity(self) -> int:
        """How many responses one evaluation should carry."""
        alone = self.sparse or self.storage.columns.size >= LAPACK_ORDER
        return 1 if alone else max(1, int(_STACK_BYTES / self.memory))


def has_cholmod() -> bool:
    """scikit-sparse 0.5 has another API, so it counts as missing."""
    found = next(iter(distributions(name="scikit-sparse")), None)
    return found is not None and found.version.startswith("0.4.")


def make_plan(gram: Gram, factorization: str = "auto", repeats: int = 1, memory: float = np.inf) -> Plan:
    """Choose the cheapest plan that fits in memory, for so many fits. `stacked` rules out sparse links."""
    chain = _chain(gram)
    stacked = _stacked(gram, chain)
    overhead = 1e-3 + costs.SCIPY_IMPORT / (_EVALUATIONS * repeats)  # of an evaluation with sparse links

    def rank(plan: Plan) -> tuple[float, float]:
        return plan.memory if plan.memory > memory else 0, plan.seconds + plan.sparse * overhead

    if factorization == "cholmod" and (stacked.storage.columns.size or len(chain) > 1):
        return _SparseLinks(gram, chain[:1]).by_cholmod()
    if factorization == "stacked" or not stacked.rest or stacked.seconds < overhead:
        return stacked
    links = _SparseLinks(gram, chain[:1])
    best = min(stacked, links.by_lapack(), key=rank)
    quick = min(best.seconds, costs.dense_seconds(links.columns.size)) < _WORTH_ANALYSING
    if factorization == "dense" or quick or links.is_full(memory):
        return best
    if not has_cholmod():
        return replace(best, wants_cholmod=best.seconds > 1)
    return min(best, links.by_cholmod(), key=rank)


class _SparseLinks:
    """The plans that have at most one tier, linked to the remainder by a sparse matrix."""

    def __init__(self, gram: Gram, tiers: list[int]) -> None:
        self.gram, self.tiers, self.rest = gram, tiers, [f for f in range(len(gram.own)) if f not in tiers]
        self.columns = gram.restricted(self.rest)
        self.k = gram.columns.shapes[tiers[0]][0] if tiers else 1
        self.degrees, self.popularity = _degrees(gram, tiers, self.rest)

    @cached_property
    def graph(self) -> LevelGraph:
        return LevelGraph(self.gram, self.tiers[0] if self.tiers else None, self.rest)

    def is_full(self, memory: float) -> bool:
        """Whether the remainder has too many entries for a sparse factor to be worth analysing."""
        density = self.graph.density()
        return density > 0.25 or 60 * density * self.columns.size**2 > memory

    def _plan(self, storage: Storage, seconds: float, memory: float, pairs: float) -> Plan:
        tier_seconds, tier_memory = _tier_costs(self.gram, self.tiers, self.columns.dense)
        memory += tier_memory + 12 * min(pairs, costs.STORED_PAIRS) + 24 * self.k * self.degrees.sum()
        return Plan(self.tiers, self.rest, True, storage, seconds + tier_seconds, memory)

    def by_lapack(self) -> Plan:
        order, split = self.columns.size, costs.split_link(self.degrees, self.popularity, self.k)
        panels = self.k * (split.heavy.sum() * order + len(self.degrees) * len(split.head))
        memory = 22.0 * order**2 + 24 * (min(costs.PANEL_ENTRIES, panels) + order * len(split.head))
        return self._plan(DenseStorage(self.columns), costs.dense_seconds(order) + split.seconds, memory, split.pairs)

    def by_cholmod(self) -> Plan:
        storage = SparseStorage(self.columns, self.graph.pattern())
        counts, parents = storage.counts()
        leaves, pairs = len(parents) - len(np.unique(parents)) + 1, costs.pair_counts(self.degrees, self.k).sum()
        flops, entries = 3 * (counts.astype(float) ** 2).sum(), float(counts.sum()) + storage.size
        seconds = 2.2 * flops * costs.FLOP + 20 * entries * costs.ENTRY + leaves * costs.SUPERNODE
        memory = 60 * entries + 24 * float(counts.max()) ** 2
        return self._plan(storage, seconds + 2 * pairs * costs.PAIR, memory, pairs)


def _chain(gram: Gram) -> list[int]:
    """The largest block diagonal factor, and then each factor in which the last one nests."""
    shapes = gram.columns.shapes
    diagonal = [f for f in range(gram.columns.factors) if (f, f) not in gram.pairs]
    diagonal.sort(key=lambda f: -shapes[f][0] * shapes[f][1])

    def nests(f: int, g: int) -> bool:
        first = gram.between(f, g).first
        return len(first) <= shapes[f][1] and int(np.bincount(first).max(initial=0)) <= 1

    chain = diagonal[:1]
    for g in diagonal[1:]:
        for at in range(len(chain), -1, -1):
            if all(nests(f, g) for f in chain[:at]) and all(nests(g, f) for f in chain[at:]):
                chain.insert(at, g)
                break
    return chain


def _degrees(gram: Gram, tiers: list[int], rest: list[int]) -> tuple[Array, Array]:
    """How many of the remainder's sparse columns each level of the first tier meets, and the other way round."""
    shapes, dense = gram.columns.shapes, np.zeros(gram.columns.dense, int)
    if not tiers:
        return np.zeros(0, int), np.zeros(gram.restricted(rest).size, int)
    degrees, popularity = np.zeros(shapes[tiers[0]][1], int), []
    for g in rest:
        pairs, (k, m) = gram.between(tiers[0], g), shapes[g]
        degrees += k * np.bincount(pairs.first, minlength=len(degrees))
        popularity += [np.bincount(pairs.second, minlength=m)] * k
    return degrees, np.concatenate([*popularity, dense])


def _tier_costs(gram: Gram, tiers: list[int], dense: int) -> tuple[float, float]:
    """Seconds and bytes for tiers whose links hold so many of the remainder's columns."""
    seconds, entries, inherited = 0.0, 0, 0
    for f in reversed(tiers):
        k, m = gram.columns.shapes[f]
        width = inherited + dense
        seconds += m * k * ((width * (6 + k + 3 * inherited) + 12 * k * k) * costs.ENTRY + 4 * dense**2 * costs.FLOP)
        entries += m * (k * (4 * width + 16 * k) + 2 * inherited * width)
        inherited += k
    return seconds, 8.0 * entries


def _stacked(gram: Gram, chain: list[int]) -> Plan:
    """Dense links throughout, so that one array operation serves many responses."""
    rest = [f for f in range(len(gram.own)) if f not in chain]
    columns = gram.restricted(rest)
    seconds, memory = _tier_costs(gram, chain, columns.size)
    seconds += 3 * costs.dense_seconds(columns.size)
    return Plan(chain, rest, False, DenseStorage(columns), seconds, memory + 56.0 * columns.size**2)
