"""The Typer command class that every qmaze command uses."""

import inspect
import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, get_args

from typer.core import TyperArgument, TyperCommand

from qmaze.config.schema import normalize_setting_name
from qmaze.config.synonyms import SETTING_SYNONYMS
from qmaze.errors import InputError, describe_failure

# The annotations of parameters that need no conversion or validation by Typer.
TEXT_TYPES = (bool, str, str | None, list[str], list[str] | None)


class QmazeCommand(TyperCommand):
    """Parses text options without Pydantic, and reports a failure as JSON under `--json`."""

    input_name: str | None = None
    as_json = False

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Fill `ctx.params`. Typer validates only calls with a value that is not a string or flag.

        Typer's validation imports Pydantic, which takes longer than a short training run.
        """
        self.as_json = "--json" in args and not ctx.resilient_parsing
        self.input_name = args[0] if args and not args[0].startswith("-") else None
        with self.report_failure_as_json():
            if ctx.resilient_parsing:
                return super().parse_args(ctx, args)
            self.validate_flags(args)
            values, extra_arguments, _ = self.make_parser(ctx).parse_args(args=list(args))
            values = {name: value for name, value in values.items() if value not in (None, ())}
            self.input_name = self.find_input_name(values)
            if extra_arguments or self.needs_validation(values):
                return super().parse_args(ctx, args)
        ctx.params.update({item.name: values.get(item.name, item.default) for item in self.params})
        return []

    def invoke(self, ctx: Any) -> Any:
        with self.report_failure_as_json():
            return super().invoke(ctx)

    def validate_flags(self, arguments: list[str]) -> None:
        """Reject a repeated --config, of which Typer would keep the last, and setting synonyms."""
        flags = [argument.partition("=")[0] for argument in arguments if argument.startswith("-")]
        if flags.count("-c") + flags.count("--config") > 1:
            raise InputError("Pass only one config. Flags can override individual settings.")
        known_flags = {flag for item in self.params for flag in item.opts}
        for flag in flags:
            name = SETTING_SYNONYMS.get(normalize_setting_name(flag))
            suggestion = f"--{name}".replace("_", "-")
            if flag.startswith("--") and flag not in known_flags and suggestion in known_flags:
                hint = ", or for a network --learning-rate" if name == "alpha" else ""
                raise InputError(
                    f"There is no option {flag}. The equivalent option is {suggestion}{hint}."
                )

    def needs_validation(self, values: dict[str, Any]) -> bool:
        """Return True if `values` lacks a required parameter, or has a number or `--help`."""
        assert self.callback
        parameters = inspect.signature(self.callback).parameters
        return any(item.required and item.name not in values for item in self.params) or any(
            name not in parameters or get_args(parameters[name].annotation)[0] not in TEXT_TYPES
            for name in values
        )

    def find_input_name(self, values: dict[str, Any]) -> str | None:
        """Return the first positional argument, or else the run to resume."""
        names = [item.name for item in self.params if isinstance(item, TyperArgument)]
        value = next((values[name] for name in (*names, "resume") if name in values), None)
        return value if isinstance(value, str | None) else str(value[0])

    @contextmanager
    def report_failure_as_json(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if failure := describe_failure(error):
                self.print_failure(failure.message)
            elif hasattr(error, "format_message"):  # a usage error from Typer
                self.print_failure(error.format_message())
            raise

    def print_failure(self, message: str) -> None:
        if self.as_json:
            with suppress(OSError):
                print(json.dumps({"input": self.input_name, "status": "error", "error": message}))
