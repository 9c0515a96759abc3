from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.maze.cells import CellKind
from qmaze.maze.model import Maze
from tests.helpers.reference import compute_q_star, is_shortest, make_maze_text, make_mdp_text

EXPLORE_SWEEP = {"algorithm": "explore-sweep", "seed": 1}


def generate_hazard_maze(seed, size=24):
    """Return a grid of random walls, goals, pits and cliffs, with a free path along its edge."""
    rng = np.random.default_rng(seed)
    cells = rng.choice(5, (size, size), p=[0.78, 0.15, 0.01, 0.03, 0.03]).astype(np.uint8)
    cells[0] = cells[:, -1] = CellKind.FREE
    cells[-1, -1] = CellKind.GOAL
    return Maze(cells, (0, 0))


def test_explore_sweep_with_hazards_finds_shortest_path():
    for seed in range(40):
        run = qmaze.train(generate_hazard_maze(seed), **EXPLORE_SWEEP)
        assert run.optimal and is_shortest(run.problem.maze, run.path)
        assert run.cost.steps == run.log.steps.sum() == run.visits.sum()


@pytest.mark.parametrize("options", [{}, {"loops": 0.05}, {"style": "obstacles"}], ids=str)
def test_explore_sweep_large_maze_takes_linear_steps(options):
    maze = qmaze.generate(301, 301, seed=2, **options)
    run = qmaze.train(maze)
    assert run.settings["algorithm"] == "explore-sweep"
    assert run.optimal and is_shortest(maze, run.path)
    assert run.cost.steps <= 20 * (maze.cells == CellKind.FREE).sum()


@pytest.mark.parametrize("starts", ["fixed", "random"])
def test_explore_sweep_until_values_matches_q_star(starts):
    maze = generate_hazard_maze(3, size=12)
    run = qmaze.train(
        maze, until="values", starts=starts, gamma=0.95, pit_reward=-500, **EXPLORE_SWEEP
    )
    reachable = run.task.mdp.reachable_mask
    assert run.q[reachable] == pytest.approx(compute_q_star(maze.cells, 0.95, pit=-500)[reachable])


def test_explore_sweep_ignores_unvisited_cells():
    maze = generate_hazard_maze(7, size=40)
    settings = EXPLORE_SWEEP | {"episodes": 12, "gamma": 0.999, "pit_reward": -5000}
    first = qmaze.train(maze, **settings)
    # Shuffle the cells that are neither visited nor adjacent to a visited cell.
    visited = np.pad(first.visits.reshape(40, 40) > 0, 1)
    neighbour_count = sum(np.roll(visited, shift, axis) for shift in (-1, 0, 1) for axis in (0, 1))[
        1:-1, 1:-1
    ]
    unvisited = neighbour_count == 0
    unvisited[0] = unvisited[:, -1] = False
    cells = maze.cells.copy()
    cells[unvisited] = np.random.default_rng(1).permutation(cells[unvisited])
    assert (cells != maze.cells).sum() > 100

    second = qmaze.train(Maze(cells, (0, 0)), **settings)
    assert second.log.steps.tolist() == first.log.steps.tolist()
    assert second.visits.tolist() == first.visits.tolist()
    assert (second.checkpoint["successor"] == first.checkpoint["successor"]).all()


def test_explore_sweep_continuing_task_matches_q_star():
    transitions = [("s0", "stay", "s0", 1, 1), ("s0", "go", "s1", 0, 1), ("s1", "stay", "s1", 2, 1)]
    run = qmaze.train(make_mdp_text(transitions, gamma=0.9), until="values", **EXPLORE_SWEEP)
    assert run.q[0] == pytest.approx([1 + 0.9 * 18, 18])


def test_explore_sweep_stochastic_transitions_raise():
    with pytest.raises(qmaze.InputError, match="needs deterministic"):
        qmaze.train(make_maze_text("S.G"), slip=0.1, **EXPLORE_SWEEP)


@pytest.mark.parametrize("hazard", [CellKind.PIT, CellKind.CLIFF])
def test_explore_sweep_large_maze_with_hazards_uses_random_starts(hazard):
    cells = np.where(np.random.default_rng(1).random((120, 120)) < 0.05, hazard, CellKind.FREE)
    cells[0] = cells[:, -1] = CellKind.FREE
    cells[-1, -1] = CellKind.GOAL
    maze = Maze(cells.astype(np.uint8), (0, 0))
    run, fixed_start_run = qmaze.train(maze), qmaze.train(maze, starts="fixed")
    assert run.settings["starts"] == "random"
    assert run.moves == fixed_start_run.moves == 2 * 119
    assert run.cost.steps < 6 * cells.size < fixed_start_run.cost.steps / 3


def test_explore_sweep_large_maze_without_hazards_uses_fixed_start():
    run = qmaze.train(qmaze.generate(161, 161, seed=2), bump_reward=-5, **EXPLORE_SWEEP)
    assert run.optimal and run.settings["starts"] == "fixed"


def test_train_long_path_is_complete_in_json_and_csv(cli, monkeypatch):
    monkeypatch.setattr("qmaze.storage.csv_export.CHUNK_ROWS", 500)
    Path("row.txt").write_text("S" + "." * 1200 + "G\n")
    result = cli("train row.txt --algorithm explore-sweep -o q.npy --json")
    assert result.json["path"] == [[0, col] for col in range(1202)]
    rows = [line.split(",")[:3] for line in Path("q.path.csv").read_text().splitlines()[1:]]
    assert rows == [[str(col), "0", str(col)] for col in range(1202)]
