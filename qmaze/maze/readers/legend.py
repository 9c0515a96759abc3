"""Parse and format a legend: `0=wall,1=free`, `5=free:-100` or `number=exit`."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from qmaze.config.validators import REWARD
from qmaze.errors import InputError, quote_value, suggest_match
from qmaze.maze.cells import CellKind, CellType
from qmaze.maze.readers.grid import NUMBER_PATTERN, normalize_symbol
from qmaze.utils.option_names import format_option
from qmaze.utils.shell import quote_shell_argument

LEGEND_KINDS = ("wall", "free", "start", "goal", "pit", "cliff", "food")
NUMBER_WILDCARD = "number"
NUMBER_KINDS = ("exit", "free")

Legend = dict[str, str]
"""The meaning of each symbol, as KIND or KIND:REWARD."""


def parse_legend(text: str | None, location: str = "") -> Legend:
    """Parse `text`. A comma or an equals sign can also be a symbol."""
    location = location or format_option("legend")
    legend: Legend = {}
    remaining = (text or "").strip()
    while remaining:
        entry = re.match(r"(.[^=,]*)=\s*(\w+(?:\s*:\s*[^\s,;]+)?)(?:[\s,;](?!=))*", remaining)
        if not entry:
            raise InputError(
                f'{location}: cannot read {quote_value(remaining)}. Write it as "0=wall,1=free".'
            )
        symbol = parse_symbol(entry[1])
        meaning = parse_meaning(symbol, entry[2], location)
        if legend.setdefault(symbol, meaning) != meaning:
            raise InputError(f"{location} gives {quote_value(symbol)} two meanings. Keep one.")
        remaining = remaining[entry.end() :]
    return legend


def format_legend(legend: str | Mapping[Any, str] | None) -> str | None:
    """Convert a dict `legend`, such as {"x": "pit"}, to the syntax of `--legend`."""
    if legend is None or isinstance(legend, str):
        return legend
    if not isinstance(legend, Mapping):
        raise InputError(f'legend is {quote_value(legend)}. It takes "x=pit" or {{"x": "pit"}}.')
    entries = []
    for key, value in legend.items():
        symbol = parse_symbol(key)
        meaning = parse_meaning(symbol, str(value), f"legend {quote_value(key)}")
        entries.append(f"{format_symbol(symbol)}={meaning}")
    return ",".join(entries)


def parse_symbol(raw_value: object) -> str:
    symbol = normalize_symbol(raw_value)
    return {"space": " ", NUMBER_WILDCARD: NUMBER_WILDCARD}.get(symbol.lower(), symbol)


def parse_meaning(symbol: str, raw_value: str, location: str) -> str:
    """Validate `raw_value`, and return it as KIND or KIND:REWARD."""
    kind, colon, reward = (part.strip() for part in raw_value.lower().partition(":"))
    if symbol == NUMBER_WILDCARD:
        if kind not in NUMBER_KINDS or colon:
            raise InputError(f"{location}: numbers are their own rewards. Write exit or free.")
        return kind
    if kind not in LEGEND_KINDS:
        raise InputError(
            f"{location}: {quote_value(kind)} is not a kind of cell. "
            f'{suggest_match(kind, LEGEND_KINDS)} The symbol comes first, as in "0=wall".'
        )
    if colon and kind == "wall":
        raise InputError(
            f"{location}: a wall is never entered, so it has no reward. Set bump_reward."
        )
    return f"{kind}:{format_reward(parse_reward(reward, location))}" if colon else kind


def parse_reward(raw_value: object, location: str) -> float:
    try:
        return float(REWARD.parse(raw_value))
    except ValueError as error:
        raise InputError(f"{location}: {error}. A reward is {REWARD.description}.") from None


def format_reward(reward: float) -> str:
    return repr(reward).removesuffix(".0")


def expand_number_wildcard(legend: Legend, symbols: Iterable[str], location: str) -> Legend:
    """Return `legend` with `number=...` expanded to each nonzero number in `symbols`."""
    expanded = {symbol: meaning for symbol, meaning in legend.items() if symbol != NUMBER_WILDCARD}
    if NUMBER_WILDCARD not in legend:
        return expanded
    for symbol in symbols:
        if NUMBER_PATTERN.fullmatch(symbol) and (reward := parse_reward(symbol, location)):
            kind = "free" if legend[NUMBER_WILDCARD] == "free" else "goal" if reward > 0 else "pit"
            expanded.setdefault(symbol, f"{kind}:{format_reward(reward)}")
    return expanded


def get_kind_name(meaning: str) -> str:
    """Return the KIND part of `meaning`, which is KIND or KIND:REWARD."""
    return re.split("[: ]", meaning)[0]


def parse_cell_type(meaning: str) -> CellType:
    """Return the cell type of `meaning`. The start is a free cell."""
    kind, _, reward = meaning.partition(":")
    cell_kind = CellKind.FREE if kind == "start" else CellKind[kind.upper()]
    return CellType(cell_kind, float(reward) if reward else None)


def format_symbol(symbol: str) -> str:
    """Return `symbol` in the syntax of `--legend`."""
    if symbol == " ":
        return "space"
    return symbol if symbol.isprintable() and len(symbol) < 20 else quote_value(symbol)


def format_legend_option(legend: Legend) -> str:
    entries = ",".join(f"{format_symbol(symbol)}={kind}" for symbol, kind in legend.items())
    return format_option("legend", quote_shell_argument(entries))
