"""Read an image of dark walls on a light floor, with optional coloured markers."""

import io
import warnings
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from qmaze import limits
from qmaze.errors import InputError
from qmaze.maze.readers.grid import Mask, SymbolGrid, check_grid_size
from qmaze.maze.readers.image_colors import (
    MARKER_COLORS,
    ImageLayers,
    add_pale_markers,
    assign_markers_to_cells,
    split_image_layers,
)
from qmaze.maze.readers.image_grid import ImageGrid, PixelArray, detect_grid
from qmaze.maze.readers.image_regions import (
    BoundingBox,
    compute_margins,
    find_enclosed_boxes,
    is_isolated,
)
from qmaze.utils.option_names import format_option

# Pillow passes EPS to Ghostscript and WMF to Windows, and an IPTC file may contain either.
UNSAFE_FORMATS = {"EPS", "WMF", "IPTC"}


class _MazeCandidate(NamedTuple):
    box: BoundingBox
    layers: ImageLayers
    grid: ImageGrid


def read_image(content: bytes, name: str, legend: dict[str, str]) -> SymbolGrid | None:
    """Return the grid of the image in `content`, or None if it is not an image."""
    if (image := _open_image(content, name)) is None:
        return None
    grayscale = np.asarray(image.convert("L"))
    if grayscale.min() == grayscale.max():
        raise InputError(f"{name} has only one shade. A maze has dark walls on a light floor.")
    floor, wall = "light", "dark"
    if legend.get("light") == "wall":
        floor, wall, grayscale = wall, floor, 255 - grayscale

    box, layers, image_grid = _find_maze(image, grayscale, name)
    check_grid_size(image_grid.walls.shape[0], image_grid.walls.shape[1], name)
    if image_grid.walls.shape != layers.darkness.shape:
        _require_unambiguous_aspect_ratio(image_grid.walls, name)
    notes = [image_grid.note] if image_grid.note else []
    if layers.darkness.shape != grayscale.shape:
        notes.insert(0, f"The margin around the maze was cropped: {_format_box(box)} were read.")
    add_pale_markers(image, layers, box)
    codes = assign_markers_to_cells(layers, image_grid, legend, name)
    meanings = {floor: "free", wall: "wall"}
    symbols = [floor, wall, *MARKER_COLORS]
    return SymbolGrid(name, "picture", codes, symbols, default_legend=meanings, notes=notes)


def _open_image(content: bytes, name: str) -> Image.Image | None:
    """Decode to mode L or RGB, with EXIF rotation applied and transparency composited on white."""
    Image.preinit()
    if not content.startswith((b"\x89PNG", b"\xff\xd8\xff")):
        Image.init()  # the other plugins are slow to import
    size_error = InputError(
        f"{name} has more than the limit of {limits.MAX_IMAGE_PIXELS:,} pixels. "
        "Save it with fewer pixels per cell."
    )
    try:
        with warnings.catch_warnings(action="ignore"):
            formats = [format_name for format_name in Image.ID if format_name not in UNSAFE_FORMATS]
            image = Image.open(io.BytesIO(content), formats=formats)
            if image.width * image.height <= limits.MAX_IMAGE_PIXELS:
                ImageOps.exif_transpose(image, in_place=True)
                return _flatten_image(image)
    except UnidentifiedImageError:
        return None
    except Image.DecompressionBombError:
        raise size_error from None
    except Exception:  # Pillow's decoders raise many exception types
        raise InputError(f"{name} is a corrupt or truncated image. Save it again.") from None
    raise size_error


def _flatten_image(image: Image.Image) -> Image.Image:
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        values = np.asarray(image, np.float32)
        grey = (values - values.min()) * (255 / (np.ptp(values) or 1))
        if "transparency" in image.info:
            grey = np.where(values == image.info["transparency"], 255, values / 257)
        return Image.fromarray(grey.astype(np.uint8))
    if image.has_transparency_data:
        background = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(background, image.convert("RGBA"))
    return image.convert("L" if image.mode in ("1", "L") else "RGB")


def _find_maze(image: Image.Image, grayscale: PixelArray, name: str) -> _MazeCandidate:
    """Return the only maze in `image`: the full image, or a region with an outer wall."""
    full_box = np.s_[0 : image.height, 0 : image.width]
    candidates: list[_MazeCandidate] = []
    for box in [full_box, *(box for box in find_enclosed_boxes(grayscale) if box != full_box)]:
        layers = split_image_layers(image, grayscale, box)
        is_only_content = _is_only_content(grayscale, box)
        image_grid = detect_grid(layers.darkness, layers.color_codes > 0, is_only_content)
        if image_grid is None or (_has_margin(image_grid.walls) and not layers.color_codes.any()):
            continue
        if box != full_box and not _is_maze(image_grid.walls, is_only_content):
            continue
        candidate = _MazeCandidate(box, layers, image_grid)
        outer = next(
            (other for other in candidates if min(compute_margins(other.box, box)) >= 0), None
        )
        if outer is None:
            candidates.append(candidate)
        elif _is_frame(outer, candidate, grayscale):
            candidates[candidates.index(outer)] = candidate
    if len(candidates) > 1:
        raise InputError(
            f"{name} holds more than one maze, at {_format_box(candidates[0].box)} and at "
            f"{_format_box(candidates[1].box)}. Crop it to one."
        )
    if not candidates:
        raise InputError(
            f"{name}: found no grid of dark and light cells. Crop the image to the maze, upright "
            "and with no text or grey cells in it. If the walls are the light part, use "
            f"{format_option('legend', '"light=wall,dark=free"')}. If each pixel is a cell, save "
            f"it as a .npy array."
        )
    return candidates[0]


def _require_unambiguous_aspect_ratio(walls: Mask, name: str) -> None:
    """Reject a grid whose rows or columns all repeat, since larger cells fit the same pixels."""
    edges = [np.flatnonzero(np.diff(lines, axis=0).any(axis=1)) + 1 for lines in (walls, walls.T)]
    rows, cols = walls.shape
    row_repeat, col_repeat = (
        int(np.gcd.reduce(indices, initial=length)) if indices.size else 1
        for indices, length in zip(edges, walls.shape, strict=True)
    )
    if row_repeat != col_repeat:
        raise InputError(
            f"{name}: the cell aspect ratio is ambiguous: the image fits both {rows}x{cols} and "
            f"{rows // row_repeat}x{cols // col_repeat} cells (rows x columns). "
            "Resize it to one pixel per cell, or save the grid as a .npy array."
        )


def _has_margin(walls: Mask) -> bool:
    """Return True if floor surrounds a dense maze, so that a path could bypass the maze.

    A dark border two cells deep also counts: it is the floor around a maze with light walls.
    """
    depth = 2 if walls[0, 0] else 1
    foreground = walls != walls[0, 0]
    if not foreground.any() or foreground.sum() > foreground[depth:-depth, depth:-depth].sum():
        return False
    rows, cols = (np.flatnonzero(foreground.any(axis=axis)) for axis in (1, 0))
    inner = foreground[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
    return bool(min(inner.shape) >= 5 and inner.mean() > 0.3)


def _is_only_content(grayscale: PixelArray, box: BoundingBox) -> bool:
    """Return True if every pixel outside `box` has the maximum brightness of `grayscale`."""
    outside = grayscale.copy()
    outside[box] = grayscale.max()
    return bool(outside.min() == grayscale.max())


def _is_maze(walls: Mask, is_only_content: bool) -> bool:
    """Return False for a small or empty box beside other content, such as a button or a letter."""
    inside = walls[1:-1, 1:-1]
    return not inside.all() and (is_only_content or (min(walls.shape) >= 5 and bool(inside.any())))


def _is_frame(outer: _MazeCandidate, inner: _MazeCandidate, grayscale: PixelArray) -> bool:
    """Return True if `outer` only adds a margin or frame to `inner`: no marker, few corners."""

    def count_corners(walls: Mask) -> int:
        padded = np.pad(walls, 1)
        return int(np.count_nonzero(np.diff(np.diff(padded, axis=0), axis=1)))

    darkest = grayscale <= grayscale.min() + np.ptp(grayscale) // 5
    top, bottom, left, right = compute_margins(outer.box, inner.box)
    # If `inner` spans the full width or height, its boundary is a corridor, not a margin.
    if top == bottom == 0 or left == right == 0 or not is_isolated(darkest, inner.box):
        return False
    has_same_markers = np.count_nonzero(outer.layers.color_codes) == np.count_nonzero(
        inner.layers.color_codes
    )
    return bool(has_same_markers) and 2 * count_corners(inner.grid.walls) >= count_corners(
        outer.grid.walls
    )


def _format_box(box: BoundingBox) -> str:
    return f"pixels x {box[1].start}-{box[1].stop - 1}, y {box[0].start}-{box[0].stop - 1}"
