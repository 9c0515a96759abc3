"""Custom code that could otherwise crash, use stale compiled code or give a wrong result."""

import math
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import numpy as np
import pytest

import qmaze
from qmaze.agents.policies.epsilon_greedy import EpsilonGreedy
from qmaze.evaluation import optimality
from qmaze.jit.code_snapshot import CodeSnapshot
from qmaze.jit.rng import RandomGenerator
from qmaze.sweeps.batched.branchless import BranchlessEpsilonGreedy
from tests.helpers.reference import make_maze_text


@pytest.fixture
def interpreted(monkeypatch):
    """Disable Numba compilation."""
    monkeypatch.setattr("numba.config.DISABLE_JIT", True)


def update_q_table(self, state, action, reward, next_state):
    self.td_update(self.q, state, action, reward + self.gamma * self.q[next_state].max())


def make_members_with_attribute(name, value):
    return {"rule": update_q_table, "prepare": lambda self, spec: setattr(self, name, value)}


@pytest.mark.parametrize(
    ("members", "pattern"),
    [
        ({}, "Mine has no method called rule"),
        ({"update": update_q_table}, r"Mine.update must take \(self, state, .*terminated\)"),
        ({"rule": lambda self, state, action: None}, "Mine.rule must take"),
        (
            {"rule": update_q_table, "decay_schedules": 0.99},
            "Mine cannot have its own decay_schedules",
        ),
        (
            make_members_with_attribute("get_table", np.zeros(3)),
            "Mine cannot have its own get_table",
        ),
        (make_members_with_attribute("unsigned_fields", np.zeros(3)), "its own unsigned_fields"),
        (make_members_with_attribute("policy", np.zeros(3)), "Mine cannot have its own policy"),
        (
            make_members_with_attribute("rng", np.random.default_rng(0)),
            "Mine cannot have its own rng",
        ),
    ],
)
def test_validate_class_reserved_name_raises(interpreted, members, pattern):
    algorithm_class = type("Mine", (qmaze.Algorithm,), members)
    with pytest.raises(qmaze.InputError, match=pattern):
        qmaze.train("sample:diamond", algorithm=algorithm_class, episodes=2)


def test_validate_class_policy_without_choose_raises(interpreted):
    with pytest.raises(qmaze.InputError, match="Mine has no method called choose"):
        qmaze.train("sample:diamond", exploration=type("Mine", (qmaze.Policy,), {}), episodes=2)


def test_rule_flat_index_out_of_range_exits_with_error(spawn, write):
    header = "import qmaze\n@qmaze.rule\ndef mine(agent, s, a, r, n):\n"
    write("mine.py", f"{header}    agent.q[s, a] = agent.q.flat[10**10]")
    process = spawn("train sample:diamond --algorithm mine.py:mine")
    assert b"IndexError" in process.communicate()[1] and process.returncode == 2


def make_value_holders(value):
    class Options:
        size = value

    class Helper:
        def size(self):
            return value

    return Options, Helper(), SimpleNamespace(size=value), numba.vectorize(lambda x: value * x)


@pytest.mark.parametrize("kind", range(4))
def test_code_snapshot_edited_closure_value_changes_digest(kind):
    def compute_digest(holder):
        return CodeSnapshot([qmaze.rule(lambda agent, s, a, r, n: holder)]).digest

    first, repeated, edited = (
        compute_digest(make_value_holders(value)[kind]) for value in (1, 1, 2)
    )
    assert first == repeated != edited


@pytest.mark.parametrize("next_phase", ["exploit", None])
def test_resume_changed_string_attribute_raises(interpreted, next_phase):
    class Phased(qmaze.Algorithm):
        def prepare(self, spec):
            self.phase = "explore" if next_phase else 1

        def rule(self, state, action, reward, next_state):
            if self.visits.sum() > 5:
                self.phase = next_phase

    assert qmaze.resume(qmaze.train("sample:diamond", algorithm=Phased, steps=2)).cost.steps == 4
    with pytest.raises(qmaze.InputError, match="only numbers and NumPy arrays"):
        qmaze.resume(qmaze.train("sample:diamond", algorithm=Phased, steps=9))


@pytest.mark.parametrize(
    "row", [[-math.inf, 0.0, 0.0], [-math.inf] * 2 + [0.0], [1e30, *[0.0] * 11, 1e30]]
)
def test_branchless_policy_extreme_values_matches_epsilon_greedy(row):
    choices = []
    for policy_class in (EpsilonGreedy, BranchlessEpsilonGreedy):
        policy = policy_class({"epsilon": 0.3, "epsilon_decay": 1.0, "epsilon_min": 0.0})
        agent = SimpleNamespace(
            q=[row], rng=RandomGenerator(1), available=np.ones((1, len(row)), bool)
        )
        choices.append([policy.choose(agent, 0) for _ in range(30)])
    assert choices[0] == choices[1]


def test_evaluate_optimality_unavailable_action_is_not_optimal():
    # Available actions have negative rewards. An unavailable one is a zero-reward self-loop.
    csv_rows = "a,go,a,0.5,-1\na,go,b,0.5,-1\nb,back,a,1,-1\n"
    Path("m.csv").write_text(f"state,action,next_state,probability,reward\n{csv_rows}")
    run = qmaze.solve("m.csv", gamma=0.9)
    assert optimality.evaluate_optimality(run.task.solution, run.policy).optimal
    assert not optimality.evaluate_optimality(run.task.solution, 1 - run.policy).optimal
    assert not optimality.is_optimal(run.task.solution, 1 - run.policy)


def test_sweep_loaded_varied_values_run_no_code(write, interpreted):
    rule = "import qmaze\n@qmaze.rule\ndef mine(agent, s, a, r, n):\n    pass"
    write("mine.py", f"open('ran', 'w').close()\n{rule}")
    qmaze.sweep(
        make_maze_text("SG"), vary={"algorithm": ["mine.py:mine"]}, steps=1, seeds=1, output="out"
    )
    Path("ran").unlink()
    with pytest.raises(qmaze.InputError, match="never runs code"):
        qmaze.sweep(make_maze_text("SG"), vary=qmaze.load_sweep("out").varied, steps=1, seeds=1)
    assert not Path("ran").exists()


@pytest.mark.skipif(sys.platform == "win32", reason="a file's name cannot hold a colon")
def test_sweep_config_glob_matching_gym_name_runs_no_code(write, monkeypatch):
    monkeypatch.syspath_prepend(".")
    write("untrusted.py", "open('ran', 'w').close()")
    write("gym:untrusted:Room-v0", "")
    write("s.yaml", "mazes: ['g*']")
    with pytest.raises(qmaze.InputError, match="Room-v0 holds no maze"):
        qmaze.sweep(config="s.yaml")
    assert not Path("ran").exists()


def test_custom_class_plan_and_signal_attributes_are_allowed(interpreted):
    class Homework(qmaze.Algorithm):
        def prepare(self, spec):
            self.signal = 2

        def rule(self, state, action, reward, next_state):
            self.plan(state, action, reward, next_state)

        plan = update_q_table

    assert qmaze.train("sample:diamond", algorithm=Homework, seed=1).optimal
