"""Seeded images of known mazes, with margins, resampling, blur and lossy compression."""

import io
import random

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

from qmaze.errors import InputError
from qmaze.maze.readers.loader import read_maze
from tests.helpers.maze_formats import format_rows, generate_open_grid, generate_perfect_maze

COLOR_SCHEMES = [("black", "white")] * 4 + [
    ("#222", "#eee"),
    ("navy", "white"),
    ("#333", "#fdf6e3"),
]
FORMATS = ["PNG", "PNG", "JPEG", "JPEG", "GIF", "BMP", "WEBP", "TIFF"]


def draw_maze(rng, rows, wall, passage, marker_style):
    """Draw `rows` with rows and columns alternately `wall` and `passage` pixels wide."""
    row_edges, column_edges = (
        np.cumsum([0, *[wall, passage] * side][: side + 1]) for side in np.shape(to_array(rows))
    )
    wall_color, floor_color = rng.choice(COLOR_SCHEMES)
    image = Image.new("RGB", (column_edges[-1], row_edges[-1]), floor_color)
    canvas = ImageDraw.Draw(image)
    for (row, col), cell in np.ndenumerate(to_array(rows)):
        box = np.array(
            [column_edges[col], row_edges[row], column_edges[col + 1] - 1, row_edges[row + 1] - 1]
        )
        if cell == "#":
            canvas.rectangle(box.tolist(), wall_color)
        elif cell in "SG" and marker_style:
            colour = "#00b000" if cell == "S" else "red"
            inset = box + np.array([1, 1, -1, -1]) * (passage // 6)
            if marker_style == "dots":
                canvas.ellipse(inset.tolist(), colour)
            else:
                canvas.rectangle(box.tolist(), colour)
    return image


def to_array(rows):
    return np.array([list(row) for row in rows])


def add_surroundings(rng, image):
    """Return `image` with a random margin, caption, border or window decoration."""
    kind = rng.choice(["none", "margin", "caption", "frame", "window"])
    if kind != "none":
        image = ImageOps.expand(image, tuple(rng.randint(14, 60) for _ in range(4)), "white")
    if kind in ("caption", "window"):
        ImageDraw.Draw(image).text((8, 0), "Maze 12 by 8", "black")
    if kind == "frame":
        image = ImageOps.expand(image, rng.randint(1, 12), rng.choice(["black", "grey", "brown"]))
    if kind == "window":
        image = ImageOps.expand(image, (2, 28, 2, 2), rng.choice(["#ddd", "#303030"]))
        canvas = ImageDraw.Draw(image)
        canvas.text((50, 8), "maze.png - Viewer", "grey")
        canvas.ellipse((8, 8, 20, 20), "red")
        canvas.ellipse((26, 8, 38, 20), "green")
        image = ImageOps.expand(image, rng.randint(0, 80), rng.choice(["#3a6ea5", "#111", "#ccc"]))
    return image


def generate_degraded_image(seed):
    """Return an image's bytes, its legend and the expected rows."""
    rng = random.Random(seed)
    wall = passage = rng.randint(5, 20)
    marker_style = rng.choice([None, None, "dots", "squares"])
    if rng.random() < 0.15:
        rows, marker_style = (
            generate_open_grid(rng, rng.randint(5, 14), rng.randint(5, 14)),
            "squares",
        )
        image = draw_maze(rng, rows, wall, passage, marker_style)
    else:
        rows = generate_perfect_maze(rng, rng.randint(3, 12), rng.randint(3, 12))
        if rng.random() < 0.5:
            wall, passage = rng.randint(2, 4), rng.randint(12, 28)
        if marker_style:  # move the markers from the border gaps to the adjacent cells
            cells = to_array(rows)
            cells[1, rows[0].index("S")], cells[-2, rows[-1].index("G")] = "S", "G"
            cells[[0, -1]] = "#"
            rows = ["".join(row) for row in cells]
        image = add_surroundings(rng, draw_maze(rng, rows, wall, passage, marker_style))
    if rng.random() < 0.6:
        scale = rng.uniform(0.7, 2.2)
        size = round(image.width * scale), round(image.height * scale * rng.choice([1, 1, 1, 1.2]))
        image = image.resize(size, rng.choice(list(Image.Resampling)))
    if rng.random() < 0.15:
        image = image.filter(ImageFilter.GaussianBlur(rng.uniform(0.3, 1)))
    stream = io.BytesIO()
    kind = rng.choice(FORMATS)
    image.save(stream, kind, **{"quality": rng.randint(35, 95)} if kind in "JPEG WEBP" else {})
    return stream.getvalue(), marker_style and "green=start,red=goal", rows


def classify_read_result(seed):
    """Parse the image for `seed`, and return "correct", "wrong" or "refused" (InputError)."""
    content, legend, rows = generate_degraded_image(seed)
    try:
        return "correct" if format_rows(read_maze(content, "m", legend=legend)) == rows else "wrong"
    except InputError:
        return "refused"
