import numpy as np
import pytest

from tests.agents.test_tabular import build_trainer
from tests.helpers.reference import make_mdp_text

# State 0 has only action 0. In state 1, action 2 is better than action 1.
MASKED_MDP = make_mdp_text(
    [("s0", "a", "s1", -1, 1), ("s1", "b", "end", -9, 1), ("s1", "c", "end", -2, 1)],
    terminal=["end"],
)


@pytest.mark.parametrize("algorithm", ["q-learning", "actor-critic", "explore-sweep", "dqn"])
def test_predict_batch_returns_greedy_available_actions(algorithm):
    trainer = build_trainer(MASKED_MDP, algorithm=algorithm, seed=1)
    trainer.run()
    assert trainer.agent.predict(np.array([1, 0, 1])).tolist() == [2, 0, 2]
