"""The VIN learns from its own transitions, and its policy is optimal on unseen mazes."""

from dataclasses import replace

import numpy as np
import pytest

import qmaze
from qmaze.agents.algorithms.vin.model import (
    deserialize_model,
    interpolate_entry_rewards,
    serialize_model,
)
from qmaze.agents.algorithms.vin.network import initialize_weights
from qmaze.envs.maze_distribution import MazeDistributionEnv
from qmaze.errors import InputError
from qmaze.maze.cells import BASE_CELL_TYPES, CellKind, CellType
from qmaze.maze.distribution import RandomMazes
from qmaze.tasks.loader import load_task
from qmaze.tasks.task import Task
from qmaze.training.config_resolver import resolve_config
from qmaze.training.factory import create_trainer
from qmaze.training.trainer import Pause
from tests.helpers.reference import is_shortest

SETTINGS = {"episodes": 200, "eval_episodes": 5, "seed": 0}
FREE, WALL, GOAL, PIT = range(4)
UNSEEN_MAZES = list(RandomMazes(21, 21, pits=0.03).iter_test_mazes(6, seed=1))


def create_vin_trainer(problem="random:11x11", **overrides):
    return create_trainer(resolve_config(load_task(problem, overrides), SETTINGS | overrides))


@pytest.fixture(scope="module")
def trainer():
    trainer = create_vin_trainer()
    trainer.run()
    return trainer


@pytest.fixture(scope="module")
def model(trainer):
    """The `Run` of the trained VIN. Its `held_out` holds the results on held-out mazes."""
    return trainer.build_run()


def test_training_default_settings_improves_return(model):
    assert model.log.reward[:40].mean() < -50
    assert model.log.reward[-40:].mean() > 60
    assert model.held_out == (5, 5, 0)


def test_training_without_solver_learns_same_model(model, monkeypatch):
    trainer = create_vin_trainer()
    trainer.callbacks = []  # the held-out check uses the solver
    monkeypatch.setattr(Task, "solution", None)
    monkeypatch.setattr("qmaze.tasks.task.solve_mdp", None)
    trainer.run()
    np.testing.assert_array_equal(trainer.agent.weights, model.checkpoint["weights"])


@pytest.mark.parametrize("style", ["corridors", "branches", "obstacles"])
def test_model_larger_maze_gives_shortest_path(model, style):
    maze = qmaze.generate(61, 45, seed=1, style=style, loops=0.1)
    assert is_shortest(maze, qmaze.plan(model, maze).path)


def test_model_goal_in_unobserved_direction_passes_check(model):
    for maze in UNSEEN_MAZES:
        assert qmaze.check(
            model, replace(maze, cells=maze.cells[::-1, ::-1], start=(20, 20))
        ).passed


def test_model_untrained_parameters_fails_check(trainer, model):
    """Both models have the same transitions, so only the network's parameters differ."""
    weights = initialize_weights(4, len(BASE_CELL_TYPES), np.random.default_rng(0))
    untrained = trainer.agent.fit_weights(weights, model.cost.steps)
    grade = qmaze.check(
        replace(model, weights=model.weights | serialize_model(untrained)), UNSEEN_MAZES[0]
    )
    assert "type 'wall', which the model did not observe" in grade.error

    # With correct rewards and terminal types, only the untrained gate weights are wrong.
    untrained = untrained._replace(
        entry_rewards=np.nan_to_num(model.weights["entry_rewards"], nan=-1),
        terminal=np.isin(np.arange(len(BASE_CELL_TYPES)), (GOAL, PIT)),
    )
    untrained_run = replace(model, weights=model.weights | serialize_model(untrained))
    for maze in UNSEEN_MAZES:
        assert qmaze.check(model, maze).optimal is True
        assert qmaze.check(untrained_run, maze).optimal is False


def test_model_unobserved_gamma_extrapolates_pit_reward(model):
    assert model.weights["gammas"].tolist() == [0.9, 0.99, 0.999]
    rewards = interpolate_entry_rewards(deserialize_model(model.weights), 0.99999)
    assert rewards[[FREE, GOAL, PIT]] == pytest.approx([-1, 100, -200_000])


def test_training_permuted_actions_passes_check(monkeypatch):
    permutation, step = [2, 0, 3, 1], MazeDistributionEnv.step
    monkeypatch.setattr(
        MazeDistributionEnv, "step", lambda self, action, rng: step(self, permutation[action], rng)
    )
    model = create_vin_trainer().run()
    assert model.held_out.optimal_count == 0
    for maze in UNSEEN_MAZES:
        q = qmaze.plan(model, maze).q
        assert qmaze.check(q, maze, action_order="left,up,right,down").passed


def test_training_other_rewards_learns_values_and_passes_check(tmp_path):
    rng = np.random.default_rng(0)
    for index, maze in enumerate(RandomMazes(11, 11).iter_test_mazes(40, seed=0)):
        symbols = np.array(list(".#GH"))[maze.cells]
        symbols[(symbols == ".") & (rng.random(symbols.shape) < 0.1)] = "m"
        symbols[0, 0] = "S"
        (tmp_path / f"{index}.txt").write_text("\n".join(map("".join, symbols)))
    settings = {"step_reward": -3, "goal_reward": 7, "bump_reward": -4, "pit_reward": -900}
    settings |= {"moves": 8, "diagonal_cost": 1.5}
    problem = qmaze.load_problem(tmp_path, legend="m=free:-5")
    assert problem.source.cell_types[-1] == CellType(CellKind.FREE, -5)
    model = create_vin_trainer(problem, **settings).run()
    learned = deserialize_model(model.weights)
    assert learned.entry_rewards[0, [FREE, GOAL, PIT, -1]] == pytest.approx([-3, 7, -900, -5])
    assert (learned.diagonal_reward, learned.blocked_reward) == pytest.approx((-1.5, -4))
    assert model.held_out == (5, 5, 0)


@pytest.mark.parametrize(
    ("slip_to", "expected_up"),
    [
        ("sides", [0.7, 0.15, 0.15, 0, 0]),
        ("any", [0.775, 0.075, 0.075, 0.075, 0]),
        ("stay", [0.7, 0, 0, 0, 0.3]),
    ],
)
def test_training_slip_learns_probabilities_and_passes_check(slip_to, expected_up):
    model = create_vin_trainer(slip=0.3, slip_to=slip_to).run()
    # The displacements up, left, right, down and none.
    learned_up = model.weights["attempt_probabilities"][0, [1, 3, 4, 6, 8]]
    assert learned_up == pytest.approx(expected_up, abs=0.02)
    assert (learned_up == 0).tolist() == [probability == 0 for probability in expected_up]
    for maze in UNSEEN_MAZES:
        run = qmaze.plan(model, maze)
        assert (run.settings["slip"], run.optimal) == (0.3, True)


def test_resume_interrupted_run_equals_uninterrupted_run(model):
    qmaze.save_run(create_vin_trainer().run(pause=Pause(episodes=130)), "model.npy")
    assert qmaze.load_run("model.npy").held_out is None
    resumed = qmaze.resume("model.npy")
    np.testing.assert_equal(resumed.weights, model.weights)
    np.testing.assert_equal(tuple(resumed.log), tuple(model.log))
    assert resumed.held_out == model.held_out


@pytest.mark.parametrize(
    ("key", "corrupt"),
    [
        ("transitions", lambda array: np.full_like(array, 200)),
        ("transitions", lambda array: array[:-1]),
        ("behavior_samples", lambda array: array + 10**9),
        ("adam.square", lambda array: -1 - array),
    ],
)
def test_resume_corrupt_checkpoint_raises(model, key, corrupt):
    checkpoint = model.checkpoint | {key: corrupt(model.checkpoint[key])}
    qmaze.save_run(replace(model, checkpoint=checkpoint), "model.npy")
    with pytest.raises(InputError, match="corrupt"):
        qmaze.resume("model.npy")


@pytest.mark.parametrize(
    "corrupt",
    [
        lambda array: array[:-1],
        lambda array: array[..., None],
        lambda array: array.astype("U3"),
        lambda array: np.full(array.shape, np.inf),
    ],
)
def test_plan_corrupt_weights_raises(model, corrupt):
    for key, array in model.weights.items():
        with pytest.raises(InputError, match="corrupt"):
            qmaze.plan(
                replace(model, weights=model.weights | {key: corrupt(array)}), "sample:small"
            )


def test_plan_random_neighbor_masks_stays_within_grid(model):
    """Masks that let the agent leave the grid must not index outside the planner's arrays."""
    rng = np.random.default_rng(0)
    known_rewards = np.nan_to_num(model.weights["entry_rewards"], nan=-1)
    for masks in (np.full((8, 5), 255), *rng.integers(256, size=(5, 8, 5))):
        weights = {"neighbor_masks": masks.astype(np.uint8), "entry_rewards": known_rewards}
        run = qmaze.plan(replace(model, weights=model.weights | weights), "S.\n.G\n")
        assert np.isfinite(run.q).all()


def test_plan_pit_absent_from_training_raises():
    model = create_vin_trainer("random:7x7,pits=0", episodes=100).run()
    with pytest.raises(InputError, match="type 'pit', which the model did not observe"):
        qmaze.plan(model, "S.H\n..G\n")
