"""One run of `up` or of the command, what it did, and what may happen to it between any two of its calls."""

import subprocess
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from types import SimpleNamespace
from unittest import mock

from steady_ecs.errors import RemoteError
from tests.rollout.histories.promises import Broken
from tests.support.cli import steady_ecs
from tests.support.quick_engine import Killed, Update, aws_of

TOUCHES = ("UpdateService", "StopServiceDeployment", "RunTask", "DeleteService")
"""The calls that change what runs."""
WRITES = (*TOUCHES, "RegisterTaskDefinition")
CUT_SHORT = ("kill", "expire", "blind")
"""The disturbances after which a run cannot finish its work."""
VERIFY = SimpleNamespace(operation="verify", params={})
"""Stands among the calls for the start of the --verify command."""
_SECONDS_TO_VERIFY = 120


@dataclass
class Ending:
    verdict: str
    """The JSON's verdict or kind of error, "killed", "dry run", or "done" where there was no rollout."""
    text: str = field(default="", repr=False)
    document: dict = field(default_factory=dict, repr=False)
    reports: list = field(default_factory=list, repr=False)
    """The JSON of each service's rollout."""
    code: int | None = None
    """The command's exit code."""

    @property
    def ok(self):
        return self.verdict in ("succeeded", "unchanged", "started", "done", "dry run")

    @property
    def is_refusal(self):
        return self.verdict in ("refused", "bad-input")


def command(box, verb, *arguments):
    ran = steady_ecs(box, verb, "--json", *arguments, code=None)
    document = ran.json
    listed = document.get("services") or document.get("outcomes")
    reports = [one for one in (listed if isinstance(listed, list) else [document]) if "step" in one]
    # `redeploy` lists the services that it refused to move, and has no error of its own for them.
    error = document.get("error", {}).get(
        "kind", "refused" if verb == "redeploy" and ran.code == 3 else "done"
    )
    verdict = "dry run" if document.get("dry_run") and reports else document.get("verdict") or error
    return Ending(verdict, ran.text, document, reports, ran.code)


def up(box, programs, **options):
    try:
        result = Update(box, **options).run(programs, fails=None)
    except RemoteError as error:  # From the stand-in for pulumi-aws.
        return Ending("remote-error", str(error))
    reports = [outcome.to_json() for outcome in result.outcomes]
    verdicts = [report["verdict"] for report in reports if bool(report["diagnosis"]) == bool(result.error)]
    is_remote = any(words in result.error for words in ("expired", "not authorized", "denied"))
    otherwise = "remote-error" if is_remote else "refused" if result.error else "done"
    return Ending(str(min(verdicts, default=otherwise)), result.output, {"changed": result.changed}, reports)


@dataclass
class Disturbance:
    """`happen(run, call)` runs just before the `nth` call that is one of `operations`, or of any if there are none."""

    name: str
    happen: Callable
    operations: tuple
    nth: int
    after: bool = False
    """It runs just after that call instead."""
    when: Callable = lambda _run: True
    """Only the calls for which this is true are counted."""

    def __str__(self):
        which = "/".join(self.operations) or "call"
        return f"{self.name} {'after' if self.after else 'before'} {which} {self.nth}"


@dataclass
class Happened:
    name: str
    calls: int
    """How many of the run's calls had been answered by then."""
    at: object
    """The call at which it happened."""
    detail: object = None


@dataclass
class Deployed:
    """An UpdateService that named a revision."""

    calls: int
    place: tuple
    revision: str
    migrated: list
    """The history's migrations that had passed by then."""


class Run:
    def __init__(self, stage, work, disturbances):
        self.stage = stage
        self.answered = []
        """Its calls that took effect."""
        self.deployed = []
        self.migrations = []
        """The one-off tasks that it started."""
        self._clashes = []
        self.verified = []
        """The services as they were at each start of its --verify command."""
        self.went_down = set()
        """The members that had tasks at its start, and none at one of its calls."""
        self.happened = []
        self.ending = Ending("killed")
        self.reads_lag = stage.box.faults.ecs.stale_reads > 0
        self.has_written_blind = False
        """Whether it replaced a deployment that none of its reads had shown."""
        self.began_misled = False
        """Whether its first read of a service showed an earlier deployment or count."""
        self.has_outlasted_a_deployment = False
        """Whether one that was under way at its start completed before its first write, as during retries."""
        self._shown, self._read = set(), set()
        self.began_at = stage.box.clock.monotonic()
        self.seconds = 0
        """How long it took, but for `seconds_lost`."""
        self.seconds_lost = 0
        """How long it stood still for disturbances."""
        self.before = {one: one.look() for one in stage.shop.members if stage.account.service(one.place)}
        self.is_interrupted = False
        """True while somebody else acts in its thread, as they do during --verify. Their calls are not its own."""
        self._waiting = list(disturbances)
        self._were_up = [member for member in stage.shop.members if stage.is_up(member)]
        self.process = stage.turns.start(lambda: self._main(work), self)

    def _main(self, work):
        try:
            self.ending = work()
        finally:
            self.seconds = self.stage.box.clock.monotonic() - self.began_at - self.seconds_lost

    @property
    def overlaps(self):
        """The one-off tasks that it let run while the same command still ran from the same repository."""
        return [pair[0] for pair in self._clashes if not any(task.was_called_off for task in pair)]

    def of(self, *names):
        return [found for found in self.happened if found.name in names]

    def calls(self, *operations, since=0, of=None):
        """With `of`, only the calls that name that member's service."""
        found = [call for call in self.answered[since:] if call.operation in operations]
        return found if of is None else [call for call in found if of.place[1] in _services_in(call)]

    def meet(self, call, *, after):
        if after:
            self._record(call)
        for found in list(self._waiting):
            is_counted = found.after == after and call.operation in (found.operations or [call.operation])
            if is_counted and not self.process.is_dead and found.when(self):
                found.nth -= 1
                if found.nth == 0:
                    self._happen(found, call)
        if self.process.is_dead:
            raise Killed
        if not after:
            self._note_what_it_sees(call)

    def _note_what_it_sees(self, call):
        if call.operation in WRITES and not self.calls(*WRITES):
            self.has_outlasted_a_deployment = any(
                before.is_under_way and before.deployment in dict(self.stage.account.successes(member.place))
                for member, before in self.before.items()
                if self.stage.account.service(member.place)
            )
        if call.operation not in ("DescribeServices", "UpdateService"):
            return
        account, cluster = self.stage.account, call.params["cluster"].rpartition("/")[2]
        for place in ((cluster, name) for name in _services_in(call)):
            if call.operation == "DescribeServices":
                self._shown |= account.deployments_shown(place)
                self.began_misled |= place not in self._read and account.next_read_misleads(place)
                self._read.add(place)
            elif "taskDefinition" in call.params and account.service(place):
                self.has_written_blind |= account.service(place).deployments[0].id not in self._shown

    def _record(self, call):
        stage = self.stage
        if call.operation == "UpdateService" and "taskDefinition" in call.params:
            place = tuple(call.params[key].rpartition("/")[2] for key in ("cluster", "service"))
            self._shown.add(stage.account.service(place).deployments[0].id)
            migrated = [task for task in stage.migrations if task.has_passed]
            self.deployed.append(Deployed(len(self.answered), place, call.params["taskDefinition"], migrated))
        elif call.operation == "RunTask":
            known = {task.id for task in stage.migrations}
            for task in stage.account.one_offs(call.params["cluster"].rpartition("/")[2]):
                if task.id not in known:
                    self._clashes += [(task, other) for other in stage.migrations if _clash(task, other)]
                    stage.migrations.append(task)
                    self.migrations.append(task)
        if call.operation in ("DescribeServices", "DeleteService"):
            self.went_down |= {member for member in self._were_up if not stage.is_up(member)}
        self.answered.append(call)

    def _happen(self, disturbance, call):
        self._waiting.remove(disturbance)
        began = self.stage.box.clock.monotonic()
        self.happened.append(happened := Happened(disturbance.name, len(self.answered), call))
        self.is_interrupted = True
        with self.stage.turns.frozen():
            try:
                happened.detail = disturbance.happen(self, call)
            except Exception as error:  # The product would catch it, and report a bug of its own.
                self.process.error, self.process.is_dead = error, True
        self.is_interrupted = False
        self.seconds_lost += self.stage.box.clock.monotonic() - began

    def kill(self, _call):
        self.process.is_dead = True

    def expire(self, call):
        self._from_now(self.stage.box.faults.expire_credentials(when=self._makes), call)

    def blind(self, call):
        """Tasks can no longer be listed."""
        self._from_now(self.stage.box.faults.deny("ListTasks", when=self._makes), call)

    def lose_request(self, call):
        self._from_now(self.stage.box.faults.fail(call.operation, times=1, when=self._makes), call)

    def lose_answer(self, call):
        self.stage.box.faults.fail(call.operation, times=1, after_write=True, when=self._makes)

    def _makes(self, call):
        return self.stage.turns.process is self.process and _is_disturbed(call)

    def _from_now(self, rule, call):
        """A rule that a hook adds would miss the call at hand, so the stage applies it."""
        if call is not VERIFY and not (self.answered and self.answered[-1] is call):
            self.stage.late_rules.append(rule)


class Stage:
    """Starts runs, shows each its own calls, and keeps the log that is printed when a promise is broken."""

    def __init__(self, turns, shop):
        self.turns, self.shop, self.account, self.box = turns, shop, shop.account, shop.account.box
        self.migrations = []
        self.late_rules = []
        self.log, self.last_text = [], ""
        self.broken = []

    @contextmanager
    def opened(self):
        begin = subprocess.Popen.__init__

        def begin_verifying(*arguments, **options):
            run = self.turns.process.owner
            run.verified.append({member: member.look() for member in self.shop.members})
            run.meet(VERIFY, after=False)
            self.turns.sleep(_SECONDS_TO_VERIFY)
            begin(*arguments, **options)

        # Runs overlap, so the patch that each of them makes and undoes must lie on top of this one.
        with (
            mock.patch("steady_ecs.aws.connection.connect", lambda _: aws_of(self.box)),
            mock.patch.object(subprocess.Popen, "__init__", begin_verifying),
        ):
            self.calm()
            yield self

    def calm(self):
        """Ends every fault."""
        faults = self.box.faults
        faults.clear()
        faults.before("*", lambda call: self._meet(call, after=False), times=None)
        faults.after("*", lambda call: self._meet(call, after=True), times=None)

    def note(self, text):
        self.log.append(f"    {text}")

    @contextmanager
    def judging(self):
        """A promise that is broken within it is recorded, and the history goes on after it."""
        try:
            yield
        except Broken as broken:
            self.note(f"BROKEN: {broken.how}")
            broken.story = "\n".join([*self.log, self.last_text])
            broken.add_note(broken.story)
            self.broken.append(broken)

    def is_the_products(self, _call):
        """Whether a run makes the call, and not one of the tools that stand for other people."""
        run = self.turns.process.owner
        return run is not None and not run.is_interrupted

    def is_up(self, member):
        return self.account.is_up(member.place) or self.account.is_up(member.declared_place)

    def start(self, work, disturbances=()):
        if disturbances:
            self.note(", ".join(map(str, disturbances)))
        return Run(self, work, disturbances)

    def finish(self, run):
        self.turns.wait_for(run.process)
        writes = [
            " ".join(
                [
                    call.operation,
                    *_services_in(call),
                    call.params.get("taskDefinition", "").rpartition("/")[2],
                ]
            )
            for call in run.calls(*WRITES)
        ]
        happened = [found.name for found in run.happened]
        self.note(f"-> {run.ending.verdict} after {len(run.answered)} calls, {writes}, {happened}")
        self.last_text = run.ending.text
        return run

    def run(self, work, disturbances=()):
        """A run that is not inside another. Its faults end with it."""
        run = self.finish(self.start(work, disturbances))
        self.calm()
        return run

    def _meet(self, call, *, after):
        run = self.turns.process.owner
        if run is None or run.is_interrupted:
            return
        if not after:
            self.turns.queue_for_call()
        if _is_disturbed(call):
            run.meet(call, after=after)
        rules, self.late_rules = self.late_rules, []
        for rule in rules:
            if rule.claim(call):
                rule.action(call)


def _is_disturbed(call):
    """The stand-in for pulumi-aws is left in peace while it writes templates."""
    return "-template" not in call.params.get("family", "") and not call.operation.startswith("Deregister")


def _services_in(call):
    if call.operation == "StopServiceDeployment":
        return [call.params["serviceDeploymentArn"].split("/")[2]]
    named = call.params.get("services") or [call.params.get("service") or call.params.get("serviceName")]
    return [name.rpartition("/")[2] for name in named if name]


def _clash(task, other):
    same = (task.command, task.release.image.repository) == (other.command, other.release.image.repository)
    return same and not other.has_ended
