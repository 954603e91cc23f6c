"""The arguments that bring traffic to a service: load balancers, routes and discovery."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Required, TypedDict

from pulumi import Input

from steady_ecs.resources.arguments.values import Strings


class DomainArgs(TypedDict, total=False):
    domain: Input[str]
    """The name that clients use. Default: the load balancer's own."""
    zone_id: Input[str]
    """The Route 53 zone in which `domain` gets a record. Default: no record."""
    certificate: Input[str] | Literal[False]
    """An ARN, or False for none. Default: with `zone_id`, a new one that is validated by DNS; otherwise none."""
    certificate_args: Mapping[str, Any]
    """Any other argument of the new `aws.acm.Certificate`. Default: none."""
    validation_record_args: Mapping[str, Any]
    """Any other argument of the `aws.route53.Record` that validates it. Default: none."""
    record_args: Mapping[str, Any]
    """Any other argument of the `aws.route53.Record` of `domain`. Default: none."""


class LoadBalancerArgs(DomainArgs, total=False):
    type: Literal["application", "network"]
    """A "network" load balancer carries TCP. Default: "application"."""
    internal: bool
    """Default: False, which faces the internet."""
    subnets: Strings
    """In two zones or more. Default: the service's, if it is `internal` or the tasks have public addresses."""
    allowed_cidrs: Sequence[str]
    """Who may connect. Default: everyone, or the VPC's first range if it is `internal`."""
    security_groups: Strings
    """Ids, which are left unmodified. Default: a new group that is open on the listeners' ports only."""
    redirect_http: bool
    """With a certificate, whether port 80 redirects to HTTPS or stays closed. Default: True."""
    load_balancer_args: Mapping[str, Any]
    """Any other argument of `aws.lb.LoadBalancer`. Default: none."""
    listener_args: Mapping[str, Any]
    """Any other argument of each `aws.lb.Listener` that serves routes. Default: none."""
    redirect_listener_args: Mapping[str, Any]
    """Any other argument of the `aws.lb.Listener` that redirects. Default: none."""
    security_group_args: Mapping[str, Any]
    """Any other argument of the new `aws.ec2.SecurityGroup`. Default: none."""


class RouteArgs(TypedDict, total=False):
    """Give `listener` or `target_group`, or neither for the service's own `load_balancer`."""

    container: str
    """Default: the one that has the port."""
    port: int | str
    """A container port's number or name. Default: the only TCP port."""
    listener: Input[str]
    """The ARN of a shared application load balancer's listener, which gets a rule. Default: none."""
    target_group: Input[str]
    """The ARN of a target group that is already behind a load balancer, left unmodified. Default: a new one."""
    listener_rule: Input[str]
    """The ARN of the rule, or network listener, that forwards to a given `target_group`. Default: none."""
    listener_port: int
    """The port that clients connect to. Required on the service's own network load balancer. Default: none."""
    hosts: Sequence[Input[str]]
    """Host names, with wildcards. Default: any."""
    paths: Sequence[Input[str]]
    """Path patterns, such as "/api/*". Default: any."""
    priority: int
    """Lower goes first. Default: after a shared listener's rules; on our own 100, or last without conditions."""
    health_check_path: Input[str]
    """Default: "/", or a TCP check on a network load balancer."""
    health_check_codes: Input[str]
    """Default: "200-399"."""
    draining_seconds: Input[int]
    """How long a stopping task may finish its requests. Default: 30."""
    load_balancer_security_group: Input[str] | Literal[False]
    """The group that the tasks admit, or False to admit none. Default: the load balancer's first."""
    alternate_target_group: Input[str] | Literal[True]
    """A second group's ARN beside a given one, or True for a new one. Default: new if the strategy needs one."""
    test_listener_rule: Input[str]
    """The ARN of a rule through which ECS sends test traffic to the new revision. Default: none."""
    target_group_args: Mapping[str, Any]
    """Any other argument of each new `aws.lb.TargetGroup`. `health_check` is merged. Default: none."""
    rule_args: Mapping[str, Any]
    """Any other argument of `aws.lb.ListenerRule`. `conditions` are added, and `actions` go first. Default: none."""


class EndpointArgs(TypedDict, total=False):
    dns_name: Input[str]
    """The name that clients call. Default: "<discovery_name>.<namespace>"."""
    port: Input[int]
    """The port that clients call. Set it to change the container's without changing theirs. Default: the same."""
    discovery_name: Input[str]
    """Unique in the namespace. Default: the port's name."""
    endpoint_args: Mapping[str, Any]
    """Any other field of a service in `service_connect_configuration`, such as `timeout`. Default: none."""


class ServiceConnectArgs(TypedDict, total=False):
    namespace: Required[Input[str]]
    """A Cloud Map namespace's name or ARN."""
    endpoints: Mapping[str, EndpointArgs]
    """By the name of a container's port. Default: none, so the service only calls others."""
    clients: Mapping[str, Input[str]]
    """The security groups that may call the endpoints, each under a name of your choice. Default: none."""
    configuration_args: Mapping[str, Any]
    """Any other field of `service_connect_configuration`, such as `log_configuration`. Default: none."""


class CloudMapArgs(TypedDict, total=False):
    namespace_id: Required[Input[str]]
    """Of a DNS namespace."""
    name: Input[str]
    """Default: the component's name."""
    container: str
    """Default: the one that has the port."""
    port: int | str
    """A container port's number or name, for `clients` and SRV records. Default: the only TCP port."""
    ttl: Input[int]
    """Default: 10 seconds."""
    clients: Mapping[str, Input[str]]
    """The security groups that may call the port, each under a name of your choice. Default: none."""
    service_args: Mapping[str, Any]
    """Any other argument of `aws.servicediscovery.Service`. Default: none."""
