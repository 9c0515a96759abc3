"""The public functions that apply a trained policy, with no further training."""

from typing import Any

from qmaze.api.problems import load_problem
from qmaze.api.results import Run, convert_dataclass
from qmaze.errors import InputError
from qmaze.evaluation.episodes import Evaluation, evaluate_run
from qmaze.qtables.loader import QTableLoader, read_run_if_saved
from qmaze.training.run import Run as BaseRun
from qmaze.utils.option_names import wrap_api_function


@wrap_api_function
def evaluate(
    run_or_table: Any,
    problem: Any = None,
    *,
    episodes: int = 100,
    max_steps: int | None = None,
    seed: int | None = None,
) -> Evaluation:
    """Run the greedy policy for a number of episodes, without learning.

    Args:
        run_or_table: A run, a file, an array, a dict or a pandas DataFrame.
        problem: Anything that `load_problem` accepts. By default, the problem of the run.
            A `vin` model also takes `random:ROWSxCOLS` or a directory of mazes.
        episodes: The number of episodes.
        max_steps: Truncate episodes after this many steps. A Gymnasium environment's own time
            limit applies too.
        seed: The seed of the episodes. By default a random one.

    Returns:
        The mean, standard deviation and confidence interval of the undiscounted return.
    """
    loaded_problem = None if problem is None else load_problem(problem)
    run = QTableLoader(loaded_problem, allows_distribution=True).load(run_or_table)
    return evaluate_run(run, episodes, max_steps, seed)


@wrap_api_function
def plan(model: Any, maze: Any) -> Run:
    """Compute the Q-table of a maze with a `vin` model, without training.

    Args:
        model: A run that was trained on a distribution of mazes, or its file.
        maze: A maze of any size, in any form that `load_problem` accepts.

    Returns:
        A run on `maze`, with its `q`, `path` and `optimal`.
    """
    run = read_run_if_saved(model)
    if not (isinstance(run, BaseRun) and run.problem.distribution):
        raise InputError("plan needs a vin model, such as the result of train('random:11x11').")
    return convert_dataclass(QTableLoader(load_problem(maze)).load(run), Run)
