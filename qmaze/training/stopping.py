"""Decide when training ends. `Trainer` interprets these rules, and batched sweeps compile them.

The exact solution determines only when a run or its first phase ends. The agent never reads it.
"""

import math
from typing import Any, Protocol

from qmaze.agents import defaults
from qmaze.agents.base import SIGNAL_CONTINUE, SIGNAL_EXHAUSTED, Agent
from qmaze.envs.base import Environment
from qmaze.evaluation import optimality
from qmaze.evaluation.compiled_optimality import (
    INCONCLUSIVE,
    NOT_OPTIMAL,
    OPTIMAL,
)
from qmaze.jit.kernels import register_noinline_kernel
from qmaze.jit.structs import Struct
from qmaze.mdp.model import GOAL
from qmaze.solvers.greedy import compute_greedy_policy
from qmaze.solvers.trajectories import get_trajectory_rewards
from qmaze.training.config import TrainingConfig
from qmaze.training.episode_loop import (
    NOT_REACHED,
    STATUS_DONE,
    STATUS_GAVE_UP,
    STATUS_INCONCLUSIVE,
    TrainingState,
)


class StoppingRule(Struct):
    """Stop at the episode or step limit. A subclass adds a criterion that can stop earlier."""

    def __init__(self, config: TrainingConfig) -> None:
        self.episode_limit, self.step_limit = config.episode_limit, config.step_limit
        self.has_criterion = bool(config.settings["until"])
        """Whether reaching a limit before the criterion is met is a failure."""
        self.has_fixed_start_phase = config.settings["starts"] == "fixed-first"
        self.evaluates_every_episode = False

    def needs_evaluation(self, agent: Agent, state: TrainingState) -> bool:
        """Return whether the loop must pause for scheduled evaluations."""
        return self.has_criterion

    def check_criterion(self, environment: Environment, agent: Agent, state: TrainingState) -> bool:
        """Evaluate `agent`, and return whether it meets the stopping criterion."""
        return False

    def is_phase_complete(self, environment: Environment, state: TrainingState) -> bool:
        """Return whether the first phase of `starts: fixed-first` is over."""
        return False

    def is_in_fixed_start_phase(self, agent: Agent) -> bool:
        return self.has_fixed_start_phase and not agent.uses_random_starts

    def is_at_limit(self, environment: Environment, state: TrainingState) -> bool:
        return (
            state.episode_count >= self.episode_limit
            or environment.get_total_steps() >= self.step_limit
        )

    @register_noinline_kernel
    def update_status(
        self, environment: Environment, agent: Agent, state: TrainingState, signal: int
    ) -> None:
        """Set `state.status` after the loop has paused with `signal`.

        Only a scheduled evaluation can end a phase or meet the criterion early, so the result does
        not depend on where else the loop pauses.
        """
        is_scheduled = signal != SIGNAL_CONTINUE
        is_final = self.is_at_limit(environment, state) or (
            self.has_criterion and signal == SIGNAL_EXHAUSTED
        )
        is_met = False
        if (is_final and self.has_criterion) or (
            is_scheduled and self.needs_evaluation(agent, state)
        ):
            is_met = self.check_criterion(environment, agent, state)
        if state.status == STATUS_INCONCLUSIVE:
            return
        in_fixed_start_phase = self.is_in_fixed_start_phase(agent)
        if is_scheduled and in_fixed_start_phase and self.is_phase_complete(environment, state):
            enable_random_starts(environment, agent)
            state.start_episodes, in_fixed_start_phase = state.episode_count, False
        if is_final:
            state.status = STATUS_DONE if is_met or not self.has_criterion else STATUS_GAVE_UP
        elif is_met and not in_fixed_start_phase:
            state.status = STATUS_DONE


@register_noinline_kernel
def enable_random_starts(environment: Environment, agent: Agent) -> None:
    """Also limit the episode length, since a start state may be unable to reach a goal."""
    agent.uses_random_starts = True
    environment.max_steps = min(environment.max_steps, defaults.RANDOM_START_MAX_STEPS)


class AgentChecker(Protocol):
    """Compares an agent with the exact solution: OPTIMAL, NOT_OPTIMAL or INCONCLUSIVE."""

    @property
    def trajectory_return(self) -> float:
        """The undiscounted return of the greedy trajectory; NaN if it never terminates."""

    def check_start(self, agent: Any) -> int:
        """Check the greedy policy from the start state. This is called before the others."""

    def check_all_states(self, agent: Any, tolerance: float) -> int:
        """Check the greedy policy in every checked state, and that |Q - Q*| <= `tolerance`."""


class OptimalityStoppingRule[Checker: AgentChecker](StoppingRule):
    """Stop when `checker` finds that the table meets `until`. Also sets `first_optimal_step`."""

    def __init__(self, config: TrainingConfig, checker: Checker) -> None:
        super().__init__(config)
        settings, task = config.settings, config.task
        self.checker = checker
        self.requires_all_states = defaults.requires_all_states(settings)
        self.tolerance: float = settings.get("tolerance", math.inf)
        self.warmup_steps: int = settings.get("warmup", -1)
        self.final_stage_step = task.stages[-1][0]
        self.phase_episode_limit, self.phase_step_limit = defaults.get_phase_limits(task.spec)
        self.has_greedy_episodes = config.has_greedy_episodes
        # Runs with `slack` are compared by their stopping time, which must be exact to an episode.
        self.evaluates_every_episode = "slack" in settings

    def needs_evaluation(self, agent: Agent, state: TrainingState) -> bool:
        return (
            self.has_criterion
            or self.is_in_fixed_start_phase(agent)
            or state.first_optimal_step == NOT_REACHED
        )

    def check_criterion(self, environment: Environment, agent: Agent, state: TrainingState) -> bool:
        step_count = environment.get_total_steps()
        if step_count <= self.warmup_steps:
            return False  # an untrained network could be optimal only by chance
        if environment.steps_before_episode < self.final_stage_step:
            return False  # a nonstationary MDP is checked only in its final stage
        result = self.checker.check_start(agent)
        state.is_path_optimal = result == OPTIMAL
        if result == OPTIMAL and state.first_optimal_step == NOT_REACHED:
            state.first_optimal_step = step_count
            state.first_optimal_update = agent.count_updates(step_count)
        if result == OPTIMAL and self.requires_all_states:
            result = self.checker.check_all_states(agent, self.tolerance)
        if result == INCONCLUSIVE:
            state.status = STATUS_INCONCLUSIVE
        return self.has_criterion and result == OPTIMAL

    def is_phase_complete(self, environment: Environment, state: TrainingState) -> bool:
        """Return True when the greedy path is optimal (and executed, if `epsilon` is 0), or a
        phase limit is exceeded.
        """
        if (
            state.episode_count > self.phase_episode_limit
            or environment.get_total_steps() > self.phase_step_limit
        ):
            return True
        if not (state.is_path_optimal and self.has_greedy_episodes):
            return state.is_path_optimal
        actual, expected = environment.episode_return, self.checker.trajectory_return
        return math.isnan(expected) or abs(actual - expected) <= 1e-9 * max(
            abs(actual), abs(expected)
        )


class ExactChecker:
    """An `AgentChecker` for any MDP. It is never inconclusive, and cannot be compiled."""

    def __init__(self, config: TrainingConfig) -> None:
        self.config = config

    def check_start(self, agent: Agent) -> int:
        self.table = agent.get_table()
        self.policy = compute_greedy_policy(self.table)
        is_optimal = optimality.is_optimal(self.config.task.solution, self.policy)
        return OPTIMAL if is_optimal or self.is_within_slack() else NOT_OPTIMAL

    def check_all_states(self, agent: Agent, tolerance: float) -> int:
        solution, state_mask = self.config.task.solution, self.config.checked_state_mask
        is_optimal = optimality.is_optimal(solution, self.policy, state_mask) and (
            tolerance == math.inf
            or optimality.compute_q_errors(solution, self.table)[state_mask].max() <= tolerance
        )
        return OPTIMAL if is_optimal else NOT_OPTIMAL

    def is_within_slack(self) -> bool:
        """Return whether the greedy path reaches a goal in (1 + `slack`) x the optimal length."""
        if not (slack := self.config.settings.get("slack")):
            return False
        solution = self.config.task.solution
        trajectory = solution.compute_trajectory(self.policy)
        optimal_length = solution.trajectory.length
        reaches_goal = bool(solution.mdp.kind[trajectory.states[-1]] == GOAL)
        return reaches_goal and trajectory.length - optimal_length <= slack * optimal_length + 1e-9

    @property
    def trajectory_return(self) -> float:
        task = self.config.task
        trajectory = task.solution.compute_trajectory(self.policy)
        if task.mdp.nonterminal_mask[trajectory.states[-1]]:
            return math.nan
        return float(get_trajectory_rewards(task.mdp, trajectory).sum())
