import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from lmmcli.errors import LmmError
from lmmcli.table import ReadOptions, read_matrix

EXPECTED = (["01", "1"], [[1.5, 2], [3, 4]])


def contents(path):
    labels, values = read_matrix(path, ReadOptions())
    return labels.to_pylist(), values.tolist()


@pytest.mark.parametrize(
    "text",
    [
        "id,01,1\n01,1.5,2\n1,3,4\n",
        ",1,01\n01,2,1.5\n1,4,3\n",
        "id;01;1\n01;1,5;2\n1;3;4\n",
        "01\t1\n01\t1.5\t2\n1\t3\t4\n",
    ],
)
def test_text_files(write, text):
    assert contents(write(text)) == EXPECTED


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ({"1": [2, 4], "01": [1.5, 3], "id": ["01", "1"]}, EXPECTED),
        ({"01": [1.5, 3], "1": [2, 4]}, EXPECTED),
        ({"id": [8, 7], "7": [2, 4], "8": [1.5, 3]}, (["8", "7"], EXPECTED[1])),
        ({"7": [2, 4], "8": [1.5, 3], "__index_level_0__": [8, 7]}, (["8", "7"], EXPECTED[1])),
    ],
)
def test_parquet_files(tmp_path, table, expected):
    pq.write_table(pa.table(table), tmp_path / "k.parquet")
    assert contents(tmp_path / "k.parquet") == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a,b\na,1,2\n", "1 rows and 2 columns"),
        ("id,a,b\na,1,2\nc,3,4\n", "a row 'c' but no such column, and a column 'b'"),
        ("id,a,b\na,1,2\na,3,4\n", "2 rows labelled 'a'"),
        ("id,a,a\na,1,2\nb,3,4\n", "2 columns named 'a'"),
        ("id,a,b\na,1,2\n,3,4\n", "row 2: the row has no label"),
        ("id,a,b\na,1,2\nb,,4\n", "row 'b', column 'a': the value is missing"),
        ("id,a,b\na,1,2\nb,3,4x\n", "column 'b', row 2: '4x'"),
    ],
)
def test_refusals(write, text, message):
    with pytest.raises(LmmError, match=rf"data\.csv.*{message}"):
        contents(write(text))
