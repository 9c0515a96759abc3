"""`@qmaze.rule` and `@qmaze.policy`: define an algorithm or a policy as a single function."""

import inspect
from annotationlib import Format
from collections.abc import Callable
from typing import Any

from qmaze.agents.policy import Policy
from qmaze.agents.tabular import Algorithm
from qmaze.errors import InputError

Function = Callable[..., Any]
# A rule that calls one of these methods is on-policy.
ON_POLICY_CALLS = {"choose_ahead", "expected_value"}


def rule(
    function: Function | None = None, /, *, on_policy: bool | None = None, **settings: Any
) -> Any:
    """Create an `Algorithm` subclass from an update rule.

    Args:
        function: `function(agent, state, action, reward, next_state)`, called after each
            transition to update `agent.q` in place. `qmaze trace` prints its docstring summary.
        on_policy: True for SARSA's default hyperparameters, False for Q-learning's. By default,
            True if `function` calls `choose_ahead` or `expected_value`.
        **settings: Hyperparameters and their defaults. Each becomes an attribute of the agent. A
            built-in name, such as `alpha`, replaces that default.

    Returns:
        The class to pass as `algorithm`, or a decorator if `function` is omitted.
    """
    if function is None:
        return lambda function: rule(function, on_policy=on_policy, **settings)
    algorithm = create_subclass(Algorithm, "rule", function, settings)
    if on_policy is None:
        on_policy = not ON_POLICY_CALLS.isdisjoint(algorithm.rule.__code__.co_names)
    algorithm.on_policy, algorithm.keeps_optimism = on_policy, not on_policy
    return algorithm


def policy(function: Function | None = None, /, **settings: Any) -> Any:
    """Create a `Policy` subclass from an action selection function.

    Args:
        function: `function(policy, agent, state)`, which returns an available action.
        **settings: Hyperparameters and their defaults. Each becomes an attribute of the policy.

    Returns:
        The class to pass as `exploration`, or a decorator if `function` is omitted.
    """
    if function is None:
        return lambda function: policy(function, **settings)
    return create_subclass(Policy, "choose", function, settings)


def create_subclass(base: type, method: str, function: Function, settings: dict[str, Any]) -> Any:
    """Return a subclass of `base` that has `function` as its `method`."""
    function = getattr(function, "py_func", function)  # unwrap a function decorated with numba.njit
    _, *parameter_names = inspect.signature(
        getattr(base, method), annotation_format=Format.STRING
    ).parameters
    try:
        inspect.signature(function, annotation_format=Format.STRING).bind(None, *parameter_names)
    except TypeError:
        self_name = "agent" if base is Algorithm else "policy"
        name = getattr(function, "__name__", function)
        raise InputError(f"{name} must take ({self_name}, {', '.join(parameter_names)}).") from None
    members = {
        method: function,
        "settings": {name.removesuffix("_"): value for name, value in settings.items()},
        "formula": (inspect.getdoc(function) or "").partition("\n")[0],
        "__module__": function.__module__,
        "__qualname__": function.__qualname__,
        "__doc__": function.__doc__,
    }
    return type(function.__name__, (base,), members)
