"""Refuses the edits to routes and firewall rules that would fail in AWS halfway through an update."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.providers import run
from steady_ecs.providers.downtime import TO_ACCEPT
from steady_ecs.providers.host import is_known, warn


def check(service: run.ServiceRun, olds: Mapping[str, Any], news: Mapping[str, Any]) -> None:
    """`olds` and `news` are the Replacement's inputs."""
    _check_renames(olds.get("claims", {}), news.get("claims", {}))
    _check_priorities(olds.get("priorities", {}), news.get("priorities", {}))
    _check_balancers(service, olds.get("balancers", {}), news.get("balancers", {}))


def _check_renames(before: Mapping[str, list[str]], now: Mapping[str, list[str]]) -> None:
    """Each maps a route or a rule to hashes of what only one of them can have, such as a priority."""
    for name in sorted(now.keys() - before.keys(), reverse=True):
        for former in sorted(before.keys() - now.keys()):
            if is_known(now[name]) and set(now[name]) & set(before[former]):
                raise InputError(
                    f"takes the place of {former}, whose resources serve until the rollout is over. Keep the name "
                    f"{former.rpartition('.')[2]!r}. Or remove it in one update and add this in the next, which "
                    "interrupts its traffic.",
                    path=name,
                )


def _check_priorities(before: Mapping[str, str], now: Mapping[str, str]) -> None:
    """Each maps a route to a hash of its listener and priority. Pulumi changes the rules in no fixed order."""
    for name, former in itertools.product(sorted(now), sorted(before)):
        if name != former and is_known(now[name]) and now[name] == before[former]:
            raise InputError(
                f"takes the priority that {former} has until this update is over, and AWS refuses to give it to "
                "two rules. Move one of them to a free priority first, in an update of its own.",
                path=f"{name}.priority",
            )


def _check_balancers(
    service: run.ServiceRun, before: Mapping[str, list[str]], now: Mapping[str, list[str]]
) -> None:
    """Each maps a route to hashes of its load balancer's VPC and ARN. In another VPC, it gets a new target group."""
    for name in sorted(before.keys() & now.keys()):
        if is_known(now[name]) and now[name][0] == before[name][0] and now[name] != before[name]:
            what = (
                "moves to another load balancer, with downtime: a target group can be behind only one, so the old "
                "rule is deleted first. To avoid that, add a second route and move the clients to it."
            )
            if not service.declared.stops_first:
                raise InputError(f"{what} {TO_ACCEPT}", path=name)
            warn(service.owner, f"{name} {what}")
