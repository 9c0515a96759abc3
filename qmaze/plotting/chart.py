"""Custom charts: one metric against episodes, steps, iterations, a setting or the problem size."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import FixedLocator

from qmaze.config.schema import format_setting_value
from qmaze.errors import InputError, format_count, quote_value, suggest_match
from qmaze.plotting import captions
from qmaze.plotting.layout import (
    NARROW_FIGURE_WIDTH,
    Section,
    add_legend,
    build_figure,
    make_footnote,
    make_heading,
)
from qmaze.plotting.metrics import METRICS, ROLLOUT_RETURN, TIME_AXIS_LABELS
from qmaze.plotting.options import ChartOptions, TextOptions
from qmaze.plotting.series import (
    DASH_PATTERNS,
    Series,
    choose_smoothing_radius,
    draw_series,
    get_line_style,
    smooth_series,
)
from qmaze.plotting.sources import DataSource, RunSource, estimate_mean
from qmaze.plotting.style import (
    CATEGORY_COLORS,
    add_grid,
    make_log_locator,
    make_tick_formatter,
    sanitize_label,
)
from qmaze.sweeps.results import IntervalEstimate
from qmaze.utils.option_names import format_option

SECTION_HEIGHT = 4.1
MAX_SERIES = 24
MISSING_ESTIMATE = IntervalEstimate(np.nan, None, None)

type GroupKey = tuple[str, ...]
"""The formatted value of each setting that distinguishes the lines of a chart."""


def draw_chart(sources: Sequence[DataSource], chart: ChartOptions, text: TextOptions) -> Figure:
    """Return a figure with one line for each group of `sources`."""
    x = chart.x or sources[0].time_unit
    metric = chart.y or ("residual" if x == "sweeps" else "reward")
    is_time_axis = x in TIME_AXIS_LABELS
    if metric == "return" and not is_time_axis and not any(item.has_model for item in sources):
        metric = ROLLOUT_RETURN
    groups = group_sources(sources, None if is_time_axis else x)
    if len(groups) > MAX_SERIES:
        raise InputError(
            f"The chart would have {len(groups):,} lines; the limit is {MAX_SERIES}. Plot against "
            f"a varied setting with {format_option('x')}, or use "
            f"{format_option('kind', 'ranking')}."
        )
    labels = text.replace_labels([", ".join(filter(None, key)) for key in groups])
    notes, categories = [], list[str]()
    if is_time_axis:
        lines = [members[0].get_series(metric, x) for members in groups.values()]
        radius = (chart.smooth or 1) // 2
        # By default, only the per-episode values of single runs are smoothed.
        if not chart.smooth and metric in ("reward", "steps") and isinstance(sources[0], RunSource):
            radius = choose_smoothing_radius(max(len(line.x) for line in lines))
        lines = [smooth_series(line, radius, log_spacing=chart.xscale == "log") for line in lines]
        if radius:
            notes.append(f"Moving averages of up to {2 * radius + 1:,} points.")
    else:
        positions, categories = assign_x_positions(sources, x)
        lines = [aggregate_points(members, x, metric, positions) for members in groups.values()]
    if metric.endswith("-to-optimal") and (slack := sources[0].metadata.get("slack")):
        notes.append(f"A path counts as optimal within {1 + slack:g} times the shortest length.")
    notes += check_plottable_points(lines, chart, metric)

    def draw_panel(subfigure: SubFigure) -> float:
        axes = subfigure.add_subplot()
        if categories:
            names = [sanitize_label(name, 90 // len(categories) + 4) for name in categories]
            axes.set_xticks(range(len(names)), names)
        series_by_label = dict(zip(labels, lines, strict=True))
        styles = assign_line_styles(list(groups))
        handles = draw_series(axes, series_by_label, styles=styles, show_markers=not is_time_axis)
        xlabel = (TIME_AXIS_LABELS | {"size": "Non-terminal states"}).get(x, sanitize_label(x))
        axes.set(xlabel=xlabel, ylabel=METRICS[metric].label)
        configure_axes(axes, chart)
        return SECTION_HEIGHT + add_legend(subfigure, handles)

    sections = [*make_chart_heading(sources, text), draw_panel, *make_footnote(notes)]
    return build_figure(NARROW_FIGURE_WIDTH, sections, text)


def group_sources(sources: Sequence[DataSource], x: str | None) -> dict[GroupKey, list[DataSource]]:
    """Group `sources` into lines by the fewest settings that distinguish them, excluding `x`."""
    records = [source.metadata for source in sources]
    candidates = [*(() if x == "size" else ["maze"]), "algorithm"]
    candidates += [name for source in sources for name in source.varied_settings]
    candidates += [*captions.PRIMARY_SETTINGS, "episodes", "steps"]
    identifiers = ("maze", "size", "seed", "file")
    candidates += [name for record in records for name in record if name not in identifiers]
    # Against a setting, runs that differ only in their seed are averaged into one point.
    candidates += ["maze"] if x else ["seed", "file"]

    def count_distinct(names: list[str]) -> int:
        return len({repr([record.get(name) for name in names]) for record in records})

    selected: list[str] = []
    for name in dict.fromkeys(name for name in candidates if name != x):
        is_required = name == "algorithm" or (name == "maze" and x != "size")
        current = [x or "", *selected]
        splits_group = count_distinct([*current, name]) > count_distinct(current)
        if count_distinct([name]) > 1 and (is_required or splits_group):
            selected.append(name)
    groups: dict[GroupKey, list[DataSource]] = {}
    for source, record in zip(sources, records, strict=True):
        key = tuple(
            captions.format_setting(name, record[name]) if name in record else ""
            for name in selected
        )
        groups.setdefault(key, []).append(source)
    return groups


def assign_line_styles(keys: list[GroupKey]) -> list[dict[str, Any]]:
    """Encode the first setting of `keys` as colour, and the other settings as dash pattern."""
    color_keys = list(dict.fromkeys(key[:1] for key in keys))
    dash_keys = list(dict.fromkeys(key[1:] for key in keys))
    if not 1 < len(dash_keys) <= len(DASH_PATTERNS) or len(color_keys) > len(CATEGORY_COLORS):
        return [get_line_style(index) for index in range(len(keys))]
    return [get_line_style(dash_keys.index(key[1:]), color_keys.index(key[:1])) for key in keys]


def make_chart_heading(sources: Sequence[DataSource], text: TextOptions) -> list[Section]:
    """Return a heading with the problem name, the shared settings and the seed count."""
    names = {captions.format_problem_name(source.metadata["maze"]) for source in sources}
    details = [captions.format_shared_settings([source.metadata for source in sources])]
    if (run_counts := [source.run_count for source in sources]) != [1] * len(sources):
        details.append(f"Mean of {captions.format_seed_counts(run_counts)}")
    title = names.pop() if len(names) == 1 else format_count(len(names), "problem")
    return make_heading(title if text.title is None else text.title, details)


def assign_x_positions(sources: Sequence[DataSource], x: str) -> tuple[dict[str, float], list[str]]:
    """Return the position of each formatted value of setting `x`, and any category names."""
    values = [source.metadata[x] for source in sources if x in source.metadata]
    if not values and x == "size":
        raise InputError("This sweep's format has no problem sizes. Sweep into a new directory.")
    if not values:
        settings = [
            name for source in sources for name in source.varied_settings or source.metadata
        ]
        hint = suggest_match(x, list(dict.fromkeys([*TIME_AXIS_LABELS, "size", *settings])))
        raise InputError(f"Unknown x axis {quote_value(x)}. {hint}")
    if all(isinstance(value, int | float) for value in values):
        return {format_setting_value(value): float(value) for value in sorted(values)}, []
    categories = list(dict.fromkeys(map(format_setting_value, values)))
    return {name: float(index) for index, name in enumerate(categories)}, categories


def aggregate_points(
    sources: list[DataSource], x: str, metric: str, positions: dict[str, float]
) -> Series:
    """Return the mean of `metric` at each position. A source without setting `x` is constant."""
    estimates_by_position: dict[float, list[IntervalEstimate]] = {}
    for source in sources:
        estimate = source.get_estimate(metric)
        values = [format_setting_value(source.metadata[x])] if x in source.metadata else positions
        for value in values:
            estimates = estimates_by_position.setdefault(positions[value], [])
            estimates.extend([estimate] if estimate else [])
    rows = []
    for position, estimates in sorted(estimates_by_position.items()):
        means = [estimate.mean for estimate in estimates]
        combined = estimates[0] if len(estimates) == 1 else estimate_mean(means)
        rows.append((position, *(combined or MISSING_ESTIMATE)))
    return Series(*np.array(rows, float).T)


def check_plottable_points(lines: list[Series], chart: ChartOptions, metric: str) -> list[str]:
    """Return a note for each kind of omitted point. Raise InputError if no point remains."""
    x, y = np.concatenate([line.x for line in lines]), np.concatenate([line.y for line in lines])
    is_finite = np.isfinite(y)
    if not is_finite.any():
        raise InputError(f"{metric} has no finite values. Try another {format_option('y')}.")
    notes = [] if is_finite.all() else ["Gaps are undefined or infinite values."]
    for name, scale, values in (("x", chart.xscale, x), ("y", chart.yscale, y)):
        is_positive = values[is_finite] > 0
        if scale == "log" and not is_positive.any():
            option = format_option(f"{name}scale", "log")
            raise InputError(f"{option} requires positive values, and there are none.")
        if scale == "log" and not is_positive.all():
            notes.append(f"The log {name} axis omits non-positive values.")
    return notes


def configure_axes(axes: Axes, chart: ChartOptions) -> None:
    """Apply the scales and limits of `chart` to each numeric axis."""
    for name, axis, scale, limits in (
        ("x", axes.xaxis, chart.xscale, chart.xlim),
        ("y", axes.yaxis, chart.yscale, chart.ylim),
    ):
        if isinstance(axis.get_major_locator(), FixedLocator):
            continue  # a categorical axis
        if scale == "log":
            getattr(axes, f"set_{name}scale")("log", nonpositive="mask")
        if limits != (None, None):
            axes.set(**{f"{name}lim": limits})
        if scale == "log":
            low, high = axis.get_view_interval()
            axis.set_major_locator(make_log_locator(high / low))
            axis.set_label_text(f"{axis.get_label_text()} (log scale)")
        axis.set_major_formatter(make_tick_formatter())
    add_grid(axes)
