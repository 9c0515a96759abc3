"""The attributes that the manual of release 0.2.0 documents keep their names."""

from operator import attrgetter

import pytest

import qmaze

SOLVING_FIELDS = (
    "method sweeps converged values residuals sweep_seconds bellman_residual error_bound"
)


@pytest.mark.parametrize("field", SOLVING_FIELDS.split())
def test_run_solving_has_documented_field(field):
    assert attrgetter(f"solving.{field}")(qmaze.solve("sample:diamond")) is not None


def test_run_holds_values_is_false_for_policy_gradient():
    assert qmaze.solve("sample:diamond").holds_values
    assert not qmaze.train("sample:diamond", algorithm="reinforce", episodes=1, seed=1).holds_values
