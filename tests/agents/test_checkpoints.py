"""Replaying or restoring an agent reproduces its original state."""

import qmaze
from qmaze.tasks.loader import load_task
from qmaze.training import checkpoint, snapshots
from qmaze.training.config_resolver import resolve_config
from qmaze.training.factory import create_trainer


def test_replay_training_with_planning_phases_reaches_every_count():
    run = qmaze.train("sample:diamond", algorithm="count-sweep", slip=0.2, seed=1)
    counts = snapshots.compute_snapshot_counts(run.cost.steps, 3).tolist()
    assert [
        snapshot.cost.steps for snapshot in snapshots.replay_training(run, "run", "steps", counts)
    ] == counts


def test_dqn_checkpoint_restores_observed_terminals():
    world = {"maze": "S.G\n...\n", "changes": [{"step": 10, "maze": "S..\n..G\n"}]}
    overrides = {"algorithm": "dqn", "steps": 50, "seed": 1}
    config = resolve_config(load_task(world, overrides), overrides)
    first, second = create_trainer(config), create_trainer(config)
    first.agent.scratch.nonterminal[2] = False  # as after an episode that terminated there
    assert second.agent.scratch.nonterminal[2]
    checkpoint.restore_checkpoint(
        second.runner, checkpoint.create_checkpoint(first.runner), first.build_run().log, "run"
    )
    assert not second.agent.scratch.nonterminal[2]
