"""Training with default settings, pausing and resuming, and the greedy curve."""

import numpy as np
import pytest

import qmaze
from qmaze.config.schema import SETTING_GROUPS
from qmaze.presentation.descriptions import count_learning_episodes
from qmaze.tasks.task import build_task
from qmaze.terminal.episodes import select_episode_rows
from qmaze.training.config_resolver import resolve_config
from qmaze.training.factory import create_trainer
from qmaze.training.trainer import Pause
from tests.helpers.reference import make_maze_text


def build_config(problem, **overrides):
    return resolve_config(build_task(qmaze.load_problem(problem), overrides), overrides)


def parse_table_rows(output):
    return [line.split() for line in output.splitlines() if line.split()[-1:] in OUTCOMES]


OUTCOMES = [["goal"], ["pit"], ["cut"]]


@pytest.mark.parametrize(("name", "moves"), [("diamond", 8), ("small", 28), ("loops", 40)])
def test_train_default_settings_logged_returns_rise_to_optimum(name, moves):
    for seed in range(20 if name == "diamond" else 3):
        run = qmaze.train(f"sample:{name}", seed=seed)
        rows = select_episode_rows(count_learning_episodes(run), None)
        rewards, optimal_return = run.log.reward[rows], 100 - (moves - 1)
        assert (rows[:4] + 1).tolist() == [1, 2, 3, 5]
        assert run.log.steps[: rows[-1] + 1].min() == moves  # all begin at the start state
        assert rewards[:3].mean() < rewards[-3:].mean() and rewards[-1] == optimal_return
        if name != "loops":
            np.testing.assert_allclose(run.q, qmaze.solve(f"sample:{name}").q, atol=1e-6)


def test_train_fixed_first_output_reports_second_phase(cli):
    output = cli("train sample:diamond --seed 3").out
    last = parse_table_rows(output)[-1]
    assert last[1:] == ["93", "8", "goal"]
    assert f"After episode {last[0]}, " in output and "to complete the Q-table" in output


def test_train_pessimistic_init_second_phase_finds_optimum():
    run = qmaze.train("sample:diamond", q_init=-1000, max_steps=20, seed=1)
    assert run.optimal and run.cost.start_episodes < run.cost.episodes
    assert run.greedy.reward[0] < run.greedy.reward[-1] == 93


def test_train_continuing_task_small_alpha_converges():
    run = qmaze.train("sample:gridworld", alpha=0.1, seed=1)
    assert run.status == "done" and run.values[1] == pytest.approx(24.4194, abs=1e-4)


def test_train_walled_off_cell_truncates_second_phase_episodes():
    run = qmaze.train(make_maze_text("S.G#."), seed=1)
    assert run.status == "done" and run.log.steps[run.cost.start_episodes :].max() == 200


@pytest.mark.parametrize(
    ("name", "overrides"),
    [("diamond", {}), ("diamond", {"epsilon": 0.5}), ("4x3", {"algorithm": "q-learning"})],
)
def test_trainer_paused_and_resumed_matches_uninterrupted_run(name, overrides):
    uninterrupted = qmaze.train(f"sample:{name}", seed=2, **overrides)
    repeated_runs = [qmaze.train(f"sample:{name}", **uninterrupted.settings)]
    phase_end_step = int(uninterrupted.log.steps[: uninterrupted.cost.start_episodes].sum())
    for pause_step in {
        phase_end_step - 1,
        min(phase_end_step + 3, uninterrupted.cost.steps - 1),
        uninterrupted.cost.steps - 1,
    }:
        trainer = create_trainer(build_config(f"sample:{name}", seed=2, **overrides))
        while trainer.step_count < pause_step:
            trainer.run(pause=Pause(steps=min(trainer.step_count + 37, pause_step)))
        qmaze.save_run(trainer.build_run(), "paused.npy")
        repeated_runs.append(qmaze.resume("paused.npy"))
    for repeated_run in repeated_runs:
        assert np.array_equal(repeated_run.q, uninterrupted.q)
        assert repeated_run.cost._replace(train_seconds=0) == uninterrupted.cost._replace(
            train_seconds=0
        )
        np.testing.assert_equal(repeated_run.greedy, uninterrupted.greedy)


def test_resume_final_settings_reproduce_table():
    extended_run = qmaze.resume(qmaze.train("sample:loops", seed=1), episodes=30)
    assert np.array_equal(qmaze.train("sample:loops", **extended_run.settings).q, extended_run.q)


OVERRIDE_VALUES = {
    "alpha": 0.1,
    "epsilon": 0.2,
    "q_init": 0,
    "alpha_decay": 0.99,
    "alpha_min": 0.1,
    "alpha_visits": 50,
    "epsilon_decay": 0.99,
    "epsilon_decay_rate": 0.01,
    "epsilon_decay_duration": 100,
    "epsilon_min": 0.1,
    "decay_per": "step",
    "exploration": "softmax",
    "temperature": 1,
    "temperature_decay": 0.99,
    "temperature_min": 1,
    "planning_steps": 3,
    "lambda": 0.5,
    "gamma": 0.95,
    "ucb_c": 2,
    "kappa": 0.01,
    "theta": 0.01,
    "n_steps": 5,
    "critic_alpha": 0.3,
    "barrier": 0.01,
}
# Settings that enable a setting, keyed by the first word of its name.
REQUIRED_SETTINGS = {
    "temperature": {"exploration": "softmax"},
    "planning": {"algorithm": "dyna-q"},
    "lambda": {"algorithm": "q-lambda"},
    "ucb": {"exploration": "ucb"},
    "kappa": {"algorithm": "dyna-q-plus"},
    "theta": {"algorithm": "prioritized-sweeping"},
    "n": {"algorithm": "n-step-sarsa"},
    "barrier": {"algorithm": "actor-critic"},
    "critic": {"algorithm": "actor-critic"},
}
# Prefixes of the settings whose defaults may change when the key is overridden.
DEPENDENT_SETTINGS = {
    "gamma": {"q_init"},  # the best possible return
    "exploration": {"epsilon", "temperature"},
    "alpha_visits": {"until", "tolerance"},  # a step size that decays with visits does not reach Q*
}


@pytest.mark.parametrize("name", SETTING_GROUPS["learning"])
@pytest.mark.parametrize("problem", ["diamond", "loops", "frozenlake"])
@pytest.mark.parametrize("length", [{}, {"episodes": 50}])
def test_resolve_config_single_override_changes_only_related_settings(name, problem, length):
    name_prefix = name.split("_")[0]
    overrides = (
        {"algorithm": "q-learning", "seed": 1} | length | REQUIRED_SETTINGS.get(name_prefix, {})
    )
    defaults = build_config(f"sample:{problem}", **overrides).settings
    changed = build_config(
        f"sample:{problem}", **overrides, **{name: OVERRIDE_VALUES[name]}
    ).settings
    differing = {
        key for key in defaults.keys() | changed.keys() if defaults.get(key) != changed.get(key)
    }
    allowed = {name_prefix, *DEPENDENT_SETTINGS.get(name, ())}
    assert changed[name] == OVERRIDE_VALUES[name]
    assert {key for key in differing - {name} if not key.startswith(tuple(allowed))} == set()
    if name in ("alpha", "epsilon") and problem != "frozenlake":
        assert differing == {name}


def test_greedy_curve_random_starts_evaluates_from_start_state(cli):
    result = cli("train sample:diamond --starts random --episodes 200 --seed 1")
    assert "Greedy" in result.out and parse_table_rows(result.out)[-1][-2] == "93"
    curve = qmaze.load_run("q.npy").greedy
    assert curve.episode[:12].tolist() == [1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 12, 15]
    assert curve.reward[0] == -500 and curve.reward[-1] == 93  # the first is truncated


@pytest.mark.parametrize(("cells", "error"), [(3, 1e-9), (200, 8)])
def test_greedy_curve_with_slip_equals_mean_undiscounted_return(cells, error):
    corridor = make_maze_text("S" + "." * (cells - 2) + "G")
    run = qmaze.train(corridor, slip=0.2, slip_to="stay", starts="random", until="policy", seed=1)
    moves = (cells - 1) / 0.8
    assert run.greedy.reward[-1] == pytest.approx(100 - (moves - 1), abs=error)


def test_greedy_curve_disabled_leaves_table_unchanged():
    config = build_config("sample:4x3", seed=1)
    recorded, unrecorded = (
        create_trainer(config).run(),
        create_trainer(config, records_greedy_curve=False).run(),
    )
    assert np.array_equal(recorded.q, unrecorded.q) and unrecorded.greedy is None


def test_train_exploring_starts_with_planner_raises():
    with pytest.raises(qmaze.InputError, match="takes starts: fixed or random"):
        qmaze.train("sample:diamond", algorithm="explore-sweep", starts="exploring")
