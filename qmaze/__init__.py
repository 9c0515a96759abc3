"""Train Q-learning agents on mazes, and verify that the learned policy is optimal."""

from qmaze.version import __version__
lazy from qmaze.agents.decorators import policy, rule
lazy from qmaze.agents.policy import Policy, greedy
lazy from qmaze.agents.tabular import Algorithm
lazy from qmaze.api.evaluation import evaluate, plan
lazy from qmaze.api.problems import generate, load_problem, make_env
lazy from qmaze.api.results import Problem, Run, Sweep
lazy from qmaze.api.runs import check, load_run, resume, save_run, solve, train
lazy from qmaze.api.sweeps import load_sweep, sweep
lazy from qmaze.errors import ConvergenceError, InputError
lazy from qmaze.evaluation.episodes import Evaluation

__all__ = [
    "Algorithm",
    "ConvergenceError",
    "Evaluation",
    "InputError",
    "Policy",
    "Problem",
    "Run",
    "Sweep",
    "__version__",
    "check",
    "evaluate",
    "generate",
    "greedy",
    "load_problem",
    "load_run",
    "load_sweep",
    "make_env",
    "plan",
    "policy",
    "resume",
    "rule",
    "save_run",
    "solve",
    "sweep",
    "train",
]
