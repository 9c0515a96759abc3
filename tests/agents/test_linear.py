"""Linear agents on mazes and MDPs."""

import numpy as np
import pytest

import qmaze
from qmaze.agents.linear.features import TileFeatures
from qmaze.tasks.loader import load_task
from qmaze.training.overrides import load_training_overrides
from qmaze.training.trace import resolve_trace_config, trace_training

CORRIDOR = ["S.G"]
FEATURE_FILE = """
def extract(observation, action):
    return [1.0, observation[1] * (action == 3)]
"""


def extract_bias_and_column(observation, action):
    _, col = observation
    return [1.0, col + 1.0]


@pytest.mark.parametrize("algorithm", ["q-learning", "sarsa", "sarsa-lambda"])
@pytest.mark.parametrize("problem", ["sample:diamond", "sample:4x3", "sample:three-states"])
def test_train_one_hot_features_reproduces_tabular_table(problem, algorithm):
    settings = {"algorithm": algorithm, "steps": 600, "seed": 1}
    expected = qmaze.train(problem, **settings)
    run = qmaze.train(problem, features="one-hot", **settings)
    assert run.settings == expected.settings | {"features": "one-hot"}
    assert run.log.steps.tolist() == expected.log.steps.tolist()
    np.testing.assert_allclose(run.q, expected.q, rtol=1e-9, atol=1e-9)


def test_train_one_hot_features_in_gymnasium_reproduces_tabular_table():
    expected = qmaze.train("gym:Blackjack-v1", episodes=200, eval_episodes=2, seed=0)
    run = qmaze.train("gym:Blackjack-v1", features="one-hot", episodes=200, eval_episodes=2, seed=0)
    np.testing.assert_allclose(run.q, expected.q, atol=1e-12)


def test_trace_feature_function_matches_hand_arithmetic():
    settings = load_training_overrides(
        None, {"features": extract_bias_and_column, "alpha": 0.1, "gamma": 0.5}
    )
    config = resolve_trace_config(load_task(CORRIDOR, settings), settings, 2)
    steps, agent = trace_training(config, 2, [3, 3])
    # Step 1: x = (1, 1) and the error is -1. Step 2: x = (1, 2), Q = -0.3 and the error is 100.3.
    assert agent.weights.tolist() == pytest.approx([-0.1 + 10.03, -0.1 + 20.06])
    assert steps[1].update.changes[0] == pytest.approx((1, 3, -0.3, 49.85, 0.5, 100))


def test_tile_features_shared_tiles_decrease_with_distance():
    features = TileFeatures(
        (4, 1), np.zeros(1), np.ones(1), tilings=8, tiles_per_dimension=4, seed=0
    )
    for row, position in enumerate([0.01, 0.01 + 1 / 16, 0.01 + 1 / 8, 0.01 + 1 / 4]):
        features.encode(row, np.array([position]))
    assert (features.active == features.active[0]).sum(axis=1).tolist() == [8, 6, 4, 0]


def test_train_tile_defaults_finds_optimal_path():
    run = qmaze.train("sample:diamond", features="tiles", seed=0)
    assert run.optimal
    assert run.settings["alpha"] == 1 / run.settings["tilings"]


def test_resume_saved_tile_run_equals_uninterrupted_run(tmp_path):
    settings = {"algorithm": "sarsa-lambda", "features": "tiles", "seed": 0}
    expected = qmaze.train("sample:diamond", steps=300, **settings)
    qmaze.save_run(qmaze.train("sample:diamond", steps=150, **settings), tmp_path / "q.npy")
    assert qmaze.load_run(tmp_path / "q.npy").weights["weights"].any()
    run = qmaze.resume(tmp_path / "q.npy", steps=150)
    np.testing.assert_array_equal(run.weights["weights"], expected.weights["weights"])


def test_feature_file_named_by_config_or_saved_run_is_not_executed(tmp_path):
    (tmp_path / "features.py").write_text(FEATURE_FILE)
    reference = f"{tmp_path / 'features.py'}:extract"
    qmaze.save_run(qmaze.train(CORRIDOR, features=reference, steps=10), tmp_path / "q.npy")
    (tmp_path / "config.yaml").write_text(f"features: {reference}")
    with pytest.raises(qmaze.InputError, match="never runs code"):
        qmaze.train(CORRIDOR, config=tmp_path / "config.yaml")
    with pytest.raises(qmaze.InputError, match="never runs code"):
        qmaze.resume(tmp_path / "q.npy")
    assert qmaze.resume(tmp_path / "q.npy", features=reference).cost.steps == 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"features": lambda *_: [100.0], "alpha": 1}, "diverged"),
        ({"features": lambda *_: [np.nan]}, "finite numbers"),
        ({"features": lambda *_: 1.0}, "1-D array"),
        ({"features": lambda _, action: [1.0] * (action + 1)}, "length changed from 1 to 2"),
        ({"features": lambda *_: 1 / 0}, r"observation \(0, 0\) and action 0: ZeroDivisionError"),
        ({"features": extract_bias_and_column, "q_init": 5}, "Omit q_init"),
        ({"features": "tiles", "algorithm": "dyna-q"}, "q-learning, sarsa or sarsa-lambda"),
        ({"tilings": 4}, "features: tiles"),
    ],
)
def test_train_invalid_features_raises_input_error(settings, message):
    with pytest.raises(qmaze.InputError, match=message):
        qmaze.train(CORRIDOR, steps=200, seed=0, **settings)


@pytest.mark.parametrize("features", ["tiles", extract_bias_and_column])
def test_sweep_linear_rows_equal_train(features):
    settings = {"features": features, "steps": 100}
    frame = qmaze.sweep("sample:diamond", seeds=2, jobs=1, **settings).to_frame()
    for row in frame.itertuples():
        run = qmaze.train("sample:diamond", seed=row.seed, **settings)
        assert row.mean_reward == pytest.approx(run.cost.mean_reward, rel=1e-12)
