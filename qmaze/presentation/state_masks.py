"""State masks that select which learned values and actions are displayed."""

import numpy as np

from qmaze.agents.registry import get_builtin_algorithm_or_default
from qmaze.evaluation.optimality import get_optimal_action_mask
from qmaze.mdp.model import BoolArray, FloatArray
from qmaze.solvers.greedy import find_tied_actions
from qmaze.solvers.policy_evaluation import PolicyEvaluation
from qmaze.training.run import Run

# A value is still optimistic if it exceeds V* by this fraction of the range of V*.
OPTIMISM_TOLERANCE = 0.1
# Larger problems are drawn without arrows, and policy evaluation would slow the live view.
MAX_EVALUATED_STATES = 20_000


def compute_value_range(values: FloatArray) -> tuple[float, float] | None:
    """Return the minimum and maximum of the finite `values`, or None if there are none."""
    finite = values[np.isfinite(values)]
    return (float(finite.min()), float(finite.max())) if finite.size else None


def compute_row_maxima(q: FloatArray) -> FloatArray:
    """Return `np.nanmax(q, axis=1)`, computed faster for a table with few columns."""
    maxima = q[:, 0].copy()
    for column in q.T[1:]:
        np.fmax(maxima, column, out=maxima)
    return maxima


def get_display_values(run: Run) -> FloatArray:
    """Return each state's value or, for a policy table, its highest action probability."""
    return run.solving.values if run.solving else compute_row_maxima(run.q)


def get_learned_mask(run: Run) -> BoolArray:
    """Return the visited states, except those still at a pessimistic initial value."""
    if run.visits is None:
        return run.task.mdp.relevant_mask
    algorithm = get_builtin_algorithm_or_default(run.settings)
    threshold = algorithm.get_unlearned_threshold(run.task.gamma, run.task.spec) - 1e-6
    is_updated = (run.visits > 0) & (compute_row_maxima(run.q) > threshold)
    return run.task.mdp.nonterminal_mask & is_updated


def get_listed_mask(run: Run) -> BoolArray:
    """Return the states to list in a table: without a model, only the learned observations."""
    if not run.task.has_model and (learned_mask := get_learned_mask(run)).any():
        return learned_mask
    return run.task.mdp.nonterminal_mask


def get_terminating_policy_mask(run: Run) -> BoolArray:
    """Return the learned states from which the greedy policy terminates, if the optimal one does.

    States in which a suboptimal self-transition ties for the greedy action are excluded.
    """
    learned_mask, mdp = get_learned_mask(run), run.task.mdp
    if run.visits is None or mdp.state_count > MAX_EVALUATED_STATES or mdp.nonterminal_mask.all():
        return learned_mask
    solution = run.task.solution
    greedy = PolicyEvaluation(mdp, run.policy, run.task.gamma, mdp.nonterminal_mask)
    optimal = PolicyEvaluation(mdp, solution.policy, run.task.gamma, mdp.nonterminal_mask)
    is_self_loop = (mdp.next_state == np.arange(mdp.state_count)[:, None, None]).all(axis=2)
    has_suboptimal_self_loop = (
        find_tied_actions(run.q) & is_self_loop & ~solution.optimal_actions
    ).any(axis=1)
    terminates = optimal.never_terminates | ~greedy.never_terminates
    return np.asarray(learned_mask & terminates & ~has_suboptimal_self_loop)


def get_converged_mask(run: Run) -> BoolArray:
    """Return `get_terminating_policy_mask` without the states whose value is still optimistic.

    Values near an optimistic `q_init` would dominate the color scale, so they are drawn dimmed.
    """
    terminating_mask, solution = get_terminating_policy_mask(run), run.task.solution
    if "q_init" not in run.settings or not run.holds_values:
        return terminating_mask
    values = compute_row_maxima(run.q)
    low, high = compute_value_range(solution.values[run.task.mdp.relevant_mask]) or (0.0, 0.0)
    tolerance = OPTIMISM_TOLERANCE * ((high - low) or run.task.spec.reward_magnitude)
    is_optimistic = (values > solution.values + tolerance) & (values <= run.settings["q_init"])
    if run.task.mdp.is_stochastic:  # the greedy action converges long before its value
        is_optimistic &= ~get_optimal_action_mask(solution, run.policy)
    return np.asarray(terminating_mask & ~is_optimistic)
