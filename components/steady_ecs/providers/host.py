"""Living in Pulumi's dynamic provider host: its threads, its output and its way with values."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from pulumi.dynamic import CheckFailure, CheckResult, ConfigureRequest, ResourceProvider
from pulumi.output import contains_unknowns

from steady_ecs.errors import InputError, RefusedError, SteadyEcsError

FORMAT_VERSION = 1
"""Of the inputs and outputs in Pulumi state."""

_THREADS = 1024
_printing = threading.Lock()


class Provider(ResourceProvider):
    """Stateless, so that it is pickled by name alone."""

    serialize_as_secret_always = False

    def configure(self, req: ConfigureRequest) -> None:
        if not widen_thread_pool():
            say(
                "warning: steady-ecs could not widen the provider host's thread pool: only four rollouts run at once."
            )

    def check(self, _olds: dict[str, Any], news: dict[str, Any]) -> CheckResult:
        """A CheckFailure is the one error that Pulumi shows without a traceback."""
        try:
            if _olds.get("version", FORMAT_VERSION) > FORMAT_VERSION:
                raise RefusedError("This stack was last updated by a newer steady-ecs. Upgrade this one.")
            return CheckResult(news | self.derive(plain(_olds), plain(news)), [])
        except SteadyEcsError as error:
            where = news.get("path") if isinstance(error, InputError) and not error.path else None
            return CheckResult(news, [CheckFailure("", f"{where}: {error}" if where else str(error))])

    def derive(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        """Inputs to add. Unlike outputs, they are known in preview, and are saved even when nothing differs."""
        return {}


def widen_thread_pool() -> bool:
    """The host has four threads, so four waiting rollouts would freeze the stack.

    A worker holds a weak reference to its executor, and there is no public way to reach or resize either.
    """
    for argument in getattr(threading.current_thread(), "_args", ()):
        executor = argument() if isinstance(argument, weakref.ref) else None
        if isinstance(executor, ThreadPoolExecutor) and isinstance(
            getattr(executor, "_max_workers", None), int
        ):
            executor._max_workers = max(executor._max_workers, _THREADS)
            return True
    return False


def say(text: str) -> None:
    """The engine shows what a provider prints, while it waits."""
    with _printing:
        sys.stdout.buffer.write(f"{text}\n".encode(errors="backslashreplace"))
        sys.stdout.flush()


class Failed(Exception):
    """The host prints a traceback for any exception. This keeps it short, and ends it with the diagnosis."""

    __module__ = "steady_ecs"


@contextmanager
def briefly() -> Iterator[None]:
    try:
        yield
    except SteadyEcsError as error:
        raise Failed(f"\n\n{error}") from None


def is_known(*values: Any) -> bool:
    return not contains_unknowns(list(values))


def plain(value: Any) -> Any:
    """Whole numbers arrive as floats."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def differ(olds: Mapping[str, Any], news: Mapping[str, Any], *keys: str) -> bool:
    """An unknown differs from everything."""
    return any(olds.get(key) != news.get(key) for key in keys)


def only(props: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: props[key] for key in ("version", *keys) if key in props}
