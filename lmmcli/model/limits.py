"""Predicting a job's memory, and refusing it before it starts."""

from lmmcli.design.encoding import Encoding
from lmmcli.errors import LmmError
from lmmcli.pls.plan import Plan, has_cholmod
from lmmcli.pls.products import Gram
from lmmcli.resources import size_text

MAX_COEFFICIENTS = 20_000
MAX_TERM_COLUMNS = 500  # of one grouping factor
MAX_PARAMETERS = 2_000
MAX_STRATA = 500
CHOLMOD_ADVICE = (
    "install SuiteSparse and lmmfit's extra `cholmod`, which is scikit-sparse 0.4 (pip install '.[cholmod]' in a clone)"
)

_PROCESS = 70 << 20  # Python and the libraries
_SCIPY = 50 << 20


def _fixed_memory(p: int) -> float:
    """The p × p matrices: cross-products, rank, covariance."""
    return 64.0 * p * p


def _widest(encoding: Encoding) -> str:
    term = max(encoding.fixed.terms, key=lambda term: term.width)
    return (
        f"the fixed term {term.label} has {term.width:,} columns. "
        f"If it is an id, it belongs in a random term: (1 | {term.label})"
    )


def _refuse(need: float, allowed: int, cause: str) -> LmmError:
    return LmmError(f"This fit needs about {size_text(need)}, over the {size_text(allowed)} of --max-memory: {cause}.")


def check_factorization(factorization: str) -> None:
    if factorization == "cholmod" and not has_cholmod():
        raise LmmError(f"CHOLMOD was asked for but is missing: {CHOLMOD_ADVICE}.")


def check_size(encoding: Encoding, allowed: int) -> None:
    """What can be told from the encoding alone, before any column is built."""
    p = encoding.fixed.width
    if p > MAX_COEFFICIENTS:
        cost = f"would need {size_text(_fixed_memory(p))} of memory"
        raise LmmError(f"{p:,} coefficients {cost}, and the limit is {MAX_COEFFICIENTS:,}: {_widest(encoding)}.")
    if p > 100 and _PROCESS + _fixed_memory(p) > allowed:
        raise _refuse(_PROCESS + _fixed_memory(p), allowed, _widest(encoding))
    strata = len(encoding.strata.levels) if encoding.strata else 1
    if encoding.strata and strata > MAX_STRATA:
        raise LmmError(f"--variance-by {encoding.strata.column} has {strata:,} levels; the limit is {MAX_STRATA}.")
    terms = zip(encoding.formula.random, encoding.random, strict=True)
    sizes = {t.label: m.width * (m.width + 1) // 2 if t.structure == "us" else m.width for t, m in terms}
    for grouping, matrix in zip(encoding.groupings, encoding.merged, strict=True):
        cause = f"{grouping.name} has {matrix.width:,} random effects for each of its {len(grouping):,} levels"
        if matrix.width > MAX_TERM_COLUMNS:
            raise LmmError(f"{cause}; the limit is {MAX_TERM_COLUMNS}.")
        if (need := 8.0 * strata * len(grouping) * matrix.width**2) > allowed:
            raise _refuse(need, allowed, cause)
    if sum(sizes.values()) > MAX_PARAMETERS:
        raise LmmError(
            f"{sum(sizes.values()):,} covariance parameters exceed the limit of {MAX_PARAMETERS:,}; "
            f"most are in {max(sizes, key=sizes.__getitem__)}."
        )


def predicted_memory(gram: Gram, plan: Plan, held: float) -> float:
    """The process's peak in bytes, where the data hold so many."""
    arrays = [*gram.own, *gram.border, *(a for pairs in gram.pairs.values() for a in vars(pairs).values())]
    products, solving = sum(array.nbytes for array in arrays), plan.memory
    if len(gram.count) > 1:  # each point mixes the strata anew, and the Hessian holds two points
        products, solving = 3 * products, 2 * solving
    return _PROCESS + _SCIPY * plan.sparse + held + products + solving + 0.9 * _fixed_memory(gram.columns.p)


def check_memory(encoding: Encoding, plan: Plan, need: float, allowed: int) -> None:
    if need <= allowed:
        return
    columns = plan.storage.columns
    if plan.memory + _fixed_memory(columns.p) < 0.1 * need:
        raise _refuse(need, allowed, "nearly all of it is for the data, Python and its libraries")
    if columns.p > max(100, columns.q):
        raise _refuse(need, allowed, _widest(encoding))
    names = [encoding.groupings[f].name for f in plan.order]
    if not columns.q:
        raise _refuse(need, allowed, f"{names[0]} has {len(encoding.groupings[plan.order[0]]):,} levels")
    cause = f"crossing with {', '.join(names[len(plan.tiers) :])} leaves a matrix of order {columns.size:,}"
    raise _refuse(need, allowed, cause + ("" if has_cholmod() else f". To keep it sparse, {CHOLMOD_ADVICE}"))
