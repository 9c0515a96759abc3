"""A scalar reference implementation of the documented gridworld dynamics, independent of qmaze."""

from collections import Counter

# (row, column) offset of each action: four cardinal, four diagonal, then stay.
STEPS = [(-1, 0), (1, 0), (0, -1), (0, 1), (-1, -1), (-1, 1), (1, -1), (1, 1), (0, 0)]


class ReferenceWorld:
    """A state is (cell, set of collected pickups), or the terminal "goal" or "pit"."""

    def __init__(self, world):
        self.rows, self.legend = world["maze"], world["legend"]
        self.wind, self.settings = world["wind"], world["settings"]
        self.symbols = {
            (row_index, col_index): symbol
            for row_index, row in enumerate(self.rows)
            for col_index, symbol in enumerate(row)
        }
        self.start = self.find_cell("S")
        self.food = {cell for cell in self.symbols if self.get_entry(cell).get("kind") == "food"}
        self.pickups = [
            cell
            for cell in self.symbols
            if cell in self.food or {"key", "once"} & set(self.get_entry(cell))
        ]
        self.has_goal = any(self.get_entry(cell).get("kind") == "goal" for cell in self.symbols)

    def find_cell(self, symbol):
        return next(cell for cell, cell_symbol in self.symbols.items() if cell_symbol == symbol)

    def get_entry(self, cell, held=None):
        """Return the legend entry of `cell`, adjusted for the inventory `held` if it is given."""
        entry = self.legend.get(self.symbols[cell], {})
        if held is not None and (
            cell in held or (entry.get("kind") == "goal" and not self.food <= held)
        ):
            return {}
        return entry

    def get_state_index(self, state):
        (row_index, col_index), held = state
        bits = sum(2 ** self.pickups.index(cell) for cell in held)
        return (bits * len(self.rows) + row_index) * len(self.rows[0]) + col_index

    def is_blocked(self, cell, held):
        if self.symbols.get(cell, "#") == "#":
            return True
        door = self.get_entry(cell).get("door")
        return bool(door) and door not in [self.get_entry(key).get("key") for key in held]

    def compute_destination(self, cell, held, move, gust):
        """Return the destination of `move`, and whether a diagonal move was executed."""
        (row_index, col_index), (row_offset, col_offset) = cell, move
        if not self.wind[col_index] or not self.wind[col_index] + gust:
            crossed_cells = [
                (row_index + row_offset, col_index + col_offset),
                (row_index + row_offset, col_index),
                (row_index, col_index + col_offset),
            ]
            if any(self.is_blocked(candidate, held) for candidate in crossed_cells):
                return cell, False
            return crossed_cells[0], bool(row_offset and col_offset)
        row_displacement = row_offset - self.wind[col_index] - gust
        if not self.is_blocked((row_index, col_index + col_offset), held):
            col_index += col_offset
        for _ in range(abs(row_displacement)):
            if not self.is_blocked(
                (row_index + row_displacement // abs(row_displacement), col_index), held
            ):
                row_index += row_displacement // abs(row_displacement)
        return (row_index, col_index), bool(row_offset) and col_index != cell[1]

    def apply_cell_effect(self, cell, held):
        """Return the next state, and the list of cell rewards."""
        entry = self.get_entry(cell, held)
        kind = entry.get("kind")
        cell_reward = entry.get("reward", self.settings.get(f"{kind}_reward"))
        rewards = [] if cell_reward is None else [cell_reward]
        if kind in ("goal", "pit"):
            return kind, rewards
        if kind == "cliff":
            return (self.start, held), rewards
        if "to" in entry:
            target = self.find_cell(entry["to"])
            if {"to", "when"} & set(self.get_entry(target, held)):
                return (target, held), rewards
            state, additional_rewards = self.apply_cell_effect(target, held)
            return state, rewards + additional_rewards
        if cell in self.pickups:
            held = held | {cell}
            if kind == "food" and self.food <= held and not self.has_goal:
                return "goal", [self.settings["goal_reward"]]
        return (cell, held), rewards

    def simulate_move(self, state, move, gust):
        """Return (next state, reward) for the offset `move` and the wind perturbation `gust`."""
        cell, held = state
        current_entry, step_reward = self.get_entry(cell, held), self.settings["step_reward"]
        rewards = []
        if "when" in current_entry:
            next_state, rewards = self.apply_cell_effect(cell, held)
            if "to" in current_entry or "kind" in current_entry:
                return next_state, sum(rewards) if rewards else step_reward
        destination, diagonal = self.compute_destination(cell, held, move, gust)
        next_state, default_reward = (destination, held), step_reward
        if destination == cell and move != (0, 0):
            default_reward = self.settings["bump_reward"]
        if destination != cell and "when" not in self.get_entry(destination, held):
            next_state, additional_rewards = self.apply_cell_effect(destination, held)
            rewards += additional_rewards
        diagonal_reward = step_reward * (self.settings["diagonal_cost"] - 1) if diagonal else 0
        return next_state, (sum(rewards) if rewards else default_reward) + diagonal_reward

    def compute_outcomes(self, state, action):
        """Return the probability of each (next state, reward)."""
        intended_move, slip, gusts = STEPS[action], self.settings["slip"], self.settings["gusts"]
        directions = STEPS[: min(self.settings["moves"], 8)]
        slip_moves = {
            "sides": [(intended_move[1], -intended_move[0]), (-intended_move[1], intended_move[0])],
            "any": directions,
            "others": [move for move in directions if move != intended_move],
            "stay": [(0, 0)],
        }[self.settings["slip_to"] if intended_move != (0, 0) else "stay"]
        probabilities = Counter()
        for move, move_probability in [(intended_move, 1 - slip)] + [
            (candidate, slip / len(slip_moves)) for candidate in slip_moves
        ]:
            for gust, gust_probability in [(0, 1 - gusts), (1, gusts / 2), (-1, gusts / 2)]:
                if move_probability * gust_probability:
                    probabilities[self.simulate_move(state, move, gust)] += (
                        move_probability * gust_probability
                    )
        return probabilities
