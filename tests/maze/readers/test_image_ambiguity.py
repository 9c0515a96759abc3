"""Cell aspect ratios, markers with the hue of free cells, and markers that fill a cell."""

import io
from pathlib import Path

import pytest
from PIL import Image

import qmaze
from qmaze.maze.readers.loader import read_maze

IMAGE_DIRECTORY = Path(__file__).parents[2] / "fixtures" / "pictures"
LEGEND = "blue=start,red=goal"


def open_image(name):
    with Image.open(IMAGE_DIRECTORY / name) as image:
        return image.convert("RGB")


def read_image(image, legend=None, image_format="PNG"):
    stream = io.BytesIO()
    image.save(stream, image_format)
    return read_maze(stream.getvalue(), "maze", legend=legend)


@pytest.mark.parametrize(("angle", "shapes"), [(0, "5x12 and 5x6"), (90, "12x5 and 6x5")])
def test_read_image_ambiguous_aspect_ratio_names_both_shapes(angle, shapes):
    with pytest.raises(qmaze.InputError, match=shapes):
        read_image(open_image("wide-cells.png").rotate(angle, expand=True))


def test_read_image_resized_to_one_pixel_per_cell_gives_nine_moves():
    image = open_image("wide-cells.png").resize((6, 5), Image.Resampling.NEAREST)
    maze = read_image(image, "light=free,dark=wall")
    assert qmaze.solve(maze).moves == 9


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
def test_read_image_marker_in_floor_hue_requires_legend(image_format):
    with pytest.raises(qmaze.InputError, match="yellow"):
        read_image(open_image("yellow-on-amber.png"), image_format=image_format)


def test_read_image_marker_fills_room_gives_eight_moves():
    assert qmaze.solve(read_image(open_image("filled-cell-marks.png"), LEGEND)).moves == 8


def test_read_image_marker_painted_over_wall_raises():
    image = open_image("filled-cell-marks.png")
    image.paste("red", (80, 80, 120, 120))
    with pytest.raises(qmaze.InputError, match="may be a wall"):
        read_image(image, LEGEND)
