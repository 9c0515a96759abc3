"""Figures of dynamic programming iterations, compared with Sutton & Barto."""

import numpy as np
import pytest

import qmaze
from tests.helpers.figures import get_cell_texts, plot_runs


def test_iteration_maps_match_figure_4_1():
    figure = plot_runs(qmaze.solve("sample:corners", policy="random"), sweeps=[2, 3])
    first_rows = [list(get_cell_texts(axes).values())[:3] for axes in figure.axes]
    assert first_rows == [["-1.75", "-2", "-2"], ["-2.44", "-2.94", "-3"], ["-14", "-20", "-22"]]
    assert min(text.get_size() for axes in figure.axes for text in axes.texts) >= 8


def test_iteration_lines_without_grid_match_figure_4_3():
    value_axes, policy_axes = plot_runs(qmaze.solve("sample:gambler"), sweeps=[1]).axes
    assert value_axes.lines[0].get_ydata() == pytest.approx([0] * 49 + [0.4] * 50)
    assert np.array(policy_axes.lines[-1].get_ydata())[[24, 49, 50]].tolist() == [25, 50, 1]
