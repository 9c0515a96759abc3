"""Learning curves of runs and sweeps: return and length by episode, with the optimal baseline."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from qmaze.plotting.baseline import OptimalBaseline
from qmaze.plotting.layout import (
    LABELS_HEIGHT,
    WIDE_FIGURE_WIDTH,
    LegendHandles,
    Section,
    add_legend,
    get_section_width,
    make_footnote,
)
from qmaze.plotting.metrics import METRICS
from qmaze.plotting.series import (
    CONFIDENCE_BAND_LABEL,
    MAX_POINTS,
    Series,
    choose_smoothing_radius,
    draw_series,
    get_line_style,
    smooth_series,
)
from qmaze.plotting.sources import DataSource, RunSource
from qmaze.plotting.style import (
    CATEGORY_COLORS,
    TEXT_COLOR,
    add_grid,
    format_compact_number,
    make_log_locator,
    make_tick_formatter,
)
from qmaze.presentation.descriptions import count_learning_episodes
from qmaze.training.run import Run

# Longer runs have a logarithmic episode axis, so that early learning remains visible.
LOG_AXIS_MIN_EPISODES = 20_000
PANEL_HEIGHT = 2.3


class LearningCurves:
    """The smoothed learning curves of runs, or of sweep combinations.

    Args:
        sources: The data by legend label. A single run may have an empty label.
        baselines: The optimal baseline of each source, or None where it is unknown.
    """

    def __init__(
        self, sources: Mapping[str, DataSource], baselines: Sequence[OptimalBaseline | None]
    ) -> None:
        self.baselines = baselines
        self.runs = [source.run for source in sources.values() if isinstance(source, RunSource)]
        series_pairs = [source.get_episode_series() for source in sources.values()]
        point_count = max(len(returns.x) for returns, _ in series_pairs)
        self.radius = choose_smoothing_radius(point_count)
        self.is_log_x = max(returns.x[-1] for returns, _ in series_pairs) > LOG_AXIS_MIN_EPISODES
        self.band_label = CONFIDENCE_BAND_LABEL
        if self.runs:
            self.band_label = "range of episodes" if point_count > MAX_POINTS else "unsmoothed"
        default_label = "moving average" if self.radius else "training episodes"
        self.series_by_metric: dict[str, dict[str, Series]] = {"reward": {}, "steps": {}}
        for label, pair in zip(sources, series_pairs, strict=True):
            for series_by_label, series in zip(self.series_by_metric.values(), pair, strict=True):
                series_by_label[label or default_label] = smooth_series(
                    series, self.radius, log_spacing=self.is_log_x, keep_range=bool(self.runs)
                )

    def make_sections(self, notes: Sequence[str]) -> list[Section]:
        """Return the sections for both panels and a footnote that ends with `notes`."""
        window = f"Moving averages of up to {2 * self.radius + 1:,} "
        smoothing = [window + ("episodes." if self.runs else "points.")] if self.radius else []
        all_notes = ["Training returns include exploration.", *smoothing, *notes]
        return [self.draw_panels, *make_footnote(all_notes)]

    def draw_panels(self, subfigure: SubFigure) -> float:
        """Draw both metrics, side by side if `subfigure` is wide. Return the section height."""
        row_count = 1 if get_section_width(subfigure) >= WIDE_FIGURE_WIDTH else 2
        return_axes, length_axes = subfigure.subplots(row_count, 2 // row_count, squeeze=False).flat
        handles = self.draw_metric(return_axes, "reward") | self.draw_metric(length_axes, "steps")
        return row_count * (PANEL_HEIGHT + LABELS_HEIGHT) + add_legend(subfigure, handles)

    def draw_metric(self, axes: Axes, metric: str) -> LegendHandles:
        """Draw the curves and baselines of `metric`, which is "reward" or "steps"."""
        series_by_label = self.series_by_metric[metric]
        handles = draw_series(axes, series_by_label, self.band_label)
        handles |= draw_baselines(axes, metric, self.baselines)
        if metric == "reward":
            handles |= draw_greedy_returns(axes, self.runs)
        axes.set(title=METRICS[metric].label, xlabel="Episode")
        configure_y_axis(axes, metric, list(series_by_label.values()))
        if self.is_log_x:
            axes.set(xscale="log", xlabel="Episode (log scale)")
        else:
            axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10]))
        axes.margins(x=0.02)
        for axis in (axes.xaxis, axes.yaxis):
            axis.set_major_formatter(make_tick_formatter())
        add_grid(axes)
        return handles


def draw_greedy_returns(axes: Axes, runs: Sequence[Run]) -> LegendHandles:
    """Draw the undiscounted returns of the periodic greedy evaluations of `runs`."""
    handles: LegendHandles = {}
    style: dict[str, Any] = {"marker": "s", "markersize": 3.5, "linewidth": 0.9}
    for index, run in enumerate(runs):
        if run.greedy is None:
            continue
        color = CATEGORY_COLORS[1] if len(runs) == 1 else get_line_style(index)["color"]
        is_plotted = run.greedy.episode <= count_learning_episodes(run)
        episodes, returns = run.greedy.episode[is_plotted], run.greedy.reward[is_plotted]
        axes.plot(episodes, returns, color=color, zorder=3.5, gid="greedy", **style)
        handle = Line2D([], [], color=color if len(runs) == 1 else TEXT_COLOR, **style)
        handles["greedy policy, from the start"] = handle
    return handles


def draw_baselines(
    axes: Axes, metric: str, baselines: Sequence[OptimalBaseline | None]
) -> LegendHandles:
    """Draw one dark line if all `baselines` are equal, or else a line in each curve's colour."""
    handles: LegendHandles = {}
    style: dict[str, Any] = {"linewidth": 1, "linestyle": (0, (7, 3))}
    is_shared = len(set(baselines)) == 1
    for index, baseline in enumerate(baselines[:1] if is_shared else baselines):
        if baseline is None:
            continue
        value = baseline.episode_return if metric == "reward" else baseline.episode_length
        color = TEXT_COLOR if is_shared else get_line_style(index)["color"]
        axes.axhline(value, color=color, zorder=4, gid="optimum", **style)
        label = (
            f"{baseline.label}: return {format_compact_number(baseline.episode_return, 4)}, "
            f"steps {format_compact_number(baseline.episode_length, 4)}"
        )
        handle = Line2D([], [], color=TEXT_COLOR, **style)
        handles[label if is_shared else "optimal policy of each curve"] = handle
    return handles


def configure_y_axis(axes: Axes, metric: str, curves: Sequence[Series]) -> None:
    """Label the y axis, and make it logarithmic if early episodes would compress later ones."""
    low, high = axes.dataLim.intervaly
    label = METRICS[metric].unit
    if metric == "steps" and low > 0 and high > 30 * low:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(make_log_locator(high / low))
        label += " (log scale)"
    elif metric == "reward":
        magnitude = max(abs(high), *(abs(curve.y.max()) for curve in curves))
        threshold = 10.0 ** math.ceil(math.log10(magnitude)) if magnitude else -low
        if -low > 8 * threshold:
            axes.set_yscale("symlog", linthresh=threshold)
            log_ticks = -np.asarray(make_log_locator(-low / threshold).tick_values(threshold, -low))
            linear_ticks = np.array([-0.5, 0, 0.5, 1] if -low < 300 * threshold else [0, 1])
            axes.set_yticks([*log_ticks[log_ticks <= -threshold], *(threshold * linear_ticks)])
            axes.set_ylim(1.3 * low, high + 0.15 * threshold)
            label += f" (log below {format_compact_number(-threshold)})"
    axes.set_ylabel(label)
