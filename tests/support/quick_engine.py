"""Calls the real providers in this process, in the engine's order and with its rules for saving state."""

import copy
import functools
import io
import threading
from contextlib import redirect_stdout
from dataclasses import dataclass, field
from unittest import mock

from steady_ecs.aws.session import Aws
from steady_ecs.providers import run
from steady_ecs.providers.host import Failed
from steady_ecs.report.outcome import Outcome
from steady_ecs.threads import each


class Killed(BaseException):
    """Raise it from a sandbox hook to stop a run dead."""


class _NotStarted(Exception):
    """Once a step has failed, the engine starts no other."""


@functools.cache
def aws_of(box):
    """The product's clients, answered in this process and waiting in simulated time."""
    return Aws(box.session()._session, clock=box.clock)


@dataclass
class Result:
    changed: list = field(default_factory=list)
    """Of "image:<container>", "template", "service" and "rollout"."""
    error: str = ""
    outcomes: list = field(default_factory=list)
    output: str = ""

    @property
    def outcome(self) -> Outcome | None:
        return self.outcomes[-1] if self.outcomes else None


class Update:
    """One run of the engine. A resource's entry in a `state` is its inputs and its outputs."""

    def __init__(self, box, *, preview=False, refresh=False, stacks=(), is_chained=False):
        """`stacks` are all the program's. If it `is_chained`, each of its components depends on the one before."""
        self.box, self.preview, self.refresh = box, preview, refresh
        self.stacks, self.is_chained = stacks, is_chained
        self.ready = []
        """The stacks that have only their Rollout left."""
        self._programs, self._through, self._program = 0, set(), threading.local()
        self._arriving = threading.Condition()
        self.result = Result()
        self._errors = []
        self._deletions = []
        self._checking = threading.Lock()

    def run(self, programs, *, fails=False):
        """Each of `programs` gets this update and declares one component. `fails=None` accepts either ending."""
        printed, result = io.TextIOWrapper(io.BytesIO(), encoding="utf-8"), self.result
        run.forget()  # A thread of a killed update may have written to the run after that update's end.
        with (
            mock.patch("steady_ecs.aws.connection.connect", lambda _: aws_of(self.box)),
            mock.patch("steady_ecs.providers.reports.write", self._report),
            redirect_stdout(printed),
        ):
            try:
                self._programs = len(programs)
                each(self._declare, list(enumerate(programs)), 1 if self.is_chained else len(programs))
                for deletion in () if self.preview else self._deletions:
                    self._try(deletion)
            finally:
                run.forget()
        result.error = "\n".join(self._errors)
        result.output = printed.buffer.getvalue().decode() + result.error
        assert fails in (None, bool(result.error)), result.output or "it should have failed"
        return result

    def step(self, state, name, provider, news, *, shown_as=None):
        """Check, diff, and then create or update a dynamic resource. Returns its outputs."""
        old_inputs, old_outputs = state.get(name, ({}, None))
        with self._checking:  # The engine checks and diffs one resource at a time.
            self.begin_step()
            checked = provider.check(copy.deepcopy(old_inputs), copy.deepcopy({"version": 1, **news}))
            if checked.failures:
                raise Failed(checked.failures[0].reason)
            changes = old_outputs is None or provider.diff("id", old_outputs, checked.inputs).changes
        outputs = old_outputs
        if changes:
            self.result.changed.append(shown_as or name)
            if self.preview:
                return checked.inputs
            if old_outputs is None:
                outputs = provider.create(checked.inputs).outs
            else:
                outputs = provider.update("id", old_outputs, checked.inputs).outs
        if not self.preview:
            state[name] = (checked.inputs, outputs)
        return outputs

    def wait_for_the_others(self, stack):
        """As a member's Rollout does in a program, unless they depend on it."""
        self.ready.append(stack)
        self._stop_holding_up()
        with self._arriving:
            self._arriving.wait_for(lambda: self.is_chained or len(self._through) == self._programs)

    def _declare(self, numbered):
        self._program.number, program = numbered
        try:
            self._try(functools.partial(program, self))
        finally:
            self._stop_holding_up()

    def _stop_holding_up(self):
        with self._arriving:
            self._through.add(self._program.number)
            self._arriving.notify_all()

    def begin_step(self):
        if self._errors:
            raise _NotStarted

    def at_the_end(self, deletion):
        """The engine deletes what has left the program last, and only if all else has succeeded."""
        self._deletions.append(deletion)

    def _try(self, work):
        try:
            self.begin_step()
            work()
        except Failed as error:
            self._errors.append(str(error))
        except _NotStarted:
            pass

    def _report(self, _urn, kind, **fields):
        if kind == "outcome":
            self.result.outcomes.append(Outcome.from_json(fields["outcome"]))
