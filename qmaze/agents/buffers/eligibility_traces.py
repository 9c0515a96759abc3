"""Eligibility traces: Sutton & Barto, chapter 12."""

import numpy as np

from qmaze.jit.structs import Struct
from qmaze.mdp.model import FloatArray

# Smaller traces are dropped, which bounds the cost of an update.
MIN_TRACE_WEIGHT = 1e-4


class EligibilityTraces(Struct):
    """A sparse list of recent state-action pairs and their trace weights, oldest first."""

    def __init__(self, capacity: int) -> None:
        self.state, self.action = np.zeros(capacity, np.int32), np.zeros(capacity, np.int32)
        self.weight = np.zeros(capacity)
        self.length = 0

    def propagate_error(
        self, q: FloatArray, state: int, action: int, error: float, alpha: float, decay: float
    ) -> None:
        """Apply the TD `error` to the earlier pairs, decay their traces and add the current pair.

        These are replacing traces. Each weight includes the learning rate `alpha` of its own pair,
        so that a rarely visited pair does not cause large updates to well-estimated ones.
        """
        kept_count = 0
        for index in range(self.length):
            trace_state, trace_action, weight = (
                self.state[index],
                self.action[index],
                self.weight[index],
            )
            if trace_state != state or trace_action != action:
                q[trace_state, trace_action] += error * weight
                if weight * decay >= alpha * MIN_TRACE_WEIGHT:
                    self.set_entry(kept_count, trace_state, trace_action, weight * decay)
                    kept_count += 1
        if decay >= MIN_TRACE_WEIGHT:
            self.set_entry(kept_count, state, action, alpha * decay)
            kept_count += 1
        self.length = kept_count

    def set_entry(self, index: int, state: int, action: int, weight: float) -> None:
        self.state[index], self.action[index], self.weight[index] = state, action, weight
