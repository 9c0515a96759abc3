"""Hints for a training run that was interrupted or did not reach an optimal policy."""

from collections.abc import Collection
from contextlib import suppress

from qmaze import limits
from qmaze.agents.registry import get_builtin_algorithm_or_default
from qmaze.config.schema import STOPPING_SETTINGS, TASK_SETTINGS, USER_CODE_SETTINGS
from qmaze.config.validators import UserCodeReference
from qmaze.errors import InputError
from qmaze.mdp.model import GOAL
from qmaze.tasks.diagnostics import check_bounded_values
from qmaze.training.checkpoint import UNSERIALIZABLE_KEY
from qmaze.training.config_resolver import resolve_settings
from qmaze.training.run import GAVE_UP, INTERRUPTED, Run
from qmaze.utils.shell import quote_shell_argument


def build_training_hint(
    run: Run, saved_path: str | None, auto_settings: Collection[str] = ()
) -> str | None:
    """Return the likely cause and the next command to try, or None if `run` needs no hint."""
    resume_command = format_resume_command(run, saved_path)
    if run.status == INTERRUPTED:
        return f"Interrupted. To resume: {resume_command}" if resume_command else "Interrupted."
    if run.problem.distribution and saved_path:
        return f"To solve any maze: qmaze path {quote_shell_argument(saved_path)} --maze FILE"
    if run.status != GAVE_UP and (
        not run.task.has_model or run.optimal or check_bounded_values(run.task)
    ):
        return None
    if (
        run.status != GAVE_UP
        and get_builtin_algorithm_or_default(run.settings).has_persistent_exploration(run.settings)
        and run.moves
    ):
        return None  # a warning before training has explained the suboptimal path

    if is_table_unchanged(run):
        return (
            f"{run.settings['algorithm']} never changed the table. A rule must assign to "
            "agent.q[state, action]; what it returns is not used."
        )

    sentences = []
    if run.status == GAVE_UP and (target_return := run.settings.get("target_return")) is not None:
        sentences.append(
            f"Training ended before an evaluation reached target_return {target_return:g}, with a "
            "margin for sampling error."
        )
    elif run.status == GAVE_UP:
        sentences.append(
            f"step_budget was exhausted before until: {run.settings['until']} was met."
        )
    never_reached_goal = run.task.has_model and run.log and GOAL not in run.log.outcome_code
    if never_reached_goal and run.verdict.optimal_moves is not None:
        sentences.append("No episode reached the goal, so its reward was never observed.")
    if overridden_names := [
        name for name in find_non_default_settings(run) if name not in auto_settings
    ]:
        sentences.append(f"Try leaving {', '.join(overridden_names)} on auto.")
    if resume_command:
        sentences.append(f"To train for longer: {resume_command}")
    elif run.cost.episodes >= limits.MAX_EPISODES:
        sentences.append(f"A run can have no more than {limits.MAX_EPISODES:,} episodes.")
    else:
        sentences.append("A longer run may do better.")
    return " ".join(sentences)


def is_table_unchanged(run: Run) -> bool:
    """Return whether a user's algorithm received rewards but left the table at `q_init`."""
    if not (
        isinstance(run.settings["algorithm"], UserCodeReference)
        and run.log
        and run.log.reward.any()
    ):
        return False
    return bool((run.q == run.task.spec.create_q_table(run.settings["q_init"])).all())


def find_non_default_settings(run: Run) -> list[str]:
    """Return the settings that differ from `auto` for the run's algorithm and length."""
    excluded_names = ("algorithm", "seed", "eval_episodes", *STOPPING_SETTINGS, *TASK_SETTINGS)
    settings = run.settings
    if run.q is None:
        return []
    with suppress(InputError):
        defaults = resolve_settings(
            {name: settings[name] for name in excluded_names if name in settings}, run.task.spec
        )
        return [
            name
            for name in settings
            if name not in excluded_names and settings[name] != defaults.get(name)
        ]
    return []


def format_resume_command(run: Run, saved_path: str | None) -> str | None:
    """Return the shell command that resumes `run`, or None if it cannot be resumed."""
    remaining_episodes = limits.MAX_EPISODES - run.cost.episodes
    if saved_path is None or remaining_episodes < 1 or UNSERIALIZABLE_KEY in run.checkpoint:
        return None
    arguments = ["qmaze", "train", "--resume", saved_path]
    if run.problem.simulator:
        arguments.insert(2, run.problem.name)  # a saved run does not store the environment
    for name in USER_CODE_SETTINGS:
        # Loading a run never executes user code, so the command must name that code again.
        if isinstance(run.settings.get(name), UserCodeReference):
            arguments += [f"--{name}", run.settings[name]]
    if run.status != INTERRUPTED and (run.settings["episodes"] or 0) > remaining_episodes:
        arguments += [
            "--episodes",
            str(remaining_episodes),
        ]  # the default would exceed MAX_EPISODES
    return " ".join(map(quote_shell_argument, arguments))
