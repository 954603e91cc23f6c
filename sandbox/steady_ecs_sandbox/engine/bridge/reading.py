"""The inputs that a refresh or an import derives from a resource's outputs."""

from typing import Any

from steady_ecs_sandbox.engine.bridge.shapes import Shape
from steady_ecs_sandbox.engine.bridge.values import DEFAULTS


def refreshed(shape: Shape, old: dict[str, Any], outputs: dict[str, Any]) -> dict[str, Any]:
    """The old inputs with today's values. No property, map key or list item is added."""
    inputs: dict[str, Any] = _refreshed(shape, old, outputs)
    defaults = [name for name in old.get(DEFAULTS, []) if inputs.get(name) == old.get(name)]
    return inputs | ({DEFAULTS: defaults} if defaults else {})


def _refreshed(shape: Shape, old: Any, output: Any) -> Any:
    if shape.single:
        return _refreshed(shape.element, old, output)
    if shape.kind in ("object", "map") and isinstance(old, dict) and isinstance(output, dict):
        return {
            name: _refreshed(shape.inner or shape.properties[name].shape, item, output[name])
            for name, item in old.items()
            if name in output
        }
    if shape.inner and isinstance(old, list) and isinstance(output, list):
        is_unordered = shape.kind == "set" and shape.inner.kind == "object"
        pairs = _most_alike(old, output) if is_unordered else zip(old, output, strict=False)
        return [_refreshed(shape.inner, *pair) for pair in pairs]
    return output


def _most_alike(olds: list[Any], news: list[Any]) -> list[tuple[Any, Any]]:
    """Old and new items of a set, paired by content, in the old order."""

    def likeness(pair: tuple[int, int]) -> int:
        old, new = olds[pair[0]], news[pair[1]]
        return sum(3 if old[key] == new[key] else 1 for key in old.keys() & new.keys())

    partners: dict[int, int] = {}
    candidates = [(old, new) for old in range(len(olds)) for new in range(len(news))]
    for old, new in sorted(candidates, key=likeness, reverse=True):
        if old not in partners and new not in partners.values():
            partners[old] = new
    return [(olds[old], news[new]) for old, new in sorted(partners.items())]


def imported(shape: Shape, output: Any) -> Any:
    """The inputs that would declare a resource as it is, without those that are zero or empty."""
    if shape.single:
        return imported(shape.element, output)
    if shape.kind == "object" and isinstance(output, dict):
        return {
            name: imported(field.shape, output[name])
            for name, field in shape.properties.items()
            if field.is_input and name in output and (field.required or output[name])
        }
    if shape.inner and isinstance(output, list):
        return [imported(shape.inner, item) for item in output]
    return output
