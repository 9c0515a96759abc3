"""Unconverged states are dimmed in the terminal and in plots."""

from dataclasses import replace

import numpy as np

import qmaze
from qmaze.plotting.colormaps import compute_state_layer
from qmaze.presentation.state_masks import get_converged_mask, get_terminating_policy_mask


def test_masks_exclude_unconverged_states(cli):
    run = qmaze.train("S...G\n", episodes=20, seed=1)
    run.q[:] = qmaze.solve("S...G\n").q
    assert get_converged_mask(run)[:4].all()
    run.q[1, 3] = 105  # the optimal action, still at its optimistic initial value
    run.q[0, 0] = run.q[0].max()  # a tie with an action into the wall
    assert get_converged_mask(run)[:4].tolist() == [False, False, True, True]
    assert (
        np.isnan(compute_state_layer(run, "policy")[:2]).all()
        and not np.isnan(compute_state_layer(run, "error")[:2]).any()
    )
    qmaze.save_run(run, "q.npy")
    assert "(105)" in cli("show q.npy --view values").out
    run.q[2] = 0, 0, 90, 0  # left, so that cells 1 and 2 form a cycle
    looping = replace(run, q=run.q)
    assert get_terminating_policy_mask(looping)[:4].tolist() == [False, False, False, True]
