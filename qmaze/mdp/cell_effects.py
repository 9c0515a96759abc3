"""The effects of maze cells: rewards, teleportation and pickups."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qmaze.config.schema import Settings
from qmaze.maze.cells import BASE_CELL_TYPES, CellKind, CellType
from qmaze.maze.model import Maze, get_cell_kinds
from qmaze.maze.moves import STAY, Move
from qmaze.mdp.model import GOAL, NONTERMINAL, PIT, WALL, BoolArray

# A goal or pit with `when: leave` leads to one of two terminal states after the grid's states.
OFF_GRID_TERMINAL_KINDS = (CellKind.GOAL, CellKind.PIT)

StateArray = NDArray[np.intp]


def count_states(maze: Maze) -> int:
    has_off_grid_terminals = any(
        cell_type.on_leave and cell_type.kind in OFF_GRID_TERMINAL_KINDS
        for cell_type in maze.cell_types
    )
    return maze.layer_count * maze.cells.size + (
        len(OFF_GRID_TERMINAL_KINDS) if has_off_grid_terminals else 0
    )


def build_cell_layers(maze: Maze) -> NDArray[np.uint8]:
    """Return the cell type codes, indexed [held, row, col]. `held` is the inventory bitmask.

    Collected pickups are FREE, goals are FREE while food remains, and locked doors are WALL.
    """
    if maze.cell_types == BASE_CELL_TYPES:
        return maze.cells[None]
    cells = np.repeat(maze.cells[None], maze.layer_count, axis=0)
    held = np.arange(maze.layer_count)
    for bit, (row, col) in enumerate(maze.pickups):
        cells[held & (1 << bit) != 0, row, col] = CellKind.FREE
    for code, door in enumerate(maze.cell_types):
        if door.kind == CellKind.DOOR:
            locked = held & get_pickup_bitmask(maze, CellKind.KEY, door.key_name) == 0
            cells[locked[:, None, None] & (maze.cells == code)] = CellKind.WALL
    has_food_left = ~held & get_pickup_bitmask(maze, CellKind.FOOD) != 0
    cells[has_food_left[:, None, None] & (maze.kinds == CellKind.GOAL)] = CellKind.FREE
    return cells


def get_pickup_bitmask(maze: Maze, kind: CellKind, key_name: str = "") -> int:
    """Return the inventory bits of the pickups with this `kind` and `key_name`."""
    types = map(maze.get_cell_type, maze.pickups)
    return sum(
        1 << bit
        for bit, cell_type in enumerate(types)
        if (cell_type.kind, cell_type.key_name) == (kind, key_name)
    )


def get_state_kind(cell_type: CellType) -> int:
    """Return the `MDP.kind` value. Cliffs and uncollected pickups are WALL (never occupied)."""
    if cell_type.on_leave or cell_type.kind in (CellKind.FREE, CellKind.DOOR, CellKind.PORTAL):
        return NONTERMINAL
    return {CellKind.GOAL: GOAL, CellKind.PIT: PIT}.get(cell_type.kind, WALL)


def get_cell_reward(cell_type: CellType, settings: Settings) -> float:
    """Return the reward for entering `cell_type`, or NaN if the step reward applies."""
    if cell_type.reward is not None:
        return cell_type.reward
    return float(settings.get(cell_type.traits.reward_setting, np.nan))


def combine_rewards(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Add two arrays of cell rewards, in which NaN means no reward."""
    return np.where(np.isnan(first), second, first + np.nan_to_num(second))


class LeaveEffects(NamedTuple):
    """The effect of any action in a cell with `when: leave`. Arrays are indexed by state."""

    overrides_move: BoolArray
    """Whether `next_state` replaces the move's destination. False if only the reward changes."""
    next_state: NDArray[np.integer]
    reward: NDArray[np.floating]


class CellEffects:
    """The effect of entering each state's cell. Arrays are indexed by state."""

    def __init__(self, maze: Maze, settings: Settings) -> None:
        self.maze, self.settings = maze, settings
        self.codes = build_cell_layers(maze).reshape(-1)
        self.grid_state_count, state_count = len(self.codes), count_states(maze)
        if state_count > self.grid_state_count:
            self.codes = np.pad(
                self.codes, (0, state_count - self.grid_state_count), constant_values=CellKind.WALL
            )
        self.blocked_mask = self.codes == CellKind.WALL.value
        self.kind = np.array(list(map(get_state_kind, maze.cell_types)), np.uint8)[self.codes]
        rewards_by_type = np.array(
            [get_cell_reward(cell_type, settings) for cell_type in maze.cell_types]
        )
        self.entry_reward: NDArray[np.floating] = rewards_by_type.astype(
            self.select_reward_dtype(rewards_by_type)
        )[self.codes]
        """NaN where the step reward applies."""
        self.entry_state: NDArray[np.integer] = np.arange(0)
        """The next state after entering each state. Empty if that mapping is the identity."""
        self.leave_effects: LeaveEffects | None = None
        if maze.cell_types != BASE_CELL_TYPES or maze.cells.max() == CellKind.CLIFF:
            self.entry_state = np.arange(state_count, dtype=np.int32)
            self.add_cliffs()
        if maze.cell_types != BASE_CELL_TYPES:
            self.add_pickups()
            self.add_portals()
            self.add_leave_effects()
        self.nonterminal_mask = self.kind == NONTERMINAL

    def select_reward_dtype(self, rewards_by_type: np.ndarray) -> type:
        """Return float32 for a large maze whose rewards are exact in it, which halves memory."""
        rewards = np.append(
            rewards_by_type, [self.settings["step_reward"], self.settings["bump_reward"]]
        )
        has_base_rewards = (
            self.maze.cell_types == BASE_CELL_TYPES and self.settings["diagonal_cost"] == 1
        )
        is_exact = np.array_equal(rewards.astype(np.float32), rewards, equal_nan=True)
        return (
            np.float32
            if self.grid_state_count > 2**20 and has_base_rewards and is_exact
            else np.float64
        )

    def find_states(self, kind: CellKind) -> NDArray[np.intp]:
        return np.flatnonzero(get_cell_kinds(self.codes, self.maze.cell_types) == kind)

    def map_to_same_layer(self, states: np.ndarray, cells: np.ndarray | int) -> np.ndarray:
        """Return the states of `cells` that have the same inventory as `states`."""
        return np.asarray(states - states % self.maze.cells.size + cells)

    def add_cliffs(self) -> None:
        cliffs = self.find_states(CellKind.CLIFF)
        self.entry_state[cliffs] = self.map_to_same_layer(
            cliffs, self.maze.get_state_index(self.maze.start)
        )

    def add_pickups(self) -> None:
        """Set an inventory bit on entry. Without a goal, the last food terminates the episode."""
        maze, cell_count = self.maze, self.maze.cells.size
        held, food_bitmask = np.arange(maze.layer_count), get_pickup_bitmask(maze, CellKind.FOOD)
        last_food_terminates = food_bitmask and CellKind.GOAL not in maze.kinds
        if last_food_terminates:
            self.kind[: self.grid_state_count].reshape(-1, cell_count)[
                held & food_bitmask == food_bitmask
            ] = WALL
        for bit, position in enumerate(maze.pickups):
            cell = maze.get_state_index(position)
            self.entry_state[held * cell_count + cell] = (held | 1 << bit) * cell_count + cell
            if last_food_terminates and food_bitmask & 1 << bit:
                last_food_states = held[~held & food_bitmask == 1 << bit] * cell_count + cell
                self.entry_reward[last_food_states] = self.settings["goal_reward"]
                self.kind[self.entry_state[last_food_states]] = GOAL

    def get_on_leave_mask(self) -> BoolArray:
        return np.array([cell_type.on_leave for cell_type in self.maze.cell_types])[self.codes]

    def add_portals(self) -> None:
        portals = self.find_states(CellKind.PORTAL)
        target_by_type = np.array(
            [
                self.maze.get_state_index(cell_type.portal_target or (0, 0))
                for cell_type in self.maze.cell_types
            ]
        )
        targets = self.map_to_same_layer(portals, target_by_type[self.codes[portals]])
        # A target that is another portal, or has `when: leave`, has no further effect.
        has_no_entry_effect = self.get_on_leave_mask()[targets] | (
            get_cell_kinds(self.codes[targets], self.maze.cell_types) == CellKind.PORTAL
        )
        target_reward = np.where(has_no_entry_effect, np.nan, self.entry_reward[targets])
        self.entry_state[portals] = np.where(
            has_no_entry_effect, targets, self.entry_state[targets]
        )
        self.entry_reward[portals] = combine_rewards(self.entry_reward[portals], target_reward)

    def add_leave_effects(self) -> None:
        """Defer the effect of each cell with `when: leave` from entry to the next action."""
        if not (on_leave := self.get_on_leave_mask()).any():
            return
        kinds = get_cell_kinds(self.codes, self.maze.cell_types)
        for state, kind in enumerate(OFF_GRID_TERMINAL_KINDS, self.grid_state_count):
            if (exits := on_leave & (kinds == kind)).any():
                self.entry_state[exits], self.kind[state] = state, get_state_kind(CellType(kind))
        reward = np.where(on_leave, self.entry_reward, np.nan)
        self.leave_effects = LeaveEffects(
            on_leave & (kinds != CellKind.FREE), self.entry_state.copy(), reward
        )
        self.entry_state[on_leave], self.entry_reward[on_leave] = np.flatnonzero(on_leave), np.nan

    def compute_transitions(
        self,
        block: slice,
        states: StateArray,
        move: Move,
        destinations: StateArray,
        is_executed: BoolArray,
    ) -> tuple[StateArray, NDArray[np.floating]]:
        """Return the next states and rewards of `move` from `states` to `destinations`."""
        step_reward, is_nonterminal = self.settings["step_reward"], self.nonterminal_mask[block]
        moved = destinations != states
        next_state = destinations
        if len(self.entry_state):
            next_state = np.where(moved, self.entry_state.take(destinations), states)
        cell_reward = self.entry_reward.take(destinations)
        has_cell_reward = moved & ~np.isnan(cell_reward)
        if leave_effects := self.leave_effects:
            is_overridden = leave_effects.overrides_move[block] & is_nonterminal
            next_state = np.where(is_overridden, leave_effects.next_state[block], next_state)
            cell_reward = combine_rewards(
                leave_effects.reward[block],
                np.where(has_cell_reward & ~is_overridden, cell_reward, np.nan),
            )
            has_cell_reward, moved, is_executed = (
                ~np.isnan(cell_reward) & is_nonterminal,
                moved | is_overridden,
                is_executed & ~is_overridden,
            )

        # Index 0 is a terminal state or wall, 1 is no displacement, and 2 is a displacement.
        stationary_reward = step_reward if move == STAY else self.settings["bump_reward"]
        default_rewards = np.array([0, stationary_reward, step_reward], cell_reward.dtype)
        reward = default_rewards.take(is_nonterminal.view(np.uint8) + moved.view(np.uint8))
        np.copyto(reward, cell_reward, where=has_cell_reward)
        if all(move):
            reward[is_executed] += step_reward * (self.settings["diagonal_cost"] - 1)
        return next_state, reward
