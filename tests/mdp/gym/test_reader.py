"""A Gymnasium environment is solved exactly only if its transition table describes it."""

import random

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv

import qmaze
from qmaze.mdp.gym.reader import NoExactModelError
from qmaze.mdp.model import GOAL, PIT

TAXI = max(name for name in gymnasium.registry if name.startswith("Taxi-"))


def make_lake(**options):
    return gymnasium.make("FrozenLake-v1", **options)


def load_mdp(source):
    return qmaze.load_problem(source).source


@pytest.mark.parametrize(
    ("options", "value"),
    [
        ("is_slippery=false", 0.99**5),
        (" is-slippery = No ,map_name=8x8", 0.99**13),
        ("success_rate=1/1,desc=[SF,HG]", 0.99),
        ("desc=SF,HG,reward_schedule=(5,0,-1),is_slippery=0", -1 + 0.99 * 5),
    ],
)
def test_gym_id_with_options_has_expected_value(options, value):
    assert qmaze.solve(f"gym:FrozenLake-v1,{options}").verdict.value == pytest.approx(value)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("is_slippery=flase", "true or false"),
        ("is_slippery", "NAME=VALUE"),
        ("slippery=false", "slippery"),
        ("map_name=5x5", "5x5"),
        ("map_name=4x4,map_name=8x8", "twice"),
        ("success_rate=2", "probability"),
        ("desc=[FF,FG]", "start"),
    ],
)
def test_gym_id_invalid_option_raises(options, message):
    with pytest.raises(qmaze.InputError, match=message):
        load_mdp(f"gym:FrozenLake-v1,{options}")


@pytest.mark.parametrize("schedule", [(1, 0, 0), (0, 0, -1), (-1, 5, 0)])
def test_frozen_lake_holes_are_pits_for_any_reward(schedule):
    kind = load_mdp(make_lake(reward_schedule=schedule)).kind
    assert np.flatnonzero(kind == PIT).tolist() == [5, 7, 11, 12]
    assert np.flatnonzero(kind == GOAL).tolist() == [15]


def test_solve_unreachable_lake_goal_raises():
    with pytest.raises(qmaze.InputError, match="no goal can be reached"):
        qmaze.solve(make_lake(desc=["SFH", "FHF", "HFG"]))


def test_infer_layout_toy_text_returns_grid():
    layout = load_mdp(make_lake(desc=["SFF", "FHG"])).layout
    assert layout.state_grid.tolist() == [[0, 1, 2], [3, 4, 5]]
    assert layout.moves == ((0, -1), (1, 0), (0, 1), (-1, 0))
    layout = load_mdp("gym:CliffWalking-v1").layout
    assert (layout.shape, layout.moves[0], layout.cliff_states) == (
        (4, 12),
        (-1, 0),
        (*range(37, 47),),
    )


class ScaledGoalRewardEnv(FrozenLakeEnv):
    """Differs from its table only at the goal, which a random walk rarely reaches."""

    def step(self, action):
        state, reward, *rest = super().step(action)
        return state, 100 * reward, *rest


class SkewedProbabilityEnv(FrozenLakeEnv):
    """Has the table's outcomes, with other probabilities."""

    def step(self, action):
        probability, self.s, reward, terminated = self.P[self.s][action][
            self.np_random.choice([0, 2, *[1] * 8])
        ]
        return self.s, reward, terminated, False, {"prob": probability}


class StepCountingEnv(FrozenLakeEnv):
    steps = 0

    def step(self, action):
        self.steps += 1
        return super().step(action)


class TwoStartsEnv(FrozenLakeEnv):
    """Resets to state 1 or 4, which differs from its `initial_state_distrib`."""

    def reset(self, **options):
        super().reset(**options)
        self.s = random.choice([1, 4])
        return self.s, {}


@pytest.mark.parametrize(
    ("make_environment", "message"),
    [
        (
            lambda: wrappers.TransformReward(make_lake(), lambda reward: 100 * reward - 1),
            "TransformReward",
        ),
        (
            lambda: wrappers.TransformAction(make_lake(), lambda action: 3 - action, None),
            "TransformAction",
        ),
        (lambda: wrappers.TimeLimit(wrappers.FlattenObservation(make_lake()), 9), "Flatten"),
        (lambda: f"gym:{TAXI},fickle_passenger=true", "fickle"),
        (lambda: ScaledGoalRewardEnv(map_name="8x8"), r"\(63, 100.0, True\)"),
        (lambda: SkewedProbabilityEnv(desc=["SF", "FG"]), "probabilities"),
        (lambda: "gym:Blackjack-v1", "no transition table"),
    ],
)
def test_solve_mismatched_transition_table_raises(make_environment, message):
    with pytest.raises(NoExactModelError, match=message):
        qmaze.solve(make_environment())


@pytest.mark.parametrize(
    "make_environment", [lambda: wrappers.RecordEpisodeStatistics(make_lake()), StepCountingEnv]
)
def test_solve_valid_environment_preserves_environment_state(make_environment):
    solved_env, control_env = make_environment(), make_environment()
    for environment in (solved_env, control_env):
        environment.reset(seed=7)
        environment.step(2)
    assert qmaze.solve(solved_env).verdict.value == pytest.approx(0.542026, abs=1e-6)
    solved_env, control_env = solved_env.unwrapped, control_env.unwrapped
    assert (solved_env.s, solved_env.lastaction, getattr(solved_env, "steps", 1)) == (
        control_env.s,
        2,
        1,
    )
    assert solved_env.np_random.random() == control_env.np_random.random()


def test_start_distribution_custom_reset_matches_samples():
    random_state = random.getstate()
    assert load_mdp(TwoStartsEnv()).start_distribution[:5] == pytest.approx(
        [0, 0.5, 0, 0, 0.5], abs=0.07
    )
    assert random.getstate() == random_state
    assert load_mdp(make_lake(desc=["SF", "SG"])).start_distribution.tolist() == [0.5, 0, 0.5, 0]


def test_sweep_config_with_gym_module_raises(write):
    with pytest.raises(qmaze.InputError, match="would run code"):
        qmaze.sweep(config=write("c.yaml", "mazes: gym:this:Zen-v0"))
