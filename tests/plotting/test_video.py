"""`qmaze evaluate --video`, and the RGB frames of `make_env`."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from PIL import Image, ImageSequence

import qmaze
from qmaze.plotting import video
from qmaze.plotting.frames import AGENT_COLOR
from tests.helpers.reference import DIAMOND_PATH


def read_frames(path):
    with Image.open(path) as image:
        return [np.array(frame.convert("RGB")) for frame in ImageSequence.Iterator(image)]


def find_agent_cell(frame, row_count):
    is_agent = np.abs(frame.astype(int) - AGENT_COLOR).max(axis=2) < 12
    return tuple(
        int(index) for index in np.argwhere(is_agent).mean(axis=0) * row_count / len(frame)
    )


def test_video_maze_frames_follow_greedy_path(cli):
    cli("solve sample:diamond")
    assert cli("evaluate q.npy --video v.gif --json").json["files"] == {"video": "v.gif"}
    assert [find_agent_cell(frame, 5) for frame in read_frames("v.gif")] == DIAMOND_PATH


def test_video_long_episode_is_subsampled_to_final_cell(cli, monkeypatch):
    monkeypatch.setattr(video, "MAX_FRAMES", 3)
    cli("solve sample:diamond")
    cli("evaluate q.npy --video v.gif")
    assert [find_agent_cell(frame, 5) for frame in read_frames("v.gif")] == DIAMOND_PATH[::4]


def test_video_gymnasium_uses_environment_rendering(cli):
    cli("solve gym:FrozenLake-v1,is_slippery=false")
    assert cli("evaluate q.npy --video v.gif --json").json["mean_length"] == 6
    environment = gymnasium.make("FrozenLake-v1", render_mode="rgb_array")
    environment.reset()
    frames = read_frames("v.gif")
    assert len(frames) == 7 and np.abs(frames[0].astype(int) - environment.render()).mean() < 3


def test_video_existing_file_is_replaced_only_if_signed(cli):
    cli("solve sample:diamond")
    assert [cli("evaluate q.npy --video v.gif").code for _ in range(2)] == [0, 0]
    Path("v.gif").write_bytes(b"GIF89a\0")
    assert cli("evaluate q.npy --video v.gif").code == 2
    assert Path("v.gif").read_bytes() == b"GIF89a\0"


def test_video_problem_without_grid_exits_with_error(cli):
    cli("solve sample:three-states")
    assert "has no grid" in cli("evaluate q.npy --video v.gif").err


@pytest.mark.parametrize("name", ["diamond", "key-door", "4x3"])
def test_make_env_rgb_array_shows_agent_at_start(name):
    environment = qmaze.make_env(f"sample:{name}", render_mode="rgb_array")
    environment.reset()
    frame, maze = environment.render(), qmaze.load_problem(f"sample:{name}").maze
    assert frame.dtype == np.uint8 and find_agent_cell(frame, maze.rows) == maze.start
