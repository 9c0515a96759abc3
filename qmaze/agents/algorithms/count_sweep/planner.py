"""The planning between two sampling rounds: a state machine with bounded work per call."""

from qmaze.agents.algorithms.count_sweep.allocation import SampleAllocator
from qmaze.agents.algorithms.count_sweep.counts import TransitionCounts
from qmaze.agents.algorithms.count_sweep.value_iteration import EmpiricalValueSolver
from qmaze.agents.defaults import requires_all_states
from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec
from qmaze.jit.rng import RandomGenerator
from qmaze.jit.structs import Struct

# At gamma 1, a zero-reward self-transition ties with the best action. This cap breaks the tie.
MAX_GAMMA = 1 - 1e-9
# The maximum updates and the simulated steps, per sample of a round's budget.
UPDATES_PER_SAMPLE, SIMULATED_STEPS_PER_SAMPLE = 25, 1 / 8

IDLE, SOLVING, SIMULATING, READY = range(4)  # values of `Planner.phase`


class Planner(Struct):
    """Not part of a checkpoint: a resumed run repeats the planning phase, with the same result."""

    def __init__(self, spec: TabularEnvSpec, settings: Settings) -> None:
        gamma = min(settings["gamma"], MAX_GAMMA)
        self.targets_all_states = requires_all_states(settings) or spec.has_start_distribution
        self.targets_q_values = settings["until"] == "values"
        """Whether the stopping criterion is the accuracy of the Q-values, not of the policy."""
        self.solver, self.allocator = EmpiricalValueSolver(spec, gamma), SampleAllocator(spec)
        self.states = spec.nonterminal_states
        self.max_rollout_length = 2000 + 4 * spec.nonterminal_count
        """The truncation length of simulated rollouts and of greedy episodes."""
        if spec.max_terminal_reward is None:  # later rewards are discounted by at least exp(-4)
            self.max_rollout_length = min(self.max_rollout_length, round(4 / (1 - gamma)))
        self.phase = IDLE
        self.sample_budget = 0.0
        self.start_state = 0
        """The initial state of simulated rollouts, unless `targets_all_states`."""

    def begin_round(self, rng: RandomGenerator, budget: float, start_state: int) -> None:
        self.allocator.rng.state, self.allocator.simulated_step_count = rng.state, 0
        self.phase, self.sample_budget, self.start_state = SOLVING, budget, start_state

    def run_value_iteration(self, counts: TransitionCounts, work_limit: int) -> None:
        """Do about `work_limit` updates, and enter `SIMULATING` when the solver has finished."""
        solver = self.solver
        stop_count = solver.update_count + work_limit
        while (
            not solver.converged and solver.update_count < UPDATES_PER_SAMPLE * self.sample_budget
        ):
            if solver.update_count > stop_count:
                return
            solver.advance_band(counts)
        for state in self.states:
            self.allocator.compute_action_probabilities(counts, solver, state)
        self.phase = SIMULATING

    def simulate_rollouts(self, counts: TransitionCounts, work_limit: int) -> None:
        """Simulate about `work_limit` steps, and enter `READY` when the budget is used."""
        allocator = self.allocator
        stop_count = allocator.simulated_step_count + work_limit
        while allocator.simulated_step_count < SIMULATED_STEPS_PER_SAMPLE * self.sample_budget:
            if allocator.simulated_step_count > stop_count:
                return
            start = self.start_state
            if self.targets_all_states:
                start = self.states[allocator.rng.integers(len(self.states))]
            allocator.simulate_rollout(counts, start, self.max_rollout_length)
        self.phase = READY
