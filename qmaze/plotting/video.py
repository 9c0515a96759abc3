"""Record one episode of a run's greedy policy as a GIF."""

import os
import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from qmaze.envs.base import Environment
from qmaze.envs.gymnasium_adapter import BaseAdapter, make_adapter
from qmaze.errors import InputError, quote_value
from qmaze.evaluation.episodes import Evaluation, create_rollout
from qmaze.evaluation.rollout import (
    RolloutBudget,
    RolloutPolicy,
    create_evaluation_rng,
    evaluate_policy,
)
from qmaze.plotting.export import save_animation
from qmaze.plotting.frames import GridRenderer
from qmaze.training.run import Run
from qmaze.utils.option_names import format_option
lazy from qmaze.mdp.gym.factory import is_builtin_environment, make_gym_environment
lazy from qmaze.mdp.gym.reader import build_mdp_from_gym

# A longer episode is subsampled.
MAX_FRAMES = 256
FINAL_FRAME_MS, MIN_FRAME_MS, MAX_FRAME_MS = 1500, 20, 250
# The target duration of a grid video, from which the frame duration is computed.
GRID_VIDEO_MS = 10_000


class RecordingPolicy(RolloutPolicy):
    """Calls `record` with each state in which `policy` acts."""

    def __init__(self, policy: RolloutPolicy, record: Callable[[int], None]) -> None:
        self.policy, self.record = policy, record

    def select_action(self, state: int) -> int:
        self.record(state)
        return self.policy.select_action(state)


def play_episode(
    environment: Environment, policy: RolloutPolicy, seed: int, record: Callable[[int], None]
) -> None:
    """Run one episode of `policy`, calling `record` with the state before each step."""
    recorder, rng = RecordingPolicy(policy, record), create_evaluation_rng(seed)
    evaluate_policy(environment, recorder, rng, [RolloutBudget(1)])


def save_episode_video(
    run: Run, evaluation: Evaluation, path: Path, *, is_named_by_user: bool
) -> Path:
    """Write an episode with the seed and step limit of `evaluation`, and return the file's path.

    Args:
        run: The run whose greedy policy acts.
        evaluation: The evaluation of `run`.
        path: The GIF file.
        is_named_by_user: Whether the problem's name came from the user, and not from a file.
    """
    name = run.problem.name
    if not name.startswith("gym:"):
        frames, frame_ms = record_grid_episode(run, evaluation)
    elif is_named_by_user or is_builtin_environment(name):
        frames, frame_ms = record_gymnasium_episode(run, evaluation)
    else:
        raise InputError(
            "A video needs the environment, and qmaze never runs code because a file names it. "
            f"Name {quote_value(name)} yourself, with {format_option('maze')}."
        )
    frame_ms = min(max(frame_ms, MIN_FRAME_MS), MAX_FRAME_MS)
    return save_animation(frames, [frame_ms] * (len(frames) - 1) + [FINAL_FRAME_MS], path)


def record_grid_episode(run: Run, evaluation: Evaluation) -> tuple[list[Image.Image], int]:
    """Return the frames, and the duration of each in milliseconds."""
    renderer, states = GridRenderer(run.task), list[int]()
    environment, policy = create_rollout(run, evaluation.max_steps)
    play_episode(environment, policy, evaluation.seed, states.append)
    states.append(environment.state)
    cells = renderer.layout.get_cell_indices(np.array(states))
    steps = np.linspace(0, len(states) - 1, min(len(states), MAX_FRAMES)).round().astype(int)
    frames, first_step = [], 0
    for step in steps.tolist():
        # The trail shows the steps since the previous frame, if any were skipped.
        skipped_cells = cells[first_step : step + 1] if step > first_step + 1 else cells[:0]
        trail = [divmod(cell, renderer.maze.cols) for cell in skipped_cells.tolist() if cell >= 0]
        frames.append(quantize_frame(renderer.render(states[step], trail=trail)))
        first_step = step
    return frames, GRID_VIDEO_MS // len(frames)


def record_gymnasium_episode(run: Run, evaluation: Evaluation) -> tuple[list[Image.Image], int]:
    """As `record_grid_episode`, with the environment's own rendering."""
    environment, policy = create_rendering_rollout(run, evaluation.max_steps)
    frames: list[Image.Image] = []
    stride = 1

    def render_frame() -> Image.Image:
        try:
            with warnings.catch_warnings(action="ignore"):
                return quantize_frame(Image.fromarray(environment.environment.render()))
        except Exception as error:
            raise environment.wrap_exception("render", error) from error

    def record_step(_: int) -> None:
        nonlocal stride
        if environment.episode_steps % stride == 0:
            if len(frames) == MAX_FRAMES:
                frames[:], stride = frames[::2], 2 * stride
            frames.append(render_frame())

    play_episode(environment, policy, evaluation.seed, record_step)
    frames.append(render_frame())
    environment.environment.close()
    return frames, round(1000 * stride / (environment.environment.metadata.get("render_fps") or 30))


def create_rendering_rollout(run: Run, max_steps: int) -> tuple[BaseAdapter, RolloutPolicy]:
    """As `create_rollout`, in a new Gymnasium environment that renders RGB arrays."""
    problem = run.problem
    for variable in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
        os.environ.setdefault(variable, "dummy")  # pygame prints errors if there is no display
    rendering_env = make_gym_environment(problem.name, render_mode="rgb_array")
    if "rgb_array" not in rendering_env.metadata.get("render_modes", ()):
        raise InputError(f"{problem.name} has no render mode rgb_array, which a video needs.")
    if problem.simulator:
        problem = replace(problem, simulator=replace(problem.simulator, environment=rendering_env))
        rendering_run = replace(run, task=replace(run.task, problem=problem))
        environment, policy = create_rollout(rendering_run, max_steps)
        assert isinstance(environment, BaseAdapter)
        return environment, policy
    mdp, rendering_mdp = run.task.mdp, build_mdp_from_gym(rendering_env, problem.name)
    for field in ("next_state", "kind", "start_mask"):
        if not np.array_equal(getattr(mdp, field), getattr(rendering_mdp, field)):
            raise InputError(
                f"A new {problem.name} has other transitions or start states than the evaluated "
                "problem, so its video would not show this policy."
            )
    # The policy is that of the transition table, which already includes any enforced action masks.
    return make_adapter(problem.name, rendering_env, max_steps), create_rollout(run, max_steps)[1]


def quantize_frame(image: Image.Image) -> Image.Image:
    return image.convert("RGB").quantize(method=Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
