"""The base of our dynamic providers, and how they print, fail and get threads in Pulumi's provider process."""

from __future__ import annotations

import sys
import threading
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

from pulumi import contains_unknowns
from pulumi.dynamic import (
    CheckFailure,
    CheckResult,
    ConfigureRequest,
    CreateResult,
    DiffResult,
    ResourceProvider,
    UpdateResult,
)

from steady_ecs.errors import InputError, SteadyEcsError
from steady_ecs.model.records import check_version
from steady_ecs.pulumi_sdk import log_to_engine, omit_provider_traceback, widen_provider_threads
from steady_ecs.text import harmless

FORMAT_VERSION = 1
"""The version of our resources' inputs and outputs in Pulumi state."""

# The provider process has four threads, so four waiting rollouts would freeze the stack.
_THREADS = 1024
_printing = threading.Lock()


class Provider(ResourceProvider):
    """Stateless, so that it is pickled by name alone."""

    serialize_as_secret_always = False
    state_id: ClassVar[str]
    """The id in Pulumi state of every resource of this kind."""
    tracked: ClassVar[tuple[str, ...]] = ()
    """The inputs that are saved as outputs too. A change to one of them updates the resource."""
    not_stored: ClassVar[tuple[str, ...]] = ()
    """The inputs that only `check` sees. They hold secrets, or differ between a saved plan and its update."""

    def configure(self, req: ConfigureRequest) -> None:
        omit_provider_traceback(Failed)
        if not widen_provider_threads(_THREADS):
            warn(
                "",
                "steady-ecs could not widen the provider host's thread pool: only four rollouts run at once.",
            )

    def check(self, _olds: dict[str, Any], news: dict[str, Any]) -> CheckResult:
        """Adds the derived inputs. Our own errors become check failures, which Pulumi shows with the resource."""
        stored = {key: value for key, value in news.items() if key not in self.not_stored}
        with without_traceback():
            try:
                check_version(_olds, FORMAT_VERSION, "This stack was last updated")
                return CheckResult(stored | self.derive(plain(_olds), plain(news)), [])
            except SteadyEcsError as error:
                where = news.get("path") if isinstance(error, InputError) and not error.path else None
                reason = f"{where}: {error}" if where else str(error)
                return CheckResult(
                    stored, [CheckFailure("", harmless(reason + self.after_refusal(plain(news))))]
                )

    def derive(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        """Inputs to add. Unlike outputs, they are known in preview, and are saved even when nothing differs."""
        return {}

    def after_refusal(self, news: dict[str, Any]) -> str:
        """Called when `check` fails. Returns what to add to the error."""
        return ""

    def diff(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> DiffResult:
        return DiffResult(changes=differ(_olds, _news, *self.tracked))

    def create(self, props: dict[str, Any]) -> CreateResult:
        with without_traceback():
            return CreateResult(self.state_id, self.apply({}, plain(props)))

    def update(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> UpdateResult:
        with without_traceback():
            return UpdateResult(self.apply(plain(_olds), plain(_news)))

    def apply(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        """Does the work of `create` and `update`, and returns the outputs. For `create`, `olds` is empty."""
        return only(news, *self.tracked)


def say(urn: str, text: str) -> None:
    """Pulumi shows the text on that resource, or on the stack if `urn` is empty, and again when the run has ended."""
    _log(urn, text)


def warn(urn: str, text: str) -> None:
    _log(urn, text, is_warning=True)


def show_progress(urn: str, text: str) -> None:
    """A terminal shows the text until the next line comes. A CI log gets every line."""
    _log(urn, text, is_passing=True)


def _log(urn: str, text: str, *, is_warning: bool = False, is_passing: bool = False) -> None:
    text = harmless(text).encode(errors="backslashreplace").decode()
    if not log_to_engine(text, urn, is_warning=is_warning, is_passing=is_passing):
        line = f"warning: {text}\n" if is_warning else f"{text}\n"
        with _printing:
            sys.stdout.buffer.write(line.encode())
            sys.stdout.flush()


class Failed(Exception):
    """Fails a step with a complete report. Pulumi shows the report, and no traceback."""

    __module__ = "steady_ecs"

    def __init__(self, report: str) -> None:
        # Pulumi puts words of its own before the report, so the report starts on a new line.
        super().__init__("\n\n" + harmless(report.lstrip("\n")))


@contextmanager
def without_traceback() -> Iterator[None]:
    """Fail the step with just the message of an error that we raised on purpose. A bug keeps its traceback."""
    try:
        yield
    except SteadyEcsError as error:
        raise Failed(str(error)) from None
    except Exception:
        frames = traceback.format_exc()
        if harmless(frames) == frames:
            raise
        raise RuntimeError(harmless(frames)) from None  # The bug's message quotes someone else's text.


def is_known(*values: Any) -> bool:
    return not contains_unknowns(list(values))


def plain(value: Any) -> Any:
    """Turn whole numbers back into integers: Pulumi sends every number as a float."""
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [plain(item) for item in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def differ(olds: Mapping[str, Any], news: Mapping[str, Any], *keys: str) -> bool:
    """Whether any of the keys has changed. An unknown differs from everything."""
    return any(olds.get(key) != news.get(key) for key in keys)


def only(props: Mapping[str, Any], *keys: str) -> dict[str, Any]:
    return {key: props[key] for key in ("version", *keys) if key in props}
