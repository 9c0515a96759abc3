"""Parse and validate plot options without importing matplotlib."""

import csv
from collections.abc import Sequence
from typing import Any, NamedTuple

from qmaze.config.schema import normalize_setting_name
from qmaze.config.validators import normalize_keyword
from qmaze.errors import InputError, format_count, quote_value, require_choice, suggest_match
from qmaze.plotting.metrics import CHART_METRICS
from qmaze.utils.numbers import parse_number
from qmaze.utils.option_names import format_option

RUN_PLOT_KINDS = ("curve", "policy", "visits", "error", "sweeps")
SWEEP_PLOT_KINDS = ("curve", "heatmap", "ranking")
AXIS_SCALES = ("linear", "log")

type AxisLimits = tuple[float | None, float | None]


class ChartOptions(NamedTuple):
    """The axes of a custom chart. If `x` or `y` is None, the data determines the default."""

    x: str | None
    y: str | None
    xscale: str
    yscale: str
    xlim: AxisLimits
    ylim: AxisLimits
    smooth: int | None


class TextOptions(NamedTuple):
    """The user's replacements for a figure's text. None keeps the default."""

    title: str | None = None
    xlabel: str | None = None
    ylabel: str | None = None
    labels: tuple[str, ...] | None = None

    def replace_labels(self, defaults: Sequence[str]) -> list[str]:
        """Return the user's `labels`, or else `defaults`. The counts must be equal."""
        if self.labels is None:
            return list(defaults)
        if not defaults:
            raise InputError(f"{format_option('labels')} does not apply to this kind of figure.")
        if len(self.labels) != len(defaults):
            raise InputError(
                f"{format_option('labels')}: expected {format_count(len(defaults), 'label')}, got "
                f"{len(self.labels)}. The default labels are {quote_value('; '.join(defaults))}."
            )
        return list(self.labels)


class PlotOptions(NamedTuple):
    """The validated options of `qmaze plot` or of a `plot` method."""

    kind: str | None = None
    chart: ChartOptions | None = None
    iterations: Sequence[int] = ()
    text: TextOptions = TextOptions()


def parse_plot_options(
    valid_kinds: tuple[str, ...],
    kind: str | None = None,
    *,
    sweeps: Sequence[int] = (),
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    labels: str | Sequence[str] | None = None,
    **chart_options: Any,
) -> PlotOptions:
    """Validate the options of `qmaze plot`, where `kind` must be None or one of `valid_kinds`."""
    if unknown := chart_options.keys() - ChartOptions._fields:
        hint = suggest_match(min(unknown), (*ChartOptions._fields, *TextOptions._fields, "sweeps"))
        raise InputError(f"plot has no option {quote_value(min(unknown))}. {hint}")
    chart = parse_chart_options(**chart_options)
    if not valid_kinds and (kind or chart or sweeps):
        raise InputError(
            "A problem has no training results, so only the title and axis labels of its figure "
            "can be set. Train or solve it first, and plot the result."
        )
    if kind is not None:
        kind = parse_choice(format_option("kind"), kind, valid_kinds)
    elif sweeps and "sweeps" in valid_kinds:
        kind = "sweeps"
    if sweeps and kind != "sweeps":
        raise InputError(f"{format_option('sweeps')} requires {format_option('kind', 'sweeps')}.")
    if chart and kind not in (None, "curve"):
        raise InputError(
            f"A custom chart ({format_option('x')}, {format_option('y')}, scales and limits) "
            f"cannot be combined with {format_option('kind', kind)}."
        )
    return PlotOptions(
        kind, chart, sweeps, TextOptions(title, xlabel, ylabel, parse_labels(labels))
    )


def parse_labels(labels: str | Sequence[str] | None) -> tuple[str, ...] | None:
    """Parse a sequence of labels, or one string of them in CSV syntax."""
    if labels is None:
        return None
    if isinstance(labels, str):
        rows = csv.reader(labels.splitlines(), skipinitialspace=True)
        labels = [label for row in rows for label in row]
    parsed = tuple(str(label).strip() for label in labels)
    if "" in parsed or len(set(parsed)) < len(parsed):
        raise InputError(f"{format_option('labels')} must be distinct and non-empty.")
    return parsed


def parse_chart_options(
    x: str | None = None,
    y: str | None = None,
    xscale: str | None = None,
    yscale: str | None = None,
    xlim: Any = None,
    ylim: Any = None,
    smooth: int | None = None,
) -> ChartOptions | None:
    """Validate the options of a custom chart. Return None if none is set."""
    if all(value is None for value in (x, y, xscale, yscale, xlim, ylim, smooth)):
        return None
    if smooth is not None and smooth < 1:
        raise InputError(f"smooth (the moving-average window) must be at least 1, got {smooth}.")
    xscale = parse_choice("xscale", xscale or "linear", AXIS_SCALES)
    yscale = parse_choice("yscale", yscale or "linear", AXIS_SCALES)
    return ChartOptions(
        x and normalize_setting_name(x),
        y and parse_choice("y", y, CHART_METRICS),
        xscale,
        yscale,
        parse_axis_limits("xlim", xlim, xscale),
        parse_axis_limits("ylim", ylim, yscale),
        smooth,
    )


def parse_choice(name: str, value: str, choices: tuple[str, ...]) -> str:
    """Return the normalised `value` of option `name`, which must be one of `choices`."""
    require_choice(name, normalize_keyword(value), choices)
    return normalize_keyword(value)


def parse_axis_limits(name: str, value: Any, scale: str) -> AxisLimits:
    """Parse `value`, which is `LOW..HIGH` or a pair. Either bound may be omitted."""
    if value is None:
        return None, None
    try:
        parts = value.split("..") if isinstance(value, str) else value
        low, high = (None if part in ("", None) else parse_number(part) for part in parts)
    except TypeError, ValueError:
        raise InputError(
            f"{name} must be LOW..HIGH, such as -100..0 or 0.., got {quote_value(value)}."
        ) from None
    if low is not None and high is not None and low >= high:
        raise InputError(f"{name}: the lower bound ({low:g}) must be below the upper ({high:g}).")
    if scale == "log" and any(bound is not None and bound <= 0 for bound in (low, high)):
        raise InputError(f"{name} must be positive on a log axis, got {quote_value(value)}.")
    return low, high
