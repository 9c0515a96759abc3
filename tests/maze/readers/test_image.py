"""An image gives the maze that it shows, or an InputError."""

import io
import random
from collections import Counter

import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageOps

from qmaze.errors import InputError
from qmaze.maze.readers.loader import read_maze
from tests.helpers.maze_formats import (
    format_rows,
    generate_open_grid,
    generate_perfect_maze,
    serialize_png,
    to_grayscale,
)
from tests.helpers.maze_images import classify_read_result

ROWS = generate_perfect_maze(random.Random(1), 4, 5)
MARKER_LEGEND = "blue=start,red=goal"


def render_image(scale=8):
    return Image.fromarray(to_grayscale(ROWS, scale).astype(np.uint8))


def read_rows(image, image_format="PNG", legend=None, **options):
    stream = io.BytesIO()
    image.save(stream, image_format, **options)
    return format_rows(read_maze(stream.getvalue(), "m", legend=legend))


def test_read_image_degraded_is_correct_or_raises():
    outcomes = Counter(map(classify_read_result, range(5000, 5080)))
    assert outcomes["wrong"] == 0 and outcomes["correct"] >= 68


@pytest.mark.parametrize("image_format", ["PNG", "JPEG"])
@pytest.mark.parametrize("color", [(255, 192, 203), (255, 225, 225)])
def test_read_image_pale_marker_requires_legend(image_format, color):
    expected = ["#S#####", "#.#...#", "#.#.#.#", "#...#G#", "#######"]
    image = Image.fromarray(to_grayscale(expected, 16).astype(np.uint8)).convert("RGB")
    image.paste(color, (80, 48, 96, 64))
    with pytest.raises(InputError, match=r"cell 3,5: unknown symbol 'pale-red'"):
        read_rows(image, image_format)
    assert read_rows(image, image_format, "pale-red=goal") == expected


def test_read_image_pale_floor_has_no_markers():
    assert read_rows(ImageOps.colorize(render_image(), "navy", "pink")) == ROWS


@pytest.mark.parametrize(
    "image_format", ["PNG", "JPEG", "GIF", "BMP", "TIFF", "WEBP", "PPM", "TGA", "PCX"]
)
@pytest.mark.parametrize("scale", [1, 7])
def test_read_image_each_file_format_returns_grid(image_format, scale):
    assert read_rows(render_image(scale), image_format, quality=95) == ROWS


def test_read_image_ascii_raster_returns_grid():
    assert read_rows(render_image(3).convert("1"), "XBM") == ROWS
    assert format_rows(read_maze(b"P2\n3 2\n9\n9 0 9\n9 9 9\n", "m")) == ["S#.", "..G"]


def test_read_image_postscript_raises():
    with pytest.raises(InputError, match="vector drawing"):
        read_rows(render_image(), "EPS")


def test_read_image_applies_bit_depth_alpha_and_orientation():
    walls = to_grayscale(ROWS, 4) == 0
    image_16_bit = Image.fromarray(np.where(walls, 9000, 0).astype(np.uint16))
    assert read_rows(image_16_bit, transparency=0) == ROWS
    assert read_rows(Image.fromarray(np.where(walls, 300, 60_000).astype(np.uint16))) == ROWS
    assert read_rows(Image.fromarray(np.where(walls, 0, 1).astype(np.float32)), "TIFF") == ROWS
    rgba = np.stack([0 * walls] * 3 + [255 * walls], axis=-1)
    assert format_rows(read_maze(serialize_png(rgba, "RGBA"), "m")) == ROWS
    exif = Image.Exif()
    exif[0x0112] = 6  # Orientation: rotate 90 degrees clockwise
    assert read_rows(render_image().rotate(90, expand=True), "JPEG", exif=exif) == ROWS


def test_read_image_margin_noise_and_frame_are_cropped():
    noisy_image = ImageOps.expand(render_image(6), 5, 255)
    noisy_image.paste(0, (20, 2, 23, 3))
    assert read_rows(noisy_image) == ROWS
    framed = render_image(6)
    for width, level in ((1, 90), (1, 200), (5, 90)):
        framed = ImageOps.expand(framed, width, level)
    assert read_rows(framed) == ROWS


@pytest.mark.parametrize("margin", [0, 6, 13])
def test_read_image_straight_corridor_is_not_cropped(margin):
    rows = ["#S#####", "#.#...#", "#.#.#.#", "#...#.#", "#.#...#", "#G#####"]
    assert (
        format_rows(
            read_maze(
                serialize_png(np.pad(to_grayscale(rows, 6), margin, constant_values=255)), "m"
            )
        )
        == rows
    )


def test_read_image_color_patch_marks_one_cell():
    image = ImageOps.expand(Image.new("RGB", (31, 31), "white"), 1, "black")
    image.paste("black", (16, 16, 17, 33))
    image.paste("blue", (4, 20, 12, 29))
    image.paste("red", (21, 20, 29, 29))
    assert read_rows(image, legend=MARKER_LEGEND) == ["#####", "#...#", "#.#.#", "#S#G#", "#####"]
    with pytest.raises(InputError, match="--legend"):
        read_rows(image)
    with pytest.raises(InputError, match="nothing in the maze is a clear green"):
        read_rows(image, legend="green=start,red=goal,blue=free")


def test_read_image_filled_cells_are_all_marked():
    pixels = np.stack([to_grayscale(["S.#..", "..#..", "....G"])] * 3, axis=-1)
    pixels[0, 0], pixels[2, 4], pixels[0, 3:] = (0, 0, 255), (255, 0, 0), (255, 255, 0)
    maze = read_maze(serialize_png(pixels, "RGB"), "m", legend=f"{MARKER_LEGEND},yellow=pit")
    assert format_rows(maze) == ["S.#HH", "..#..", "....G"]


@pytest.mark.parametrize("line", [0, 255])
def test_read_image_grid_lines_are_ignored(line):
    pixels = to_grayscale(ROWS, 20)
    pixels[::20], pixels[:, ::20] = line, line
    assert format_rows(read_maze(serialize_png(pixels), "m")) == ROWS


@pytest.mark.parametrize("margin", [0, 13, 16])
def test_read_image_light_walls_require_legend(margin):
    image = ImageOps.expand(ImageOps.invert(render_image()), margin, 0)
    assert read_rows(image, legend="light=wall,dark=free") == ROWS
    with pytest.raises(InputError, match="light=wall"):
        read_rows(image)


@pytest.mark.parametrize("side", [13, 17, 25, 37])
def test_read_image_fractional_scale_returns_grid(side):
    assert (
        read_rows(render_image(1).resize((side * 11 // 9, side), Image.Resampling.NEAREST)) == ROWS
    )


@pytest.mark.parametrize("crop", [0, 1], ids=["walled", "framed only by the axes"])
def test_read_image_plot_axes_are_cropped(crop):
    walls = (to_grayscale(ROWS) == 0)[crop : 9 - crop, crop : 11 - crop]
    figure, stream = Figure(figsize=(4, 3)), io.BytesIO()
    figure.add_subplot(title="My maze").imshow(walls, cmap="binary")
    figure.savefig(stream, format="png")
    maze = read_maze(stream.getvalue(), "m", legend="dark=wall")
    assert (maze.cells == 1).tolist() == walls.tolist()


@pytest.mark.parametrize(("wall", "passage"), [(1, 8), (2, 14), (3, 7), (4, 12)])
def test_read_image_thin_walls_returns_grid(wall, passage):
    rows = ["#S###", *["#.#.#"] * 6, "#...#", "###G#"]
    widths = [wall, passage] * 5
    pixels = to_grayscale(rows).repeat(widths[:9], 0).repeat(widths[:5], 1)
    assert format_rows(read_maze(serialize_png(pixels), "m")) == rows


def test_read_image_one_pixel_cells_returns_grid():
    rows = generate_open_grid(random.Random(2), 60, 70)
    walls = read_maze(serialize_png(to_grayscale(rows)), "m").cells == 1
    assert (walls == (to_grayscale(rows) == 0)).all()


def draw_rings():
    image = Image.new("L", (200, 200), 255)
    for inset in range(5, 90, 15):
        ImageDraw.Draw(image).arc(
            (inset, inset, 199 - inset, 199 - inset), inset * 4, inset * 4 + 330
        )
        ImageDraw.Draw(image).arc((inset, inset, 199 - inset, 199 - inset), 0, 300, 0, 2)
    return image


def draw_lettered_maze():
    image = render_image(20)
    ImageDraw.Draw(image).text((26, 24), "S", 0)
    return image


@pytest.mark.parametrize(
    "image",
    [
        draw_rings,
        draw_lettered_maze,
        lambda: render_image().rotate(7, expand=True, fillcolor=255),
        lambda: Image.linear_gradient("L"),
        lambda: Image.fromarray(np.random.default_rng(0).integers(0, 256, (50, 50), np.uint8)),
        lambda: ImageOps.expand(ImageOps.crop(render_image(), 8), 16, 255),
    ],
    ids=["rings", "letter", "tilted", "gradient", "noise", "margin but no outer wall"],
)
def test_read_image_without_grid_raises(image):
    with pytest.raises(InputError, match="found no grid"):
        read_rows(image())


def test_read_image_two_mazes_raises():
    canvas = Image.new("L", (230, 100), 255)
    canvas.paste(render_image(), (9, 11))
    canvas.paste(render_image(), (126, 11))
    with pytest.raises(InputError, match="more than one maze"):
        read_rows(canvas)
