"""Expand a `SweepRequest` into validated combinations of a problem and settings."""

import hashlib
import itertools
import math
import pickle
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from qmaze import limits
from qmaze.config.loader import filter_explicit_settings
from qmaze.config.schema import (
    LENGTH_SETTINGS,
    TASK_SETTINGS,
    Settings,
    drop_auto_settings,
    format_setting_value,
    select_task_settings,
)
from qmaze.config.validators import UserCodeReference
from qmaze.errors import InputError
from qmaze.maze.cells import BASE_CELL_TYPES
from qmaze.maze.model import Maze
from qmaze.sweeps.code_digest import hash_environment
from qmaze.sweeps.request import SweepRequest
from qmaze.sweeps.series import build_series_specs
from qmaze.tasks.loader import load_problem
from qmaze.tasks.maze_settings import get_unused_setting_warnings
from qmaze.tasks.problem import Problem
from qmaze.tasks.task import Task, build_task
from qmaze.training.config import TrainingConfig, uses_vector_agent
from qmaze.training.config_resolver import (
    choose_algorithm,
    format_unused_setting_hint,
    get_supported_settings,
    is_setting_applicable,
    resolve_config,
)
from qmaze.training.factory import run_smoke_test
lazy from qmaze.training.vector_config import get_vector_settings


class Combination(NamedTuple):
    """One grid point: a problem with one value of each varied setting. It is run once per seed."""

    maze: str
    """The name of the problem, which may also be an MDP or a Gymnasium environment."""
    pickled_problem: bytes
    """The problem, pickled once for sending to workers."""
    varied: Settings
    """The varied settings that apply to this combination."""
    overrides: Settings
    """The settings to pass to `qmaze train`, except the seed."""
    settings: Settings
    """All resolved settings except the seed."""
    nonterminal_count: int
    is_environment_object: bool
    """Whether the problem is a `gymnasium.Env` instance, and so may contain user code."""


class SweepGrid(NamedTuple):
    request: SweepRequest
    fingerprints: dict[str, str]
    """The result of `compute_fingerprint` for each problem, by name."""
    load_options: dict[str, Any]
    """The arguments for `load_problem`, such as start, goal and legend."""
    combinations: list[Combination]
    warnings: list[str]


def build_grid(request: SweepRequest, **load_options: Any) -> SweepGrid:
    """Load the problems of `request`, and validate every combination before any run starts."""
    validate_grid_size(request)
    explicit_options = {name: value for name, value in load_options.items() if value is not None}
    grid = SweepGrid(request, {}, explicit_options, [], [])
    for source in request.problem_sources:
        problem = load_problem(source, **load_options)
        if problem.distribution:
            raise InputError(
                f"{problem.name} is a distribution of mazes, which a sweep does not support. Name "
                "maze files, or run qmaze train once for each setting and seed."
            )
        fingerprint = compute_fingerprint(problem)
        if grid.fingerprints.get(problem.name) == fingerprint:
            continue
        if problem.name in grid.fingerprints:  # in-memory problems share a default name
            problem = replace(problem, name=f"{problem.name} {len(grid.fingerprints) + 1}")
        grid.fingerprints[problem.name] = fingerprint
        if problem.maze:
            grid.warnings.extend(f"{problem.name}: {note}" for note in problem.maze.notes)
        grid.combinations.extend(build_comparable_combinations(problem, request, grid.warnings))

    used_settings = {
        name
        for combination in grid.combinations
        for name in (*combination.overrides, *combination.varied)
    }
    for name in sorted({*request.overrides, *request.vary} - used_settings):
        if name not in TASK_SETTINGS:
            raise InputError(
                f"No algorithm in this sweep uses {name}. {format_unused_setting_hint(name)}"
            )
        if name in request.vary:
            raise InputError(f"No maze in this sweep uses {name}. Omit it.")
    grid.warnings.extend(get_unused_setting_warnings(request.overrides, used_settings))
    return grid._replace(warnings=list(dict.fromkeys(grid.warnings)))


def validate_grid_size(request: SweepRequest) -> None:
    factors = {"mazes": len(request.problem_sources)}
    factors |= {name: len(values) for name, values in request.vary.items()}
    size = math.prod(factors.values())
    terms = [f"{count:,} {name}" for name, count in factors.items() if count > 1]
    if size > limits.MAX_SWEEP_COMBINATIONS:
        product = " x ".join(terms)
        raise InputError(
            f"{product} make {size:,} combinations ({size * request.seed_count:,} runs), and the "
            f"limit is {limits.MAX_SWEEP_COMBINATIONS:,}. Vary fewer values, or split the sweep."
        )
    if size * request.seed_count > limits.MAX_SWEEP_RUNS:
        product = " x ".join([*terms, f"{request.seed_count:,} seeds"])
        raise InputError(
            f"{product} make {size * request.seed_count:,} runs, and the limit is "
            f"{limits.MAX_SWEEP_RUNS:,}. Use fewer seeds, or split the sweep."
        )
    if request.first_seed + request.seed_count > 2**63:
        raise InputError("The last seed would exceed 2**63 - 1. Start from a smaller seed.")


def build_comparable_combinations(
    problem: Problem, request: SweepRequest, warnings: list[str]
) -> list[Combination]:
    """Return the combinations of `problem`, all with `until: path` if their defaults differ."""
    default_warnings: list[str] = []
    combinations = list(iter_combinations(problem, request, default_warnings))
    uses_default_stopping = not {"until", *LENGTH_SETTINGS} & {*request.overrides, *request.vary}
    if (
        uses_default_stopping
        and len({combination.settings["until"] for combination in combinations}) > 1
    ):
        common_request = request._replace(overrides=request.overrides | {"until": "path"})
        return list(iter_combinations(problem, common_request, warnings))
    warnings.extend(default_warnings)
    return combinations


def iter_combinations(
    problem: Problem, request: SweepRequest, warnings: list[str]
) -> Iterator[Combination]:
    """Yield each grid point, dropping inapplicable settings and the duplicates that result."""
    pickled_problem = pickle.dumps(problem, protocol=5)
    is_environment_object = bool(problem.simulator) and not problem.name.startswith("gym:")
    seen_points: set[str] = set()
    tested_code: set[tuple[str, ...]] = set()
    task, task_settings = None, None
    for values in itertools.product(*request.vary.values()):
        point = dict(zip(request.vary, values, strict=True))
        requested = filter_explicit_settings(request.overrides | point)
        try:
            if task is None or task_settings != select_task_settings(requested):
                task, task_settings = (
                    build_task(problem, requested),
                    select_task_settings(requested),
                )
            if request.recorded_metrics or request.rank_by in ("steps", "updates"):
                task.require_model()
            applicable_names = get_applicable_settings(requested, task)
            varied = {name: value for name, value in point.items() if name in applicable_names}
            if repr(varied) in seen_points:
                continue
            seen_points.add(repr(varied))
            overrides = {
                name: value
                for name, value in requested.items()
                if name in applicable_names or value == "auto"
            }
            config = resolve_config(task, overrides)
            validate_user_code(config, tested_code)
            build_series_specs(config.settings, request.recorded_metrics)  # validates `record`
        except InputError as error:
            location = ", ".join(filter(None, [problem.name, format_label(point)]))
            raise InputError(
                f"{location}: {str(error).removeprefix(f'{problem.name}: ')}"
            ) from None
        warnings.extend(config.warnings)
        settings = {name: value for name, value in config.settings.items() if name != "seed"}
        yield Combination(
            problem.name,
            pickled_problem,
            varied,
            overrides,
            settings,
            config.task.spec.nonterminal_count,
            is_environment_object,
        )


def validate_user_code(config: TrainingConfig, tested_code: set[tuple[str, ...]]) -> None:
    """Smoke-test the user code in `config`, unless it is already in `tested_code`."""
    names = tuple(
        value for value in config.settings.values() if isinstance(value, UserCodeReference)
    )
    if names and names not in tested_code:
        tested_code.add(names)
        run_smoke_test(config)


def get_applicable_settings(requested: Settings, task: Task) -> set[str]:
    if uses_vector_agent(task, drop_auto_settings(requested)):
        return get_vector_settings(drop_auto_settings(requested))
    if not task.has_model:
        requested = {"algorithm": "q-learning"} | requested
    algorithm = (
        requested.get("algorithm") or choose_algorithm(requested | task.settings, task.spec)[0]
    )
    return {
        name
        for name in get_supported_settings(requested | {"algorithm": algorithm})
        # A sweep reports exact metrics wherever it has a model, and runs no rollouts there.
        if is_setting_applicable(name, task) and not (name == "eval_episodes" and task.has_model)
    }


def format_label(varied: Settings) -> str:
    return ", ".join(
        f"{name} {format_setting_value(value)}" if name != "algorithm" or value == "auto" else value
        for name, value in varied.items()
    )


def compute_fingerprint(problem: Problem) -> str:
    """Return a digest of the content of `problem`, independent of its file name and format.

    It is stored in sweep.json, so the hashed bytes must contain no identifier of this package.
    """
    source = problem.source
    if problem.simulator:
        if problem.name.startswith("gym:"):  # a registered environment is identified by its name
            return hashlib.sha256(pickle.dumps(problem.name, protocol=5)).hexdigest()[:16]
        return hash_environment(problem.simulator.environment)
    if isinstance(source, Maze):
        arrays: list[Any] = [
            layer for layer in (source.cells, source.thin_walls) if layer is not None
        ]
    else:
        arrays = [
            source.next_state,
            source.reward,
            source.probability,
            source.available,
            source.kind,
        ]
    hasher = hashlib.sha256(f"{arrays[0].shape} {source.start}".encode())
    for array in arrays:
        hasher.update(array.tobytes())
    # Settings from the problem file are excluded, because resuming compares settings separately.
    if isinstance(source, Maze) and (
        source.cell_types != BASE_CELL_TYPES or source.wind or source.previous_stages
    ):
        types = [
            (
                int(cell_type.kind),
                cell_type.reward,
                cell_type.on_leave,
                cell_type.key_name,
                cell_type.portal_target,
                "",
            )
            for cell_type in source.cell_types
        ]
        hasher.update(repr((types, source.wind, source.start_step)).encode())
        for stage in source.previous_stages:
            hasher.update(f"{stage.start_step} {stage.start}".encode() + stage.cells.tobytes())
    return hasher.hexdigest()[:16]
