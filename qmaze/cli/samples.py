import sys
from typing import Annotated

import typer

from qmaze.cli import completion
from qmaze.cli.output import CommandOutput, suppress_broken_pipe
from qmaze.utils import files

EXAMPLES = """Examples:

qmaze samples

qmaze samples diamond > maze.txt

qmaze samples textbook > course.yaml

qmaze samples cliff --config
"""
NAME_HELP = "Print this sample's file. With no name, list them all."
CONFIG_HELP = "Print the config of that name instead of the maze."


def samples(
    name: Annotated[
        str | None,
        typer.Argument(
            metavar="NAME",
            help=NAME_HELP,
            show_default=False,
            autocompletion=completion.list_sample_names,
        ),
    ] = None,
    config: Annotated[bool, typer.Option("--config", help=CONFIG_HELP)] = False,
) -> None:
    """List the sample mazes and configs, or print one."""
    console = CommandOutput().stdout
    mazes, configs = files.list_samples("mazes"), files.list_samples("configs")
    with suppress_broken_pipe():
        if name is None:
            console.print_list("Mazes", mazes, ", ")
            console.print_list("Configs", configs, ", ")
            console.print_message(
                "Use one as in: qmaze train sample:diamond -c sample:textbook", "dim"
            )
            console.print_message("Print one as in: qmaze samples diamond", "dim")
            return
        name = name.removeprefix(files.SAMPLE_PREFIX)
        directory_name = "configs" if config or name in configs.keys() - mazes.keys() else "mazes"
        sys.stdout.buffer.write(files.read_input_bytes(files.SAMPLE_PREFIX + name, directory_name))
