"""Run the training loop for a few steps, and record each action selection and update."""

from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from copy import copy
from functools import partial
from typing import Any, NamedTuple

from qmaze.agents.base import NO_ACTION, Agent
from qmaze.agents.registry import get_algorithm_class
from qmaze.agents.tabular import Algorithm
from qmaze.config.schema import STOPPING_SETTINGS, Settings
from qmaze.errors import InputError, quote_value, suggest_match
from qmaze.jit import kernels
from qmaze.maze.moves import MOVES
from qmaze.tasks.task import Task
from qmaze.training.config import TrainingConfig, uses_vector_agent
from qmaze.training.config_resolver import get_supported_settings, resolve_config
from qmaze.training.factory import create_interpreted_trainer
from qmaze.training.trainer import Callback, Pause, Trainer
from qmaze.utils.option_names import format_option


class TraceStep(NamedTuple):
    episode: int
    state: int
    action: int
    action_source: str
    """"greedy", "explored" or "scripted"."""
    reward: float
    next_state: int
    terminated: bool
    update: Any
    """The result of the agent's `trace_update`."""


def resolve_trace_config(task: Task, overrides: Settings, steps: int) -> TrainingConfig:
    """Resolve as for training, but with a textbook's defaults, such as a table of zeros."""
    overrides = {"algorithm": "q-learning"} | {
        name: overrides[name] for name in overrides.keys() - STOPPING_SETTINGS
    }
    if uses_vector_agent(task, overrides):
        raise InputError(
            f"trace prints a table, and on {task.problem.name} this agent has none. Use train."
        )
    algorithm = get_algorithm_class(overrides)
    if not algorithm.supports_trace:
        raise InputError(
            f"{overrides['algorithm']} updates in batches, so it has no per-step trace. "
            "Trace q-learning instead."
        )
    textbook_defaults = {
        "q_init": 0.0,
        "starts": "fixed",
        "alpha": max(0.5, overrides.get("alpha_min", 0)),
        "alpha_visits": None,
        "barrier": 0.0,
        "epsilon": max(0.1, overrides.get("epsilon_min", 0)),
    }
    if overrides.get("features", "auto") not in ("auto", "one-hot"):
        del textbook_defaults["alpha"]  # a stable value depends on the feature norm
    auto_names = [
        name
        for name in get_supported_settings(overrides)
        if algorithm.settings.get(name, "auto") == "auto"
    ]
    textbook_defaults = {
        name: value for name, value in textbook_defaults.items() if name in auto_names
    }
    return resolve_config(task, textbook_defaults | overrides | {"episodes": steps})


def parse_actions(text: str, names: tuple[str, ...]) -> list[int]:
    """Parse comma-separated action names or, in a maze, initials: `r`, or `ur` for up-right."""
    names_by_alias = {name.lower(): name for name in names}
    if set(names) <= set(MOVES):
        names_by_alias |= {"".join(part[0] for part in name.split("-")): name for name in names}
    actions = []
    for token in filter(None, map(str.strip, text.split(","))):
        name = token if token in names else names_by_alias.get(token.lower())
        if name is None:
            raise InputError(
                f"{format_option('actions')}: there is no action {quote_value(token)}. "
                f"{suggest_match(token, names)}"
            )
        actions.append(names.index(name))
    return actions


class Tracer(Callback):
    """Intercepts the `choose` and `update` of `agent`. Scripted actions override its choices."""

    def __init__(self, trainer: Trainer, scripted_actions: list[int]) -> None:
        self.task, self.scripted_actions = trainer.config.task, scripted_actions
        self.agent, self.state = trainer.agent, trainer.state
        self.steps: list[TraceStep] = []
        self.pending_action_sources = deque[str]()
        """The source of each action that has been selected but not yet taken."""
        self.original_choose, self.original_update = (
            self.bind_agent_method("choose"),
            self.bind_agent_method("update"),
        )
        vars(self.agent).update(choose=self.choose, update=self.update)
        if isinstance(self.agent, Algorithm):
            self.original_end_episode = self.bind_agent_method("end_episode")
            vars(self.agent).update(end_episode=self.end_episode)

    def bind_agent_method(self, name: str) -> Callable[..., Any]:
        function = getattr(type(self.agent), name)
        if self.agent.supports_interpreter:
            return partial(function, self.agent)
        return lambda *arguments: kernels.dispatch_kernel(
            function, (self.agent, *arguments), should_compile=True
        )(self.agent, *arguments)

    def before_chunk(self, trainer: Trainer) -> Pause:
        if not self.state.in_episode:
            # SARSA has already selected its next action when an episode is truncated.
            self.pending_action_sources.clear()
        return Pause(episodes=trainer.episode_count + 1)

    def choose(self, state: int) -> int:
        agent, index = self.agent, len(self.steps) + len(self.pending_action_sources)
        if getattr(agent, "next_action", NO_ACTION) != NO_ACTION:
            return int(self.original_choose(state))
        if index < len(self.scripted_actions):
            action, source = self.scripted_actions[index], "scripted"
            if not getattr(agent, "available", self.task.mdp.available)[state, action]:
                raise InputError(
                    f"{format_option('actions')}: move {index + 1} is "
                    f"{self.task.mdp.action_names[action]}, "
                    f"which {self.task.problem.format_state(state)} lacks."
                )
        else:
            rng = copy(agent.rng)
            action = int(self.original_choose(state))
            source = "explored" if agent.is_exploratory_action(state, action, rng) else "greedy"
        self.pending_action_sources.append(source)
        return action

    def update(
        self, state: int, action: int, reward: float, next_state: int, terminated: bool
    ) -> None:
        transition = state, action, reward, next_state
        update_record = self.agent.trace_update(
            partial(self.original_update, *transition, bool(terminated)), *transition
        )
        episode, source = self.state.episode_count + 1, self.pending_action_sources.popleft()
        self.steps.append(
            TraceStep(episode, state, action, source, reward, next_state, terminated, update_record)
        )

    def end_episode(self, state: int, outcome: int, steps: int) -> None:
        """Attach end-of-episode updates, as in Monte Carlo, to the episode's last step."""
        final_update = self.agent.trace_update(
            partial(self.original_end_episode, state, outcome, steps)
        )
        if final_update.changes:
            last = self.steps[-1]
            update = last.update._replace(changes=last.update.changes + final_update.changes)
            self.steps[-1] = last._replace(update=update)


def trace_training(
    config: TrainingConfig, step_count: int, scripted_actions: list[int]
) -> tuple[list[TraceStep], Agent]:
    """Return the first `step_count` steps, and the agent after them."""
    trainer = create_interpreted_trainer(config)
    tracer = Tracer(trainer, scripted_actions)
    # Detach the runner's rollback of failed chunks, and trace user code line by line instead.
    user_code, trainer.runner.user_code = trainer.runner.user_code, None
    with user_code.locate_errors(trainer.environment) if user_code else nullcontext():
        trainer.run([tracer], Pause(steps=step_count))
    return tracer.steps, tracer.agent
