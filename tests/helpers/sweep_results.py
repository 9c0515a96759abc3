"""Read a sweep directory in a form that can be compared."""

import json
from pathlib import Path

import qmaze


def read_sweep_results(directory):
    """Return the rows, manifest and summary files in `directory`, without timings."""
    rows = [row | {"train_seconds": None} for row in qmaze.load_sweep(directory).rows()]
    manifest = json.loads(Path(directory, "sweep.json").read_text())
    del manifest["digests"]["results.csv"]
    file_names = "summary.csv", "curves.csv", "best.yaml"
    return rows, manifest, [Path(directory, name).read_text() for name in file_names]
