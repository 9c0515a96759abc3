"""Float32 matrix operations for neural networks. `matmul.py` has their compiled versions."""

import numpy as np
from numpy.typing import NDArray

Float32Array = NDArray[np.float32]
CACHE_LINE_BYTES = 64


def allocate_aligned_zeros(size: int) -> Float32Array:
    """Return `size` zeros aligned to a cache line, so that no SIMD load spans two lines."""
    buffer = np.zeros(size + CACHE_LINE_BYTES // 4, np.float32)
    offset = -buffer.ctypes.data % CACHE_LINE_BYTES // 4
    return buffer[offset : offset + size]


def get_matrix_view(
    values: Float32Array, offset: int, row_count: int, column_count: int
) -> Float32Array:
    """Return a row-major matrix view of the flat array `values`, starting at `offset`."""
    return values[offset : offset + row_count * column_count].reshape(row_count, column_count)


def multiply_matrices(left: Float32Array, right: Float32Array, product: Float32Array) -> None:
    """Write `left @ right` to `product`. If compiled, `right` and `product` must be C-ordered."""
    np.matmul(left, right, out=product)


def compute_sum_and_dot(left: Float32Array, right: Float32Array) -> tuple[np.float32, np.float32]:
    """Return `sum(left)` and `left @ right` for two contiguous vectors of equal length."""
    return left.sum(), np.dot(left, right)


def transpose_matrix(matrix: Float32Array, out: Float32Array) -> None:
    out[...] = matrix.T
