"""Fit the inference model: the discretised transition network, and least-squares rewards.

A residual probability of 1e-4 of crossing a wall changes the optimal policy on a path of 100,000
steps. Gates (see network.py) and termination are rounded; unobserved attempts get probability 0.
"""

import numpy as np
from numpy.typing import NDArray

from qmaze.agents.algorithms.vin.grid import (
    DISPLACEMENT_COUNT,
    IS_DIAGONAL,
    MASK_BITS,
    NEIGHBOR_COUNT,
    NO_DISPLACEMENT,
    BoolArray,
    FloatArray,
    IndexArray,
)
from qmaze.agents.algorithms.vin.model import GridModel
from qmaze.agents.algorithms.vin.network import Parameters, compute_gate_factors, compute_softmax
from qmaze.agents.algorithms.vin.replay import Transitions

EM_ITERATIONS = 20
# Neighbouring estimates within this many standard errors are pooled, if each has enough samples.
POOLING_Z_SCORE, MIN_POOLED_COUNT = 3.0, 10
# [mask, displacement]: 1 if that attempt leaves the position unchanged.
IS_UNMOVED = np.column_stack([1 - MASK_BITS, np.ones(len(MASK_BITS))])


def fit_model(parameters: Parameters, transitions: Transitions, gammas: FloatArray) -> GridModel:
    """Round the gates of `parameters`, and fit the probabilities and rewards to `transitions`."""
    is_passable = compute_gate_factors(parameters) >= 0.5
    neighbor_masks = np.packbits(is_passable, axis=0, bitorder="little")[0]
    terminal = parameters.termination_logits > 0
    is_moved = transitions["displacement"] != NO_DISPLACEMENT
    moved, unmoved = transitions[is_moved], transitions[~is_moved]

    action_count = len(parameters.attempt_logits)
    masks = neighbor_masks[np.arange(NEIGHBOR_COUNT), unmoved["neighbor_types"]]
    masks = np.bitwise_and.reduce(masks, axis=1)
    probabilities = fit_attempt_probabilities(
        parameters.attempt_logits,
        count_pairs(moved["action"], moved["displacement"], (action_count, DISPLACEMENT_COUNT)),
        count_pairs(unmoved["action"], masks, (action_count, len(MASK_BITS))),
    )

    # An unchanged position has two possible causes, so regress on their posterior probabilities.
    likelihoods = (probabilities @ IS_UNMOVED.T)[unmoved["action"], masks]
    stay_posteriors = probabilities[unmoved["action"], NO_DISPLACEMENT] / likelihoods
    posteriors = np.column_stack([1 - stay_posteriors, stay_posteriors])
    blocked_reward, stay_reward = np.linalg.lstsq(posteriors, unmoved["reward"])[0].tolist()

    entry_rewards, diagonal_reward = fit_entry_rewards(moved, terminal, len(gammas))
    return GridModel(
        probabilities,
        neighbor_masks,
        terminal,
        gammas,
        entry_rewards,
        diagonal_reward,
        blocked_reward,
        stay_reward,
    )


def count_pairs(
    rows: NDArray[np.uint8], columns: NDArray[np.uint8], shape: tuple[int, int]
) -> IndexArray:
    indices = np.ravel_multi_index((rows, columns), shape)
    return np.bincount(indices, minlength=shape[0] * shape[1]).reshape(shape)


def fit_attempt_probabilities(
    attempt_logits: FloatArray, moved_counts: IndexArray, unmoved_counts: IndexArray
) -> FloatArray:
    """Adjust the network's attempt probabilities to the rounded gates by expectation maximisation.

    `moved_counts` is [action, displacement], and `unmoved_counts` is [action, mask].
    """
    # The support contains only the attempts that are required to explain the transitions.
    support = moved_counts > 0
    is_explained = support @ IS_UNMOVED.T > 0
    support[:, NO_DISPLACEMENT] = ((unmoved_counts > 0) & ~is_explained).any(axis=1)
    is_sampled = support.any(axis=1, keepdims=True)
    probabilities = compute_softmax(np.where(support | ~is_sampled, attempt_logits, -np.inf))
    for _ in range(EM_ITERATIONS):
        likelihoods = np.where(unmoved_counts, probabilities @ IS_UNMOVED.T, 1)
        counts = moved_counts + probabilities * (unmoved_counts / likelihoods @ IS_UNMOVED)
        np.divide(counts, counts.sum(axis=1, keepdims=True), out=probabilities, where=is_sampled)
    # A blocked attempt is not observed, so expected counts are used only for NO_DISPLACEMENT.
    sample_counts = np.column_stack([moved_counts[:, :NEIGHBOR_COUNT], counts[:, NO_DISPLACEMENT]])
    return pool_probabilities(probabilities, sample_counts.astype(float))


def pool_probabilities(probabilities: FloatArray, counts: FloatArray) -> FloatArray:
    """Replace estimates that do not differ significantly by their pooled estimate.

    The sampling error of a small probability, multiplied by a large penalty, can change the
    optimal action. Both arrays are [action, displacement]; `counts` holds the sample counts.
    """
    indices = np.flatnonzero(counts >= MIN_POOLED_COUNT)
    indices = indices[probabilities.flat[indices].argsort(kind="stable")]
    estimates, sample_counts = probabilities.flat[indices], counts.flat[indices]
    variances = estimates**2 * (1 - estimates) / sample_counts
    is_distinct = np.diff(estimates) > POOLING_Z_SCORE * np.sqrt(variances[1:] + variances[:-1])
    groups = np.cumulative_sum(is_distinct, include_initial=True)[: len(indices)]
    means = np.bincount(groups, sample_counts) / np.bincount(groups, sample_counts / estimates)
    pooled = probabilities.copy()
    pooled.flat[indices] = means[groups]
    return np.asarray(pooled / pooled.sum(axis=1, keepdims=True))


def fit_entry_rewards(
    moved: Transitions, terminal: BoolArray, gamma_count: int
) -> tuple[FloatArray, float]:
    """Return the least-squares `entry_rewards` and `diagonal_reward`.

    Only terminal rewards depend on gamma. They are excluded from the estimate of
    `diagonal_reward`, because their magnitude would dominate its error.
    """
    types, rewards, type_count = moved["next_type"], moved["reward"], len(terminal)
    diagonal, is_terminal = IS_DIAGONAL[moved["displacement"]].astype(float), terminal[types]
    groups = is_terminal * moved["gamma_index"].astype(np.intp) * type_count + types
    counts = np.bincount(groups, minlength=gamma_count * type_count)

    def compute_group_means(samples: FloatArray) -> FloatArray:
        # Subtracting one sample of each group makes the mean of a constant group exact.
        references = np.full(len(counts), np.nan)
        references[groups] = samples
        sums = np.bincount(groups, samples - references[groups], len(counts))
        return np.asarray(references + sums / np.maximum(counts, 1))

    centered_diagonal = (diagonal - compute_group_means(diagonal)[groups])[~is_terminal]
    centered_rewards = (rewards - compute_group_means(rewards)[groups])[~is_terminal]
    diagonal_reward = np.linalg.lstsq(centered_diagonal[:, None], centered_rewards)[0].item()
    means = compute_group_means(rewards - diagonal_reward * diagonal).reshape(gamma_count, -1)
    return np.where(terminal, means, means[0]), diagonal_reward
