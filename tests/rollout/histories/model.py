"""What ECS holds, and where `rollback` should go. Nothing here uses the product's code."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Release:
    """What the pipeline owns: an image, and the variable GIT_HASH."""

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
    """Those of `app` that the code owns."""
    sidecar: str

    @property
    def configuration(self):
        return self.memory, self.variables, self.sidecar

    @property
    def is_healthy(self):
        return self.release.is_healthy and "SANDBOX_BEHAVIOUR" not in self.variables


@dataclass(frozen=True)
class Snapshot:
    revision: str
    content: Content
    count: int
    is_under_way: bool
    tasks: list
    """The revision and the digest of `app`, for each running task."""

    @property
    def is_serving(self):
        return self.tasks == [(self.revision, self.content.release.image.digest)] * self.count


class Ledger:
    """One service's releases. They form a pile: a new release goes on top, and `rollback` takes the top one off."""

    def __init__(self, box, seen, repository="web"):
        self.box, self.seen, self.repository = box, seen, repository
        self.pile = []
        self.completed = []
        """The revisions of the successful deployments, oldest first."""
        self.rollbacks = set()
        """The revisions that `rollback` registered."""
        self.failed = set()
        """The revisions that were reported as failed and taken back, whatever ECS recorded."""
        self.is_certain = True
        """False once ECS has recorded a success for something that cannot run, and nobody could correct that."""
        self._images = {}
        self._contents = {}
        self._counted = set()
        self._piles = {}

    def push(self, tag, behaviour="healthy"):
        return self.know(self.box.push(f"{self.repository}:{tag}", behaviour=behaviour), tag, behaviour)

    def know(self, image, commit, behaviour="healthy"):
        self._images[image.digest] = self._images[image.reference] = image, behaviour
        return Release(image.tag, commit, image, behaviour)

    @property
    def present(self):
        return self.pile[-1]

    @property
    def target(self):
        return self.pile[-2] if len(self.pile) > 1 else None

    def content(self, revision):
        if revision not in self._contents:
            definition = self.seen.ecs.describe_task_definition(taskDefinition=revision)["taskDefinition"]
            containers = {found["name"]: found for found in definition["containerDefinitions"]}
            variables = {entry["name"]: entry["value"] for entry in containers["app"].get("environment", [])}
            variables.pop("STEADY_ECS_IMAGE", None)
            image, behaviour = self._images[containers["app"]["image"].rpartition("@")[2]]
            release = Release(image.tag, variables.pop("GIT_HASH", None), image, behaviour)
            sidecar = containers.get("sidecar", {}).get("image", "").rpartition("@")[2]
            self._contents[revision] = Content(release, int(definition["memory"]), variables, sidecar)
        return self._contents[revision]

    def look(self):
        service = self.seen.service
        tasks = [
            (task["taskDefinitionArn"], container.get("imageDigest"))
            for task in self.seen.tasks
            for container in task["containers"]
            if container["name"] == "app"
        ]
        revision = service["taskDefinition"]
        is_under_way = service["deployments"][0]["rolloutState"] == "IN_PROGRESS"
        return Snapshot(revision, self.content(revision), service["desiredCount"], is_under_way, tasks)

    def exists(self, release):
        found = self.box.client("ecr").batch_get_image(
            repositoryName=self.repository, imageIds=[{"imageDigest": release.image.digest}]
        )
        return bool(found["images"])

    def catch_up(self):
        """Take in the deployments that have succeeded since the last call. Returns their revisions."""
        ecs, known = self.seen.ecs, len(self.completed)
        records = ecs.list_service_deployments(
            cluster=self.seen.cluster, service=self.seen.name, status=["SUCCESSFUL"], maxResults=100
        )["serviceDeployments"]
        for record in reversed(records):
            arn = record["targetServiceRevisionArn"]
            if arn not in self._counted:
                self._counted.add(arn)
                for found in ecs.describe_service_revisions(serviceRevisionArns=[arn])["serviceRevisions"]:
                    self._complete(found["taskDefinition"])
        return self.completed[known:]

    def _complete(self, revision):
        if "-template:" in revision or revision in self.failed:
            return
        content = self.content(revision)
        release = content.release
        self.completed.append(revision)
        self.is_certain &= content.is_healthy
        if self.pile and release == self.present:
            return
        below = self.pile
        if revision in self.rollbacks and release in self._piles:
            # Back to how things were, but for the releases that have been left since.
            below, since = self._piles[release]
            below = [earlier for earlier in below if earlier not in since]
        self.pile = [*(earlier for earlier in below if earlier != release), release]
        for _, since in self._piles.values():
            since.add(release)
        self._piles[release] = self.pile, set()
