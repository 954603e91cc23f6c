"""Releases keep-tags and deregisters old revisions. It is the only code that can delete an image."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TypeVar

from steady_ecs.aws.ecr import Ecr
from steady_ecs.aws.ecs import PAGE
from steady_ecs.aws.session import Aws
from steady_ecs.errors import RefusedError, SteadyEcsError
from steady_ecs.fleet.model import Fleet, Held, Location, Stock, short_digest
from steady_ecs.fleet.prune_plan import PrunePlan, Release, needed_images, plan_prune
from steady_ecs.fleet.repositories import readers_of, take_stock
from steady_ecs.fleet.scan import Depth, Scanner, require_clusters
from steady_ecs.model.identity import ServiceId, family_of, short_name
from steady_ecs.model.image_ref import EcrRepository
from steady_ecs.model.keep_tags import is_keep_tag
from steady_ecs.model.manifest import Manifest
from steady_ecs.text import plural

T = TypeVar("T")

DEFAULT_KEEP = 5


@dataclass
class Pruned:
    released: list[Release] = field(default_factory=list)
    deregistered: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left or put back because the fleet changed meanwhile."""
    problems: list[str] = field(default_factory=list)


class Pruner:
    """Always scans whole regions: another cluster may use the images and revisions of the chosen ones."""

    def __init__(self, scanner: Scanner, clusters: Collection[str] = (), keep: int = DEFAULT_KEEP) -> None:
        self._scanner = scanner
        self._clusters = {short_name(name) for name in clusters}
        self._keep = keep
        self.fleet = Fleet()

    def plan(self) -> PrunePlan:
        """Raises RefusedError if anything could not be read."""
        self.fleet = self._scan()
        if gaps := self.fleet.gaps:
            listed = "".join(f"\n  - {gap.subject}: {gap.problem}" for gap in gaps[:10])
            raise RefusedError(
                f"Nothing was removed, because {plural(len(gaps), 'part')} could not be read:{listed}"
            )
        require_clusters(self._clusters, {name for *_, name in self.fleet.clusters})
        return plan_prune(
            self.fleet, lambda one: not self._clusters or one.cluster in self._clusters, self._keep
        )

    def apply(self, shown: PrunePlan) -> Pruned:
        """ECS and ECR have no transactions, so it looks again both before and after removing tags."""
        result = Pruned()
        if shown.is_empty:
            return result
        plan = shown.confirmed_by(self.plan())
        tags, revisions = len(shown.releases) - len(plan.releases), len(shown.revisions) - len(plan.revisions)
        if tags or revisions:
            left = f"{plural(tags, 'keep-tag')} and {plural(revisions, 'revision')}"
            result.notes.append(f"Left {left} of the plan, because services or images changed since.")
        if plan.releases:
            self._release(plan.releases, result)
        families = defaultdict(list)
        for arn in plan.revisions if not result.problems else ():
            families[arn.rpartition(":")[0]].append(arn)
        jobs = list(families.values())
        self._scanner.each("revisions deregistered", lambda arns: self._deregister(arns, result), jobs, len)
        return result

    def _scan(self) -> Fleet:
        services = self._scanner.services((), Depth(releases=PAGE, keep=self._keep))
        return take_stock(self._scanner, services, datetime.now(UTC), kept_indexes=True)

    def _release(self, releases: Sequence[Release], result: Pruned) -> None:
        readers = readers_of(self._scanner, self.fleet)
        planned = defaultdict(list)
        for release in releases:
            planned[release.repository].append(release)
        jobs = [_Removal(self._scanner, readers[where][0], where, found) for where, found in planned.items()]
        self._scanner.each("repositories pruned", lambda job: job.run(result), jobs)
        self.fleet = self._scan()
        if self.fleet.gaps:
            gap = self.fleet.gaps[0]
            result.problems.append(f"The removal could not be checked, so it is being undone. {gap.problem}")
        needed = needed_images(self.fleet)
        for job in jobs:
            for release in job.tried:
                tags = self._tags_now(release)
                if self.fleet.gaps or (release.tag not in tags and self._is_missed(release, needed)):
                    job.restore(release, result)
                elif release.tag not in tags:
                    result.released.append(release)

    def _tags_now(self, release: Release) -> Sequence[str]:
        return self.fleet.stocks.get(release.repository, Stock()).images.get(release.digest, Held()).tags

    def _is_missed(self, release: Release, needed: Mapping[Location, set[str]]) -> bool:
        """Whether its own service needs the image again, or anyone does and no keep-tag is left on it."""
        if release.digest not in needed[release.repository]:
            return False
        own = (
            use for service in self.fleet.services if service.id == release.service for use in service.uses
        )
        return any(release.digest in use.digests for use in own) or not any(
            map(is_keep_tag, self._tags_now(release))
        )

    def _deregister(self, arns: Sequence[str], result: Pruned) -> None:
        """ECS deregisters one revision a second, so the family's services are read again for each."""
        region, account = arns[0].split(":")[3:5]
        users = [
            service.id
            for service in self.fleet.services
            if (service.id.account, service.id.region) == (account, region)
            and family_of(arns[0]) in map(family_of, service.revisions)
        ]
        used = {use.revision for use in self.fleet.loose}.union(*(s.revisions for s in self.fleet.services))
        try:
            for arn in arns:
                if not users or arn in used or any(self._is_deploying(user, arn) for user in users):
                    result.notes.append(
                        f"Left {short_name(arn)}, because its services changed since the plan."
                    )
                    continue
                ecs = self._scanner.ecs_of(users[0])
                ecs.call(f"deregister {short_name(arn)}", "deregister_task_definition", taskDefinition=arn)
                result.deregistered.append(arn)
        except SteadyEcsError as error:
            result.problems.append(str(error))

    def _is_deploying(self, service: ServiceId, revision: str) -> bool:
        view = self._scanner.ecs_of(service).service(service.cluster, service.name)
        return view is not None and any(found.revision == revision for found in view.deployments)


class _Removal:
    """The keep-tags of one repository. It holds their manifests, which are enough to put an image back."""

    def __init__(
        self, scanner: Scanner, aws: Aws, repository: EcrRepository, planned: Sequence[Release]
    ) -> None:
        self.tried: list[Release] = []
        self._repository = repository
        self._ecr = Ecr(aws, repository)
        self._planned = planned
        self._manifests: Mapping[str, Manifest | SteadyEcsError] = {}

    def run(self, result: Pruned) -> None:
        try:
            digests = [release.digest for release in self._planned]
            self._manifests = self._ecr.manifests(digests)
            # An archived image has no manifest to save, so it is left as it is.
            self.tried = [
                one for one in self._planned if isinstance(self._manifests.get(one.digest), Manifest)
            ]
            tags = [release.tag for release in self.tried]
            refused = self._ecr.remove_tags(tags)
        except SteadyEcsError as error:
            result.problems.append(str(error))
            return
        if skipped := len(self._planned) - len(tags):
            result.notes.append(
                f"Left {plural(skipped, 'keep-tag')} on archived images in {self._repository.name}."
            )
        for tag, reason in refused.items():
            is_child = reason.startswith("ImageReferencedByManifestList")
            (result.notes if is_child else result.problems).append(f"ECR kept {tag}: {reason}")

    def restore(self, release: Release, result: Pruned) -> None:
        manifest = self._manifests[release.digest]
        assert isinstance(manifest, Manifest)
        image = f"{self._repository.name}@{short_digest(release.digest)}"
        try:
            self._ecr.add_tag(manifest, release.tag)
            result.notes.append(f"Put the keep-tag of {release.service} back on {image}: it may be in use.")
        except SteadyEcsError as error:
            result.problems.append(f"{image} may be in use, and its keep-tag could not be put back. {error}")
