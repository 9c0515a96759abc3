"""Build a Maze from a file's content or an array.

The reader of each format returns a `SymbolGrid`, or a `WorldSpec` that contains one.
`stage_builder` then resolves the symbols, the start and the goals for all formats.
"""

import re
from collections.abc import Mapping

from qmaze.errors import InputError
from qmaze.maze.cells import Position
from qmaze.maze.model import Maze
from qmaze.maze.readers.grid import SymbolGrid, check_row_count
from qmaze.maze.readers.headers import TextLines, strip_headers
from qmaze.maze.readers.inversion import reject_declared_inversion
from qmaze.maze.readers.legend import Legend, expand_number_wildcard, parse_legend
from qmaze.maze.readers.stage_builder import build_stage, check_pickup_count
from qmaze.maze.readers.start_goal import override_start_goal
from qmaze.maze.readers.text import read_text_grid
from qmaze.utils.file_formats import SIGNATURE_BYTES, FileFormat, detect_file_format
from qmaze.utils.files import decode_text, preview_text
lazy from qmaze.maze.readers.arrays import read_array, read_npy
lazy from qmaze.maze.readers.image import read_image
lazy from qmaze.maze.readers.json_yaml import read_json_yaml, read_mapping
lazy from qmaze.maze.readers.movingai import read_movingai_map
lazy from qmaze.maze.readers.pyamaze import read_pyamaze
lazy from qmaze.maze.readers.source_code import read_source_code
lazy from qmaze.maze.readers.thin_walls import read_thin_wall_maze
lazy from qmaze.maze.readers.world_builder import build_world
lazy from qmaze.maze.readers.world_spec import WorldSpec

UNSUPPORTED_FORMATS = {
    FileFormat.ZIP: "a workbook or archive. Save the maze as CSV or .npy",
    FileFormat.LEGACY_WORKBOOK: "a workbook. Save the maze as CSV or .npy",
    FileFormat.PICKLE: "a pickle of Python objects. Save an array of numbers as .npy",
    FileFormat.VECTOR_IMAGE: "a vector drawing. Export it as PNG",
}
CHARACTER_REPLACEMENTS = {"\r\n": "\n", "\r": "\n", "\xa0": " ", "\u2212": "-"}
# A brace and then a key, or a key and then the start of a list, a string or a block.
MAPPING_PATTERN = re.compile(
    r"""^ *(\w+ *= *)?\{(\s|//.*\n)*["'\w][^:\n]*:"""
    r"""|^ *["']?\w+["']? *:( *[\[|>"'{]|(\s|#.*\n)*(- |\[))"""
    r"|^(legend|settings|wind|changes) *:",
    re.MULTILINE,
)
LIST_ASSIGNMENT_PATTERN = re.compile(
    r"^[ \t]*+[\w.]++(:.{1,60})? *= *[\w.]*\(?\[\s*[\[\"']", re.MULTILINE
)
PYAMAZE_HEADER_PATTERN = re.compile(r"(?im)^(?=.*\bcell\b)(?>.*?[,;\t][ \"']*[EWNS]\b){3}")
INVISIBLE_CHARACTERS = "\ufeff\u200b\ufe0f\x1a"


def read_maze(
    content: bytes | str,
    name: str,
    *,
    start: Position | None = None,
    goal: Position | None = None,
    legend: str | None = None,
) -> Maze:
    """Read a maze file of any supported format.

    Args:
        content: The file's content.
        name: The file's name in messages.
        start: Overrides the file's start.
        goal: Overrides the file's goals.
        legend: Symbol meanings, such as "0=wall,1=free".
    """
    meanings = parse_legend(legend)
    if isinstance(content, str):
        source = _parse_text(content, name, meanings)
    else:
        source = _parse_bytes(content, name, meanings)
    if isinstance(source, SymbolGrid):
        reject_declared_inversion(content, source, meanings)
    elif not source.legend_entries.keys() & {"0", "1"}:
        reject_declared_inversion(content, source.grid, meanings)
    return build_maze(source, start, goal, meanings)


def read_maze_array(
    array: object,
    name: str,
    *,
    start: Position | None = None,
    goal: Position | None = None,
    legend: str | None = None,
) -> Maze:
    """Read an array, nested lists, row strings or a world dict. See `read_maze` for arguments."""
    source = read_mapping(array, name) if isinstance(array, Mapping) else read_array(array, name)
    return build_maze(source, start, goal, parse_legend(legend))


def build_maze(
    source: SymbolGrid | WorldSpec, start: Position | None, goal: Position | None, legend: Legend
) -> Maze:
    if not isinstance(source, SymbolGrid):
        return build_world(source, start, goal, legend)
    legend = expand_number_wildcard(legend, source.symbol_counts, source.name)
    maze = build_stage(source, start, goal, legend)
    check_pickup_count(maze, source.name, {})
    return override_start_goal(maze, source.name)


def _parse_bytes(content: bytes, name: str, legend: Legend) -> SymbolGrid | WorldSpec:
    file_format = detect_file_format(content)
    if file_format is FileFormat.NPY:
        return read_npy(content, name)
    if file_format in UNSUPPORTED_FORMATS:
        raise InputError(f"{name} is {UNSUPPORTED_FORMATS[file_format]}.")
    if file_format is FileFormat.BINARY and (grid := read_image(content, name, legend)):
        return grid
    # `_parse_text` reports binary data as such, rather than as an encoding error.
    prefix = preview_text(content[:SIGNATURE_BYTES])
    return _parse_text(prefix if "\0" in prefix else decode_text(content, name), name, legend)


def _parse_text(text: str, name: str, legend: Legend) -> SymbolGrid | WorldSpec:
    if "\0" in text:
        raise InputError(f"{name} is not text, an image or a .npy file. Save a text maze as UTF-8.")
    for old, new in (CHARACTER_REPLACEMENTS | dict.fromkeys(INVISIBLE_CHARACTERS, "")).items():
        text = text.replace(old, new)
    prefix = text[:5000].lstrip()

    may_be_mapping = MAPPING_PATTERN.search(prefix) and not LIST_ASSIGNMENT_PATTERN.search(prefix)
    if may_be_mapping and (source := read_json_yaml(text, name)):
        return source
    if re.search(r"""[\[{(]|"{3}|'{3}""", prefix) and (grid := read_source_code(text, name)):
        return grid

    check_row_count(text.count("\n"), name)
    lines = text.split("\n")
    text_lines = TextLines(name, lines, range(1, len(lines) + 1))
    if re.search(r"^(height|width)\s+\d+\s+map\s*$", prefix, re.M | re.I):
        return read_movingai_map(text_lines)
    if header := PYAMAZE_HEADER_PATTERN.search(text[:5000]):
        return read_pyamaze(text_lines, text.count("\n", 0, header.start()))
    strip_headers(text_lines, legend)
    if re.search("[-+|\u2500-\u257f]", prefix) and (
        grid := read_thin_wall_maze(text_lines, legend)
    ):
        return grid
    return read_text_grid(text_lines)
