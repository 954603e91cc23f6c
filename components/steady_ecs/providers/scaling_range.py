"""Sets an autoscaler's minimum and maximum when the code changes them.

Scheduled actions change them too, so Pulumi ignores them on the scalable target itself.
"""

from __future__ import annotations

from typing import Any

from pulumi.dynamic import CreateResult, DiffResult, UpdateResult

from steady_ecs.providers import run
from steady_ecs.providers.host import Provider, differ, only, plain, without_traceback

_KEYS = ("resource_id", "min", "max")


class ScalingRangeProvider(Provider):
    def diff(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> DiffResult:
        return DiffResult(changes=differ(_olds, _news, *_KEYS))

    def create(self, props: dict[str, Any]) -> CreateResult:
        return CreateResult("scaling-range", _write(plain(props)))

    def update(self, _id: str, _olds: dict[str, Any], _news: dict[str, Any]) -> UpdateResult:
        return UpdateResult(_write(plain(_news)))


def _write(props: dict[str, Any]) -> dict[str, Any]:
    with without_traceback():
        aws = run.context_of(props, writing=True).aws
        aws.call(
            f"set the scaling range of {props['resource_id']}",
            "application-autoscaling",
            "register_scalable_target",
            ServiceNamespace="ecs",
            ScalableDimension="ecs:service:DesiredCount",
            ResourceId=props["resource_id"],
            MinCapacity=props["min"],
            MaxCapacity=props["max"],
        )
    return only(props, *_KEYS)
