"""Value iteration network (VIN) components, against finite differences and manual calculations."""

import numpy as np
import pytest

from qmaze.agents.algorithms.vin.fitting import fit_attempt_probabilities, pool_probabilities
from qmaze.agents.algorithms.vin.grid import NEIGHBOR_OFFSETS, NO_DISPLACEMENT
from qmaze.agents.algorithms.vin.model import GridModel, interpolate_entry_rewards
from qmaze.agents.algorithms.vin.network import compute_loss, initialize_weights, unflatten_weights
from qmaze.agents.algorithms.vin.planning import PlanningConfig, UnknownCellTypeError, compute_plan
from qmaze.agents.algorithms.vin.replay import TRANSITION, encode_episode
from tests.integration.test_imports import IMPORTS

FREE, WALL, GOAL, PIT = range(4)
LEFT, RIGHT = (NEIGHBOR_OFFSETS.tolist().index(offset) for offset in ([0, -1], [0, 1]))


def create_model(stay_probability=0.0, step_reward=-1.0):
    """Actions are left and right. A wall blocks only the displacement into it."""
    attempts = np.zeros((2, 9))
    attempts[0, LEFT] = attempts[1, RIGHT] = 1 - stay_probability
    attempts[:, NO_DISPLACEMENT] = stay_probability
    masks = np.full((8, 4), 0xFF, np.uint8)
    masks[:, WALL] = 0xFF - (1 << np.arange(8))
    rewards = np.array([[step_reward, np.nan, 10, pit] for pit in (-100, -100, -1000)])
    terminal = np.array([False, False, True, True])
    return GridModel(
        attempts, masks, terminal, np.array([0.9, 0.99, 0.999]), rewards, 0.0, -2.0, -1.0
    )


def create_grid(*cell_types):
    return np.array([cell_types], np.uint8)


def test_loss_gradients_match_finite_differences():
    rng = np.random.default_rng(0)
    parameters = unflatten_weights(rng.normal(size=initialize_weights(3, 4, rng).size), 3)
    batch = np.zeros(60, TRANSITION)
    limits = {"neighbor_types": 4, "action": 3, "displacement": 9, "next_type": 4, "terminated": 2}
    for field, limit in limits.items():
        batch[field] = rng.integers(limit, size=batch[field].shape)
    batch["displacement"][:20] = NO_DISPLACEMENT

    for array, gradient in zip(parameters, compute_loss(parameters, batch)[1], strict=True):
        expected = np.zeros_like(array)
        for index in np.ndindex(array.shape):
            original = array[index]
            for sign in (1, -1):
                array[index] = original + sign * 1e-6
                expected[index] += sign * compute_loss(parameters, batch)[0] / 2e-6
            array[index] = original
        np.testing.assert_allclose(gradient, expected, atol=1e-7)


def test_loss_zero_logits_matches_hand_calculation():
    parameters = unflatten_weights(0 * initialize_weights(1, 2, np.random.default_rng(0)), 1)
    batch = np.zeros(2, TRANSITION)
    batch["displacement"] = RIGHT, NO_DISPLACEMENT
    probability = 0.75**8 / 9
    expected = (2 * np.log(2) - np.log(probability) - np.log(1 - 8 * probability)) / 2
    assert compute_loss(parameters, batch)[0] == pytest.approx(expected)


def test_pool_probabilities_merges_only_insignificant_differences():
    # 0.09 and 0.11 differ by 1.5 standard errors, and 0.2 differs from 0.11 by 5.6.
    counts = np.array([[90.0, 110, 200, 600, 0]])
    pooled = pool_probabilities(counts / 1000, counts)
    assert pooled[0] == pytest.approx([0.1, 0.1, 0.2, 0.6, 0])


def test_encode_episode_nonlocal_transition_raises():
    with pytest.raises(ValueError, match="displacement of 2 cells"):
        encode_episode(create_grid(FREE, FREE, GOAL), 0, [0, 2], [0], [-1.0], True)


@pytest.mark.parametrize(("blocked_count", "open_count", "expected"), [(50, 0, 0), (50, 10, 0.25)])
def test_attempt_probabilities_idle_requires_unblocked_sample(blocked_count, open_count, expected):
    moved, unmoved = np.zeros((1, 9), int), np.zeros((1, 256), int)
    moved[0, RIGHT], unmoved[0, 0], unmoved[0, 0xFF] = 30, blocked_count, open_count
    probabilities = fit_attempt_probabilities(np.zeros((1, 9)), moved, unmoved)[0]
    assert np.count_nonzero(probabilities) == (2 if expected else 1)
    assert probabilities[[NO_DISPLACEMENT, RIGHT]] == pytest.approx([expected, 1 - expected], 1e-4)


@pytest.mark.parametrize(
    ("gamma", "expected"), [(0, -100), (0.95, -100), (0.998, -500), (0.99999, -100_000)]
)
def test_entry_rewards_other_gamma_linear_in_horizon(gamma, expected):
    rewards = interpolate_entry_rewards(create_model(), gamma)
    assert rewards[[FREE, GOAL, PIT]] == pytest.approx([-1, 10, expected])


@pytest.mark.parametrize(
    ("gamma", "expected"),
    [(0, [[-2, -1], [-1, 10]]), (0.5, [[0, 4], [1, 10]]), (1, [[7, 9], [8, 10]])],
)
def test_plan_deterministic_matches_hand_calculation(gamma, expected):
    plan = compute_plan(create_model(), create_grid(FREE, FREE, GOAL, WALL), gamma)
    assert plan.converged
    np.testing.assert_allclose(plan.q, [*expected, [0, 0], [0, 0]], atol=1e-6)


def test_plan_stochastic_matches_hand_calculation():
    # V = 0.5 * 10 + 0.5 * (-1 + 0.5 * V) = 6, and Q(left) = -1.5 + 0.5 * V.
    plan = compute_plan(create_model(stay_probability=0.5), create_grid(FREE, GOAL), 0.5)
    assert plan.q[0] == pytest.approx([1.5, 6])


def test_plan_update_limit_reports_nonconvergence():
    model, grid = create_model(step_reward=1.0), create_grid(FREE, FREE)
    assert not compute_plan(model, grid, 0.9, PlanningConfig(max_updates_per_cell=5)).converged
    plan = compute_plan(model, grid, 0.9)
    assert plan.converged
    assert plan.q[0] == pytest.approx([7, 10])


@pytest.mark.parametrize("cell_type", [PIT, 4])
def test_plan_unobserved_type_raises(cell_type):
    model = create_model()
    model.entry_rewards[0, PIT] = np.nan
    with pytest.raises(UnknownCellTypeError, match=f"type {cell_type}"):
        compute_plan(model, create_grid(FREE, cell_type), 0.9)


def test_vin_imports_exclude_solver_and_dynamics():
    package = "qmaze.agents.algorithms.vin"
    imported = {
        name for module in IMPORTS if module.startswith(package) for name in IMPORTS[module]
    }
    assert {name for name in imported if name.startswith("qmaze") and package not in name} == {
        "qmaze.agents.algorithms.dqn.adam",
        "qmaze.agents.base",
        "qmaze.config.schema",
        "qmaze.errors",
        "qmaze.jit.kernels",
        "qmaze.jit.rng",
    }
