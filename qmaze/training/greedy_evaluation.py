"""Record the undiscounted return of the greedy policy from the start state during training.

The episode log does not show this return if episodes explore or have random starts. An evaluation
only reads the Q-table: the agent does not learn from it, and the run's RNG is not advanced.
"""

import math
from dataclasses import replace

import numpy as np

from qmaze.agents.base import RANDOM_START_MODES
from qmaze.envs.tabular import TabularEnv
from qmaze.evaluation.rollout import GreedyPolicy, RolloutBudget, evaluate_policy
from qmaze.jit.rng import RandomGenerator
from qmaze.mdp.model import MDP
from qmaze.solvers.greedy import PolicyArray, compute_greedy_policy, select_policy_entries
from qmaze.solvers.trajectories import (
    Trajectory,
    compute_nominal_trajectory,
    get_trajectory_rewards,
)
from qmaze.training.config import TrainingConfig
from qmaze.training.episode_loop import NOT_REACHED
from qmaze.training.run import GreedyCurve, Run
from qmaze.training.trainer import NO_PAUSE, Callback, Pause, Trainer

# An evaluation follows each of these episode numbers, multiplied by any power of ten.
EVAL_EPISODES_PER_DECADE = (10, 12, 15, 20, 25, 30, 40, 50, 60, 80, 100)
# The horizon is this many steps, or four times the optimal episode length if that is more.
MIN_HORIZON = 500
# In a stochastic MDP the return is exact up to this many states, and a sample mean above it.
MAX_EXACT_STATES = 128
SAMPLE_STEPS = 5000
# An evaluation costs O(states). Each state above this count delays the next one by a step.
MAX_UNTHROTTLED_STATES = 1000


class GreedyCurveCallback(Callback):
    """Evaluates the greedy policy at log-spaced episodes, and stores the curve in `run.greedy`."""

    def __init__(self) -> None:
        self.points: list[tuple[int, int, float]] = []
        """(episode, step, undiscounted return) for each evaluation."""
        self.was_in_fixed_start_phase = False

    def before_chunk(self, trainer: Trainer) -> Pause:
        self.was_in_fixed_start_phase = trainer.stopping_rule.is_in_fixed_start_phase(trainer.agent)
        if not needs_greedy_curve(trainer):
            return NO_PAUSE
        episode = trainer.episode_count
        last_episode, last_step, _ = self.points[-1] if self.points else (0, 0, 0)
        is_scheduled = episode > last_episode and get_next_eval_episode(episode - 1) == episode
        min_interval = trainer.config.task.mdp.state_count - MAX_UNTHROTTLED_STATES
        is_throttled = trainer.step_count - last_step < min_interval
        if is_scheduled and not is_throttled and not trainer.state.in_episode:
            self.points.append(evaluate_greedy_point(trainer))
        return Pause(episodes=get_next_eval_episode(episode))

    def after_chunk(self, trainer: Trainer) -> None:
        has_left_phase = self.was_in_fixed_start_phase and trainer.agent.uses_random_starts
        if has_left_phase and not trainer.config.has_greedy_episodes:
            self.points.append(evaluate_greedy_point(trainer))

    def extend_run(self, trainer: Trainer, run: Run) -> Run:
        if not (self.points or needs_greedy_curve(trainer)):
            return run
        episodes, steps, returns = zip(*self.points, evaluate_greedy_point(trainer), strict=True)
        counts = np.array(episodes, np.int64), np.array(steps, np.int64)
        return replace(run, greedy=GreedyCurve(*counts, np.array(returns)))

    def restore(self, run: Run) -> None:
        if run.greedy:
            self.points = list(zip(*(column[:-1].tolist() for column in run.greedy), strict=True))


def needs_greedy_curve(trainer: Trainer) -> bool:
    """Return False if the episode log already shows the return from the start state."""
    config, state = trainer.config, trainer.state
    starts = config.settings["starts"]
    if not config.settings["until"] and starts == "fixed":
        return False
    if starts in RANDOM_START_MODES or not config.has_greedy_episodes:
        return True
    return state.start_episodes != NOT_REACHED and state.first_optimal_step == NOT_REACHED


def evaluate_greedy_point(trainer: Trainer) -> tuple[int, int, float]:
    """Return the episode count, the step count and the greedy return in the current stage."""
    task, table = trainer.config.task, trainer.runner.get_table()
    episode_start_step = trainer.environment.steps_before_episode
    mdp = [mdp for first_step, mdp in task.stages if first_step <= episode_start_step][-1]
    horizon = compute_horizon(trainer.config)
    if mdp.has_single_trajectory:
        policy = compute_greedy_policy(table)
        trajectory = (
            task.solution.compute_trajectory(policy)
            if mdp is task.mdp
            else compute_nominal_trajectory(mdp, policy, mdp.start)
        )
        greedy_return = compute_trajectory_return(mdp, trajectory, horizon)
    elif mdp.state_count <= MAX_EXACT_STATES:
        greedy_return = compute_expected_return(mdp, compute_greedy_policy(table), horizon)
    else:
        environment = TabularEnv([(0, mdp)], horizon)
        rollouts = evaluate_policy(
            environment,
            GreedyPolicy(table, environment),
            RandomGenerator(0),
            [RolloutBudget(SAMPLE_STEPS, SAMPLE_STEPS)],
            should_compile=trainer.runner.should_compile,
        )
        greedy_return = rollouts.returns.cumsum()[-1] / rollouts.count
    episode = trainer.episode_count + trainer.state.in_episode
    return episode, trainer.step_count, float(greedy_return)


def compute_horizon(config: TrainingConfig) -> int:
    """Return the number of steps after which a greedy evaluation episode is truncated."""
    solution, mdp = config.task.solution, config.task.mdp
    if config.task.spec.max_terminal_reward is None:
        return config.settings.get("max_steps") or MIN_HORIZON
    length: float = solution.trajectory.length
    if not mdp.has_single_trajectory:
        length = mdp.compute_start_expectation(solution.evaluation.expected_steps)
    return max(MIN_HORIZON, round(4 * length) if math.isfinite(length) else 0)


def get_next_eval_episode(episode: int) -> int:
    """Return the first episode after `episode` that is followed by an evaluation."""
    if episode < EVAL_EPISODES_PER_DECADE[0]:
        return episode + 1
    scale: int = 10 ** (len(str(episode)) - 2)
    return next(
        mantissa * scale for mantissa in EVAL_EPISODES_PER_DECADE if mantissa * scale > episode
    )


def compute_trajectory_return(mdp: MDP, trajectory: Trajectory, horizon: int) -> float:
    """Return the undiscounted return of `horizon` steps, repeating any cycle in `trajectory`."""
    rewards = get_trajectory_rewards(mdp, trajectory)
    if not mdp.nonterminal_mask[trajectory.states[-1]] or trajectory.length >= horizon:
        return float(rewards[:horizon].sum())
    cycle = rewards[trajectory.states.index(trajectory.states[-1]) :]
    cycle_count, remainder = divmod(horizon - trajectory.length, len(cycle))
    return float(rewards.sum() + cycle_count * cycle.sum() + cycle[:remainder].sum())


def compute_expected_return(mdp: MDP, policy: PolicyArray, horizon: int) -> float:
    """Return the expected undiscounted return: a matrix power, with an extra state for rewards."""
    probabilities = select_policy_entries(mdp.probability, policy) * mdp.nonterminal_mask[:, None]
    matrix = np.zeros((mdp.state_count + 1, mdp.state_count + 1))
    np.add.at(
        matrix,
        (np.arange(mdp.state_count)[:, None], select_policy_entries(mdp.next_state, policy)),
        probabilities,
    )
    matrix[:, -1] = [*(probabilities * select_policy_entries(mdp.reward, policy)).sum(axis=1), 1]
    return mdp.compute_start_expectation(np.linalg.matrix_power(matrix, horizon)[:-1, -1])
