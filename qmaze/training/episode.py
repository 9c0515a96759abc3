"""The episode loop of every agent. The comments are Sutton & Barto's pseudocode (section 6.5).

`episode_loop.py` calls `begin_episode`, and then `run_steps` until the episode ends.
"""

from qmaze.agents.base import NO_ACTION, Agent
from qmaze.envs.base import Environment
from qmaze.jit.kernels import register_kernel


@register_kernel
def begin_episode(environment: Environment, agent: Agent) -> None:
    environment.reset(agent.choose_start_state(), agent.rng)  # Initialize S
    agent.begin_episode(environment.state)


@register_kernel
def run_steps(environment: Environment, agent: Agent, count: int) -> bool:
    """Take up to `count` steps, and return whether the episode has ended."""
    state = environment.state
    for _ in range(count):  # Loop for each step of episode:
        # Choose A from S using policy derived from Q
        action = agent.choose(state)
        if action == NO_ACTION:
            return True  # the agent truncates the episode

        # Take action A, observe R, S'
        next_state, reward, terminated, truncated = environment.step(action, agent.rng)

        # Q(S, A) <- Q(S, A) + alpha [R + gamma max Q(S', a) - Q(S, A)], or another rule
        agent.update(state, action, reward, next_state, terminated)

        state = next_state  # S <- S'
        if terminated or truncated:  # until S is terminal, or `max_steps` is reached
            return True
    return False
