"""A rich console that prints messages, lists and tables as plain text."""

import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table
from rich.text import Text

from qmaze.utils.formatting import escape_control_characters

# The maximum width of a grid when the output is a pipe, which has no width.
PIPED_WIDTH = 210
# rich takes about 0.5 ms for each row, so longer tables are formatted directly.
MAX_RICH_TABLE_ROWS = 100


class SafeConsole(Console):
    """A console that interprets no markup, emoji codes or escape sequences in its text."""

    def __init__(self, *, stderr: bool = False, quiet: bool = False, **options: Any) -> None:
        """`options` are passed to `rich.console.Console`."""
        plain_text_options: dict[str, Any] = {"markup": False, "emoji": False, "highlight": False}
        super().__init__(
            stderr=stderr, quiet=quiet, force_jupyter=False, **plain_text_options, **options
        )
        self.is_width_known = self.is_terminal or "COLUMNS" in os.environ
        self.ascii_only = self.options.ascii_only

    def on_broken_pipe(self) -> None:
        raise BrokenPipeError

    @property
    def drawing_width(self) -> int:
        """The maximum width of a grid, in terminal columns."""
        return self.width if self.is_width_known else PIPED_WIDTH

    def print_message(self, text: str = "", style: str = "", label: str = "") -> None:
        line = Text.assemble(
            (f"{label} " if label else "", "bold"), (escape_control_characters(text), style)
        )
        self.print(line, soft_wrap=not self.is_width_known)

    def print_list(self, label: str, items: Iterable[str], separator: str = " ") -> None:
        """Print `label` and `items`, wrapping only between items."""
        indent, width = " " * 2, self.width - len(separator.rstrip())  # a line may end in a comma
        lines, line = [], " " * len(label)
        for item in items:
            if len(line) + len(item) + len(separator) > width and line.strip():
                lines.append(line + separator.rstrip())
                line = indent + item
            else:
                line += (separator if line.strip() else " ") + item
        first_line, *other_lines = map(escape_control_characters, [*lines, line])
        self.print(Text.assemble((label, "bold"), first_line[len(label) :]), soft_wrap=True)
        self.print_lines(other_lines)

    def print_lines(self, lines: Iterable[str]) -> None:
        """Write `lines` directly to the stream, without rich's layout."""
        if not self.quiet:
            self.file.writelines(line + "\n" for line in lines)

    def print_table(
        self,
        header: Sequence[str],
        columns: Sequence[Sequence[str]],
        left_aligned: Iterable[int] = (),
    ) -> None:
        """Print escaped `columns` untruncated, right-aligned unless in `left_aligned`."""
        is_short, left_aligned = len(columns[0]) <= MAX_RICH_TABLE_ROWS, set(left_aligned)
        widths = [
            max(map(cell_len if is_short else len, [title, *column]))
            for title, column in zip(header, columns, strict=True)
        ]
        total = sum(widths) + 2 * (len(widths) - 1)
        if not is_short or total > self.width:
            format_row = "  ".join(
                f"{{:{'><'[index in left_aligned]}{width}}}" for index, width in enumerate(widths)
            ).format
            self.print_lines(
                [format_row(*header).rstrip(), ("-" if self.ascii_only else "─") * total]
            )
            self.print_lines(map(str.rstrip, map(format_row, *columns)))
            return
        ascii_box = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)
        table = Table(
            box=ascii_box if self.ascii_only else box.SIMPLE_HEAD,
            show_edge=False,
            padding=(0, 0, 0, 1),
            pad_edge=False,
        )
        for index, title in enumerate(header):
            justify = "left" if index in left_aligned else "right"
            table.add_column(title, justify=justify, width=widths[index], no_wrap=True)  # type: ignore[arg-type]
        for row in zip(*columns, strict=True):
            table.add_row(*row)
        self.print(table)


def configure_stream_encoding() -> None:
    """Print characters that the terminal's encoding lacks as backslash escapes."""
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
