"""Evaluate a batch's finished runs in compiled code, and return the metrics as columns."""

import math
from typing import Any

import numpy as np

from qmaze.agents.tabular import Algorithm
from qmaze.evaluation.compiled_optimality import (
    INCONCLUSIVE,
    NOT_OPTIMAL,
    OPTIMAL,
    DeterministicChecker,
    OptimalityChecker,
    StochasticChecker,
)
from qmaze.evaluation.optimality import (
    OptimalityReport,
    evaluate_optimality,
    is_optimal,
    solve_start_metrics,
)
from qmaze.mdp.model import GOAL, NONTERMINAL, BoolArray, FloatArray
from qmaze.solvers.solution import Solution
from qmaze.solvers.solver_result import replace_nonfinite
from qmaze.solvers.state_elimination import supports_elimination
from qmaze.utils.arrays import make_read_only

MAX_CACHE_BYTES = 20 * 2**20

MetricColumns = dict[str, list[Any]]


def encode_optimality_report(report: OptimalityReport) -> dict[str, Any]:
    """Return the values of `report`, by column of results.csv."""
    values = {
        "optimal": report.optimal,
        "moves": report.moves,
        "optimal_moves": report.optimal_moves,
        "value": report.value,
        "optimal_value": report.optimal_value,
        "goal_chance": report.goal_chance,
        "optimal_goal_chance": report.optimal_goal_chance,
        "expected_moves": report.expected_moves,
        "optimal_expected_moves": report.optimal_expected_moves,
    }
    return {column: replace_nonfinite(value) for column, value in values.items()}


class BatchChecker(OptimalityChecker):
    """The compilable `AgentChecker` that the stopping rule of a batch calls."""

    def check_start(self, agent: Algorithm) -> int:
        return self.check_path(agent.q)

    def check_all_states(self, agent: Algorithm, tolerance: float) -> int:
        return self.check_policy(agent.q) if self.check_values(agent.q, tolerance) else NOT_OPTIMAL


class DeterministicBatchEvaluator(DeterministicChecker, BatchChecker):
    """Evaluates runs in a deterministic MDP, and caches the metrics by greedy trajectory."""

    def __init__(self, solution: Solution, state_mask: BoolArray) -> None:
        super().__init__(solution, state_mask)
        self.solution = solution
        self.metrics_cache: dict[bytes, dict[str, Any]] = {}

    def allocate_results(self, run_count: int) -> None:
        self.trajectory_actions = np.zeros(run_count * len(self.state_kinds), np.uint8)
        """For each run, 1 + the action in each state of its trajectory, and 0 elsewhere."""

    def record_run(self, q: FloatArray, run_index: int) -> bool:
        """Store the greedy trajectory of `q`. Return whether the result is conclusive (always)."""
        offset, state = run_index * len(self.state_kinds), self.start
        while (
            self.state_kinds[state] == NONTERMINAL and not self.trajectory_actions[offset + state]
        ):
            action = q[state].argmax()
            self.trajectory_actions[offset + state] = 1 + action
            state = self.next_states[state, action, 0]
        return True

    def to_columns(self) -> MetricColumns:
        state_count, packed = len(self.state_kinds), self.trajectory_actions.tobytes()
        if len(self.metrics_cache) * (state_count + 400) > MAX_CACHE_BYTES:
            self.metrics_cache.clear()
        trajectories = [
            packed[offset : offset + state_count] for offset in range(0, len(packed), state_count)
        ]
        for trajectory in set(trajectories).difference(self.metrics_cache):
            report = evaluate_optimality(
                self.solution, np.frombuffer(trajectory, np.uint8).clip(min=1) - 1
            )
            self.metrics_cache[trajectory] = encode_optimality_report(report)
        rows = list(map(self.metrics_cache.__getitem__, trajectories))
        return {column: [row[column] for row in rows] for column in rows[0]}


class StochasticBatchEvaluator(StochasticChecker, BatchChecker):
    """Evaluates runs in a stochastic MDP. `complete_metrics` is the interpreted fallback."""

    def __init__(self, solution: Solution, state_mask: BoolArray) -> None:
        super().__init__(solution, state_mask)
        mdp = solution.mdp
        self.solution = solution
        self.reports_elimination = supports_elimination(mdp)
        """Whether an unbatched run also uses state elimination, and so rounds identically."""
        self.optimal_report = evaluate_optimality(solution, solution.policy)
        # Outcomes with the same next state are summed in the same order as in the Python search.
        merged_probabilities = np.zeros(mdp.next_state.shape)
        for outcome in range(len(merged_probabilities[0, 0])):
            is_same_state = mdp.next_state == mdp.next_state[:, :, outcome, None]
            merged_probabilities += is_same_state * mdp.probability[:, :, outcome, None]
        self.transition_surprisals = make_read_only(
            -np.vectorize(math.log)(merged_probabilities.clip(min=1e-320))
        )
        """[state, action, outcome]: -log P(next state), the edge weight in Dijkstra's algorithm."""
        self.path_surprisals, self.path_lengths = (
            np.zeros(mdp.state_count),
            np.zeros(mdp.state_count, np.int64),
        )
        self.predecessors, self.frontier = np.zeros((2, mdp.state_count), np.int64)

    def allocate_results(self, run_count: int) -> None:
        self.metrics = np.zeros((run_count, 5))
        """Per run: check result, path length, start value, goal probability, expected steps."""
        self.policies = np.zeros(run_count * len(self.state_kinds), np.uint8)

    def record_run(self, q: FloatArray, run_index: int) -> bool:
        self.load_greedy_policy(q)
        eliminator, row = self.eliminator, self.metrics[run_index]
        for state in self.states_by_goal_distance:
            self.policies[run_index * len(self.state_kinds) + state] = eliminator.policy[state]
        row[0], row[1], row[2] = INCONCLUSIVE, self.compute_most_likely_length(), math.nan
        if eliminator.evaluate():
            row[0] = self.check_metrics()
            if self.reports_elimination:
                row[2], row[3] = eliminator.value, eliminator.goal_probability
                row[4] = eliminator.expected_steps
        return True

    def complete_metrics(self) -> None:
        """Replace each `INCONCLUSIVE` result and NaN value that `record_run` left in `metrics`."""
        solution, metrics, report = self.solution, self.metrics, self.optimal_report
        policies = self.policies.reshape(len(metrics), -1)
        for index in np.flatnonzero(metrics[:, 0] == INCONCLUSIVE):
            metrics[index, 0] = OPTIMAL if is_optimal(solution, policies[index]) else NOT_OPTIMAL
        for index in np.flatnonzero(np.isnan(metrics[:, 2])):
            evaluation = solution.evaluate_policy(policies[index], solution.mdp.start_mask)
            metrics[index, 2:] = (
                (report.value, report.goal_chance, report.expected_moves)
                if evaluation is solution.evaluation
                else solve_start_metrics(evaluation)
            )

    def compute_most_likely_length(self) -> float:
        """Return the length of the most likely path to a goal, by Dijkstra's algorithm."""
        surprisals, frontier, predecessors = self.path_surprisals, self.frontier, self.predecessors
        for state in range(len(surprisals)):
            surprisals[state] = math.inf
        frontier[0], surprisals[self.start], self.path_lengths[self.start], frontier_size = (
            self.start,
            0.0,
            0,
            1,
        )
        while frontier_size:
            best_index = 0
            for index in range(1, frontier_size):
                candidate, state = frontier[index], frontier[best_index]
                if (surprisals[candidate], candidate) < (surprisals[state], state):
                    best_index = index
            state, frontier_size = frontier[best_index], frontier_size - 1
            frontier[best_index] = frontier[frontier_size]
            if self.state_kinds[state] == GOAL:
                return float(self.path_lengths[state])
            action, path_surprisal = self.eliminator.policy[state], surprisals[state]
            surprisals[state] = -1.0  # marks the state as settled
            for outcome in range(len(self.transition_surprisals[state, action])):
                next_state = self.next_states[state, action, outcome]
                total = path_surprisal + self.transition_surprisals[state, action, outcome]
                if surprisals[next_state] == math.inf:
                    frontier[frontier_size], frontier_size = next_state, frontier_size + 1
                if (total, state) < (surprisals[next_state], predecessors[next_state]):
                    surprisals[next_state], predecessors[next_state] = total, state
                    self.path_lengths[next_state] = self.path_lengths[state] + 1
        return math.nan

    def to_columns(self) -> MetricColumns:
        self.complete_metrics()
        results, moves, *other_columns = self.metrics.T.tolist()
        columns = {
            name: [value] * len(moves)
            for name, value in encode_optimality_report(self.optimal_report).items()
        }
        columns["optimal"] = [result == OPTIMAL for result in results]
        columns["moves"] = [None if math.isnan(length) else int(length) for length in moves]
        for name, values in zip(
            ("value", "goal_chance", "expected_moves"), other_columns, strict=True
        ):
            columns[name] = list(map(replace_nonfinite, values))
        return columns
