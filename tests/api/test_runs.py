"""`qmaze.train`, `qmaze.solve` and `qmaze.resume`."""

import numpy as np
import pytest

import qmaze

ROWS = [[0, 1, 0], [0, 1, 0], [0, 0, 2]]


def test_train_table_matches_cli(cli):
    cli("train sample:diamond --algorithm q-lambda --lambda 0.7 --episodes 20 --seed 3")
    run = qmaze.train("sample:diamond", algorithm="q-lambda", lambda_=0.7, episodes=20, seed=3)
    assert np.array_equal(run.q, np.load("q.npy"))


@pytest.mark.parametrize("problem", [ROWS, np.array(ROWS), "S#.\n.#.\n..G"])
def test_solve_and_sweep_accept_list_array_and_text(problem):
    assert qmaze.solve(problem).path == [(0, 0), (1, 0), (2, 0), (2, 1), (2, 2)]
    assert [row["moves"] for row in qmaze.sweep(problem, seeds=1).rows()] == [4]


def test_solve_diamond_matches_known_values():
    expected = [37.351393, 42.612659, 37.351393, 37.351393]
    assert qmaze.solve("sample:diamond", "sample:textbook").q[0] == pytest.approx(expected)
    with pytest.raises(qmaze.InputError, match="does not use alpha"):
        qmaze.solve("sample:diamond", alpha=0.5)


def test_resume_saved_run_matches_uninterrupted_run():
    settings = {"config": "sample:textbook", "seed": 1}
    files = qmaze.save_run(qmaze.train("sample:diamond", episodes=40, **settings), "runs/a.npy")
    resumed = qmaze.resume(qmaze.load_run(files["table"]), episodes=20)
    assert np.array_equal(resumed.q, qmaze.train("sample:diamond", episodes=60, **settings).q)
