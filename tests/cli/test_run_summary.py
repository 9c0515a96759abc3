"""The summary that `qmaze train` prints."""


def test_summary_resumed_run_names_warm_start_and_schedule(cli):
    assert "Warm start" not in cli("train sample:diamond --episodes 2 -o first.npy").out
    options = "--initial-table first.npy --epsilon-decay-duration 10 --episodes 2 -o warm.npy"
    options += " --decay-per step"
    for result in cli("train sample:diamond", options), cli("train --resume warm.npy"):
        assert "Warm start" in result.out
        assert "decay_per step" in result.out
        assert "epsilon_decay_duration 10" in result.out


def test_summary_suboptimal_run_hint_omits_eval_episodes(cli):
    result = cli("train sample:diamond --episodes 1 --alpha 0.01 --eval-episodes 2 --seed 1")
    assert "Try leaving alpha on auto" in result.err
