"""Build the transition arrays of a maze.

The state index is `held * rows * cols + row * cols + col`, where `held` is the inventory bitmask.
`slip` and `gusts` (stochastic wind) define each action's outcome distribution. `MovementModel`
computes each outcome's destination, and `CellEffects` applies the destination cell's effect.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qmaze import limits
from qmaze.config.schema import TASK_SETTINGS, Settings, apply_defaults
from qmaze.errors import InputError
from qmaze.maze.model import Maze
from qmaze.maze.moves import CARDINAL_MOVES, MOVES, STAY, Move
from qmaze.mdp.cell_effects import CellEffects, StateArray, count_states
from qmaze.mdp.layout import GridLayout
from qmaze.mdp.model import MDP, BoolArray

# States per block, chosen so that a block fits in the CPU cache.
BLOCK_SIZE = 2**14
UP, DOWN = CARDINAL_MOVES[:2]


class MoveOutcome(NamedTuple):
    """One outcome of an action."""

    move: Move
    gust: int
    """The random wind offset (-1, 0 or 1), added in columns with nonzero wind."""


def build_mdp_from_maze(maze: Maze, settings: Settings) -> MDP:
    settings = apply_defaults(settings, TASK_SETTINGS)
    names = tuple(MOVES)[: settings["moves"]]
    moves = tuple(MOVES[name] for name in names)
    probabilities = [
        compute_outcome_probabilities(move, moves, settings, bool(maze.wind)) for move in moves
    ]
    shape = count_states(maze), len(moves), max(map(len, probabilities))
    check_state_count(*shape)

    # Each distinct outcome is computed once, as a column that actions share.
    outcomes = list(dict.fromkeys(outcome for action in probabilities for outcome in action))
    effects = CellEffects(maze, settings)
    next_state, reward = build_transition_arrays(
        outcomes, MovementModel(maze, effects.blocked_mask, effects.nonterminal_mask), effects
    )

    columns, probability = np.zeros(shape[1:], int), np.zeros(shape[1:])
    for action, outcome_probabilities in enumerate(probabilities):
        for outcome_index, (outcome, outcome_probability) in enumerate(
            outcome_probabilities.items()
        ):
            columns[action, outcome_index:] = outcomes.index(outcome)
            probability[action, outcome_index] = outcome_probability
    if columns.ravel().tolist() != list(range(len(outcomes))):
        next_state, reward = next_state.take(columns, axis=1), reward.take(columns, axis=1)
    return MDP(
        next_state.reshape(shape),
        reward.reshape(shape),
        np.broadcast_to(probability, shape),
        np.broadcast_to(True, shape[:2]),
        effects.kind,
        maze.get_state_index(maze.start),
        names,
        layout=GridLayout((maze.rows, maze.cols), moves, layer_count=maze.layer_count),
    )


def build_transition_arrays(
    outcomes: list[MoveOutcome], movement: MovementModel, effects: CellEffects
) -> tuple[NDArray[np.uint32], NDArray[np.floating]]:
    """Return the next states and the rewards, both indexed [state, outcome]."""
    state_count = len(effects.kind)
    next_state = np.empty((state_count, len(outcomes)), np.uint32)
    reward = np.empty(next_state.shape, effects.entry_reward.dtype)
    for block_start in range(0, state_count, BLOCK_SIZE):
        block = slice(block_start, block_start + BLOCK_SIZE)
        block_states = np.arange(block_start, min(block_start + BLOCK_SIZE, state_count))
        for column, (move, gust) in enumerate(outcomes):
            destinations, is_executed = movement.compute_destinations(
                block, block_states, move, gust
            )
            next_state[block, column], reward[block, column] = effects.compute_transitions(
                block, block_states, move, destinations, is_executed
            )
    return next_state, reward


def compute_outcome_probabilities(
    intended_move: Move, moves: tuple[Move, ...], settings: Settings, has_wind: bool
) -> dict[MoveOutcome, float]:
    gusts = settings["gusts"] if has_wind else 0
    probabilities = {
        MoveOutcome(move, gust): move_probability * gust_probability
        for move, move_probability in compute_slip_probabilities(
            intended_move, moves, settings
        ).items()
        for gust, gust_probability in ((0, 1 - gusts), (1, gusts / 2), (-1, gusts / 2))
    }
    return {
        outcome: probability for outcome, probability in probabilities.items() if probability > 0
    }


def compute_slip_probabilities(
    intended_move: Move, moves: tuple[Move, ...], settings: Settings
) -> dict[Move, float]:
    """Return the probability of each executed move, given `intended_move`."""
    if intended_move == STAY:
        return {STAY: 1.0}
    directions = [move for move in moves if move != STAY]
    targets = {
        "sides": [
            move
            for move in directions
            if move[0] * intended_move[0] + move[1] * intended_move[1] == 0
        ],
        "any": directions,
        "others": [move for move in directions if move != intended_move],
        "stay": [STAY],
    }[settings["slip_to"]]
    probabilities = {intended_move: 1 - settings["slip"]}
    for move in targets:
        probabilities[move] = probabilities.get(move, 0) + settings["slip"] / len(targets)
    return probabilities


def check_state_count(state_count: int, action_count: int, outcome_count: int) -> None:
    if outcome_count > 1 and state_count > (
        max_states := limits.MAX_OUTCOMES // (action_count * outcome_count)
    ):
        raise InputError(
            f"With this slip or these gusts, the limit is {max_states:,} states, and this maze has "
            f"{state_count:,}. Set slip and gusts to 0, or use a smaller maze."
        )
    if state_count > (max_states := limits.MAX_MAZE_CELLS * 4 // action_count):
        raise InputError(
            f"With {action_count} moves, the limit is {max_states:,} states, and this maze has "
            f"{state_count:,}. Use a smaller maze."
        )


class MovementModel:
    """Computes the destinations of moves, given walls and wind, vectorised over states."""

    def __init__(self, maze: Maze, blocked: BoolArray, nonterminal_mask: BoolArray) -> None:
        """Both masks are indexed by state. `blocked` marks walls and locked doors."""
        self.maze, self.nonterminal_mask = maze, nonterminal_mask
        shape = maze.layer_count, maze.rows, maze.cols
        grid_state_count = maze.layer_count * maze.cells.size
        passable = np.zeros((maze.layer_count, maze.rows + 2, maze.cols + 2), bool)
        passable[:, 1:-1, 1:-1] = ~blocked[:grid_state_count].reshape(shape)
        self.move_masks = {STAY: np.zeros(blocked.size, bool)}
        for side, (row_offset, col_offset) in enumerate(CARDINAL_MOVES):
            can_move = self.move_masks[row_offset, col_offset] = np.zeros(blocked.size, bool)
            grid = can_move[:grid_state_count].reshape(shape)
            grid[:] = passable[:, 1 + row_offset :, 1 + col_offset :][:, : maze.rows, : maze.cols]
            if maze.thin_walls is not None:
                grid &= ~maze.thin_walls[:, :, side]

    def compute_destinations(
        self, block: slice, states: StateArray, move: Move, gust: int
    ) -> tuple[StateArray, BoolArray]:
        """Return the destination of `move` from each of `states`, and whether it is unblocked."""
        is_unblocked = (
            self.can_move_diagonally(states, move) if all(move) else self.move_masks[move][block]
        )
        is_executed = is_unblocked & self.nonterminal_mask[block]
        destinations = states + is_executed * self.get_state_offset(move)
        if self.maze.wind:
            wind = np.array(self.maze.wind)[states % self.maze.cols] * self.nonterminal_mask[block]
            wind[wind != 0] += gust
            wind_indices = np.flatnonzero(wind)
            destinations[wind_indices] = self.apply_wind(
                states[wind_indices], move, wind[wind_indices]
            )
            is_executed[wind_indices] = self.move_masks[0, move[1]][states[wind_indices]]
        return destinations, is_executed

    def get_state_offset(self, move: Move) -> int:
        return move[0] * self.maze.cols + move[1]

    def apply_move(self, states: StateArray, move: Move) -> StateArray:
        """Return the states after one cardinal `move`. A blocked move leaves a state unchanged."""
        return np.asarray(states + self.move_masks[move][states] * self.get_state_offset(move))

    def can_move_diagonally(self, states: StateArray, move: Move) -> BoolArray:
        """Return True where both two-step cardinal paths of the diagonal `move` are unblocked."""
        vertical, horizontal = (move[0], 0), (0, move[1])
        vertical_first = self.apply_move(self.apply_move(states, vertical), horizontal)
        horizontal_first = self.apply_move(self.apply_move(states, horizontal), vertical)
        can_start_both_paths = (
            self.move_masks[vertical][states] & self.move_masks[horizontal][states]
        )
        return np.asarray(
            can_start_both_paths
            & (vertical_first == horizontal_first)
            & (vertical_first == states + self.get_state_offset(move))
        )

    def apply_wind(self, states: StateArray, move: Move, wind: NDArray[np.integer]) -> StateArray:
        """Apply the horizontal step of `move`, then the net vertical steps one at a time."""
        states, upward_steps = self.apply_move(states, (0, move[1])), wind - move[0]
        for step in range(min(int(abs(upward_steps).max(initial=0)), self.maze.rows)):
            for direction, is_moving in ((UP, upward_steps > step), (DOWN, upward_steps < -step)):
                states[is_moving] = self.apply_move(states[is_moving], direction)
        return states
