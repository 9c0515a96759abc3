"""Terminal width, encodings and escaping of user-supplied text."""

import csv
import os
from pathlib import Path

import pytest

from tests.helpers.reference import make_mdp_text


def read_csv_rows(name):
    with Path(name).open(newline="") as stream:
        return list(csv.reader(stream))


@pytest.mark.parametrize("encoding", ["ascii", "cp1252", "utf-8"])
def test_output_fits_narrow_terminal_in_each_encoding(spawn, write, encoding):
    write(
        "maze[easy]:smile:é.txt".replace(":", "" if os.name == "nt" else ":"), "S" + "." * 99 + "G"
    )
    name = next(Path().iterdir()).name
    env = {"COLUMNS": "60", "PYTHONIOENCODING": encoding, "NO_COLOR": "1"}
    process = spawn("train --episodes 300", [name], env=env)
    text = process.communicate()[0].decode(encoding)
    assert process.returncode == 0 and name[:-5] in text and "\x1b" not in text
    assert max(map(len, text.splitlines())) <= 60 + 3  # an escaped letter takes 4 columns
    assert "Downsampled to fit" in text and text.count("\\") == (encoding == "ascii")


def test_output_escapes_control_characters_and_formulas(cli, write):
    formula, escape_sequence = '"=1+1"', '"\\e[2J"'
    write(
        "m.yaml",
        make_mdp_text(
            [(formula, '"@a"', escape_sequence, 0, 1)], start=formula, terminal=[escape_sequence]
        ),
    )
    for command in ("train m.yaml", "show m.yaml", "trace m.yaml", "show q.npy", "path q.npy"):
        result = cli(command)
        assert "\\x1b[2J" in result.out and "\x1b" not in result.out
    assert read_csv_rows("q.path.csv")[1] == ["0", "'=1+1", "'@a"]
