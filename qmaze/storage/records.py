"""The container format: a table, a header and named arrays, as consecutive `.npy` records.

docs/files.md describes the layout.
"""

import json
import math
import zlib
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy

from qmaze import limits
from qmaze.utils.numpy_files import NumpyFileError, read_npy_data, read_npy_header, skip_npy_data

FORMAT_VERSION = 3
HEADER_SIGNATURE = b'{"format": "qmaze"'


class FileFormatError(ValueError):
    def __init__(
        self,
        cause: str = "its contents are corrupt (they do not match the header)",
        hint: str = "Copy it again, or train again.",
    ) -> None:
        super().__init__(f"{cause}. {hint}")


def write_records(
    stream: BinaryIO, table: np.ndarray, header: dict[str, Any], arrays: dict[str, np.ndarray]
) -> None:
    # An array with several names, such as the table in a checkpoint, is stored once.
    records = {id(array): array for array in (table, *arrays.values())}
    record_numbers = {key: number for number, key in enumerate(records)}
    index = {name: record_numbers[id(array)] for name, array in arrays.items()}
    header_json = json.dumps(
        {"format": "qmaze", "version": FORMAT_VERSION, **header, "records": index}
    )
    table_record, *other_records = (np.ascontiguousarray(array) for array in records.values())
    header_bytes = np.frombuffer(header_json.encode(), np.uint8)
    checksums = np.array(
        [compute_checksum(array) for array in (header_bytes, table_record, *other_records)], "<u4"
    )
    for array in (table_record, header_bytes, checksums, *other_records):
        npy.write_array_header_1_0(stream, npy.header_data_from_array_1_0(array))
        stream.write(array.reshape(-1).view(np.uint8).data)


def compute_checksum(array: np.ndarray) -> int:
    return zlib.crc32(array.tobytes() if not array.flags.c_contiguous else array.data)


def read_record(
    stream: BinaryIO, *, skip: bool = False, max_elements: float = math.inf
) -> np.ndarray:
    """Read one numeric array. Its declared size is checked against the file before allocation."""
    try:
        header = read_npy_header(stream)
        if header.dtype.kind not in "buif":
            raise FileFormatError(
                "it holds a non-numeric array", "Save a float array with numpy.save."
            )
        if header.element_count > max_elements:
            raise FileFormatError(
                f"it holds more than the limit of {max_elements:,} values", "Use a smaller array."
            )
        if not skip:
            return read_npy_data(stream, header)
        skip_npy_data(stream, header)
    except NumpyFileError as error:
        raise FileFormatError(str(error)) from None
    return np.empty(0, header.dtype)


def has_run_header(stream: BinaryIO) -> bool:
    """Return True if qmaze's header follows the first array of `stream`."""
    try:
        read_record(stream, skip=True)
    except ValueError:
        return False
    return HEADER_SIGNATURE in stream.read(256)


def read_records(
    stream: BinaryIO, should_load: Callable[[str], bool]
) -> tuple[np.ndarray, dict[str, Any] | None, dict[str, np.ndarray]]:
    """Return the table, the header (None for a raw Q-table) and the selected arrays."""
    table = read_record(stream, max_elements=limits.MAX_MAZE_CELLS * 4)
    table_end = stream.tell()
    if not stream.read(1):
        return table, None, {}
    stream.seek(table_end)
    header_bytes = read_record(stream, max_elements=limits.MAX_FILE_BYTES)
    if header_bytes.dtype != np.uint8:
        return table, None, {}
    checksums = read_record(stream, max_elements=10_000).reshape(-1).tolist()
    if checksums[:1] != [compute_checksum(header_bytes)]:
        raise FileFormatError("it is corrupt (CRC-32 mismatch in the header)")
    header = json.loads(header_bytes.tobytes())
    if header["version"] > FORMAT_VERSION:
        raise FileFormatError(
            f"it has format version {header['version']}, and this qmaze reads up to "
            f"{FORMAT_VERSION}",
            "Upgrade qmaze to open it.",
        )
    index = {key: number for key, number in header["records"].items() if should_load(key)}
    needed_records = {0, *index.values()}
    records = [table] + [
        read_record(stream, skip=number not in needed_records)
        for number in range(1, len(checksums) - 1)
    ]
    for number in sorted(needed_records):
        if compute_checksum(records[number]) != checksums[number + 1]:
            raise FileFormatError(f"it is corrupt (CRC-32 mismatch in record {number})")
    return table, header, {key: records[number] for key, number in index.items()}


def check_array(array: Any, dtype: Any, shape: tuple[int, ...]) -> None:
    check_format(array.dtype == dtype and array.shape == shape and array.flags.c_contiguous)


def check_format(condition: object) -> None:
    """Raise `FileFormatError` if `condition` is false."""
    if not condition:
        raise FileFormatError
