"""Classify a grid's symbols, from the legend and from common conventions."""

import re

from qmaze.errors import InputError, quote_value
from qmaze.maze.readers.grid import NUMBER_PATTERN, SymbolGrid, find_first_true
from qmaze.maze.readers.legend import (
    LEGEND_KINDS,
    format_legend_option,
    format_symbol,
    get_kind_name,
)
from qmaze.utils.option_names import format_option

# Letters are case-insensitive.
BLOCK_CHARACTERS = "█▓▒░■▇▉⬛"
WALL_SYMBOLS = frozenset("#%X*1" + BLOCK_CHARACTERS)
FLOOR_SYMBOLS = frozenset(" .-_O0·□⬜")
HAZARD_SYMBOLS = {"H": "pit", "C": "cliff"}
# Start and goal symbols. The first pair that covers every marker in the grid applies.
START_GOAL_PAIRS = ("SG", "SE", "SF", "AB", "PG", "AG", "S2", "23")
MARKER_SYMBOLS = frozenset("".join(START_GOAL_PAIRS))
KNOWN_SYMBOLS = WALL_SYMBOLS | FLOOR_SYMBOLS | MARKER_SYMBOLS | set(HAZARD_SYMBOLS)
# The placeholder, in a hint, for the cell kind that the user must choose.
KIND_PLACEHOLDER = "KIND"


def format_reward_hint() -> str:
    """Return the hint for unknown numbers, which may be cell rewards or an MDP's reward matrix."""
    return (
        "If this is an MDP's reward matrix, any legend gives a wrong answer: write a CSV of "
        "transitions. If it is a maze of rewards, use "
        f'{format_legend_option({"number": "exit"})} for terminal cells, or "number=free".'
    )


def classify_symbols(
    grid: SymbolGrid, legend: dict[str, str], has_explicit_goal: bool
) -> dict[str, str]:
    """Return the meaning of every symbol in `grid`."""
    explicit_legend = grid.default_legend | legend
    if "0" in legend or "1" in legend:
        is_inverted = legend.get("0") == "wall" or legend.get("1") == "free"
        explicit_legend = ({"0": "wall", "1": "free"} if is_inverted else {}) | explicit_legend
    kinds = {
        symbol: explicit_legend[symbol]
        for symbol in grid.symbol_counts
        if symbol in explicit_legend
    }
    if unused := [format_symbol(symbol) for symbol in legend if symbol not in kinds]:
        grid.notes.append(
            f"{format_option('legend')} names {', '.join(unused)}, which the maze does not hold."
        )

    classifier = _SymbolClassifier(grid, legend, kinds)
    classifier.reject_case_mismatch()
    classifier.reject_bitmasks()
    classifier.reject_blank_lines()
    classifier.reject_unknown_symbols()
    classifier.classify_pacman_symbols(has_explicit_goal)
    classifier.classify_frozen_lake_symbols()
    classifier.classify_terrain()
    classifier.classify_markers()
    classifier.reject_missing_marker("start")
    if not has_explicit_goal:
        classifier.reject_missing_marker("goal")
        classifier.reject_single_wall()
        classifier.warn_multiple_goals()
    classifier.pad_short_rows()
    return kinds


class _SymbolClassifier:
    """Applies one convention per method. Each method extends `kinds` or raises InputError."""

    def __init__(self, grid: SymbolGrid, legend: dict[str, str], kinds: dict[str, str]) -> None:
        self.grid, self.legend, self.kinds = grid, legend, kinds

    def get_unclassified(self, candidates: frozenset[str] | None = None) -> list[str]:
        """Return the unclassified symbols (of `candidates`, if given), most frequent first."""
        counts = self.grid.symbol_counts
        symbols = [symbol for symbol in counts if symbol and symbol not in self.kinds]
        matching = [
            symbol for symbol in symbols if candidates is None or symbol.upper() in candidates
        ]
        return sorted(matching, key=lambda symbol: -counts[symbol])

    def has_kind(self, kind: str) -> bool:
        return kind in map(get_kind_name, self.kinds.values())

    def make_ambiguity_error(self, symbols: list[str], cause: str) -> InputError:
        """Return an error that asks for a legend entry for each of `symbols`."""
        explicit_legend = {
            symbol: kind
            for symbol, kind in self.legend.items()
            if get_kind_name(kind) in LEGEND_KINDS
        }
        option = format_legend_option(
            explicit_legend | dict.fromkeys(symbols[:6], KIND_PLACEHOLDER)
        )
        hint = (
            f"Specify the meaning with {option}, "
            f"where {KIND_PLACEHOLDER} is {', '.join(LEGEND_KINDS[:-1])} or {LEGEND_KINDS[-1]}."
        )
        if any(map(NUMBER_PATTERN.fullmatch, symbols)):
            hint += f" {format_reward_hint()}"
        return self.grid.make_error(self.grid.find_first(symbols[0]), f"{cause}. {hint}")

    def reject_case_mismatch(self) -> None:
        """Reject a legend symbol that occurs only in the opposite case, such as `x=pit` for X."""
        for symbol in self.legend:
            if (
                symbol not in self.grid.symbol_counts
                and (other := symbol.swapcase()) in self.get_unclassified()
            ):
                cause = (
                    f"the legend names {format_symbol(symbol)}, but the maze has only "
                    f"{format_symbol(other)}"
                )
                raise self.make_ambiguity_error([other], cause)

    def reject_missing_marker(self, role: str) -> None:
        """Reject a legend entry for `role` ("start" or "goal") if no cell has that role."""
        for symbol, meaning in self.legend.items():
            if (
                get_kind_name(meaning) == role
                and not self.has_kind(role)
                and role not in self.grid.positions
            ):
                raise InputError(
                    f"{self.grid.name}: the legend makes {format_symbol(symbol)} the {role}, but "
                    "no cell has that symbol. Correct or remove the entry."
                )

    def reject_bitmasks(self) -> None:
        """Reject a grid whose values look like 4-bit wall bitmasks, whose bit order is unknown."""
        bitmasks = [
            symbol
            for symbol in self.get_unclassified()
            if re.fullmatch(r"[4-9A-Fa-f]|1[0-5]", symbol)
        ]
        cell_count = self.grid.codes.size - self.grid.symbol_counts.get("", 0)
        is_frequent = sum(self.grid.symbol_counts[symbol] for symbol in bitmasks) >= max(
            cell_count / 4, 3
        )
        if is_frequent and len(bitmasks) > 1 and any(symbol.isdigit() for symbol in bitmasks):
            raise self.grid.make_error(
                self.grid.find_first(bitmasks[0]),
                f"values such as {bitmasks[0]} look like wall bitmasks, one bit for each side of a "
                "cell, and programs disagree on which bit is which. Save the maze as a +--+ "
                "drawing or a grid of 0 and 1. If each value is a kind of cell, name them all, "
                f"as in {format_legend_option(dict.fromkeys(bitmasks[:2], KIND_PLACEHOLDER))}. "
                f"{format_reward_hint()}",
            )

    def reject_blank_lines(self) -> None:
        if "" in self.grid.symbol_counts and (empty := self.grid.get_mask("")[:, :1]).any():
            raise self.grid.make_error(
                find_first_true(empty),
                "an empty row splits the grid. Remove it, and keep one maze per file.",
            )

    def reject_unknown_symbols(self) -> None:
        known = () if self.grid.default_legend else KNOWN_SYMBOLS
        unknown = [symbol for symbol in self.get_unclassified() if symbol.upper() not in known]
        if not unknown:
            return
        symbol = min(unknown, key=self.grid.find_first)
        if "\N{REPLACEMENT CHARACTER}" in symbol:
            raise self.grid.make_error(
                self.grid.find_first(symbol), "not UTF-8. Save the file as UTF-8."
            )
        cause = f"unknown symbol {quote_value(symbol)}"
        if symbol in "|+" or "─" <= symbol <= "╿":
            cause += ". Walls between cells are read only as +--+ and |, with a + at every corner"
        elif symbol.isalnum() and self.grid.locator and self.grid.find_first(symbol)[0] == 0:
            cause += " (if this line is a title, start it with //)"
        elif self.grid.format_name == "numeric array":
            cause += (
                f". If this is a Q-table, not a maze, use it in path, check or show with "
                f"{format_option('maze')}"
            )
        raise self.make_ambiguity_error(sorted(unknown, key=self.grid.find_first), cause)

    def classify_pacman_symbols(self, has_explicit_goal: bool) -> None:
        """Classify dots as food if P is the start, and walls are % or the floor is not a dot."""
        unclassified = self.get_unclassified()
        if (
            "." not in unclassified
            or not self.get_unclassified(frozenset("P"))
            or "S" in unclassified
        ):
            return
        has_other_floor = (
            len(self.get_unclassified(FLOOR_SYMBOLS)) > 1 or "free" in self.kinds.values()
        )
        ghosts = self.get_unclassified(frozenset("G"))
        if ghosts and "%" in self.grid.symbol_counts:
            cause = "G is a ghost in a Pacman layout, where dots are food, but a goal elsewhere"
            raise self.make_ambiguity_error(ghosts, cause)
        if ghosts or self.has_kind("goal") or not (has_other_floor or "%" in unclassified):
            return
        # A single dot is equivalent to a goal, and an explicit goal replaces all food.
        self.kinds["."] = (
            "goal" if has_explicit_goal or self.grid.symbol_counts["."] == 1 else "food"
        )
        if " " in unclassified and "o" in unclassified:  # a power capsule
            self.kinds["o"] = "free"

    def classify_frozen_lake_symbols(self) -> None:
        """Classify F as free if there is no other floor, unless it is the only possible goal."""
        if self.get_unclassified(FLOOR_SYMBOLS) or "free" in self.kinds.values():
            return
        has_goal = self.get_unclassified(frozenset("G")) or self.has_kind("goal")
        for symbol in self.get_unclassified(frozenset("F")):
            if has_goal or self.grid.symbol_counts[symbol] > 1:
                self.kinds[symbol] = "free"

    def classify_terrain(self) -> None:
        walls, floors = self.get_unclassified(WALL_SYMBOLS), self.get_unclassified(FLOOR_SYMBOLS)
        if len({wall.upper() for wall in walls}) > 1:
            cause = f"both {quote_value(walls[0])} and {quote_value(walls[-1])} look like walls"
            raise self.make_ambiguity_error(walls[-1:], cause)
        # Dots among spaces mark a path. Any other second floor symbol is ambiguous.
        if len({floor.upper() for floor in floors}) > 1 and set(floors) != {" ", "."}:
            cause = (
                f"both {format_symbol(floors[0])} and {format_symbol(floors[-1])} look like floor"
            )
            if floors[-1] == " ":
                cause = "this cell is blank, unlike the rest of the floor"
            raise self.make_ambiguity_error(floors[-1:], cause)
        self.kinds |= dict.fromkeys(walls, "wall") | dict.fromkeys(floors, "free")
        self.kinds |= {
            symbol: HAZARD_SYMBOLS[symbol.upper()]
            for symbol in self.get_unclassified(frozenset(HAZARD_SYMBOLS))
        }

    def classify_markers(self) -> None:
        markers = self.get_unclassified()
        if "3" in markers and self.legend.get("2") == "goal":
            raise self.make_ambiguity_error(["3"], "3 is usually the goal, but here 2 is")

        def find_unmatched(pair: str) -> list[str]:
            return [marker for marker in markers if marker.upper() not in pair]

        pair = min(START_GOAL_PAIRS, key=lambda pair: len(find_unmatched(pair)))
        if unmatched := find_unmatched(pair):
            others = " and ".join(marker for marker in markers if marker not in unmatched)
            raise self.make_ambiguity_error(
                unmatched, f"{quote_value(unmatched[0])} has no clear role beside {others}"
            )
        self.kinds |= {
            marker: "start" if marker.upper() == pair[0] else "goal" for marker in markers
        }

    def reject_single_wall(self) -> None:
        """Reject a grid without a goal that has exactly one X or *, which may be the goal."""
        if self.has_kind("goal") or self.has_kind("food"):
            return
        for symbol, kind in self.kinds.items():
            is_inferred = symbol in ("X", "x", "*") and symbol not in self.legend
            if is_inferred and kind == "wall" and self.grid.symbol_counts[symbol] == 1:
                cause = f"no goal is marked, so the only {symbol} may be the goal or a wall"
                raise self.make_ambiguity_error([symbol], cause)

    def warn_multiple_goals(self) -> None:
        """Add a note if an inferred goal symbol is repeated, because it may be a pickup."""
        for symbol, kind in self.kinds.items():
            count = self.grid.symbol_counts[symbol]
            if kind == "goal" and count > 1 and symbol not in self.legend:
                self.grid.notes.append(
                    f"{count:,} cells hold the goal {format_symbol(symbol)}, and any one of them "
                    "ends the episode. To require visiting all of them, use "
                    f"{format_legend_option({symbol: 'food'})}."
                )

    def pad_short_rows(self) -> None:
        """Pad short rows if spaces are floor, since editors strip them. Otherwise raise."""
        if "" not in self.grid.symbol_counts:
            return
        floors = {symbol for symbol, kind in self.kinds.items() if kind == "free"}
        blank_is_floor = floors == {" "} or (not floors and " " not in self.kinds)
        if blank_is_floor or self.legend.get(" ") == "free":
            self.kinds[""] = "free"
            self.grid.notes.append("Short rows were padded with floor.")
            return
        widths = (~self.grid.get_mask("")).sum(axis=1)
        median_width = int(sorted(widths.tolist())[len(widths) // 2])
        row = int((widths != median_width).argmax())
        raise self.grid.make_error(
            (row, min(median_width, int(widths[row]))),
            f"this row has {widths[row]} cells, but others have {median_width}. "
            "Make every row the same length.",
        )
