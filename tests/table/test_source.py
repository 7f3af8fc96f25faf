"""Where the bytes come from, and how they are cut up."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lmmcli.errors import LmmError
from lmmcli.table import MissingColumn, Request, open_source

DATA = {"y": [float(i) for i in range(40)], "g": [f"s{i // 3}" for i in range(40)]}
CSV = ("y,g\n" + "".join(f"{y},{g}\n" for y, g in zip(*DATA.values(), strict=True))).encode()
ROLES = {"numbers": "y", "labels": "g"}
REQUEST = Request(numbers=("y",), labels=("g",))


def parquet_bytes(table, **options):
    sink = io.BytesIO()
    pq.write_table(table, sink, **options)
    return sink.getvalue()


def arrow_bytes(table):
    sink = io.BytesIO()
    with pa.ipc.new_file(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


CONTENTS = {
    "csv": CSV,
    "gzip": gzip.compress(CSV),
    "bz2": bz2.compress(CSV),
    "xz": lzma.compress(CSV),
    "zstd": pa.compress(CSV, "zstd", asbytes=True),
    "parquet": parquet_bytes(pa.table(DATA), row_group_size=7),
    "arrow": arrow_bytes(pa.table(DATA)),
}


@pytest.mark.parametrize("form", CONTENTS)
def test_content_decides_the_format_of_files_and_standard_input(read, write, monkeypatch, form):
    assert read(write(CONTENTS[form], "data.txt"), **ROLES) == DATA
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CONTENTS[form])))
    assert read("-", **ROLES) == DATA


@pytest.mark.parametrize("form", sorted(CONTENTS.keys() - {"csv"}))
def test_a_file_cut_short_is_refused(read, write, form):
    with pytest.raises(LmmError, match=r"Cannot read .*short\.bin"):
        read(write(CONTENTS[form][:-30], "short.bin"), **ROLES)


def test_a_file_that_does_not_exist(read, tmp_path):
    with pytest.raises(LmmError, match=r"absent\.csv: No such file"):
        read(tmp_path / "absent.csv", **ROLES)


def test_a_named_pipe_can_be_read_twice(opened, columns, tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    threading.Thread(target=pipe.write_bytes, args=(CSV,), daemon=True).start()
    source = opened(pipe, **ROLES)
    assert columns(source.whole()) == columns(source.whole()) == DATA
    assert source.files == ()


def test_a_small_input_is_one_kept_chunk(write):
    path = write(CONTENTS["parquet"])
    source = open_source(path, REQUEST)
    (chunk,) = source.chunks()
    assert (source.resident, len(source.parts), source.files) == (True, 1, (path,))
    assert source.whole() is chunk
    assert chunk.labels["g"].codes.dtype == np.int32
    assert chunk.labels["g"].levels.equals(pa.array([f"s{i}" for i in range(14)]))


@pytest.mark.parametrize("form", ["csv", "parquet", "arrow"])
def test_a_large_input_streams_in_parts_that_pickle(columns, write, form):
    source = open_source(write(CONTENTS[form]), REQUEST, resident_bytes=100, chunk_rows=4)
    chunks = [chunk for part in source.parts for chunk in pickle.loads(pickle.dumps(part)).chunks()]
    assert not source.resident
    assert len(source.parts) == (2 if form == "parquet" else 1)
    assert max(chunk.size for chunk in chunks) <= 6
    assert {name: [cell for chunk in chunks for cell in columns(chunk)[name]] for name in DATA} == DATA


def test_an_ordered_dictionary_keeps_its_order(opened, write):
    dose = pa.DictionaryArray.from_arrays(pa.array([2, None, 0, 1] * 5, pa.int8()), ["10", "5", "20"], ordered=True)
    path = write(parquet_bytes(pa.table({"dose": dose}), row_group_size=7))
    labels = opened(path, either="dose").whole().labels["dose"]
    assert (labels.ordered, labels.levels.to_pylist()) == (True, ["10", "5", "20"])
    assert labels.codes.tolist() == [2, -1, 0, 1] * 5


def test_a_folder_with_hive_partitions(read, opened, write, tmp_path):
    for y, folder in enumerate(
        ["site=a%20b/year=2020", "site=a%20b/year=2021", "site=__HIVE_DEFAULT_PARTITION__/year=9"]
    ):
        (tmp_path / folder).mkdir(parents=True)
        write(parquet_bytes(pa.table({"y": [y, y]})), f"{folder}/part-0")
    write("", "_SUCCESS")
    write("Not data.", "README")
    assert read(tmp_path, numbers="y", either="site year") == {
        "y": [2, 2, 0, 0, 1, 1],
        "year": [9, 9, 2020, 2020, 2021, 2021],
        "site": [None, None, "a b", "a b", "a b", "a b"],
    }
    assert len(opened(tmp_path, numbers="y").files) == 3


def test_a_folder_names_the_file_at_fault(read, write, tmp_path):
    with pytest.raises(LmmError, match="without Parquet files"):
        read(tmp_path, **ROLES)
    write(CONTENTS["parquet"], "a.parquet")
    write(parquet_bytes(pa.table({"y": ["1", "x"]})), "b.parquet")
    with pytest.raises(MissingColumn, match=r"b\.parquet has no column 'g'"):
        read(tmp_path, **ROLES)
    with pytest.raises(LmmError, match=r"b\.parquet, column 'y', row 2"):
        read(tmp_path, numbers="y")


def test_pandas_frames_convert_only_the_used_columns(read, opened):
    frame = pd.DataFrame(DATA | {"mixed": [1, "a"] * 20}, index=range(100, 20, -2))
    frame["dose"] = pd.Categorical([20, 5] * 20, categories=[20, 5], ordered=True)
    assert read(frame, **ROLES) == DATA
    dose = opened(frame, either="dose").whole().labels["dose"]
    assert (dose.ordered, dose.levels.to_pylist()) == (True, ["20", "5"])
    with pytest.raises(LmmError, match="mixed"):
        read(frame, labels="mixed")


def test_polars_frames(read):
    frame = pl.DataFrame(DATA).with_columns(arm=pl.Series(["b", "a"] * 20, dtype=pl.Enum(["b", "a"])))
    assert read(frame, **ROLES, either="arm") == DATA | {"arm": ["b", "a"] * 20}


@pytest.mark.parametrize(
    ("content", "unwanted"),
    [
        (b"y,x,g\n1,a,1\nNA,b,2\n", "pandas pyarrow.compute pyarrow.parquet pyarrow.dataset"),
        (b"y,x,g\n1,a,1\n NA,b,2\n,,\n", "pandas"),
        (parquet_bytes(pa.table({"y": [1, None], "x": ["a", None], "g": [1, 2]})), "pandas pyarrow.compute"),
        (
            arrow_bytes(pa.table({"y": [1, None], "x": ["a", None], "g": pa.array([1, 2], pa.timestamp("ns"))})),
            "pandas",
        ),
    ],
    ids=["clean csv", "messy csv", "parquet", "arrow"],
)
def test_slow_imports_are_avoided(pytestconfig, content, unwanted):
    script = (
        "import sys; from lmmcli.table import Request, open_source\n"
        "chunk = open_source('/dev/stdin', Request(labels=('g',), either=('x',), patterns=('y',))).whole()\n"
        "print(chunk.size, *(name for name in sys.argv[1:] if name in sys.modules))"
    )
    command = [sys.executable, "-c", script, *unwanted.split()]
    assert subprocess.check_output(command, input=content, cwd=pytestconfig.rootpath) == b"2\n"
