"""Translate between a table's indices and the observations and actions of its problem."""

import operator
from dataclasses import replace
from typing import Any

import numpy as np
lazy from gymnasium import spaces

from qmaze.errors import InputError, quote_value
from qmaze.tasks.bins import copy_bins
from qmaze.tasks.loader import load_problem
from qmaze.tasks.problem import Problem
from qmaze.tasks.task import Task
lazy from qmaze.mdp.gym.discretizer import BinEncoder
lazy from qmaze.mdp.gym.factory import is_builtin_environment
lazy from qmaze.mdp.gym.spaces import ObservationEncoder, SpaceAxes, list_space_values


def restore_environment(problem: Problem) -> Problem:
    """Return `problem` with its Gymnasium environment or `gym_info`, if the ID is built in.

    Making any other environment could run arbitrary code, which opening a file must never do.
    """
    simulator = problem.simulator
    is_complete = simulator.environment is not None if simulator else problem.gym_info is not None
    if is_complete or not is_builtin_environment(problem.name):
        return problem
    reloaded = copy_bins(problem, load_problem(problem.name))
    if simulator is None:
        return replace(problem, gym_info=reloaded.gym_info)
    return (
        reloaded
        if reloaded.simulator and reloaded.simulator.spaces == simulator.spaces
        else problem
    )


class IndexCodec:
    """Encodes observations and decodes actions for a problem with a transition table."""

    def __init__(self, task: Task) -> None:
        self.problem, (self.state_count, _) = task.problem, task.table_shape
        gym_info = task.problem.gym_info
        self.first_observation = gym_info.first_observation if gym_info else 0
        self.first_action = gym_info.first_action if gym_info else 0

    def encode_observation(self, observation: Any) -> int:
        """Return the state index of an integer, a maze's (row, col) or an MDP's state name."""
        maze = self.problem.maze
        if isinstance(observation, str) and not maze:
            return self.problem.resolve_state(observation)
        try:
            if maze and np.shape(observation) == (2,):
                return int(np.ravel_multi_index(tuple(observation), maze.cells.shape))
            if (
                0
                <= (state := operator.index(observation) - self.first_observation)
                < self.state_count
            ):
                return state
        except TypeError, ValueError:
            pass
        last_observation = self.first_observation + self.state_count - 1
        alternative = f"(row, col) in its {maze.rows}x{maze.cols} grid" if maze else "a state name"
        raise InputError(
            f"{quote_value(observation)} is not an observation of {self.problem.name}. Expected an "
            f"integer from {self.first_observation} to {last_observation}, or {alternative}."
        )

    def decode_action(self, action: int) -> Any:
        return self.first_action + action


class SpaceCodec:
    """Encodes observations and decodes actions for an environment without a transition table."""

    def __init__(self, problem: Problem) -> None:
        simulator = restore_environment(problem).simulator
        assert simulator
        if (environment := simulator.environment) is not None:
            observation_space, action_space = (
                environment.observation_space,
                environment.action_space,
            )
        else:
            observation_space, action_space = map(build_flat_space, simulator.spaces)
        self.encoder = (
            BinEncoder(simulator.bins) if simulator.bins else ObservationEncoder(observation_space)
        )
        self.actions = list_space_values(action_space)

    def encode_observation(self, observation: Any) -> int:
        try:
            return self.encoder[observation]
        except TypeError, KeyError:
            raise InputError(
                f"{quote_value(observation)} is not in {self.encoder.space}."
            ) from None

    def decode_action(self, action: int) -> Any:
        return self.actions[action]


def build_flat_space(axes: SpaceAxes) -> Any:
    """Return a space with `axes`. A saved run does not store how its spaces were nested."""
    if len(axes) == 1:
        return spaces.Discrete(len(axes[0]), start=axes[0].start)
    return spaces.MultiDiscrete(list(map(len, axes)), start=[axis.start for axis in axes])


def list_actions(problem: Problem) -> list[Any]:
    """Return the environment's action for each action index, in a problem with a simulator."""
    assert problem.simulator
    environment, axes = problem.simulator.environment, problem.simulator.action_axes
    return list_space_values(
        build_flat_space(axes) if environment is None else environment.action_space
    )


def create_codec(task: Task) -> IndexCodec | SpaceCodec:
    task.problem.reject_distribution()
    return IndexCodec(task) if task.has_model else SpaceCodec(task.problem)
