"""Record the Q-table changes made by one call of an update rule, for `qmaze trace`.

Rules need no instrumentation. A profiler reports each function with the variables `state`,
`action` and `target` as a TD update. Any other changed entry is reported without a target.
"""

import sys
from collections.abc import Callable
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from qmaze.agents.policy import TabularAgent


class EntryChange(NamedTuple):
    state: int
    action: int
    old_value: float
    new_value: float
    alpha: float | None = None
    target: float | None = None
    """Set with `alpha` if new_value = old_value + alpha * (target - old_value)."""


class TableUpdate(NamedTuple):
    changes: list[EntryChange]
    """The direct changes, without those made by planning or through eligibility traces."""
    planning_update_count: int
    trace_count: int
    """The number of active eligibility traces."""


def trace_rule(agent: TabularAgent, update: Callable[[], None]) -> TableUpdate:
    """Call `update`, and return the changes that it made to `agent.q`."""
    previous_q, planning_update_count = agent.q.copy(), agent.planning_update_count
    td_updates: list[EntryChange] = []
    active_frames: dict[FrameType, tuple[np.ndarray, int, int, float]] = {}

    def record_td_update(frame: FrameType, event: str, _: Any) -> None:
        if event not in ("call", "return") or "target" not in frame.f_code.co_varnames:
            return
        variables = dict(frame.f_locals)
        if event == "call" and {"state", "action"} <= variables.keys():
            q, state, action = variables.get("q", agent.q), variables["state"], variables["action"]
            if isinstance(q, np.ndarray) and q.ndim == 2:
                active_frames[frame] = q, int(state), int(action), float(q[state, action])
        elif frame in active_frames and isinstance(target := variables.get("target"), int | float):
            q, state, action, old_value = active_frames.pop(frame)
            alpha, new_value = agent.get_step_size(state, action), float(q[state, action])
            if np.isclose(new_value, old_value + alpha * (target - old_value), rtol=1e-12, atol=0):
                td_updates.append(
                    EntryChange(state, action, old_value, new_value, alpha, float(target))
                )

    previous_profiler = sys.getprofile()
    sys.setprofile(record_td_update)
    try:
        update()
    finally:
        sys.setprofile(previous_profiler)

    planning_update_count = agent.planning_update_count - planning_update_count
    changes = list(dict.fromkeys(td_updates[:1] if planning_update_count else td_updates))
    trace_count = getattr(getattr(agent, "traces", None), "length", 0)
    if not changes or not (planning_update_count or vars(type(agent)).get("has_one_step_target")):
        reported_entries = {change[:2] for change in changes}
        for state, action in np.argwhere(agent.q != previous_q).tolist():
            if (state, action) not in reported_entries:
                old_value, new_value = previous_q.item(state, action), agent.q.item(state, action)
                changes.append(EntryChange(state, action, old_value, new_value))
    return TableUpdate(changes, int(planning_update_count), int(trace_count))
