"""Sets an autoscaler's minimum and maximum when the code changes them.

Scheduled actions change them too, so Pulumi ignores them on the scalable target itself.
"""

from __future__ import annotations

from typing import Any

from steady_ecs.providers import run
from steady_ecs.providers.host import Provider, only


class ScalingRangeProvider(Provider):
    state_id = "scaling-range"
    tracked = ("resource_id", "min", "max")

    def apply(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        run.context_of(news, writing=True).aws.call(
            f"set the scaling range of {news['resource_id']}",
            "application-autoscaling",
            "register_scalable_target",
            ServiceNamespace="ecs",
            ScalableDimension="ecs:service:DesiredCount",
            ResourceId=news["resource_id"],
            MinCapacity=news["min"],
            MaxCapacity=news["max"],
        )
        return only(news, *self.tracked)
