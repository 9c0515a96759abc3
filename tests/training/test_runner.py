"""Chunk sizes of the loop runner."""

from collections import Counter

from qmaze.jit import kernels
from qmaze.tasks.loader import load_task
from qmaze.training.config_resolver import resolve_config
from qmaze.training.factory import create_trainer
from qmaze.training.trainer import Pause


def test_run_chunk_slow_interpreted_calls_keep_one_step_per_state(monkeypatch):
    monkeypatch.setattr(kernels, "COMPILED_KERNELS", {})
    monkeypatch.setattr("qmaze.training.runner.INTERPRETED_STEP_COUNTS", Counter())
    overrides = {"steps": 1000, "seed": 1}
    trainer = create_trainer(resolve_config(load_task("sample:small", overrides), overrides))
    trainer.runner.chunk_seconds = 0
    trainer.run(pause=Pause(steps=100))
    assert trainer.runner.chunk_steps == trainer.config.task.spec.nonterminal_count
