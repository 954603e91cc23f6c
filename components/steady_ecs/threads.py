"""Does several things at once."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from threading import Thread
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


def each(work: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """The results, in order. All the work ends before the first error is raised."""
    if len(items) == 1:
        return [work(items[0])]
    futures = [in_background(work, item) for item in items]
    for future in futures:
        future.exception()
    return [future.result() for future in futures]


def both(first: Callable[[], T], second: Callable[[], R]) -> tuple[T, R]:
    """Two different jobs at once. Both end before the first error is raised."""
    jobs: list[Callable[[], Any]] = [first, second]
    one, other = each(operator.call, jobs)
    return one, other


def in_background(work: Callable[[T], R], item: T) -> Future[R]:
    """A pool's threads would keep an interrupted command alive until their rollouts end."""
    future: Future[R] = Future()

    def run() -> None:
        try:
            future.set_result(work(item))
        except BaseException as error:
            future.set_exception(error)

    Thread(target=run, daemon=True).start()
    return future
