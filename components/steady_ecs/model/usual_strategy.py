"""The tags that hold a service's usual strategy while it has another for one call. Their format is stored.

Joined in order, their values are the strategy as JSON, compressed with zlib and then in base 64.
Another format must use other keys.
"""

from __future__ import annotations

import base64
import json
import textwrap
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from steady_ecs.model.names import USUAL_STRATEGY_TAG
from steady_ecs.model.tag_text import LONGEST_VALUE

KEYS = tuple(f"{USUAL_STRATEGY_TAG}-{part}" for part in range(1, 5))


def to_tags(usual: Mapping[str, Any]) -> dict[str, str]:
    """Empty if it does not fit."""
    text = json.dumps(usual, separators=(",", ":"), sort_keys=True)
    values = textwrap.wrap(base64.b64encode(zlib.compress(text.encode())).decode(), LONGEST_VALUE)
    return dict(zip(KEYS, values, strict=False)) if len(values) <= len(KEYS) else {}


def from_tags(tags: Mapping[str, str], configuration: Mapping[str, Any]) -> dict[str, Any]:
    """The strategy to restore. Empty if the tags are damaged, or if `configuration` is not that with parts left out."""
    if KEYS[0] in tags:
        with suppress(ValueError, AttributeError, TypeError, zlib.error):
            usual = json.loads(zlib.decompress(base64.b64decode("".join(tags.get(key, "") for key in KEYS))))
            (kind, hooks, has_alarms), now = _outline(usual), _outline(configuration)
            is_less = now.kind in (kind, "ROLLING") and now.hooks <= hooks and now.has_alarms <= has_alarms
            return dict(usual) if is_less and now != _outline(usual) else {}
    return {}


class _Outline(NamedTuple):
    """Enough to compare a strategy with one to which ECS has added its defaults."""

    kind: str
    hooks: int
    has_alarms: bool


def _outline(strategy: Mapping[str, Any]) -> _Outline:
    has_alarms = bool(strategy.get("alarms", {}).get("enable"))
    return _Outline(strategy.get("strategy", "ROLLING"), len(strategy.get("lifecycleHooks", [])), has_alarms)
