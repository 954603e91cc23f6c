"""Lets a command that deploys at once do early what it would otherwise wait for."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from steady_ecs.errors import SteadyEcsError
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.revision import Container, image_if_valid, is_placeholder
from steady_ecs.model.service import ServiceView
from steady_ecs.registry.resolver import Memo
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.managed import TemplateReads
from steady_ecs.threads import each, in_background


class HeadStart:
    def __init__(self, context: Context) -> None:
        self.templates = TemplateReads(context)
        self._context = context
        self._images = Memo()

    def begin(self, services: Sequence[ServiceView]) -> None:
        for service in services:
            self.templates.begin(service)
        in_background(self._load, ("ecr", "iam", "logs"))

    def look_up(self, containers: Sequence[Container]) -> Mapping[str, str | SteadyEcsError]:
        """What private ECR says of those images that it holds by digest. Other registries wait for the checks."""

        def answer(container: Container) -> str | SteadyEcsError:
            try:
                return self._images.get(container["image"], lambda: self._context.digest(container))
            except SteadyEcsError as error:
                return error

        pinned = [
            container
            for container in containers
            if (image := image_if_valid(container)) and image.ecr and image.digest
            if not is_placeholder(container)
        ]
        return dict(zip((one["image"] for one in pinned), each(answer, pinned), strict=True))

    def _load(self, clients: Sequence[str]) -> None:
        """Each of these takes about as long as a call. Whoever needs one that failed here meets the error again."""
        parse_reference("scratch")
        for service in clients:
            self._context.aws.client(service)
