"""Distributions of mazes as problems, and a saved vin model in each command."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.errors import InputError
from qmaze.jit.rng import RandomGenerator
from qmaze.maze.cells import BASE_CELL_TYPES, CellKind, CellType
from qmaze.maze.distribution import MazeSet, RandomMazes
from qmaze.maze.generator import format_maze
from qmaze.maze.model import Maze

MAZE = "S..#\n##.#\nG..H\n"


@pytest.fixture(scope="module")
def trained_model():
    return qmaze.train("random:9x9", episodes=150, eval_episodes=4, seed=0)


@pytest.fixture
def model(trained_model, write):
    """Save the model as model.npy, beside maze.txt."""
    qmaze.save_run(trained_model, "model.npy")
    write("maze.txt", MAZE)
    return trained_model


def write_maze_directory(count):
    Path("mazes").mkdir()
    for index, maze in enumerate(RandomMazes(7, 9).iter_test_mazes(count, seed=0)):
        Path(f"mazes/{index}.txt").write_text(format_maze(maze))


def test_random_mazes_default_options_mix_styles_and_pits():
    mazes = list(qmaze.load_problem("random:9x13").distribution.iter_test_mazes(30, seed=0))
    assert {maze.cells.shape for maze in mazes} == {(9, 13)}
    assert len({maze.format_description.split(",")[0] for maze in mazes}) == 3
    assert {CellKind.PIT in maze.cells for maze in mazes} == {False, True}


def test_random_mazes_explicit_options_apply_to_all_mazes():
    distribution = qmaze.load_problem("random:9x9,style=obstacles,pits=0,seed=4").distribution
    mazes, repeated = (list(distribution.iter_test_mazes(10, seed)) for seed in (0, 1))
    assert all("obstacles" in maze.format_description for maze in mazes)
    assert not any(CellKind.PIT in maze.cells for maze in mazes)
    assert list(map(format_maze, mazes)) == list(map(format_maze, repeated))


@pytest.mark.parametrize("source", ["random:11x11", "mazes"])
def test_held_out_mazes_never_occur_in_training(source):
    write_maze_directory(20)
    for index in range(20):
        shutil.copy(f"mazes/{index}.txt", f"mazes/copy-{index}.txt")
    distribution, rng = qmaze.load_problem(source).distribution, RandomGenerator(0)
    training = {format_maze(distribution.sample_training_maze(rng)) for _ in range(200)}
    held_out = set(map(format_maze, distribution.held_out.iter_test_mazes(100, seed=0)))
    assert (len(training), len(held_out)) == ((16, 4) if source == "mazes" else (200, 100))
    assert not training & held_out


def test_train_directory_saves_model_that_resumes_without_it(cli):
    write_maze_directory(20)
    Path("mazes/README.md").write_text("These are mazes.")
    result = cli("train mazes --episodes 120 --seed 0 -o mazes/model.npy")
    assert result.code == 0
    assert "20 mazes, of which training holds out 4" in result.out
    assert "Optimal on 4 of 4 held-out mazes" in result.out
    evaluation = cli("evaluate mazes/model.npy --maze mazes --episodes 30 --json").json
    assert (evaluation["optimal_rate"], evaluation["mazes"], evaluation["episodes"]) == (1, 20, 30)

    shutil.move("mazes/model.npy", "model.npy")
    shutil.rmtree("mazes")
    assert cli("evaluate model.npy --json").json["mazes"] == 4
    summary = cli("train --resume model.npy --episodes 30 --json").json
    assert (summary["episodes"], summary["optimal_rate"], summary["held_out_mazes"]) == (150, 1, 4)
    assert summary["settings"]["algorithm"] == "vin"


def test_train_too_few_episodes_reports_unobserved_types(cli):
    result = cli("train random:9x9 --episodes 1 --eval-episodes 3 --seed 0 --no-save")
    assert "Optimal on 0 of 3" in result.out
    assert "did not observe" in " ".join(result.out.split())


def test_load_run_model_keeps_weights_and_has_no_table(model):
    loaded = qmaze.load_run("model.npy")
    np.testing.assert_equal(loaded.weights, model.weights)
    assert loaded.q is None and np.load("model.npy").size == 0
    assert loaded.summary() == model.summary()
    assert "optimal on 4/4 held-out mazes" in repr(loaded)
    assert "Optimal on 4 of 4" in loaded._repr_html_()


def test_commands_model_with_maze_behave_as_for_table(cli, model):
    summary = cli("path model.npy --maze maze.txt --json").json
    assert summary["path"] == [[0, 0], [0, 1], [0, 2], [1, 2], [2, 2], [2, 1], [2, 0]]
    assert summary["optimal"] is True
    assert cli("check model.npy --maze maze.txt --require values --gamma 0.9").code == 0
    assert cli("evaluate model.npy --maze maze.txt --json").json["mean_return"] == 95
    assert "100" in cli("show model.npy --maze maze.txt --view values").out
    assert cli("plot model.npy --maze maze.txt -o policy.png").code == 0
    assert cli("plot model.npy -o curve.png").code == 0
    assert Path("policy.png").is_file() and Path("curve.png").is_file()


def test_check_other_rewards_fails_and_names_difference(cli, model, write):
    write("maze.txt", "SH\n.G\n")
    result = cli("check model.npy --maze maze.txt --pit-reward 500 --step-reward -2")
    assert result.code == 3
    assert "trained with step_reward -1" in result.err


def test_evaluate_distribution_reports_optimal_rate(model):
    evaluation = qmaze.evaluate(model, "random:25x31", episodes=6, seed=0)
    assert (evaluation.optimal_rate, evaluation.success_rate, evaluation.episodes) == (1, 1, 6)
    assert evaluation.mean_return == pytest.approx(101 - evaluation.mean_length)
    assert "optimal_rate" not in qmaze.evaluate(model, "maze.txt").summary()

    # With up and down exchanged, the policy reaches no goal.
    swapped = model.weights["attempt_probabilities"][[1, 0, 2, 3]]
    wrong_model = replace(model, weights=model.weights | {"attempt_probabilities": swapped})
    evaluation = qmaze.evaluate(wrong_model, "random:9x9", episodes=3, seed=0)
    assert (evaluation.optimal_rate, evaluation.success_rate) == (0, 0)


@pytest.mark.parametrize(
    ("cell_type", "message"),
    [
        (CellType(CellKind.FREE, -5), "type 'free:-5', which the model did not observe"),
        (CellType(CellKind.CLIFF), "type 'cliff', which vin does not support"),
        (
            CellType(CellKind.PORTAL, portal_target=(0, 0)),
            "type 'portal to .*', which vin does not support",
        ),
    ],
)
def test_plan_unsupported_cell_type_raises(trained_model, cell_type, message):
    cells = np.array(
        [[CellKind.FREE, len(BASE_CELL_TYPES)], [CellKind.FREE, CellKind.GOAL]], np.uint8
    )
    with pytest.raises(InputError, match=message):
        qmaze.plan(trained_model, Maze(cells, (0, 0), cell_types=(*BASE_CELL_TYPES, cell_type)))


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train random:11", "has no size"),
        ("train random:9x9,stile=obstacles", "Did you mean style?"),
        ("train random:9x9,pits=2", "pits:"),
        ("train random:9x9 --algorithm dqn", "dqn learns a single maze"),
        ("train random:9x9 --alpha 0.5 --steps 10", "vin does not use"),
        ("train random:9x9 --start 0,2", "--start does not apply"),
        ("train random:9x9 --slip 1 --slip-to stay", "no goal can be reached"),
        ("plot model.npy -o out.gif", "has no map of its own"),
        ("plot model.npy --y return", "no table to replay"),
        ("train random:201x201", "limit for training is 128x128"),
        ("train maze.txt --algorithm vin", "vin trains on a distribution"),
        ("train .", "only one layout"),
        ("solve random:9x9", "Name a single maze"),
        ("trace random:9x9", "Name a single maze"),
        ("sweep random:9x9 --seeds 2 -o results", "a sweep does not support"),
        ("path model.npy", "Name a maze with --maze"),
        ("path model.npy --maze random:9x9", "Name a single maze"),
        ("path model.npy --maze maze.txt --moves 8", "The model has 4 moves"),
        ("path model.npy --maze sample:windy", "has wind"),
        ("plot model.npy --kind policy", "Name a maze with --maze"),
        ("evaluate model.npy --video out.gif", "--video shows one maze"),
    ],
)
def test_command_unsupported_input_exits_with_cause(cli, model, command, message):
    result = cli(command)
    assert result.code == 2
    assert message in " ".join(result.err.split())


def test_load_run_out_of_range_maze_set_raises(model):
    maze = qmaze.generate(5, 5, seed=0)
    for corrupt in (replace(maze, cells=maze.cells + 9), replace(maze, start=(7, 0))):
        problem = replace(model.task.problem, distribution=MazeSet((maze, corrupt)))
        qmaze.save_run(replace(model, task=replace(model.task, problem=problem)), "model.npy")
        with pytest.raises(InputError, match="cannot be read"):
            qmaze.load_run("model.npy")
