"""The setting `bins`, and the maps of two-dimensional observations."""

import numpy as np
import pytest

import qmaze
from qmaze.mdp.gym.discretizer import BinEncoder, Bins

MOUNTAIN_CAR = "gym:MountainCar-v0"
SHORT_RUN = {"steps": 400, "eval_episodes": 2, "seed": 0}


@pytest.fixture(scope="module")
def binned_run():
    return qmaze.train(MOUNTAIN_CAR, bins=[9, 7], **SHORT_RUN)


@pytest.mark.parametrize(
    ("observation", "expected"),
    [([0, -1], 0), ([0.49, 0.1], 3), ([0.5, -0.1], 4), ([1, 1], 7), ([-1e30, 1e30], 1)],
)
def test_bin_encoder_observation_returns_row_major_index(observation, expected):
    encoder = BinEncoder((Bins(0, 1, 4), Bins(-1, 1, 2)))
    assert encoder[np.array(observation, float)] == expected


@pytest.mark.parametrize("observation", [[0.0], [np.nan, 0.0], [np.inf, 0.0], "text", None])
def test_predict_invalid_observation_raises_input_error(binned_run, observation):
    with pytest.raises(qmaze.InputError, match="2 finite numbers"):
        binned_run.predict(observation)


def test_train_bounded_dimensions_uses_declared_ranges(binned_run):
    assert binned_run.q.shape == (63, 3)
    np.testing.assert_allclose(
        binned_run.problem.simulator.bins, [(-1.2, 0.6, 9), (-0.07, 0.07, 7)], rtol=1e-6
    )


def test_train_unbounded_dimensions_uses_sampled_ranges():
    run = qmaze.train("gym:CartPole-v1", bins=3, **SHORT_RUN)
    assert run.q.shape == (81, 2)
    assert -5 < run.problem.simulator.bins[1].low < 0 < run.problem.simulator.bins[1].high < 5


def test_saved_binned_run_predicts_evaluates_and_resumes(binned_run, tmp_path):
    qmaze.save_run(binned_run, tmp_path / "q.npy")
    loaded = qmaze.load_run(tmp_path / "q.npy")
    for position_bin, velocity_bin in np.ndindex(9, 7):
        observation = np.array([-1.1 + 0.2 * position_bin, -0.06 + 0.02 * velocity_bin])
        assert loaded.predict(observation) == binned_run.policy[7 * position_bin + velocity_bin]
    options = {"episodes": 2, "seed": 0}
    assert qmaze.evaluate(loaded, MOUNTAIN_CAR, **options) == qmaze.evaluate(binned_run, **options)
    assert qmaze.evaluate(loaded, **options) == qmaze.evaluate(binned_run, **options)
    resumed = qmaze.resume(loaded, steps=200)
    assert resumed.problem.simulator.bins == binned_run.problem.simulator.bins
    assert resumed.visits.sum() == 600


def test_train_initial_table_with_bins_starts_from_table():
    run = qmaze.train(MOUNTAIN_CAR, bins=20, initial_table=np.full((400, 3), 7.0), **SHORT_RUN)
    assert run.q[0].tolist() == [7, 7, 7]


def test_sweep_varied_bins_rows_equal_train():
    settings = {"steps": 300, "eval_episodes": 2}
    sweep = qmaze.sweep("gym:CartPole-v1", vary={"bins": [2, 5]}, seeds=1, jobs=1, **settings)
    expected = [qmaze.train("gym:CartPole-v1", bins=bins, seed=0, **settings) for bins in (2, 5)]
    assert sweep.to_frame().episodes.tolist() == [run.cost.episodes for run in expected]


@pytest.mark.parametrize(
    ("problem", "settings", "message"),
    [
        ("sample:diamond", {"bins": 5}, "discrete states"),
        (MOUNTAIN_CAR, {"bins": "5x5x5"}, "3 counts"),
        (MOUNTAIN_CAR, {"bins": 2000}, "too many for a table"),
        (MOUNTAIN_CAR, {"bins": 5, "algorithm": "dqn"}, "does not use bins"),
    ],
)
def test_train_invalid_bins_raises_input_error(problem, settings, message):
    with pytest.raises(qmaze.InputError, match=message):
        qmaze.train(problem, **settings)


def get_map_axes(run):
    return [axes for axes in run.plot("policy").axes if axes.images]


def test_plot_binned_run_labels_axes_in_observation_units(binned_run):
    for axes in get_map_axes(binned_run):
        assert (axes.get_xlabel(), axes.get_ylabel()) == ("Position", "Velocity")
        assert -1.21 < axes.get_xlim()[0] < -0.5 < axes.get_xlim()[1] < 0.61


def test_plot_linear_run_policy_map_agrees_with_predict():
    run = qmaze.train(MOUNTAIN_CAR, algorithm="sarsa-lambda", steps=400, eval_episodes=2, seed=0)
    _, policy_axes = get_map_axes(run)
    colors = policy_axes.images[0].get_array()[50]
    velocity = np.linspace(-0.07, 0.07, 100)[50]
    actions = [run.predict(np.array([x, velocity])) for x in np.linspace(-1.2, 0.6, 100)]
    pairs = set(zip(actions, map(tuple, colors.tolist()), strict=True))
    assert len(pairs) == len(set(actions)) == len({color for _, color in pairs}) > 1
