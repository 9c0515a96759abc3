"""Custom charts: the plotted numbers, and the errors for invalid options."""

import numpy as np
import pytest

import qmaze
from qmaze.sweeps.results import Sweep
from tests.helpers.figures import (
    find_artists,
    get_legend_labels,
    plot_runs,
    plot_sweep,
    replace_log,
)
from tests.helpers.reference import make_mdp_text

# Each episode has two steps and return 3. Q* is (3, 4), and each update halves the TD error.
CHAIN = make_mdp_text(
    [("s0", "go", "s1", -1, 1), ("s1", "go", "end", 4, 1)], terminal=["end"], gamma=1
)
CHAIN_SETTINGS = {"alpha": 0.5, "q_init": 0, "seed": 1}
# After each episode, Q is (-0.5, 2), (0.25, 3) and (1.125, 3.5).
CHAIN_ERRORS = [2.75, 1.875, 1.1875]


def draw_chart(*sources, **options):
    """Return the axes, and the [x, y] data of each line by legend label."""
    figure = (plot_sweep if isinstance(sources[0], Sweep) else plot_runs)(*sources, **options)
    (axes,) = figure.axes
    lines = [line.get_xydata().T.tolist() for line in find_artists(axes, "mean")]
    return axes, dict(zip(get_legend_labels(figure) or [""], lines, strict=False))


def get_single_line(source, **options):
    (line,) = draw_chart(source, **options)[1].values()
    return line


@pytest.fixture(scope="module")
def chain_sources():
    """The same training as one run, and as sweeps of fixed episode and step counts."""
    settings = {"seeds": 2, "record": "return,error", "jobs": 1} | CHAIN_SETTINGS
    return {
        "run": qmaze.train(CHAIN, episodes=3, **CHAIN_SETTINGS),
        "episodes": qmaze.sweep(CHAIN, episodes=3, **settings),
        "steps": qmaze.sweep(CHAIN, steps=6, **settings),
    }


@pytest.mark.parametrize("source", ["run", "episodes", "steps"])
@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("reward", [3, 3, 3]),
        ("steps", [2, 2, 2]),
        ("cumulative-reward", [3, 6, 9]),
        ("episodes", [1, 2, 3]),
    ],
)
def test_chart_episode_metric_matches_hand_values(chain_sources, source, metric, expected):
    for unit, counts in (("episodes", [1, 2, 3]), ("steps", [2, 4, 6])):
        x, y = get_single_line(chain_sources[source], x=unit, y=metric)
        assert [y[x.index(count)] for count in counts] == expected


@pytest.mark.parametrize(
    ("source", "x"), [("run", "episodes"), ("run", "steps"), ("episodes", None), ("steps", None)]
)
def test_chart_error_and_return_match_hand_values(chain_sources, source, x):
    _, errors = get_single_line(chain_sources[source], x=x, y="error")
    assert (errors if len(errors) == 3 else errors[1::2]) == pytest.approx(CHAIN_ERRORS)
    _, returns = get_single_line(chain_sources[source], x=x, y="return")
    assert set(returns) == {3}


def test_chart_recorded_return_follows_policy_without_changing_runs():
    settings = {"episodes": 40, "seed": 1, "seeds": 1, "jobs": 1}
    unrecorded = qmaze.sweep("sample:diamond", **settings)
    recorded = qmaze.sweep("sample:diamond", record="return", **settings)
    _, returns = get_single_line(recorded, y="return")
    assert (returns[0], returns[-1]) == pytest.approx((-10, 42.612659))
    assert unrecorded.summaries == recorded.summaries
    with pytest.raises(qmaze.InputError, match="--episodes N --record return"):
        draw_chart(unrecorded, y="return")


def test_chart_infinite_return_leaves_gap():
    sweep = qmaze.sweep("sample:cliff", episodes=100, seeds=2, jobs=1, record="return")
    _, returns = get_single_line(sweep, y="return")
    assert (returns[0], returns[-1]) == (-np.inf, -13)


def test_chart_return_label_states_discounting(u_maze_run):
    def get_label(run, metric):
        return draw_chart(run, x="seed", y=metric)[0].get_ylabel()

    assert get_label(u_maze_run, "reward").startswith("Undiscounted return")
    assert get_label(u_maze_run, "return").startswith("Discounted return")
    blackjack_run = qmaze.train("gym:Blackjack-v1", episodes=20, seed=1)
    assert get_label(blackjack_run, "return").startswith("Undiscounted return")


def test_chart_regret_of_run_accumulates_gap_to_optimal_return(u_maze_run):
    run = replace_log(u_maze_run, [90, 97, 50], [11, 4, 51])  # the optimal return is 100 - 3
    assert get_single_line(run, y="regret") == [[1, 2, 3], [7, 7, 54]]
    assert get_single_line(run, x="steps", y="regret") == [[11, 15, 66], [7, 7, 54]]
    assert get_single_line(run, x="seed", y="regret") == [[1], [54]]


def test_chart_regret_of_sweep_is_mean_over_seeds(write):
    maze = write("corridor.txt", "S..G\n")  # the optimal return is 100 - 2
    settings = {"episodes": 5, "epsilon": 0.5, "q_init": 0, "starts": "fixed"}
    returns = [qmaze.train(maze, seed=seed, **settings).log.reward for seed in (1, 2)]
    expected = (98 - np.mean(returns, axis=0)).cumsum()
    sweep = qmaze.sweep(maze, seed=1, seeds=2, jobs=1, **settings)
    assert get_single_line(sweep, y="regret")[1] == pytest.approx(expected)
    assert get_single_line(sweep, x="size", y="regret")[1] == pytest.approx(expected[-1:])
    write("corridor.txt", "S.G\n")
    with pytest.raises(qmaze.InputError, match="moved or changed"):
        draw_chart(sweep, y="regret")


@pytest.mark.parametrize(
    ("problem", "message"), [("gym:Blackjack-v1", "no model"), ("sample:blocking", "changes")]
)
def test_chart_regret_without_fixed_optimum_raises(problem, message):
    with pytest.raises(qmaze.InputError, match=message):
        draw_chart(qmaze.train(problem, episodes=2, seed=1), y="regret")


def test_chart_sweep_against_setting_or_size_has_point_per_value(write):
    mazes = [write("long.txt", "S....G\n"), write("short.txt", "S.G\n")]
    vary = {"algorithm": "q-learning,dyna-q", "planning_steps": "1,4"}
    sweep = qmaze.sweep(mazes, vary=vary, episodes=60, seeds=2, gamma=1, jobs=1)
    _, lines = draw_chart(sweep, x="size", y="return")
    labels = ["q-learning", "dyna-q, planning_steps 1", "dyna-q, planning_steps 4"]
    assert lines == {label: [[2, 5], [99, 96]] for label in labels}
    _, lines = draw_chart(sweep, x="planning-steps", y="reward")
    returns = [summary.training_reward.mean for summary in sweep.summaries]
    assert lines["long.txt, q-learning"] == [[1, 4], [returns[0]] * 2]
    assert lines["long.txt, dyna-q"] == [[1, 4], returns[1:3]]
    axes, _ = draw_chart(sweep, x="algorithm", y="steps")
    assert [text.get_text() for text in axes.get_xticklabels()] == ["q-learning", "dyna-q"]


def test_chart_solver_iterations_and_residuals_match_hand_values():
    runs = [
        qmaze.solve(maze, method=method, gamma=0.9)
        for method in ("value", "policy")
        for maze in (np.array([list("S..G")]), np.array([list("S......G")]))
    ]
    _, lines = draw_chart(*runs, x="size", y="sweeps")
    # Values propagate one cell per iteration, and one more iteration detects convergence.
    assert lines["value iteration"] == [[3, 7], [4, 8]]
    assert lines["policy iteration"][0] == [3, 7]
    assert get_single_line(runs[0], y="residual")[1] == pytest.approx([100, 90, 81, 0])


def test_chart_axis_options_set_scales_limits_and_smoothing():
    run = qmaze.train("sample:cliff", "sample:cliff", episodes=50, seed=1)
    axes, _ = draw_chart(run, ylim="-100..0")
    assert (axes.get_yscale(), axes.get_ylim()) == ("linear", (-100, 0))
    axes, lines = draw_chart(run, y="steps", xscale="log", yscale="log", xlim=(2, None), smooth=1)
    assert (axes.get_xscale(), axes.get_yscale(), axes.get_xlim()[0]) == ("log", "log", 2)
    assert lines[""][1] == run.log.steps.tolist()
