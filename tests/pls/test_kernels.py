import numpy as np
import pytest
from scipy import sparse

from lmmcli.pls.blocks import inverse_root, mul, sum_by, times
from lmmcli.pls.cholmod import SparseStorage
from lmmcli.pls.products import Columns


@pytest.mark.parametrize("shape", [(1, 1, 50), (3, 2, 50), (40, 5, 1), (2, 14, 3), (1, 70, 1)])
def test_inverse_root_whitens_each_matrix(shape):
    responses, k, m = shape
    half = np.random.default_rng(1).normal(size=(responses, k, k + 2, m))
    stack = mul(half, half.swapaxes(1, 2))
    root, log_det = inverse_root(stack)
    whitened = np.einsum("rabm,rbcm,rdcm->rmad", root, stack, root, optimize=True)
    np.testing.assert_allclose(whitened - np.eye(k), 0, atol=1e-9)
    np.testing.assert_allclose(log_det, np.linalg.slogdet(np.moveaxis(stack, 3, 1))[1], atol=1e-9)


@pytest.mark.parametrize("responses", [(1, 1), (2, 2), (2, 1), (1, 2)])
@pytest.mark.parametrize("length", [100, 40_960, 50_001])
def test_times_multiplies_rows_of_any_length(responses, length):
    rng = np.random.default_rng(3)
    a, b = rng.normal(size=(responses[0], 3, length)), rng.normal(size=(responses[1], length, 4))
    np.testing.assert_allclose(times(a, b), a @ b, atol=1e-9)


@pytest.mark.parametrize("n", [0, 30, 5000])
def test_sum_by_adds_within_groups(n):
    rng = np.random.default_rng(2)
    index, values = rng.integers(0, 9, n), rng.normal(size=(2, 3, n))
    np.testing.assert_allclose(sum_by(index, values, 10), values @ (index[:, None] == np.arange(10)), atol=1e-10)


@pytest.mark.parametrize(("order", "density"), [(1, 1.0), (60, 0.01), (300, 0.005), (400, 0.02)])
def test_selected_inverse_and_column_counts(order, density):
    half = sparse.random_array((order, order), density=density, rng=np.random.default_rng(order))
    matrix = sparse.csr_array(half @ half.T + sparse.eye_array(order))
    matrix.sort_indices()
    storage = SparseStorage(Columns(((1, order),), 1, 0), matrix)
    rows, columns = sparse.tril(matrix).nonzero()
    inverse = storage.factor(matrix.data[None].copy()).inverse(None)[0]
    expected = np.linalg.inv(matrix.toarray())[rows, columns]
    np.testing.assert_allclose(inverse[storage.locate(rows, columns)], expected, atol=1e-12)
    permutation = storage.analysis.P()
    factor = np.linalg.cholesky(matrix.toarray()[np.ix_(permutation, permutation)])
    np.testing.assert_array_equal(storage.counts()[0], np.count_nonzero(factor, axis=0))
