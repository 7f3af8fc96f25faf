"""lme4 2.0.6's values on the classic data sets, each with its tolerance."""

import json
from pathlib import Path

import pytest

CASES = json.loads((Path(__file__).parents[1] / "reference" / "lme4_fits.json").read_text())
KEYS = {
    "fixed": ["term"],
    "random": ["group", "term"],
    "correlations": ["group", "term1", "term2"],
    "modes": ["group", "level", "term"],
}


@pytest.mark.parametrize("factorization", ["dense", "cholmod"])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_lme4s_answers(case, factorization, lmmfit):
    result = lmmfit(*case["args"], "--format", "json", "--factorization", factorization).json
    for table, keys in KEYS.items():
        for row in result[table]:
            result.update({"/".join([table, *(row[key] for key in keys), name]): row[name] for name in row})
    for key, want in case["expect"].items():
        assert result[key] == (pytest.approx(want[0], abs=want[1]) if isinstance(want, list) else want), key
