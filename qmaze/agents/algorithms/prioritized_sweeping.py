"""Prioritized sweeping: Moore & Atkeson (1993), and Sutton & Barto, section 8.4."""

from qmaze.agents.buffers.priority_queue import IndexedPriorityQueue
from qmaze.agents.buffers.transition_model import NO_INDEX, TransitionModel
from qmaze.agents.tabular import Algorithm
from qmaze.envs.spec import TabularEnvSpec

# A pair whose relative Bellman error is below this is not queued.
CONVERGENCE_TOLERANCE = 1e-12


class PrioritizedSweeping(Algorithm):
    """Back up the real transition, then the modelled pairs with the largest Bellman errors."""

    formula = "Q(s,a) <- Q(s,a) + alpha [r + gamma max Q(s',.) - Q(s,a)]"
    settings = {"planning_steps": 10, "theta": 0.0}
    has_one_step_target = averages_outcomes = True
    planning_steps: int
    theta: float

    def prepare(self, spec: TabularEnvSpec) -> None:
        self.model, self.queue = TransitionModel(spec), IndexedPriorityQueue(self.q.size)
        self.skipped_update_count = 0
        """The real transitions whose error did not exceed `theta`."""

    def rule(self, state: int, action: int, reward: float, next_state: int) -> None:
        self.model.add_transition(state, action, reward, next_state)
        target = self.model.compute_expected_target(self.q, self.gamma, state, action)
        if abs(target - self.q[state, action]) > self.theta:
            self.apply_backup(state, action)
        else:
            self.skipped_update_count += 1
        for _ in range(self.planning_steps):
            if self.queue.size == 0:
                break
            state, action = divmod(self.queue.pop(), len(self.q[0]))
            self.apply_backup(state, action)
            self.planning_update_count += 1

    def apply_backup(self, state: int, action: int) -> None:
        """Apply an expected update to one pair, and queue the predecessors that it affects."""
        q, model = self.q, self.model
        previous_value = q[state].max()
        self.td_update(
            q, state, action, model.compute_expected_target(q, self.gamma, state, action)
        )
        entry = model.predecessor_head[state] if q[state].max() != previous_value else NO_INDEX
        while entry != NO_INDEX:
            predecessor, predecessor_action = model.state[entry], model.action[entry]
            target = model.compute_expected_target(q, self.gamma, predecessor, predecessor_action)
            error = abs(target - q[predecessor, predecessor_action])
            if error > max(self.theta, CONVERGENCE_TOLERANCE * abs(target)):
                self.queue.push(predecessor * len(q[0]) + predecessor_action, error)
            entry = model.predecessor_next[entry]

    def count_updates(self, steps: int) -> int:
        return steps - self.skipped_update_count + self.planning_update_count
