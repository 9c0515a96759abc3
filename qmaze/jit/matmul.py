"""SIMD implementations of `linalg.py` for compiled code. This module is only an optimisation.

On small matrices, call overhead dominates BLAS. Here each tile of the product accumulates in
vector registers. Every entry is summed by one thread, in an order that is independent of its
tile, so results are bit-identical for any batch size and core count.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, overload, type_callable

from qmaze.jit.linalg import (
    compute_sum_and_dot,
    get_matrix_view,
    multiply_matrices,
    transpose_matrix,
)


def select_tile_columns(cpu_features: str) -> int:
    """Return the width of a 4-row tile whose accumulators fit in the vector registers.

    A 4x32 tile needs 8 of AVX-512's 32 registers, but all 16 of AVX2's or all 32 of NEON's.
    """
    return 32 if "+avx512f" in cpu_features.split(",") else 16


def get_cpu_features() -> str:
    """Return the LLVM feature string of Numba's target, which is also part of its cache key."""
    if config.CPU_FEATURES is not None:
        return str(config.CPU_FEATURES)
    try:
        return str(binding.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot query every platform
        return ""


# Both tile shapes, wide and narrow, keep eight vector accumulators in use.
WIDE_TILE_COLUMNS, WIDE_TILE_ROWS = select_tile_columns(get_cpu_features()), 4
NARROW_TILE_COLUMNS, NARROW_TILE_ROWS = 4, 8
# A constant, so that the summation order of a reduction is the same on every CPU.
REDUCTION_LANES = 8
# Side length of the square blocks in which a matrix is transposed.
TRANSPOSE_BLOCK_SIZE = 16
LANE_INDEX_TYPE = ir.IntType(32)


class MatrixAccessor:
    """Emits the LLVM load and store instructions for one matrix."""

    def __init__(self, context: Any, builder: Any, array_type: Any, value: Any) -> None:
        self.context, self.builder, self.array_type = context, builder, array_type
        self.array = context.make_array(array_type)(context, builder, value)

    def get_pointer(self, row: Any, column: Any, width: int) -> Any:
        assert width == 1 or self.array_type.layout == "C"
        pointer = cgutils.get_item_pointer(
            self.context, self.builder, self.array_type, self.array, (row, column)
        )
        return self.builder.bitcast(pointer, ir.VectorType(ir.FloatType(), width).as_pointer())

    def load(self, row: Any, column: Any, width: int) -> Any:
        return self.builder.load(self.get_pointer(row, column, width), align=4)

    def store(self, row: Any, column: Any, values: Any) -> None:
        self.builder.store(values, self.get_pointer(row, column, values.type.count), align=4)


def make_matrix_accessors(
    context: Any, builder: Any, signature: Any, arguments: Any
) -> list[MatrixAccessor]:
    pairs = zip(signature.args, arguments, strict=True)
    return [
        MatrixAccessor(context, builder, *pair)
        for pair in pairs
        if isinstance(pair[0], types.Array)
    ]


def emit_shuffle(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(LANE_INDEX_TYPE, len(lanes))(lanes))


def make_tile_intrinsic(height: int, width: int) -> Any:
    """Return an intrinsic that computes one `height` x `width` tile of a matrix product."""
    vector = ir.VectorType(ir.FloatType(), width)

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, product = make_matrix_accessors(context, builder, signature, arguments)
        top, column = arguments[3:]
        # Row indices are clamped, so a partial tile recomputes the last row.
        last_row = builder.sub(builder.extract_value(product.array.shape, 0), top.type(1))
        rows = [builder.add(top, top.type(offset)) for offset in range(height)]
        rows = [
            builder.select(builder.icmp_signed("<", row, last_row), row, last_row) for row in rows
        ]
        multiply_add = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{width}f32"
        )
        accumulators = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, builder.extract_value(right.array.shape, 0)) as inner:
            values = right.load(inner.index, column, width)
            for row, accumulator in zip(rows, accumulators, strict=True):
                factor = left.load(row, inner.index, 1)
                terms = (
                    emit_shuffle(builder, factor, factor, [0] * width),
                    values,
                    builder.load(accumulator),
                )
                builder.store(builder.call(multiply_add, terms), accumulator)
        for row, accumulator in zip(rows, accumulators, strict=True):
            product.store(row, column, builder.load(accumulator))
        return context.get_dummy_value()

    def infer_type(context: Any, left: Any, right: Any, product: Any, top: Any, column: Any) -> Any:
        return types.none(left, right, product, types.intp, types.intp), emit_code

    return intrinsic(infer_type)


multiply_wide_tile, multiply_narrow_tile = (
    make_tile_intrinsic(WIDE_TILE_ROWS, WIDE_TILE_COLUMNS),
    make_tile_intrinsic(NARROW_TILE_ROWS, NARROW_TILE_COLUMNS),
)
multiply_column_tile = make_tile_intrinsic(NARROW_TILE_ROWS, 1)


def multiply_tiled(left, right, product):  # type: ignore[no-untyped-def]
    rows, columns = product.shape
    for column in range(0, columns - WIDE_TILE_COLUMNS + 1, WIDE_TILE_COLUMNS):
        for top in range(0, rows, WIDE_TILE_ROWS):
            multiply_wide_tile(left, right, product, top, column)
    for top in range(0, rows, NARROW_TILE_ROWS):
        for column in range(
            columns - columns % WIDE_TILE_COLUMNS,
            columns - NARROW_TILE_COLUMNS + 1,
            NARROW_TILE_COLUMNS,
        ):
            multiply_narrow_tile(left, right, product, top, column)
        for column in range(columns - columns % NARROW_TILE_COLUMNS, columns):
            multiply_column_tile(left, right, product, top, column)


@intrinsic  # type: ignore[untyped-decorator]
def transpose_block(context: Any, matrix: Any, out: Any, top: Any, left: Any) -> Any:
    """Transpose one block by interleaving its upper and lower rows log2(block size) times."""
    half = TRANSPOSE_BLOCK_SIZE // 2
    interleaved = [
        lane + side for lane in range(TRANSPOSE_BLOCK_SIZE) for side in (0, TRANSPOSE_BLOCK_SIZE)
    ]

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        matrix, out = make_matrix_accessors(context, builder, signature, arguments)
        top, left = arguments[2:]
        rows = [
            matrix.load(builder.add(top, top.type(row)), left, TRANSPOSE_BLOCK_SIZE)
            for row in range(TRANSPOSE_BLOCK_SIZE)
        ]
        for _ in range(half.bit_length()):
            rows = [
                emit_shuffle(builder, upper, lower, lanes)
                for upper, lower in zip(rows[:half], rows[half:], strict=True)
                for lanes in (
                    interleaved[:TRANSPOSE_BLOCK_SIZE],
                    interleaved[TRANSPOSE_BLOCK_SIZE:],
                )
            ]
        for row, values in enumerate(rows):
            out.store(builder.add(left, left.type(row)), top, values)
        return context.get_dummy_value()

    return types.none(matrix, out, types.intp, types.intp), emit_code


def transpose_blocked(matrix, out):  # type: ignore[no-untyped-def]
    rows, columns = matrix.shape
    if rows % TRANSPOSE_BLOCK_SIZE == 0 and columns % TRANSPOSE_BLOCK_SIZE == 0:
        for top in range(0, rows, TRANSPOSE_BLOCK_SIZE):
            for left in range(0, columns, TRANSPOSE_BLOCK_SIZE):
                transpose_block(matrix, out, top, left)
    else:
        for column in range(columns):
            for row in range(rows):
                out[column, row] = matrix[row, column]


@lower_builtin(get_matrix_view, types.Array, types.Integer, types.Integer, types.Integer)  # type: ignore[untyped-decorator]
def emit_matrix_view(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Build the view inline, because Numba's `reshape` calls a C function to check contiguity."""
    values, offset, rows, columns = arguments
    flat = context.make_array(signature.args[0])(context, builder, values)
    matrix = context.make_array(signature.return_type)(context, builder)
    item_size = columns.type(4)
    shape, strides = (rows, columns), (builder.mul(columns, item_size), item_size)
    data = builder.gep(flat.data, [offset])
    context.populate_array(
        matrix, data=data, shape=shape, strides=strides, itemsize=item_size, meminfo=None
    )
    return matrix._getvalue()


@lower_builtin(compute_sum_and_dot, types.Array, types.Array)  # type: ignore[untyped-decorator]
def emit_sum_and_dot(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """LLVM does not vectorise a floating-point reduction, because that changes its order."""
    accessors = make_matrix_accessors(context, builder, signature, arguments)
    left, right = (accessor.array for accessor in accessors)
    length = left.nitems
    vector_end = builder.and_(length, length.type(-REDUCTION_LANES))

    def emit_loop(start: Any, stop: Any, lane_count: int) -> list[Any]:
        vector = ir.VectorType(ir.FloatType(), lane_count)
        totals = [cgutils.alloca_once_value(builder, vector(None)) for _ in range(2)]
        with cgutils.for_range_slice(builder, start, stop, length.type(lane_count)) as (index, _):
            pointers = (builder.gep(array.data, [index]) for array in (left, right))
            first, second = (
                builder.load(builder.bitcast(pointer, vector.as_pointer()), align=4)
                for pointer in pointers
            )
            for total, term in zip(totals, (first, builder.fmul(first, second)), strict=True):
                builder.store(builder.fadd(builder.load(total), term), total)
        return [emit_lane_sum(builder, builder.load(total)) for total in totals]

    vector_sums = emit_loop(length.type(0), vector_end, REDUCTION_LANES)
    remainder_sums = emit_loop(vector_end, length, 1)
    sums = list(map(builder.fadd, vector_sums, remainder_sums, strict=True))
    return context.make_tuple(builder, signature.return_type, sums)


def emit_lane_sum(builder: Any, values: Any) -> Any:
    """Sum the lanes of a vector pairwise. The lane count must be a power of two."""
    while half := values.type.count // 2:
        lower = emit_shuffle(builder, values, values, list(range(half)))
        upper = emit_shuffle(builder, values, values, list(range(half, 2 * half)))
        values = builder.fadd(lower, upper)
    return builder.extract_element(values, LANE_INDEX_TYPE(0))


type_callable(compute_sum_and_dot)(lambda _: lambda left, right: types.UniTuple(types.float32, 2))
type_callable(get_matrix_view)(lambda _: lambda values, offset, rows, columns: values.copy(ndim=2))
overload(multiply_matrices, jit_options={"_nrt": False})(
    lambda left, right, product: multiply_tiled
)
overload(transpose_matrix, jit_options={"_nrt": False})(lambda matrix, out: transpose_blocked)
