"""Stop when a sequential test shows that the greedy policy has reached `target_return`."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from qmaze.agents.base import Agent
from qmaze.envs.base import Environment
from qmaze.evaluation.rollout import (
    GreedyPolicy,
    RolloutBudget,
    RolloutPolicy,
    Rollouts,
    create_evaluation_env,
    create_evaluation_rng,
    extend_rollouts,
)
from qmaze.jit.rng import RandomGenerator
from qmaze.training.config import TrainingConfig
from qmaze.training.episode_loop import TrainingState
from qmaze.training.runner import LoopRunner
from qmaze.training.stopping import StoppingRule

# A reward threshold conventionally applies to the mean return of this many episodes.
BENCHMARK_EPISODES = 100
# The mean must exceed the target by this many standard errors, so that it holds on new episodes.
STANDARD_ERROR_MARGIN = 2.5
# Evaluations are this many steps apart, or this fraction of the steps so far if that is more.
MIN_EVALUATION_INTERVAL, EVALUATION_INTERVAL_FRACTION = 2500, 1 / 16
# The sequential test adds at least this many episodes at a time.
MIN_BATCH_EPISODES = 2


def compute_target_excess(returns: np.ndarray, target_return: float) -> float:
    """Return mean(`returns`) - `target_return` - `STANDARD_ERROR_MARGIN` standard errors."""
    standard_error = returns.std(ddof=1) / math.sqrt(BENCHMARK_EPISODES)
    mean = math.fsum(returns) / len(returns)
    return float(mean - target_return - STANDARD_ERROR_MARGIN * standard_error)


def is_target_unlikely(returns: np.ndarray, target_return: float) -> bool:
    """Test for early rejection, at one standard error: a false rejection only delays stopping."""
    remaining_fraction = max(1 - len(returns) / BENCHMARK_EPISODES, 0)
    uncertainty = returns.std(ddof=1) * math.sqrt(remaining_fraction / len(returns))
    return bool(compute_target_excess(returns, target_return) + uncertainty < 0)


def run_sequential_test(
    environment: Environment,
    policy: RolloutPolicy,
    rng: RandomGenerator,
    episode_count: int,
    target_return: float,
    *,
    is_cancelled: Callable[[], bool] = lambda: False,
) -> tuple[Rollouts, bool]:
    """Run up to `episode_count` episodes. Return them, and whether they reach `target_return`."""

    def iter_budgets() -> Iterator[RolloutBudget]:
        while rollouts.count < episode_count and not is_cancelled():
            if rollouts.count and is_target_unlikely(
                rollouts.returns[: rollouts.count], target_return
            ):
                return
            batch_size = max(MIN_BATCH_EPISODES, rollouts.count // 4)
            yield RolloutBudget(min(rollouts.count + batch_size, episode_count))

    rollouts = Rollouts(episode_count)
    extend_rollouts(rollouts, environment, policy, rng, iter_budgets())
    is_complete = rollouts.count == episode_count
    return rollouts, is_complete and compute_target_excess(rollouts.returns, target_return) >= 0


def schedule_evaluation(state: TrainingState, step_count: int) -> None:
    interval = max(MIN_EVALUATION_INTERVAL, int(step_count * EVALUATION_INTERVAL_FRACTION))
    state.next_evaluation_step = step_count + interval


class TargetReturnRule(StoppingRule):
    """Stop when the greedy policy of the Q-table in `runner` passes `run_sequential_test`."""

    def __init__(self, config: TrainingConfig, runner: LoopRunner) -> None:
        super().__init__(config)
        self.config, self.runner, self.has_criterion = config, runner, True

    def check_criterion(self, environment: Environment, agent: Agent, state: TrainingState) -> bool:
        step_count, settings = environment.get_total_steps(), self.config.settings
        schedule_evaluation(state, step_count)
        episode_count = settings.get("eval_episodes", BENCHMARK_EPISODES)
        rng = create_test_rng(settings["seed"], step_count)
        task = self.config.task
        test_env = create_evaluation_env(
            task, settings, None if task.has_model else settings["max_steps"]
        )
        policy = GreedyPolicy(self.runner.get_table(), test_env)
        return run_sequential_test(test_env, policy, rng, episode_count, settings["target_return"])[
            1
        ]


def create_test_rng(seed: int, step_count: int) -> RandomGenerator:
    """Return the RNG of the evaluation at `step_count`, with a seed unique to that step."""
    return create_evaluation_rng(seed + (step_count + 1) * 2**63)
