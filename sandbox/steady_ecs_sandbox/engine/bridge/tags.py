"""The input `tagsAll`, which pulumi-aws adds so that a change of the provider's default tags is a change."""

from typing import Any

from steady_ecs_sandbox.engine.bridge.catalog import Type
from steady_ecs_sandbox.engine.bridge.values import UNKNOWN, has_unknown


def with_all_tags(kind: Type, inputs: dict[str, Any], provider: dict[str, Any]) -> dict[str, Any]:
    """`provider` is the provider's configuration, in Terraform's form."""
    fields = kind.shape.fields
    if not (kind.uses_plugin_sdk and {"tags", "tags_all"} <= fields.keys()) or fields["tags"].computed:
        return inputs
    own = inputs.get("tags") or {}
    if has_unknown(own) or not isinstance(own, dict):
        return inputs | {"tagsAll": UNKNOWN}
    [defaults], [ignored] = (provider[name] or [{}] for name in ("default_tags", "ignore_tags"))
    keys, prefixes = ignored.get("keys") or (), tuple(ignored.get("key_prefixes") or ())
    merged = (defaults.get("tags") or {}) | own
    kept = {key: value for key, value in merged.items() if key not in keys and not key.startswith(prefixes)}
    return inputs | {"tagsAll": kept}
