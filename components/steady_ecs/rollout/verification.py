"""Whether the running tasks are the ones that were asked for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from steady_ecs.frozen import frozen
from steady_ecs.model.identity import short_name
from steady_ecs.text import plural

_MOST_LISTED = 10


@frozen
class Verification:
    mismatches: tuple[str, ...] = ()
    unverified: tuple[str, ...] = ()
    tasks: int = 0
    exiting: bool = False
    """An essential container has exited in a task that ECS still lists as running."""
    have_lasted: bool = True
    is_unexplained: bool = False
    """The tasks do not fit the service as it was read, which means that the read was stale."""
    described: Sequence[Mapping[str, Any]] = ()


def digests_by_container(tasks: Sequence[Mapping[str, Any]]) -> dict[str, frozenset[str]]:
    found: dict[str, frozenset[str]] = {}
    for task in tasks:
        for container in task.get("containers", []):
            if digest := container.get("imageDigest"):
                found[container["name"]] = found.get(container["name"], frozenset()) | {digest}
    return found


def verify(
    tasks: Sequence[Mapping[str, Any]],
    revision: str,
    digests: Mapping[str, str],
    is_part_of: Callable[[str, str], bool | None],
    essential: Collection[str] = (),
) -> Verification:
    """Containers that are not in `digests`, such as those that ECS injects, are not judged.

    `is_part_of(container, digest)` tells whether a digest is one platform of the intended index, or None
    if that cannot be found out.
    """
    running = [task for task in tasks if task.get("lastStatus") == "RUNNING"]
    if not running:
        return Verification(unverified=("no task is running, so none could be verified",))
    mismatches, unverified = [], []
    for task in running:
        if task["taskDefinitionArn"] != revision:
            found, wanted = short_name(task["taskDefinitionArn"]), short_name(revision)
            mismatches.append(f"task {_named(task)} runs {found}, not {wanted}")
    running = [task for task in running if task["taskDefinitionArn"] == revision]
    for name, intended in digests.items():
        doubtful = 0
        for task in running:
            actual = next(iter(digests_by_container([task]).get(name, ())), None)
            agrees = actual and (actual == intended or is_part_of(name, actual))
            if agrees is None:
                doubtful += 1
            elif not agrees:
                mismatches.append(f"task {_named(task)} runs {name} at {actual}, not {intended}")
        if doubtful:
            unverified.append(f"the digest of {name} could not be verified in {plural(doubtful, 'task')}")
    if len(mismatches) > _MOST_LISTED:
        mismatches[_MOST_LISTED:] = [f"and {len(mismatches) - _MOST_LISTED} more"]
    containers = (container for task in running for container in task.get("containers", []))
    exiting = any(found["name"] in essential and found.get("lastStatus") == "STOPPED" for found in containers)
    return Verification(tuple(mismatches), tuple(unverified), len(running), exiting)


def _named(task: Mapping[str, Any]) -> str:
    host = task.get("containerInstanceArn")
    return short_name(task["taskArn"]) + (f" on container instance {short_name(host)}" if host else "")
