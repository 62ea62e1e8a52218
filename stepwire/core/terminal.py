"""Keeps control characters off the terminal, which would obey them.

Names and messages come from files, services and runs that anyone may have written.
"""

import re
import sys
from collections.abc import Iterable
from typing import Any, TextIO

# C0 and C1 controls except tab and newline, direction overrides, and undecodable bytes
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text, with each control character spelt out as Python would."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


class _Escaping:
    """A text stream that writes only what is printable."""

    def __init__(self, stream: TextIO) -> None:
        self.unescaped = stream

    def write(self, text: str) -> int:
        self.unescaped.write(printable(text))
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))

    def isatty(self) -> bool:
        """Libraries then write no colour codes of their own."""
        return False

    def __getattr__(self, name: str) -> Any:
        return getattr(self.unescaped, name)


def escape_output() -> None:
    """From now on, make whatever this process prints or logs printable."""
    sys.stdout = sys.stdout and _Escaping(unescaped(sys.stdout))
    sys.stderr = sys.stderr and _Escaping(unescaped(sys.stderr))


def unescaped(stream: TextIO) -> TextIO:
    """The stream itself, for a display that draws with control codes of its own."""
    return stream.unescaped if isinstance(stream, _Escaping) else stream
