"""Grade a Q-table against the exact solution."""

import itertools
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qmaze.errors import InputError, MissingOptionError
from qmaze.evaluation import optimality
from qmaze.mdp.model import BoolArray
from qmaze.solvers.greedy import compute_greedy_policy, reorder_actions
from qmaze.solvers.solution import solve_mdp
from qmaze.solvers.trajectories import compute_nominal_trajectory
from qmaze.tasks.diagnostics import check_bounded_values
from qmaze.training.run import Run
from qmaze.utils.option_names import format_option

# The default tolerance on |Q - Q*|, as a fraction of the larger of the step and goal rewards.
DETERMINISTIC_TOLERANCE, STOCHASTIC_TOLERANCE = 0.001, 0.01
# A failing table is checked under common discount factors, on problems up to this size.
CANDIDATE_GAMMAS, MAX_GAMMA_SEARCH_STATES = (0.9, 0.95, 0.99, 0.999, 1.0, 0.8), 5_000
# All tables of a gradebook share these solutions.
solve_mdp_cached = lru_cache(maxsize=len(CANDIDATE_GAMMAS))(solve_mdp)


class Grade(NamedTuple):
    """The result of grading one table. The field names are the columns of the gradebook CSV."""

    file: str
    passed: bool = False
    optimal: bool | None = None
    moves: int | None = None
    optimal_moves: int | None = None
    value: float | None = None
    optimal_value: float | None = None
    optimal_action_share: float | None = None
    """The fraction of reachable states whose greedy action is optimal."""
    max_error: float | None = None
    """The largest |Q - Q*| in a reachable state; None for a policy or an unknown gamma."""
    first_wrong_turn: str | None = None
    """The first suboptimal action on the greedy path, and its state."""
    made_by_qmaze: bool | None = None
    better_action_order: str | None = None
    """A column order under which the greedy path would be optimal."""
    error: str | None = None
    expected_moves: float | None = None
    optimal_expected_moves: float | None = None
    gamma: float | None = None
    """The discount factor used for grading."""
    passing_gamma: float | None = None
    """Another discount factor under which the policy would be optimal."""
    same_as: str | None = None
    """An earlier file that holds the same table."""

    def __repr__(self) -> str:
        if self.error:
            return f"<Grade of {self.file!r}: {self.error}>"
        details = ["passed" if self.passed else "failed"]
        if self.moves is not None and self.optimal_moves is not None:
            details.append(f"{self.moves:,} moves (best {self.optimal_moves:,})")
        if self.value is not None and self.optimal_value is not None:
            details.append(f"return {self.value:.4g} (best {self.optimal_value:.4g})")
        return f"<Grade of {self.file!r}: {', '.join(details)}>"

    @property
    def input(self) -> str:
        """The file, under the key that every command's JSON uses."""
        return self.file


def grade_run(
    run: Run,
    name: str,
    require: str,
    tolerance: float | None,
    order: list[int],
    missing_mask: BoolArray | None = None,
) -> Grade:
    """Grade `run`. `order` is the action of each column; `missing_mask` marks omitted states."""
    task, solution = run.task, run.task.solution
    if reason := check_bounded_values(task):
        raise InputError(reason)
    checked_mask = task.mdp.reachable_mask
    optimal_action_mask = optimality.get_optimal_action_mask(solution, run.policy)
    is_complete = missing_mask is None or not missing_mask[checked_mask].any()
    if missing_mask is not None:
        optimal_action_mask = optimal_action_mask & ~missing_mask
    max_error = None
    if require == "values":
        run.require_q_values(format_option("require", "values"))
    if "gamma" in run.settings and run.holds_values:
        max_error = float(optimality.compute_q_errors(solution, run.q)[checked_mask].max())
    elif require == "values":
        raise MissingOptionError(
            f"{format_option('require', 'values')} needs an explicit gamma. Give "
            f"{format_option('gamma')}, or {format_option('config', 'CONFIG')}."
        )

    passed = run.verdict.optimal
    if require != "path":
        passed = (
            passed and is_complete and optimality.is_optimal(solution, run.policy, checked_mask)
        )
    if require == "values" and max_error is not None:
        relative_tolerance = (
            STOCHASTIC_TOLERANCE if task.mdp.is_stochastic else DETERMINISTIC_TOLERANCE
        )
        passed = passed and max_error <= (
            tolerance or relative_tolerance * task.spec.reward_magnitude
        )
    metrics = run.get_metrics()
    return Grade(
        file=name,
        passed=passed,
        **{key: metrics[key] for key in Grade._fields if key in metrics},
        optimal_action_share=float(optimal_action_mask[checked_mask].mean()),
        max_error=max_error if is_complete and max_error != np.inf else None,
        first_wrong_turn=None if run.optimal else find_first_suboptimal_action(run),
        made_by_qmaze=bool(run.origin),
        better_action_order=None if passed or run.origin else find_better_action_order(run, order),
        gamma=task.gamma,
        passing_gamma=None if passed or not is_complete else find_passing_gamma(run, require),
    )


def find_first_suboptimal_action(run: Run) -> str | None:
    """Describe the first suboptimal action on the greedy path from any start state."""
    mdp, solution = run.task.mdp, run.task.solution
    optimal_action_mask = optimality.get_optimal_action_mask(solution, run.policy)
    other_trajectories = (
        compute_nominal_trajectory(mdp, run.policy, start)
        for start in np.flatnonzero(mdp.start_mask).tolist()
    )
    for trajectory in itertools.chain([run.verdict.trajectory], other_trajectories):
        for state in trajectory.states[:-1]:
            if not optimal_action_mask[state]:
                taken, best = run.policy[state], solution.policy[state]
                names = mdp.action_names
                return f"at {run.problem.format_state(state)}: {names[taken]}, not {names[best]}"
    return None


def find_passing_gamma(run: Run, require: str) -> float | None:
    """Return a common gamma under which a failing policy would pass, or None."""
    mdp = run.task.mdp
    states = None if require == "path" else mdp.reachable_mask
    if mdp.state_count > MAX_GAMMA_SEARCH_STATES or optimality.is_optimal(
        run.task.solution, run.policy, states
    ):
        return None
    for gamma in CANDIDATE_GAMMAS:
        if optimality.is_optimal(solve_mdp_cached(mdp, gamma), run.policy, states):
            return gamma
    return None


def find_better_action_order(run: Run, order: list[int]) -> str | None:
    """Return a column order under which the path is optimal, or None."""
    names = run.task.mdp.action_names
    if len(names) > 4 or run.problem.maze is None or run.optimal:
        return None
    solution, original_q = run.task.solution, run.q[:, order]
    candidates = []
    for columns in itertools.permutations(range(len(names))):
        policy = compute_greedy_policy(reorder_actions(original_q, list(columns)))
        if optimality.is_optimal(solution, policy):
            candidates.append(
                (-optimality.get_optimal_action_mask(solution, policy).sum(), columns)
            )
    return ",".join(names[action] for action in min(candidates)[1]) if candidates else None
