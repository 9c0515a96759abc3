"""Segment an image into walls, floor and coloured markers, and assign markers to cells."""

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageChops

from qmaze.errors import InputError
from qmaze.maze.readers.grid import Mask, label_connected_components
from qmaze.maze.readers.image_grid import FloatArray, ImageGrid, PixelArray, dilate_mask
from qmaze.utils.option_names import format_option

HUES = ("red", "yellow", "green", "cyan", "blue", "magenta")
MARKER_COLORS = (*HUES, *(f"pale-{hue}" for hue in HUES))
# Cell codes: 0 is floor, 1 is wall, and `MARKER_COLORS` start at this code.
FIRST_COLOR_CODE = 2
# A pixel is saturated if its channel range (chroma) exceeds this.
MIN_CHROMA = 80
# Minimum RGB distance of a marker pixel from the line between the wall and floor colours.
MARKER_DISTANCE = 60
# A pale pixel's channel differences deviate from the background's by more than this.
MIN_PALE_CHROMA = 20
# An image with at most this many colours has no blur or compression artefacts.
FLAT_COLOR_COUNT = 16


class ImageLayers(NamedTuple):
    darkness: PixelArray
    """From 0 on floor and markers to 255 on walls."""
    color_codes: PixelArray
    """The colour code of each marker pixel, and 0 elsewhere."""


def split_image_layers(
    image: Image.Image, grayscale: PixelArray, box: tuple[slice, slice]
) -> ImageLayers:
    grayscale, color_codes = grayscale[box], np.zeros_like(grayscale[box])
    if image.mode == "RGB":
        image = image.crop((box[1].start, box[0].start, box[1].stop, box[0].stop))
        color_codes = _classify_colors(image)
    if color_codes.any():
        # If most dark pixels are saturated, their most common colour is the wall, not a marker.
        # The same applies to light pixels and the floor.
        dark = grayscale <= (int(grayscale.min()) + int(grayscale.max())) // 2
        background = np.zeros_like(dark)
        for class_mask in (dark, ~dark):
            counts = np.bincount(color_codes[class_mask], minlength=1)
            if counts[0] < 0.4 * counts.max():
                background |= color_codes == counts.argmax()
        if background.any():
            color_codes[background & ~_find_distinct_pixels(image, dark)] = 0
        # JPEG bleeds a marker's colour into adjacent walls, which stay darker than the marker.
        for code in np.unique(color_codes[color_codes > 0]):
            median_level = np.median(grayscale[color_codes == code])
            color_codes[(color_codes == code) & (grayscale < 0.75 * median_level - 5)] = 0
    histogram = Image.fromarray(grayscale).histogram(Image.fromarray(color_codes == 0))
    levels = np.flatnonzero(histogram)
    if len(levels) < 2:
        return ImageLayers(np.zeros_like(grayscale), color_codes)
    # JPEG overshoots at edges, so the typical wall and floor set the scale, not the extremes.
    threshold = (levels[0] + levels[-1]) // 2 + 1
    wall_level, floor_level = (
        _compute_histogram_quantile(histogram[:threshold], 0.25),
        threshold + _compute_histogram_quantile(histogram[threshold:], 0.5),
    )
    lookup_table = np.interp(np.arange(256), [wall_level, floor_level], [255, 0]).astype(np.uint8)
    darkness = lookup_table[grayscale]
    darkness[color_codes > 0] = 0
    return ImageLayers(darkness, color_codes)


def _find_distinct_pixels(image: Image.Image, dark: Mask) -> Mask:
    """Return the mask of pixels that are not a blend of the wall and floor colours."""
    if dark.all():
        return ~dark
    pixels = np.asarray(image)
    wall, floor = (np.median(pixels[side], axis=0).astype(np.float32) for side in (dark, ~dark))
    offsets, direction = pixels - wall, floor - wall
    blend = (offsets @ direction / max(direction @ direction, 1)).clip(0, 1)
    offsets -= blend[..., None] * direction
    distinct: Mask = np.linalg.norm(offsets, axis=-1) > MARKER_DISTANCE
    if image.getcolors(FLAT_COLOR_COUNT):
        return distinct
    # A morphological opening removes the artefacts along the edges of walls.
    return dilate_mask(~dilate_mask(~distinct))


def _compute_histogram_quantile(histogram: list[int], quantile: float) -> int:
    return int(np.searchsorted(np.cumsum(histogram), quantile * sum(histogram)))


def _classify_colors(image: Image.Image) -> PixelArray:
    red, green, blue = image.split()
    max_channel = ImageChops.lighter(red, ImageChops.lighter(green, blue))
    min_channel = ImageChops.darker(red, ImageChops.darker(green, blue))
    is_saturated = np.asarray(ImageChops.difference(max_channel, min_channel)) > MIN_CHROMA
    color_codes = np.zeros(is_saturated.shape, np.uint8)
    if is_saturated.any():
        color_codes[is_saturated] = _compute_hue_indices(image, is_saturated) + FIRST_COLOR_CODE
    return color_codes


def _compute_hue_indices(image: Image.Image, mask: Mask) -> PixelArray:
    """Return the index in `HUES` of each pixel in `mask`."""
    hues = np.asarray(image.convert("HSV").getchannel("H"))[mask]
    return np.asarray(np.rint(hues / np.float32(255 / len(HUES))) % len(HUES), np.uint8)


def add_pale_markers(image: Image.Image, layers: ImageLayers, box: tuple[slice, slice]) -> None:
    """Add to `layers` the light pixels in `box` that are tinted, but not saturated.

    Call it after grid detection, so that a tinted margin or frame is not a marker.
    """
    is_wall = layers.darkness > 127
    is_floor = ~is_wall & (layers.color_codes == 0)
    if image.mode != "RGB" or not is_floor.any():
        return
    image = image.crop((box[1].start, box[0].start, box[1].stop, box[0].stop))
    is_pale = np.zeros_like(is_floor)
    for first, second in itertools.combinations(map(np.asarray, image.split()), 2):
        difference = np.subtract(first, second, dtype=np.int16)
        if not difference.any():
            continue
        # The expected difference at each darkness is that of a blend of floor and wall.
        endpoints = [
            np.median(difference[mask]) if mask.any() else 0 for mask in (is_floor, is_wall)
        ]
        difference -= np.linspace(endpoints[0], endpoints[1], 256).astype(np.int16)[layers.darkness]
        is_pale |= is_floor & (np.abs(difference) > MIN_PALE_CHROMA)
    if is_pale.any() and not image.getcolors(FLAT_COLOR_COUNT):
        # Blur and compression tint thin strips along walls, and a halo around saturated markers.
        is_pale = ~dilate_mask(~is_pale)
        halo = dilate_mask(dilate_mask(dilate_mask(layers.color_codes > 0)))
        is_pale = dilate_mask(is_pale & ~halo)
    if is_pale.any():
        first_code = FIRST_COLOR_CODE + len(HUES)
        layers.color_codes[is_pale] = _compute_hue_indices(image, is_pale) + first_code


def assign_markers_to_cells(
    layers: ImageLayers, image_grid: ImageGrid, legend: dict[str, str], name: str
) -> PixelArray:
    """Return the cell codes. Each colour component marks its centroid's cell and cells it fills."""
    codes = image_grid.walls.astype(np.uint8)
    row_edges, column_edges = image_grid.row_edges[1:-1], image_grid.column_edges[1:-1]
    max_cell_area = np.diff(image_grid.row_edges).max() * np.diff(image_grid.column_edges).max()
    is_in_legend = np.array(
        [False] * FIRST_COLOR_CODE + [color in legend for color in MARKER_COLORS]
    )
    # Blur creates other colours along the edge of a marker.
    edge_artifact_mask = (
        dilate_mask(is_in_legend[layers.color_codes])
        if is_in_legend.any() and max_cell_area > 9
        else np.False_
    )
    for code, color in enumerate(MARKER_COLORS, FIRST_COLOR_CODE):
        kind, pixels = legend.get(color, "").partition(":")[0], layers.color_codes == code
        if not kind:
            pixels &= ~edge_artifact_mask
        if not pixels.any():
            if kind in ("start", "goal"):
                raise InputError(
                    f"{name}: nothing in the maze is a clear {color}. Correct "
                    f"{format_option('legend')}, or give "
                    f"{format_option(kind, 'ROW,COL')} instead."
                )
            continue
        y, x = np.nonzero(pixels)
        cell_indices = np.searchsorted(row_edges, y + 0.5) * codes.shape[1] + np.searchsorted(
            column_edges, x + 0.5
        )
        component_labels = label_connected_components(pixels)[y, x] - 1
        component_sizes = np.bincount(component_labels)
        y_offsets, x_offsets = (
            axis - (np.bincount(component_labels, axis) / component_sizes)[component_labels]
            for axis in (y, x)
        )
        centroid_pixels = np.lexsort((np.hypot(y_offsets, x_offsets), component_labels))[
            np.cumsum(component_sizes) - component_sizes
        ]
        # Small components are compression artefacts.
        marked_cells = cell_indices[
            centroid_pixels[
                component_sizes >= min(0.1 * component_sizes.max(), 0.1 * max_cell_area)
            ]
        ]
        areas = np.outer(np.diff(image_grid.row_edges), np.diff(image_grid.column_edges)).ravel()
        coverage = np.bincount(cell_indices, minlength=codes.size) / areas
        if kind in ("start", "goal") and image_grid.has_thin_walls:
            if _can_hide_wall(coverage.reshape(codes.shape), codes, marked_cells):
                raise InputError(
                    f"{name}: {color} covers a position where there may be a wall. "
                    "Make the marker smaller."
                )
        elif kind != "start":
            marked_cells = np.append(marked_cells, np.flatnonzero(coverage > 0.8))
        if (codes.flat[marked_cells] >= FIRST_COLOR_CODE).any():
            raise InputError(f"{name}: {color} shares a cell with another colour. Keep one.")
        codes.flat[marked_cells] = code
    return codes


def _can_hide_wall(coverage: FloatArray, codes: PixelArray, marked: NDArray[np.intp]) -> bool:
    """Return True if a marker may cover a thin wall. `coverage` is its fraction of each cell.

    A marker drawn beneath the walls fills its passage and open sides, but not the wall corners.
    """
    covered = coverage > 0.5
    covered.flat[marked] = False
    if not (covered & (codes == 0)).any():
        return False
    covers_other_passage = covered[1::2, 1::2].any()
    return bool(covers_other_passage or covered[::2, ::2].any() or (coverage[covered] < 0.9).any())
