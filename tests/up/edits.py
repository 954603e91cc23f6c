"""Every argument, with the edits that the matrix makes to it."""

import copy
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem

from steady_ecs.resources.iam import grants
from tests.support.examples import dns_namespace

STATEMENT = {"Effect": "Allow", "Resource": "*"}


@dataclass
class Row:
    """One resource. Each edited argument has two values: it gets the first, the second, none, and the first."""

    edits: dict
    fixed: dict = field(default_factory=dict)
    app: dict = field(default_factory=dict)
    """Edits of the container `app`."""
    inside: dict = field(default_factory=dict)
    """Edits within the `fixed` arguments, by path. A key that `fixed` has gets that value instead of none."""
    protectable: bool = True
    """False if an edit deletes a role, log group or security group, which `protect` refuses."""


def at(step, edits):
    return {key: values[step % 3] for key, values in edits.items() if step % 3 < 2}


def edit_inside(args, step, inside):
    args = copy.deepcopy(args)
    for path, edits in inside.items():
        reduce(getitem, path, args).update(at(step, edits))
    return args


class Surroundings:
    """What the arguments refer to. Without a sandbox it has only placeholders, for listing the arguments."""

    def __init__(self, box=None):
        self.subnets, self.groups, self.roles, self.images = ["a", "b"], ["a", "b"], ["a", "b"], ["a", "b"]
        self.vpc = self.listener = self.secret = self.sidecar = self.file_system = ""
        self.access_points, self.more_groups = ["a", "b"], [*"cdef"]
        self.namespace = {"Id": "", "Arn": ""}
        self.zones, self.certificates, self.zone_subnets = ["a", "b"], ["a", "b"], [*"abc"]
        if box is None:
            return
        self.subnets, self.vpc, self.listener = box.subnets[:2], box.vpc_id, box.listener_arn
        self.namespace, self.zone_subnets = dns_namespace(box), box.subnets
        route53, acm = box.client("route53"), box.client("acm")
        self.zones = [
            route53.create_hosted_zone(Name="example.com", CallerReference=name)["HostedZone"][
                "Id"
            ].rpartition("/")[2]
            for name in "ab"
        ]
        self.certificates = [
            acm.request_certificate(DomainName=f"{name}.example.com")["CertificateArn"] for name in "*a"
        ]
        self.images = [box.push(f"app:v{n}").reference for n in (1, 2)]
        self.sidecar = box.push("sidecar:v1").reference
        ec2, iam = box.client("ec2"), box.client("iam")
        trust = grants.trust("ecs-tasks.amazonaws.com")
        groups = [
            ec2.create_security_group(GroupName=name, Description=name, VpcId=box.vpc_id)["GroupId"]
            for name in "abcdef"
        ]
        self.groups, self.more_groups = groups[:2], groups[2:]
        self.roles = [
            iam.create_role(RoleName=name, AssumeRolePolicyDocument=trust)["Role"]["Arn"] for name in "ab"
        ]
        login = '{"username": "a", "password": "b"}'
        self.secret = box.client("secretsmanager").create_secret(Name="login", SecretString=login)["ARN"]
        efs = box.client("efs")
        self.file_system = efs.create_file_system(CreationToken="a")["FileSystemId"]
        self.access_points = [
            efs.create_access_point(ClientToken=name, FileSystemId=self.file_system)["AccessPointId"]
            for name in "ab"
        ]
        for name in "ab":
            box.client("ssm").put_parameter(Name=f"/{name}", Value="x", Type="String")
            box.client("logs").create_log_group(logGroupName=name)
        box.client("ecs").create_cluster(clusterName="other")
        box.client("ecs").put_cluster_capacity_providers(
            cluster="sandbox",
            capacityProviders=["FARGATE", "FARGATE_SPOT"],
            defaultCapacityProviderStrategy=[],
        )
        box.add_hosts(6)


def in_place(around, name=""):
    """The rows of `Service`. `name` goes into what two services cannot share."""
    router = {"image": around.sidecar, "log_router": {}}
    route = {"listener": around.listener, "hosts": [f"{name}.example.com"]}
    # The sandbox looks a scaling policy up by its name alone.
    metric = "cpu" if name.endswith("protected") else "memory"
    job = {"schedule": "rate(1 day)", "command": ["job"]}
    return {
        "task": Row(
            {
                "cpu": (512, 1024),
                "memory": (2048, 3072),
                "ephemeral_storage": (30, 20),
                "architecture": ("X86_64", "X86_64"),
                "family": (f"{name}-a", f"{name}-b"),
                "volumes": ({"data": {}}, {"cache": {}}),
                "task_role_statements": (
                    [STATEMENT | {"Action": "s3:GetObject"}],
                    [STATEMENT | {"Action": "sqs:*"}],
                ),
                "execution_role_statements": (
                    [STATEMENT | {"Action": "s3:*"}],
                    [STATEMENT | {"Action": "kms:*"}],
                ),
                "log_retention_days": (7, 14),
                "keep_images": (False, True),
                "tags": ({"team": "a"}, {"owner": "b"}),
                "task_definition_args": ({"pid_mode": "task"}, {"enable_fault_injection": True}),
                "ecs_exec": (True, False),
                # A container is renamed, removed and added.
                "containers": ({"router": router}, {"logs": router}),
            },
            app={
                "image": tuple(around.images),
                "image_mode": ("locked", "pipeline"),
                "pin_with_tag": (True, False),
                "pipeline_env": (["GIT_*"], ["BUILD"]),
                "pipeline_fields": (["docker_labels"], ["entry_point"]),
                "environment": ({"A": "1"}, {"B": "2"}),
                "secrets": ({"C": "/a"}, {"D": "/b"}),
                "port": (3001, 3002),
                "ports": ([4000], [4001]),
                "command": (["a"], ["b"]),
                "entry_point": (["a"], ["b"]),
                "essential": (True, True),
                "cpu": (64, 128),
                "memory": (256, 384),
                "memory_reservation": (64, 128),
                "health_check": ({"command": "true"}, {"command": "test 1"}),
                "stop_timeout": (10, 20),
                "depends_on": ({"router": "START"}, {"logs": "START"}),
                "mounts": ({"/data": "data"}, {"/data": "cache"}),
                "firelens": ({"options": {"Name": "stdout"}}, {"options": {"Name": "null"}}),
                "docker_labels": ({"a": "1"}, {"b": "2"}),
                "repository_credentials": (around.secret, around.secret),
                "registry_login": ({"username": "a", "password": "b"}, {"username": "c", "password": "d"}),
                "container_args": ({"user": "1"}, {"user": "2"}),
            },
        ),
        "traffic": Row(
            {
                "subnets": (around.subnets[:1], around.subnets[1:]),
                "vpc_id": (around.vpc, around.vpc),
                "assign_public_ip": (True, False),
                "health_check_grace": (30, 90),
                "routes": ({"site": route}, {"site": route | {"paths": ["/a"], "draining_seconds": 5}}),
                "cloud_map": tuple(
                    {"namespace_id": around.namespace["Id"], "name": f"{name}-{n}", "clients": {"c": group}}
                    for n, group in enumerate(around.groups)
                ),
                "service_connect": tuple({"namespace": around.namespace[key]} for key in ("Arn", "Arn")),
                "desired_count": (3, 1),
                "minimum_healthy_percent": (50, 100),
                "maximum_percent": (300, 200),
                "capacity_providers": ([{"name": "FARGATE_SPOT"}], [{"name": "FARGATE"}]),
            },
            app={"port": (3001, 3002)},
        ),
        "rollout": Row(
            {
                "scaling": ({"max": 4, metric: 60}, {"min": 2, "max": 5, metric: 70}),
                "scheduled_tasks": ({"first": job}, {"second": job}),
                "strategy": ({"type": "rolling", "bake_minutes": 1}, {"type": "rolling"}),
                "application": (f"{name}-a", f"{name}-b"),
                "replacement": ("start_first", "stop_first"),
                "wait": ("complete", "complete"),
                "timeout": (3000, 4000),
                "max_failed_tasks": (3, 4),
                "stable_for": (10, 20),
                "before_rollout": ({"command": ["a"]}, {"command": ["b"]}),
                "service_args": ({"propagate_tags": "SERVICE"}, {"enable_ecs_managed_tags": True}),
            },
            fixed={"desired_count": None},
            app={"environment": ({"A": "1"}, {"A": "2"})},
        ),
        "hosts": Row(
            {
                "placement": ({"distinct_hosts": True}, {"strategies": [{"type": "random"}]}),
                "network_mode": ("bridge", "host"),
                # It only decides how later deployments go.
                "singleton": (False, False),
            },
            fixed={"launch_type": "EC2", "memory": 128, "subnets": None, "network_mode": "bridge"},
            app={"environment": ({"A": "1"}, {"A": "2"})},
        ),
        "given": Row(
            {
                "task_role": tuple(around.roles),
                "execution_role": tuple(around.roles),
                "log_group": ("a", "b"),
                "security_groups": tuple([group] for group in around.groups),
            },
            protectable=False,
        ),
    }


def nested(around):
    """The rows that edit what lies inside an argument."""
    app, tags = ("containers", "app"), ({"tags": {"a": "1"}}, {"tags": {"b": "2"}})
    ports = [{"port": 4000, "name": "api"}, {"port": 5000}]
    one_off = {
        "command": (["a"], ["b"]),
        "container": ("app", "app"),
        "environment": ({"A": "1"}, {"B": "2"}),
        "cpu": (512, 1024),
        "memory": (2048, 3072),
        "capacity_providers": ([{"name": "FARGATE_SPOT"}], [{"name": "FARGATE"}]),
        "timeout": (600, 900),
    }
    clients = tuple({name: group} for name, group in zip("ccdd", around.more_groups, strict=True))
    return {
        "inner-task": Row(
            {},
            fixed={
                "volumes": {
                    "data": {"efs": {"file_system": around.file_system}},
                    "more": {"efs": {"file_system": around.file_system}},
                },
                "containers": {
                    "router": {"image": around.sidecar, "log_router": {}},
                    "app": {
                        "ports": ports,
                        "health_check": {"command": "true"},
                        "secrets": {"A": {"ssm": "/a"}, "B": {"secrets_manager": around.secret}},
                        "mounts": {"/data": {"volume": "data"}},
                        "firelens": {"options": {"Name": "stdout"}},
                        "registry_login": {"username": "a", "password": "b"},
                    },
                },
            },
            inside={
                ("volumes", "data", "efs"): {
                    "access_point": tuple(around.access_points),
                    "root_access": (True, False),
                    "security_group": tuple(around.groups),
                },
                ("volumes", "more", "efs"): {"root_directory": ("/a", "/b")},
                ("volumes", "more"): {"volume_args": ({"configure_at_launch": False}, {})},
                ("containers", "router", "log_router"): {
                    "type": ("fluentbit", "fluentd"),
                    "options": ({"enable-ecs-log-metadata": "true"}, {"enable-ecs-log-metadata": "false"}),
                },
                (*app, "ports", 0): {
                    "port": (4001, 4002),
                    "name": ("a", "b"),
                    "app_protocol": ("http", "grpc"),
                },
                (*app, "ports", 1): {"protocol": ("udp", "tcp"), "host_port": (5000, 5000)},
                (*app, "health_check"): {
                    "command": ("true", ["test", "1"]),
                    "interval": (10, 20),
                    "timeout": (3, 4),
                    "retries": (2, 4),
                    "start_period": (5, 10),
                },
                (*app, "secrets", "A"): {
                    "ssm": ("/a", "/b"),
                    "kms_key": tuple(f"arn:aws:kms:us-east-1:123456789012:key/{name}" for name in "ab"),
                },
                (*app, "secrets", "B"): {
                    "secrets_manager": (around.secret, "login"),
                    "key": ("username", "password"),
                },
                (*app, "mounts", "/data"): {"volume": ("data", "more"), "read_only": (True, False)},
                (*app, "firelens"): {
                    "options": ({"Name": "stdout"}, {"Name": "null"}),
                    "secrets": ({"k": "/a"}, {"k": "/b"}),
                },
                (*app, "registry_login"): {"username": ("c", "d"), "password": ("c", "d")},
            },
        ),
        "inner-traffic": Row(
            {},
            fixed={
                "routes": {
                    "site": {"listener": around.listener, "hosts": ["inner.example.com"], "port": 3000}
                },
                "cloud_map": {"namespace_id": around.namespace["Id"], "port": 3000},
                "service_connect": {"namespace": around.namespace["Arn"], "endpoints": {"api": {}}},
                "capacity_providers": [{"name": "FARGATE"}],
                "containers": {"app": {"ports": ports}},
            },
            app={"environment": ({"A": "1"}, {"A": "2"})},
            inside={
                ("routes", "site"): {
                    "container": ("app", "app"),
                    "port": ("api", 5000),
                    "hosts": (["a.inner.example.com"], ["b.inner.example.com"]),
                    "paths": (["/a"], ["/b"]),
                    "priority": (4000, 3000),
                    "health_check_path": ("/a", "/b"),
                    "health_check_codes": ("200", "200-299"),
                    "draining_seconds": (5, 10),
                    "load_balancer_security_group": tuple(around.groups),
                    "target_group_args": tags,
                    "rule_args": tags,
                },
                ("cloud_map",): {
                    "name": ("inner-a", "inner-b"),
                    "container": ("app", "app"),
                    "port": ("api", 5000),
                    "ttl": (5, 20),
                    "clients": clients[:2],
                    "service_args": ({"description": "a"}, {"description": "b"}),
                },
                ("service_connect",): {
                    "clients": clients[2:],
                    "configuration_args": ({"enabled": True}, {}),
                },
                ("service_connect", "endpoints", "api"): {
                    "dns_name": ("a", "b"),
                    "port": (80, 81),
                    "discovery_name": ("api-a", "api-b"),
                    "endpoint_args": tuple({"timeout": {"idle_timeout_seconds": n}} for n in (60, 90)),
                },
            },
        ),
        "inner-balancer": Row(
            {},
            fixed={
                "load_balancer": {
                    "subnets": around.subnets,
                    "domain": "shop.example.com",
                    "certificate": around.certificates[0],
                },
                "scaling": {"max": 4, "cpu": 50},
                "desired_count": None,
            },
            app={"environment": ({"A": "1"}, {"A": "2"})},
            inside={
                ("load_balancer",): {
                    "subnets": (around.zone_subnets, around.zone_subnets[1:]),
                    "allowed_cidrs": (["10.0.0.0/8"], ["10.0.0.0/8", "192.168.0.0/16"]),
                    "redirect_http": (True, False),
                    "load_balancer_args": ({"idle_timeout": 90}, {"idle_timeout": 120}),
                    "listener_args": tags,
                    "redirect_listener_args": tags,
                    "security_group_args": tags,
                    "domain": ("a.example.com", "b.example.com"),
                    "zone_id": tuple(around.zones),
                    "certificate": tuple(around.certificates),
                    "record_args": ({"allow_overwrite": True}, {"allow_overwrite": False}),
                },
                ("scaling",): {"requests": (500, 900), "route": ("default", "default")},
            },
        ),
        "inner-hosts": Row(
            {},
            fixed={
                "launch_type": "EC2",
                "memory": 128,
                "subnets": None,
                "network_mode": "bridge",
                "placement": {"strategies": [{"type": "spread", "field": "instanceId"}]},
                "volumes": {"data": {}},
            },
            app={"environment": ({"A": "1"}, {"A": "2"})},
            inside={
                ("placement",): {
                    "constraints": tuple(
                        [f"attribute:ecs.os-type {is_}"] for is_ in ("== linux", "!= windows")
                    )
                },
                ("placement", "strategies", 0): {"field": ("attribute:ecs.availability-zone", "host")},
                ("volumes", "data"): {"host_path": ("/a", "/b")},
            },
        ),
        "inner-rollout": Row(
            {},
            fixed={
                "desired_count": None,
                "scaling": {
                    "max": 4,
                    "queue": {"name": "a", "messages_per_task": 5},
                    "schedules": {"day": {"schedule": "rate(1 day)", "min": 2}},
                },
                "scheduled_tasks": {"job": {"schedule": "rate(1 day)", "command": ["job"]}},
                "before_rollout": {"command": ["migrate"]},
                "strategy": {},
                "capacity_providers": [{"name": "FARGATE"}],
            },
            app={"environment": ({"A": "1"}, {"A": "2"})},
            inside={
                ("scaling",): {
                    "min": (2, 1),
                    "max": (5, 6),
                    "scale_in_cooldown": (100, 200),
                    "scale_out_cooldown": (30, 40),
                    "target_args": tags,
                    "policy_args": ({"disable_scale_in": True}, {"disable_scale_in": False}),
                },
                ("scaling", "queue"): {"name": ("b", "c"), "messages_per_task": (10, 20)},
                ("scaling", "schedules", "day"): {
                    "schedule": ("rate(2 days)", "rate(3 days)"),
                    "timezone": ("Europe/Oslo", "Asia/Tokyo"),
                    "min": (1, 3),
                    "max": (3, 4),
                    "action_args": tuple({"end_time": f"209{n}-01-01T00:00:00Z"} for n in (0, 1)),
                },
                ("scheduled_tasks", "job"): one_off
                | {
                    "schedule": ("rate(2 days)", "rate(3 days)"),
                    "timezone": ("Europe/Oslo", "Asia/Tokyo"),
                    "schedule_args": ({"state": "DISABLED"}, {"state": "ENABLED"}),
                    "state_machine_args": tags,
                    "role_args": tags,
                },
                ("capacity_providers", 0): {"weight": (2, 3), "base": (1, 2)},
                ("before_rollout",): one_off | {"when": ("release", "update")},
                ("strategy",): {"type": ("rolling", "rolling"), "bake_minutes": (1, 0)},
            },
        ),
    }


NESTED_ELSEWHERE = {
    # The rows of `in_place` edit these, with the whole argument.
    "CapacityProviderArgs": {"name"},
    "PlacementArgs": {"distinct_hosts"},
    "PlacementStrategyArgs": {"type"},
    "ScalingArgs": {"cpu", "memory"},
    # tests/resources/test_strategies.py edits these.
    "StrategyArgs": {
        *("step_percent", "step_minutes", "alarms", "lifecycle_hooks"),
        *("max_error_percent", "min_requests", "pause"),
    },
}
NESTED_UNEDITED = {
    # `with_downtime` edits the type. The others make or drop a load balancer, its security group or a certificate.
    "LoadBalancerArgs": {"type", "internal", "security_groups", "certificate_args", "validation_record_args"},
    "RouteArgs": {
        "listener",
        "target_group",
        "listener_rule",
        "listener_port",
        "alternate_target_group",
        "test_listener_rule",
    },
    "StrategyArgs": {"role", "role_args"},
    "ServiceConnectArgs": {"namespace"},
    "CloudMapArgs": {"namespace_id"},
    "EfsArgs": {"file_system"},
}


REPOSITORY = Row(
    {
        "retention": ([{"keep_newest": 5}], [{"untagged": True, "keep_days": 3}]),
        "lifecycle_rules": tuple(
            [
                {
                    "selection": {
                        "tagStatus": "tagged",
                        "tagPrefixList": ["pr-"],
                        "countType": "imageCountMoreThan",
                        "countNumber": n,
                    },
                    "action": {"type": "expire"},
                }
            ]
            for n in (3, 4)
        ),
        "delete_images_on_destroy": (True, False),
        "tags": ({"a": "1"}, {"b": "2"}),
        "repository_args": ({"image_tag_mutability": "MUTABLE"}, {"image_tag_mutability": "IMMUTABLE"}),
    }
)


def pipeline_roles(around):
    other = {"cluster": "sandbox", "service_name": "other", "family": "other"}
    repository = around.sidecar.rpartition(":")[0]
    provider = "arn:aws:iam::123456789012:oidc-provider/token.actions.githubusercontent.com"
    subjects = ["repo:a/b:environment:c"]
    return {
        "made": Row(
            {
                "services": ([other | {"service_name": f"other-{n}"} for n in range(6)], [other]),
                "github_subjects": (["repo:a/b:environment:d"], ["repo:a/b:environment:e"]),
                "oidc_provider": (provider, provider),
                "push_images": (True, False),
                "ecs_exec": (True, False),
                "repositories": ([repository], [f"{repository}-2"]),
                "tags": ({"a": "1"}, {"b": "2"}),
                "role_args": ({"max_session_duration": 7200}, {"description": "b"}),
            },
            fixed={"services": [other], "github_subjects": subjects},
        ),
        "attached": Row({"role": tuple(around.roles)}, fixed={"services": [other], "role": "a"}),
    }


def with_downtime(around):
    """By argument: a service's other arguments, and its two values."""
    on_hosts = {"launch_type": "EC2", "memory": 128}
    routed = {"routes": {"site": {"listener": around.listener, "paths": ["/hosts"]}}}
    balancer = {"subnets": around.subnets}
    return {
        "cluster": ({}, ("sandbox", "other")),
        "service_name": ({}, ("before", "after")),
        "launch_type": ({"memory": 512}, ("FARGATE", "EC2")),
        "daemon": (on_hosts | {"desired_count": None}, (None, True)),
        "network_mode": (on_hosts | routed | {"subnets": None}, ("bridge", "awsvpc")),
        "load_balancer": ({}, (balancer, balancer | {"internal": True})),
    }


# Tested one at a time, because the first refusal ends a preview.
OTHERS = {"Service": {"import_existing"}, "Repository": {"import_existing", "repository_name"}}
