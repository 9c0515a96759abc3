"""Render a maze as plain text, for `env.render()`."""

from qmaze.maze.cells import Position
from qmaze.maze.model import Maze


def render_maze(maze: Maze, agent: Position | None) -> str:
    """Return `maze` as text, with @ at `agent`. A maze with thin walls is drawn with +--+."""
    symbols = [cell_type.ascii_symbol for cell_type in maze.cell_types]
    rows = [[symbols[code] for code in row] for row in maze.cells.tolist()]
    rows[maze.start[0]][maze.start[1]] = "S"
    if agent:
        rows[agent[0]][agent[1]] = "@"
    if maze.thin_walls is None:
        return "".join("".join(row) + "\n" for row in rows)

    def format_wall_line(walls: list[bool]) -> str:
        return "".join("+--" if has_wall else "+  " for has_wall in walls) + "+\n"

    up, down, left, right = maze.thin_walls.transpose(2, 0, 1).tolist()
    lines = []
    for row_index, row in enumerate(rows):
        separators = [
            "|" if has_wall else " " for has_wall in (*left[row_index], right[row_index][-1])
        ]
        cells = ["  " if symbol == "." else f"{symbol} " for symbol in row]
        line = "".join(
            separator + cell for separator, cell in zip(separators, [*cells, "\n"], strict=True)
        )
        lines += [format_wall_line(up[row_index]), line]
    return "".join(lines) + format_wall_line(down[-1])
