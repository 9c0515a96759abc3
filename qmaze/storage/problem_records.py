"""Serialize a Problem to the records of a saved run, and back."""

from dataclasses import replace
from typing import Any

import numpy as np

from qmaze import limits
from qmaze.maze.model import Maze
from qmaze.maze.moves import MOVES
from qmaze.mdp.layout import NO_STATE, GridLayout
from qmaze.mdp.model import MDP, WALL
from qmaze.storage.maze_records import deserialize_maze, serialize_maze
from qmaze.storage.records import check_array, check_format
from qmaze.tasks.problem import GymnasiumInfo, Problem
from qmaze.utils.arrays import is_in_range
lazy from qmaze.mdp.gym.discretizer import Bins
lazy from qmaze.mdp.gym.simulator import Simulator
lazy from qmaze.storage.distribution_records import deserialize_distribution, serialize_distribution

MDP_ARRAY_KEYS = tuple(
    f"mdp.{name}" for name in ("next_state", "reward", "probability", "available", "kind")
)
GYM_INFO_KEYS = ("time_limit", "first_observation", "first_action")
SPACE_KEYS = ("observations", "actions")


def serialize_problem(problem: Problem) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the header fields and the arrays of `problem`."""
    source = problem.source
    header: dict[str, Any] = {"name": problem.name, "start": source.start}
    if problem.toy_text_class:
        header["toy_text_class"] = problem.toy_text_class
    if problem.gym_info:
        header["gymnasium"] = dict(zip(GYM_INFO_KEYS, problem.gym_info, strict=True))
    if isinstance(source, Maze):
        maze_header, arrays = serialize_maze(source)
        header |= maze_header
        if problem.distribution:
            header["distribution"], distribution_arrays = serialize_distribution(
                problem.distribution
            )
            arrays |= distribution_arrays
    elif simulator := problem.simulator:
        arrays, header["reason"] = {}, simulator.no_model_reason
        all_axes = simulator.observation_axes, simulator.action_axes
        for key, axes in zip(SPACE_KEYS, all_axes, strict=True):
            header[key] = [(axis.start, axis.stop) for axis in axes]
        if simulator.bins:
            header["bin_bounds"] = [(low, high) for low, high, _ in simulator.bins]
    else:
        header |= {"states": source.state_names, "actions": source.action_names}
        arrays = dict(zip(MDP_ARRAY_KEYS, get_mdp_arrays(source), strict=True))
        if source.start_distribution is not None:
            arrays["mdp.start_chances"] = source.start_distribution
        if layout := source.layout:
            header["layout"] = {"moves": layout.moves, "cliffs": layout.cliff_states}
            arrays["mdp.layout"] = layout.state_grid
    return header, arrays


def get_mdp_arrays(mdp: MDP) -> tuple[np.ndarray, ...]:
    """Return the arrays of `mdp` in the order of MDP_ARRAY_KEYS."""
    return mdp.next_state, mdp.reward, mdp.probability, mdp.available, mdp.kind


def deserialize_problem(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Problem:
    toy_text_class = str(header["toy_text_class"]) if "toy_text_class" in header else None
    if "distribution" in header:
        name, example = str(header["name"]), deserialize_maze(header, arrays)
        distribution = deserialize_distribution(header["distribution"], name, example, arrays)
        return Problem(name, example, distribution=distribution)
    if "observations" in header:
        return replace(deserialize_simulator_problem(header), toy_text_class=toy_text_class)
    source = (
        deserialize_maze(header, arrays) if "form" in header else deserialize_mdp(header, arrays)
    )
    gym_info = deserialize_gym_info(header["gymnasium"]) if "gymnasium" in header else None
    return Problem(str(header["name"]), source, toy_text_class=toy_text_class, gym_info=gym_info)


def deserialize_gym_info(fields: dict[str, Any]) -> GymnasiumInfo:
    time_limit, *starts = (fields[key] for key in GYM_INFO_KEYS)
    check_format(time_limit is None or (isinstance(time_limit, int) and time_limit > 0))
    check_format(all(isinstance(start, int) for start in starts))
    return GymnasiumInfo(time_limit, *starts)


def deserialize_simulator_problem(header: dict[str, Any]) -> Problem:
    """Return the problem without its environment, because a file does not store code."""
    observations, actions = (
        tuple(range(start, stop) for start, stop in header[key]) for key in SPACE_KEYS
    )
    bins = tuple(
        Bins(float(low), float(high), len(axis))
        for (low, high), axis in zip(
            header.get("bin_bounds", ()), observations, strict="bin_bounds" in header
        )
    )
    check_format(all(0 < high - low < np.inf for low, high, _ in bins))
    simulator = Simulator(observations, actions, str(header["reason"]), bins=bins)
    check_format(simulator.is_within_limits())
    return Problem(str(header["name"]), simulator.build_placeholder_mdp(), simulator=simulator)


def deserialize_mdp(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> MDP:
    states, actions = (tuple(map(str, header[key])) for key in ("states", "actions"))
    next_state, reward, probability, available, kind = (arrays[key] for key in MDP_ARRAY_KEYS)
    shape = len(states), len(actions), next_state.shape[2]
    check_array(next_state, np.uint32, shape)
    check_array(reward, np.float64, shape)
    check_array(probability, np.float64, shape)
    check_array(available, np.bool_, shape[:2])
    check_array(kind, np.uint8, shape[:1])
    check_format(is_in_range(next_state, 0, len(states)) and is_in_range(kind, 0, WALL + 1))
    check_format(
        is_in_range(abs(reward), 0, 2 * limits.MAX_REWARD) and is_in_range(probability, 0, 2)
    )
    check_format(np.allclose(probability.sum(axis=2), 1) and available.any(axis=1).all())
    start, start_distribution = int(header["start"]), arrays.get("mdp.start_chances")
    mdp = MDP(
        next_state, reward, probability, available, kind, start, actions, states, start_distribution
    )
    check_format(start >= 0 and mdp.nonterminal_mask[start])
    if start_distribution is not None:
        check_array(start_distribution, np.float64, shape[:1])
        check_format(
            is_in_range(start_distribution, 0, 1) and np.isclose(start_distribution.sum(), 1)
        )
        check_format(
            start_distribution[start] > 0 and not start_distribution[~mdp.nonterminal_mask].any()
        )
    if "layout" in header:
        return replace(mdp, layout=deserialize_layout(header["layout"], arrays["mdp.layout"], mdp))
    return mdp


def deserialize_layout(header: dict[str, Any], states: np.ndarray, mdp: MDP) -> GridLayout:
    rows, cols = states.shape
    check_array(states, np.int32, (rows, cols))
    moves = tuple(move and (int(move[0]), int(move[1])) for move in header["moves"])
    cliffs = tuple(map(int, header["cliffs"]))
    check_format(len(moves) == mdp.action_count and set(moves) <= {None, *MOVES.values()})
    check_format(
        is_in_range(states, NO_STATE, mdp.state_count)
        and is_in_range(np.array(cliffs), 0, mdp.state_count)
    )
    return GridLayout((rows, cols), moves, states, cliffs)
