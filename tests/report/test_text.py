"""Results and notes as they are read at a terminal."""

from itertools import product

import numpy as np
import pyarrow as pa
import pytest

import lmmcli
from lmmcli.report.as_text import table_lines


@pytest.fixture(scope="module")
def factorial():
    """Subjects differ in their mean and in the effect of a, and in nothing else."""
    rng = np.random.default_rng(0)
    subject, _, a, b, c = np.array(list(product(range(12), range(2), *[(-1.0, 1.0)] * 3))).T.copy()
    effects = 2 * rng.normal(size=(2, 12))[:, subject.astype(int)]
    y = effects[0] + effects[1] * a + rng.normal(size=len(a))
    return pa.table({"y": y, "a": a, "b": b, "c": c, "subject": subject})


def section(text, title):
    return next(block for block in text.split("\n\n") if block.startswith(title)).splitlines()[1:]


def test_a_large_block_has_a_triangle_and_a_short_note(factorial):
    fit = lmmcli.fit(factorial, "y ~ a * b * c + (a * b * c | subject)")
    lines = section(str(fit), "Correlations")
    assert len(lines) == 9 and max(map(len, lines)) <= 80
    last = [row["correlation"] for row in fit.table("correlations").to_pylist() if row["term2"] == "a:b:c"]
    assert lines[-1].split() == ["[8]", "a:b:c", *(f"{value:.2f}" for value in last)]
    (message,) = (note.message for note in fit.notes if note.code == "singular")
    rank = int(message.split("has rank ")[1][0])
    simpler = message.split("A simpler model")[1]
    assert len(message) < 220 and "(1 + a + " in simpler and simpler.split("(")[1].count("+") == rank - 1


@pytest.mark.parametrize("structure", ["ar1", "cs"])
def test_a_structure_shows_its_one_correlation_and_variance_once(lmmfit, structure):
    args = "machines.csv", "-f", f"score ~ Machine + {structure}(0 + Machine | Worker, hom = TRUE)"
    text, result = lmmfit(*args).text, lmmfit(*args, "--format", "json").json
    _, row = section(text, "Structured correlations")
    assert row.split()[-2:] == [structure, f"{result['correlations'][0]['correlation']:.3f}"]
    assert "MachineA and 2 more" in section(text, "Random effects")[1] and "\nCorrelations" not in text
    assert len(section(lmmfit(*args, "--show", "correlations").text, "Correlations")) == 4


def test_means_fit_a_terminal(lmmfit):
    text = lmmfit("means", "machines.csv", "-f", "score ~ Machine + (1 | Worker)", "--of", "Machine", "--pairs").text
    assert "estimable" not in text and max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("unit", [1e-100, 1e100])
def test_the_error_of_a_variance_scales_with_it(factorial, unit):
    scaled = factorial.set_column(0, "y", pa.array(factorial["y"].to_numpy() * unit))
    plain, other = (lmmcli.fit(data, "y ~ a + (1 | subject)") for data in (factorial, scaled))
    for name in ("random", "residual"):
        expected = plain.table(name)["std_error"][0].as_py()
        assert other.table(name)["std_error"][0].as_py() / unit**2 == pytest.approx(expected, rel=1e-4)


def test_a_very_long_label_widens_only_its_own_row():
    lines = table_lines(pa.table({"level": ["漢字", "x" * 300, "a"], "levels": [1, 2, 3]}))
    assert lines == [" level  levels", " 漢字        1", f" {'x' * 300}       2", " a           3"]
