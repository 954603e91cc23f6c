"""Reads every service of many clusters, regions and accounts. It changes nothing."""

from __future__ import annotations

import functools
import threading
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

from steady_ecs.aws.ecs import PAGE, Ecs, batches
from steady_ecs.aws.session import Aws
from steady_ecs.errors import NotFoundError, RemoteError, SteadyEcsError
from steady_ecs.fleet.model import Fleet, Gap, ScannedService, Use
from steady_ecs.fleet.survey import Outline, Record, Task, outline_of, slim_task, survey, uses_of_tasks
from steady_ecs.model.identity import ServiceId, family_of, short_name
from steady_ecs.model.names import TEMPLATE_SUFFIX
from steady_ecs.model.service import ServiceView
from steady_ecs.registry.resolver import Memo
from steady_ecs.rollout.live import deployment_id_of, own_deployments
from steady_ecs.text import shown, suggest

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[str, int, int], None]
"""Gets what is being counted, how many are done, and how many there are. Any thread may call it."""

WORKERS = 16
_SERVICES_PER_CALL = 10


@dataclass(frozen=True)
class Depth:
    """How far into each service's past a scan looks."""

    releases: int = 0
    """How many completed deployments to search for rollback targets, the present one included."""
    keep: int = 0
    """How many of the newest revisions and releases count as needed. Families are listed if any do."""


@dataclass
class _Cluster:
    ecs: Ecs
    name: str
    services: list[str] = field(default_factory=list)
    tasks: dict[str, list[Task]] = field(default_factory=lambda: defaultdict(list))
    """By group. Each service takes its own out."""

    @property
    def place(self) -> tuple[str, str, str]:
        return self.ecs.aws.account, self.ecs.aws.region, self.name


class Scanner:
    """Each of `accounts` is one identity in one region. A revision is read once, however often it scans."""

    def __init__(self, accounts: Sequence[Aws], progress: Progress = lambda *_: None) -> None:
        self._accounts = [aws.limited(retry_for=60, leave_room=True) for aws in accounts]
        self._progress = progress
        self._reached: dict[tuple[str, str], Aws] = {}
        self._outlines = Memo()

    def aws_of(self, account: str, region: str) -> Aws:
        return self._reached[account, region]

    def ecs_of(self, service: ServiceId) -> Ecs:
        return Ecs(self.aws_of(service.account, service.region))

    def each(
        self, what: str, work: Callable[[T], R], items: Sequence[T], weight: Callable[[T], int] = lambda _: 1
    ) -> list[R]:
        """Work on many things at once, with progress. The results are in order."""
        lock, done, total = threading.Lock(), 0, sum(map(weight, items))

        def counted(item: T) -> R:
            nonlocal done
            result = work(item)
            with lock:
                done += weight(item)
                self._progress(what, done, total)
            return result

        self._progress(what, 0, total)
        pool = ThreadPoolExecutor(WORKERS)
        try:
            return list(pool.map(counted, items))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def services(self, clusters: Collection[str], depth: Depth) -> Fleet:
        """With no `clusters`, all of them. Whatever cannot be read is among the result's gaps."""
        return _Pass(self, depth).run(self._accounts, [short_name(name) for name in clusters])

    def claim(self, aws: Aws) -> bool:
        """False if another profile has reached the same account and region."""
        return self._reached.setdefault((aws.account, aws.region), aws) is aws

    def outline(self, ecs: Ecs, revision: str) -> Outline:
        return self._outlines.get(revision, lambda: outline_of(ecs.revision(revision)))


class _Pass:
    def __init__(self, scanner: Scanner, depth: Depth) -> None:
        self._scanner = scanner
        self._depth = depth
        self._gaps: list[Gap] = []
        self._listings = Memo()
        self._revisions: dict[tuple[str, str, str], Sequence[str]] = {}

    def run(self, accounts: Sequence[Aws], names: Sequence[str]) -> Fleet:
        each = self._scanner.each
        unique = list(dict.fromkeys(accounts))
        named = _flat(each("regions listed", functools.partial(self._clusters_of, names), unique))
        clusters = [found for found in each("clusters listed", self._list, named) if found]
        if not self._gaps:
            require_clusters(names, [cluster.name for cluster in clusters])
        work = [(found, batch) for found in clusters for batch in batches(found.services, _SERVICES_PER_CALL)]
        services = _flat(each("services read", lambda job: self._read(*job), work, lambda job: len(job[1])))
        loose = _flat(map(self._loose, clusters))
        services.sort(key=lambda found: tuple(vars(found.id).values()))
        places = [cluster.place for cluster in clusters]
        gaps = sorted(self._gaps, key=lambda gap: gap.subject)
        return Fleet(services, loose, gaps=gaps, clusters=places, revisions=self._revisions)

    @contextmanager
    def _noting(self, subject: str, service: ServiceId | None = None) -> Iterator[None]:
        try:
            yield
        except SteadyEcsError as error:
            self._gaps.append(Gap(subject, str(error), service))

    def _clusters_of(self, names: Sequence[str], aws: Aws) -> list[_Cluster]:
        with self._noting(f"region {aws.region}"):
            if self._scanner.claim(aws):
                ecs = Ecs(aws)
                purpose = f"list the clusters of account {aws.account}"
                found = names or ecs.pages(purpose, "list_clusters", "clusterArns")
                return [_Cluster(ecs, name) for name in dict.fromkeys(map(short_name, found))]
        return []

    def _list(self, cluster: _Cluster) -> _Cluster | None:
        ecs, name = cluster.ecs, cluster.name
        subject = f"cluster {name} in {ecs.aws.region}"
        with self._noting(subject):
            try:
                arns = ecs.pages(f"list the services of {name}", "list_services", "serviceArns", cluster=name)
                cluster.services = list(dict.fromkeys(arns))
            except RemoteError as error:
                if error.code == "ClusterNotFoundException":
                    return None
                raise
            # One listing for the cluster takes a hundredth of the calls that one for each service would.
            tasks = list(ecs.pages(f"list the tasks of {name}", "list_tasks", "taskArns", cluster=name))
            for batch in batches(tasks, PAGE):
                for task in ecs.tasks(name, batch):
                    cluster.tasks[task.get("group", "")].append(slim_task(task))
        return cluster

    def _read(self, cluster: _Cluster, arns: Sequence[str]) -> list[ScannedService]:
        ecs, found = cluster.ecs, []
        read = functools.partial(self._scanner.outline, ecs)
        with self._noting(f"cluster {cluster.name} in {ecs.aws.region}"):
            views = [view for view in ecs.services(cluster.name, arns) if view.is_active]
            histories = self._histories(ecs, views)
            for view in views:
                with self._noting(str(view.id), view.id):
                    tasks = cluster.tasks.pop(f"service:{view.id.name}", [])
                    history, recent = histories.get(view.id, []), self._recent(ecs, view)
                    found.append(survey(view, tasks, history, read, recent=recent, keep=self._depth.keep))
        return found

    def _histories(self, ecs: Ecs, views: Sequence[ServiceView]) -> dict[ServiceId, list[Record]]:
        listed: dict[ServiceId, list[Mapping[str, Any]]] = {}
        for view in views:
            if self._depth.releases:
                with self._noting(str(view.id), view.id):
                    listed[view.id] = self._deployments(ecs, view)
        arns = [entry["targetServiceRevisionArn"] for entries in listed.values() for entry in entries]
        described: dict[str, Mapping[str, Any]] = {}
        with self._noting(f"deployment history in {ecs.aws.region}"):
            found = ecs.service_revisions(list(dict.fromkeys(arns)))
            described = {revision["serviceRevisionArn"]: revision for revision in found}
        return {
            service: [
                _record(entry, described[entry["targetServiceRevisionArn"]])
                for entry in entries
                if entry["targetServiceRevisionArn"] in described
            ]
            for service, entries in listed.items()
        }

    def _deployments(self, ecs: Ecs, view: ServiceView) -> list[Mapping[str, Any]]:
        own = own_deployments(ecs, view, "SUCCESSFUL", "IN_PROGRESS")
        completed = [entry for entry in own if entry["status"] == "SUCCESSFUL"]
        return [entry for entry in own if entry["status"] != "SUCCESSFUL"] + completed[: self._depth.releases]

    def _recent(self, ecs: Ecs, view: ServiceView) -> Sequence[str]:
        if not self._depth.keep or view.primary is None:
            return ()
        # A service that is still on its template is about to leave it for its own family.
        family = family_of(view.primary.revision)
        if not self._scanner.outline(ecs, view.primary.revision).uses:
            family = family.removesuffix(TEMPLATE_SUFFIX)
        key = (view.id.account, view.id.region, family)
        listed = self._listings.get(
            key, lambda: [a for a in ecs.active_revisions(family) if family_of(a) == family]
        )
        self._revisions[key] = listed
        return listed[: self._depth.keep]

    def _loose(self, cluster: _Cluster) -> list[Use]:
        with self._noting(f"tasks of cluster {cluster.name} in {cluster.ecs.aws.region}"):
            read = functools.partial(self._scanner.outline, cluster.ecs)
            return uses_of_tasks(_flat(cluster.tasks.values()), read) if self._depth.keep else []
        return []


def require_clusters(names: Iterable[str], known: Collection[str]) -> None:
    for name in map(short_name, names):
        if name not in known:
            hint = suggest(name, known) if known else "Check its name, the region and the profile."
            raise NotFoundError(f"there is no cluster {shown(name)} in the regions that were scanned. {hint}")


def _record(entry: Mapping[str, Any], revision: Mapping[str, Any]) -> Record:
    images = {
        image["containerName"]: (image.get("image", ""), image.get("imageDigest"))
        for image in revision.get("containerImages", [])
    }
    return Record(
        deployment_id_of(entry), revision["taskDefinition"], entry["status"] == "SUCCESSFUL", images
    )


def _flat(lists: Iterable[Iterable[T]]) -> list[T]:
    return [item for items in lists for item in items]
