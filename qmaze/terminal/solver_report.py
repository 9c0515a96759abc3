"""The output of `qmaze solve`: the method, its Bellman iterations and the state values."""

import math

from qmaze.errors import format_count
from qmaze.mdp.model import WALL
from qmaze.solvers.solver_result import RANDOM_POLICY, SolverResult
from qmaze.terminal.cell_buffer import CellBuffer, TextImage, find_positions
from qmaze.terminal.console import SafeConsole
from qmaze.training.run import Run
from qmaze.utils.formatting import escape_control_characters, format_number

# The number of first and last iterations that are listed.
HEAD_ITERATION_COUNT, TAIL_ITERATION_COUNT = 5, 2
# Values are printed only up to this many rows, columns or states.
MAX_DISPLAY_SIZE = 24


def print_solver_report(console: SafeConsole, run: Run, result: SolverResult) -> None:
    request, duration = result.request, f"{format_number(run.cost.train_seconds, 2)} s"
    iterations = format_count(result.sweeps, "iteration")
    if result.converged:
        outcome = f"converged after {iterations}" if result.sweeps else "solved"
    elif request.iteration_count is not None:
        outcome = f"stopped after {iterations}"
    else:
        outcome = f"did not converge in {iterations}"
    console.print_message(f"{result.method}; {outcome}, in {duration}", label="Method")
    accuracy = f"{result.bellman_residual:.2g}"
    if math.isfinite(result.error_bound):
        accuracy += f"; value error at most {result.error_bound:.2g}"
    console.print_message(accuracy, label="Bellman residual")
    if (request.method or request.stops_early) and len(result.residuals):
        print_iterations(console, result)
    if request.policy_name or request.stops_early:
        print_state_values(console, run, result)
        console.print_message("Greedy policy for these values:")


def print_iterations(console: SafeConsole, result: SolverResult) -> None:
    count = len(result.residuals)
    indices = [
        index
        for index in range(count)
        if index < HEAD_ITERATION_COUNT or index >= count - TAIL_ITERATION_COUNT
    ]
    columns = [
        [f"{index + 1:,}" for index in indices],
        [format_number(result.residuals[index], 4) for index in indices],
        [f"{result.sweep_seconds[index]:.2g}" for index in indices],
    ]
    console.print_message()
    console.print_table(["Iteration", "Residual", "Seconds"], columns)
    console.print_message()


def print_state_values(console: SafeConsole, run: Run, result: SolverResult) -> None:
    mdp, name = run.task.mdp, result.request.policy_name
    policy_text = (
        "" if name is None else f" of {'the random policy' if name == RANDOM_POLICY else name}"
    )
    start_value = format_number(mdp.compute_start_expectation(result.values))
    console.print_message(
        f"{start_value} at the start", label=f"Values{escape_control_characters(policy_text)}:"
    )
    if mdp.layout and max(mdp.layout.shape) <= MAX_DISPLAY_SIZE:
        values = mdp.layout.to_grid(result.values)
        is_wall = mdp.layout.to_grid(mdp.kind, fill=WALL) == WALL
        texts = {cell: format_number(values[cell], 4) for cell in find_positions(~is_wall)}
        cell_width = max(map(len, texts.values())) + 2
        if cell_width * values.shape[1] <= console.drawing_width:
            buffer = CellBuffer([("", ""), ("#".rjust(cell_width), "")], is_wall)
            for cell, text in texts.items():
                buffer[cell] = text.rjust(cell_width), ""
            TextImage(buffer.render(cell_width)).print_to(console)
    elif mdp.state_count <= MAX_DISPLAY_SIZE:
        pairs = enumerate(result.values.tolist())
        items = [
            f"{run.problem.format_state(state)}: {format_number(value, 4)}"
            for state, value in pairs
        ]
        console.print_list("", map(escape_control_characters, items), ", ")
