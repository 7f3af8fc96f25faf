"""Inputs that break other fitters. Most are a plain problem in disguise, so the plain fit is the reference."""

import numpy as np
import pyarrow as pa
import pytest

import lmmcli
from tests import oracle
from tests.agreement import column

FORMULA = "y ~ x + f + (x | g) + (1 | h)"


def plain(n=120, seed=0):
    rng = np.random.default_rng(seed)
    g, h, x = np.arange(n) % 12, rng.integers(0, 7, n), rng.integers(-40, 40, n) / 16
    y = x + rng.normal(size=12)[g] + rng.normal(0, 0.6, 12)[g] * x + rng.normal(size=7)[h] + rng.normal(size=n)
    return {"y": np.round(y * 256) / 256, "x": x, "f": np.array(["a", "b", "c"])[rng.integers(0, 3, n)], "g": g, "h": h}


def fit(columns, formula=FORMULA, **options):
    return lmmcli.fit(pa.table(columns), formula, **{"reml": False, **options})


def assert_same(a, b, shift=0.0):
    assert a.converged and a.singular == b.singular
    assert a.criterion == pytest.approx(b.criterion + shift, abs=1e-5)
    assert a.hat_trace == pytest.approx(b.hat_trace, rel=1e-5)


def messages(result, code):
    return " ".join(note.message for note in result.notes if note.code == code)


def test_row_order_level_names_and_term_order_do_not_matter():
    data = plain()
    order = np.random.default_rng(1).permutation(120)
    other = {name: values[order] for name, values in data.items()} | {"g": [f"id {97 - i}" for i in data["g"][order]]}
    a, b = fit(data), fit(other, "y ~ (1 | h) + x + (1 + x | g) + f")
    assert_same(a, b)
    np.testing.assert_allclose(column(a, "fixed", "df"), column(b, "fixed", "df"), rtol=1e-4)


@pytest.mark.parametrize(("origin", "unit"), [(2000, 1), (1.7e9, 64), (0, 1e12), (0, 1e-12), (-3e12, 4096)])
@pytest.mark.parametrize("formula", [FORMULA, "y ~ x * f + (x | g)", "y ~ 0 + f + x + (x | g)"])
def test_a_predictors_origin_and_unit_do_not_matter(origin, unit, formula):
    data = plain()
    moved, reference = fit(data | {"x": origin + unit * data["x"]}, formula), fit(data, formula)
    assert_same(moved, reference)
    at = moved.table("fixed")["term"].to_pylist().index("x")
    for name in ("t", "df"):
        assert column(moved, "fixed", name)[at] == pytest.approx(column(reference, "fixed", name)[at], rel=1e-4)


def test_a_raw_cubic_in_calendar_years():
    data = plain()
    cubic = "y ~ x + I(x^2) + I(x^3) + (1 | g)"
    assert_same(fit(data | {"x": 2000 + 16 * data["x"]}, cubic), fit(data, cubic))


@pytest.mark.parametrize("fixed", ["x + f", "0 + f + x", "0 + wide + x"])
def test_adding_xb_to_the_response_changes_no_variance(fixed):
    data = plain(240) | {"wide": [f"w{i % 15}" for i in range(240)]}
    formula = f"y ~ {fixed} + (x | g)"
    assert_same(
        fit(data | {"y": data["y"] + 2.0**40 + 2.0**20 * data["x"]}, formula, reml=True), fit(data, formula, reml=True)
    )


@pytest.mark.parametrize("scale", [1e-30, 1e11])
def test_the_scales_of_weights_and_response_do_not_matter(scale):
    data = plain() | {"w": np.linspace(1, 30, 120)}
    reference = fit(data, weights="w")
    assert_same(fit(data | {"w": scale * data["w"]}, weights="w"), reference)
    assert_same(fit(data | {"y": scale * data["y"]}, weights="w"), reference, shift=240 * np.log(scale))


@pytest.mark.parametrize("ratio", [1e2, 1e4, 1e5, 1e6])
@pytest.mark.parametrize("huge", ["g", "h"])
def test_extreme_variance_ratios_give_the_balanced_designs_mean_squares(ratio, huge):
    rng = np.random.default_rng(4)
    g, h = np.divmod(np.arange(60), 5)
    sd = {"g": 2.0, "h": 2.0, huge: ratio}
    y = (rng.normal(0, sd["g"], 12)[g] + rng.normal(0, sd["h"], 5)[h] + rng.normal(size=60)).reshape(12, 5)
    rows, columns = y.mean(axis=1), y.mean(axis=0)
    residual = ((y - rows[:, None] - columns + y.mean()) ** 2).sum() / 44
    result = fit({"y": y.ravel(), "g": g, "h": h}, "y ~ (1 | g) + (1 | h)", reml=True)
    assert result.converged and result.sigma2 == pytest.approx(residual, rel=1e-3)
    expected = [rows.var(ddof=1) - residual / 5, columns.var(ddof=1) - residual / 12]
    np.testing.assert_allclose(column(result, "random", "variance"), expected, rtol=2e-3)


@pytest.mark.parametrize("seed", range(12))
def test_of_two_optima_the_better_is_found(seed):
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(6), [40, 40, 40, 1, 1, 1])
    y = rng.normal(size=123) + np.array([0, 0, 0, 2.6, -2.6, 1.5])[g]
    problem = oracle.Problem(y, np.ones((123, 1)), [oracle.block(g)], reml=False)
    grid = min(oracle.evaluate(problem, [np.array([[sd**2]])]).criterion for sd in np.linspace(0, 4, 41))
    assert fit({"y": y, "g": g}, "y ~ (1 | g)").criterion <= grid + 1e-8


def test_a_correlated_term_finds_an_optimum_where_one_column_has_no_variance():
    rng = np.random.default_rng(190)
    g, x, u = np.repeat(np.arange(10), 10), rng.normal(3, 1, 100), rng.uniform(1, 3, 100)
    y, columns = rng.normal(size=10)[g] + rng.normal(size=100), np.column_stack([np.ones(100), x, u])
    problem, sd = oracle.Problem(y, columns[:, :2], [oracle.block(g, columns)]), np.array([1.065, 0, 0.307])
    on_face = oracle.evaluate(problem, [np.outer(sd, sd) * (1.5 * np.eye(3) - 0.5)]).criterion  # 0.05 under the other
    assert fit({"y": y, "x": x, "u": u, "g": g}, "y ~ x + cs(x + u | g)", reml=True).criterion <= on_face


def test_later_dependent_columns_are_dropped_and_named():
    data = plain(240) | {"site": [f"s{i % 20:02}" for i in range(240)]}
    data |= {"none": 0 * data["x"], "rest": 1 - data["x"] / 3, "size": np.arange(240) % 20 * 1.5}
    reference = fit(data, "y ~ x + site + (1 | h)")
    for fixed, dropped in [
        ("none + x + rest + site", "none, rest"),
        ("x + site + size", "size"),
        ("x + size + site", "sites19"),
    ]:
        result = fit(data, f"y ~ {fixed} + (1 | h)")
        assert_same(result, reference)
        assert messages(result, "columns_dropped").endswith(f": {dropped}.")


def test_a_category_too_rare_for_the_sample_keeps_its_columns():
    data = plain(9000)
    data["f"][[4001, 4002, 4003, 8000]] = "d"
    result = fit(data, "y ~ x * f + (1 | g) + (0 + f | h)")
    assert result.converged and "x:fd" in result.table("fixed")["term"].to_pylist()
    assert_same(result, fit({name: values[::-1] for name, values in data.items()}, "y ~ x * f + (1 | g) + (0 + f | h)"))


def test_incomplete_and_weightless_rows_are_dropped_and_counted():
    data = plain() | {"w": np.where(np.arange(120) < 117, 1.0, 0)}
    gaps = data | {"x": np.where(np.arange(120) < 2, np.nan, data["x"]), "g": [None, *data["g"][1:]]}
    result = fit(gaps, weights="w")
    assert_same(result, fit({name: values[2:117] for name, values in data.items()}))
    assert messages(result, "rows_dropped") == "Dropped 2 of 120 rows for missing values: 2 in x, 1 in g."
    assert "3 rows" in messages(result, "zero_weights")


def test_boundaries_are_reached_exactly_and_explained():
    data = plain()
    noise = data["y"] - np.array([data["y"][data["g"] == level].mean() for level in range(12)])[data["g"]]
    result = fit(data | {"y": noise}, "y ~ f + (1 | g) + (1 | h)")
    assert result.singular and column(result, "random", "variance")[0] == 0
    assert messages(result, "singular") == "Singular fit: (1 | g) has no variance. The same fit: y ~ f + (1 | h)"
    pattern = np.tile([1, -1, -1, 1], 12) * 0.3
    g, x = np.repeat(np.arange(12), 4), np.tile(np.arange(4.0), 12)
    result = fit({"y": np.sin(g) * (1 + x) + pattern, "x": x, "g": g}, "y ~ x + (x | g)")
    assert column(result, "correlations", "correlation") == [1] and result.theta[2] == 0
    assert "correlation of (Intercept) and x is +1. A simpler model: y ~ x + (1 | g)" in messages(result, "singular")


def test_a_redundant_term_is_held_at_zero():
    result = fit(plain(), "y ~ f + (1 | g) + (0 + f | g)")
    assert result.singular and "(1 | g)" in messages(result, "redundant_term")
    assert result.criterion == pytest.approx(fit(plain(), "y ~ f + (0 + f | g)").criterion, abs=1e-7)


@pytest.mark.parametrize(
    ("formula", "reference"),
    [
        ("y ~ x + (1 | g) + (1 | twin)", "y ~ x + (1 | g)"),
        ("y ~ factor(h) + (1 | h) + (1 | g)", "y ~ factor(h) + (1 | g)"),
    ],
)
def test_variances_that_the_data_cannot_separate_are_named(formula, reference):
    data = plain() | {"twin": plain()["g"] + 100}
    result, simple = fit(data, formula, reml=True), fit(data, reference, reml=True)
    assert result.converged and result.criterion == pytest.approx(simple.criterion, abs=1e-6)
    np.testing.assert_allclose(column(result, "fixed", "df"), column(simple, "fixed", "df"), rtol=1e-3)
    assert "(1 | " in messages(result, "not_identified")


N = np.arange(120)


@pytest.mark.parametrize(
    ("change", "formula", "words"),
    [
        ({"y": 0 * N + 0.1}, FORMULA, "response y is constant"),
        ({"y": 0.3 * plain()["x"] + 1e6}, FORMULA, "fit the response y exactly"),
        ({"y": np.sin(N % 12)}, "y ~ x + (1 | g)", "random effects of g fit the response y exactly"),
        ({"h": 0 * N}, FORMULA, "h has only one level"),
        ({"f": ["a"] * 120}, FORMULA, "factor f has only the level 'a'"),
        ({"h": N}, FORMULA, "h cannot be told from the residual"),
        ({"g": N // 2, "x": N % 2}, FORMULA, "g cannot be told from the residual"),
        (
            {"g": N // 3, "f": np.array(list("abc"))[N % 3]},
            "y ~ cs(0 + f | g, hom = TRUE)",
            "g cannot be told from the residual",
        ),
        ({"x": N * np.nan}, FORMULA, "x has no values"),
        ({"x": np.where(N == 6, np.inf, N)}, FORMULA, "row 7: x is infinite"),
        ({"x": N}, "y ~ log(x) + (1 | g)", r"row 1: log\(x\) is infinite \(x = 0\)"),
        ({"y": N - 1.5}, "sqrt(y) ~ x + (1 | g)", r"row 1: sqrt\(y\) is undefined \(y = -1.5\), and in 1 more"),
        ({"x": N * 1e200}, FORMULA, "x has values of size .* overflow"),
        ({"y": N * 1e-200}, FORMULA, "y has values of size .* underflow"),
        ({"x": N % 2}, "y ~ poly(x, 2) + (1 | g)", "more than 2 distinct values"),
        ({"x": 0 * N}, "y ~ (0 + x | g)", "random effects of g are zero"),
        ({"id": N}, "y ~ factor(id) + (1 | g)", "too few for 120 coefficients"),
        ({}, "y ~ x", "no random term"),
    ],
)
def test_models_without_a_valid_fit_are_refused(change, formula, words):
    with pytest.raises(lmmcli.LmmError, match=words):
        fit(plain() | change, formula)


def test_a_negative_weight_is_refused():
    with pytest.raises(lmmcli.LmmError, match="row 3: the weight w is -1"):
        fit(plain() | {"w": np.where(N == 2, -1, 1)}, weights="w")


def test_two_visits_at_different_times_identify_a_slope():
    assert fit(plain() | {"g": N // 2}, "y ~ x + (x | g)").converged


def test_an_id_as_a_fixed_factor_is_refused_with_its_cost():
    data = plain(6000) | {"id": [f"p{i // 2}" for i in range(6000)]}
    with pytest.raises(lmmcli.LmmError, match=r"needs about .* MiB.*id has 2,999 columns"):
        fit(data, "y ~ id + (1 | g)", max_memory=300 << 20)
