"""Build a Maze from a `WorldSpec`, and validate its portals, keys and stages."""

from dataclasses import replace

from qmaze.errors import InputError, quote_value
from qmaze.maze.cells import BASE_CELL_TYPES, CellKind, CellType, Position
from qmaze.maze.model import Maze
from qmaze.maze.readers.grid import SymbolGrid
from qmaze.maze.readers.legend import (
    Legend,
    expand_number_wildcard,
    format_symbol,
    parse_cell_type,
    parse_symbol,
)
from qmaze.maze.readers.stage_builder import attach_symbol, build_stage, check_pickup_count
from qmaze.maze.readers.start_goal import override_start_goal
from qmaze.maze.readers.world_spec import LayoutChange, LegendEntry, WorldSpec, parse_bounded_int

LegendEntries = dict[str, LegendEntry]


def build_world(
    world: WorldSpec, start: Position | None, goal: Position | None, legend_overrides: Legend
) -> Maze:
    """Build every stage of `world`. `legend_overrides` takes precedence over its legend."""
    entries = world.legend_entries
    targets = set(map(get_portal_target_symbol, entries.values()))

    def build_world_stage(grid: SymbolGrid, previous_stage: Maze | None) -> Maze:
        def resolve_cell_type(symbol: str, meaning: str) -> CellType:
            entry = entries.get(symbol) if symbol not in legend_overrides else None
            cell_type = resolve_portal_target(entry, grid) if entry else parse_cell_type(meaning)
            if symbol in targets and cell_type == BASE_CELL_TYPES[CellKind.FREE]:
                return cell_type._replace(symbol=symbol)  # so that a portal's target can be drawn
            return attach_symbol(cell_type, symbol)

        legend = merge_legends(grid, legend_overrides, entries)
        stage = build_stage(grid, start, goal, legend, resolve_cell_type, previous_stage)
        check_pickup_count(
            stage, grid.name, {key: legend_entry.location for key, legend_entry in entries.items()}
        )
        check_portal_targets(stage, entries)
        return override_start_goal(stage, grid.name)

    stages = [build_world_stage(world.grid, None)]
    for change in world.changes:
        check_same_size(change, stages[0])
        stage = build_world_stage(change.grid, stages[-1])
        check_same_pickups(change, stage, stages[0])
        stages.append(replace(stage, start_step=change.step))
    check_door_keys(stages[-1], entries)
    # Each stage only appends cell types, so the last stage's types are valid for all.
    *previous_stages, last_stage = (
        replace(stage, cell_types=stages[-1].cell_types, wind=world.wind, settings=world.settings)
        for stage in stages
    )
    notes = tuple(dict.fromkeys(note for stage in stages for note in stage.notes))
    return replace(last_stage, previous_stages=tuple(previous_stages), notes=notes)


def merge_legends(
    grid: SymbolGrid, legend_overrides: Legend, entries: dict[str, LegendEntry]
) -> Legend:
    """Return the legend of `grid`. A portal target is free, unless its symbol is S or G."""
    targets = (get_portal_target_symbol(entry) for entry in entries.values())
    legend = {symbol: "free" for symbol in targets if symbol and symbol not in "SG"}
    legend |= {symbol: entry.meaning for symbol, entry in entries.items()}
    legend = expand_number_wildcard(legend | legend_overrides, grid.symbol_counts, grid.name)
    relevant_symbols = {
        *grid.symbol_counts,
        *legend_overrides,
        *(symbol for symbol in entries if symbol.swapcase() in grid.symbol_counts.keys() - legend),
    }
    return {symbol: meaning for symbol, meaning in legend.items() if symbol in relevant_symbols}


def get_portal_target_symbol(entry: LegendEntry) -> str | None:
    return (
        None
        if entry.portal_target is None or isinstance(entry.portal_target, list | tuple)
        else parse_symbol(entry.portal_target)
    )


def resolve_portal_target(entry: LegendEntry, grid: SymbolGrid) -> CellType:
    """Return the cell type of `entry`, with any portal target resolved to a position in `grid`."""
    if entry.portal_target is None:
        return entry.cell_type
    if symbol := get_portal_target_symbol(entry):
        if (count := grid.symbol_counts.get(symbol, 0)) != 1:
            raise InputError(
                f"{entry.location}: the portal leads to {quote_value(symbol)}, which the maze "
                f"holds {count} times. Mark exactly one cell with it, or write to: [row, col]."
            )
        return entry.cell_type._replace(portal_target=grid.find_first(symbol))
    rows, cols = grid.codes.shape
    pair = entry.portal_target if len(entry.portal_target) == 2 else (None, None)
    row, col = parse_bounded_int(pair[0], 0, rows - 1), parse_bounded_int(pair[1], 0, cols - 1)
    if row is None or col is None:
        raise InputError(
            f"{entry.location}: the portal leads to no cell of the maze. Write to: [row, col], "
            f"from [0, 0] to [{rows - 1}, {cols - 1}]."
        )
    return entry.cell_type._replace(portal_target=(row, col))


def check_portal_targets(maze: Maze, entries: LegendEntries) -> None:
    for code, portal in enumerate(maze.cell_types):
        if portal.portal_target and code in maze.cells:
            target_kind = maze.get_cell_type(portal.portal_target).kind
            if target_kind in (CellKind.WALL, CellKind.CLIFF, CellKind.DOOR):
                row, col = portal.portal_target
                raise InputError(
                    f"{entries[portal.symbol].location}: the portal leads to {row},{col}, "
                    f"which is a {target_kind.label}. Choose a free cell."
                )


def check_door_keys(maze: Maze, entries: LegendEntries) -> None:
    keys = sorted(
        {cell_type.key_name for cell_type in maze.cell_types if cell_type.kind == CellKind.KEY}
    )
    for door in maze.cell_types:
        if door.kind == CellKind.DOOR and door.key_name not in keys:
            key_list = f" (its keys are {', '.join(map(quote_value, keys))})" if keys else ""
            raise InputError(
                f"{entries[door.symbol].location}: the maze has no key "
                f"{quote_value(door.key_name)} for this door{key_list}. Put one in the grid, with "
                f"a symbol such as k: {{key: {format_symbol(door.key_name)}}}."
            )


def check_same_size(change: LayoutChange, first_stage: Maze) -> None:
    rows, cols = change.grid.codes.shape
    if (rows, cols) != first_stage.cells.shape:
        raise InputError(
            f"{change.location}: this grid is {rows}x{cols}, but the first is "
            f"{first_stage.rows}x{first_stage.cols}. Make them the same size."
        )


def check_same_pickups(change: LayoutChange, stage: Maze, first_stage: Maze) -> None:
    if stage.pickups != first_stage.pickups:
        raise InputError(
            f"{change.location}: this grid has its keys, coins or food in other cells than the "
            "first. They define the state indices, so keep them in the same cells."
        )
