"""The optimal policy's expected episode return and length: the baseline of a learning curve.

Logged returns are undiscounted, depend on the start distribution and are truncated at
`max_steps`, so V* of the start state is not comparable with them.
"""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qmaze.agents.base import RANDOM_START_MODES
from qmaze.agents.registry import get_builtin_algorithm_or_default
from qmaze.config.schema import TASK_SETTINGS, Settings
from qmaze.errors import InputError
from qmaze.mdp.model import BoolArray, FloatArray
from qmaze.sweeps.grid import compute_fingerprint
from qmaze.sweeps.results import CombinationSummary, Sweep, read_manifest
from qmaze.tasks.diagnostics import check_bounded_values
from qmaze.tasks.loader import load_problem
from qmaze.tasks.task import Task, build_task
from qmaze.training.run import Run
from qmaze.utils.option_names import format_option

# An episode exceeds this multiple of the maximum expected length with probability below 1e-6.
EPISODE_LENGTH_TAIL_FACTOR = 40
# The maximum number of transitions that finite-horizon policy evaluation may process.
MAX_TRANSITION_EVALUATIONS = 200_000_000
# An ID with no module prefix and no options, so that loading it imports no code that it names.
REGISTERED_GYM_ID = re.compile(r"gym:[A-Za-z0-9]+-v\d+")


class OptimalBaseline(NamedTuple):
    """The optimal policy's expected undiscounted return and episode length."""

    episode_return: float
    episode_length: float
    label: str


def compute_optimal_baseline(task: Task, settings: Settings) -> OptimalBaseline | None:
    """Return the baseline under the `starts` and `max_steps` of `settings`.

    Return None if `task` has no optimal policy, or its episodes are too long to evaluate.
    """
    if not task.has_model or check_bounded_values(task):
        return None
    mdp, max_steps = task.mdp, settings.get("max_steps")
    # explore-sweep uses random starts only for exploration; greedy episodes use the fixed start.
    has_uniform_starts = (
        settings.get("starts") in RANDOM_START_MODES
        and get_builtin_algorithm_or_default(settings).samples_starts_uniformly
    )
    if not has_uniform_starts and mdp.has_single_trajectory:
        trajectory = task.solution.trajectory
        is_truncated = trajectory.length > (max_steps or trajectory.length)
        if not (mdp.nonterminal_mask[trajectory.states[-1]] or is_truncated):
            total = mdp.reward[trajectory.states[:-1], trajectory.actions].sum(dtype=float)
            return OptimalBaseline(float(total), trajectory.length, "optimal policy")

    state_mask = mdp.nonterminal_mask if has_uniform_starts else mdp.relevant_mask
    totals = compute_expected_episode_totals(task, max_steps, state_mask)
    if totals is None:
        return None
    if has_uniform_starts:
        means = [float(total[mdp.nonterminal_mask].mean()) for total in totals]
        label = "optimal policy, mean over random starts"
    else:
        means = [mdp.compute_start_expectation(total) for total in totals]
        label = "optimal policy" if mdp.has_single_trajectory else "optimal policy, mean"
    return OptimalBaseline(means[0], means[1], label) if np.isfinite(means).all() else None


def compute_run_baseline(run: Run) -> OptimalBaseline | None:
    """Return the baseline of `run`, from the fixed start if its curve has greedy evaluations."""
    settings = run.settings
    if run.greedy and settings["starts"] in RANDOM_START_MODES:
        is_continuing = run.task.spec.max_terminal_reward is None
        max_steps = settings["max_steps"] if is_continuing else None
        settings = {"starts": "fixed", "max_steps": max_steps}
    return compute_optimal_baseline(run.task, settings)


def compute_optimal_return(name: str, task: Task | None, settings: Settings) -> float:
    """Return the optimal policy's expected undiscounted episode return, the baseline of regret."""
    if task is None:
        cause = "its problem file has moved or changed, or cannot be reloaded"
    elif not task.has_model:
        cause = "the environment has no model"
    elif task.spec.stage_count > 1:
        cause = "the maze changes during training"
    elif baseline := compute_optimal_baseline(task, settings):
        return baseline.episode_return
    else:
        cause = "the values are unbounded, or the episodes are too long to evaluate exactly"
    raise InputError(
        f"Regret requires the optimal episode return, which is unknown for {name}: {cause}. "
        f"Try {format_option('y', 'cumulative-reward')}."
    )


def load_sweep_task(sweep: Sweep, summary: CombinationSummary) -> Task | None:
    """Reload the task of `summary`. Return None if its problem is missing or has changed.

    A sweep stores only the name and fingerprint of each problem.
    """
    name = summary.maze
    fingerprint = read_manifest(sweep.folder)["fingerprints"][sweep.mazes.index(name)]
    try:
        if REGISTERED_GYM_ID.fullmatch(name):
            problem = load_problem(name)
        elif name.startswith("sample:") or Path(name).is_file():
            problem = load_problem(Path(name))  # as a string, gym:MODULE:ID would run code
        else:
            return None
        problem = problem.drop_settings(set(TASK_SETTINGS))  # the summary has the resolved ones
        if compute_fingerprint(problem) == fingerprint:
            return build_task(problem, summary.settings)
    except InputError, OSError:
        pass
    return None


def compute_expected_episode_totals(
    task: Task, max_steps: int | None, state_mask: BoolArray
) -> FloatArray | None:
    """Return the optimal policy's expected return and episode length, with shape (2, states).

    Only the states in `state_mask` are guaranteed to converge. Return None if episodes are
    truncated at `max_steps` and evaluating that horizon is too expensive.
    """
    mdp, evaluation = task.mdp, task.solution.evaluation
    next_states = evaluation.next_states
    if max_steps is None or max_steps * max(next_states.size, 2000) > MAX_TRANSITION_EVALUATIONS:
        totals = np.stack([evaluation.undiscounted_values, evaluation.expected_steps])
        if max_steps is None:
            return totals
        tail_length = EPISODE_LENGTH_TAIL_FACTOR * totals[1, mdp.relevant_mask].max()
        return totals if tail_length < max_steps else None

    # Finite-horizon evaluation. Unlike `evaluation`, it covers states that are unreachable.
    probabilities = evaluation.select_policy_entries(mdp.probability)
    rewards = (probabilities * evaluation.select_policy_entries(mdp.reward)).sum(axis=1)
    increments = np.stack([rewards * mdp.nonterminal_mask, mdp.nonterminal_mask])
    totals = np.zeros_like(increments)
    for _ in range(max_steps):
        previous = totals
        successors = totals.take(next_states, axis=1)
        totals = increments + np.einsum("tso,so->ts", successors, probabilities)
        if abs(totals[1] - previous[1]).max(where=state_mask, initial=0) < 1e-12:
            break  # every episode has terminated
    return totals
