import numpy as np
import pytest
from scipy import integrate, special, stats

from lmmcli.inference.coefficients import Coefficients
from lmmcli.inference.distributions import f_tail, two_sided_p
from lmmcli.inference.tukey import tukey_p, tukey_quantile

DF = np.array([0.3, 1, 2, 3.7, 9.9, 20, 150.5, 1e4, 1e6, 1e9])[:, None]


def test_t_tails():
    t = np.concatenate([np.linspace(0, 6, 121), [1e-5, 10, 20, 36, 1e3, 1e8]])
    np.testing.assert_allclose(two_sided_p(-t, DF), 2 * special.stdtr(DF, -t), rtol=1e-10, atol=1e-300)


@pytest.mark.parametrize("df_num", [1, 2, 3, 8, 41, 2000])
def test_f_tails(df_num):
    f = np.concatenate([np.linspace(0, 3, 61), [1e-9, 7, 30, 500, 1e12]])
    x, y = DF / (DF + df_num * f), df_num * f / (DF + df_num * f)
    expected = np.where(x < 0.5, special.betainc(DF / 2, df_num / 2, x), special.betaincc(df_num / 2, DF / 2, y))
    np.testing.assert_allclose(f_tail(f, df_num, DF), expected, rtol=1e-10, atol=1e-250)
    np.testing.assert_allclose(f_tail(f, df_num, np.inf), special.chdtrc(df_num, df_num * f), rtol=1e-10, atol=1e-250)


def test_tails_at_the_edges():
    t, df = np.array([0, np.inf, np.nan, 1, np.inf]), np.array([3, 3, 3, np.nan, np.nan])
    np.testing.assert_array_equal(two_sided_p(t, df), [1, 0, np.nan, np.nan, np.nan])


@pytest.mark.parametrize("means", [3, 10, 200])
def test_tukey_tails(means):
    t, df = (grid.ravel() for grid in np.meshgrid([0.5, 2.0, 4.5], [1, 4.5, 30, 2000.0]))
    np.testing.assert_allclose(tukey_p(t, df, means), stats.studentized_range.sf(t * 2**0.5, means, df), rtol=1e-6)


def test_far_tukey_tails_keep_their_digits():
    assert tukey_p(np.array([25.0]), np.array([1e9]), 6) == pytest.approx(15 * two_sided_p(25.0, 1e9), 1e-8, abs=0)
    # With few df, a huge t comes from a tiny s, and the tail is proportional to the range's moment of order df.
    moment = integrate.quad(lambda w: 2 * w * stats.studentized_range.sf(w, 3, np.inf), 0, 12)[0]
    assert tukey_p(np.array([1e8]), np.array([2.0]), 3) == pytest.approx(moment / 2e16, 1e-7, abs=0)


@pytest.mark.parametrize("means", [2, 3, 12, 1000])
@pytest.mark.parametrize("level", [0.01, 0.5, 0.95, 1 - 1e-9])
def test_tukey_quantiles(means, level):
    df = np.array([1, 2.5, np.nan, 17.3, 1e8])
    expected = np.where(np.isnan(df), np.nan, 1 - level)
    np.testing.assert_allclose(tukey_p(tukey_quantile(level, df, means), df, means), expected, rtol=1e-5)


def test_a_variance_that_rounds_below_zero_gives_no_test():
    tests = Coefficients(np.ones((1, 2)), np.diag([-1e-30, 4.0])[None], np.full((1, 2), 10.0))
    np.testing.assert_array_equal(tests.std_error, [[0, 2]])
    np.testing.assert_array_equal(tests.t, [[np.nan, 0.5]])
