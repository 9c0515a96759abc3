"""Value ranges, and rankings that account for sampling variance."""

import csv
import math
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import qmaze
from qmaze.sweeps.ranking import assign_ranks
from qmaze.sweeps.request import build_sweep_request
from qmaze.sweeps.results import CombinationSummary
from qmaze.sweeps.statistics import compute_summary_metrics, merge_sums, stack_run_metrics, sum_runs
from qmaze.utils.shell import quote_shell_argument

# The `first_optimal_step` of a run that never becomes optimal (right-censored).
NEVER = math.nan


def make_summary(first_optimal_steps, length=1000, reward=0.0, updates_per_step=1):
    """Summarise runs of `length` steps that are optimal from `first_optimal_steps` onward."""
    first_optimal_steps = np.array(first_optimal_steps, float)
    steps = np.full(len(first_optimal_steps), length)
    metrics = {
        "optimal": ~np.isnan(first_optimal_steps),
        "mean_reward": reward + np.resize([-1, 1], len(first_optimal_steps)),
        "steps": steps,
        "updates": updates_per_step * steps,
        "first_optimal_step": first_optimal_steps,
        "first_optimal_update": updates_per_step * first_optimal_steps,
    }
    values = stack_run_metrics(metrics)
    sums = merge_sums([sum_runs(row[None]) for row in values])
    return CombinationSummary("m", {}, "", {}, rank=0, tied=False, **compute_summary_metrics(sums))


def compute_ranks(rank_by, *summaries):
    return [entry.rank for entry in assign_ranks(list(summaries), rank_by)]


@pytest.mark.parametrize("rank_by", ["optimal", "steps", "updates", "reward"])
@pytest.mark.parametrize("runs", [2, 10, 1000])
def test_assign_ranks_single_success_is_ignored(rank_by, runs):
    one_success = make_summary([5] + [NEVER] * (runs - 1), length=10, reward=-50)
    assert compute_ranks(rank_by, one_success, make_summary([NEVER] * runs, reward=-20)) == [2, 1]
    assert compute_ranks(rank_by, one_success, make_summary([900] * runs, reward=-20)) == [2, 1]


@pytest.mark.parametrize(("runs", "required_count"), [(10, 4), (1000, 5)])
def test_assign_ranks_significant_fraction_counts(runs, required_count):
    high_reward = make_summary([NEVER] * runs, reward=10)
    for success_count, expected in (required_count - 1, [2, 1]), (required_count, [1, 2]):
        assert (
            compute_ranks(
                "optimal",
                make_summary([5] * success_count + [NEVER] * (runs - success_count)),
                high_reward,
            )
            == expected
        )


def test_steps_to_optimal_censored_runs_add_steps():
    # (8 x 100 + 2 x 1,000) / 8 = 350, although each successful run took 100 steps.
    censored, uncensored = make_summary([100] * 8 + [NEVER] * 2), make_summary([300] * 10)
    assert censored.steps_to_optimal.mean == 350
    assert compute_ranks("steps", censored, uncensored) == [2, 1]


def test_stack_run_metrics_optimal_at_end_uses_final_step():
    metrics = {"optimal": True, "mean_reward": 1, "steps": 40, "updates": 200}
    missing_checks = {"first_optimal_step": None, "first_optimal_update": None}
    assert stack_run_metrics(metrics | missing_checks)[:6].tolist() == [1, 1, 40, 40, 200, 200]


def test_assign_ranks_each_metric_selects_different_best():
    reliable, fewest_steps = (
        make_summary([500] * 10),
        make_summary([10] * 9 + [NEVER], updates_per_step=50),
    )
    fewest_updates, high_reward = (
        make_summary([200] * 9 + [NEVER]),
        make_summary([NEVER] * 10, reward=5),
    )
    for index, rank_by in enumerate(["optimal", "steps", "updates", "reward"]):
        assert (
            compute_ranks(rank_by, reliable, fewest_steps, fewest_updates, high_reward)[index] == 1
        )


def test_assign_ranks_insignificant_difference_is_tied():
    # The standard error is 10 / sqrt(19), so the 95% half-width is 4.80 (6.79 for a difference).
    summaries = [make_summary([mean - 10, mean + 10] * 10) for mean in (107, 100, 106)]
    summaries += [make_summary([50] * 19 + [NEVER]), make_summary([50] * 5 + [NEVER] * 15)]
    actual = [(entry.rank, entry.tied) for entry in assign_ranks(summaries, "optimal")]
    assert actual == [(3, False), (1, True), (2, True), (4, True), (5, False)]


def test_steps_to_optimal_uncensored_gives_clipped_t_interval():
    first_optimal_steps = [100, 140, 90, 200, 120]
    bounds = stats.t.interval(0.95, 4, 130, stats.sem(first_optimal_steps))
    assert make_summary(first_optimal_steps).steps_to_optimal == pytest.approx((130, *bounds), 1e-4)
    assert make_summary([10, 900]).steps_to_optimal.low == 0


def test_steps_to_optimal_censored_interval_has_95_percent_coverage():
    # Times are exponential with mean 800, so 29% of runs are censored at 1,000 steps.
    times = np.random.default_rng(1).exponential(800, (400, 100))
    actual = [make_summary(np.where(row < 1000, row, NEVER)).steps_to_optimal for row in times]
    assert 0.92 < np.mean([low < 800 < high for _, low, high in actual]) < 0.98


@pytest.mark.parametrize(
    ("name", "text", "values"),
    [
        ("alpha", "0.1..1/10", [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1]),
        ("alpha", "1e-3..1/4/log", [0.001, 0.01, 0.1, 1]),
        ("alpha", ["auto", "1 .. 0.5 / 2"], ["auto", 1, 0.5]),
        ("q_init", "-0.1..0.2/4", [-0.1, 0, 0.1, 0.2]),
        ("step_reward", "-100..-1/3/log", [-100, -10, -1]),
        ("slip", "0..1/3", [0, 0.5, 1]),
        ("slip", "0..1/2/3", [0, 0.25, 0.5]),
        ("planning_steps", "0..3,50", [0, 1, 2, 3, 50]),
        ("planning_steps", "1..4/6/log", [1, 2, 3, 4]),
    ],
)
def test_build_sweep_request_range_expands_to_values(name, text, values):
    assert build_sweep_request(["sample:diamond"], None, {}, {name: text}, None).vary == {
        name: values
    }


def test_sweep_new_rank_by_reranks_without_training(cli, write):
    write("c.yaml", "vary:\n  epsilon: 0..0.8/3\nrank_by: steps\nepisodes: 40\nseeds: 3\n")
    first = cli("sweep sample:diamond -c c.yaml -j1 -o out --json").json
    assert (first["rank_by"], first["runs"], first["status"]) == ("steps", 9, "done")
    assert first["varied"] == {"epsilon": [0, 0.4, 0.8]}
    assert [entry["rank"] for entry in first["ranking"]] == [1, 2, 3]
    rows = Path(first["files"]["results"]).read_bytes()

    options = {"config": "c.yaml", "output": "out", "rank_by": "reward"}
    sweep = qmaze.sweep("sample:diamond", **options)
    assert sweep == qmaze.load_sweep("out") and Path("out/results.csv").read_bytes() == rows
    rewards = {entry["label"]: entry["training_reward"]["mean"] for entry in first["ranking"]}
    assert [entry.label for entry in sweep.ranking()] == sorted(rewards, key=rewards.get)[::-1]
    assert f": {sweep.ranking()[0].label}." in Path("out/best.yaml").read_text()


def test_summary_command_special_characters_are_quoted(cli, write):
    cli("sweep --seeds 1 -o out --start 0,0", [write("Ann's maze & co.txt", "..G")])
    with Path("out/summary.csv").open(newline="") as stream:
        (row,) = csv.DictReader(stream)
    assert row["command"] == 'qmaze train "Ann\'s maze & co.txt" --start "0,0"'
    assert shlex.split(quote_shell_argument("a$b `c`.txt")) == ["a$b `c`.txt"]
