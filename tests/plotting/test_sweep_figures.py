"""Mean curves, heat maps and rankings of sweeps, compared with individual runs."""

import numpy as np
import pytest

import qmaze
from tests.helpers.figures import find_artists, get_cell_texts, get_legend_labels, plot_sweep


def test_sweep_overview_shows_mean_curves_bands_and_heatmap(write):
    maze, settings = write("corridor.txt", "S..G\n"), {"episodes": 6, "q_init": 0}
    vary = {"alpha": "0.5,1", "epsilon": "0.2,0.6,1"}
    sweep = qmaze.sweep(maze, vary=vary, seed=1, seeds=3, jobs=1, **settings)
    runs = [qmaze.train(maze, alpha=0.5, epsilon=0.6, seed=seed, **settings) for seed in (1, 2, 3)]
    returns = np.array([run.log.reward for run in runs])

    figure = plot_sweep(sweep)
    axes = figure.axes[0]
    assert get_legend_labels(figure)[1] == "alpha 0.5, epsilon 0.6"
    assert find_artists(axes, "mean")[1].get_ydata() == pytest.approx(returns.mean(axis=0), 1e-4)
    band = find_artists(axes, "band")[1].get_paths()[0].vertices
    # 4.303 is the critical value of Student's t with two degrees of freedom.
    upper_bound = returns[:, 0].mean() + 4.303 * returns[:, 0].std(ddof=1) / 3**0.5
    assert band[band[:, 0] == 1, 1].max() == pytest.approx(upper_bound, rel=1e-3)
    assert find_artists(axes, "optimum")[0].get_ydata()[0] == 98

    (heatmap,) = (axes for axes in figure.axes[2:] if "return" in axes.get_title("left"))
    assert (heatmap.get_ylabel(), heatmap.get_xlabel()) == ("alpha", "epsilon")
    texts = get_cell_texts(heatmap)
    assert len(texts) == 6 and texts[0, 1] == f"{returns.mean():.3g}"

    write("corridor.txt", "S.G\n")
    assert not find_artists(plot_sweep(sweep, kind="curve").axes[0], "optimum")


def test_sweep_without_curves_shows_ranking_with_labels_in_grid_order():
    sweep = qmaze.sweep("S..G\n", vary={"alpha": "0.1,1"}, seed=1, seeds=1, jobs=1)
    expected = [
        qmaze.train("S..G\n", alpha=alpha, seed=1).cost.first_optimal_step for alpha in (0.1, 1)
    ]
    for labels, names in ((None, ["alpha 0.1", "alpha 1"]), ("slow,fast", ["slow", "fast"])):
        axes = plot_sweep(sweep, labels=labels).axes[0]
        ticks = [tick.get_text() for tick in axes.get_yticklabels()]
        steps = dict(zip(ticks, find_artists(axes, "steps-to-optimal")[0].get_xdata(), strict=True))
        assert steps == dict(zip(names, expected, strict=True))
    with pytest.raises(qmaze.InputError, match="--episodes"):
        plot_sweep(sweep, kind="curve")
    with pytest.raises(qmaze.InputError, match="two varied settings"):
        plot_sweep(sweep, kind="heatmap")
