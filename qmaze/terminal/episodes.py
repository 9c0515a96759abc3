"""The table of episode returns that `qmaze train` prints."""

from bisect import bisect_right

import numpy as np
from numpy.typing import NDArray

from qmaze.agents.base import RANDOM_START_MODES
from qmaze.envs.base import OUTCOMES
from qmaze.mdp.model import FloatArray
from qmaze.presentation.descriptions import count_learning_episodes
from qmaze.terminal.console import SafeConsole
from qmaze.training.run import Run
from qmaze.utils.formatting import format_number

MAX_ROWS = 13
MOVING_AVERAGE_WINDOW = 100
# Leading digits of the listed episode numbers. The first spacing within MAX_ROWS is used.
ROW_SPACINGS = ((1, 2, 3, 5), (1, 2, 5), (1, 3), (1,))


def select_episode_rows(episode_count: int, interval: int | None) -> NDArray[np.intp]:
    """Return the indices of every `interval`th episode, or of log-spaced ones, and both ends."""
    if interval:
        return np.array(
            sorted({0, *range(interval - 1, episode_count, interval), episode_count - 1})
        )
    for digits in ROW_SPACINGS:
        round_numbers = {digit * 10**power for digit in digits for power in range(10)}
        episodes = {episode for episode in round_numbers | {2, 3, 5} if episode < episode_count} | {
            episode_count
        }
        if len(episodes) <= MAX_ROWS:
            break
    return np.array([episode - 1 for episode in sorted(episodes)])


def compute_trailing_mean(
    values: FloatArray, rows: NDArray[np.intp], window: int = MOVING_AVERAGE_WINDOW
) -> FloatArray:
    cumulative_sums = np.concatenate([[0], values.cumsum()])
    window_starts = (rows + 1 - window).clip(min=0)
    return np.asarray(
        (cumulative_sums[rows + 1] - cumulative_sums[window_starts]) / (rows + 1 - window_starts)
    )


def get_greedy_returns(run: Run) -> dict[int, float]:
    """Return the greedy policy's undiscounted return by episode number, counted from 1."""
    if run.greedy is None:
        return {}
    return dict(zip(run.greedy.episode.tolist(), run.greedy.reward.tolist(), strict=True))


def print_episode_table(console: SafeConsole, run: Run, interval: int | None) -> None:
    log, settings = run.log, run.settings
    if log is None or not len(log.steps):
        return
    rows = select_episode_rows(
        len(log.steps) if interval else count_learning_episodes(run), interval
    )
    columns = {
        "Episode": [str(row + 1) for row in rows.tolist()],
        "Return": [format_number(value) for value in log.reward[rows].tolist()],
        "Steps": [str(value) for value in log.steps[rows].tolist()],
    }
    if has_exploration := log.epsilon[rows].any():
        rate_title = "Temp." if "temperature" in settings else "Epsilon"
        columns[rate_title] = [f"{value:.3g}" for value in log.epsilon[rows].tolist()]
    if interval or has_exploration or not run.task.mdp.has_single_trajectory:
        means = compute_trailing_mean(log.reward, rows).tolist()
        columns[f"Mean {MOVING_AVERAGE_WINDOW}"] = [format_number(mean, 4) for mean in means]
    if log.loss.size:
        columns["Loss"] = [f"{value:.3g}" for value in log.loss[rows].tolist()]
    if greedy_returns := get_greedy_returns(run):
        episodes = (rows + 1).tolist()
        if run.problem.simulator:  # evaluations are scheduled by steps, so they miss most rows
            evaluated = [0, *greedy_returns]
            episodes = [evaluated[bisect_right(evaluated, episode) - 1] for episode in episodes]
        returns = list(map(greedy_returns.get, episodes))
        columns["Greedy"] = [
            "" if greedy_return is None else format_number(round(greedy_return, 3))
            for greedy_return in returns
        ]
    columns["Outcome"] = [OUTCOMES[value] for value in log.outcome_code[rows].tolist()]
    console.print_table(list(columns), list(columns.values()), left_aligned=[len(columns) - 1])
    for note in build_episode_notes(run):
        console.print_message(note, "dim")


def build_episode_notes(run: Run) -> list[str]:
    notes = ["Return: the undiscounted sum of an episode's rewards."]
    noun = "cells" if run.problem.display_maze else "states"
    first_phase_count = run.cost.start_episodes
    if run.settings["starts"] in RANDOM_START_MODES:
        notes.append(f"Episodes start in random {noun}, so their returns vary.")
    elif first_phase_count and (remaining_count := run.cost.episodes - first_phase_count):
        was_optimal = count_learning_episodes(run) == first_phase_count
        purpose = "to complete the Q-table" if was_optimal else "to explore further"
        notes.append(
            f"After episode {first_phase_count:,}, {remaining_count:,} more started in other "
            f"{noun}, {purpose}."
        )
    if run.greedy and run.problem.simulator:
        notes.append(
            "Greedy: the greedy policy's mean undiscounted return at the latest evaluation."
        )
    elif run.greedy:
        expected = "" if run.task.mdp.has_single_trajectory else "expected "
        notes.append(f"Greedy: the greedy policy's {expected}undiscounted return from the start.")
    return notes
