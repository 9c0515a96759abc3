"""Strip the lines around a text grid: blank lines, titles, comments, a size line, coordinates.

Each skipped line adds a note. A line that could be a mistyped row stays in the grid, where its
unknown symbol raises an error.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from qmaze.config.schema import TASK_SETTINGS
from qmaze.errors import InputError, quote_value
from qmaze.maze.cells import Position
from qmaze.maze.readers.legend import NUMBER_WILDCARD
from qmaze.maze.readers.start_goal import POSITION_ALIASES
from qmaze.maze.readers.symbols import KNOWN_SYMBOLS
from qmaze.utils.option_names import format_option
from qmaze.utils.unknown_keys import refuse_unknown_keys

SEPARATORS = " \t,;"
NAMED_POSITION_PATTERN = re.compile(
    rf"\b({'|'.join(POSITION_ALIASES)})\b[^\d\n]{{0,14}}?"
    rf"(\d{{1,9}})[ ,;\t]+(\d{{1,9}})\b(?! *[=:])",
    re.I,
)
# Matches the assignment of a number or list to an environment parameter. `moves` is excluded,
# because in a maze file it usually holds a solution path.
PROBLEM_NAMES = "|".join(name.replace("_", "[-_ ]") for name in TASK_SETTINGS if name != "moves")
PROBLEM_ASSIGNMENT = re.compile(
    rf"(?i)\b({PROBLEM_NAMES}|discount(?:[-_ ]factor)?|noise|wind|rewards?"
    r"|pits|holes|traps|obstacles) *[:=] *[-+.\d\[({]"
)
INTEGER_PATTERN = r"(?:0|[1-9]\d{0,7})"
SIZE_LINE_PATTERN = re.compile(
    rf"[#/ \t(\[\"]*{INTEGER_PATTERN}(?:[ \t,;xX*\u00d7\"]+{INTEGER_PATTERN})?[ \t,;)\]\"]*"
)
# Only this prefix of a line is classified. Titles are shorter.
MAX_PREFIX_LENGTH = 300


@dataclass
class TextLines:
    """The lines of a text grid, and the metadata from the lines that were stripped."""

    name: str
    lines: list[str]
    line_numbers: Sequence[int]
    """The 1-based line number of each of `lines`."""
    notes: list[str] = field(default_factory=list)
    positions: dict[str, list[Position]] = field(default_factory=dict)
    """Coordinates that the stripped lines declare, under "start" and "goal"."""
    skipped_text_lines: list[str] = field(default_factory=list)
    """The skipped lines that are not marked as comments."""
    has_reward_cells: bool = False
    """Whether the legend makes every number a reward."""

    def select_lines(self, selection: slice) -> None:
        self.lines, self.line_numbers = self.lines[selection], self.line_numbers[selection]

    def record_skipped_line(self, index: int, reason: str) -> None:
        text = quote_value(self.lines[index].strip())
        self.notes.append(f"Line {self.line_numbers[index]} was skipped as {reason}: {text}.")

    def make_error(self, index: int, message: str, column: int = 0) -> InputError:
        location = f"line {self.line_numbers[index]}"
        if column:
            location += f", column {column}"
        return InputError(f"{self.name}, {location}: {message}")


def is_blank(line: str) -> bool:
    return not line.strip(SEPARATORS + '"')


def reject_assignments(text: str, source: str) -> None:
    """Reject task settings in `text`, which is about to be skipped."""
    hint = "It is read only from a flag, a config or a world file."
    refuse_unknown_keys(dict.fromkeys(PROBLEM_ASSIGNMENT.findall(text), hint), source)


def strip_headers(text_lines: TextLines, legend: Iterable[str]) -> None:
    """Drop blank lines and titles from above and below the grid."""
    text_lines.has_reward_cells = NUMBER_WILDCARD in legend
    classifier = _LineClassifier(text_lines.lines, set(legend))
    text_lines.select_lines(
        slice(classifier.count_header_lines(text_lines, range(len(text_lines.lines))), None)
    )
    footer_length = classifier.count_header_lines(
        text_lines, range(len(text_lines.lines) - 1, -1, -1)
    )
    text_lines.select_lines(slice(len(text_lines.lines) - footer_length))
    if not text_lines.lines:
        raise InputError(f"{text_lines.name} holds no maze: it has no rows of cells.")
    reject_assignments("\n".join(text_lines.skipped_text_lines), text_lines.name)
    if len(text_lines.notes) > 5:
        text_lines.notes[4:] = [
            f"{len(text_lines.notes) - 4} more lines around the grid were skipped."
        ]


def _split_values(line: str) -> list[str]:
    return re.findall(r"[^ \t,;]+", line[:MAX_PREFIX_LENGTH])


class _LineClassifier:
    """Distinguishes titles from grid rows, by comparison with the lines that have no words."""

    def __init__(self, lines: list[str], legend: set[str]) -> None:
        self.known_symbols = KNOWN_SYMBOLS | legend | {symbol.upper() for symbol in legend}
        sample = lines if len(lines) < 60 else lines[:20] + lines[:: len(lines) // 20] + lines[-20:]
        rows = [line for line in sample if not is_blank(line) and not self.find_words(line)]
        # The lower half of these rows cannot be part of a header.
        self.lower_half_alphabet = set(
            "".join(row[:MAX_PREFIX_LENGTH] for row in rows[len(rows) // 2 :])
        )
        self.is_numeric = (
            bool(self.lower_half_alphabet & {"0", "1"}) and "#" not in self.lower_half_alphabet
        )
        rows = [row for row in rows if not (self.is_numeric and row.lstrip().startswith("#"))]
        self.alphabet = set("".join(row[:MAX_PREFIX_LENGTH] for row in rows))
        self.row_widths = {len(row.rstrip()) for row in rows}
        self.cell_values = {value for row in rows for value in _split_values(row)}
        self.field_counts = {len(_split_values(row)) for row in rows} - {1}

    def find_words(self, line: str) -> list[str]:
        """Return the letter sequences in `line` that are likely words rather than maze symbols."""
        runs = re.findall(r"[^\W\d_]{2,}", line[:MAX_PREFIX_LENGTH])
        varied_runs = [run for run in runs if len(set(run)) > 2 or not run.isascii()]
        cell_symbols = self.known_symbols | {"TRUE", "FALSE"}
        return [
            run
            for run in varied_runs
            if run.upper() not in cell_symbols and set(run.upper()) - cell_symbols
        ]

    def is_mostly_cells(self, text: str) -> bool:
        """Return True for a delimited row with a few invalid values, such as `#DIV/0!,0,1`."""
        values = _split_values(text)
        cell_count = sum(
            value in self.cell_values or value in ("S", "G", "2", "3") for value in values
        )
        has_row_length = any(abs(len(values) - length) <= 1 for length in self.field_counts)
        # Spaces also separate the words of a title, so with spaces, require a strict majority.
        has_majority = (
            2 * cell_count > len(values) if " " in text else 2 * cell_count >= len(values)
        )
        return has_row_length and has_majority and len(values) > 1

    def is_title(self, line: str) -> bool:
        text = line.strip()[:MAX_PREFIX_LENGTH]
        if text.startswith(("//", "```", "sep=")) or NAMED_POSITION_PATTERN.match(text):
            return True
        if self.is_mostly_cells(text):
            return False
        if self.is_numeric and text.startswith("#") and (text == "#" or text.strip("#0123SG")):
            return True
        if not self.row_widths or not self.find_words(line):
            return False
        has_row_width = len(line.rstrip()) in self.row_widths
        resembles_row = has_row_width or (" " not in text and self.alphabet & set(text))
        grid_characters = self.alphabet | (self.known_symbols if resembles_row else set("SG"))
        characters = [character for character in text if character not in SEPARATORS]
        if sum(character in grid_characters for character in characters) < len(characters) / 2:
            return True
        # As in `### Level one ###`: separate words that consist mostly of non-grid characters.
        separate_words = set(self.find_words(line)) & set(text.split()[1:])
        return not has_row_width and any(
            len(set(word) - grid_characters) > len(set(word)) / 2 for word in separate_words
        )

    def is_decoration(self, line: str) -> bool:
        """Return True if `line`, which is next to a title, is an underline or an empty comment."""
        text = line.strip()
        if text == "#":
            return min(self.row_widths - {1}, default=0) > 1
        character = text[:1]
        return (
            character in ("=", "-", "~")
            and not text.strip(character)
            and character not in self.lower_half_alphabet
        )

    def count_header_lines(self, text_lines: TextLines, indices: range) -> int:
        """Return the number of non-grid lines at the start of `indices`."""
        title_count = 0
        for count, index in enumerate(indices):
            line = text_lines.lines[index]
            if is_blank(line):
                continue
            if self.is_title(line):
                title_count += 1
                if positions := NAMED_POSITION_PATTERN.findall(line[:MAX_PREFIX_LENGTH]):
                    reject_assignments(line, text_lines.name)
                    for word, first, second in positions:
                        role = POSITION_ALIASES[word.lower()]
                        text_lines.positions.setdefault(role, []).append((int(first), int(second)))
                else:
                    text_lines.record_skipped_line(index, "a title or comment")
                    if not line.lstrip().startswith(("#", "//", "```", "sep=")):
                        text_lines.skipped_text_lines.append(line.strip())
                if title_count > 1000:
                    raise text_lines.make_error(
                        index, "over 1,000 lines of text. Is this a maze file?"
                    )
            elif self.is_decoration(line) and any(
                map(self.is_title, text_lines.lines[max(index - 1, 0) : index + 2])
            ):
                text_lines.record_skipped_line(index, "part of a title")
            else:
                return count
        return len(indices)


def pop_numeric_header(text_lines: TextLines) -> list[tuple[int, str]]:
    """Remove and return leading lines of one or two numbers, unless they resemble grid rows."""
    rows = [line.strip() for line in text_lines.lines[1:][-2:]]
    header_lines: list[tuple[int, str]] = []
    while (
        len(text_lines.lines) > 1
        and len(header_lines) < 5
        and SIZE_LINE_PATTERN.fullmatch(text_lines.lines[0][:MAX_PREFIX_LENGTH])
    ):
        text = text_lines.lines[0].strip()
        if any(_is_similar_to_row(text, row) for row in rows) and not _is_narrow_header(
            text_lines, header_lines
        ):
            break
        header_lines.append((text_lines.line_numbers[0], text))
        next_index = next(
            index
            for index in range(1, len(text_lines.lines))
            if not is_blank(text_lines.lines[index])
        )
        text_lines.select_lines(slice(next_index, None))
    return header_lines


def _is_similar_to_row(text: str, row: str) -> bool:
    """Return True if the line of numbers `text` could be a grid row like `row`."""
    if set(text) & set("456789xX"):
        return False
    # A row of only markers, such as `S G`, is compatible with any symbol set.
    is_numeric = set(row) & set("0123") or not row.upper().strip('SGEFAB"' + SEPARATORS)
    is_wall_row = set(text) <= set("1 23") and len(text) >= len(row) - 1
    return bool(is_numeric) and (is_wall_row or len(text) == len(row))


def _is_narrow_header(text_lines: TextLines, header_lines: list[tuple[int, str]]) -> bool:
    """Return True if the row count identifies a header above a grid that is two cells wide."""
    size = _parse_integers(header_lines[0][1] if header_lines else text_lines.lines[0])
    if len(size) != 2 or 2 not in size or min(size) < 2:
        return False
    return len(text_lines.lines) - max(size) in ((1, 2) if header_lines else (1, 3))


def _parse_integers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def apply_numeric_header(
    text_lines: TextLines, header_lines: list[tuple[int, str]], rows: int, cols: int
) -> None:
    """Validate `header_lines` as the grid's size, optionally followed by its start and goal."""
    if not header_lines:
        return
    numbers = [_parse_integers(text) for _, text in header_lines]
    if len(numbers) > 1 and len(numbers[0]) == len(numbers[1]) == 1:
        numbers[:2] = [numbers[0] + numbers[1]]
    size, *positions = numbers
    line, text = header_lines[0]
    shapes: list[list[float]] = [[rows, cols]]
    if min(rows, cols) >= 5:  # the size may be n for a grid of 2n + 1 cells, excluding walls
        shapes.append([(rows - 1) / 2, (cols - 1) / 2])
    if not any(size in (shape, shape[::-1], shape[:1], shape[1:]) for shape in shapes):
        raise InputError(
            f"{text_lines.name}, line {line}: {quote_value(text)} is neither a full row nor the "
            f"size of the grid below it, which is {rows}x{cols}. Correct or remove the line."
        )
    text_lines.notes.append(f"Line {line} was read as the size of the grid.")
    if [len(position) for position in positions] == [2, 2]:
        text_lines.positions |= {
            "start": [(positions[0][0], positions[0][1])],
            "goal": [(positions[1][0], positions[1][1])],
        }
    elif positions:
        raise InputError(
            f"{text_lines.name}, line {header_lines[-1][0]}: the numbers under the size line are "
            "not a start and a goal. Remove them, and mark those cells or use "
            f"{format_option('start')} and {format_option('goal')}."
        )
