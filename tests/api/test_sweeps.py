"""`qmaze.sweep`."""

import subprocess
import sys
from pathlib import Path

import numpy as np

import qmaze


def test_sweep_in_script_without_main_guard_imports_no_optional_package():
    Path("script.py").write_text(
        "import sys, qmaze\n"
        "assert 'numpy' not in sys.modules\n"
        "assert qmaze.sweep('sample:diamond', seeds=2, jobs=2).summaries[0].runs == 2\n"
        "assert not {'rich', 'typer', 'numba', 'gymnasium', 'distributed'} & set(sys.modules)\n"
        "import pkgutil\n"
        "for module in pkgutil.iter_modules(qmaze.__path__):\n"
        "    assert module.name not in qmaze.__all__\n"
        "names = set(qmaze.__all__) - {'__version__'}\n"
        "assert all(callable(getattr(qmaze, name)) for name in names)\n"
    )
    subprocess.run([sys.executable, "script.py"], check=True)
    assert [path.name for path in Path().iterdir()] == ["script.py"]


def test_sweep_with_numpy_values_reports_progress():
    mazes, progress_calls = [qmaze.generate(5, 5, seed=seed) for seed in (1, 2)], []
    vary = {"alpha": np.linspace(0.5, 1, 2), "lambda_": 0.5}
    sweep = qmaze.sweep(
        mazes,
        vary=vary,
        algorithm="q-lambda",
        seeds=2,
        progress=lambda *counts: progress_calls.append(counts) or True,
    )
    assert len(set(sweep.mazes)) == 2 and sweep.varied == {"alpha": [0.5, 1], "lambda": [0.5]}
    assert [summary.rank for summary in sweep.ranking(sweep.mazes[1])] == [1, 2]
    assert (progress_calls[0], progress_calls[-1]) == ((0, 8), (8, 8))
