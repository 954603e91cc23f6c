"""Tags on ECS resources."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from steady_ecs_sandbox.protocol import AwsError, Json, invalid

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region

_ALPHABET = re.compile(r"[\w .:/=+\-@]*")


def checked(tags: list[Json] | None, existing: dict[str, str] | None = None) -> dict[str, str]:
    if any("value" not in tag for tag in tags or []):
        raise AwsError("ClientException", "Tag value can not be null.")
    given = {tag.get("key", ""): tag["value"] for tag in tags or []}
    merged = {**(existing or {}), **given}
    if sum(not key.startswith("aws:") for key in merged) > 50:  # AWS's own tags do not count.
        raise invalid("A resource can have at most 50 tags.")
    for key, value in given.items():
        if not (1 <= len(key) <= 128 and len(value) <= 256 and _ALPHABET.fullmatch(key + value)):
            raise invalid(f"Some tags contain invalid characters or are too long: {key}")
        if key.lower().startswith("aws:") or value.lower().startswith("aws:"):
            raise invalid("Tag keys and values cannot start with aws:")
    return merged


def listed(region: Region, arn: str) -> list[Json]:
    return [{"key": key, "value": value} for key, value in region.tags.get(arn, {}).items()]


def included(region: Region, arn: str, params: Json) -> Json:
    return {"tags": listed(region, arn)} if "TAGS" in params.get("include", []) else {}


def _known_arn(region: Region, params: Json) -> str:
    arn: str = params["resourceArn"]
    if ":service/" in arn and arn.count("/") == 1:
        raise invalid("Long arn format must be used for tagging operations")
    if arn not in region.tags:
        raise invalid(f"The specified resource could not be found: {arn}")
    tasks = (task for cluster in region.clusters.values() for task in cluster.tasks.values())
    if ":task/" in arn and any(task.fields["taskArn"] == arn and not task.wanted for task in tasks):
        raise invalid("The specified task is stopped. Specify a running task and try again.")
    return arn


def tag_resource(region: Region, params: Json) -> Json:
    arn = _known_arn(region, params)
    region.tags[arn] = checked(params["tags"], region.tags[arn])
    return {}


def untag_resource(region: Region, params: Json) -> Json:
    arn = _known_arn(region, params)
    for key in params["tagKeys"]:
        region.tags[arn].pop(key, None)
    return {}


def list_tags_for_resource(region: Region, params: Json) -> Json:
    return {"tags": listed(region, _known_arn(region, params))}


OPERATIONS = (tag_resource, untag_resource, list_tags_for_resource)
