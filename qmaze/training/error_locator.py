"""Find the line of user code that raised an exception or corrupted the table."""

import linecache
import math
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

import numpy as np

from qmaze.errors import InputError, suggest_match
from qmaze.jit.code_snapshot import CodeSnapshot
from qmaze.jit.structs import Struct

INVALID_TABLE_MESSAGE = "the table now holds NaN or infinity, or is no longer a table"


class UserCodeError(InputError):
    """An error in a user's algorithm or policy."""


def format_source_location(file: str, line: int | None) -> str:
    source = linecache.getline(file, line or 0).strip()
    return f"{file}, line {line}" + (f" ({source})" if source else "")


def describe_exception(error: BaseException) -> str:
    cause = f"{type(error).__name__}: {error}"
    if isinstance(error, AttributeError) and isinstance(error.obj, Struct) and error.name:
        attribute_names = [name for name in dir(error.obj) if not name.startswith("_")]
        if (hint := suggest_match(error.name.lower(), attribute_names)).endswith("?"):
            return f"{cause}. {hint}"
    return cause


class ErrorLocator:
    """Converts failures of the user code in `snapshot` to errors with a file name and line."""

    def __init__(self, snapshot: CodeSnapshot, choose_methods: list[Callable[..., int]]) -> None:
        self.snapshot, self.choose_code_objects = (
            snapshot,
            [method.__code__ for method in choose_methods],
        )
        self.code_objects = sorted(
            (function.__code__ for function in snapshot.user_functions),
            key=lambda code: (code.co_filename, code.co_firstlineno),
        )
        self.source_files = {code.co_filename for code in self.code_objects}

    def make_error(self, location: str, step: int | None, cause: str) -> UserCodeError:
        step_text = "" if not step else f", at step {step:,}"
        period = "" if cause.endswith((".", "?")) else "."
        return UserCodeError(f"{location}{step_text}: {cause}{period}")

    def get_user_frames(self, error: BaseException) -> list[traceback.FrameSummary]:
        frames = traceback.extract_tb(error.__traceback__)
        return [frame for frame in frames if frame.filename in self.source_files]

    def wrap_exception(self, error: BaseException, step: int | None) -> UserCodeError:
        if not (user_frames := self.get_user_frames(error)):
            return self.make_unlocated_error(error, step)
        location = format_source_location(user_frames[-1].filename, user_frames[-1].lineno)
        return self.make_error(location, step, describe_exception(error))

    def make_unlocated_error(self, error: BaseException | None, step: int | None) -> UserCodeError:
        """Attribute an error without a user frame to `choose`, the most likely cause."""
        cause = f"{type(error).__name__}: {error}" if error else INVALID_TABLE_MESSAGE
        if not self.code_objects:
            return UserCodeError(cause)
        code = next(
            (code for code in self.code_objects if code in self.choose_code_objects),
            self.code_objects[0],
        )
        return self.make_error(
            f"{code.co_filename}, line {code.co_firstlineno} ({code.co_name})", step, cause
        )

    @contextmanager
    def trace_lines(
        self, is_table_valid: Callable[[], bool], get_step_count: Callable[[], int]
    ) -> Iterator[None]:
        """Trace user code. If the table becomes invalid, report the first line with a NaN."""
        line_by_frame: dict[FrameType, int] = {}
        nan_locations: list[tuple[str, str]] = []

        def check_line(frame: FrameType, event: str, _: Any) -> Any:
            if frame.f_code.co_filename not in self.source_files:
                return None
            if frame in line_by_frame and event != "exception":
                location = format_source_location(frame.f_code.co_filename, line_by_frame[frame])
                for name, value in frame.f_locals.items():
                    if isinstance(value, float) and math.isnan(value):
                        nan_locations.append(
                            (location, f"{name} is NaN, which then corrupts the table")
                        )
                if not is_table_valid():
                    location, cause = (
                        nan_locations[0] if nan_locations else (location, INVALID_TABLE_MESSAGE)
                    )
                    raise self.make_error(location, get_step_count(), cause)
            if event == "line":
                line_by_frame[frame] = frame.f_lineno
            return check_line

        previous_tracer = sys.gettrace()
        sys.settrace(check_line)
        try:
            with np.errstate(all="ignore"):
                yield
        except InputError:
            raise
        except Exception as error:
            raise self.wrap_exception(error, get_step_count()) from error
        finally:
            sys.settrace(previous_tracer)
