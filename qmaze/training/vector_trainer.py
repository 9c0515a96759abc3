"""Create the `Trainer` of an agent that learns from observation vectors (DQN or linear)."""

import math
from dataclasses import replace

import numpy as np

from qmaze.agents.base import Agent
from qmaze.agents.vector.agent import VectorAgent
from qmaze.agents.vector.defaults import sample_inputs
from qmaze.agents.vector.driver import Parameters
from qmaze.envs.base import Environment
from qmaze.envs.vector_adapter import VectorAdapter, make_vector_adapter
from qmaze.evaluation.rollout import (
    RolloutBudget,
    RolloutResult,
    create_evaluation_rng,
    evaluate_policy,
    get_final_budgets,
)
from qmaze.evaluation.vector_policy import VectorPolicy
from qmaze.jit.rng import RandomGenerator
from qmaze.training.config import TrainingConfig
from qmaze.training.episode_loop import TrainingState, allocate_log
from qmaze.training.gymnasium_runner import AdapterRunner
from qmaze.training.run import GreedyCurve, Run
from qmaze.training.stopping import StoppingRule
from qmaze.training.target_return import create_test_rng, run_sequential_test, schedule_evaluation
from qmaze.training.trainer import NO_PAUSE, Callback, Pause, Trainer, WarmupCallback
from qmaze.utils.global_rng import GlobalRngState

INITIAL_LOG_CAPACITY = 1024
# A linear agent's greedy policy can fail from a few start states, which 100 episodes often miss.
DQN_TEST_EPISODES, LINEAR_TEST_EPISODES = 100, 200
# Without `target_return`, an evaluation has at least 10 episodes and at least 1,000 steps.
SCREENING_BUDGETS = (RolloutBudget(10), RolloutBudget(1000, 1000))


def create_vector_trainer(config: TrainingConfig) -> Trainer:
    """Return a trainer for `config`, a result of `resolve_vector_config`."""
    problem, settings = config.task.problem, config.settings
    assert problem.simulator
    sample = sample_inputs(problem.name, problem.simulator, settings)
    max_reward = float(np.abs(sample.rollout.rewards).max())
    agent = VectorAgent(settings, sample.actions, sample.components, sample.inputs[0], max_reward)
    state = TrainingState(allocate_log(INITIAL_LOG_CAPACITY, agent.has_loss))
    schedule_evaluation(state, 0)
    runner = VectorRunner(config, create_adapter(config), agent, state, None, GlobalRngState())
    selector = ParameterSelector(config)
    callbacks = [WarmupCallback(), selector] if "warmup" in settings else [selector]
    return Trainer(*runner.structs, selector, config=config, runner=runner, callbacks=callbacks)


def create_adapter(config: TrainingConfig) -> VectorAdapter:
    problem, max_steps = config.task.problem, config.settings["max_steps"]
    assert problem.simulator
    return make_vector_adapter(problem.name, problem.simulator.environment, max_steps)


class VectorRunner(AdapterRunner):
    """Interprets the episode loop. The agent calls compiled code once per step."""

    agent: VectorAgent

    def run_chunk(self, episodes: int, steps: int) -> int:
        with self.agent.bind():
            return super().run_chunk(episodes, steps)


class ParameterSelector(StoppingRule, Callback):
    """Evaluates the greedy policy, keeps the best parameters, and stops at `target_return`."""

    def __init__(self, config: TrainingConfig) -> None:
        super().__init__(config)
        self.config, self.target_return = config, config.settings["target_return"]
        self.has_criterion = self.target_return is not None
        self.points: list[tuple[int, int, float]] = []
        """(episode, step, mean return) for each evaluation."""
        self.best_parameters: Parameters = {}
        self.best_return = -math.inf
        self.callbacks: list[Callback] = []
        self.passing_result: RolloutResult | None = None
        """The evaluation that reached `target_return`."""

    def before_chunk(self, trainer: Trainer) -> Pause:
        self.callbacks = trainer.active_callbacks
        return NO_PAUSE

    def is_cancelled(self) -> bool:
        return any(callback.requests_interrupt() for callback in self.callbacks)

    def needs_evaluation(self, agent: Agent, state: TrainingState) -> bool:
        return True

    def check_criterion(self, environment: Environment, agent: Agent, state: TrainingState) -> bool:
        assert isinstance(agent, VectorAgent)
        step_count, settings = environment.get_total_steps(), self.config.settings
        schedule_evaluation(state, step_count)
        parameters, rng = agent.copy_parameters(), create_test_rng(settings["seed"], step_count)
        env_and_policy, is_met = self.create_rollout(parameters), False
        if self.has_criterion:
            episode_count = (
                DQN_TEST_EPISODES if settings["algorithm"] == "dqn" else LINEAR_TEST_EPISODES
            )
            test_arguments = settings.get("eval_episodes", episode_count), self.target_return
            rollouts, is_met = run_sequential_test(
                *env_and_policy, rng, *test_arguments, is_cancelled=self.is_cancelled
            )
            if self.is_cancelled() and not is_met:
                return False
        else:
            rollouts = evaluate_policy(*env_and_policy, rng, SCREENING_BUDGETS)
        mean_return = math.fsum(rollouts.returns) / rollouts.count
        self.add_point(state, step_count, mean_return)
        if is_met or mean_return >= self.best_return:
            self.best_parameters, self.best_return = parameters, mean_return
        self.passing_result = rollouts.summarize() if is_met else None
        return is_met

    def add_point(self, state: TrainingState, step_count: int, mean_return: float) -> None:
        if not self.points or self.points[-1][1] < step_count:
            self.points.append((state.episode_count + state.in_episode, step_count, mean_return))

    def create_rollout(self, parameters: Parameters) -> tuple[VectorAdapter, VectorPolicy]:
        environment = create_adapter(self.config)
        return environment, VectorPolicy(self.config.settings, parameters, environment.actions)

    def select_final_parameters(self, trainer: Trainer, latest: Parameters) -> RolloutResult:
        """Keep the better of `latest` and the best so far, and return its unbiased evaluation.

        The best of many noisy evaluations is biased upwards, so both candidates are evaluated
        again on the same episodes. The result that is reported uses other episodes.
        """
        seed, step_count = self.config.settings["seed"], trainer.step_count
        budgets = get_final_budgets(self.config.settings, step_count)

        def evaluate(parameters: Parameters, rng: RandomGenerator) -> RolloutResult:
            return evaluate_policy(*self.create_rollout(parameters), rng, budgets).summarize()

        candidates = [latest]
        if self.best_parameters and (self.best_parameters["weights"] != latest["weights"]).any():
            candidates.append(self.best_parameters)
        returns = [
            evaluate(parameters, create_test_rng(seed, step_count + 1)).greedy_return
            for parameters in (candidates if len(candidates) > 1 else ())
        ]
        self.best_parameters = candidates[int(np.argmax(returns or [0]))]
        result = evaluate(self.best_parameters, create_evaluation_rng(seed))
        self.add_point(trainer.state, step_count, (returns or [result.greedy_return])[0])
        return result

    def extend_run(self, trainer: Trainer, run: Run) -> Run:
        assert isinstance(trainer.agent, VectorAgent)
        latest, result = trainer.agent.copy_parameters(), self.passing_result
        if trainer.status and not result:
            result = self.select_final_parameters(trainer, latest)
        run = replace(run, weights=self.best_parameters or latest, saved_rollout_result=result)
        if not self.points:
            return run
        return replace(run, greedy=GreedyCurve._make(map(np.array, zip(*self.points, strict=True))))

    def restore(self, run: Run) -> None:
        if run.greedy:
            self.points = list(zip(*(column.tolist() for column in run.greedy), strict=True))
            self.best_parameters = run.weights
            self.best_return = run.trial.greedy_return if run.trial else run.greedy.reward.max()
