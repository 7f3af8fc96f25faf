"""Each line of a batch is what the single fit gives."""

import json
from io import BytesIO

import numpy as np
import pytest

from lmmcli.api import Fit
from lmmcli.batch.level import LevelFitter
from lmmcli.errors import LmmError
from lmmcli.inference.anova import f_table, term_hypotheses
from lmmcli.inference.methods import method_of
from lmmcli.model.prepare import prepare
from lmmcli.model.settings import Settings
from lmmcli.model.solution import solve
from lmmcli.report.as_json import dumps, write_json
from lmmcli.spec import ModelSpec
from tests.batch.tables import FORMULA, GENES, genes, table, write

TABLES = ("groups", "random", "correlations", "residual", "fixed")


def assert_same(actual, expected, where=()):
    if isinstance(expected, dict):
        assert list(actual) == list(expected), where
        for key in expected.keys() - {"iterations", "expected_decrease", "factorization"}:
            assert_same(actual[key], expected[key], (*where, key))
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair, where)
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=1e-8 if "criterion" in where else 2e-4, abs=2e-5), where
    else:
        assert actual == expected, where


def check(line, data, ddf="satterthwaite", anova_type=2, **options):
    where = (line["response"], line["by"])
    try:
        solution = solve(prepare(data, ModelSpec(line["formula"], **options), Settings()))
    except LmmError as error:
        assert line["error"] == str(error)
        return
    write_json(Fit(solution, ddf).result(TABLES), stream := BytesIO())
    own = {key: value for key, value in line.items() if key not in ("response", "by", "batch", "anova")}
    assert_same(own, json.loads(stream.getvalue()), where)
    if "anova" in line:
        tests = f_table(method_of(solution, ddf), term_hypotheses(solution.problem, anova_type))
        assert [row["term"] for row in line["anova"]] == tests.pop("term")
        for name, values in tests.items():
            assert_same([row[name] for row in line["anova"]], json.loads(dumps(values[0].tolist())), (*where, name))


@pytest.fixture
def alone(monkeypatch):
    """The responses that were left to a single fit."""
    names, single = [], LevelFitter._single
    monkeypatch.setattr(LevelFitter, "_single", lambda self, name: names.append(name) or single(self, name))
    return names


@pytest.mark.parametrize(
    ("formula", "arguments", "options"),
    [
        (FORMULA, [], {}),
        ("{} ~ arm * time + (time | subject)", ["--ml", "--type", "1"], {"reml": False, "anova_type": 1}),
        ("{} ~ arm * site + offset(time) + (1 | subject)", ["--weights", "w"], {"weights": "w"}),
        ("log({}) ~ poly(age, 2) + arm + (time || subject)", ["--type", "3"], {"anova_type": 3}),
        ("scale({}) ~ age + I(2 * age) + (1 | subject/plate)", [], {}),
        ("{} ~ age + (1 | mm(subject, plate))", [], {}),
        ("{} ~ 0 + (1 | subject)", [], {}),
        (FORMULA, ["--ddf", "kenward-roger"], {"ddf": "kenward-roger"}),
    ],
)
def test_responses_share_a_design_with_and_without_gaps(tmp_path, lines, alone, formula, arguments, options):
    columns = genes(6, gaps=0.1)
    columns["age"][[3, 40]] = columns["g2"][3] = np.nan
    columns["w"][7] = 0
    columns["g4"][np.array(columns["subject"]) == "s5"] = np.nan
    data = write(tmp_path / "genes.csv", columns)
    found = lines(data, "--responses", "g*", "-f", formula, "--anova", *arguments)
    assert [line["response"] for line in found] == [f"g{g}" for g in range(6)]
    assert not alone
    for line in found:
        check(line, data, **options)


@pytest.mark.parametrize("option", ["variance_by", "robust", "covariance", "totals_by"])
def test_other_kinds_of_model(tmp_path, lines, option):
    columns, value = genes(2, gaps=0.1), {"variance_by": "site", "robust": "subject", "totals_by": "pair"}.get(option)
    if option == "totals_by":
        columns["pair"] = np.arange(len(columns["w"])) // 2
        columns |= {name: columns[name][columns["pair"] * 2] for name in ("g0", "g1")}
    if option == "covariance":
        kinship = {"id": [f"s{s}" for s in range(24)]}
        kinship |= {f"s{s}": 0.5 ** np.abs(np.arange(24) - s) for s in range(24)}
        value = {"subject": write(tmp_path / "kinship.csv", kinship)}
    data = write(tmp_path / "genes.csv", columns)
    argument = f"subject={value['subject']}" if option == "covariance" else value
    flag = "--" + option.replace("_", "-")
    for line in lines(data, "--responses", "g*", "-f", "{} ~ age + (1 | subject)", flag, argument):
        check(line, data, **{option: value})


def test_an_unidentified_variance_off_the_boundary_is_noted(tmp_path, lines, alone):
    data = write(tmp_path / "genes.csv", genes(8))
    found = lines(data, "--responses", "g*", "-f", "{} ~ site + (site | subject)")
    assert any([note["code"] for note in line["notes"]] == ["not_identified"] for line in found)
    assert not alone


def test_a_level_with_one_stratum_has_one_residual_variance(data, lines):
    job = (data, "--by", "site", "-f", "g1 ~ age + (1 | subject)")
    for line, plain in zip(lines(*job, "--variance-by", "site"), lines(*job), strict=True):
        for name in ("criterion", "random", "fixed"):
            assert_same(line[name], plain[name], (name,))


def test_huge_means_stay_exact(tmp_path, lines, alone):
    columns = genes(2, gaps=0.1)
    for g in (0, 1):
        columns[f"g{g}"] = np.round(columns[f"g{g}"] * 256) / 256
        columns[f"g{g}_far"] = columns[f"g{g}"] + 2.0**36
    found = lines(write(tmp_path / "genes.csv", columns), *GENES)
    assert [line["criterion"] for line in found[2:]] == pytest.approx([line["criterion"] for line in found[:2]], 1e-10)
    assert not alone


def test_awkward_responses_get_the_single_fits_answer_or_error(tmp_path, lines):
    columns = genes(1)
    y, arm, subject = columns["g0"], np.array(columns["arm"]), np.array(columns["subject"])
    rows = np.arange(len(y))
    awkward = {
        "g lost level": np.where(arm == "a0", np.nan, y),
        "g_one_plate": np.where(np.array(columns["plate"]) == "p0", y, np.nan),
        "g_one_row_each": np.where(np.r_[True, subject[1:] != subject[:-1]], y, np.nan),
        "g_few": np.where(rows < 3, y, np.nan),
        "g_empty": y * np.nan,
        "g_constant": 0 * y + 0.1,
        "g_constant_with_gaps": np.where(rows % 7, 0.1, np.nan),
        "g_linear": 1 + columns["age"] / 3,
        "g_by_subject": np.unique(subject, return_inverse=True)[1] % 5 * 1.0,
        "g_steep": np.where(rows % 7, y + 1e7 * columns["age"], np.nan),
        "g_infinite": np.where(rows == 4, np.inf, y),
        "g_overflow": y * 1e200,
        "g_text%s": ["high" if row == 9 else str(value) for row, value in enumerate(y)],
    }
    data = write(tmp_path / "genes.csv", columns | awkward)
    with np.errstate(all="ignore"):
        found = lines(data, *GENES, status=3)
        for line in found:
            check(line, data)
    assert [line["response"] for line in found if "error" not in line] == ["g0", "g lost level", "g_steep"]


@pytest.mark.parametrize("response", ["{}", "g1"])
def test_by_fits_each_level_on_its_rows_alone(tmp_path, lines, response):
    columns = genes(2, gaps=0.1)
    columns["site"][-1] = None
    data, formula = write(tmp_path / "genes.csv", columns), f"{response} ~ poly(age, 2) + scale(time) + (1 | subject)"
    found = lines(data, "--by", "site", "-f", formula, *["--responses", "g*"] * (response == "{}"))
    responses = ["g0", "g1"] if response == "{}" else ["g1"]
    assert [(line["by"], line["response"]) for line in found] == [(s, g) for s in ("west", "east") for g in responses]
    for line in found:
        check(line, table(columns).filter([site == line["by"] for site in columns["site"]]))


def test_a_level_that_fails_leaves_the_others(tmp_path, lines):
    columns = genes(2)
    columns["site"][:2] = ["tiny"] * 2
    found = lines(write(tmp_path / "genes.csv", columns), *GENES, "--by", "site", status=3)
    assert ["error" in line for line in found] == [True] * 2 + [False] * 4
