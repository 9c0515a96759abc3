"""The result of training or solving: the object that is saved, printed and plotted."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qmaze.config.schema import Settings
from qmaze.errors import InputError, format_count
from qmaze.evaluation.optimality import OptimalityReport, evaluate_optimality
from qmaze.evaluation.rollout import RolloutResult, evaluate_after_training
from qmaze.mdp.model import FloatArray
from qmaze.solvers.greedy import PolicyArray, compute_greedy_policy
from qmaze.solvers.solver_result import SolverResult, replace_nonfinite
from qmaze.tasks.problem import Problem
from qmaze.tasks.task import Task
from qmaze.training.episode_loop import EpisodeLog
lazy from qmaze.evaluation.prediction import IndexCodec, SpaceCodec, create_codec, list_actions
lazy from qmaze.evaluation.vector_policy import VectorPolicy

# The values of `Run.status`.
DONE, GAVE_UP, INTERRUPTED = "done", "gave up", "interrupted"


class ResultKind(StrEnum):
    """The type of a run's result. The values are stored in run files."""

    ACTION_VALUES = "values"
    POLICY = "policy"
    """`q` holds the probability of each action."""
    PARAMETERS = "parameters"
    """`q` is None, and `weights` holds the result."""


class GreedyCurve(NamedTuple):
    """One row per greedy evaluation. The last row is for the final table."""

    episode: NDArray[np.int64]
    step: NDArray[np.int64]
    reward: FloatArray
    """The undiscounted return from the start state."""


class TrainingStats(NamedTuple):
    """The counts and duration of training."""

    episodes: int = 0
    steps: int = 0
    updates: int = 0
    train_seconds: float = 0.0
    mean_reward: float | None = None
    first_optimal_step: int | None = None
    first_optimal_update: int | None = None
    start_episodes: int | None = None
    """The number of episodes in the first phase of `starts: fixed-first`, once it has ended."""


class HeldOutResult(NamedTuple):
    """The optimality check of a model on mazes that training did not use."""

    maze_count: int
    optimal_count: int
    unseen_type_count: int
    """The number of mazes that failed because of a cell type that training did not observe."""

    @property
    def optimal_rate(self) -> float:
        return self.optimal_count / self.maze_count


EXACT_ONLY_STATS = ("first_optimal_step", "first_optimal_update", "start_episodes")


@dataclass(frozen=True, eq=False)
class Run:
    """A learned or computed table, with its problem, settings, episode log and evaluation."""

    task: Task
    q: FloatArray | Any
    """[state, action]; None if `kind` is PARAMETERS. `mdp/from_maze.py` numbers a maze's states."""
    settings: Settings
    origin: str = "train"
    """"train", "solve", or "" for a raw Q-table from other code."""
    status: str = DONE
    cost: TrainingStats = field(default_factory=TrainingStats)
    log: EpisodeLog | None = None
    visits: NDArray[np.integer] | None = None
    """[state]: the number of steps taken from the state."""
    checkpoint: dict[str, np.ndarray] = field(default_factory=dict)
    """The agent's state, for resuming."""
    solving: SolverResult | None = None
    """The solver's result, if `origin` is "solve"."""
    greedy: GreedyCurve | None = None
    """The greedy return during training, if the episode log does not show it."""
    kind: ResultKind = ResultKind.ACTION_VALUES
    saved_rollout_result: RolloutResult | None = None
    """The stored value of `trial`, used if the evaluation cannot be repeated from `q`."""
    weights: dict[str, np.ndarray] = field(default_factory=dict)
    """The parameters of a function approximator, by name."""
    held_out: HeldOutResult | None = None
    """For a finished run on a distribution of mazes."""

    @property
    def holds_values(self) -> bool:
        """Whether `q` holds Q-values, and not action probabilities."""
        return self.kind == ResultKind.ACTION_VALUES

    def __repr__(self) -> str:
        details = [self.settings["algorithm"] if self.origin == "train" else self.origin or "table"]
        if self.origin == "train":
            details.append(format_count(self.cost.episodes, "episode"))
        if self.status != DONE:
            details.append(self.status)
        if result := self.held_out:
            details.append(f"optimal on {result.optimal_count}/{result.maze_count} held-out mazes")
        if self.optimal is not None:
            details.append("optimal" if self.optimal else "not optimal")
        if self.moves is not None and self.task.mdp.has_single_trajectory:
            details.append(format_count(self.moves, "move"))
        return f"<Run on {self.problem.name!r}: {', '.join(details)}>"

    @property
    def problem(self) -> Problem:
        return self.task.problem

    @property
    def values(self) -> FloatArray:
        """[state]: the values that `solve` computed or, for any other table, each row's maximum."""
        self.require_q_values("Run.values")
        return self.solving.values if self.solving else np.asarray(self.q.max(axis=1))

    @property
    def residuals(self) -> list[float]:
        """The Bellman residual after each iteration of `solve`."""
        return self.solving.residuals.tolist() if self.solving else []

    @cached_property
    def policy(self) -> PolicyArray:
        self.require_table("Run.policy")
        return compute_greedy_policy(self.q)

    @cached_property
    def verdict(self) -> OptimalityReport:
        """The result of comparing the greedy policy with the exact solution."""
        return evaluate_optimality(self.task.solution, self.policy)

    @cached_property
    def trial(self) -> RolloutResult | None:
        """The greedy evaluation of a finished run with no exact model, or with `eval_episodes`."""
        if self.problem.distribution:
            return None
        simulator = self.problem.simulator
        if self.status == INTERRUPTED or not (simulator or self.settings.get("eval_episodes")):
            return None
        if self.q is None or (simulator and simulator.environment is None):
            return self.saved_rollout_result
        return evaluate_after_training(self.task, self.q, self.settings, self.cost.steps)

    @cached_property
    def vector_policy(self) -> VectorPolicy:
        """The greedy policy of `weights`, in a Gymnasium environment."""
        return VectorPolicy(self.settings, self.weights, list_actions(self.problem))

    @cached_property
    def codec(self) -> IndexCodec | SpaceCodec:
        """The converter from observations to state indices, and from action indices to actions."""
        return create_codec(self.task)

    def predict(self, observation: Any) -> Any:
        """Return the greedy action, in the environment's own action space.

        Args:
            observation: What the environment's `reset` or `step` returned. In a maze, also a
                (row, col) pair; in an MDP, also the name of a state.
        """
        if self.q is None and self.problem.simulator:
            return self.vector_policy.predict(observation)
        state = self.codec.encode_observation(observation)
        return self.codec.decode_action(int(self.policy[state]))

    @property
    def optimal(self) -> bool | None:
        """Whether the greedy policy passes the optimality check; None without an exact model."""
        return self.verdict.optimal if self.task.has_model else None

    @property
    def moves(self) -> int | None:
        return self.verdict.moves if self.task.has_model else None

    @property
    def path(self) -> list[tuple[int, int]] | list[str] | None:
        """Cells or state names from the start to a goal, or None if the policy reaches none."""
        return None if self.moves is None else list(self.iter_path())

    def iter_path(self) -> Iterator[Any]:
        """Yield the cells or state names of the greedy trajectory."""
        states = self.verdict.trajectory.states
        return (
            self.problem.iter_positions(states)
            if self.problem.maze
            else map(self.problem.format_state, states)
        )

    def require_table(self, feature: str) -> None:
        if self.q is None:
            raise InputError(
                f"{feature} needs a table, and this run has none: it learned the weights of a "
                "function approximator. Use evaluate or plot, or run.predict in Python."
            )

    def require_q_values(self, feature: str) -> None:
        self.require_table(feature)
        if not self.holds_values:
            raise InputError(
                f"{feature} needs Q-values, and {self.settings.get('algorithm')} learns a policy "
                "instead: its table holds the probability of each action."
            )

    def get_metrics(self) -> dict[str, Any]:
        """Return the scalar results, by JSON key."""
        if not self.task.has_model:
            stats = {k: v for k, v in self.cost._asdict().items() if k not in EXACT_ONLY_STATS}
            if self.problem.distribution:
                result = self.held_out
                return stats | {
                    "optimal_rate": result and result.optimal_rate,
                    "held_out_mazes": result and result.maze_count,
                }
            return (
                self.trial._asdict() if self.trial else dict.fromkeys(RolloutResult._fields)
            ) | stats
        metrics = self.verdict._asdict() | self.cost._asdict()
        del metrics["trajectory"]
        if self.trial:
            metrics |= self.trial._asdict()
        return {name: replace_nonfinite(value) for name, value in metrics.items()}

    def summary(self) -> dict[str, Any]:
        """Return what `--json` prints, except for the file names."""
        return self.summarize_without_path() | {"path": self.path}

    def summarize_without_path(self) -> dict[str, Any]:
        """Return the summary without the path, which may be millions of cells long."""
        return {
            "input": self.problem.name,
            "status": self.status,
            **self.get_metrics(),
            "seed": self.settings.get("seed"),
            "settings": self.settings,
        }
