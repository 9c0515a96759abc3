"""Hints after a run that did not reach an optimal policy."""

from dataclasses import replace

import pytest

import qmaze
from qmaze.config.validators import UserCodeReference
from qmaze.terminal.hints import build_training_hint


def test_hint_names_only_overridden_settings(cli):
    assert "on auto" not in cli("train sample:loops --episodes 1").err
    hint = cli("train sample:loops --episodes 1 --alpha 0.5").err
    assert "Try leaving alpha on auto" in hint and "qmaze train --resume q.npy" in hint


@pytest.mark.parametrize(
    ("limit", "expected_arguments"), [(3, None), (5, "q.npy --episodes 2"), (6, "q.npy")]
)
def test_hint_resume_command_stays_within_episode_limit(
    cli, monkeypatch, limit, expected_arguments
):
    monkeypatch.setattr("qmaze.limits.MAX_EPISODES", limit)
    command = cli("train sample:loops --episodes 3").err.partition("qmaze train --resume ")[2]
    assert (command.strip() or None) == expected_arguments
    if expected_arguments:
        assert cli("train --json --resume", expected_arguments).json["episodes"] == limit


def test_hint_resume_command_names_user_code():
    run = qmaze.train("sample:loops", episodes=1)
    custom_run = replace(
        run, settings=run.settings | {"algorithm": UserCodeReference("my rule.py:mine")}
    )
    assert build_training_hint(custom_run, "q.npy").endswith('q.npy --algorithm "my rule.py:mine"')
