"""Decide whether a config supports batched training, and train a range of seeds."""

import time
from types import FunctionType

import numpy as np

from qmaze.agents.policies.epsilon_greedy import EpsilonGreedy
from qmaze.agents.registry import get_algorithm_class
from qmaze.agents.tabular import Algorithm
from qmaze.jit import kernels
from qmaze.jit.code_snapshot import CodeSnapshot
from qmaze.jit.rng import compute_initial_rng_state
from qmaze.jit.structs import iter_structs
from qmaze.mdp.model import FloatArray
from qmaze.solvers import state_elimination
from qmaze.solvers.state_elimination import MAX_COMPILED_STATES, supports_elimination
from qmaze.solvers.trajectories import MIN_HEURISTIC_STATES
from qmaze.sweeps.batched import batch_state
from qmaze.sweeps.batched.batch_state import BatchState, run_lanes
from qmaze.sweeps.batched.branchless import BranchlessEpsilonGreedy
from qmaze.sweeps.batched.evaluation import (
    DeterministicBatchEvaluator,
    MetricColumns,
    StochasticBatchEvaluator,
)
from qmaze.training.checkpoint import create_checkpoint
from qmaze.training.config import TrainingConfig
from qmaze.training.episode_loop import TrainingState
from qmaze.training.factory import create_trainer
from qmaze.training.runner import LoopRunner
from qmaze.training.trainer import STATUS_NAMES

# Above this state count, a run's setup time is negligible and four tables exceed the CPU cache.
MAX_STATES = 4096
# Maximum updates per compiled call, so that the worker can detect parent exit.
MAX_UPDATES_PER_CALL = 4_000_000


class BatchTrainer:
    """Trains many seeds of `config` in one compiled loop, `run_lanes`."""

    def __init__(self, config: TrainingConfig, runners: list[LoopRunner]) -> None:
        solution = config.task.solution
        evaluator_class = (
            StochasticBatchEvaluator if solution.mdp.is_stochastic else DeterministicBatchEvaluator
        )
        self.evaluator = evaluator_class(solution, config.checked_state_mask)
        self.batch_state = BatchState(config, runners, self.evaluator)
        self.iterations_per_call = (
            MAX_UPDATES_PER_CALL
            // batch_state.LANE_COUNT
            // (1 + config.settings.get("planning_steps", 0))
        )
        snapshot = None
        if runners[0].user_code:
            snapshot = CodeSnapshot({type(struct) for struct in iter_structs(self.batch_state)})
        self.compiled_loop = kernels.dispatch_kernel(
            run_lanes, (self.batch_state, 0), should_compile=True, snapshot=snapshot
        )

    def train_seeds(
        self, seeds: range, point_indices: np.ndarray
    ) -> tuple[MetricColumns, FloatArray]:
        """Return the metric columns, and the curve sums as [run, return or length, point].

        `point_indices` maps episodes to points. `status` is None for a run to repeat unbatched.
        """
        start_time = time.perf_counter()
        self.batch_state.load_runs(
            np.array(list(map(compute_initial_rng_state, seeds))), point_indices
        )
        try:
            while self.batch_state.finished_count < len(seeds):
                self.compiled_loop(self.batch_state, self.iterations_per_call)
        except Exception:  # from user code: rerunning unbatched reports its source line
            for lane in self.batch_state.lanes:
                lane.run_index = batch_state.IDLE
        seconds = time.perf_counter() - start_time

        results = self.batch_state.results
        status, episodes, steps, updates, _, first_step, first_update = results.astype(int).T
        columns = self.evaluator.to_columns() | {
            "status": list(map(STATUS_NAMES.get, status.tolist())),
            "episodes": episodes.tolist(),
            "steps": steps.tolist(),
            "updates": updates.tolist(),
            "train_seconds": (seconds * steps / max(steps.sum(), 1)).round(9).tolist(),
            "mean_reward": (
                results[:, batch_state.RESULT_COLUMNS.index("reward")] / episodes.clip(min=1)
            ).tolist(),
            "first_optimal_step": [None if count < 0 else count for count in first_step.tolist()],
            "first_optimal_update": [
                None if count < 0 else count for count in first_update.tolist()
            ],
        }
        return columns, self.batch_state.curves.reshape(len(seeds), 2, self.batch_state.point_count)


def create_batch_trainer(config: TrainingConfig) -> BatchTrainer | None:
    """Return None if runs of `config` must be trained one at a time."""
    if not supports_batch_training(config):
        return None
    runners = [
        create_trainer(config.replace_seed(seed)).runner
        for seed in range(1 + batch_state.LANE_COUNT)
    ]
    if not all(map(has_same_initial_state, runners, runners[1:])):
        return None
    if runners[0].user_code and not config.task.mdp.available.all():
        return None  # only the optimality check would detect a greedy action that is unavailable
    # User code can access attributes dynamically, so none of its bookkeeping is disabled.
    referenced_names = None if runners[0].user_code else get_referenced_names(runners[0])
    for runner in runners:
        configure_for_batch(runner, referenced_names)
    try:
        batch_trainer = BatchTrainer(config, runners)
    except kernels.CompilationError:
        return None
    return batch_trainer if kernels.is_compiled(batch_trainer.compiled_loop) else None


def supports_batch_training(config: TrainingConfig) -> bool:
    algorithm, task = get_algorithm_class(config.settings), config.task
    if not task.has_model or not issubclass(algorithm, Algorithm):
        return False
    if algorithm.get_table is not Algorithm.get_table:
        return False
    if algorithm.run_planning_step is not Algorithm.run_planning_step:
        return False
    if (
        config.settings.keys() & {"slack", "eval_episodes", "target_return"}
        or task.mdp.state_count > MAX_STATES
        or task.mdp.action_count > 250
    ):
        return False
    if task.mdp.is_stochastic:
        # In larger MDPs, the Python search for the most likely path breaks ties by a heuristic.
        is_searchable = task.mdp.state_count < MIN_HEURISTIC_STATES
        max_states = MAX_COMPILED_STATES if is_searchable else state_elimination.MAX_STATES
        return supports_elimination(task.mdp, max_states) and config.settings["until"] in (
            None,
            "path",
        )
    return task.mdp.has_single_trajectory and task.gamma > 0


def has_same_initial_state(first: LoopRunner, second: LoopRunner) -> bool:
    """Return whether a new agent equals a copy of another with a reseeded generator."""
    if not first.user_code:
        return True
    first_checkpoint, second_checkpoint = create_checkpoint(first), create_checkpoint(second)
    return (
        type(first.state) is TrainingState
        and first.agent.rng.state == compute_initial_rng_state(first.settings["seed"])
        and all(
            np.array_equal(first_checkpoint[key], second_checkpoint[key])
            for key in first_checkpoint.keys() - {"rng.state"}
        )
    )


def get_referenced_names(runner: LoopRunner) -> set[str]:
    """Return the attribute names that the agent's own methods and its policy refer to."""
    base_methods = {
        member for member in vars(Algorithm).values() if isinstance(member, FunctionType)
    }
    functions = CodeSnapshot(map(type, iter_structs(runner.agent))).referenced_names
    return {name for function in functions.keys() - base_methods for name in functions[function]}


def configure_for_batch(runner: LoopRunner, names: set[str] | None) -> None:
    """Disable the agent's bookkeeping unless it is in `names`, and select a branchless policy."""
    agent = runner.agent
    assert isinstance(agent, Algorithm)
    if names is not None:
        agent.counts_visits = agent.uses_visit_decay or "visits" in names
        reads_next_action = bool(names & {"choose_ahead", "next_action"})
        agent.preselects_actions = agent.uses_exploring_starts or reads_next_action
    policy = agent.policy
    has_decay = isinstance(policy, EpsilonGreedy) and (
        policy.epsilon_decay < 1 or policy.epsilon_decrement > 0
    )
    # With mostly random actions, the branch is predictable and the table is seldom read.
    is_epsilon_greedy = type(policy) is EpsilonGreedy and agent.available.all()
    if is_epsilon_greedy and (agent.epsilon < 0.5 or has_decay):
        policy.__class__ = BranchlessEpsilonGreedy
