"""Moto, which answers for every service but ECS and ECR, and what ECS needs to know from it."""

from __future__ import annotations

import functools
import importlib
import re
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from ipaddress import IPv6Network
from typing import TYPE_CHECKING, Any, ClassVar
from xml.etree import ElementTree

from moto import backend_index, settings
from moto.backends import get_backend
from moto.core import responses
from moto.core.base_backend import BackendDict
from moto.core.exceptions import HTTPException  # type: ignore[attr-defined]
from moto.core.model_instances import reset_model_data
from moto.core.request import Request

from steady_ecs_sandbox.protocol import AwsError, Response
from steady_ecs_sandbox.world import ACCOUNT, REGION

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region

# One for all sandboxes, because moto's state belongs to the process.
LOCK = threading.RLock()
_IN_USE: list[Any] = vars(BackendDict)["_instances"]

settings.ACM_VALIDATION_WAIT = 0
# Moto lists a handler's methods anew on every call, which is most of the cost of a call.
responses.method_names_from_class = functools.cache(responses.method_names_from_class)  # type: ignore[attr-defined]


@dataclass(frozen=True)
class Network:
    vpc_id: str
    subnets: list[str]


@dataclass(frozen=True)
class Ipv6Subnet:
    block: IPv6Network
    has_ipv4: bool


class Moto:
    """One sandbox's share of moto: its backends are swapped in while it holds the lock."""

    _active: ClassVar[Moto | None] = None

    def __init__(self) -> None:
        self._parked: list[tuple[Any, dict[str, Any]]] = []
        self._network: Network | None = None
        self._listener_arn: str | None = None
        self._ec2_changed = False

    def activate(self) -> None:
        if Moto._active is self:
            return
        if Moto._active:
            Moto._active._parked = [(backends, dict(backends.items())) for backends in _IN_USE]
        for backends in _IN_USE:
            backends.clear()
        for backends, accounts in self._parked:
            backends.update(accounts)
        Moto._active = self

    def reset(self) -> None:
        self.activate()
        for backends in _IN_USE:
            # EC2's backend is slow to build, so an untouched one is kept.
            if backends.service_name != "ec2" or self._ec2_changed:
                backends.clear()
        reset_model_data()
        if self._ec2_changed:
            self._network = None
        self._listener_arn, self._ec2_changed = None, False

    @property
    def network(self) -> Network:
        if self._network is None:
            ec2 = backend("ec2", ACCOUNT, REGION)
            subnets = [subnet.id for subnet in ec2.describe_subnets() if subnet.default_for_az]
            self._network = Network(ec2.default_vpc.id, subnets[:3])
        return self._network

    def ipv6_subnet(self, region: Region, subnet_id: str) -> Ipv6Subnet | None:
        """The subnet, if it gives each new network interface an IPv6 address."""
        if not self._ec2_changed:  # No default subnet does, so the slow backend need not be built.
            return None
        for subnet in backend("ec2", region.account, region.name).describe_subnets():
            if subnet.id == subnet_id and subnet.assign_ipv6_address_on_creation:
                for found in subnet.ipv6_cidr_block_association_set:
                    return Ipv6Subnet(IPv6Network(found["ipv6CidrBlock"]), not subnet.ipv6_native)
        return None

    @property
    def listener_arn(self) -> str:
        return self._listener_arn or self._create_load_balancer()

    def _create_load_balancer(self) -> str:
        elb = backend("elbv2", ACCOUNT, REGION)
        groups = backend("ec2", ACCOUNT, REGION).describe_security_groups(
            filters={"group-name": ["default"], "vpc-id": [self.network.vpc_id]}
        )
        balancer = elb.create_load_balancer(
            name="sandbox", security_groups=[group.id for group in groups], subnet_ids=self.network.subnets
        )
        balancer.state = "active"
        not_found = {
            "Type": "fixed-response",
            "FixedResponseConfig": {"StatusCode": "404", "ContentType": "text/plain"},
        }
        self._listener_arn = str(elb.create_listener(balancer.arn, "HTTP", 80, None, None, [not_found]).arn)
        return self._listener_arn

    def prepare(self, service: str, operation: str, account: str, body: bytes) -> None:
        """Build lazily what a call expects to be there already."""
        if service == "elbv2" and not self._listener_arn:
            self._create_load_balancer()
        elif service in ("ec2", "efs", "autoscaling") and not operation.startswith(("Describe", "Get")):
            self._ec2_changed = True
            _keep_rule_descriptions()
            _refuse_unknown_rule_ids()
        elif service == "s3":
            _enforce_no_bucket_policy()
        elif service == "iam" and b"iam%3A%3Aaws%3Apolicy" in body:
            _load_aws_managed_policies(backend("iam", account, "aws"))


@functools.cache
def _keep_rule_descriptions() -> None:
    """Moto forgets the description of a rule that names a group, which is a permanent diff."""
    rule = importlib.import_module("moto.ec2.models.security_groups").SecurityGroupRule
    rule.description = property(
        lambda it: it.ip_range.get("Description") or it.source_group.get("Description")
    )


@functools.cache
def _refuse_unknown_rule_ids() -> None:
    """Revoking a rule by an unknown id gives the error that describing it gives. Moto has the one for unknown ports."""
    response = importlib.import_module("moto.ec2.responses.security_groups").SecurityGroups

    def checked(revoke: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def call(it: Any) -> Any:
            it.ec2_backend.describe_security_group_rules(it._get_param("SecurityGroupRuleIds", []), {})
            return revoke(it)

        return call

    for name in ("revoke_security_group_ingress", "revoke_security_group_egress"):
        setattr(response, name, checked(getattr(response, name)))


@functools.cache
def _enforce_no_bucket_policy() -> None:
    """The sandbox evaluates no policy. Moto obeys a Deny without reading its principal or its condition."""
    neutral = importlib.import_module("moto.iam.access_control").PermissionResult.NEUTRAL
    importlib.import_module("moto.s3.models").FakeBucket.get_permission = lambda *_: neutral


def _load_aws_managed_policies(iam: Any) -> None:
    if not iam.aws_managed_policies:
        from unittest.mock import patch

        with patch("moto.iam.models.load_iam_aws_managed_policies", return_value=True):
            iam.aws_managed_policies = iam._init_aws_policies()
        iam.managed_policies.update({policy.arn: policy for policy in iam.aws_managed_policies})


def backend(service: str, account: str, region: str) -> Any:
    return get_backend(service)[account][region]  # type: ignore[call-overload]


def account_of_key(access_key: str) -> str:
    from moto.iam.models import get_account_id_from

    return get_account_id_from(access_key)


@functools.cache
def _routes(origin: str) -> list[tuple[re.Pattern[str], Callable[..., Any]]]:
    for service, pattern in backend_index.backend_url_patterns:
        if pattern.match(origin):
            paths = importlib.import_module(f"moto.{service}.urls").url_paths
            return [(re.compile(path.replace("{0}", "")), handler) for path, handler in paths.items()]
    return []


def build_request(
    signing_name: str,
    region: str,
    account: str,
    method: str,
    target: str,
    headers: Mapping[str, str],
    body: bytes,
) -> Request:
    """Moto routes by AWS's host names. Nothing connects to them."""
    name = f"{account}.s3-control" if signing_name == "s3control" else signing_name
    host = f"{name}.{region}.amazonaws.com"
    sent = {**headers, "host": host, "x-moto-account-id": account}
    request = Request.from_primitives(method, f"https://{host}{target}", sent, body)
    if signing_name == "s3":  # An object must stay whole, even if its type says that it is a form.
        request.get_data()
    return request


def rest_operation(service: str, request: Request) -> str:
    handler = responses.BaseResponse(service_name=service)
    return handler._get_action_from_request(request) or f"{request.method} {request.path}"


def dispatch(request: Request) -> Response:
    for pattern, handler in _routes(f"https://{request.host}"):
        if pattern.match(request.raw_path):
            try:
                status, headers, body = handler(request, request.raw_url, request.headers)
            except HTTPException as error:
                status, headers, body = error.code, error.get_headers(), error.get_body()
            except NotImplementedError as error:
                raise AwsError("NotImplemented", f"Not in the sandbox: {error}") from None
            content = body.encode() if isinstance(body, str) else body or b""
            return Response(
                int(status), {k: str(v) for k, v in dict(headers).items() if k != "status"}, content
            )
    raise AwsError("NotImplemented", f"Not in the sandbox: {request.host}{request.path}")


def tag_new_bucket(account: str, request: Request) -> None:
    """Moto drops the tags that CreateBucket is given."""
    given = ElementTree.fromstring(request.get_data() or b"<None/>").iterfind(".//{*}Tags/{*}Tag")
    if tags := {tag.findtext("{*}Key"): tag.findtext("{*}Value", "") for tag in given}:
        backend("s3", account, "aws").put_bucket_tagging(request.path.strip("/"), tags)


def missing_role(region: Region, definition: Mapping[str, Any]) -> str | None:
    for role in filter(None, (definition.get("executionRoleArn"), definition.get("taskRoleArn"))):
        roles = backend("iam", region.account, "aws").roles.values()
        if all(found.name != role.rpartition("/")[2] for found in roles):
            return str(role)
    return None


def secret_exists(region: Region, value_from: str) -> bool:
    parts = value_from.split(":")
    if parts[0] != "arn" or len(parts) < 6:
        return backend("ssm", region.account, region.name).get_parameter(value_from) is not None
    if parts[2] == "secretsmanager":
        secrets, arn = backend("secretsmanager", parts[4], parts[3]).secrets, ":".join(parts[:7])
        return any(arn in (s.arn, s.arn[:-7]) and not s.is_deleted() for s in secrets.values())
    ssm, name = backend("ssm", parts[4], parts[3]), ":".join(parts[5:]).removeprefix("parameter")
    return any(ssm.get_parameter(spelling) for spelling in (name, name.lstrip("/")))


def log_group(account: str, region: str, name: str, *, create: bool = False) -> Any:
    """The group, or None."""
    logs = backend("logs", account, region)
    if create:
        logs.ensure_log_group(name)
    return logs.groups.get(name)


def namespace_arn(region: Region, name: str) -> str:
    """The ARN of the Cloud Map namespace with this name. Anything else comes back as it is."""
    namespaces = backend("servicediscovery", region.account, region.name).namespaces.values()
    return next((str(namespace.arn) for namespace in namespaces if namespace.name == name), name)


def cloud_map_services(region: Region, namespace: str) -> set[str]:
    services = backend("servicediscovery", region.account, region.name).services.values()
    return {
        service.name
        for service in services
        if namespace.rpartition("/")[2]
        in (service.namespace_id, (service.dns_config or {}).get("NamespaceId"))
    }


def target_group(region: Region, arn: str) -> Any:
    return backend("elbv2", region.account, region.name).target_groups.get(arn)


def listener_actions(region: Region, arn: str | None = None) -> list[Any]:
    """Of one rule, of one listener's default rule, or else of all rules."""
    return [
        action
        for balancer in backend("elbv2", region.account, region.name).load_balancers.values()
        for listener in balancer.listeners.values()
        for rule in listener.rules.values()
        if arn in (None, rule.arn) or (arn == listener.arn and rule.is_default)
        for action in rule.actions
    ]


@contextmanager
def balancer_arns(*, is_network: bool) -> Iterator[None]:
    """The ARN of a network load balancer has `net` where moto always writes `app`."""
    module = vars(importlib.import_module("moto.elbv2.models"))
    make = module["make_arn_for_load_balancer"]
    if is_network:
        module["make_arn_for_load_balancer"] = lambda **parts: make(**parts).replace("/app/", "/net/", 1)
    try:
        yield
    finally:
        module["make_arn_for_load_balancer"] = make


def network_listeners(region: Region) -> set[str]:
    """The ARNs of the network load balancers' listeners."""
    balancers = backend("elbv2", region.account, region.name).load_balancers.values()
    return {arn for one in balancers if one.type == "network" for arn in one.listeners}


def forget_autoscaler(region: Region, resource_id: str) -> None:
    """Policies and scheduled actions go with their target."""
    scaling = backend("applicationautoscaling", region.account, region.name)
    scaling.targets.get("ecs:service:DesiredCount", {}).pop(resource_id, None)
    scaling.policies = {key: it for key, it in scaling.policies.items() if it.resource_id != resource_id}
    scaling.scheduled_actions = [it for it in scaling.scheduled_actions if it.resource_id != resource_id]


def forwarded_groups(region: Region) -> list[tuple[str, str]]:
    """The ARN of each application load balancer, with that of each target group that it forwards to."""
    elb, pairs = backend("elbv2", region.account, region.name), []
    for balancer in (one for one in elb.load_balancers.values() if one.type != "network"):
        rules = (rule for listener in balancer.listeners.values() for rule in listener.rules.values())
        actions = str([action.data for rule in rules for action in rule.actions])
        pairs += [(balancer.arn, group) for group in elb.target_groups if group in actions]
    return pairs
