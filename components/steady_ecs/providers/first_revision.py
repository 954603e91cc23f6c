"""A real revision for the services that cannot start empty and be moved: daemons, and CodeDeploy's."""

from __future__ import annotations

from typing import Any

from pulumi.dynamic import DiffResult

from steady_ecs.errors import RefusedError
from steady_ecs.model.names import BUILT_FOR_TAG, SERVICE_TAG, START_COUNT_TAG
from steady_ecs.model.revision import Revision, has_placeholder
from steady_ecs.model.tag_text import MOST_TAGS
from steady_ecs.providers import run
from steady_ecs.providers.host import Provider, differ, only
from steady_ecs.providers.new_member import release_to_join
from steady_ecs.rollout.compare import plan_for
from steady_ecs.up.plan import Desired, desired_definition


class FirstRevisionProvider(Provider):
    state_id = "first-revision"

    def diff(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> DiffResult:
        """The revision is renewed whenever the service is about to be created.

        The input `identity` holds the fields whose change replaces the service.
        """
        if run.is_refresh(_news):
            return DiffResult(changes=False)
        is_missing = run.service_run(_news).last_run.live is None
        return DiffResult(changes=is_missing or differ(_olds, _news, "identity"))

    def apply(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        return only(news, "identity") | {"revision": _revision_to_start_on(news).arn}


def _revision_to_start_on(news: dict[str, Any]) -> Revision:
    """The running revision if that is still the wanted one, or else a newly registered one."""
    context, service = run.context_of(news, writing=True), run.service_run(news)
    live = service.last_run.live
    template = context.ecs.revision(news["template"])
    desired = Desired(
        template, earlier=service.last_run.earlier_release, joins=release_to_join(context, service)
    )
    definition, _ = desired_definition(context, desired, live)
    if has_placeholder(definition):
        raise RefusedError(
            "This kind of service cannot wait for its first image. Push one, then run this again."
        )
    if live and live.release and live.release.active and not plan_for(context, live, definition).differences:
        return live.release
    tags = desired.tags(live) | {START_COUNT_TAG: str(news["start_count"])}
    if SERVICE_TAG in template.tags and len(tags) < MOST_TAGS:
        tags[BUILT_FOR_TAG] = template.tags[SERVICE_TAG]
    return context.ecs.register(definition, tags)
