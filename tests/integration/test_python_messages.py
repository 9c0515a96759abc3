"""Notes and errors as a Python caller receives them."""

import numpy as np
import pytest

import qmaze
from qmaze.plotting.captions import format_shared_settings
from qmaze.utils.option_names import format_option, wrap_api_function

UNMARKED_MAZE = "...\n.#.\n...\n"


@pytest.fixture
def notes(monkeypatch):
    """A list that collects the message of every log record."""
    messages = []
    monkeypatch.setattr(
        "logging.Logger.callHandlers", lambda _, record: messages.append(record.getMessage())
    )
    return messages


@pytest.mark.parametrize(
    "call",
    [
        qmaze.load_problem,
        qmaze.solve,
        qmaze.make_env,
        lambda maze: qmaze.train(maze, episodes=1),
        lambda maze: qmaze.check(np.zeros((9, 4)), maze),
        lambda maze: qmaze.solve(qmaze.load_problem(maze)),
        lambda maze: qmaze.sweep(maze, seeds=1, episodes=1, jobs=1),
    ],
    ids=["load_problem", "solve", "make_env", "train", "check", "loaded", "sweep"],
)
def test_api_unmarked_maze_logs_cli_notes_once(call, cli, write, notes):
    path = write("maze.txt", UNMARKED_MAZE)
    printed = " ".join(cli("show maze.txt").err.split())
    expected = [note.partition("(see ")[0].strip() for note in printed.split("Note:")[1:]]
    assert len(expected) == 2
    call(path)
    assert [sum(text in note for note in notes) for text in expected] == [1, 1]


def test_train_flag_in_file_name_keeps_name():
    with pytest.raises(qmaze.InputError, match=r"my --old maze\.txt"):
        qmaze.train("my --old maze.txt")


@pytest.mark.parametrize(
    ("name", "value", "flag", "argument"),
    [
        ("max_steps", 80, "--max-steps 80", "max_steps=80"),
        ("jobs", None, "--jobs", "the argument jobs"),
        ("require", "values", "--require values", 'require="values"'),
        ("start", "1,2", "--start 1,2", "load_problem(..., start=(1, 2))"),
        ("legend", '"0=wall"', '--legend "0=wall"', 'load_problem(..., legend="0=wall")'),
    ],
)
def test_format_option_each_caller_gives_own_syntax(name, value, flag, argument):
    assert format_option(name, value) == flag
    assert wrap_api_function(format_option)(name, value) == argument


@pytest.mark.parametrize(
    "arguments",
    [{"seed": -1}, {"seed": 1.5}, {"seed": None}, {"rows": "5"}, {"loops": "x"}, {"style": 3}],
)
def test_generate_invalid_argument_raises_input_error(arguments):
    with pytest.raises(qmaze.InputError, match=next(iter(arguments))):
        qmaze.generate(**{"rows": 5, "cols": 5, "seed": 1} | arguments)


@pytest.mark.parametrize(("name", "value"), [("episodes", "10000001"), ("gamma", "1.0000001")])
def test_setting_out_of_range_reports_given_value(cli, name, value):
    assert f"{value} is out of range" in cli(f"train sample:diamond --{name} {value}").err


def test_show_blackjack_run_lists_visited_states_and_schedule(cli):
    run = qmaze.train("gym:Blackjack-v1", episodes=20, seed=1)
    qmaze.save_run(run, "q.npy")
    for view in ("table", "policy", "values"):
        lines = cli(f"show q.npy --view {view}").out.splitlines()
        assert sum(line.startswith("(") for line in lines) == np.count_nonzero(run.visits)
    assert "alpha 1, alpha_visits 2," in format_shared_settings([run.settings])
