"""Removes keep-tags and deregisters old revisions. It is the only code that can delete an image."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from steady_ecs.aws.ecr import Ecr
from steady_ecs.aws.session import Aws
from steady_ecs.errors import RefusedError, SteadyEcsError
from steady_ecs.fleet.leftovers import service_family
from steady_ecs.fleet.model import Depth, Fleet, ImageView, Location, RepositoryView, short_digest
from steady_ecs.fleet.prune_plan import PrunePlan, TagRemoval, needed_images, needed_revisions, plan_prune
from steady_ecs.fleet.regions import Regions, survey_regions
from steady_ecs.fleet.repositories import read_repositories, readers_of
from steady_ecs.fleet.scan import Scanner, require_clusters
from steady_ecs.fleet.scheduled import with_scheduled
from steady_ecs.model.identity import ServiceId, family_of, place_of, short_name
from steady_ecs.model.image_ref import EcrRepository
from steady_ecs.model.keep_tags import is_from, is_keep_tag, prefix_of, service_prefix
from steady_ecs.model.manifest import Manifest
from steady_ecs.model.names import TEMPLATE_SUFFIX
from steady_ecs.rollout.template import is_template_of
from steady_ecs.text import plural

DEFAULT_KEEP = 5


@dataclass
class Pruned:
    removed: list[TagRemoval] = field(default_factory=list)
    deregistered: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    """What was left or put back because the fleet changed meanwhile."""
    problems: list[str] = field(default_factory=list)


class Pruner:
    """Plans a prune and carries it out. It scans whole regions, because clusters share images and revisions."""

    def __init__(
        self,
        scanner: Scanner,
        clusters: Collection[str] = (),
        keep: int = DEFAULT_KEEP,
        *,
        deleted_services: bool = False,
    ) -> None:
        self._deleted_services = deleted_services
        self._regions = Regions()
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
        if not self._deleted_services:  # A cluster may have been deleted with its services.
            require_clusters(self._clusters, {name for *_, name in self.fleet.clusters})
        return plan_prune(
            self.fleet,
            lambda one: not self._clusters or one.cluster in self._clusters,
            self._keep,
            self._may_be_deleted,
        )

    def apply(self, shown: PrunePlan) -> Pruned:
        """Carries out what still holds of the plan. AWS has no transactions, so it scans before and after."""
        result = Pruned()
        if shown.is_empty:
            return result
        plan = shown.confirmed_by(self.plan())
        tags, revisions = len(shown.removals) - len(plan.removals), len(shown.revisions) - len(plan.revisions)
        if tags or revisions:
            left = f"{plural(tags, 'keep-tag')} and {plural(revisions, 'revision')}"
            result.notes.append(f"Left {left} of the plan, because services or images changed since.")
        if plan.removals:
            self._remove_tags(plan.removals, result)
        families = defaultdict(list)
        if not result.problems:
            for arn in plan.revisions:
                families[arn.rpartition(":")[0]].append(arn)
        jobs = list(families.values())
        self._scanner.each("revisions deregistered", lambda arns: self._deregister(arns, result), jobs, len)
        return result

    def _scan(self) -> Fleet:
        fleet = self._scanner.services((), Depth(history=True, earlier_images=True, keep=self._keep))
        if self._deleted_services and not fleet.gaps:
            fleet, self._regions = survey_regions(self._scanner, fleet)
        fleet, now = with_scheduled(self._scanner, fleet), datetime.now(UTC)
        return read_repositories(
            self._scanner, fleet, now, kept_indexes=True, also=self._regions.repositories
        )

    def _may_be_deleted(self, tag: str) -> bool:
        is_scanned = self._deleted_services and is_from(tag, self._scanner.places, self._clusters)
        return is_scanned and prefix_of(tag) not in self._regions.declared

    def _remove_tags(self, removals: Sequence[TagRemoval], result: Pruned) -> None:
        planned = defaultdict(list)
        for removal in removals:
            planned[removal.repository].append(removal)
        readers = readers_of(self._scanner, self.fleet, planned)
        jobs = [_RepositoryPruner(readers[where][0], where, tags) for where, tags in planned.items()]
        self._scanner.each("repositories pruned", lambda job: job.run(result), jobs)
        self.fleet = self._scan()
        unread = [*(gap.problem for gap in self.fleet.gaps), *self.fleet.unread_schedules.values()]
        if unread:
            result.problems.append(f"The removal could not be checked, so it is being undone. {unread[0]}")
        needed = needed_images(self.fleet)
        for job in jobs:
            for removal in job.tried:
                tags = self._tags_now(removal)
                if unread or (removal.tag not in tags and self._is_needed_again(removal, needed)):
                    job.restore(removal, result)
                elif removal.tag not in tags:
                    result.removed.append(removal)

    def _tags_now(self, removal: TagRemoval) -> Sequence[str]:
        repository = self.fleet.repositories.get(removal.repository, RepositoryView())
        return repository.images.get(removal.digest, ImageView()).tags

    def _is_needed_again(self, removal: TagRemoval, needed: Mapping[Location, set[str]]) -> bool:
        """Whether its own service needs the image again, or anyone does and no keep-tag is left on it."""
        if removal.digest not in needed[removal.repository]:
            return False
        owners = (one for one in self.fleet.services if service_prefix(one.id) == prefix_of(removal.tag))
        own = (use for service in owners for use in service.uses)
        is_kept = any(map(is_keep_tag, self._tags_now(removal)))
        return any(removal.digest in use.digests for use in own) or not is_kept

    def _deregister(self, arns: Sequence[str], result: Pruned) -> None:
        """Deregisters revisions of one family. That takes a second each, so its services are read again each time."""
        place = place_of(arns[0])
        users = [
            service.id
            for service in self.fleet.services
            if service.id.place == place
            and (
                family_of(arns[0]) in map(family_of, service.revisions)
                or not set(arns).isdisjoint(self.fleet.replaced_templates.get(service.id, ()))
            )
        ]
        used = needed_revisions(self.fleet)
        try:
            for arn in arns:
                is_spare = self._is_still_deleted(arn) if arn in self.fleet.leftovers else bool(users)
                if not is_spare or arn in used or any(self._is_deploying(user, arn) for user in users):
                    result.notes.append(
                        f"Left {short_name(arn)}, because its services changed since the plan."
                    )
                    continue
                ecs = self._scanner.ecs_of(*place)
                ecs.call(f"deregister {short_name(arn)}", "deregister_task_definition", taskDefinition=arn)
                result.deregistered.append(arn)
        except SteadyEcsError as error:
            result.problems.append(str(error))

    def _is_still_deleted(self, leftover: str) -> bool:
        """False once the revision's service is back, or an update has registered a template for it."""
        service = self.fleet.leftovers[leftover]
        ecs = self._scanner.ecs_of(*service.place)
        template = ecs.newest_revision(service_family(leftover) + TEMPLATE_SUFFIX)
        if template and template.arn not in self.fleet.leftovers and is_template_of(service, template):
            return False
        return ecs.active_service(service.cluster, service.name) is None

    def _is_deploying(self, service: ServiceId, revision: str) -> bool:
        view = self._scanner.ecs_of(*service.place).service(service.cluster, service.name)
        return view is not None and any(one.revision == revision for one in view.deployments)


class _RepositoryPruner:
    """Removes keep-tags from one repository, and saves their manifests so that it can put an image back."""

    def __init__(self, aws: Aws, repository: EcrRepository, planned: Sequence[TagRemoval]) -> None:
        self.tried: list[TagRemoval] = []
        self._repository = repository
        self._ecr = Ecr(aws, repository)
        self._planned = planned
        self._manifests: Mapping[str, Manifest | SteadyEcsError] = {}

    def run(self, result: Pruned) -> None:
        try:
            digests = [removal.digest for removal in self._planned]
            self._manifests = self._ecr.manifests(digests)
            # An archived image has no manifest to save, so it is left as it is.
            self.tried = [
                one for one in self._planned if isinstance(self._manifests.get(one.digest), Manifest)
            ]
            tags = [removal.tag for removal in self.tried]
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

    def restore(self, removal: TagRemoval, result: Pruned) -> None:
        manifest = self._manifests[removal.digest]
        assert isinstance(manifest, Manifest)
        image = f"{self._repository.name}@{short_digest(removal.digest)}"
        try:
            self._ecr.add_tag(manifest, removal.tag)
            owner = removal.service or "a deleted service"
            result.notes.append(f"Put the keep-tag of {owner} back on {image}: it may be in use.")
        except SteadyEcsError as error:
            result.problems.append(f"{image} may be in use, and its keep-tag could not be put back. {error}")
