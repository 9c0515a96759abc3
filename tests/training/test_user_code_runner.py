"""Custom algorithms and policies: every command runs them, and errors report a line."""

import math
import pickle
import random
from pathlib import Path

import numpy as np
import pytest

import qmaze
from tests.helpers.reference import DIAMOND_PATH, make_maze_text

# Source of a custom update rule: Q-learning with a count-based exploration bonus.
CURIOUS = """\
import math

import qmaze


@qmaze.rule(bonus=1.0)  # its own settings, with their defaults
def curious(agent, state, action, reward, next_state):
    reward += agent.bonus / math.sqrt(1 + agent.visits[state, action])
    target = reward + agent.gamma * agent.q[next_state].max()
    agent.q[state, action] += agent.alpha * (target - agent.q[state, action])
"""
RULE_HEADER = "import numpy as np\nimport qmaze\n@qmaze.rule\ndef mine(agent, s, a, r, n):\n"
ALGORITHM_OPTION = "--algorithm curious.py:curious"


@pytest.fixture
def interpreted(monkeypatch):
    """Disable Numba compilation, which takes 1 to 2 seconds per custom update rule."""
    monkeypatch.setattr("numba.config.DISABLE_JIT", True)


@qmaze.rule
def update_with_numpy(agent, state, action, reward, next_state):
    if abs(next_state - state) > 5:
        raise ValueError("an unsigned state has wrapped round")
    row = agent.q[next_state]
    max_next_value = (np.max(row) + row[np.argmax(row)]) / 2 + 0 * np.exp(row - row.max()).sum()
    agent.q[state, action] += agent.alpha * (
        reward + agent.gamma * max_next_value - agent.q[state, action]
    )


def test_rule_using_numpy_compiles_and_matches_q_learning(cli, caplog):
    # With slip > 0, the default alpha decays with the visit count. The rule must receive it.
    settings = {"slip": 0.2, "episodes": 300, "seed": 4}
    custom = qmaze.train("sample:diamond", algorithm=update_with_numpy, **settings)
    assert "interpreted" not in caplog.text
    built_in = qmaze.train("sample:diamond", algorithm="q-learning", **settings)
    assert custom.settings["alpha_visits"] and custom.q.tobytes() == built_in.q.tobytes()


def test_rule_from_file_trains_resumes_and_sweeps(cli, write):
    write("curious.py", CURIOUS)
    result = cli(
        f"train sample:diamond {ALGORITHM_OPTION} --set bonus=2 --episodes 60 --seed 1 --json"
    )
    assert (result.json["optimal"], result.json["settings"]["bonus"]) == (True, 2)
    assert "interpreted" not in result.err
    cli(f"train sample:diamond {ALGORITHM_OPTION} --set bonus=2 --episodes 30 --seed 1 -o half.npy")
    assert cli(f"train --resume half.npy --episodes 30 {ALGORITHM_OPTION}").code == 0
    assert np.load("half.npy").tobytes() == np.load(result.json["files"]["table"]).tobytes()

    sweep_command = (
        "sweep sample:diamond --vary algorithm=q-learning,curious.py:curious --vary bonus=0,2"
    )
    assert cli(f"{sweep_command} --episodes 60 --seeds 2 -j 1 -o out").code == 0
    plain, _, no_bonus, _, _, bonus = rows = list(qmaze.load_sweep("out").rows())
    assert [row["bonus"] for row in rows] == [None, None, 0, 0, 2, 2]
    assert (plain["steps"], bonus["steps"]) == (no_bonus["steps"], result.json["steps"])
    write("curious.py", CURIOUS.replace("1 +", "2 +"))
    assert "edited" in cli(f"{sweep_command} --episodes 60 --seeds 4 -o out").err


def test_custom_rule_trace_matches_expected_updates(cli, write):
    write("curious.py", CURIOUS)
    result = cli(f"trace sample:diamond {ALGORITHM_OPTION} --set bonus=4 --actions u,u --json")
    # Targets: -1 + 4 / sqrt(1) = 3 (Q = 1.5 at alpha 0.5), then -1 + 4 / sqrt(2) + 0.9 * 1.5.
    first, second = result.json["steps"]
    assert (first["target"], first["new"]) == (3, 1.5)
    assert second["target"] == pytest.approx(-1 + 4 / math.sqrt(2) + 1.35)
    write("mine.py", f"{RULE_HEADER}    agent.q[n, 0] = 7")
    assert (
        "Q((1,0), up) goes from 0 to 7"
        in cli("trace sample:diamond --algorithm mine.py:mine --actions d").out
    )


def test_commands_opening_files_run_no_code(cli, write, interpreted):
    write("curious.py", f"open('ran', 'w').close()\n{CURIOUS}")
    cli(f"train sample:diamond {ALGORITHM_OPTION} --set bonus=2 --seed 1")
    write("c.yaml", "algorithm: curious.py:curious\nbonus: 2")
    write("s.yaml", "vary: {algorithm: [sarsa, curious.py:curious]}")
    assert (
        cli(f"train sample:diamond -c c.yaml {ALGORITHM_OPTION} -o c.npy --json").json["settings"][
            "bonus"
        ]
        == 2
    )
    assert cli(f"plot q.npy -o own.gif {ALGORITHM_OPTION}").code == 0
    Path("ran").unlink()

    for command in (
        "path q.npy",
        "show q.npy",
        "check q.npy",
        "plot q.npy -o q.png",
        "solve sample:diamond -c c.yaml -o exact.npy",
    ):
        assert cli(command).code == 0, command
    for command in (
        "train --resume q.npy",
        "plot q.npy -o q.gif",
        "train sample:diamond -c c.yaml",
        "trace sample:diamond -c c.yaml",
        "sweep sample:diamond -c s.yaml -o out",
    ):
        result = cli(command)
        assert result.code == 2 and "never runs code" in " ".join(result.err.split()), command
    with pytest.raises(qmaze.InputError, match="never runs code"):
        qmaze.train("sample:diamond", **qmaze.load_run("q.npy").settings)
    assert not Path("ran").exists()


SCALE = 1.0


def scale_reward(reward):
    return SCALE * reward


@qmaze.rule
def store_scaled_reward(agent, state, action, reward, next_state):
    agent.q[state, action] = scale_reward(reward)


def test_rule_changed_global_invalidates_compiled_code(monkeypatch):
    for scale in (1.0, 3.0, 1.0):
        monkeypatch.setitem(globals(), "SCALE", scale)
        run = qmaze.train(make_maze_text("SG"), algorithm=store_scaled_reward, episodes=1)
        assert run.q[0, 3] == 100 * scale


def test_rule_edited_sibling_module_takes_effect(write, interpreted):
    write("mine.py", f"import sibling\n{RULE_HEADER}    agent.q[s, a] = sibling.value()")
    digests = set()
    for value in (1, 2):
        write("sibling.py", f"def value():\n    return {value}.0")
        run = qmaze.train(make_maze_text("SG"), algorithm="mine.py:mine", episodes=1)
        assert run.q[0, 3] == value
        # The pickled rule includes the helper, and its digest covers the helper.
        Path("sibling.py").unlink()
        unpickled = pickle.loads(pickle.dumps(run.settings["algorithm"]))
        assert qmaze.train(make_maze_text("SG"), algorithm=unpickled, episodes=1).q[0, 3] == value
        digests.add(qmaze.jit.code_snapshot.CodeSnapshot([unpickled.code]).digest)
    assert len(digests) == 2


FAULTY_RULE = """\
import numpy as np
import qmaze
@qmaze.rule(fault=0)
def mine(agent, s, a, r, n):
    is_late, x = agent.visits[s, a] == 300, 0.0
    if is_late and agent.fault == 1:
        agent.q[s + 10**9, a] = 1
    if is_late and agent.fault == 2:
        x = np.log(-agent.alpha)
    assert not (is_late and agent.fault == 3), "too late"
    if is_late and agent.fault == 4:
        agent.td_update(agent.q, s, a + 10**9, 0.0)
    if is_late and agent.fault == 5:
        x = agent.q[s][np.array([10**9])].sum()
    agent.q[s, a] += x
"""


def test_rule_error_in_compiled_code_reports_line_and_preserves_file(cli, write):
    write("mine.py", FAULTY_RULE)
    cli("train sample:diamond -o q.npy")
    before = Path("q.npy").read_bytes()
    causes = {7: "IndexError", 9: "x is NaN", 10: "too late", 12: "IndexError", 14: "IndexError"}
    for fault, (line, cause) in enumerate(causes.items(), 1):
        result = cli(f"train sample:diamond --algorithm mine.py:mine --set fault={fault} -o q.npy")
        message = " ".join(result.err.split())
        assert result.code == 2 and f"mine.py, line {line} " in message and cause in message
        assert "interpreted" not in message
    assert Path("q.npy").read_bytes() == before


@pytest.mark.parametrize(
    ("code", "options", "pattern"),
    [
        (f"{RULE_HEADER}    agent.q[s, a] = agent.gama", "", "line 5 .* no attribute 'gama'"),
        (f"{RULE_HEADER}    agent.q = None", "", "line 5 .* no longer a table"),
        (f"{RULE_HEADER}    agent.q[s, a] += 1 / agent.visits[s, a]", "", "line 5 .* infinity"),
        (f"{RULE_HEADER}    pass\n1 / 0", "", "line 6: ZeroDivisionError"),
        (f"{RULE_HEADER}    pass)", "", "line 5: unmatched"),
        (f"{RULE_HEADER}    pass", "--set bonus=1", "unknown setting 'bonus'"),
        (f"{RULE_HEADER}    pass".replace("@qmaze.rule\n", ""), "", "needs @qmaze.rule"),
        (f"{RULE_HEADER}    pass".replace(", n)", ")"), "", "line 3: mine must take .agent, state"),
        (f"{RULE_HEADER}    pass".replace("mine", "mien"), "", "Did you mean mien"),
        (f"{RULE_HEADER}    pass".replace("rule", "rule(visits=1)"), "", "cannot be called visits"),
        (f"{RULE_HEADER}    pass".replace("rule", "rule(gamma=1)"), "", "belongs to the problem"),
        (
            f"{RULE_HEADER}    pass\n@qmaze.policy\ndef wild(p, agent, s):\n    return -2",
            "--exploration mine.py:wild",
            "line 6 .wild.* not available",
        ),
    ],
    ids=lambda value: value[-25:],
)
@pytest.mark.parametrize("command", ["train", "sweep -o out"])
def test_rule_invalid_code_prints_cause(cli, write, interpreted, command, code, options, pattern):
    write("mine.py", code)
    result = cli(f"{command} sample:diamond --algorithm mine.py:mine --episodes 5 {options}")
    assert result.code == 2 and not list(Path().glob("[qo]*"))
    with pytest.raises(ValueError, match=pattern):
        raise ValueError(" ".join(result.err.split()))


class CountingAgent(qmaze.Algorithm):
    def prepare(self, spec):
        self.total = 0

    def rule(self, state, action, reward, next_state):
        self.total += 0.5
        self.q[state, action] = -self.total


def test_rule_with_type_change_falls_back_to_interpreter(cli, write):
    result = cli(f"train sample:diamond --algorithm {__name__}:CountingAgent --steps 7 --json")
    note = " ".join(result.err.split())
    assert (
        "interpreted" in note
        and "test_user_code_runner.py, line" in note
        and "total starts as" in note
    )
    assert np.load(result.json["files"]["table"]).min() == -3.5


class ReplayAgent(qmaze.Algorithm):
    """Q-learning on an episode's transitions, in reverse order."""

    settings = {"capacity": 1000, "alpha": 1.0}  # noqa: RUF012

    def prepare(self, spec):
        self.transitions, self.rewards = np.zeros((self.capacity, 3), int), np.zeros(self.capacity)
        self.count = 0

    def begin(self, state):
        self.count = 0

    def rule(self, state, action, reward, next_state):
        index = self.count % self.capacity
        self.transitions[index], self.rewards[index] = (state, action, next_state), reward
        self.count += 1

    def finish(self, state):
        for index in range(min(self.count, self.capacity) - 1, -1, -1):
            state, action, next_state = self.transitions[index]
            target = self.rewards[index] + self.gamma * self.q[next_state].max()
            self.td_update(self.q, state, action, target)


@qmaze.policy(probability=0.3)
def choose_with_numpy(policy, agent, state):
    if np.random.random() < policy.probability * random.random():  # noqa: NPY002
        return np.random.randint(4)  # noqa: NPY002
    return qmaze.greedy(agent.q[state], agent.rng)


def test_custom_class_and_policy_train_resume_and_sweep(caplog):
    settings = {"algorithm": ReplayAgent, "exploration": choose_with_numpy, "seed": 2}
    uninterrupted = qmaze.train("sample:diamond", episodes=40, **settings)
    assert uninterrupted.path == DIAMOND_PATH and "interpreted" not in caplog.text
    qmaze.save_run(qmaze.train("sample:diamond", episodes=20, **settings), "half.npy")
    assert (
        qmaze.resume("half.npy", episodes=20, **settings).q.tobytes() == uninterrupted.q.tobytes()
    )
    # The algorithm and policy are pickled by value for the worker, as in a notebook.
    row = next(qmaze.sweep("sample:diamond", episodes=40, seeds=1, jobs=1, **settings).rows())
    assert row["steps"] == uninterrupted.cost.steps


def test_resume_unserializable_attribute_raises(interpreted):
    class ListAgent(qmaze.Algorithm):
        def prepare(self, spec):
            self.visited_states = []

        def rule(self, state, action, reward, next_state):
            self.visited_states.append(state)

    with pytest.raises(qmaze.InputError, match="only numbers and NumPy arrays"):
        qmaze.resume(qmaze.train("sample:diamond", algorithm=ListAgent, steps=5))


def test_train_with_jit_disabled_succeeds(cli, spawn):
    cli("generate 47x47 --seed 1 -o maze.txt")  # large enough to compile before the first step
    process = spawn("train maze.txt --steps 100", env={"NUMBA_DISABLE_JIT": "1"})
    assert b"100 steps" in process.communicate()[0] and process.returncode == 0


def test_algorithm_flag_drops_settings_of_config_algorithm(cli, write):
    write("c.yaml", "algorithm: dyna-q\nplanning_steps: 5\nepsilon: 0.3\nepisodes: 9")
    settings = cli("train sample:diamond -c c.yaml --algorithm sarsa --json").json["settings"]
    assert "planning_steps" not in settings and settings["epsilon"] == 0.3
    assert (
        cli("train sample:diamond -c c.yaml --exploration softmax --steps 999 --json").json["steps"]
        == 999
    )
    assert cli("train sample:diamond -c c.yaml --algorithm sarsa --planning-steps 2").code == 2


def test_train_until_none_runs_default_episodes():
    run = qmaze.train("sample:diamond", until=None)
    assert (run.settings["until"], run.cost.episodes) == (None, 1000)
