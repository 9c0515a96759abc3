"""Load a distribution of mazes: `random:ROWSxCOLS[,OPTION=VALUE...]`, or a directory."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from qmaze.config.validators import UNIT_INTERVAL, make_choice_validator, make_integer_validator
from qmaze.errors import InputError, quote_value, suggest_match
from qmaze.maze.cells import CellType
from qmaze.maze.distribution import MazeSet, RandomMazes
from qmaze.maze.generator import STYLES
from qmaze.maze.local_rules import encode_cells, find_local_cell_types, merge_cell_types
from qmaze.maze.model import Maze
from qmaze.tasks.problem import Problem

RANDOM_PREFIX = "random:"
SIZE_PATTERN = re.compile(r"([0-9]{1,12})\s*[xX\N{MULTIPLICATION SIGN}]\s*([0-9]{1,12})")
OPTION_VALIDATORS = {
    "style": make_choice_validator(*STYLES),
    "loops": UNIT_INTERVAL,
    "pits": UNIT_INTERVAL,
    "seed": make_integer_validator(0, 2**63 - 1),
}
SIDECAR_SUFFIXES = (".episodes.csv", ".path.csv")


def parse_random_mazes(name: str) -> RandomMazes:
    size, *items = (part.strip() for part in name.removeprefix(RANDOM_PREFIX).split(","))
    if not (size_match := SIZE_PATTERN.fullmatch(size)):
        raise InputError(
            f"{quote_value(name)} has no size. Write rows, x, then columns, as in random:11x11."
        )
    options: dict[str, Any] = {}
    for item in items:
        key, _, value = map(str.strip, item.partition("="))
        if key not in OPTION_VALIDATORS:
            hint = suggest_match(key, OPTION_VALIDATORS)
            raise InputError(f"{quote_value(name)} has no option {quote_value(key)}. {hint}")
        if key in options:
            raise InputError(f"{quote_value(name)} sets {key} twice. Keep one.")
        validator = OPTION_VALIDATORS[key]
        try:
            options[key] = validator.parse(value)
        except ValueError as error:
            raise InputError(
                f"{quote_value(name)}: {key}: {error}. It takes {validator.description}."
            ) from None
    return RandomMazes(int(size_match[1]), int(size_match[2]), **options)


def load_random_problem(name: str) -> Problem:
    distribution = parse_random_mazes(name)
    (example,) = distribution.iter_test_mazes(1, seed=0)
    return Problem(name, example, distribution=distribution)


def list_maze_files(directory: Path) -> list[Path]:
    """Return the files in `directory`, except hidden ones, documentation and saved runs."""
    paths = [path for path in sorted(directory.iterdir()) if path.is_file()]
    sidecars = {path for path in paths if path.name.endswith(SIDECAR_SUFFIXES)}
    run_stems = {path.name.rsplit(".", 2)[0] for path in sidecars}
    return [
        path
        for path in paths
        if not (path.name.lower().startswith((".", "readme")) or path.suffix.lower() == ".md")
        and path not in sidecars
        and not (path.suffix == ".npy" and path.stem in run_stems)
    ]


def load_directory_problem(directory: Path, load_file: Callable[[Path], Problem]) -> Problem:
    """Read each maze file in `directory` with `load_file`, and give all the same cell types."""
    mazes: dict[str, Maze] = {}
    for path in list_maze_files(directory):
        if (maze := load_file(path).maze) is None:
            raise InputError(f"{path} is not a maze. A directory must contain only mazes.")
        mazes[str(path)] = maze
    if not mazes:
        raise InputError(f"{directory} is a directory with no maze files.")
    first_name, first_maze = next(iter(mazes.items()))
    used_types: list[CellType] = []
    for name, maze in mazes.items():
        used_types += find_local_cell_types(maze, name).values()
        if maze.settings != first_maze.settings:
            raise InputError(
                f"{first_name} and {name} have different settings. The mazes of a directory must "
                "have the same rewards and dynamics."
            )
    cell_types = merge_cell_types(used_types, str(directory))
    encoded_mazes = tuple(
        Maze(
            encode_cells(maze, name, cell_types),
            maze.start,
            format_description=Path(name).name,
            cell_types=cell_types,
            settings=maze.settings,
        )
        for name, maze in mazes.items()
    )
    # The reader's assumptions are reported once each, with the first file that they apply to.
    notes = {
        note: f"{name}: {note}" for name, maze in reversed(mazes.items()) for note in maze.notes
    }
    example = replace(encoded_mazes[0], notes=tuple(sorted(notes.values())))
    return Problem(str(directory), example, distribution=MazeSet(encoded_mazes))
