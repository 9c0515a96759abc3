"""Optional in-place transforms of a layer's [sample, unit] matrix. None has trainable weights.

Compiled code selects methods by class, so a network compiles only the transforms that it uses.
`layer` is the index of the weights that produced the matrix.
"""

import math

import numpy as np

from qmaze.jit.linalg import (
    Float32Array,
    allocate_aligned_zeros,
    compute_sum_and_dot,
    get_matrix_view,
)
from qmaze.jit.structs import Struct
from qmaze.mdp.model import FloatArray

ZERO, ONE = np.float32(0), np.float32(1)
VARIANCE_EPSILON = np.float32(1e-5)
MAX_Z_SCORE = np.float32(10)


class Identity(Struct):
    def forward(self, activations: Float32Array, layer: int) -> None:
        """Transform `activations` in place."""

    def backward(self, deltas: Float32Array, layer: int) -> None:
        """Backpropagate `deltas`, in place, through the last `forward` call."""


class Standardizer(Identity):
    """Converts each input to a clipped z-score, with Welford's running mean and variance."""

    def __init__(self, size: int) -> None:
        self.count = np.zeros(1, np.int64)
        """A one-element array, so that the agent and the network share it in compiled code."""
        self.mean, self.squared_deviations = np.zeros(size), np.zeros(size)
        self.shift, self.scale = np.zeros(size, np.float32), np.zeros(size, np.float32)
        """The mean and 1 / standard deviation. `scale` is 0 for an input that has not varied."""

    def add_sample(self, sample: FloatArray) -> None:
        self.count[0] += 1
        for index in range(len(sample)):
            deviation = sample[index] - self.mean[index]
            self.mean[index] += deviation / self.count[0]
            self.squared_deviations[index] += deviation * (sample[index] - self.mean[index])
            std = math.sqrt(self.squared_deviations[index] / self.count[0])
            self.shift[index] = self.mean[index]
            self.scale[index] = 1 / std if std > 1e-30 else 0.0

    def forward(self, activations: Float32Array, layer: int) -> None:
        for sample in range(len(activations)):
            for unit in range(len(self.shift)):
                z_score = (activations[sample, unit] - self.shift[unit]) * self.scale[unit]
                activations[sample, unit] = min(max(z_score, -MAX_Z_SCORE), MAX_Z_SCORE)


class LayerNorm(Identity):
    """Layer normalisation (Ba et al., 2016) without gain and bias, applied before the ReLU."""

    def __init__(self, layer_sizes: list[int], batch_size: int) -> None:
        self.offsets = np.cumsum([0, *layer_sizes[1:-1]]) * batch_size
        self.outputs = allocate_aligned_zeros(self.offsets[-1])
        """A copy for `backward`, because the ReLU overwrites the negative outputs."""
        self.inverse_std = np.zeros((len(layer_sizes) - 2, batch_size), np.float32)

    def forward(self, activations: Float32Array, layer: int) -> None:
        sample_count, unit_count = activations.shape
        outputs = get_matrix_view(self.outputs, self.offsets[layer], sample_count, unit_count)
        inverse_count = np.float32(1 / unit_count)
        for sample in range(sample_count):
            row = activations[sample]
            total, squared_total = compute_sum_and_dot(row, row)
            mean = total * inverse_count
            variance = max(squared_total * inverse_count - mean * mean, ZERO)
            inverse_std = ONE / np.sqrt(variance + VARIANCE_EPSILON)
            self.inverse_std[layer, sample] = inverse_std
            for unit in range(unit_count):
                row[unit] = outputs[sample, unit] = (row[unit] - mean) * inverse_std

    def backward(self, deltas: Float32Array, layer: int) -> None:
        sample_count, unit_count = deltas.shape
        outputs = get_matrix_view(self.outputs, self.offsets[layer], sample_count, unit_count)
        inverse_count = np.float32(1 / unit_count)
        for sample in range(sample_count):
            row, inverse_std = deltas[sample], self.inverse_std[layer, sample]
            total, dot = compute_sum_and_dot(row, outputs[sample])
            mean, projection = total * inverse_count, dot * inverse_count
            for unit in range(unit_count):
                row[unit] = (row[unit] - mean - outputs[sample, unit] * projection) * inverse_std


class DuelingHead(Identity):
    """Q = V + A - mean(A) (Wang et al., 2016, equation 9). The last column holds V."""

    def forward(self, activations: Float32Array, layer: int) -> None:
        action_count = activations.shape[1] - 1
        for sample in range(len(activations)):
            total = ZERO
            for action in range(action_count):
                total += activations[sample, action]
            baseline = activations[sample, action_count] - total / np.float32(action_count)
            for action in range(action_count):
                activations[sample, action] += baseline

    def backward(self, deltas: Float32Array, layer: int) -> None:
        action_count = deltas.shape[1] - 1
        for sample in range(len(deltas)):
            total = ZERO
            for action in range(action_count):
                total += deltas[sample, action]
            deltas[sample, action_count] = total
            for action in range(action_count):
                deltas[sample, action] -= total / np.float32(action_count)
