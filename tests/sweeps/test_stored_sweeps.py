"""Sweep directories of format version 2 resume, unless their problem or code has changed."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import qmaze
from tests.helpers.stored_sweep_cases import CASES, Corridor, make_rule, run_case

FIXTURES = Path(__file__).parents[1] / "fixtures" / "v2-sweeps"


@pytest.mark.parametrize("name", CASES)
def test_sweep_version_2_directory_resumes(name):
    shutil.copytree(FIXTURES / name, "old")
    stored_rows = list(qmaze.load_sweep("old").rows())
    resumed, fresh = run_case(name, "old", 5), run_case(name, "new", 5)
    rows = list(resumed.rows())
    assert rows[:3] == stored_rows
    for row, expected in zip(rows, fresh.rows(), strict=True):
        assert row | {"train_seconds": 0} == pytest.approx(expected | {"train_seconds": 0})
    expected_reward = fresh.summaries[0].training_reward
    assert resumed.summaries[0].training_reward == pytest.approx(expected_reward)
    assert np.allclose(resumed.curves()[0].steps, fresh.curves()[0].steps)
    assert run_case(name, "old", 5).summaries == resumed.summaries


@pytest.mark.parametrize(
    ("name", "edit"),
    [("rule", {"algorithm": make_rule(0.0)}), ("gym-object", {"problem": Corridor(-2.0)})],
)
def test_sweep_version_2_edited_code_is_refused(name, edit):
    shutil.copytree(FIXTURES / name, "old")
    with pytest.raises(qmaze.InputError, match="no longer reproduces the stored run"):
        run_case(name, "old", 5, **edit)
    assert Path("old/sweep.json").read_bytes() == (FIXTURES / name / "sweep.json").read_bytes()


def test_sweep_current_version_edited_environment_is_refused():
    run_case("gym-object", "out", 1)
    run_case("gym-object", "out", 2, problem=Corridor())
    with pytest.raises(qmaze.InputError, match="have changed since"):
        run_case("gym-object", "out", 3, problem=Corridor(-2.0))
