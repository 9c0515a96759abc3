"""Agents. They learn from their own transitions, and never see the model or the exact solution.

Read in this order:

    base.py                      `Agent`, the interface that the training loop calls
    tabular.py                   `Algorithm`, the base class of the tabular agents
    algorithms/q_learning.py     an update rule
    policies/epsilon_greedy.py   an exploration policy

To add an algorithm, copy `algorithms/sarsa.py` to a new module in that package and edit its class.
The module name is the algorithm name: `my_idea.py` is `--algorithm my-idea`. `policies/` works in
the same way. Long runs compile this code, so it follows the rules in `qmaze/jit/kernels.py`.
"""
