"""A* search for the most likely path to a goal. An edge's cost is -log of its probability."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qmaze.jit.kernels import dispatch_kernel, register_kernel
from qmaze.mdp.graph import Int32Array
from qmaze.mdp.model import GOAL, FloatArray

UNVISITED = -1
# Up to this many states, an interpreted search is faster than compiling one.
MAX_INTERPRETED_STATES = 30_000


class PathSearch(NamedTuple):
    """The graph and the work arrays. The index of an edge is `state * outcome_count + outcome`."""

    targets: NDArray[np.uint32]
    probabilities: FloatArray
    state_kinds: NDArray[np.uint8]
    heuristic: FloatArray
    predecessors: Int32Array
    costs: FloatArray
    """[edge]: the cost of the path from the start through the edge."""
    priorities: FloatArray
    """[edge]: `costs` plus the heuristic of the edge's target."""
    heap: Int32Array
    """A binary min-heap of edges."""


def find_most_likely_path(
    next_states: NDArray[np.uint32],
    probabilities: FloatArray,
    state_kinds: NDArray[np.uint8],
    heuristic: FloatArray,
    start: int,
) -> list[int] | None:
    """Return the states from `start` to a goal, or None if no goal is reachable.

    Args:
        next_states: The next state of each (state, outcome).
        probabilities: The probability of each (state, outcome).
        state_kinds: The kind of each state.
        heuristic: A lower bound on the remaining cost from each state.
        start: The first state of the path.
    """
    search = PathSearch(
        next_states.flatten(),
        probabilities.astype(float).ravel(),
        state_kinds.copy(),
        heuristic,
        np.full(len(state_kinds), UNVISITED, np.int32),
        np.zeros(next_states.size),
        np.zeros(next_states.size),
        np.zeros(next_states.size, np.int32),
    )
    arguments = search, int(start)
    should_compile = len(state_kinds) > MAX_INTERPRETED_STATES
    goal = dispatch_kernel(run_search, arguments, should_compile=should_compile)(*arguments)
    if goal == UNVISITED:
        return None
    states = [goal]
    while states[-1] != start:
        states.append(search.predecessors.item(states[-1]))
    return states[::-1]


@register_kernel
def run_search(search: PathSearch, start: int) -> int:
    """Fill `search.predecessors`, and return the first goal visited, or `UNVISITED`."""
    targets, predecessors = search.targets, search.predecessors
    outcome_count = len(targets) // len(predecessors)
    state, cost, heap_size = start, 0.0, 0
    predecessors[start] = start
    while search.state_kinds[state] != GOAL:
        edges = range(state * outcome_count, (state + 1) * outcome_count)
        for edge in edges:
            if predecessors[targets[edge]] != UNVISITED:
                continue
            probability = 0.0
            for parallel_edge in edges:
                if targets[parallel_edge] == targets[edge]:
                    probability += search.probabilities[parallel_edge]
            if probability:
                search.costs[edge] = cost - math.log(probability)
                search.priorities[edge] = search.costs[edge] + search.heuristic[targets[edge]]
                push_edge(search, heap_size, edge)
                heap_size += 1
        while heap_size and predecessors[targets[search.heap[0]]] != UNVISITED:
            heap_size -= 1
            remove_first_edge(search, heap_size)
        if not heap_size:
            return UNVISITED
        edge = search.heap[0]
        state, cost = int(targets[edge]), search.costs[edge]
        predecessors[state] = edge // outcome_count
    return state


@register_kernel
def has_higher_priority(search: PathSearch, edge: int, other: int) -> bool:
    """Compare two edges by priority. Ties resolve by cost, then target, then source state."""
    if search.priorities[edge] != search.priorities[other]:
        return bool(search.priorities[edge] < search.priorities[other])
    if search.costs[edge] != search.costs[other]:
        return bool(search.costs[edge] < search.costs[other])
    if search.targets[edge] != search.targets[other]:
        return bool(search.targets[edge] < search.targets[other])
    return edge < other


@register_kernel
def push_edge(search: PathSearch, index: int, edge: int) -> None:
    """Insert `edge` at the vacant leaf `index`, and sift it up."""
    heap = search.heap
    while index and has_higher_priority(search, edge, heap[(index - 1) // 2]):
        heap[index] = heap[(index - 1) // 2]
        index = (index - 1) // 2
    heap[index] = edge


@register_kernel
def remove_first_edge(search: PathSearch, new_size: int) -> None:
    """Pop the root: promote the smaller child down to a leaf, and reinsert the last edge there."""
    heap, index = search.heap, 0
    while 2 * index + 1 < new_size:
        child = 2 * index + 1
        if child + 1 < new_size and has_higher_priority(search, heap[child + 1], heap[child]):
            child += 1
        heap[index] = heap[child]
        index = child
    push_edge(search, index, heap[new_size])
