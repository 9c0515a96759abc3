"""Print a one-line description of a problem, and the greedy policy's trajectory."""

import numpy as np

from qmaze.errors import format_count
from qmaze.maze.cells import CellKind
from qmaze.maze.model import Maze
from qmaze.maze.moves import MOVES
from qmaze.mdp.model import MDP, WALL, BoolArray
from qmaze.presentation.grid_view import build_grid_views, make_maze_view
from qmaze.presentation.state_masks import get_learned_mask, get_terminating_policy_mask
from qmaze.tasks.problem import Problem
from qmaze.terminal.console import SafeConsole
from qmaze.terminal.maze_rendering import print_grid_views, render_grid_view
from qmaze.training.run import Run
from qmaze.utils.formatting import escape_control_characters
lazy from qmaze.maze.distribution import MazeSet

MAX_LISTED_STATES = 24
MAX_LISTED_TERMINALS = 3


def print_problem(console: SafeConsole, problem: Problem) -> None:
    source = problem.source
    if distribution := problem.distribution:
        details = "generated mazes, a new one for each episode"
        if isinstance(distribution, MazeSet):
            mazes = format_count(len(distribution.mazes), "maze")
            details = f"{mazes}, of which training holds out {sum(distribution.held_out_mask):,}"
        console.print_message(f"{problem.name}: {details}", label="Mazes")
    elif isinstance(source, Maze):
        goals = np.flatnonzero(source.kinds == CellKind.GOAL)
        goal = (
            f"goal {problem.format_state(goals[0])}"
            if len(goals) == 1
            else format_count(len(goals), "goal")
        )
        if not len(goals):
            goal = "ends with the last food" if CellKind.FOOD in source.kinds else "no goal"
        start = problem.format_state(source.get_state_index(source.start))
        details = f"{source.rows}x{source.cols} {source.format_description}; start {start}; {goal}"
        if source.wind:
            details += "; wind shown below the grid"
        if source.previous_stages:
            details += f"; layout from step {source.start_step:,}"
        console.print_message(f"{problem.name}: {details}", label="Maze")
    elif problem.simulator:
        sizes = format_sizes(source, "observation")
        if not problem.simulator.is_enumerable:
            sizes = f"vector observations, {format_count(source.action_count, 'action')}"
        console.print_message(f"{problem.name}: {sizes}", label="Environment")
        reason = problem.simulator.no_model_reason
        console.print_message(f"It {reason}, so policies are evaluated by rollouts.", "dim")
    else:
        details = f"{format_sizes(source, 'state')}; start {problem.format_state(source.start)}"
        if len(terminals := np.flatnonzero(~source.nonterminal_mask & (source.kind != WALL))):
            names = map(problem.format_state, terminals[:MAX_LISTED_TERMINALS])
            details += f"; terminal {', '.join(names)}"
        if len(terminals) > MAX_LISTED_TERMINALS:
            details += f" and {len(terminals) - MAX_LISTED_TERMINALS:,} more"
        console.print_message(f"{problem.name}: {details}", label="MDP")


def format_sizes(mdp: MDP, state_noun: str) -> str:
    return (
        f"{format_count(mdp.state_count, state_noun)}, {format_count(mdp.action_count, 'action')}"
    )


def print_maze_stages(console: SafeConsole, maze: Maze) -> None:
    """Print each stage of `maze`, without a policy."""
    views = [
        make_maze_view(stage, f"From step {stage.start_step:,}" if maze.previous_stages else "")
        for stage in maze.stages
    ]
    print_grid_views(console, views, [render_grid_view(view, console) for view in views])


def print_policy(console: SafeConsole, run: Run, state_mask: BoolArray | None) -> None:
    """Print the grid with the greedy path, and the greedy actions of `state_mask`."""
    if views := build_grid_views(run):
        action_masks = [
            None if state_mask is None else view.get_greedy_action_mask(run, state_mask)
            for view in views
        ]
        images = [
            render_grid_view(view, console, mask)
            for view, mask in zip(views, action_masks, strict=True)
        ]
        print_grid_views(console, views, images)


def print_trajectory(console: SafeConsole, run: Run, *, full: bool) -> None:
    """Print the greedy trajectory on the grid and as a list, abbreviated unless `full`."""
    if run.q is None:
        return
    if not run.task.has_model:
        print_greedy_actions(console, run, np.flatnonzero(get_learned_mask(run)), full=full)
        return
    trajectory, mdp, maze = run.verdict.trajectory, run.task.mdp, run.problem.maze
    state_mask = (
        None
        if mdp.has_single_trajectory and mdp.has_goal
        else mdp.relevant_mask & get_terminating_policy_mask(run)
    )
    print_policy(console, run, state_mask)

    def format_step(index: int) -> str:
        if maze:
            return format_path_cell(run, index)
        label = run.problem.format_state(trajectory.states[index])
        if index == trajectory.length:
            return label
        return f"{label} -{get_action_label(run, trajectory.actions[index])}->"

    count = len(trajectory.states)
    if full or count <= MAX_LISTED_STATES:
        items = list(map(format_step, range(count)))
    else:
        items = [
            *map(format_step, range(6)),
            f"... {count - 9:,} more ...",
            *map(format_step, range(count - 3, count)),
        ]
    title = "Trajectory" if run.moves is None else "Path"
    console.print_list(f"Most likely {title.lower()}" if mdp.is_stochastic else title, items)
    if not run.problem.display_maze and mdp.is_stochastic:
        print_greedy_actions(console, run, np.flatnonzero(mdp.relevant_mask), full=full)


def print_greedy_actions(console: SafeConsole, run: Run, states: np.ndarray, *, full: bool) -> None:
    """List the greedy action of each of `states`, abbreviated unless `full`."""
    listed_states = states if full else states[:MAX_LISTED_STATES]
    names = run.problem.action_labels or run.task.mdp.action_names
    items = [
        escape_control_characters(f"{run.problem.format_state(state)}: {names[run.policy[state]]}")
        for state in listed_states
    ]
    if len(listed_states) < len(states):
        items.append("...")
    console.print_list("Policy", items, ", ")


def get_action_label(run: Run, action: int) -> str:
    """Return the name of `action`, or its direction if the name is only an index."""
    mdp = run.task.mdp
    name = (run.problem.action_labels or mdp.action_names)[action]
    if name.isdigit() and mdp.layout and (move := mdp.layout.moves[action]):
        return next(direction for direction in MOVES if MOVES[direction] == move)
    return name


def format_path_cell(run: Run, index: int) -> str:
    """Format the cell at `index` of the greedy path, with any pickup collected there."""
    maze, states = run.problem.maze, run.verdict.trajectory.states
    assert maze
    inventory, cell = divmod(states[index], maze.cells.size)
    if inventory >= maze.layer_count:
        return "exit"
    row, col = divmod(cell, maze.cols)
    if index and inventory != states[index - 1] // maze.cells.size:
        pickup_name = escape_control_characters(maze.get_cell_type((row, col)).display_name)
        return f"({row},{col}: {pickup_name})"
    return f"({row},{col})"
