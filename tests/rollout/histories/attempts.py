"""One run of `up` or of the command, and what may happen to it between any two of its calls."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from steady_ecs.errors import RemoteError
from tests.support.cli import steady_ecs
from tests.support.quick_stack import Killed

TOUCHES = ("UpdateService", "StopServiceDeployment", "RunTask", "DeleteService")
"""The calls that change what runs."""
WRITES = (*TOUCHES, "RegisterTaskDefinition")


@dataclass
class Ending:
    verdict: str
    """An outcome's verdict, an error's kind, "killed", or "skipped" where `up` had no rollout to run."""
    text: str = field(default="", repr=False)
    step: str | None = None
    revision: str | None = None
    document: dict = field(default_factory=dict, repr=False)

    @property
    def ok(self):
        return self.verdict in ("succeeded", "unchanged", "started", "skipped", "dry run")

    @property
    def is_refusal(self):
        return self.verdict in ("refused", "bad-input")


def command(box, *arguments):
    ran = steady_ecs(box, *arguments, "--cluster", "sandbox", "--json", code=None)
    ending = ending_of(ran.json, ran.text)
    assert ending.ok == (ran.code == 0), ran.text
    return ending


def ending_of(document, text):
    verdict = "dry run" if document.get("dry_run") else document.get("verdict") or document["error"]["kind"]
    return Ending(verdict, text, document.get("step"), document.get("revision"), document)


def up(stack, **options):
    try:
        result = stack.up(fails=None, **options)
    except RemoteError as error:  # From the stand-in for pulumi-aws.
        return Ending("remote-error", str(error))
    if result.outcome:
        return ending_of(result.outcome.to_json(), result.output)
    is_remote = any(words in result.error for words in ("expired", "not authorized", "denied"))
    return Ending("remote-error" if is_remote else "refused" if result.error else "skipped", result.output)


@dataclass
class Disturbance:
    """`happen` runs just before the `nth` call that is one of `operations`, or of any if there are none."""

    name: str
    happen: Callable
    operations: tuple
    nth: int
    after: bool = False
    """It runs just after that call instead."""

    def __str__(self):
        which = "/".join(self.operations) or "call"
        return f"{self.name} {'after' if self.after else 'before'} {which} {self.nth}"


@dataclass
class Happened:
    name: str
    calls: int
    """How many of our calls had been answered by then."""
    detail: object = None


class Attempt:
    """Records our calls. Hooks do not see the calls of other hooks, so those of a rival are left out."""

    def __init__(self, box, disturbances=()):
        self.box = box
        self.answered = []
        """Our calls that took effect."""
        self.happened = []
        self.ending = None
        self.seconds = 0
        """How long it took, but for the time that disturbances took."""
        self.reads_lag = box.faults.ecs.stale_reads > 0
        self._waiting = list(disturbances)
        self._lock = threading.RLock()
        self._is_dead = False

    def listen(self):
        faults = self.box.faults
        faults.before("*", lambda call: self._meet(call, after=False), times=None, when=_is_ours)
        faults.after("*", lambda call: self._meet(call, after=True), times=None, when=_is_ours)

    def run(self, work):
        box = self.box
        self.listen()
        self.seconds -= box.clock.monotonic()
        try:
            self.ending = work()
        except Killed:
            self.ending = Ending("killed")
        finally:
            box.faults.clear()
        self.seconds += box.clock.monotonic()
        return self

    def of(self, *names):
        return [found for found in self.happened if found.name in names]

    def calls(self, *operations, since=0):
        return [call for call in self.answered[since:] if call.operation in operations]

    def _meet(self, call, *, after):
        with self._lock:
            if after:
                self.answered.append(call)
            for found in list(self._waiting):
                if found.after == after and call.operation in (found.operations or [call.operation]):
                    found.nth -= 1
                    if found.nth == 0:
                        self._happen(found, call)
            if self._is_dead:  # In every thread.
                raise Killed

    def _happen(self, disturbance, call):
        self._waiting.remove(disturbance)
        if self._is_dead:
            return
        began = self.box.clock.monotonic()
        self.happened.append(happened := Happened(disturbance.name, len(self.answered)))
        happened.detail = disturbance.happen(self, call)
        self.seconds -= self.box.clock.monotonic() - began

    def kill(self, _call):
        self._is_dead = True

    def expire(self, call):
        self._from_now(self.box.faults.expire_credentials(when=_is_ours), call)

    def blind(self, call):
        """Tasks can no longer be listed."""
        self._from_now(self.box.faults.deny("ListTasks"), call)

    def lose_request(self, call):
        self._from_now(self.box.faults.fail(call.operation, times=1), call)

    def lose_answer(self, call):
        self.box.faults.fail(call.operation, times=1, after_write=True)

    def _from_now(self, rule, call):
        """A rule that a hook adds would miss the call at hand."""
        is_answered = self.answered and self.answered[-1] is call
        if not is_answered and rule.claim(call):
            rule.action(call)


def _is_ours(call):
    """The stand-in for pulumi-aws is left in peace."""
    return "-template" not in call.params.get("family", "") and not call.operation.startswith("Deregister")
