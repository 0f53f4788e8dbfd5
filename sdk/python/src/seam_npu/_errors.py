import re
from typing import Any

# A flag, or a quoted command, whose flags stay as they are.
_FLAG = re.compile(r"`[^`]*`|(?<![\w/\\.=-])--([a-z][a-z0-9-]*)")


class SeamError(Exception):
    """A failure in Seam. Its message gives the cause and the remedy.

    code is one of "failed", "argument", "file", "artifact", "engine", "too_long", "busy", "closed",
    "internal", "forked" and "gate".
    """

    def __init__(self, message: str, code: str = "argument") -> None:
        super().__init__(message)
        self.code = code


class GateError(SeamError):
    """A gate or a quality floor was not met. report is the command's result, if it has one."""

    def __init__(self, message: str, report: dict[str, Any] | None = None) -> None:
        super().__init__(message, "gate")
        self.report = report


class SeamWarning(UserWarning):
    """Results may be wrong."""


def in_python(text: str) -> str:
    """Writes the flags in one of Seam's messages as keywords: --min-sqnr as `min_sqnr`."""
    return _FLAG.sub(lambda m: f"`{m[1].replace('-', '_')}`" if m[1] else m[0], text)
