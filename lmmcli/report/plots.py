"""The report's figures, as SVG. What each one draws is bounded, whatever the size of the fit."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from io import BytesIO
from statistics import NormalDist
from typing import Any

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, LogNorm
from matplotlib.figure import Figure

from lmmcli.arrays import Array
from lmmcli.terminal import harmless

NAMED_LEVELS = 30  # up to here a caterpillar plot names its levels
_DRAWN_LEVELS, _DRAWN_POINTS, _QUANTILES = 120, 1500, 120
_BLUE, _PALE, _ORANGE, _GREY, _INK = "#1f5f9e", "#a9c6e3", "#d2691e", "#9aa3ad", "#232a31"
_HALF, _FULL = 4.5, 9.2  # widths in inches
_STYLE = {
    "text.parse_math": False,
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "svg.hashsalt": "lmmfit",
    "font.size": 9.5,
    "axes.titlesize": 10.5,
    "axes.titlelocation": "left",
    "axes.titleweight": "bold",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": _GREY,
    "axes.formatter.limits": (-4, 6),
    "figure.constrained_layout.use": True,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.labelcolor", "ytick.labelcolor"), _INK),
    **dict.fromkeys(("xtick.color", "ytick.color"), _GREY),
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw inside this, so that the user's matplotlibrc has no say."""
    with style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield


def _short(label: str, length: int = 28) -> str:
    text = harmless(label).replace("\ufffe", "?").replace("\uffff", "?")  # nor may XML hold these
    return text if len(text) <= length else f"{text[: length // 2]}…{text[1 - length // 2 :]}"


def _axes(width: float, height: float, title: str, x: str, y: str = "") -> Axes:
    axes = Figure((width, height)).subplots()
    axes.set(title=_short(title, 44), xlabel=_short(x, 70), ylabel=_short(y, 44))
    return axes


def _svg(axes: Any) -> bytes:
    axes.figure.savefig(out := BytesIO(), format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return out.getvalue()


def _intervals(axes: Axes, labels: Sequence[str], centre: Array, margin: Array, length: int = 28) -> None:
    """One named row for each, from the top."""
    rows = np.arange(len(labels))
    axes.axvline(0, color=_GREY, linewidth=0.8)
    axes.hlines(rows, centre - margin, centre + margin, color=_PALE, linewidth=3)
    axes.plot(centre, rows, "o", color=_BLUE, markersize=4.5)
    axes.set_yticks(rows, [_short(label, length) for label in labels])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


def forest(terms: Sequence[str], estimate: Array, margin: Array) -> bytes:
    axes = _axes(_FULL, 0.7 + 0.26 * len(terms), "", "Estimate and 95% confidence interval")
    _intervals(axes, terms, estimate, margin, 44)
    return _svg(axes)


def shares(labels: Sequence[str], values: Array) -> bytes:
    """The first is that of the fixed effects, and the last the residual's."""
    axes, rows = _axes(_FULL, 0.6 + 0.3 * len(labels), "", "Share of a row's variance (%)"), np.arange(len(labels))
    bars = axes.barh(rows, 100 * values, 0.62, color=[_ORANGE, *[_BLUE] * (len(labels) - 2), _GREY])
    axes.bar_label(bars, fmt="{:.1f}%", padding=4)
    axes.set_yticks(rows, [_short(label, 44) for label in labels])
    axes.set(xlim=(0, 108), ylim=(len(rows) - 0.5, -0.5))
    axes.tick_params(axis="y", length=0)
    return _svg(axes)


def caterpillar(title: str, labels: Sequence[str] | None, mode: Array, margin: Array) -> bytes:
    """Levels in order of their modes: all by name, or else those at evenly spaced ranks."""
    order = np.argsort(mode, kind="stable")
    if labels is not None:
        axes, order = _axes(_HALF, _height(len(mode)), title, "Conditional mode"), order[::-1]
        _intervals(axes, [labels[at] for at in order], mode[order], margin[order], 20)
        return _svg(axes)
    ranks = np.linspace(0, len(mode) - 1, min(len(mode), _DRAWN_LEVELS)).round().astype(int)
    count = f"{len(mode):,} levels" if len(ranks) == len(mode) else f"{len(ranks)} of {len(mode):,} levels"
    axes, at = _axes(_HALF, _height(len(mode)), title, "Conditional mode", f"Rank ({count})"), order[ranks]
    axes.axvline(0, color=_GREY, linewidth=0.8)
    axes.hlines(ranks + 1, mode[at] - margin[at], mode[at] + margin[at], color=_PALE, linewidth=1)
    axes.plot(mode[at], ranks + 1, "o", color=_BLUE, markersize=2)
    return _svg(axes)


def _height(levels: int) -> float:
    return max(2.6, 0.9 + 0.15 * levels) if levels <= NAMED_LEVELS else 3.4


def quantiles(title: str, label: str, values: Array, slope: float | None = None) -> bytes:
    """A normal quantile plot. Its line has the given slope, or else passes through the quartiles."""
    values, count, normal = np.sort(values), len(values), NormalDist()
    ranks = np.arange(count)
    if count > 2 * _QUANTILES:  # evenly spaced on the normal scale, which keeps the tails whole
        grid = np.linspace(-1, 1, 2 * _QUANTILES) * normal.inv_cdf(1 - 0.5 / count)
        ranks = np.unique((np.array([*map(normal.cdf, grid)]) * count).astype(int))
    expected = np.array([normal.inv_cdf((rank + 0.5) / count) for rank in ranks])
    low, high = np.quantile(values, [0.25, 0.75]) if slope is None else np.array([-slope, slope]) * normal.inv_cdf(0.75)
    axes, ends = _axes(_HALF, 3.4 if slope else _height(count), title, "Normal quantile", label), expected[[0, -1]]
    axes.plot(ends, (low + high) / 2 + ends * (high - low) / (2 * normal.inv_cdf(0.75)), color=_ORANGE, linewidth=1.2)
    axes.plot(
        expected, values[ranks], "o", color=_BLUE, markersize=5 if count < 50 else 3.2, markeredgewidth=0, alpha=0.8
    )
    return _svg(axes)


def residuals(fitted: Array, residual: Array) -> bytes:
    """Points or their density, with the mean residual in bins of equal counts."""
    axes = _axes(_HALF, 3.4, "Residuals against fitted values", "Fitted value", "Standardized residual")
    if len(fitted) <= _DRAWN_POINTS:
        axes.plot(fitted, residual, "o", color=_BLUE, markersize=3.2, markeredgewidth=0, alpha=0.6)
    else:
        pads = [0.02 * np.ptp(v) + 1e-9 * np.abs(v).max() + 1e-300 for v in (fitted, residual)]
        box = [(v.min() - pad, v.max() + pad) for v, pad in zip((fitted, residual), pads, strict=True)]
        counts = np.histogram2d(fitted, residual, (100, 80), box)[0].T
        colours = LinearSegmentedColormap.from_list("rows", [_PALE, _BLUE, "#0b2540"])
        look: dict[str, Any] = {"origin": "lower", "aspect": "auto", "interpolation": "none"}
        image = axes.imshow(counts, colours, LogNorm(1, max(10, counts.max())), extent=(*box[0], *box[1]), **look)
        bar = axes.figure.colorbar(image, label="Rows", format="{x:,.0f}", aspect=30, pad=0.02)
        bar.minorticks_off()
    axes.axhline(0, color=_GREY, linewidth=0.8)
    if (bins := min(30, len(fitted) // 25)) > 2:
        which = np.searchsorted(np.quantile(fitted, np.arange(1, bins) / bins), fitted)
        sizes = np.bincount(which)
        x, y = (np.bincount(which, v)[sizes > 0] / sizes[sizes > 0] for v in (fitted, residual))
        axes.plot(x, y, color=_ORANGE, linewidth=1.5)
    return _svg(axes)
