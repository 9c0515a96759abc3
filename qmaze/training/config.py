"""A task together with its resolved settings."""

from dataclasses import dataclass, replace

from qmaze import limits
from qmaze.config.schema import Settings
from qmaze.envs.base import NO_LIMIT
from qmaze.mdp.model import BoolArray, FloatArray
from qmaze.tasks.task import Task


def uses_vector_agent(task: Task, settings: Settings) -> bool:
    """Return whether a run with `settings` learns from observation vectors, with no table."""
    simulator = task.problem.simulator
    return simulator is not None and (
        not (simulator.is_enumerable or "bins" in settings)
        or settings.get("algorithm") == "dqn"
        or settings.get("features", "one-hot") != "one-hot"
    )


@dataclass(frozen=True, eq=False)
class TrainingConfig:
    task: Task
    settings: Settings
    auto_settings: frozenset[str]
    """The settings that were `auto`."""
    algorithm_reason: str
    """The reason for the algorithm that `algorithm: auto` selected; empty if the user set one."""
    warnings: tuple[str, ...] = ()
    initial_table: FloatArray | None = None
    """The Q-values of a warm start. An entry that is not finite starts at `q_init`."""

    @property
    def checked_state_mask(self) -> BoolArray:
        """The states from which `until: policy` and `until: values` must hold."""
        mdp = self.task.mdp
        return mdp.reachable_mask if self.settings["starts"] == "fixed" else mdp.relevant_mask

    @property
    def episode_limit(self) -> int:
        return int(self.settings["episodes"] or limits.MAX_EPISODES)

    @property
    def step_limit(self) -> int:
        return int(self.settings.get("steps") or self.settings.get("step_budget", NO_LIMIT))

    @property
    def has_greedy_episodes(self) -> bool:
        """Whether an episode from the start state follows the greedy policy, except for ties."""
        return bool(self.settings.get("epsilon") == 0 and self.task.mdp.has_single_trajectory)

    def replace_seed(self, seed: int) -> TrainingConfig:
        return replace(self, settings=self.settings | {"seed": seed})
