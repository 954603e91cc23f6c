"""All that the command prints. Results go to stdout; progress and errors go to stderr."""

from __future__ import annotations

import dataclasses
import json
import os
import sys
import threading
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, TextIO

from steady_ecs.cli.exits import Exit, error_json
from steady_ecs.text import harmless, harmless_json, printable

if TYPE_CHECKING:
    from rich.status import Status


class Output:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self._spinner: Status | None = None
        self._lock = threading.Lock()

    def progress(self, line: str) -> None:
        """On a terminal, the latest line has a spinner under it."""
        with self._lock:
            if not is_interactive(sys.stderr):
                _print(printable(line), sys.stderr)
                return
            from rich.console import Console
            from rich.text import Text

            if self._spinner is None:
                self._spinner = Console(file=sys.stderr).status("")
                self._spinner.start()
            self._spinner.console.print(Text(printable(line), style="dim"), soft_wrap=True)
            self._spinner.update(Text(printable(line), no_wrap=True, overflow="ellipsis"))

    def stop_progress(self) -> None:
        with self._lock:
            if self._spinner:
                self._spinner.stop()
            self._spinner = None

    def write(self, text: str) -> None:
        """Text that is part of the result. With --json it goes to stderr, so that stdout stays one document."""
        self.stop_progress()
        _print(text, sys.stderr if self.as_json else sys.stdout)

    def result(self, text: str, data: Mapping[str, Any]) -> None:
        """`data` may hold dataclasses, sets and times."""
        self.stop_progress()
        if self.as_json:
            emit(harmless_json(json.dumps(data, indent=2, default=_json_form)), sys.stdout)
        elif text:
            _print(text, sys.stdout)

    def error(self, code: Exit, message: str) -> None:
        self.stop_progress()
        _print(f"error: {message}", sys.stderr)
        self.result("", {**error_json(code, message), "exit_code": code})


def table(rows: Iterable[Sequence[str]]) -> list[str]:
    """Indented lines with aligned columns. Nothing is cut or wrapped."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [("  " + "  ".join(map(str.ljust, row, widths))).rstrip() for row in cells]


def is_interactive(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("CI") and os.environ.get("TERM") != "dumb"


def _print(text: str, stream: TextIO) -> None:
    emit(harmless(text), stream)


def emit(text: str, stream: TextIO) -> bool:
    """Prints text that is already harmless. Returns False if the stream's reader has gone."""
    encoding = stream.encoding or "utf-8"
    try:
        print(text.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
    except BrokenPipeError:  # A reader that has gone must not end a rollout, or change its exit code.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        return False
    return True


def _json_form(value: object) -> Any:
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, set | frozenset):
        return sorted(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")
