"""Resolve the start and goals: from overrides, then markers and coordinates, then defaults."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qmaze.errors import InputError, quote_value
from qmaze.maze.cells import CellKind, CellType, Position
from qmaze.maze.model import Maze, get_cell_kinds
from qmaze.maze.readers.grid import SymbolGrid, find_first_true
from qmaze.utils.option_names import format_option

CellArray = NDArray[np.uint8]

# The border cells that the moves up, down, left and right can exit from.
BORDER_SLICES: tuple[Any, ...] = (np.s_[0, :], np.s_[-1, :], np.s_[:, 0], np.s_[:, -1])
# Key names for the start and the goal.
POSITION_ALIASES = dict.fromkeys(("start", "begin", "entrance", "entry"), "start") | dict.fromkeys(
    ("goal", "goals", "end", "exit", "finish", "target", "destination"), "goal"
)


def parse_position(text: str) -> Position:
    numbers = re.fullmatch(r"[\s(\[]*(\d{1,9})\s*[,\s]\s*(\d{1,9})[\s)\]]*", text[:100])
    if not numbers:
        raise InputError(
            f"{quote_value(text)} is not a cell. Write ROW,COL, counted from 0, as in 2,3."
        )
    return int(numbers[1]), int(numbers[2])


def override_start_goal(
    maze: Maze, name: str, start: Position | None = None, goal: Position | None = None
) -> Maze:
    """Return a validated copy of `maze` in which `start` and `goal` replace the existing ones."""
    previous_stages = tuple(
        override_start_goal(stage, name, start, goal) for stage in maze.previous_stages
    )
    cells = maze.kinds
    if goal is not None:
        goal = _validate_position(cells, goal, "goal", name, maze.unreachable_hint)
        cells = cells.copy()
        cells[cells == CellKind.GOAL] = CellKind.FREE
        cells[goal] = CellKind.GOAL
    start = maze.start if start is None else start
    start = _validate_position(cells, start, "start", name, maze.unreachable_hint)
    if cells[start] == CellKind.GOAL:
        raise InputError(
            f"{name}: the start {start[0]},{start[1]} is also a goal. "
            f"Move one of them with {format_option('start')} or {format_option('goal')}."
        )
    cells = apply_cell_kinds(maze.cells, maze.cell_types, cells)
    return replace(maze, cells=cells, start=start, previous_stages=previous_stages)


def apply_cell_kinds(cells: CellArray, types: Sequence[CellType], kinds: CellArray) -> CellArray:
    """Return `cells`, with the base cell type wherever `kinds` differs from the current kind."""
    original_kinds = get_cell_kinds(cells, types)
    return kinds if original_kinds is cells else np.where(kinds == original_kinds, cells, kinds)


def resolve_start_goal(
    grid: SymbolGrid,
    cells: CellArray,
    marked: NDArray[np.bool_],
    start: Position | None,
    goal: Position | None,
    hint: str,
    needs_goal: bool,
) -> Position:
    """Return the start, and write the goals to the kinds in `cells`. `marked` masks the starts."""
    is_marked = marked | (cells == CellKind.GOAL)
    declared = _get_declared_positions(grid, cells, start, goal, hint)
    if start is not None:
        start = _validate_position(cells, start, "start", grid.name, hint)
    else:
        start = _find_unique_start(grid, marked, declared.get("start", []))
    if goal is not None:
        cells[cells == CellKind.GOAL] = CellKind.FREE
        cells[_validate_position(cells, goal, "goal", grid.name, hint)] = CellKind.GOAL
    else:
        _add_goals(grid, cells, declared.get("goal", []))
    if start is not None and (not needs_goal or (cells == CellKind.GOAL).any()):
        return start

    free = cells == CellKind.FREE
    if start is not None:
        free[start] = False
    gaps = [
        gap[0]
        for gap in _find_border_gaps(grid, cells)
        if all(free[cell] and not is_marked[cell] for cell in gap)
    ]
    has_endpoint = start is not None or (cells == CellKind.GOAL).any()
    use_gaps = len(gaps) == 2 and not (is_marked.any() or declared)
    use_gaps |= len(gaps) == 1 and bool(has_endpoint)
    if start is None:
        start = _choose_default_position(grid, "start", free, gaps[0] if use_gaps else None)
        free[start] = False
    if needs_goal and not (cells == CellKind.GOAL).any():
        cells[_choose_default_position(grid, "goal", free, gaps[-1] if use_gaps else None)] = (
            CellKind.GOAL
        )
    return start


def _describe_invalid_position(cells: CellArray, position: Position) -> str:
    """Return why `position` cannot be a start or goal, or "" if it can."""
    rows, cols = cells.shape
    if not (0 <= position[0] < rows and 0 <= position[1] < cols):
        return f"is outside the maze, whose cells run from 0,0 to {rows - 1},{cols - 1}"
    kind = CellKind(int(cells[position]))
    return "" if kind in (CellKind.FREE, CellKind.GOAL, CellKind.PORTAL) else f"is a {kind.label}"


def _validate_position(
    cells: CellArray, position: Position, role: str, name: str, hint: str
) -> Position:
    is_pair = isinstance(position, tuple | list | np.ndarray) and len(position) == 2
    if not is_pair or not all(isinstance(number, int | np.integer) for number in position):
        raise InputError(f"{name}: the {role} {quote_value(position)} is not a (row, col) pair.")
    row, col = int(position[0]), int(position[1])
    if cause := _describe_invalid_position(cells, (row, col)):
        raise InputError(
            f"{name}: the {role} {row},{col} {cause}. Choose a free cell, as ROW,COL from 0, "
            f"with {format_option(role)}. {hint if cause == 'is a wall' else ''}".strip()
        )
    return row, col


def _get_declared_positions(
    grid: SymbolGrid, cells: CellArray, start: Position | None, goal: Position | None, hint: str
) -> dict[str, list[Position]]:
    """Return the file's start and goal coordinates, except those that are overridden."""
    overrides = {"start": start, "goal": goal}
    roles = [role for role in grid.positions if overrides[role] is None]
    declared = grid.positions
    if roles and not grid.positions_are_row_col:
        declared = _infer_coordinate_convention(grid, cells)
    elif roles:
        _reject_other_convention(grid, cells, roles, hint)
    return {
        role: [
            _validate_position(cells, position, role, grid.name, hint)
            for position in declared[role]
        ]
        for role in roles
    }


def _find_conventions(grid: SymbolGrid, cells: CellArray) -> dict[str, dict[str, list[Position]]]:
    """Return the file's positions under each coordinate convention that makes all valid."""
    conventions: dict[str, dict[str, list[Position]]] = {}
    for base in (0, 1):
        for swap in (False, True):
            positions = {
                role: [
                    (second - base, first - base) if swap else (first - base, second - base)
                    for first, second in pairs
                ]
                for role, pairs in grid.positions.items()
            }
            is_valid = not any(
                _describe_invalid_position(cells, pair)
                for pairs in positions.values()
                for pair in pairs
            )
            if is_valid and positions not in conventions.values():
                conventions[f"{'x,y' if swap else 'row,col'} from {base}"] = positions
    return conventions


def _format_position_options(positions: dict[str, list[Position]]) -> str:
    return " ".join(
        format_option(role, f"{row},{col}")
        for role, pairs in positions.items()
        for row, col in pairs
    )


def _suggest_position_options(conventions: dict[str, dict[str, list[Position]]]) -> str:
    if any(len(pairs) > 1 for positions in conventions.values() for pairs in positions.values()):
        return "Mark the cells in the grid instead."  # --goal takes one cell
    return " ".join(
        f"For {name}, use {_format_position_options(converted)}."
        for name, converted in conventions.items()
    )


def _reject_other_convention(
    grid: SymbolGrid, cells: CellArray, roles: list[str], hint: str
) -> None:
    """Reject coordinates that are invalid as row,col but valid under another convention.

    An overridden position also counts as evidence. `roles` are those without an override.
    """
    declared = grid.positions
    causes = [
        f"the {role} {row},{col} {cause}"
        for role, pairs in declared.items()
        for row, col in pairs
        if (cause := _describe_invalid_position(cells, (row, col)))
    ]
    conventions = _find_conventions(grid, cells) if causes else {}
    if any(
        positions[role] != declared[role] for positions in conventions.values() for role in roles
    ):
        subject = "both positions fit" if len(declared) > 1 else "it fits"
        raise InputError(
            f"{grid.name}: as row,col from 0, {causes[0]}, but {subject} as "
            f"{' or '.join(conventions)}. {_suggest_position_options(conventions)} "
            f"{hint if causes[0].endswith('is a wall') else ''}".strip()
        )


def _infer_coordinate_convention(grid: SymbolGrid, cells: CellArray) -> dict[str, list[Position]]:
    """Return the positions under the only valid convention: row,col or x,y, from 0 or 1."""
    conventions = _find_conventions(grid, cells)
    if len(conventions) != 1:
        cause = "could be row,col or x,y, from 0 or 1" if conventions else "are not free cells"
        hint = (
            _suggest_position_options(conventions)
            or f"Give {format_option('start')} and {format_option('goal')} as ROW,COL from 0."
        )
        raise InputError(f"{grid.name}: the coordinates beside the grid {cause}. {hint}")
    (positions,) = conventions.values()
    grid.notes.append(
        f"The coordinates beside the grid were read as {_format_position_options(positions)}."
    )
    return positions


def _find_unique_start(
    grid: SymbolGrid, marked: NDArray[np.bool_], declared: list[Position]
) -> Position | None:
    marked_starts = [divmod(int(index), marked.shape[1]) for index in np.flatnonzero(marked)[:2]]
    starts = list(dict.fromkeys(marked_starts + declared))
    if len(starts) > 1:
        raise InputError(
            f"{grid.name} has two starts, at {grid.format_location(starts[0])} and at "
            f"{grid.format_location(starts[1])}. Keep one, or choose with "
            f"{format_option('start', 'ROW,COL')}."
        )
    return starts[0] if starts else None


def _add_goals(grid: SymbolGrid, cells: CellArray, declared: list[Position]) -> None:
    marked = cells == CellKind.GOAL
    if declared and marked.any() and not any(marked[goal] for goal in declared):
        raise grid.make_error(
            find_first_true(marked),
            "a goal is marked here, but the file also puts it at "
            f"{declared[0][0]},{declared[0][1]}. Keep one, or choose with "
            f"{format_option('goal', 'ROW,COL')}.",
        )
    for goal in declared:
        cells[goal] = CellKind.GOAL


def _find_border_gaps(grid: SymbolGrid, cells: CellArray) -> list[list[Position]]:
    """Return the gaps in the outer wall in row-major order, or [] if there is no outer wall."""
    rows, cols = cells.shape
    if grid.thin_walls is not None:
        walls, is_gap = grid.thin_walls, np.zeros(cells.shape, bool)
        for action, side in enumerate(BORDER_SLICES):
            is_gap[side] |= ~walls[..., action][side]
        return [[divmod(int(index), cols)] for index in np.flatnonzero(is_gap)[:9]]
    if min(rows, cols) < 3:
        return []
    is_gap = cells != CellKind.WALL
    is_gap[1:-1, 1:-1] = False
    if is_gap.sum() > rows + cols - 2:
        return []
    gaps: list[list[Position]] = []
    for index in np.flatnonzero(is_gap):
        row, col = divmod(int(index), cols)
        adjacent_gaps = [gap for gap in gaps if gap[-1] in ((row - 1, col), (row, col - 1))]
        if adjacent_gaps:
            adjacent_gaps[0].append((row, col))
        elif len(gaps) > 8:
            return []
        else:
            gaps.append([(row, col)])
    # A gap of several cells that includes a corner is an open side, not an entrance.
    corners = {(row, col) for row in (0, rows - 1) for col in (0, cols - 1)}
    return [] if any(len(gap) > 1 and corners & set(gap) for gap in gaps) else gaps


def _choose_default_position(
    grid: SymbolGrid, role: str, free: NDArray[np.bool_], gap: Position | None
) -> Position:
    if not free.any():
        raise InputError(
            f"{grid.name} has no free cell left for the {role}. A maze needs at least two; "
            f"if walls and floor are swapped, say so with {format_option('legend')}."
        )
    if gap is not None:
        (row, col), reason = gap, "a gap in the border"
    elif role == "start":
        (row, col), reason = find_first_true(free), "the first free cell"
    else:
        reversed_row, reversed_col = find_first_true(free[::-1, ::-1])
        row, col, reason = (
            free.shape[0] - 1 - reversed_row,
            free.shape[1] - 1 - reversed_col,
            "the last free cell",
        )
    grid.notes.append(
        f"No {role} is marked: assuming {row},{col}, {reason} (see {format_option(role)})."
    )
    return row, col
