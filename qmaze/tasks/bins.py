"""Discretise the continuous observations of a problem into bins."""

from dataclasses import replace

from qmaze import limits
from qmaze.config.schema import format_setting_value
from qmaze.errors import InputError
from qmaze.tasks.problem import Problem
lazy from qmaze.mdp.gym.discretizer import Bins
lazy from qmaze.mdp.gym.vectorizer import describe_components


def apply_bins(problem: Problem, bins: tuple[Bins, ...]) -> Problem:
    assert problem.simulator
    axes = tuple(range(component.bin_count) for component in bins)
    simulator = replace(problem.simulator, observation_axes=axes, bins=bins)
    if not simulator.is_within_limits():
        raise InputError(
            f"bins {format_setting_value(list(map(len, axes)))} is too many for a table. The "
            f"limits are {limits.MAX_OBSERVATIONS:,} states and {limits.MAX_OUTCOMES:,} entries. "
            "Use fewer bins, or omit bins for function approximation."
        )
    return replace(problem, source=simulator.build_placeholder_mdp(), simulator=simulator)


def copy_bins(saved: Problem, problem: Problem) -> Problem:
    """Return `problem` with the bins of `saved`, if it has some and they fit its observations."""
    bins, simulator = saved.simulator and saved.simulator.bins, problem.simulator
    if not (bins and simulator) or simulator.is_enumerable or simulator.environment is None:
        return problem
    components = describe_components(simulator.environment.observation_space, problem.name)
    return apply_bins(problem, bins) if components.shape[1] == len(bins) else problem
