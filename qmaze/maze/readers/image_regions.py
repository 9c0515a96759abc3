"""Find candidate maze regions in an image with margins, frames or captions."""

from collections.abc import Iterator

import numpy as np

from qmaze.maze.readers.grid import Mask
from qmaze.maze.readers.image_grid import PixelArray

BoundingBox = tuple[slice, slice]
"""Rows and columns of pixels."""

# A region below this fraction of the foreground's area is a caption or an icon.
MIN_AREA_FRACTION = 0.015
# Maximum nesting depth of frames and backgrounds.
MAX_NESTING_DEPTH = 6


def find_enclosed_boxes(grayscale: PixelArray) -> list[BoundingBox]:
    """Return the rectangles that have a dark line along each side, largest first."""
    darkest, contrast = int(grayscale.min()), int(grayscale.max()) - int(grayscale.min())
    boxes: list[BoundingBox] = []
    # The lower threshold separates black walls from an adjacent grey frame.
    for threshold in (darkest + contrast // 2, darkest + contrast // 5):
        dark = grayscale <= threshold
        foreground = _compute_bounding_box(
            *(_find_runs(np.any(dark, axis=axis), 0) for axis in (1, 0))
        )
        for box in _iter_nested_boxes(
            dark, foreground, MIN_AREA_FRACTION * _compute_area(foreground), MAX_NESTING_DEPTH
        ):
            if box not in boxes:
                boxes.append(box)
    return sorted(boxes, key=_compute_area, reverse=True)[:20]


def compute_margins(outer: BoundingBox, inner: BoundingBox) -> list[int]:
    """Return the top, bottom, left and right margins of `inner` within `outer`."""
    pairs = zip(outer, inner, strict=True)
    return [
        gap
        for outer_range, inner_range in pairs
        for gap in (inner_range.start - outer_range.start, outer_range.stop - inner_range.stop)
    ]


def _iter_nested_boxes(
    dark: Mask, parent_box: BoundingBox, min_area: float, depth: int
) -> Iterator[BoundingBox]:
    """Yield enclosed boxes on a light background, recursing into light panels in dark regions."""
    for region, is_leaf in _iter_xy_cuts(dark, parent_box, True, min_area):
        box = _find_outer_wall(dark, region)
        if box and is_isolated(dark, region):
            yield box
        if is_leaf and depth:
            for panel, is_leaf in _iter_xy_cuts(dark, box or region, False, min_area):
                if is_leaf and panel != parent_box:
                    yield from _iter_nested_boxes(dark, panel, min_area, depth - 1)


def _iter_xy_cuts(
    dark: Mask, box: BoundingBox, foreground_value: bool, min_area: float
) -> Iterator[tuple[BoundingBox, bool]]:
    """Yield (region, is_leaf) for the recursive XY-cut of `box` at lines of background pixels.

    Inner nodes are yielded too, because a straight corridor splits a maze as a margin would.
    """
    stack = [box]
    while stack:
        box = stack.pop()
        foreground = dark[box] == foreground_value
        rows = _find_runs(foreground.any(axis=1), box[0].start)
        cols = _find_runs(foreground.any(axis=0), box[1].start)
        if not rows:
            continue
        yield _compute_bounding_box(rows, cols), len(rows) == len(cols) == 1
        if len(rows) > 1:
            stack += [(run, box[1]) for run in rows if _compute_area((run, box[1])) >= min_area]
        elif len(cols) > 1:
            stack += [(rows[0], run) for run in cols if _compute_area((rows[0], run)) >= min_area]


def _compute_bounding_box(rows: list[slice], cols: list[slice]) -> BoundingBox:
    return np.s_[rows[0].start : rows[-1].stop, cols[0].start : cols[-1].stop]


def is_isolated(dark: Mask, region: BoundingBox) -> bool:
    """Return True if no dark pixel is adjacent to `region`."""
    rows, cols = (slice(max(side.start - 1, 0), side.stop + 1) for side in region)
    return bool(np.count_nonzero(dark[rows, cols]) == np.count_nonzero(dark[region]))


def _find_outer_wall(dark: Mask, region: BoundingBox) -> BoundingBox | None:
    """Return `region` without protruding ticks and arrows, or None unless it has 4 dark sides."""
    foreground = dark[region]
    rows, cols = (np.flatnonzero(foreground.mean(axis=axis) >= 0.45).tolist() for axis in (1, 0))
    if len(rows) < 2 or len(cols) < 2:
        return None
    inner = foreground[rows[0] : rows[-1] + 1, cols[0] : cols[-1] + 1]
    # Test the two outermost pixel lines of each side, because blur erodes the first.
    sides = [inner[:2], inner[-2:], inner.T[:2], inner.T[-2:]]
    coverage = [side.any(axis=0).mean() for side in sides]
    if np.mean(coverage) < 0.65 or inner.size < 0.75 * foreground.size:
        return None
    top, left = region[0].start, region[1].start
    return np.s_[top + rows[0] : top + rows[-1] + 1, left + cols[0] : left + cols[-1] + 1]


def _find_runs(line: Mask, offset: int) -> list[slice]:
    """Return a slice, shifted by `offset`, for each run of True values in `line`."""
    changes = np.flatnonzero(np.diff(line, prepend=False, append=False)) + offset
    return [slice(start, stop) for start, stop in changes.reshape(-1, 2).tolist()]


def _compute_area(box: BoundingBox) -> int:
    return int((box[0].stop - box[0].start) * (box[1].stop - box[1].start))
