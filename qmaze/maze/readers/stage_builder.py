"""Build one stage (layout) of a maze: resolve a grid's symbols, start and goals."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from qmaze import limits
from qmaze.errors import InputError
from qmaze.maze.cells import BASE_CELL_TYPES, CellKind, CellType, Position
from qmaze.maze.model import Maze, get_cell_kinds
from qmaze.maze.readers.grid import SymbolGrid
from qmaze.maze.readers.inversion import check_wall_inversion
from qmaze.maze.readers.legend import (
    LEGEND_KINDS,
    Legend,
    format_legend_option,
    format_symbol,
    get_kind_name,
    parse_cell_type,
)
from qmaze.maze.readers.start_goal import apply_cell_kinds, resolve_start_goal
from qmaze.maze.readers.symbols import classify_symbols

# Above this symbol count, a maze's description omits the symbol meanings.
MAX_LISTED_SYMBOLS = 12

CellTypeResolver = Callable[[str, str], CellType]
"""Maps a symbol and its meaning to a cell type."""


def resolve_default_cell_type(symbol: str, meaning: str) -> CellType:
    return attach_symbol(parse_cell_type(meaning), symbol)


def attach_symbol(cell_type: CellType, symbol: str) -> CellType:
    """Return `cell_type` with `symbol`. Base types are shared, so they have no symbol."""
    return cell_type if cell_type in BASE_CELL_TYPES else cell_type._replace(symbol=symbol)


def build_stage(
    grid: SymbolGrid,
    start: Position | None,
    goal: Position | None,
    legend: Legend,
    resolve_cell_type: CellTypeResolver = resolve_default_cell_type,
    previous_stage: Maze | None = None,
) -> Maze:
    """Build a Maze from `grid`. An unmarked start or goal is inherited from `previous_stage`."""
    meanings = classify_symbols(
        grid, legend, has_explicit_goal=goal is not None or "goal" in grid.positions
    )
    symbol_types = {
        symbol: resolve_cell_type(symbol, meaning) for symbol, meaning in meanings.items()
    }
    types = list(
        dict.fromkeys(
            [
                *(previous_stage.cell_types if previous_stage else BASE_CELL_TYPES),
                *symbol_types.values(),
            ]
        )
    )
    check_cell_type_count(types, grid.name)
    codes = [
        types.index(symbol_types.get(symbol, BASE_CELL_TYPES[CellKind.FREE]))
        for symbol in grid.symbols
    ]
    cells = np.array(codes, np.uint8)[grid.codes]
    starts = np.array(
        [get_kind_name(meanings.get(symbol, "")) == "start" for symbol in grid.symbols]
    )[grid.codes]

    kinds = get_cell_kinds(cells, types)
    if previous_stage and not starts.any():
        start = start or previous_stage.start
    inherited_goals = (
        previous_stage.find_cells([CellKind.GOAL])
        if previous_stage and CellKind.GOAL not in kinds
        else []
    )
    if inherited_goals:
        grid.positions["goal"] = inherited_goals
    hint = check_wall_inversion(grid, legend, starts | (kinds == CellKind.GOAL))
    resolved_start = resolve_start_goal(grid, kinds, starts, start, goal, hint, needs_goal(types))
    description = describe_format(grid, meanings, symbol_types)
    cells = apply_cell_kinds(cells, types, kinds)
    if previous_stage:
        for position in inherited_goals:  # keeps the goal's reward
            cells[position] = previous_stage.cells[position]
    return Maze(
        cells, resolved_start, grid.thin_walls, description, tuple(grid.notes), hint, tuple(types)
    )


def needs_goal(types: list[CellType]) -> bool:
    """Return False if food or a positive cell reward already defines an objective."""
    return not any(
        cell_type.kind == CellKind.FOOD or (cell_type.reward or 0) > 0 for cell_type in types
    )


def describe_format(grid: SymbolGrid, meanings: Legend, symbol_types: dict[str, CellType]) -> str:
    order = [*LEGEND_KINDS, *(kind.label for kind in CellKind)]
    symbols = sorted(
        filter(None, meanings), key=lambda symbol: order.index(get_kind_name(meanings[symbol]))
    )
    if len(symbols) > MAX_LISTED_SYMBOLS:
        return f"{grid.format_name} ({len(symbols)} symbols)"
    descriptions = {
        symbol: meanings[symbol] if "start" in meanings[symbol] else symbol_types[symbol].describe()
        for symbol in symbols
    }
    entries = (f"{format_symbol(symbol)} {descriptions[symbol]}" for symbol in symbols)
    return f"{grid.format_name} ({', '.join(entries)})"


def check_pickup_count(maze: Maze, name: str, symbol_locations: Mapping[str, str]) -> None:
    """Enforce the state limit. `symbol_locations` are the legend entries' lines in a world file."""
    max_pickups = max(0, (limits.MAX_PICKUP_STATES // maze.cells.size).bit_length() - 1)
    if maze.cell_types == BASE_CELL_TYPES:
        return
    codes = maze.cells[
        np.array([cell_type.traits.is_pickup for cell_type in maze.cell_types])[maze.cells]
    ]
    if len(codes) <= max_pickups:
        return
    first_excess_type = maze.cell_types[codes[max_pickups]]
    location = symbol_locations.get(first_excess_type.symbol, name)
    hint = "Use fewer, or a smaller maze"
    if first_excess_type.kind == CellKind.FOOD:
        legend = format_legend_option({first_excess_type.symbol: "goal"})
        hint += f"; to stop at the nearest food, use {legend}"
    raise InputError(
        f"{location}: the maze has {len(codes):,} keys, coins or food cells. Each doubles "
        f"its states, and the limit of {limits.MAX_PICKUP_STATES:,} allows {max_pickups}. {hint}."
    )


def check_cell_type_count(types: Sequence[CellType], name: str) -> None:
    if len(types) > 256:
        raise InputError(
            f"{name} has more than {limits.MAX_MAZE_SYMBOLS} types of cell. Use fewer."
        )
