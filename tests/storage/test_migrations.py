"""Files that released versions saved still load and resume. Never rewrite these fixtures."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import qmaze
from qmaze.agents.registry import list_builtin_names
from qmaze.tasks.loader import load_task
from qmaze.training.checkpoint import iter_mutable_attributes
from qmaze.training.checkpoint_keys import get_checkpoint_keys
from qmaze.training.config_resolver import resolve_config
from qmaze.training.factory import create_trainer
from tests.helpers.reference import DIAMOND_PATH

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "v1"
VERSION_2 = VERSION_1.with_name("v2")
VERSION_3 = VERSION_1.with_name("v3")
# The table that release 0.2.0 gives for each fixture after two more episodes.
RESUMED_TABLES = dict(np.load(VERSION_1.with_name("resumed-tables.npz")))
ALGORITHM_BY_FIXTURE = {
    "tabular": "q-learning",
    "mdp": "prioritized-sweeping",
    "explore-sweep": "explore-sweep",
    "dqn": "dqn",
}


@pytest.mark.parametrize("name", [*ALGORITHM_BY_FIXTURE, "solved"])
def test_load_run_version_1_restores_table_and_settings(name):
    run = qmaze.load_run(VERSION_1 / f"{name}.npy")
    assert run.optimal and run.path == (["s0", "s2"] if name == "mdp" else DIAMOND_PATH)
    assert (run.q == np.load(VERSION_1 / f"{name}.npy")).all()
    assert run.settings.get("algorithm") == ALGORITHM_BY_FIXTURE.get(name)


@pytest.mark.parametrize("name", ALGORITHM_BY_FIXTURE)
def test_resume_version_1_run_matches_released_table(name):
    before = qmaze.load_run(VERSION_1 / f"{name}.npy")
    after = qmaze.resume(VERSION_1 / f"{name}.npy", episodes=2)
    assert after.log.steps[:-2].tolist() == before.log.steps.tolist()
    assert after.cost.steps > before.cost.steps == before.log.steps.sum()
    np.testing.assert_allclose(after.q, RESUMED_TABLES[f"v1-{name}"], 1e-4 if name == "dqn" else 0)


@pytest.mark.parametrize(
    ("name", "algorithm", "shape", "moves"),
    [
        ("key", "q-learning", (2 * 8, 4), 5),  # S.DG over k.##: the path collects the key first
        ("rule", "curious.py:curious", (25, 4), 8),
        ("count-sweep", "count-sweep", (25, 4), 8),
        ("stepped", "q-learning", (32 * 11 * 2, 2), None),  # Blackjack
    ],
)
def test_resume_version_2_run_matches_released_table(cli, name, algorithm, shape, moves):
    file = shutil.copy(VERSION_2 / f"{name}.npy", "q.npy")
    before = qmaze.load_run(file)
    assert (before.q == np.load(file)).all() and before.q.shape == shape
    assert before.settings["algorithm"] == algorithm
    if moves:
        assert before.optimal and before.moves == moves
    else:
        assert before.trial.eval_episodes == 20

    shutil.copy(VERSION_2 / "curious.py", "curious.py")
    assert cli("train --resume q.npy --episodes 2 --algorithm", algorithm).code == 0
    after = qmaze.load_run(file)
    assert after.log.steps[:-2].tolist() == before.log.steps.tolist()
    assert after.cost.steps > before.cost.steps == before.log.steps.sum()
    np.testing.assert_array_equal(after.q, RESUMED_TABLES[f"v2-{name}"])


def test_sweep_version_2_directory_accepts_more_seeds(cli):
    shutil.copytree(VERSION_2 / "sweep", "old")
    before = list(qmaze.load_sweep("old").rows())
    command = "sweep sample:diamond --vary algorithm=q-learning,sarsa --episodes 10 -j1 -o old"
    assert "besides 6 from before" in cli(command, "--seeds 4").out
    after = list(qmaze.load_sweep("old").rows())
    assert len(before) == 6 and len(after) == 8 and all(row in after for row in before)


@pytest.mark.parametrize("key", ["base_alpha", "policy.epsilon", "rng.state", "visits"])
def test_resume_with_missing_checkpoint_field_raises(key):
    run = qmaze.train("sample:diamond", episodes=3, seed=1)
    incomplete = replace(
        run, checkpoint={name: run.checkpoint[name] for name in run.checkpoint if name != key}
    )
    with pytest.raises(qmaze.InputError, match=f"no field '{key}'"):
        qmaze.resume(incomplete, episodes=1)


def test_resume_after_saving_version_1_run_again_gives_same_table():
    qmaze.save_run(qmaze.load_run(VERSION_1 / "tabular.npy"), "copy.npy")
    assert (qmaze.resume("copy.npy", episodes=2).q == RESUMED_TABLES["v1-tabular"]).all()


@pytest.mark.parametrize(
    "overrides",
    [{"algorithm": name} for name in list_builtin_names("algorithm") if name != "vin"]
    + [{"exploration": name} for name in list_builtin_names("exploration")],
    ids=str,
)
def test_checkpoint_keys_declare_every_builtin_attribute(overrides):
    agent = create_trainer(resolve_config(load_task("sample:diamond", overrides), overrides)).agent
    undeclared = [
        f"{type(owner).__name__}.{name}"
        for _, owner, name, _ in iter_mutable_attributes(agent)
        if name not in get_checkpoint_keys(type(owner))
    ]
    assert undeclared == []


@pytest.mark.parametrize(
    ("name", "observation", "action_count"), [("dqn", [0, 0, 0, 0], 2), ("tiles", [-0.5, 0], 3)]
)
def test_load_run_version_3_restores_parameters(name, observation, action_count):
    run = qmaze.load_run(VERSION_3 / f"{name}.npy")
    assert run.q is None and run.log.steps.sum() == run.settings["steps"]
    assert run.predict(np.array(observation, float)) in range(action_count)


def test_check_version_3_vin_model_solves_unseen_maze():
    assert qmaze.check(VERSION_3 / "vin.npy", "sample:diamond").moves == 8


def test_resume_version_3_run_continues_epsilon_schedule():
    run = qmaze.resume(VERSION_3 / "schedule.npy", episodes=2)
    assert run.log.epsilon[-2:] == pytest.approx([1 - 10 / 20, 1 - 11 / 20])
