"""The snapshots of an animation."""

from dataclasses import replace

import numpy as np
import pytest

import qmaze
from qmaze.plotting.animation import iter_frame_snapshots


def test_frame_snapshots_equal_shorter_runs():
    settings = {"alpha": 0.5, "q_init": 0, "epsilon": 0.3, "seed": 3, "until": "values"}
    run = qmaze.train("sample:diamond", step_budget=500, **settings)
    frames = [(frame.cost.steps, frame.q.copy()) for frame in iter_frame_snapshots(run, "q.npy")]
    assert len(frames) > 30 and frames[-1][0] == 500
    step_count, q = frames[25]
    assert np.array_equal(q, qmaze.train("sample:diamond", step_budget=step_count, **settings).q)
    assert not np.array_equal(q, run.q)


def test_frame_snapshots_of_irreproducible_table_raise(u_maze_run):
    with pytest.raises(qmaze.InputError, match=r"seed of q\.npy"):
        list(iter_frame_snapshots(replace(u_maze_run, q=u_maze_run.q + 1), "q.npy"))
