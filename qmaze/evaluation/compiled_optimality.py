"""Compilable optimality checks of a Q-table, for the batch trainer's inner loop.

Each check either agrees with `optimality.py` or returns `INCONCLUSIVE`; a test enforces this.
"""

import math

import numpy as np

from qmaze.evaluation.optimality import MIN_RESOLVABLE_DISCOUNT, STOCHASTIC_TOLERANCE
from qmaze.jit.structs import Struct
from qmaze.mdp.model import GOAL, NONTERMINAL, BoolArray, FloatArray
from qmaze.solvers.solution import Solution
from qmaze.solvers.state_elimination import ABSOLUTE_REWARD, StateEliminator
from qmaze.utils.arrays import make_read_only

NOT_OPTIMAL, OPTIMAL, INCONCLUSIVE = range(3)
# A metric within this fraction of the tolerance from its threshold is inconclusive.
INCONCLUSIVE_MARGIN = 1e-5
REGRET_ITERATIONS = 6


class OptimalityChecker(Struct):
    """Checks Q-tables against `solution`; the policy and value checks cover `state_mask`."""

    def __init__(self, solution: Solution, state_mask: BoolArray) -> None:
        mdp = solution.mdp
        self.next_states, self.rewards = make_read_only(mdp.next_state), make_read_only(mdp.reward)
        self.state_kinds, self.start = make_read_only(mdp.kind), mdp.start
        self.optimal_actions, self.optimal_q = (
            make_read_only(solution.optimal_actions),
            make_read_only(solution.q),
        )
        self.checked_states = make_read_only(np.flatnonzero(state_mask))
        self.is_bounded = solution.is_bounded
        self.trajectory_return = 0.0
        """The undiscounted return of a deterministic path, after `check_path` returns `OPTIMAL`."""

    def check_path(self, q: FloatArray) -> int:
        """Check the greedy policy from the start state, as `until="path"` requires."""
        raise NotImplementedError

    def check_policy(self, q: FloatArray) -> int:
        """Check the greedy action in each of `checked_states`."""
        return INCONCLUSIVE

    def check_values(self, q: FloatArray, tolerance: float) -> bool:
        """Return whether |Q - Q*| <= `tolerance` in `checked_states`, wherever Q* is finite."""
        for state in self.checked_states:
            for action in range(len(q[state])):
                optimal_q = self.optimal_q[state, action]
                if abs(optimal_q) < math.inf and not abs(q[state, action] - optimal_q) <= tolerance:
                    return False
        return True


class DeterministicChecker(OptimalityChecker):
    """The checker for a deterministic MDP with a single start state."""

    def __init__(self, solution: Solution, state_mask: BoolArray) -> None:
        super().__init__(solution, state_mask)
        mdp, gamma = solution.mdp, solution.gamma
        self.uses_shortest_paths = solution.shortest_paths is not None
        self.checks_all_reachable = bool(state_mask[mdp.reachable_mask].all())
        self.optimal_values = make_read_only(solution.values)
        self.max_conclusive_length = mdp.state_count
        """On longer paths, rounding error can make a suboptimal action appear optimal."""
        if not self.uses_shortest_paths and gamma < 1:
            self.max_conclusive_length = (
                int(math.log(MIN_RESOLVABLE_DISCOUNT) / math.log(gamma)) - 1
            )
        self.requires_goal = bool(mdp.kind[solution.trajectory.states[-1]] == GOAL)

    def check_path(self, q: FloatArray) -> int:
        state, step_count, self.trajectory_return = self.start, 0, 0.0
        while (
            self.is_bounded
            and self.state_kinds[state] == NONTERMINAL
            and step_count < len(self.state_kinds)
        ):
            action = q[state].argmax()
            if not self.optimal_actions[state, action]:
                return NOT_OPTIMAL
            self.trajectory_return += self.rewards[state, action, 0]
            state, step_count = self.next_states[state, action, 0], step_count + 1
        if self.state_kinds[state] == GOAL:
            return OPTIMAL if step_count <= self.max_conclusive_length else INCONCLUSIVE
        return NOT_OPTIMAL if self.requires_goal or not self.is_bounded else INCONCLUSIVE

    def check_policy(self, q: FloatArray) -> int:
        is_conclusive = self.uses_shortest_paths and self.checks_all_reachable
        for state in self.checked_states:
            if not abs(self.optimal_values[state]) < math.inf:
                is_conclusive = False
            elif not self.optimal_actions[state, q[state].argmax()]:
                return NOT_OPTIMAL
        return OPTIMAL if is_conclusive else INCONCLUSIVE


class StochasticChecker(OptimalityChecker):
    """The checker for a stochastic MDP that `StateEliminator` supports."""

    def __init__(self, solution: Solution, state_mask: BoolArray) -> None:
        super().__init__(solution, state_mask)
        mdp, optimal_evaluation, start = solution.mdp, solution.evaluation, solution.mdp.start
        self.eliminator = StateEliminator(mdp, solution.gamma)
        self.states_by_goal_distance = make_read_only(
            mdp.states_by_goal_distance[mdp.reachable_mask[mdp.states_by_goal_distance]]
        )
        with np.errstate(invalid="ignore"):
            gaps = solution.values[:, None] - solution.q
        self.action_gaps = make_read_only(np.nan_to_num(gaps, posinf=0, neginf=0).clip(min=0))
        """V*(s) - Q*(s, a). A policy's regret is the expected discounted sum of its gaps."""
        self.regret = np.zeros(mdp.state_count)

        # The optimal value and the absolute tolerance of each optimality condition.
        self.optimal_value = float(solution.values[start])
        self.value_tolerance = STOCHASTIC_TOLERANCE * max(
            abs(self.optimal_value), float(optimal_evaluation.absolute_returns[start])
        )
        self.requires_termination = bool(
            optimal_evaluation.always_terminates[start] and solution.gamma < 1
        )
        self.optimal_undiscounted_value = self.undiscounted_tolerance = 0.0
        if self.requires_termination:
            self.optimal_undiscounted_value = float(optimal_evaluation.undiscounted_values[start])
            self.undiscounted_tolerance = STOCHASTIC_TOLERANCE * max(
                abs(self.optimal_undiscounted_value),
                float(optimal_evaluation.undiscounted_absolute_returns[start]),
            )
        self.optimal_goal_probability = float(optimal_evaluation.goal_probabilities[start])

    def check_path(self, q: FloatArray) -> int:
        if not self.is_bounded:
            return NOT_OPTIMAL
        self.load_greedy_policy(q)
        if self.is_regret_above_tolerance():
            return NOT_OPTIMAL
        return self.check_metrics() if self.eliminator.evaluate() else INCONCLUSIVE

    def load_greedy_policy(self, q: FloatArray) -> None:
        for state in self.states_by_goal_distance:
            self.eliminator.policy[state] = q[state].argmax()

    def is_regret_above_tolerance(self) -> bool:
        """Test a lower bound on regret, iterated from zero. Most tables fail in one iteration."""
        regret, policy, probabilities = (
            self.regret,
            self.eliminator.policy,
            self.eliminator.probabilities,
        )
        for state in self.states_by_goal_distance:
            regret[state] = 0.0
        for _ in range(REGRET_ITERATIONS):
            for state in self.states_by_goal_distance:
                action, next_regret = policy[state], 0.0
                for outcome in range(len(probabilities[state, action])):
                    next_state = self.next_states[state, action, outcome]
                    next_regret += probabilities[state, action, outcome] * regret[next_state]
                regret[state] = (
                    self.action_gaps[state, action] + self.eliminator.gamma * next_regret
                )
            if regret[self.start] > self.value_tolerance * (1 + INCONCLUSIVE_MARGIN) + 1e-12:
                return True
        return False

    def check_metrics(self) -> int:
        """Compare the metrics from the last `eliminator.evaluate()` with the optimal ones."""
        eliminator = self.eliminator
        results = (
            self.compare_metric(eliminator.value, self.optimal_value, self.value_tolerance),
            self.compare_metric(
                eliminator.goal_probability, self.optimal_goal_probability, STOCHASTIC_TOLERANCE
            ),
            self.compare_metric(
                eliminator.undiscounted_value,
                self.optimal_undiscounted_value,
                self.undiscounted_tolerance,
            )
            if self.requires_termination
            else OPTIMAL,
        )
        return NOT_OPTIMAL if min(results) == NOT_OPTIMAL or not self.is_bounded else max(results)

    def compare_metric(self, value: float, optimal_value: float, tolerance: float) -> int:
        if value == optimal_value == 0 and self.eliminator.accumulators[0, ABSOLUTE_REWARD] == 0:
            return OPTIMAL  # all rewards are 0, so the tolerance and the rounding error are both 0
        if value < optimal_value - tolerance * (1 + INCONCLUSIVE_MARGIN) - 1e-12:
            return NOT_OPTIMAL
        return (
            OPTIMAL
            if value > optimal_value - tolerance * (1 - INCONCLUSIVE_MARGIN) + 1e-12
            else INCONCLUSIVE
        )
