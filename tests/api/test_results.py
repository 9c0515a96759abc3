"""The representations, DataFrames and plots of results, and the progress bar of a Python call."""

import io
import json
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.terminal import progress

EXAMPLE_NOTEBOOK = Path(__file__).parents[2] / "docs" / "example.ipynb"
MARKUP_TEXT = "<script>$x^$</script>"


@pytest.fixture(scope="module")
def run():
    return qmaze.train("sample:diamond", seed=1)


@pytest.fixture(scope="module")
def sweep():
    return qmaze.sweep("sample:diamond", vary={"alpha": [0.5, 1]}, episodes=20, seeds=3, jobs=1)


def test_repr_each_result_is_one_line(run, sweep):
    episodes = len(run.log.steps)
    assert (
        repr(run) == f"<Run on 'sample:diamond': q-learning, {episodes} episodes, optimal, 8 moves>"
    )
    assert repr(run.problem) == "<Problem 'sample:diamond': a 5x5 maze>"
    assert repr(run.problem.maze) == "<Maze 5x5, start 0,0>"
    assert repr(run.log) == f"<Log of {episodes} episodes: reward, steps, epsilon, outcome>"
    assert "passed, 8 moves (best 8)" in repr(qmaze.check(run))
    assert repr(sweep).startswith("<Sweep of alpha: 2 x 3 runs, in ")
    assert repr(qmaze.solve("sample:three-states")).endswith("solve, optimal, 1 move>")


def test_html_contains_grid_and_optimality(run, sweep):
    for result in (run, run.problem, run.problem.maze, qmaze.solve("sample:diamond")):
        assert "██" in result._repr_html_()
    assert "The path is optimal: 8 moves" in run._repr_html_()
    assert "alpha 0.5" in sweep._repr_html_()


def test_api_functions_return_public_classes(run, sweep):
    qmaze.save_run(run, "q.npy")
    for result in (run, qmaze.load_run("q.npy"), qmaze.resume(run), qmaze.solve(run.problem)):
        assert type(result) is qmaze.Run and type(result.problem) is qmaze.Problem
    assert type(qmaze.load_problem("sample:three-states")) is qmaze.Problem
    assert type(sweep) is type(qmaze.load_sweep(sweep.folder)) is qmaze.Sweep
    assert "██" in qmaze.generate(5, 5, seed=1)._repr_html_()
    assert type(pickle.loads(pickle.dumps(run.problem))) is qmaze.Problem


def test_html_and_plot_escape_state_names():
    transitions = [{"from": MARKUP_TEXT, "action": "\x1b[31mgo", "to": "end", "reward": 1}]
    markup_run = qmaze.train(
        {"transitions": transitions, "start": MARKUP_TEXT, "terminal": ["end"]}, seed=1
    )
    for page in (markup_run._repr_html_(), markup_run.problem._repr_html_()):
        assert "&lt;script&gt;$x^$" in page and "<script" not in page and "\x1b" not in page
    markup_run.plot("policy").savefig(
        io.BytesIO(), dpi=20
    )  # the name is invalid mathtext, so this raises unless it is escaped


def test_log_outcomes_are_strings(run):
    assert set(run.log.outcome) == {"goal"}
    assert qmaze.train("sample:loops", episodes=2, max_steps=40).log.outcome.tolist() == ["cut"] * 2


def test_to_frame_has_one_row_per_episode_or_run(run, sweep):
    pytest.importorskip("pandas")
    frame = run.to_frame()
    assert list(frame) == ["episode", "reward", "steps", "epsilon", "outcome"]
    assert frame.episode.iloc[-1] == run.cost.episodes and frame.steps.sum() == run.cost.steps
    assert sweep.to_frame().alpha.tolist() == [0.5] * 3 + [1] * 3
    evaluated_frame = qmaze.train(
        "sample:diamond", starts="random", episodes=200, seed=1
    ).to_frame()
    assert evaluated_frame.greedy_reward.iloc[-1] == 93 and np.isnan(
        evaluated_frame.greedy_reward[10]
    )


def test_to_frame_without_pandas_names_package(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(qmaze.InputError, match="pip install pandas"):
        run.to_frame()


def test_plot_curve_covers_first_phase(run, sweep):
    axes = run.plot("curve").axes[0]
    (line,) = [line for line in axes.lines if line.get_gid() == "mean"]
    assert len(line.get_xdata()) == run.cost.start_episodes and line.get_ydata()[-1] == 93
    assert sweep.plot("ranking").axes
    with pytest.raises(qmaze.InputError, match="Did you mean policy"):
        run.plot("polcy")
    with pytest.raises(qmaze.InputError, match="Did you mean ylim"):
        run.plot(ylims=(0, 1))


def test_progress_bar_appears_only_on_terminal(monkeypatch, capfd):
    monkeypatch.setattr(progress, "PROGRESS_DELAY_SECONDS", 0)
    qmaze.train("S..G\n", episodes=30)
    assert capfd.readouterr().err == ""
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("TERM", "xterm")
    qmaze.train("S..G\n", episodes=30)
    assert "of 30 episodes" in capfd.readouterr().err


def test_example_notebook_executes():
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    notebook = nbformat.read(EXAMPLE_NOTEBOOK, as_version=4)
    nbclient.NotebookClient(notebook, timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert sum("image/png" in output.get("data", ()) for output in outputs) == 2
    assert "The path is optimal: 8 moves" in json.dumps(outputs)
    assert "<progress" not in json.dumps(outputs)
