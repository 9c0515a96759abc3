"""An agent depends only on its own transitions, never on the rest of the model."""

import numpy as np
import pytest

import qmaze
from qmaze.agents.registry import list_builtin_names, load_builtin_class
from qmaze.maze.cells import CellKind
from qmaze.maze.model import Maze

SIZE = 24
BASE_SETTINGS = {"gamma": 0.99, "pit_reward": -500, "seed": 1, "steps": 60}


def find_observed_cells(run):
    """Return the mask of the visited cells and their neighbours."""
    visited = np.pad(run.visits.reshape(SIZE, SIZE) > 0, 1)
    neighbour_count = sum(np.roll(visited, shift, axis) for shift in (-1, 0, 1) for axis in (0, 1))
    return neighbour_count[1:-1, 1:-1] > 0


@pytest.mark.parametrize(
    ("algorithm", "starts"),
    [
        (name, starts)
        for name in list_builtin_names("algorithm")
        for starts in ("fixed", "random")
        if name != "vin"  # test_vin_training.py covers it
        if starts in load_builtin_class("algorithm", name).supported_starts_values
    ],
)
def test_train_ignores_unvisited_cells(algorithm, starts):
    rng = np.random.default_rng(3)
    cells = rng.choice(4, (SIZE, SIZE), p=[0.7, 0.2, 0.05, 0.05]).astype(np.uint8)
    cells[0], cells[0, -1] = CellKind.FREE, CellKind.GOAL
    cells[1, 1] = CellKind.PIT  # keeps the reward bounds, which the agent is given, constant
    settings = BASE_SETTINGS | {"algorithm": algorithm, "starts": starts}
    if "max_steps" in load_builtin_class("algorithm", algorithm).get_setting_names(settings):
        settings["max_steps"] = 25 if starts == "fixed" else 5
    first = qmaze.train(Maze(cells, (0, 0)), **settings)

    # The set of nonterminal states is given to the agent, so only the other cells are shuffled.
    unvisited = ~find_observed_cells(first)
    unvisited[0] = unvisited[1, 1] = False
    shuffled, blocked = cells.copy(), unvisited & (cells != CellKind.FREE)
    shuffled[blocked] = rng.permutation(cells[blocked])
    # Walls between unvisited cells disconnect many of them from every goal.
    walls = np.zeros((SIZE, SIZE, 4), bool)
    walls[unvisited] = True
    assert (shuffled != cells).sum() > 20
    second = qmaze.train(Maze(shuffled, (0, 0), walls), **settings)

    assert second.task.mdp.relevant_mask.sum() < first.task.mdp.relevant_mask.sum() - 100
    assert second.log.steps.tolist() == first.log.steps.tolist()
    assert second.visits.tolist() == first.visits.tolist()
    assert second.q.tobytes() == first.q.tobytes()
