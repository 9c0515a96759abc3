"""Summary statistics from per-run metrics."""

from qmaze.sweeps.statistics import compute_summary_metrics, stack_run_metrics, sum_runs


def test_summary_metrics_count_steps_of_runs_that_never_became_optimal():
    metrics = {
        "optimal": [1, 0],
        "steps": [50, 100],
        "first_optimal_step": [30, None],
        "updates": [500, 1000],
        "first_optimal_update": [300, None],
    }
    summary = compute_summary_metrics(sum_runs(stack_run_metrics(metrics)))
    assert (summary["runs"], summary["ever_optimal"]) == (2, 1)
    assert (summary["steps_to_optimal"].mean, summary["updates_to_optimal"].mean) == (130, 1300)
