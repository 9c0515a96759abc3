"""An unsatisfiable stopping criterion (`until`) raises an error before the first step."""

import pytest

import qmaze

HEADER = "state,action,next_state,probability,reward\n"
COIN_MAZE = """maze: |
  S.c
  ..G
legend: {c: {reward: 200, once: true}}
settings: {gamma: 1, step_reward: 0, goal_reward: 0}
"""
POSITIVE_CYCLE = "a,x,b,1,1\na,y,end,1,0\nb,x,a,1,2\nb,y,end,1,0\n"
NEGATIVE_CYCLE = "a,x,a,0.5,-1\na,x,b,0.5,-1\nb,x,a,1,0\nb,y,end,0.5,2\nb,y,c,0.5,2\nc,x,end,1,2\n"


def test_train_zero_goal_reward_is_refused(cli, write):
    result = cli("train", write("m.yaml", COIN_MAZE), "--seed 1")
    assert result.code == 2 and "Make the goal reward higher" in result.err
    assert cli("train m.yaml --seed 1 --goal-reward 1").code == 0


@pytest.mark.parametrize("rows", [POSITIVE_CYCLE, NEGATIVE_CYCLE], ids=["positive", "negative"])
def test_train_cycle_at_gamma_near_one_is_refused(cli, write, rows):
    result = cli("train", write("m.csv", HEADER + rows), "--seed 1 --gamma 0.999999")
    assert result.code == 2 and "Use --gamma 0.99" in result.err
    assert cli("train m.csv --seed 1 --gamma 0.99").code == 0


def test_train_acyclic_mdp_at_gamma_near_one_succeeds(write):
    rows = "a,x,b,1,1\na,y,end,1,0\nb,x,end,1,2\n"
    run = qmaze.train(write("m.csv", HEADER + rows), gamma=0.999999, seed=1)
    assert run.optimal and run.verdict.value == pytest.approx(1 + 2 * 0.999999)


@pytest.mark.parametrize("step_reward", [-1, 0])
def test_train_maze_at_gamma_near_one_succeeds(step_reward):
    assert qmaze.train("sample:diamond", gamma=0.999999, step_reward=step_reward, seed=1).optimal
