"""Value iteration and policy iteration (Sutton & Barto, chapter 4)."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qmaze.mdp.model import MDP, BoolArray, FloatArray
from qmaze.solvers.greedy import (
    PolicyArray,
    compute_greedy_policy,
    compute_row_max,
    select_policy_entries,
)
from qmaze.solvers.policy_evaluation import (
    MAX_DISCOUNT,
    RELATIVE_TOLERANCE,
    PolicyEvaluation,
    is_significantly_greater,
)

# The relative rounding error of one Bellman backup.
ROUNDING_ERROR = 1e-15


class IterationResult(NamedTuple):
    values: FloatArray
    residual: float
    """The Bellman residual: the largest change to any value under one Bellman backup."""
    converged: bool
    """Whether another iteration would change nothing."""
    policy: PolicyArray | None = None
    """In policy iteration, the policy that `values` evaluates."""


def iter_value_iteration(
    mdp: MDP, gamma: float, unbounded_mask: BoolArray | None = None
) -> Iterator[IterationResult]:
    """Yield each iterate of V(s) <- max_a E[r + gamma V(s')], from zeros, indefinitely.

    States in `unbounded_mask` have unbounded cost, and are fixed at their limit, -inf.
    """
    unbounded_states = np.flatnonzero([] if unbounded_mask is None else unbounded_mask)
    values, q_operator = np.zeros(mdp.state_count), mdp.make_q_operator(gamma)
    values[unbounded_states] = -np.inf
    while True:
        old_values, values = values, compute_row_max(q_operator(values))
        values[unbounded_states] = -np.inf
        change = compute_absolute_changes(old_values, values)
        yield IterationResult(
            values, float(change.max()), bool((change <= 1e-14 * abs(values)).all())
        )


def compute_absolute_changes(old_values: FloatArray, new_values: FloatArray) -> FloatArray:
    """Return the elementwise absolute difference, which is 0 between equal infinities."""
    return abs(
        np.subtract(
            new_values, old_values, out=np.zeros(len(new_values)), where=new_values != old_values
        )
    )


def iter_policy_iteration(
    mdp: MDP, gamma: float, policy: PolicyArray, state_mask: BoolArray
) -> Iterator[IterationResult]:
    """Yield each step of policy iteration from `policy`, on the states in `state_mask`."""

    def evaluate_and_improve(
        policy: PolicyArray, discount: float
    ) -> tuple[IterationResult, PolicyArray]:
        evaluation = PolicyEvaluation(mdp, policy, discount, state_mask)
        evaluation.require_resolvable_horizon()
        values = evaluation.values
        q = mdp.compute_q_values(values, discount)
        residual = compute_absolute_changes(values, compute_row_max(q)).max(
            where=state_mask, initial=0
        )
        result = IterationResult(values, float(residual), False, policy)
        return result, update_policy_greedily(policy, q)

    # Near gamma 1, start with MAX_DISCOUNT, which gives improper policies finite values.
    discount, visited_policies = min(gamma, MAX_DISCOUNT), set()
    while True:
        visited_policies.add(hash(policy.tobytes()))
        result, improved_policy = evaluate_and_improve(policy, discount)
        if hash(improved_policy.tobytes()) in visited_policies:
            break
        yield result
        policy = improved_policy

    if gamma > discount:
        result, improved_policy = evaluate_and_improve(policy, gamma)
        while (improved_policy != result.policy).any():
            next_result, improved_policy = evaluate_and_improve(improved_policy, gamma)
            # Without discounting, rounding can make a zero-reward cycle look like an improvement.
            is_close = np.isclose(next_result.values, result.values, rtol=1e-9, atol=1e-12)
            is_worse = (next_result.values < result.values) & ~is_close
            if (
                is_worse.any()
                or not is_significantly_greater(next_result.values, result.values).any()
            ):
                break
            yield result
            result = next_result
        # Over 1e10 steps, an advantage of RELATIVE_TOLERANCE per step is 10% of the return.
        while mdp.is_stochastic:
            q = mdp.compute_q_values(result.values, gamma)
            assert result.policy is not None
            improved_policy = update_policy_greedily(result.policy, q, ROUNDING_ERROR)
            if (improved_policy == result.policy)[state_mask].all():
                break
            values = PolicyEvaluation(mdp, improved_policy, gamma, state_mask).values
            differs = ~np.isclose(values, result.values, rtol=1e-9, atol=1e-12)
            if not differs.any() or (values < result.values)[differs].any():
                break
            yield result
            result, _ = evaluate_and_improve(improved_policy, gamma)
    yield result._replace(converged=True)


def run_policy_iteration(
    mdp: MDP, gamma: float, policy: PolicyArray, state_mask: BoolArray
) -> tuple[FloatArray, PolicyArray, int]:
    """Run policy iteration to convergence. Return (values, policy, iteration count)."""
    ((iteration_count, last_result),) = deque(
        enumerate(iter_policy_iteration(mdp, gamma, policy, state_mask), 1), maxlen=1
    )
    assert last_result.policy is not None
    return last_result.values, last_result.policy, iteration_count


def update_policy_greedily(
    policy: PolicyArray, q: FloatArray, tolerance: float = RELATIVE_TOLERANCE
) -> PolicyArray:
    """Select the greedy action only if its advantage exceeds `tolerance`, so ties cannot cycle."""
    greedy = compute_greedy_policy(q)
    return np.where(
        is_significantly_greater(
            select_policy_entries(q, greedy), select_policy_entries(q, policy), tolerance
        ),
        greedy,
        policy,
    )


def build_policy_mdp(mdp: MDP, policy: PolicyArray | None) -> MDP:
    """Return the one-action MDP that follows `policy`, or the uniform random policy if None.

    Value iteration on the result is iterative policy evaluation.
    """

    def merge_actions(table: np.ndarray) -> np.ndarray:
        return (table if policy is None else select_policy_entries(table, policy)).reshape(
            mdp.state_count, 1, -1
        )

    probability = mdp.probability
    if policy is None:
        probability = probability * (mdp.available / mdp.available.sum(axis=1)[:, None])[:, :, None]
    return replace(
        mdp,
        next_state=merge_actions(mdp.next_state),
        reward=merge_actions(mdp.reward),
        probability=merge_actions(probability),
        available=np.ones((mdp.state_count, 1), bool),
        action_names=("follow",),
    )
