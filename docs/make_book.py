"""Regenerate the figures of book.md from its commands: python docs/make_book.py [FILTER...]

With filters, such as 8.2, only the sections whose titles contain one of them are run.
"""

import re
import shlex
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

DOCS_DIRECTORY = Path(__file__).resolve().parent
MAX_WIDTH, PALETTE_SIZE = 1000, 255


def parse_experiments() -> dict[str, list[list[str]]]:
    """Map each section title to its commands' arguments. The last argument is the image name."""
    _, *sections = (DOCS_DIRECTORY / "book.md").read_text(encoding="utf-8").split("\n## ")
    return {
        text.partition("\n")[0]: [
            shlex.split(line) for line in re.findall(r"^\$ qmaze (.*)", text, re.MULTILINE)
        ]
        for text in sections
    }


def compress_image(image_path: Path) -> None:
    with Image.open(image_path) as original:
        image = original.convert("RGB")
    image.thumbnail((MAX_WIDTH, 2 * MAX_WIDTH), Image.Resampling.BOX)
    quantized = image.quantize(PALETTE_SIZE, Image.Quantize.MEDIANCUT, dither=Image.Dither.NONE)
    quantized.save(DOCS_DIRECTORY / "images" / image_path.name, optimize=True)


def main(filters: list[str]) -> None:
    for title, commands in parse_experiments().items():
        if filters and not any(substring in title for substring in filters):
            continue
        with tempfile.TemporaryDirectory() as directory:
            start_time = time.perf_counter()
            for arguments in commands:
                command = [sys.executable, "-m", "qmaze", *arguments, "--quiet"]
                subprocess.run(command, cwd=directory, check=True)
            print(f"{time.perf_counter() - start_time:6.1f} s  {title}", flush=True)
            compress_image(Path(directory, commands[-1][-1]))


if __name__ == "__main__":
    main(sys.argv[1:])
