"""The Q-network: a multilayer perceptron with ReLU activations, and its input encodings.

All parameters are in one flat array, layer by layer: an [input, output] matrix, then the biases.
The target network is therefore a copy of one array, and Adam is one loop. Kernels return array
views in pairs, because Numba allows a returned view only inside a tuple.
"""

from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from qmaze.agents.algorithms.dqn.layers import ZERO, DuelingHead, Identity, LayerNorm, Standardizer
from qmaze.envs.spec import TabularEnvSpec
from qmaze.jit.kernels import register_kernel, register_noinline_kernel
from qmaze.jit.linalg import (
    Float32Array,
    allocate_aligned_zeros,
    get_matrix_view,
    multiply_matrices,
    transpose_matrix,
)
from qmaze.jit.rng import RandomGenerator
from qmaze.jit.structs import Struct

IndexArray = NDArray[np.int32]

# The initialisation gain of the first layer, and the product of the gains of all other layers.
INPUT_LAYER_GAIN, HIDDEN_LAYERS_GAIN = 0.003, 64
FOURIER_FREQUENCY_COUNT = 64


def get_input_size(encoding: str, spec: TabularEnvSpec) -> int:
    return spec.nonterminal_count if encoding == "one-hot" else 2 * FOURIER_FREQUENCY_COUNT


def encode_states(encoding: str, spec: TabularEnvSpec) -> tuple[IndexArray, Float32Array]:
    """Return `QNetwork`'s `feature_indices` and `features` for the setting `encoding`."""
    feature_indices = (spec.nonterminal.cumsum() - 1).clip(min=0).astype(np.int32)
    if encoding == "one-hot" or not spec.grid_shape:
        return feature_indices, np.zeros((0, 0), np.float32)
    # Random Fourier features (Rahimi & Recht, 2007). Raw coordinates are too smooth: cells on
    # opposite sides of a wall have very different values. Each inventory adds a block of rows.
    cells = np.column_stack(np.divmod(np.flatnonzero(spec.nonterminal), spec.grid_shape[1]))
    # The frequencies are the same in every run. Evenly spaced ones would alias some cells.
    rng = RandomGenerator(0)
    frequencies = np.reshape(
        [rng.random() for _ in range(2 * FOURIER_FREQUENCY_COUNT)], (2, FOURIER_FREQUENCY_COUNT)
    )
    angles = (2 * np.pi * (cells @ frequencies % 1)).astype(np.float32)
    return feature_indices, np.hstack([np.sin(angles), np.cos(angles)])


def compute_weight_offsets(layer_sizes: list[int]) -> NDArray[np.int64]:
    """Return the offset of each layer in the flat parameter array, then the array's length."""
    return np.cumsum([0] + [(inputs + 1) * outputs for inputs, outputs in pairwise(layer_sizes)])


class QNetwork(Struct):
    """The architecture and activation buffers, shared by the online and target weights."""

    supports_interpreter = False

    def __init__(
        self,
        layer_sizes: list[int],
        feature_indices: IndexArray,
        features: Float32Array,
        batch_size: int,
        *,
        standardizer: Standardizer | None = None,
        layer_norm: bool = False,
        dueling: bool = False,
    ) -> None:
        layer_sizes = [*layer_sizes[:-1], layer_sizes[-1] + dueling]
        self.batch_size = batch_size
        """The maximum number of states in one forward pass."""
        self.layer_sizes = np.array(layer_sizes)
        """The unit count of each layer. The outputs are the actions and, if `dueling`, V."""
        self.weight_offsets = compute_weight_offsets(layer_sizes)
        self.feature_indices = feature_indices
        """[state]: the index of the one-hot input, or the row of `features`."""
        self.features = features
        """Empty for one-hot input."""
        self.activation_offsets = np.cumsum([0, features.shape[1], *layer_sizes[1:]]) * batch_size
        """The offset of each layer in `activations` and `deltas`."""
        self.activations = allocate_aligned_zeros(self.activation_offsets[-1])
        self.deltas = allocate_aligned_zeros(self.activation_offsets[-1])
        """The gradient of the loss with respect to each pre-activation."""
        self.transpose_buffer = allocate_aligned_zeros(np.diff(self.weight_offsets)[1:].max())
        self.input_transform = standardizer or Identity()
        self.hidden_transform = LayerNorm(layer_sizes, batch_size) if layer_norm else Identity()
        self.output_transform = DuelingHead() if dueling else Identity()


def initialize_weights(network: QNetwork, value: float, seed: int) -> Float32Array:
    """Return random weights for which every Q-value is close to `value`.

    Adam changes all weights at a similar rate. With a small first layer and large later layers,
    an update mostly changes the sampled state's embedding, and interferes little with others.
    """
    rng = np.random.default_rng(seed)
    weights = allocate_aligned_zeros(network.weight_offsets[-1])
    hidden_layer_count = len(network.layer_sizes) - 2
    for layer in range(hidden_layer_count + 1):
        matrix, biases = get_layer_parameters(network, weights, layer)
        gain = HIDDEN_LAYERS_GAIN ** (1 / hidden_layer_count) if layer else INPUT_LAYER_GAIN
        fan_in = len(matrix) if layer or network.features.size else 1
        matrix[...] = rng.normal(0, gain / fan_in**0.5, matrix.shape)
    biases[...] = value
    return weights


def initialize_uniform_weights(network: QNetwork, value: float, seed: int) -> Float32Array:
    """Sample from U(-1, 1) / sqrt(fan-in), as PyTorch does, with output biases of `value`."""
    rng = np.random.default_rng(seed)
    weights = allocate_aligned_zeros(network.weight_offsets[-1])
    for layer in range(len(network.layer_sizes) - 1):
        matrix, biases = get_layer_parameters(network, weights, layer)
        for parameters in (matrix, biases):
            parameters[...] = rng.uniform(-1, 1, parameters.shape) / len(matrix) ** 0.5
    biases[...] = value
    return weights


@register_kernel
def get_layer_parameters(
    network: QNetwork, weights: Float32Array, layer: int
) -> tuple[Float32Array, Float32Array]:
    """Return views of the weight matrix and the biases from `layer` to the next layer."""
    inputs, outputs = network.layer_sizes[layer], network.layer_sizes[layer + 1]
    offset, end = network.weight_offsets[layer], network.weight_offsets[layer + 1]
    return get_matrix_view(weights, offset, inputs, outputs), weights[end - outputs : end]


@register_kernel
def get_layer_buffers(
    network: QNetwork, layer: int, batch_size: int
) -> tuple[Float32Array, Float32Array]:
    """Return views of the activations and deltas of `layer`, each [sample, unit]."""
    offset, width = network.activation_offsets[layer], network.layer_sizes[layer]
    activations = get_matrix_view(network.activations, offset, batch_size, width)
    return activations, get_matrix_view(network.deltas, offset, batch_size, width)


@register_noinline_kernel
def forward(
    network: QNetwork, weights: Float32Array, states: IndexArray
) -> tuple[Float32Array, Float32Array]:
    """Return the [sample, action] Q-values and their delta buffer, valid until the next call."""
    batch_size, output_layer = len(states), len(network.layer_sizes) - 1
    for layer in range(output_layer):
        matrix, biases = get_layer_parameters(network, weights, layer)
        outputs, _ = get_layer_buffers(network, layer + 1, batch_size)
        if layer == 0 and not network.features.size:
            # Multiplying by a one-hot vector is an embedding lookup.
            lookup_rows(matrix, network.feature_indices, states, outputs)
        else:
            inputs, _ = get_layer_buffers(network, layer, batch_size)
            if layer == 0:
                lookup_rows(network.features, network.feature_indices, states, inputs)
                network.input_transform.forward(inputs, layer)
            multiply_matrices(inputs, matrix, outputs)
        for sample in range(batch_size):
            add_vector(outputs[sample], biases)
        if layer + 1 < output_layer:
            network.hidden_transform.forward(outputs, layer)
            offset = network.activation_offsets[layer + 1]
            apply_relu(network.activations[offset : offset + outputs.size])
        else:
            network.output_transform.forward(outputs, layer)
    return get_layer_buffers(network, output_layer, batch_size)


@register_noinline_kernel
def backward(
    network: QNetwork, weights: Float32Array, states: IndexArray, gradient: Float32Array
) -> None:
    """Backpropagate the output deltas of the last `forward` call into the zeroed `gradient`."""
    batch_size, output_layer = len(states), len(network.layer_sizes) - 1
    _, output_delta = get_layer_buffers(network, output_layer, batch_size)
    network.output_transform.backward(output_delta, output_layer - 1)
    for layer in range(output_layer - 1, -1, -1):
        matrix_gradient, bias_gradient = get_layer_parameters(network, gradient, layer)
        _, delta = get_layer_buffers(network, layer + 1, batch_size)
        for sample in range(batch_size):
            add_vector(bias_gradient, delta[sample])
        if layer == 0 and not network.features.size:
            for sample in range(batch_size):
                add_vector(matrix_gradient[network.feature_indices[states[sample]]], delta[sample])
            return
        inputs, input_delta = get_layer_buffers(network, layer, batch_size)
        multiply_matrices(inputs.T, delta, matrix_gradient)
        if layer > 0:
            matrix, _ = get_layer_parameters(network, weights, layer)
            transposed = get_matrix_view(
                network.transpose_buffer, 0, matrix.shape[1], matrix.shape[0]
            )
            transpose_matrix(matrix, transposed)
            multiply_matrices(delta, transposed, input_delta)
            layer_slice = slice(
                network.activation_offsets[layer], network.activation_offsets[layer] + inputs.size
            )
            apply_relu_gradient(network.deltas[layer_slice], network.activations[layer_slice])
            network.hidden_transform.backward(input_delta, layer - 1)


@register_kernel
def apply_relu(activations: Float32Array) -> None:
    for unit in range(len(activations)):
        activation = activations[unit]
        activations[unit] = ZERO if activation < ZERO else activation


@register_kernel
def apply_relu_gradient(delta: Float32Array, activations: Float32Array) -> None:
    """Zero the deltas of inactive units."""
    for unit in range(len(delta)):
        derivative = delta[unit]
        delta[unit] = derivative if activations[unit] > 0 else ZERO


@register_noinline_kernel
def lookup_rows(
    table: Float32Array, feature_indices: IndexArray, states: IndexArray, outputs: Float32Array
) -> None:
    for sample in range(len(states)):
        copy_vector(outputs[sample], table[feature_indices[states[sample]]])


# Numba's own `a[:] = b` and `a += b` may allocate, which kernels cannot.
@register_kernel
def copy_vector(destination: Float32Array, values: Float32Array) -> None:
    for index in range(len(values)):
        destination[index] = values[index]


@register_kernel
def add_vector(destination: Float32Array, values: Float32Array) -> None:
    for index in range(len(values)):
        destination[index] += values[index]
