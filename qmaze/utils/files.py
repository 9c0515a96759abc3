"""Read an input: a file, standard input (`-`) or a bundled sample (`sample:NAME`)."""

import os
import sys
from functools import cache
from pathlib import Path
from typing import TextIO

lazy import webencodings

from qmaze import limits
from qmaze.errors import InputError, quote_value, suggest_match

SAMPLE_PREFIX = "sample:"


@cache
def list_samples(collection: str) -> dict[str, Path]:
    """Return the bundled `mazes` or `configs`, by name."""
    package = Path(__file__).parent.parent
    # A wheel has them inside the package, and a checkout beside it.
    parent_directory = package if (package / collection).is_dir() else package.parent
    return {path.stem: path for path in sorted((parent_directory / collection).iterdir())}


def resolve_path(name: str | Path, collection: str = "mazes") -> Path:
    """Return the existing file that `name` refers to."""
    if str(name).startswith(SAMPLE_PREFIX):
        samples, sample_name = (
            list_samples(collection),
            Path(str(name).removeprefix(SAMPLE_PREFIX)).stem,
        )
        if sample_name not in samples:
            hint = suggest_match(sample_name, samples)
            raise InputError(f"There is no sample {quote_value(sample_name)}. {hint}")
        return samples[sample_name]
    path = Path(name)
    if path.is_dir():
        raise InputError(f"{name} is a directory. Name a file inside it.")
    if not path.exists():
        raise InputError(f"{name}: no such file. Check the name and the working directory.")
    return path


def read_input_bytes(
    name: str | Path, collection: str = "mazes", limit: int = limits.MAX_FILE_BYTES
) -> bytes:
    if name == "-":
        data = sys.stdin.buffer.read(limit + 1)
    else:
        with resolve_path(name, collection).open("rb") as stream:
            data = stream.read(limit + 1)
    check_size_limit(data, name, limit)
    return data


def check_size_limit(data: bytes, name: str | Path, limit: int) -> None:
    if len(data) > limit:
        raise InputError(f"{name} is larger than the limit of {limit // 2**20} MB.")


def decode_text(data: bytes, name: str | Path) -> str:
    """Decode strictly: UTF-8, or the encoding that a byte order mark specifies."""
    try:
        text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: byte 0x{error.object[error.start]:02X} is not "
            f"{error.encoding.upper()}. The file may have a legacy encoding, such as Windows-1252. "
            'Save it as UTF-8 (in Excel, "CSV UTF-8").'
        ) from None
    return text


def preview_text(data: bytes) -> str:
    """Decode lossily, only to detect the format of data that may be binary or truncated."""
    text: str = webencodings.decode(data, "utf-8", errors="replace")[0]
    return text


def discard_output(stream: TextIO) -> None:
    """Redirect `stream` to the null device, so that a failed write does not recur at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
