"""The runs, output files and terminal output of a sweep."""

import csv
import json
import math
import shlex
import statistics
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import qmaze
from qmaze.sweeps import statistics as sweep_statistics
from qmaze.utils.files import resolve_path

FIXTURE = Path(__file__).parents[1] / "fixtures" / "v1" / "sweep"


def read_csv(path):
    with Path(path).open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_sweep_cliff_config_reproduces_example_6_6(cli):
    result = cli("sweep -c sample:cliff-sweep -o out")
    assert result.code == 0
    sweep = qmaze.load_sweep("out")
    q_learning, sarsa = sweep.curves()
    # Sutton & Barto, example 6.6.
    assert q_learning.reward.mean[400:].mean() == pytest.approx(-50, abs=4)
    assert sarsa.reward.mean[400:].mean() == pytest.approx(-28, abs=4)
    assert q_learning.summary.share_optimal.mean > 0.95 > 0.1 > sarsa.summary.share_optimal.mean
    assert "*1  q-learning" in result.out and " 2  sarsa" in result.out
    assert "Differs" not in result.out
    assert cli("train sample:cliff -c out/best.yaml --seed 0 --json").json["moves"] == 13


def test_sweep_summary_command_reproduces_each_row(cli):
    vary = "--vary algorithm=q-learning,dyna-q --vary planning-steps=1,3 --vary step_reward=-1,-2"
    cli("sweep sample:diamond --episodes 5 --seeds 2 --seed 7 --start 2,2 -o out", vary)
    rows, summaries = list(qmaze.load_sweep("out").rows()), read_csv("out/summary.csv")
    assert [(row["algorithm"], row["planning_steps"]) for row in rows[::4]] == [
        ("q-learning", None),
        ("dyna-q", 1),
        ("dyna-q", 3),
    ]
    assert [row["seed"] for row in rows] == [7, 8] * 6
    assert [row["step_reward"] for row in read_csv("out/results.csv")[:4]] == [
        "-1",
        "-1",
        "-2",
        "-2",
    ]
    for index, row in enumerate(rows):
        command = shlex.split(summaries[index // 2]["command"])[1:]
        train_report = cli(command, "--json --seed", row["seed"]).json
        scalars = {key for key, value in train_report.items() if not isinstance(value, dict)}
        for key in scalars - {"input", "path", "train_seconds", "start_episodes"}:
            assert row[key] == train_report[key]


def test_sweep_dqn_ignores_tabular_settings(cli):
    vary = "--vary algorithm=q-learning,dqn --vary alpha=0.5,1"
    assert (
        cli("sweep sample:diamond --hidden 16 --episodes 20 --seeds 2 -j1 -o out", vary).code == 0
    )
    *tabular, dqn = qmaze.load_sweep("out").summaries
    assert [summary.settings["alpha"] for summary in tabular] == [0.5, 1]
    assert (dqn.label, dqn.runs, dqn.settings["hidden"]) == ("dqn", 2, [16])


def test_sweep_curves_and_intervals_match_individual_runs():
    settings = {"episodes": 6, "epsilon": 0.3, "step_reward": -0.1}
    sweep = qmaze.sweep("sample:diamond", seeds=7, **settings)
    logs = [qmaze.train("sample:diamond", seed=seed, **settings).log for seed in range(7)]
    (curve,) = sweep.curves()
    assert curve.episode.tolist() == [1, 2, 3, 4, 5, 6]
    for band, name in (curve.reward, "reward"), (curve.steps, "steps"):
        values = np.array([getattr(log, name) for log in logs])
        low, high = stats.t.interval(0.95, 6, values.mean(axis=0), stats.sem(values))
        low = low.clip(min=0) if name == "steps" else low
        assert np.allclose(band, [values.mean(axis=0), low, high], rtol=1e-4, atol=1e-2)
    means = [log.reward.mean() for log in logs]
    bounds = stats.t.interval(0.95, 6, statistics.mean(means), stats.sem(means))
    assert curve.summary.training_reward == pytest.approx((statistics.mean(means), *bounds), 1e-4)


def test_sweep_long_single_seed_curve_is_binned_without_band():
    Path("line.txt").write_text("S.G\n")
    (curve,) = qmaze.sweep("line.txt", seeds=1, episodes=2000, epsilon=0.5).curves()
    steps = qmaze.train("line.txt", seed=0, episodes=2000, epsilon=0.5).log.steps
    assert curve.episode.tolist() == list(range(2, 2001, 2))
    assert curve.steps.mean.tolist() == steps.reshape(-1, 2).mean(axis=1).tolist()
    assert np.isnan(curve.steps.low).all()


def test_statistics_intervals_match_reference_values():
    # With mean 0 and standard error 1, the upper bound is the tabulated Student's t quantile.
    for count, quantile in (2, 12.706), (5, 2.776), (31, 2.042):
        estimate = sweep_statistics.compute_mean_estimate(np.array([count, 0, count * (count - 1)]))
        assert estimate.high == pytest.approx(quantile, abs=5e-4)
    for success_count in (0, 3, 10):
        wilson = stats.binomtest(success_count, 10).proportion_ci(method="wilson")
        assert sweep_statistics.compute_proportion_estimate(success_count, 10) == pytest.approx(
            (success_count / 10, *wilson)
        )
    sums = sweep_statistics.sum_runs(np.array([[1.0], [math.nan], [3.0], [math.nan]]))
    assert sums.tolist() == [[2], [4], [2]]


def test_sweep_varied_algorithms_share_stopping_rule(cli):
    result = cli("sweep sample:diamond --vary algorithm=q-learning,sarsa --seeds 2 -o out")
    first, second = (summary.settings for summary in qmaze.load_sweep("out").summaries)
    assert first["until"] == second["until"] == "path"
    unequal = {name for name in first if first[name] != second[name]} - {"algorithm"}
    printed = {line.split()[1] for line in result.out.splitlines() if line.startswith("Differs")}
    assert unequal and printed == {f"{name}:" for name in unequal}
    assert not Path("out/curves.csv").exists()


def test_sweep_arguments_override_config(cli):
    Path("course/mazes").mkdir(parents=True)
    Path("course/mazes/a.txt").write_text("S.G\n")
    Path("course/mazes/b.txt").write_text("S..G\n")
    Path("course/sweep.yaml").write_text(
        "mazes: [mazes/*.txt]\nseeds: 9\nepsilon: 0.2\nvary:\n  alpha: [0.1, 1]\n  gamma: 0.8,0.9\n"
    )
    cli("sweep -c course/sweep.yaml --alpha 0.5 --vary epsilon=0.1,0.3 --seeds 1 -o out")
    sweep = qmaze.load_sweep("out")
    assert [Path(maze).name for maze in sweep.mazes] == ["a.txt", "b.txt"]
    assert sweep.varied == {"gamma": [0.8, 0.9], "epsilon": [0.1, 0.3]}
    assert {summary.settings["alpha"] for summary in sweep.summaries} == {0.5}
    assert len(list(sweep.rows())) == 8
    assert cli("train course/mazes/b.txt -c out/best-2-b.yaml --json").json["moves"] == 3


def test_sweep_formula_name_is_escaped_in_csv(cli):
    Path("=1+1,[b].txt").write_text("S.G\n")
    result = cli("sweep =1+1,[b].txt --vary episodes=2,3 --seeds 1 -o out")
    assert "=1+1,[b].txt" in result.out
    for name in ("results", "summary", "curves"):
        assert read_csv(f"out/{name}.csv")[0]["maze"] == "'=1+1,[b].txt"
    rows = qmaze.load_sweep("out").rows()
    assert [(row["maze"], row["asked_episodes"], row["episodes"]) for row in rows] == [
        ("=1+1,[b].txt", 2, 2),
        ("=1+1,[b].txt", 3, 3),
    ]


def test_sweep_step_budget_exceeded_exits_3(cli):
    result = cli("sweep sample:diamond --vary step_budget=5,100000 --until path --seeds 2 -o out")
    assert result.code == 3 and "2 runs did not meet" in result.err
    assert [row["status"] for row in read_csv("out/results.csv")] == ["gave up"] * 2 + ["done"] * 2


VALUES = ",".join(str(n / 1000) for n in range(1, 101))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--vary alpha=0.5,7", "7 is out of range"),
        ("--vary alpha", "has no values"),
        ("--vary alpha=", "no values"),
        ("--vary alhpa=1", "Did you mean alpha?"),
        ("--vary seed=1,2", "number of seeds"),
        ("--vary alpha=0.5,1 --alpha 1", "both set and varied"),
        (
            "--vary algorithm=sarsa,q-learning --lambda 0.5",
            "No algorithm in this sweep uses lambda",
        ),
        ("--vary pit_reward=-1,-2", "No maze in this sweep"),
        ("--vary max_steps=100,3", "sample:diamond, max_steps 3: max_steps is 3"),
        ("missing.txt", "no such file"),
        ("*.none", "No file matches"),
        ("--seeds 0", "seeds: 0 is out of range"),
        ("--seeds 1e9 --vary alpha=0.5,1", "2 alpha x 1,000,000,000 seeds make 2,000,000,000 runs"),
        (
            f"--vary alpha={VALUES} --vary gamma={VALUES} --vary slip={VALUES}",
            "1,000,000 comb",
        ),
        ("--vary alpha=0.1..1", "has no value count"),
        ("--vary alpha=0.1...1/3", "is not a range"),
        ("--vary alpha=0..1/3", "0 is out of range"),
        ("--vary epsilon=0..1/3/log", "cannot start at, end at or cross 0"),
        ("--vary epsilon=0..1/1", "takes 2 to 10,000"),
        ("--vary max_steps=1..1e15", "takes 2 to 10,000"),
        ("--vary hidden=8..64/2", "hidden is not a number"),
        ("--rank-by rewards", "Did you mean reward?"),
        ("--jobs 0", "jobs (0) must be"),
        ("--jobs 2 --scheduler tcp://127.0.0.1:1", "Omit --jobs"),
    ],
    ids=lambda text: text[:30],
)
def test_sweep_invalid_grid_writes_nothing(cli, arguments, message):
    result = cli("sweep sample:diamond -o out", arguments)
    assert result.code == 2 and message in result.err
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "text", ["vary: [alpha]", "vary: {alpha: {a: [1]}}", "seeds: [1, 2]", "mazes: {a: b}", "x: 1"]
)
def test_sweep_invalid_config_error_names_file(cli, text):
    Path("bad.yaml").write_text(text if "mazes" in text else f"{text}\nmazes: sample:diamond")
    result = cli("sweep -c bad.yaml -o out")
    assert result.code == 2 and "bad.yaml" in result.err


def test_load_sweep_version_1_directory_opens():
    sweep = qmaze.load_sweep(FIXTURE)
    assert (sweep.mazes, sweep.seeds) == (["sample:diamond"], 3)
    assert sweep.varied == {"algorithm": ["q-learning", "sarsa"]}
    rows = list(sweep.rows())
    assert [row["optimal_moves"] for row in rows] == [8] * 6
    for curve, curve_rows in zip(sweep.curves(), (rows[:3], rows[3:]), strict=True):
        reward = statistics.mean(row["mean_reward"] for row in curve_rows)
        assert curve.reward.mean.mean() == pytest.approx(reward, 1e-5)
        assert curve.summary.training_reward.mean == pytest.approx(reward)


def test_load_sweep_newer_or_corrupt_manifest_raises_input_error():
    manifest = json.loads((FIXTURE / "sweep.json").read_text())
    for text, message in [
        (json.dumps(manifest | {"version": 4}), "Upgrade qmaze"),
        (json.dumps(manifest | {"summaries": [{}]}), "corrupt"),
        (json.dumps(manifest)[:50], "corrupt"),
    ]:
        Path("sweep.json").write_text(text)
        with pytest.raises(qmaze.InputError, match=message):
            qmaze.load_sweep(".")
    with pytest.raises(qmaze.InputError, match="holds no sweep"):
        qmaze.load_sweep(resolve_path("sample:diamond").parent)
