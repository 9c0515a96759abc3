"""Apply the setting `bins`: discretise continuous observations for a tabular agent."""

from dataclasses import replace

from qmaze.config.schema import Settings, drop_auto_settings
from qmaze.errors import InputError
from qmaze.tasks.bins import apply_bins
from qmaze.tasks.task import Task
from qmaze.training.config import uses_vector_agent
lazy from qmaze.agents.vector.defaults import sample_inputs
lazy from qmaze.envs.gymnasium_adapter import get_env_time_limit
lazy from qmaze.mdp.gym.discretizer import Bins


def supports_bins(task: Task) -> bool:
    simulator = task.problem.simulator
    return simulator is not None and bool(simulator.bins or not simulator.is_enumerable)


def discretize_task(task: Task, overrides: Settings) -> Task:
    """Return `task` with the `bins` of `overrides`, if they are set for a tabular agent."""
    overrides, name = drop_auto_settings(overrides), task.problem.name
    if "bins" not in overrides or uses_vector_agent(task, overrides):
        return task
    if not (supports_bins(task) and (simulator := task.problem.simulator)):
        raise InputError(f"bins is for continuous observations, and {name} has discrete states.")
    counts = overrides["bins"]
    settings = {"algorithm": "q-learning", "max_steps": get_env_time_limit(simulator.environment)}
    components = sample_inputs(name, simulator, settings).components.T.tolist()
    if len(counts) not in (1, len(components)):
        raise InputError(
            f"bins has {len(counts)} counts, but an observation of {name} has {len(components)} "
            "dimensions. Set one count, or one per dimension."
        )
    bins = []
    for index, (low, high, is_categorical) in enumerate(components):
        count = counts[index % len(counts)]
        if is_categorical:
            low, high, count = low - 0.5, high + 0.5, min(count, int(high - low) + 1)
        bins.append(Bins(low, high if high > low else low + max(1, abs(low)), count))
    if [axis.bin_count for axis in bins] == [axis.bin_count for axis in simulator.bins]:
        return task  # a resumed run keeps its bounds
    return replace(task, problem=apply_bins(task.problem, tuple(bins)))
