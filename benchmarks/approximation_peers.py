"""Train Stable-Baselines3's or SBX's DQN until it passes qmaze's stopping test.

Usage: approximation_peers.py PEER ENV_ID SEED OUTPUT.npz

This script does not import qmaze, so that it can run under another Python version.
"""

import math
import sys
from importlib import import_module

import gymnasium
import numpy as np

PEER_MODULES = {"Stable-Baselines3": "stable_baselines3", "SBX": "sbx"}
EXIT_NOT_INSTALLED = 4
# From hyperparams/dqn.yml of rl-baselines3-zoo. Every network has two layers of 256 units.
# fmt: off
ZOO_KEYS = (
    "n_timesteps", "learning_rate", "batch_size", "buffer_size", "learning_starts", "gamma",
    "target_update_interval", "train_freq", "gradient_steps", "exploration_fraction",
    "exploration_final_eps",
)
# fmt: on
ZOO_VALUES = {
    "CartPole-v1": (50_000, 2.3e-3, 64, 100_000, 1000, 0.99, 10, 256, 128, 0.16, 0.04),
    "MountainCar-v0": (120_000, 4e-3, 128, 10_000, 1000, 0.98, 600, 16, 8, 0.2, 0.07),
    "Acrobot-v1": (100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1),
    "LunarLander-v3": (100_000, 6.3e-4, 128, 50_000, 0, 0.99, 250, 4, -1, 0.12, 0.1),
}
# The default step budget and the sequential test of qmaze/training/target_return.py.
STEP_BUDGET, EPISODES, STANDARD_ERROR_MARGIN = 1_000_000, 100, 2.5
MIN_EVALUATION_INTERVAL = 2500


def run_episode(env, predict):
    """Return the undiscounted return of one episode of the policy `predict`."""
    (observation, _), episode_return, is_done = env.reset(), 0.0, False
    while not is_done:
        observation, reward, terminated, truncated, _ = env.step(predict(observation))
        episode_return, is_done = episode_return + float(reward), terminated or truncated
    return episode_return


def make_greedy_policy(arrays):
    """Return the policy of an MLP's alternating weights and biases.

    NumPy evaluates one observation several times faster than either peer's `predict`.
    """
    *hidden_layers, (output_weights, output_biases) = zip(arrays[::2], arrays[1::2], strict=True)

    def predict(activations):
        for weights, biases in hidden_layers:
            activations = np.maximum(activations @ weights + biases, 0)
        return int((activations @ output_weights + output_biases).argmax())

    return predict


def get_network_arrays(model):
    if hasattr(model, "q_net"):
        return [parameter.detach().numpy().T for parameter in model.q_net.parameters()]
    layers = model.policy.qf_state.params["params"]
    return [np.asarray(layers[name][key]) for name in sorted(layers) for key in ("kernel", "bias")]


def reaches_threshold(env, predict):
    returns = []
    while len(returns) < EPISODES:
        batch_size = min(max(2, len(returns) // 4), EPISODES - len(returns))
        returns += [run_episode(env, predict) for _ in range(batch_size)]
        std = np.std(returns, ddof=1)
        required_mean = env.spec.reward_threshold + STANDARD_ERROR_MARGIN * std / EPISODES**0.5
        uncertainty = std * math.sqrt((1 - len(returns) / EPISODES) / len(returns))
        if np.mean(returns) + uncertainty < required_mean:
            return False
    return True


def train_peer(peer, env_id, seed, output_path):
    """Save the network once it passes. Training continues past the zoo's `n_timesteps`."""
    evaluation_env, library = gymnasium.make(env_id), import_module(PEER_MODULES[peer])
    evaluation_env.reset(seed=seed + 10**6)
    settings = dict(zip(ZOO_KEYS, ZOO_VALUES[env_id], strict=True))
    settings["exploration_fraction"] *= settings.pop("n_timesteps") / STEP_BUDGET
    model = library.DQN(
        "MlpPolicy", env_id, policy_kwargs={"net_arch": [256, 256]}, seed=seed, **settings
    )
    next_evaluation_step = MIN_EVALUATION_INTERVAL

    def should_continue(*_):
        nonlocal next_evaluation_step
        if (step_count := model.num_timesteps) < next_evaluation_step:
            return True
        next_evaluation_step = step_count + max(MIN_EVALUATION_INTERVAL, step_count // 16)
        arrays = get_network_arrays(model)
        if not reaches_threshold(evaluation_env, make_greedy_policy(arrays)):
            return True
        np.savez(output_path, *arrays)
        return False

    model.learn(STEP_BUDGET, callback=should_continue)


if __name__ == "__main__":
    try:
        train_peer(sys.argv[1], sys.argv[2], int(sys.argv[3]), sys.argv[4])
    except (ImportError, gymnasium.error.DependencyNotInstalled) as error:
        print(error, file=sys.stderr)
        sys.exit(EXIT_NOT_INSTALLED)
