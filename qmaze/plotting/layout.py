"""Assemble a figure from a vertical stack of sections, using matplotlib's constrained layout."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from matplotlib.artist import Artist
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubFigure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from qmaze.plotting.options import TextOptions
from qmaze.plotting.style import MUTED_COLOR, StyledFigure, sanitize_label

DPI = 200
# Figure widths in inches. Both are legible when scaled to the text width of a page.
WIDE_FIGURE_WIDTH, NARROW_FIGURE_WIDTH = 10.5, 7.5
# Estimates, in inches, of the space around a panel for its labels, title and colour bar. They
# determine figure and font sizes; constrained layout determines the actual positions.
LABELS_WIDTH, LABELS_HEIGHT, COLORBAR_WIDTH = 0.65, 0.9, 0.9
PADDING = 0.08

type LegendHandles = dict[str, Artist]
"""Legend entries by label."""
type Section = Callable[[SubFigure], float]
"""A function that draws into a full-width subfigure, and returns its height in inches."""


class Size(NamedTuple):
    """A size in inches."""

    width: float
    height: float


def build_figure(
    width: float, sections: Sequence[Section], text: TextOptions, dpi: int = DPI
) -> Figure:
    """Return a figure `width` inches wide, with `sections` from top to bottom.

    The layout is computed once and then frozen, so saving does not render the figure twice.
    """
    figure = StyledFigure(figsize=(width, 1), dpi=dpi)
    FigureCanvasAgg(figure)
    grid = figure.add_gridspec(len(sections), 1)
    heights = [section(figure.add_subfigure(grid[row])) for row, section in enumerate(sections)]
    grid.set_height_ratios(heights)
    figure.set_size_inches(width, round(sum(heights) * dpi) / dpi)
    replace_axis_labels(figure, text)
    # Constrained layout underestimates the margins of axes that have a fixed aspect ratio.
    aspect_ratios = {axes: axes.get_box_aspect() for axes in figure.axes}
    for axes in aspect_ratios:
        axes.set_box_aspect(None)
    ConstrainedLayoutEngine(w_pad=PADDING, h_pad=PADDING, wspace=0, hspace=0).execute(figure)
    for axes, aspect_ratio in aspect_ratios.items():
        axes.set_box_aspect(aspect_ratio)
    return figure


def replace_axis_labels(figure: Figure, text: TextOptions) -> None:
    """Apply the user's axis labels to the first panel, and to panels with the same default."""
    for label, axis_list in (
        (text.xlabel, [axes.xaxis for axes in figure.axes]),
        (text.ylabel, [axes.yaxis for axes in figure.axes]),
    ):
        if label is None:
            continue
        default = axis_list[0].get_label_text()
        for index, axis in enumerate(axis_list):
            if index == 0 or (default and axis.get_label_text() == default):
                axis.set_label_text(sanitize_label(label))


def get_section_width(subfigure: SubFigure) -> float:
    """Return the width of `subfigure` in inches."""
    return subfigure.bbox.width / subfigure.dpi


def draw_text(
    subfigure: SubFigure, text: str, size: float, *, centered: bool = False, **style: Any
) -> float:
    """Draw `text`, wrapped to the section width, at font `size`. Return the section height."""
    width = get_section_width(subfigure)
    character_width = (0.65 if "weight" in style else 0.56) * size / 72
    lines = textwrap.wrap(sanitize_label(text), int((width - 0.4) / character_width))
    x, alignment = (0.5, "center") if centered else (0.2 / width, "left")
    subfigure.text(x, 0, "\n".join(lines), size=size, ha=alignment, va="bottom", **style)
    return len(lines) * 1.3 * size / 72 + 0.03


def make_heading(title: str, details: Iterable[str]) -> list[Section]:
    """Return the sections for a bold `title` and a line for each non-empty item of `details`."""
    return [
        lambda subfigure: draw_text(subfigure, title, 12, weight="bold") + 0.12,
        *(partial(draw_text, text=line, size=9, color=MUTED_COLOR) for line in details if line),
        lambda subfigure: PADDING,
    ]


def make_footnote(notes: Sequence[str]) -> list[Section]:
    """Return the section for a centred paragraph of `notes`, or no section if there are none."""

    def draw_footnote(subfigure: SubFigure) -> float:
        height = draw_text(subfigure, " ".join(notes), 8.5, centered=True, color=MUTED_COLOR)
        subfigure.texts[0].set(y=1, va="top")
        return height + PADDING

    return [draw_footnote] if notes else []


def add_legend(subfigure: SubFigure, handles: LegendHandles) -> float:
    """Add a legend below the panels of `subfigure`, and return its height in inches."""
    if not handles:
        return 0
    labels, max_width = list(map(sanitize_label, handles)), get_section_width(subfigure) - 0.4
    widths = [0.65 + 0.066 * len(label) for label in labels]
    legend = subfigure.legend(
        list(handles.values()),
        [textwrap.fill(label, int(14 * max_width) - 8) for label in labels],
        ncols=len(labels) if sum(widths) < max_width else max(1, int(max_width / max(widths))),
        loc="outside lower center",
        handlelength=2.4,
        columnspacing=1.4,
    )
    return legend.get_window_extent().height / subfigure.dpi + PADDING
