"""Run a user's algorithm or policy so that an error in it becomes a message with a line number.

Indices are bounds-checked, and the table is validated after each chunk. Compiled code cannot report
a line, so a failed chunk is rolled back and bisected to one step, which the interpreter repeats.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np

from qmaze.agents.base import Agent
from qmaze.agents.policy import Policy
from qmaze.config.schema import Settings
from qmaze.envs.base import Environment, seed_global_rngs
from qmaze.envs.spec import TabularEnvSpec
from qmaze.errors import InputError
from qmaze.jit import kernels
from qmaze.jit.code_snapshot import CodeSnapshot
from qmaze.jit.structs import Struct, get_scalar_kind, iter_attributes
from qmaze.training.episode_loop import TrainingState, run_episodes
from qmaze.training.error_locator import ErrorLocator
from qmaze.training.user_class_validation import validate_attributes, validate_class
from qmaze.utils.arrays import is_writeable


class UserCodeRunner:
    """Validates the classes `algorithm` and `policy`, creates `agent`, and calls the loop on it."""

    def __init__(
        self, algorithm: type[Agent], policy: type[Policy], spec: TabularEnvSpec, settings: Settings
    ) -> None:
        validate_class(algorithm)
        validate_class(policy)
        snapshot = CodeSnapshot([algorithm, policy])
        self.error_locator = ErrorLocator(snapshot, [algorithm.choose, policy.choose])
        self.uses_global_rng = snapshot.uses_global_rng
        if self.uses_global_rng:
            seed_global_rngs(settings["seed"] % 2**32)
        try:
            self.agent = algorithm(spec, settings)
        except InputError:
            raise
        except Exception as error:
            raise self.error_locator.wrap_exception(error, None) from error
        validate_attributes(self.agent)
        self.table_shape = spec.available.shape
        self.initial_string_attributes = self.get_string_attributes()
        self.is_compiled = False
        self.compile_error = ""
        """Logged only after a chunk succeeds, since a bug in the user code may have caused it."""

    def get_string_attributes(self) -> set[tuple[str, str | None]]:
        """Return the agent's attributes that are a string or None, which checkpoints omit."""
        attributes = iter_attributes(self.agent)
        return {(key, value) for key, _, _, value in attributes if isinstance(value, str | None)}

    def has_changed_strings(self) -> bool:
        return not self.get_string_attributes() <= self.initial_string_attributes

    def dispatch_kernel(
        self,
        function: kernels.Kernel,
        example: tuple[Any, ...],
        *,
        should_compile: bool,
        snapshot: CodeSnapshot | None = None,
    ) -> kernels.Kernel:
        """As `kernels.dispatch_kernel`, but fall back to calling `function` on the NumPy arrays."""
        try:
            loop = kernels.dispatch_kernel(
                function, example, should_compile=should_compile, snapshot=snapshot
            )
        except kernels.CompilationError as error:
            self.compile_error = str(error)
            return function
        self.is_compiled = kernels.is_compiled(loop)
        return loop if self.is_compiled else function

    def call_loop(
        self,
        loop: kernels.Kernel,
        environment: Environment,
        state: TrainingState,
        episodes: int,
        steps: int,
    ) -> int:
        """Call `loop` up to the totals `episodes` and `steps`, and return its signal."""
        structs, locator = (environment, self.agent, state), self.error_locator
        while True:
            roll_back, first_step = capture_state(*structs), environment.get_total_steps()
            failure: Exception | None = None
            try:
                with np.errstate(all="ignore"):
                    signal = loop(*structs, episodes, steps)
                if self.is_table_valid():
                    if self.compile_error:
                        warn_not_compiled(self.compile_error)
                    return int(signal)
            except Exception as error:
                has_user_frame = not self.is_compiled and locator.get_user_frames(error)
                if isinstance(error, InputError) and not (has_user_frame or self.is_compiled):
                    raise
                if has_user_frame or not environment.is_compilable:
                    raise locator.wrap_exception(error, environment.get_total_steps()) from error
                failure = error
            roll_back()
            if not environment.is_compilable:
                # The step cannot be repeated, so trace new episodes in case the error recurs.
                state.in_episode = False
            elif steps > first_step + 1:
                # A shorter chunk that succeeds is kept, so the next one starts nearer the error.
                steps = (first_step + steps) // 2
                continue
            with self.locate_errors(environment):
                run_episodes(*structs, episodes, steps)
            raise locator.make_unlocated_error(
                failure, steps if environment.is_compilable else None
            )

    def is_table_valid(self) -> bool:
        q = self.agent.get_table()
        has_shape = isinstance(q, np.ndarray) and q.shape == self.table_shape
        return has_shape and q.dtype == np.float64 and bool((q < np.inf).all())

    @contextmanager
    def locate_errors(self, environment: Environment) -> Iterator[None]:
        """Trace interpreted user code, and raise at the line that fails or corrupts the table."""
        with self.error_locator.trace_lines(self.is_table_valid, environment.get_total_steps):
            yield


@cache
def warn_not_compiled(cause: str) -> None:
    logging.getLogger("qmaze").warning(
        f"Running interpreted, and so far more slowly, because Numba cannot compile {cause}."
    )


def capture_state(*structs: Struct) -> Callable[[], None]:
    """Return a function that restores `structs`. Log rows are omitted, since they are rewritten."""
    saved = [
        (owner, name, value, value.copy() if isinstance(value, np.ndarray) else None)
        for struct in structs
        for _, owner, name, value in iter_attributes(struct)
        if get_scalar_kind(value) or (is_writeable(value) and not isinstance(owner, TrainingState))
    ]

    def restore_state() -> None:
        for owner, name, value, contents in saved:
            setattr(owner, name, value)
            if contents is not None:
                value[...] = contents

    return restore_state
