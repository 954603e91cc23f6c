"""What the parts share."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import pulumi
from pulumi import Input

from steady_ecs.aws.shapes import squashed
from steady_ecs.errors import InputError
from steady_ecs.resources.account import Account, account_of
from steady_ecs.resources.arguments import StringMap
from steady_ecs.resources.inputs import Checker, passed_through
from steady_ecs.resources.outputs import is_pending
from steady_ecs.text import shown, suggest

T = TypeVar("T")

_KEY = re.compile(r"[A-Za-z0-9_-]+")


@dataclass(frozen=True)
class Scope:
    """Where a part's resources go."""

    parent: pulumi.ComponentResource
    name: str
    tags: StringMap | None
    first_name: Input[str]
    """The component's name before any alias renamed it."""

    @property
    def account(self) -> Account:
        return account_of(self.parent)

    def options(self, **options: Any) -> pulumi.ResourceOptions:
        """Ordinary edits replace or remove a part's resources, so the component's `protect` is not passed on.

        Give `protect=None` for one that holds data or an address.
        """
        options.setdefault("protect", False)
        return pulumi.ResourceOptions(parent=self.parent, **options)

    def named_options(self, others: Mapping[str, Any], **options: Any) -> pulumi.ResourceOptions:
        """For a resource whose arguments are `named`. It keeps its prefix when an alias renames the component."""
        is_ours = not others.keys() & {"name", "name_prefix"}
        return self.options(ignore_changes=["namePrefix"] if is_ours else [], **options)

    def child(self, *keys: object) -> str:
        return "/".join(map(str, (self.name, *keys)))

    def tagged(self, others: Mapping[str, Any]) -> dict[str, Any]:
        return {"tags": self.tags, **others}

    def named(self, others: Mapping[str, Any], limit: int, *keys: str) -> dict[str, Any]:
        """`others`, with tags and a name prefix. Pulumi's own names fail when they pass AWS's short limits."""
        stem = re.sub(r"[^A-Za-z0-9]+", "-", "-".join((self.name, *keys)))[: limit - 1].strip("-")
        prefix = {} if "name" in others else {"name_prefix": f"{stem or 'ecs'}-"}
        return self.tagged({**prefix, **others})


def others_of(args: Mapping[str, Any], key: str, target: type, path: str, *ours: str) -> dict[str, Any]:
    """The pass-through `key` of a part. `ours` are the arguments that tie the resource to the service."""
    refused = dict.fromkeys((*ours, "region"), "is set by steady-ecs. Leave it out.")
    return passed_through(args.get(key, {}), target, refused, f"{path}.{key}")


def field_of(given: Any, name: str) -> Any:
    """A field of a pass-through's dictionary, in any spelling. None if `given` lacks it, or is no dictionary."""
    items = given.items() if isinstance(given, Mapping) else ()
    return next((value for key, value in items if squashed(str(key)) == squashed(name)), None)


def refuse(args: Mapping[str, Any], keys: Iterable[str], why: str, path: str = "") -> None:
    for key in keys:
        if key in args:
            raise InputError(f"{why} Leave it out.", path=f"{path}.{key}" if path else key)


def check_keys(named: Iterable[str], path: str, longest: int = 64) -> None:
    for key in named:
        if not _KEY.fullmatch(key) or len(key) > longest:
            raise InputError(
                f"{shown(key)} cannot be part of a name. Use 1 to {longest} letters, digits, '-' or '_'.",
                path=path,
            )


def check_among(kind: str, name: str, known: Collection[str], path: str) -> None:
    if name not in known:
        raise InputError(f"there is no {kind} {shown(name)}. {suggest(name, known)}", path=path)


def within(checker: Checker, value: Input[T], least: float, most: float, path: str) -> Input[T]:
    return checker.when_known(partial(check_range, least, most, path), value)


def check_range(least: float, most: float, path: str, value: Any) -> Any:
    if not least <= value <= most:
        raise InputError(f"{value} is out of range. Use {least} to {most}.", path=path)
    return value


def checked_schedule(path: str, expression: str) -> str:
    cron = re.fullmatch(r"cron\((.*)\)", expression)
    if cron and len(fields := cron[1].split()) == 6 and (fields[2] == "?") != (fields[4] == "?"):
        return expression
    if re.fullmatch(r"rate\([1-9]\d* (minute|hour|day)s?\)|at\(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\)", expression):
        return expression
    raise InputError(
        f"{shown(expression)} is not a schedule. Write rate(5 minutes), at(2030-01-31T08:00:00) or "
        "cron(0 8 ? * MON-FRI *), which has six fields and a '?' for one of the two days.",
        path=path,
    )


@dataclass(frozen=True)
class Port:
    container: str
    number: int
    name: str | None = None
    protocol: str = "tcp"
    host_port: int | None = None


def ports_of(containers: Mapping[str, Any]) -> list[Port]:
    found = []
    for name, container in containers.items():
        for port in (*([container["port"]] if "port" in container else []), *container.get("ports", [])):
            given = port if isinstance(port, Mapping) else {"port": port}
            others = {key: given[key] for key in ("name", "protocol", "host_port") if key in given}
            if is_pending([given["port"], others]):
                raise InputError(
                    "a port that takes traffic must be a plain value, not an Output: it names a firewall rule.",
                    path=f"containers.{name}",
                )
            found.append(Port(name, given["port"], **others))
    return found


def choose_port(containers: Mapping[str, Any], args: Mapping[str, Any], path: str) -> Port:
    """The one TCP port that a part's `container` and `port` leave."""
    if "container" in args:
        check_among("container", args["container"], containers, f"{path}.container")
        containers = {args["container"]: containers[args["container"]]}
    ports = [port for port in ports_of(containers) if port.protocol == "tcp"]
    matching = [port for port in ports if "port" not in args or args["port"] in (port.number, port.name)]
    if len(matching) == 1:
        return matching[0]
    if not ports:
        raise InputError("needs a TCP port to send traffic to. Give a container a port.", path=path)
    listed = ", ".join(f"{port.container}:{port.number}" for port in ports)
    problem = "several ports match" if matching else f"no container has TCP port {shown(args['port'])}"
    raise InputError(f"{problem}. Set container and port to one of {listed}.", path=path)
