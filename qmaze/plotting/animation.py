"""Animate a run by repeating its training from the saved seed, or its solver's iterations."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.figure import SubFigure
from PIL import Image

from qmaze.errors import InputError, format_count
from qmaze.plotting import captions, layout, maps, solver_figures
from qmaze.plotting.baseline import compute_run_baseline
from qmaze.plotting.colormaps import add_colorbar, make_color_scale
from qmaze.plotting.layout import Size
from qmaze.plotting.learning_curves import LearningCurves
from qmaze.plotting.options import PlotOptions
from qmaze.plotting.run_figures import MAP_MARGIN_WIDTH, MIN_FIGURE_WIDTH, check_plot_kind
from qmaze.plotting.sources import RunSource, count_completed_episodes, count_plotted_episodes
from qmaze.plotting.style import use_plot_style
from qmaze.training import snapshots
from qmaze.training.run import Run

FRAME_COUNT, DPI = 48, 100
FRAME_MILLISECONDS, LAST_FRAME_MILLISECONDS = 160, 2500
MAX_MAP_SIZE, CURVE_WIDTH = Size(5, 3.8), 3.2


def select_frame_steps(run: Run) -> list[int]:
    """Return each frame's step count, evenly spaced in sqrt(steps) + sqrt(episodes)."""
    assert run.log
    total = run.cost.steps
    steps = np.linspace(0, 1, 4096) ** 2 * total
    episode_ends = np.concatenate([[0], run.log.steps.cumsum()])
    episode_fractions = np.interp(steps, episode_ends, np.linspace(0, 1, len(episode_ends)))
    progress = np.sqrt(steps / total) + np.sqrt(episode_fractions)
    frame_steps = np.interp(np.linspace(0, 2, FRAME_COUNT + 1)[1:], progress, steps)
    return sorted({*np.ceil(frame_steps).astype(int).clip(1, total).tolist(), total})


def iter_frame_snapshots(run: Run, name: str) -> Iterator[Run]:
    """Return an iterator over `run` at each frame. Advancing it invalidates the previous item."""
    if run.solving:
        counts = solver_figures.select_iterations(run.solving.sweeps, FRAME_COUNT)
        return solver_figures.iter_solver_snapshots(run, counts)
    return snapshots.replay_training(run, name, "steps", select_frame_steps(run))


def format_frame_title(snapshot: Run) -> str:
    """Return the progress of `snapshot`, and whether its policy is optimal."""
    if snapshot.solving:
        return f"After {format_count(snapshot.solving.sweeps, 'iteration')}"
    title = f"Episode {snapshot.cost.episodes:,}, step {snapshot.cost.steps:,}"
    if not snapshot.optimal:
        return title
    return title + (": within 1% of optimal" if snapshot.task.mdp.is_stochastic else ": optimal")


def render_animation(
    run: Run, name: str, options: PlotOptions, on_frame: Callable[[int], None] = lambda steps: None
) -> tuple[list[Image.Image], list[int]]:
    """Return the frames and their durations in ms. `on_frame` receives each frame's step count."""
    check_plot_kind({name: run}, options.kind or "policy")
    text, kind = options.text, options.kind or "policy"
    text.replace_labels([])
    if kind == "sweeps":
        solver_figures.get_iteration_count(run, name)
        kind = "policy"
    if not run.solving and (run.log is None or not run.cost.steps):
        raise InputError(f"{name} has no training to animate. Save a .png, .svg or .pdf instead.")
    has_curve = options.kind is None and count_completed_episodes(run) > 1
    size = maps.compute_map_size(run, MAX_MAP_SIZE)
    frame_snapshots = iter_frame_snapshots(run, name)
    first_snapshot = next(frame_snapshots)
    # All frames share a colour scale, which covers the first and the last.
    first_values, last_values = (
        maps.compute_map_values(item, kind) for item in (first_snapshot, run)
    )
    scale = make_color_scale([first_values, last_values], kind)

    def draw_background(subfigure: SubFigure) -> float:
        widths = [size.width, CURVE_WIDTH] if has_curve else [size.width]
        panels = subfigure.subplots(1, len(widths), width_ratios=widths, squeeze=False)[0]
        panels[0].set_title(" ")  # reserves space for the frame title
        add_colorbar(panels[0], size, scale, maps.get_colorbar_label(run, kind))
        handles = maps.draw_map(panels[0], size, first_snapshot, kind, first_values, scale)
        handles |= maps.draw_map(panels[0], size, run, kind, last_values, scale)
        if has_curve:
            curves = LearningCurves({"": RunSource(name, run)}, [compute_run_baseline(run)])
            for label, handle in curves.draw_metric(panels[1], "reward").items():
                handles[label.partition(":")[0]] = handle
            panels[1].set_xlim(panels[1].get_xlim())  # disables autoscaling
        return max(2, size.height) + layout.LABELS_HEIGHT + layout.add_legend(subfigure, handles)

    title = captions.format_problem_title(run.problem) if text.title is None else text.title
    width = size.width + MAP_MARGIN_WIDTH + (CURVE_WIDTH + layout.LABELS_WIDTH) * has_curve
    frames = []
    with use_plot_style():
        heading = layout.make_heading(title, [captions.format_shared_settings([run.settings])])
        width = round(max(MIN_FIGURE_WIDTH, width), 1)
        figure = layout.build_figure(width, [*heading, draw_background], text, DPI)
        canvas: Any = figure.canvas
        remove_animated_artists(figure.axes[0])
        canvas.draw()
        background = canvas.copy_from_bbox(figure.bbox)
        for snapshot in itertools.chain([first_snapshot], frame_snapshots):
            canvas.restore_region(background)
            render_map_frame(figure.axes[0], size, snapshot, kind, scale)
            episodes, steps = snapshot.cost.episodes, snapshot.cost.steps
            if has_curve and steps < run.cost.steps and episodes < count_plotted_episodes(run):
                mask_later_episodes(figure.axes[1], episodes)
            frames.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB"))
            on_frame(steps)
    durations = [FRAME_MILLISECONDS] * (len(frames) - 1) + [LAST_FRAME_MILLISECONDS]
    return apply_shared_palette(frames, scale), durations


def render_map_frame(
    axes: Axes, size: Size, snapshot: Run, kind: str, scale: ScalarMappable
) -> None:
    """Blit the map and the title of `snapshot` onto the canvas, leaving no artists in `axes`."""
    maps.draw_map(axes, size, snapshot, kind, maps.compute_map_values(snapshot, kind), scale)
    title = format_frame_title(snapshot)
    axes.annotate(title, (0, 1), (0, 6), "axes fraction", "offset points", size=11)
    artists = [*get_animated_artists(axes), *(axes.spines.values() if axes.axison else ())]
    for artist in sorted(artists, key=Artist.get_zorder):
        axes.draw_artist(artist)
    remove_animated_artists(axes)


def mask_later_episodes(axes: Axes, episode: int) -> None:
    """Blit a translucent overlay over the learning curve to the right of `episode`."""
    overlay = axes.axvspan(episode, axes.get_xlim()[1], color="white", alpha=0.85)
    axes.draw_artist(overlay)
    overlay.remove()


def get_animated_artists(axes: Axes) -> list[Artist]:
    """Return the artists of `axes` that change between frames."""
    tiles = [child for child in axes.child_axes if child.get_gid() == maps.SEGMENT_AXES_GID]
    return [*axes.images, *axes.lines, *axes.collections, *axes.texts, *tiles]


def remove_animated_artists(axes: Axes) -> None:
    """Remove the artists of `axes` that change between frames."""
    for artist in get_animated_artists(axes):
        artist.remove()


def apply_shared_palette(frames: list[Image.Image], scale: ScalarMappable) -> list[Image.Image]:
    """Quantise `frames` to one palette, which avoids flicker and allows delta encoding."""
    sample = np.concatenate([np.asarray(frames[index]) for index in (len(frames) // 3, -1)])
    sample_colors = Image.fromarray(sample).quantize(190, Image.Quantize.MAXCOVERAGE).getpalette()
    scale_colors = scale.get_cmap()(np.linspace(0, 1, 64), bytes=True)[:, :3]
    palette = Image.new("P", (1, 1))
    palette.putpalette([255, 255, 255, *scale_colors.ravel().tolist(), *(sample_colors or ())])
    return [frame.quantize(palette=palette, dither=Image.Dither.NONE) for frame in frames]
