"""The environment spec that an agent receives: sizes and reward ranges, but no transitions."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import NDArray

from qmaze.mdp.model import MDP, NONTERMINAL, BoolArray, FloatArray
from qmaze.utils.arrays import make_read_only


@dataclass(frozen=True, eq=False)
class TabularEnvSpec:
    nonterminal: BoolArray
    """[state]: False for terminal states, whose value is 0 by definition."""
    available: BoolArray
    """[state, action]: the action mask."""
    max_outcome_count: int
    """The maximum number of outcomes, or (next state, reward) pairs, of one state-action pair."""
    grid_shape: tuple[int, int] | None
    """The rows and columns of a maze, for a network that takes coordinates."""
    max_step_reward: float
    """The maximum reward of a repeatable, nonterminal transition."""
    min_step_reward: float
    max_terminal_reward: float | None
    """The maximum reward of a terminal transition; None if there is none."""
    min_terminal_reward: float | None
    reward_dtype: np.dtype[np.floating]
    stage_count: int = 1
    """The number of successive MDPs: greater than 1 if the environment is nonstationary."""
    has_start_distribution: bool = False
    max_pickup_bonus: float = 0.0
    """The maximum total by which an episode's collectible items exceed `max_step_reward`."""
    is_estimated: bool = False
    """True without a transition table: `max_outcome_count` and the rewards are estimates."""

    @cached_property
    def nonterminal_count(self) -> int:
        return int(np.count_nonzero(self.nonterminal))

    @cached_property
    def nonterminal_states(self) -> NDArray[np.int32]:
        return make_read_only(np.flatnonzero(self.nonterminal).astype(np.int32))

    @property
    def is_stochastic(self) -> bool:
        return self.max_outcome_count > 1

    @property
    def reward_magnitude(self) -> float:
        """The typical absolute reward, which scales default hyperparameters. Never 0."""
        return (
            max(abs(self.max_step_reward), abs(self.max_terminal_reward or 0))
            or abs(self.min_step_reward)
            or 1.0
        )

    def has_cost_free_steps(self, gamma: float) -> bool:
        """Return whether gamma is 1 and a nonterminal reward is >= 0, so a cycle has no penalty."""
        return gamma == 1 and self.max_step_reward >= 0

    def compute_constant_reward_return(self, reward: float, gamma: float) -> float:
        """Return the discounted return of `reward` at every step; one step per state at gamma 1."""
        return reward / (1 - gamma) if gamma < 1 else reward * self.nonterminal_count

    def compute_optimistic_value(self, gamma: float) -> float:
        """Return an upper bound on every discounted return."""
        step_reward, terminal_reward = self.max_step_reward, self.max_terminal_reward
        if terminal_reward is None or step_reward > (1 - gamma) * terminal_reward:
            final_reward = max(terminal_reward or 0, 0) if gamma == 1 else 0
            return (
                self.compute_constant_reward_return(step_reward, gamma)
                + final_reward
                + self.max_pickup_bonus
            )
        # Add half a step's cost, so that an initial value never ties with a converged one.
        return (
            terminal_reward
            + ((1 - gamma) * terminal_reward - step_reward) / 2
            + self.max_pickup_bonus
        )

    def create_q_table(self, value: float) -> FloatArray:
        q = np.zeros(self.available.shape)
        q[self.nonterminal] = value
        q[~self.available] = -np.inf
        return q


def build_env_spec(stages: list[MDP], grid_shape: tuple[int, int] | None) -> TabularEnvSpec:
    step_rewards: list[float] = []
    terminal_rewards: list[float] = []
    pickup_rewards: list[float] = []
    layer_count = stages[0].layout.layer_count if stages[0].layout else 1
    for mdp in stages:
        is_valid = (mdp.nonterminal_mask[:, None] & mdp.available)[:, :, None]
        is_nonterminal = mdp.kind[mdp.next_state] == NONTERMINAL
        groups = [
            (step_rewards, is_valid & is_nonterminal),
            (terminal_rewards, is_valid & ~is_nonterminal),
        ]
        if mdp.layout and layer_count > 1:
            inventory = np.arange(mdp.state_count) // mdp.layout.cell_count
            is_pickup = inventory[mdp.next_state] != inventory[:, None, None]
            groups[:1] = (
                (step_rewards, is_valid & is_nonterminal & ~is_pickup),
                (pickup_rewards, is_valid & is_nonterminal & is_pickup),
            )
        for extremes, transition_mask in groups:
            if (rewards := mdp.reward[transition_mask]).size:
                extremes += float(rewards.min()), float(rewards.max())
    max_step_reward = max(step_rewards, default=0.0)
    return TabularEnvSpec(
        nonterminal=reduce(np.logical_or, [mdp.nonterminal_mask for mdp in stages]),
        available=mdp.available,
        max_outcome_count=mdp.next_state.shape[2],
        grid_shape=grid_shape,
        max_step_reward=max_step_reward,
        min_step_reward=min(step_rewards + pickup_rewards, default=0.0),
        max_terminal_reward=max(terminal_rewards, default=None),
        min_terminal_reward=min(terminal_rewards, default=None),
        reward_dtype=mdp.reward.dtype,
        stage_count=len(stages),
        has_start_distribution=mdp.start_distribution is not None,
        max_pickup_bonus=(layer_count.bit_length() - 1)
        * (max([max_step_reward, *pickup_rewards]) - max_step_reward),
    )
