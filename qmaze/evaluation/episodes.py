"""Evaluate the greedy policy of a run over episodes, as `qmaze evaluate` does."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from qmaze import limits
from qmaze.config.validators import make_integer_validator
from qmaze.envs.base import Environment
from qmaze.errors import InputError, quote_value
from qmaze.evaluation.prediction import restore_environment
from qmaze.evaluation.rollout import (
    GreedyPolicy,
    RolloutBudget,
    RolloutPolicy,
    Rollouts,
    create_evaluation_env,
    create_evaluation_rng,
    evaluate_policy,
    get_evaluation_limit,
)
from qmaze.jit.rng import generate_seed
from qmaze.mdp.model import GOAL
from qmaze.solvers.solver_result import replace_nonfinite
from qmaze.training.run import Run
from qmaze.utils.option_names import format_option
lazy from qmaze.envs.vector_adapter import make_vector_adapter
lazy from qmaze.evaluation.generalization import iter_test_tasks, plan_task
lazy from qmaze.evaluation.vector_policy import VectorPolicy

DEFAULT_EPISODES = 100
ARGUMENT_VALIDATORS = {
    "episodes": make_integer_validator(1, limits.MAX_EPISODES),
    "max_steps": make_integer_validator(1, limits.MAX_EVALUATION_STEPS),
    "seed": make_integer_validator(0, 2**63 - 1),
}


@dataclass(frozen=True)
class Evaluation:
    """The statistics of greedy episodes. Returns are undiscounted.

    Attributes:
        mean_return: The mean return.
        std_return: The standard deviation of the returns, as `numpy.std` computes it.
        return_low: The lower bound of the mean's 95% confidence interval; None for one episode.
        return_high: The upper bound of that interval.
        mean_length: The mean number of steps in an episode.
        success_rate: The fraction of episodes that reached a goal; None if there is no goal.
        episodes: The number of episodes.
        truncated: The number of episodes that were truncated.
        max_steps: The step limit of an episode; on a distribution of mazes, the highest.
        seed: The seed that repeats this evaluation.
        optimal_rate: On a distribution of mazes, the fraction that passes the optimality check.
        mazes: The number of mazes that `optimal_rate` covers.
    """

    mean_return: float
    std_return: float
    return_low: float | None
    return_high: float | None
    mean_length: float
    success_rate: float | None
    episodes: int
    truncated: int
    max_steps: int
    seed: int
    optimal_rate: float | None = None
    mazes: int | None = None

    def summary(self) -> dict[str, Any]:
        """Return the attributes as a dict, as `--json` prints them."""
        omitted_names = () if self.mazes else ("optimal_rate", "mazes")
        return {name: value for name, value in asdict(self).items() if name not in omitted_names}


def parse_argument(name: str, value: Any) -> int:
    validator = ARGUMENT_VALIDATORS[name]
    try:
        return int(validator.parse(value))
    except TypeError, ValueError, OverflowError:
        raise InputError(
            f"{format_option(name)} must be {validator.description}, not {quote_value(value)}."
        ) from None


def attach_environment(run: Run) -> Run:
    """Return `run` with its Gymnasium environment restored, or raise `InputError`."""
    problem = restore_environment(run.problem)
    if problem.simulator and problem.simulator.environment is None:
        raise InputError(
            "A saved run does not hold its environment, and qmaze never runs code because a file "
            f"names it. Name {quote_value(problem.name)} yourself, with {format_option('maze')}."
        )
    return run if problem is run.problem else replace(run, task=replace(run.task, problem=problem))


def create_rollout(run: Run, max_steps: int | None) -> tuple[Environment, RolloutPolicy]:
    """Return a new environment for `run`, and the greedy policy of `run` in it."""
    if run.q is None and (simulator := run.problem.simulator):
        max_steps = get_evaluation_limit(run.task, run.settings, max_steps)
        adapter = make_vector_adapter(run.problem.name, simulator.environment, max_steps)
        return adapter, VectorPolicy(run.settings, run.weights, adapter.actions)
    environment = create_evaluation_env(run.task, run.settings, max_steps)
    return environment, GreedyPolicy(run.q, environment)


def evaluate_run(
    run: Run,
    episodes: int = DEFAULT_EPISODES,
    max_steps: int | None = None,
    seed: int | None = None,
) -> Evaluation:
    """Run `episodes` greedy episodes of at most `max_steps`. A `seed` of None is generated."""
    budget = RolloutBudget(parse_argument("episodes", episodes))
    max_steps = None if max_steps is None else parse_argument("max_steps", max_steps)
    seed = generate_seed() if seed is None else parse_argument("seed", seed)
    if run.problem.distribution:
        return evaluate_distribution(run, budget.episodes, max_steps, seed)
    run = attach_environment(run)
    environment, policy = create_rollout(run, max_steps)
    rollouts = evaluate_policy(environment, policy, create_evaluation_rng(seed), [budget])
    has_goal = run.task.has_model and run.task.mdp.has_goal
    return summarize_rollouts(rollouts, has_goal, environment.max_steps, seed)


def evaluate_distribution(run: Run, episodes: int, max_steps: int | None, seed: int) -> Evaluation:
    """Evaluate the planned policy of each test maze, and divide `episodes` among the mazes."""
    assert run.problem.distribution
    maze_count = run.problem.distribution.count_test_mazes(episodes)
    rollouts, rng = Rollouts(episodes), create_evaluation_rng(seed)
    optimal_count, step_limit, has_goal = 0, 0, False
    for index, task in enumerate(iter_test_tasks(run.task, maze_count, seed)):
        maze_run = plan_task(run, task)
        optimal_count += bool(maze_run.optimal)
        has_goal |= task.mdp.has_goal
        if episode_count := len(range(index, episodes, maze_count)):
            environment, policy = create_rollout(maze_run, max_steps)
            step_limit = max(step_limit, environment.max_steps)
            part = evaluate_policy(environment, policy, rng, [RolloutBudget(episode_count)])
            rows = slice(rollouts.count, rollouts.count + part.count)
            rollouts.returns[rows], rollouts.lengths[rows] = part.returns, part.lengths
            rollouts.outcomes[rows], rollouts.count = part.outcomes, rows.stop
    evaluation = summarize_rollouts(rollouts, has_goal, step_limit, seed)
    return replace(evaluation, optimal_rate=optimal_count / maze_count, mazes=maze_count)


def summarize_rollouts(rollouts: Rollouts, has_goal: bool, max_steps: int, seed: int) -> Evaluation:
    result = rollouts.summarize()
    return Evaluation(
        mean_return=result.greedy_return,
        std_return=rollouts.compute_std(),
        return_low=replace_nonfinite(result.greedy_return_low),
        return_high=replace_nonfinite(result.greedy_return_high),
        mean_length=result.greedy_steps,
        success_rate=float(np.mean(rollouts.outcomes == GOAL)) if has_goal else None,
        episodes=rollouts.count,
        truncated=result.eval_truncated,
        max_steps=max_steps,
        seed=seed,
    )
