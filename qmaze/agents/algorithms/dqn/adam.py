"""The Adam optimiser (Kingma & Ba, 2015), on a flat array of weights."""

import math

import numpy as np

from qmaze.agents.algorithms.dqn.layers import ZERO
from qmaze.jit.kernels import register_noinline_kernel
from qmaze.jit.linalg import Float32Array, allocate_aligned_zeros
from qmaze.jit.structs import Struct

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8
# Moments are kept out of the subnormal range, in which floating-point arithmetic is very slow.
MIN_MOMENT = np.float32(1e-30)


class AdamState(Struct):
    """Exponential moving averages of each weight's gradient and squared gradient."""

    def __init__(self, size: int) -> None:
        self.first_moment = allocate_aligned_zeros(size)
        self.second_moment = allocate_aligned_zeros(size)


@register_noinline_kernel
def apply_adam_update(
    adam: AdamState, weights: Float32Array, gradient: Float32Array, learning_rate: float, step: int
) -> None:
    """Apply update number `step`, counted from 1, to `weights`, and reset `gradient` to zero."""
    # The bias corrections are folded into the step size, as in section 2 of the paper.
    first_correction, second_correction = (
        1 - math.pow(BETA1, step),
        math.sqrt(1 - math.pow(BETA2, step)),
    )
    step_size, epsilon = (
        np.float32(learning_rate * second_correction / first_correction),
        np.float32(EPSILON * second_correction),
    )
    first_moments, second_moments = adam.first_moment, adam.second_moment
    for index in range(len(weights)):
        derivative, first_moment, second_moment = (
            gradient[index],
            first_moments[index],
            second_moments[index],
        )
        first_moment += np.float32(1 - BETA1) * (derivative - first_moment)
        second_moment += np.float32(1 - BETA2) * (
            derivative * derivative + MIN_MOMENT - second_moment
        )
        weights[index] -= step_size * first_moment / (np.sqrt(second_moment) + epsilon)
        first_moments[index] = ZERO if abs(first_moment) < MIN_MOMENT else first_moment
        second_moments[index], gradient[index] = second_moment, ZERO
