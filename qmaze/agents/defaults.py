"""Default values that several agents share. They depend only on sizes and reward bounds.

docs/algorithms.md gives the rationale.
"""

from qmaze.config.schema import Settings
from qmaze.envs.spec import TabularEnvSpec

# Up to this many states, a random policy reaches the goal often enough to learn.
SMALL_STATE_COUNT = 100
# Q-learning takes about states x path length steps: about a second within these limits.
MAX_Q_LEARNING_STATES = 101 * 101
MAX_Q_LEARNING_STEPS = 10_000_000
# With stochastic transitions, its sample complexity grows steeply beyond this many states.
MAX_STOCHASTIC_Q_LEARNING_STATES = 16
# An episode from a random start state does not have to reach a goal, so it is truncated early.
RANDOM_START_MAX_STEPS = 200
# The default `max_steps` where a longer return would have too much variance.
SHORT_EPISODE_STEPS = 10
# A learning rate that decays to 0 could stop learning before the stopping criterion is met.
DEFAULT_ALPHA_MIN = 0.1
MAX_STEP_BUDGET = 4_000_000_000


def is_q_learning_tractable(spec: TabularEnvSpec) -> bool:
    """Return whether Q-learning is expected to solve the environment in about a second."""
    state_count = spec.nonterminal_count
    if spec.is_stochastic:
        pair_count = spec.available[spec.nonterminal].sum()
        return bool(
            state_count <= MAX_STOCHASTIC_Q_LEARNING_STATES
            and pair_count <= 4 * MAX_STOCHASTIC_Q_LEARNING_STATES
        )
    # The optimal path is unknown, so rows + columns serves as an estimate of its length.
    path_length = sum(spec.grid_shape or ())
    return (
        state_count <= MAX_Q_LEARNING_STATES and state_count * path_length <= MAX_Q_LEARNING_STEPS
    )


def requires_all_states(settings: Settings) -> bool:
    """Return whether the stopping criterion covers every state, not only the start state."""
    return settings.get("until") in ("policy", "values")


def get_default_max_steps(spec: TabularEnvSpec) -> int:
    return max(10_000, 100 * spec.nonterminal_count)


def get_default_step_budget(spec: TabularEnvSpec) -> int:
    minimum = 1_000_000 * spec.nonterminal_count if spec.is_stochastic else 2_000_000
    if spec.max_terminal_reward is None:
        # Every episode runs to `max_steps`, and an exploring start covers only one action.
        minimum = max(minimum, 50_000_000)
    return min(max(1000 * spec.nonterminal_count**2, minimum), MAX_STEP_BUDGET)


def get_default_q_init(spec: TabularEnvSpec, gamma: float) -> float:
    """Return an optimistic initial value, or 0 if updates would never reduce such a value."""
    if spec.has_cost_free_steps(gamma):
        return 0.0
    return round_significant(spec.compute_optimistic_value(gamma), 12)


def get_phase_limits(spec: TabularEnvSpec) -> tuple[int, int]:
    """Return the maximum episodes and steps of the first phase of `starts: fixed-first`."""
    max_episodes = spec.nonterminal_count * (1000 if spec.is_stochastic else 50)
    return max_episodes, get_default_step_budget(spec) // 10


def apply_exploring_starts_defaults(
    overrides: Settings, spec: TabularEnvSpec, max_steps: int
) -> Settings:
    """Add the defaults of Monte Carlo ES (Sutton & Barto, section 5.3) if `until` is set.

    Each episode then has a random first action, then greedy ones, up to `max_steps` in total.
    """
    defaults: Settings = {}
    if overrides["until"] and overrides.get("starts", "exploring") == "exploring":
        defaults |= {"starts": "exploring", "max_steps": max_steps}
        if not any(name.startswith("epsilon") for name in overrides):
            defaults["epsilon"] = 0.0
    if spec.is_stochastic and not any(name.startswith("alpha") for name in overrides):
        defaults["alpha_visits"] = 20.0  # multi-step returns have high variance
    return defaults | overrides


def round_significant(value: float, digits: int) -> float:
    """Round `value` to `digits` significant digits, so that a printed default is exact."""
    return float(f"{value:.{digits}g}")
