"""The tags that hold a service's usual strategy while it has another for one call. Their format is stored.

Joined in order, their values are this JSON, compressed with zlib and then in base 64:

    {"usual": <strategy>, "for_now": [<the other strategy's type>, <its number of hooks>, <whether its alarms are on>]}

Another format must use other keys.
"""

from __future__ import annotations

import base64
import json
import textwrap
import zlib
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from steady_ecs.model.names import USUAL_STRATEGY_TAG
from steady_ecs.model.tag_text import LONGEST_VALUE

KEYS = tuple(f"{USUAL_STRATEGY_TAG}-{part}" for part in range(1, 5))


def to_tags(usual: Mapping[str, Any], for_now: Mapping[str, Any]) -> dict[str, str]:
    """Empty if it does not fit."""
    text = json.dumps({"usual": usual, "for_now": _outline(for_now)}, separators=(",", ":"))
    values = textwrap.wrap(base64.b64encode(zlib.compress(text.encode())).decode(), LONGEST_VALUE)
    return dict(zip(KEYS, values, strict=False)) if len(values) <= len(KEYS) else {}


def from_tags(tags: Mapping[str, str], configuration: Mapping[str, Any]) -> dict[str, Any]:
    """The strategy to restore. Empty if the tags are damaged, or `configuration` is no longer the one for that call."""
    if KEYS[0] in tags:
        with suppress(ValueError, LookupError, TypeError, zlib.error):
            record = json.loads(zlib.decompress(base64.b64decode("".join(tags.get(key, "") for key in KEYS))))
            return dict(record["usual"]) if record["for_now"] == _outline(configuration) else {}
    return {}


def _outline(strategy: Mapping[str, Any]) -> list[Any]:
    """Enough to recognise a strategy after ECS has added its defaults."""
    has_alarms = bool(strategy.get("alarms", {}).get("enable"))
    return [strategy.get("strategy", "ROLLING"), len(strategy.get("lifecycleHooks", [])), has_alarms]
