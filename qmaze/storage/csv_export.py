"""Write a run's path and episodes as CSV."""

import csv
import io
from collections.abc import Callable, Iterable
from itertools import chain, count, islice
from typing import Any, BinaryIO

import numpy as np

from qmaze.config.schema import has_run_length
from qmaze.envs.base import OUTCOMES
from qmaze.training.episode_loop import EpisodeLog
from qmaze.training.run import Run

MAZE_PATH_HEADER, MDP_PATH_HEADER = "step,row,col,action", "step,state,action"
PATH_HEADERS = MAZE_PATH_HEADER, MDP_PATH_HEADER
EPISODES_HEADER = "episode,reward,steps,epsilon,outcome"
CHUNK_ROWS = 50_000
MAX_EPISODE_ROWS = 200_000


def escape_formula(value: Any) -> Any:
    """Prefix text such as `=1+1`, so that a spreadsheet does not evaluate it as a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if is_formula else value


def write_csv(stream: BinaryIO, rows: Iterable[Iterable[Any]]) -> None:
    text = io.TextIOWrapper(stream, "utf-8", "backslashreplace", newline="")
    try:
        csv.writer(text, lineterminator="\n").writerows(map(escape_formula, row) for row in rows)
    finally:
        text.detach()


def write_path_csv(stream: BinaryIO, run: Run) -> None:
    """Write a row for each state on the greedy path, with the action taken there."""
    trajectory, maze, names = run.verdict.trajectory, run.problem.maze, run.task.mdp.action_names
    actions = chain(map(names.__getitem__, trajectory.actions), [""])
    if maze is None:
        stream.write(f"{MDP_PATH_HEADER}\n".encode())
        write_csv(stream, zip(count(), map(run.problem.format_state, trajectory.states), actions))
    else:
        stream.write(f"{MAZE_PATH_HEADER}\n".encode())
        path_rows = zip(count(), run.problem.iter_positions(trajectory.states), actions)
        lines = (f"{step},{row},{col},{action}\n" for step, (row, col), action in path_rows)
        while text := "".join(islice(lines, CHUNK_ROWS)):
            stream.write(text.encode())


def compute_episode_stride(run: Run) -> int:
    """Return N to write every Nth episode. N > 1 only for a long run of unspecified length."""
    stride = 1
    while run.cost.episodes > stride * MAX_EPISODE_ROWS and not has_run_length(run.settings):
        stride *= 10
    return stride


def write_episodes_csv(stream: BinaryIO, log: EpisodeLog, stride: int = 1) -> None:
    """Write every `stride`th episode. Rows are assembled as arrays, for logs of millions."""
    log = EpisodeLog._make(column[stride - 1 :: stride] for column in log)
    header = f"{EPISODES_HEADER},loss" if log.loss.size else EPISODES_HEADER
    stream.write(header.encode())
    for first_row in range(0, len(log.steps), CHUNK_ROWS):
        chunk = EpisodeLog._make(column[first_row : first_row + CHUNK_ROWS] for column in log)
        episodes = stride * np.arange(first_row + 1, first_row + 1 + len(chunk.steps))
        thousands = episodes // 1000
        fields = [
            format_cells(thousands, lambda count: f"\n{count or ''}"),
            # The last three digits. Adding 1000 marks those that keep their leading zeros.
            format_cells(
                episodes - 1000 * (thousands - 1).clip(min=0),
                lambda number: str(number)[-3:],
            ),
            format_cells(chunk.reward, ",{:.12g}".format),
            format_cells(chunk.steps, ",{}".format),
            format_cells(chunk.epsilon, ",{:.12g}".format),
            format_cells(chunk.outcome_code, lambda code: f",{OUTCOMES[code]}"),
        ]
        if log.loss.size:
            fields.append(format_cells(chunk.loss, ",{:.6g}".format))
        stream.write(np.rec.fromarrays(fields).tobytes().translate(None, b"\0"))
    stream.write(b"\n")


def format_cells(values: np.ndarray, format_value: Callable[[Any], str]) -> np.ndarray:
    """Return `values` as null-padded byte strings, formatting each distinct value once."""
    # Floats are compared by bit pattern, which separates -0.0 from 0.0.
    keys = values.view(f"u{values.itemsize}")
    sorted_keys = np.sort(keys)
    distinct_keys = sorted_keys[np.append(True, sorted_keys[1:] != sorted_keys[:-1])]
    cells = np.array(list(map(format_value, distinct_keys.view(values.dtype).tolist())), bytes)
    return np.asarray(cells.take(distinct_keys.searchsorted(keys)))
