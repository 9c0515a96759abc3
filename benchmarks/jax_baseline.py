"""One-step tabular algorithms in jitted JAX, as a standalone program that does not import qmaze.

The argument is an .npz file from whole_process.py, with a transition table and hyperparameters.
Like qmaze, the program caches machine code on disk, disables garbage collection, uses a cheap
random generator and breaks ties at random. It computes in float32, keeps no episode log, runs no
optimality check, and saves only the Q-tables.
"""

import gc
import sys
from pathlib import Path

import numpy as np
lazy import jax
lazy import jax.numpy as jnp

BLOCK_SIZE = 256
"""The number of steps for which random bits are generated at once."""


def hash_counters(counters):
    """Return 32 random bits for each uint32 counter, with MurmurHash3's finaliser."""
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        counters = (counters ^ (counters >> shift)) * np.uint32(multiplier)
    return counters


def build_trainer(job):
    """Return a function from a seed and a block count to a [table, state, action] array."""
    algorithm, start = str(job["algorithm"]), int(job["start"])
    alpha, gamma, epsilon = (float(job[name]) for name in ("alpha", "gamma", "epsilon"))
    next_states, rewards = jnp.array(job["next_state"], jnp.int32), jnp.array(job["reward"])
    is_nonterminal = jnp.array(job["nonterminal"])
    shifts = 8 * np.arange(4, dtype=np.uint32)
    # Outcome probabilities are equal in every cell. One uint32 decides exploration and slip.
    thresholds = (np.cumsum(job["probability"])[:-1] * 2**12).astype(np.uint32)

    def select_action(values, bits):
        noise = (bits[1] >> shifts) & 255
        greedy = jnp.argmax(jnp.where(values == values.max(), noise + 1, 0))
        explores = bits[0] < np.uint32(epsilon * (2**32 - 1))
        return jnp.where(explores, (bits[0] & 3).astype(jnp.int32), greedy)

    def run_step(carry, bits):
        q, state, action = carry
        if algorithm != "sarsa":
            action = select_action(q[:, state].sum(axis=0), bits)
        outcome = sum(((bits[0] >> 3) % 2**12 >= limit).astype(int) for limit in thresholds)
        next_state = next_states[state, action, outcome]
        state_after_reset = jnp.where(is_nonterminal[next_state], next_state, start)
        table, next_action = 0, action
        if algorithm == "sarsa":
            values = q[0, state_after_reset]
            next_action = select_action(values, bits)
            next_value = values[next_action] * is_nonterminal[next_state]
        elif algorithm == "expected-sarsa":
            values = q[0, next_state]
            next_value = (1 - epsilon) * values.max() + epsilon * values.mean()
        elif algorithm == "double-q":
            table = (bits[0] >> 2) & 1
            next_value = q[1 - table, next_state, q[table, next_state].argmax()]
        else:
            next_value = q[0, next_state].max()
        td_error = rewards[state, action, outcome] + gamma * next_value - q[table, state, action]
        q = q.at[table, state, action].add(alpha * td_error)
        return (q, state_after_reset, next_action), None

    def train(seed, block_count):
        offsets = hash_counters(seed) + jnp.arange(2 * BLOCK_SIZE, dtype=jnp.uint32)

        def run_block(index, carry):
            bits = hash_counters(offsets + jnp.uint32(2 * BLOCK_SIZE * index))
            return jax.lax.scan(run_step, carry, bits.reshape(BLOCK_SIZE, 2))[0]

        q = jnp.zeros((2 if algorithm == "double-q" else 1, *rewards.shape[:2]))
        return jax.lax.fori_loop(0, block_count, run_block, (q, jnp.int32(start), jnp.int32(0)))[0]

    return train


def run_job(path):
    """Train the runs of the job at `path`, and save their Q-tables beside it."""
    jax.config.update("jax_compilation_cache_dir", str(path.parent / "jax-cache"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    job = np.load(path)
    train, seeds = build_trainer(job), np.arange(job["run_count"], dtype=np.uint32)

    # On one core, `lax.map` has 1.3 to 2 times the throughput of `vmap` at its best batch size.
    @jax.jit
    def train_all(seeds, block_count):
        return jax.lax.map(lambda seed: train(seed, block_count), seeds)

    np.save(path.with_name("jax-q.npy"), train_all(seeds, int(job["step_count"]) // BLOCK_SIZE))


if __name__ == "__main__":
    gc.disable()
    run_job(Path(sys.argv[1]))
    gc.freeze()
