"""Rewriting of methods for nested lists."""

from qmaze.jit.interpreter import rewrite_for_lists


class Table:
    # The lambda's code object precedes the method's, as an annotation function's does.
    def score_row(self, rows, row: int, transform=lambda value: -value) -> float:
        return transform(rows[row].max() + rows[row, 0])


def test_rewrite_for_lists_lambda_default_rewrites_method():
    assert rewrite_for_lists(Table.score_row)(Table(), [[0, 0], [2, 5]], 1) == -7
