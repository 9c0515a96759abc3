"""The transition network and its loss: a 3x3 kernel for each action, gated by a 3x3 convolution.

An action samples an attempted displacement d from softmax(attempt_logits[action]). The attempt
succeeds with probability

    gate[d] = product over neighbours k of (1 - relevance[d, k] * solidity[type of k]),

and otherwise the position is unchanged. log(gate) is a convolution over one-hot cell types. Its
weights are factorised, so a cell type that was observed in one direction generalises to all.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qmaze.agents.algorithms.vin.grid import (
    DISPLACEMENT_COUNT,
    NEIGHBOR_COUNT,
    NO_DISPLACEMENT,
    FloatArray,
)
from qmaze.agents.algorithms.vin.replay import Transitions

INITIAL_STANDARD_DEVIATION = 0.1
# A negative mean keeps the initial gates, which are products of 8 factors, away from 0.
INITIAL_GATE_LOGIT = -1.0


class Parameters(NamedTuple):
    """The trainable arrays, or their gradients. No shape depends on the maze size."""

    attempt_logits: FloatArray
    """[action, displacement]"""
    relevance_logits: FloatArray
    """[displacement, neighbour]: whether a solid cell at that neighbour blocks the displacement."""
    solidity_logits: FloatArray
    """[cell type]: whether the cell is solid (impassable), as a wall is."""
    termination_logits: FloatArray
    """[cell type]: whether entering the cell terminates the episode."""


def initialize_weights(action_count: int, type_count: int, rng: np.random.Generator) -> FloatArray:
    """Return random parameters as one flat array, in the order of `Parameters`."""
    means = np.repeat(
        [0, INITIAL_GATE_LOGIT, 0],
        [action_count * DISPLACEMENT_COUNT, NEIGHBOR_COUNT**2 + type_count, type_count],
    )
    return rng.normal(means, INITIAL_STANDARD_DEVIATION)


def unflatten_weights(weights: NDArray[np.floating], action_count: int) -> Parameters:
    """Return a float64 copy of the flat array `weights`, split into its parameters."""
    offsets = np.cumsum([action_count * DISPLACEMENT_COUNT, NEIGHBOR_COUNT**2])
    attempts, relevance, type_logits = np.split(weights.astype(float), offsets)
    return Parameters(
        attempts.reshape(action_count, -1),
        relevance.reshape(NEIGHBOR_COUNT, -1),
        *type_logits.reshape(2, -1),
    )


def compute_sigmoid(logits: FloatArray) -> FloatArray:
    return np.exp(-np.logaddexp(0, -logits))


def compute_softmax(logits: FloatArray) -> FloatArray:
    """Normalise over the last axis."""
    weights = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return np.asarray(weights / weights.sum(axis=-1, keepdims=True))


def compute_gate_factors(parameters: Parameters) -> FloatArray:
    """Return [displacement, neighbour, cell type]: 1 - relevance * solidity."""
    relevance_logits = parameters.relevance_logits[:, :, None]
    # This form has no cancellation, so a saturated factor is still positive.
    return compute_sigmoid(-relevance_logits) + compute_sigmoid(relevance_logits) * compute_sigmoid(
        -parameters.solidity_logits
    )


def compute_loss(parameters: Parameters, batch: Transitions) -> tuple[float, Parameters]:
    """Return the mean loss over `batch`, and its gradient with respect to `parameters`.

    The loss of a transition is the negative log-likelihood of its displacement. If a cell was
    entered, two cross-entropies are added for its type: termination as observed, and solidity 0.
    Without the second, a partially solid free cell is indistinguishable from NO_DISPLACEMENT.
    """
    action_count, type_count = len(parameters.attempt_logits), len(parameters.solidity_logits)
    batch_size, moved = len(batch), batch["displacement"] != NO_DISPLACEMENT

    # Forward pass. `joint` is [sample, attempt]: P(attempt, observed displacement).
    inputs = np.eye(type_count).take(batch["neighbor_types"], axis=0).reshape(batch_size, -1)
    factors = compute_gate_factors(parameters)
    log_gates = inputs @ np.log(factors).reshape(NEIGHBOR_COUNT, -1).T
    gates = np.exp(log_gates)
    attempts = compute_softmax(parameters.attempt_logits).take(batch["action"], axis=0)
    observed = np.eye(DISPLACEMENT_COUNT).take(batch["displacement"], axis=0)
    success, failure = observed[:, :NEIGHBOR_COUNT], observed[:, NEIGHBOR_COUNT:]
    joint = attempts * np.hstack([success * gates - failure * np.expm1(log_gates), failure])
    likelihoods = joint.sum(axis=1, keepdims=True)

    next_types, terminated = batch["next_type"][moved], batch["terminated"][moved]
    termination_logits = parameters.termination_logits[next_types]
    cross_entropies = np.logaddexp(0, termination_logits) - terminated * termination_logits
    solidity_logits = parameters.solidity_logits[next_types]
    cross_entropies += np.logaddexp(0, solidity_logits)
    loss = cross_entropies.sum() - np.log(likelihoods).sum()

    # Backward pass. Each `d_x` is the derivative of the summed loss with respect to x.
    d_attempt_logits = np.eye(action_count)[batch["action"]].T @ (attempts - joint / likelihoods)
    d_log_gates = (failure - success) * attempts[:, :NEIGHBOR_COUNT] * gates / likelihoods
    d_factors = (d_log_gates.T @ inputs).reshape(factors.shape) / factors
    relevance = compute_sigmoid(parameters.relevance_logits)
    solidity = compute_sigmoid(parameters.solidity_logits)
    d_relevance = -(d_factors @ solidity)
    d_solidity = -np.einsum("dkt,dk->t", d_factors, relevance)
    termination_errors = compute_sigmoid(termination_logits) - terminated
    gradients = (
        d_attempt_logits,
        d_relevance * relevance * compute_sigmoid(-parameters.relevance_logits),
        d_solidity * solidity * compute_sigmoid(-parameters.solidity_logits)
        + np.bincount(next_types, compute_sigmoid(solidity_logits), type_count),
        np.bincount(next_types, termination_errors, type_count),
    )
    return float(loss / batch_size), Parameters(*(array / batch_size for array in gradients))
