"""Predictions and row diagnostics against the dense oracle, and the handling of awkward new rows."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

import lmmcli
from lmmcli import LmmError
from lmmcli.model import new_rows, rows
from lmmcli.model.predict import Predictions, Question
from lmmcli.model.predictor import make_predictor
from lmmcli.model.settings import Settings
from lmmcli.pls import posterior
from lmmcli.table import open_source
from tests import oracle
from tests.designs import random_design

DATA = Path(__file__).parents[2] / "examples" / "data"
QUANTILE = 1.959963984540054
LEVELS = {"g": 24, "h": 8, "k": 3, "c": 7, "d": 5}  # g nests in h and h in k; c and d are crossed


def column(table, name):
    return np.array(table[name].to_pylist(), float)


def exact(fit, problem):
    estimates = fit.solution.estimates
    sigmas = [estimates.covariance(part)[0] / fit.sigma2 for part in fit.solution.model.parts]
    return oracle.evaluate(problem, sigmas, estimates.ratios[0])


def draw(rng, n, new=False):
    """New rows combine levels freely, and have two further levels of each factor."""
    codes = {name: rng.permutation(np.arange(n) % (count + 2 * new)) for name, count in LEVELS.items()}
    codes["g2"] = rng.integers(LEVELS["g"] + 2 * new, size=n)
    if new:
        codes["g2"][::3] = codes["g"][::3]
    else:
        codes |= {"h": codes["g"] // 3, "k": codes["g"] // 9}
    x = rng.normal(size=n)
    y = x + rng.normal(size=n) * (1 + codes["d"] % 2) + x * rng.normal(size=26)[codes["g"]]
    y += sum(2 * rng.normal(size=26)[each] for each in codes.values())
    others = {"w": rng.lognormal(0, 0.5, n), "s": codes["d"] % 2, "o": rng.normal(size=n), "two": np.full(n, 2.0)}
    return {"y": y, "x": x, "f": np.arange(n) % 17, **codes, **others, **({"two": 2 + x} if new else {})}


def blocks(data, terms, known):
    out = []
    for names, bar, group in terms:
        values = np.column_stack([np.ones(len(data["x"])) if name == "1" else data[name] for name in names.split("+")])
        members = ["g", "g2"] if group.startswith("mm") else [group]
        share = sum(np.eye(LEVELS[members[0]] + 2)[data[name]] for name in members) / len(members)
        out.append(
            oracle.Block(share[:, :, None] * values[:, None], "diag" if bar == "||" else "us", known=known.get(group))
        )
    return out


def fixed_matrix(data):
    return np.column_stack([np.ones(len(data["x"])), data["x"], np.eye(17)[data["f"], 1:]])


def kinship(rng, group, folder):
    """A matrix with one level that has no rows. For the oracle it also gets one that the file lacks."""
    count = LEVELS[group.replace("mm(g, g2)", "g")] + 1
    root = rng.normal(size=(count, count + 3)) / np.sqrt(count)
    matrix, path = root @ root.T, folder / f"known{count}.csv"
    labels = [str(level) for level in range(count)]
    pyarrow.csv.write_csv(pa.table({"id": labels, **dict(zip(labels, matrix, strict=True))}), path)
    whole = np.pad(matrix, (0, 1))
    whole[-1, -1] = matrix.diagonal().mean()
    return whole, str(path)


CASES = {
    "slopes": ([("1+x", "|", "g")], ()),
    "nested": ([("1+x", "|", "g"), ("1+x", "||", "h"), ("1", "|", "k")], ()),
    "crossed": ([("1+x", "|", "g"), ("1", "|", "h"), ("1+x", "|", "c"), ("1", "|", "d")], ()),
    "members": ([("1+x", "|", "mm(g, g2)"), ("1", "|", "c")], ()),
    "dependent": ([("1+two", "||", "g"), ("1", "|", "c")], ()),
    "known": ([("1", "|", "c"), ("1+x", "|", "g")], ("g",)),
    "two known": ([("1", "|", "c"), ("1", "|", "g")], ("g", "c")),
    "known members": ([("1", "|", "mm(g, g2)")], ("mm(g, g2)",)),
}


@pytest.mark.parametrize("factorization", ["dense", "cholmod"])
@pytest.mark.parametrize("case", CASES)
def test_predictions_and_rows_equal_the_oracle(case, factorization, tmp_path, monkeypatch):
    rng, (terms, related) = np.random.default_rng(len(case)), CASES[case]
    old, new = draw(rng, 150), draw(rng, 120, new=True)
    matrices = {group: kinship(rng, group, tmp_path) for group in related}
    known, files = ({group: pair[at] for group, pair in matrices.items()} for at in (0, 1))
    formula = "y ~ x + factor(f) + offset(o) + " + " + ".join(f"({' '.join(term)})" for term in terms)
    options = {"weights": "w", "variance_by": "s", "covariance": files, "factorization": factorization}
    fit = lmmcli.fit(pa.table(old), formula, **options)
    truth = exact(
        fit, oracle.Problem(old["y"] - old["o"], fixed_matrix(old), blocks(old, terms, known), old["w"], old["s"])
    )
    w = np.hstack([fixed_matrix(new), *(block.z.reshape(120, -1) for block in blocks(new, terms, known))])
    mean = w @ np.concatenate([truth.beta, *map(np.ravel, truth.modes)]) + new["o"]
    variance = np.vecdot(w @ truth.joint, w)
    noise = truth.sigma2 * truth.ratios[new["s"]] / new["w"]
    fit.save(tmp_path / "model")
    saved = lmmcli.load(tmp_path / "model", factorization=factorization)
    for solves in (np.inf, 0):  # without solves, as in large models
        monkeypatch.setattr(posterior, "_FEW_SOLVES", solves)
        found = saved.predict(pa.table(new).drop_columns("y"), interval="prediction").table
        assert column(found, "predicted") == pytest.approx(mean, abs=1e-5)
        assert column(found, "std_error") == pytest.approx(np.sqrt(variance), rel=1e-5)
        assert column(found, "upper") - mean == pytest.approx(QUANTILE * np.sqrt(variance + noise), rel=1e-5)
    table = fit.table("rows")
    assert column(table, "fitted") == pytest.approx(truth.fitted + old["o"], abs=1e-5)
    assert column(table, "leverage") == pytest.approx(truth.leverage, rel=1e-5)


@pytest.mark.parametrize("seed", range(11))
def test_rows_of_random_designs(seed):
    case = random_design(seed)
    fit = lmmcli.fit(case.table(), case.formula, reml=case.reml, weights=case.weights)
    truth, table = exact(fit, case.problem), fit.table("rows")
    scale = np.sqrt(truth.sigma2 / (1 if case.weights is None else case.problem.weights))
    standardized = (case.problem.y - truth.fitted) / scale / np.sqrt(1 - truth.leverage)
    assert column(table, "leverage") == pytest.approx(truth.leverage, abs=1e-5)
    assert column(table, "leverage").sum() == pytest.approx(fit.hat_trace, abs=1e-5)
    assert column(table, "std_residual") == pytest.approx(standardized, abs=1e-3)
    gap = column(fit.predict(case.table()).table, "predicted") - column(table, "fitted")
    assert np.abs(gap / scale).max() < 1e-6


def test_diagnostics_equal_lme4s():
    table = lmmcli.fit(DATA / "sleepstudy.csv", "Reaction ~ Days + (Days | Subject)").table("rows")
    assert column(table, "cooks_distance")[[0, 56, 179]] == pytest.approx([0.004963133, 2.119889, 0.01286062], rel=1e-3)


def test_totals_are_spread_by_conditional_means():
    data = draw(np.random.default_rng(1), 150)
    sums = np.eye(60)[sets := np.arange(150) % 60].T
    data |= {"set": sets, "y": (sums @ data["y"])[sets]}
    fit = lmmcli.fit(pa.table(data), "y ~ x + offset(o) + (1 | c)", totals_by="set", weights="w")
    x, z, noise = fixed_matrix(data)[:, :2], np.eye(7)[data["c"]], 1 / data["w"]
    y = data["y"][:60] - sums @ data["o"]
    truth = exact(fit, oracle.Problem(y, sums @ x, [oracle.Block((sums @ z)[..., None])], 1 / (sums @ noise)))
    v = truth.sigmas[0] * z @ z.T + np.diag(noise)
    expected = data["o"] + x @ truth.beta + v @ sums.T @ np.linalg.solve(truth.v, y - sums @ x @ truth.beta)
    table = fit.table("rows")
    assert column(table, "imputed") == pytest.approx(expected)
    assert sums @ column(table, "leverage") == pytest.approx(truth.leverage)
    assert column(fit.predict(pa.table(data).drop_columns("set")).table, "predicted") == pytest.approx(
        column(table, "fitted")
    )


@pytest.fixture(scope="module")
def oats():
    return lmmcli.fit(DATA / "oats.csv", "yield ~ Variety + poly(nitro, 2) + (1 | Block/Variety)")


def test_population_needs_no_groups_and_equals_a_new_group(oats):
    new = pa.table({"Variety": ["Victory"], "nitro": [0.3]})
    population = oats.predict(new, population=True, interval="prediction").table
    fresh = oats.predict(new.append_column("Block", [["new"]]), interval="prediction")
    assert [note.code for note in fresh.notes] == ["unseen_levels"] * 2
    for name in ("predicted", "lower", "upper"):
        assert column(population, name) == pytest.approx(column(fresh.table, name))
    between = column(oats.table("random"), "variance").sum()
    assert column(population, "std_error") ** 2 + between == pytest.approx(column(fresh.table, "std_error") ** 2)
    with pytest.raises(LmmError, match=r"no column 'Block'.*--population"):
        oats.predict(new)


def test_incomplete_rows_keep_their_places(oats):
    new = pa.table(
        {
            "Variety": ["Victory", None, "Victory", "Victory"],
            "nitro": [0.2, 0.2, None, 0.2],
            "Block": [None, "I", "I", "I"],
        }
    )
    found = oats.predict(new)
    assert found.table["row"].to_pylist() == [1, 2, 3, 4]
    assert np.isnan(column(found.table, "predicted")).tolist() == [True, True, True, False]
    assert [(note.code, "3 of 4" in note.message) for note in found.notes] == [("rows_incomplete", True)]


def test_streamed_rows_equal_resident_ones_and_errors_name_their_row(oats, monkeypatch):
    data = pyarrow.csv.read_csv(DATA / "oats.csv")
    whole = oats.predict(data, keep="Block").table

    def streamed(*args):
        return open_source(*args, resident_bytes=0, chunk_rows=10)

    monkeypatch.setattr(new_rows, "open_source", streamed)
    pieces = oats.predict(DATA / "oats.csv", keep="Block").table
    assert pieces["row"].num_chunks > 1
    assert pieces.select(["row", "Block"]).equals(whole.select(["row", "Block"]))
    assert column(pieces, "upper") == pytest.approx(column(whole, "upper"))
    wrong = data.drop_columns("Variety").append_column("Variety", [["Victory"] * 70 + ["Spelt"] * 2])
    with pytest.raises(LmmError, match="row 71: Variety has the level 'Spelt'"):
        oats.predict(wrong)


def test_notes_count_rows_once_however_often_they_are_read(oats):
    new = pyarrow.csv.read_csv(DATA / "oats.csv").drop_columns("Block").append_column("Block", [["new"] * 72])
    predictions = Predictions(make_predictor(oats.solution), new, Question(), Settings())
    notes = []
    for _ in range(2):
        list(predictions.pieces())
        notes.append([note.message for note in predictions.notes()])
    assert notes[0] == notes[1]
    assert "72 of 72 rows" in notes[1][0]


def test_row_numbers_count_dropped_rows_in_every_piece(monkeypatch):
    data = draw(np.random.default_rng(2), 100)
    data["y"][[0, 40]] = np.nan
    fit = lmmcli.fit(pa.table(data), "y ~ x + (1 | g)")
    monkeypatch.setattr(rows, "piece_rows", lambda _: 7)
    table = replace(fit).table("rows")
    assert table["row"].to_pylist() == [row for row in range(2, 101) if row != 41]
    assert column(table, "fitted") + column(table, "residual") == pytest.approx(data["y"][~np.isnan(data["y"])])


def test_columns_keep_their_training_roles():
    data = draw(np.random.default_rng(3), 100)
    data["dose"] = np.array(["1", "2", "none", "high", "low"])[data["d"]]
    fit = lmmcli.fit(pa.table(data), "y ~ dose + x + (1 | g)")
    at = np.flatnonzero(data["d"] < 2)
    new = {"dose": data["d"][at] + 1.0, "x": pa.array(map(str, data["x"][at])).dictionary_encode(), "g": data["g"][at]}
    assert column(fit.predict(pa.table(new)).table, "predicted") == pytest.approx(
        column(fit.table("rows"), "fitted")[at]
    )


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_rows_that_break_a_dependency_get_no_prediction(origin, tmp_path):
    data = draw(np.random.default_rng(4), 200)
    data |= {"x": data["x"] * 1e3 + origin, "f": np.where((data["f"] == 13) & (data["s"] == 1), 0, data["f"])}
    data["twice"] = 2 * data["x"] + 1
    fit = lmmcli.fit(pa.table(data), "y ~ x + twice + factor(f) * factor(s) + (1 | g)")
    assert fit.predict(pa.table(data)).table["predicted"].null_count == 0
    fit.save(tmp_path / "model")
    x = origin + np.array([9e3, 0, 0])
    new = pa.table({"x": x, "twice": 2 * x + [1, 30, 1], "f": [13, 2, 13], "s": [0, 1, 1], "g": [1, 1, 1]})
    found = lmmcli.load(tmp_path / "model").predict(new)
    assert np.isnan(column(found.table, "predicted")).tolist() == [False, True, True]
    assert [note.code for note in found.notes] == ["not_estimable"]
