"""The training driver: run the episode loop in chunks (time-limited calls), and call callbacks."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from typing import NamedTuple

from qmaze.agents.base import Agent
from qmaze.envs.base import NO_LIMIT, Environment
from qmaze.errors import InputError
from qmaze.training.checkpoint import create_checkpoint
from qmaze.training.config import TrainingConfig
from qmaze.training.episode_loop import NOT_REACHED, STATUS_DONE, STATUS_GAVE_UP, TrainingState
from qmaze.training.run import DONE, GAVE_UP, INTERRUPTED, ResultKind, Run, TrainingStats
from qmaze.training.runner import LoopRunner
from qmaze.training.stopping import StoppingRule

STATUS_NAMES = {STATUS_DONE: DONE, STATUS_GAVE_UP: GAVE_UP}


class Pause(NamedTuple):
    """The total episode and step counts at which training pauses, whichever is reached first."""

    episodes: int = NO_LIMIT
    steps: int = NO_LIMIT


NO_PAUSE = Pause()


class Callback:
    """Observes training between chunks."""

    def open(self) -> AbstractContextManager[object]:
        """Return a context manager that is active for the duration of `Trainer.run`."""
        return nullcontext()

    def before_chunk(self, trainer: Trainer) -> Pause:
        """Return the totals at which the next chunk must end, at the latest."""
        return NO_PAUSE

    def after_chunk(self, trainer: Trainer) -> None:
        """Observe `trainer`. Setting `trainer.is_interrupted` ends `run`."""

    def requests_interrupt(self) -> bool:
        """Return whether `run` will end after this chunk, so that a long evaluation can stop."""
        return False

    def extend_run(self, trainer: Trainer, run: Run) -> Run:
        """Return `run` with this callback's results. Called only for `trainer.callbacks`."""
        return run

    def restore(self, run: Run) -> None:
        """Load this callback's results from `run`, which is being resumed."""


class Trainer:
    """Trains an agent. No result depends on how training is divided into chunks.

    `create_trainer` assembles one from a config.

    Args:
        environment: The environment to step.
        agent: The agent to train.
        state: The episode log, counters and status of the run.
        stopping_rule: Sets the status after each chunk.
        config: The resolved settings and the task.
        runner: Executes the episode loop on `environment`, `agent` and `state`.
        callbacks: The callbacks that belong to the run, in addition to those passed to `run`.
    """

    def __init__(
        self,
        environment: Environment,
        agent: Agent,
        state: TrainingState,
        stopping_rule: StoppingRule,
        *,
        config: TrainingConfig,
        runner: LoopRunner,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self.environment, self.agent, self.state = environment, agent, state
        self.stopping_rule, self.config, self.runner = stopping_rule, config, runner
        self.callbacks = list(callbacks)
        self.active_callbacks: list[Callback] = []
        self.is_interrupted = False

    @property
    def status(self) -> str | None:
        """`DONE` or `GAVE_UP`; None while training is incomplete."""
        return STATUS_NAMES.get(self.state.status)

    @property
    def step_count(self) -> int:
        return self.environment.get_total_steps()

    @property
    def episode_count(self) -> int:
        """The number of finished episodes."""
        return self.state.episode_count

    def has_reached(self, pause: Pause) -> bool:
        return self.episode_count >= pause.episodes or self.step_count >= pause.steps

    def run(self, callbacks: Sequence[Callback] = (), pause: Pause = NO_PAUSE) -> Run:
        """Train until the stopping rule or a callback ends the run, or until `pause`.

        Args:
            callbacks: Called before and after each chunk.
            pause: The totals at which to return. A later call continues from there.

        Returns:
            The run so far, as from `build_run`.
        """
        self.active_callbacks = active_callbacks = [*self.callbacks, *callbacks]
        with ExitStack() as stack:
            for callback in active_callbacks:
                stack.enter_context(callback.open())
            while not (self.status or self.is_interrupted or self.has_reached(pause)):
                chunk_end = pause
                for callback in active_callbacks:
                    if (limit := callback.before_chunk(self)) is not NO_PAUSE:
                        chunk_end = Pause._make(map(min, chunk_end, limit, strict=True))
                if not self.has_reached(chunk_end):
                    self.run_chunk(chunk_end)
                for callback in active_callbacks:
                    callback.after_chunk(self)
        return self.build_run()

    def run_chunk(self, pause: Pause) -> None:
        """Train for a fraction of a second, not beyond `pause`, and update the status."""
        rule, state = self.stopping_rule, self.state
        if rule.evaluates_every_episode:
            state.next_evaluation_step = 0
        next_evaluation_step = state.next_evaluation_step
        needs_evaluation = rule.needs_evaluation(self.agent, state)
        if not needs_evaluation:
            state.next_evaluation_step = NO_LIMIT
        try:
            signal = self.runner.run_chunk(
                min(pause.episodes, rule.episode_limit), min(pause.steps, rule.step_limit)
            )
        finally:
            if not needs_evaluation:
                state.next_evaluation_step = next_evaluation_step
        rule.update_status(self.environment, self.agent, state, signal)

    def build_run(self) -> Run:
        """Return the run so far. It shares the agent's arrays, so further training changes it."""
        agent, state = self.agent, self.state
        log = state.get_episodes(self.environment)
        episode_count = len(log.steps)
        milestones = state.first_optimal_step, state.first_optimal_update, state.start_episodes
        stats = TrainingStats(
            episode_count,
            self.step_count,
            agent.count_updates(self.step_count),
            state.train_seconds,
            # A sequential sum, which is bit-identical to that of a batched sweep.
            float(log.reward.cumsum()[-1]) / episode_count if episode_count else None,
            *(None if count == NOT_REACHED else count for count in milestones),
        )
        table, visits, kind = None, None, ResultKind.PARAMETERS
        if agent.has_table:
            table = self.runner.get_table()
            visits = agent.get_state_visit_counts()[: len(table)]
            kind = ResultKind.ACTION_VALUES if agent.learns_q_values else ResultKind.POLICY
        run = Run(
            self.config.task,
            table,
            self.config.settings,
            status=self.status or INTERRUPTED,
            cost=stats,
            log=log,
            visits=visits,
            kind=kind,
            weights=agent.get_parameters(),
            checkpoint=create_checkpoint(self.runner),
        )
        for callback in self.callbacks:
            run = callback.extend_run(self, run)
        return run


class WarmupCallback(Callback):
    """Raises `InputError` if the run ends within `warmup`, so that the network is untrained."""

    def before_chunk(self, trainer: Trainer) -> Pause:
        config = trainer.config
        max_steps = config.settings.get("max_steps") or NO_LIMIT
        self.validate_length(config, min(config.step_limit, config.episode_limit * max_steps))
        return NO_PAUSE

    def after_chunk(self, trainer: Trainer) -> None:
        if trainer.stopping_rule.is_at_limit(trainer.environment, trainer.state):
            self.validate_length(trainer.config, trainer.step_count)

    def validate_length(self, config: TrainingConfig, step_count: int) -> None:
        if step_count <= (warmup := config.settings["warmup"]):
            raise InputError(
                f"warmup is {warmup:,} steps, but the run ends by step {step_count:,}, so the "
                "network would never be trained. Lower warmup, or train for longer."
            )
