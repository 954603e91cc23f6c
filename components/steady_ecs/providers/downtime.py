"""There is downtime only where the code asks for it."""

from __future__ import annotations

from steady_ecs.errors import RefusedError
from steady_ecs.model.service import ServiceView
from steady_ecs.providers import run
from steady_ecs.providers.host import warn
from steady_ecs.text import printable
from steady_ecs.up.successor import without_downtime

DOWNTIME = "with downtime: it is deleted before the new service starts."
TO_ACCEPT = 'To accept the downtime, set replacement="stop_first".'


def announce_downtime(service: run.ServiceRun, old: ServiceView, what: str) -> None:
    refuse_unless_accepted(service, old, what)
    warn(service.owner, printable(what))


def refuse_unless_accepted(service: run.ServiceRun, old: ServiceView, what: str) -> None:
    """A service with no tasks has none to lose."""
    if old.desired_count and not service.declared.stops_first:
        raise RefusedError(f"{what} {TO_ACCEPT}")


def of_move(service: run.ServiceRun, old: ServiceView) -> str:
    """What a new name or cluster means, without "start_first"."""
    place = service.declared.place
    kept = (
        f'keep service_name="{old.id.name}", or ' if place.partition("/")[2] not in ("", old.id.name) else ""
    )
    how = without_downtime(old, 'set replacement="start_first"')
    return f"{old.id} will be replaced by {place or 'a new service'}, {DOWNTIME} To avoid that, {kept}{how}."
