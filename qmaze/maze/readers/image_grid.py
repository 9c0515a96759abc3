"""Detect the cell grid of an image from its dark-light edges.

A grid is accepted only if rendering it reproduces the image.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qmaze.maze.readers.grid import Mask

FloatArray = NDArray[np.float64]
PixelArray = NDArray[np.uint8]

# Darkness runs from 0 (floor) to 255 (wall). A cell between these thresholds is ambiguous.
LIGHT_THRESHOLD, DARK_THRESHOLD = 80, 160
# The smallest cell size that is detectable in a blurred or resampled image.
MIN_CELL_PIXELS = 2.4
# An image up to this size may have one pixel per cell, even without fine detail.
MAX_ICON_SIZE = 32
# Periods tested per axis. With few edges, the spectrum has spurious peaks.
MAX_PERIOD_CANDIDATES = 6


class ImageGrid(NamedTuple):
    walls: Mask
    row_edges: FloatArray
    """The y coordinate of each row boundary in pixels, including both outer edges."""
    column_edges: FloatArray
    note: str
    has_thin_walls: bool = False


class _EdgeProfile(NamedTuple):
    """The number of edges of each polarity before each pixel row or column."""

    light_to_dark: NDArray[np.intp]
    dark_to_light: NDArray[np.intp]

    @property
    def run_lengths(self) -> NDArray[np.intp]:
        """The widths of the runs of identical lines."""
        edges = np.flatnonzero(self.light_to_dark + self.dark_to_light)
        return np.diff(edges, prepend=0, append=len(self.light_to_dark))


def detect_grid(darkness: PixelArray, marker_mask: Mask, is_only_content: bool) -> ImageGrid | None:
    """Return the grid or None. `is_only_content` is True if the rest of the image is blank."""
    dark, near_markers = darkness > 127, dilate_mask(marker_mask)
    profiles = _count_edges(dark), _count_edges(dark.T)
    run_lengths = np.concatenate([axis.run_lengths for axis in profiles])
    cell_size = int(np.gcd.reduce(run_lengths))
    is_sharp = not ((darkness > LIGHT_THRESHOLD) & (darkness < DARK_THRESHOLD)).any()
    row_edges, column_edges = (np.arange(0.0, side + 1, cell_size) for side in dark.shape)
    square_grid = ImageGrid(
        dark[::cell_size, ::cell_size], row_edges, column_edges, _format_cell_size_note(cell_size)
    )
    # If each run is 1 or 2 times `cell_size`, the narrowest run is a cell, not a thin wall.
    if (
        is_sharp
        and cell_size > 1
        and run_lengths.min() == cell_size
        and run_lengths.max() <= 2 * cell_size
    ):
        return square_grid
    if (
        is_sharp
        and cell_size == 1
        and is_only_content
        and (image_grid := _detect_upscaled_grid(dark, profiles))
    ):
        return image_grid
    if is_sharp and cell_size == 1 and _has_fine_detail(dark, profiles):
        return square_grid
    # Blur and compression distort the edges near a marker.
    masked_profiles = _count_edges(dark, near_markers), _count_edges(dark.T, near_markers.T)
    if image_grid := _detect_lined_grid(darkness, near_markers, masked_profiles):
        return image_grid
    is_icon = is_only_content and max(dark.shape) <= MAX_ICON_SIZE and _has_narrow_band(profiles)
    if is_sharp and (is_icon if cell_size == 1 else run_lengths.min() <= 2 * cell_size):
        return square_grid
    return _detect_uniform_grid(darkness, near_markers, masked_profiles)


def dilate_mask(mask: Mask) -> Mask:
    """Return `mask` dilated by two pixels."""
    if not mask.any():
        return mask
    dilated = mask.copy()
    for lines in (dilated, dilated, dilated.T, dilated.T):
        lines[1:] |= lines[:-1]
        lines[:-1] |= lines[1:]
    return dilated


def _format_cell_size_note(height: float) -> str:
    return f"The image was read as cells of {height:.3g} pixels." if height > 1 else ""


def _count_edges(dark: Mask, ignored: Mask | None = None) -> _EdgeProfile:
    edges = dark[1:] != dark[:-1]
    if ignored is not None:
        edges &= ~ignored[1:]
    into_dark = np.count_nonzero(edges & dark[1:], axis=1)
    into_light = np.count_nonzero(edges, axis=1) - into_dark
    return _EdgeProfile(np.append(0, into_dark), np.append(0, into_light))


def _has_narrow_band(profiles: tuple[_EdgeProfile, _EdgeProfile]) -> bool:
    """Return True if an inner run is one pixel wide, or the image is under 12 pixels."""
    return any(
        (axis.run_lengths[1:-1] == 1).any() or len(axis.light_to_dark) < 12 for axis in profiles
    )


def _has_fine_detail(dark: Mask, profiles: tuple[_EdgeProfile, _EdgeProfile]) -> bool:
    """Return True if each pixel is a cell.

    Slanted or curved walls also change on every line, but have no one-pixel gaps or dots.
    """
    if max(len(axis.run_lengths) / len(axis.light_to_dark) for axis in profiles) < 0.95:
        return False
    one_pixel_gap_count = np.count_nonzero(dark[:-2] & ~dark[1:-1] & dark[2:])
    inside = dark[1:-1, 1:-1]
    dots = inside & ~(dark[:-2] | dark[1:-1] | dark[2:])[:, :-2]
    dots &= ~(dark[:-2] | dark[1:-1] | dark[2:])[:, 2:] & ~(dark[:-2] | dark[2:])[:, 1:-1]
    return bool(
        one_pixel_gap_count > 0.1 * profiles[0].light_to_dark.sum()
        or dots.sum() > 0.3 * inside.sum()
    )


def _find_periods(*edges: NDArray[np.intp]) -> Iterator[tuple[float, list[float]]]:
    """Yield each period of `edges`, longest first, with the phase offset of each array."""
    length, edge_count = len(edges[0]), sum(int(counts.sum()) for counts in edges)
    if not all(counts.any() for counts in edges):
        return
    fft_length = 64 * length
    spectra = [
        np.fft.rfft(counts, fft_length)[: int(fft_length / MIN_CELL_PIXELS)] for counts in edges
    ]
    magnitude = np.sum(np.abs(spectra), axis=0) / edge_count
    inner_magnitude = magnitude[1:-1]
    peaks = (
        np.flatnonzero(
            (inner_magnitude > 0.7)
            & (inner_magnitude >= magnitude[:-2])
            & (inner_magnitude > magnitude[2:])
        )
        + 1
    )
    for peak in peaks[peaks > 1.5 * fft_length / length][:MAX_PERIOD_CANDIDATES]:
        period = fft_length / peak
        offsets = [-np.angle(spectrum[peak]) / (2 * np.pi) % 1 * period for spectrum in spectra]
        outlier_count = 0
        for counts, offset in zip(edges, offsets, strict=True):
            distance = np.abs((np.arange(length) - offset + period / 2) % period - period / 2)
            outlier_count += counts[distance > _get_edge_tolerance(period)].sum()
        if outlier_count <= 0.15 * edge_count:
            yield float(period), offsets


def _get_edge_tolerance(period: float) -> float:
    """Return the maximum displacement of an edge, in pixels."""
    return max(1.0, 0.05 * period)


def _iter_uniform_grid_lines(axis: _EdgeProfile) -> Iterator[FloatArray]:
    length = len(axis.light_to_dark)
    for period, (offset,) in _find_periods(axis.light_to_dark + axis.dark_to_light):
        lines = np.arange(offset - period, length + period, period, dtype=np.float64)
        lines = lines[(lines > -period / 2) & (lines < length + period / 2)]
        # A thin frame may surround the cells, but no part of a cell may be missing.
        overhang = max(abs(lines[0]), abs(lines[-1] - length))
        if len(lines) > 2 and overhang <= min(0.35 * period, 1.5 + _get_edge_tolerance(period)):
            yield lines


def _detect_uniform_grid(
    darkness: PixelArray, ignored: Mask, profiles: tuple[_EdgeProfile, _EdgeProfile]
) -> ImageGrid | None:
    """Detect equal-sized cells, whose size in pixels may be fractional."""
    for row_edges, column_edges in itertools.product(*map(_iter_uniform_grid_lines, profiles)):
        height, width = row_edges[1] - row_edges[0], column_edges[1] - column_edges[0]
        # Small or non-square cells give more false matches, so they need a higher change rate.
        min_change_rate = 0.6 if height > 8 else 0.9
        if abs(height - width) > 0.06 * width:
            if min(len(row_edges), len(column_edges)) < 7:
                continue
            min_change_rate = 1
        walls = _sample_wall_mask(
            darkness, ignored, row_edges, column_edges, _get_edge_tolerance(max(height, width))
        )
        if walls is not None and min(_compute_change_rates(walls)) >= min_change_rate:
            return ImageGrid(walls, row_edges, column_edges, _format_cell_size_note(height))
    return None


def _compute_change_rates(walls: Mask) -> list[float]:
    """Return the change rates: the fractions of rows and columns that differ from the previous.

    An oversampled grid also reproduces the image, but has repeated rows.
    """
    return [float(np.diff(lines, axis=0).any(axis=1).mean()) for lines in (walls, walls.T)]


def _detect_upscaled_grid(
    dark: Mask, profiles: tuple[_EdgeProfile, _EdgeProfile]
) -> ImageGrid | None:
    """Detect one-pixel cells after nearest-neighbour upscaling by a factor below 2."""
    row_edges, column_edges = (np.append(0.0, np.cumsum(axis.run_lengths)) for axis in profiles)
    for lines in (row_edges, column_edges):
        duplicated_count = lines[-1] - (len(lines) - 1)
        uniform_edges = np.linspace(0, lines[-1], len(lines))
        if not 2 <= duplicated_count < len(lines) - 1 or np.abs(lines - uniform_edges).max() > 0.51:
            return None
    walls = dark[np.ix_(row_edges[:-1].astype(np.intp), column_edges[:-1].astype(np.intp))]
    return ImageGrid(walls, row_edges, column_edges, _format_cell_size_note(len(dark) / len(walls)))


def _iter_passage_edges(axis: _EdgeProfile, has_dark_lines: bool) -> Iterator[FloatArray]:
    """Yield candidate boundaries of equally spaced passages with narrower lines between them."""
    length = len(axis.light_to_dark)
    for period, (line_start, passage_start) in _find_periods(
        *(axis if has_dark_lines else axis[::-1])
    ):
        passage_width = (line_start - passage_start) % period
        if period < 3.9 or not 0.4 * period < passage_width < period - 0.5:
            continue
        starts = np.arange(passage_start - period, length, period)
        starts = starts[
            (starts > -_get_edge_tolerance(period))
            & (starts + passage_width < length + _get_edge_tolerance(period))
        ]
        if (
            len(starts) > 1
            and max(starts[0], length - starts[-1] - passage_width) <= 0.5 * period + 1
        ):
            sides = np.add.outer(starts, [0, passage_width]).ravel()
            yield np.concatenate([[0], sides, [length]]).clip(0, length)


def _detect_lined_grid(
    darkness: PixelArray, ignored: Mask, profiles: tuple[_EdgeProfile, _EdgeProfile]
) -> ImageGrid | None:
    """Detect passages separated by thin walls, or cells separated by grid lines."""
    for has_dark_lines in (True, False):
        for row_edges, column_edges in itertools.product(
            *(_iter_passage_edges(axis, has_dark_lines) for axis in profiles)
        ):
            if image_grid := _build_lined_grid(
                darkness, ignored, row_edges, column_edges, has_dark_lines
            ):
                return image_grid
    return None


def _build_lined_grid(
    darkness: PixelArray,
    ignored: Mask,
    row_edges: FloatArray,
    column_edges: FloatArray,
    has_dark_lines: bool,
) -> ImageGrid | None:
    (passage_width, line_width), (horizontal_passage_width, horizontal_line_width) = (
        np.diff(row_edges[1:4]),
        np.diff(column_edges[1:4]),
    )
    aspect_ratio = (horizontal_passage_width + horizontal_line_width) / (passage_width + line_width)
    is_square = abs(aspect_ratio - 1) <= 0.06
    if abs(horizontal_line_width / aspect_ratio - line_width) > 1 + 0.15 * line_width:
        return None
    tolerance = max(
        _get_edge_tolerance(line_width + passage_width),
        min(line_width, horizontal_line_width, passage_width / 3) / 2 + 0.5,
    )
    walls = _sample_wall_mask(
        darkness,
        ignored,
        row_edges,
        column_edges,
        tolerance,
        has_thin_walls=has_dark_lines and passage_width > 8,
    )
    if walls is None:
        return None
    # Square cells need a high change rate along one axis, and other cells along both.
    min_rate, max_rate = sorted(_compute_change_rates(walls))
    if max_rate < 0.75 or not (is_square or (min_rate >= 0.75 and min(walls.shape) >= 9)):
        return None
    passages, lines = walls[1::2, 1::2], np.append(walls[2:-1:2, 1:-1], walls[1:-1, 2:-1:2])
    if (lines == has_dark_lines).all() and passage_width > 3 * line_width and passages.any():
        row_edges, column_edges = (
            np.append(row_edges[:-2:2], row_edges[-1]),
            np.append(column_edges[:-2:2], column_edges[-1]),
        )
        return ImageGrid(
            passages, row_edges, column_edges, _format_cell_size_note(passage_width + line_width)
        )
    outer_wall_width = min(
        row_edges[1],
        column_edges[1],
        row_edges[-1] - row_edges[-2],
        column_edges[-1] - column_edges[-2],
    )
    if (
        outer_wall_width < 0.4 * line_width
        or walls[0, 0] != has_dark_lines
        or (passages == has_dark_lines).any()
    ):
        return None
    if passage_width < 1.25 * line_width:
        return ImageGrid(
            walls, row_edges, column_edges, _format_cell_size_note((passage_width + line_width) / 2)
        )
    if has_dark_lines:  # a wall stroke may end at the centre of a corner, leaving it partly light
        sides = np.pad(walls, 1)
        walls[::2, ::2] |= sides[:-2:2, 1::2] | sides[2::2, 1::2]
        walls[::2, ::2] |= sides[1::2, :-2:2] | sides[1::2, 2::2]
    note = (
        f"Walls of {line_width:.0f} and passages of {passage_width:.0f} pixels each count as a "
        "cell."
    )
    return ImageGrid(walls, row_edges, column_edges, note, has_thin_walls=True)


def _sample_wall_mask(
    darkness: PixelArray,
    ignored: Mask,
    row_edges: FloatArray,
    column_edges: FloatArray,
    tolerance: float,
    has_thin_walls: bool = False,
) -> Mask | None:
    """Return the mask of dark cells, or None if it does not reproduce `darkness`."""
    height, width = darkness.shape
    rows, cols = (
        ((lines[:-1] + lines[1:]) / 2).astype(np.intp) for lines in (row_edges, column_edges)
    )
    # A thin wall may be offset by one pixel from the sampled centre.
    offsets = (-1, 0, 1) if has_thin_walls else (0,)
    samples = [
        darkness[
            np.ix_((rows + y_offset).clip(0, height - 1), (cols + x_offset).clip(0, width - 1))
        ]
        for y_offset, x_offset in itertools.product(offsets, repeat=2)
    ]
    cell_darkness = np.max(samples, axis=0)
    walls = cell_darkness > 127
    if ((cell_darkness > LIGHT_THRESHOLD) & (cell_darkness < DARK_THRESHOLD)).any():
        return None
    dark, is_matched = darkness > 127, ignored.copy()
    for y_offset, x_offset in itertools.product((-tolerance, 0, tolerance), repeat=2):
        rows = np.searchsorted(row_edges[1:-1], np.arange(height) + 0.5 + y_offset)
        cols = np.searchsorted(column_edges[1:-1], np.arange(width) + 0.5 + x_offset)
        is_matched |= walls[:, cols][rows] == dark
    # A plot's axes may run along the border, across the gaps in the outer wall.
    border_width = int(tolerance) + 1
    return (
        walls if is_matched[border_width:-border_width, border_width:-border_width].all() else None
    )
