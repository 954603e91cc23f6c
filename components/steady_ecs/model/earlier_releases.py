"""The tags that carry a service's releases over to the service that replaces it. Their format is stored.

Joined in order, their values are `<service> + <release> + <release> ...`, newest release first:

    <service>   12 hexadecimal digits of the SHA-256 of the new service's `cluster/name`
    <release>   <family:number> <deployment id> <seconds since 1970> [<container>@<digest> ...]

A digest is listed only where the revision names a tag. Another format must use other keys.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from steady_ecs.model.identity import ServiceId, short_name
from steady_ecs.model.keep_tags import hashed
from steady_ecs.model.names import EARLIER_RELEASES_TAG
from steady_ecs.model.tag_text import split, unescape

MOST_TAGS = 8
_SEPARATOR = " + "
_RELEASE = re.compile(r"([\w-]+:\d+) (\S+) (\d{10})((?: [\w-]+@sha256:[0-9a-f]{64})*)", re.ASCII)


@dataclass(frozen=True, slots=True)
class DeploymentRecord:
    """A past deployment, before its revision is read."""

    revision: str
    deployment: str
    finished_at: datetime
    digests: Mapping[str, str]
    """By container: the digest that ECS held its tasks to."""
    images: Mapping[str, str] = field(default_factory=dict)
    """By container: the reference. Only ECS's own records have it."""


def to_tags(records: Sequence[DeploymentRecord], service: ServiceId, room: int = MOST_TAGS) -> dict[str, str]:
    """As many of `records` as fit in `room` tags."""
    for count in range(len(records), 0, -1):
        text = _SEPARATOR.join([hashed(str(service)), *map(_as_text, records[:count])])
        values = split(text, len(text), "the list of releases")
        if len(values) <= min(room, MOST_TAGS):
            return dict(zip(_keys(), values, strict=False))
    return {}


def from_tags(tags: Mapping[str, str], service: ServiceId) -> list[DeploymentRecord]:
    """Nothing if the tags were written for another service. A damaged list counts up to the damage."""
    text = "".join(unescape(tags[key]) for key in itertools.takewhile(tags.__contains__, _keys()))
    owner, *entries = text.split(_SEPARATOR)
    if owner != hashed(str(service)):
        return []
    records = []
    for match in map(_RELEASE.fullmatch, entries):
        if match is None:
            break
        revision, deployment, seconds, pairs = match.groups()
        finished_at = datetime.fromtimestamp(int(seconds), UTC)
        digests = dict(pair.split("@") for pair in pairs.split())
        records.append(DeploymentRecord(revision, deployment, finished_at, digests))
    return records


def _as_text(record: DeploymentRecord) -> str:
    digests = [f"{name}@{digest}" for name, digest in sorted(record.digests.items())]
    seconds = str(int(record.finished_at.timestamp()))
    return " ".join([short_name(record.revision), record.deployment, seconds, *digests])


def _keys() -> Iterator[str]:
    return (f"{EARLIER_RELEASES_TAG}-{part}" for part in range(1, MOST_TAGS + 1))
