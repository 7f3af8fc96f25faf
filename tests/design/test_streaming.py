"""A streamed input gives the fit of the same rows in memory, in memory that does not follow the rows."""

import gc
import tracemalloc

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv, feather, parquet

from lmmcli.api import Fit
from lmmcli.design.needs import needs_of
from lmmcli.errors import LmmError
from lmmcli.formula import parse_formula
from lmmcli.model.prepare import prepare, prepare_from
from lmmcli.model.settings import Settings
from lmmcli.model.solution import solve
from lmmcli.spec import ModelSpec
from lmmcli.table import open_source


def streamed(path, formula, mapper=map, chunk_rows=100, **options) -> Fit:
    spec, parsed = ModelSpec(formula, **options), parse_formula(formula)
    needs = needs_of(parsed, spec)
    source = open_source(path, needs.request, resident_bytes=0, chunk_rows=chunk_rows)
    assert not source.resident
    return Fit(solve(prepare_from(source, parsed, spec, needs, Settings(mapper=mapper))))


def visits(rows: int = 1800, subjects: int = 90) -> pa.Table:
    """Sorted, so that late rows bring new levels and other scales, and early ones lack values."""
    rng = np.random.default_rng(3)
    subject, at = np.arange(rows) * subjects // rows, np.arange(rows) / rows
    t, item = rng.uniform(0, 4, rows), rng.integers(0, 12, rows)
    y = rng.normal(size=subjects)[subject] + rng.normal(0.5, 0.4, subjects)[subject] * t
    y += rng.normal(0, 0.7, 12)[item] + rng.normal(size=rows)
    columns = {
        "y": y,
        "far": y + 1e9,
        "t": t,
        "stamp": 1.7e9 + 1e5 * at + t,
        "growing": 10 ** (8 * at - 4) * rng.uniform(1, 2, rows),
        "late": np.where(at > 0.995, t, 0),
        "gappy": pa.array(t + rng.normal(size=rows), mask=(at < 0.3) | (item == 0)),
        "w": np.where(rng.random(rows) < 0.02, 0, 1 + 50 * at),
        "subject": subject,
        "item": [f"i{i}" for i in item],
        "other": [f"i{i}" for i in rng.integers(0, 14, rows)],
        "era": [("old", "mid", "new")[int(3 * a)] for a in at],
        "ward": [f"w{s // 5:02}" for s in subject],
        "code": [str(i % 2) if a < 0.1 else "ab"[i % 2] for i, a in zip(item, at, strict=True)],
    }
    return pa.table(columns)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, table = tmp_path_factory.mktemp("visits"), visits()
    csv.write_csv(table, folder / "csv")
    parquet.write_table(table, folder / "parquet", row_group_size=150)
    feather.write_feather(table, folder / "arrow", chunksize=150)
    parquet.write_to_dataset(table, folder / "hive", partition_cols=["era"], use_threads=False)
    return folder


@pytest.mark.parametrize(
    ("name", "formula", "options"),
    [
        *(
            (name, "y ~ t * era + code + (t | subject) + (1 | item)", {})
            for name in ("csv", "parquet", "arrow", "hive")
        ),
        ("parquet", "y ~ poly(growing, 3) + scale(stamp) + (scale(t) | subject)", {}),
        ("csv", "far ~ stamp + I(stamp^2) + late + growing + (1 | subject)", {"reml": False}),
        ("parquet", "y ~ gappy + poly(gappy, 2) + offset(t) + (1 | ward/subject) + (1 | era:item)", {"weights": "w"}),
        ("parquet", "y ~ ward + era + t + (t || subject) + (1 | mm(item, other))", {}),
        ("hive", "y ~ t + (1 | subject) + (stamp | item)", {"variance_by": "era"}),
        ("parquet", "y ~ t + (1 | subject)", {"robust": "ward"}),
    ],
)
def test_streaming_changes_no_answer(files, name, formula, options):
    ours = streamed(files / name, formula, **options)
    whole = Fit(solve(prepare(files / name, ModelSpec(formula, **options), Settings())))
    assert (ours.nobs, ours.converged, ours.notes) == (whole.nobs, True, whole.notes)
    assert ours.criterion == pytest.approx(whole.criterion, abs=1e-5)
    for table in ("groups", "random", "fixed", "modes", "rows"):
        actual, expected = ours.table(table), whole.table(table)
        for name in expected.column_names:
            if pa.types.is_floating(expected[name].type):
                np.testing.assert_allclose(actual[name], expected[name], rtol=1e-3, atol=1e-4, err_msg=name)
            else:
                assert actual[name].to_pylist() == expected[name].to_pylist()


def test_threads_change_no_digit(files):
    formula = "y ~ poly(t, 2) + (t | subject) + (1 | era:item)"
    one_by_one = streamed(files / "parquet", formula, lambda function, parts: map(function, parts))
    assert one_by_one.table("fixed").equals(streamed(files / "parquet", formula).table("fixed"))


def test_a_bad_value_in_a_late_part_is_named_by_its_row(tmp_path):
    table = visits()
    t = np.where(np.arange(len(table)) == 1700, -1, table["t"])
    parquet.write_table(table.append_column("dose", [t]), tmp_path / "data", row_group_size=150)
    with pytest.raises(LmmError, match=r"row 1701: log\(dose\) is undefined"):
        streamed(tmp_path / "data", "y ~ log(dose) + (1 | subject)")


def test_memory_follows_the_levels_and_not_the_rows(tmp_path):
    def peak(rows: int) -> int:
        rng = np.random.default_rng(1)
        subject, t = rng.integers(0, 200, rows), rng.random(rows)
        y = np.where(t < 0.01, np.nan, np.sin(subject) * t + rng.normal(size=rows))
        table = pa.table({"y": y, "t": t, "g": subject})
        parquet.write_table(table, tmp_path / "data", row_group_size=50_000)
        gc.disable()  # as on the command line
        tracemalloc.start()
        try:
            streamed(tmp_path / "data", "y ~ t + (t | g)", lambda f, parts: map(f, parts), 50_000)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
            gc.enable()

    peak(2000)  # imports
    assert peak(2_500_000) < 1.5 * peak(250_000)
