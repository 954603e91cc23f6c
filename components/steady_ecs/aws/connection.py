"""Where and as whom to call AWS, and the text that carries this from a program to its dynamic providers."""

from __future__ import annotations

import functools
import json
from dataclasses import asdict, dataclass
from typing import Any, cast

from botocore.credentials import AssumeRoleCredentialFetcher, DeferredRefreshableCredentials
from botocore.exceptions import NoCredentialsError
from botocore.session import Session

from steady_ecs.aws.session import Aws, calling


@dataclass(frozen=True)
class AssumedRole:
    arn: str
    session_name: str | None = None
    external_id: str | None = None


@dataclass(frozen=True)
class Connection:
    """Where and as whom to call AWS. It is stored in Pulumi state, so it never holds a credential."""

    region: str | None = None
    profile: str | None = None
    roles: tuple[AssumedRole, ...] = ()
    endpoints: tuple[tuple[str, str], ...] = ()
    """Pairs of botocore service name and URL."""


def connection_text(connection: Connection) -> str:
    return json.dumps(asdict(connection), sort_keys=True)


def connect_by_text(text: str) -> Aws:
    record = json.loads(text)
    roles = tuple(AssumedRole(**role) for role in record["roles"])
    endpoints = tuple((service, url) for service, url in record["endpoints"])
    return connect(Connection(record["region"], record["profile"], roles, endpoints))


@functools.cache
def connect(connection: Connection) -> Aws:
    """One `Aws` for each connection: creating a client costs more than most calls."""
    endpoints = dict(connection.endpoints)
    with calling("load the AWS configuration"):
        session = Session(profile=connection.profile)
        if connection.region:
            session.set_config_variable("region", connection.region)
        session.get_scoped_config()  # Raises if there is no such profile.
        for role in connection.roles:
            session = _assume(session, role, endpoints.get("sts"))
    return Aws(session, endpoints=endpoints)


def _assume(source: Session, role: AssumedRole, sts_endpoint: str | None) -> Session:
    credentials = source.get_credentials()
    if credentials is None:
        raise NoCredentialsError
    extra = {"RoleSessionName": role.session_name or "steady-ecs"}
    if role.external_id:
        extra["ExternalId"] = role.external_id
    create_client: Any = functools.partial(source.create_client, endpoint_url=sts_endpoint)
    fetcher = AssumeRoleCredentialFetcher(create_client, credentials, role.arn, extra_args=extra)
    # Refreshable, because a rollout can outlast a role session.
    inner: Any = Session()
    inner._credentials = DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")
    inner.set_config_variable("region", source.get_config_variable("region"))
    return cast("Session", inner)
