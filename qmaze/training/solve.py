"""Solve a task by dynamic programming, and return the result as a `Run`."""

import importlib
import itertools
import time
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from qmaze.errors import ConvergenceError, InputError, quote_value, suggest_match
from qmaze.mdp.model import BoolArray, FloatArray
from qmaze.solvers import solver_result
from qmaze.solvers.dynamic_programming import (
    IterationResult,
    build_policy_mdp,
    compute_absolute_changes,
    iter_policy_iteration,
    iter_value_iteration,
    run_policy_iteration,
)
from qmaze.solvers.greedy import compute_greedy_policy, compute_row_max, resolve_ties
from qmaze.solvers.linear_system import MAX_DENSE_STATES
from qmaze.solvers.policy_evaluation import PolicyEvaluation
from qmaze.solvers.solver_result import SolveRequest, SolverResult
from qmaze.tasks.diagnostics import check_bounded_values
from qmaze.tasks.task import Task
from qmaze.training.run import DONE, GAVE_UP, Run, TrainingStats
from qmaze.utils.option_names import format_option

METHODS = {"value": solver_result.VALUE_ITERATION, "policy": solver_result.POLICY_ITERATION}
# Without an explicit method, value iteration is tried within these state and iteration limits.
MAX_DEFAULT_ITERATION_STATES, MAX_DEFAULT_ITERATIONS = 1_000, 2_000
# Above this many states, those that are disconnected from the goal keep zero values.
MAX_STATES_TO_SOLVE_DISCONNECTED = 20_000
# Iteration stops after this many table entry updates (about a minute), or this many iterations.
MAX_ENTRY_UPDATES, MAX_ITERATIONS = 20_000_000_000, 200_000


class ReferenceSolution:
    """The exact values to which `request` should converge: V*, or the given policy's values."""

    def __init__(self, task: Task, request: SolveRequest) -> None:
        self.task, self.request, self.mdp = task, request, task.mdp
        if request.policy_name:
            self.mdp = build_policy_mdp(task.mdp, request.policy)

    @cached_property
    def evaluation(self) -> PolicyEvaluation:
        if not self.request.policy_name:
            return self.task.solution.evaluation
        return PolicyEvaluation(
            self.mdp,
            np.zeros(self.mdp.state_count, int),
            self.task.gamma,
            self.mdp.nonterminal_mask,
        )

    @property
    def values(self) -> FloatArray:
        if not self.request.policy_name:
            return self.task.solution.values
        values = self.evaluation.values
        if np.isinf(values[self.evaluation.always_terminates]).any():
            raise ConvergenceError(self.task.gamma)
        return values

    @cached_property
    def finite_state_mask(self) -> BoolArray:
        """A mask of the states whose exact value is finite."""
        states = self.mdp.nonterminal_mask if self.request.policy_name else self.mdp.relevant_mask
        return states & np.isfinite(self.values)

    def iter_iterations(self) -> Iterator[IterationResult]:
        mdp, gamma = self.mdp, self.task.gamma
        if self.request.method == "policy":
            return iter_policy_iteration(
                mdp, gamma, compute_greedy_policy(mdp.available.astype(float)), mdp.nonterminal_mask
            )
        iterates_to_convergence = gamma == 1 and self.request.iteration_count is None
        return iter_value_iteration(
            mdp,
            gamma,
            mdp.nonterminal_mask & ~self.finite_state_mask if iterates_to_convergence else None,
        )


def solve_task(task: Task, request: SolveRequest) -> Run:
    task.require_model()
    validate_request(task, request)
    reference, mdp = ReferenceSolution(task, request), task.mdp
    is_explicit = request.method or request.stops_early
    result = (
        run_iterations(reference)
        if is_explicit or mdp.state_count <= MAX_DEFAULT_ITERATION_STATES
        else None
    )
    if result is None or not (is_explicit or result.converged):
        result, seconds = get_exact_result(reference)
    else:
        seconds = float(result.sweep_seconds.sum())

    q = mdp.compute_q_values(result.values, task.gamma)
    is_final = result.converged and not request.stops_early
    # States without a finite value get Q-values of 0, like wall cells.
    solved_states = mdp.nonterminal_mask
    if not request.policy_name and request.iteration_count is None:
        skips_unsolved_states = task.gamma == 1 or (
            mdp.state_count > MAX_STATES_TO_SOLVE_DISCONNECTED and not is_explicit
        )
        solved_states = (
            reference.finite_state_mask if skips_unsolved_states else mdp.nonterminal_mask
        )
    backed_up_values = compute_row_max(
        reference.mdp.compute_q_values(result.values, task.gamma) if request.policy_name else q
    )
    residual = float(
        compute_absolute_changes(result.values, backed_up_values).max(
            where=solved_states, initial=0
        )
    )
    error_bound = compute_error_bound(reference, result.values, residual, is_final)
    q[(mdp.nonterminal_mask & ~solved_states)[:, None] & mdp.available] = 0
    if not request.policy_name and (is_final or (result.converged and residual == 0)):
        resolve_ties(q, task.solution.policy, np.flatnonzero(reference.finite_state_mask))

    status = DONE if result.converged or request.iteration_count is not None else GAVE_UP
    final_result = result._replace(bellman_residual=residual, error_bound=error_bound)
    return Run(
        task,
        q,
        task.settings,
        "solve",
        status,
        TrainingStats(train_seconds=seconds),
        solving=final_result,
    )


def validate_request(task: Task, request: SolveRequest) -> None:
    method, iteration_count, threshold = request.method, request.iteration_count, request.threshold
    if method is not None and method not in METHODS:
        raise InputError(
            f"There is no method {quote_value(method)}. {suggest_match(method, METHODS)}"
        )
    if method == "policy" and request.policy_name:
        raise InputError("Policy iteration cannot evaluate a fixed policy. Omit method or policy.")
    if iteration_count is not None and iteration_count not in range(
        get_iteration_limit(task, method) + 1
    ):
        limit = get_iteration_limit(task, method)
        raise InputError(
            f"sweeps ({iteration_count}) must be an integer from 0 to {limit:,} for this problem."
        )
    if threshold is not None and not 0 < threshold < np.inf:
        raise InputError(f"threshold ({threshold}) must be a finite number above 0.")
    if (
        iteration_count is None
        and not request.policy_name
        and (reason := check_bounded_values(task))
    ):
        raise InputError(reason)


def get_iteration_limit(task: Task, method: str | None) -> int:
    limit = max(1, min(MAX_ENTRY_UPDATES // task.mdp.reward.size, MAX_ITERATIONS))
    return limit // 80 + 1 if method == "policy" else limit


def run_iterations(reference: ReferenceSolution) -> SolverResult:
    """Run value or policy iteration, recording the residual and duration of each iteration."""
    request = reference.request
    limit = get_iteration_limit(reference.task, request.method)
    if request.iteration_count is not None:
        limit = int(request.iteration_count)
    elif not request.method and not request.stops_early:
        limit = min(limit, MAX_DEFAULT_ITERATIONS)
    if request.method and reference.mdp.state_count > MAX_DENSE_STATES:
        importlib.import_module("scipy.sparse.linalg")  # exclude the import from the timings

    values, converged, residuals = np.zeros(reference.mdp.state_count), False, []
    iterations, timestamps = (
        itertools.islice(reference.iter_iterations(), limit),
        [time.perf_counter()],
    )
    for iteration in iterations:
        values, residual, is_fixed_point, _ = iteration
        timestamps.append(time.perf_counter())
        residuals.append(residual)
        is_below_threshold = residual < (request.threshold or 0)
        converged = is_fixed_point or is_below_threshold
        if is_below_threshold or (is_fixed_point and request.iteration_count is None):
            break
    if converged and not request.stops_early:
        # Report convergence only if the fixed point matches the exact values.
        actual, expected = (
            values[reference.finite_state_mask],
            reference.values[reference.finite_state_mask],
        )
        converged = bool(
            (abs(actual - expected) <= 1e-6 * abs(expected).max(initial=0) + 1e-12).all()
        )
    if request.policy_name and request.iteration_count is None and reference.task.gamma == 1:
        values = np.where(reference.finite_state_mask, values, reference.values)
    name = (
        solver_result.POLICY_EVALUATION
        if request.policy_name
        else METHODS[request.method or "value"]
    )
    count = len(residuals)
    return SolverResult(
        request, name, count, converged, values, np.array(residuals), np.diff(timestamps)
    )


def get_exact_result(reference: ReferenceSolution) -> tuple[SolverResult, float]:
    """Return the exact solver's result, and its duration in seconds."""
    task, request, empty = reference.task, reference.request, np.empty(0)
    if request.policy_name:
        start_time, values = time.perf_counter(), reference.values
        result = SolverResult(
            request, solver_result.LINEAR_EQUATIONS, 0, True, values, empty, empty
        )
        return result, time.perf_counter() - start_time
    mdp, solution = task.mdp, task.solution
    values, disconnected = solution.values, mdp.nonterminal_mask & ~mdp.relevant_mask
    if (
        task.gamma < 1
        and mdp.state_count <= MAX_STATES_TO_SOLVE_DISCONNECTED
        and disconnected.any()
    ):
        initial_policy = compute_greedy_policy(mdp.expected_reward)
        disconnected_values, _, _ = run_policy_iteration(
            mdp, task.gamma, initial_policy, mdp.find_reachable_nonterminals(disconnected)
        )
        values = np.where(disconnected, disconnected_values, values)
    return SolverResult(
        request, solution.method, solution.iteration_count, True, values, empty, empty
    ), solution.seconds


def compute_error_bound(
    reference: ReferenceSolution, values: FloatArray, residual: float, is_final: bool
) -> float:
    """Return a bound on the error of `values`: the Bellman `residual` times the horizon."""
    mdp, gamma = reference.mdp, reference.task.gamma
    if gamma < 1:
        horizon = 1 / (1 - gamma)
    elif not is_final:
        return np.inf
    elif mdp.is_stochastic:
        horizon = reference.evaluation.expected_steps.max(
            where=reference.finite_state_mask, initial=1
        )
    else:
        horizon = mdp.state_count
    rounding = 4 * np.spacing(abs(values).max(where=np.isfinite(values), initial=0))
    return float((residual + rounding) * horizon)


def replay_iterations(run: Run) -> Iterator[FloatArray]:
    """Recompute and yield the values after each iteration of the solved `run`, for animation."""
    if run.solving is None or run.solving.sweeps != len(run.solving.residuals):
        raise InputError(
            f"This run has no recorded iterations. Solve with {format_option('method')} or "
            f"{format_option('sweeps')}."
        )
    iterations = ReferenceSolution(run.task, run.solving.request).iter_iterations()
    return (iteration.values for iteration in itertools.islice(iterations, run.solving.sweeps))
