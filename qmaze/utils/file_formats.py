"""Detect a file's container format from its first bytes. File extensions are not used."""

import re
from enum import Enum, auto
from pathlib import Path

from qmaze.utils.files import preview_text, resolve_path

SIGNATURE_BYTES = 2000
"""The number of leading bytes that `detect_file_format` inspects."""


class FileFormat(Enum):
    NPY = auto()
    ZIP = auto()
    PICKLE = auto()
    """A pickle, or a `.npy` file of pickled objects."""
    LEGACY_WORKBOOK = auto()
    VECTOR_IMAGE = auto()
    BINARY = auto()
    """Any other data that is not text, and the ASCII raster formats."""
    TEXT = auto()


SIGNATURES = {
    FileFormat.NPY: (b"\x93NUMPY",),
    FileFormat.ZIP: (b"PK\3\4",),
    FileFormat.PICKLE: (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"),
    FileFormat.LEGACY_WORKBOOK: (b"\xd0\xcf\x11\xe0",),
    FileFormat.VECTOR_IMAGE: (b"%PDF-", b"%!PS", b"\xc5\xd0\xd3\xc6", b"<svg"),
}
# Netpbm, XBM and XPM.
ASCII_RASTER_PATTERN = re.compile(r"P[1-6]\s+(#.*\s+)*\d+\s+\d+\s|#define \w*_width |/\* XPM")


def detect_file_format(content: bytes) -> FileFormat:
    """Return the format of the file that starts with `content`."""
    prefix = content[:SIGNATURE_BYTES]
    for file_format, signatures in SIGNATURES.items():
        if prefix.startswith(signatures):
            is_pickled = file_format is FileFormat.NPY and b"'|O'" in prefix.partition(b"\n")[0]
            return FileFormat.PICKLE if is_pickled else file_format
    text = preview_text(prefix)
    # The prefix may end inside a multi-byte character.
    is_binary = "\0" in text or "\N{REPLACEMENT CHARACTER}" in text[:-1]
    return FileFormat.BINARY if is_binary or ASCII_RASTER_PATTERN.match(text) else FileFormat.TEXT


def read_file_format(path: str | Path) -> FileFormat:
    """Return the format of the file at `path`, reading only its first bytes."""
    with resolve_path(path).open("rb") as stream:
        return detect_file_format(stream.read(SIGNATURE_BYTES))
