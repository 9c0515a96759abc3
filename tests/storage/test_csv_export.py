"""The episode log's CSV matches row-by-row formatting."""

import io

import numpy as np
import pytest

from qmaze.envs.base import OUTCOMES
from qmaze.storage import csv_export
from qmaze.training.episode_loop import EpisodeLog


@pytest.mark.parametrize(("count", "stride"), [(0, 1), (1, 1), (2345, 1), (10_050, 10)])
def test_write_episodes_csv_matches_row_formatting(count, stride, monkeypatch):
    monkeypatch.setattr(csv_export, "CHUNK_ROWS", 700)
    rng = np.random.default_rng(0)
    log = EpisodeLog(
        rng.choice([0.0, -0.0, 1 / 3, -1e20, np.inf, np.nan], count),
        rng.integers(10**6, size=count),
        rng.random(count),
        rng.integers(len(OUTCOMES), size=count, dtype=np.uint8),
        np.zeros(0),
    )
    csv_export.write_episodes_csv(stream := io.BytesIO(), log, stride)
    expected = [
        f"{index + 1},{log.reward[index]:.12g},{log.steps[index]},{log.epsilon[index]:.12g},"
        f"{OUTCOMES[log.outcome_code[index]]}"
        for index in range(stride - 1, count, stride)
    ]
    assert stream.getvalue().decode().split("\n") == [csv_export.EPISODES_HEADER, *expected, ""]
