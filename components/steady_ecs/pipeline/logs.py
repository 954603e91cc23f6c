"""The logs of a service's tasks, merged by time.

Streams are found by the start of their names, not by listing tasks, because ECS forgets a stopped task after about
an hour. Services can share those names, so ECS is asked whose each task is.
"""

from __future__ import annotations

import itertools
import re
import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from steady_ecs.aws.ecs import PAGE, Task, batches
from steady_ecs.aws.logs import Event, search
from steady_ecs.errors import AccessDeniedError, RemoteError
from steady_ecs.frozen import frozen
from steady_ecs.model.identity import family_of, short_name
from steady_ecs.model.log_destination import CloudWatchLog, Elsewhere, destination_of
from steady_ecs.model.names import ONE_OFF_SUFFIX
from steady_ecs.model.revision import Revision
from steady_ecs.model.secret_fields import SHORTEST_LIKELY
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import describe_failure
from steady_ecs.rollout.failures import task_failure
from steady_ecs.rollout.history import describe_records
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.one_off import ending_of
from steady_ecs.rollout.records import own_deployments
from steady_ecs.text import plural
from steady_ecs.threads import each

_POLL_SECONDS = 2.0
_POLLS_BETWEEN_LOOKS_AT_ECS = 5
# A line can be read some seconds after its timestamp, so each poll looks back this far.
_LATE_MS = 30_000
# How far this machine's clock may be ahead of AWS's before following misses lines.
_CLOCK_ERROR_MS = 300_000
_EVENTS_BEFORE_SKIPPING = 5000
_MOST_PAST_DEPLOYMENTS = 20
_MOST_STOPPED_TASKS = 500


@frozen
class Query:
    since: int
    """In milliseconds since 1970, as are all times here."""
    text: str = ""
    container: str | None = None
    task: str = ""
    """A task's id, or the start of one."""
    failed: bool = False
    """Only tasks that failed."""


@dataclass(frozen=True, order=True)
class Line:
    time: int
    event: str
    service: str
    task: str
    """Empty if the log does not say."""
    container: str
    text: str


@frozen
class _Source:
    container: str
    log: CloudWatchLog


@dataclass
class _Tasks:
    """What ECS has said about tasks, by id."""

    own: dict[str, Task] = field(default_factory=dict)
    foreign: set[str] = field(default_factory=set)
    forgotten: set[str] = field(default_factory=set)


class ServiceLog:
    """The constructor finds the service's revisions, which say where it logs and what must be masked."""

    def __init__(self, context: Context, live: Live, query: Query) -> None:
        self.service = live.service
        self.containers: set[str] = set()
        self.sources: list[_Source] = []
        self.notes: list[str] = []
        self.errors: list[RemoteError] = []
        """Of the groups that could not be read. The others still are."""
        self._context = context
        self._query = query
        self._revisions: dict[str, Revision] = {}
        self._tasks = _Tasks()
        self._live = live
        context.hide(live.secrets())
        self._look_at_ecs()
        with suppress(AccessDeniedError):
            self._learn_revisions(self._past_revisions())

    @property
    def failures(self) -> dict[str, str]:
        """Why each failed task stopped, by id."""
        found = {}
        for name, task in self._tasks.own.items():
            if reason := self._failure(task):
                found[name] = reason
        return found

    def newest(self, count: int) -> list[Line]:
        """The last `count` lines, oldest first."""
        return self._read(self._query.since, count)

    def lines_since(self, start: int, *, look_at_ecs: bool) -> list[Line]:
        if look_at_ecs:
            service = self.service.id
            self.service = self._context.ecs.service(service.cluster, service.name) or self.service
            self._look_at_ecs()
        return self._read(start, None)

    def _read(self, start: int, count: int | None) -> list[Line]:
        lines: list[Line] = []
        for source in self.sources:  # Reading can discover more sources.
            try:
                if count is None:
                    lines += [line for _, page in self._pages(source, start, None) for line in page]
                else:
                    lines += self._newest(source, start, None, count)
            except RemoteError as error:
                if error.code == "ResourceNotFoundException":
                    self._note(f"log group {source.log.group} does not exist")
                elif str(error) not in map(str, self.errors):
                    self.errors.append(error)
        lines = _merged(line for line in lines if not self._may_be_foreign(line))
        return lines[-count:] if count else lines

    def _newest(self, source: _Source, start: int, end: int | None, count: int) -> list[Line]:
        """CloudWatch reads forwards, so a busy range is halved, and its later half is read first."""
        kept: deque[Line] = deque(maxlen=count)
        read = 0
        for events, lines in self._pages(source, start, end):
            kept += lines
            read += len(events)
            if events and read >= _EVENTS_BEFORE_SKIPPING:
                reached = events[-1]["timestamp"]
                middle = (reached + (now() if end is None else end)) // 2
                if middle - reached > 1000:
                    later = self._newest(source, middle + 1, end, count)
                    missing = count - len(later)
                    earlier = self._newest(source, reached, middle, missing) if missing else []
                    return sorted({*kept, *earlier, *later})[-count:]
        return list(kept)

    def _pages(
        self, source: _Source, start: int, end: int | None
    ) -> Iterator[tuple[list[Event], list[Line]]]:
        query: dict[str, Any] = {"startTime": start, **({} if end is None else {"endTime": end})}
        # CloudWatch's patterns have a syntax, and see a line as it is escaped. Plain words only narrow the search.
        if words := max(re.findall(r"\w+(?: \w+)*", self._query.text[:256], re.ASCII), key=len, default=""):
            query["filterPattern"] = f'"{words}"'
        by_stream = self._tasks_by_stream(source)
        streams = [{"logStreamNames": batch} for batch in batches(list(by_stream or ()), PAGE)]
        prefix = {"logStreamNamePrefix": source.log.prefix} if source.log.prefix else {}
        for selection in [prefix] if by_stream is None else streams:
            for events in search(self._context.aws, source.log, **query, **selection):
                yield events, list(self._lines(source, events, by_stream or {}))

    def _tasks_by_stream(self, source: _Source) -> dict[str, str] | None:
        """The streams to read, or None for all that have the source's prefix."""
        log = source.log
        if log.is_named_by_docker:
            return {
                container["runtimeId"]: name
                for name, task in self._tasks.own.items()
                for container in task.get("containers", [])
                if container["name"] == source.container and "runtimeId" in container
            }
        wanted = {log.stream_of(name): name for name in self._tasks.own if self._is_wanted(name)}
        is_narrowed = self._query.failed or (self._query.task and wanted)
        return wanted if is_narrowed and len(wanted) <= PAGE and not log.is_shared else None

    def _lines(self, source: _Source, events: Sequence[Event], by_stream: dict[str, str]) -> Iterator[Line]:
        found = []
        for event in events:
            stream, record = event["logStreamName"], source.log.read(event["message"])
            task = by_stream.get(stream) or source.log.task_of(stream)
            is_other_container = source.log.is_shared and record.container not in ("", source.container)
            if task is not None and not is_other_container:
                found.append((event, task or record.task, record.text))
        self._learn_tasks({task for _, task, _ in found})  # Their revisions may hold more secrets to mask.
        for event, task, text in found:
            if task not in self._tasks.foreign and self._is_wanted(task):
                shown = self._context.masker.log(text).rstrip("\r\n")
                if self._query.text in shown:
                    service = self.service.id.name
                    yield Line(event["timestamp"], event["eventId"], service, task, source.container, shown)

    def _is_wanted(self, task: str) -> bool:
        if not task.startswith(self._query.task):
            return False
        return not self._query.failed or bool(
            task in self._tasks.own and self._failure(self._tasks.own[task])
        )

    def _may_be_foreign(self, line: Line) -> bool:
        if line.task not in self._tasks.forgotten or not self._tasks.foreign or self._query.task:
            return False
        self._note("tasks that ECS has forgotten are left out, as another service's streams have such names")
        return True

    def _failure(self, task: Task) -> str | None:
        revision = self._revisions.get(task["taskDefinitionArn"])
        if revision is None:
            return None
        # steady-ecs stops a one-off task once its command has ended, so only the exit code tells how that went.
        overrides = task.get("overrides", {}).get("containerOverrides", [])
        for name in (one["name"] for one in overrides if one.get("command")):
            if exit_code := ending_of(task, name)[1]:
                return f"the one-off command in {name} exited with code {exit_code}, on {revision.name}"
        failure = task_failure(task, revision.containers)
        # A one-off task that did its work stops for the same reason as one that crashed.
        is_done = failure and failure.exit_code == 0 and not task.get("group", "").startswith("service:")
        return f"{describe_failure(failure)}, on {revision.name}" if failure and not is_done else None

    def _look_at_ecs(self) -> None:
        ecs, service = self._context.ecs, self.service
        self._learn_revisions(found.revision for found in service.deployments)
        needs_tasks = any(source.log.is_named_by_docker for source in self.sources)
        if needs_tasks or self._query.failed or self._query.task:
            stopped = ecs.task_arns(service.id, "STOPPED")[:_MOST_STOPPED_TASKS]
            listed = [*ecs.task_arns(service.id, "RUNNING"), *stopped, *self._stopped_one_offs()]
            self._describe(list(dict.fromkeys(listed)))

    def _stopped_one_offs(self) -> list[str]:
        """Migrations and scheduled tasks, which ECS does not list with the service's own."""
        family = self.service.family
        families = (family, family + ONE_OFF_SUFFIX) if self._query.failed and family else ()
        listed = (self._context.ecs.stopped_tasks_of_family(self.service.id.cluster, one) for one in families)
        return [arn for arns in listed for arn in itertools.islice(arns, _MOST_STOPPED_TASKS)]

    def _past_revisions(self) -> list[str]:
        """The revisions that may have logged in the period: those deployed in it, and the one that served before."""
        records = own_deployments(self._context.ecs, self.service)
        recent = [record for record in records if record["createdAt"].timestamp() * 1000 >= self._query.since]
        before = (record for record in records[len(recent) :] if record["status"] == "SUCCESSFUL")
        chosen = [*recent, *itertools.islice(before, 2)][:_MOST_PAST_DEPLOYMENTS]
        return [record.revision for record in describe_records(self._context.ecs, chosen)]

    def _learn_tasks(self, names: set[str]) -> None:
        tasks = self._tasks
        new = names - tasks.own.keys() - tasks.foreign - tasks.forgotten
        self._describe(sorted(name for name in new if re.fullmatch("[0-9a-f-]{32,36}", name)))
        tasks.forgotten |= new - tasks.own.keys() - tasks.foreign - {""}

    def _describe(self, names: Sequence[str]) -> None:
        own = []
        for task in self._context.ecs.tasks(self.service.id.cluster, names):
            if self._is_own(task):
                self._tasks.own[short_name(task["taskArn"])] = task
                own.append(task["taskDefinitionArn"])
                self._context.hide(_possible_secrets(task))
            else:
                self._tasks.foreign.add(short_name(task["taskArn"]))
        self._learn_revisions(own)

    def _is_own(self, task: Task) -> bool:
        """Migrations and scheduled tasks count as the service's."""
        if task.get("group", "").startswith("service:"):
            return bool(task["group"] == f"service:{self.service.id.name}")
        family = family_of(task["taskDefinitionArn"]).removesuffix(ONE_OFF_SUFFIX)
        return any(revision.family == family for revision in self._revisions.values())

    def _learn_revisions(self, arns: Iterable[str]) -> None:
        new = [arn for arn in dict.fromkeys(arns) if arn not in self._revisions]
        for revision in filter(None, each(self._context.ecs.revision_if_any, new)):
            self._revisions[revision.arn] = revision
            self._context.hide(self._live.secrets(revision))
            self.containers |= revision.containers.keys()
            for name, container in revision.containers.items():
                if self._query.container not in (None, name):
                    continue
                log = destination_of(container, self.service.id.cluster)
                if isinstance(log, Elsewhere):
                    self._note(f"the log of container {name} goes {log.where}")
                elif _Source(name, log) not in self.sources:
                    self.sources.append(_Source(name, log))

    def _note(self, note: str) -> None:
        if (line := f"{self.service.id}: {note}") not in self.notes:
            self.notes.append(line)


def _possible_secrets(task: Task) -> set[str]:
    """A one-off task's own variables, and its command's arguments. ECS does not record which were Pulumi secrets."""
    values = []
    for container in task.get("overrides", {}).get("containerOverrides", []):
        values += [entry.get("value", "") for entry in container.get("environment", [])]
        values += container.get("command", [])[1:]
    return {value for value in values if len(value) >= SHORTEST_LIKELY}


def now() -> int:
    return int(time.time() * 1000)


def newest(logs: Sequence[ServiceLog], count: int) -> tuple[list[Line], str | None]:
    """The last `count` lines of all the services, and a note if there are earlier ones."""
    lines = _merged(itertools.chain(*each(lambda log: log.newest(count + 1), logs)))
    note = f"these are the last {plural(count, 'line')}. For more, raise --lines or use --filter"
    return lines[-count:], note if len(lines) > count else None


def follow(
    context: Context, logs: Sequence[ServiceLog], since: int, shown: Sequence[Line]
) -> Iterator[list[Line]]:
    """Yields each poll's new lines, without end. Only lines after those already `shown` are new."""
    seen = {line.event: line.time for line in shown}
    latest, polled_at = max(seen.values(), default=since), now()
    first = (shown[0].time, shown[0].event) if shown else (since, "")
    for poll in itertools.count(1):
        context.clock.sleep(_POLL_SECONDS)
        start = max(min(latest, polled_at) - _LATE_MS, polled_at - _CLOCK_ERROR_MS, first[0])
        polled_at, look = now(), poll % _POLLS_BETWEEN_LOOKS_AT_ECS == 0
        found = _merged(line for log in logs for line in log.lines_since(start, look_at_ecs=look))
        new = [line for line in found if line.event not in seen and (line.time, line.event) >= first]
        seen = {event: moment for event, moment in seen.items() if moment >= start}
        seen |= {line.event: line.time for line in new}
        latest = max([latest, *(line.time for line in new)])
        yield new


def _merged(lines: Iterable[Line]) -> list[Line]:
    """Oldest first. Containers or services that share a stream can each have found the same event."""
    return sorted({line.event: line for line in lines}.values())
