"""Holding a fit against the dense oracle."""

import numpy as np

from tests import oracle


def column(fit, table, name):
    return np.array(fit.table(table)[name].to_pylist(), float)


def at_estimates(fit, problem):
    """The oracle at the fit's own variance parameters."""
    estimates = fit.solution.estimates
    sigmas = [estimates.covariance(part)[0] / fit.sigma2 for part in fit.solution.model.parts]
    return oracle.evaluate(problem, sigmas, None if problem.strata is None else estimates.ratios[0])


def assert_agrees(fit, problem, tolerance=1e-5):
    """Everything that the fit reports. The levels' labels must sort in the order of the oracle's codes."""
    dense = at_estimates(fit, problem)
    errors = np.sqrt(dense.vcov.diagonal())
    assert fit.converged
    np.testing.assert_allclose(fit.criterion, dense.criterion, rtol=0, atol=tolerance)
    np.testing.assert_allclose([fit.sigma2, fit.hat_trace], [dense.sigma2, dense.hat_trace], rtol=tolerance)
    np.testing.assert_allclose((column(fit, "fixed", "estimate") - dense.beta) / errors, 0, atol=10 * tolerance)
    vcov = column(fit, "vcov", "covariance").reshape(dense.vcov.shape)
    np.testing.assert_allclose((vcov - dense.vcov) / np.outer(errors, errors), 0, atol=tolerance)
    parts, rows = fit.solution.model.parts, fit.table("modes").to_pylist()
    for part, *expected in zip(parts, dense.modes, dense.conditional_sd, dense.prediction_sd, strict=True):
        own = [row for row in rows if row["group"] == part.group and row["term"] in part.names]
        scale = np.abs(expected[0]).max(axis=0) + expected[2].max(axis=0) + 1e-300
        for name, want in zip(("mode", "sd", "prediction_sd"), expected, strict=True):
            got = np.reshape([row[name] for row in own], want.shape)
            np.testing.assert_allclose(got / scale, want / scale, atol=100 * tolerance, err_msg=name)
