"""The state of an explore-sweep agent, which `exploration.py` and `planning.py` update."""

import numpy as np

from qmaze.agents.base import Agent
from qmaze.agents.buffers.priority_queue import IndexedPriorityQueue
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec
from qmaze.jit.structs import Struct
from qmaze.utils.arrays import is_in_range

# Sentinel values of `successor`.
UNTRIED, UNAVAILABLE = -1, -2
UNVISITED_DEPTH = 2**30


class SearchWorkspace(Struct):
    """Buffers for graph searches. They hold no state between steps."""

    def __init__(self, state_count: int, action_count: int) -> None:
        self.visited = np.zeros(state_count, np.uint8)
        self.search_queue = np.zeros(state_count, np.int32)
        self.transition_links = np.zeros(state_count, np.int32)
        """[state]: a transition, encoded as state * action_count + action."""
        self.predecessor_next = np.zeros(state_count * action_count, np.int32)
        self.priority_queue = IndexedPriorityQueue(state_count)


class BaseExploreSweep(Agent):
    """The learned model, a shortest-path tree from the start state, and the Q-table."""

    validates_indices = True
    supports_trace = samples_starts_uniformly = False

    @classmethod
    def get_unlearned_threshold(cls, gamma: float, spec: TabularEnvSpec) -> float:
        return spec.compute_constant_reward_return(min(spec.min_step_reward, 0), gamma)

    def __init__(self, spec: TabularEnvSpec, settings: Settings) -> None:
        super().__init__(spec, settings)
        state_count, action_count = spec.available.shape
        # Below every return, so that an untried action is never greedy.
        lower_bound = (
            self.get_unlearned_threshold(self.gamma, spec)
            + min(spec.min_terminal_reward or 0, 0)
            - 1
        )
        self.q = spec.create_q_table(lower_bound)
        self.visits = np.zeros(state_count, np.uint32)
        self.update_count = 0
        self.is_exploring = True
        """False during a greedy episode."""

        # The learned model.
        self.successor = np.where(spec.available, np.int32(UNTRIED), np.int32(UNAVAILABLE))
        self.reward = np.zeros((state_count, action_count), spec.reward_dtype)
        self.terminal_kinds = np.zeros(state_count, np.uint8)

        # The visited states, and the shortest known path from the start state to each.
        self.visited_states, self.visited_count = np.zeros(state_count, np.int32), 0
        self.depth = np.full(state_count, UNVISITED_DEPTH, np.int32)
        self.parent_transition = np.zeros(state_count, np.int32)
        """[state]: the last transition of that path, as state * action_count + action."""
        self.cursor = 0
        """Earlier entries of `visited_states` (or the random starts) need no more exploration."""
        self.steps_since_rebuild = 0
        self.uses_pruning, self.goal_depth = bool(settings["starts"] == "fixed"), UNVISITED_DEPTH
        """Whether to skip actions that cannot lead to a path shorter than `goal_depth`."""

        self.planned_actions, self.planned_action_count = np.zeros(state_count, np.int32), 0
        """A stack of the actions that lead to the next exploration target."""
        self.greedy_step_count = 0
        self.new_transition_count = 0
        """The transitions added to the model since the last planning pass."""
        self.changed_entry_count = 0
        """The Q-table entries that the last planning pass changed."""
        self.scratch = SearchWorkspace(state_count, action_count)

    def is_state_valid(self) -> bool:
        state_count, action_count = self.q.shape
        return bool(
            is_in_range(self.successor, UNAVAILABLE, state_count)
            and is_in_range(self.visited_states, 0, state_count)
            and is_in_range(self.depth, 0, UNVISITED_DEPTH + 1)
            and self.visited_count == np.count_nonzero(self.depth < UNVISITED_DEPTH)
            and is_in_range(self.parent_transition, 0, state_count * action_count)
            and is_in_range(self.planned_actions, 0, action_count)
            and 0 <= self.planned_action_count <= state_count
            and 0 <= self.cursor <= state_count
        )
