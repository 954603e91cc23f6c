"""A stack's services, as its exported state records them. The export is decrypted, so it stays in memory."""

from __future__ import annotations

import dataclasses
import json
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, TypeVar, cast

from steady_ecs.errors import RefusedError
from steady_ecs.masking import Masker
from steady_ecs.model.identity import name_in
from steady_ecs.model.ownership import ImageMode
from steady_ecs.providers.host import FORMAT_VERSION, plain

IMAGE_TYPE = "pulumi-python:dynamic/steady-ecs:ImageDigest"
_LAST_RUN_TYPE = "pulumi-python:dynamic/steady-ecs:LastRun"
_ROLLOUT_TYPE = "pulumi-python:dynamic/steady-ecs:Rollout"

_SIGNATURE = ("4dabf18193072939515e22adb298388d", "1b47061264138c4ac30d75fd1eb44270")
# Callers act on these, and AWS shows them to anyone who may list services.
_IDENTIFIERS = frozenset(
    {"container", "config_key", "deployment", "deploying", "digest", "digests", "id", "image_mode", "kind"}
    | {"action", "level", "name", "operation", "resource", "revision", "rule", "service", "stack", "type"}
)

T = TypeVar("T")


@dataclass(frozen=True)
class Record:
    urn: str
    places: tuple[Mapping[str, Any], ...] = field(repr=False)
    """Inputs that say where the service is. They differ after a move that failed halfway."""
    rollout: Mapping[str, Any] = field(repr=False)
    """Empty until a rollout has succeeded."""
    modes: Mapping[str, ImageMode]
    declared: Mapping[str, str] = field(repr=False)


@dataclass(frozen=True)
class State:
    services: Mapping[str, Record] = field(default_factory=dict)
    masker: Masker = field(default_factory=Masker, repr=False)
    """For every secret in the state."""


def keys_by_urn(urns: Collection[str]) -> dict[str, str]:
    """Each service's key in a result: its name, or its URN where two share a name."""
    uses = Counter(map(name_in, urns))
    return {urn: name_in(urn) if uses[name_in(urn)] == 1 else urn for urn in urns}


def read_state(deployment: Mapping[str, Any] | None) -> State:
    secrets: set[str] = set()
    children: dict[str, dict[str, list[dict[str, Any]]]] = {}
    for resource in (deployment or {}).get("resources") or []:
        inputs = plain(_revealed(resource.get("inputs", {}), secrets))
        _revealed(resource.get("outputs", {}), secrets)
        is_ours = resource["type"] in (IMAGE_TYPE, _LAST_RUN_TYPE, _ROLLOUT_TYPE) and inputs.get("owner")
        if is_ours and not resource.get("delete"):
            if inputs["version"] > FORMAT_VERSION:
                raise RefusedError("This stack was last updated by a newer steady-ecs. Upgrade this one.")
            # The parent is used instead of the `owner` input, because renaming a stack rewrites only parents.
            children.setdefault(resource["parent"], {}).setdefault(resource["type"], []).append(inputs)
    keys = keys_by_urn(children)
    services = {
        keys[urn]: _record(urn, found)
        for urn, found in sorted(children.items())
        if found.keys() - {IMAGE_TYPE}
    }
    return State(services, Masker(secrets))


def _record(urn: str, children: Mapping[str, Sequence[dict[str, Any]]]) -> Record:
    rollouts, images = children.get(_ROLLOUT_TYPE, []), children.get(IMAGE_TYPE, [])
    return Record(
        urn,
        (*rollouts, *children.get(_LAST_RUN_TYPE, [])),
        rollouts[0] if rollouts else {},
        {image["container"]: image["mode"] for image in images},
        {image["container"]: image["declared"] for image in images},
    )


def _revealed(value: Any, secrets: set[str]) -> Any:
    if isinstance(value, list):
        return [_revealed(item, secrets) for item in value]
    if not isinstance(value, Mapping):
        return value
    if value.get(_SIGNATURE[0]) != _SIGNATURE[1]:
        return {key: _revealed(item, secrets) for key, item in value.items()}
    inner = _revealed(json.loads(value["plaintext"]), secrets)
    secrets.update(_texts(inner))
    return inner


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def masked(value: T, masker: Masker) -> T:
    """A copy of a result whose free text holds no secret."""

    def mask(item: Any) -> Any:
        if isinstance(item, str) and not isinstance(item, Enum):
            item = masker.message(item)
        elif isinstance(item, tuple):
            item = tuple(map(mask, item))
        elif isinstance(item, Mapping):
            item = {key: mask(each) for key, each in item.items()}
        elif dataclasses.is_dataclass(item) and not isinstance(item, type):
            texts = {name: mask(each) for name, each in vars(item).items() if name not in _IDENTIFIERS}
            item = dataclasses.replace(item, **texts)
        return item

    return cast("T", mask(value))
