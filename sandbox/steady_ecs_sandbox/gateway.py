"""One AWS call from start to end: who asks for what, the faults, the answer and the record."""

from __future__ import annotations

import json
import re
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from typing import Any
from urllib.parse import parse_qsl
from xml.sax.saxutils import escape

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.calls import Call, Calls
from steady_ecs_sandbox.ecr import images, pull_through, repositories
from steady_ecs_sandbox.ecs import (
    clusters,
    definitions,
    execute,
    history,
    neighbours,
    protection,
    services,
    tags,
    tasks,
)
from steady_ecs_sandbox.faults import Faults
from steady_ecs_sandbox.protocol import AwsError, Json, Response, json_response
from steady_ecs_sandbox.world import Region, World

KEY_PREFIX = "AKIASBOX"
"""Followed by the account id, this makes an access key of that account."""

_SCOPE = re.compile(r"Credential=([^/]+)/\d+/([\w-]+)/([\w-]+)/")
_ERROR_CODE = re.compile(rb'<Code>([^<]+)|"(?:__type|Code|code)": *"(?:[^"#]*#)?([^"]+)')
_BOTO3_NAMES = {"elasticloadbalancing": "elbv2", "monitoring": "cloudwatch", "elasticfilesystem": "efs"}
_ERROR_DOCUMENTS = {"ec2": "<Response><Errors>{}</Errors></Response>", "s3": "{}"}
_MODULES: dict[str, tuple[Any, ...]] = {
    "ecs": (clusters, definitions, execute, history, protection, services, tags, tasks),
    "ecr": (images, pull_through, repositories),
}
_HANDLERS: dict[tuple[str, str], Callable[[Region, Json], Json]] = {
    (service, handler.__name__.title().replace("_", "")): handler
    for service, modules in _MODULES.items()
    for module in modules
    for handler in module.OPERATIONS
}


class Gateway:
    def __init__(
        self, world: Callable[[], AbstractContextManager[World]], faults: Faults, calls: Calls
    ) -> None:
        self._world, self._faults, self._calls = world, faults, calls

    def answer(self, method: str, target: str, headers: Mapping[str, str], body: bytes) -> Response:
        """Header names are in lower case."""
        scope = _SCOPE.search(headers.get("authorization", ""))
        if scope is None:
            return _error_response(
                AwsError("MissingAuthenticationToken", "The request is not signed.", 403), "", headers
            )
        key, region, signing_name = scope.groups()
        if signing_name == "s3" and "x-amz-account-id" in headers:  # S3 Control signs as S3.
            signing_name = "s3control"
        service = _BOTO3_NAMES.get(signing_name, signing_name)
        with self._world() as world:
            account = (
                key.removeprefix(KEY_PREFIX)
                if key.startswith(KEY_PREFIX)
                else moto_backends.account_of_key(key)
            )
            request = None
            if service not in _MODULES:
                request = moto_backends.build_request(
                    signing_name, region, account, method, target, headers, body
                )
            operation, params = _parse(service, target, headers, body, request)
            call = Call(service, operation, params, region, account, key, world.timeline.now)
        if self._faults.delay:
            time.sleep(self._faults.delay)
        try:
            return self._perform(call, body, request)
        except AwsError as error:
            call.error = error.code
            return _error_response(error, service, headers)

    def _perform(self, call: Call, body: bytes, request: Any) -> Response:
        # Hooks run without the lock, so that they can wait for other callers.
        try:
            self._faults.fire(call, after=False)
        except AwsError:
            self._calls.append(call)
            raise
        with self._world() as world:
            call.time = world.timeline.now
            self._calls.append(call)
            region = world.region(call.account, call.region)
            if request is None:
                response = _modelled(region, call, body)
            else:
                world.moto.prepare(call.service, call.operation, call.account, body)
                response = neighbours.around_moto(region, call, request)
                if call.is_a("s3:CreateBucket") and response.status < 400:
                    moto_backends.tag_new_bucket(call.account, request)
        if response.status < 400:
            self._faults.fire(call, after=True)
        else:
            found = _ERROR_CODE.search(response.body)
            call.error = (found[1] or found[2]).decode() if found else str(response.status)
        return response


def _modelled(region: Region, call: Call, body: bytes) -> Response:
    handler = _HANDLERS.get((call.service, call.operation))
    if handler is None:
        raise AwsError("NotImplemented", f"Not in the sandbox: {call.service}:{call.operation}")
    # Parsed again, because handlers keep and change what they are given and the record must not.
    return json_response(handler(region, json.loads(body or b"{}")))


def _parse(
    service: str, target: str, headers: Mapping[str, str], body: bytes, request: Any
) -> tuple[str, Json]:
    if service == "s3":  # The body is the user's own object, whatever its type.
        return moto_backends.rest_operation(service, request), {}
    if _is_form(headers):
        form = dict(parse_qsl(body.decode(), keep_blank_values=True))
        form.pop("Version", None)
        return form.pop("Action", ""), form
    params: Json = {}
    with suppress(ValueError, TypeError):
        params.update(json.loads(body))
    if "x-amz-target" in headers or request is None:
        return headers.get("x-amz-target", "").rpartition(".")[2], params
    if "/operation/" in target:
        return target.rpartition("/")[2], params
    return moto_backends.rest_operation(service, request), params


def _is_form(headers: Mapping[str, str]) -> bool:
    return headers.get("content-type", "").startswith("application/x-www-form-urlencoded")


def _error_response(error: AwsError, service: str, headers: Mapping[str, str]) -> Response:
    if _is_form(headers) or service in ("route53", "s3", "s3control"):
        inner = f"<Error><Code>{escape(error.code)}</Code><Message>{escape(error.message)}</Message></Error>"
        xml = _ERROR_DOCUMENTS.get(service, "<ErrorResponse>{}</ErrorResponse>").format(inner)
        return Response(error.status, {"Content-Type": "text/xml"}, xml.encode())
    return json_response({"__type": error.code, "message": error.message, **error.details}, error.status)
