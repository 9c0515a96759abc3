"""The per-state value that each kind of map shows, and its colour scale."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import Locator, MaxNLocator

from qmaze.agents.registry import get_builtin_algorithm_or_default
from qmaze.mdp.model import FloatArray
from qmaze.plotting.layout import Size
from qmaze.plotting.style import (
    TEXT_COLOR,
    format_compact_number,
    make_log_locator,
    make_tick_formatter,
)
from qmaze.presentation.state_masks import (
    compute_row_maxima,
    get_converged_mask,
    get_display_values,
    get_learned_mask,
)
from qmaze.solvers.policy_evaluation import RELATIVE_TOLERANCE
from qmaze.training.run import Run

MISSING_COLOR = "#ffffff"
LUMINANCE_WEIGHTS = (0.3, 0.59, 0.11)


class MapStyle(NamedTuple):
    """The labels and colours of one kind of map."""

    title: str
    colorbar_label: str
    colormap: str
    """Monotonic in lightness, so that it works in greyscale and for colour-blind readers."""
    colormap_range: tuple[float, float]
    """The part of `colormap` to use. It excludes black (walls) and white (missing values)."""
    missing_label: str


MAP_STYLES = {
    "policy": MapStyle(
        "Values and greedy policy", "Value, max Q", "viridis", (0.2, 1), "not learned"
    ),
    "visits": MapStyle("Visits", "Visit count", "cividis", (0.15, 1), "not visited"),
    "error": MapStyle(
        "Q-value error", "max |Q \N{MINUS SIGN} Q*|", "magma", (0.95, 0.3), "not learned"
    ),
}


def compute_state_layer(run: Run, kind: str) -> FloatArray:
    """Return the value of each state in a map of `kind`, or NaN where it has none."""
    if kind == "visits":
        assert run.visits is not None
        return np.where(run.task.mdp.nonterminal_mask & (run.visits > 0), run.visits, np.nan)
    if kind == "policy":
        values, mask = get_display_values(run), get_converged_mask(run)
    else:
        values, mask = compute_row_maxima(compute_q_errors(run)), get_learned_mask(run)
    return np.where(mask & np.isfinite(values), values, np.nan)


def compute_q_errors(run: Run) -> FloatArray:
    """Return |Q - Q*| by state and action: 0 within rounding error, NaN if either is undefined."""
    optimal_q, optimal_values = run.task.solution.q, run.task.solution.values
    algorithm = get_builtin_algorithm_or_default(run.settings)
    unlearned_threshold = algorithm.get_unlearned_threshold(run.task.gamma, run.task.spec) - 1e-6
    is_defined = np.isfinite(optimal_q) & (run.q > unlearned_threshold)
    errors = np.subtract(run.q, optimal_q, out=np.full(optimal_q.shape, np.nan), where=is_defined)
    np.abs(errors, out=errors)
    value_scale = abs(optimal_values).max(where=np.isfinite(optimal_values), initial=0)
    errors[errors < RELATIVE_TOLERANCE * value_scale] = 0
    return np.asarray(errors)


def make_color_scale(arrays: Sequence[FloatArray], kind: str = "policy") -> ScalarMappable:
    """Return one colour scale that covers all `arrays`, in the style of map `kind`."""
    style = MAP_STYLES[kind]
    colormap = ListedColormap(colormaps[style.colormap](np.linspace(*style.colormap_range, 128)))
    values = np.concatenate([array[~np.isnan(array)] for array in arrays])
    low, high = (values.min(), values.max()) if values.size else (0.0, 1.0)
    if kind == "visits" and high > 30 * low > 0:
        return ScalarMappable(LogNorm(low, high), colormap)
    if kind != "policy":
        low = 0
    return ScalarMappable(Normalize(low, high if high > low else low + 1), colormap)


def add_colorbar(axes: Axes, size: Size, scale: ScalarMappable, label: str) -> None:
    """Attach a colour bar for `scale` to the right of `axes`, whose approximate size is `size`."""
    height = max(1.0, 1.1 / size.height)
    bounds = 1 + 0.12 / size.width, (1 - height) / 2, 0.13 / size.width, height
    colorbar_axes = axes.inset_axes(bounds)
    low, high = scale.get_clim()
    ticks: Locator = MaxNLocator(4 if size.height < 2 else 7, steps=[1, 2, 5, 10], min_n_ticks=3)
    if isinstance(scale.norm, LogNorm):
        ticks = make_log_locator(high / low)
    colorbar = axes.figure.colorbar(scale, colorbar_axes, ticks=ticks, format=make_tick_formatter())
    colorbar.set_label(label, size=9)
    colorbar.minorticks_off()
    colorbar_axes.spines["outline"].set_linewidth(0.5)


def make_missing_handle() -> Patch:
    """Return the legend handle for cells that have no value."""
    return Patch(facecolor=MISSING_COLOR, edgecolor=TEXT_COLOR, linewidth=0.5)


def choose_text_colors(scale: ScalarMappable, values: FloatArray) -> np.ndarray:
    """Return "black" or "white" for each of `values`, whichever contrasts more with its colour."""
    luminance = scale.to_rgba(values)[..., :3] @ LUMINANCE_WEIGHTS
    return np.where((luminance > 0.45) | np.isnan(values), "black", "white")


def format_cell_value(value: float, *, narrow: bool = False) -> str:
    """Format `value` in about five characters, or four if `narrow`."""
    if abs(value) < 0.001:
        return format_compact_number(value, 1)
    return format_compact_number(value, 2 if abs(value) < (1 if narrow else 0.1) else 3)
