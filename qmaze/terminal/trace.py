"""The output of `qmaze trace`: each transition, and the arithmetic of its update."""

from collections.abc import Iterator
from typing import Any

from qmaze.agents.registry import get_algorithm_class
from qmaze.agents.update_trace import EntryChange, TableUpdate
from qmaze.training.config import TrainingConfig
from qmaze.training.trace import TraceStep
from qmaze.utils.formatting import escape_control_characters, format_number

# One update can change any number of table entries.
MAX_LISTED_CHANGES = 20


def format_steps(config: TrainingConfig, steps: list[TraceStep]) -> Iterator[str]:
    task, episode = config.task, 0
    for number, step in enumerate(steps, 1):
        if step.episode != episode:
            yield f"Episode {(episode := step.episode)}"
        state, next_state = (format_state(config, state) for state in (step.state, step.next_state))
        action = escape_control_characters(task.mdp.action_names[step.action])
        termination = " (terminal)" if step.terminated else ""
        yield (
            f"{number:>4}. {state} {action} ({step.action_source}): "
            f"reward {format_number(step.reward)}, next {next_state}{termination}"
        )
        if isinstance(step.update, TableUpdate):
            lines = format_table_update(config, step)
        else:
            lines = format_network_update(config, step)
        yield from (f"      {line}" for line in lines)


def format_entry_name(config: TrainingConfig, state: int, action: int) -> str:
    """Return "Q(state, action)", or "H(state, action)" for a table of action preferences."""
    table = "Q" if get_algorithm_class(config.settings).learns_q_values else "H"
    action_name = escape_control_characters(config.task.mdp.action_names[action])
    return f"{table}({format_state(config, state)}, {action_name})"


def format_table_update(config: TrainingConfig, step: TraceStep) -> list[str]:
    changes, planning_count, trace_count = step.update
    lines = [format_entry_change(config, step, change) for change in changes[:MAX_LISTED_CHANGES]]
    if len(changes) > MAX_LISTED_CHANGES:
        lines.append(f"and {len(changes) - MAX_LISTED_CHANGES:,} more")
    lines = lines or ["no entry changes"]
    if planning_count:
        lines[-1] += f", then {planning_count} planning updates"
    if trace_count:
        lines[-1] += f", and along {trace_count} eligibility traces"
    return lines


def format_entry_change(config: TrainingConfig, step: TraceStep, change: EntryChange) -> str:
    state, action, old, new, alpha, target = change
    entry, algorithm = (
        format_entry_name(config, state, action),
        get_algorithm_class(config.settings),
    )
    if alpha is None or target is None:
        return f"{entry} goes from {format_number(old)} to {format_number(new)}"
    target_text = format_number(target)
    if getattr(algorithm, "averages_outcomes", False) and config.task.spec.is_stochastic:
        target_text += " (the mean over stored transitions)"
    elif vars(algorithm).get("has_one_step_target"):  # a subclass may have another target
        target_text = format_td_target(step.reward, config.task.gamma, target)
    increment = f"{format_number(alpha)} * [{target_text} - {format_operand(old)}]"
    return f"{entry} = {format_number(old)} + {increment} = {format_number(new)}"


def format_network_update(config: TrainingConfig, step: TraceStep) -> list[str]:
    prediction, target, squared_error, loss, new_prediction = step.update
    entry, reward = format_entry_name(config, step.state, step.action), step.reward
    td_error = f"{format_number(target)} - {format_operand(prediction)}"
    return [
        f"prediction {entry} = {format_number(prediction)}",
        f"target {format_td_target(reward, config.task.gamma, target)} = {format_number(target)}",
        f"squared error [{td_error}]^2 = {format_number(squared_error)}",
        "no update yet: warming up"
        if loss is None
        else f"after a gradient step on a batch of {config.settings['batch_size']} with loss "
        f"{format_number(loss)}, {entry} = {format_number(new_prediction)}",
    ]


def format_td_target(reward: float, gamma: float, target: float) -> str:
    # Recover the bootstrap value from the target. Rounding removes floating-point error.
    next_value = round((target - reward) / gamma, 12) if gamma else 0.0
    return f"{format_number(reward)} + {format_number(gamma)} * {format_operand(next_value)}"


def format_operand(value: float) -> str:
    return f"({format_number(value)})" if value < 0 else format_number(value)


def format_state(config: TrainingConfig, state: int) -> str:
    label = escape_control_characters(config.task.problem.format_state(state))
    return f"({label})" if config.task.problem.maze else label


def serialize_step(config: TrainingConfig, step: TraceStep) -> dict[str, Any]:
    """Convert `step` to its `--json` form."""
    format_state_label = config.task.problem.format_state
    return {
        "episode": step.episode,
        "state": format_state_label(step.state),
        "action": config.task.mdp.action_names[step.action],
        "choice": step.action_source,
        "reward": step.reward,
        "next_state": format_state_label(step.next_state),
        **serialize_update(config, step),
    }


def serialize_update(config: TrainingConfig, step: TraceStep) -> dict[str, Any]:
    """Convert the update to JSON. Top-level values refer to the step's own state and action."""
    update, task = step.update, config.task
    if not isinstance(update, TableUpdate):
        return dict(update._asdict())
    changes = [
        {
            "state": task.problem.format_state(change.state),
            "action": task.mdp.action_names[change.action],
            "old": change.old_value,
            "new": change.new_value,
            "alpha": change.alpha,
            "target": change.target,
        }
        for change in update.changes
    ]
    pair = task.problem.format_state(step.state), task.mdp.action_names[step.action]
    current_change = next(
        (entry for entry in changes if (entry["state"], entry["action"]) == pair), {}
    )
    return {key: current_change.get(key) for key in ("old", "alpha", "target", "new")} | {
        "changes": changes,
        "planning_updates": update.planning_update_count,
        "traces": update.trace_count,
    }
