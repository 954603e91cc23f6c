"""Pulumi's property paths, such as `tags["a:b"]` and `rules[0].port`."""

import json
import re

from steady_ecs_sandbox.engine.bridge.errors import BridgeError

_STEP = re.compile(r'\.?([^.\[\]]+)|\.?\[(\d+|\*|"(?:[^"\\]|\\.)*")\]')


def child(path: str, key: str | int) -> str:
    if isinstance(key, str) and key.isidentifier():
        return f"{path}.{key}" if path else key
    return f"{path}[{json.dumps(key, ensure_ascii=False)}]"


def parse(path: str) -> list[str | int]:
    steps: list[str | int] = []
    position = 0
    while position < len(path):
        match = _STEP.match(path, position)
        if not match:
            raise BridgeError(f"{path!r} is not a property path.")
        name, bracketed = match.groups()
        steps.append(name or ("*" if bracketed == "*" else json.loads(bracketed)))
        position = match.end()
    return steps
