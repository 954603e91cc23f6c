"""Turns the settings of a pulumi-aws provider into the connection that our own calls to AWS use."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from steady_ecs.aws.connection import AssumedRole, Connection
from steady_ecs.errors import InputError

_KEYS = ("accessKey", "secretKey", "token")
_PROXIES = {"httpProxy": "http", "httpsProxy": "https", "noProxy": "no"}
# The provider's settings, and botocore's names for them.
_FILE_LISTS = {"sharedConfigFiles": "config_file", "sharedCredentialsFiles": "credentials_file"}
_SWITCHES = {"useDualstackEndpoint": "use_dualstack_endpoint", "useFipsEndpoint": "use_fips_endpoint"}
_TEXTS = {
    "customCaBundle": "ca_bundle",
    "ec2MetadataServiceEndpoint": "ec2_metadata_service_endpoint",
    "ec2MetadataServiceEndpointMode": "ec2_metadata_service_endpoint_mode",
}
FOLLOWED = (
    *_KEYS,
    *_PROXIES,
    *_FILE_LISTS,
    *_SWITCHES,
    *_TEXTS,
    "allowedAccountIds",
    "assumeRoleWithWebIdentity",
    "assumeRoles",
    "endpoints",
    "forbiddenAccountIds",
    "insecure",
    "profile",
    "skipMetadataApiCheck",
    "stsRegion",
)
"""Every setting, apart from the region, that changes which endpoint the provider calls, or as whom."""

# The provider's names for the endpoints of the services that we call, and boto3's.
_SERVICES = {
    "appautoscaling": "application-autoscaling",
    "applicationautoscaling": "application-autoscaling",
    "cloudwatchlog": "logs",
    "cloudwatchlogs": "logs",
    "elasticloadbalancingv2": "elbv2",
    **{name: name for name in ("ec2", "ecr", "ecs", "elbv2", "iam", "logs", "secretsmanager", "ssm", "sts")},
    **{name: name for name in ("cloudwatch", "servicediscovery")},
}
_UNIT_SECONDS = {"h": 3600, "ms": 1e-3, "m": 60, "s": 1, "us": 1e-6, "\u00b5s": 1e-6, "ns": 1e-9}
_DURATION_PART = re.compile(rf"(\d+(?:\.\d*)?|\.\d+)({'|'.join(_UNIT_SECONDS)})")


def connection_of(region: str | None, settings: Mapping[str, Any]) -> Connection:
    """`settings` are as Pulumi holds them: whatever is not a string is JSON text. Errors quote no value."""
    roles = [_role(role, "assumeRoles") for role in _records(settings, "assumeRoles") if "rolearn" in role]
    endpoints = {
        _SERVICES[name]: url
        for record in _records(settings, "endpoints")
        for name, url in record.items()
        if name in _SERVICES
    }
    return Connection(
        region,
        settings.get("profile") or None,
        roles=(*map(_web_identity, _records(settings, "assumeRoleWithWebIdentity")), *roles),
        endpoints=tuple(sorted(endpoints.items())),
        keys=_keys(settings),
        variables=tuple(sorted(_variables(settings).items())),
        # An empty proxy counts: it turns off the one in the environment.
        proxies=tuple(
            (name, settings[key]) for key, name in _PROXIES.items() if settings.get(key) is not None
        ),
        sts_region=settings.get("stsRegion") or None,
        insecure=bool(_parsed(settings, "insecure")),
        skips_instance_metadata=bool(_parsed(settings, "skipMetadataApiCheck")),
        allowed_accounts=tuple(map(str, _list(settings, "allowedAccountIds"))),
        forbidden_accounts=tuple(map(str, _list(settings, "forbiddenAccountIds"))),
    )


def _keys(settings: Mapping[str, Any]) -> tuple[str, ...]:
    keys = tuple(settings[key] for key in _KEYS if settings.get(key))
    for key in _KEYS[:2]:
        if keys and not settings.get(key):
            raise InputError("is missing. Set accessKey and secretKey together.", path=f"aws:{key}")
    return keys


def _variables(settings: Mapping[str, Any]) -> dict[str, str | bool]:
    variables: dict[str, str | bool] = {
        name: settings[key] for key, name in _TEXTS.items() if settings.get(key)
    }
    variables |= {name: True for key, name in _SWITCHES.items() if _parsed(settings, key)}
    for key, name in _FILE_LISTS.items():
        files = _list(settings, key)
        if len(files) > 1:
            raise InputError(
                f"names {len(files)} files, and steady-ecs's own calls can read one. Join them, or name only "
                "the one that holds the profile.",
                path=f"aws:{key}",
            )
        if files:
            variables[name] = files[0]
    return variables


def _role(record: Mapping[str, Any], setting: str) -> AssumedRole:
    return AssumedRole(
        record["rolearn"],
        record.get("sessionname"),
        record.get("externalid"),
        seconds=_seconds(record["duration"], setting) if "duration" in record else None,
        policy=record.get("policy"),
        policy_arns=tuple(record.get("policyarns", ())),
        tags=tuple(sorted((key, _as_text(value)) for key, value in record.get("tags", {}).items())),
        transitive_tag_keys=tuple(record.get("transitivetagkeys", ())),
        source_identity=record.get("sourceidentity"),
    )


def _web_identity(record: Mapping[str, Any]) -> AssumedRole:
    """The provider completes this setting from the environment."""
    setting = "assumeRoleWithWebIdentity"
    variables = {
        "rolearn": "AWS_ROLE_ARN",
        "sessionname": "AWS_ROLE_SESSION_NAME",
        "webidentitytokenfile": "AWS_WEB_IDENTITY_TOKEN_FILE",
    }
    record = {key: os.environ[name] for key, name in variables.items() if os.environ.get(name)} | {**record}
    token, file = record.get("webidentitytoken"), record.get("webidentitytokenfile")
    if "rolearn" not in record or not (token or file):
        raise InputError(
            "needs roleArn, and webIdentityToken or webIdentityTokenFile.", path=f"aws:{setting}"
        )
    return replace(_role(record, setting), token=token, token_file=None if token else file)


def _seconds(duration: object, setting: str) -> int:
    """Read a duration in Go's form, such as "1h30m"."""
    if not isinstance(duration, str) or _DURATION_PART.sub("", duration):
        raise InputError('is not a duration. Write one such as "1h30m".', path=f"aws:{setting}.duration")
    return round(
        sum(float(number) * _UNIT_SECONDS[unit] for number, unit in _DURATION_PART.findall(duration))
    )


def _as_text(value: object) -> str:
    """`pulumi config set --path` stores 1 and true as a number and a boolean."""
    return value if isinstance(value, str) else json.dumps(value)


def _parsed(settings: Mapping[str, Any], key: str) -> Any:
    value = settings.get(key)
    try:
        return json.loads(value) if value and isinstance(value, str) else value
    except ValueError:
        raise InputError(
            "is not valid JSON. Set it with `pulumi config set --path`.", path=f"aws:{key}"
        ) from None


def _list(settings: Mapping[str, Any], key: str) -> list[Any]:
    value = _parsed(settings, key)
    return value if isinstance(value, list) else [value] if value else []


def _records(settings: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    """Nested settings, with keys in lower case: stack config has `roleArn` where Python has `role_arn`."""
    records = _list(settings, key)
    if not all(isinstance(record, Mapping) for record in records):
        raise InputError("expected objects with named settings.", path=f"aws:{key}")
    return [
        {name.replace("_", "").lower(): value for name, value in each.items() if value} for each in records
    ]
