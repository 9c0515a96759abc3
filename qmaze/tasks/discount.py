"""Choose the discount factor for `gamma: auto`."""

import math

import numpy as np

from qmaze.evaluation.optimality import STOCHASTIC_TOLERANCE
from qmaze.mdp.model import GOAL
from qmaze.solvers.solution import Solution

# Above gamma 1 - 1e-7, float64 returns do not distinguish optimal from suboptimal actions.
MAX_GAMMA_DIGITS = 7
# The maximum expected episode length of the optimal policy, in horizons of 1 / (1 - gamma).
# The bound is lower if the goal probability is below 1, where discounting favours risky actions.
MAX_HORIZONS_CERTAIN_GOAL, MAX_HORIZONS_UNCERTAIN_GOAL = 2.0, 0.1


def choose_gamma(state_count: int) -> float:
    """Return 0.9, 0.99, 0.999...: a horizon of at least a tenth of the longest possible path."""
    return make_gamma_from_digits(max(1, math.ceil(math.log10(state_count / 10))))


def make_gamma_from_digits(digit_count: int) -> float:
    """Return the gamma with `digit_count` nines: 0.99 for 2."""
    return round(1 - 10.0**-digit_count, digit_count)


def list_higher_gammas(gamma: float) -> list[float]:
    return [
        candidate_gamma
        for candidate_gamma in map(make_gamma_from_digits, range(1, MAX_GAMMA_DIGITS + 1))
        if candidate_gamma > gamma
    ]


def is_horizon_too_short(solution: Solution) -> bool:
    """Return True if discounting makes the optimal policy delay, take risks or avoid the goal."""
    mdp, evaluation = solution.mdp, solution.evaluation
    if mdp.has_single_trajectory and mdp.kind[solution.trajectory.states[-1]] == GOAL:
        return solution.trajectory.length * (1 - solution.gamma) > MAX_HORIZONS_CERTAIN_GOAL
    expected_steps = mdp.compute_start_expectation(evaluation.expected_steps)
    if expected_steps == np.inf:
        # If the undiscounted return is infinite, the task is a continuing one by design.
        return not (evaluation.undiscounted_values[mdp.start_mask] == np.inf).any()
    is_goal_certain = (
        mdp.compute_start_expectation(evaluation.goal_probabilities) >= 1 - STOCHASTIC_TOLERANCE
    )
    return expected_steps * (1 - solution.gamma) > (
        MAX_HORIZONS_CERTAIN_GOAL if is_goal_certain else MAX_HORIZONS_UNCERTAIN_GOAL
    )
