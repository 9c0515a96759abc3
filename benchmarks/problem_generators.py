"""Generators of stochastic problems. Each takes an RNG and returns (problem, settings)."""

import numpy as np

import qmaze
from qmaze.maze.generator import STYLES

# Each transition table shape is compiled separately, so the number of shapes is kept small.
DYNAMICS = [
    {},
    {"gusts": 2 / 3},
    {"moves": 8, "slip_to": "stay"},
    {"moves": 8, "slip_to": "others", "gusts": 2 / 3},
    {"moves": 9, "slip_to": "any"},
]
ACTIONS_AND_OUTCOMES = [(2, 2), (4, 5), (10, 10)]


def generate_grid(rng, rows, cols, probabilities):
    """Return a random grid of symbols with a free monotone path from S (top left) to G."""
    cells = rng.choice(
        [".", *probabilities],
        (rows, cols),
        p=[1 - sum(probabilities.values()), *probabilities.values()],
    )
    down = rng.permutation(np.arange(rows + cols - 2) < rows - 1)
    cells[down.cumsum(), (~down).cumsum()] = "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    return cells


def format_grid(cells):
    return "".join("".join(row) + "\n" for row in cells)


def generate_frozen_lake(rng):
    side = int(rng.integers(4, 33))
    cells = generate_grid(rng, side, side, {"H": rng.uniform(0.05, 0.2)})
    settings = {"slip": float(rng.choice([0.05, 0.1, 0.2, 1 / 3, 0.5, 2 / 3]))}
    if rng.random() < 0.25:  # Gymnasium's rewards
        settings |= {"step_reward": 0, "pit_reward": 0, "goal_reward": 1, "gamma": 0.99}
    return {"maze": format_grid(cells)}, settings


def generate_maze(rng):
    rows, cols = rng.integers(5, 102, 2).tolist()
    style, loops = str(rng.choice(STYLES)), float(rng.choice([0, 0.1, 1]))
    maze = qmaze.generate(rows, cols, seed=int(rng.integers(10**9)), style=style, loops=loops)
    return maze, {"slip": float(rng.choice([0.05, 0.1, 0.2, 1 / 3, 0.5]))}


def generate_gridworld(rng):
    """Generate a grid with a key, door, coin, walls, pits, penalty cells and optional wind."""
    rows, cols = rng.integers(6, 16, 2).tolist()
    cells = generate_grid(rng, rows, cols, {"#": 0.1, "H": 0.03, "~": 0.08})
    cells.flat[rng.choice(np.flatnonzero(cells == "."), 3, replace=False)] = list("kDc")
    legend = {
        "~": {"reward": -10},
        "k": {"key": "red"},
        "D": {"door": "red"},
        "c": {"reward": 5, "once": True},
    }
    world = {"maze": format_grid(cells), "legend": legend}
    settings = {"slip": float(rng.choice([0.1, 0.2, 1 / 3]))} | DYNAMICS[
        rng.integers(len(DYNAMICS))
    ]
    if "gusts" in settings:
        world["wind"] = [*rng.choice([0, 0, 1], cols - 2).tolist(), 0, 0]
    return world, settings


def build_mdp(transitions, **keys):
    """Build an MDP dict from (state, action, next state, probability, reward) tuples."""
    names = ("from", "action", "to", "probability", "reward")
    return {
        "transitions": [dict(zip(names, transition, strict=True)) for transition in transitions],
        **keys,
    }


def build_gambler_mdp(goal, win_probability, start, min_stake):
    """Build the gambler's problem (Sutton & Barto, example 4.3)."""
    transitions = [
        (capital, f"stake {stake}", capital + change, probability, int(capital + change == goal))
        for capital in range(1, goal)
        for stake in range(min_stake, min(capital, goal - capital) + 1)
        for change, probability in (
            ((stake, win_probability), (-stake, 1 - win_probability)) if stake else ((0, 1),)
        )
    ]
    return build_mdp(transitions, gamma=1, start=start, terminal=[0, goal], pits=[0])


def generate_gambler(rng):
    goal, win_probability = (
        int(rng.choice([20, 64, 100])),
        float(rng.choice([0.25, 0.4, 0.45, 0.55])),
    )
    start = int(rng.integers(goal // 10, goal))
    return build_gambler_mdp(goal, win_probability, start, min_stake=int(rng.integers(2))), {}


def generate_river_swim(rng):
    """Generate RiverSwim (Strehl & Littman): a small reward downstream, a large one upstream."""
    last_state = int(rng.integers(5, 30))
    transitions = [
        (state, "left", max(state - 1, 0), 1, 0.005 * (state == 0))
        for state in range(last_state + 1)
    ]
    transitions += [(0, "right", 0, 0.4, 0), (0, "right", 1, 0.6, 0)]
    transitions += [
        (last_state, "right", last_state, 0.6, 1),
        (last_state, "right", last_state - 1, 0.4, 0),
    ]
    for state in range(1, last_state):
        transitions += [
            (state, "right", state + offset, p, 0)
            for offset, p in ((-1, 0.05), (0, 0.6), (1, 0.35))
        ]
    return build_mdp(transitions, start=0, gamma=float(rng.choice([0.9, 0.95, 0.99]))), {}


def generate_forest(rng):
    """Generate pymdptoolbox's forest management problem: wait and risk a fire, or cut."""
    last_state, fire_probability = (
        int(rng.choice([2, 9, 49, 499])),
        float(rng.choice([0.02, 0.1, 0.3])),
    )
    transitions = []
    for age in range(last_state + 1):
        is_oldest = age == last_state
        transitions += [
            (age, "wait", 0, fire_probability, 4 * is_oldest),
            (age, "cut", 0, 1, min(age, 1) + is_oldest),
        ]
        transitions += [
            (age, "wait", min(age + 1, last_state), 1 - fire_probability, 4 * is_oldest)
        ]
    return build_mdp(transitions, start=0, gamma=float(rng.choice([0.9, 0.96, 0.99]))), {}


def make_rainy_taxi(rng):
    return "gym:Taxi-v4,is_rainy=true", {}


def build_random_mdp(rng, state_count, action_count, outcome_count, episodic):
    transitions = []
    for state in range(state_count):
        for action in range(action_count):
            next_states = rng.choice(
                state_count + episodic * state_count // 50, outcome_count, replace=False
            )
            probabilities, rewards = (
                rng.dirichlet(np.ones(outcome_count)),
                rng.uniform(-1, 1, outcome_count),
            )
            for next_state, probability, reward in zip(
                next_states, probabilities, rewards, strict=True
            ):
                transitions.append(
                    (
                        state,
                        action,
                        int(min(next_state, state_count)),
                        float(probability),
                        float(reward),
                    )
                )
    return build_mdp(transitions, start=0, gamma=0.95, terminal=[state_count] if episodic else [])


def generate_random_mdp(rng):
    action_count, outcome_count = rng.choice(ACTIONS_AND_OUTCOMES).tolist()
    episodic = rng.random() < 0.5
    return build_random_mdp(rng, 1000, action_count, outcome_count, episodic), {}


FAMILIES = {
    "FrozenLake maps up to 32x32": (generate_frozen_lake, 100),
    "Mazes up to 101x101": (generate_maze, 50),
    "Gridworlds": (generate_gridworld, 40),
    "Gambler's problems": (generate_gambler, 35),
    "RiverSwim": (generate_river_swim, 20),
    "Forest management": (generate_forest, 20),
    "Rainy Taxi": (make_rainy_taxi, 10),
    "Random MDPs of 1,000 states": (generate_random_mdp, 25),
}
"""Each family's generator and number of problems."""
