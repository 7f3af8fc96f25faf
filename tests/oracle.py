"""The model in its dense generalized least squares form, as an oracle that shares no code with the engine.

    Var(y) = σ² V      V = Σ_blocks Z (K ⊗ Σ) Z' + diag(ratio / weight)

`evaluate` gives everything a fit reports at given covariances, and `best` searches for the lowest criterion.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize
from scipy.linalg import lapack


@dataclass(frozen=True)
class Block:
    """One random term: k effects for each level, with z of shape (n, levels, k)."""

    z: np.ndarray
    structure: str = "us"  # us, diag, cs or ar1
    homogeneous: bool = False  # one variance for all k effects; not for us
    known: np.ndarray | None = None  # (levels, levels) covariance among the levels


@dataclass(frozen=True)
class Problem:
    y: np.ndarray
    x: np.ndarray  # (n, p), of full column rank
    blocks: Sequence[Block]
    weights: np.ndarray | None = None
    strata: np.ndarray | None = None  # codes from 0, one residual variance each
    reml: bool = True


@dataclass(frozen=True)
class Result:
    """`sigmas`, `ratios` and `v` are relative to σ²; every other variance is in the response's units."""

    criterion: float
    sigma2: float
    sigmas: list[np.ndarray]  # (k, k) for each block
    ratios: np.ndarray  # one for each stratum, the first being 1
    beta: np.ndarray
    vcov: np.ndarray
    modes: list[np.ndarray]  # (levels, k) for each block, like the two kinds of SD
    conditional_sd: list[np.ndarray]  # given β
    prediction_sd: list[np.ndarray]  # with β's uncertainty
    joint: np.ndarray  # prediction-error covariance of (β, modes[0].ravel(), modes[1].ravel(), …)
    fitted: np.ndarray
    leverage: np.ndarray
    hat_trace: float
    v: np.ndarray


def block(codes, columns=None, structure="us", homogeneous=False, known=None) -> Block:
    """The term in which row i has level codes[i] and the values columns[i] (by default an intercept)."""
    n = len(codes)
    columns = np.ones((n, 1)) if columns is None else np.asarray(columns, dtype=float).reshape(n, -1)
    levels = np.max(codes) + 1 if known is None else len(known)
    z = np.zeros((n, levels, columns.shape[1]))
    z[np.arange(n), codes] = columns
    return Block(z, structure, homogeneous, known)


def evaluate(problem: Problem, sigmas, ratios=None) -> Result:
    """The fit at given relative covariances. `ratios` has an entry for every stratum, the first included."""
    ratios = np.ones(_strata(problem).max() + 1) if ratios is None else np.asarray(ratios, dtype=float)
    return _result(problem, [_root(np.atleast_2d(sigma)) for sigma in sigmas], ratios)


def best(problem: Problem, starts: int = 24, seed: int = 0) -> Result:
    """The lowest criterion reached from `starts` starting points, which range from near zero to very large."""
    rng = np.random.default_rng(seed)
    search = _Search(problem)
    found = min((search.descend(search.start(i, rng), 1e-8) for i in range(starts)), key=lambda run: run.fun)
    for _ in range(20):
        previous, found = found, search.descend(found.x, 1e-15)
        if previous.fun - found.fun < 1e-10:
            break
    return _result(problem, *search.unpack(found.x))


def _strata(problem):
    return np.zeros(len(problem.y), dtype=int) if problem.strata is None else np.asarray(problem.strata)


def _weights(problem):
    return np.ones(len(problem.y)) if problem.weights is None else np.asarray(problem.weights, dtype=float)


def _root(matrix):
    """F with FF' = matrix, for a semidefinite matrix whose rows may be on any scales."""
    scale = np.sqrt(np.diag(matrix))
    divisor = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(matrix / np.outer(divisor, divisor))
    return scale[:, None] * vectors * np.sqrt(np.maximum(values, 0))


def _independent(term):
    """The term's z for independent levels: the root of a known covariance is folded in."""
    return term.z if term.known is None else np.einsum("nlk,lm->nmk", term.z, _root(term.known))


def _spread(zs, roots):
    """A' of shape (n, q), with V = A'A + diag(noise)."""
    return np.hstack([(z.reshape(-1, len(root)) @ root).reshape(len(z), -1) for z, root in zip(zs, roots, strict=True)])


class _Gls:
    """Generalized least squares under V = A'A + diag(noise).

    V's triangular factor comes from a QR of [√noise; A], which stays accurate where forming V would lose the noise.
    """

    def __init__(self, problem, spread, noise):
        n, p = problem.x.shape
        self.factor = lapack.dtpqrt(0, min(n, 8), np.diag(np.sqrt(noise)), spread.T)[0]
        y = self.whiten(problem.y)
        self.qx, self.rx = np.linalg.qr(self.whiten(problem.x))
        self.residual = self.project(y)
        dof = n - p if problem.reml else n
        self.sigma2 = self.residual @ self.residual / dof
        self.criterion = _log_det(self.factor) + dof * (1 + np.log(2 * np.pi * self.sigma2))
        if problem.reml:
            self.criterion += _log_det(self.rx)

    def whiten(self, matrix):
        return lapack.dtrtrs(self.factor, matrix, trans=1)[0]

    def project(self, whitened):
        """Remove the part that the fixed effects explain."""
        return whitened - self.qx @ (self.qx.T @ whitened)


def _log_det(triangle):
    return 2 * np.log(np.abs(triangle.diagonal())).sum()


def _result(problem, roots, ratios):
    n, p = problem.x.shape
    noise = ratios[_strata(problem)] / _weights(problem)
    spread = _spread([_independent(term) for term in problem.blocks], roots)
    gls = _Gls(problem, spread, noise)
    # The effects are b = Λu with u spherical, so Var(b) = σ²ΛΛ' and Cov(y, b) = σ²A'Λ'.
    among = [np.eye(term.z.shape[1]) if term.known is None else _root(term.known) for term in problem.blocks]
    lam = linalg.block_diag(*map(np.kron, among, roots, strict=True))
    cross = gls.whiten(spread)
    to_beta = np.linalg.solve(gls.rx, np.eye(p))
    conditional = gls.sigma2 * lam @ (np.eye(len(lam)) - cross.T @ cross) @ lam.T
    through_beta = np.vstack([to_beta, -lam @ cross.T @ gls.qx])
    joint = gls.sigma2 * through_beta @ through_beta.T
    joint[p:, p:] += conditional
    # y − fitted = diag(noise) P y, with P = V⁻¹ − V⁻¹X(X'V⁻¹X)⁻¹X'V⁻¹ = half' half.
    half = gls.project(gls.whiten(np.eye(n)))
    leverage = 1 - noise * (half**2).sum(axis=0)

    def by_block(values):
        shapes = [term.z.shape[1:] for term in problem.blocks]
        parts = np.split(values, np.cumsum([levels * k for levels, k in shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, shapes, strict=True)]

    return Result(
        criterion=float(gls.criterion),
        sigma2=float(gls.sigma2),
        sigmas=[root @ root.T for root in roots],
        ratios=ratios,
        beta=to_beta @ (gls.qx.T @ gls.whiten(problem.y)),
        vcov=joint[:p, :p],
        modes=by_block(lam @ (cross.T @ gls.residual)),
        conditional_sd=by_block(np.sqrt(np.maximum(conditional.diagonal(), 0))),
        prediction_sd=by_block(np.sqrt(np.maximum(joint.diagonal()[p:], 0))),
        joint=joint,
        fitted=problem.y - noise * (half.T @ gls.residual),
        leverage=leverage,
        hat_trace=float(leverage.sum()),
        v=spread @ spread.T + np.diag(noise),
    )


# The search's parameters pass through sinh, which is linear at zero and logarithmic far from it.
_LIMIT = 20.0


class _Unstructured:
    """Σ = FF' for F = basis · sinh(t), t a full square; the basis makes the term's columns orthonormal."""

    def __init__(self, columns):
        self.k = columns.shape[1]
        scale = _column_scale(columns)
        _, values, vt = np.linalg.svd(columns / scale, full_matrices=False)
        self.basis = vt.T / np.where(values > 1e-13, values, 1.0) / scale[:, None]
        self.bounds = [(-_LIMIT, _LIMIT)] * self.k**2

    def start(self, draw_sds, rng):
        rotation = np.linalg.qr(rng.normal(size=(self.k, self.k)))[0]
        return np.arcsinh(rotation * draw_sds(self.k)).ravel()

    def root(self, t):
        return np.sinh(t).reshape(self.k, self.k)

    def chain(self, t, g):
        return 2 * (g @ self.root(t)).ravel() * np.cosh(t)


class _Patterned:
    """Σ = DCD for D = basis · diag(sinh(t)); the last parameter is ρ where the correlations C have one."""

    def __init__(self, columns, structure, homogeneous):
        k = columns.shape[1]
        scale = _column_scale(columns)
        self.basis = np.eye(k) / (scale.mean() if homogeneous else scale)
        self.owner = np.zeros(k, dtype=int) if homogeneous else np.arange(k)
        self.count = 1 if homogeneous else k
        lags = np.abs(np.subtract.outer(np.arange(k), np.arange(k)))
        self.powers = lags if structure == "ar1" else np.minimum(lags, 1)
        self.correlated = structure != "diag" and k > 1
        # Between correlated effects a negative SD would flip a sign, and so leave the structure.
        self.bounds = [(0.0 if self.correlated and not homogeneous else -_LIMIT, _LIMIT)] * self.count
        if self.correlated:
            self.bounds.append(({"ar1": -1.0, "cs": -1 / (k - 1)}[structure], 1.0))

    def start(self, draw_sds, rng):
        return np.append(np.arcsinh(draw_sds(self.count)), [rng.uniform(*pair) for pair in self.bounds[self.count :]])

    def root(self, t):
        sds = np.sinh(t[self.owner])
        return sds[:, None] * _root(t[-1] ** self.powers) if self.correlated else np.diag(sds)

    def chain(self, t, g):
        sds, rho = np.sinh(t[self.owner]), t[-1] if self.correlated else 0.0
        by_sd = np.bincount(self.owner, 2 * (g * rho**self.powers) @ sds) * np.cosh(t[: self.count])
        if not self.correlated:
            return by_sd
        return np.append(by_sd, sds @ (g * self.powers * rho ** np.maximum(self.powers - 1, 0)) @ sds)


def _column_scale(columns):
    norms = np.linalg.norm(columns, axis=0)
    return np.where(norms > 0, norms, 1.0)


class _Search:
    """The criterion and its gradient over the blocks' parameters, followed by the logs of the strata's ratios."""

    def __init__(self, problem):
        self.problem, self.strata, self.weights = problem, _strata(problem), _weights(problem)
        self.maps, self.zs = [], []
        for term in problem.blocks:
            z = _independent(term)
            columns = (z * np.sqrt(self.weights / len(z))[:, None, None]).reshape(-1, z.shape[2])
            patterned = term.structure != "us"
            chart = _Patterned(columns, term.structure, term.homogeneous) if patterned else _Unstructured(columns)
            self.maps.append(chart)
            self.zs.append(z @ chart.basis)
        self.free_ratios = self.strata.max()
        ends = np.cumsum([0] + [len(chart.bounds) for chart in self.maps])
        self.slices, self.tail = list(map(slice, ends[:-1], ends[1:], strict=True)), slice(ends[-1], None)
        pairs = [pair for chart in self.maps for pair in chart.bounds] + [(-30.0, 30.0)] * self.free_ratios
        self.bounds = optimize.Bounds(*np.transpose(pairs))

    def start(self, index, rng):
        """All SDs moderate, then all near zero, then all large; later starts mix the three."""
        sizes = [[0.7], [0.01], [100.0]][index] if index < 3 else [0.01, 0.01, 0.3, 1.0, 3.0, 30.0]

        def draw_sds(count):
            return rng.choice(sizes, count) * rng.lognormal(0, 0.4, count)

        parts = [chart.start(draw_sds, rng) for chart in self.maps]
        return np.concatenate([*parts, rng.normal(0, min(index, 2), self.free_ratios)])

    def descend(self, start, tolerance):
        options = {"ftol": tolerance, "gtol": 1e-9, "maxcor": 25, "maxfun": 2000}
        return optimize.minimize(
            self.objective, start, jac=True, method="L-BFGS-B", bounds=self.bounds, options=options
        )

    def unpack(self, t):
        """The roots of the covariances in the problem's own units, and the ratios."""
        roots = [chart.basis @ chart.root(t[part]) for chart, part in zip(self.maps, self.slices, strict=True)]
        return roots, np.exp(np.append(0.0, t[self.tail]))

    def objective(self, t):
        """d criterion = tr(S dV) − e' dV e / σ², with e = V⁻¹(y − Xβ), and S = P for REML or V⁻¹ for ML."""
        roots = [chart.root(t[part]) for chart, part in zip(self.maps, self.slices, strict=True)]
        noise = np.exp(np.append(0.0, t[self.tail]))[self.strata] / self.weights
        gls = _Gls(self.problem, _spread(self.zs, roots), noise)

        def halves(matrix):
            """H and h with H'H = matrix' S matrix and h = matrix' e / σ."""
            whitened = gls.whiten(matrix)
            score = gls.residual @ whitened / np.sqrt(gls.sigma2)
            return gls.project(whitened) if self.problem.reml else whitened, score

        gradient = np.empty(len(t))
        for z, chart, part in zip(self.zs, self.maps, self.slices, strict=True):
            half, score = (each.reshape(-1, z.shape[2]) for each in halves(z.reshape(len(z), -1)))
            gradient[part] = chart.chain(t[part], half.T @ half - score.T @ score)
        if self.free_ratios:
            half, score = halves(np.eye(len(noise)))
            gradient[self.tail] = np.bincount(self.strata, noise * ((half**2).sum(axis=0) - score**2))[1:]
        return gls.criterion, gradient
