"""What the verbs that work on many services share: where to look, progress, and names."""

from __future__ import annotations

import os
import re
import shlex
import time
from collections.abc import Iterable, Sequence

import click

from steady_ecs.cli.invocation import connect
from steady_ecs.cli.output import Output
from steady_ecs.cli.verb import combined, option
from steady_ecs.errors import InputError
from steady_ecs.fleet.model import Fleet, Gap
from steady_ecs.fleet.scan import Scanner
from steady_ecs.frozen import frozen
from steady_ecs.model.identity import ServiceId
from steady_ecs.pipeline.lookup import check_name_or_arn
from steady_ecs.text import plural, shown

_SECONDS_BETWEEN_LINES = 2


@frozen
class Scope:
    clusters: Sequence[str]
    regions: Sequence[str]
    profiles: Sequence[str]

    @classmethod
    def of(cls, clusters: Sequence[str], regions: Sequence[str], profiles: Sequence[str]) -> Scope:
        for region in regions:
            if not re.fullmatch(r"[a-z0-9-]+", region):
                raise InputError(
                    f"{shown(region)} is not a region's name. Repeat the option for each one.",
                    path="--region",
                )
        checked = [check_name_or_arn("cluster", name) for name in clusters]
        return cls(checked, regions, profiles)

    def scanner(self, output: Output) -> Scanner:
        names = ["SERVICE", "APPLICATION"] if self.clusters else ["CLUSTER", "SERVICE", "APPLICATION"]
        if unread := [f"STEADY_ECS_{name}" for name in names if os.environ.get(f"STEADY_ECS_{name}")]:
            verb = click.get_current_context().info_name
            output.progress(f"Note: `{verb}` does not read {' or '.join(unread)}. Only --cluster narrows it.")
        output.progress("Scanning...")
        profiles, regions = self.profiles or [""], self.regions or [""]
        connections = [connect(region, profile) for profile in profiles for region in regions]
        return Scanner(connections, _Progress(output))

    @property
    def options(self) -> str:
        """To append to a command that we suggest."""
        given = {"--cluster": self.clusters, "--region": self.regions, "--profile": self.profiles}
        return "".join(f" {flag} {shlex.quote(value)}" for flag, values in given.items() for value in values)


scope = combined(
    "scope",
    Scope.of,
    option("--cluster", "NAME", "Repeat it for more. Default: all clusters.", "clusters", multiple=True),
    option(
        "--region",
        "NAME",
        "Repeat it for more. Default: AWS_REGION, or each profile's region.",
        "regions",
        multiple=True,
    ),
    option(
        "--profile", "NAME", "Repeat it for more accounts. Default: AWS_PROFILE.", "profiles", multiple=True
    ),
)


class Names:
    """A service's account and region are shown only where there are several."""

    def __init__(self, services: Iterable[ServiceId]) -> None:
        listed = list(services)
        self._accounts = len({service.account for service in listed}) > 1
        self._regions = len({service.region for service in listed}) > 1

    def __call__(self, service: ServiceId) -> str:
        account = f"{service.account}/" if self._accounts else ""
        region = f"{service.region}/" if self._regions else ""
        return f"{account}{region}{service}"


class _Progress:
    """A quick step prints nothing, and a slow one a line every few seconds."""

    def __init__(self, output: Output) -> None:
        self._output = output
        self._last = time.monotonic()

    def __call__(self, what: str, done: int, total: int) -> None:
        if done < total and time.monotonic() - self._last >= _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            self._output.progress(f"{done} of {total} {what}")


def extent(fleet: Fleet) -> str:
    regions = sorted({region for _, region, _ in fleet.clusters})
    accounts = sorted({account for account, _, _ in fleet.clusters})
    where = f" ({', '.join([*accounts, *regions])})" if regions else ""
    return f"{plural(len(fleet.services), 'service')} in {plural(len(fleet.clusters), 'cluster')}{where}"


def gap_lines(gaps: Sequence[Gap]) -> list[str]:
    return ["", "Could not be read:", *(f"  {gap.subject}: {gap.problem}" for gap in gaps)] if gaps else []


def gaps_json(gaps: Sequence[Gap]) -> list[dict[str, str]]:
    return [{"subject": gap.subject, "problem": gap.problem} for gap in gaps]
