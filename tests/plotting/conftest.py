import pytest

import qmaze
from tests.helpers.figures import U_MAZE


@pytest.fixture(scope="session")
def u_maze_run():
    return qmaze.train(U_MAZE, seed=1, starts="fixed", until="values", gamma=0.9)
