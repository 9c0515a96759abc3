"""Figures of a problem alone: its grid, or else the expected reward of each state and action."""

import math
from functools import partial

import numpy as np
from matplotlib.figure import Figure, SubFigure

from qmaze import limits
from qmaze.errors import InputError
from qmaze.maze.model import Maze
from qmaze.mdp.model import MDP
from qmaze.plotting import captions, layout
from qmaze.plotting.colormaps import add_colorbar, make_color_scale, make_missing_handle
from qmaze.plotting.heatmap import compute_table_size, draw_annotated_heatmap
from qmaze.plotting.layout import LegendHandles, Section, Size
from qmaze.plotting.maze_plot import MazePlot, compute_maze_plot_size
from qmaze.plotting.options import TextOptions
from qmaze.presentation.grid_view import make_maze_view
from qmaze.tasks.problem import Problem

MAX_PANEL_HEIGHT = 6


def draw_problem(problem: Problem, text: TextOptions) -> Figure:
    """Return a figure of `problem`, with a panel for each stage of a maze that changes."""
    text.replace_labels([])
    if problem.simulator:
        raise InputError(f"{problem.name} has no grid or transition table. Plot a run instead.")
    title = captions.format_problem_title(problem) if text.title is None else text.title
    width, notes = layout.NARROW_FIGURE_WIDTH, []
    section: Section
    if maze := problem.display_maze:
        stages = maze.stages[: limits.MAX_PLOTTED_RUNS]
        if len(stages) < len(maze.stages):
            notes.append(f"The first {len(stages)} of {len(maze.stages):,} stages.")
        section = partial(draw_maze_stages, stages=list(stages))
        if len(stages) > 1:
            width = layout.WIDE_FIGURE_WIDTH
    else:
        section = partial(draw_expected_rewards, problem=problem)
    sections: list[Section] = [
        *layout.make_heading(title, []),
        section,
        *layout.make_footnote(notes),
    ]
    return layout.build_figure(width, sections, text)


def draw_maze_stages(subfigure: SubFigure, stages: list[Maze]) -> float:
    """Draw the walls and special cells of each of `stages`. Return the section height."""
    row_count, column_count = math.ceil(len(stages) / 2), min(len(stages), 2)
    width = layout.get_section_width(subfigure) / column_count - layout.LABELS_WIDTH
    size = compute_maze_plot_size(stages[0], Size(width, MAX_PANEL_HEIGHT / column_count))
    handles: LegendHandles = {}
    for index, stage in enumerate(stages, 1):
        axes = subfigure.add_subplot(row_count, column_count, index)
        plot = MazePlot(axes, size, make_maze_view(stage))
        plot.draw_empty_cells()
        handles |= plot.legend_handles
        if len(stages) > 1:
            axes.set_title(f"From step {stage.start_step:,}")
    return row_count * (size.height + layout.LABELS_HEIGHT) + layout.add_legend(subfigure, handles)


def draw_expected_rewards(subfigure: SubFigure, problem: Problem) -> float:
    """Draw the expected immediate reward of each non-terminal state and action of an MDP."""
    mdp = problem.source
    assert isinstance(mdp, MDP)
    rewards = np.where(mdp.available, (mdp.probability * mdp.reward).sum(axis=2), np.nan)
    rewards = rewards[mdp.nonterminal_mask]
    states = [mdp.state_names[state] for state in np.flatnonzero(mdp.nonterminal_mask)]
    width = layout.get_section_width(subfigure) - layout.LABELS_WIDTH - layout.COLORBAR_WIDTH
    height = compute_table_size(len(states), 1, Size(width, MAX_PANEL_HEIGHT)).height
    axes, size, scale = subfigure.add_subplot(), Size(width, height), make_color_scale([rewards])
    draw_annotated_heatmap(axes, size, rewards, scale, states, problem.action_labels)
    axes.set(title="Expected immediate reward", xlabel="Action", ylabel="State")
    add_colorbar(axes, size, scale, "Reward")
    handles: LegendHandles = (
        {"unavailable": make_missing_handle()} if np.isnan(rewards).any() else {}
    )
    return height + layout.LABELS_HEIGHT + layout.add_legend(subfigure, handles)
