"""Execute the episode loop in chunks (time-limited calls), and compile it if the run is long."""

import time
from collections import Counter

import numpy as np

from qmaze.agents.base import Agent
from qmaze.agents.registry import get_policy_class
from qmaze.envs.base import Environment
from qmaze.errors import InputError
from qmaze.jit import kernels
from qmaze.jit.code_snapshot import CodeSnapshot
from qmaze.jit.structs import iter_structs
from qmaze.mdp.model import FloatArray
from qmaze.training.config import TrainingConfig
from qmaze.training.episode_loop import TrainingState, run_episodes
lazy from qmaze.jit.compiler import is_compile_worthwhile
lazy from qmaze.training.user_code_runner import UserCodeRunner

# The interpreter makes about this many updates in the time that Numba takes to load.
COMPILE_UPDATE_THRESHOLD = 200_000
COMPILE_STATE_THRESHOLD = 1000
# Above these sizes, interpreting would take longer than compiling with an empty cache.
COLD_COMPILE_UPDATE_THRESHOLD = 1_000_000
COLD_COMPILE_STATE_THRESHOLD = 50_000
INITIAL_CHUNK_STEPS = 16

INTERPRETED_STEP_COUNTS: Counter[object] = Counter()
"""The steps that this process has interpreted, by `variant_key`, summed over all runs."""


class LoopRunner:
    """Calls `run_episodes` on `environment`, `agent` and `state`, through `user_code` if set."""

    chunk_seconds = 0.05
    """The target duration of a chunk, which bounds the latency of Ctrl-C and progress updates."""

    def __init__(
        self,
        config: TrainingConfig,
        environment: Environment,
        agent: Agent,
        state: TrainingState,
        user_code: UserCodeRunner | None,
    ) -> None:
        self.settings, self.spec = settings, spec = config.settings, config.task.spec
        self.initial_table = config.initial_table
        self.structs = self.environment, self.agent, self.state = environment, agent, state
        self.user_code = user_code
        self.corruption_error: InputError | None = None
        """Set for an agent loaded from a file: enables bounds checks, and is raised on failure."""
        self.variant_key = (
            type(agent),
            get_policy_class(settings),
            spec.is_stochastic,
            settings["starts"],
        )
        """Approximately identifies the compiled specialisation (variant) of the loop."""
        self.should_compile = (
            user_code is not None
            or not agent.supports_interpreter
            or spec.nonterminal_count > COLD_COMPILE_STATE_THRESHOLD
            or INTERPRETED_STEP_COUNTS[self.variant_key] > COMPILE_UPDATE_THRESHOLD
        )
        """Whether to compile the loop. A caller sets it early if many more runs will follow."""
        self.loop: kernels.Kernel | None = None
        """The loop function, once the choice between interpreting and compiling is final."""
        self.chunk_steps = INITIAL_CHUNK_STEPS
        self.unreported_seconds = 0.0
        """The CPU time of interpreted chunks not yet passed to `is_compile_worthwhile`."""

    def get_table(self) -> FloatArray:
        """Return the agent's table, with one row for each state of the problem."""
        return self.agent.get_table()

    def prepare_restore(self, checkpoint: dict[str, np.ndarray]) -> None:
        """Adapt the new agent before `checkpoint` is validated against it."""

    def run_chunk(self, episodes: int, steps: int) -> int:
        """Run one chunk, at most to the totals `episodes` and `steps`. Return the loop's signal."""
        state, first_step = self.state, self.environment.get_total_steps()
        state.ensure_log_capacity()
        episodes = min(episodes, len(state.steps) - 1)
        loop = self.loop or self.select_loop()

        start_cpu_time = 0.0 if self.loop else time.thread_time()
        start_time = time.perf_counter()
        signal = self.call_loop(loop, episodes, min(steps, first_step + self.chunk_steps))
        seconds = time.perf_counter() - start_time + 1e-9

        state.train_seconds += seconds
        step_count = self.environment.get_total_steps() - first_step
        if not self.loop:
            INTERPRETED_STEP_COUNTS[self.variant_key] += step_count
            self.unreported_seconds += time.thread_time() - start_cpu_time
        # A chunk that ended early is a poor estimate of the step rate, unless it was too slow.
        if step_count == self.chunk_steps or seconds > self.chunk_seconds:
            target_steps = max(1, int(step_count * self.chunk_seconds / seconds))
            self.chunk_steps = min(target_steps, 32 * self.chunk_steps)
        if self.environment.is_compilable and not kernels.is_compiled(loop):
            # Each interpreted call copies every table. If the copy takes longer than
            # `chunk_seconds`, the estimate above would reduce `chunk_steps` to 1.
            state_count = min(self.spec.nonterminal_count, COLD_COMPILE_STATE_THRESHOLD)
            self.chunk_steps = max(self.chunk_steps, state_count)
        return signal

    def call_loop(self, loop: kernels.Kernel, episodes: int, steps: int) -> int:
        if self.user_code:
            return self.user_code.call_loop(loop, self.environment, self.state, episodes, steps)
        try:
            return int(loop(*self.structs, episodes, steps))
        except (LookupError, TypeError, ValueError, ArithmeticError) as error:
            if self.corruption_error and not isinstance(error, InputError):
                raise self.corruption_error from None
            raise

    def select_loop(self) -> kernels.Kernel:
        example_arguments = *self.structs, 0, 0
        self.should_compile = self.should_compile or self.should_start_compiling()
        snapshot = None
        if self.user_code or self.corruption_error:
            classes = {type(inner) for struct in self.structs for inner in iter_structs(struct)}
            snapshot = CodeSnapshot(classes)
        dispatch = self.user_code.dispatch_kernel if self.user_code else kernels.dispatch_kernel
        loop = dispatch(
            run_episodes, example_arguments, should_compile=self.should_compile, snapshot=snapshot
        )
        if self.should_compile or kernels.is_compiled(loop):
            self.loop = loop
        return loop

    def should_start_compiling(self) -> bool:
        """Return whether the workload justifies loading the loop or, if uncached, compiling it."""
        workload = self.forecast_workload()
        is_large = self.spec.nonterminal_count > COMPILE_STATE_THRESHOLD
        if workload <= COMPILE_UPDATE_THRESHOLD and not is_large:
            return False
        if workload > COLD_COMPILE_UPDATE_THRESHOLD:
            return True
        seconds, self.unreported_seconds = self.unreported_seconds, 0.0
        return is_compile_worthwhile(run_episodes, (*self.structs, 0, 0), seconds)

    def forecast_workload(self) -> float:
        """Return the update count so far or, if greater, an estimate for the whole run."""
        settings, step_count = self.settings, self.environment.get_total_steps()
        updates = self.agent.estimate_workload(step_count)
        if updates <= COMPILE_UPDATE_THRESHOLD // 10:
            return updates
        estimated_updates = 0.0
        if not settings["until"] and settings.get("steps"):
            estimated_updates = updates * settings["steps"] / max(step_count, 1)
        elif not settings["until"] and settings["episodes"]:
            # Later episodes tend to be shorter, so the extrapolation is divided by 4.
            estimated_updates = updates * settings["episodes"] / (self.state.episode_count + 1) / 4
        return max(updates, estimated_updates)
