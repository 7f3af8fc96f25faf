"""Each method beside its definition, on every kind of model that it takes."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pytest

import lmmcli
from lmmcli.errors import LmmError
from lmmcli.inference.coefficients import fit_coefficients
from lmmcli.inference.satterthwaite import Satterthwaite
from lmmcli.report.anova import anova_report
from tests.inference import dense
from tests.oracle import Block, block

N = 96
JOINT = "x = 0, u = 0"


@dataclass(frozen=True)
class Case:
    fit: lmmcli.Fit
    x: np.ndarray
    y: np.ndarray
    blocks: list[Block]
    noises: list[np.ndarray]  # each stratum's residual variances, up to its σ²
    clusters: np.ndarray

    @property
    def v(self):
        estimates = self.fit.solution.estimates
        v = np.diag(estimates.sigma2[0] * estimates.ratios[0] @ np.array(self.noises))
        for part, term in zip(estimates.model.parts, self.blocks, strict=True):
            z, known = term.z.reshape(len(v), -1), np.eye(term.z.shape[1]) if term.known is None else term.known
            v += z @ np.kron(known, estimates.covariance(part)[0]) @ z.T
        return v

    @property
    def slopes(self):
        return [*dense.directions(self.blocks), *map(np.diag, self.noises)]

    def joint(self, ddf):
        (row,) = anova_report(self.fit.solution, ddf, tests=[JOINT]).tables["anova"].to_pylist()
        return row["f"], row["df_den"]


def columns():
    rng = np.random.default_rng(5)
    g = np.repeat(rng.permutation(np.append(np.arange(12), rng.integers(12, size=N // 2 - 12))), 2)
    h, x, t = rng.integers(7, size=N), rng.normal(size=N), rng.integers(3, size=N)
    u, w = rng.normal(size=12)[g], rng.lognormal(0, 0.5, N)
    effects = 2 * rng.normal(size=12)[g] + x * rng.normal(size=12)[g] + rng.normal(size=(12, 3))[g, t]
    y = effects + rng.normal(size=7)[h] + rng.normal(size=N)
    sets = np.arange(N) // 2
    others = {"s": g // 2, "other": g // 2 * 2 + rng.integers(2, size=N), "set": sets, "o": rng.normal(size=N)}
    return {"y": y, "total": np.bincount(sets, y)[sets], "x": x, "u": u, "w": w, "g": g, "h": h, "t": t, **others}


D = columns()
ONE_X, LEVELS = np.column_stack([np.ones(N), D["x"]]), np.eye(3)[D["t"]]
MODELS = {
    "(1 | g)": [block(D["g"])],
    "(x | g)": [block(D["g"], ONE_X)],
    "(x || g)": [block(D["g"], ONE_X, "diag")],
    "(1 | s) + (x | g)": [block(D["s"]), block(D["g"], ONE_X)],
    "(x | g) + (x | h)": [block(D["g"], ONE_X), block(D["h"], ONE_X)],
    "cs(0 + factor(t) | g, hom = TRUE)": [block(D["g"], LEVELS, "cs", True)],
    "(1 | mm(g, other))": [Block((block(D["g"]).z + block(D["other"]).z) / 2)],
}
NESTED = [random for random in MODELS if "| h" not in random]


def case(random, blocks=None, **options):
    response = "total" if options.get("totals_by") else "y"
    offset = "" if options.get("totals_by") else " + offset(o)"
    fit = lmmcli.fit(pa.table(D), f"{response} ~ x + u + {random}{offset}", **options)
    x, blocks = np.column_stack([ONE_X, D["u"]]), blocks or MODELS[random]
    noise = 1 / D["w"] if options.get("weights") else np.ones(N)
    if options.get("totals_by"):
        sums = np.eye(N // 2)[D["set"]].T
        blocks = [replace(term, z=np.tensordot(sums, term.z, 1)) for term in blocks]
        return Case(fit, sums @ x, sums @ D["y"], blocks, [sums @ noise], D["s"][::2])
    noises = [noise * (D["t"] == t) for t in range(3)] if options.get("variance_by") else [noise]
    return Case(fit, x, D["y"] - D["o"], blocks, noises, D["s"])


def assert_kenward_roger(model):
    tests = fit_coefficients(model.fit.solution, "kenward-roger")
    parts = model.x, model.y, model.v, model.slopes
    adjusted, *joint = dense.kenward_roger(*parts, np.eye(3)[1:])
    np.testing.assert_allclose(tests.vcov[0], adjusted, rtol=1e-5, atol=1e-8)
    np.testing.assert_allclose(tests.df[0], [dense.kenward_roger(*parts, c[None])[2] for c in np.eye(3)], rtol=1e-5)
    np.testing.assert_allclose(model.joint("kenward-roger"), joint, rtol=1e-5)


@pytest.mark.parametrize("random", MODELS)
@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"totals_by": "set"}], ids=str)
def test_kenward_roger(random, options):
    assert_kenward_roger(case(random, **options))


def test_kenward_roger_with_a_known_covariance(tmp_path):
    known = 0.6 ** np.abs(np.subtract.outer(np.arange(12), np.arange(12)))
    lines = [",".join(map(str, ["g", *range(12)])), *(",".join(map(str, [i, *row])) for i, row in enumerate(known))]
    (path := tmp_path / "known.csv").write_text("\n".join(lines) + "\n")
    assert_kenward_roger(case("(1 | g)", [block(D["g"], known=known)], covariance={"g": str(path)}))


def test_kenward_roger_follows_the_tangents_of_ar1():
    model = case("ar1(0 + factor(t) | g)", [block(D["g"], LEVELS, "ar1", True)])
    estimates, z = model.fit.solution.estimates, model.blocks[0].z.reshape(N, -1)
    sigma = estimates.covariance(estimates.model.parts[0])[0]
    lags = np.abs(np.subtract.outer(np.arange(3), np.arange(3)))
    slopes = [*(z @ np.kron(np.eye(12), d) @ z.T for d in (sigma, lags * sigma)), np.eye(N)]
    _, *joint = dense.kenward_roger(model.x, model.y, model.v, slopes, np.eye(3)[1:])
    np.testing.assert_allclose(model.joint("kenward-roger"), joint, rtol=1e-6)


@pytest.mark.parametrize("scale", [1e-8, 1e9])
def test_kenward_roger_ignores_the_scale_of_the_weights(scale):
    fits = [lmmcli.fit(pa.table(D | {"w": D["w"] * s}), "y ~ u + (x | g) + (1 | h)", weights="w") for s in (1, scale)]
    first, second = (fit_coefficients(fit.solution, "kenward-roger") for fit in fits)
    np.testing.assert_allclose([second.std_error, second.df], [first.std_error, first.df], rtol=1e-5)


@pytest.mark.parametrize("random", ["(x || g)", "cs(0 + factor(t) | g, hom = TRUE)", "(1 | mm(g, other))"])
@pytest.mark.parametrize("options", [{"reml": False}, {"weights": "w"}, {"variance_by": "t"}], ids=str)
def test_satterthwaite_and_the_errors_of_variances(random, options):
    model = case(random, **options)
    assert not model.fit.singular
    df, covariance = dense.satterthwaite(model.x, model.y, model.v, model.slopes, options.get("reml", True))
    np.testing.assert_allclose(model.fit.table("fixed")["df"].to_pylist(), df, rtol=2e-3)
    residual = np.sqrt(covariance.diagonal()[-len(model.noises) :])
    np.testing.assert_allclose(model.fit.table("residual")["std_error"].to_pylist(), residual, rtol=2e-3)
    if not random.startswith("cs"):  # the dense direction is twice the variance's
        assert model.fit.table("random")["std_error"][0].as_py() == pytest.approx(2 * covariance[0, 0] ** 0.5, 2e-3)


@pytest.mark.parametrize("random", [*MODELS, "ar1(0 + factor(t) | g, hom = FALSE)"])
@pytest.mark.parametrize("options", [{"reml": False}, {"variance_by": "t"}], ids=str)
def test_differences_give_the_df_that_solves_do(random, options, monkeypatch):
    solution = lmmcli.fit(pa.table(D), f"y ~ x + u + {random}", **options).solution
    solved = fit_coefficients(solution, "satterthwaite").df
    monkeypatch.setattr(Satterthwaite, "_should_difference", lambda *_: True)
    np.testing.assert_allclose(fit_coefficients(solution, "satterthwaite").df, solved, rtol=1e-5)


@pytest.mark.parametrize("random", ["(1 | g)", "(x | g) + (x | h)"])
def test_shares_of_variance(random):
    """Nakagawa and Schielzeth's R², with Johnson's mean variance for random slopes."""
    model = case(random)
    fit, total = model.fit, model.v.diagonal().mean()
    fixed = np.var(model.x @ fit.table("fixed")["estimate"].to_pylist(), ddof=1)
    expected = [1 - fit.sigma2 / total, fixed / (fixed + total), 1 - fit.sigma2 / (fixed + total)]
    np.testing.assert_allclose([fit.icc, fit.r2_marginal, fit.r2_conditional], expected, rtol=1e-8)


def assert_cr2(model, tested=slice(None)):
    scale = (model.fit.solution.estimates.ratios[0] @ np.array(model.noises)) ** -0.5
    parts = model.x * scale[:, None], model.y * scale, model.v * np.outer(scale, scale), model.clusters
    tests, units = fit_coefficients(model.fit.solution, "satterthwaite"), np.eye(model.x.shape[1])
    covariance, *joint = dense.cr2(*parts, units[1:3])
    np.testing.assert_allclose(tests.vcov[0], covariance, rtol=1e-6, atol=1e-9)
    np.testing.assert_allclose(tests.df[0, tested], [dense.cr2(*parts, c[None])[2] for c in units[tested]], rtol=1e-6)
    np.testing.assert_allclose(model.joint("satterthwaite"), joint, rtol=1e-6)


@pytest.mark.parametrize("random", NESTED)
@pytest.mark.parametrize(
    "options", [{}, {"weights": "w", "reml": False}, {"totals_by": "set"}, {"variance_by": "t"}], ids=str
)
def test_cr2(random, options):
    assert_cr2(case(random, robust="s", **options))


def test_cr2_with_a_coefficient_for_each_cluster():
    """Thirteen levels make the factor sparse, and each cluster's leverages reach one."""
    site = np.where((D["g"] == 0) & (np.arange(N) % 2 == 0), 12, D["g"])
    data = D | {"site": site, "u": D["o"]}
    fit = lmmcli.fit(pa.table(data), "y ~ x + u + factor(site) + (0 + x | g)", robust="g")
    x = np.column_stack([ONE_X, D["o"], np.eye(13)[site, 1:]])
    assert_cr2(Case(fit, x, D["y"], [block(D["g"], D["x"])], [np.ones(N)], D["g"]), slice(1, 3))
    assert fit.table("fixed")["p"].is_valid().to_pylist() == [False, True, True] + [False] * 12


@pytest.mark.parametrize(
    ("random", "options", "message"),
    [
        ("(x | g) + (x | h)", {"robust": "g"}, "each level of h to lie within one cluster"),
        ("(1 | g)", {"robust": "h", "totals_by": "set"}, "parts rows that share a total"),
        ("(1 | g)", {"robust": "g", "ddf": "kenward-roger"}, "does not work with --robust"),
        ("(1 | g)", {"variance_by": "t", "ddf": "kenward-roger"}, "does not work with --variance-by"),
        ("(1 | g)", {"reml": False, "ddf": "kenward-roger"}, "needs a REML fit"),
    ],
)
def test_refusals(random, options, message):
    with pytest.raises(LmmError, match=message):
        case(random, **options).fit.table("fixed")
