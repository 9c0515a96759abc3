"""Parse sweep arguments, value ranges and the config file into a `SweepRequest`."""

import glob
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

from qmaze import limits
from qmaze.config.loader import filter_explicit_settings, parse_settings, read_config
from qmaze.config.schema import Settings, SettingsSchema, normalize_setting_name, parse_setting
from qmaze.config.validators import (
    UserCodeReference,
    Validator,
    make_choice_validator,
    make_integer_validator,
)
from qmaze.errors import InputError, quote_value
from qmaze.mdp.readers.format_detection import is_array_pair
from qmaze.training.overrides import build_settings_schema, merge_overrides, resolve_user_code
from qmaze.training.snapshots import SNAPSHOT_METRICS

DEFAULT_SEED_COUNT = 10
RANK_BY = make_choice_validator("optimal", "steps", "updates", "reward")

NUMBER_PATTERN = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:e[-+]?\d+)?"
ENDPOINT_PATTERN = rf"{NUMBER_PATTERN}(?:/{NUMBER_PATTERN})??"  # may be a fraction: 0..1/3/5
# Three dots are rejected, because 0.1...1 would otherwise parse as 0.1 to .1.
RANGE_PATTERN = re.compile(
    rf"({ENDPOINT_PATTERN})\.\.(?!\.)({ENDPOINT_PATTERN})(?:/(\d{{1,9}})(/log)?)?"
)
RANGE_USAGE = "Write FIRST..LAST/COUNT, as in 0.1..1/10, or 0.001..1/4/log for log spacing."


def parse_record(value: Any) -> tuple[str, ...]:
    """Return the sorted metric names in `value`, the argument of the `record` option."""
    names = value if isinstance(value, list | tuple) else str(value).split(",")
    return tuple(sorted(set(map(make_choice_validator(*SNAPSHOT_METRICS).parse, names))))


RECORD = Validator("return, error, or both", parse_record)


class SweepRequest(NamedTuple):
    problem_sources: list[Any]
    """Sources accepted by `load_problem`."""
    overrides: Settings
    vary: dict[str, list[Any]]
    first_seed: int
    seed_count: int
    rank_by: str
    recorded_metrics: tuple[str, ...] = ()
    """The metrics to evaluate on the exact model during each run."""


def build_sweep_request(
    mazes: Iterable[Any],
    config: str | Path | None,
    flags: Mapping[str, Any],
    vary: Mapping[str, Any],
    seeds: Any,
    rank_by: str | None = None,
    record: Any = None,
) -> SweepRequest:
    """Merge the arguments with `config`. A setting in `flags` or `vary` overrides the config's."""
    document = read_config(config) if config else {}
    sweep_options = {
        normalize_setting_name(key): document.pop(key)
        for key in list(document)
        if normalize_setting_name(key) in ("mazes", "seeds", "vary", "rank_by", "record")
    }
    # Only arguments may reference user code. Load it first, because it can declare settings.
    flags = {key: resolve_user_code(key, value) for key, value in flags.items()}
    vary = {
        key: [resolve_user_code(key, item) for item in values]
        for key, values in normalize_vary(vary, "").items()
    }
    vary_in_file = normalize_vary(sweep_options.get("vary") or {}, f"{config}: ")
    varied_items = [
        (key, item) for mapping in (vary, vary_in_file) for key in mapping for item in mapping[key]
    ]
    schema = build_settings_schema([*flags.items(), *document.items(), *varied_items])
    fixed_settings, varied = parse_settings(flags, "", schema), parse_vary(vary, "", schema)
    if conflicts := fixed_settings.keys() & varied.keys():
        raise InputError(f"{min(conflicts)} is both set and varied. Keep one.")
    varied_in_file = parse_vary(vary_in_file, f"{config}: ", schema)
    varied = {
        name: varied_in_file[name] for name in varied_in_file if name not in fixed_settings
    } | varied
    file_settings = parse_settings(document, str(config), schema)
    merged = merge_overrides(file_settings, fixed_settings, varied.get("algorithm", ()))
    overrides = filter_explicit_settings(
        {name: value for name, value in merged.items() if name not in varied}
    )

    problem_sources = [path for maze in mazes for path in expand_glob(maze, Path())]
    if not problem_sources and sweep_options.get("mazes"):
        names = (
            sweep_options["mazes"]
            if isinstance(sweep_options["mazes"], list)
            else [sweep_options["mazes"]]
        )
        if not all(isinstance(name, str) for name in names):
            raise InputError(f"{config}: mazes must be a list of file names, such as [a.txt].")
        problem_sources = [
            path for name in names for path in expand_glob(name, Path(str(config)).parent)
        ]
        for name in problem_sources:
            if re.match(r"gym:[^,]*:", name):  # Gymnasium would import the module before the colon
                raise InputError(
                    f"{config}: {name} would run code, which is not allowed in a config. "
                    "Name it on the command line."
                )
    if not problem_sources:
        raise InputError("Name a maze to sweep, as in: qmaze sweep sample:diamond -o results")

    def parse_option(
        name: str, argument: Any, default: Any, validator: Validator, hint: str
    ) -> Any:
        try:
            return validator.parse(
                sweep_options.get(name, default) if argument is None else argument
            )
        except ValueError as error:
            error_prefix = f"{config}: " if argument is None else ""
            raise InputError(f"{error_prefix}{name}: {error}. It takes {hint}.") from None

    hint = "the number of runs, such as 30; seed sets the first seed"
    seed_count = parse_option(
        "seeds", seeds, DEFAULT_SEED_COUNT, make_integer_validator(1, 10**30), hint
    )
    rank_metric = parse_option("rank_by", rank_by, "optimal", RANK_BY, RANK_BY.description)
    recorded_metrics = parse_option("record", record, (), RECORD, RECORD.description)
    first_seed = overrides.pop("seed", 0)
    return SweepRequest(
        problem_sources, overrides, varied, first_seed, seed_count, rank_metric, recorded_metrics
    )


def normalize_problems(problems: Any) -> list[Any]:
    """Return a list of problems. A list of numeric rows is one maze, and (P, R) is one MDP."""
    if not isinstance(problems, list | tuple | Iterator) or is_array_pair(problems):
        return [problems]
    items = list(problems)
    first = items[0] if items else None
    is_row = isinstance(first, list | tuple) and not any(
        isinstance(cell, list | tuple) for cell in first
    )
    return [items] if is_row and not is_array_pair(first) else items


def normalize_vary(vary: Any, error_prefix: str) -> dict[str, list[Any]]:
    """Convert each comma-separated string, iterable or single value in `vary` to a list."""
    if not isinstance(vary, Mapping):
        raise InputError(
            f"{error_prefix}vary takes a list for each setting, as in alpha: [0.1, 0.5]"
        )
    normalized = {}
    for key, values in vary.items():
        if isinstance(values, str) and not isinstance(values, UserCodeReference):
            normalized[key] = [text.strip() for text in values.split(",") if text.strip()]
        else:
            is_iterable = isinstance(values, Iterable) and not isinstance(values, str)
            normalized[key] = list(values) if is_iterable else [values]
    return normalized


def parse_vary(
    vary: dict[str, list[Any]], error_prefix: str, schema: SettingsSchema
) -> dict[str, list[Any]]:
    parsed: dict[str, list[Any]] = {}
    for key, values in vary.items():
        name = normalize_setting_name(key)
        if name == "seed":
            raise InputError(
                f"{error_prefix}seed cannot be varied. Give the number of seeds instead."
            )
        if name in parsed:
            raise InputError(
                f"{error_prefix}{name} is varied twice. Give all its values in one list."
            )
        parsed_values = [
            value for item in values for value in parse_values(key, item, error_prefix, schema)
        ]
        if not parsed_values:
            raise InputError(
                f"{error_prefix}{quote_value(key)} is varied over no values. Give at least one."
            )
        user_code = {
            (value, value.code) for value in parsed_values if isinstance(value, UserCodeReference)
        }
        if len(user_code) > len(dict(user_code)):
            raise InputError(f"Two values of {name} have the same name. Rename one of them.")
        parsed[name] = list({repr(value): value for value in parsed_values}.values())
    return parsed


def parse_values(key: str, value: Any, error_prefix: str, schema: SettingsSchema) -> list[Any]:
    """Parse `value` for the setting `key`, expanding a range such as `0.1..1/10` or `1..5`."""
    if not (isinstance(value, str) and re.match(r"\s*[-+]?\.?\d.*\.\.", value)):
        return [parse_setting(key, value, error_prefix, schema)]
    error_subject = f"{error_prefix}{key}: {quote_value(value)}"
    if not (match := RANGE_PATTERN.fullmatch(value.replace(" ", "").lower())):
        raise InputError(f"{error_subject} is not a range. {RANGE_USAGE}")
    first, last = (
        parse_setting(key, endpoint, error_prefix, schema) for endpoint in match.group(1, 2)
    )
    if type(first) not in (int, float):
        raise InputError(f"{error_subject} is a range, but {key} is not a number. List its values.")
    is_integer, is_logarithmic = isinstance(first, int) and isinstance(last, int), bool(match[4])
    if not (match[3] or is_integer):
        raise InputError(f"{error_subject} has no value count. {RANGE_USAGE}")
    count = int(match[3] or abs(last - first) + 1)
    if not 2 <= count <= limits.MAX_SWEEP_COMBINATIONS:
        raise InputError(
            f"{error_subject} has {count:,} values. "
            f"A range takes 2 to {limits.MAX_SWEEP_COMBINATIONS:,}."
        )
    if is_logarithmic and not (min(first, last) > 0 or max(first, last) < 0):
        raise InputError(
            f"{error_subject} is log-spaced, so it cannot start at, end at or cross 0."
        )
    interior_values = [
        interpolate_range(first, last, Fraction(index, count - 1), is_logarithmic)
        for index in range(1, count - 1)
    ]
    # Rounding to 12 digits turns 0.30000000000000004 into the same float as a typed 0.3.
    return [
        first,
        *(round(number) if is_integer else float(f"{number:.12g}") for number in interior_values),
        last,
    ]


def interpolate_range(first: float, last: float, fraction: Fraction, is_logarithmic: bool) -> float:
    if is_logarithmic:
        return math.copysign(
            abs(first) ** float(1 - fraction) * abs(last) ** float(fraction), first
        )
    # Rational arithmetic makes -0.1..0.2/4 contain exactly 0.
    return float(Fraction(str(first)) * (1 - fraction) + Fraction(str(last)) * fraction)


def expand_glob(maze: Any, base_directory: Path) -> list[Any]:
    """Return the paths matching `maze` in `base_directory`. Windows shells do not expand globs."""
    if not isinstance(maze, str) or maze == "-" or re.match(r"sample:|gym:|.*\n", maze):
        return [maze]
    path = base_directory / os.path.expanduser(maze)  # noqa: PTH111 (pathlib's raises on a name like ~a.txt)
    if path.exists() or not re.search(r"[*?[]", maze):
        return [maze if path == Path(maze) else str(path)]
    # Unlike Path.glob, glob.glob accepts absolute patterns and skips hidden files.
    matches = glob.glob(os.path.expanduser(maze), root_dir=base_directory, recursive=True)  # noqa: PTH111, PTH207
    if files := sorted(
        str(base_directory / match) for match in matches if (base_directory / match).is_file()
    ):
        # Prefix a file named gym:MODULE:ID, so that it is not interpreted as a module to import.
        return [f"./{file}" if re.match(r"sample:|gym:|-$", file) else file for file in files]
    raise InputError(f"No file matches {path}. Check the pattern and the directory.")
