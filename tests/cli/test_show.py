"""`qmaze show`."""

import csv
from pathlib import Path

import numpy as np


def read_csv_rows(name):
    with Path(name).open(newline="") as stream:
        return list(csv.reader(stream))


def test_show_views_and_csv_match_known_values(cli):
    cli("solve sample:4x3 -c sample:4x3")
    assert "0.7053 0.6553 0.6114 0.3879" in cli("show q.npy --view values").out
    assert "│→ → → G │" in cli("show q.npy --view policy").out
    assert cli("show q.npy").out.splitlines()[1].split() == ["Cell", "up", "down", "left", "right"]
    assert cli("show q.npy --view policy --csv").out.splitlines()[:2] == [
        "row,col,action",
        "0,0,right",
    ]
    cli("show q.npy --csv table.csv")
    assert (np.array(read_csv_rows("table.csv")[1:], float)[:, 2:] == np.load("q.npy")).all()
    assert cli("path table.csv --maze sample:4x3 -c sample:4x3 --json").json["optimal"]


def test_show_thin_walls_reproduces_drawing(cli, write):
    lines = ["+---+---+", "| S | G |", "+   +   +", "|       |", "+---+---+"]
    assert cli("show", write("m.txt", "\n".join(lines))).out.splitlines()[1:] == lines
    assert cli("train m.txt --json").json["moves"] == 3
