"""What a service runs, as a value. `read.py` makes it."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import field
from functools import cached_property
from typing import Any

from steady_ecs.errors import RefusedError
from steady_ecs.frozen import frozen
from steady_ecs.model.one_off import OneOff
from steady_ecs.model.ownership import Ownership, secret_values
from steady_ecs.model.pause import Pause
from steady_ecs.model.renames import earlier_names
from steady_ecs.model.revision import Container, Revision, floats, image_if_valid
from steady_ecs.model.service import Deployment, ServiceView
from steady_ecs.release.value import Owners
from steady_ecs.rollout.first_start import FirstStart


@frozen
class Template:
    """The task definition that the code declares. It says who owns what."""

    revision: Revision
    owners: Mapping[str, Ownership]

    @property
    def before_rollout(self) -> Mapping[str, Any]:
        """The Service's argument if its `when` is "release". Otherwise it has only `when`, or is empty."""
        return next((owner.before_rollout for owner in self.owners.values() if owner.before_rollout), {})


@frozen
class Live:
    service: ServiceView
    revision: Revision | None = None
    """The revision that last completed, or None for the template. The family's newest may just have failed."""
    deployment_id: str | None = None
    reported: Mapping[str, tuple[str, ...]] | None = None
    """The digests that containers run under a tag, the intended one first. None if they were not read."""
    coming: Live | None = None
    """The service as it will be if the deployment in progress completes. That may be a rollback."""
    pause: Pause | None = None
    """Set if the deployment in progress waits to be continued."""
    is_overwritten: bool = False
    """It is somebody's release that our own write has just replaced, shown as if it had completed."""
    read_template: Callable[[], Template | None] = field(default=lambda: None, compare=False, repr=False)
    """Reads the template on first use, and only once. A preview never needs it."""

    @property
    def deployment(self) -> Deployment | None:
        """The one that `deployment_id` names, while the service still lists it."""
        return self.service.deployment(self.deployment_id or "")

    @property
    def heading(self) -> Live:
        """The service as it will be once any deployment in progress has completed."""
        return self.coming or self

    @property
    def template(self) -> Template | None:
        """None if Pulumi does not manage the service. Raises RefusedError if it does, and the template is gone."""
        return self.read_template()

    @property
    def owners(self) -> Owners:
        return self.owners_in(self.template) if self.template else None

    @property
    def owners_if_known(self) -> Owners:
        """None also if the template is gone."""
        return self.owners if self.template_if_any else None

    @property
    def release_migration(self) -> OneOff | None:
        """The command that the code declares for each new image."""
        declared = self.template.before_rollout if self.template else {}
        return OneOff(**declared) if declared.get("when") == "release" else None

    def owners_in(self, template: Template) -> Mapping[str, Ownership]:
        """Who owns what, by the running containers' names. A failed update may have renamed one in the template."""
        names = earlier_names(template.revision.containers, self.revision.containers if self.revision else {})
        return {names.get(name, name): owner for name, owner in template.owners.items()}

    @property
    def template_if_any(self) -> Template | None:
        """The template, or None if it is gone. For callers that must work without it."""
        with suppress(RefusedError):
            return self.template
        return None

    def secrets(self, *revisions: Revision) -> frozenset[str]:
        """The values to mask for these revisions. Without a template, their own labels say which they are."""
        template = self.template_if_any
        return secret_values(template.revision if template else Revision(self.service.arn, {}), *revisions)

    @cached_property
    def first_start(self) -> FirstStart | None:
        """Set while the revision is the service's first, and its tasks have not served yet."""
        marked = FirstStart.of(self.revision) if self.revision else None
        if marked and self.deployment and not self.service.has_served(self.deployment.created_at):
            return marked
        return None

    @property
    def release(self) -> Revision | None:
        """The revision, if it is one to go back to: neither a placeholder nor an unproven first start."""
        return self.revision if self.revision and self.revision.is_release and not self.first_start else None

    @property
    def released(self) -> dict[str, Container]:
        """The containers whose image someone has chosen to run."""
        return self.revision.released if self.revision else {}

    @property
    def is_starting(self) -> bool:
        """Whether its first tasks are on their way. ECS shows no deployment in progress for that."""
        return bool(self.first_start and self.service.desired_count and not self.is_stranded)

    @property
    def is_stranded(self) -> bool:
        """Whether ECS is on another deployment than the last completed one: one that failed, or is under way."""
        primary = self.service.primary
        return self.service.controller == "ECS" and primary is not None and primary.id != self.deployment_id

    @property
    def is_rolling_back(self) -> bool:
        return self.coming is not None and self.coming.deployment_id == self.deployment_id

    def running(self, container: str) -> frozenset[str]:
        """The digests that the container runs: none if unknown, several if its tasks disagree."""
        return frozenset(self._digests(container))

    def digest(self, container: str) -> str | None:
        """The one digest that the container is meant to run. None if that is unknown, or if it floats."""
        digests = self._digests(container)
        return digests[0] if digests and not floats(self.released[container]) else None

    @property
    def digests(self) -> dict[str, str]:
        return {name: digest for name in self.released if (digest := self.digest(name))}

    def _digests(self, container: str) -> tuple[str, ...]:
        image = image_if_valid(self.released[container]) if container in self.released else None
        if image is None or image.digest:
            return (image.digest,) if image and image.digest else ()
        assert self.reported is not None, "the service was read without its digests"
        return self.reported.get(container, ())
