"""Figures of a sweep: mean learning curves, heat maps over two settings, and the ranking."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator

from qmaze import limits
from qmaze.config.schema import format_setting_value
from qmaze.errors import InputError, format_count
from qmaze.mdp.model import FloatArray
from qmaze.plotting import captions, layout
from qmaze.plotting.baseline import compute_optimal_baseline, load_sweep_task
from qmaze.plotting.colormaps import add_colorbar, make_color_scale
from qmaze.plotting.heatmap import draw_annotated_heatmap
from qmaze.plotting.layout import Section, Size, make_footnote
from qmaze.plotting.learning_curves import LearningCurves
from qmaze.plotting.metrics import METRICS, ROLLOUT_RETURN
from qmaze.plotting.options import TextOptions
from qmaze.plotting.sources import SweepSource, make_sweep_sources
from qmaze.plotting.style import (
    CATEGORY_COLORS,
    MUTED_COLOR,
    add_grid,
    make_tick_formatter,
    sanitize_label,
)
from qmaze.sweeps.results import Sweep
from qmaze.utils.option_names import format_option

MAX_CURVES, MAX_RANKING_ROWS = 8, 30

type LabeledSources = dict[str, SweepSource]
"""The combinations of one maze by label, in grid order."""


def draw_sweep(sweep: Sweep, kind: str | None, text: TextOptions) -> Figure:
    """Return the figure of `kind`, with a group of sections for each maze.

    If `kind` is None, draw the curves if available, and the heat maps or else the ranking.
    """
    sources = make_sweep_sources(sweep)
    varied = {name: values for name, values in sweep.varied.items() if len(values) > 1}
    has_curves = kind in (None, "curve") and bool(sources[0].cache.learning_curves)
    if kind == "curve" and not has_curves:
        raise InputError(
            f"{sweep.folder} has no learning curves, which require a fixed episode count. Sweep "
            f"with {format_option('episodes')}, or try {format_option('kind', 'ranking')}. "
            f"For a sweep with {format_option('steps')}, try {format_option('y', 'reward')}."
        )
    if kind == "heatmap" and len(varied) != 2:
        raise InputError(
            f"A heat map requires two varied settings, but {sweep.folder} has {len(varied)}. "
            f"Try {format_option('kind', 'ranking')}."
        )
    has_heatmaps = len(varied) == 2 and kind in (None, "heatmap")
    if has_heatmaps and not has_curves:
        text.replace_labels([])  # heat maps have no legend

    sections: list[Section] = []
    mazes = list(dict.fromkeys(source.summary.maze for source in sources))
    for maze in mazes[: limits.MAX_PLOTTED_MAZES]:
        maze_sources = [source for source in sources if source.summary.maze == maze]
        labels = [source.summary.label or source.metadata["algorithm"] for source in maze_sources]
        labeled_sources = dict(zip(text.replace_labels(labels), maze_sources, strict=True))
        title = captions.format_problem_name(maze)
        if text.title is not None:
            title = text.title if len(mazes) == 1 else f"{text.title}: {title}"
        shared = captions.format_shared_settings(
            [source.summary.settings for source in maze_sources]
        )
        seeds = captions.format_seed_counts([source.run_count for source in maze_sources])
        counts = f"{format_count(len(maze_sources), 'combination')}, {seeds}"
        sections += layout.make_heading(title, [shared, counts])
        if has_curves:
            sections += make_curve_sections(sweep, labeled_sources)
        metrics = select_metrics(maze_sources, sweep.rank_by)
        if has_heatmaps:
            sections += make_heatmap_sections(maze_sources, varied, metrics)
        elif kind != "curve":
            sections += make_ranking_sections(labeled_sources, metrics)
    if len(mazes) > limits.MAX_PLOTTED_MAZES:
        sections += make_footnote(
            [f"The first {limits.MAX_PLOTTED_MAZES} of {len(mazes):,} mazes."]
        )
    width = layout.NARROW_FIGURE_WIDTH if kind == "curve" else layout.WIDE_FIGURE_WIDTH
    return layout.build_figure(width, sections, text)


def select_best(sources: LabeledSources, count: int) -> tuple[list[str], list[str]]:
    """Return the labels of the `count` best `sources` by rank, and a note if any is omitted."""
    labels = sorted(sources, key=lambda label: sources[label].summary.rank)[:count]
    note = f"The best {count} of {len(sources):,} combinations."
    return labels, [note] if len(sources) > count else []


def make_curve_sections(sweep: Sweep, sources: LabeledSources) -> list[Section]:
    """Return the sections for the mean learning curves of the best combinations."""
    sources = {
        label: source
        for label, source in sources.items()
        if id(source.summary) in source.cache.learning_curves
    }
    if not sources:
        return []
    best_labels, notes = select_best(sources, MAX_CURVES)
    plotted = {label: source for label, source in sources.items() if label in best_labels}
    baselines = []
    for source in plotted.values():
        task = load_sweep_task(sweep, source.summary) if source.has_model else None
        if task is None and source.has_model:
            notes.append("The optimum is omitted: the problem has changed or cannot be reloaded.")
            break
        baselines.append(compute_optimal_baseline(task, source.summary.settings) if task else None)
    return LearningCurves(plotted, baselines).make_sections(notes)


def select_metrics(sources: Sequence[SweepSource], rank_by: str) -> list[str]:
    """Return the summary metrics that are defined for at least one of `sources`."""
    cost_metric = "updates-to-optimal" if rank_by == "updates" else "steps-to-optimal"
    metrics = [ROLLOUT_RETURN, cost_metric, "reward"]
    optimal_rates = [source.get_estimate("optimal") for source in sources]
    if not all(rate and rate.mean == 1 for rate in optimal_rates):
        metrics.append("optimal")
    return [name for name in metrics if any(source.get_estimate(name) for source in sources)]


def build_metric_grid(
    sources: Sequence[SweepSource], varied: dict[str, list[object]], metric: str
) -> FloatArray:
    """Return `metric` over the `varied` settings. An unused setting fills its row or column."""
    grid = np.full([len(values) for values in varied.values()], np.nan)
    for source in sources:
        if estimate := source.get_estimate(metric):
            settings = source.summary.varied
            index = tuple(
                values.index(settings[name]) if name in settings else slice(None)
                for name, values in varied.items()
            )
            grid[index] = estimate.mean
    return grid


def make_heatmap_sections(
    sources: Sequence[SweepSource], varied: dict[str, list[object]], metrics: list[str]
) -> list[Section]:
    """Return the sections for a heat map of each of `metrics` over the two `varied` settings."""
    grids = {metric: build_metric_grid(sources, varied, metric) for metric in metrics}
    row_setting, column_setting = varied
    row_names, column_names = (list(map(format_setting_value, varied[name])) for name in varied)

    def draw_heatmaps(subfigure: SubFigure) -> float:
        width = layout.get_section_width(subfigure) / 2 - layout.LABELS_WIDTH
        size = Size(width - layout.COLORBAR_WIDTH, min(0.8 + 0.35 * len(row_names), 3.5))
        row_count = math.ceil(len(grids) / 2)
        for index, (metric, grid) in enumerate(grids.items(), 1):
            axes, scale = subfigure.add_subplot(row_count, 2, index), make_color_scale([grid])
            if METRICS[metric].lower_is_better:
                scale.set_cmap(scale.get_cmap().reversed())
            elif metric == "optimal":
                scale.set_clim(0, 1)
            draw_annotated_heatmap(axes, size, grid, scale, row_names, column_names)
            axes.set(title=METRICS[metric].label, ylabel=row_setting, xlabel=column_setting)
            add_colorbar(axes, size, scale, METRICS[metric].unit)
        return row_count * (size.height + layout.LABELS_HEIGHT)

    notes = ["Means over seeds. Lighter is better."]
    if any(np.isnan(grid).any() for grid in grids.values()):
        notes.append("The metric is undefined in blank cells.")
    return [draw_heatmaps, *make_footnote(notes)]


def make_ranking_sections(sources: LabeledSources, metrics: list[str]) -> list[Section]:
    """Return the sections for a dot plot of each of `metrics`, with the best combination first."""
    labels, notes = select_best(sources, MAX_RANKING_ROWS)
    ranked = {label: sources[label] for label in labels}
    return [partial(draw_ranking, sources=ranked, metrics=metrics), *make_footnote(notes)]


def draw_ranking(subfigure: SubFigure, sources: LabeledSources, metrics: list[str]) -> float:
    """Draw a panel for each of `metrics` with a row for each source. Return the section height."""
    panels = subfigure.subplots(1, len(metrics), sharey=True, squeeze=False)[0]
    panels[0].set_yticks(range(len(sources)), [sanitize_label(label, 50) for label in sources])
    for axes, metric in zip(panels, metrics, strict=True):
        draw_confidence_intervals(axes, list(sources.values()), metric)
    handle = Line2D([], [], color=CATEGORY_COLORS[0], marker="o")
    legend_height = layout.add_legend(subfigure, {"mean and 95% confidence interval": handle})
    return 0.4 + 0.26 * len(sources) + layout.LABELS_HEIGHT + legend_height


def draw_confidence_intervals(axes: Axes, sources: list[SweepSource], metric: str) -> None:
    """Draw the mean and confidence interval of `metric`, with one row for each source."""
    estimates = [source.get_estimate(metric) or (None, None, None) for source in sources]
    (mean, low, high), rows = np.array(estimates, float).T, np.arange(len(sources))
    axes.hlines(rows, low, high, color=CATEGORY_COLORS[0])
    axes.plot(mean, rows, "o", color=CATEGORY_COLORS[0], markersize=5, gid=metric)
    transform = axes.get_yaxis_transform()
    for row in rows[np.isnan(mean)]:
        axes.text(0.03, row, "never", transform=transform, va="center", color=MUTED_COLOR)
    axes.set_title(METRICS[metric].label, size=10)
    axes.set(xlabel=METRICS[metric].unit, ylim=(len(rows) - 0.5, -0.5))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10], min_n_ticks=3))
    axes.xaxis.set_major_formatter(make_tick_formatter())
    if metric == "optimal":
        axes.set_xlim(-0.05, 1.05)
    add_grid(axes)
