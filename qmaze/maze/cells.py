"""Cell kinds, their rendering and reward traits, and the cell types that a legend defines."""

from enum import IntEnum
from typing import NamedTuple

Position = tuple[int, int]


class CellKind(IntEnum):
    """The function of a cell. Saved runs store these values, so append new kinds at the end."""

    FREE = 0
    WALL = 1
    GOAL = 2
    PIT = 3
    CLIFF = 4
    FOOD = 5
    COIN = 6
    KEY = 7
    DOOR = 8
    PORTAL = 9

    @property
    def label(self) -> str:
        return self.name.lower()


class CellTraits(NamedTuple):
    symbol: str
    """The default text symbol."""
    style: str
    """The rich style for terminal output."""
    marker: str | list[tuple[int, int]]
    """The matplotlib marker: a name, or a list of vertices."""
    reward_setting: str = ""
    """The setting that holds the default reward. Empty if the step reward applies."""
    is_pickup: bool = False
    """Whether entering the cell sets a bit of the inventory `held`, and makes the cell free."""


# fmt: off
KEY_OUTLINE = [
    (-1, 1), (-2, 4), (-6, 4), (-8, 2), (-8, -2), (-6, -4), (-2, -4), (-1, -1),
    (3, -1), (3, -4), (5, -4), (5, -1), (6, -1), (6, -4), (8, -4), (8, 1), (-1, 1),
]
# fmt: on
CELL_TRAITS = {
    CellKind.FREE: CellTraits("~", "magenta", ""),
    CellKind.WALL: CellTraits("#", "bright_black", ""),
    CellKind.GOAL: CellTraits("G", "bold green", "*", reward_setting="goal_reward"),
    CellKind.PIT: CellTraits("H", "bold red", "X", reward_setting="pit_reward"),
    CellKind.CLIFF: CellTraits("C", "bold red", "D", reward_setting="cliff_reward"),
    CellKind.FOOD: CellTraits("o", "bold green", ".", is_pickup=True),
    CellKind.COIN: CellTraits("$", "bold yellow", "h", is_pickup=True),
    CellKind.KEY: CellTraits("k", "bold", KEY_OUTLINE, is_pickup=True),
    CellKind.DOOR: CellTraits("D", "bold reverse", "s"),
    CellKind.PORTAL: CellTraits("O", "bold magenta", "p"),
}
PICKUP_KINDS = tuple(kind for kind, traits in CELL_TRAITS.items() if traits.is_pickup)


class CellType(NamedTuple):
    """The meaning of one maze symbol."""

    kind: CellKind
    reward: float | None = None
    """Overrides the step reward, or the kind's `reward_setting`."""
    on_leave: bool = False
    """Whether the effect applies to the next action in the cell, instead of on entry."""
    key_name: str = ""
    """The name that a key shares with its doors."""
    portal_target: Position | None = None
    """The destination of a portal."""
    symbol: str = ""

    @property
    def traits(self) -> CellTraits:
        return CELL_TRAITS[self.kind]

    @property
    def display_name(self) -> str:
        """A name such as "wall" or "red door"."""
        return f"{self.key_name} {self.kind.label}".strip()

    @property
    def ascii_symbol(self) -> str:
        """`symbol` if it is one unreserved ASCII character, or else the kind's default."""
        if self == BASE_CELL_TYPES[CellKind.FREE]:
            return "."
        is_printable = (
            len(self.symbol) == 1 and "!" <= self.symbol <= "~" and self.symbol not in "#+"
        )
        return self.symbol if is_printable else self.traits.symbol

    def describe(self) -> str:
        """Return a description such as "wall" or "goal:20"."""
        description = self.display_name
        if self.reward is not None:
            description += f":{self.reward:g}"
        if self.portal_target:
            description += f" to {self.portal_target[0]},{self.portal_target[1]}"
        return f"{description} on leaving" if self.on_leave else description


# The first cell types of every maze. The index of each equals its `CellKind`.
BASE_CELL_TYPES = tuple(CellType(kind) for kind in CellKind if kind <= CellKind.CLIFF)
