"""Serialize a SolverResult to the records of a saved run, and back."""

from typing import Any

import numpy as np

from qmaze.solvers.solver_result import SolveRequest, SolverResult
from qmaze.storage.records import check_array, check_format
from qmaze.utils.arrays import is_in_range

SOLVER_ARRAY_NAMES = ("values", "residuals", "sweep_seconds")


def serialize_solver_result(result: SolverResult) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the header fields and the arrays of `result`."""
    request = result.request
    header = {
        "request": {
            "method": request.method,
            "sweeps": request.iteration_count,
            "threshold": request.threshold,
            "policy_name": request.policy_name,
        },
        "method": result.method,
        "sweeps": result.sweeps,
        "converged": result.converged,
        "bellman_residual": repr(result.bellman_residual),
        "error_bound": repr(result.error_bound),
    }
    arrays = {
        "solving.values": result.values,
        "solving.residuals": result.residuals,
        "solving.sweep_seconds": result.sweep_seconds,
        "solving.policy": request.policy,
    }
    return header, arrays


def deserialize_solver_result(
    header: dict[str, Any], arrays: dict[str, np.ndarray], table_shape: tuple[int, int]
) -> SolverResult:
    values, residuals, seconds = (arrays[f"solving.{name}"] for name in SOLVER_ARRAY_NAMES)
    check_array(values, np.float64, table_shape[:1])
    for column in (residuals, seconds):
        check_array(column, np.float64, (len(residuals),))
    if (policy := arrays.get("solving.policy")) is not None:
        check_format(policy.shape == values.shape and policy.dtype.kind in "iu")
        check_format(is_in_range(policy, 0, table_shape[1]))
    method, iteration_count, threshold, policy_name = (
        header["request"][key] for key in ("method", "sweeps", "threshold", "policy_name")
    )
    return SolverResult(
        SolveRequest(method, iteration_count, threshold, policy_name, policy),
        str(header["method"]),
        int(header["sweeps"]),
        bool(header["converged"]),
        values,
        residuals,
        seconds,
        float(header["bellman_residual"]),
        float(header["error_bound"]),
    )
