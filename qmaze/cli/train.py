import sys
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Annotated

import typer

from qmaze.cli import options
from qmaze.cli.output import CommandOutput, suppress_broken_pipe
from qmaze.cli.signals import InterruptHandler, enforce_shutdown_timeout
from qmaze.config.schema import Settings
from qmaze.config.validators import UserCodeReference
from qmaze.errors import InputError
from qmaze.storage.csv_export import compute_episode_stride
from qmaze.storage.run_file import load_run
from qmaze.storage.run_writer import RunWriter, is_qmaze_output
from qmaze.tasks.loader import load_problem
from qmaze.tasks.task import build_task
from qmaze.terminal.console import SafeConsole
from qmaze.terminal.hints import build_training_hint
from qmaze.terminal.progress import ProgressCallback
from qmaze.terminal.run_summary import print_training_summary
from qmaze.training.config_resolver import resolve_config
from qmaze.training.discretization import discretize_task
from qmaze.training.factory import create_trainer
from qmaze.training.overrides import load_training_overrides
from qmaze.training.run import GAVE_UP, Run
from qmaze.training.trainer import NO_PAUSE, Callback, Pause, Trainer
lazy from qmaze.qtables.initial_table import load_initial_table
lazy from qmaze.terminal.live_view import LiveView
lazy from qmaze.terminal.playback import PlaybackController, parse_speed
lazy from qmaze.training.resume import make_not_resumable_error, restore_trainer

EXAMPLES = """Examples:

qmaze train maze.txt

qmaze train sample:small --watch

qmaze train sample:diamond -c sample:textbook --every 100

qmaze train sample:cliff -c sample:cliff --algorithm sarsa -o runs/sarsa.npy

qmaze train gym:Taxi-v4

qmaze train random:11x11 --algorithm vin -o model.npy

qmaze train --resume q.npy --episodes 500
"""
SPEED_HELP = "Live view speed: steps per second, step (one per key press), max or auto."
CHECKPOINT_INTERVAL_SECONDS = 60


@options.add_setting_options()
def train(
    flags: Settings,
    file: Annotated[
        str | None, options.make_problem_argument("FILE", options.TRAINING_FILE_HELP)
    ] = None,
    config: options.ConfigOption = None,
    output: options.OutputOption = None,
    resume: Annotated[
        str | None, options.make_option(metavar="Q", help="Resume this saved run.")
    ] = None,
    initial_table: Annotated[
        str | None,
        options.make_option(metavar="Q", help="Warm start: begin with this Q-table's values."),
    ] = None,
    every: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Print a row for every Nth episode.")
    ] = None,
    watch: Annotated[bool, typer.Option("--watch", help="Show a live view of training.")] = False,
    speed: Annotated[str | None, options.make_option(metavar="X", help=SPEED_HELP)] = None,
    start: options.StartOption = None,
    goal: options.GoalOption = None,
    legend: options.LegendOption = None,
    no_save: Annotated[bool, typer.Option("--no-save", help="Write no file.")] = False,
    verbose: Annotated[bool, typer.Option("-v", "--verbose", help="List every setting.")] = False,
    force: options.ForceOption = False,
    as_json: options.JsonOption = False,
    quiet: options.QuietOption = False,
) -> None:
    """Train an agent, print its episode rewards and its verified path, and save the Q-table."""
    console_output = CommandOutput(as_json=as_json, quiet=quiet)
    overrides = load_training_overrides(config, flags)
    if resume and (start or goal or legend):
        raise InputError(
            "--resume takes the maze from the saved run. Omit --start, --goal and --legend."
        )
    if resume and initial_table:
        raise InputError(
            "--resume continues a run, and --initial-table starts a new one. Keep one."
        )
    if not (resume or file):
        raise InputError("Name a maze to train on, as in: qmaze train sample:diamond")
    playback = make_playback_controller(watch, speed, console_output)
    if no_save and output is not None:
        raise InputError("-o names a file to write, and --no-save writes none. Keep one.")
    if resume and Path(resume).is_file() and not is_qmaze_output(Path(resume)):
        raise make_not_resumable_error(resume)
    writer = None
    if not no_save:
        inputs = file, config
        writer = RunWriter(output or resume, force=force, inputs=inputs, keep_numbered_copy=as_json)
    if resume:
        trainer = restore_trainer(load_run(resume), overrides, resume, file)
    else:
        problem = load_problem(file, start=start, goal=goal, legend=legend)
        console_output.print_reader_notes(problem)
        task = discretize_task(build_task(problem, overrides), overrides)
        table = None if initial_table is None else load_initial_table(initial_table, task)
        trainer = create_trainer(resolve_config(task, overrides, table))
    if playback and not trainer.agent.has_table:
        raise InputError("--watch shows a table, and this agent has none. Omit it.")
    console_output.print_notes(trainer.config.warnings)

    with InterruptHandler() as interrupt_handler:
        run = run_training(trainer, writer, interrupt_handler, console_output.stderr, playback)
        training_config = trainer.config
        del trainer  # free the agent's working memory before saving
        files = writer.save(run) if writer else {}

    with suppress_broken_pipe():
        console_output.print_json_summary(run, files)
        if not console_output.stdout.quiet:
            print_training_summary(
                console_output.stdout, run, training_config, overrides, every, verbose
            )
        if writer:
            console_output.print_saved_files(writer, files)
    if writer and (stride := compute_episode_stride(run)) > 1:
        stride_note = (
            f"{files['episodes']} has every {stride}th episode. {files['table']} has them all."
        )
        console_output.print_notes([stride_note])
    console_output.print_notes(
        [build_training_hint(run, files.get("table"), training_config.auto_settings)]
    )
    raise typer.Exit(interrupt_handler.exit_code or (3 if run.status == GAVE_UP else 0))


def make_playback_controller(
    watch: bool, speed: str | None, console_output: CommandOutput
) -> PlaybackController | None:
    """Return None unless --watch or --speed asks for a live view and a terminal can show it."""
    if not watch and speed is None:
        return None
    playback, console = parse_speed("auto" if speed is None else speed), console_output.stderr
    if console.quiet:
        raise InputError("--quiet would hide what --watch shows. Omit one of them.")
    if not sys.stderr.isatty() or console.is_dumb_terminal:
        console_output.print_notes(["--watch needs a terminal, so there is no live view."])
        return None
    return playback


def run_training(
    trainer: Trainer,
    writer: RunWriter | None,
    interrupt_handler: InterruptHandler,
    console: SafeConsole,
    playback: PlaybackController | None,
) -> Run:
    settings = trainer.config.settings
    runs_user_code = not trainer.environment.is_compilable or any(
        isinstance(value, UserCodeReference) for value in settings.values()
    )
    callbacks: list[Callback] = [CheckpointCallback(writer)] if writer else []
    callbacks += (
        LiveView(trainer, console, playback) if playback else ProgressCallback(console),
        InterruptCallback(interrupt_handler),
    )
    with suppress(KeyboardInterrupt):  # raised by a signal during compilation
        return trainer.run([ShutdownTimeoutCallback(), *callbacks] if runs_user_code else callbacks)
    return trainer.build_run()


class CheckpointCallback(Callback):
    """Saves the run every `CHECKPOINT_INTERVAL_SECONDS`."""

    def __init__(self, writer: RunWriter) -> None:
        self.writer, self.last_save_time = writer, time.monotonic()

    def before_chunk(self, trainer: Trainer) -> Pause:
        if time.monotonic() > self.last_save_time + CHECKPOINT_INTERVAL_SECONDS:
            self.writer.save(trainer.build_run())
            self.last_save_time = time.monotonic()
        return NO_PAUSE


class InterruptCallback(Callback):
    """Stops training after the current chunk of steps once a signal has been received."""

    def __init__(self, interrupt_handler: InterruptHandler) -> None:
        self.interrupt_handler = interrupt_handler

    def after_chunk(self, trainer: Trainer) -> None:
        trainer.is_interrupted |= self.requests_interrupt()

    def requests_interrupt(self) -> bool:
        return bool(self.interrupt_handler.exit_code)


class ShutdownTimeoutCallback(Callback):
    """Exits after a signal if user code never returns."""

    def open(self) -> AbstractContextManager[object]:
        return enforce_shutdown_timeout()
