"""Common first steps of students and instructors: a rule, a maze with keys, and grading."""

import io

import numpy as np
import pytest

import qmaze
from qmaze.presentation.grid_view import get_key_color
from qmaze.terminal.console import SafeConsole

RULE_HEADER = "import qmaze\n@qmaze.rule\ndef mine(agent, s, a, r, n):\n    "
TRAIN = "train sample:diamond --algorithm mine.py:mine --seed 1 --episodes 5"


@pytest.fixture
def interpreted(monkeypatch):
    """Disable Numba compilation."""
    monkeypatch.setattr("numba.config.DISABLE_JIT", True)


def sarsa(agent, state, action, reward, next_state):
    target = reward + agent.gamma * agent.q[next_state, agent.choose_ahead(next_state)]
    agent.q[state, action] += agent.alpha * (target - agent.q[state, action])


@pytest.mark.parametrize("settings", [{}, {"epsilon": 0.1, "alpha": 0.5}])
def test_rule_calling_choose_ahead_matches_builtin_sarsa(interpreted, settings):
    custom = qmaze.train("sample:diamond", algorithm=qmaze.rule(sarsa), seed=1, **settings)
    built_in = qmaze.train("sample:diamond", algorithm="sarsa", seed=1, **settings)
    assert custom.settings | {"algorithm": "sarsa"} == built_in.settings
    assert custom.q.tobytes() == built_in.q.tobytes()


def test_rule_declared_off_policy_gets_q_learning_defaults(interpreted):
    run = qmaze.train("sample:diamond", algorithm=qmaze.rule(on_policy=False)(sarsa), seed=1)
    assert (run.settings["alpha"], run.settings["epsilon"]) == (1, 0)


def test_rule_without_table_write_prints_warning(cli, write, interpreted):
    write("mine.py", RULE_HEADER + "return r + agent.gamma * agent.q[n].max()\n")
    assert "never changed the table" in cli(TRAIN).err
    write("mine.py", RULE_HEADER + "agent.q[s, a] = r\n")
    assert "never changed the table" not in cli(TRAIN).err


def test_rule_misspelled_attribute_suggests_name(cli, write):
    write("mine.py", RULE_HEADER + "agent.Q[s, a] = r\n")
    result = cli(TRAIN)
    assert result.code == 2 and "Did you mean q?" in result.err
    assert "interpreted" not in result.err


def test_print_list_narrow_console_stays_within_width():
    for width in range(20, 40):
        console = SafeConsole(file=io.StringIO(), width=width)
        console.print_list("Settings", ["alpha 1", "gamma 0.9", "epsilon 0", "seed 12"] * 3, ", ")
        assert max(map(len, console.file.getvalue().splitlines())) <= width


def test_check_unknown_gamma_omits_q_error_column(cli):
    np.save("mine.npy", np.zeros((25, 4)))
    assert "Q*" not in cli("check mine.npy --maze sample:diamond").out
    assert "Q*" in cli("check mine.npy --maze sample:diamond --gamma 0.9").out


def test_get_key_color_gold_is_yellow_unless_taken():
    def get_colors(*names):
        legend = {symbol: {"key": name} for symbol, name in zip("jk", names, strict=True)}
        maze = qmaze.load_problem({"maze": "SjkG\n....\n", "legend": legend}).maze
        return [get_key_color(maze, name) for name in names]

    assert get_colors("gold", "red") == ["yellow", "red"]
    assert get_colors("gold", "yellow") == ["red", "yellow"]


def test_show_blackjack_omits_unvisited_observations(cli):
    pytest.importorskip("gymnasium")
    cli("train gym:Blackjack-v1 --episodes 300 --seed 1")
    table = cli("show q.npy").out
    assert "(20,10,0)" in table and "(0,0,0)" not in table and "(31,10,0)" not in table


def test_path_output_lists_rewards_without_stopping_settings(cli):
    cli("train sample:diamond --seed 1")
    output = cli("path q.npy").out
    assert "goal_reward 100" in output and "step_budget" not in output
