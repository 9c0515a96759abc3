"""Tests of the decision to compile, and of kernels that link deferred helpers."""

import numba
import numpy as np
import pytest

import qmaze
from qmaze.jit import compiler
from qmaze.jit.linker import defer_code_generation
from qmaze.training import runner


def add_one(value):
    return value + 1


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("QMAZE_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_is_compile_worthwhile_accumulated_seconds_reach_compile_time(cache_directory):
    seconds = 0.4 * compiler.COMPILE_SECONDS
    decisions = [compiler.is_compile_worthwhile(add_one, (1,), seconds) for _ in range(3)]
    assert decisions == [False, False, True]
    assert not compiler.is_compile_worthwhile(add_one, (1.0,), seconds)


def test_is_compile_worthwhile_cached_code_returns_true(cache_directory):
    assert not compiler.is_compile_worthwhile(add_one, (1,), 0.0)
    assert compiler.compile_kernel(add_one, [1], None)(2) == 3
    assert compiler.is_compile_worthwhile(add_one, (1,), 0.0)


def test_is_compile_worthwhile_corrupt_total_restarts_from_zero(cache_directory):
    compiler.is_compile_worthwhile(add_one, (1,), 0.9 * compiler.COMPILE_SECONDS)
    (path,) = cache_directory.rglob("interpreted_seconds")
    path.write_bytes(b"\xff")
    assert not compiler.is_compile_worthwhile(add_one, (1,), 0.9 * compiler.COMPILE_SECONDS)


def test_is_compile_worthwhile_unwritable_cache_returns_true(cache_directory):
    cache_directory.write_text("")
    assert compiler.is_compile_worthwhile(add_one, (1,), 0.0)


def test_train_short_run_on_large_maze_compiles_nothing(cache_directory, monkeypatch):
    monkeypatch.setattr(compiler, "COMPILE_SECONDS", 1000.0)
    monkeypatch.setattr(runner, "INTERPRETED_STEP_COUNTS", runner.Counter())
    qmaze.train("sample:large", algorithm="q-learning", steps=100, seed=1)
    assert any(cache_directory.rglob("interpreted_seconds"))
    assert not any(cache_directory.rglob("*.nbc"))


def test_defer_code_generation_helper_prints_allocates_and_raises(capsys):
    @numba.extending.register_jitable
    def sum_ones(count):
        print("count", count)
        if count < 0:
            raise ValueError("negative count", count)
        return np.ones(count).sum()

    with defer_code_generation():
        kernel = numba.njit("float64(int64)")(lambda count: sum_ones(count) + 1)
    assert kernel(3) == 4
    assert capsys.readouterr().out == "count 3\n"
    with pytest.raises(ValueError, match="-2"):
        kernel(-2)
    # Numba reuses the deferred helpers in functions that are compiled outside the context.
    assert numba.njit(lambda count: sum_ones(count) * 2)(3) == 6
