"""Regenerate the figure of docs/vin.md: python docs/make_vin_figure.py"""

from pathlib import Path

import qmaze
from qmaze.plotting.export import save_figure
from qmaze.plotting.figures import plot_runs
from qmaze.plotting.options import RUN_PLOT_KINDS, parse_plot_options
from qmaze.qtables.loader import QTableLoader

OUTPUT_PATH = Path(__file__).resolve().parent / "images" / "vin.png"
SIDE = 15


def main() -> None:
    maze_a, maze_b = (qmaze.load_problem(qmaze.generate(SIDE, SIDE, seed=seed)) for seed in (1, 2))
    dqn = qmaze.train(maze_a, algorithm="dqn", seed=1)
    model = qmaze.train("random:11x11", seed=1)
    runs = {
        "DQN on maze A, its training maze": dqn,
        "The same DQN on maze B, unseen": QTableLoader(maze_b).load(dqn),
        "VIN on maze A, unseen": qmaze.plan(model, maze_a),
        "The same VIN on maze B, unseen": qmaze.plan(model, maze_b),
    }
    title = "Generalisation to unseen mazes"
    options = parse_plot_options(RUN_PLOT_KINDS, "policy", title=title, labels=list(runs))
    save_figure(plot_runs(runs, options), OUTPUT_PATH)


if __name__ == "__main__":
    main()
