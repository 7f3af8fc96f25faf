import numpy as np
import pyarrow as pa
import pytest

from lmmcli.table import to_arrow, to_numpy
from lmmcli.table.arrays import distinct, filled


@pytest.mark.parametrize("dtype", ["f8", "f4", "i8", "i4", "u1", "?"])
def test_round_trip_of_strided_and_sliced_values(dtype):
    values = (np.arange(40) % 3).astype(dtype)[::2]
    array = to_arrow(values)
    assert array.equals(pa.array(values))
    back = to_numpy(array.slice(9, 5))
    assert back.dtype == values.dtype
    assert back.tolist() == values[9:14].tolist()
    assert to_numpy(to_arrow(values[:0])).tolist() == []


def test_missing_values_become_nulls():
    assert to_arrow(np.array([1.5, np.nan, np.inf])).to_pylist() == [1.5, None, np.inf]
    assert to_arrow(["é", None, ""]).to_pylist() == ["é", None, ""]
    assert to_arrow(np.array(["a", "bc"])).to_pylist() == ["a", "bc"]
    assert to_arrow([]).type == pa.string()


def test_nulls_are_found_at_an_offset():
    array = pa.array([None if i % 4 == 0 else i for i in range(20)]).slice(11, 4)
    assert filled(array, np.int32, -1).tolist() == [11, -1, 13, 14]


def test_distinct_merges_within_and_between_arrays():
    codes, values = distinct([pa.array(["b", "a", "b"]), pa.array(["c", "a"])])
    assert [c.tolist() for c in codes] == [[0, 1, 0], [2, 1]]
    assert values.to_pylist() == ["b", "a", "c"]
    (codes,), values = distinct([pa.array([7, 7, 3])])
    assert (codes.tolist(), values.to_pylist()) == ([0, 0, 1], [7, 3])
