"""Draw the agent in a grid as an RGB image, for videos and `render_mode="rgb_array"`."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from qmaze.errors import InputError
from qmaze.maze.cells import CELL_TRAITS, CellKind, CellType, Position
from qmaze.maze.model import Maze
from qmaze.tasks.task import Task

type Color = tuple[int, int, int]

CELL_COLORS: dict[CellKind, Color] = {
    CellKind.FREE: (255, 255, 255),
    CellKind.WALL: (32, 32, 32),
    CellKind.GOAL: (102, 204, 153),
    CellKind.PIT: (235, 130, 110),
    CellKind.CLIFF: (189, 189, 189),
    CellKind.FOOD: (200, 235, 190),
    CellKind.COIN: (250, 220, 100),
    CellKind.KEY: (240, 180, 80),
    CellKind.DOOR: (190, 145, 100),
    CellKind.PORTAL: (215, 160, 235),
}
REWARD_CELL_COLOR, GRID_COLOR = (225, 215, 240), (220, 220, 220)
AGENT_COLOR, TRAIL_COLOR = (0, 90, 200), (120, 180, 240)
# The longer side of an image is about TARGET_PIXELS. A larger maze is scaled to MAX_PIXELS.
TARGET_PIXELS, MAX_PIXELS, MAX_CELL_PIXELS = 512, 1024, 64
MIN_LABELED_CELL_PIXELS, MIN_AGENT_RADIUS = 12, 4


class GridRenderer:
    """Draws the states of `task`, which must be a maze or an MDP with a grid layout."""

    def __init__(self, task: Task) -> None:
        maze, layout = task.problem.display_maze, task.mdp.layout
        if maze is None or layout is None:
            raise InputError(f"{task.problem.name} has no grid, so an episode cannot be drawn.")
        self.maze, self.layout = maze, layout
        side = max(maze.rows, maze.cols)
        self.cell_pixels = min(max(TARGET_PIXELS // side, 2), MAX_CELL_PIXELS, MAX_PIXELS / side)
        if self.cell_pixels > 1:
            self.cell_pixels = int(self.cell_pixels)
        self.background_key: tuple[int, int] | None = None
        """The (stage, inventory) of the cached `background`."""
        self.position = maze.start
        """The agent's latest cell. An off-grid terminal state is drawn there."""

    def render(self, state: int, stage: int = -1, trail: Sequence[Position] = ()) -> Image.Image:
        """Return the grid of `stage`, with the agent in `state` and a line through `trail`."""
        if position := self.layout.get_position(state):
            self.position = position
        cache_key = stage, self.layout.get_inventory(state)
        if self.background_key is None or (position and cache_key != self.background_key):
            maze = self.maze.stages[stage].remove_collected_pickups(cache_key[1])
            self.background, self.background_key = self.draw_background(maze), cache_key
        image = self.background.copy()
        canvas = ImageDraw.Draw(image)
        if len(trail) > 1:
            points = list(map(self.get_center, trail))
            canvas.line(points, TRAIL_COLOR, width=max(2, int(self.cell_pixels / 8)))
        radius = max(0.32 * self.cell_pixels, MIN_AGENT_RADIUS)
        canvas.circle(self.get_center(self.position), radius, AGENT_COLOR)
        return image

    def get_center(self, position: Sequence[int]) -> tuple[float, float]:
        return (position[1] + 0.5) * self.cell_pixels, (position[0] + 0.5) * self.cell_pixels

    def draw_background(self, maze: Maze) -> Image.Image:
        scale = self.cell_pixels
        palette = np.array(list(map(get_cell_color, maze.cell_types)), np.uint8)
        size = max(1, round(maze.cols * scale)), max(1, round(maze.rows * scale))
        pixels = np.array(Image.fromarray(palette[maze.cells]).resize(size, Image.Resampling.BOX))
        is_labeled = scale >= MIN_LABELED_CELL_PIXELS
        if is_labeled:
            for lines in (pixels[:: int(scale)], pixels[:, :: int(scale)]):
                np.minimum(lines, np.array(GRID_COLOR, np.uint8), out=lines)
        if maze.thin_walls is not None and scale >= 2:
            draw_thin_walls(pixels, maze.thin_walls, int(scale))
        image = Image.fromarray(pixels)
        if is_labeled:
            canvas, font = ImageDraw.Draw(image), ImageFont.load_default(0.55 * scale)
            for position in np.argwhere(maze.kinds > CellKind.WALL).tolist():
                symbol = CELL_TRAITS[CellKind(maze.kinds[tuple(position)])].symbol
                canvas.text(self.get_center(position), symbol, "black", font, anchor="mm")
        return image


def get_cell_color(cell_type: CellType) -> Color:
    has_own_reward = cell_type.kind == CellKind.FREE and cell_type.reward is not None
    return REWARD_CELL_COLOR if has_own_reward else CELL_COLORS[cell_type.kind]


def draw_thin_walls(pixels: np.ndarray, thin_walls: np.ndarray, scale: int) -> None:
    """Darken the edges of each cell that `thin_walls` blocks: up, down, left and right."""
    rows, cols, _ = thin_walls.shape
    cells = pixels.reshape(rows, scale, cols, scale, 3).swapaxes(1, 2)
    width = max(1, scale // 16)
    edges = cells[:, :, :width], cells[:, :, -width:], cells[..., :width, :], cells[..., -width:, :]
    for direction, edge in enumerate(edges):
        # In a small cell, draw only the up and left edges: adjacent cells draw the other two.
        if scale > 4 or direction % 2 == 0:
            edge[thin_walls[:, :, direction]] = CELL_COLORS[CellKind.WALL]
