"""Runs threads one at a time and in simulated time, so that a seed always gives the same order of calls.

Only the thread whose turn it is runs. It gives the turn up when it sleeps, waits for a lock, or calls AWS.
The standard library builds events, futures and pools on `threading`'s locks, so replacing those covers them all,
and nothing here knows the product. Time passes only when every thread waits.

A lock made after `from threading import Lock` would escape the replacement, and hang a history.
"""

import _thread
import math
import queue
import sys
import threading
from contextlib import ExitStack, contextmanager
from unittest import mock

from tests.support.quick_engine import Killed

_here = threading.local()
_start, _join = threading.Thread.start, threading.Thread.join


class Process:
    """The threads of one command or update. They end with its first thread, or when it is killed."""

    def __init__(self, owner=None):
        self.owner = owner
        self.is_dead = False
        self.is_deadlocked = False
        self.error = None
        self.streams = sys.stdout, sys.stderr
        self.only = None
        """While it is frozen, the one thread that may go on."""


class _Thread:
    def __init__(self, turns, process):
        self.turns, self.process = turns, process
        self.gate = _thread.allocate_lock()
        self.gate.acquire()
        self.until, self.wake_at = None, 0
        self.is_calling = self.has_ended = False

    def is_ready(self, now):
        return self.process.is_dead or self.wake_at <= now + 1e-6 or bool(self.until and self.until())


class Turns:
    def __init__(self, clock, dice, least_sleep):
        """A sleep of a second or more lasts `least_sleep`. Slow polls miss more, and make a history quick."""
        self._clock, self._dice, self._least_sleep = clock, dice, least_sleep
        self._threads = []

    @contextmanager
    def taken(self):
        """Within it, this thread and all that it starts take turns."""
        patches = [
            (threading, "Lock", _Lock),
            (threading, "_allocate_lock", _Lock),
            (threading.Thread, "start", _start_in_turn),
            (threading.Thread, "join", _join_in_turn),
            (queue, "SimpleQueue", queue._PySimpleQueue),
            (self._clock, "sleep", self.sleep),
        ]
        _here.thread = first = _Thread(self, Process())
        self._threads = [first]
        with ExitStack() as undo:
            undo.callback(delattr, _here, "thread")
            for patch in patches:
                undo.enter_context(mock.patch.object(*patch))
            try:
                yield self
            finally:
                for other in self._threads[1:]:
                    other.process.is_dead = True
                self.wait(lambda: len(self._threads) == 1)

    @property
    def process(self):
        return _here.thread.process

    def start(self, work, owner):
        """Runs `work` as a new process."""
        process = Process(owner)

        def main():
            try:
                work()
            except Killed:
                pass
            except BaseException as error:
                process.error = error
            process.is_dead = True

        self.add(threading.Thread(target=main, daemon=True), process)
        return process

    def wait_for(self, process):
        self.wait(lambda: all(thread.process is not process for thread in self._threads))
        if process.error:
            raise process.error

    @contextmanager
    def frozen(self):
        """Within it, this process's other threads stand still."""
        process = self.process
        process.only = _here.thread
        try:
            yield
        finally:
            process.only = None

    def sleep(self, seconds):
        self.wait(None, seconds if seconds < 1 else max(seconds, self._least_sleep))

    def queue_for_call(self):
        """The dice choose which of the threads that are about to call AWS goes first."""
        _here.thread.is_calling = True
        self.wait(None, 0)

    def wait(self, until, seconds=math.inf):
        """Lets the others run until `until()` is true, or for `seconds`."""
        me = _here.thread
        me.until, me.wake_at = until, self._clock.monotonic() + seconds
        if self._hand_on(me) is not me:
            me.gate.acquire()
        me.is_calling = False
        if me.process.is_dead and not (until and until()):
            raise Killed

    def add(self, thread, process):
        thread.in_turns = entry = _Thread(self, process)
        run = thread.run

        def run_in_turn():
            entry.gate.acquire()
            _here.thread = entry
            try:
                run()
            except Killed:
                pass
            finally:
                del _here.thread
                entry.has_ended = True
                self._threads.remove(entry)
                self._hand_on(entry)

        thread.run = run_in_turn
        self._threads.append(entry)
        # Starting waits for the new thread to appear, which takes no turn.
        me, _here.thread = _here.thread, None
        try:
            _start(thread)
        finally:
            _here.thread = me

    def _hand_on(self, me):
        chosen = self._next()
        if chosen is not me:
            me.process.streams = sys.stdout, sys.stderr
            sys.stdout, sys.stderr = chosen.process.streams
            chosen.gate.release()
        return chosen

    def _next(self):
        while True:
            now = self._clock.monotonic()
            free = [thread for thread in self._threads if thread.process.only in (None, thread)]
            # Our processes share one rate limiter, whose lock a frozen thread may hold while it sleeps.
            if not any(thread.wake_at < math.inf or thread.is_ready(now) for thread in free):
                free = self._threads
            ready = [thread for thread in free if thread.is_ready(now)]
            for thread in ready:
                if not thread.is_calling:
                    return thread
            if ready:
                return self._dice.choice(ready) if len(ready) > 1 else ready[0]
            if (soonest := min(thread.wake_at for thread in free)) < math.inf:
                self._clock.advance(soonest - now)
            else:
                for thread in self._threads[1:]:
                    thread.process.is_dead = thread.process.is_deadlocked = True


class _Lock:
    """An ordinary lock, except that a thread which takes turns gives its turn up to wait for it."""

    def __init__(self):
        self._lock = _thread.allocate_lock()
        self.release, self.locked = self._lock.release, self._lock.locked
        self._at_fork_reinit = self._lock._at_fork_reinit

    def acquire(self, blocking=True, timeout=-1):
        me = getattr(_here, "thread", None)
        if me is None or not blocking:
            return self._lock.acquire(blocking, timeout)
        if self.locked():
            me.turns.wait(lambda: not self.locked(), math.inf if timeout < 0 else timeout)
        return self._lock.acquire(False)

    __enter__ = acquire

    def __exit__(self, *_):
        self.release()


def _start_in_turn(thread):
    me = getattr(_here, "thread", None)
    return me.turns.add(thread, me.process) if me else _start(thread)


def _join_in_turn(thread, timeout=None):
    me, entry = getattr(_here, "thread", None), getattr(thread, "in_turns", None)
    if me is None or entry is None:
        return _join(thread, timeout)
    me.turns.wait(lambda: entry.has_ended, math.inf if timeout is None else timeout)
    return _join(thread) if entry.has_ended else None
