"""Choosing how standard errors and degrees of freedom are found."""

from lmmcli.errors import LmmError, UsageError
from lmmcli.inference.kenward_roger import KenwardRoger
from lmmcli.inference.satterthwaite import Satterthwaite
from lmmcli.inference.statistic import Wald
from lmmcli.model.estimates import Estimates
from lmmcli.model.prepare import Problem
from lmmcli.model.solution import Solution
from lmmcli.resources import size_text
from lmmcli.spec import DDF_METHODS, ModelSpec, check_choice
lazy from lmmcli.inference.robust import Robust

_METHODS = {"satterthwaite": Satterthwaite, "kenward-roger": KenwardRoger, "none": Wald}


def check_method(spec: ModelSpec, ddf: str) -> None:
    """Refuse what cannot be combined. It needs no data, so it can come before the fit."""
    check_choice("ddf", ddf, DDF_METHODS)
    if ddf == "kenward-roger":
        if not spec.reml:
            raise UsageError("--ddf kenward-roger needs a REML fit; leave out --ml, or use --ddf satterthwaite.")
        for option, given in (("--variance-by", spec.variance_by), ("--robust", spec.robust)):
            if given:
                raise UsageError(f"--ddf kenward-roger does not work with {option}; use --ddf satterthwaite.")
    if spec.robust and (spec.covariance or spec.variogram):
        option = "--covariance" if spec.covariance else "--variogram"
        raise UsageError(f"--robust does not work with {option}, which makes the clusters depend on each other.")


def check_problem(problem: Problem, ddf: str) -> None:
    """The same, and refuse a method that needs too much memory for this model."""
    check_method(problem.model.spec, ddf)
    columns = problem.model.gram.columns
    if ddf == "kenward-roger" and (needed := 8 * columns.p * columns.q) > problem.settings.max_memory:
        raise LmmError(
            f"--ddf kenward-roger needs {size_text(needed)} for {columns.p} coefficients and {columns.q} "
            "random effects; raise --max-memory, or use --ddf satterthwaite."
        )


def model_based(estimates: Estimates, ddf: str) -> Wald:
    """For a stack of responses, from the cross-products alone."""
    check_method(estimates.model.spec, ddf)
    return _METHODS[ddf](estimates)


def method_of(solution: Solution, ddf: str) -> Wald:
    """For one fit, whose specification may ask for robust errors."""
    check_problem(solution.problem, ddf)
    if solution.model.spec.robust:
        return Robust(solution, with_df=ddf != "none")
    if ddf == "kenward-roger":
        solution.problem.settings.phase("adjusting (Kenward-Roger)")
    return model_based(solution.estimates, ddf)


def describe_method(spec: ModelSpec, ddf: str) -> str:
    """For a heading."""
    if spec.robust:
        return f"cluster-robust (CR2) errors by {spec.robust}"
    return {"satterthwaite": "Satterthwaite's df", "kenward-roger": "Kenward-Roger's errors and df"}.get(ddf, "no df")
