"""Gymnasium imports MODULE in `gym:MODULE:ID`, so a name from a file is never read that way."""

import sys
from pathlib import Path

import pytest

import qmaze

GYM_NAME = "gym:sentinel:X"
requires_colons_in_file_names = pytest.mark.skipif(
    sys.platform == "win32", reason="invalid on Windows"
)


@pytest.fixture(autouse=True)
def assert_module_not_imported(write, monkeypatch):
    write("sentinel.py", "")
    monkeypatch.syspath_prepend(Path.cwd())
    yield
    assert sys.modules.pop("sentinel", None) is None


def test_sweep_config_path_resembling_gym_id_imports_nothing(write):
    with pytest.raises(qmaze.InputError):
        qmaze.sweep(config=write("c.yaml", f'mazes: ["./{GYM_NAME}"]\n'))


@requires_colons_in_file_names
def test_sweep_glob_match_resembling_gym_id_loads_as_file(write):
    write(GYM_NAME, "S.G\n")
    sweep = qmaze.sweep(config=write("c.yaml", 'mazes: ["g*"]\n'), seeds=1, jobs=1)
    assert [row["moves"] for row in sweep.rows()] == [2]


@requires_colons_in_file_names
def test_plot_stored_name_resembling_gym_id_imports_nothing(write, cli):
    write(GYM_NAME, "S.G\n")
    qmaze.sweep(Path(GYM_NAME), episodes=2, seeds=1, jobs=1, output="out")
    assert cli("plot out --kind curve").code == 0
