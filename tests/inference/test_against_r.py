"""lmerTest's, pbkrtest's and emmeans's numbers, from tests/reference/inference.R."""

import json
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest

import lmmcli
from lmmcli.report.anova import anova_report
from lmmcli.report.means import means_report

TABLE = Path(__file__).parents[1] / "reference" / "inference.csv"
CASES = json.loads(TABLE.with_suffix(".json").read_text())


def fitted(case, **options):
    weights = "w" if case.get("weighted") else None
    return lmmcli.fit(TABLE, case["formula"], reml=not case.get("ml"), weights=weights, **options)


def assert_columns(table, expected, rtol=2e-4):
    for name, values in expected.items():
        ours, theirs = (np.array(column, float) for column in (table[name].to_pylist(), values))
        np.testing.assert_allclose(ours, theirs, rtol * (10 if name == "p" else 1), 1e-6, err_msg=name)


@pytest.mark.parametrize("case", CASES["tests"], ids=lambda case: case["formula"])
def test_t_and_f_tests(case):
    for ddf, expected in case["ddf"].items():
        fit = fitted(case, ddf=ddf)
        assert_columns(fit.table("fixed"), expected["fixed"])
        for kind, table in enumerate(expected["anova"], 1):
            assert_columns(anova_report(fit.solution, ddf, kind).tables["anova"], table)


CODED = [case for case in CASES["tests"] if " a" in case["formula"]]


@pytest.mark.parametrize(("case", "contrast"), list(zip(CODED, cycle(["sum", "helmert", "treatment", "poly"]))))
def test_f_tests_ignore_the_coding(case, contrast):
    factors = [name for name in "abcers" if f" {name} " in case["formula"]]
    reference = {name: {"e": "b3", "r": "b2"}.get(name, f"{name}2") for name in factors}
    fit = fitted(case, contrast=dict.fromkeys(factors, contrast), reference=reference)
    for ddf, expected in case["ddf"].items():
        for kind, table in enumerate(expected["anova"], 1):
            assert_columns(anova_report(fit.solution, ddf, kind).tables["anova"], table)


@pytest.mark.parametrize("case", CASES["means"], ids=lambda case: case["formula"])
@pytest.mark.parametrize("contrast", ["treatment", "helmert"])
def test_means(case, contrast):
    fit = fitted(case, contrast={"a": contrast} if " a " in case["formula"] else {})
    report = means_report(fit.solution, case["ddf"], case["of"], dict(case["at"]), pairs=True)
    for name in ("means", "contrasts"):
        assert_columns(report.tables[name], case[name])
