"""Measure a table against the exact solution at points during a run, without affecting it."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from qmaze.errors import InputError
from qmaze.evaluation import optimality
from qmaze.training.checkpoint import INITIAL_TABLE_KEY
from qmaze.training.config_resolver import resolve_config
from qmaze.training.episode_loop import STATUS_RUNNING
from qmaze.training.factory import create_trainer
from qmaze.training.run import Run
from qmaze.training.trainer import Pause, Trainer

DEFAULT_POINT_COUNT = 100


def get_greedy_value(run: Run) -> float:
    """Return V(start) of the greedy policy: its exact expected discounted return."""
    return run.verdict.value


def compute_mean_q_error(run: Run) -> float:
    """Return the mean, over reachable states, of max |Q - Q*|."""
    run.require_q_values("The distance from Q*")
    task = run.task
    return float(optimality.compute_q_errors(task.solution, run.q)[task.mdp.reachable_mask].mean())


SNAPSHOT_METRICS: dict[str, Callable[[Run], float]] = {
    "return": get_greedy_value,
    "error": compute_mean_q_error,
}


def compute_snapshot_counts(total: int, max_points: int = DEFAULT_POINT_COUNT) -> np.ndarray:
    """Return at most `max_points` evenly spaced counts, ending with `total`."""
    point_count = min(total, max_points)
    return np.arange(1, point_count + 1) * total // max(point_count, 1)


def iter_snapshots(trainer: Trainer, unit: str, counts: Iterable[int]) -> Iterator[Run]:
    """Yield the run after each count of "episodes" or "steps". Each yield invalidates the last."""
    for count in counts:
        pause = Pause(**{unit: int(count)})
        run = trainer.run(pause=pause)
        # A run that was resumed may have continued after it first met its criterion.
        while not trainer.has_reached(pause):
            totals = trainer.episode_count, trainer.step_count
            trainer.state.status = STATUS_RUNNING
            run = trainer.run(pause=pause)
            if (trainer.episode_count, trainer.step_count) == totals:
                break
        yield run


def replay_training(run: Run, name: str, unit: str, counts: Iterable[int]) -> Iterator[Run]:
    """Retrain the saved `run` from its seed, and yield snapshots as `iter_snapshots` does."""
    if run.problem.distribution:
        raise InputError(f"{name} is a model for any maze, and has no table to replay.")
    config = resolve_config(run.task, run.settings, run.checkpoint.get(INITIAL_TABLE_KEY))
    trainer = create_trainer(config, records_greedy_curve=False)
    yield from iter_snapshots(trainer, unit, counts)
    (final_run,) = iter_snapshots(trainer, "steps", [run.cost.steps])
    if not np.array_equal(final_run.q, run.q):
        raise InputError(
            f"Retraining from the seed of {name} gives a different Q-table, so a replay would "
            "not show that run. It may be from another machine or version: train it again."
        )
