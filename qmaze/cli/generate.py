import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from qmaze.cli import options
from qmaze.cli.output import CommandOutput, suppress_broken_pipe
from qmaze.errors import InputError, quote_value
from qmaze.jit.rng import generate_seed
from qmaze.maze import generator
from qmaze.storage.output_validation import validate_output_path
from qmaze.utils.atomic import write_atomically

EXAMPLES = """Examples:

qmaze generate 41x41 | qmaze train -

qmaze generate 21x61 --style branches --loops 0.1 --seed 7 -o maze.txt
"""
STYLE_HELP = "corridors (long passages), branches (short passages) or obstacles (scattered walls)."
LOOPS_HELP = "The fraction of inner walls to remove, which adds alternative paths."


def generate(
    size: Annotated[
        str, typer.Argument(metavar="ROWSxCOLS", help="Such as 41x41.", show_default=False)
    ],
    seed: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The same seed gives the same maze.")
    ] = None,
    style: Annotated[str, typer.Option(metavar="NAME", help=STYLE_HELP)] = "corridors",
    loops: Annotated[float, typer.Option(metavar="P", help=LOOPS_HELP)] = 0.0,
    output: Annotated[
        str | None,
        options.make_option("-o", "--output", metavar="FILE", help="By default, standard output."),
    ] = None,
    force: options.ForceOption = False,
    quiet: options.QuietOption = False,
) -> None:
    """Generate a solvable maze."""
    console_output = CommandOutput(quiet=quiet)
    size_match = re.fullmatch(
        r"([0-9]{1,12})\s*[xX,\N{MULTIPLICATION SIGN}]\s*([0-9]{1,12})", size.strip()
    )
    if not size_match:
        raise InputError(
            f"{quote_value(size)} is not a size. Write rows, x, then columns, as in 41x41."
        )
    maze_seed = generate_seed() if seed is None else seed
    maze = generator.generate(
        int(size_match[1]), int(size_match[2]), seed=maze_seed, style=style, loops=loops
    )
    text = generator.format_maze(maze).encode()
    if output and output != "-":
        # Overwriting an identical maze loses nothing, so a script can run twice.
        validate_output_path(output, lambda path: path.read_bytes() == text, force=force)
        write_atomically(Path(output), lambda stream: stream.write(text))
    else:
        with suppress_broken_pipe():
            sys.stdout.buffer.write(text)
    if seed is None:
        console_output.print_notes([f"This maze has --seed {maze_seed}."])
