"""Step four agents round-robin. Each run uses the same `StoppingRule` as an unbatched run."""

import numpy as np

from qmaze.agents.base import SIGNAL_CONTINUE, Agent
from qmaze.agents.tabular import Algorithm
from qmaze.envs.base import Environment
from qmaze.jit.kernels import register_kernel, register_noinline_kernel
from qmaze.jit.structs import Struct, StructArray, copy_struct
from qmaze.mdp.model import NONTERMINAL
from qmaze.sweeps.batched.evaluation import DeterministicBatchEvaluator, StochasticBatchEvaluator
from qmaze.training.config import TrainingConfig
from qmaze.training.episode import run_steps
from qmaze.training.episode_loop import (
    STATUS_INCONCLUSIVE,
    STATUS_RUNNING,
    TrainingState,
    allocate_log,
    finish_logged_episode,
    start_logged_episode,
)
from qmaze.training.runner import LoopRunner
from qmaze.training.stopping import OptimalityStoppingRule

LANE_COUNT = 4
IDLE = -1  # the `run_index` of a lane that has no run
# The columns of `BatchState.results`.
RESULT_COLUMNS = ("status", "episodes", "steps", "updates", "reward", "first_step", "first_update")


class UnloggedTrainingState(TrainingState):
    """Keeps no episode log, since `BatchState` accumulates the curves."""

    def log_episode_start(self, agent: Agent) -> None:
        pass

    def log_episode_end(self, environment: Environment, agent: Agent, outcome: int) -> None:
        pass


class LaneState(Struct):
    """The run that one lane is training."""

    def __init__(self, runner: LoopRunner) -> None:
        assert isinstance(runner.agent, Algorithm)
        self.environment, self.agent = runner.environment, runner.agent
        self.state = UnloggedTrainingState(allocate_log(0, has_loss=False))
        self.run_index, self.total_reward = IDLE, 0.0
        self.max_steps = runner.environment.max_steps
        """The episode time limit. `environment.max_steps` is lowered to enforce `step_limit`."""


class BatchState(Struct):
    """The lanes, queued runs and results of a batch. Each run starts as a copy of `runners[0]`."""

    def __init__(
        self,
        config: TrainingConfig,
        runners: list[LoopRunner],
        evaluator: DeterministicBatchEvaluator | StochasticBatchEvaluator,
    ) -> None:
        self.initial_lane = LaneState(runners[0])
        self.lanes = StructArray(map(LaneState, runners[1:]))
        self.stopping_rule = OptimalityStoppingRule(config, evaluator)
        self.validates_tables = runners[0].user_code is not None
        self.load_runs(np.zeros(0, np.int64), np.zeros(0, np.int32))

    def load_runs(self, rng_states: np.ndarray, point_indices: np.ndarray) -> None:
        """Queue a run for each of `rng_states`. `point_indices` maps episodes to curve points."""
        self.rng_states, self.point_indices = rng_states, point_indices
        self.started_count = self.finished_count = 0
        self.results = np.zeros((len(rng_states), len(RESULT_COLUMNS)))
        self.point_count = int(point_indices[-1]) + 1 if len(point_indices) else 0
        self.curves = np.zeros(len(rng_states) * 2 * self.point_count)
        """For each run, the sum of returns at each point, and then the sum of lengths."""
        self.stopping_rule.checker.allocate_results(len(rng_states))

    @register_noinline_kernel
    def advance_episode(self, lane: LaneState) -> None:
        """Finish the episode of `lane`, if any. Then begin one, in the same run or the next."""
        environment = lane.environment
        if lane.run_index != IDLE:
            self.finish_episode(lane)
        if lane.run_index == IDLE or lane.state.status != STATUS_RUNNING:
            self.start_next_run(lane)
        if lane.run_index != IDLE:
            start_logged_episode(environment, lane.agent, lane.state)
            remaining_steps = self.stopping_rule.step_limit - environment.steps_before_episode
            environment.max_steps = min(lane.max_steps, remaining_steps)

    def finish_episode(self, lane: LaneState) -> None:
        environment, state, stopping_rule = lane.environment, lane.state, self.stopping_rule
        if self.point_count:
            curve_index = (
                2 * self.point_count * lane.run_index + self.point_indices[state.episode_count]
            )
            self.curves[curve_index] += environment.episode_return
            self.curves[curve_index + self.point_count] += environment.episode_steps
        lane.total_reward += environment.episode_return
        is_unfinished = (
            environment.get_total_steps() >= stopping_rule.step_limit
            and environment.episode_steps < lane.max_steps
            and environment.get_state_kind(environment.state) == NONTERMINAL
        )
        signal = SIGNAL_CONTINUE
        if is_unfinished:
            state.episode_count += 1
        else:
            signal = finish_logged_episode(environment, lane.agent, state)
        if signal != SIGNAL_CONTINUE or stopping_rule.is_at_limit(environment, state):
            environment.max_steps = lane.max_steps
            stopping_rule.update_status(environment, lane.agent, state, signal)
            lane.max_steps = environment.max_steps

    @register_noinline_kernel
    def start_next_run(self, lane: LaneState) -> None:
        if lane.run_index != IDLE:
            self.record_result(lane)
        copy_struct(lane, self.initial_lane)
        if self.started_count < len(self.rng_states):
            lane.run_index = self.started_count
            lane.agent.rng.state = self.rng_states[self.started_count]
            self.started_count += 1

    def record_result(self, lane: LaneState) -> None:
        q, state, row = lane.agent.q, lane.state, self.results[lane.run_index]
        steps, evaluator = lane.environment.get_total_steps(), self.stopping_rule.checker
        if self.validates_tables:
            for index in range(len(q)):
                if not q[index].max() < np.inf:
                    state.status = STATUS_INCONCLUSIVE
        if state.status != STATUS_INCONCLUSIVE and not evaluator.record_run(q, lane.run_index):
            state.status = STATUS_INCONCLUSIVE
        row[0], row[1], row[2] = state.status, state.episode_count, steps
        row[3], row[4] = lane.agent.count_updates(steps), lane.total_reward
        row[5], row[6] = state.first_optimal_step, state.first_optimal_update
        self.finished_count += 1


@register_kernel
def run_lanes(batch: BatchState, iterations: int) -> None:
    """Step every lane `iterations` times, or until all runs have finished."""
    lanes = batch.lanes
    for index in range(LANE_COUNT):
        if lanes[index].run_index == IDLE:
            batch.advance_episode(lanes[index])
    for _ in range(iterations):
        # Unrolled, so that the processor predicts each lane's branches and stores separately.
        step_lane(batch, lanes[0])
        step_lane(batch, lanes[1])
        step_lane(batch, lanes[2])
        step_lane(batch, lanes[3])
        if batch.finished_count == len(batch.rng_states):
            break


@register_kernel
def step_lane(batch: BatchState, lane: LaneState) -> None:
    if lane.run_index != IDLE and run_steps(lane.environment, lane.agent, 1):
        batch.advance_episode(lane)
