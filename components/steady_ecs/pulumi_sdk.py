"""Every use of the Pulumi SDK's private API. `tests/test_pulumi_sdk.py` fails when a new SDK changes one.

Each private name is looked up where it is used, so that one that goes breaks only the feature that needs it.
"""

from __future__ import annotations

import asyncio
import functools
import gc
import sys
import threading
import traceback
import weakref
from collections.abc import Awaitable, Coroutine, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import grpc
import pulumi
from pulumi import Input, Output
from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc

T = TypeVar("T")

_SECONDS_OF_DEBUG_LINES = 0.05
# About as many turns of the event loop as a resource needs to get from its inputs to its request.
_TURNS_OF_THE_LOOP = 50
_SECONDS_FOR_INPUTS = 0.3
_SECONDS_TO_LOG = 10


@dataclass
class Resolved:
    """All that an Output holds once the engine has answered."""

    value: Any
    is_known: bool = True
    is_secret: bool = False
    resources: set[pulumi.Resource] = field(default_factory=set)
    """The resources that it depends on."""


async def resolve(output: Output[Any]) -> Resolved:
    """Unlike `Output.apply`, this also answers for a value that a preview does not know."""
    return Resolved(
        await output.future(with_unknowns=True),
        await output.is_known(),
        await output.is_secret(),
        await output.resources(),
    )


def output_of(resolving: Coroutine[Any, Any, Resolved]) -> Output[Any]:
    """The reverse of `resolve`."""
    task = asyncio.ensure_future(resolving)
    return Output(*(_Attribute(task, name) for name in ("resources", "value", "is_known", "is_secret")))


@dataclass(eq=False)
class _Attribute:
    """Awaits one attribute of a task's result. A coroutine would warn when a failure leaves it unawaited."""

    task: asyncio.Future[Resolved]
    name: str

    def __await__(self) -> Generator[Any, None, Any]:
        return getattr((yield from self.task), self.name)


@contextmanager
def outputs_awaited_together() -> Iterator[None]:
    """Has the SDK wait for all the Outputs of the block as if they were one. Any failure still ends the program.

    Whenever an Output resolves, the SDK goes through all that are pending. A service has some 300, most of them
    its resources' properties, so with many services that took a third of a preview.
    """
    pending: Any = getattr(pulumi.runtime.settings.SETTINGS, "outputs", set())
    earlier = set(pending)
    yield
    made = set(pending) - earlier
    for future in made:
        pending.remove(future)
    if made:
        add = pending.add if isinstance(pending, set) else pending.append  # Older SDKs keep a deque.
        add(asyncio.gather(*made))


@contextmanager
def quick_in_preview() -> Iterator[None]:
    """Declare a component's children inside it. It removes waits that make up a third of a large preview.

    An update is left as it is, so that a mistake further down in the program stops it before anything has changed.
    """
    settings: Any = pulumi.runtime.settings.SETTINGS
    engine = settings.engine
    if engine is None or is_mocked() or not pulumi.runtime.is_dry_run() or isinstance(engine, _PreviewEngine):
        yield
        return
    # The setting is a context variable, so only the tasks that are started inside see the stand-in.
    settings.engine = stand_in = _stand_in_for(engine)
    with _without_collecting_garbage(), _remembering_source_positions():
        try:
            yield
        finally:
            settings.engine = engine
        stand_in.send_what_is_declared()


@contextmanager
def _without_collecting_garbage() -> Iterator[None]:
    """A component's objects live until the preview's process ends, so the garbage collector need not scan them."""
    if _is_inline() or not gc.isenabled():
        yield
        return
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


@contextmanager
def _remembering_source_positions() -> Iterator[None]:
    """The SDK turns every frame of the stack into a URI for each resource. A component's children share most frames."""
    module, name = vars(pulumi.runtime.resource), "_get_source_position_for_frame"
    if _is_inline() or (position_of := module.get(name)) is None:
        yield
        return

    def remembered(frame: traceback.FrameSummary) -> Any:
        if (key := (frame.filename, frame.lineno)) not in _source_positions:
            _source_positions[key] = position_of(frame)
        return _source_positions[key]

    module[name] = remembered
    try:
        yield
    finally:
        module[name] = position_of


_source_positions: dict[tuple[str, int | None], Any] = {}


def start_provider_process(inputs: Iterable[Input[Any]]) -> None:
    """Call it inside `quick_in_preview`, after declaring a dynamic resource with these inputs.

    For a preview's first component it sends that resource at once. Pulumi then starts the process of the dynamic
    providers while the program is still importing pulumi-aws, and each takes half a second.
    """
    engine: Any = pulumi.runtime.settings.SETTINGS.engine
    if isinstance(engine, _PreviewEngine) and not engine.declared and not _is_inline():
        known = asyncio.ensure_future(resolve(Output.all(*inputs)))
        wait_for(asyncio.wait([known], timeout=_SECONDS_FOR_INPUTS))
        wait_for(take_turns())


def _is_inline() -> bool:
    """Whether this is an inline program of the Automation API.

    Such programs take turns to declare, so running one program's callbacks early would hold up the others.
    """
    return threading.current_thread() is not threading.main_thread()


async def take_turns() -> None:
    for _ in range(_TURNS_OF_THE_LOOP):
        await asyncio.sleep(0)


class _PreviewEngine:
    """Stands in for the SDK's client of the engine, and passes everything on."""

    def __init__(self, engine: Any) -> None:
        self._engine = engine
        self._debug_lines: list[str] = []
        self._thread = threading.current_thread()
        self.declared, self._send_at = 0, 1.0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._engine, name)

    def Log(self, request: Any) -> None:
        """The SDK writes four debug lines for each resource, and blocks on each. They are sent in batches instead."""
        is_plain_debug = request.severity == engine_pb2.DEBUG and not request.urn
        if not is_plain_debug or threading.current_thread() is not self._thread:
            self._engine.Log(request)
            return
        if not self._debug_lines:
            output_of(self._send_debug_lines())  # The program does not end while an Output is pending.
        self._debug_lines.append(request.message)

    async def _send_debug_lines(self) -> Resolved:
        await asyncio.sleep(_SECONDS_OF_DEBUG_LINES)
        lines, self._debug_lines = self._debug_lines, []
        self._engine.Log(engine_pb2.LogRequest(severity=engine_pb2.DEBUG, message="\n".join(lines)))
        return Resolved(None)

    def send_what_is_declared(self) -> None:
        """Lets the engine begin while the program declares more. The SDK would send nothing until it has ended.

        It does so less and less often, because each `wait_for` costs more than the one before.
        """
        self.declared += 1
        if self.declared >= self._send_at and not _is_inline():
            self._send_at = self.declared * 1.3
            wait_for(take_turns())


# One for each program. The Automation API can run several in a process.
_stand_in_for = functools.lru_cache(maxsize=32)(_PreviewEngine)


def wait_for(awaitable: Awaitable[T]) -> T:
    """Blocks the program while the event loop runs, as a plain invoke does."""
    from pulumi.runtime.sync_await import _sync_await

    return _sync_await(awaitable)


def has_program_ended(tasks: Iterable[asyncio.Task[Any]]) -> bool:
    """Whether it has declared all that it will. `tasks` must hold the one that runs it.

    If it ended in an exception, that is raised here too. The SDK would first create all that it had declared.
    """
    for task in tasks:
        step: Any = task.get_coro()
        while (frame := getattr(step, "cr_frame", None)) is not None:
            step = step.cr_await
            if frame.f_code.co_name == "run_pulumi_func" and getattr(step, "__name__", "") == "wait_for_rpcs":
                if error := frame.f_locals["ex"]:
                    raise error
                return True
    return False


def is_engine_busy() -> bool:
    """Whether the program waits for the engine's answer on any resource or invoke. The SDK has a thread for each."""
    for innermost in sys._current_frames().values():
        modules = {frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(innermost)}
        if "grpc._channel" in modules and any(name.startswith("pulumi.runtime.") for name in modules):
            return True
    return False


def ancestors_of(parent: pulumi.Resource) -> list[pulumi.Resource]:
    """`parent` and its ancestors, the outermost first.

    A resource knows its children but not its parent, so each parent is looked for among the variables of the callers.
    """
    frames = (frame for frame, _ in traceback.walk_stack(sys._getframe()))
    known = [
        one for frame in frames for one in frame.f_locals.values() if issubclass(type(one), pulumi.Resource)
    ]
    line = [parent]
    while above := next((one for one in known if line[0] in vars(one).get("_childResources", ())), None):
        line.insert(0, above)
    return line


def is_protected(resource: pulumi.Resource) -> bool:
    """By its own option or by a parent's."""
    return bool(getattr(resource, "_protect", False))


def aliases_of(resource: pulumi.Resource) -> list[Input[str]]:
    """The resource's earlier URNs. A parent that comes from a component provider has no such list."""
    return list(getattr(resource, "_aliases", ()))


def is_arguments_object(value: object) -> bool:
    """Whether it is of one of a provider's argument classes, such as `aws.ecr.RepositoryArgs`."""
    return bool(getattr(type(value), "_pulumi_input_type", False))


@functools.cache
def texts_of_an_output() -> tuple[str, ...]:
    """How the text starts that `repr` and `str` make of an Output. Calling `str` on one would log a warning."""
    texts = [f"<{Output.__module__}.{Output.__qualname__} object at "]
    if error := getattr(pulumi.output, "_OutputToStringError", None):
        texts += str(error()).splitlines()[:1]
    return tuple(texts)


def is_mocked() -> bool:
    """Whether the program runs in a unit test, under `pulumi.runtime.set_mocks`."""
    return isinstance(pulumi.runtime.settings.get_monitor(), pulumi.runtime.mocks.MockMonitor)


def state_of(resource: pulumi.Resource) -> Output[Any]:
    """The engine's record of a resource, with all of its outputs under "state"."""
    return pulumi.runtime.invoke_output("pulumi:pulumi:getResource", {"urn": resource.urn.future()})


def widen_provider_threads(count: int) -> bool:
    """Call it from a provider's method. Returns whether the provider process now has `count` threads.

    A worker holds a weak reference to its executor, and there is no public way to reach or resize either.
    """
    for argument in getattr(threading.current_thread(), "_args", ()):
        executor = argument() if isinstance(argument, weakref.ref) else None
        if isinstance(executor, ThreadPoolExecutor) and isinstance(
            getattr(executor, "_max_workers", None), int
        ):
            executor._max_workers = max(executor._max_workers, count)
            return True
    return False


def log_to_engine(text: str, urn: str, *, is_warning: bool, is_passing: bool) -> bool:
    """Call it from a provider's method. Returns whether the engine took the line.

    `pulumi.log` has no engine in the provider process, though the engine's address is that process's last argument.
    """
    severity = engine_pb2.WARNING if is_warning else engine_pb2.INFO
    if not _is_provider_process():
        return False
    try:
        request = engine_pb2.LogRequest(severity=severity, message=text, urn=urn, ephemeral=is_passing)
        _engine_at(sys.argv[-1]).Log(request, timeout=_SECONDS_TO_LOG)
    except grpc.RpcError:
        return False
    return True


@functools.cache
def _engine_at(address: str) -> Any:
    # The engine is on this machine, whatever proxy the environment names.
    channel = grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)])
    return engine_pb2_grpc.EngineStub(channel)


def _is_provider_process() -> bool:
    return getattr(sys.modules["__main__"].__spec__, "name", None) == "pulumi.dynamic.__main__"


def omit_provider_traceback(kind: type[Exception]) -> None:
    """Makes the provider process report exceptions of this kind by their message alone.

    The SDK has no way to fail a step without a traceback. Older SDKs show only the message anyway.
    """
    host = sys.modules["__main__"]
    if _is_provider_process() and vars(host).get("traceback") is traceback:
        vars(host)["traceback"] = _Traceback(kind)


@dataclass
class _Traceback:
    """Replaces the `traceback` module in the provider process, which formats every provider's exceptions with it."""

    omitted_for: type[Exception]

    def format_exc(self, *args: Any, **kwargs: Any) -> str:
        error = sys.exception()
        if isinstance(error, self.omitted_for):
            return str(error).lstrip("\n")
        return traceback.format_exc(*args, **kwargs)

    def __getattr__(self, name: str) -> Any:
        return getattr(traceback, name)
