"""The entry point of the `qmaze` command. It converts errors to messages and exit codes."""

import gc
import os
import sys
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any, NoReturn, TextIO

lazy import typer

from qmaze.errors import describe_failure
from qmaze.utils.files import discard_output
from qmaze.version import __version__
lazy from qmaze.cli.command import QmazeCommand
lazy from qmaze.cli.options import add_ignore_keys
lazy from qmaze.terminal.console import SafeConsole, configure_stream_encoding

# The commands that read a config or problem file, and so accept --ignore-keys.
READING_COMMANDS = ("train", "evaluate", "path", "solve", "check", "trace", "sweep", "show", "plot")
COMMANDS = (*READING_COMMANDS, "generate", "samples")
EXAMPLES = """Examples:

qmaze train sample:diamond

qmaze path q.npy

qmaze plot

qmaze generate 41x41 | qmaze train -
"""
GC_THRESHOLD = 200_000
CONTEXT_SETTINGS = {"help_option_names": ["-h", "--help"]}


def build_app(command_names: tuple[str, ...] = COMMANDS) -> Any:
    """Return the Typer application with `--version`, shell completion and these commands."""
    app = typer.Typer(
        help="Train Q-learning agents on mazes, and verify that the learned policy is optimal.",
        epilog=EXAMPLES,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        context_settings=CONTEXT_SETTINGS,
    )

    def print_version(is_requested: bool) -> None:
        if is_requested:
            print(f"qmaze {__version__}")
            raise typer.Exit

    version_option = typer.Option(
        "--version", callback=print_version, is_eager=True, help="Print the version and exit."
    )

    @app.callback()
    def parse_global_options(version: Annotated[bool, version_option] = False) -> None:
        pass

    for name in command_names:
        register_command(app, name)
    return app


def register_command(app: Any, name: str) -> None:
    module = import_module(f"qmaze.cli.{name}")
    function = getattr(module, name)
    if name in READING_COMMANDS:
        function = add_ignore_keys(function)
    register = app.command(
        name, cls=QmazeCommand, epilog=module.EXAMPLES, context_settings=CONTEXT_SETTINGS
    )
    register(function)


def run_app(arguments: list[str]) -> None:
    """Run the application. To start quickly, import only the command that `arguments` name."""
    program_name = "qmaze"
    if arguments and arguments[0] in COMMANDS:
        app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
        register_command(app, arguments[0])
        program_name, arguments = f"qmaze {arguments[0]}", arguments[1:]
    else:
        app = build_app(() if arguments == ["--version"] else COMMANDS)
    # Typer expands `*.npy` for Windows shells only in arguments that it reads from sys.argv.
    sys.argv[1:] = expand_bare_csv_flag(arguments)
    # The garbage collector skips frozen objects. Importing Numba allocates many long-lived ones.
    gc.freeze()
    gc.set_threshold(GC_THRESHOLD)
    gc.enable()
    app(prog_name=program_name)


def expand_bare_csv_flag(arguments: list[str]) -> list[str]:
    """Rewrite `--csv` without a file name as `--csv=-`, which is standard output."""
    return [
        "--csv=-"
        if argument == "--csv" and next_argument.startswith("-") and next_argument != "-"
        else argument
        for argument, next_argument in zip(arguments, [*arguments[1:], "--"], strict=False)
    ]


def run_cli(arguments: list[str]) -> NoReturn:
    configure_stream_encoding()
    try:
        try:
            run_app(arguments)
        finally:
            flush_stream(sys.stdout)
    except Exception as error:
        if failure := describe_failure(error):
            report_error_and_exit(failure.message, failure.exit_code)
        raise
    sys.exit(0)


def report_error_and_exit(message: str, exit_code: int) -> NoReturn:
    # If the message cannot be written, the exit code still reports the failure.
    with suppress(OSError):
        try:
            SafeConsole(stderr=True).print_message(message, "red", label="Error:")
        finally:
            flush_stream(sys.stderr)
    sys.exit(exit_code)


def flush_stream(stream: TextIO) -> None:
    try:
        stream.flush()
    except OSError:
        discard_output(stream)
        raise


def replace_closed_streams() -> None:
    """Open the null device for a stream that the shell closed (`>&-`) and Python set to None."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115


def main() -> NoReturn:
    # The matrices are too small to gain from BLAS threads, which would slow down parallel runs.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Garbage collection during imports and at exit would take a tenth of a short run.
    gc.disable()
    replace_closed_streams()
    try:
        run_cli(sys.argv[1:])
    except KeyboardInterrupt:
        sys.exit(130)
    finally:
        gc.freeze()
