"""Maps over tuple observations, and the display names of toy-text environments."""

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from matplotlib.colors import to_rgba

import qmaze
from qmaze.plotting.layout import build_figure
from qmaze.plotting.observation_maps import MapAxis, MapSlice, draw_value_policy_maps
from qmaze.plotting.options import TextOptions
from qmaze.plotting.style import CATEGORY_COLORS
from tests.helpers.figures import get_legend_labels, plot_runs

FIRST_ACTION, SECOND_ACTION = map(to_rgba, CATEGORY_COLORS[:2])


def get_color_at(axes, x, y):
    """Return the RGBA colour that is rendered at the data coordinates (x, y)."""
    canvas = axes.get_figure(root=True).canvas
    canvas.draw()
    column, row = axes.transData.transform((x, y)).astype(int)
    return pytest.approx(tuple(np.asarray(canvas.buffer_rgba())[-row, column] / 255), abs=0.01)


def test_blackjack_maps_place_each_observation_at_sum_card_and_ace():
    qmaze.save_run(qmaze.train("gym:Blackjack-v1", episodes=20, seed=1), "q.npy")
    q, visits = np.zeros((32, 11, 2, 2)), np.zeros((32, 11, 2), int)
    q[20, 3, 0], q[13, 10, 1] = (0.75, -1), (-0.5, -0.25)
    visits[20, 3, 0] = visits[13, 10, 1] = 1
    run = replace(qmaze.load_run("q.npy"), q=q.reshape(-1, 2), visits=visits.ravel())
    figure = plot_runs(run, kind="policy")
    _, ace_values, no_ace_policy, ace_policy = figure.axes
    assert ace_policy.get_title("left") == "Greedy policy: usable ace = 1"
    assert ace_policy.get_ylabel() == "Player sum"
    assert ace_policy.get_xlabel().startswith("Dealer card")
    assert (ace_policy.get_xlim(), ace_policy.get_ylim()) == ((2.5, 10.5), (12.5, 20.5))
    assert get_legend_labels(figure) == ["stick", "hit", "not visited"]
    assert get_color_at(no_ace_policy, 3, 20) == FIRST_ACTION
    assert get_color_at(ace_policy, 10, 13) == SECOND_ACTION
    assert get_color_at(ace_policy, 3, 20) == (1, 1, 1, 1)
    assert ace_values.child_axes[0].get_ylim() == (-0.25, 0.75)
    assert len(plot_runs(run, kind="visits").axes) == 2
    with pytest.raises(qmaze.InputError, match=r"no Q\*"):
        plot_runs(run, kind="error")


def test_value_policy_maps_accept_continuous_axes():
    section = partial(
        draw_value_policy_maps,
        x_axis=MapAxis("Position", np.array([-1, 0, 1.0])),
        y_axis=MapAxis("Velocity", np.array([-0.25, 0.25])),
        slices=[MapSlice("", np.arange(6.0).reshape(2, 3), np.array([[0, 0, 1], [0, 0, 0]]))],
        action_labels=["left", "right"],
    )
    _, policy_axes = build_figure(7.5, [section], TextOptions()).axes
    assert (policy_axes.get_xlim(), policy_axes.get_ylim()) == ((-1.5, 1.5), (-0.5, 0.5))
    assert get_color_at(policy_axes, 1, -0.25) == SECOND_ACTION
    assert get_color_at(policy_axes, 1, 0.25) == FIRST_ACTION


def test_taxi_table_has_action_labels_after_reloading():
    qmaze.save_run(qmaze.solve(gymnasium.make("Taxi-v4")), "q.npy")
    run = qmaze.load_run("q.npy")
    labels = [tick.get_text() for tick in plot_runs(run).axes[0].get_xticklabels()]
    assert labels == ["south", "north", "east", "west", "pickup", "dropoff"]
    assert run.task.mdp.action_names == tuple("012345")


def test_action_labels_under_action_wrapper_are_numbers():
    environment = gymnasium.make("Blackjack-v1")
    swapped = gymnasium.wrappers.TransformAction(environment, lambda action: 1 - action, None)
    assert qmaze.load_problem(swapped).action_labels == ("0", "1")
