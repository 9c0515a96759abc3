"""`qmaze samples`."""

from pathlib import Path


def test_samples_lists_names_and_prints_files(cli, write):
    listing = cli("samples").out
    assert "diamond" in listing and "textbook" in listing
    write("maze.txt", cli("samples diamond").out)
    write("course.yaml", cli("samples textbook").out)
    assert Path("maze.txt").read_text().startswith("0 1 0 0 0")
    assert cli("train maze.txt -c course.yaml --episodes 200 --json").json["optimal_moves"] == 8
    assert "maze:" in cli("samples sample:cliff").out
    assert "maze:" not in cli("samples cliff --config").out
    assert "Did you mean diamond?" in cli("samples diamnd").err
