"""The request and result types of `qmaze solve`, which are stored with a solved run."""

import math
from typing import Any, NamedTuple

from qmaze.mdp.model import FloatArray
from qmaze.solvers.greedy import PolicyArray

VALUE_ITERATION, POLICY_ITERATION = "value iteration", "policy iteration"
POLICY_EVALUATION, LINEAR_EQUATIONS = "iterative policy evaluation", "linear equations"
RANDOM_POLICY = "random"


class SolveRequest(NamedTuple):
    method: str | None = None
    """Either "value" or "policy"; None selects the fastest method."""
    iteration_count: int | None = None
    threshold: float | None = None
    """Stop once the Bellman residual is below this."""
    policy_name: str | None = None
    """`RANDOM_POLICY` or a Q-table's name, to evaluate that policy instead of optimising."""
    policy: PolicyArray | None = None
    """The greedy policy of the Q-table `policy_name`."""

    @property
    def stops_early(self) -> bool:
        return self.iteration_count is not None or self.threshold is not None


class SolverResult(NamedTuple):
    request: SolveRequest
    method: str
    sweeps: int
    """The iteration count."""
    converged: bool
    values: FloatArray
    """State values. The run's Q-table is their one-step lookahead."""
    residuals: FloatArray
    """The residual of each iteration. Empty unless value or policy iteration was run."""
    sweep_seconds: FloatArray
    bellman_residual: float = math.inf
    """The largest change to any value under one more Bellman backup."""
    error_bound: float = math.inf
    """An upper bound on the maximum absolute error of `values`."""

    def to_dict(self) -> dict[str, Any]:
        """Return the solver's fields of `solve --json`."""
        request = self.request
        fields = {
            "method": self.method,
            "sweeps": self.sweeps,
            "converged": self.converged,
            "bellman_residual": replace_nonfinite(self.bellman_residual),
            "error_bound": replace_nonfinite(self.error_bound),
            "residuals": list(map(replace_nonfinite, self.residuals.tolist())),
            "sweep_seconds": self.sweep_seconds.tolist(),
        }
        if request.stops_early or request.policy_name:
            fields["values"] = list(map(replace_nonfinite, self.values.tolist()))
        return fields


def replace_nonfinite(value: Any) -> Any:
    """Return None for an infinite or NaN `value`, which JSON cannot represent."""
    return None if isinstance(value, float) and not math.isfinite(value) else value
