import json
from typing import Annotated

import numpy as np
import typer

from qmaze import limits
from qmaze.cli import options
from qmaze.cli.output import CommandOutput, suppress_broken_pipe
from qmaze.config.schema import SETTINGS, STOPPING_SETTINGS, Settings
from qmaze.tasks.diagnostics import collect_task_warnings
from qmaze.tasks.loader import load_problem
from qmaze.tasks.task import build_task
from qmaze.terminal.q_table import POLICY_TABLE_NOTE, print_q_table
from qmaze.terminal.run_summary import print_settings
from qmaze.terminal.trace import format_steps, serialize_step
from qmaze.terminal.trajectory import print_problem
from qmaze.training import trace as tracing
from qmaze.training.overrides import load_training_overrides

EXAMPLES = """Examples:

qmaze trace sample:three-states --actions a0,a0,a1 --alpha 0.5 --gamma 0.9

qmaze trace sample:diamond -c sample:textbook --steps 20 --seed 1

qmaze trace sample:diamond -c sample:textbook-dqn --actions d,d,r
"""
ACTIONS_HELP = "Take these actions instead of the agent's."
STEPS_HELP = "The number of steps. By default the length of --actions, or 10."
# For a larger table, only the visited rows are printed.
MAX_FULL_TABLE_ROWS = 100


@options.add_setting_options(name for name in SETTINGS if name not in STOPPING_SETTINGS)
def trace(
    flags: Settings,
    file: options.FileArgument,
    config: options.ConfigOption = None,
    actions: Annotated[
        str | None, options.make_option(metavar="A,A,...", help=ACTIONS_HELP)
    ] = None,
    steps: Annotated[
        int | None, typer.Option(min=1, max=limits.MAX_TRACE_STEPS, metavar="N", help=STEPS_HELP)
    ] = None,
    start: options.StartOption = None,
    goal: options.GoalOption = None,
    legend: options.LegendOption = None,
    as_json: options.JsonOption = False,
) -> None:
    """Print the arithmetic of each update, and then the Q-table."""
    console_output, overrides = (
        CommandOutput(as_json=as_json),
        load_training_overrides(config, flags),
    )
    problem = load_problem(file, start=start, goal=goal, legend=legend)
    console_output.print_reader_notes(problem)
    task = build_task(problem, overrides)
    console_output.print_notes(collect_task_warnings(task, overrides))
    scripted_actions = tracing.parse_actions(actions or "", task.mdp.action_names)
    step_count = steps or len(scripted_actions) or 10
    training_config = tracing.resolve_trace_config(task, overrides, step_count)
    traced_steps, agent = tracing.trace_training(training_config, step_count, scripted_actions)
    q = agent.get_table()[: task.mdp.state_count]
    settings = {
        name: value
        for name, value in training_config.settings.items()
        if name not in STOPPING_SETTINGS
    }

    with suppress_broken_pipe():
        if as_json:
            table = np.where(np.isfinite(q), q, None).tolist()  # type: ignore[call-overload]
            records = [serialize_step(training_config, step) for step in traced_steps]
            document = {"input": problem.name, "settings": settings, "steps": records}
            print(json.dumps(document | {"q" if agent.learns_q_values else "policy": table}))
            return
        console = console_output.stdout
        print_problem(console, problem)
        print_settings(console, settings, training_config.auto_settings)
        console.print_message(
            agent.describe_update_rule() or f"see {settings['algorithm']}", label="Rule"
        )
        console.print_lines(["", *format_steps(training_config, traced_steps), ""])
        if not agent.learns_q_values:
            console.print_message(POLICY_TABLE_NOTE)
        visited_states = (
            np.unique([step.state for step in traced_steps])
            if len(q) > MAX_FULL_TABLE_ROWS
            else None
        )
        print_q_table(console, problem, task.mdp, q, visited_states)
