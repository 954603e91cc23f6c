"""The engine checks one resource at a time, so a preview reads its services in the background."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from steady_ecs.aws.ecs import Ecs
from steady_ecs.aws.session import Aws
from steady_ecs.errors import SteadyEcsError
from steady_ecs.model.names import TEMPLATE_SUFFIX
from steady_ecs.model.ownership import ownership_of
from steady_ecs.model.revision import Revision, tagged_image
from steady_ecs.registry.resolver import Memo
from steady_ecs.rollout.context import Context
from steady_ecs.up.last_run import LastRun

_THREADS = 8


class RememberingEcs(Ecs):
    """Caches task definitions, for previews. Their status is cached too, so a rollout must not use this."""

    def __init__(self, aws: Aws) -> None:
        super().__init__(aws)
        self._revisions = Memo()

    def revision(self, name_or_arn: str) -> Revision:
        read = super().revision
        if name_or_arn.startswith("arn:"):
            return self._revisions.get(name_or_arn, lambda: read(name_or_arn))
        newest = read(name_or_arn)
        return self._revisions.get(newest.arn, lambda: newest)


class ReadAhead:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_THREADS)

    def start(self, context: Context, read_last_run: Callable[[], LastRun]) -> Future[LastRun]:
        def read() -> LastRun:
            last_run = read_last_run()
            if last_run.live:  # Queued behind the other services, which the engine asks for sooner.
                self._pool.submit(_warm_caches, context, last_run.record.family)
            return last_run

        return self._pool.submit(read)

    def stop(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _warm_caches(context: Context, family: str) -> None:
    """Read the last template and resolve its followed ECR tags, which the preview will probably ask for."""
    with suppress(SteadyEcsError):
        template = context.ecs.revision(family + TEMPLATE_SUFFIX)
        for name, owner in ownership_of(template).items():
            tagged = tagged_image(template.containers[name])
            # Other registries may need a login, which only the container's own check has.
            if owner.image == "follow" and not owner.fixed and tagged and tagged.ecr:
                context.images.digest(tagged)
