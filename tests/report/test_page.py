"""The HTML report."""

import re
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
import pytest

import lmmcli
from lmmcli.cli.main import exit_status

DATA = Path(__file__).parents[2] / "examples" / "data"
pytest.importorskip("matplotlib")


class Page(HTMLParser):
    def __init__(self, fit, path):
        super().__init__()
        self.tags, self.text, self.pictures = set(), [], {}
        fit.report(path)
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        if tag == "img":
            svg = b64decode(dict(attrs)["src"].removeprefix("data:image/svg+xml;base64,"), validate=True)
            self.pictures[dict(attrs)["alt"]] = [
                text for text in ElementTree.fromstring(svg).itertext() if text.strip()
            ]

    def handle_data(self, data):
        self.text.append(data)


def sample(levels, rows):
    rng = np.random.default_rng(0)
    codes, x = np.arange(rows) % levels, rng.normal(size=rows)
    return {"y": x + codes / levels * 30 + rng.normal(size=rows), "x": x, "g": codes}


def test_labels_stay_text_and_in_the_order_of_their_modes(tmp_path):
    labels = ["<b>bold</b>", r"$\frac{1$", "a & b", "日本語", '"quoted"', "bell\a"]
    data = sample(6, 90)
    data |= {"g": [labels[code] for code in data["g"]], "f": ["<a>", "<i>", "<a>", "<a>", "<i>"] * 18}
    fit = lmmcli.fit(pa.table(data), "y ~ x + f + (1 | g)")
    page = Page(fit, tmp_path / "page.html")
    assert not page.tags & {"a", "b", "i", "script", "link"}
    assert "f<i>" in page.text
    assert "f<i>" in page.pictures["Forest plot of the fixed effects"]
    shown = [*labels[:-1], r"bell\x07"]
    assert [text for text in page.pictures["Caterpillar plot of (Intercept) by g"] if text in shown] == shown[::-1]
    assert f"{100 * fit.r2_marginal:.1f}%" in page.pictures["Shares of the variance"]


def test_a_large_fit_gives_a_small_page(tmp_path):
    page = Page(
        lmmcli.fit(pa.table(sample(20_000, 100_000)), "y ~ 0 + (1 | g)", ddf="none"), path := tmp_path / "p.html"
    )
    assert path.stat().st_size < 300_000
    assert "Rank (120 of 20,000 levels)" in page.pictures["Caterpillar plot of (Intercept) by g"]


def test_a_singular_fit_says_so(tmp_path):
    fit = lmmcli.fit(DATA / "dyestuff2.csv", "Yield ~ 1 + (1 | Batch)")
    page = Page(fit, tmp_path / "page.html")
    assert {note.message for note in fit.notes} < set(page.text)
    assert "(Intercept) by Batch: every mode is zero." in page.text


def test_a_missing_extra_is_named_before_the_data_are_read(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr("lmmcli.report.extra.find_spec", lambda _: None)
    assert exit_status(["absent.csv", "-f", "y ~ (1 | g)", "--report", str(tmp_path / "page.html")]) == 1
    assert re.search(r"pip install '\.\[report\]'", capfd.readouterr().err)
