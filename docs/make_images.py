"""Regenerate the README's animation and terminal output: python docs/make_images.py"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).resolve().parent
README_COMMAND = "train sample:diamond --seed 3"
# Zero initial values make the propagation of value from the goal visible.
ANIMATION_COMMAND = (
    "train sample:small --q-init 0 --alpha 0.5 --gamma 0.99 --epsilon 0.2 --episodes 80 --seed 1"
)


def run_qmaze(directory: str, *arguments: str | Path) -> str:
    command = [sys.executable, "-m", "qmaze", *arguments]
    env = os.environ | {"COLUMNS": "88", "PYTHONIOENCODING": "utf-8"}
    return subprocess.check_output(command, cwd=directory, env=env, encoding="utf-8")


def main() -> None:
    with tempfile.TemporaryDirectory() as directory:
        output = re.sub(" +\n", "\n", run_qmaze(directory, *README_COMMAND.split()))
        run_qmaze(directory, *ANIMATION_COMMAND.split())
        run_qmaze(
            directory, "plot", "q.npy", "--force", "-o", DOCS_DIRECTORY / "images" / "learn.gif"
        )
    readme = DOCS_DIRECTORY.parent / "README.md"
    before, fence, rest = readme.read_text(encoding="utf-8").partition("```console\n")
    after = rest[rest.index("```") :]
    readme.write_text(f"{before}{fence}$ qmaze {README_COMMAND}\n{output}{after}", encoding="utf-8")


if __name__ == "__main__":
    main()
