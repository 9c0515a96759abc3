"""Read a JSON or YAML maze: the keys `maze`, `start` and `goal`, and those of a world file."""

import json
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from typing import Any

import numpy as np

from qmaze import limits
from qmaze.config.schema import SETTINGS, TASK_SETTINGS, normalize_setting_name
from qmaze.config.synonyms import SETTING_SYNONYMS
from qmaze.errors import InputError, quote_value
from qmaze.maze.cells import Position
from qmaze.maze.readers import world_spec
from qmaze.maze.readers.arrays import read_array
from qmaze.maze.readers.grid import SymbolGrid, check_row_count, make_size_error
from qmaze.maze.readers.start_goal import POSITION_ALIASES
from qmaze.maze.readers.world_spec import WORLD_KEYS, WorldSpec
from qmaze.utils.documents import parse_document, parse_yaml
from qmaze.utils.unknown_keys import refuse_unknown_keys

GRID_KEYS = ("maze", "grid", "map", "layout", "board", "cells", "desc")
METADATA_KEYS = frozenset({
    "$schema", "author", "comment", "comments", "created", "date", "desc", "description",
    "difficulty", "generator", "id", "license", "name", "note", "notes", "seed", "solution",
    "source", "tags", "title", "version",
})  # fmt: skip
SIZE_AXES = {"height": 0, "rows": 0, "width": 1, "cols": 1, "columns": 1}


def read_json_yaml(text: str, name: str) -> SymbolGrid | WorldSpec | None:
    """Parse `text`. Return None if it has no key of `GRID_KEYS`, as for a title with a colon."""
    if not re.search(rf"(?i)\b({'|'.join(GRID_KEYS)})[\"']? *:", text[:100_000]):
        if text.lstrip().startswith("{"):
            raise _make_missing_maze_error(name)
        return None
    check_list_size(text, name)
    text = re.sub(r"(?m)^[ \t]*(```|//).*", "", text) if "```" in text or "//" in text else text
    try:
        document = json.loads(text, object_pairs_hook=_build_unique_dict)
    except ValueError, RecursionError:
        # The YAML parser accepts trailing commas and comments, and has clearer errors.
        document = parse_document(re.sub(r"\A\s*\w+\s*=\s*(?=\{)", "", text), name)
    if not isinstance(document, dict):
        raise _make_missing_maze_error(name)
    for key, value in document.items():
        is_folded = (
            isinstance(value, str) and "\n" not in value.strip() and value.strip() not in text
        )
        if is_folded and key.lower() in GRID_KEYS:
            raise InputError(
                f"{name}: YAML joins these rows into one. Write `{key}: |` above them."
            )
    try:
        return read_mapping(document, name, text)
    except InputError:
        is_world = document.keys() & world_spec.WORLD_KEYS
        if hasattr(document, "lines") or not is_world or len(text) > limits.MAX_YAML_BYTES:
            raise
        # Only the YAML parser records line numbers for the error message.
        return read_mapping(parse_yaml(text, name), name, text)


def read_mapping(document: Mapping[Any, Any], name: str, text: str = "") -> SymbolGrid | WorldSpec:
    """Read a parsed file or an equivalent dict. `text` is the source, for error locations."""
    keys = {str(key).lower(): key for key in document}
    setting_keys = [key for key in document if normalize_setting_name(str(key)) in TASK_SETTINGS]
    world_keys = {key: keys[key] for key in world_spec.WORLD_KEYS if key in keys}
    world_items_keys = {*setting_keys, *world_keys.values()}
    grid_items = [
        (str(key), value) for key, value in document.items() if key not in world_items_keys
    ]
    grid = read_named_values(grid_items, name, getattr(document, "lines", {}))
    attach_row_locator(grid, document, next(keys[key] for key in keys if key in GRID_KEYS), text)
    if not world_items_keys:
        return grid
    world = WorldSpec(grid)
    for key, document_key in world_keys.items():
        value, location = (
            document[document_key],
            world_spec.format_key_location(document, document_key, name),
        )
        if value is None or (isinstance(value, str) and value in ("", "null")):
            continue
        if key == "legend":
            world.legend_entries = world_spec.parse_legend_entries(value, name, location)
        elif key == "wind":
            world.wind = world_spec.parse_wind(value, grid.codes.shape[1], location)
        elif key == "settings":
            world.settings = world_spec.parse_world_settings(value, name, location)
        else:
            for step, change in zip(
                world_spec.parse_change_steps(value, name, location), value, strict=True
            ):
                changed_grid = read_named_values([("maze", change["maze"])], name)
                attach_row_locator(changed_grid, change, "maze", text)
                world.changes.append(
                    world_spec.LayoutChange(
                        step, changed_grid, world_spec.format_key_location(change, "maze", name)
                    )
                )
    world_spec.add_top_level_settings(world.settings, document, setting_keys, name)
    return world


def attach_row_locator(grid: SymbolGrid, mapping: Mapping[Any, Any], key: Any, text: str) -> None:
    """Set `grid.locator` if the rows are a YAML block scalar, as under `maze: |`."""
    line, rows = getattr(mapping, "lines", {}).get(key), mapping[key]
    if line and isinstance(rows, str):
        first_row, next_line = (
            rows.split("\n")[0],
            "".join(text.split("\n", line + 1)[line : line + 1]),
        )
        if len(first_row) == grid.codes.shape[1] and (indent := next_line.find(first_row)) > 0:
            grid.locator = lambda row, col: (line + 1 + row, indent + 1 + col)


def check_list_size(text: str, name: str) -> None:
    """Reject an oversized list from its bracket and comma counts, before parsing it."""
    rows = text.count("[") + text.count("{") + text.count("(")
    check_row_count(max(rows, text.count("\\n")), name)
    if (commas := text.count(",")) > limits.MAX_MAZE_CELLS + rows + 1000:
        raise make_size_error(name, f"about {commas:,} cells")


def read_named_values(
    items: Sequence[tuple[str, Any]], name: str, lines: Mapping[str, int] | None = None
) -> SymbolGrid:
    """Return the grid among the (name, value) `items`, with any declared start and goals."""
    values = [(key.lower(), value) for key, value in items]
    grids = [(key, value) for key, value in values if key in GRID_KEYS]
    if len(grids) > 1:
        grids = [(key, value) for key, value in grids if not isinstance(value, str)] or grids
    if len(grids) > 1:
        raise InputError(f"{name} has both {grids[0][0]} and {grids[1][0]}. Keep one maze.")
    if not grids or not isinstance(rows := grids[0][1], list | tuple | str | np.ndarray):
        raise _make_missing_maze_error(name)
    if isinstance(rows, str):
        check_row_count(rows.count("\n"), name)
        rows = re.sub(r"\A\s*\n", "", rows.rstrip()).split("\n")
    grid = read_array(rows, name)
    unused = {}
    for key, value in items:
        role = POSITION_ALIASES.get(
            re.sub(r"[-_ ]?(pos|position|cell|point|state|node)$", "", key.lower())
        )
        if role and str(value) not in ("None", "", "null"):
            grid.positions.setdefault(role, []).extend(_parse_positions(value, key, name))
        elif not role and key.lower() != grids[0][0]:
            unused[key] = value
    reject_unused_keys(unused, grid.codes.shape, name, lines or {})
    return grid


def _parse_positions(value: Any, key: str, name: str) -> list[Position]:
    """Parse one or more positions: [row, col], "row,col", {row, col} or {x, y}."""
    is_list = isinstance(value, list | tuple) and value
    has_multiple_positions = is_list and all(
        isinstance(cell, list | tuple | dict) for cell in value
    )
    positions = []
    for cell in value if has_multiple_positions else [value]:
        if isinstance(cell, dict):
            axes = {axis.lower(): number for axis, number in cell.items()}
            row, col = ("row", "r", "y"), ("col", "column", "c", "x")
            cell = [axes[axis] for axis in row + col if axis in axes]
        number = r"[\s'\"(\[]*(\d{1,9})(?:\.0)?[\s'\")\]]*"
        if not (pair := re.fullmatch(f"{number}[, ]{number}", str(cell)[:100])):
            raise InputError(
                f"{name}: {key} is {quote_value(value)}. Write [row, col], counted from 0."
            )
        positions.append((int(pair[1]), int(pair[2])))
    return positions


def _build_unique_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(mapping := dict(pairs)) < len(pairs):
        raise ValueError("a key is repeated")
    return mapping


def _make_missing_maze_error(name: str) -> InputError:
    return InputError(f"{name} holds no maze. Put its rows in a list under the key `maze`.")


def reject_unused_keys(
    unused: Mapping[str, Any], shape: tuple[int, ...], name: str, lines: Mapping[str, int]
) -> None:
    """Reject the keys of `unused`, except metadata and a size that equals `shape`."""
    hints = {}
    for key, value in unused.items():
        normalized_key = normalize_setting_name(key)
        if normalized_key in SIZE_AXES or normalized_key in ("size", "shape"):
            if not matches_shape(normalized_key, value, shape):
                hints[key] = f"It differs from the grid's size, {shape[0]}x{shape[1]}."
        elif normalized_key not in METADATA_KEYS:
            hints[key] = suggest_key(normalized_key)
    refuse_unknown_keys(hints, name, lines)


def matches_shape(normalized_key: str, value: Any, shape: tuple[int, ...]) -> bool:
    if normalized_key in SIZE_AXES:
        return str(value) == str(shape[SIZE_AXES[normalized_key]])
    dimensions = value if isinstance(value, list | tuple) else str(value).split("x")
    return {str(dimension).strip() for dimension in dimensions} == set(map(str, shape))


def suggest_key(normalized_key: str) -> str:
    if SETTING_SYNONYMS.get(normalized_key) in TASK_SETTINGS:
        return f"The equivalent setting is {SETTING_SYNONYMS[normalized_key]}."
    if normalized_key in SETTINGS:
        return "It is a training setting, so it goes in a config or a flag."
    if normalized_key in ("reward", "rewards"):
        return "Rewards are set by step_reward, goal_reward and pit_reward."
    close_matches = get_close_matches(
        normalized_key[:30], (*WORLD_KEYS, *TASK_SETTINGS, "start", "goal"), 1, 0.7
    )
    return f"Did you mean {close_matches[0]}?" if close_matches else ""
