"""Train many short runs with the throughput of one long run.

A single agent stalls on memory loads, and setting up a run in Python takes as long as thousands of
steps. So compiled code interleaves the steps of four runs, each in its own slot (a lane), and also
starts, stops and evaluates them. Each run's row in results.csv equals that of an unbatched run.
"""
