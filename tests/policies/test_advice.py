"""Advice on a component, followed to the letter: the component accepts it, and the finding goes."""

import ast
import copy
import re
from dataclasses import dataclass, field

import pytest

from steady_ecs import Repository, Service, TaskDefinition
from steady_ecs_policies.rules import RULES
from tests.policies.harness import (
    APP,
    Declared,
    container,
    lifecycle,
    repository,
    scaler,
    service,
    task,
    violations,
)
from tests.policies.test_advisory_rules import CASES as PLAIN_CASES
from tests.support.mocks import Echo, run_mocked

ON_HOSTS = {"launch_type": "EC2", "memory": 512}
WINDOWS = {"runtime_platform": {"operating_system_family": "WINDOWS_SERVER_2022_CORE"}}
BALANCED = {
    "load_balancers": [{"target_group_arn": "arn:group", "container_name": "app", "container_port": 80}]
}
NO_TLS = {"volumes": [{"name": "data", "efs_volume_configuration": {"file_system_id": "fs-1"}}]}
PASSWORD = {"environment": {"DB_PASSWORD": "hunter2", "API_TOKEN": "x", "LOG": "info"}}
FLOATING = {"image_mode": "floating"}
FILTERS = "image_tag_mutability_exclusion_filters"


@dataclass
class Case:
    rule: str
    kind: type
    args: dict = field(default_factory=dict)
    app: dict = field(default_factory=dict)
    before: tuple = ()
    after: tuple = ()
    """The stack's other resources."""

    def arguments(self):
        if self.kind is Repository:
            return copy.deepcopy({"repository_name": "app"} | self.args)
        args = {"family": "web", "containers": {"app": {"image": f"{APP}:v1", "port": 80} | self.app}}
        if self.kind is Service:
            args |= {"cluster": "main", "service_name": "web"}
            args |= {} if "network_mode" in self.args else {"subnets": ["subnet-a"]}
        return copy.deepcopy({key: value for key, value in (args | self.args).items() if value is not None})


def both(rule, *rest, **options):
    return [Case(rule, kind, *rest, **options) for kind in (Service, TaskDefinition)]


def tags_move(mutability, pattern):
    filters = [{"filter": pattern, "filter_type": "WILDCARD"}]
    return {"repository_args": {"image_tag_mutability": mutability, FILTERS: filters}}


SHIELDED = lifecycle((["steady-ecs-keep-*"], 9999), "any")
CASES = [
    Case(
        "ecs-circuit-breaker",
        Service,
        {"service_args": {"deployment_circuit_breaker": {"enable": False, "rollback": False}}},
    ),
    Case(
        "ecs-deployment-progress", Service, {"desired_count": 4, "maximum_percent": 125}, after=[scaler(2, 9)]
    ),
    Case("ecs-deployment-progress", Service, ON_HOSTS | {"daemon": True, "minimum_healthy_percent": 50}),
    *both("ecs-pinned-images", app=FLOATING),
    *both("ecs-pinned-images", app=FLOATING | {"image": "nginx:1"}),
    *both("ecs-pinned-images", app=FLOATING, before=[repository("MUTABLE")]),
    Case("ecr-lifecycle-keeps-images", Service, {"keep_images": False}, before=[repository(), SHIELDED]),
    Case("ecr-lifecycle-keeps-images", Service, {"keep_images": False}, FLOATING, [repository(), SHIELDED]),
    Case("ecs-grace-period", Service, {"service_args": BALANCED, "health_check_grace": 0}),
    Case("ecs-grace-period", Service, {"service_args": BALANCED | {"health_check_grace_period_seconds": 0}}),
    Case("ecs-health-check", Service),
    Case("ecs-health-check", Service, app={"container_args": {"healthCheck": {"command": ["NONE"]}}}),
    Case("ecs-health-check", TaskDefinition, after=[service()]),
    Case("ecs-autoscaled-count", Service, {"desired_count": 2}, after=[scaler(1, 4)]),
    Case("ecs-autoscaled-count", Service, {"singleton": True}, after=[scaler(1, 4)]),
    Case(
        "ecs-revisions-stay-active",
        TaskDefinition,
        {"task_definition_args": {"skip_destroy": False}},
        after=[service()],
    ),
    *both("ecs-no-plain-secrets", app=PASSWORD),
    Case("ecs-no-plain-secrets", Service, ON_HOSTS | {"execution_role": False}, PASSWORD),
    *both("ecs-no-privileged", ON_HOSTS, {"container_args": {"privileged": True}}),
    *both("ecs-no-host-namespaces", ON_HOSTS | {"network_mode": "host"}),
    *both(
        "ecs-no-host-namespaces",
        ON_HOSTS | {"task_definition_args": {"pid_mode": "host", "ipc_mode": "host"}},
    ),
    Case("ecs-no-host-namespaces", Service, ON_HOSTS | {"network_mode": "host", "launch_type": "EXTERNAL"}),
    Case(
        "ecs-no-host-namespaces",
        Service,
        ON_HOSTS
        | {
            "network_mode": "host",
            "launch_type": "MANAGED_INSTANCES",
            "capacity_providers": [{"name": "managed"}],
        },
    ),
    Case("ecs-no-public-ip", Service, {"assign_public_ip": True, "subnets": None}),
    *both("ecs-logging", {"log_group": False}),
    Case("ecs-logging", Service, {"log_group": False, "execution_role": False}, {"image": "nginx:1"}),
    *both("ecs-read-only-root"),
    Case("ecs-read-only-root", Service, {"ecs_exec": True}),
    *both("ecs-non-root-user"),
    Case("ecs-non-root-user", Service, app={"container_args": {"user": "root"}}),
    Case("ecs-non-root-user", Service, {"task_definition_args": WINDOWS}),
    *both("ecs-efs-encryption", {"task_definition_args": NO_TLS}),
    Case("ecs-platform-version", Service, {"service_args": {"platform_version": "1.3.0"}}),
    Case("ecs-tagged", TaskDefinition),
    Case("ecr-immutable-tags", Repository, {"repository_args": {"image_tag_mutability": "MUTABLE"}}),
    Case("ecr-immutable-tags", Repository, tags_move("IMMUTABLE_WITH_EXCLUSION", "v*")),
    Case("ecr-immutable-tags", Repository, tags_move("MUTABLE_WITH_EXCLUSION", "v*")),
    Case(
        "ecr-scan-on-push",
        Repository,
        {"repository_args": {"image_scanning_configuration": {"scan_on_push": False}}},
    ),
    Case("ecr-customer-key", Repository),
]
# No argument of a component can break these: it refuses the field, or makes no such resource, or always complies.
OUT_OF_REACH = {
    "ecs-no-track-latest",
    "ecs-changes-roll-out",
    "ecs-image-pull-behavior",
    "ecs-container-insights",
    "ecs-termination-protection",
    "ecr-lifecycle-configured",
}


class Pinning(Echo):
    """Resolves tags, as the provider of `ImageDigest` does."""

    def new_resource(self, args):
        id_, state = super().new_resource(args)
        if args.typ.endswith(":ImageDigest"):
            state = state | {"digest": "" if state["mode"] == "floating" else "sha256:" + "a" * 64}
        return id_, state


def findings(case, args):
    mocks = run_mocked(lambda: case.kind("web", **args) and None, Pinning())
    parent = f"steady-ecs:index:{case.kind.__name__}$"
    made = [
        Declared(each.typ, each.name, each.inputs, parent=parent) for each in mocks.resources if each.custom
    ]
    return [each.message for each in violations(case.rule, *case.before, *made, *case.after)]


def merge(into, given):
    for key, value in given.items():
        if isinstance(value, dict) and isinstance(into.get(key), dict):
            merge(into[key], value)
        else:
            into[key] = value


def follow(message, args):
    """Does what a reader would, who knows nothing but the message. Of two ways, it takes the first."""
    app = args.get("containers", {}).get("app", {})
    advice = re.sub(r"` or `[^`]+`", "`", message)
    for code in re.findall(r"`([^`]+)`", advice):
        if found := re.fullmatch(r"(\w+)=(.+)", code):
            merge(args, {found[1]: ast.literal_eval(found[2])})
        elif code.startswith('"'):
            in_volume = "give its efs_volume_configuration" in advice
            place = (
                args["task_definition_args"]["volumes"][0]["efs_volume_configuration"] if in_volume else app
            )
            merge(place, ast.literal_eval(f"{{{code}}}"))
    for names in re.findall(r"Leave out (`\w+`(?: and `\w+`)?)", advice):
        for name in re.findall(r"`(\w+)`", names):
            args.pop(name, None)
    if "give `subnets`" in advice:
        args["subnets"] = ["subnet-b"]
    if "out of `environment`" in advice:
        app["environment"] = {
            key: value for key, value in app["environment"].items() if key not in app["secrets"]
        }
    if "with no filters" in advice:
        del args["repository_args"][FILTERS]
    if "none in `service_args`" in advice:
        args["service_args"].pop("health_check_grace_period_seconds", None)
    if "in place of the check that is NONE" in advice:
        del app["container_args"]["healthCheck"]


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case.rule}-{case.kind.__name__}")
def test_advice_on_a_component_is_accepted_as_printed_and_clears_the_finding(case):
    args = case.arguments()
    found = findings(case, args)
    assert found
    for message in found:
        assert not re.search(r"`[a-z]+[A-Z]\w*`", message), "names a field of ECS"
        assert "hunter2" not in message
        follow(message, args)
    assert findings(case, args) == []


def test_the_second_way_to_make_room_works_too():
    case = CASES[1]
    args = case.arguments()
    (message,) = findings(case, args)
    follow(re.sub(r"`[^`]+` or ", "", message), args)
    assert (args["maximum_percent"], findings(case, args)) == (150, [])


def test_every_rule_is_tried_on_a_component():
    assert sorted([*{case.rule for case in CASES}, *OUT_OF_REACH]) == sorted(rule.name for rule in RULES)


@pytest.mark.parametrize(
    ("rule", "changes"),
    [
        ("ecs-no-track-latest", {"trackLatest": True}),
        ("ecs-changes-roll-out", {"ignore": ["containerDefinitions"]}),
    ],
)
def test_what_only_a_transform_can_do_to_a_component_is_put_down_to_one(rule, changes):
    (found,) = violations(rule, task(container(), **changes).but(parent="steady-ecs:index:Service$"))
    assert "Remove the transform" in found.message


@pytest.mark.parametrize(
    ("rule", "name"),
    [
        ("ecs-non-root-user", "user"),
        ("ecs-health-check", "healthCheck"),
        ("ecs-read-only-root", "readonlyRootFilesystem"),
        ("ecs-logging", "logConfiguration"),
        ("ecs-grace-period", "healthCheckGracePeriodSeconds"),
        ("ecs-no-public-ip", "assignPublicIp"),
        ("ecs-platform-version", "platformVersion"),
        ("ecr-customer-key", "kmsKey"),
    ],
)
def test_advice_on_a_plain_resource_keeps_the_names_of_ecs(rule, name):
    stack = PLAIN_CASES[rule][1][0]
    (found,) = violations(rule, *(stack if isinstance(stack, list) else [stack]))
    assert f"`{name}`" in found.message
    assert "_args" not in found.message
