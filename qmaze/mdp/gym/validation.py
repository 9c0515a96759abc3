"""Validate that the dynamics of a Gymnasium environment match its transition table.

The exact solution is computed from the table, so it is valid only if they match. Only copies of
the environment are reset or stepped.
"""

import copy
import math
from collections import Counter, defaultdict
from typing import Any

from qmaze.errors import InputError
from qmaze.mdp.gym.action_masks import decode_mask
from qmaze.mdp.gym.simulator import clone_environment, uses_ezpickle
from qmaze.mdp.gym.spaces import is_discrete
from qmaze.mdp.model import MDP

StepOutcome = tuple[int, float, bool]
"""The next observation, the reward and `terminated`."""

# Wrappers that record or truncate episodes, but change no reward, action or observation.
PASSIVE_WRAPPERS = {
    *("Wrapper", "TimeLimit", "OrderEnforcing", "PassiveEnvChecker", "Autoreset"),
    *("RecordEpisodeStatistics", "RecordVideo", "RenderCollection", "HumanRendering"),
}
TABLE_DRIVEN_ENVS = {"FrozenLakeEnv", "CliffWalkingEnv", "TaxiEnv"}
RESET_SAMPLE_COUNT = 2000
MIN_VALIDATION_STEPS, MAX_VALIDATION_STEPS = 5000, 200_000


class TransitionMismatchError(Exception):
    """The transition table does not describe the environment. The message is the reason."""


def uses_builtin_dynamics(environment: Any, classes: set[str]) -> bool:
    """Return True if `step` and `reset` are Gymnasium's implementations in one of `classes`."""
    return all(
        str(getattr(method, "__module__", "")).startswith(("gymnasium.", "gym."))
        and getattr(method, "__qualname__", "").partition(".")[0] in classes
        for method in (environment.step, environment.reset)
    )


def needs_validation(environment: Any) -> bool:
    """Return True for custom dynamics or masks. Taxi's mask only marks no-op actions."""
    mask_module = getattr(getattr(environment, "action_mask", None), "__module__", "gymnasium.")
    has_own_mask = hasattr(environment, "action_masks") or not mask_module.startswith("gymnasium.")
    return has_own_mask or not uses_builtin_dynamics(environment, TABLE_DRIVEN_ENVS)


def get_space_start(environment: Any, space_name: str) -> int:
    """Return the value at index 0 of the "observation" or "action" space."""
    space = getattr(environment, f"{space_name}_space", None)
    return int(getattr(space, "start", 0)) if is_discrete(space) else 0


def check_unmodified_dynamics(environment: Any) -> None:
    while environment is not environment.unwrapped:
        if not uses_builtin_dynamics(environment, PASSIVE_WRAPPERS) or hasattr(
            environment, "action_masks"
        ):
            raise TransitionMismatchError(
                f"is wrapped in {type(environment).__name__}, which may change its rewards, "
                "actions or observations (if it does not, pass env.unwrapped)"
            )
        environment = environment.env
    # A copy would call the original's method.
    if vars(environment).keys() & {"step", "reset", "action_masks"}:
        raise TransitionMismatchError("has its step, reset or action_masks replaced")
    if getattr(environment, "fickle_passenger", False):
        raise TransitionMismatchError("has fickle_passenger set, which its transition table omits")


def copy_without_rendering(environment: Any) -> Any:
    # Built-in environments only rebind attributes, so a shallow copy is sufficient.
    is_shareable = not needs_validation(environment) and not uses_ezpickle(environment)
    copy_function = copy.copy if is_shareable else clone_environment
    try:
        environment_copy = copy_function(environment)
    except (TypeError, ValueError, RuntimeError, copy.Error) as error:
        raise TransitionMismatchError(
            f"cannot be copied for validation against its table ({error})"
        ) from None
    environment_copy.render_mode = None
    return environment_copy


def estimate_start_distribution(environment_copy: Any) -> dict[int, float]:
    """Return the probability of each start state, with that of `reset(seed=0)` first."""
    first_state = to_state(environment_copy.reset(seed=0)[0])
    distribution = getattr(environment_copy, "initial_state_distrib", ())
    probabilities = dict(enumerate(distribution, get_space_start(environment_copy, "observation")))
    if not uses_builtin_dynamics(environment_copy, TABLE_DRIVEN_ENVS):
        observed_counts = Counter(
            [
                first_state,
                *(to_state(environment_copy.reset()[0]) for _ in range(RESET_SAMPLE_COUNT - 1)),
            ]
        )
        if not matches_distribution(observed_counts, probabilities):
            probabilities = {
                state: count / RESET_SAMPLE_COUNT for state, count in observed_counts.items()
            }
    return {first_state: 0.0} | {
        state: probability for state, probability in probabilities.items() if probability > 0
    }


def matches_distribution(observed_counts: Counter[Any], probabilities: dict[Any, float]) -> bool:
    """Test counts against probabilities. Hoeffding's bound: false rejection rate below 1e-12."""
    sample_count = observed_counts.total()
    tolerance = math.sqrt(15 * sample_count)
    return all(probabilities.get(outcome) for outcome in observed_counts) and all(
        abs(observed_counts[outcome] - sample_count * probability) <= tolerance
        for outcome, probability in probabilities.items()
    )


def read_allowed_actions(environment_copy: Any, state: int, info: dict[str, Any]) -> list[int]:
    """Return the actions in `P[state]` that the current action mask allows."""
    from_method = hasattr(environment_copy, "action_masks")
    if not from_method and "action_mask" not in info:
        return list(environment_copy.P[state])
    mask = environment_copy.action_masks() if from_method else info["action_mask"]
    try:
        flags = decode_mask(environment_copy.action_space, mask, from_method)
    except InputError as error:
        raise TransitionMismatchError(f"has an unreadable mask: {error}") from None
    start = get_space_start(environment_copy, "action")
    if not (actions := [action for action in environment_copy.P[state] if flags[action - start]]):
        raise TransitionMismatchError(f"has an action mask that allows no action in state {state}")
    return actions


def validate_transitions(environment_copy: Any, mdp: MDP) -> dict[int, list[int]]:
    """Step until every outcome in the table is observed, or for `MAX_VALIDATION_STEPS`.

    A random walk may never reach the goal, so actions move towards the nearest unobserved outcome.
    Return the allowed actions of each visited state.
    """
    table = {
        state: {
            action: compute_outcome_probabilities(outcomes) for action, outcomes in actions.items()
        }
        for state, actions in environment_copy.P.items()
    }
    reachable_states = {int(mdp.state_names[state]) for state in mdp.reachable_mask.nonzero()[0]}
    starts = {int(mdp.state_names[state]) for state in mdp.start_mask.nonzero()[0]}
    allowed_actions: dict[int, list[int]] = {}
    unobserved_count = len(starts)  # unvisited start states + unobserved outcomes of visited states
    observed_counts: defaultdict[tuple[int, int], Counter[StepOutcome]] = defaultdict(Counter)
    # Estimated steps from each state to an unobserved outcome. The key None stands for a reset.
    distance: defaultdict[int | None, float] = defaultdict(float)

    def compute_action_cost(state: int, action: int) -> tuple[float, int]:
        probabilities, counts = table[state][action], observed_counts[state, action]
        expected_distance = sum(
            probability * (1 + distance[None if outcome[2] else outcome[0]])
            for outcome, probability in probabilities.items()
            if outcome in counts
        )
        return expected_distance if unobserved_count else 0, counts.total()

    state = None
    for step in range(MAX_VALIDATION_STEPS):
        if not unobserved_count and step >= MIN_VALIDATION_STEPS:
            break
        if state is None:
            observation, info = environment_copy.reset()
            state = to_state(observation)
            distance[None] = distance[state]
        if state not in reachable_states:  # some environments may start in a terminal state
            state = None
            continue
        actions = read_allowed_actions(environment_copy, state, info)
        if state not in allowed_actions:
            unobserved_count += sum(len(table[state][action]) for action in actions) - (
                state in starts
            )
        if allowed_actions.setdefault(state, actions) != actions:
            raise TransitionMismatchError(f"has two different action masks in state {state}")
        (distance[state], _), action = min(
            (compute_action_cost(state, candidate), candidate) for candidate in actions
        )
        try:
            observation, reward, terminated, truncated, info = environment_copy.step(action)
        except NotImplementedError:  # the environment defines only its table
            if "action_mask" in info or hasattr(environment_copy, "action_masks"):
                raise TransitionMismatchError(
                    "has action masks, but no step() to observe them with"
                ) from None
            return {}
        outcome = to_outcome(observation, reward, terminated)
        if outcome not in table[state][action]:
            raise TransitionMismatchError(
                f"does not match its transition table: action {action} in state {state} gave "
                f"(next state, reward, terminated) = {outcome}, which the table does not list"
            )
        unobserved_count = max(
            0, unobserved_count - (outcome not in observed_counts[state, action])
        )
        observed_counts[state, action][outcome] += 1
        state = None if terminated or truncated else outcome[0]

    for (state, action), counts in observed_counts.items():
        if not matches_distribution(counts, table[state][action]):
            raise TransitionMismatchError(
                f"does not match its transition table: the outcomes of action {action} in state "
                f"{state} do not have the probabilities that it lists"
            )
    return allowed_actions


def compute_outcome_probabilities(outcomes: list[Any]) -> dict[StepOutcome, float]:
    probabilities: defaultdict[StepOutcome, float] = defaultdict(float)
    for probability, *outcome in outcomes:
        if probability:
            probabilities[to_outcome(*outcome)] += probability
    return dict(probabilities)


def to_outcome(observation: Any, reward: Any, terminated: Any) -> StepOutcome:
    """Normalise a transition. The reward keeps 6 significant digits, since it may be a float32."""
    return to_state(observation), float(f"{float(reward):.6g}"), bool(terminated)


def to_state(observation: Any) -> int:
    try:
        return int(observation)
    except TypeError, ValueError:
        raise TransitionMismatchError(
            "gives observations that are not the states of its table"
        ) from None
