"""Figures of one or more runs: learning curves and maps."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure, SubFigure

from qmaze.agents.base import RANDOM_START_MODES
from qmaze.errors import InputError, format_count
from qmaze.mdp.model import NONTERMINAL
from qmaze.plotting import captions, layout, maps
from qmaze.plotting.baseline import compute_run_baseline
from qmaze.plotting.colormaps import add_colorbar, make_color_scale
from qmaze.plotting.layout import LABELS_HEIGHT, LegendHandles, Section, Size
from qmaze.plotting.learning_curves import LearningCurves
from qmaze.plotting.observation_maps import (
    draw_approximator_maps,
    draw_observation_maps,
    has_approximator_map,
    select_map_components,
)
from qmaze.plotting.options import TextOptions
from qmaze.plotting.sources import RunSource, count_completed_episodes, count_plotted_episodes
from qmaze.tasks.diagnostics import check_bounded_values
from qmaze.training.run import Run
from qmaze.utils.option_names import format_option

MAP_MARGIN_WIDTH = layout.LABELS_WIDTH + layout.COLORBAR_WIDTH
MIN_FIGURE_WIDTH = 5.5
# The maximum height in inches of the policy map in an overview.
OVERVIEW_MAP_HEIGHT = 4.6


def draw_runs(runs_by_file: dict[str, Run], kind: str | None, text: TextOptions) -> Figure:
    """Return the figure of `kind`. If `kind` is None, include each kind that the runs support."""
    runs = list(runs_by_file.values())
    first, is_single = runs[0], len(runs) == 1
    labels = text.replace_labels([""] if is_single else captions.label_runs(runs_by_file))
    if is_single and kind is None and first.origin == "solve":
        kind = "policy"
    if any(run.q is None and not has_approximator_map(run) for run in runs):
        kind = "curve"
    titles = {captions.format_problem_title(run.problem) for run in runs}
    title = titles.pop() if len(titles) == 1 else f"{len(runs)} runs"
    details = [captions.format_shared_settings([run.settings for run in runs])]
    if is_single:
        details.append(captions.format_run_summary(first))
    sections = layout.make_heading(title if text.title is None else text.title, details)

    runs_by_label = dict(zip(labels, runs, strict=True))
    if kind in (None, "curve"):
        sections += make_curve_sections(runs_by_label)
    is_narrow = kind == "curve" or (is_single and kind)
    width = layout.NARROW_FIGURE_WIDTH if is_narrow else layout.WIDE_FIGURE_WIDTH
    if kind == "curve":
        return layout.build_figure(width, sections, text)
    if any(run.q is None for run in runs) or all(map(select_map_components, runs)):
        sections += [
            partial(draw_approximator_maps, run=run, title=label)
            if run.q is None
            else partial(draw_observation_maps, run=run, kind=kind or "policy", title=label)
            for label, run in runs_by_label.items()
            if run.q is None or select_map_components(run)
        ]
    elif is_single and kind is None:
        sections.append(partial(draw_overview_maps, run=first))
    else:
        panel_titles = [
            [label] if is_single else [label, captions.format_outcome(run)]
            for label, run in runs_by_label.items()
            if label
        ]
        sections.append(
            partial(maps.draw_map_grid, runs=runs, kind=kind or "policy", titles=panel_titles)
        )
        if is_single:
            map_size = maps.compute_map_size(first, Size(width - MAP_MARGIN_WIDTH, 6))
            width = max(MIN_FIGURE_WIDTH, map_size.width + MAP_MARGIN_WIDTH)
    return layout.build_figure(width, sections, text)


def check_plot_kind(runs_by_file: dict[str, Run], kind: str | None) -> None:
    """Raise InputError if a run lacks the data for a figure of `kind`."""
    for name, run in runs_by_file.items():
        if run.problem.distribution and not (
            kind in (None, "curve") and count_completed_episodes(run)
        ):
            raise InputError(
                f"{name} is a model for any maze, and has no map of its own. Name a maze with "
                f"{format_option('maze')}."
            )
        if kind == "policy" and run.q is None and not has_approximator_map(run):
            raise InputError(
                f"{name} has no map, which needs tiles or dqn on two-dimensional observations. "
                f"Try {format_option('kind', 'curve')}."
            )
        if kind == "error":
            run.require_q_values(format_option("kind", "error"))
            if not run.task.has_model:
                raise InputError(f"There is no Q* to compare {name} with, without a model.")
            if reason := check_bounded_values(run.task):
                raise InputError(f"There is no Q* to compare {name} with. {reason}")
        if kind == "curve" and not count_completed_episodes(run):
            missing = "completed episodes"
        elif kind == "visits" and run.visits is None:
            missing = "visit counts"
        else:
            continue
        cause = "" if run.origin == "train" else ", because it is not the output of training"
        raise InputError(f"{name} has no {missing}{cause}. Try {format_option('kind', 'policy')}.")


def make_curve_sections(runs_by_label: dict[str, Run]) -> list[Section]:
    """Return the sections for the learning curves of the runs that have completed episodes."""
    sources = {
        label: RunSource(label, run)
        for label, run in runs_by_label.items()
        if count_completed_episodes(run)
    }
    if not sources:
        return []
    runs = [source.run for source in sources.values()]
    notes = []
    if any(run.settings["starts"] in RANDOM_START_MODES for run in runs):
        notes.append("Episodes have random start states.")
    omitted_count = truncated_count = 0
    for run in runs:
        assert run.log
        plotted_count = count_plotted_episodes(run)
        omitted_count += count_completed_episodes(run) - plotted_count
        truncated_count += int(
            np.count_nonzero(run.log.outcome_code[:plotted_count] == NONTERMINAL)
        )
    if omitted_count:
        omitted = format_count(omitted_count, "later episode")
        notes.append(f"Omitted: {omitted} from random starts, to complete the Q-table.")
    if truncated_count:
        notes.append(f"Truncated: {format_count(truncated_count, 'episode')}.")
    return LearningCurves(sources, list(map(compute_run_baseline, runs))).make_sections(notes)


def draw_overview_maps(subfigure: SubFigure, run: Run) -> float:
    """Draw a large policy map, with visit and error maps beside it, or below it if it is wide."""
    secondary_kinds = [] if run.visits is None else ["visits"]
    if run.holds_values and run.task.has_model and not check_bounded_values(run.task):
        secondary_kinds.append("error")
    width = layout.get_section_width(subfigure)
    primary_size = maps.compute_map_size(run, Size(width - MAP_MARGIN_WIDTH, OVERVIEW_MAP_HEIGHT))
    height = max(primary_size.height, 1.1) + LABELS_HEIGHT
    mosaic: list[Any]
    if not secondary_kinds:
        secondary_size, mosaic, ratios = primary_size, [["policy"]], {}
    elif primary_size.width > OVERVIEW_MAP_HEIGHT or primary_size.height < 3.8:
        secondary_size = maps.compute_map_size(run, Size(width / 2 - MAP_MARGIN_WIDTH, 3))
        mosaic = [["policy"] * len(secondary_kinds), [*secondary_kinds]]
        ratios = {"height_ratios": [max(primary_size.height, 1.1), max(secondary_size.height, 1.1)]}
        height += max(secondary_size.height, 1.1) + LABELS_HEIGHT
    else:
        secondary_width = width - OVERVIEW_MAP_HEIGHT - 2 * MAP_MARGIN_WIDTH
        secondary_size = maps.compute_map_size(
            run, Size(secondary_width, (primary_size.height - LABELS_HEIGHT) / 2)
        )
        mosaic = [["policy", kind] for kind in secondary_kinds]
        ratios = {"width_ratios": [primary_size.width, secondary_size.width]}
    panels = subfigure.subplot_mosaic(mosaic, gridspec_kw=ratios)
    handles: LegendHandles = {}
    for kind in ("policy", *secondary_kinds):
        axes, size = panels[kind], primary_size if kind == "policy" else secondary_size
        values = maps.compute_map_values(run, kind)
        scale = make_color_scale([values], kind)
        panel_handles = maps.draw_map(axes, size, run, kind, values, scale)
        handles = panel_handles if kind == "policy" else handles
        axes.set_title(maps.get_map_title(run, kind, values))
        add_colorbar(axes, size, scale, maps.get_colorbar_label(run, kind))
    return height + layout.add_legend(subfigure, handles)
