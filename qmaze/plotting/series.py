"""The data series of a line chart: its type, smoothing and drawing."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import FixedLocator
from numpy.typing import NDArray

from qmaze.mdp.model import FloatArray
from qmaze.plotting.layout import LegendHandles
from qmaze.plotting.style import CATEGORY_COLORS, MUTED_COLOR

# Dash patterns distinguish the lines in greyscale.
DASH_PATTERNS = ((), (5, 1.5), (1, 1), (5, 1.2, 1, 1.2), (2.5, 2.5))
# Longer series are downsampled to this many points.
MAX_POINTS = 1200
# Shorter series have a marker at each point.
MIN_POINTS_WITHOUT_MARKERS = 40
CONFIDENCE_BAND_LABEL = "95% confidence interval"


class Series(NamedTuple):
    """A line with an optional band: a confidence interval, or the range of unsmoothed values."""

    x: FloatArray
    y: FloatArray
    low: FloatArray | None = None
    high: FloatArray | None = None


def choose_smoothing_radius(point_count: int) -> int:
    """Return the moving average's half-width: a round number, at most 1/40 of `point_count`."""
    radii = (0, *(digit * 10**power for power in range(7) for digit in (1, 2, 5)))
    return max(radius for radius in radii if 40 * radius <= point_count)


def compute_moving_average(
    values: FloatArray, indices: NDArray[np.intp], radius: int
) -> FloatArray:
    """Return the centred moving average of `values` at `indices`.

    The window is narrower than `radius` over the first values, where learning is fastest.
    """
    if radius == 0 or not np.isfinite(values).all():  # infinity would corrupt the cumulative sum
        return values[indices]
    sums = np.concatenate([[0], values.cumsum(dtype=float)])
    radii = np.minimum(radius, indices // 2)
    start, stop = indices - radii, np.minimum(indices + radii + 1, len(values))
    return np.asarray((sums[stop] - sums[start]) / (stop - start))


def smooth_series(
    series: Series, radius: int, *, log_spacing: bool = False, keep_range: bool = False
) -> Series:
    """Return the moving average of `series`, downsampled to at most `MAX_POINTS` points.

    Args:
        series: The series to smooth.
        radius: The half-width of the window, in points.
        log_spacing: Whether to space the points evenly for a logarithmic x axis.
        keep_range: Whether the band is the range of the values that each point replaces.
    """
    indices = np.arange(len(series.x))
    if len(indices) > MAX_POINTS:
        spacing = np.geomspace if log_spacing else np.linspace
        indices = np.unique(spacing(1, len(indices), MAX_POINTS).round().astype(np.intp)) - 1
    if keep_range:
        band = [ufunc.reduceat(series.y, indices) for ufunc in (np.minimum, np.maximum)]
    else:
        bounds = [bound for bound in (series.low, series.high) if bound is not None]
        band = [compute_moving_average(bound, indices, radius) for bound in bounds]
    return Series(series.x[indices], compute_moving_average(series.y, indices, radius), *band)


def get_line_style(index: int, color_index: int | None = None) -> dict[str, Any]:
    """Return the dash pattern of line `index`, and its colour or that of `color_index`."""
    dashes = DASH_PATTERNS[index % len(DASH_PATTERNS)]
    color = CATEGORY_COLORS[(index if color_index is None else color_index) % len(CATEGORY_COLORS)]
    return {"color": color, "linestyle": (0, dashes) if dashes else "-"}


def draw_series(
    axes: Axes,
    series_by_label: dict[str, Series],
    band_label: str = CONFIDENCE_BAND_LABEL,
    *,
    styles: Sequence[dict[str, Any]] = (),
    show_markers: bool = False,
) -> LegendHandles:
    """Draw each series and its band, and return their legend entries.

    Args:
        axes: The target. If its x ticks are fixed, they are categories, and points are not joined.
        series_by_label: The series. One with an empty label has no legend entry.
        band_label: The legend label of the bands.
        styles: The colour and line style of each series. By default, `get_line_style`.
        show_markers: Whether to mark the points even of a long series.
    """
    handles: LegendHandles = {}
    is_categorical = isinstance(axes.xaxis.get_major_locator(), FixedLocator)
    band_alpha, has_band = 0.25 / len(series_by_label) ** 0.5, False
    for index, (label, (x, y, low, high)) in enumerate(series_by_label.items()):
        style = styles[index] if styles else get_line_style(index)
        if is_categorical:
            style = style | {"linestyle": ""}
        marker = "o" if show_markers or len(x) < MIN_POINTS_WITHOUT_MARKERS else ""
        (line,) = axes.plot(x, y, lw=1.6, marker=marker, ms=3.5, zorder=3, gid="mean", **style)
        if label:
            handles[label] = line
        if low is None or high is None or not ((low < y) | (y < high)).any():
            continue
        has_band = True
        band_style = {"color": style["color"], "alpha": band_alpha, "gid": "band"}
        if is_categorical:
            axes.vlines(x, low, high, linewidth=6, **band_style)
        elif (low == high).all():
            axes.plot(x, low, linewidth=0.7, **band_style)
        else:
            axes.fill_between(x, low, high, linewidth=0.3, **band_style)
    if has_band:
        color = CATEGORY_COLORS[0] if len(series_by_label) == 1 else MUTED_COLOR
        handles[band_label] = Patch(color=color, alpha=0.25, linewidth=0)
    return handles
