"""Compare random worlds that combine every feature with a scalar reference implementation."""

import random
from collections import Counter

import pytest

from qmaze.maze.readers.loader import read_maze_array
from qmaze.mdp.from_maze import build_mdp_from_maze
from qmaze.mdp.model import GOAL, PIT
from tests.helpers.reference_world import ReferenceWorld

LEGEND = {
    "~": {"reward": -7},
    "r": {"reward": -2, "when": "leave"},
    "G": {"kind": "goal"},
    "$": {"kind": "goal", "reward": 20},
    "e": {"kind": "goal", "reward": 3, "when": "leave"},
    "H": {"kind": "pit"},
    "h": {"kind": "pit", "when": "leave"},
    "C": {"kind": "cliff"},
    "v": {"kind": "cliff", "reward": -9, "when": "leave"},
    "c": {"reward": 5, "once": True},
    "f": {"kind": "food"},
    "F": {"kind": "food", "reward": 2},
    "k": {"key": "red"},
    "K": {"key": "blue", "reward": 1},
    "D": {"door": "red"},
    "B": {"door": "blue", "reward": -3},
}


def generate_world(rng):
    rows, cols = rng.randint(2, 4), rng.randint(5, 6)
    symbols = ["S", rng.choice("G$efF"), *rng.choices(list(LEGEND), k=rng.randint(0, 4))]
    symbols += [key for door, key in ("Dk", "BK") if door in symbols]
    legend = dict(LEGEND)
    for portal in "PQ"[: rng.randint(0, 2)]:
        targets = [
            symbol for symbol in symbols if symbols.count(symbol) == 1 and symbol not in "CvDB"
        ]
        extras = rng.choice([{}, {"reward": 4}]) | rng.choice([{}, {"when": "leave"}])
        legend[portal] = {"to": rng.choice(targets)} | extras
        symbols.append(portal)
    symbols += rng.choices("....#", k=rows * cols - len(symbols))
    rng.shuffle(symbols)
    choices = {
        "moves": [4, 8, 9],
        "slip": [0, 0, 0.3, 1],
        "slip_to": ["sides", "any", "others", "stay"],
        "gusts": [0, 0.5, 1],
        "diagonal_cost": [1, 1.5],
    }
    rewards = {"step": -1, "bump": -1.25, "goal": 11, "pit": -13, "cliff": -17}
    return {
        "maze": ["".join(symbols[row * cols :][:cols]) for row in range(rows)],
        "legend": legend,
        "wind": rng.choice([[0] * cols, rng.choices([0, 0, 1, 2, -1], k=cols)]),
        "settings": {name: rng.choice(values) for name, values in choices.items()}
        | {f"{name}_reward": value for name, value in rewards.items()},
    }


def assert_matches_reference(world):
    reference, maze = ReferenceWorld(world), read_maze_array(world, "world")
    mdp = build_mdp_from_maze(maze, maze.settings)
    terminal_names = {GOAL: "goal", PIT: "pit"}
    reachable = [(reference.start, frozenset())]
    assert mdp.start == reference.get_state_index(reachable[0])
    for state in reachable:
        row = reference.get_state_index(state)
        assert mdp.nonterminal_mask[row]
        for action in range(world["settings"]["moves"]):
            expected, actual = Counter(), Counter()
            for (next_state, reward), probability in reference.compute_outcomes(
                state, action
            ).items():
                is_terminal = isinstance(next_state, str)
                expected[
                    next_state if is_terminal else reference.get_state_index(next_state), reward
                ] += probability
                if not is_terminal and next_state not in reachable:
                    reachable.append(next_state)
            arrays = mdp.next_state, mdp.reward, mdp.probability
            for next_index, reward, probability in zip(
                *(array[row, action].tolist() for array in arrays), strict=True
            ):
                actual[terminal_names.get(mdp.kind[next_index], next_index), reward] += probability
            rounded = [
                {outcome: round(total, 9) for outcome, total in distribution.items() if total}
                for distribution in (actual, expected)
            ]
            assert rounded[0] == rounded[1], (world, state, action)
    assert mdp.reachable_mask.sum() == len(reachable)


@pytest.mark.parametrize("seed", range(4))
def test_build_mdp_from_maze_random_world_matches_reference(seed, monkeypatch):
    monkeypatch.setattr("qmaze.mdp.from_maze.BLOCK_SIZE", 100)
    rng = random.Random(seed)
    for _ in range(40):
        assert_matches_reference(generate_world(rng))
