"""The shared matplotlib style, and the formatting of labels, numbers and grids."""

import io
from contextlib import AbstractContextManager
from typing import Any

import matplotlib.style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, get_font
from matplotlib.ticker import FuncFormatter, LogLocator

from qmaze.utils.formatting import escape_control_characters

NOTEBOOK_DPI = 85
TEXT_COLOR, MUTED_COLOR = "#1a1a1a", "#555555"
# Mostly the Okabe-Ito palette, which is safe for colour-blind readers.
CATEGORY_COLORS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7"),
    *("#e69f00", "#56b4e9", "#999933", "#882255"),
)
RC_PARAMS = {
    "font.size": 10,
    "text.parse_math": False,  # a `$` in user text must not start a formula
    "text.color": TEXT_COLOR,
    "axes.titlesize": 11,
    "axes.titlelocation": "left",
    "axes.edgecolor": MUTED_COLOR,
    "xtick.labelsize": 9,
    "ytick.labelsize": 9,
    "legend.fontsize": 9,
    "legend.frameon": False,
    "grid.color": "#e6e6e6",
    "pdf.fonttype": 42,
    "svg.hashsalt": "qmaze",  # makes SVG output reproducible
}


def use_plot_style() -> AbstractContextManager[Any]:
    """Return a context that applies `RC_PARAMS` and ignores the user's matplotlibrc."""
    return matplotlib.style.context(["default", RC_PARAMS])


class StyledFigure(Figure):
    """A figure that keeps its style when saved, and displays in a notebook without pyplot."""

    def draw(self, renderer: Any) -> None:
        # Tick labels are created at draw time, so they need the style too.
        with matplotlib.style.context(RC_PARAMS):
            super().draw(renderer)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        stream = io.BytesIO()
        with use_plot_style():
            self.savefig(stream, format="png")
        return stream.getvalue(), {"width": round(NOTEBOOK_DPI * self.get_figwidth())}


def sanitize_label(text: str, max_length: int = 1000) -> str:
    """Shorten `text` to `max_length`, and escape control characters and missing glyphs."""
    font = get_font(findfont("DejaVu Sans"))
    if len(text) > max_length:
        text = f"{text[: max_length // 2]}…{text[-(max_length // 2) :]}"
    return "".join(
        character if font.get_char_index(ord(character)) else ascii(character)[1:-1]
        for character in escape_control_characters(text)
    )


def format_compact_number(value: float, digits: int = 6) -> str:
    """Format `value` with `digits` significant digits, and a k or M suffix if it is large."""
    if 1e6 <= abs(value) < 1e9:
        text = f"{value / 1e6:.{digits}g}M"
    elif 1e4 <= abs(value) < 1e6:
        text = f"{value / 1e3:.{max(digits, 3 if abs(value) < 1e5 else 4)}g}k"
    else:
        text = f"{value:.0f}" if 10**digits - 1 < abs(value) < 1e4 else f"{value + 0.0:.{digits}g}"
    return text.replace("-", "\N{MINUS SIGN}")


def add_grid(axes: Axes) -> None:
    """Draw grid lines behind the data, and hide the top and right spines."""
    axes.set_axisbelow(True)
    axes.minorticks_off()
    axes.grid()
    axes.spines[["top", "right"]].set_visible(False)


def make_log_locator(ratio: float) -> LogLocator:
    """Return a tick locator for a log axis whose upper limit is `ratio` times its lower limit."""
    return LogLocator(subs=(1, 3) if ratio < 1000 else (1,), numticks=12)


def make_tick_formatter() -> FuncFormatter:
    """Return a tick formatter that uses `format_compact_number`."""
    return FuncFormatter(lambda value, _: format_compact_number(round(value, 14)))
