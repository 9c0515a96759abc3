"""A Gymnasium environment without a valid transition table, which can only be sampled."""

import copy
import math
import pickle
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import MethodType
from typing import Any

import numpy as np

from qmaze import limits
from qmaze.errors import InputError
from qmaze.mdp.gym.discretizer import Bins
from qmaze.mdp.gym.spaces import SpaceAxes, get_space_axes, list_value_names
from qmaze.mdp.model import MDP, NONTERMINAL
lazy from qmaze.utils.user_code import serialize_by_value

MAX_AXES = 64


@dataclass(frozen=True, eq=False)
class Simulator:
    """An environment to sample with `step`, and the integer range of each space component."""

    observation_axes: SpaceAxes
    """Empty if the observations are continuous, or too many for a table."""
    action_axes: SpaceAxes
    no_model_reason: str
    """Why there is no exact model: a verb phrase that follows the environment's name."""
    environment: Any = field(default=None, repr=False)
    """The prototype that is copied for each use. None in a run that was loaded from a file."""
    bins: tuple[Bins, ...] = ()
    """The discretisation of each observation component. `observation_axes` then index the bins."""

    @property
    def is_enumerable(self) -> bool:
        return bool(self.observation_axes)

    @property
    def state_count(self) -> int:
        return math.prod(map(len, self.observation_axes))

    @property
    def spaces(self) -> tuple[SpaceAxes, SpaceAxes]:
        return self.observation_axes, self.action_axes

    def is_within_limits(self) -> bool:
        state_count, action_count = (
            math.prod(max(axis.stop - axis.start, 0) for axis in axes) for axes in self.spaces
        )
        has_few_axes = len(self.observation_axes + self.action_axes) <= MAX_AXES
        return (
            has_few_axes
            and 0 < state_count <= limits.MAX_OBSERVATIONS
            and 0 < state_count * action_count <= limits.MAX_OUTCOMES
        )

    def build_placeholder_mdp(self) -> MDP:
        """Return an MDP with the state and action names but no dynamics, which cannot be solved."""
        states, actions = (
            list_value_names(self.observation_axes),
            list_value_names(self.action_axes),
        )
        shape = len(states), len(actions), 1
        next_state = np.broadcast_to(np.arange(len(states), dtype=np.uint32)[:, None, None], shape)
        rewards, probabilities = np.broadcast_to(0.0, shape), np.broadcast_to(1.0, shape)
        kinds = np.full(len(states), NONTERMINAL, np.uint8)
        available, start_distribution = (
            np.ones(shape[:2], bool),
            np.full(len(states), 1 / len(states)),
        )
        return MDP(
            next_state,
            rewards,
            probabilities,
            available,
            kinds,
            0,
            actions,
            states,
            start_distribution,
        )

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle by value: sweep workers cannot import a class from a script or a notebook."""
        # EzPickle stores only the constructor's arguments, so the attributes are sent too.
        chain = () if self.environment is None else iter_wrapper_chain(self.environment)
        attributes = [(env, get_copyable_attributes(env)) for env in chain if uses_ezpickle(env)]
        payload = serialize_by_value((self.environment, attributes), "The environment")
        return unpickle, (*self.spaces, self.no_model_reason, payload, self.bins)


def unpickle(
    observations: SpaceAxes, actions: SpaceAxes, reason: str, payload: bytes, bins: tuple[Bins, ...]
) -> Simulator:
    environment, attributes = pickle.loads(payload)
    for env, values in attributes:
        vars(env).update(values)
    return Simulator(observations, actions, reason, environment, bins)


def uses_ezpickle(env: Any) -> bool:
    return "_ezpickle_args" in vars(env)


def has_physics_engine(env: Any) -> bool:
    """Return whether `env` is a Gymnasium EzPickle environment, such as Box2D or MuJoCo."""
    return uses_ezpickle(env) and any(
        base.__module__.startswith("gymnasium.envs.") for base in type(env).__mro__
    )


def get_copyable_attributes(env: Any) -> dict[str, Any]:
    """Omit a physics engine's objects, which the constructor and `reset` create again."""
    if not has_physics_engine(env):
        return dict(vars(env))
    attributes = {}
    for name, value in vars(env).items():
        with suppress(TypeError):
            copy.deepcopy(value, {id(env): env})
            attributes[name] = value
    return attributes


def make_simulator(environment: Any, name: str, reason: str) -> Simulator:
    if not hasattr(environment, "get_wrapper_attr"):
        raise InputError(
            f"{name} is not a gymnasium.Env. Pass a single environment, not a VectorEnv."
        )
    try:
        simulator = Simulator(
            (), get_space_axes(getattr(environment, "action_space", None)), reason
        )
    except TypeError as error:
        raise InputError(
            f"{name} has {error} in its action_space, but Q-learning needs a finite set of "
            "actions: Discrete, MultiDiscrete, or a Tuple of those. Wrap it to discretise its "
            "actions."
        ) from None
    if not simulator.is_within_limits():
        raise InputError(f"{name} has too many actions. The limit is {limits.MAX_OUTCOMES:,}.")
    with suppress(TypeError):
        axes = get_space_axes(getattr(environment, "observation_space", None))
        if (tabular_simulator := replace(simulator, observation_axes=axes)).is_within_limits():
            simulator = tabular_simulator
    return replace(simulator, environment=make_isolated_copy(environment, name))


def iter_wrapper_chain(environment: Any) -> Iterator[Any]:
    """Yield the wrappers of `environment`, outermost first, then the unwrapped environment."""
    yield environment
    if environment is not environment.unwrapped:
        yield from iter_wrapper_chain(environment.env)


def clone_environment(environment: Any) -> Any:
    """Return a deep copy. Attributes are set individually, which keeps attribute access fast.

    An EzPickle wrapper or environment is copied that way too, since
    `deepcopy` would only call its constructor.
    """
    copied_envs = [
        env
        for env in iter_wrapper_chain(environment)
        if (type(env).__module__.startswith("gymnasium.") and not hasattr(env, "__setstate__"))
        or (uses_ezpickle(env) and not hasattr(env, "__deepcopy__"))
    ]
    copies: dict[int, Any] = {
        id(env): copy.copy(env) if has_physics_engine(env) else object.__new__(type(env))
        for env in copied_envs
    }
    for env in copied_envs:
        for name, value in get_copyable_attributes(env).items():
            setattr(copies[id(env)], name, copy.deepcopy(value, copies))
    return copy.deepcopy(environment, copies)


def make_isolated_copy(environment: Any, name: str) -> Any:
    for env in iter_wrapper_chain(environment):
        # A function that replaces a method is not copied, and would step the original.
        for method in vars(env).keys() & {"step", "reset", "action_masks"}:
            if not isinstance(vars(env)[method], MethodType):
                raise InputError(
                    f"The {method} method of {name} was replaced by a function, which cannot be "
                    "copied. Override it in a gymnasium.Wrapper."
                )
    try:
        environment_copy = clone_environment(environment)
    except (TypeError, ValueError, RuntimeError, copy.Error) as error:
        raise InputError(
            f"{name} cannot be copied ({error}), and qmaze steps only a copy. Pass a new "
            "instance, or define __deepcopy__ in its class."
        ) from None
    if getattr(environment_copy.unwrapped, "render_mode", None) == "human":
        environment_copy.unwrapped.render_mode = None
    return environment_copy
