"""The engine checks one resource at a time, so a preview reads its services in the background."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress

from steady_ecs.aws.ecs import Ecs
from steady_ecs.aws.session import Aws
from steady_ecs.errors import SteadyEcsError
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.revision import Revision
from steady_ecs.rollout.context import Context
from steady_ecs.threads import Memo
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

    def start(
        self, context: Context, read_last_run: Callable[[], LastRun], followed: Iterable[str]
    ) -> Future[LastRun]:
        """`followed` are images whose tags the preview will ask for."""

        def read() -> LastRun:
            last_run = read_last_run()
            for image in followed:  # Queued behind the other services, which the engine asks for sooner.
                self._pool.submit(_resolve, context, image)
            return last_run

        return self._pool.submit(read)

    def stop(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def _resolve(context: Context, image: str) -> None:
    with suppress(SteadyEcsError):
        reference = parse_reference(image)
        # Other registries may need a login, which only the container's own check has.
        if reference.ecr and not reference.digest:
            context.images.digest(reference)
