"""Convert an agent's state to named arrays and back. With the log, they suffice to resume."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from qmaze.envs.base import OUTCOMES
from qmaze.errors import InputError
from qmaze.jit.structs import Struct, get_scalar_kind, iter_structs
from qmaze.training.checkpoint_keys import get_checkpoint_keys
from qmaze.training.episode_loop import EpisodeLog
from qmaze.training.runner import LoopRunner
from qmaze.training.stopping import enable_random_starts
from qmaze.utils.arrays import is_in_range, is_writeable

StateDict = dict[str, np.ndarray]

POSITION_KEY = "loop.position"
"""The episode count, the environment's state index and the step of the next evaluation."""
INITIAL_TABLE_KEY = "loop.initial_table"
"""The table of a warm start, which a replay of the run needs."""
UNSERIALIZABLE_KEY = "loop.unsaved"
"""Present if the agent has state that cannot be stored, so that the run cannot be resumed."""
USE_INITIAL_VALUE = np.zeros(0)
"""A migration's placeholder for a scalar that the earlier format derived from the settings."""


def iter_mutable_attributes(
    struct: Struct, prefix: str = ""
) -> Iterator[tuple[str, Struct, str, Any]]:
    """Yield (stored key, owner, attribute name, value) for each mutable attribute, at any depth.

    An attribute of a user's class is stored under its own name.
    """
    keys = get_checkpoint_keys(type(struct))
    for name, value in vars(struct).items():
        if (key := keys.get(name, name)) is None or name == "scratch":
            continue
        if isinstance(value, Struct):
            yield from iter_mutable_attributes(value, f"{prefix}{key}.")
            continue
        is_constant = (
            name in struct.constant_fields or isinstance(value, str | None) or callable(value)
        )
        if not (is_constant or (isinstance(value, np.ndarray) and not is_writeable(value))):
            yield prefix + key, struct, name, value


def is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "buif"


def create_checkpoint(runner: LoopRunner) -> StateDict:
    checkpoint = {}
    for key, _, _, value in iter_mutable_attributes(runner.agent):
        if get_scalar_kind(value):
            checkpoint[key] = np.array([value])
        elif not is_numeric_array(value):
            checkpoint[UNSERIALIZABLE_KEY] = np.ones(1, bool)
        elif value.size:
            checkpoint[key] = value
    if runner.user_code and runner.user_code.has_changed_strings():
        checkpoint[UNSERIALIZABLE_KEY] = np.ones(1, bool)
    if runner.initial_table is not None:
        checkpoint[INITIAL_TABLE_KEY] = runner.initial_table
    environment, _, state = runner.structs
    checkpoint[POSITION_KEY] = np.array(
        [state.episode_count, environment.get_state_index(), state.next_evaluation_step]
    )
    return checkpoint


def restore_checkpoint(
    runner: LoopRunner, checkpoint: StateDict, log: EpisodeLog, file_name: str
) -> None:
    """Load `checkpoint` and `log` into `runner`, validating what compiled code relies on."""
    corruption_error = InputError(
        f"{file_name}: the agent's checkpoint is corrupt. Train again without resuming."
    )
    if UNSERIALIZABLE_KEY in checkpoint:
        raise InputError(
            f"{file_name} cannot be resumed: only numbers and NumPy arrays are saved, and its "
            "algorithm has another kind of state, such as a list or a string. Keep that state in "
            "an array, and train again."
        )
    runner.prepare_restore(checkpoint)
    if not (
        restore_agent(runner, checkpoint, file_name)
        and restore_training_state(runner, checkpoint[POSITION_KEY], log)
    ):
        if runner.user_code:
            raise InputError(
                f"{file_name} does not match the current attributes of its algorithm. "
                "Train again without resuming."
            )
        raise corruption_error
    if runner.settings["starts"] == "fixed-first" and runner.agent.uses_random_starts:
        enable_random_starts(runner.environment, runner.agent)
    if not runner.user_code and not runner.agent.validates_indices:
        runner.corruption_error = corruption_error


def restore_agent(runner: LoopRunner, checkpoint: StateDict, file_name: str) -> bool:
    """Return False if `checkpoint` does not match the agent."""
    agent, unused_keys = runner.agent, checkpoint.keys() - {POSITION_KEY, INITIAL_TABLE_KEY}
    for key, owner, name, value in list(iter_mutable_attributes(agent)):
        saved, unused_keys = checkpoint.get(key), unused_keys - {key}
        initial = np.atleast_1d(value)
        if saved is None and not initial.size:
            continue
        if saved is None:
            raise InputError(
                f"{file_name}: the checkpoint has no field {key!r}, which "
                f"{type(agent).__name__} needs. Train again without resuming."
            )
        if get_scalar_kind(value) and saved.shape == USE_INITIAL_VALUE.shape:
            continue
        if saved.shape != initial.shape:
            return False
        if not runner.user_code and not is_compatible_array(saved, initial):
            return False
        if get_scalar_kind(value):
            setattr(owner, name, saved.item())
        else:
            value[...] = saved
    if runner.user_code and not restore_dynamic_attributes(
        agent, {key: checkpoint[key] for key in unused_keys}
    ):
        return False
    return all(struct.is_state_valid() for struct in iter_structs(agent))


def restore_dynamic_attributes(agent: Struct, saved: StateDict) -> bool:
    """Restore attributes that interpreted code added. None may shadow an existing attribute."""
    for key, value in saved.items():
        if not key.isidentifier() or hasattr(agent, key):
            return False
        setattr(agent, key, value.item() if value.shape == (1,) else value.copy())
    return True


def is_compatible_array(saved: np.ndarray, initial: np.ndarray) -> bool:
    if saved.dtype != initial.dtype:
        return False
    return saved.dtype.kind != "f" or bool((np.isfinite(saved) == np.isfinite(initial)).all())


def restore_training_state(runner: LoopRunner, position: np.ndarray, log: EpisodeLog) -> bool:
    """Load `position` (see `POSITION_KEY`) and `log`. Return False if either is invalid."""
    environment, agent, state = runner.structs
    row_count = len(log.steps)
    if position.shape != (3,) or position.dtype != np.int64:
        return False
    state.episode_count, environment.state, state.next_evaluation_step = position.tolist()
    if not (
        max(row_count - 1, 0) <= state.episode_count <= row_count
        and 0 <= environment.state < len(runner.spec.nonterminal)
        and len(log.loss) == (row_count if agent.has_loss else 0)
        and is_in_range(log.steps, 0, 2**50 // max(row_count, 1))
        and is_in_range(log.outcome_code, 0, len(OUTCOMES))
    ):
        return False
    padded_log = EpisodeLog._make(np.pad(column, (0, 2)) for column in log)
    state.set_log(padded_log if agent.has_loss else padded_log._replace(loss=np.zeros(0)))
    state.in_episode = state.episode_count < row_count
    environment.steps_before_episode = int(log.steps[: state.episode_count].sum())
    environment.episode_steps = int(state.steps[state.episode_count])
    environment.episode_return = float(state.reward[state.episode_count])
    environment.update_stage()
    return True
