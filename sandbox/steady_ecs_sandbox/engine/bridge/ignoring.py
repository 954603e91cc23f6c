"""`ignoreChanges`, in the two ways that the official bridge has.

For a resource built on Terraform's plugin SDK, the provider plans with the inputs as given, and ignored
differences are taken out of the plan afterwards. For one built on the plugin framework, the old values are
copied over the inputs before the plan.
"""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

from steady_ecs_sandbox.engine.bridge.paths import parse
from steady_ecs_sandbox.engine.bridge.shapes import Shape

_ABSENT = object()


def in_plan(shape: Shape, prior: Any, planned: Any, ignored: Collection[str], path: str = "") -> Any:
    """The planned state, with the prior value at each ignored path. Paths are compared as text."""
    if path in ignored:
        return prior
    if shape.kind == "list" and isinstance(prior, list) and isinstance(planned, list):
        shared = [
            in_plan(shape.element, old, new, ignored, path if shape.single else f"{path}[{index}]")
            for index, (old, new) in enumerate(zip(prior, planned, strict=False))
        ]
        return shared + planned[len(shared) :]
    if shape.kind == "object" and isinstance(prior, dict) and isinstance(planned, dict):
        return {
            name: in_plan(field.shape, prior[name], planned[name], ignored, _spelled(path, field.name))
            for name, field in shape.fields.items()
        }
    if shape.kind == "map" and isinstance(planned, dict) and planned:
        kept = {key: item for key, item in (prior or {}).items() if _spelled(path, key) in ignored}
        return {key: item for key, item in planned.items() if _spelled(path, key) not in ignored} | kept
    return planned


def _spelled(path: str, key: str) -> str:
    """A path as the official bridge writes it, which is not always as the engine does."""
    if any(character in key for character in '."[]'):
        escaped = key.replace('"', '\\"')
        return f'{path}.["{escaped}"]'
    return f"{path}.{key}" if path else key


def in_inputs(state: dict[str, Any], inputs: dict[str, Any], ignored: Iterable[str]) -> dict[str, Any]:
    """The inputs, with whatever the old state has, or lacks, at each ignored path."""
    for path in ignored:
        inputs = _copy(parse(path), state, inputs)
    return inputs


def _copy(steps: Sequence[str | int], old: Any, new: Any) -> Any:
    if not steps:
        return old
    step, rest = steps[0], steps[1:]
    if isinstance(old, list) and isinstance(new, list):
        return [
            _copy(rest, old[index], item) if step in (index, "*") and index < len(old) else item
            for index, item in enumerate(new)
        ]
    if isinstance(old, dict) and isinstance(new, dict):
        keys = old.keys() | new.keys() if step == "*" else [step]
        copied = {key: _copy(rest, old.get(key, _ABSENT), new.get(key, _ABSENT)) for key in keys}
        return {key: item for key, item in (new | copied).items() if item is not _ABSENT}
    return new
