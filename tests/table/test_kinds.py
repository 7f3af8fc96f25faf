"""What a column is taken to hold, and that the format and the chunks have no say in it."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from lmmcli.errors import LmmError
from lmmcli.table import Request, open_source

TABLE = pa.table(
    {
        "float": [308.0, None, 0.1, 2.5],
        "single": pa.array([308.0, None, 0.5, 2.5], pa.float32()),
        "int": [900000001000000001, 7, None, 7],
        "decimal": [Decimal("0.1"), None, Decimal("2.3"), Decimal("-1.7")],
        "flag": [True, False, None, True],
        "text": ["a", None, "None", "1"],
        "large": pa.array(["a", None, "b", "a"], pa.large_string()),
        "digits": ["1", "2", None, "2.5"],
        "day": [date(1970, 1, 2), None, date(2024, 2, 29), date(1969, 12, 31)],
        "stamp": [datetime(1970, 1, 2), datetime(1970, 1, 2, 12), None, datetime(1970, 1, 1, 6)],
        "nothing": pa.nulls(4),
    }
)
AS_NUMBERS = {
    "float": [308, None, 0.1, 2.5],
    "single": [308, None, 0.5, 2.5],
    "int": [9.00000001e17, 7, None, 7],
    "decimal": [0.1, None, 2.3, -1.7],
    "flag": [1, 0, None, 1],
    "digits": [1, 2, None, 2.5],
    "day": [1, None, 19782, -1],
    "stamp": [1, 1.5, None, 0.25],
    "nothing": [None] * 4,
}
AS_LABELS = {
    "float": ["308", None, "0.1", "2.5"],
    "single": ["308", None, "0.5", "2.5"],
    "int": ["900000001000000001", "7", None, "7"],
    "decimal": ["0.1", None, "2.3", "-1.7"],
    "flag": ["TRUE", "FALSE", None, "TRUE"],
    "text": ["a", None, "None", "1"],
    "large": ["a", None, "b", "a"],
    "day": ["1970-01-02", None, "2024-02-29", "1969-12-31"],
    "stamp": ["1970-01-02", "1970-01-02 12:00:00", None, "1970-01-01 06:00:00"],
    "nothing": [None] * 4,
}


def write_arrow(opener):
    def save(table, path):
        with opener(str(path), table.schema) as writer:
            writer.write_table(table, max_chunksize=2)

    return save


WRITERS = {
    "csv": pyarrow.csv.write_csv,
    "parquet": lambda table, path: pq.write_table(table, path, row_group_size=2),
    "arrow file": write_arrow(pa.ipc.new_file),
    "arrow stream": write_arrow(pa.ipc.new_stream),
}


@pytest.fixture(params=WRITERS)
def save(request, tmp_path):
    def save(table):
        WRITERS[request.param](table, tmp_path / "data")
        return tmp_path / "data"

    return save


def test_numbers(read, save):
    assert read(save(TABLE), numbers=" ".join(AS_NUMBERS)) == AS_NUMBERS


def test_labels(read, save):
    assert read(save(TABLE), labels=" ".join(AS_LABELS)) == AS_LABELS


def test_either(read, save):
    factors = {name: AS_LABELS[name] for name in ("flag", "text", "large")}
    assert read(save(TABLE), either=" ".join(TABLE.column_names)) == AS_NUMBERS | factors


def test_the_unit_of_time_is_stated(opened, save):
    notes = opened(save(TABLE), either="day stamp").notes
    assert [note.code for note in notes] == ["time_unit"] * 2
    assert "days since 1970-01-01" in notes[0].message


@pytest.mark.parametrize("first", ["1", "true", None])
def test_late_words_make_a_factor_in_every_chunk(opened, columns, save, first):
    cells = [first] * 30 + ["low", "high"] * 20
    source = opened(save(pa.table({"x": cells, "y": range(70)})), either="x")
    assert [cell for chunk in source.chunks() for cell in columns(chunk)["x"]] == cells


def test_many_numbers_among_more_strays_are_not_a_factor(read, save):
    path = save(pa.table({"x": ["<LOD"] * 30 + [f"{i}.5" for i in range(20)], "y": range(50)}))
    with pytest.raises(LmmError, match=r"row 1: '<LOD'.*--factor x"):
        read(path, either="x")
    assert read(path, either="x", na=("<LOD",))["x"][29:32] == [None, 0.5, 1.5]


def test_patterns_record_faults(opened, columns, save):
    table = pa.table(
        {"g2": [1.0, None] * 5, "gene": ["a"] * 10, "g1": ["1"] * 9 + ["x"], "g0": range(10), "h": [0] * 10}
    )
    source = opened(save(table), labels="gene", patterns="g*")
    assert source.matched == ("g2", "g1", "g0")
    assert columns(source.whole()) == {"g2": [1, None] * 5, "g0": list(range(10)), "gene": ["a"] * 10}
    assert "column 'g1', row 10: 'x'" in source.whole().faults["g1"]


def test_zones_are_converted_to_utc(read, write):
    for first in ("1970-01-02T00:00:00Z", "1970/01/02"):
        assert read(write(f"t,g\n{first},a\n1970-01-02 18:00:00+06:00,a\n"), either="t") == {"t": [1, 1.5]}


def test_durations_and_times_are_seconds(read):
    table = pa.table({"d": [timedelta(minutes=2)], "t": [time(0, 1, 30)]})
    assert read(table, either="d t") == {"d": [120], "t": [90]}


def test_text_used_as_numbers_gets_a_note(opened):
    assert [note.code for note in opened(TABLE, either="digits").notes] == ["text_as_numbers"]


def test_nested_values_are_refused(read):
    with pytest.raises(LmmError, match=r"column 'x'.*list"):
        read(pa.table({"x": [[1], [2]]}), either="x")


@pytest.mark.parametrize("others", [0, 5000])
def test_labels_that_differ_in_case_get_a_note(others):
    ids = [f"Aa{i}" for i in range(others)]
    request = Request(labels=("g",))
    (note,) = open_source(pa.table({"g": [*ids, "male", "Male"]}), request).notes
    assert note.code == "similar_labels"
    assert "'Male' and 'male'" in note.message
    assert open_source(pa.table({"g": [*ids, "male", "Female"]}), request).notes == []


def test_many_integer_ids(read):
    assert read(pa.table({"g": [*range(3000), None, 5]}), labels="g")["g"] == [*map(str, range(3000)), None, "5"]
