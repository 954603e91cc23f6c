"""A real revision for the services that cannot start empty and be moved: daemons, and CodeDeploy's."""

from __future__ import annotations

from typing import Any

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from steady_ecs.errors import RefusedError
from steady_ecs.model.names import BUILT_FOR_TAG, SERVICE_TAG, START_COUNT_TAG
from steady_ecs.model.revision import has_placeholder
from steady_ecs.model.tag_text import MOST_TAGS
from steady_ecs.providers import run
from steady_ecs.providers.host import Provider, differ, only, plain, without_traceback
from steady_ecs.providers.new_member import release_to_join
from steady_ecs.rollout.compare import plan_for
from steady_ecs.up.plan import Desired, desired_definition


class FirstRevisionProvider(Provider):
    def diff(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> DiffResult:
        """It is renewed whenever the service is about to be created. `identity` holds what would replace it."""
        if run.is_refresh(_news):
            return DiffResult(changes=False)
        is_missing = run.service_run(_news).last_run.live is None
        return DiffResult(changes=is_missing or differ(_olds, _news, "identity"))

    def create(self, props: dict[str, Any]) -> CreateResult:
        return CreateResult("first-revision", _register(plain(props)))

    def update(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> UpdateResult:
        return UpdateResult(_register(plain(_news)))


def _register(props: dict[str, Any]) -> dict[str, Any]:
    with without_traceback():
        context, last_run = run.context_of(props, writing=True), run.service_run(props).last_run
        template = context.ecs.revision(props["template"])
        joins = release_to_join(context, run.service_run(props))
        desired = Desired(template, earlier=last_run.earlier_release, joins=joins)
        definition, _ = desired_definition(context, desired, last_run.live)
        if has_placeholder(definition):
            raise RefusedError(
                "This kind of service cannot wait for its first image. Push one, then run this again."
            )
        live = last_run.live
        revision = live.release if live else None
        if not (live and revision and revision.active) or plan_for(context, live, definition).differences:
            tags = desired.tags(last_run.live) | {START_COUNT_TAG: str(props["start_count"])}
            if SERVICE_TAG in template.tags and len(tags) < MOST_TAGS:
                tags[BUILT_FOR_TAG] = template.tags[SERVICE_TAG]
            revision = context.ecs.register(definition, tags)
    assert revision is not None
    return only(props, "identity") | {"revision": revision.arn}
