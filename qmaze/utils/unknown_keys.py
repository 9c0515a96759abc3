"""Reject unrecognised keys in input files, unless `--ignore-keys` names them.

One list applies to every file of a command, so it is held in a context variable. It never affects a
recognised key: ignoring a config's `start` must not drop the `start` of the maze file.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

from qmaze.errors import InputError, quote_value
from qmaze.utils.option_names import format_option
from qmaze.utils.shell import quote_shell_argument

type KeyNames = str | Iterable[str] | None
"""A list of keys, or one comma-separated string."""

IGNORED_KEYS: ContextVar[tuple[str, ...]] = ContextVar("ignored_keys", default=())


def split_keys(keys: KeyNames) -> tuple[str, ...]:
    """Return the lowercase names without duplicates, in their original order."""
    if not isinstance(keys, Iterable | None):
        raise InputError(f"ignore_keys is {quote_value(keys)}. It takes a list of key names.")
    text = keys if isinstance(keys, str) else ",".join(map(str, keys or ()))
    return tuple(dict.fromkeys(filter(None, map(str.strip, text.lower().split(",")))))


@contextmanager
def skip_keys(keys: KeyNames) -> Iterator[None]:
    """Add `keys` to the ignored keys for the duration of the block."""
    token = IGNORED_KEYS.set(split_keys([*IGNORED_KEYS.get(), *split_keys(keys)]))
    try:
        yield
    finally:
        IGNORED_KEYS.reset(token)


def format_ignored_keys() -> str | None:
    """Return the current value of --ignore-keys, or None if there is none."""
    return ",".join(IGNORED_KEYS.get()) or None


def format_ignore_option(keys: Iterable[str]) -> str:
    """Return the --ignore-keys option that adds `keys` to those already ignored."""
    all_keys = split_keys([*IGNORED_KEYS.get(), *keys])
    return format_option("ignore_keys", quote_shell_argument(",".join(all_keys)))


def is_key_ignored(key: object) -> bool:
    return set(split_keys(str(key))) <= set(IGNORED_KEYS.get())


def refuse_unknown_keys(
    hints: Mapping[str, str],
    source: str,
    lines: Mapping[str, int] | None = None,
    noun: str = "key",
) -> None:
    """Raise one error that lists every key of `hints` that is not ignored.

    `hints` maps each unknown key to a sentence of advice, or to "". `lines` has line numbers.
    """
    for key in hints:
        # YAML parses {gamma: 0,9} as gamma 0 and a key 9. To skip that key would change gamma.
        if noun != "column" and key.isdigit():
            raise InputError(
                f"{source}: unknown {noun} {quote_value(key)}. If it is the end of a number, "
                "write that with a decimal point and no thousands separator; otherwise remove it."
            )
    keys = [key for key in hints if not is_key_ignored(key)]
    if not keys:
        return
    descriptions, printed_hints = [], set()
    for key in keys:
        location = f"{source}, line {lines[key]}" if lines and key in lines else source
        hint = "" if hints[key] in printed_hints else hints[key]
        printed_hints.add(hint)
        descriptions.append(f"{location}: unknown {noun} {quote_value(key)}. {hint}".strip())
    subject = f"this {noun} does" if len(keys) == 1 else f"these {noun}s do"
    ignore_hint = f"If {subject} not affect the result, use {format_ignore_option(keys)}"
    raise InputError(" ".join([*descriptions, ignore_hint]))
