"""Reduced versions of the experiments in docs/book.md produce their figures and results."""

import runpy
from pathlib import Path

import pytest

import qmaze
from qmaze.evaluation.compiled_optimality import NOT_OPTIMAL, OPTIMAL, StochasticChecker

DOCS = Path(__file__).parents[2] / "docs"
EXPERIMENTS = runpy.run_path(str(DOCS / "make_book.py"))["parse_experiments"]()
# Maps a CLI argument in the manual to a replacement that shortens the run.
REDUCED_ARGUMENTS = {
    "alpha=0.1..1/10": "alpha=0.5,1",
    "planning_steps=0,5,50": "planning_steps=0,5",
}
REDUCED_ARGUMENTS |= {"100000": "50", "8000": "1000", "6000": "200", "3000": "1100"}
REDUCED_ARGUMENTS |= {"104": "2", "9000": "3", "500": "5"}
REDUCED_ARGUMENTS |= {"gym:MountainCar-v0,max_episode_steps=2000": "gym:MountainCar-v0"}
REDUCED_ARGUMENTS |= dict.fromkeys(
    ["sample:dyna-4", "sample:dyna-16", "sample:dyna-64"], "sample:dyna"
)


def reduce_experiment(arguments):
    reduced = [REDUCED_ARGUMENTS.get(argument, argument) for argument in arguments]
    return [*reduced, "--seeds", "3", "--jobs", "1"] if reduced[0] == "sweep" else reduced


@pytest.mark.parametrize("title", EXPERIMENTS)
def test_book_experiment_writes_figure(cli, title):
    for arguments in EXPERIMENTS[title]:
        result = cli(reduce_experiment(arguments))
        assert result.code == 0, result.err
    assert Path(arguments[-1]).stat().st_size > 10_000
    assert (DOCS / "images" / arguments[-1]).stat().st_size < 100_000

    if title.startswith("Example 8.4"):
        sweep = qmaze.load_sweep("sweeping")
        assert all(summary.ever_optimal == 3 for summary in sweep.summaries)
        for maze in sweep.mazes:
            first, *_, last = sweep.ranking(maze)
            assert first.label == "prioritized-sweeping, alpha 1"
            assert last.updates_to_optimal.mean > 10 * first.updates_to_optimal.mean


def test_stochastic_checker_zero_optimal_return_gives_definite_result():
    run = qmaze.solve("sample:maximization-bias")
    checker, q = StochasticChecker(run.task.solution, run.task.mdp.reachable_mask), run.q.copy()
    assert checker.check_path(q) == OPTIMAL
    q[run.task.mdp.start, run.task.mdp.action_names.index("left")] = 1
    assert checker.check_path(q) == NOT_OPTIMAL
