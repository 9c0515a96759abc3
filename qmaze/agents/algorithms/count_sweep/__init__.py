"""count-sweep: a model-based agent for stochastic environments.

It estimates the transition model from outcome counts, and plans on that estimate (certainty
equivalence). A "pair" is a state-action pair. Training runs in rounds with growing sample budgets:

    sampler.py           collect the samples allocated to each state-action pair (counts.py)
    value_iteration.py   solve the empirical model, with a confidence bound on each Q-value
    allocation.py        allocate the next round's samples where they could change the policy

`planner.py` runs the last two. Each new Q-table is followed by one greedy episode from the start.
"""

from math import sqrt

import numpy as np
from numpy.typing import NDArray

from qmaze.agents.algorithms.count_sweep.counts import TransitionCounts
from qmaze.agents.algorithms.count_sweep.planner import IDLE, SIMULATING, SOLVING, Planner
from qmaze.agents.algorithms.count_sweep.sampler import TransitionSampler
from qmaze.agents.base import NO_ACTION, SIGNAL_CONTINUE, SIGNAL_EVALUATE, Agent
from qmaze.agents.buffers.transition_model import NO_INDEX
from qmaze.agents.defaults import MAX_STEP_BUDGET
from qmaze.agents.policy import find_argmax
from qmaze.config.schema import Settings
from qmaze.envs.base import DEFAULT_START
from qmaze.envs.spec import TabularEnvSpec
from qmaze.errors import InputError
from qmaze.mdp.model import FloatArray

# The samples per state-action pair in the first round, and the budget's growth per round.
INITIAL_SAMPLES_PER_ACTION, BUDGET_GROWTH_FACTOR = 8, 1.4
# The relative tolerance of value iteration in the first round. It shrinks as the budget grows.
INITIAL_TOLERANCE = 0.01
# The maximum updates or simulated steps per call of `run_planning_step`.
MAX_WORK_PER_PLANNING_STEP = 100_000


class CountSweep(Agent):
    """Alternates between sampling the environment and planning on the empirical model."""

    supports_trace = samples_starts_uniformly = False
    schedules_evaluations = validates_indices = True
    supported_starts_values = ("random",)

    @classmethod
    def get_default_config(cls, overrides: Settings, spec: TabularEnvSpec) -> Settings:
        if spec.stage_count > 1:
            raise InputError(
                "count-sweep never discards samples, so it would miss a change in a nonstationary "
                "environment. Use q-learning or dyna-q-plus."
            )
        step_budget = min(200_000_000 + 2000 * spec.available.size, MAX_STEP_BUDGET)
        return {"starts": "random", "step_budget": step_budget} | overrides

    def __init__(self, spec: TabularEnvSpec, settings: Settings) -> None:
        super().__init__(spec, settings)
        self.q = spec.create_q_table(0.0)
        self.counts = TransitionCounts(spec)
        self.sampler = TransitionSampler(spec, INITIAL_SAMPLES_PER_ACTION)
        self.scratch = Planner(spec, settings)

        self.initial_budget = float(self.sampler.pending_totals.sum() / 2)
        self.budget_scale = 1.0
        """The ratio of this round's sample budget to `initial_budget`."""
        self.uses_upper_bound = False
        """Whether this round plans optimistically, to allocate samples without changing `q`."""
        self.update_count = 0
        self.in_greedy_episode, self.greedy_step_count = False, 0
        self.start_state = NO_INDEX
        """The most recent initial state that the environment chose."""

    # Sampling.

    def choose_start_state(self) -> int:
        if self.in_greedy_episode or self.start_state == NO_INDEX:
            return DEFAULT_START
        return self.sampler.find_next_start()

    def begin_episode(self, state: int) -> None:
        if self.in_greedy_episode or self.start_state == NO_INDEX:
            self.start_state, self.greedy_step_count = state, 0

    def choose(self, state: int) -> int:
        if not self.in_greedy_episode:
            return self.sampler.choose_action(self.counts, state)
        self.greedy_step_count += 1
        if self.greedy_step_count > self.scratch.max_rollout_length:
            return NO_ACTION
        return find_argmax(self.q[state])

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        self.counts.add(state, action, reward, next_state)

    def end_episode(self, state: int, outcome: int, steps: int) -> None:
        self.counts.terminal_kinds[state] = outcome
        self.trainer_signal = SIGNAL_EVALUATE if self.in_greedy_episode else SIGNAL_CONTINUE
        self.in_greedy_episode = False

    # Planning between rounds.

    def run_planning_step(self) -> bool:
        if (
            self.in_greedy_episode
            or self.start_state == NO_INDEX
            or self.sampler.find_next_start() != NO_INDEX
        ):
            return False
        planner = self.scratch
        # Early in a run the code may not be compiled yet, so `work_limit` starts low.
        work_limit = min(MAX_WORK_PER_PLANNING_STEP, 1000 + self.count_updates(0) // 4)
        if planner.phase == IDLE:
            planner.begin_round(self.rng, self.initial_budget * self.budget_scale, self.start_state)
            planner.solver.reset(
                self.counts, INITIAL_TOLERANCE / self.budget_scale, self.get_confidence_penalty()
            )
        elif planner.phase == SOLVING:
            planner.run_value_iteration(self.counts, work_limit)
        elif planner.phase == SIMULATING:
            planner.simulate_rollouts(self.counts, work_limit)
        else:
            self.apply_plan()
        return True

    def get_confidence_penalty(self) -> float:
        """Return how many standard errors value iteration subtracts from each Q-value.

        Lower and upper confidence bounds alternate, so that rarely sampled actions are explored.
        """
        if self.uses_upper_bound:
            return -1.0
        return 0.0 if self.scratch.targets_q_values else 1.0

    def apply_plan(self) -> None:
        """Copy a lower-bound solution to `q`, and allocate the next round's samples."""
        planner = self.scratch
        if not self.uses_upper_bound:
            for state in planner.states:
                for action in range(len(self.q[state])):
                    self.q[state, action] = planner.allocator.q[state, action]
        self.in_greedy_episode = not self.uses_upper_bound
        self.uses_upper_bound = not self.uses_upper_bound
        self.update_count += planner.solver.update_count
        self.budget_scale *= BUDGET_GROWTH_FACTOR
        # The minimum per pair grows too, since sampling variance can underestimate an action.
        min_samples = INITIAL_SAMPLES_PER_ACTION * (
            self.budget_scale if planner.targets_q_values else sqrt(self.budget_scale)
        )
        planner.allocator.allocate_samples(
            self.counts, self.sampler, min_samples, self.initial_budget * self.budget_scale
        )
        planner.phase, planner.solver.update_count = IDLE, 0

    # Results.

    def get_exploration_rate(self) -> float:
        return 0.0 if self.in_greedy_episode else 1.0

    def get_table(self) -> FloatArray:
        return self.q

    def get_state_visit_counts(self) -> NDArray[np.integer]:
        return np.asarray(self.counts.outcome_counts.sum(axis=(1, 2)))

    def count_updates(self, steps: int) -> int:
        return self.update_count + self.scratch.solver.update_count

    def estimate_workload(self, steps: int) -> int:
        outcome_count = self.counts.outcome_counts.shape[2]
        # Value iteration visits every outcome of every state-action pair many times.
        return (
            50 * self.counts.outcome_counts.size
            + (steps + self.count_updates(steps)) * outcome_count // 2
        )

    def is_state_valid(self) -> bool:
        return (
            NO_INDEX <= self.start_state < len(self.q)
            and min(self.budget_scale, self.initial_budget) >= 1
        )
