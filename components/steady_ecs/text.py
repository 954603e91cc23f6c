"""Small helpers for messages."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Control characters, and the Unicode marks that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
# Text that is obeyed instead of shown. Each match is the part before the backslash that disarms it.
_COMMAND = re.compile(
    r"""
      <\{(?=%)                        # Pulumi's colour markup. The engine panics on a colour it does not know.
    | ^\s*:(?=:)                      # GitHub Actions, at the start of a line.
    | \#(?=\#(?:vso|teamcity)?\[)     # GitHub Actions, Azure Pipelines and TeamCity, anywhere in a line.
    """,
    re.VERBOSE | re.IGNORECASE,
)

HIDDEN = "[secret]"
_secret_tests: ContextVar[tuple[Callable[[object], bool], ...]] = ContextVar("secret_tests", default=())


def harmless(text: str) -> str:
    """Lines that a terminal, Pulumi and a CI runner only show. Everything that we print or raise passes here."""
    return "\n".join(_COMMAND.sub(r"\g<0>\\", printable(line)) for line in text.split("\n"))


def harmless_json(document: str) -> str:
    """The same for the text of a JSON document, whose values stay as they are."""
    # A command can only be inside a string, where any character may be written as its code.
    lines = document.split("\n")
    return "\n".join(_COMMAND.sub(lambda m: f"{m[0][:-1]}\\u{ord(m[0][-1]):04x}", line) for line in lines)


def printable(text: str) -> str:
    """One line of someone else's text, unable to move the cursor or start a line of its own."""
    return _UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def shown(value: object, limit: int = 160) -> str:
    """A user's value as a message quotes it."""
    if any(is_secret(value) for is_secret in _secret_tests.get()):
        return HIDDEN
    text = repr(value)
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


@contextmanager
def hiding(is_secret: Callable[[object], bool]) -> Iterator[None]:
    """Inside it, `shown` does not quote these values."""
    token = _secret_tests.set((*_secret_tests.get(), is_secret))
    try:
        yield
    finally:
        _secret_tests.reset(token)


def nearest(name: str, known: Iterable[str]) -> list[str]:
    """The known names most like `name`, best first."""
    return difflib.get_close_matches(name[:256], sorted(known), n=3, cutoff=0.5)


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest names, or else lists some known ones."""
    names = sorted(known)
    if close := nearest(name, names):
        return f"Did you mean {' or '.join(map(repr, close))}?"
    if not names:
        return "There are none."
    more = f" and {len(names) - 12} more" if len(names) > 12 else ""
    return f"Choose from {', '.join(map(repr, names[:12]))}{more}."


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def clipped(line: str, limit: int) -> str:
    """Cut the middle out of a long line. An error tends to open with what failed and end with why."""
    keep = (limit - 5) // 2
    return line if len(line) <= limit else f"{line[:keep]} ... {line[-keep:]}"


def duration(seconds: float) -> str:
    """Such as "45s", "3m20s" or "2h05m"."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
