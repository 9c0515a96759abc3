"""Reference solvers and problem builders that share no code with qmaze."""

from collections import deque

import numpy as np

# (row, column) offsets of the actions up, down, left and right.
STEPS = ((-1, 0), (1, 0), (0, -1), (0, 1))
DIAMOND_PATH = [(0, 0), (1, 0), (2, 0), (2, 1), (2, 2), (3, 2), (3, 3), (3, 4), (4, 4)]


def make_maze_text(rows):
    """Return the maze text for `rows`, which are separated by slashes."""
    return rows.replace("/", "\n") + "\n"


def compute_distances(cells):
    """Return the distance from each free cell (0) to the nearest goal (2), by BFS."""
    cells = np.asarray(cells).tolist()
    distance_by_cell = dict.fromkeys(map(tuple, np.argwhere(np.equal(cells, 2)).tolist()), 0)
    queue = deque(distance_by_cell)
    while queue:
        row, col = position = queue.popleft()
        for row_offset, col_offset in STEPS:
            next_row, next_col = neighbor = row + row_offset, col + col_offset
            is_inside = 0 <= next_row < len(cells) and 0 <= next_col < len(cells[0])
            if is_inside and cells[next_row][next_col] == 0 and neighbor not in distance_by_cell:
                distance_by_cell[neighbor] = distance_by_cell[position] + 1
                queue.append(neighbor)
    return distance_by_cell


def is_shortest(maze, path):
    """Return whether each step of `path` reduces the goal distance by one, ending at zero."""
    distance_by_cell = compute_distances(maze.cells)
    path = [tuple(cell) for cell in path]
    is_contiguous = (abs(np.diff(path, axis=0)).sum(axis=1) == 1).all()
    return (
        is_contiguous
        and [distance_by_cell.get(cell) for cell in path] == list(range(len(path)))[::-1]
    )


def compute_q_star(
    cells, gamma, step=-1.0, goal=100.0, pit=0.0, cliff=-100.0, bump=None, start=(0, 0)
):
    """Return Q* of a deterministic maze, by value iteration over a dict.

    `step`, `goal`, `pit`, `cliff` and `bump` (wall collision) are rewards.
    """
    rows, cols = np.shape(cells)
    free_cells = [(r, c) for r in range(rows) for c in range(cols) if cells[r][c] == 0]

    def get_transition(cell, move):
        r, c = cell[0] + move[0], cell[1] + move[1]
        kind = cells[r][c] if 0 <= r < rows and 0 <= c < cols else 1
        reward = (step, step if bump is None else bump, goal, pit, cliff)[kind]
        return reward, ((r, c), cell, None, None, start)[kind]

    transitions = {cell: [get_transition(cell, move) for move in STEPS] for cell in free_cells}
    values = dict.fromkeys([*free_cells, None], 0.0)
    for _ in range(3000):
        action_values = {
            cell: [reward + gamma * values[next_state] for reward, next_state in transitions[cell]]
            for cell in free_cells
        }
        new_values = values | {cell: max(row) for cell, row in action_values.items()}
        if new_values == values:
            break
        values = new_values
    q = np.zeros((rows * cols, 4))
    for (r, c), row in action_values.items():
        q[r * cols + c] = row
    return q


def make_mdp_text(transitions, start="s0", terminal=(), gamma=None):
    """Return the YAML of an MDP with (from, action, to, reward, probability) `transitions`."""
    lines = [f"start: {start}", f"terminal: [{', '.join(terminal)}]", "transitions:"]
    lines += [
        f"  - {{from: {state}, action: {action}, to: {next_state}, "
        f"reward: {reward}, probability: {probability}}}"
        for state, action, next_state, reward, probability in transitions
    ]
    return "\n".join([f"gamma: {gamma}"] * (gamma is not None) + lines) + "\n"
