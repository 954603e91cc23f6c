"""What ECS holds, and where `rollback` should go.

Nothing here uses the product's code. It reads the sandbox's own objects, so no fault or stale read can mislead it.
"""

from dataclasses import dataclass, field

SIDECAR = "sidecar"
BREAKS = "SANDBOX_BEHAVIOUR"
"""The variable that makes a container crash."""


@dataclass(frozen=True)
class Release:
    """An image, and the pipeline's variable GIT_HASH. Services with a repository each share it by its tag."""

    tag: str
    commit: str | None
    image: object = field(compare=False, repr=False)
    behaviour: str = field(default="healthy", compare=False, repr=False)

    @property
    def is_healthy(self):
        return self.behaviour == "healthy"

    @property
    def pinned(self):
        return f"{self.image.reference}@{self.image.digest}"


@dataclass(frozen=True)
class Content:
    """One revision."""

    release: Release
    memory: int
    variables: dict
    """Those of the main container, but for the release's."""
    sidecar: str

    @property
    def configuration(self):
        return self.memory, self.variables, self.sidecar

    @property
    def is_healthy(self):
        return self.release.is_healthy and BREAKS not in self.variables


@dataclass(frozen=True)
class Snapshot:
    """One service at one moment."""

    revision: str
    content: Content
    deployment: str
    count: int
    is_under_way: bool
    tasks: list = field(repr=False)
    """The revision and the main container's digest, for each running task."""
    known_revisions: frozenset = field(repr=False)
    """Each that the service has been given."""

    @property
    def release(self):
        return self.content.release

    @property
    def is_serving(self):
        return self.tasks == [(self.revision, self.release.image.digest)] * self.count

    @property
    def is_well(self):
        return self.is_serving and (self.content.is_healthy or not self.count)

    def runs(self, release):
        """Whether any task has the release's image."""
        return any(digest == release.image.digest for _, digest in self.tasks)


class Account:
    def __init__(self, box):
        self.box = box
        self._images = {}
        self._contents = {}

    def push(self, repository, tag, commit, behaviour="healthy", **options):
        image = self.box.push(f"{repository}:{tag}", behaviour=behaviour, **options)
        self._images[image.digest] = self._images[image.reference] = image, behaviour
        return Release(tag, commit, image, behaviour)

    def exists(self, release):
        repository = release.image.repository.partition("/")[2]
        reply = self.box.client("ecr").batch_get_image(
            repositoryName=repository, imageIds=[{"imageDigest": release.image.digest}]
        )
        return bool(reply["images"])

    def content(self, revision):
        if revision not in self._contents:
            family, _, number = revision.rpartition("/")[2].partition(":")
            definition = self._region().families[family][int(number) - 1]
            containers = {found["name"]: found for found in definition["containerDefinitions"]}
            sidecar = containers.pop(SIDECAR, {}).get("image", "").rpartition("@")[2]
            (main,) = containers.values()
            variables = {entry["name"]: entry["value"] for entry in main.get("environment", [])}
            variables.pop("STEADY_ECS_IMAGE", None)
            image, behaviour = self._images[main["image"].rpartition("@")[2]]
            release = Release(image.tag, variables.pop("GIT_HASH", None), image, behaviour)
            self._contents[revision] = Content(release, int(definition["memory"]), variables, sidecar)
        return self._contents[revision]

    def service(self, place):
        """The active service at (cluster, name), or None."""
        found = self._region().clusters[place[0]].services.get(place[1])
        return found if found and found.fields["status"] == "ACTIVE" else None

    def look(self, place):
        service = self.service(place)
        primary, revision = service.deployments[0], service.fields["taskDefinition"]
        tasks = [
            (task.fields["taskDefinitionArn"], _main(task).fields.get("imageDigest"))
            for task in service.tasks
            if task.running and task.wanted
        ]
        is_under_way = primary.state == "IN_PROGRESS"
        known = frozenset(one.definition["taskDefinitionArn"] for one in service.revisions.values())
        content = self.content(revision)
        return Snapshot(revision, content, primary.id, service.desired, is_under_way, tasks, known)

    def deployments_shown(self, place):
        """Those that the next DescribeServices lists."""
        service = self.service(place)
        if service and service.stale_reads and self.box.faults.ecs.stale_reads:
            return {one["id"] for one in (service.stale_view or {}).get("deployments", ())}
        return {one.id for one in service.deployments} if service else set()

    def next_read_misleads(self, place):
        """Whether the next DescribeServices lags behind the newest deployment, or behind the count."""
        service = self.service(place)
        if not (service and service.stale_reads and self.box.faults.ecs.stale_reads):
            return False
        is_shown = service.deployments[0].id in self.deployments_shown(place)
        return not is_shown or service.stale_view["desiredCount"] != service.desired

    def is_up(self, place):
        service = self.service(place)
        return bool(service) and any(task.running and task.wanted for task in service.tasks)

    def crashed_revisions(self, place):
        tasks = self._region().clusters[place[0]].tasks.values()
        return {
            task.fields["taskDefinitionArn"]
            for task in tasks
            if task.service and task.fields.get("stopCode") == "EssentialContainerExited"
        }

    def successes(self, place):
        """The id and the revision of each successful deployment, oldest first."""
        return [
            (rollout.target.id, rollout.target.definition["taskDefinitionArn"])
            for rollout in self.service(place).rollouts
            if rollout.status == "SUCCESSFUL"
        ]

    def pauses(self, place):
        """The status of each pause that the deployment under way has come to."""
        newest = self.service(place).rollouts[-1]
        return [hook["status"] for hook in newest.hooks] if newest.status == "IN_PROGRESS" else []

    def was_given(self, place, release):
        """Whether the service's last deployment was of this release, whatever became of it."""
        revision = self.service(place).rollouts[-1].target.definition["taskDefinitionArn"]
        return self.content(revision).release == release

    def tags_with_traffic(self, place):
        """The releases that a load balancer has ever sent production traffic to."""
        met = [rollout.target for rollout in self.service(place).rollouts if rollout.target.has_had_traffic]
        revisions = {target.definition["taskDefinitionArn"] for target in met}
        return {self.content(one).release.tag for one in revisions if "-template:" not in one}

    def one_offs(self, cluster):
        return [
            OneOff(self, task) for task in self._region().clusters[cluster].tasks.values() if not task.service
        ]

    def _region(self):
        with self.box._world() as world:
            return world.region(self.box.account, self.box.region)


class OneOff:
    """A task that RunTask started. It stays readable after ECS has forgotten it."""

    def __init__(self, account, task):
        self._task = task
        self.id = task.id
        self.release = account.content(task.fields["taskDefinitionArn"]).release
        overrides = task.fields["overrides"]["containerOverrides"]
        self.command = next(tuple(found["command"]) for found in overrides if "command" in found)

    def __repr__(self):
        return f"{self.command[0]} on {self.release.image.reference.rpartition('/')[2]}"

    @property
    def has_ended(self):
        return "exitCode" in _main(self._task).fields or not self._task.wanted

    @property
    def was_called_off(self):
        """It was stopped before its command began."""
        return not self._task.wanted and "startedAt" not in self._task.fields

    @property
    def has_passed(self):
        return _main(self._task).fields.get("exitCode") == 0


def _main(task):
    return next(container for container in task.containers if container.name != SIDECAR)


class Ledger:
    """One service's releases. They form a pile: a new release goes on top, and `rollback` takes the top one off."""

    def __init__(self, account):
        self._account = account
        self.completed = []
        """The revisions of the successful deployments that the pile is made of, oldest first."""
        self.rollbacks = set()
        """The revisions that `rollback` deployed."""
        self.failed = set()
        """The revisions that were reported as failed and taken back, whatever ECS recorded."""
        self.ever_completed = set()
        self.is_whole = True
        """False once something has happened after which more than one pile would be right."""
        self.has_way_back = False
        """True if `rollback` must find a release, though which one is unknown."""
        self._counted = set()

    def catch_up(self, place):
        """Takes in the deployments that have succeeded since the last call, and returns their revisions."""
        new = [
            (id_, revision) for id_, revision in self._account.successes(place) if id_ not in self._counted
        ]
        self._counted |= {id_ for id_, _ in new}
        revisions = [revision for _, revision in new if "-template:" not in revision]
        self.completed += revisions
        self.ever_completed |= set(revisions)
        return revisions

    def forget(self, revision, *, has_way_back=False):
        """From now on the pile starts at `revision`, and what lies below that is unknown."""
        self.completed, self.is_whole, self.has_way_back = [revision], False, has_way_back
        self.failed.discard(revision)

    @property
    def releases(self):
        """The revisions that `rollback --to` may be given."""
        return [revision for revision in self.completed if revision not in self.failed]

    @property
    def pile(self):
        pile, piles = [], {}
        for revision in self.releases:
            release, below = self._account.content(revision).release, pile
            if pile and release == pile[-1]:
                continue
            if revision in self.rollbacks and release in piles:
                # Back to how things were, but for the releases that have been left since.
                below, since = piles[release]
                below = [earlier for earlier in below if earlier not in since]
            elif revision in self.rollbacks and not self.is_whole:
                below = []  # It went back into the part of the pile that is unknown.
            pile = [*(earlier for earlier in below if earlier != release), release]
            for _, since in piles.values():
                since.add(release)
            piles[release] = pile, set()
        return pile

    @property
    def present(self):
        return self.pile[-1]

    @property
    def target(self):
        """Where `rollback` goes. None if there is no such release, or if that is unknown."""
        pile = self.pile
        return pile[-2] if len(pile) > 1 else None
