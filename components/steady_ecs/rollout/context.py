"""What every operation works with."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from enum import StrEnum

from steady_ecs.aws.ecs import Ecs
from steady_ecs.aws.session import Aws
from steady_ecs.errors import SteadyEcsError
from steady_ecs.masking import Masker
from steady_ecs.model.author import Author
from steady_ecs.model.image_ref import Reference, parse_reference
from steady_ecs.model.revision import Container, credentials_of, image_of
from steady_ecs.registry.credentials import Login, login_from_secret
from steady_ecs.registry.resolver import Images
from steady_ecs.text import clipped, printable

_LONGEST_LINE = 4000


class Stage(StrEnum):
    """Where a rollout is, in a word. A terminal of 100 columns shows only nine characters of Pulumi's progress."""

    WAITING = "waiting"
    MIGRATING = "migrating"
    DEPLOYING = "new"
    PAUSED = "paused"
    WATCHING = "watching"
    GOING_BACK = "back"


def for_rollouts(aws: Aws) -> Aws:
    """The limits for rolling out many services at once.

    ECS registers one revision a second for a whole account, so they queue for minutes. Room is left for pipelines,
    and for the AWS provider, which backs off for minutes when it is throttled.
    """
    return aws.limited(retry_for=900, leave_room=True)


class Context:
    """`progress` gets one line at a time, and `notice` those that must stay in view.

    `logins` are registry credentials by container name.
    """

    def __init__(
        self,
        aws: Aws,
        *,
        progress: Callable[[str], None] = lambda _line: None,
        ecs: Ecs | None = None,
        images: Images | None = None,
        logins: Mapping[str, Login] | None = None,
        leads_with_stage: bool = False,
        notice: Callable[[str], None] | None = None,
    ) -> None:
        self._leads_with_stage = leads_with_stage
        self._stage = Stage.DEPLOYING
        self.aws = aws
        self.clock = aws.clock
        self.began_at = aws.clock.monotonic()
        self.ecs = ecs or Ecs(aws)
        self.images = images or Images(aws)
        self.author = Author.of_environment(os.environ)
        self.masker = Masker()
        self._hiding = threading.Lock()
        self._progress, self._notice = progress, notice or progress
        self._logins = logins or {}
        self._stored_logins: dict[str, Login | None] = {}

    def say(self, line: str, stage: Stage | None = None, tasks: str = "", *, must_stay: bool = False) -> None:
        """`stage` lasts until another is given. `tasks` is how many run, as in "1/2"."""
        self._stage = stage or self._stage
        if self._leads_with_stage:
            has_count = self._stage in (Stage.DEPLOYING, Stage.GOING_BACK)
            lead = f"{self._stage} {tasks}" if has_count else self._stage
            line = f"{lead:<9} {line}"
        (self._notice if must_stay else self._progress)(
            printable(clipped(self.masker.message(line), _LONGEST_LINE))
        )

    def hide(self, secrets: Iterable[str]) -> None:
        """From now on these values are masked in progress, logs and reports."""
        with self._hiding:
            self.masker = self.masker.with_secrets(secrets)

    def login(self, container: Container) -> Login | None:
        """None leaves it to Docker's configuration."""
        return self._logins.get(container["name"]) or self.login_in(credentials_of(container))

    def login_in(self, secret: str | None) -> Login | None:
        """The registry login that a Secrets Manager secret holds, if we may read it."""
        if not secret:
            return None
        if secret not in self._stored_logins:
            self._stored_logins[secret] = None
            with suppress(SteadyEcsError):  # Often only the execution role may read it.
                self._stored_logins[secret] = login_from_secret(self.aws, secret)
        return self._stored_logins[secret]

    def digest(self, container: Container, reference: Reference | None = None) -> str:
        return self.images.digest(reference or image_of(container), login=self.login(container))

    def is_part_of(self, container: Container, index: str, digest: str) -> bool | None:
        """Whether `digest` is one platform's image in `index`: Fargate may report either. None if unknown."""
        try:
            pinned = parse_reference(image_of(container).pinned(index))
            return digest in self.images.inspect(pinned, login=self.login(container)).children
        except SteadyEcsError:
            return None

    def is_among(self, container: Container, digest: str, running: frozenset[str]) -> bool:
        return digest in running or any(self.is_part_of(container, digest, other) for other in running)
