"""Quote the arguments of shell commands that qmaze suggests."""

import re
import sys
lazy import shlex


def quote_shell_argument(argument: str) -> str:
    """Quote `argument` for a shell. Only double quotes work in sh, cmd.exe and PowerShell."""
    if re.fullmatch(r"[\w+:./-]+", argument):
        return argument
    if sys.platform != "win32" and re.search(r'[$`"!\\]', argument):
        return shlex.quote(argument)  # sh expands these even inside double quotes
    return f'"{argument}"'
