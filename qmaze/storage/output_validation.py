"""Reject an output file that cannot or must not be written, before any computation."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

from qmaze.config.loader import read_config
from qmaze.errors import InputError
from qmaze.tasks.loader import load_problem
from qmaze.utils.atomic import check_writable
from qmaze.utils.option_names import format_option


def is_directory_path(name: str | Path) -> bool:
    """Return True for a directory, or for a name with a trailing slash, which `Path` drops."""
    return str(name).endswith(("/", os.sep)) or Path(name).is_dir()


def validate_output_path(
    name: str | Path,
    is_replaceable: Callable[[Path], bool],
    *,
    force: bool,
    inputs: Iterable[object] = (),
) -> None:
    """Raise unless `name` is writable, and is new, replaceable or overridden by `force`."""
    path = Path(name)
    if is_directory_path(name):
        raise InputError(f"{name} is a directory. Name a file instead.")
    # The file may not exist, or another run may rename it concurrently.
    with suppress(FileNotFoundError, NotADirectoryError):
        if not S_ISREG(path.stat().st_mode):
            raise InputError(f"{path} is a device. Name a file instead.")
        if not is_replaceable(path):
            check_overwrite_allowed(path, force, inputs)
    check_writable(path)


def check_overwrite_allowed(path: Path, force: bool, inputs: Iterable[object]) -> None:
    if any(Path(str(name)).is_file() and path.samefile(str(name)) for name in inputs):
        raise InputError(f"{path} is an input, which qmaze never overwrites.")
    if is_maze_or_config(path):
        raise InputError(f"{path} is a maze or a config, which qmaze never overwrites.")
    if not force:
        raise InputError(
            f"{path} exists, and qmaze did not write it. Choose another name, or add "
            f"{format_option('force')}."
        )


def is_maze_or_config(path: Path) -> bool:
    with suppress(InputError):
        return bool(load_problem(path))
    with suppress(InputError):
        return bool(read_config(path))
    return False
