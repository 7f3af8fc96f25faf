"""The standard deviations and correlations that get intervals: their names, estimates and derivatives.

Each has a working scale ψ = log(distance to its lower bound + margin) − log(distance to its upper bound + margin).
A standard deviation has only the first, and its distance is its variance. Without margins ψ is the log, or Fisher's z.
With them it is smooth at a bound, and reaches it.
"""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from lmmcli.arrays import Array
from lmmcli.inference.jets import Jet, outer
from lmmcli.model.estimates import Estimates
from lmmcli.model.prepare import Model
from lmmcli.model.terms import RandomPart
from lmmcli.pls.covariance import Covariance
from lmmcli.pls.criterion import Point
from lmmcli.pls.structures import Correlated


@dataclass(frozen=True)
class Chart:
    """The engine's local coordinates at θ, and then one more: t = log σ² − log σ̂²(θ)."""

    covariance: Covariance
    theta: Array
    information: Array
    log_sigma2: Jet

    @staticmethod
    def at(point: Point, t: Array) -> Chart:
        covariance, size = point.covariance, point.shrink.shape[1] + 1
        scores = [point.scores[f][:, 0].astype(float) for f in range(covariance.factors)]
        bend = covariance.curvature(point.theta, point.information, [a @ a.mT for a in scores])
        hessian = 2 * point.average / point.dof[:, None, None] - outer(point.shrink, point.shrink)
        hessian[:, : covariance.size, : covariance.size] -= bend / point.r2[:, None, None]
        profiled = Jet.placed(np.log(point.sigma2), -point.shrink, hessian, 0, size)
        return Chart(covariance, point.theta, point.information, profiled + Jet.coordinate(t, size - 1, size))

    @property
    def size(self) -> int:
        return self.log_sigma2.gradient.shape[1]

    def take(self, rows: Array) -> Chart:
        return Chart(self.covariance, self.theta[rows], self.information[rows], self.log_sigma2.take(rows))

    def own(self, component: int) -> tuple[Array, Array]:
        """A component's θ and floor."""
        floor = self.covariance.components[component].floor(self.information)
        return self.theta[:, self.covariance.places[component]], floor

    def form(self, component: int, w: Array) -> Jet:
        """w'Σw, for w (R, k) on a component's columns."""
        structure, (theta, floor) = self.covariance.components[component].structure, self.own(component)
        value = ((w[:, None] @ structure.factor(theta)) ** 2).sum(axis=(1, 2))
        gradient = np.einsum("rjab,ra,rb->rj", structure.tangents(theta, floor), w, w)
        hessian = structure.curvature(theta, floor, outer(w, w))
        return Jet.placed(value, gradient, hessian, self.covariance.steps[component].start, self.size)

    def resolution(self, component: int, w: Array, model: Model) -> float:
        """About the least w'Σw that the data can tell from zero, at the first θ."""
        levels = model.gram.columns.shapes[self.covariance.components[component].factor][1]
        return float(w**2 @ self.own(component)[1][0] / np.sqrt(levels))


@dataclass(frozen=True)
class Parameter(ABC):
    name: str

    @property
    def range(self) -> tuple[float, float]:
        return 0.0, np.inf

    @property
    def scales(self) -> list[Parameter]:
        """The standard deviations of which any one, at zero, leaves this parameter free."""
        return []

    @abstractmethod
    def estimate(self, estimates: Estimates) -> Array:
        """(R,), NaN where it is undefined."""

    @abstractmethod
    def distances(self, chart: Chart) -> list[Jet]:
        """From the lower bound, and from the upper if there is one."""

    @abstractmethod
    def margins(self, chart: Chart, model: Model) -> list[float]:
        """One for each distance, on the scale of its sampling error near the bound."""

    def working(self, chart: Chart, margins: list[float]) -> Jet:
        above, *below = ((gap + margin).log() for gap, margin in zip(self.distances(chart), margins, strict=False))
        return above - below[0] if below else above

    def working_range(self, margins: list[float]) -> Array:
        if len(margins) == 1:
            return np.log([margins[0], np.inf])
        width = self.range[1] - self.range[0]
        return np.log([margins[0] / (width + margins[1]), (width + margins[0]) / margins[1]])

    def natural(self, psi: Array, margins: list[float]) -> Array:
        """From the working scale to the parameter's own."""
        lowest, highest = self.range
        if highest == np.inf:
            return np.sqrt(np.maximum(np.exp(psi) - margins[0], 0))
        above = (highest - lowest + sum(margins)) / (1 + np.exp(-psi)) - margins[0]
        return np.clip(lowest + above, lowest, highest)


@dataclass(frozen=True)
class ResidualSd(Parameter):
    stratum: int

    def estimate(self, estimates: Estimates) -> Array:
        return np.sqrt(estimates.sigma2 * estimates.ratios[:, self.stratum])

    def distances(self, chart: Chart) -> list[Jet]:
        if not self.stratum:
            return [chart.log_sigma2.exp()]
        covariance, at = chart.covariance, self.stratum - 1
        ratio = Jet.coordinate(chart.theta[:, covariance.width + at], covariance.size + at, chart.size)
        return [(chart.log_sigma2 + ratio).exp()]

    def margins(self, chart: Chart, model: Model) -> list[float]:
        return [0.3 * max(self.distances(chart)[0].value[0], 0.01 * np.exp(chart.log_sigma2.value[0]))]


@dataclass(frozen=True)
class EffectSd(Parameter):
    component: int
    row: tuple[float, ...]  # the effect, from the component's columns

    def loadings(self, covariance: Covariance, theta: Array) -> Array:
        """The effect's row of Λ: (R, k)."""
        structure = covariance.components[self.component].structure
        return np.array(self.row) @ structure.factor(theta[:, covariance.places[self.component]])

    def estimate(self, estimates: Estimates) -> Array:
        loadings = self.loadings(estimates.model.covariance, estimates.optimum.theta)
        return np.linalg.norm(loadings, axis=1) * np.sqrt(estimates.sigma2)

    def distances(self, chart: Chart) -> list[Jet]:
        return [chart.form(self.component, np.tile(self.row, (len(chart.theta), 1))) * chart.log_sigma2.exp()]

    def margins(self, chart: Chart, model: Model) -> list[float]:
        return [chart.resolution(self.component, np.array(self.row), model) * np.exp(chart.log_sigma2.value[0])]


@dataclass(frozen=True)
class Correlation(Parameter):
    """Of two effects in an unstructured term."""

    first: EffectSd
    second: EffectSd

    @property
    def range(self) -> tuple[float, float]:
        return -1.0, 1.0

    @property
    def scales(self) -> list[Parameter]:
        return [self.first, self.second]

    def estimate(self, estimates: Estimates) -> Array:
        a, b = (sd.loadings(estimates.model.covariance, estimates.optimum.theta) for sd in (self.first, self.second))
        ratio = np.vecdot(a, b) / np.linalg.norm(a, axis=1) / np.linalg.norm(b, axis=1)
        return np.where(np.abs(ratio) > 1 - 1e-15, np.sign(ratio), ratio)

    def _standardized(self, chart: Chart) -> list[Array]:
        sds = self.first, self.second
        return [sd.row / np.linalg.norm(sd.loadings(chart.covariance, chart.theta), axis=1)[:, None] for sd in sds]

    def distances(self, chart: Chart) -> list[Jet]:
        """1 ± ρ, from the variances of the standardized effects' sum and difference, which keep their digits."""
        component, (u, v) = self.first.component, self._standardized(chart)
        a, b = chart.form(component, u) ** 0.5, chart.form(component, v) ** 0.5
        return [(chart.form(component, w) - (a - b) ** 2) * (a * b * 2.0) ** -1 for w in (u + v, u - v)]

    def margins(self, chart: Chart, model: Model) -> list[float]:
        u, v = self._standardized(chart)
        return [min(1.0, chart.resolution(self.first.component, w[0], model) / 2) for w in (u + v, u - v)]


@dataclass(frozen=True)
class SharedCorrelation(Parameter):
    """The ρ of cs() or ar1()."""

    component: int
    structure: Correlated
    sds: tuple[EffectSd, ...]

    @property
    def range(self) -> tuple[float, float]:
        return self.structure.lowest, 1.0

    @property
    def scales(self) -> list[Parameter]:
        return list(self.sds) if len(self.sds) <= 2 else []

    def estimate(self, estimates: Estimates) -> Array:
        theta = estimates.component(self.component)[1]
        return np.where((theta[:, :-1] > 0).sum(axis=1) >= min(2, len(self.sds)), theta[:, -1], np.nan)

    def distances(self, chart: Chart) -> list[Jet]:
        theta, floor = chart.own(self.component)
        first, second = self.structure.chain(theta, floor)
        at = chart.covariance.steps[self.component].stop - 1
        rho = Jet.placed(theta[:, -1], first[:, -1:], second[:, -1:, None], at, chart.size)
        return [rho - self.structure.lowest, rho * -1.0 + 1.0]

    def margins(self, chart: Chart, model: Model) -> list[float]:
        return [0.1, 0.1]


def variance_parameters(model: Model) -> list[Parameter]:
    """Each term's standard deviations and correlations, then the residual's. What is held at zero is left out."""
    found = [parameter for part in model.parts for parameter in _of_term(part, model.covariance)]
    strata = model.design.encoding.strata
    names = [f"sigma_{level}|{strata.column}" for level in strata.levels] if strata else ["sigma"]
    found += [ResidualSd(name, at) for at, name in enumerate(names)]
    seen = Counter(model.design.names)
    for at, parameter in enumerate(found):
        seen[parameter.name] += 1
        if (count := seen[parameter.name]) > 1:
            found[at] = replace(parameter, name=f"{parameter.name}#{count}")
    return found


def _of_term(part: RandomPart, covariance: Covariance) -> list[Parameter]:
    if part.component is None:
        return []
    structure = covariance.components[part.component].structure
    rows = {name: tuple(row) for name, row in zip(part.names, part.to_user, strict=True) if row.any()}
    sds = {name: EffectSd(f"sd_{name}|{part.group}", part.component, row) for name, row in rows.items()}
    if part.term.structure == "us":
        pairs = combinations(sds, 2)
        return [*sds.values(), *(Correlation(f"cor_{b}.{a}|{part.group}", sds[a], sds[b]) for a, b in pairs)]
    own = list(sds.values())
    if part.term.homogeneous and len(own) > 1:
        own = [replace(own[0], name=f"sd|{part.group}")]
    if isinstance(structure, Correlated):
        return [*own, SharedCorrelation(f"rho|{part.group}", part.component, structure, tuple(own))]
    return [*own]
