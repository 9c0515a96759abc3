"""Breadth-first search over a table of next states."""

import numpy as np
from numpy.typing import NDArray

from qmaze.jit.kernels import COMPILED_KERNELS, dispatch_kernel, register_kernel

Int32Array = NDArray[np.int32]

# Up to this many edges, an interpreted search is faster than loading compiled code.
MAX_INTERPRETED_EDGES = 1_100_000
# Once Numba is loaded, repeated small searches are compiled after this many edges in total.
MAX_REPEATED_EDGES = 300_000

searched_edge_count = 0

# Lower than `MAX_INTERPRETED_EDGES`: a stochastic MDP needs many searches, and loads Numba anyway.
MAX_INTERPRETED_STOCHASTIC_EDGES = 100_000


def compute_distances(
    next_state: NDArray[np.uint32], sources: NDArray[np.bool_], *, backward: bool = False
) -> NDArray[np.float64]:
    """Return the step count from the nearest source (to it, if `backward`), or inf."""
    depths = compute_bfs_depths(next_state, sources, backward)
    return np.where(depths < 0, np.inf, depths)


def find_reachable(
    next_state: NDArray[np.uint32], sources: NDArray[np.bool_], *, backward: bool = False
) -> NDArray[np.bool_]:
    """Return the mask of states reachable from `sources` (that reach them, if `backward`)."""
    return compute_bfs_depths(next_state, sources, backward) >= 0


def compute_bfs_depths(
    next_state: NDArray[np.uint32], sources: NDArray[np.bool_], backward: bool
) -> Int32Array:
    """Return the distances of `compute_distances` as integers, with -1 for unreachable."""
    global searched_edge_count
    depths = sources.astype(np.int32) - 1
    if not sources.any():
        return depths
    successors = np.ascontiguousarray(next_state).reshape(-1).view(np.int32)
    successors.flags.writeable = False
    predecessors = np.empty(successors.size if backward else 0, np.int32)
    offsets, queue = np.zeros(len(depths) + 2, np.int32), np.empty_like(depths)
    arguments = successors, predecessors, offsets, queue, depths
    is_stochastic = next_state.ndim == 3 and next_state.shape[2] > 1
    max_interpreted_edges = (
        MAX_INTERPRETED_STOCHASTIC_EDGES if is_stochastic else MAX_INTERPRETED_EDGES
    )
    searched_edge_count += successors.size if COMPILED_KERNELS else 0
    should_compile = (
        successors.size > max_interpreted_edges or searched_edge_count > MAX_REPEATED_EDGES
    )
    dispatch_kernel(run_bfs, arguments, should_compile=should_compile)(*arguments)
    return depths


@register_kernel
def run_bfs(
    successors: Int32Array,
    predecessors: Int32Array,
    offsets: Int32Array,
    queue: Int32Array,
    depths: Int32Array,
) -> None:
    """Search along `successors`, or backward if the `predecessors` buffer is not empty."""
    out_degree = len(successors) // len(depths)
    if len(predecessors):
        transpose_graph(successors, out_degree, predecessors, offsets)
        run_csr_bfs(predecessors, offsets, queue, depths)
    else:
        for state in range(len(depths) + 1):
            offsets[state] = state * out_degree
        run_csr_bfs(successors, offsets, queue, depths)


@register_kernel
def transpose_graph(
    successors: Int32Array, out_degree: int, predecessors: Int32Array, offsets: Int32Array
) -> None:
    """Fill `predecessors[offsets[s] : offsets[s + 1]]` for each state s, by counting sort."""
    for successor in successors:
        offsets[successor + 2] += 1
    for state in range(2, len(offsets)):
        offsets[state] += offsets[state - 1]
    for state in range(len(offsets) - 2):
        for edge in range(state * out_degree, (state + 1) * out_degree):
            index = offsets[successors[edge] + 1]
            predecessors[index] = state
            offsets[successors[edge] + 1] = index + 1


@register_kernel
def run_csr_bfs(
    neighbours: Int32Array, offsets: Int32Array, queue: Int32Array, depths: Int32Array
) -> None:
    """Fill `depths` by breadth-first search from the states whose depth is 0."""
    queue_end = queue_start = 0
    for state in range(len(depths)):
        if depths[state] == 0:
            queue[queue_end] = state
            queue_end += 1
    while queue_start < queue_end:
        state = queue[queue_start]
        queue_start += 1
        for edge in range(offsets[state], offsets[state + 1]):
            neighbour = neighbours[edge]
            if depths[neighbour] < 0:
                depths[neighbour] = depths[state] + 1
                queue[queue_end] = neighbour
                queue_end += 1
