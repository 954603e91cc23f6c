"""Credentials for a registry."""

from __future__ import annotations

import base64
from dataclasses import field

from steady_ecs.aws.session import Aws
from steady_ecs.errors import InputError
from steady_ecs.frozen import frozen
from steady_ecs.model.identity import Arn
from steady_ecs.model.manifest import json_object
from steady_ecs.text import shown

IDENTITY_TOKEN = "<token>"
"""The user name by which Docker marks a password as an OAuth refresh token."""


@frozen
class Login:
    username: str
    password: str = field(repr=False)

    @property
    def basic(self) -> str:
        return "Basic " + base64.b64encode(f"{self.username}:{self.password}".encode()).decode()


def login_from_secret(aws: Aws, arn: str) -> Login:
    """Read the Secrets Manager secret that a container's `repositoryCredentials` names."""
    parsed = Arn.parse(arn)
    purpose, region = f"read the registry credentials in {shown(arn)}", parsed.region if parsed else None
    reply = aws.retrying_at_most(10).call(
        purpose, "secretsmanager", "get_secret_value", region=region, SecretId=arn
    )
    secret = json_object(reply.get("SecretString", ""))
    username, password = secret.get("username"), secret.get("password")
    if not isinstance(username, str) or not isinstance(password, str):
        raise InputError(
            f"the secret {shown(arn)} does not hold registry credentials. "
            'ECS needs it to be JSON of the form {"username": "...", "password": "..."}.'
        )
    return Login(username, password)
