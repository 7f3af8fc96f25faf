"""An odd model goes through every command, and gives what its plain twin gives."""

import datetime
import json

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rng, g = np.random.default_rng(1), np.arange(60) % 10
    x, shift = rng.normal(size=(2, 60))
    y = 2 * rng.normal(size=10)[g] + x + rng.normal(size=60)
    columns = {
        "y": y,
        "x": x,
        "g": g,
        "number": g,
        "shift": shift,
        "shifted": y + shift,
        "flag": y > 0,
        "binary": (y > 0).astype(float),
        "day": [datetime.date(2020, 1, 1 + int(level)) for level in g],
        "unused": pa.DictionaryArray.from_arrays(pa.array(g + 2), [f"L{level}" for level in range(15)]),
        "label": [["é漢字", "x" * 300, "a,b", 'q"q', "=1", "a\nb", "\x1b[31m", "🙂", "a:b", "-"][level] for level in g],
    }
    parquet.write_table(pa.table(columns), path := tmp_path_factory.mktemp("odd") / "odd.parquet")
    return path


@pytest.mark.parametrize(
    ("odd", "plain"),
    [
        ("shifted ~ 0 + offset(shift) + (1 | g)", "y ~ 0 + (1 | g)"),
        ("y ~ g + (1 | g)", "y ~ number + (1 | g)"),
        ("flag ~ x + (1 | day)", "binary ~ x + (1 | g)"),
        ("y ~ x + (1 | unused)", "y ~ x + (1 | g)"),
        ("y ~ x + (1 | label)", "y ~ x + (1 | g)"),
    ],
)
def test_every_command_agrees_with_the_plain_model(lmmfit, data, tmp_path, odd, plain):
    def results(formula):
        def run(command, *options):
            return lmmfit(command, data, "-f", formula, "--ml", "--format", "json", *options).json

        response, model = formula.split(" ~ ")
        fit = run("fit", "--save", tmp_path / "model.lmm")
        batch = lmmfit("batch", data, "-f", f"{{}} ~ {model}", "--ml", "--responses", response)
        predictions = lmmfit("predict", tmp_path / "model.lmm", data, "--format", "json").json["predictions"]
        return [
            fit["criterion"],
            json.loads(batch.out)["criterion"],
            len(run("simulate")["simulated"]),
            run("compare", "-f", f"{formula} + I(x^2)")["models"][1]["chisq"],
            *(row["f"] for row in run("anova")["anova"]),
            *(row["upper"] for row in run("confint")["intervals"]),
            *(row["std_error"] for row in predictions),
        ]

    assert results(odd) == pytest.approx(results(plain), rel=1e-4)
