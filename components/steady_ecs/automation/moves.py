"""What a promotion moves where. It decides from what has been read, and calls nothing."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from steady_ecs.automation.results import ContainerState, Move, ServiceState
from steady_ecs.automation.state import Record
from steady_ecs.errors import InputError, RefusedError
from steady_ecs.model.identity import short_name
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.text import shown, suggest


@dataclass(frozen=True)
class Sides:
    source: Mapping[str, ServiceState]
    target: Mapping[str, ServiceState]
    records: Mapping[str, Record]
    """What the target stack's state records of each service."""


def plan_moves(sides: Sides, only: Sequence[str] | None, config_keys: Mapping[str, str]) -> tuple[Move, ...]:
    known = [f"{name}/{container}" for name, record in sides.records.items() for container in record.modes]
    for name, key in config_keys.items():
        if name not in known:
            raise InputError(f"the target has no {shown(name)}. {suggest(name, known)}", path="config_keys")
        if not isinstance(key, str) or not key or key.startswith("-"):
            raise InputError(f"{shown(key)} is not a config key.", path=f"config_keys.{name}")
    names = list(sides.records) if only is None else only
    if isinstance(names, str) or (only is not None and not names):
        raise InputError('give a list of names, such as ["web", "worker/app"].', path="only")
    if not names:
        raise RefusedError("The target stack has no service. Run `up` on it first.")
    chosen = dict.fromkeys(pair for name in names for pair in _containers(sides, name, known, config_keys))
    moves = tuple(_move(sides, *pair, config_keys.get("/".join(pair))) for pair in chosen)
    config_of(moves)  # Refuses two images for one config key.
    return moves


def config_of(moves: Sequence[Move]) -> dict[str, str]:
    config: dict[str, str] = {}
    for move in moves:
        if move.config_key and config.setdefault(move.config_key, move.image) != move.image:
            raise RefusedError(
                f"Config key {move.config_key!r} would have to be both {config[move.config_key]} and "
                f"{move.image}. Give each container a key of its own."
            )
    return config


def _containers(
    sides: Sides, name: str, known: Sequence[str], config_keys: Mapping[str, str]
) -> Iterator[tuple[str, str]]:
    if name in known and name not in sides.records:
        service, _, container = name.rpartition("/")
        yield service, container
        return
    if name not in sides.records:
        hint = suggest(str(name), [*sides.records, *known])
        raise InputError(f"the target has no {shown(name)}. {hint}", path="only")
    modes = sides.records[name].modes
    movable = [each for each in modes if modes[each] == "pipeline" or f"{name}/{each}" in config_keys]
    if not movable:
        raise _code_owns(name, min(modes, default="CONTAINER"))
    yield from ((name, container) for container in sorted(movable))


def _move(sides: Sides, service: str, container: str, key: str | None) -> Move:
    record, target = sides.records[service], sides.target[service]
    mode = record.modes[container]
    if mode == "floating":
        raise RefusedError(f"{service}/{container} floats, so it cannot be held to a digest. Leave it out.")
    if mode == "pipeline" and key:
        raise InputError(
            f"the pipeline owns the image of {service}/{container}, so `up` would ignore {key!r}. Remove it.",
            path="config_keys",
        )
    if mode != "pipeline" and not key:
        raise _code_owns(service, container)
    if target.unreadable:
        raise RefusedError(f"The target's {service} cannot be read: {target.unreadable.message}")
    running = _running(sides.source, service, container)
    # The pipeline may have moved to another repository since the code named one.
    current = target.containers.get(container) if mode == "pipeline" else None
    own_image = parse_reference(current.image if current else record.declared[container])
    tag = running.tag and parse_reference(running.tag).tag
    digest = running.digests[0]
    return Move(service, container, digest, str(replace(own_image, tag=tag, digest=digest)), key)


def _running(source: Mapping[str, ServiceState], service: str, container: str) -> ContainerState:
    if service not in source:
        raise RefusedError(
            f"The source has no service {service!r}. {suggest(service, source)} Name what to promote in `only`."
        )
    state, where = source[service], f"The source's {service}"
    if state.unreadable:
        raise RefusedError(f"{where} cannot be read: {state.unreadable.message}")
    if state.deploying:
        raise RefusedError(
            f"{where} has not completed its deployment of {short_name(state.deploying)}. Let it finish, or roll "
            "it back."
        )
    if not state.running:
        raise RefusedError(f"{where} runs no task, so nothing shows that its image works. Start one.")
    if container not in state.containers:
        raise RefusedError(f"{where} has no container {container!r}. {suggest(container, state.containers)}")
    running = state.containers[container]
    if len(running.digests) != 1:
        found = f"runs {' and '.join(running.digests)}" if running.digests else "reports no digest"
        raise RefusedError(f"{where}/{container} {found}. Deploy one digest there first.")
    return running


def _code_owns(service: str, container: str) -> RefusedError:
    return RefusedError(
        f"Code owns the image of {service}/{container}, so the next `up` would undo a deploy. Name the config "
        f'key that sets it, as in config_keys={{"{service}/{container}": "image"}}, or leave it out with `only`.'
    )
