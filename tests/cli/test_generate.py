"""`qmaze generate`."""

import pytest

import qmaze
from tests.helpers.reference import compute_distances


@pytest.mark.parametrize("style", ["corridors", "branches", "obstacles"])
def test_generate_each_style_is_solvable_and_reproducible(style):
    for row_count in range(2, 12):
        for cols in range(2, 12):
            maze = qmaze.generate(row_count, cols, seed=cols, style=style)
            assert maze.cells.shape == (row_count, cols) and (0, 0) in compute_distances(maze.cells)
            if style != "obstacles":  # a spanning tree: connected, with one edge fewer than cells
                free = maze.cells != 1
                edge_count = (free[1:] & free[:-1]).sum() + (free[:, 1:] & free[:, :-1]).sum()
                assert len(compute_distances(maze.cells)) == free.sum() == edge_count + 1
    first, repeated, other = (
        qmaze.generate(21, 21, seed=seed, style=style).cells for seed in (1, 1, 2)
    )
    assert (first == repeated).all() and (first != other).any()
    assert qmaze.generate(21, 21, seed=1, style=style, loops=0.5).cells.sum() < first.sum()


def test_generate_output_pipes_into_train(spawn):
    generator = spawn("generate 21x30 --seed 1")
    out, _ = spawn("train -", stdin=generator.stdout).communicate()
    assert b"standard input: 21x30" in out and b"is optimal" in out
