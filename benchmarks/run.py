"""Run every benchmark, and print the full table with its targets.

Arguments are Moving AI maps, in the format of scaling.py. Requires Linux and an idle machine.
"""

import subprocess
import sys
from pathlib import Path

BENCHMARK_DIRECTORY = Path(__file__).parent
BENCHMARKS = {
    "whole_process": "Whole processes against JAX, on one core",
    "throughput": "Training throughput, on one core",
    "commands": "Commands",
    "cold_start": "Empty and warm compile cache, on two cores",
    "scaling": "Large mazes",
    "solvers": "The exact solver, on one core",
    "stochastic": "Stochastic environments",
    "gymnasium_overhead": "Gymnasium environments with no transition table",
    "parsing": "Parsing maze files",
    "dqn": "DQN throughput, on one core",
    "dqn --success-rates": "DQN success rates",
    "approximation --parts thresholds updates --seeds 2": "Function approximation, on one core",
    "generalization": "A value iteration network on unseen mazes, on one core",
    "sweep": "Sweeps",
    "plotting": "Plotting",
}

if __name__ == "__main__":
    for command_line, title in BENCHMARKS.items():
        # Use separate processes, so that no benchmark inherits threads or CPU affinity.
        name, *options = command_line.split()
        command = [
            sys.executable,
            BENCHMARK_DIRECTORY / f"{name}.py",
            *(sys.argv[1:] if name == "scaling" else options),
        ]
        print(f"\n## {title}\n", flush=True)
        subprocess.run(command, check=True)
