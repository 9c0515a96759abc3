"""Compress the large records of a saved run, which mostly contain small repeated integers."""

import math
import zlib
from typing import Any

import numpy as np

from qmaze.storage.records import check_format

# A smaller record stays uncompressed, so that `numpy.load` can read it.
MIN_COMPRESSION_BYTES = 2**20
# The limit of a file's total decompressed size. Further records are saved uncompressed.
MAX_DECOMPRESSED_BYTES = 400 * 2**20
# With more states, compressing the agent's arrays would take too long.
MAX_COMPRESSION_STATES = 2**16

ArrayDict = dict[str, np.ndarray]


def compress_arrays(arrays: ArrayDict, state_count: int) -> dict[str, Any]:
    """Replace large arrays by their compressed bytes. Return the dtype and shape of each."""
    descriptors, remaining_bytes = {}, MAX_DECOMPRESSED_BYTES
    for name, array in arrays.items():
        is_agent_counter = (
            name.startswith("learner.")
            and array.dtype.kind != "f"
            and state_count <= MAX_COMPRESSION_STATES
        )
        if (
            name.startswith("log.") or is_agent_counter
        ) and MIN_COMPRESSION_BYTES <= array.nbytes <= remaining_bytes:
            descriptors[name], remaining_bytes = (
                [array.dtype.str, array.shape],
                remaining_bytes - array.nbytes,
            )
            arrays[name] = np.frombuffer(zlib.compress(array.tobytes(), 1), np.uint8)
    return descriptors


def decompress_arrays(arrays: ArrayDict, descriptors: dict[str, Any]) -> None:
    remaining_bytes = MAX_DECOMPRESSED_BYTES
    for name in descriptors.keys() & arrays.keys():
        dtype, shape = np.dtype(descriptors[name][0]), descriptors[name][1]
        check_format(dtype.kind in "buif" and all(isinstance(length, int) for length in shape))
        size = math.prod(shape) * dtype.itemsize
        check_format(0 < size <= remaining_bytes)
        remaining_bytes -= size
        content = zlib.decompressobj().decompress(arrays[name].data, size)
        arrays[name] = np.frombuffer(content, dtype).reshape(shape).copy()
