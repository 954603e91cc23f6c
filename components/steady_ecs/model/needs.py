"""What a task needs in order to start, besides its images. A rollout's checks and `audit` look for the same."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import StrEnum

from steady_ecs.model.identity import short_name
from steady_ecs.model.log_options import creates_log_group
from steady_ecs.model.revision import Definition, containers_of, credentials_of, secrets_of


class Kind(StrEnum):
    LOG_GROUP = "log group"
    SECRET = "secret"
    ROLE = "role"
    TARGET_GROUP = "target group"


@dataclass(frozen=True, slots=True)
class Dependency:
    """Equal for all the services that need the same thing, so that it is looked up once."""

    kind: Kind
    name: str
    account: str
    region: str | None
    """None for a role, which is global."""
    shown: str = field(compare=False)
    container: str | None = field(default=None, compare=False)
    written: str = field(default="", compare=False)
    """For a role: its name or ARN, as the task definition has it."""


def whole_secret(value_from: str) -> str:
    """A secret's `valueFrom`, without the JSON key, stage or version that may follow its ARN."""
    return ":".join(value_from.split(":")[:7])


def needs_of(definition: Definition, account: str, region: str) -> Iterator[Dependency]:
    for key in ("executionRoleArn", "taskRoleArn"):
        if role := definition.get(key):
            yield Dependency(
                Kind.ROLE, short_name(role), account, None, f"role {short_name(role)}", written=role
            )
    for name, container in containers_of(definition).items():
        log = container.get("logConfiguration") or {}
        options = log.get("options") or {}
        group = options.get("awslogs-group")
        if log.get("logDriver") == "awslogs" and group and not creates_log_group(options):
            where = options.get("awslogs-region", region)
            yield Dependency(Kind.LOG_GROUP, group, account, where, f"log group {group}", name)
        secrets = secrets_of(container)
        login = credentials_of(container)
        if login and login.startswith("arn:"):
            secrets.append({"valueFrom": login})
        for secret in secrets:
            source = whole_secret(secret["valueFrom"])
            # A bare word is not shown: the usual mistake is to give the secret's value.
            is_name = source.startswith(("arn:", "/"))
            shown = f"secret {source}" if is_name else f"the parameter for {secret['name']}"
            yield Dependency(Kind.SECRET, source, account, region, shown, name)
