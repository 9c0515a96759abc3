"""The compiled part of a vector agent: an agent whose observations are vectors, not state indices.

A `CompiledAgent` stores each observation in a row of its arrays, and uses the row index as the
state. Its `choose` and `update` are then the same code as on a maze.
"""

import numpy as np

from qmaze.agents.base import NO_ACTION, Agent
from qmaze.envs.spec import TabularEnvSpec
from qmaze.jit.kernels import register_kernel
from qmaze.jit.structs import Struct
from qmaze.mdp.model import NONTERMINAL, BoolArray, FloatArray

type Parameters = dict[str, np.ndarray]

# The events of `process_event`.
PREDICT, BEGIN_EPISODE, STEP, TERMINATE, END_EPISODE = range(5)
# The negative results of `process_event`. Any other result is an action.
DIVERGED, INVALID_OBSERVATION = NO_ACTION, -2
# Reserved rows. Observations from training use the rows from FIRST_ROW on, as a ring buffer.
TERMINAL_ROW, PREDICTION_ROW, FIRST_ROW = range(3)
# The difference of two observations must be finite in float32.
MAX_OBSERVATION = 1e30


class CompiledAgent(Agent):
    """The methods that `process_event` needs in addition to those of `Agent`."""

    supports_interpreter = False

    def store_observation(self, row: int, observation: FloatArray, action_mask: BoolArray) -> None:
        raise NotImplementedError

    def observe_reward(self, reward: float) -> None:
        """Called before `update` receives `reward`."""

    def predict_row(self, row: int, q_values: FloatArray) -> int:
        """Write the action values of `row` to `q_values`, and return the greedy action."""
        raise NotImplementedError


def make_row_spec(row_count: int, action_count: int, reward_bound: float) -> TabularEnvSpec:
    """Describe a compiled agent's observation rows as the states of a problem."""
    return TabularEnvSpec(
        nonterminal=np.arange(row_count) != TERMINAL_ROW,
        available=np.ones((row_count, action_count), bool),
        max_outcome_count=2,
        grid_shape=None,
        max_step_reward=reward_bound,
        min_step_reward=-reward_bound,
        max_terminal_reward=None,
        min_terminal_reward=None,
        reward_dtype=np.dtype(float),
        is_estimated=True,
    )


class AgentDriver(Struct):
    """A compiled agent with its input and output buffers, and its position in the episode."""

    supports_interpreter = specializes_shapes = False

    def __init__(self, agent: CompiledAgent, spec: TabularEnvSpec, input_size: int) -> None:
        self.agent = agent
        self.row_count, action_count = spec.available.shape
        self.observation, self.action_mask = np.zeros(input_size), np.ones(action_count, bool)
        self.q_values = np.zeros(action_count)
        """The output of PREDICT."""
        self.episode_metrics = np.zeros(2)
        """The exploration rate at BEGIN_EPISODE, and the loss at END_EPISODE."""
        self.row, self.action, self.episode_steps = FIRST_ROW, 0, 0

    def is_state_valid(self) -> bool:
        return FIRST_ROW <= self.row < self.row_count and 0 <= self.action < len(self.action_mask)


@register_kernel
def process_event(driver: AgentDriver, event: int, reward: float) -> int:
    """Process `driver.observation` and `reward`, and return the next action.

    This is the only compiled entry point, so an environment step costs one call.
    """
    agent, row = driver.agent, TERMINAL_ROW
    if event == END_EPISODE:
        agent.end_episode(driver.row, NONTERMINAL, driver.episode_steps)
        driver.episode_metrics[1] = agent.episode_loss
        return 0
    if event != TERMINATE:
        for value in driver.observation:
            if not abs(value) <= MAX_OBSERVATION:
                return INVALID_OBSERVATION
        row = driver.row + 1 if driver.row + 1 < driver.row_count else FIRST_ROW
        row = PREDICTION_ROW if event == PREDICT else row
        agent.store_observation(row, driver.observation, driver.action_mask)
    if event == PREDICT:
        return agent.predict_row(row, driver.q_values)

    if event == BEGIN_EPISODE:
        driver.episode_steps, driver.episode_metrics[0] = 0, agent.get_exploration_rate()
        agent.begin_episode(row)
    else:
        driver.episode_steps += 1
        agent.observe_reward(reward)
        agent.update(driver.row, driver.action, reward, row, event == TERMINATE)
    if event == TERMINATE:
        return 0
    action = agent.choose(row)
    if action == NO_ACTION:
        return DIVERGED
    driver.row, driver.action = row, action
    return action
