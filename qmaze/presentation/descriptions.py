"""Sentences that describe a run's result.

The word "optimal" appears only for a result that an exact solver has verified.
"""

import math

from qmaze.errors import format_count
from qmaze.evaluation.optimality import get_optimal_action_mask, is_optimal
from qmaze.evaluation.rollout import RolloutResult
from qmaze.mdp.model import PIT
from qmaze.training.run import HeldOutResult, Run
from qmaze.utils.formatting import format_number

# A setting with this value has no effect, and is not displayed.
NO_OP_SETTING_VALUES = {
    "alpha_decay": 1,
    "epsilon_decay": 1,
    "temperature_decay": 1,
    "slip": 0,
    "alpha_min": 0,
    "epsilon_min": 0,
    "temperature_min": 0,
    "decay_per": "episode",
    "gusts": 0,
    "diagonal_cost": 1,
}


def count_learning_episodes(run: Run) -> int:
    """Return the episode count of `run`, up to the end of the phase in which it became optimal.

    The first phase has `cost.start_episodes` episodes. The second uses other start states.
    """
    stats = run.cost
    if run.log is None:
        return 0
    if stats.start_episodes and stats.first_optimal_step is not None:
        first_phase_steps = run.log.steps[: stats.start_episodes]
        if stats.first_optimal_step <= first_phase_steps.sum():
            return len(first_phase_steps)
    return len(run.log.steps)


def describe_result(run: Run) -> str:
    """Describe how the greedy policy of `run` compares with the optimal policy."""
    if run.problem.distribution:
        return describe_held_out_result(run.held_out)
    if not run.task.has_model:
        return describe_rollout_result(run.trial)
    mdp = run.task.mdp
    if not run.task.solution.is_bounded:
        return "There is no exact solution to compare with, since values are unbounded."
    if mdp.has_single_trajectory and mdp.has_goal:
        return describe_path(run)
    if run.optimal:
        return f"The policy is {describe_optimality(run)}, by exact evaluation."
    start = "the start" if mdp.start_distribution is None else "at least one start state"
    margin = "more than 1% " if mdp.is_stochastic else ""
    return f"The policy's discounted return is {margin}below the maximum from {start}."


def describe_held_out_result(result: HeldOutResult | None) -> str:
    if result is None:
        return "The model is checked on held-out mazes when training finishes."
    mazes = format_count(result.maze_count, "held-out maze")
    text = (
        f"Optimal on {result.optimal_count:,} of {mazes} "
        f"({format_number(100 * result.optimal_rate, 4)}%), by the optimality check."
    )
    if count := result.unseen_type_count:
        text += f" {count:,} had a cell type that training did not observe: train for longer."
    return text


def describe_rollout_result(result: RolloutResult | None) -> str:
    if result is None:
        return "The greedy policy is evaluated when training finishes."
    return (
        f"The greedy policy's mean undiscounted return is {format_mean_return(result)}, over "
        f"{result.eval_episodes:,} evaluation episodes."
    )


def format_mean_return(result: RolloutResult) -> str:
    """Format the mean return, rounded to the precision of its confidence interval."""
    mean, low, high = result[:3]
    if math.isclose(low, high):
        return f"{format_number(mean)} (zero variance)"
    decimals = max(0, 1 - math.floor(math.log10((high - low) / 2)))
    return f"{mean:.{decimals}f} (95% interval {low:.{decimals}f} to {high:.{decimals}f})"


def describe_path(run: Run) -> str:
    """Describe the greedy path of a deterministic problem with a goal."""
    report = run.verdict
    if report.moves is None:
        if report.optimal:
            return (
                f"The policy is optimal, verified by an exact solver. {describe_path_failure(run)}"
            )
        return f"No path. {describe_path_failure(run)}"
    length, optimal_length = format_count(report.moves, "move"), report.optimal_moves
    if not report.optimal and optimal_length:
        return f"Fails verification: {length}, and the exact solution has {optimal_length:,}."
    if not report.optimal:
        return f"Fails verification: {length}."
    if is_longer_than_shortest(run):
        return (
            "The return is optimal, but these rewards do not penalize length: the path has "
            f"{length}, and the shortest path with the same return has {optimal_length:,}."
        )
    return f"The path is optimal: {length}, verified by an exact solver."


def is_longer_than_shortest(run: Run) -> bool:
    """Return whether gamma is 1 and the greedy path is longer than the shortest optimal path."""
    length, optimal_length = run.verdict.moves, run.verdict.optimal_moves
    if length is None or optimal_length is None:
        return False
    return run.task.gamma == 1 and length > optimal_length


def describe_optimality(run: Run) -> str:
    """Describe the tolerance within which an optimal run is optimal, and from which states."""
    mdp, solution = run.task.mdp, run.task.solution
    is_exact = (
        run.origin == "solve"
        and get_optimal_action_mask(solution, run.policy)[mdp.reachable_mask].all()
    )
    quality = "within 1% of optimal" if mdp.is_stochastic and not is_exact else "optimal"
    if not is_optimal(solution, run.policy, mdp.reachable_mask):
        start_count = int(mdp.start_mask.sum())
        starts = "the start" if start_count == 1 else f"each of {start_count:,} start states"
        return f"{quality} from {starts}"
    if (mdp.nonterminal_mask == mdp.reachable_mask).all():
        return f"{quality} from every state"
    return f"{quality} from every reachable state"


def describe_path_failure(run: Run) -> str:
    """Describe where a greedy trajectory that reaches no goal ends."""
    last_state = run.verdict.trajectory.states[-1]
    outcome = "ends in the pit at" if run.task.mdp.kind[last_state] == PIT else "loops at"
    return f"The greedy policy {outcome} {run.problem.format_state(last_state)}."


def format_percent(probability: float) -> str:
    return f"{format_number(100 * probability, 2)}%"
