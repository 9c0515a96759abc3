"""Print a Q-table as action values, a greedy policy or state values, or convert it to CSV."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from typing import Any

import numpy as np

from qmaze.mdp.model import MDP, WALL, FloatArray
from qmaze.presentation.grid_view import build_grid_views
from qmaze.presentation.state_masks import (
    get_converged_mask,
    get_display_values,
    get_learned_mask,
    get_listed_mask,
    get_terminating_policy_mask,
)
from qmaze.tasks.problem import Problem
from qmaze.terminal.console import SafeConsole
from qmaze.terminal.maze_rendering import print_grid_views, render_value_grid
from qmaze.terminal.trajectory import print_policy
from qmaze.training.run import Run
from qmaze.utils.formatting import escape_control_characters, format_number

VIEWS = ("table", "policy", "values")
UNVISITED_NOTE = "Unvisited observations are omitted; --csv includes them."
POLICY_TABLE_NOTE = "This table holds action probabilities, not Q-values."


def print_q_table(
    console: SafeConsole, problem: Problem, mdp: MDP, q: FloatArray, states: Any = None
) -> None:
    states = np.flatnonzero(mdp.kind != WALL) if states is None else states
    labels = [escape_control_characters(problem.format_state(state)) for state in states.tolist()]
    columns = [
        ["-" if value == -np.inf else format_number(value) for value in row]
        for row in q[states].T.tolist()
    ]
    header = [
        "Cell" if problem.maze else "State",
        *map(escape_control_characters, problem.action_labels or mdp.action_names),
    ]
    console.print_table(header, [labels, *columns], left_aligned=[0])


def print_transitions(console: SafeConsole, problem: Problem) -> None:
    """Print the transition table of an MDP problem."""
    mdp = problem.source
    assert isinstance(mdp, MDP)
    transitions = np.nonzero(
        (mdp.probability > 0) & (mdp.available & mdp.nonterminal_mask[:, None])[:, :, None]
    )
    state_names = list(map(escape_control_characters, mdp.state_names))
    action_names = list(map(escape_control_characters, problem.action_labels))
    columns = {
        "From": [state_names[state] for state in transitions[0]],
        "Action": [action_names[action] for action in transitions[1]],
        "To": [
            state_names[state]
            if mdp.nonterminal_mask[state]
            else f"{state_names[state]} (terminal)"
            for state in mdp.next_state[transitions]
        ],
        "Probability": list(map(format_number, mdp.probability[transitions].tolist())),
        "Reward": list(map(format_number, mdp.reward[transitions].tolist())),
    }
    console.print_table(list(columns), list(columns.values()), left_aligned=[0, 1, 2])


def print_view(console: SafeConsole, run: Run, view: str) -> None:
    if view == "table":
        if not run.holds_values:
            console.print_message(POLICY_TABLE_NOTE)
        if run.task.has_model:
            print_q_table(console, run.problem, run.task.mdp, run.q)
        else:
            print_q_table(
                console, run.problem, run.task.mdp, run.q, np.flatnonzero(get_listed_mask(run))
            )
            console.print_message(UNVISITED_NOTE, "dim")
    elif run.problem.display_maze and view == "policy":
        terminating_mask = get_terminating_policy_mask(run)
        print_policy(console, run, terminating_mask)
        if (get_learned_mask(run) & ~terminating_mask).any():
            console.print_message("Cells with no arrow have not converged.", "dim")
    elif views := build_grid_views(run):
        values = np.where(get_learned_mask(run), get_display_values(run), np.nan)
        unconverged_mask = ~np.isnan(values) & ~get_converged_mask(run)
        images = [
            render_value_grid(
                console,
                grid_view.maze,
                grid_view.to_grid(values, np.nan),
                grid_view.to_grid(unconverged_mask),
            )
            for grid_view in views
        ]
        print_grid_views(console, views, images)
    else:
        header, *rows = iter_csv_rows(run, view, run.problem.action_labels)
        if not run.task.has_model:
            rows = list(compress(rows, get_listed_mask(run)))
        cells = [
            [
                escape_control_characters(value) if isinstance(value, str) else format_number(value)
                for value in row
            ]
            for row in rows
        ]
        console.print_table(
            [title.title() for title in header], list(zip(*cells, strict=True)), left_aligned=[0]
        )
        if not run.task.has_model:
            console.print_message(UNVISITED_NOTE, "dim")


def iter_csv_rows(run: Run, view: str, action_labels: Sequence[str] = ()) -> Iterator[list[Any]]:
    """Yield a header, then a row of `view` for every state.

    Actions have the MDP's names, unless `action_labels` is given.
    """
    mdp, maze = run.task.mdp, run.problem.maze
    action_names = action_labels or mdp.action_names
    titles = {"table": action_names, "policy": ("action",), "values": ("value",)}
    state_keys: Iterable[tuple[Any, ...]] = zip(mdp.state_names)
    columns: tuple[str, ...] = ("state",)
    if maze and maze.pickups:
        columns, state_keys = (
            ("held", "row", "col"),
            np.ndindex(maze.layer_count, maze.rows, maze.cols),
        )
    elif maze:
        columns, state_keys = ("row", "col"), np.ndindex(maze.rows, maze.cols)
    yield [*columns, *titles[view]]
    # `strict=False` drops the terminal states after a maze's exits, which have no cell.
    states = zip(
        state_keys,
        run.q,
        get_display_values(run).tolist(),
        mdp.nonterminal_mask.tolist(),
        strict=False,
    )
    for state_key, row, value, is_nonterminal in states:
        values = row.tolist()
        if view == "policy":
            values = [action_names[values.index(max(values))] if is_nonterminal else ""]
        elif view == "values":
            values = [value]
        yield [*state_key, *values]
