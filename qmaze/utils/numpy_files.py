"""Read `.npy` and `.npz` files. Sizes are checked before allocation, and nothing is unpickled."""

import io
import math
import warnings
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO, NamedTuple
lazy import zipfile
lazy import zlib

import numpy as np
from numpy.lib import format as npy


class NumpyFileError(ValueError):
    """An unreadable file. The message is the cause, without the file name."""


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]

    @property
    def element_count(self) -> int:
        return math.prod(self.shape)


def read_npy_header(stream: BinaryIO) -> NpyHeader:
    """Read the header of the array at the current position of `stream`."""
    try:
        with warnings.catch_warnings(action="ignore"):
            is_version_1 = npy.read_magic(stream) == (1, 0)
            read_header = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
            return NpyHeader(*read_header(stream))
    except ValueError, SyntaxError, TokenError, TypeError, RecursionError, MemoryError:
        raise NumpyFileError("the .npy header is truncated or corrupt") from None


def skip_npy_data(stream: BinaryIO, header: NpyHeader) -> None:
    """Seek past the data that follows `header`, after checking that `stream` contains all of it."""
    end_offset = stream.tell() + header.element_count * header.dtype.itemsize
    if min(header.shape, default=0) < 0 or stream.seek(0, io.SEEK_END) < end_offset:
        raise NumpyFileError("the array data is truncated")
    stream.seek(end_offset)


def read_npy_data(stream: BinaryIO, header: NpyHeader) -> np.ndarray:
    """Read the data that follows `header` into a writeable array."""
    if header.dtype.hasobject:
        raise NumpyFileError("an array holds Python objects, such as sparse matrices")
    data_offset = stream.tell()
    skip_npy_data(stream, header)
    buffer = np.empty(stream.tell() - data_offset, np.uint8)
    stream.seek(data_offset)
    stream.readinto(buffer.data)  # type: ignore[attr-defined]
    try:
        return buffer.view(header.dtype).reshape(
            header.shape, order="F" if header.fortran_order else "C"
        )
    except ValueError, TypeError:
        raise NumpyFileError("the .npy header has a corrupt shape or dtype") from None


def read_npz(
    source: Path | BinaryIO, max_bytes: int, *, numeric_only: bool = False
) -> dict[str, np.ndarray]:
    """Return the arrays of a ZIP archive by name.

    Args:
        source: The archive.
        max_bytes: Maximum total uncompressed size of the arrays.
        numeric_only: Skip arrays whose dtype is not boolean, integer or float.
    """
    arrays = {}
    try:
        with zipfile.ZipFile(source) as archive:
            members = [member for member in archive.infolist() if member.filename.endswith(".npy")]
            if sum(member.file_size for member in members) > max_bytes:
                raise NumpyFileError(
                    f"the archive unpacks to more than the limit of {max_bytes // 2**20} MB"
                )
            for member in members:
                stream = io.BytesIO(archive.read(member))
                header = read_npy_header(stream)
                if header.dtype.kind in "buif" or not numeric_only:
                    arrays[member.filename.removesuffix(".npy")] = read_npy_data(stream, header)
    except NumpyFileError:
        raise
    except zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, ValueError:
        raise NumpyFileError("the archive is truncated or corrupt") from None
    return arrays
