"""Names of things in ECS, and the ARNs that hold them."""

from __future__ import annotations

from steady_ecs.frozen import frozen


@frozen
class ServiceId:
    account: str
    region: str
    cluster: str
    name: str

    @property
    def place(self) -> tuple[str, str]:
        return self.account, self.region

    def __str__(self) -> str:
        return f"{self.cluster}/{self.name}"


@frozen
class Arn:
    partition: str
    service: str
    region: str
    account: str
    resource: str

    @classmethod
    def parse(cls, text: str) -> Arn | None:
        parts = text.split(":", 5)
        return cls(*parts[1:]) if len(parts) == 6 and parts[0] == "arn" else None

    def __str__(self) -> str:
        return f"arn:{self.partition}:{self.service}:{self.region}:{self.account}:{self.resource}"


def place_of(arn: str) -> tuple[str, str]:
    """Its account and region."""
    region, account = arn.split(":")[3:5]
    return account, region


def name_in(urn: str) -> str:
    """The resource's name in a Pulumi URN."""
    return urn.split("::", 3)[-1]


def short_name(name_or_arn: str) -> str:
    """A cluster's, service's or role's name, a task's id, or a revision's `family:number`."""
    return name_or_arn.rpartition("/")[2]


def family_of(revision: str) -> str:
    return short_name(revision).partition(":")[0]


def principal_of(caller: str) -> str:
    """A caller's ARN without the name of its session, which differs each time that a role is assumed."""
    return caller.rpartition("/")[0] if ":assumed-role/" in caller else caller
