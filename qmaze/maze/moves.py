"""The moves on a grid, in the order of a Q-table's columns."""

import re

Move = tuple[int, int]
"""A (row, col) offset."""

MOVES: dict[str, Move] = {
    "up": (-1, 0),
    "down": (1, 0),
    "left": (0, -1),
    "right": (0, 1),
    "up-left": (-1, -1),
    "up-right": (-1, 1),
    "down-left": (1, -1),
    "down-right": (1, 1),
    "stay": (0, 0),
}
STAY = MOVES["stay"]
CARDINAL_MOVES = tuple(MOVES.values())[:4]

# Alternative names, in the order of `MOVES`.
MOVE_ALIASES = (
    "north south west east northwest northeast southwest southeast wait",
    "n s w e nw ne sw se noop",
    "u d l r ul ur dl dr stop",
    "↑ ↓ ← → ↖ ↗ ↙ ↘ none",
)


def parse_move(name: str) -> Move | None:
    """Return the move that the action name `name` denotes, or None."""
    word = re.sub(r"^(move|go)|[-_ ]", "", name.lower())
    for names in (" ".join(MOVES).replace("-", ""), *MOVE_ALIASES):
        if word in names.split():
            return list(MOVES.values())[names.split().index(word)]
    return None
