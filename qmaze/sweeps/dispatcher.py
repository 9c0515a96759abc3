"""Submit missing runs to an executor in batches, and record the results in the journal."""

import logging
from collections.abc import Callable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, wait
from itertools import chain, islice

from qmaze.sweeps.batch import Batch, BatchResult
from qmaze.sweeps.executor import BatchError, BatchExecutor
from qmaze.sweeps.grid import SweepGrid, format_label
from qmaze.sweeps.journal import Journal
from qmaze.training.runner import COMPILE_UPDATE_THRESHOLD
from qmaze.utils.option_names import IN_API_CALL

MAX_BATCH_SIZE = 2048
# With at least this many seeds, `BatchTrainer` interleaves the runs in one compiled loop.
MIN_BATCH_TRAINER_SEEDS = 128
# The approximate time to import Numba and load a cached kernel.
NUMBA_LOAD_SECONDS = 0.5
# The cost of setting up and evaluating one run, in interpreted updates.
RUN_OVERHEAD_UPDATES = 500
MAX_LOGGED_FAILURES = 10

ProgressCallback = Callable[[int, int], object]
"""Called several times a second with (completed runs, total runs). Return True to stop."""


class BatchDispatcher:
    """Runs the part of `grid` that is missing from `journal`, with adaptive batch sizes."""

    def __init__(self, grid: SweepGrid, journal: Journal, executor: BatchExecutor) -> None:
        self.grid, self.journal, self.executor = grid, journal, executor
        self.total_count = len(grid.combinations) * grid.request.seed_count
        self.completed_count, self.failed_count = journal.count_finished(), 0
        self.seconds_per_run: dict[int, float] = {}
        """The measured duration of one run, by combination index."""
        self.should_compile = False
        self.retries: list[tuple[int, range]] = []
        self.running: dict[Future[BatchResult], tuple[int, range]] = {}

    def run(self, on_progress: ProgressCallback) -> None:
        new_batches = self.iter_batches()
        while not on_progress(self.completed_count, self.total_count):
            # Queue two batches per worker, so that workers never wait for the dispatcher.
            while len(self.running) < 2 * self.executor.get_worker_count():
                if not (
                    next_batch := self.retries.pop() if self.retries else next(new_batches, None)
                ):
                    break
                self.submit_batch(*next_batch)
            if not self.running:
                return
            for future in wait(self.running, 0.1, FIRST_COMPLETED).done:
                self.record_result(future, *self.running.pop(future))

    def iter_batches(self) -> Iterator[tuple[int, range]]:
        """Yield (combination index, run indices) for all missing runs, mostly in grid order.

        One batch of each compiled specialisation of the episode loop comes first, so that the
        workers compile different ones in parallel instead of waiting for the same one.
        """
        iterators = list(map(self.iter_combination_batches, range(len(self.grid.combinations))))
        if self.executor.get_worker_count() > 1:
            specialisations: dict[str, Iterator[tuple[int, range]]] = {}
            for combination, iterator in zip(self.grid.combinations, iterators, strict=True):
                settings = combination.settings
                key = settings["algorithm"], settings.get("exploration"), not settings.get("slip")
                specialisations.setdefault(repr(key), iterator)
            for iterator in specialisations.values():
                yield from islice(iterator, 1)
        yield from chain.from_iterable(iterators)

    def iter_combination_batches(self, combination_index: int) -> Iterator[tuple[int, range]]:
        """Yield (`combination_index`, run indices) for batches that take about `batch_seconds`."""
        seed_count = self.grid.request.seed_count
        for missing_runs in self.journal.find_missing_runs(combination_index, seed_count):
            start = missing_runs.start
            while start < missing_runs.stop:
                target_size = self.executor.batch_seconds / self.seconds_per_run.get(
                    combination_index, float("inf")
                )
                size = MAX_BATCH_SIZE
                while size > 1 and (
                    start % size or size > min(missing_runs.stop - start, target_size)
                ):
                    size //= 2
                yield combination_index, range(start, start + size)
                start += size

    def submit_batch(self, combination_index: int, run_indices: range) -> None:
        combination, request = self.grid.combinations[combination_index], self.grid.request
        # Episodes rarely take under 10 steps, which gives a lower bound on the remaining work.
        episodes = 1 if combination.settings["until"] else combination.settings["episodes"] or 1
        self.should_compile |= (
            self.count_remaining_runs_per_worker() * max(episodes * 10, RUN_OVERHEAD_UPDATES)
            > COMPILE_UPDATE_THRESHOLD
        )
        seeds = range(request.first_seed + run_indices.start, request.first_seed + run_indices.stop)
        uses_batch_trainer = self.should_compile and request.seed_count >= MIN_BATCH_TRAINER_SEEDS
        batch = Batch(
            combination.pickled_problem,
            combination.overrides,
            seeds,
            self.should_compile,
            request.recorded_metrics,
            uses_batch_trainer,
            IN_API_CALL.get(),
        )
        self.running[self.executor.submit(batch)] = combination_index, run_indices

    def count_remaining_runs_per_worker(self) -> float:
        return (self.total_count - self.completed_count) / self.executor.get_worker_count()

    def record_result(
        self, future: Future[BatchResult], combination_index: int, run_indices: range
    ) -> None:
        try:
            result = future.result()
        except BatchError as error:
            self.handle_failure(combination_index, run_indices, error)
            return
        self.journal.add_batch(combination_index, run_indices, result)
        self.completed_count += len(run_indices)
        self.seconds_per_run[combination_index] = result.seconds / len(run_indices) + 1e-9
        self.should_compile |= (
            self.count_remaining_runs_per_worker() * self.seconds_per_run[combination_index]
            > 2 * NUMBA_LOAD_SECONDS
        )

    def handle_failure(self, combination_index: int, run_indices: range, error: BatchError) -> None:
        """Bisect a failed batch and retry both halves, or record the failure of a single run."""
        if midpoint := len(run_indices) // 2:
            self.retries += [
                (combination_index, run_indices[midpoint:]),
                (combination_index, run_indices[:midpoint]),
            ]
            return
        self.journal.add_failure(combination_index, run_indices.start)
        self.completed_count, self.failed_count = self.completed_count + 1, self.failed_count + 1
        if self.failed_count <= MAX_LOGGED_FAILURES:
            combination, seed = (
                self.grid.combinations[combination_index],
                self.grid.request.first_seed + run_indices.start,
            )
            run_label = ", ".join(
                filter(None, [combination.maze, format_label(combination.varied), f"seed {seed}"])
            )
            logging.getLogger("qmaze").warning(
                f"A run failed ({run_label}): {str(error).rstrip('.')}."
            )
