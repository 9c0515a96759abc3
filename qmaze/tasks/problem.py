"""A problem as the user supplied it: a maze, an MDP or a Gymnasium environment."""

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from qmaze.config.schema import Settings
from qmaze.errors import InputError, quote_value, suggest_match
from qmaze.maze.cells import CellKind, Position
from qmaze.maze.model import Maze
from qmaze.maze.readers.start_goal import override_start_goal, parse_position
from qmaze.mdp.cell_effects import OFF_GRID_TERMINAL_KINDS
from qmaze.mdp.gym.labels import ACTION_LABELS, OBSERVATION_LABELS
from qmaze.mdp.model import GOAL, MDP, NONTERMINAL, PIT, WALL
from qmaze.utils.option_names import format_option

if TYPE_CHECKING:
    from qmaze.maze.distribution import MazeDistribution
    from qmaze.mdp.gym.simulator import Simulator

Location = Position | str
"""A cell as (row, col) or "R,C", or the name of a state."""


class GymnasiumInfo(NamedTuple):
    """The properties of a Gymnasium environment that its transition table omits."""

    time_limit: int | None
    first_observation: int
    first_action: int


@dataclass(frozen=True, eq=False)
class Problem:
    name: str
    source: Maze | MDP
    gamma: float | None = None
    """The discount factor that an MDP file specifies."""
    simulator: Simulator | None = None
    """For an environment without a transition table. `source` is then a placeholder MDP."""
    toy_text_class: str | None = None
    """The class name of a Gymnasium toy-text environment, which selects its display labels."""
    gym_info: GymnasiumInfo | None = None
    """For a Gymnasium environment with a transition table."""
    distribution: MazeDistribution | None = None
    """For `random:ROWSxCOLS` or a directory. `source` is then one example of its mazes."""

    def __repr__(self) -> str:
        source = self.source
        if self.distribution:
            return f"<Problem {self.name!r}: a distribution of mazes>"
        if isinstance(source, Maze):
            return f"<Problem {self.name!r}: a {source.rows}x{source.cols} maze>"
        sizes = f"{source.state_count:,} states, {source.action_count:,} actions"
        return f"<Problem {self.name!r}: {sizes}>"

    @property
    def maze(self) -> Maze | None:
        return self.source if isinstance(self.source, Maze) else None

    @property
    def action_labels(self) -> tuple[str, ...]:
        """The action names for display. Empty for a maze, whose actions depend on settings."""
        if isinstance(self.source, Maze):
            return ()
        labels = ACTION_LABELS.get(self.toy_text_class or "", ())
        return labels if len(labels) == self.source.action_count else self.source.action_names

    @property
    def observation_labels(self) -> tuple[str, ...]:
        """The display name of each component of a simulator's observations."""
        count = len(self.simulator.observation_axes) if self.simulator else 0
        labels = OBSERVATION_LABELS.get(self.toy_text_class or "", ())
        return (
            labels
            if count in (0, len(labels))
            else tuple(f"Observation[{i}]" for i in range(count))
        )

    @property
    def settings(self) -> Settings:
        """The settings that the problem's file specifies."""
        if isinstance(self.source, Maze):
            return self.source.settings
        return {} if self.gamma is None else {"gamma": self.gamma}

    def drop_settings(self, names: Set[str]) -> Problem:
        """Return the problem without these settings of its maze file. An MDP keeps its gamma."""
        if not (self.maze and names & self.settings.keys()):
            return self
        remaining_settings = {
            name: value for name, value in self.settings.items() if name not in names
        }
        return replace(self, source=replace(self.maze, settings=remaining_settings))

    @cached_property
    def display_maze(self) -> Maze | None:
        """The grid to draw: the maze itself, or a maze built from an MDP's grid layout."""
        if isinstance(self.source, Maze):
            return self.source
        mdp, layout = self.source, self.source.layout
        if layout is None or (start := layout.get_position(mdp.start)) is None:
            return None
        cell_of_kind = {
            NONTERMINAL: CellKind.FREE,
            GOAL: CellKind.GOAL,
            PIT: CellKind.PIT,
            WALL: CellKind.WALL,
        }
        cells = np.array([cell_of_kind[kind] for kind in sorted(cell_of_kind)], np.uint8)[mdp.kind]
        cells[list(layout.cliff_states)] = CellKind.CLIFF
        return Maze(layout.to_grid(cells, fill=CellKind.WALL), start)

    def reject_distribution(self) -> None:
        if self.distribution:
            raise InputError(
                f"{self.name} is a directory or distribution of mazes, which only algorithm vin "
                "can be trained or evaluated on. Name a single maze."
            )

    def format_state(self, state: int) -> str:
        """Return the display name of `state`."""
        if self.simulator and state == self.simulator.state_count:
            return "end"
        if not isinstance(self.source, Maze):
            return self.source.state_names[state]
        inventory, cell = divmod(state, self.source.cells.size)
        if inventory >= self.source.layer_count:
            return OFF_GRID_TERMINAL_KINDS[
                state - self.source.layer_count * self.source.cells.size
            ].label
        row, col = divmod(cell, self.source.cols)
        return f"{row},{col} held {inventory}" if inventory else f"{row},{col}"

    def iter_positions(self, states: Sequence[int]) -> Iterator[Position]:
        """Yield the cell of each state of a trajectory. An exit action repeats its cell."""
        assert isinstance(self.source, Maze)
        size, cols = self.source.cells.size, self.source.cols
        last_state = states[-2] if states[-1] >= self.source.layer_count * size else states[-1]
        return (divmod(state % size, cols) for state in chain(states[:-1], [last_state]))

    def resolve_state(self, location: Location) -> int:
        """Return the index of the state in which an episode from `location` starts."""
        if isinstance(self.source, Maze):
            return self.source.get_state_index(
                override_start_goal(self.source, self.name, to_position(location)).start
            )
        names = self.source.state_names
        if location not in names:
            hint = suggest_match(str(location), names)
            raise InputError(f"{self.name} has no state {quote_value(location)}. {hint}")
        if not self.source.nonterminal_mask[names.index(location)]:
            raise InputError(
                f"{self.name}: {quote_value(location)} is terminal. Choose a nonterminal start."
            )
        return names.index(location)

    def replace_start_goal(self, start: Location | None, goal: Location | None = None) -> Problem:
        if self.distribution:
            if start is None and goal is None:
                return self
            option = format_option("goal" if start is None else "start")
            raise InputError(f"{self.name} has many mazes, so {option} does not apply.")
        if isinstance(self.source, Maze):
            maze = override_start_goal(
                self.source, self.name, to_position(start), to_position(goal)
            )
            return replace(self, source=maze)
        if goal is not None:
            raise InputError(
                f"{self.name} is not a maze, so {format_option('goal')} does not apply."
            )
        if start is None:
            return self
        if self.simulator:
            raise InputError(
                f"{self.name} chooses its own starts, so {format_option('start')} does not apply."
            )
        mdp = replace(self.source, start=self.resolve_state(start), start_distribution=None)
        return replace(self, source=mdp)


def to_position(location: Location | None) -> Position | None:
    return parse_position(location) if isinstance(location, str) else location
