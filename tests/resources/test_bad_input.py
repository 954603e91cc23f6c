"""Each mistake is named before any resource registers."""

import subprocess
import sys
from unittest import mock

import pulumi
import pytest

from steady_ecs import Service
from steady_ecs.resources.base.schedules import checked_schedule, checked_timezone
from tests.support.mocks import run_mocked

APP = {"image": "nginx:1.27", "port": 80}
SHARED = {"listener": "arn", "paths": ["/*"]}
OWN = {"internal": True}
EC2 = {"launch_type": "EC2", "network_mode": "bridge", "subnets": None, "memory": 128}
STARTS_FIRST = {"replacement": "start_first"}
NIGHT = {"schedule": "cron(0 3 * * ? *)"}
ALARM = "arn:aws:cloudwatch:us-east-1:123456789012:alarm:errors"


def nightly(**fields):
    return {"scheduled_tasks": {"n": NIGHT | {"command": ["report"]} | fields}}


def app(**fields):
    return {"containers": {"app": APP | fields, "side": {"image": "nginx:1.27"}}}


MISTAKES = [
    (app(container_args={"startTimeout": 1}), "1 is too small. Use 2 or more"),
    (
        app(secrets={"A": {"ssm": "/a", "kms_key": "alias/app"}}),
        "secrets.A.kms_key: 'alias/app' is not a key's",
    ),
    (STARTS_FIRST | {"singleton": True}, "a singleton must never run twice"),
    (STARTS_FIRST | EC2 | {"daemon": True}, "a daemon must never run twice"),
    (STARTS_FIRST | {"strategy": {"type": "external"}}, "its controller would have to start"),
    (STARTS_FIRST | {"routes": {"a": SHARED}, "strategy": {"type": "canary"}}, "would shift all traffic"),
    (STARTS_FIRST | {"wait": "none"}, "deleted before the new one serves"),
    ({"routes": {"a": {}}}, "routes.a: needs a listener or a target_group"),
    ({"routes": {"a/b": SHARED}}, "routes: 'a/b' cannot be part of a name"),
    ({"routes": {"a": {"listener": "arn"}}}, "routes.a: needs hosts or paths"),
    ({"routes": {"a": SHARED | {"paths": ["api/*"]}}}, "routes.a.paths: 'api/*' would never match"),
    ({"routes": {"a": SHARED | {"port": 81}}}, "no container has TCP port 81"),
    ({"routes": {"a": SHARED}, **app(ports=[81])}, "several ports match"),
    ({"routes": {"a": SHARED | {"container": "ap"}}}, "Did you mean 'app'?"),
    ({"routes": {"a": SHARED | {"priority": 0}}}, "routes.a.priority: 0 is out of range"),
    ({"routes": {"a": SHARED | {"target_group_args": {"port": 1}}}}, "port: is set by steady-ecs"),
    ({"routes": {"a": {"target_group": "arn", "draining_seconds": 1}}}, "is never modified"),
    ({"routes": dict.fromkeys("abcdef", SHARED)}, "has 6 routes"),
    ({"routes": {"a": SHARED}, "service_args": {"load_balancers": []}}, "another argument sets it too"),
    ({"load_balancer": {}}, "load_balancer.subnets: is required"),
    ({"load_balancer": {"subnets": ["one"]}}, "needs at least 2"),
    ({"load_balancer": OWN, "subnets": ["one"]}, "load_balancer.subnets: needs at least 2"),
    ({"load_balancer": OWN | {"security_groups": []}}, "load_balancer.security_groups: is empty"),
    ({"load_balancer": OWN | {"domain": "a.example.com"}}, "needs zone_id"),
    ({"load_balancer": OWN | {"zone_id": "Z1"}}, "load_balancer.domain: is required"),
    ({"load_balancer": OWN | {"allowed_cidrs": ["10.0.0.1/8"]}}, "is not a range"),
    ({"load_balancer": OWN | {"type": "network"}}, "listener_port: is required"),
    ({"load_balancer": OWN, "routes": {"a": {}, "b": {}}}, "routes.b.priority: route 'a' also has 50000"),
    ({"load_balancer": OWN, "routes": {"a": SHARED}}, "no route uses it"),
    ({"service_connect": {"namespace": "n", "endpoints": {"http": {}}}}, "there is no port named 'http'"),
    ({"cloud_map": {"namespace_id": "n", "clients": {"a": "sg"}}, "security_groups": ["sg"]}, "not ours"),
    ({"scaling": {"max": 3}, "desired_count": 2}, "desired_count: the autoscaler owns the count"),
    ({"scaling": {"min": 4, "max": 3}}, "are no range"),
    ({"scaling": {"max": 3, "cpu": 150}}, "scaling.cpu: 150 is out of range"),
    ({"scaling": {"max": 3, "requests": 5}}, "there are no requests to count"),
    ({"scaling": {"min": 0, "max": 9}, "maximum_percent": 150}, "with a count of 1"),
    (
        {"scaling": {"min": 4, "max": 9, "schedules": {"n": NIGHT | {"max": 1}}}, "maximum_percent": 150},
        "with a count of 1",
    ),
    ({"scaling": {"max": 3, "schedules": {"n": {"schedule": "cron(0 3 * * *)"}}}}, "is not a schedule"),
    (
        {"scaling": {"max": 3, "requests": 5}, "routes": {"a": SHARED}, "strategy": {"type": "canary"}},
        "this strategy swaps two",
    ),
    ({"capacity_providers": [{"name": "hosts"}]}, "'hosts' needs launch_type 'EC2'"),
    ({"capacity_providers": [{"name": "FARGATE", "weight": 0}]}, "a weight above 0"),
    ({"capacity_providers": [{"name": n, "base": 1} for n in ("FARGATE", "FARGATE_SPOT")]}, "only one"),
    ({"placement": {"distinct_hosts": True}}, "Fargate has no hosts"),
    (EC2 | {"placement": {"strategies": [{"type": "binpack"}]}}, "'binpack' needs the field"),
    ({"daemon": True}, "daemon: Fargate has no hosts"),
    (EC2 | {"daemon": True, "scaling": {"max": 2}}, "scaling: a daemon runs one task on each host"),
    (EC2 | {"daemon": True, "minimum_healthy_percent": 100}, "at 100 a deployment would never move"),
    ({"singleton": True, "desired_count": 2}, "desired_count: 2 is out of range"),
    ({"singleton": True, "strategy": {"type": "blue_green"}}, "cannot run two revisions"),
    ({"volumes": {"v": {"host_path": "/x"}}}, "Fargate has no host"),
    (
        app(container_args={"mountPoints": [{"sourceVolume": "date", "containerPath": "/x"}]})
        | {"task_definition_args": {"volumes": [{"name": "data"}]}},
        "mountPoints: there is no volume 'date'. Did you mean 'data'?",
    ),
    (app(mounts={"/x": "v"}), "there is no volume 'v'"),
    (
        {"volumes": {"v": {"efs": {"file_system": "f", "access_point": "a", "root_directory": "/x"}}}},
        "own root",
    ),
    (app(firelens={}), "needs another container to route its logs"),
    (app(depends_on={"side": "HEALTHY"}), "can never be HEALTHY"),
    (app(depends_on={"side": "SUCCESS"}), "Set its essential to False"),
    (app(depends_on={"app": "START"}), "wait for each other: app -> app"),
    ({"ecs_exec": True, "task_role": False}, "needs a task role"),
    (
        {"ecs_exec": True, "containers": {"app": APP | {"container_args": {"readonlyRootFilesystem": True}}}},
        "writable root",
    ),
    ({"scheduled_tasks": {"n": NIGHT | {"command": []}}}, "scheduled_tasks.n.command: is empty"),
    ({"strategy": {"type": "canary"}}, "has no traffic to move"),
    ({"strategy": {"pause": True}}, "a rolling deployment gives each new task traffic at once"),
    ({"strategy": {"max_error_percent": 2}}, "only an application load balancer counts 5xx answers"),
    ({"strategy": {"max_error_percent": 100}, "routes": {"a": SHARED}}, "less than 100"),
    (
        {"service_args": {"deployment_configuration": {"lifecycle_hooks": [{"warp": 9}]}}},
        "service_args.deployment_configuration.lifecycle_hooks[0]: ECS has no field 'warp'",
    ),
    ({"strategy": {"role": "arn"}, "routes": {"a": SHARED}}, "strategy.role: ECS uses this role only"),
    ({"strategy": {"type": "blue_green", "role_args": {}}}, "strategy.role_args: ECS uses this role only"),
    ({"strategy": {"min_requests": 5}}, "only applies with max_error_percent"),
    ({"strategy": {"lifecycle_hooks": [{"target_type": "PAUSE"}]}}, "needs lifecycle_stages"),
    ({"strategy": {"lifecycle_hooks": [{"lifecycle_stages": ["PRE_SCALE_UP"]}]}}, "needs hook_target_arn"),
    ({"strategy": {"step_percent": 5}}, "only applies to 'canary' and 'linear'"),
    ({"strategy": {"type": "linear", "step_percent": 1}, "routes": {"a": SHARED}}, "Use 3 to 100"),
    ({"strategy": {"type": "code_deploy", "alarms": ["a"]}}, "is the controller's to decide"),
    (
        {"strategy": {"type": "blue_green"}, "routes": {"a": {"target_group": "arn"}}},
        "routes.a.alternate_target_group: is required",
    ),
    ({"strategy": {"type": "linear"}, "routes": {}}, "'linear' has no traffic to move"),
    (
        {"routes": {"a": SHARED | {"rule_args": {"conditions": {"source_ip": {"values": ["10.0.0.0/8"]}}}}}},
        "routes.a.rule_args.conditions: expected a list",
    ),
    (
        {"routes": {"a": SHARED | {"rule_args": {"actions": {"type": "authenticate-oidc"}}}}},
        "routes.a.rule_args.actions: expected a list",
    ),
    (
        {"routes": {"a": SHARED | {"target_group_args": {"health_check": "/up"}}}},
        "routes.a.target_group_args.health_check: expected a dictionary",
    ),
    (
        {"scaling": {"max": 3, "cpu": 50, "policy_args": {"predefined_metric_specification": {}}}},
        "policy_args.predefined_metric_specification: is set by steady-ecs",
    ),
    (
        {"scheduled_tasks": {"n": NIGHT | {"command": ["report"], "role_args": {"name": "nightly"}}}},
        "role_args.name: two roles are made",
    ),
    (
        {"security_groups": [], "volumes": {"v": {"efs": {"file_system": "f", "security_group": "sg"}}}},
        "volumes.v.efs.security_group: security_groups is empty",
    ),
    (app(health_check={"command": " "}), "containers.app.health_check.command: is empty"),
    (app(secrets={"STEADY_ECS_IMAGE": "x"}), "containers.app.secrets: STEADY_ECS_IMAGE is set by"),
    *(
        ({"routes": {"a": SHARED | {"hosts": [host]}}}, f"routes.a.hosts: {host!r} is not a host name")
        for host in ("https://a.example.com", "a.example.com:443", "a.example.com/api")
    ),
    ({"strategy": {"alarms": [ALARM]}}, "is an ARN, and ECS takes names"),
    (nightly(schedule="cron(0 25 * * ? *)"), "n.schedule: the hour '25' is out of range. Use 0 to 23"),
    (nightly(schedule="cron(0 3 ? * 0-4 *)"), "the day of the week '0-4' is out of range"),
    (nightly(timezone="Berlin"), "'Berlin' is not a time zone. Give its IANA name, such as 'Europe/Berlin'"),
    ({"scaling": {"max": 3, "schedules": {"n": NIGHT | {"timezone": "../x"}}}}, "n.timezone: '../x' is not"),
    (
        {"task_role_statements": [{"actions": ["s3:*"], "resources": ["*"]}]},
        "task_role_statements[0]: lacks Effect and Action and Resource",
    ),
    (
        {"execution_role_statements": [{"Effect": "Allow", "NotAction": "s3:*"}]},
        "execution_role_statements[0]: lacks Resource",
    ),
]


@pytest.mark.parametrize(("arguments", "message"), MISTAKES, ids=[message for _, message in MISTAKES])
def test_a_mistake_is_named_before_anything_registers(arguments, message):
    registers = mock.patch.object(
        pulumi.ComponentResource, "__init__", side_effect=AssertionError("registered")
    )
    with registers, pytest.raises(pulumi.RunError) as raised:
        Service("web", **{"cluster": "c", "subnets": ["a", "b"], "containers": {"app": APP}} | arguments)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda later: {"strategy": {"alarms": [later(ALARM)]}}, "ECS takes names"),
        (lambda later: {"task_role_statements": later([{"actions": ["s3:*"]}])}, "lacks Effect"),
    ],
)
def test_a_mistake_in_an_output_is_named_once_it_is_known(arguments, message):
    with pytest.raises(pulumi.RunError, match=message):
        run_mocked(
            lambda: Service("web", cluster="c", subnets=["a"], **app(), **arguments(pulumi.Output.from_input))
        )


@pytest.mark.parametrize("fields", ["0/90 20-2 L-3 * ? *", "59 23 ? JAN-DEC 6#5 2199", "0,30 */2 31W 12 ? *"])
def test_crons_steps_and_marks_are_accepted(fields):
    assert checked_schedule("schedule", f"cron({fields})")


@pytest.mark.parametrize("name", ["UTC", "US/Eastern", "Etc/GMT+9", "+02:00"])
def test_a_time_zone_that_aws_may_take_is_accepted(name):
    assert checked_timezone("timezone", name) == name


@pytest.mark.parametrize("zones", [set(), {"Europe/Berlin"}])
def test_without_a_whole_database_no_time_zone_is_refused(zones):
    with mock.patch("zoneinfo.available_timezones", return_value=zones):
        assert checked_timezone("timezone", "Berlin") == "Berlin"


AS_TEXT = {
    "app.image": lambda host: app(image=f"{host}/app:v1"),
    "app.environment.URL": lambda host: app(environment={"URL": f"https://{host}"}),
    "app.environment.HOSTS": lambda host: app(environment={"HOSTS": f"{[host]}"}),
    "app.command[1]": lambda host: app(command=["ping", pulumi.Output.concat(f"{host}", ".")]),
    "app.docker_labels": lambda host: app(docker_labels={f"{host}": "a"}),
    "app.container_args.hostname": lambda host: app(container_args={"hostname": str(host)}),
}


@pytest.mark.parametrize("path", AS_TEXT)
def test_an_output_in_an_f_string_is_refused(path):
    def program():
        Service("web", cluster="c", subnets=["a"], **AS_TEXT[path](pulumi.Output.from_input("db")))

    with pytest.raises(pulumi.RunError, match=r"pulumi\.Output\.format") as raised:
        run_mocked(program)
    assert f"{path}: holds an Output" in str(raised.value)


def test_a_plain_service_loads_none_of_the_parts_sdk_modules():
    program = """
import sys
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.service.parts import Parts
Parts(Checker("Service", "web"), {"cluster": "c", "containers": {"app": {"image": "nginx"}}}, {}, None)
print(*(name for name in sys.modules if name.startswith("pulumi_aws.") and name.count(".") == 2))
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    parts = {"acm", "appautoscaling", "lb", "route53", "scheduler", "servicediscovery", "sfn"}
    assert not parts & {name.split(".")[1] for name in loaded}
