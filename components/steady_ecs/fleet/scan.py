"""Reads every service of many clusters, regions and accounts. It changes nothing."""

from __future__ import annotations

import functools
import pickle
import threading
import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import astuple, dataclass, field
from typing import TypeVar, cast

from steady_ecs.aws.ecs import PAGE, SERVICES_PER_CALL, Ecs, Task, batches
from steady_ecs.aws.session import Aws
from steady_ecs.errors import NotFoundError, RemoteError, SteadyEcsError
from steady_ecs.fleet.model import Depth, Fleet, Gap, Role, ScannedService, Use
from steady_ecs.fleet.past import joint_targets, read_past, released_together
from steady_ecs.fleet.survey import Outline, Past, outline_of, slim_task, survey, uses_of_tasks, with_releases
from steady_ecs.model.identity import ServiceId, family_of, short_name
from steady_ecs.model.names import TEMPLATE_SUFFIX, TEMPLATE_TAG
from steady_ecs.model.revision import Revision
from steady_ecs.model.service import ServiceView
from steady_ecs.release.member import Member, PastDeployment
from steady_ecs.rollout.template import is_template_of
from steady_ecs.text import shown, suggest
from steady_ecs.threads import Memo

T = TypeVar("T")
R = TypeVar("R")

Progress = Callable[[str, int, int], None]
"""Gets what is being counted, how many are done, and how many there are. Any thread may call it."""

WORKERS = 16


@dataclass
class _Cluster:
    ecs: Ecs
    name: str
    services: list[str] = field(default_factory=list)
    tasks: dict[str, list[Task]] = field(default_factory=lambda: defaultdict(list))
    """By task group. Reading a service removes its group, so the tasks that remain belong to no service."""
    pasts: list[Past] = field(default_factory=list)
    """The histories of the services that may be rolled back together."""

    @property
    def place(self) -> tuple[str, str, str]:
        return self.ecs.aws.account, self.ecs.aws.region, self.name


class _ScanEcs(Ecs):
    """Reads each revision once. They are kept compressed: a fleet's would take hundreds of megabytes."""

    def __init__(self, aws: Aws, revisions: Memo) -> None:
        super().__init__(aws)
        self._numbered = revisions
        self._newest = Memo()  # A family's newest revision changes, so the next scan reads it again.

    def revision(self, name_or_arn: str) -> Revision:
        read, name = super().revision, short_name(name_or_arn)
        memo = self._numbered if ":" in name else self._newest
        key = self.aws.account, self.aws.region, name
        packed = memo.get(key, lambda: zlib.compress(pickle.dumps(read(name_or_arn))))
        return cast("Revision", pickle.loads(zlib.decompress(packed)))


class Scanner:
    """Each of `accounts` is one identity in one region. A revision is read once, however often it scans."""

    def __init__(self, accounts: Sequence[Aws], progress: Progress = lambda *_: None) -> None:
        self._accounts = [aws.limited(retry_for=60, leave_room=True) for aws in accounts]
        self._progress = progress
        self._reached: dict[tuple[str, str], Aws] = {}
        self._outlines = Memo()
        self._revisions = Memo()

    @property
    def places(self) -> list[tuple[str, str]]:
        """The accounts and regions that were reached, with or without clusters."""
        return list(self._reached)

    def aws_of(self, account: str, region: str) -> Aws:
        return self._reached[account, region]

    def ecs_of(self, account: str, region: str) -> Ecs:
        return _ScanEcs(self.aws_of(account, region), self._revisions)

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
        return _Scan(self, depth).run(self._accounts, [short_name(name) for name in clusters])

    def claim(self, aws: Aws) -> bool:
        """Makes this the identity for its account and region. False if another profile has claimed them."""
        return self._reached.setdefault((aws.account, aws.region), aws) is aws

    def outline(self, ecs: Ecs, revision: str) -> Outline:
        return self._outlines.get(revision, lambda: outline_of(ecs.revision(revision)))


class _Scan:
    """One reading of every service."""

    def __init__(self, scanner: Scanner, depth: Depth) -> None:
        self._scanner = scanner
        self._depth = depth
        self._gaps: list[Gap] = []
        self._listings = Memo()
        self._revisions: dict[tuple[str, str, str], Sequence[str]] = {}
        self._replaced_templates: dict[ServiceId, Sequence[str]] = {}

    def run(self, accounts: Sequence[Aws], names: Sequence[str]) -> Fleet:
        each = self._scanner.each
        unique = list(dict.fromkeys(accounts))
        named = _flat(each("regions listed", functools.partial(self._clusters_of, names), unique))
        clusters = [one for one in each("clusters listed", self._list, named) if one]
        if not self._gaps:
            require_clusters(names, [cluster.name for cluster in clusters])
        work = [(one, batch) for one in clusters for batch in batches(one.services, SERVICES_PER_CALL)]
        services = _flat(each("services read", lambda job: self._read(*job), work, lambda job: len(job[1])))
        sets = _flat(released_together(cluster.pasts) for cluster in clusters)
        joint = defaultdict(list)
        for member, role, past in _flat(each("applications read", self._joint_targets, sets) if sets else ()):
            joint[member.service].append((role, past))
        services = [with_releases(one, joint[one.id]) for one in services]
        loose = _flat(map(self._loose, clusters)) if self._depth.keep else []
        services.sort(key=lambda one: astuple(one.id))
        places = [cluster.place for cluster in clusters]
        gaps = sorted(self._gaps, key=lambda gap: gap.subject)
        return Fleet(
            services,
            loose,
            gaps=gaps,
            clusters=places,
            revisions=self._revisions,
            replaced_templates=self._replaced_templates,
        )

    @contextmanager
    def _as_gap(self, subject: str, service: ServiceId | None = None) -> Iterator[None]:
        try:
            yield
        except SteadyEcsError as error:
            self._gaps.append(Gap(subject, str(error), service))

    def _clusters_of(self, names: Sequence[str], aws: Aws) -> list[_Cluster]:
        with self._as_gap(f"region {aws.region}"):
            if self._scanner.claim(aws):
                ecs = self._scanner.ecs_of(aws.account, aws.region)
                purpose = f"list the clusters of account {aws.account}"
                listed = names or ecs.pages(purpose, "list_clusters", "clusterArns")
                return [_Cluster(ecs, name) for name in dict.fromkeys(map(short_name, listed))]
        return []

    def _list(self, cluster: _Cluster) -> _Cluster | None:
        ecs, name = cluster.ecs, cluster.name
        subject = f"cluster {name} in {ecs.aws.region}"
        with self._as_gap(subject):
            try:
                cluster.services = ecs.service_arns(name)
            except RemoteError as error:
                if error.code == "ClusterNotFoundException":
                    return None
                raise
            # One listing for the cluster takes a hundredth of the calls that one for each service would.
            tasks = list(ecs.pages(f"list the tasks of {name}", "list_tasks", "taskArns", cluster=name))
            for batch in batches(tasks, PAGE):  # So that only one page of whole tasks is in memory.
                for task in ecs.tasks(name, batch):
                    cluster.tasks[task.get("group", "")].append(slim_task(task))
        return cluster

    def _read(self, cluster: _Cluster, arns: Sequence[str]) -> list[ScannedService]:
        ecs, services = cluster.ecs, []
        read = functools.partial(self._scanner.outline, ecs)
        with self._as_gap(f"cluster {cluster.name} in {ecs.aws.region}"):
            views = [view for view in ecs.services(cluster.name, arns) if view.is_active]
            for view in views:
                tasks, past = cluster.tasks.pop(f"service:{view.id.name}", []), Past()
                if self._depth.history:
                    with self._as_gap(str(view.id), view.id):
                        past = read_past(ecs, view, self._depth)
                if past.member:
                    cluster.pasts.append(past)
                with self._as_gap(str(view.id), view.id):
                    services.append(survey(view, tasks, past, read, self._recent(ecs, view)))
                    if self._depth.keep:
                        self._replaced_templates[view.id] = self._templates(ecs, view)[1:]
        return services

    def _joint_targets(self, members: Sequence[Member]) -> list[tuple[Member, Role, PastDeployment]]:
        with self._as_gap(", ".join(str(member.service) for member in members)):
            return list(joint_targets(members, self._depth))
        return []

    def _recent(self, ecs: Ecs, view: ServiceView) -> Sequence[str]:
        if not self._depth.keep or view.primary is None:
            return ()
        # A service that is still on its template is about to leave it for its own family.
        family = family_of(view.primary.revision)
        if not self._scanner.outline(ecs, view.primary.revision).uses:
            family = family.removesuffix(TEMPLATE_SUFFIX)
        listed = self._revisions[view.id.account, view.id.region, family] = self._active(ecs, family)
        return listed[: self._depth.keep]

    def _templates(self, ecs: Ecs, view: ServiceView) -> Sequence[str]:
        """The service's active templates, newest first. A family's only one is not read to see whose it is."""
        family = view.tags.get(TEMPLATE_TAG)
        listed = self._active(ecs, family) if family else ()
        return [arn for arn in listed if len(listed) == 1 or is_template_of(view.id, ecs.revision(arn))]

    def _active(self, ecs: Ecs, family: str) -> Sequence[str]:
        return self._listings.get(
            (ecs.aws.account, ecs.aws.region, family),
            lambda: [arn for arn in ecs.active_revisions(family) if family_of(arn) == family],
        )

    def _loose(self, cluster: _Cluster) -> list[Use]:
        with self._as_gap(f"tasks of cluster {cluster.name} in {cluster.ecs.aws.region}"):
            read = functools.partial(self._scanner.outline, cluster.ecs)
            return uses_of_tasks(_flat(cluster.tasks.values()), read)
        return []


def require_clusters(names: Iterable[str], known: Collection[str]) -> None:
    for name in map(short_name, names):
        if name not in known:
            hint = suggest(name, known) if known else "Check its name, the region and the profile."
            raise NotFoundError(f"there is no cluster {shown(name)} in the regions that were scanned. {hint}")


def _flat(lists: Iterable[Iterable[T]]) -> list[T]:
    return [item for items in lists for item in items]
