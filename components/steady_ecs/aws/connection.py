"""Where and as whom to call AWS, and the text that carries this from a program to its dynamic providers."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from dataclasses import field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

import botocore.session
from botocore.config import Config
from botocore.credentials import DeferredRefreshableCredentials

from steady_ecs.aws.api_models import quick_loader
from steady_ecs.aws.session import Aws, calling
from steady_ecs.errors import AccessDeniedError, InputError
from steady_ecs.frozen import frozen

_SESSION_NAME = "steady-ecs"
_STS_CONFIG = Config(connect_timeout=5, read_timeout=30, retries={"mode": "standard"})
# The first release of steady-ecs wrote these fields even when they were empty. Leaving them out would change
# the state of the stacks that it made.
_ALWAYS_WRITTEN = {"region", "profile", "roles", "endpoints", "arn", "session_name", "external_id"}


@frozen
class AssumedRole:
    arn: str
    session_name: str | None = None
    external_id: str | None = None
    seconds: int | None = None
    policy: str | None = None
    policy_arns: tuple[str, ...] = ()
    tags: tuple[tuple[str, str], ...] = ()
    transitive_tag_keys: tuple[str, ...] = ()
    source_identity: str | None = None
    token: str | None = field(default=None, repr=False)
    """With this or `token_file`, the role is assumed with a web identity."""
    token_file: str | None = None


@frozen
class Connection:
    """What is left out comes from the environment and AWS's shared files, as for any boto3 program."""

    region: str | None = None
    profile: str | None = None
    roles: tuple[AssumedRole, ...] = ()
    """Each is assumed with the credentials of the one before."""
    endpoints: tuple[tuple[str, str], ...] = ()
    """Pairs of boto3 service name and URL."""
    keys: tuple[str, ...] = field(default=(), repr=False)
    """The access key, the secret key and, if there is one, the session token."""
    variables: tuple[tuple[str, str | bool], ...] = ()
    """Pairs of a botocore setting, such as `config_file` or `use_fips_endpoint`, and its value."""
    proxies: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    """Pairs of "http", "https" or "no", and what the variable `<name>_proxy` would hold."""
    sts_region: str | None = None
    insecure: bool = False
    skips_instance_metadata: bool = False
    allowed_accounts: tuple[str, ...] = ()
    forbidden_accounts: tuple[str, ...] = ()

    @property
    def holds_credentials(self) -> bool:
        """The text of a connection that holds credentials must be a Pulumi secret."""
        has_proxy_login = any("@" in url for _, url in self.proxies)
        return bool(self.keys) or has_proxy_login or any(role.token for role in self.roles)


def connection_text(connection: Connection) -> str:
    return json.dumps(connection, default=_as_record, sort_keys=True)


def connect_by_text(text: str) -> Aws:
    record = json.loads(text)
    roles = tuple(AssumedRole(**_with_tuples(role)) for role in record.pop("roles"))
    return connect(Connection(roles=roles, **_with_tuples(record)))


def with_ambient_credentials(text: str) -> list[str]:
    """The same connection from the environment's credentials: with its roles assumed, and without."""
    record = json.loads(text) | {"keys": [], "profile": None}
    return [json.dumps(one, sort_keys=True) for one in (record, record | {"roles": []})]


def _as_record(value: object) -> dict[str, Any]:
    return {name: item for name, item in vars(value).items() if item or name in _ALWAYS_WRITTEN}


def _with_tuples(value: Any) -> Any:
    if isinstance(value, dict):
        return {name: _with_tuples(item) for name, item in value.items()}
    return tuple(map(_with_tuples, value)) if isinstance(value, list) else value


@functools.cache
def connect(connection: Connection) -> Aws:
    """One `Aws` for each connection: creating a client costs more than most calls."""
    with calling("load the AWS configuration"):
        session: Any = _Session(connection)
        session.get_scoped_config()  # Raises if there is no such profile.
        if connection.keys:
            session.set_credentials(*connection.keys)
        elif connection.skips_instance_metadata:
            session.get_component("credential_provider").remove("iam-role")
        for role in connection.roles:
            sts = session.create_client("sts", config=_STS_CONFIG)
            session = _Session(connection)
            session._credentials = _RoleCredentials(functools.partial(_assume, sts, role), "assume-role")
    _check_account(session, connection)
    return Aws(session)


class _Session(botocore.session.Session):
    """Applies a connection to every client, also to those that botocore makes to get a profile's credentials."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection
        variables = {"profile": connection.profile, "region": connection.region, **dict(connection.variables)}
        for name, value in variables.items():
            if value is not None:
                self.set_config_variable(name, value)
        self.register_component("data_loader", quick_loader(self.get_config_variable("data_path")))

    def create_client(self, service_name: str, region_name: str | None = None, **options: Any) -> Any:  # type: ignore[override]
        connection, config = self._connection, options.pop("config", None) or Config()
        if service_name == "sts":
            region_name = connection.sts_region or region_name
        if endpoint := dict(connection.endpoints).get(service_name):
            # The AWS provider lets an endpoint win over FIPS and dual-stack. botocore refuses it with either.
            config = config.merge(Config(use_fips_endpoint=False, use_dualstack_endpoint=False))
            options["endpoint_url"] = endpoint
        if connection.insecure:
            options["verify"] = False
        create: Callable[..., Any] = functools.partial(
            super().create_client, service_name, region_name, **options
        )
        client = create(config=config)
        if not connection.proxies:
            return client
        # Only a client can tell which host it calls, and botocore applies no exceptions to given proxies.
        proxies: Any = _proxies_for(client.meta.endpoint_url, dict(connection.proxies))
        return create(config=config.merge(Config(proxies=proxies)))


def _proxies_for(url: str, given: dict[str, str]) -> dict[str, str]:
    proxies = getproxies_environment() | given
    if "http" in given:  # The AWS provider uses the HTTP proxy for HTTPS too, unless HTTPS has its own.
        proxies.setdefault("https", given["http"])
    if proxy_bypass_environment(urlsplit(url).netloc, proxies):
        return {}
    return {scheme: proxies[scheme] for scheme in ("http", "https") if proxies.get(scheme)}


class _RoleCredentials(DeferredRefreshableCredentials):
    """Renews itself, because a rollout can outlast a role session."""

    # With botocore's 15 minutes, the shortest session would be renewed before every call.
    _advisory_refresh_timeout = 300
    _mandatory_refresh_timeout = 120


def _assume(sts: Any, role: AssumedRole) -> Any:
    given = {
        "RoleArn": role.arn,
        "RoleSessionName": role.session_name or _SESSION_NAME,
        "DurationSeconds": role.seconds,
        "ExternalId": role.external_id,
        "Policy": role.policy,
        "PolicyArns": [{"arn": arn} for arn in role.policy_arns],
        "SourceIdentity": role.source_identity,
        "Tags": [{"Key": key, "Value": value} for key, value in role.tags],
        "TransitiveTagKeys": list(role.transitive_tag_keys),
        "WebIdentityToken": role.token or (role.token_file and _read_token(role.token_file)),
    }
    request = {name: value for name, value in given.items() if value}
    assume = sts.assume_role_with_web_identity if role.token or role.token_file else sts.assume_role
    credentials = assume(**request)["Credentials"]
    return {
        "access_key": credentials["AccessKeyId"],
        "secret_key": credentials["SecretAccessKey"],
        "token": credentials["SessionToken"],
        "expiry_time": credentials["Expiration"].isoformat(),
    }


def _read_token(path: str) -> str:
    """Read at each renewal: whoever issues the token rewrites the file."""
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig").strip()
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"cannot be read: {error}", path="aws:assumeRoleWithWebIdentity.webIdentityTokenFile"
        ) from None


def _check_account(session: Any, connection: Connection) -> None:
    if not (connection.allowed_accounts or connection.forbidden_accounts):
        return
    with calling("find out which account the credentials belong to"):
        account = session.create_client("sts", config=_STS_CONFIG).get_caller_identity()["Account"]
    if account in connection.forbidden_accounts:
        raise AccessDeniedError(
            f"The credentials are for account {account}, which is in aws:forbiddenAccountIds."
        )
    if connection.allowed_accounts and account not in connection.allowed_accounts:
        raise AccessDeniedError(
            f"The credentials are for account {account}, which is not in aws:allowedAccountIds."
        )
