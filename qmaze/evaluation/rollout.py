"""Estimate the undiscounted return of a policy by Monte Carlo rollouts."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from qmaze import limits
from qmaze.config.schema import Settings
from qmaze.envs.base import DEFAULT_START, NO_LIMIT, Environment
from qmaze.envs.tabular import TabularEnv
from qmaze.jit import kernels
from qmaze.jit.rng import RandomGenerator
from qmaze.jit.structs import Struct
from qmaze.mdp.model import MDP, NONTERMINAL, BoolArray, FloatArray
from qmaze.solvers.greedy import compute_greedy_policy
from qmaze.tasks.problem import Problem
from qmaze.tasks.task import Task
lazy from qmaze.envs.gymnasium_adapter import (
    DEFAULT_TIME_LIMIT,
    GymnasiumAdapter,
    get_env_time_limit,
    make_adapter,
)
lazy from qmaze.mdp.gym.factory import find_time_limit
lazy from qmaze.utils.global_rng import GlobalRngState
lazy from qmaze.utils.student_t import compute_t_critical_value

# The final evaluation runs for this fraction of the training steps, within these episode counts.
EVAL_STEP_FRACTION, MIN_EVAL_EPISODES, MAX_EVAL_EPISODES = 0.2, 100, 100_000
# With very long episodes, it stops at this step count once it has this many episodes.
LONG_EVAL_STEPS, MIN_LONG_EVAL_EPISODES = 1_000_000, 10
# The evaluation step budget for a Q-table with no recorded training steps.
EXTERNAL_TABLE_EVAL_STEPS = 100_000
# The interpreter takes about this many steps in the time that Numba takes to load.
COMPILE_STEP_THRESHOLD = 500_000
# The loop returns after the first episode that exceeds this step count, to allow interrupts.
INTERPRETED_CHUNK_STEPS, COMPILED_CHUNK_STEPS = 20_000, 5_000_000
# Without a time limit, episodes are truncated at this multiple of the distance to the goal.
GOAL_DISTANCE_FACTOR = 20


class RolloutBudget(NamedTuple):
    """A new episode begins while both totals are below these limits."""

    episodes: int
    steps: int = NO_LIMIT


class RolloutResult(NamedTuple):
    """The summary of a greedy evaluation that is stored with a run."""

    greedy_return: float
    """The mean undiscounted return."""
    greedy_return_low: float
    greedy_return_high: float
    """The bounds of its 95% confidence interval."""
    greedy_steps: float
    eval_episodes: int
    eval_truncated: int


class RolloutPolicy(Struct):
    """The policy protocol of `evaluate_policy`."""

    def select_action(self, state: int) -> int:
        raise NotImplementedError


class GreedyPolicy(RolloutPolicy):
    """The greedy policy of `table`, within the action masks that `environment` reports."""

    def __init__(self, table: FloatArray, environment: Environment) -> None:
        self.actions = actions = compute_greedy_policy(table)

        def apply_action_mask(state: int, mask: BoolArray) -> None:
            actions[state] = np.flatnonzero(mask)[compute_greedy_policy(table[state, mask])]

        if isinstance(environment, GymnasiumAdapter):
            environment.on_action_mask = apply_action_mask

    def select_action(self, state: int) -> int:
        return int(self.actions[state])


class Rollouts(Struct):
    """The undiscounted return, length and index in `OUTCOMES` of each evaluation episode."""

    def __init__(self, capacity: int) -> None:
        self.returns = np.zeros(capacity)
        self.lengths = np.zeros(capacity, np.int64)
        self.outcomes = np.zeros(capacity, np.uint8)
        self.count = 0

    def trim(self) -> None:
        for name in ("returns", "lengths", "outcomes"):
            setattr(self, name, getattr(self, name)[: self.count])

    def compute_std(self) -> float:
        """Return the standard deviation of the returns: exactly 0 if they are all equal."""
        return float((self.returns - self.returns[0]).std())

    def summarize(self) -> RolloutResult:
        """Return the means, with Student's t interval. One episode has an unbounded interval."""
        count = self.count
        mean, margin = math.fsum(self.returns.tolist()) / count, math.inf
        if count > 1:
            standard_error = self.compute_std() / math.sqrt(count - 1)
            margin = compute_t_critical_value(count - 1) * standard_error
        truncated_count = int(np.count_nonzero(self.outcomes == NONTERMINAL))
        mean_length = int(self.lengths.sum()) / count
        return RolloutResult(
            mean, mean - margin, mean + margin, mean_length, count, truncated_count
        )


@kernels.register_kernel
def run_rollouts(
    environment: Environment,
    policy: RolloutPolicy,
    rng: RandomGenerator,
    rollouts: Rollouts,
    episodes: int,
    steps: int,
) -> None:
    while rollouts.count < episodes and environment.get_total_steps() < steps:
        environment.reset(DEFAULT_START, rng)
        terminated = truncated = False
        while not (terminated or truncated):
            action = policy.select_action(environment.state)
            _, _, terminated, truncated = environment.step(action, rng)
        rollouts.returns[rollouts.count] = environment.episode_return
        rollouts.lengths[rollouts.count] = environment.episode_steps
        rollouts.outcomes[rollouts.count] = environment.get_state_kind(environment.state)
        rollouts.count += 1


def evaluate_policy(
    environment: Environment,
    policy: RolloutPolicy,
    rng: RandomGenerator,
    budgets: Sequence[RolloutBudget],
    *,
    should_compile: bool = False,
) -> Rollouts:
    """Run complete episodes of `policy`.

    Args:
        environment: An environment that is not used for training, with a finite `max_steps`.
        policy: The policy to evaluate.
        rng: The generator for start states and transitions.
        budgets: Episodes continue until every budget is exhausted.
        should_compile: Compile at once. Otherwise compile above `COMPILE_STEP_THRESHOLD` steps.

    Returns:
        One row per episode.
    """
    rollouts = Rollouts(max(budget.episodes for budget in budgets))
    extend_rollouts(rollouts, environment, policy, rng, budgets, should_compile=should_compile)
    return rollouts


def extend_rollouts(
    rollouts: Rollouts,
    environment: Environment,
    policy: RolloutPolicy,
    rng: RandomGenerator,
    budgets: Iterable[RolloutBudget],
    *,
    should_compile: bool = False,
) -> None:
    """As `evaluate_policy`, but each of `budgets` may depend on the `rollouts` so far."""
    structs = environment, policy, rng, rollouts
    with GlobalRngState().swap_in():
        for episodes, steps in budgets:
            while rollouts.count < episodes and (step := environment.get_total_steps()) < steps:
                estimated_steps = min(steps, step * episodes // max(rollouts.count, 1))
                should_compile |= estimated_steps > COMPILE_STEP_THRESHOLD
                loop: kernels.Kernel = run_rollouts
                if environment.is_compilable:
                    example_arguments = *structs, 0, 0
                    loop = kernels.dispatch_kernel(
                        loop, example_arguments, should_compile=should_compile
                    )
                chunk_steps = COMPILED_CHUNK_STEPS if should_compile else INTERPRETED_CHUNK_STEPS
                loop(*structs, episodes, min(steps, step + chunk_steps))
    rollouts.trim()


def get_time_limit(problem: Problem) -> int:
    """Return the time limit of the environment of `problem`, or the default."""
    return get_env_time_limit(problem.simulator and problem.simulator.environment)


def create_evaluation_rng(seed: int) -> RandomGenerator:
    """Return a generator that is independent of training, whose seeds are never negative."""
    return RandomGenerator(-1 - seed)


def create_evaluation_env(task: Task, settings: Settings, max_steps: int | None) -> Environment:
    """Return an environment for `task.mdp` or its simulator, limited by `get_evaluation_limit`."""
    max_steps = get_evaluation_limit(task, settings, max_steps)
    if simulator := task.problem.simulator:
        return make_adapter(task.problem.name, simulator.environment, max_steps, simulator.bins)
    return TabularEnv([(0, task.mdp)], max_steps)


def get_evaluation_limit(task: Task, settings: Settings, max_steps: int | None) -> int:
    """Return the step limit of an evaluation episode.

    Args:
        task: The task.
        settings: The settings of the run that is evaluated.
        max_steps: The step limit, or None for the default. Gymnasium's time limit applies too.
    """
    problem = task.problem
    if simulator := problem.simulator:
        time_limit = find_time_limit(simulator.environment)
    else:
        time_limit = problem.gym_info.time_limit if problem.gym_info else None
    if time_limit:
        max_steps = min(max_steps or limits.MAX_EVALUATION_STEPS, time_limit)
    if simulator:
        return max_steps or settings.get("max_steps") or DEFAULT_TIME_LIMIT
    return max_steps or compute_default_limit(task.mdp, settings)


def compute_default_limit(mdp: MDP, settings: Settings) -> int:
    """Return a step limit that stops a looping policy, but rarely one that would reach a goal."""
    if not mdp.has_goal:
        return settings.get("max_steps") or DEFAULT_TIME_LIMIT
    distances = mdp.goal_distances[mdp.start_mask]
    distance = int(distances.max(where=np.isfinite(distances), initial=0))
    return max(DEFAULT_TIME_LIMIT, GOAL_DISTANCE_FACTOR * distance, settings.get("max_steps") or 0)


def get_final_budgets(settings: Settings, trained_steps: int) -> list[RolloutBudget]:
    """Return the budgets for `eval_episodes` if set, or for a fraction of `trained_steps`."""
    if episodes := settings.get("eval_episodes"):
        return [RolloutBudget(episodes)]
    step_limit = math.ceil(EVAL_STEP_FRACTION * trained_steps) or EXTERNAL_TABLE_EVAL_STEPS
    return [
        RolloutBudget(MAX_EVAL_EPISODES, step_limit),
        RolloutBudget(MIN_EVAL_EPISODES, LONG_EVAL_STEPS),
        RolloutBudget(MIN_LONG_EVAL_EPISODES),
    ]


def evaluate_after_training(
    task: Task, table: FloatArray, settings: Settings, trained_steps: int
) -> RolloutResult:
    """Evaluate the greedy policy of `table` within the budgets of `get_final_budgets`."""
    # Without a transition model, evaluation uses the same `max_steps` as training.
    max_steps = None if task.has_model else settings.get("max_steps")
    environment = create_evaluation_env(task, settings, max_steps)
    budgets = get_final_budgets(settings, trained_steps)
    policy, rng = GreedyPolicy(table, environment), create_evaluation_rng(settings.get("seed", 0))
    return evaluate_policy(environment, policy, rng, budgets).summarize()
