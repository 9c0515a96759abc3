"""Create a `Trainer`, with the environment, runner and stopping rule that its config requires."""

from qmaze.agents.base import Agent
from qmaze.agents.registry import get_algorithm_class, get_policy_class
from qmaze.envs.tabular import TabularEnv
from qmaze.jit.code_snapshot import is_defined_in_qmaze
from qmaze.training.config import TrainingConfig, uses_vector_agent
from qmaze.training.episode_loop import (
    ReseedingTrainingState,
    TrainingState,
    allocate_log,
    run_episodes,
)
from qmaze.training.greedy_evaluation import GreedyCurveCallback
from qmaze.training.runner import LoopRunner
from qmaze.training.stopping import ExactChecker, OptimalityStoppingRule, StoppingRule
from qmaze.training.trainer import Callback, Pause, Trainer, WarmupCallback
lazy from qmaze.envs.gymnasium_adapter import make_adapter
lazy from qmaze.training.distribution_trainer import create_distribution_trainer
lazy from qmaze.training.gymnasium_runner import GymnasiumRunner
lazy from qmaze.training.target_return import TargetReturnRule
lazy from qmaze.training.user_code_runner import UserCodeRunner
lazy from qmaze.training.vector_trainer import create_vector_trainer
lazy from qmaze.utils.global_rng import GlobalRngState

MAX_INITIAL_LOG_CAPACITY = 2**16
SMOKE_TEST_STEPS = 200


def create_trainer(config: TrainingConfig, *, records_greedy_curve: bool = True) -> Trainer:
    """Return a trainer for a new run.

    Args:
        config: The task and the resolved settings.
        records_greedy_curve: If False, `run.greedy` is None. Training is the same either way.
    """
    if config.task.problem.distribution:
        return create_distribution_trainer(config)
    task, max_steps = config.task, config.settings.get("max_steps")
    if uses_vector_agent(task, config.settings):
        return create_vector_trainer(config)
    callbacks: list[Callback] = [WarmupCallback()] if "warmup" in config.settings else []
    runner: LoopRunner
    if simulator := task.problem.simulator:
        adapter = make_adapter(task.problem.name, simulator.environment, max_steps, simulator.bins)
        global_rngs = GlobalRngState()
        with global_rngs.swap_in():
            components = create_agent_and_state(config)
        runner = GymnasiumRunner(config, adapter, *components, global_rngs)
        stopping_rule = StoppingRule(config)
    else:
        environment = TabularEnv(task.stages, max_steps)
        runner = LoopRunner(config, environment, *create_agent_and_state(config))
        stopping_rule = OptimalityStoppingRule(config, ExactChecker(config))
        if records_greedy_curve:
            callbacks.append(GreedyCurveCallback())
    if config.settings.get("target_return") is not None:
        stopping_rule = TargetReturnRule(config, runner)
    return Trainer(
        *runner.structs, stopping_rule, config=config, runner=runner, callbacks=callbacks
    )


def create_agent_and_state(
    config: TrainingConfig,
) -> tuple[Agent, TrainingState, UserCodeRunner | None]:
    """Return the agent, its training state and, if it has user code, a `UserCodeRunner`."""
    settings, spec = config.settings, config.task.spec
    if config.initial_table is not None:
        settings = settings | {"initial_table": config.initial_table}
    algorithm, policy = get_algorithm_class(settings), get_policy_class(settings)
    capacity = min(settings["episodes"] or 1024, MAX_INITIAL_LOG_CAPACITY) + 1
    log = allocate_log(capacity, algorithm.has_loss)
    if is_defined_in_qmaze(algorithm) and is_defined_in_qmaze(policy):
        return algorithm(spec, settings), TrainingState(log), None
    user_code = UserCodeRunner(algorithm, policy, spec, settings)
    state_class = ReseedingTrainingState if user_code.uses_global_rng else TrainingState
    return user_code.agent, state_class(log), user_code


def create_interpreted_trainer(config: TrainingConfig) -> Trainer:
    """Return a trainer that calls the agent's methods in plain Python, and evaluates nothing."""
    trainer = create_trainer(config)
    trainer.callbacks, trainer.stopping_rule = [], StoppingRule(config)
    trainer.runner.loop = run_episodes
    return trainer


def run_smoke_test(config: TrainingConfig) -> None:
    """Interpret a few steps, which finds most errors in user code without compiling it."""
    if uses_vector_agent(config.task, config.settings):
        return  # `resolve_config` has already called the feature function
    create_interpreted_trainer(config).run(pause=Pause(SMOKE_TEST_STEPS, SMOKE_TEST_STEPS))
