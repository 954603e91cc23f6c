"""Tags a running service just before it is imported: older engines import only what already matches."""

from __future__ import annotations

from typing import Any

from pulumi.dynamic import CreateResult, DiffResult

from steady_ecs.adopt.adopt import claim
from steady_ecs.providers import run
from steady_ecs.providers.host import Provider, only, without_traceback


class ClaimProvider(Provider):
    """Adds our tags, once. From then on `aws.ecs.Service` owns them."""

    def diff(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> DiffResult:
        return DiffResult(changes=False)

    def create(self, props: dict[str, Any]) -> CreateResult:
        with without_traceback():
            context = run.context_of(props, writing=True)
            claim(
                context,
                props["cluster"],
                props["service_name"],
                props["template_family"],
                props.get("member_tags"),
            )
        return CreateResult("claim", only(props))
