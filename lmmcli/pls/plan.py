"""The elimination plan: which factors go by structure, how the remainder is factored, and what that will cost."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib.util import find_spec

import numpy as np

from lmmcli.arrays import Array
from lmmcli.pls import costs
from lmmcli.pls.dense import LAPACK_ORDER, DenseStorage
from lmmcli.pls.products import Gram
from lmmcli.pls.storage import Storage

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
    return find_spec("sksparse") is not None


def make_plan(gram: Gram, factorization: str = "auto", repeats: int = 1, memory: float = np.inf) -> Plan:
    """Choose the cheapest plan that fits in memory, for so many fits. `stacked` rules out sparse links."""
    chain = _chain(gram)
    stacked = _stacked(gram, chain)
    rest = [f for f in range(len(gram.own)) if f not in chain[:1]]
    order = gram.restricted(rest).size
    overhead = 1e-3 + costs.SCIPY_IMPORT / (_EVALUATIONS * repeats)
    forced = factorization == "cholmod" and order > 0
    if not forced and (factorization == "stacked" or not stacked.rest or stacked.seconds < overhead):
        return stacked
    degrees, popularity = _degrees(gram, chain[:1], rest)
    k = gram.columns.shapes[chain[0]][0] if chain else 1
    pairs = costs.pair_counts(degrees, k)
    tier_seconds, tier_memory = _tier_costs(gram, chain[:1], gram.columns.dense)

    def sparse_plan(storage: Storage, seconds: float, size: float, stored: float, wants: bool = False) -> Plan:
        size += tier_memory + 12 * min(stored, costs.STORED_PAIRS) + 24 * k * degrees.sum()
        return Plan(chain[:1], rest, True, storage, seconds + tier_seconds, size, wants)

    def dense_plan(wants: bool = False) -> Plan:
        split = costs.split_link(degrees, popularity, k)
        panels = min(costs.PANEL_ENTRIES, k * (split.heavy.sum() * order + len(degrees) * len(split.head)))
        size = 22.0 * order**2 + 24 * (panels + order * len(split.head))
        storage = DenseStorage(gram.restricted(rest))
        return sparse_plan(storage, costs.dense_seconds(order) + split.seconds, size, split.pairs, wants)

    def cheapest(*plans: Plan) -> Plan:
        return min(
            plans, key=lambda plan: (plan.memory if plan.memory > memory else 0, plan.seconds + plan.sparse * overhead)
        )

    best = cheapest(stacked, dense_plan())
    if not forced and (factorization == "dense" or min(best.seconds, costs.dense_seconds(order)) < 0.04):
        return best
    analysed = _analyse(gram, chain, rest, memory, None if forced else best)
    if analysed is None:
        return best
    if not has_cholmod():
        return cheapest(stacked, dense_plan(wants=best.seconds > 1))
    storage, seconds, size = analysed()
    plan = sparse_plan(storage, seconds + 2 * pairs.sum() * costs.PAIR, size, int(pairs.sum()))
    return plan if forced else cheapest(best, plan)


def _analyse(
    gram: Gram, chain: list[int], rest: list[int], memory: float, rival: Plan | None
) -> Callable[[], tuple[Storage, float, float]] | None:
    """A way to get the sparse storage with its seconds and bytes, unless the matrix is too full to be worth a try."""
    from lmmcli.pls.symbolic import LevelGraph

    graph = LevelGraph(gram, chain[0] if chain else None, rest)
    if rival is not None:
        density = graph.density()
        if density > 0.25 or 60 * density * graph.columns.size**2 > memory:
            return None

    def run() -> tuple[Storage, float, float]:
        from lmmcli.pls.cholmod import SparseStorage

        storage = SparseStorage(graph.columns, graph.pattern())
        counts, parents = storage.counts()
        leaves = len(parents) - len(np.unique(parents)) + 1
        flops, entries = 3 * (counts.astype(float) ** 2).sum(), float(counts.sum())
        seconds = 2.2 * flops * costs.FLOP + 20 * (entries + storage.size) * costs.ENTRY + leaves * costs.SUPERNODE
        return storage, seconds, 60 * (entries + storage.size) + 24 * float(counts.max()) ** 2

    return run


def _chain(gram: Gram) -> list[int]:
    """The largest block diagonal factor, and then each factor in which the last one nests."""
    shapes = gram.columns.shapes
    diagonal = [f for f in range(gram.columns.factors) if (f, f) not in gram.pairs]
    diagonal.sort(key=lambda f: -shapes[f][0] * shapes[f][1])

    def nests(f: int, g: int) -> bool:
        first = gram.between(f, g).first
        return len(first) <= shapes[f][1] and np.bincount(first).max(initial=0) <= 1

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
