"""Adds to a scanned fleet the revisions and images that rules, schedules and state machines will start."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace

from steady_ecs.aws.schedules import scheduled_task_definitions
from steady_ecs.errors import NotFoundError, SteadyEcsError
from steady_ecs.fleet.model import Fleet, Role, Use
from steady_ecs.fleet.scan import Scanner
from steady_ecs.fleet.survey import outline_of, uses_in
from steady_ecs.model.identity import Arn, short_name


def with_scheduled(scanner: Scanner, fleet: Fleet) -> Fleet:
    loose, unread = list(fleet.loose), {}
    for place in scanner.places:
        try:
            loose += _uses(scanner, *place)
        except SteadyEcsError as error:
            unread[place] = str(error)
    return replace(fleet, loose=loose, unread_schedules=unread)


def _uses(scanner: Scanner, account: str, region: str) -> list[Use]:
    uses = []
    for name in sorted(scheduled_task_definitions(scanner.aws_of(account, region))):
        # A state machine can start tasks in another account.
        arn = Arn.parse(name)
        place = (arn.account, arn.region) if arn else (account, region)
        if place in scanner.places:
            with suppress(NotFoundError):
                revision = scanner.ecs_of(*place).revision(short_name(name))
                if revision.active:
                    uses += uses_in(outline_of(revision), Role.RECENT)
    return uses
