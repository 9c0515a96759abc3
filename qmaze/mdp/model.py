"""A Markov decision process stored as arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
lazy from scipy.sparse import csr_array

from qmaze.mdp import graph
from qmaze.mdp.layout import GridLayout

FloatArray = NDArray[np.float64]
BoolArray = NDArray[np.bool_]

# State kinds. GOAL (success) and PIT (failure) are terminal. WALL is never entered.
NONTERMINAL, GOAL, PIT, WALL = range(4)

# [state, action, outcome] entries per block, which bounds temporary memory.
BLOCK_SIZE = 2**17
# Above this many entries, repeated Bellman backups amortise the import of SciPy.
SPARSE_MIN_ENTRIES = 20_000


@dataclass(frozen=True, eq=False)
class MDP:
    """A tabular MDP. `next_state`, `reward` and `probability` are indexed [state, action, outcome].

    An action with fewer outcomes than others repeats its last one, with probability 0.
    Terminal states, walls and unavailable actions are self-loops with reward 0.
    """

    next_state: NDArray[np.uint32]
    reward: NDArray[np.floating]
    probability: FloatArray
    available: BoolArray
    """[state, action]: False where the action is unavailable in a nonterminal state."""
    kind: NDArray[np.uint8]
    """[state]: NONTERMINAL, GOAL, PIT or WALL."""
    start: int
    action_names: tuple[str, ...]
    state_names: tuple[str, ...] = ()
    """Empty for a maze, whose states are its cells."""
    start_distribution: FloatArray | None = None
    """[state]: the initial state probability. None if every episode begins in `start`."""
    layout: GridLayout | None = None
    """The grid on which to render the states, if there is one."""

    def __post_init__(self) -> None:
        for array in (self.next_state, self.reward, self.probability, self.kind):
            array.flags.writeable = False

    @property
    def state_count(self) -> int:
        return len(self.kind)

    @property
    def action_count(self) -> int:
        return len(self.action_names)

    @property
    def is_stochastic(self) -> bool:
        return bool(self.next_state.shape[2] > 1)

    @cached_property
    def nonterminal_mask(self) -> BoolArray:
        return np.equal(self.kind, NONTERMINAL)

    @cached_property
    def has_goal(self) -> bool:
        return bool((self.kind == GOAL).any())

    @cached_property
    def start_mask(self) -> BoolArray:
        """The mask of initial states."""
        starts = np.zeros(self.state_count, bool)
        indices = self.start if self.start_distribution is None else self.start_distribution > 0
        starts[indices] = True
        return starts

    @property
    def has_single_trajectory(self) -> bool:
        """Whether there is one initial state and all transitions are deterministic."""
        return not self.is_stochastic and self.start_distribution is None

    def compute_start_expectation(self, values: FloatArray) -> float:
        if self.start_distribution is None:
            return float(values[self.start])
        return float(
            np.average(values[self.start_mask], weights=self.start_distribution[self.start_mask])
        )

    @cached_property
    def goal_distances(self) -> FloatArray:
        """The minimum step count from each state to a goal, or inf if none is reachable."""
        return graph.compute_distances(self.next_state, self.kind == GOAL, backward=True)

    @cached_property
    def states_by_goal_distance(self) -> NDArray[np.intp]:
        """The nonterminal states, in order of increasing distance to a goal."""
        states = np.flatnonzero(self.nonterminal_mask)
        return states[np.argsort(self.goal_distances[states], kind="stable")]

    @cached_property
    def reachable_mask(self) -> BoolArray:
        """The mask of nonterminal states that are reachable from an initial state."""
        return self.find_reachable_nonterminals(self.start_mask)

    @cached_property
    def has_small_diameter(self) -> bool:
        """Whether the MDP is stochastic and its BFS depth from `start` is below 2 log2(states)."""
        if not self.is_stochastic:
            return False
        depths = graph.compute_bfs_depths(
            self.next_state, np.arange(self.state_count) == self.start, False
        )
        return bool(depths.max() < 2 * np.log2((depths >= 0).sum()))

    @cached_property
    def relevant_mask(self) -> BoolArray:
        """The mask of nonterminals that are initial or reach a goal, and of their descendants."""
        relevant = self.nonterminal_mask & (np.isfinite(self.goal_distances) | self.start_mask)
        outside = self.nonterminal_mask & ~relevant
        return (
            self.find_reachable_nonterminals(relevant)
            if outside[self.next_state][relevant].any()
            else relevant
        )

    def find_reachable_nonterminals(self, sources: BoolArray) -> BoolArray:
        return self.nonterminal_mask & graph.find_reachable(self.next_state, sources)

    @cached_property
    def expected_reward(self) -> FloatArray:
        """[state, action]: the expected immediate reward, or -inf for an unavailable action."""
        mean: FloatArray = np.einsum("sao,sao->sa", self.probability, self.reward, dtype=float)
        mean[~self.available] = -np.inf
        return mean

    def compute_q_values(self, values: FloatArray, gamma: float) -> FloatArray:
        """Return E[r + gamma * values[s']] by state and action, or -inf if it is unavailable."""
        q = np.empty(self.available.shape)
        is_finite = np.isfinite(values).all()
        block_length = max(1, BLOCK_SIZE // self.next_state[0].size)
        with np.errstate(invalid="ignore"):
            for block_start in range(0, self.state_count, block_length):
                block = slice(block_start, block_start + block_length)
                returns, probabilities = (
                    values.take(self.next_state[block]),
                    self.probability[block],
                )
                returns *= gamma
                returns += self.reward[block]
                if not is_finite:
                    returns[probabilities == 0] = 0  # avoids 0 * inf = NaN
                np.einsum("sao,sao->sa", probabilities, returns, out=q[block])
        if not is_finite:
            q[np.isnan(q)] = -np.inf
        q[~self.available] = -np.inf
        return q

    def make_q_operator(self, gamma: float) -> Callable[[FloatArray], FloatArray]:
        """Return `compute_q_values` optimised for repeated calls. No value may be +inf."""
        if not self.is_stochastic or self.next_state.size <= SPARSE_MIN_ENTRIES:
            return lambda values: self.compute_q_values(values, gamma)
        row_offsets = np.arange(
            0, self.next_state.size + 1, self.next_state.shape[2], dtype=np.int32
        )
        entries = (gamma * self.probability).reshape(-1), self.next_state.astype(np.int32).ravel()
        matrix = csr_array((*entries, row_offsets), shape=(len(row_offsets) - 1, self.state_count))
        matrix.eliminate_zeros()
        return lambda values: (matrix @ values).reshape(self.state_count, -1) + self.expected_reward
