"""Grade many tables. `qmaze check` and `qmaze.check` share this module."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from qmaze.errors import ConvergenceError, InputError, MissingOptionError, require_choice
from qmaze.evaluation.grading import Grade, grade_run
from qmaze.qtables.loader import MissingStateError, QTableLoader
from qmaze.qtables.normalization import parse_action_order
from qmaze.tasks.diagnostics import collect_task_warnings
from qmaze.tasks.loader import is_directory
from qmaze.utils.option_names import format_option

REQUIREMENTS = ("path", "policy", "values")
# Some of these formats cannot be read, but their submissions still get a row in the gradebook.
TABLE_SUFFIXES = {".npy", ".npz", ".csv", ".tsv", ".txt", ".json", ".dat"} | {
    *(".pkl", ".pickle", ".pt", ".pth", ".xlsx", ".xls", ".ods", ".mat", ".rds")
}


class Gradebook:
    """Grades tables. An invalid problem raises; an invalid table sets its `Grade.error`.

    Args:
        make_loader: Returns the table loader for a problem, or for None.
        maze: A problem, a directory with a maze for each table, or None for the saved problems.
        require: One of `REQUIREMENTS`.
        tolerance: The largest |Q - Q*| that passes, if `require` is "values".
    """

    def __init__(
        self,
        make_loader: Callable[[Any], QTableLoader],
        maze: Any,
        require: str,
        tolerance: float | None,
    ) -> None:
        require_choice(format_option("require"), require, REQUIREMENTS)
        self.make_loader, self.requirement, self.tolerance = make_loader, require, tolerance
        self.notes: list[str] = []
        self.first_file_by_digest: dict[bytes, str] = {}
        self.maze_directory = Path(maze) if is_directory(maze) else None
        self.mazes_by_name = index_maze_directory(Path(maze)) if self.maze_directory else {}
        self.shared_loader = None if self.maze_directory else self.create_loader(maze)

    def create_loader(self, maze: Any) -> QTableLoader:
        table_loader = self.make_loader(maze)
        if problem := table_loader.problem:
            table_loader.ignore_saved_settings = True  # grade every table on the instructor's task
            task = table_loader.get_task(problem, {})
            task.require_model()
            task_notes = [*(problem.maze.notes if problem.maze and maze is not problem else ())]
            task_notes += collect_task_warnings(task, table_loader.overrides)
            prefix = f"{problem.name}: " if self.maze_directory else ""
            self.notes += [prefix + note for note in task_notes]
            get_action_order(table_loader, task.mdp.action_names)
        return table_loader

    def find_mazes(self, table_path: Path) -> list[Path]:
        names = table_path.stem, table_path.absolute().parent.name
        return sorted({maze for name in names for maze in self.mazes_by_name.get(name, ())})

    def grade_tables(self, tables: Iterable[Any]) -> list[Grade]:
        """Return a grade for each table. An unreadable table does not stop the others."""
        grades, missing_option = [], None
        for table in tables:
            name = str(table) if isinstance(table, str | Path) else "table"
            mazes = self.find_mazes(Path(name))
            if not self.shared_loader and len(mazes) != 1:
                grades.append(Grade(name, error=self.describe_maze_mismatch(name, mazes)))
                continue
            table_loader = self.shared_loader or self.create_loader(str(mazes[0]))
            try:
                grades.append(self.grade_table(table_loader, table, name))
            except MissingStateError as error:
                location = f"at {error.state_label}: no values"
                grades.append(Grade(name, optimal=False, first_wrong_turn=location))
            except (InputError, ConvergenceError, OSError) as error:
                grades.append(Grade(name, error=str(error)))
                if isinstance(error, MissingOptionError):
                    missing_option = error
        if missing_option and all(grade.error for grade in grades):
            raise missing_option
        return grades

    def describe_maze_mismatch(self, name: str, mazes: list[Path]) -> str:
        if mazes:
            return f"{name} matches several mazes: {', '.join(map(str, mazes))}. Keep one."
        return f"{name}: no maze in {self.maze_directory} has its file stem or directory name."

    def grade_table(self, table_loader: QTableLoader, table: Any, name: str) -> Grade:
        run, missing_mask = table_loader.load_with_missing_states(table)
        if not run.task.has_model:
            raise MissingOptionError(
                f"{name} was trained on {run.problem.name}, which has no exact solution to grade "
                f"against. qmaze path gives its mean return, and {format_option('maze')} names "
                f"another problem."
            )
        mdp = run.task.mdp
        order = get_action_order(table_loader, mdp.action_names)
        grade = grade_run(run, name, self.requirement, self.tolerance, order, missing_mask)
        if not table_loader.problem:
            self.notes += [f"{name}: {warning}" for warning in collect_task_warnings(run.task)]
        # Hash as float32, so that a copy exported as text matches. Adding 0 turns -0 into 0.
        values = run.q[mdp.reachable_mask].clip(-1e38, 1e38).astype("f4") + 0
        digest = hashlib.sha256(values.tobytes()).digest()
        same_as = self.first_file_by_digest.get(digest)
        self.first_file_by_digest.setdefault(digest, name)
        return grade._replace(same_as=same_as)


def get_action_order(table_loader: QTableLoader, action_names: tuple[str, ...]) -> list[int]:
    if table_loader.action_order:
        return parse_action_order(table_loader.action_order, action_names)
    return list(range(len(action_names)))


def iter_visible_files(directory: Path) -> Iterator[Path]:
    for path in sorted(directory.rglob("*")):
        parts = path.relative_to(directory).parts
        if path.is_file() and not any(part.startswith((".", "__")) for part in parts):
            yield path


def index_maze_directory(directory: Path) -> dict[str, list[Path]]:
    """Return the files in `directory`, under their stems and the names of their subdirectories."""
    mazes_by_name = defaultdict(list)
    for path in iter_visible_files(directory):
        mazes_by_name[path.stem].append(path)
        if path.parent != directory:
            mazes_by_name[path.parent.name].append(path)
    return mazes_by_name


def find_table_files(
    names: Iterable[str], excluded: Iterable[str | None]
) -> tuple[list[str], list[str]]:
    """Return the tables in these files and directories, and the directories' other files.

    `excluded` names the command's other inputs, such as the maze, which are not tables.
    """
    excluded_paths = [Path(name).resolve() for name in excluded if name]
    tables, skipped_files = [], []
    for name in names:
        if not Path(name).is_dir():
            tables.append(name)
            continue
        previous_count = len(tables)
        # A directory of mazes that contains the submissions does not exclude them.
        input_paths = [path for path in excluded_paths if path not in Path(name).resolve().parents]
        for path in iter_visible_files(Path(name)):
            is_sidecar = path.name.endswith((".path.csv", ".episodes.csv"))
            if is_sidecar or any(map(path.resolve().is_relative_to, input_paths)):
                continue
            if path.suffix.lower() in TABLE_SUFFIXES:
                tables.append(str(path))
            else:
                skipped_files.append(str(path))
        if len(tables) == previous_count:
            raise InputError(f"{name} holds no tables: no .npy, .npz, .csv or .json file.")
    return tables, skipped_files
