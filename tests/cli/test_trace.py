"""`qmaze trace`."""

import numpy as np


def test_trace_prints_update_arithmetic(cli):
    out = cli("trace sample:three-states --actions a0,a1,a0 --alpha 0.5").out
    assert "Q(s1, a1) = 0 + 0.5 * [1 + 0.9 * 0 - 0] = 0.5" in out
    assert "Q(s0, a0) = -0.5 + 0.5 * [-1 + 0.9 * 0.5 - (-0.5)] = -0.525" in out
    for epsilon, action_source in ((1, "explored"), (0, "greedy")):
        assert (
            cli("trace sample:diamond --steps 7 --epsilon", epsilon).out.count(f"({action_source})")
            == 7
        )


def test_trace_table_matches_train(cli):
    arguments = "sample:diamond -c sample:textbook --algorithm sarsa-lambda --seed 3 --json"
    steps = cli("train", arguments, "--episodes 2").json["steps"]
    assert cli("trace", arguments, "--steps", steps).json["q"] == np.load("q.npy").tolist()
