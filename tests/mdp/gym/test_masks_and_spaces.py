"""Action masks, state indices and attributes of an environment reach the solver unchanged."""

import pickle
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils import EzPickle

import qmaze
from qmaze.mdp.gym.action_masks import decode_mask
from qmaze.mdp.gym.spaces import ObservationEncoder

OPTIONS = {"episodes": 300, "seed": 1, "eval_episodes": 20}
CHAIN = {
    1: {0: [(1.0, 2, 0.0, False)], 1: [(1.0, 1, -1.0, False)]},
    2: {0: [(1.0, 1, -1.0, False)], 1: [(1.0, 3, 1.0, True)]},
    3: {action: [(1.0, 3, 0.0, True)] for action in (0, 1)},
}
PAIR = spaces.MultiDiscrete([2, 2])


class TableEnv(gymnasium.Env):
    def __init__(self, transitions, observation_space, masks=None, first_action=0):
        self.P, self.masks, self.observation_space = transitions, masks, observation_space
        self.action_space = spaces.Discrete(2, start=first_action)

    def get_info(self):
        return {"action_mask": self.masks.get(self.state, [0, 0])} if self.masks else {}

    def reset(self, *, seed=None, options=None):
        self.state = min(self.P)
        return self.state, self.get_info()

    def step(self, action):
        assert not self.masks or self.masks[self.state][action - self.action_space.start]
        _, self.state, reward, terminated = self.P[self.state][action][0]
        return self.state, reward, terminated, False, self.get_info()


class BanditEnv(gymnasium.Env, EzPickle):
    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def __init__(self, action_reward=1.0):
        EzPickle.__init__(self, action_reward)
        self.action_reward = action_reward

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        return 0, self.action_reward * action, True, False, {}


@pytest.mark.parametrize("start", [0, 1])
def test_solve_with_action_mask_excludes_masked_action(start):
    outcomes = {start: [(1.0, 1, 1.0, True)], start + 1: [(1.0, 1, 9.0, True)]}
    environment = TableEnv({0: outcomes}, spaces.Discrete(2), {0: [1, 0]}, start)
    assert qmaze.solve(environment).q[0].tolist() == [1, -np.inf]


def test_solve_from_state_with_unobserved_mask_raises():
    transitions = CHAIN | {1: {0: [(1.0, 2, 0.0, False)], 1: [(1.0, 3, 0.5, True)]}}
    environment = TableEnv(transitions, spaces.Discrete(4), {1: [0, 1], 2: [1, 0]})
    assert qmaze.solve(environment).q[1].tolist() == [-np.inf, 0.5]
    with pytest.raises(qmaze.InputError):
        qmaze.solve(qmaze.load_problem(environment, start="2"))


def test_solve_with_mask_method_on_builtin_environment_takes_detour():
    class MaskedLake(FrozenLakeEnv):
        def action_masks(self):
            return [True, True, self.s != 0, True]

    assert qmaze.solve(MaskedLake(desc=["SG", "FF"], is_slippery=False)).moves == 3


def test_solve_with_mask_wrapper_raises():
    class Masker(gymnasium.Wrapper):
        def action_masks(self):
            return [True, True, False, True]

    with pytest.raises(qmaze.InputError, match="no exact solution"):
        qmaze.solve(Masker(FrozenLakeEnv()))


@pytest.mark.parametrize(("state_count", "start"), [(4, 0), (6, 0), (3, 1)])
def test_solve_with_omitted_states_indexes_rows_from_space_start(state_count, start):
    q = qmaze.solve(TableEnv(CHAIN, spaces.Discrete(state_count, start=start))).q
    assert q.shape == (state_count, 2)
    assert q[1 - start : 3 - start].ravel() == pytest.approx([0.99, -0.0199, -0.0199, 1])


@pytest.mark.parametrize(
    ("from_method", "mask"),
    [(True, np.array([1, 0, 1, 1])), (False, (np.int8([1, 0]), np.int8([1, 1])))],
)
def test_train_with_factored_mask_excludes_masked_actions(from_method, mask):
    class FactoredEnv(gymnasium.Env):
        observation_space, action_space = spaces.Discrete(1), PAIR

        def reset(self, *, seed=None, options=None):
            return 0, {} if from_method else {"action_mask": mask}

        def step(self, action):
            return 0, 10.0 * action[0] + action[1], True, False, {}

    if from_method:
        FactoredEnv.action_masks = lambda self: mask
    assert qmaze.train(FactoredEnv(), **OPTIONS).q[0].tolist() == [0, 1, -np.inf, -np.inf]


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.MultiDiscrete([2, 3]), (np.int8([0, 1]), np.int8([1, 0, 1]))),
        (spaces.Tuple([spaces.Discrete(2), spaces.Discrete(3)]), (np.int8([0, 1]), None)),
        (spaces.MultiBinary(3), np.int8([1, 2, 0])),
        (spaces.Dict(a=spaces.Discrete(2), b=PAIR), {"b": None, "a": np.int8([1, 0])}),
    ],
)
def test_decode_mask_with_gymnasium_format_matches_sampled_actions(space, mask):
    space.seed(0)
    expected = {ObservationEncoder(space)[space.sample(mask)] for _ in range(100)}
    assert set(np.flatnonzero(decode_mask(space, mask, False))) == expected


@pytest.mark.parametrize(
    ("space", "mask"),
    [(PAIR, [1, 0, 1, 1]), (spaces.Discrete(2), [0, -np.inf]), (PAIR, ([1, 0], [1, 1], [1, 1]))],
)
def test_decode_mask_with_ambiguous_or_invalid_mask_raises(space, mask):
    with pytest.raises(qmaze.InputError, match="action mask"):
        decode_mask(space, mask, False)


def test_train_with_ezpickle_environment_keeps_modified_attribute():
    environment = BanditEnv()
    environment.action_reward = -5.0
    wrapped = gymnasium.wrappers.TimeLimit(environment, 5)
    assert qmaze.train(wrapped, **OPTIONS).q[0].tolist() == [0, -5]
    simulator = pickle.loads(pickle.dumps(qmaze.load_problem(wrapped).simulator))
    assert simulator.environment.unwrapped.action_reward == -5


def test_gym_name_with_module_in_working_directory_imports_module(cli, write):
    write(
        "local_lake.py",
        "import gymnasium\n"
        "from gymnasium.envs.toy_text import FrozenLakeEnv\n"
        "gymnasium.register('Local-v0', lambda: FrozenLakeEnv(desc=['SFG'], is_slippery=False))\n",
    )
    expected_path = list(sys.path)
    try:
        assert cli("solve gym:local_lake:Local-v0 --json").json["moves"] == 2
    finally:
        sys.modules.pop("local_lake", None)
        gymnasium.registry.pop("Local-v0", None)
    assert sys.path == expected_path
