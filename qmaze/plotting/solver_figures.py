"""Figures of the values after selected iterations of dynamic programming."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure, SubFigure

from qmaze import limits
from qmaze.errors import InputError, format_count
from qmaze.plotting import captions, layout
from qmaze.plotting.heatmap import set_tick_labels
from qmaze.plotting.layout import LegendHandles
from qmaze.plotting.maps import draw_map_grid
from qmaze.plotting.options import TextOptions
from qmaze.plotting.series import get_line_style
from qmaze.plotting.style import TEXT_COLOR, add_grid
from qmaze.solvers.greedy import find_tied_actions
from qmaze.training.run import Run
from qmaze.training.solve import replay_iterations

DEFAULT_PANEL_COUNT = 6


def get_iteration_count(run: Run, name: str) -> int:
    """Return the solver's iteration count. `name` identifies `run` in the error if it has none."""
    if run.solving is None:
        raise InputError(f"{name} has no solver iterations, because it is not the output of solve.")
    return run.solving.sweeps


def iter_solver_snapshots(run: Run, iterations: Sequence[int]) -> Iterator[Run]:
    """Yield `run` as it was after each of the increasing iteration counts in `iterations`."""
    assert run.solving
    task, value_iterator = run.task, replay_iterations(run)
    values, completed_count = np.zeros(task.mdp.state_count), 0
    for count in iterations:
        for _ in range(completed_count, count):
            values = next(value_iterator)
        completed_count = count
        result = run.solving._replace(values=values, sweeps=count)
        yield replace(run, q=task.mdp.compute_q_values(values, task.gamma), solving=result)


def select_iterations(last: int, count: int) -> list[int]:
    """Return up to `count` iterations ending with `last`, spaced more densely at the start."""
    if last < count:
        return list(range(last + 1))
    fractions = np.linspace(0, 1, count) ** 2
    return sorted({max(i + 1, round(last * fraction)) for i, fraction in enumerate(fractions)})


def draw_iterations(run: Run, name: str, iterations: Sequence[int], text: TextOptions) -> Figure:
    """Return a map or a line for each of `iterations` and the last. By default, select six."""
    last = get_iteration_count(run, name)
    if max(iterations, default=0) > last:
        raise InputError(
            f"Cannot plot iteration {max(iterations):,}: {name} stopped after "
            f"{format_count(last, 'iteration')}."
        )
    counts = sorted({*iterations, last})
    if not iterations:
        counts = select_iterations(last, DEFAULT_PANEL_COUNT)
    if len(counts) > limits.MAX_PLOTTED_RUNS:
        raise InputError(
            f"The limit is {limits.MAX_PLOTTED_RUNS} iterations, got {len(counts)}. Try a .gif."
        )
    snapshots = list(iter_solver_snapshots(run, counts))
    labels = text.replace_labels([f"After {format_count(count, 'iteration')}" for count in counts])
    title = captions.format_problem_title(run.problem) if text.title is None else text.title
    details = captions.format_shared_settings([run.settings]), captions.format_run_summary(run)
    sections = layout.make_heading(title, details)
    if run.problem.display_maze:
        titles = [[label] for label in labels]
        sections.append(partial(draw_map_grid, runs=snapshots, kind="policy", titles=titles))
        return layout.build_figure(layout.WIDE_FIGURE_WIDTH, sections, text)
    sections.append(partial(draw_value_lines, runs=dict(zip(labels, snapshots, strict=True))))
    sections.append(partial(draw_greedy_actions, run=run))
    return layout.build_figure(layout.NARROW_FIGURE_WIDTH, sections, text)


def add_state_axes(subfigure: SubFigure, run: Run, ylabel: str) -> Axes:
    """Add axes that have the non-terminal states of `run` along x."""
    axes, mdp = subfigure.add_subplot(), run.task.mdp
    names = [mdp.state_names[state] for state in np.flatnonzero(mdp.nonterminal_mask)]
    name_length = min(12, max(map(len, names)))
    width = layout.get_section_width(subfigure) - layout.LABELS_WIDTH
    set_tick_labels(axes.xaxis, names, min(15, width / (0.08 * name_length + 0.1)), name_length)
    axes.set(xlabel="State", ylabel=ylabel)
    add_grid(axes)
    return axes


def draw_value_lines(subfigure: SubFigure, runs: dict[str, Run]) -> float:
    """Draw the state values of each of `runs`, the last as a solid line. Return the height."""
    axes = add_state_axes(subfigure, next(iter(runs.values())), "Value")
    handles: LegendHandles = {}
    for index, (label, run) in enumerate(runs.items(), 1):
        values, style = run.values[run.task.mdp.nonterminal_mask], get_line_style(len(runs) - index)
        (handles[label],) = axes.plot(values, gid="values", **style)
    return 3.5 + layout.add_legend(subfigure, handles)


def draw_greedy_actions(subfigure: SubFigure, run: Run) -> float:
    """Draw the greedy actions of each state, including ties. Return the section height."""
    axes = add_state_axes(subfigure, run, "Greedy action")
    is_greedy = find_tied_actions(run.q[run.task.mdp.nonterminal_mask], 1e-9)
    (ties,) = axes.plot(*np.nonzero(is_greedy), "o", color="#aaaaaa", ms=2.5, gid="ties")
    (first,) = axes.plot(is_greedy.argmax(axis=1), "o", color=TEXT_COLOR, ms=2.5, gid="policy")
    set_tick_labels(axes.yaxis, run.problem.action_labels, 8, 9)
    return 2.7 + layout.add_legend(subfigure, {"first greedy action": first, "tied action": ties})
