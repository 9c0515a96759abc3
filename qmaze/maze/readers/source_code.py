"""Read a nested list literal from Python, JSON, NumPy output or C, without executing any code.

Other statements are ignored unless they may modify the maze. The text is tokenised one row at a
time, because `ast` needs gigabytes for a large maze.
"""

import re
import sys
from dataclasses import dataclass, field
from typing import Any

from qmaze.errors import InputError, quote_value
from qmaze.maze.readers.grid import SymbolGrid
from qmaze.maze.readers.headers import reject_assignments
from qmaze.maze.readers.json_yaml import GRID_KEYS, check_list_size, read_named_values
from qmaze.maze.readers.start_goal import POSITION_ALIASES

STRING_PATTERN = r""""[^"\n]*+"|'[^'\n]*+'"""
MULTILINE_STRING_PATTERN = r""""{3}[\s\S]*?"{3}|'{3}[\s\S]*?'{3}"""
COMMENT_PATTERN = r"\#.*+|//.*+"
IDENTIFIER_PATTERN = r"[A-Za-z_][\w.]*+"
# A call that only converts its argument, such as `np.array(` or `list(`.
CONVERSION_CALL_PATTERN = r"(?=[\w.]{0,40}(?i:array|list|tuple|tensor|matrix)\()[\w.]++"

IGNORED_TEXT_PATTERN = re.compile(rf"(?:[\s,;]++|{COMMENT_PATTERN}|/\*[\s\S]*?(?:\*/|\Z))*+")
ASSIGNMENT_PATTERN = re.compile(
    rf"""(?P<type>(?:[\w<>\[\]]++[ ]++){{0,4}}?)
    (?P<names>{IDENTIFIER_PATTERN}(?:,[ ]*+{IDENTIFIER_PATTERN}){{0,3}})
    (?P<index>(?:\[\w*+\])*+) [ ]*+ (?::[^=\n]{{1,60}}+)? =(?!=) \s*+ (?:new[ ]\w++(?:\[\])++[ ]*+)?
    """,
    re.VERBOSE,
)
LITERAL_PATTERN = re.compile(rf"""(?:{CONVERSION_CALL_PATTERN}\(\s*+)*+(?:[\[{{(]|"{{3}}|'{{3}})""")
INTEGER_PAIR_PATTERN = re.compile(r"(\d++), *+(\d++) *+(?=[\n;#]|\Z)")
STATEMENT_PATTERN = re.compile(rf"""(?:{MULTILINE_STRING_PATTERN}|{STRING_PATTERN}|[^\n;\#])++""")
TOKEN_PATTERN = re.compile(
    rf"""
      (?P<newline> [\n;] )
    | (?P<skip>  (?:[^\S\n]|,)++ | {COMMENT_PATTERN} | /\*.{{0,500}}?\*/ | {CONVERSION_CALL_PATTERN}
               | dtype\s*=\s*[\w.'"<|]++
               | \.(?:astype|strip|splitlines)\([\w.]*+\) | \.split\(["']\\n["']\) )
    | (?P<block> {MULTILINE_STRING_PATTERN} )
    | (?P<row>   [\[{{(] (?: [^\[\]{{}}()"'\#/]++ | {STRING_PATTERN} | {COMMENT_PATTERN} )*+
                 [\]}})] )
    | (?P<string>{STRING_PATTERN} )
    | (?P<open>  [\[{{(] )
    | (?P<close> [\]}})] )
    | (?P<other> [^\s\[\]{{}}()]++ )
    """,
    re.VERBOSE,
)
ITEM_PATTERN = re.compile(rf"""({STRING_PATTERN}|[^\s,"'\#/]++)|{COMMENT_PATTERN}""")
# The start of a list of lists, strings or numbers. No title or coordinate line matches it.
LIST_START_PATTERN = re.compile(
    rf"""(?:^|=)[ \t]*+(?:new[ ]\w++(?:\[\])++[ ]*+)?[\w.]*+(?:
        [\[{{(] (?:\s++|{COMMENT_PATTERN})*+ (?:[\[{{("']|[\w.]++\()
      | \[ \s*+ [-\d] [-\d.,\s]*+ \] (?=[\s,]*+(?:\[|\Z))
      | "{{3}} | '{{3}}
    )""",
    re.VERBOSE | re.MULTILINE,
)
# Assignments of lists that commonly accompany a maze.
NON_MAZE_VARIABLE_PATTERN = re.compile(
    r"(?i)\b\w{0,40}(path|solution|route|actions|moves|directions) *=.*"
)


@dataclass
class _ListLiteral:
    """The right-hand side of one assignment, or an unassigned list."""

    name: str
    offset: int
    rows: list[Any] = field(default_factory=list)
    depths: set[int] = field(default_factory=set)
    parse_error: tuple[int, str] | None = None
    """The offset and cause of a syntax error, which is raised only if the list is used."""

    @property
    def key(self) -> str:
        return self.name.rpartition(".")[2].lower()


def read_source_code(text: str, name: str) -> SymbolGrid | None:
    """Return the grid in `text`, or None if it has no list literal."""

    def make_error(offset: int, cause: str) -> InputError:
        line, column = text.count("\n", 0, offset) + 1, offset - text.rfind("\n", 0, offset)
        return InputError(f"{name}, line {line}, column {column}: {cause}.")

    if not LIST_START_PATTERN.search(NON_MAZE_VARIABLE_PATTERN.sub("", text[:20_000])):
        return None
    check_list_size(text, name)
    values, statements = _scan_source(text)
    positions = [value for value in values if value.key.split("_")[0] in POSITION_ALIASES]
    mazes = [value for value in values if value.key.split("_")[0] not in POSITION_ALIASES]
    mazes = [value for value in mazes if not NON_MAZE_VARIABLE_PATTERN.match(f"{value.key}=")]
    mazes = [value for value in mazes if any(key in value.key for key in GRID_KEYS)] or mazes
    if len(mazes) > 1:  # a size or a colour is a single row
        mazes = [
            value for value in mazes if value.parse_error or len(_get_rows(value)) > 1
        ] or mazes
    if len(mazes) != 1:
        raise InputError(f"{name} holds {len(mazes)} lists that could be the maze. Keep one.")
    maze = mazes[0]
    for value in (maze, *positions):
        if value.parse_error:
            raise make_error(*value.parse_error)
    if len(maze.depths) > 1:
        raise InputError(f"{name}: the rows differ in nesting depth. Check the brackets.")
    if mutation := _find_first_mutation(maze, statements):
        raise make_error(mutation.start(), "code is not run. Write this change into the list")
    for statement in statements:
        if not maze.name and not statement[0][0].isalpha() and statement[0][0] not in "\"'`":
            raise make_error(statement.start(), _format_token_error(statement[0]))
    skipped = [f"{value.name}=[" for value in values if value is not maze]
    skipped += [statement[0] for statement in statements if ASSIGNMENT_PATTERN.match(statement[0])]
    reject_assignments("\n".join(skipped), name)
    items = [(value.key, value.rows) for value in positions]
    return read_named_values([*items, ("maze", _get_rows(maze))], name)


def _scan_source(text: str) -> tuple[list[_ListLiteral], list[re.Match[str]]]:
    """Return the list literals and the other statements of `text`."""
    values: list[_ListLiteral] = []
    statements: list[re.Match[str]] = []
    offset, follows_list = 0, False
    while (ignored_text := IGNORED_TEXT_PATTERN.match(text, offset)) and (
        offset := ignored_text.end()
    ) < len(text):
        assignment = ASSIGNMENT_PATTERN.match(text, offset)
        if (
            assignment
            and assignment["index"]
            and any(value.name == assignment["names"] for value in values)
        ):
            assignment = None  # an element assignment, not a declaration
        if assignment and (pair := INTEGER_PAIR_PATTERN.match(text, assignment.end())):
            values.append(_ListLiteral(assignment["names"], offset, [list(pair.groups())]))
            offset = pair.end()
        elif assignment and LITERAL_PATTERN.match(text, assignment.end()):
            value = _ListLiteral(assignment["names"], offset)
            offset, follows_list = _scan_list(text, assignment.end(), value), True
            names = value.name.replace(",", " ").split()
            if len(names) > 1 and len(names) == len(value.rows):  # start, goal = (0, 0), (2, 2)
                values += [_ListLiteral(name, offset, [value.rows.pop(0)]) for name in names]
            else:
                values.append(value)
        elif text[offset] not in "\"'" and LITERAL_PATTERN.match(text, offset):
            if not follows_list:
                values.append(_ListLiteral("", offset))
            offset, follows_list = _scan_list(text, offset, values[-1]), True
        elif statement := STATEMENT_PATTERN.match(text, offset):
            statements.append(statement)
            offset, follows_list = statement.end(), False
    return [value for value in values if value.parse_error or any(value.rows)], statements


def _scan_list(text: str, offset: int, value: _ListLiteral) -> int:
    """Add rows to `value`, up to the end of the line on which its brackets close."""
    open_brackets: list[int] = []
    while token := TOKEN_PATTERN.match(text, offset):
        kind, offset = token.lastgroup, token.end()
        if kind == "newline" and not open_brackets:
            break
        if kind == "row":
            value.rows.append(_split_items(token[0][1:-1]))
            value.depths.add(len(open_brackets))
        elif kind in ("string", "block"):
            value.rows.append(token[0].strip(token[0][0]).removeprefix("\\"))
        elif kind == "open":
            open_brackets.append(token.start())
        elif kind == "close" and open_brackets:
            open_brackets.pop()
        elif kind not in ("skip", "newline"):
            value.parse_error = value.parse_error or (token.start(), _format_token_error(token[0]))
    if open_brackets and not value.parse_error:
        value.parse_error = (
            open_brackets[-1],
            "this bracket is never closed. Is the file truncated?",
        )
    return offset


def _format_token_error(text: str) -> str:
    return (
        f"cannot read {quote_value(text)} in a list of rows. "
        "Write every cell out, and check the brackets"
    )


def _find_first_mutation(
    maze: _ListLiteral, statements: list[re.Match[str]]
) -> re.Match[str] | None:
    """Return the first statement that modifies `maze` or an alias of it, or None."""
    names = {maze.name} if maze.name else set()
    for statement in statements:
        line = statement[0][:500].strip()
        if statement.start() < maze.offset:
            continue
        alias = re.fullmatch(
            rf"({IDENTIFIER_PATTERN}) *= *(?:{CONVERSION_CALL_PATTERN}\()?"
            rf"({IDENTIFIER_PATTERN})(?:,[\w .=]*)?\)?",
            line,
        )
        if alias and alias[2] in names:
            names.add(alias[1])
            continue
        mutation_pattern = (
            r"(?:\[.*\] *| *)[-+*/^|&]?=(?!=)|(?:\[.*\])?\.(?:append|insert|pop|reverse)\("
        )
        if names.intersection(re.findall(rf"(?:^|: *)([\w.]+?)(?:{mutation_pattern})", line)):
            return statement
    return None


def _get_rows(maze: _ListLiteral) -> Any:
    """Return the rows of `maze`, unwrapping a single multi-line string or list of strings."""
    if len(maze.rows) != 1:
        return maze.rows
    first_row = maze.rows[0]
    if isinstance(first_row, str):
        return first_row
    strings = [item[1:-1] for item in first_row]
    if first_row[0][0] in "\"'" and (maze.depths == {0} or any(len(text) > 1 for text in strings)):
        return strings
    return maze.rows


def _split_items(row: str) -> list[str]:
    if not any(character in row for character in "\"'#/"):
        return row.replace(",", " ").split()
    return list(map(sys.intern, filter(None, ITEM_PATTERN.findall(row))))
