"""Direct and iterative solvers for a policy's Bellman equation, V = R + gamma P V."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array, eye_array
lazy from scipy.sparse.linalg import LinearOperator, bicgstab, splu

from qmaze.mdp import graph
from qmaze.mdp.model import MDP, FloatArray
from qmaze.solvers.wavefront import LeveledModel, PassResult, find_level_offsets, iter_passes

# Up to this many states, a dense inverse is faster than importing SciPy.
MAX_DENSE_STATES = 150
# Up to this many states, sparse LU on a grid is faster than loading compiled code.
MAX_FACTORIZED_STATES = 2_500
MAX_KRYLOV_ITERATIONS = 150
# `solve_by_elimination` uses a dense transition matrix, which takes 32 MB at this size.
MAX_ELIMINATION_STATES = 2_000


def should_use_wavefront(mdp: MDP, state_count: int) -> bool:
    """Return whether the Gauss-Seidel solver of `wavefront.py` is preferable to sparse LU."""
    return state_count > MAX_FACTORIZED_STATES and mdp.has_goal and not mdp.has_small_diameter


def map_to_local_indices(
    mdp: MDP,
    states: NDArray[np.integer],
    next_states: NDArray[np.uint32],
    probabilities: FloatArray,
) -> tuple[NDArray[np.uint32], FloatArray]:
    """Re-index `next_states` into `states`, and zero the `probabilities` of terminal outcomes."""
    local_indices = np.zeros(mdp.state_count, np.uint32)
    local_indices[states] = np.arange(len(states))
    probabilities *= mdp.nonterminal_mask[next_states]
    return local_indices[next_states], probabilities


class PolicyLinearSystem:
    """The Bellman equation for `actions` in `states`, ideally sorted by distance to the goal."""

    def __init__(self, mdp: MDP, states: NDArray[np.integer], actions: NDArray[np.integer]):
        self.mdp, self.states = mdp, states
        outcomes = mdp.next_state[states, actions], mdp.probability[states, actions]
        self.next_states, self.probabilities = map_to_local_indices(mdp, states, *outcomes)
        self.factorizations: dict[float, Callable[[FloatArray], FloatArray]] = {}
        self.uses_iterative_solver = len(states) > MAX_DENSE_STATES and (
            mdp.has_small_diameter or should_use_wavefront(mdp, len(states))
        )
        """Reset to False if iteration fails to converge, as for a policy with cycles."""

    def compute_next_values(self, values: FloatArray) -> FloatArray:
        """Return P V, the expected next-state value of each state."""
        return np.asarray(np.einsum("so,so->s", self.probabilities, values[self.next_states]))

    def solve(self, rewards: FloatArray, gamma: float) -> FloatArray:
        """Return the solution V for `rewards`. `gamma` must be below 1."""
        if (values := self.solve_iteratively(rewards, gamma)) is not None:
            return values
        if gamma not in self.factorizations:
            self.factorizations.clear()  # keep only one, because they can dominate memory use
            self.factorizations[gamma] = self.compute_factorization(gamma)
        return self.factorizations[gamma](rewards)

    def solve_iteratively(
        self, rewards: FloatArray, gamma: float, initial_values: FloatArray | None = None
    ) -> FloatArray | None:
        """Return the solution V, or None if iteration is disabled or does not converge."""
        if not self.uses_iterative_solver:
            return None
        if not rewards.any():
            return np.zeros(len(rewards))
        if self.mdp.has_small_diameter:
            values = self.solve_krylov(rewards, gamma)
        else:
            values = self.solve_wavefront(rewards, gamma, initial_values)
        self.uses_iterative_solver = values is not None
        return values

    def solve_wavefront(
        self, rewards: FloatArray, gamma: float, initial_values: FloatArray | None
    ) -> FloatArray | None:
        values = (
            np.zeros(len(rewards))
            if initial_values is None
            else np.where(np.isfinite(initial_values), initial_values, 0)
        )
        *_, last_pass = self.iter_wavefront_passes(rewards, gamma, values)
        return values if last_pass.converged else None

    def iter_wavefront_passes(
        self, rewards: FloatArray, gamma: float, values: FloatArray
    ) -> Iterator[PassResult]:
        shape = len(rewards), 1, -1
        level_offsets = find_level_offsets(self.mdp.goal_distances[self.states])
        outcomes = self.next_states.reshape(shape), self.probabilities.reshape(shape)
        return iter_passes(
            LeveledModel(*outcomes, rewards.reshape(-1, 1), level_offsets), values, gamma
        )

    def solve_krylov(self, rewards: FloatArray, gamma: float) -> FloatArray | None:
        """Solve with BiCGSTAB, which suits small-diameter graphs, where LU has heavy fill-in."""

        def apply_operator(values: FloatArray) -> FloatArray:
            return np.asarray(values - gamma * (self.transition_matrix @ values))

        # BiCGSTAB breaks down from a zero initial guess if rewards are sparse. States that cannot
        # reach a reward must still start at 0, so that their values are exactly 0.
        reaches_reward = rewards != 0
        if not reaches_reward.all():
            self_indices = np.arange(len(reaches_reward), dtype=np.uint32)[:, None]
            reaches_reward = graph.find_reachable(
                np.where(self.probabilities > 0, self.next_states, self_indices),
                reaches_reward,
                backward=True,
            )
        initial_values = 1e-3 * np.cos(np.arange(len(reaches_reward))) * reaches_reward
        system = LinearOperator(self.transition_matrix.shape, apply_operator, dtype=float)
        scale = abs(rewards).max()  # BiCGSTAB's breakdown checks assume a scale near 1
        with np.errstate(all="ignore"):
            scaled_values, _ = bicgstab(
                system, rewards / scale, initial_values, rtol=1e-14, maxiter=MAX_KRYLOV_ITERATIONS
            )
            values: FloatArray = scaled_values * scale
            # The error is relative to the largest value. Fixed-point steps refine small values.
            for _ in range(MAX_KRYLOV_ITERATIONS):
                residuals = rewards - apply_operator(values)
                if (
                    abs(residuals) <= 1e-12 * (abs(rewards) + self.transition_matrix @ abs(values))
                ).all():
                    return values if np.isfinite(values).all() else None
                values += residuals
        return None

    @cached_property
    def transition_matrix(self) -> Any:
        state_count, outcome_count = self.next_states.shape
        rows = np.arange(0, state_count * outcome_count + 1, outcome_count, dtype=np.int32)
        entries = self.probabilities.reshape(-1), self.next_states.reshape(-1).view(np.int32), rows
        return csr_array(entries, shape=(state_count, state_count))

    def compute_factorization(self, gamma: float) -> Callable[[FloatArray], FloatArray]:
        # Both methods pivot only on the diagonal, which keeps small values accurate.
        state_count = len(self.states)
        if state_count <= MAX_DENSE_STATES:
            dense = np.eye(state_count)
            np.subtract.at(
                dense,
                (np.arange(state_count)[:, None], self.next_states),
                gamma * self.probabilities,
            )
            return np.linalg.inv(dense.T).T.dot

        system = eye_array(state_count, format="csc") - gamma * self.transition_matrix.tocsc()
        factors = splu(system, diag_pivot_thresh=0, panel_size=1, relax=1)
        return lambda rewards: factors.solve(rewards)


def solve_by_elimination(
    system: PolicyLinearSystem,
    exit_probabilities: FloatArray,
    rewards: FloatArray,
    gamma: float,
    biases: FloatArray,
) -> FloatArray:
    """Solve V = rewards + gamma P V, with an accuracy independent of the expected episode length.

    LU factorisation loses one digit for each power of ten in the episode length. State elimination
    (Grassmann, Taksar & Heyman, 1985) never subtracts probabilities, so it loses none.
    Arrays are indexed like `system.states`. `biases` supplies the value of a recurrent class whose
    mean reward per step is zero.
    """
    state_count = len(rewards)
    matrix = np.zeros((state_count, state_count))
    rows = np.arange(state_count)[:, None]
    np.add.at(matrix, (rows, system.next_states), gamma * system.probabilities)
    # Per state: the exit probability, the reward and the absolute reward.
    accumulators = np.stack([1 - gamma + gamma * exit_probabilities, rewards, abs(rewards)], axis=1)
    values = np.zeros(state_count)
    with np.errstate(over="ignore", invalid="ignore"):
        for pivot in reversed(range(state_count)):
            row = matrix[pivot, :pivot]
            if outflow := accumulators[pivot, 0] + row.sum():
                row /= outflow
                accumulators[pivot] /= outflow
                values[pivot] = accumulators[pivot, 1]
            else:  # The last state of a recurrent class is terminal for its predecessors.
                _, reward, scale = accumulators[pivot]
                is_unbounded = abs(reward) > 1e-9 * scale
                values[pivot] = reward * np.inf if is_unbounded else biases[pivot]
                accumulators[pivot] = 1, values[pivot], 0
            sources, targets = np.flatnonzero(matrix[:pivot, pivot]), np.flatnonzero(row)
            weights = matrix[sources, pivot, None]
            matrix[sources[:, None], targets] += weights * row[targets]
            accumulators[sources] += weights * accumulators[pivot]
        for state in range(state_count):
            targets = np.flatnonzero(matrix[state, :state])
            values[state] += matrix[state, targets] @ values[targets]
    values[np.isnan(values)] = -np.inf  # As in `MDP.compute_q_values`, inf - inf counts as -inf.
    return values
