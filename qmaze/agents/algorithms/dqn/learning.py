"""Deep Q-learning (Mnih et al., 2015).

At regular intervals, sample a minibatch from the replay buffer and take one gradient step on

    loss = mean of [r + gamma max Q(s', . ; target weights) - Q(s, a; weights)]^2

With `n_steps`, r is the discounted sum of n rewards, and gamma is raised to the power n.
"""

from math import inf, sqrt

import numpy as np

from qmaze.agents.algorithms.dqn.adam import apply_adam_update
from qmaze.agents.algorithms.dqn.agent import BaseDQN, DQNWorkspace
from qmaze.agents.algorithms.dqn.network import backward, copy_vector, forward
from qmaze.agents.algorithms.dqn.replay_buffer import collect_unique_states, store_transition
from qmaze.agents.base import NO_ACTION, SIGNAL_CONTINUE, SIGNAL_EVALUATE
from qmaze.agents.schedules import decay_epsilon
from qmaze.jit.kernels import register_kernel, register_noinline_kernel
from qmaze.jit.linalg import Float32Array
from qmaze.mdp.model import BoolArray


@register_noinline_kernel
def choose_action(agent: BaseDQN, state: int) -> int:
    """Return an epsilon-greedy action of the online network."""
    if agent.loss_sum == inf:
        return NO_ACTION  # diverged: truncate the episode, so that the evaluation reports it
    available, action_repeat = agent.scratch.available[state], agent.action_repeat
    if len(action_repeat) and action_repeat[1] > 0 and available[action_repeat[0]]:
        action_repeat[1] -= 1
        return int(action_repeat[0])
    if agent.rng.random() >= agent.epsilon:
        return agent.predict_action(state)
    while True:
        action = int(agent.rng.random() * len(available))
        if available[action]:
            break
    if len(action_repeat):  # temporally extended exploration (Dabney et al., 2021)
        duration = min(int(1 / (1 - agent.rng.random())), agent.max_action_repeat)
        action_repeat[0], action_repeat[1] = action, duration - 1
    return action


@register_noinline_kernel
def predict_action(agent: BaseDQN, state: int) -> int:
    scratch = agent.scratch
    scratch.input_states[0] = state
    values, _ = forward(scratch.network, agent.weights, scratch.input_states[:1])
    return select_greedy_action(values[0], scratch.available[state])


@register_noinline_kernel
def train_step(
    agent: BaseDQN, state: int, action: int, reward: float, next_state: int, terminated: bool
) -> None:
    """Store the transition and, after the warm-up, take the gradient steps that are due."""
    scratch, buffer = agent.scratch, agent.replay_buffer
    index = agent.step_count % len(buffer.state)
    store_transition(buffer, index, state, action, reward * agent.reward_scale, next_state)
    if len(agent.visits):
        agent.visits[state, action] += 1
    agent.step_count += 1
    scratch.nonterminal[next_state] = not terminated  # may change in a nonstationary environment
    if agent.decays_each_step:
        advance_schedule(agent)
    steps_after_warmup = agent.step_count - agent.warmup
    if steps_after_warmup <= 0 or steps_after_warmup % agent.train_frequency:
        return

    # The loop is not a separate kernel, because Numba optimises all callees again at each level.
    last_update = agent.count_updates(agent.step_count)
    for update in range(last_update - agent.gradient_steps + 1, last_update + 1):
        sample_batch(agent)
        compute_targets(agent, len(scratch.targets))
        loss = compute_gradient(scratch, agent.weights)
        learning_rate = agent.learning_rate / (1 + (update - 1) / agent.learning_rate_halving)
        apply_adam_update(agent.optimizer, agent.weights, scratch.gradient, learning_rate, update)
        if update % agent.target_sync == 0:
            update_target_weights(agent.target_weights, agent.weights, agent.tau)
            scratch.is_target_cached.fill(False)
        agent.loss_sum += loss if sqrt(loss) < agent.divergence_threshold else inf
        scratch.batch_loss = loss


@register_kernel
def update_target_weights(target_weights: Float32Array, weights: Float32Array, tau: float) -> None:
    """Apply Polyak averaging. With `tau` = 1, it is an exact copy."""
    old_fraction, new_fraction = np.float32(1 - tau), np.float32(tau)
    for index in range(len(weights)):
        target_weights[index] = old_fraction * target_weights[index] + new_fraction * weights[index]


@register_kernel
def sample_batch(agent: BaseDQN) -> None:
    """Sample n-step transitions, with replacement, into `scratch.batch` and `scratch.discounts`.

    A return spans fewer than `n_steps` transitions if it reaches a terminal state, a reset or
    the newest transition. It then bootstraps from there with the corresponding discount.
    """
    scratch, buffer = agent.scratch, agent.replay_buffer
    capacity = len(buffer.state)
    write_index = agent.step_count % capacity
    for sample in range(len(scratch.discounts)):
        first_index = last_index = agent.rng.integers(min(agent.step_count, capacity))
        reward_sum, discount = float(buffer.reward[first_index]), agent.gamma
        for _ in range(agent.n_steps - 1):
            successor, state = (
                last_index + 1 if last_index + 1 < capacity else 0,
                buffer.next_state[last_index],
            )
            is_contiguous = successor != write_index and buffer.state[successor] == state
            if not (is_contiguous and scratch.nonterminal[state]):
                break
            reward_sum += discount * buffer.reward[successor]
            last_index, discount = successor, discount * agent.gamma
        state, action = buffer.state[first_index], buffer.action[first_index]
        store_transition(
            scratch.batch, sample, state, action, reward_sum, buffer.next_state[last_index]
        )
        scratch.discounts[sample] = discount


@register_noinline_kernel
def compute_targets(agent: BaseDQN, batch_size: int) -> None:
    """Set the TD targets r + discount Q(s', a'; target weights) of the first `batch_size` samples.

    The target network selects a', or the online network in Double DQN (van Hasselt et al., 2016).
    """
    scratch, batch = agent.scratch, agent.scratch.batch
    next_states, target_q = batch.next_state[:batch_size], scratch.target_q
    uncached_count = 0
    for state in next_states:
        if not scratch.is_target_cached[state]:
            scratch.input_states[uncached_count], scratch.is_target_cached[state] = state, True
            uncached_count += 1
    if uncached_count:
        states = scratch.input_states[:uncached_count]
        values, _ = forward(scratch.network, agent.target_weights, states)
        for index, state in enumerate(states):
            copy_vector(target_q[state], values[index])
            scratch.next_action[state] = select_greedy_action(
                values[index], scratch.available[state]
            )
    if agent.double:
        unique_count = collect_unique_states(
            next_states, scratch.input_states, scratch.input_indices
        )
        states = scratch.input_states[:unique_count]
        online_values, _ = forward(scratch.network, agent.weights, states)
        for index, state in enumerate(states):
            scratch.next_action[state] = select_greedy_action(
                online_values[index], scratch.available[state]
            )
    for sample, state in enumerate(next_states):
        next_value = (
            target_q[state, scratch.next_action[state]] if scratch.nonterminal[state] else 0.0
        )
        scratch.targets[sample] = batch.reward[sample] + scratch.discounts[sample] * next_value


@register_noinline_kernel
def compute_gradient(scratch: DQNWorkspace, weights: Float32Array) -> float:
    """Set `scratch.gradient` for the minibatch's mean squared TD error, and return that loss."""
    batch, batch_size = scratch.batch, len(scratch.targets)
    # A state that is sampled several times needs one forward pass, with its deltas summed.
    unique_count = collect_unique_states(batch.state, scratch.input_states, scratch.input_indices)
    states = scratch.input_states[:unique_count]
    predictions, delta = forward(scratch.network, weights, states)
    delta.fill(0)
    loss, sample_weight = 0.0, 1 / batch_size
    for sample in range(batch_size):
        entry = scratch.input_indices[batch.state[sample]], batch.action[sample]
        error = predictions[entry] - scratch.targets[sample]
        loss += error * error * sample_weight
        delta[entry] += 2 * error * sample_weight
    backward(scratch.network, weights, states, scratch.gradient)
    return loss


@register_kernel
def select_greedy_action(values: Float32Array, available: BoolArray) -> int:
    best_action, best_value = 0, -inf
    for action in range(len(available)):
        if available[action] and values[action] > best_value:
            best_action, best_value = action, values[action]
    return best_action


@register_kernel
def advance_schedule(agent: BaseDQN) -> None:
    agent.epsilon = decay_epsilon(
        agent.epsilon, agent.epsilon_decay, agent.epsilon_decrement, agent.epsilon_min
    )


@register_noinline_kernel
def end_episode(agent: BaseDQN, state: int, outcome: int, steps: int) -> None:
    """Record the mean loss in unscaled units, decay epsilon and schedule an evaluation."""
    agent.action_repeat.fill(0)
    earlier_updates = agent.count_updates(agent.step_count - steps)
    update_count = agent.count_updates(agent.step_count) - earlier_updates
    if update_count:  # an episode between two rounds of updates keeps the previous loss
        agent.episode_loss = agent.loss_sum / update_count / agent.reward_scale / agent.reward_scale
    if agent.loss_sum == inf:
        agent.trainer_signal = SIGNAL_EVALUATE
        return
    agent.loss_sum = 0.0
    if not agent.decays_each_step:
        advance_schedule(agent)
    # The greedy policy is not monotonically improving, so evaluate it at a constant interval.
    interval = 200 + len(agent.visits)
    agent.trainer_signal = (
        SIGNAL_EVALUATE
        if agent.step_count // interval > (agent.step_count - steps) // interval
        else SIGNAL_CONTINUE
    )
