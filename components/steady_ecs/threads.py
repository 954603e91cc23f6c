"""Does several things at once, with a bound on the threads of the whole process."""

from __future__ import annotations

import operator
import threading
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from typing import Any, TypeVar, cast

from steady_ecs.errors import SteadyEcsError

T = TypeVar("T")
R = TypeVar("R")

MOST_THREADS = 100
"""When no thread is free, the caller does the work itself, so nothing ever waits for a thread."""

_free_threads = threading.BoundedSemaphore(MOST_THREADS)


def each(work: Callable[[T], R], items: Sequence[T], at_once: int = MOST_THREADS) -> list[R]:
    """The results, in order. All the work ends before the first error is raised."""
    if len(items) == 1:
        return [work(items[0])]
    futures: list[Future[R]] = [Future() for _ in items]
    waiting = deque(zip(items, futures, strict=True))

    def work_through() -> None:
        while True:
            try:
                item, future = waiting.popleft()
            except IndexError:
                return
            _settle(future, work, item)

    if not sum(_start(work_through) for _ in range(min(len(items), at_once))):
        work_through()
    try:
        for future in futures:
            future.exception()
    finally:
        waiting.clear()  # After Ctrl-C, nothing more begins.
    return [future.result() for future in futures]


def both(first: Callable[[], T], second: Callable[[], R]) -> tuple[T, R]:
    """Two different jobs at once. Both end before the first error is raised."""
    jobs: list[Callable[[], Any]] = [first, second]
    one, other = each(operator.call, jobs)
    return one, other


def all_or_none(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The results for all the services, or one error that lists the problem of each."""
    errors: dict[int, SteadyEcsError] = {}

    def attempt(index: int) -> R | None:
        try:
            return work(items[index])
        except SteadyEcsError as error:
            errors[index] = error
            return None

    results = each(attempt, range(len(items)))
    if errors:
        found = [errors[index] for index in sorted(errors)]
        raise as_one_error(found) if len(items) > 1 else found[0]
    return cast("list[R]", results)


def as_one_error(errors: Sequence[SteadyEcsError]) -> SteadyEcsError:
    """The first error, with the text of all. It is for several services, none of which has been touched."""
    errors[0].args = ("\n".join([*dict.fromkeys(map(str, errors)), "No service was changed."]),)
    return errors[0]


def in_background(work: Callable[[T], R], item: T) -> Future[R]:
    future: Future[R] = Future()
    if not _start(lambda: _settle(future, work, item)):
        _settle(future, work, item)
    return future


def _settle(future: Future[R], work: Callable[[T], R], item: T) -> None:
    try:
        future.set_result(work(item))
    except BaseException as error:
        future.set_exception(error)
        if not isinstance(error, Exception) and threading.current_thread() is threading.main_thread():
            raise  # A signal.


def _start(work: Callable[[], None]) -> bool:
    """Runs `work` in a daemon thread, or returns False if no thread is free.

    No pool is used, because a pool's threads would keep an interrupted command alive until they end.
    """
    if not _free_threads.acquire(blocking=False):
        return False

    def run() -> None:
        try:
            work()
        finally:
            _free_threads.release()

    try:
        threading.Thread(target=run, daemon=True).start()
    except RuntimeError:  # The system has no room for another thread.
        _free_threads.release()
        return False
    return True


class Memo:
    """Computes each key once, even when threads ask at the same moment. Remembers our own errors too."""

    def __init__(self) -> None:
        self._locks: dict[Hashable, threading.Lock] = {}
        self._outcomes: dict[Hashable, Any] = {}

    def get(self, key: Hashable, compute: Callable[[], T]) -> T:
        with self._locks.setdefault(key, threading.Lock()):
            if key not in self._outcomes:
                try:
                    self._outcomes[key] = compute()
                except SteadyEcsError as error:
                    self._outcomes[key] = error
        outcome = self._outcomes[key]
        if isinstance(outcome, SteadyEcsError):
            raise outcome.with_traceback(None)
        return cast("T", outcome)
