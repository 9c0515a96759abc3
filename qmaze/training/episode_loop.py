"""Run and log episodes. The loop can pause after any step, and resume from there."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qmaze.agents.base import SIGNAL_CONTINUE, SIGNAL_EVALUATE, Agent
from qmaze.envs.base import NO_LIMIT, OUTCOMES, UNFINISHED, Environment, seed_global_rngs
from qmaze.jit.kernels import register_kernel
from qmaze.jit.rng import RESOLUTION
from qmaze.jit.structs import Struct
from qmaze.mdp.model import FloatArray
from qmaze.training.episode import begin_episode, run_steps

NOT_REACHED = -1
# A run is inconclusive if a compiled optimality check cannot decide. It is then repeated unbatched.
STATUS_RUNNING, STATUS_DONE, STATUS_GAVE_UP, STATUS_INCONCLUSIVE = range(4)


class EpisodeLog(NamedTuple):
    """One row per episode."""

    reward: FloatArray
    """The undiscounted return."""
    steps: NDArray[np.int64]
    epsilon: FloatArray
    outcome_code: NDArray[np.uint8]
    """An index into `OUTCOMES`."""
    loss: FloatArray
    """Empty unless the agent trains a network."""

    @property
    def outcome(self) -> NDArray[np.str_]:
        """The name of each episode's outcome."""
        return np.array(OUTCOMES)[self.outcome_code]

    def __repr__(self) -> str:
        loss = ", loss" if self.loss.size else ""
        return f"<Log of {len(self.steps):,} episodes: reward, steps, epsilon, outcome{loss}>"


def allocate_log(capacity: int, has_loss: bool) -> EpisodeLog:
    steps, outcomes = np.zeros(capacity, np.int64), np.zeros(capacity, np.uint8)
    loss = np.zeros(capacity if has_loss else 0)
    return EpisodeLog(np.zeros(capacity), steps, np.zeros(capacity), outcomes, loss)


class TrainingState(Struct):
    """The progress of one run: its log, counters, evaluation schedule and status."""

    unsigned_fields = ("episode_count",)

    def __init__(self, log: EpisodeLog) -> None:
        self.set_log(log)
        self.episode_count = 0
        """The number of finished episodes."""
        self.in_episode = False
        self.next_evaluation_step = 0
        """The first episode that ends at or after this step is followed by an evaluation."""
        self.status = STATUS_RUNNING
        self.train_seconds = 0.0
        self.is_path_optimal = False
        """Whether the greedy policy was optimal from the start state at the latest evaluation."""
        self.first_optimal_step = self.first_optimal_update = NOT_REACHED
        self.start_episodes = NOT_REACHED
        """The episode count at the end of the first phase of `starts: fixed-first`."""

    def set_log(self, log: EpisodeLog) -> None:
        self.reward, self.steps, self.epsilon, self.outcome_code, self.loss = log

    def get_log(self) -> EpisodeLog:
        """Return the log's arrays, including their unused capacity."""
        return EpisodeLog(self.reward, self.steps, self.epsilon, self.outcome_code, self.loss)

    def get_episodes(self, environment: Environment) -> EpisodeLog:
        """Return the finished episodes, and the one in progress in `environment`, if any."""
        count = self.episode_count
        if self.in_episode:
            self.reward[count] = environment.episode_return
            self.steps[count], self.outcome_code[count] = environment.episode_steps, UNFINISHED
            count += 1
        return EpisodeLog._make(column[:count] for column in self.get_log())

    def ensure_log_capacity(self) -> None:
        if self.episode_count + 1 >= len(self.steps):
            log = allocate_log(2 * len(self.steps), has_loss=bool(self.loss.size))
            columns: tuple[np.ndarray, ...] = log
            old_columns: tuple[np.ndarray, ...] = self.get_log()
            for column, old_column in zip(columns, old_columns, strict=True):
                column[: len(old_column)] = old_column
            self.set_log(log)

    def prepare_episode(self, agent: Agent) -> None:
        """Called before the environment is reset."""

    def log_episode_start(self, agent: Agent) -> None:
        self.epsilon[self.episode_count] = agent.get_exploration_rate()

    def log_episode_end(self, environment: Environment, agent: Agent, outcome: int) -> None:
        episode = self.episode_count
        self.reward[episode] = environment.episode_return
        self.steps[episode], self.outcome_code[episode] = environment.episode_steps, outcome
        if agent.has_loss:
            self.loss[episode] = agent.episode_loss


class ReseedingTrainingState(TrainingState):
    """Seeds `random` and `numpy.random` in each episode, for user code that uses them."""

    def prepare_episode(self, agent: Agent) -> None:
        seed_global_rngs(agent.rng.integers(RESOLUTION))


@register_kernel
def run_episodes(
    environment: Environment, agent: Agent, state: TrainingState, episodes: int, steps: int
) -> int:
    """Run until the total `episodes` or `steps`, or a `SIGNAL_*` event. Return that signal."""
    signal = SIGNAL_CONTINUE
    while (
        signal == SIGNAL_CONTINUE
        and state.episode_count < episodes
        and environment.get_total_steps() < steps
    ):
        if not state.in_episode:
            if agent.run_planning_step():
                break
            start_logged_episode(environment, agent, state)
        if run_steps(environment, agent, steps - environment.get_total_steps()):
            signal = finish_logged_episode(environment, agent, state)
    return signal


@register_kernel
def start_logged_episode(environment: Environment, agent: Agent, state: TrainingState) -> None:
    state.prepare_episode(agent)
    begin_episode(environment, agent)
    state.log_episode_start(agent)
    state.in_episode = True


@register_kernel
def finish_logged_episode(environment: Environment, agent: Agent, state: TrainingState) -> int:
    """Log the episode that has ended, and return the signal for the stopping rule."""
    outcome = environment.get_state_kind(environment.state)
    agent.end_episode(environment.state, outcome, environment.episode_steps)
    state.log_episode_end(environment, agent, outcome)
    state.episode_count, state.in_episode = state.episode_count + 1, False

    if state.next_evaluation_step == NO_LIMIT:
        return SIGNAL_CONTINUE  # evaluations are disabled
    # The evaluation interval grows geometrically, and does not depend on where the loop pauses.
    steps = environment.get_total_steps()
    if steps < state.next_evaluation_step or agent.schedules_evaluations:
        return agent.trainer_signal
    state.next_evaluation_step = steps + steps // 5 + 16
    return max(agent.trainer_signal, SIGNAL_EVALUATE)
