"""Shell completion of algorithm names and samples."""

from collections.abc import Callable, Iterable

from qmaze.agents.registry import list_builtin_names
from qmaze.utils.files import SAMPLE_PREFIX, list_samples

Completer = Callable[[str], list[str]]


def make_name_completer(setting: str) -> Completer:
    """Return a completer of the built-in values of `algorithm` or `exploration`."""

    def list_names(incomplete: str) -> list[str]:
        return filter_by_prefix(list_builtin_names(setting), incomplete)

    return list_names


def list_sample_mazes(incomplete: str) -> list[str]:
    return list_sample_references("mazes", incomplete)


def list_sample_configs(incomplete: str) -> list[str]:
    return list_sample_references("configs", incomplete)


def list_sample_names(incomplete: str) -> list[str]:
    return filter_by_prefix(sorted(list_samples("mazes") | list_samples("configs")), incomplete)


def list_sample_references(directory_name: str, incomplete: str) -> list[str]:
    """Return nothing until "sam" is typed, so that the shell completes file names instead."""
    if not incomplete.startswith(SAMPLE_PREFIX[:3]):
        return []
    references = (SAMPLE_PREFIX + name for name in list_samples(directory_name))
    return filter_by_prefix(references, incomplete)


def filter_by_prefix(names: Iterable[str], prefix: str) -> list[str]:
    return [name for name in names if name.startswith(prefix)]
