"""Exact policy evaluation, by solving the Bellman equation as a linear system."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from qmaze.errors import ConvergenceError
from qmaze.mdp import graph
from qmaze.mdp.model import GOAL, MDP, PIT, BoolArray, FloatArray
from qmaze.solvers.greedy import PolicyArray, select_policy_entries
lazy from qmaze.solvers.linear_system import (
    MAX_ELIMINATION_STATES,
    PolicyLinearSystem,
    solve_by_elimination,
)

# At gamma 1, the linear system of an improper (non-terminating) policy is singular. This discount
# makes it nonsingular, and also ranks the faster of two policies with equal returns first.
MAX_DISCOUNT = 1 - 1e-9
# Two returns are treated as equal if their relative difference is below this.
RELATIVE_TOLERANCE = 1e-11
# Beyond this mean episode length, two iterative refinement steps leave a relative error > 1e-9.
LONG_HORIZON = 1e6
MAX_CORRECTIONS = 12
# Beyond this episode length, float64 cannot resolve one step's advantage to prove optimality.
MAX_HORIZON = 1e12


def is_significantly_greater(
    first: FloatArray | float, second: FloatArray | float, tolerance: float = RELATIVE_TOLERANCE
) -> BoolArray:
    """Return whether `first` exceeds `second` by more than the relative `tolerance`."""
    magnitude = np.where(np.isfinite(first), np.abs(first), 0)
    return np.asarray(first - tolerance * magnitude > second)


class PolicyEvaluation:
    """The per-state metrics of `policy`, each computed on first access.

    Metrics are 0 outside `state_mask`, a set of non-terminal states that is closed under `policy`.
    `warm_start` is a similar policy's evaluation, which initialises the iterative solvers.
    """

    def __init__(
        self,
        mdp: MDP,
        policy: PolicyArray,
        gamma: float,
        state_mask: BoolArray,
        warm_start: PolicyEvaluation | None = None,
    ) -> None:
        self.mdp, self.policy, self.gamma, self.state_mask = mdp, policy, gamma, state_mask
        self.warm_start_cache = vars(warm_start) if warm_start else {}
        self.has_long_horizon = False
        """Whether any discounted sum failed to converge in two iterative refinement steps."""

    @cached_property
    def next_states(self) -> NDArray[np.uint32]:
        return self.select_policy_entries(self.mdp.next_state)

    @cached_property
    def rewards(self) -> FloatArray:
        """The expected immediate reward in each state."""
        return self.compute_outcome_mean(self.select_policy_entries(self.mdp.reward))

    @cached_property
    def values(self) -> FloatArray:
        return self.compute_discounted_sum(self.rewards, self.gamma, must_converge=True)

    def require_resolvable_horizon(self) -> None:
        """Raise `ConvergenceError` unless `values` is accurate enough to compare actions."""
        values = self.values
        if not self.has_long_horizon:
            return
        terminating = self.state_mask & (self.always_terminates | (self.gamma < 1))
        horizons = self.compute_discounted_sum(terminating.astype(float), self.gamma)
        if (np.isinf(values) | (horizons > MAX_HORIZON))[terminating].any():
            raise ConvergenceError(self.gamma)

    @cached_property
    def absolute_returns(self) -> FloatArray:
        """The expected discounted sum of absolute rewards: the return scale for tolerances."""
        absolute_returns = self.compute_discounted_sum(
            self.compute_outcome_mean(abs(self.select_policy_entries(self.mdp.reward))), self.gamma
        )
        # An infinite scale would tolerate any regret, so fall back to the value's magnitude.
        return np.where(
            np.isfinite(absolute_returns),
            absolute_returns,
            np.nan_to_num(abs(self.values), posinf=0),
        )

    @cached_property
    def undiscounted_values(self) -> FloatArray:
        return self.compute_discounted_sum(
            self.rewards, 1.0, self.warm_start_cache.get("undiscounted_values")
        )

    @cached_property
    def undiscounted_absolute_returns(self) -> FloatArray:
        return self.compute_discounted_sum(
            self.compute_outcome_mean(abs(self.select_policy_entries(self.mdp.reward))), 1.0
        )

    @cached_property
    def expected_steps(self) -> FloatArray:
        """The expected episode length; infinite if termination has probability below 1."""
        if not (self.always_terminates & self.state_mask).any():
            return np.where(self.state_mask, np.inf, 0.0)
        step_counts = self.compute_discounted_sum(
            self.always_terminates.astype(float), 1.0, self.warm_start_cache.get("expected_steps")
        )
        is_exact = (
            self.gamma > MAX_DISCOUNT and len(self.linear_system.states) <= MAX_ELIMINATION_STATES
        )
        limit = np.inf if is_exact else 0.1 / (1 - MAX_DISCOUNT)
        return np.where(self.always_terminates & (step_counts < limit), step_counts, np.inf)

    @cached_property
    def goal_probabilities(self) -> FloatArray:
        next_kinds = self.mdp.kind[self.next_states]
        if not self.mdp.has_goal:
            return np.zeros(self.mdp.state_count)
        if not self.never_terminates.any() and PIT not in next_kinds[self.state_mask]:
            return self.state_mask.astype(float)
        # No warm start: initial values would persist in states that the policy rarely leaves.
        return self.compute_discounted_sum(self.compute_outcome_mean(next_kinds == GOAL), 1.0).clip(
            0, 1
        )

    @cached_property
    def never_terminates(self) -> BoolArray:
        """A mask of the states from which no terminal state is reachable."""
        return self.state_mask & ~self.find_states_reaching(~self.mdp.nonterminal_mask)

    @cached_property
    def always_terminates(self) -> BoolArray:
        """A mask of the states from which the episode terminates with probability 1."""
        return ~self.find_states_reaching(self.never_terminates)

    def find_states_reaching(self, targets: BoolArray) -> BoolArray:
        return graph.find_reachable(self.next_states, targets, backward=True)

    def select_policy_entries(self, table: np.ndarray) -> np.ndarray:
        return select_policy_entries(table, self.policy)

    def compute_outcome_mean(self, outcome_values: np.ndarray) -> FloatArray:
        """Return each state's expectation of `outcome_values`, indexed (state, outcome)."""
        probabilities = self.select_policy_entries(self.mdp.probability)
        return np.asarray(np.einsum("so,so->s", probabilities, outcome_values) * self.state_mask)

    @cached_property
    def linear_system(self) -> PolicyLinearSystem:
        states = self.mdp.states_by_goal_distance[self.state_mask[self.mdp.states_by_goal_distance]]
        return PolicyLinearSystem(self.mdp, states, self.policy[states])

    def iter_upper_bounds(self, optimal_values: FloatArray) -> Iterator[FloatArray]:
        """Yield decreasing upper bounds on `values` from V*, if the wavefront solver applies."""
        system = self.linear_system
        if (
            "values" in vars(self)
            or not system.uses_iterative_solver
            or self.mdp.has_small_diameter
        ):
            return
        if self.gamma == 1 and self.never_terminates.any():
            return
        upper_bounds, states = np.zeros(self.mdp.state_count), system.states
        local_bounds = optimal_values[states]
        for progress in system.iter_wavefront_passes(
            self.rewards[states], self.gamma, local_bounds
        ):
            upper_bounds[states] = local_bounds
            if progress.converged and self.gamma < 1:
                self.values = upper_bounds
            yield upper_bounds

    def compute_discounted_sum(
        self,
        rewards: FloatArray,
        gamma: float,
        initial_values: FloatArray | None = None,
        *,
        must_converge: bool = False,
    ) -> FloatArray:
        """Return the expected discounted sum of the per-state `rewards`, from each state.

        At gamma 1 it is infinite if rewards continue forever with positive probability. Where state
        elimination does not apply, a cost that lasts about 1e9 steps is also -inf, and any other
        sum of that length is an underestimate or, with `must_converge`, a `ConvergenceError`.
        """
        system, totals = self.linear_system, np.zeros(self.mdp.state_count)
        states, local_rewards = system.states, rewards[system.states]
        if gamma <= MAX_DISCOUNT:
            totals[states] = system.solve(local_rewards, gamma)
            return totals
        can_iterate = system.uses_iterative_solver and not self.never_terminates.any()
        initial_values = None if initial_values is None else initial_values[states]
        max_reward = abs(local_rewards).max(initial=0)
        iterative_values = (
            system.solve_iteratively(local_rewards, gamma, initial_values) if can_iterate else None
        )
        if (
            iterative_values is not None
            and abs(iterative_values).max() <= LONG_HORIZON * max_reward
        ):
            totals[states] = iterative_values
            return totals

        def compute_correction(sums: FloatArray) -> FloatArray:
            return system.solve(
                local_rewards + gamma * system.compute_next_values(sums) - sums, MAX_DISCOUNT
            )

        # Two steps of iterative refinement remove MAX_DISCOUNT's bias. A divergent sum doubles.
        estimate = system.solve(local_rewards, MAX_DISCOUNT)
        correction = compute_correction(estimate)
        scale = abs(estimate) + max_reward
        diverges = abs(correction) > 0.1 * scale
        last_correction = compute_correction(estimate + correction)
        totals[states] = estimate + correction + last_correction

        # Deterministic episodes at gamma 1 are either shorter than the state count or infinite.
        may_be_long = self.gamma > MAX_DISCOUNT and (self.mdp.is_stochastic or gamma < 1)
        if may_be_long and (abs(last_correction) > abs(estimate) / LONG_HORIZON).any():
            self.has_long_horizon = True
            if len(states) <= MAX_ELIMINATION_STATES:
                is_terminal = ~self.mdp.nonterminal_mask[self.next_states]
                exit_probabilities = self.compute_outcome_mean(is_terminal)[states]
                totals[states] = solve_by_elimination(
                    system, exit_probabilities, local_rewards, gamma, totals[states]
                )
                return totals
            # Outside `diverges`, each correction is at most a tenth of the previous one.
            for _ in range(MAX_CORRECTIONS):
                if (abs(last_correction) <= 1e-9 * scale)[~diverges].all():
                    break
                last_correction = compute_correction(totals[states])
                totals[states] += last_correction

        if diverges.any():
            divergent_mask = np.zeros(self.mdp.state_count, bool)
            divergent_mask[states] = diverges
            positive_mask, negative_mask = (
                divergent_mask & (totals > 0),
                divergent_mask & (totals < 0),
            )
            if gamma == 1:
                totals[self.find_states_reaching(positive_mask & self.never_terminates)] = np.inf
                totals[
                    negative_mask | self.find_states_reaching(negative_mask & self.never_terminates)
                ] = -np.inf
            if must_converge and np.isfinite(totals[divergent_mask]).any():
                raise ConvergenceError(gamma)
        return totals
