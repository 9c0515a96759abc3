"""Baseline DQN implementations. Those for mazes use qmaze's transitions and `HYPERPARAMETERS`."""

from functools import partial
from itertools import pairwise

import numpy as np
lazy import jax
lazy import jax.numpy as jnp

HYPERPARAMETERS = {
    "encoding": "one-hot",
    "hidden": [64, 64],
    "batch_size": 32,
    "double": False,
    "replay_size": 10_000,
    "target_sync": 500,
    "epsilon": 0.5,
    "gamma": 0.9,
    "max_steps": 200,
    "learning_rate": 0.001,
    "reward_scale": 0.01,
}
# The states in the forward pass of an update. qmaze is compared with the fastest mode.
FORWARD_MODES = ("the batch", "the batch's distinct states", "every state")
XLA_OPTIONS = {"xla_cpu_prefer_vector_width": 512, "xla_cpu_enable_fast_math": True}


def initialize_weights(keys, widths):
    return [
        (jax.random.normal(key, shape) / shape[0] ** 0.5, jnp.zeros(shape[1]))
        for key, shape in zip(keys, pairwise(widths), strict=True)
    ]


def apply_adam(weights, first_moments, second_moments, gradients, count):
    first_moments = jax.tree.map(
        lambda mean, gradient: 0.9 * mean + 0.1 * gradient, first_moments, gradients
    )
    second_moments = jax.tree.map(
        lambda old, gradient: 0.999 * old + 0.001 * gradient**2, second_moments, gradients
    )
    rate = HYPERPARAMETERS["learning_rate"] * jnp.sqrt(1 - 0.999**count) / (1 - 0.9**count)
    updates = jax.tree.map(
        lambda mean, square: mean / (jnp.sqrt(square) + 1e-8), first_moments, second_moments
    )
    return (
        jax.tree.map(lambda old, update: old - rate * update, weights, updates),
        first_moments,
        second_moments,
    )


def build_jax_dqn(mdp, steps, mode, starts):
    """Return a function from a PRNG key to a Q-table that trains DQN in one `lax.scan`.

    It has qmaze's optimisations. The one-hot layer is a row lookup, with no rows for walls or
    terminal states. Target values are computed once per state at each synchronisation. A random
    action skips the forward pass. `mode` selects how duplicate states are merged. Random numbers
    are also generated in blocks.
    """
    # Non-terminal states are indexed from 0; all others have index `nonterminal_count`.
    nonterminal_count = int(mdp.nonterminal_mask.sum())
    state_indices = np.where(
        mdp.nonterminal_mask, mdp.nonterminal_mask.cumsum() - 1, nonterminal_count
    )
    next_states = jnp.array(state_indices[mdp.next_state[mdp.nonterminal_mask, :, 0]], jnp.int32)
    rewards = jnp.array(
        mdp.reward[mdp.nonterminal_mask, :, 0] * HYPERPARAMETERS["reward_scale"], jnp.float32
    )
    capacity, batch_size = HYPERPARAMETERS["replay_size"], HYPERPARAMETERS["batch_size"]
    widths = [nonterminal_count, *HYPERPARAMETERS["hidden"], mdp.action_count]

    def compute_q_values(weights, states=slice(None)):
        (input_weights, biases), *later_layers = weights
        activations = input_weights[states] + biases
        for matrix, biases in later_layers:
            activations = jax.nn.relu(activations) @ matrix + biases
        return activations

    def compute_gradients(weights, states, actions, targets):
        def compute_loss_gradients(predict):
            return jax.grad(lambda weights: ((predict(weights) - targets) ** 2).mean())(weights)

        if mode == "every state":
            return compute_loss_gradients(
                lambda weights: compute_q_values(weights)[states, actions]
            )
        if mode == "the batch":
            action_mask = jax.nn.one_hot(actions, mdp.action_count)
            return compute_loss_gradients(
                lambda weights: (compute_q_values(weights, states) * action_mask).sum(axis=1)
            )
        first_occurrence = (states[:, None] == states).argmax(axis=1)
        unique_ranks = jnp.cumsum(first_occurrence == jnp.arange(batch_size)) - 1
        unique_indices = unique_ranks[first_occurrence]
        unique_states = jnp.zeros_like(states).at[unique_indices].set(states)

        def compute_unique_gradients(count):
            return compute_loss_gradients(
                lambda weights: compute_q_values(weights, unique_states[:count])[
                    unique_indices, actions
                ]
            )

        # JAX requires static shapes, so there is one branch per multiple of 4 unique states.
        branches = [
            partial(compute_unique_gradients, count) for count in range(4, batch_size + 1, 4)
        ]
        return jax.lax.switch(unique_ranks[-1] // 4, branches)

    def select_action(weights, state, uniforms):
        explores, random_action = (
            uniforms[0] < HYPERPARAMETERS["epsilon"],
            (uniforms[1] * mdp.action_count).astype(int),
        )
        if mode == "every state":  # XLA reuses this forward pass for the gradient
            return jnp.where(explores, random_action, compute_q_values(weights)[state].argmax())
        return jax.lax.cond(
            explores, lambda: random_action, lambda: compute_q_values(weights, state).argmax()
        )

    def run_block(carry, key):
        """Run the updates between two target network synchronisations."""
        discounted_values = jnp.append(
            HYPERPARAMETERS["gamma"] * compute_q_values(carry[0][0]).max(axis=1), 0
        )

        def step(carry, uniforms):
            train_state, transitions, stored_rewards, state, episode_step, count = carry
            action = select_action(train_state[0], state, uniforms)
            next_state = next_states[state, action]
            transitions = transitions.at[count % capacity].set(
                jnp.array([state, action, next_state])
            )
            stored_rewards = stored_rewards.at[count % capacity].set(rewards[state, action])
            batch_indices = (uniforms[3:] * jnp.minimum(count + 1, capacity)).astype(int)
            states, actions, batch_next_states = transitions[batch_indices].T
            gradients = compute_gradients(
                train_state[0],
                states,
                actions,
                stored_rewards[batch_indices] + discounted_values[batch_next_states],
            )
            continues = (next_state < nonterminal_count) & (
                episode_step + 1 < HYPERPARAMETERS["max_steps"]
            )
            start = (
                (uniforms[2] * nonterminal_count).astype(int)
                if starts == "random"
                else state_indices[mdp.start]
            )
            state, episode_step = (
                jnp.where(continues, next_state, start),
                jnp.where(continues, episode_step + 1, 0),
            )
            return (
                apply_adam(*train_state, gradients, count + 1),
                transitions,
                stored_rewards,
                state,
                episode_step,
                count + 1,
            ), None

        uniforms = jax.random.uniform(key, (HYPERPARAMETERS["target_sync"], 3 + batch_size))
        return jax.lax.scan(step, carry, uniforms)[0], None

    def train(key):
        keys = jax.random.split(key, len(widths))
        weights = initialize_weights(keys[1:], widths)
        zeros = jax.tree.map(jnp.zeros_like, weights)
        replay_buffer = jnp.zeros((capacity, 3), jnp.int32), jnp.zeros(capacity)
        initial_carry = (
            (weights, zeros, zeros),
            *replay_buffer,
            *jnp.int32([state_indices[mdp.start], 0, 0]),
        )
        block_keys = jax.random.split(keys[0], steps // HYPERPARAMETERS["target_sync"])
        weights = jax.lax.scan(run_block, initial_carry, block_keys)[0][0][0]
        q_table = jnp.pad(compute_q_values(weights), ((0, 1), (0, 0)))
        return q_table[state_indices] / HYPERPARAMETERS["reward_scale"]

    return jax.jit(train, compiler_options=XLA_OPTIONS)


def build_stable_baselines_dqn(mdp):
    """Return a model that makes one update per step and one-hot encodes the states."""
    import gymnasium
    import torch
    from stable_baselines3 import DQN

    class TabularEnv(gymnasium.Env):
        observation_space = gymnasium.spaces.Discrete(mdp.state_count)
        action_space = gymnasium.spaces.Discrete(mdp.action_count)

        def reset(self, *, seed=None, options=None):
            self.state = mdp.start
            return self.state, {}

        def step(self, action):
            reward = mdp.reward[self.state, action, 0] * HYPERPARAMETERS["reward_scale"]
            self.state = int(mdp.next_state[self.state, action, 0])
            return self.state, reward, not mdp.nonterminal_mask[self.state], False, {}

    torch.set_num_threads(1)
    return DQN(
        "MlpPolicy",
        gymnasium.wrappers.TimeLimit(TabularEnv(), HYPERPARAMETERS["max_steps"]),
        policy_kwargs={"net_arch": HYPERPARAMETERS["hidden"]},
        learning_rate=HYPERPARAMETERS["learning_rate"],
        buffer_size=HYPERPARAMETERS["replay_size"],
        batch_size=HYPERPARAMETERS["batch_size"],
        gamma=HYPERPARAMETERS["gamma"],
        target_update_interval=HYPERPARAMETERS["target_sync"],
        exploration_initial_eps=HYPERPARAMETERS["epsilon"],
        exploration_final_eps=HYPERPARAMETERS["epsilon"],
        learning_starts=0,
        train_freq=1,
        device="cpu",
        seed=0,
    )


def build_jax_vector_updates(settings, input_size, action_count, update_count):
    """Return a function of a PRNG key that makes `update_count` DQN updates in one `lax.scan`.

    The network is that of qmaze's resolved `settings` on vector observations: LayerNorm, ReLU and
    a dueling head, with Adam and Polyak averaging. The replay buffer holds random transitions that
    are already standardised and summed over n steps, which qmaze does in each update.
    """
    assert settings["layer_norm"] and settings["dueling"] and not settings["double"]
    widths = [input_size, *settings["hidden"], action_count + 1]
    capacity, sync_interval = settings["warmup"], settings["target_sync"]
    rng = np.random.default_rng(0)
    observations = jnp.float32(rng.normal(size=(capacity + 1, input_size)))
    rewards = jnp.float32(rng.normal(0, 0.1, capacity))
    actions = jnp.int32(rng.integers(action_count, size=capacity))

    def compute_q_values(weights, activations):
        for matrix, biases in weights[:-1]:
            activations = jax.nn.relu(jax.nn.standardize(activations @ matrix + biases))
        outputs = activations @ weights[-1][0] + weights[-1][1]
        return outputs[:, -1:] + outputs[:, :-1] - outputs[:, :-1].mean(axis=1, keepdims=True)

    def compute_loss(weights, indices, targets):
        action_mask = jax.nn.one_hot(actions[indices], action_count)
        predictions = (compute_q_values(weights, observations[indices]) * action_mask).sum(axis=1)
        return ((predictions - targets) ** 2).mean()

    def update(carry, batch):
        train_state, count = carry
        gradients = jax.grad(compute_loss)(train_state[0], *batch)
        return (apply_adam(*train_state, gradients, count + 1), count + 1), None

    def run_block(carry, key):
        """Run the updates between two target updates, with one forward pass for all targets."""
        online, target_weights = carry
        indices = jax.random.randint(key, (sync_interval, settings["batch_size"]), 0, capacity)
        next_values = compute_q_values(target_weights, observations[indices.ravel() + 1])
        targets = rewards[indices] + settings["gamma"] * next_values.max(axis=1).reshape(
            indices.shape
        )
        online = jax.lax.scan(update, online, (indices, targets))[0]
        target_weights = jax.tree.map(
            lambda old, new: old + settings["tau"] * (new - old), target_weights, online[0][0]
        )
        return (online, target_weights), None

    def train(key):
        keys = jax.random.split(key, len(widths))
        weights = initialize_weights(keys[1:], widths)
        zeros = jax.tree.map(jnp.zeros_like, weights)
        carry = ((weights, zeros, zeros), jnp.int32(0)), weights
        block_keys = jax.random.split(keys[0], update_count // sync_interval)
        return jax.lax.scan(run_block, carry, block_keys)[0][1]

    return jax.jit(train, compiler_options=XLA_OPTIONS)
