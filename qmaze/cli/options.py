"""Options that several commands share. The flags of settings are generated from the schema."""

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from qmaze.agents.registry import BUILTIN_PACKAGES
from qmaze.cli import completion
from qmaze.config.loader import load_overrides
from qmaze.config.schema import (
    SETTING_GROUPS,
    SETTINGS,
    Settings,
    format_setting_value,
    normalize_setting_name,
    select_task_settings,
)
from qmaze.errors import InputError, quote_value
from qmaze.tasks.loader import load_problem
from qmaze.training.overrides import build_class_name_setting
from qmaze.utils.unknown_keys import skip_keys
lazy from qmaze.qtables.loader import QTableLoader

Command = Callable[..., None]


def make_option(
    *names: str,
    metavar: str,
    help: str,
    panel: str | None = None,
    completer: completion.Completer | None = None,
) -> Any:
    return typer.Option(
        *names,
        metavar=metavar,
        help=help,
        rich_help_panel=panel,
        show_default=False,
        autocompletion=completer,
    )


def make_problem_argument(metavar: str, help: str) -> Any:
    return typer.Argument(
        metavar=metavar, help=help, show_default=False, autocompletion=completion.list_sample_mazes
    )


MAZE_INPUT_PANEL = "Reading the problem"
FILE_HELP = "A maze or MDP file, sample:NAME, gym:ID (a Gymnasium environment), or - for stdin."
TRAINING_FILE_HELP = f"{FILE_HELP} For algorithm vin, random:ROWSxCOLS or a directory of mazes."
FileArgument = Annotated[str, make_problem_argument("FILE", FILE_HELP)]
ConfigOption = Annotated[
    str | None,
    make_option(
        "-c",
        "--config",
        metavar="FILE",
        help="A YAML config file, or sample:NAME.",
        completer=completion.list_sample_configs,
    ),
]
StartOption = Annotated[
    str | None, make_option(metavar="R,C", help="The start cell or state.", panel=MAZE_INPUT_PANEL)
]
GoalOption = Annotated[
    str | None, make_option(metavar="R,C", help="The goal cell.", panel=MAZE_INPUT_PANEL)
]
LEGEND_HELP = 'The meaning of each symbol, such as "0=wall,1=free".'
LegendOption = Annotated[
    str | None, make_option(metavar="TEXT", help=LEGEND_HELP, panel=MAZE_INPUT_PANEL)
]
IGNORE_KEYS_HELP = "Skip these unknown keys of a config or problem file."
IgnoreKeysOption = Annotated[
    list[str] | None, make_option(metavar="KEY,...", help=IGNORE_KEYS_HELP, panel=MAZE_INPUT_PANEL)
]
MazeOption = Annotated[
    str | None,
    make_option(
        "--maze",
        metavar="FILE",
        help="The problem to use, in place of the one saved with the table.",
        panel=MAZE_INPUT_PANEL,
        completer=completion.list_sample_mazes,
    ),
]
ACTION_ORDER_HELP = "The action of each column of a raw Q-table, if not up,down,left,right."
ActionOrderOption = Annotated[str | None, make_option(metavar="A,A,...", help=ACTION_ORDER_HELP)]
OUTPUT_HELP = "The output file. By default q.npy; an existing one is renamed."
OutputOption = Annotated[
    str | None, make_option("-o", "--output", metavar="FILE", help=OUTPUT_HELP)
]
ForceOption = Annotated[
    bool, typer.Option("--force", help="Overwrite a file that qmaze did not write.")
]
JsonOption = Annotated[
    bool, typer.Option("--json", help="Print only the result, or the error, as JSON.")
]
QuietOption = Annotated[bool, typer.Option("-q", "--quiet", help="Print only errors.")]

SET_HELP = "Set a setting by name, such as one of a custom algorithm. Repeatable."

SetOption = Annotated[list[str] | None, make_option("--set", metavar="NAME=X", help=SET_HELP)]
KEYWORD_ONLY = inspect.Parameter.KEYWORD_ONLY

# The --help placeholder of a setting, by the prefix of its validator's description.
METAVARS = {"a number": "X", "an integer": "N", "one of": "NAME", "true": "BOOL", "up to": "NxN"}
COMMON_SETTINGS = ("algorithm", "episodes", "alpha", "gamma", "epsilon", "slip", "seed")


def add_setting_options(names: Iterable[str] = SETTINGS) -> Callable[[Command], Command]:
    """Add an option for each setting in `names`. The command receives their values as `flags`."""
    names = list(names)
    common_names = [name for name in COMMON_SETTINGS if name in names and "algorithm" in names]

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run_with_settings(**options: Any) -> None:
            flags = {name: options.pop(f"setting_{name}") for name in names}
            flags = {name: value for name, value in flags.items() if value is not None}
            for entry in options.pop("assignments", None) or ():
                name, equals, value = entry.partition("=")
                if not equals:
                    raise InputError(
                        f"--set {quote_value(entry)} has no value. Write it as bonus=2"
                    )
                if normalize_setting_name(name) in map(normalize_setting_name, flags):
                    raise InputError(f"{normalize_setting_name(name)} is set twice. Keep one.")
                flags[name] = value
            command(flags=flags, **options)

        declared = inspect.signature(command).parameters.values()
        parameters = [parameter for parameter in declared if parameter.name != "flags"]
        # --help lists its panels in the order of their first parameter.
        parameters = [
            *(make_setting_parameter(name, "Common settings") for name in common_names),
            *(parameter.replace(kind=KEYWORD_ONLY) for parameter in parameters),
            *(make_setting_parameter(name) for name in names if name not in common_names),
        ]
        if "algorithm" in names:
            parameters.append(
                inspect.Parameter("assignments", KEYWORD_ONLY, default=None, annotation=SetOption)
            )
        return set_signature(run_with_settings, parameters)

    return decorate


def add_ignore_keys(command: Command) -> Command:
    """Add --ignore-keys to a command. It applies to every file that the command reads."""

    @functools.wraps(command)
    def run_command(ignore_keys: list[str] | None, **options: Any) -> None:
        with skip_keys(ignore_keys):
            command(**options)

    option = inspect.Parameter(
        "ignore_keys", KEYWORD_ONLY, default=None, annotation=IgnoreKeysOption
    )
    return set_signature(run_command, [*inspect.signature(command).parameters.values(), option])


def set_signature(command: Command, parameters: list[inspect.Parameter]) -> Command:
    """Declare `parameters` as those of `command`, which is where Typer reads its options."""
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return command


def make_setting_parameter(name: str, panel: str | None = None) -> inspect.Parameter:
    accepts_class_name = name in BUILTIN_PACKAGES
    validator, help_text, default = (
        build_class_name_setting(name) if accepts_class_name else SETTINGS[name]
    )
    group = next(group for group in SETTING_GROUPS if name in SETTING_GROUPS[group])
    metavar = next(
        (
            metavar
            for prefix, metavar in METAVARS.items()
            if validator.description.startswith(prefix)
        ),
        "VALUE",
    )
    if metavar == "NAME":
        help_text += f" {validator.description[0].upper()}{validator.description[1:]}."
    if default != "auto":
        help_text += f" Default {format_setting_value(default)}."
    option = make_option(
        f"--{name.replace('_', '-')}",
        metavar=metavar,
        help=help_text,
        panel=f"{panel or f'Settings: {group}'} (auto, unless a default is given)",
        completer=completion.make_name_completer(name) if accepts_class_name else None,
    )
    return inspect.Parameter(
        f"setting_{name}", KEYWORD_ONLY, default=None, annotation=Annotated[str | None, option]
    )


def make_table_loader(
    maze: str | None,
    config: str | Path | None,
    flags: Settings,
    maze_options: tuple[str | None, str | None, str | None],
    action_order: str | None,
) -> QTableLoader:
    """Return the loader of a command's tables. `maze_options` is --start, --goal and --legend."""
    start, goal, legend = maze_options
    if legend and not maze:
        raise typer.BadParameter("it applies to the file given with --maze.", param_hint="--legend")
    problem = load_problem(maze, start=start, goal=goal, legend=legend) if maze else None
    overrides = select_task_settings(load_overrides(config, flags))
    return QTableLoader(problem, overrides, config is not None, start, goal, action_order)
