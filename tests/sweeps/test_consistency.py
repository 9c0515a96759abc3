"""Results do not depend on how user code is written, on reward scale or on a stale cache."""

import shutil
from pathlib import Path

import numba
import numpy as np
import pytest
from scipy import stats

import qmaze
from qmaze.jit import cache
from qmaze.sweeps.code_digest import SourceSnapshot
from qmaze.sweeps.statistics import compute_confidence_bands, sum_runs
from qmaze.utils.user_code import load_object

RULE = """
import qmaze
{imports}

@qmaze.rule
def custom(agent, state, action, reward, next_state):
    target = reward + agent.gamma * agent.q[next_state].max()
    agent.q[state, action] += (target - agent.q[state, action]) / (1 + {term})
"""


def test_sweep_getattr_rule_rows_equal_train(write):
    source = RULE.format(imports="", term='getattr(agent, "visits")[state, action]')
    settings = {"algorithm": f"{write('rule.py', source)}:custom", "episodes": 300}
    rows = list(qmaze.sweep("sample:diamond", seeds=256, jobs=1, **settings).rows())
    for seed in (0, 100, 255):
        cost = qmaze.train("sample:diamond", seed=seed, **settings).cost
        assert rows[seed]["steps"] == cost.steps
        assert rows[seed]["mean_reward"] == pytest.approx(cost.mean_reward)


def test_train_lazy_imports_equal_eager_imports(write, caplog):
    def train(prefix):
        write("noise.py", f"{prefix}import random\ndef draw():\n    return random.random()\n")
        write("rule.py", RULE.format(imports=f"{prefix}import noise", term="noise.draw()"))
        return qmaze.train("sample:diamond", algorithm="rule.py:custom", episodes=20, seed=1).q

    assert np.array_equal(train("lazy "), train(""))
    assert "Running interpreted" not in caplog.text


def test_sweep_large_rewards_intervals_match_scipy():
    sweep = qmaze.sweep(
        "sample:diamond", goal_reward=1e8, episodes=1, max_steps=10_000, seeds=30, jobs=1
    )
    offsets = np.array([row["mean_reward"] for row in sweep.rows()]) - 1e8
    expected = stats.t.interval(0.95, 29, offsets.mean(), stats.sem(offsets))
    assert 0 < expected[1] - expected[0] < 1000
    summary, curve = sweep.summaries[0].training_reward, sweep.curves()[0].reward
    for low, high in (summary.low, summary.high), (curve.low[0], curve.high[0]):
        assert (low - 1e8, high - 1e8) == pytest.approx(expected, rel=1e-4)


def test_cache_key_source_or_option_edit_changes_key(monkeypatch, tmp_path):
    package = tmp_path / "qmaze"
    shutil.copytree(Path(qmaze.__file__).parent, package, ignore=shutil.ignore_patterns("*.pyc"))
    monkeypatch.setattr(cache, "__file__", str(package / "jit" / "cache.py"))
    compute_key = cache.hash_package_sources.__wrapped__
    keys = [compute_key()]
    assert compute_key() == keys[0]
    with (package / "sweeps" / "grid.py").open("a") as stream:
        stream.write("EDITED = True\n")
    keys.append(compute_key())
    monkeypatch.setattr(numba.config, "OPT", 0)
    assert len({*keys, compute_key()}) == 3


def test_code_digest_other_bytecode_keeps_digest(write):
    def load_rule(term):
        return load_object(f"{write('rule.py', RULE.format(imports='', term=term))}:custom")

    rule = load_rule("1")
    expected = SourceSnapshot([rule]).digest
    code = rule.rule.__code__
    rule.rule.__code__ = code.replace(co_consts=(*code.co_consts, None), co_code=code.co_code * 2)
    assert SourceSnapshot([rule]).digest == expected
    assert SourceSnapshot([load_rule("(1)")]).digest == expected
    assert SourceSnapshot([load_rule("10")]).digest != expected


@pytest.mark.filterwarnings("error")
def test_confidence_bands_infinite_return_emits_no_warning():
    mean, low, high = compute_confidence_bands(sum_runs(np.array([[-np.inf], [-13.0]])))[:, 0]
    assert mean == low == -np.inf and np.isnan(high)
