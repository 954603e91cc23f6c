"""What the providers of one Pulumi run share. They all live in one host process, which ends with the run."""

from __future__ import annotations

import functools
import json
import threading
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

from steady_ecs.aws.connection import connect_by_text
from steady_ecs.aws.session import Aws
from steady_ecs.errors import AccessDeniedError, RefusedError
from steady_ecs.model.identity import short_name
from steady_ecs.model.service import ServiceView
from steady_ecs.providers.host import is_known, show_progress, warn
from steady_ecs.providers.read_ahead import ReadAhead, RememberingEcs
from steady_ecs.registry.credentials import Login
from steady_ecs.registry.resolver import Images
from steady_ecs.report.outcome import Outcome
from steady_ecs.rollout.context import Context, for_rollouts
from steady_ecs.rollout.live import Live
from steady_ecs.threads import Memo
from steady_ecs.up import members
from steady_ecs.up.joint_release import JointRelease
from steady_ecs.up.last_run import LastRun
from steady_ecs.up.pins import Pin
from steady_ecs.up.successor import Successor

# The engine checks and diffs one resource at a time, so a long retry there holds up all the others.
_RETRY_READS_FOR = 20.0


@dataclass(frozen=True)
class Declaration:
    """From LastRun: what the code says of the service."""

    place: str
    """`cluster/service`. Empty if a preview does not know that yet."""
    area: str
    """`account/region`. Empty if a preview does not know that yet."""
    application: str | None
    starts_first: bool
    stops_first: bool
    """The code accepts downtime."""
    owner_tag: str
    containers: Sequence[str]
    is_protected: bool
    connection: str = field(repr=False)

    @property
    def release_key(self) -> tuple[str, str, str]:
        """The area, cluster and application. The members that share them are released together."""
        return self.area, self.place.partition("/")[0], self.application or ""


class ImageState(Enum):
    """From ImageDigest, for a container whose image the pipeline owns."""

    AWAITED = auto()
    """Its repository is still empty."""
    EDIT_IGNORED = auto()
    """The code's image was edited, but the pipeline has already released one."""


@dataclass
class Replacing:
    """From Replacement: the service that would be created if this one were replaced."""

    successor: Successor
    inputs: Mapping[str, Any] = field(repr=False)
    announcement: str = ""
    """The line that was printed, if the service will be replaced."""
    unrecorded: ServiceView | None = None
    """An empty service that may be missing from Pulumi's state."""


@dataclass
class RolloutCheck:
    """From the Rollout's `check`."""

    olds: dict[str, Any] = field(repr=False)
    news: dict[str, Any] = field(repr=False)
    """The Rollout's inputs, from which another member's Rollout can deploy this service too."""
    secret_fields: Sequence[str] = ()
    """The fields whose values must not be reported. Only a preview fills in this and the next."""
    has_nothing_to_do: bool = False


@dataclass(frozen=True)
class Arrived:
    """From the Rollout: it has succeeded on the service that the code now declares."""

    finish_move: Callable[[], Outcome | None] = lambda: None
    """After a start-first move, this carries over any release that has reached the old service since."""


@dataclass
class ServiceRun:
    """What the children of one Service pass to each other. None means that the child has not had its turn.

    None of this can travel as an output: outputs are only saved when a resource changes, and a pipeline's release
    must change nothing.
    """

    owner: str
    """The URN of the Service."""
    reading: LastRun | Future[LastRun]
    """A preview reads the service in the background, and uses that one read for everything."""
    declared: Declaration
    images: dict[str, ImageState] = field(default_factory=dict)
    asked: dict[str, Pin] = field(default_factory=dict)
    """Each container's image as the code declares it, with its digest, if they are known."""
    other_members: Sequence[members.OtherMember] = field(default=(), repr=False)
    replacing: Replacing | None = None
    checked: RolloutCheck | None = None
    was_planned_unchecked: bool = False
    """Another member has planned its rollout before its `check`, and so without its old inputs."""
    arrived: Arrived | None = None

    def containers_with(self, state: ImageState) -> set[str]:
        return {name for name, found in self.images.items() if found is state}

    @property
    def is_previewed(self) -> bool:
        return isinstance(self.reading, Future)

    @property
    def last_run(self) -> LastRun:
        return self.reading.result() if isinstance(self.reading, Future) else self.reading

    @property
    def leaving(self) -> Live | None:
        """The service that a new name or cluster replaces. A name or cluster that is not known yet counts as new."""
        return self.last_run.predecessor or (None if self.declared.place else self.last_run.live)


services: dict[str, ServiceRun] = {}
"""By the URN of the Service."""
releases: dict[tuple[str, str, str], JointRelease] = {}
"""By `Declaration.release_key`."""
failed = threading.Event()
"""Is set once a resource of any Service has failed."""
checking = threading.Condition()
"""Is notified when a Rollout has been checked."""


def place_of(props: Mapping[str, Any]) -> str:
    """`cluster/service`. Empty if the inputs do not say, or a preview does not know."""
    cluster, name = props.get("cluster"), props.get("service_name")
    return f"{short_name(cluster)}/{name}" if cluster and name and is_known(cluster, name) else ""


def area_of(props: Mapping[str, Any]) -> str:
    """The account and region. One stack may have a service of the same name and cluster in several."""
    account, connection = props.get("account"), props["connection"]
    return f"{account}/{json.loads(connection)['region']}" if is_known(account, connection) else ""


def service_at(area: str, place: str) -> ServiceRun | None:
    """The Service that declares `cluster/service` in this account and region."""
    for service in list(services.values()):
        if place and service.declared.place == place and service.declared.area == area:
            return service
    return None


def is_refresh(props: Mapping[str, Any]) -> bool:
    """A refresh calls `diff` with no `check` before it. We store nothing that it could update."""
    return props["owner"] not in services


def service_run(props: Mapping[str, Any]) -> ServiceRun:
    if props["owner"] not in services:
        raise RefusedError(
            "The service's last run was not read, so its release could be lost. With --target, name all of "
            "the Service's children, or add --target-dependents to the Service itself."
        )
    return services[props["owner"]]


def context_of(props: Mapping[str, Any], *, writing: bool = False) -> Context:
    """Checks the account first. With another account's credentials the service would seem not to exist yet."""
    aws = connect_by_text(props["connection"])
    expected = props.get("account")
    if expected and is_known(expected) and aws.account != expected:
        raise AccessDeniedError(
            f"The service is in account {expected}, but steady-ecs's own calls use credentials of account "
            f"{aws.account}. Check the AWS provider's settings and the environment."
        )
    logins = {
        name: Login(login["username"], login["password"])
        for name, login in (props.get("logins") or {}).items()
        if is_known(login)
    }
    if writing:
        return Context(
            for_rollouts(aws),
            progress=functools.partial(show_progress, props.get("owner", "")),
            logins=logins,
            leads_with_stage=True,
            notice=functools.partial(warn, props.get("owner", "")),
        )
    aws = aws.limited(retry_for=_RETRY_READS_FOR)
    return Context(aws, ecs=_ecs(aws), images=_images(aws), logins=logins)


@functools.cache
def read_ahead() -> ReadAhead:
    return ReadAhead()


@functools.cache
def memo() -> Memo:
    """For what several services would each look up."""
    return Memo()


def forget() -> None:
    """Start a new run in the same process."""
    read_ahead().stop()
    services.clear()
    releases.clear()
    failed.clear()
    for cached in (read_ahead, memo, _ecs, _images):
        cached.cache_clear()


@functools.cache
def _ecs(aws: Aws) -> RememberingEcs:
    return RememberingEcs(aws)


@functools.cache
def _images(aws: Aws) -> Images:
    """A tag is resolved once in a run, so services that share a sidecar get the same digest."""
    return Images(aws, cache=True)
