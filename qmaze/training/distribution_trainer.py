"""Configure and assemble a `Trainer` for a distribution of mazes."""

import math
from dataclasses import replace
from typing import cast

import numpy as np

from qmaze.agents.algorithms.vin import ValueIterationNetwork
from qmaze.config.schema import SETTINGS, TASK_SETTINGS, Settings, drop_auto_settings
from qmaze.envs.base import NO_LIMIT
from qmaze.envs.maze_distribution import MazeDistributionEnv
from qmaze.errors import InputError
from qmaze.evaluation import generalization
from qmaze.jit.rng import generate_seed
from qmaze.maze.cells import CellType
from qmaze.maze.distribution import MazeSet
from qmaze.maze.local_rules import UnseenCellTypeError
from qmaze.maze.model import Maze
from qmaze.tasks.discount import list_higher_gammas
from qmaze.tasks.maze_settings import resolve_maze_settings
from qmaze.tasks.task import Task
from qmaze.training.config import TrainingConfig
from qmaze.training.episode_loop import TrainingState, allocate_log, run_episodes
from qmaze.training.run import INTERRUPTED, HeldOutResult, Run
from qmaze.training.runner import LoopRunner
from qmaze.training.stopping import StoppingRule
from qmaze.training.trainer import Callback, Trainer

DEFAULT_SETTINGS = {"episodes": 1500, "eval_episodes": 100}
FIXED_SETTINGS = {"algorithm": "vin", "until": None, "steps": None, "starts": "fixed"}
# The cost of an episode grows with the cell count, whereas a trained model applies to any size.
MAX_TRAINING_SIDE, SLOW_TRAINING_SIDE = 128, 32
# The discount factor of training, if no reward depends on it.
CONSTANT_REWARD_GAMMA = 0.999


def resolve_distribution_config(task: Task, overrides: Settings) -> TrainingConfig:
    """Return the validated config of a run on the distribution of `task`."""
    name, distribution = task.problem.name, task.problem.distribution
    assert distribution
    overrides = drop_auto_settings(overrides)
    if (algorithm := overrides.get("algorithm", "vin")) != "vin":
        raise InputError(
            f"{name} is a distribution of mazes, and {algorithm} learns a single maze. Use "
            "algorithm vin, or name one maze file."
        )
    settings = FIXED_SETTINGS | DEFAULT_SETTINGS | ValueIterationNetwork.settings
    settings |= {"max_steps": distribution.max_cell_count, "seed": generate_seed()}
    supported = [key for key in settings if key not in FIXED_SETTINGS]
    if unsupported := [
        key
        for key, value in overrides.items()
        if key not in (*supported, *TASK_SETTINGS) and value != FIXED_SETTINGS.get(key)
    ]:
        raise InputError(
            f"vin does not use {', '.join(unsupported)}. It takes {', '.join(supported)}, gamma, "
            "and the rewards and dynamics of a maze."
        )
    for key in ("episodes", "max_steps"):
        if overrides.get(key, 1) is None:
            raise InputError(f"vin needs a number for {key}. Set one, or leave it on auto.")
    auto_settings = frozenset(settings.keys() - overrides.keys())
    settings |= {key: overrides[key] for key in supported if key in overrides} | task.settings
    settings = {key: settings[key] for key in SETTINGS if key in settings}
    reason = "the problem is a distribution of mazes" if "algorithm" in auto_settings else ""
    return TrainingConfig(task, settings, auto_settings, reason, validate_training_mazes(task))


def validate_training_mazes(task: Task) -> tuple[str, ...]:
    """Raise InputError if the distribution of `task` cannot be trained on. Return warnings."""
    name, distribution = task.problem.name, task.problem.distribution
    assert distribution
    hint = "A model that is trained on small mazes, such as 11x11, applies to any size."
    if (cell_count := distribution.max_cell_count) > MAX_TRAINING_SIDE**2:
        raise InputError(
            f"{name} has mazes of {cell_count:,} cells, and the limit for training is "
            f"{MAX_TRAINING_SIDE}x{MAX_TRAINING_SIDE}. {hint}"
        )
    if isinstance(distribution, MazeSet) and not distribution.training_mazes:
        raise InputError(
            f"{name} has only one layout. Training on a directory needs at least two, because "
            "one is held out. Add mazes, or name the maze file."
        )
    # An unsolvable held-out maze would otherwise raise after training.
    held_out_task = generalization.select_held_out_task(task)
    list(generalization.iter_test_tasks(held_out_task, distribution.count_test_mazes(1), 0))
    is_slow = cell_count > SLOW_TRAINING_SIDE**2
    return (f"Training on mazes of {cell_count:,} cells is slow. {hint}",) if is_slow else ()


def select_training_variants(
    cell_types: tuple[CellType, ...], settings: Settings
) -> list[Settings]:
    """Return the resolved task settings of each discount factor that training episodes use.

    The default `pit_reward` is constant at short horizons, 1 / (1 - gamma), and linear in longer
    ones. The gammas cover both ranges, so that the agent can extrapolate `pit_reward`.
    """
    maze = Maze(np.arange(len(cell_types), dtype=np.uint8)[None], (0, 0), cell_types=cell_types)
    if settings.get("gamma", 1) < 1:
        return [resolve_maze_settings(maze, settings)]
    gammas = list_higher_gammas(0)
    variants = [resolve_maze_settings(maze, settings | {"gamma": gamma}) for gamma in gammas]
    horizons = 1 / (1 - np.array(gammas))
    slopes = np.diff([variant["pit_reward"] for variant in variants]) / np.diff(horizons)
    if not slopes.any():
        return [variants[gammas.index(CONSTANT_REWARD_GAMMA)]]
    is_linear = [math.isclose(slope, slopes[-1], rel_tol=1e-6) for slope in slopes]
    return variants[: is_linear.index(True) + 2]


class DistributionRunner(LoopRunner):
    """Runs one whole episode per chunk, so that a checkpoint never needs the current maze."""

    def __init__(
        self, config: TrainingConfig, environment: MazeDistributionEnv, agent: ValueIterationNetwork
    ) -> None:
        state = TrainingState(allocate_log(DEFAULT_SETTINGS["episodes"] + 1, agent.has_loss))
        super().__init__(config, environment, agent, state, None)
        self.loop = self.run_episode

    def prepare_restore(self, checkpoint: dict[str, np.ndarray]) -> None:
        agent = cast("ValueIterationNetwork", self.agent)
        agent.allocate_transitions(checkpoint.get("transitions", np.zeros(0)))

    def run_episode(
        self,
        environment: MazeDistributionEnv,
        agent: ValueIterationNetwork,
        state: TrainingState,
        *_: int,
    ) -> int:
        state.in_episode = False
        agent.progress = state.episode_count / self.settings["episodes"]
        agent.observe_maze(*environment.select_maze(agent.rng))
        signal: int = run_episodes(environment, agent, state, state.episode_count + 1, NO_LIMIT)
        environment.state = 0  # the state index may be invalid in the next maze
        return signal


class ModelCallback(Callback):
    """Adds the model to the run and, once training has ended, its result on held-out mazes."""

    def __init__(self, agent: ValueIterationNetwork, cell_types: tuple[CellType, ...]) -> None:
        self.agent, self.cell_types = agent, cell_types

    def extend_run(self, trainer: Trainer, run: Run) -> Run:
        weights = generalization.serialize_weights(self.agent.build_model(), self.cell_types)
        run = replace(run, weights=weights)
        return run if run.status == INTERRUPTED else replace(run, held_out=check_held_out(run))


def check_held_out(run: Run) -> HeldOutResult:
    """Check the model's policy on each held-out maze against the exact solution."""
    task = generalization.select_held_out_task(run.task)
    count, seed = run.settings["eval_episodes"], run.settings["seed"]
    results: list[bool | None] = []
    for maze_task in generalization.iter_test_tasks(task, count, seed):
        try:
            results.append(generalization.plan_task(run, maze_task).optimal)
        except UnseenCellTypeError:
            results.append(None)
    return HeldOutResult(len(results), results.count(True), results.count(None))


def create_distribution_trainer(config: TrainingConfig) -> Trainer:
    task, problem = config.task, config.task.problem
    assert problem.distribution
    cell_types = cast("Maze", problem.source).cell_types
    variants = select_training_variants(cell_types, task.settings)
    environment = MazeDistributionEnv(problem.distribution, variants, config.settings["max_steps"])
    gammas = tuple(variant["gamma"] for variant in variants)
    agent = ValueIterationNetwork(
        environment.action_count, len(cell_types), gammas, config.settings
    )
    runner = DistributionRunner(config, environment, agent)
    callbacks = [ModelCallback(agent, cell_types)]
    return Trainer(
        *runner.structs, StoppingRule(config), config=config, runner=runner, callbacks=callbacks
    )
