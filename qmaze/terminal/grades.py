"""The output of `qmaze check`: a table of grades, with notes on failures."""

from rich.text import Text

from qmaze.evaluation.grading import Grade
from qmaze.terminal.console import SafeConsole
from qmaze.utils.formatting import escape_control_characters, format_number
from qmaze.utils.shell import quote_shell_argument


def print_grades(console: SafeConsole, grades: list[Grade], require: str) -> None:
    columns = {
        "File": [escape_control_characters(grade.file) for grade in grades],
        "Result": list(map(_format_result, grades)),
        "Path": list(map(_format_path, grades)),
        "Optimal actions": list(map(_format_optimal_action_percent, grades)),
        "Max |Q-Q*|": [
            "" if item.max_error is None else format_number(item.max_error, 3) for item in grades
        ],
    }
    if not any(columns["Max |Q-Q*|"]):
        del columns["Max |Q-Q*|"]
    # Put long file names last, where wrapping does not split the numbers.
    if max(map(len, columns["File"])) + 54 > console.width and console.is_width_known:
        columns["File"] = columns.pop("File")
    text_columns = [
        index for index, title in enumerate(columns) if title in ("File", "Result", "Path")
    ]
    console.print_table(list(columns), list(columns.values()), left_aligned=text_columns)
    console.print_message()
    for grade in grades:
        if grade.error:
            message = grade.error if grade.file in grade.error else f"{grade.file}: {grade.error}"
            # The terminal wraps this line itself, because it may contain a command to copy.
            console.print(Text(escape_control_characters(message)), soft_wrap=True)
        elif notes := _build_grade_notes(grade):
            console.print_message(f"{grade.file}: {'; '.join(notes)}")
    summary = f"{sum(grade.passed for grade in grades)} of {len(grades)} pass (--require {require})"
    if unreadable_count := sum(bool(grade.error) for grade in grades):
        summary += f"; {unreadable_count} could not be read"
    console.print_message(f"{summary}.", "bold")


def _format_result(grade: Grade) -> str:
    if grade.error:
        return "unreadable"
    return "pass" if grade.passed else "FAIL"


def _format_path(grade: Grade) -> str:
    if grade.error:
        return ""
    if grade.optimal:
        return "optimal"
    return "none" if grade.moves is None else f"{grade.moves} moves"


def _format_optimal_action_percent(grade: Grade) -> str:
    fraction = grade.optimal_action_share
    # Round down, so that 100% means every state.
    return "" if fraction is None else f"{int(100 * fraction + 1e-9)}%"


def _build_grade_notes(grade: Grade) -> list[str]:
    notes = []
    if grade.first_wrong_turn:
        notes.append(f"first suboptimal action {grade.first_wrong_turn}")
    if grade.better_action_order:
        order = ",".join(map(quote_shell_argument, grade.better_action_order.split(",")))
        notes.append(f"its path is optimal with --action-order {order}")
    if not grade.passed and grade.gamma is not None:
        notes.append(f"graded with gamma {grade.gamma:.12g}")
    if grade.passing_gamma:
        notes.append(f"with gamma {grade.passing_gamma:g} and the same rewards it would pass")
    if grade.made_by_qmaze:
        notes.append("made by qmaze")
    if grade.same_as:
        notes.append(f"the same table as {grade.same_as}")
    return notes
