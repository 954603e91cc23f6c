"""No ordinary edit takes a service down: it is made in place, refused, or announced as downtime."""

import typing
from collections import defaultdict
from functools import partial

import pytest

from steady_ecs import ContainerArgs, PipelineRoleArgs, RepositoryArgs, ServiceArgs
from tests.support.examples import dns_namespace, grants_of
from tests.support.shared_stack import CHECKED, SharedStack
from tests.up import edits
from tests.up.edits import at

PROTECT = "opts=pulumi.ResourceOptions(protect=True)"
REMOVALS = (
    *("DeleteLogGroup", "DeleteRole", "DeleteRolePolicy", "DeleteRule", "DeleteTargetGroup"),
    *("DeleteSecurityGroup", "RevokeSecurityGroupIngress", "servicediscovery:DeleteService"),
)


DEFAULTS = (0, 0, 100, 200, "NONE", False, False, [], [], [], [])


def settings(service):
    """What an argument that is left out must set back."""
    limits = ("bakeTimeInMinutes", "minimumHealthyPercent", "maximumPercent")
    others = ("propagateTags", "enableECSManagedTags", "enableExecuteCommand")
    lists = ("placementConstraints", "placementStrategy", "loadBalancers", "serviceRegistries")
    return (
        service["healthCheckGracePeriodSeconds"],
        *(service["deploymentConfiguration"][key] for key in limits),
        *(service[key] for key in (*others, *lists)),
    )


def through_engine(test):
    return pytest.mark.engine(pytest.mark.slow(test))


def test_the_matrix_has_every_argument():
    around = edits.Surroundings()
    rows = edits.in_place(around).values()
    covered = {
        ServiceArgs: {key for row in rows for key in row.edits}
        | edits.with_downtime(around).keys()
        | edits.OTHERS["Service"],
        # The router is one of the edited `containers`.
        ContainerArgs: {key for row in rows for key in row.app} | {"log_router"},
        RepositoryArgs: edits.REPOSITORY.edits.keys() | edits.OTHERS["Repository"],
        PipelineRoleArgs: {key for row in edits.pipeline_roles(around).values() for key in row.edits},
    }
    assert covered == {schema: set(schema.__annotations__) for schema in covered}


def schemas_in(hint):
    if typing.is_typeddict(hint):
        return [hint] if hint.__module__.startswith("steady_ecs") else []
    return [schema for inner in typing.get_args(hint) for schema in schemas_in(inner)]


def test_the_matrix_has_every_nested_argument_or_lists_it():
    covered, schemas = defaultdict(set), [ServiceArgs]
    for row in edits.nested(edits.Surroundings()).values():
        for path, edited in row.inside.items():
            schema = ServiceArgs
            for key in path:
                if inner := schemas_in(schema.__annotations__.get(key)):
                    covered[schema.__name__].add(key)
                    (schema,) = inner
            covered[schema.__name__] |= edited.keys()
    for schema in schemas:
        schemas += {inner for hint in schema.__annotations__.values() for inner in schemas_in(hint)} - {
            *schemas
        }
    for schema in {*schemas} - {ServiceArgs, ContainerArgs}:
        name, keys = schema.__name__, set(schema.__annotations__)
        unedited = edits.NESTED_UNEDITED.get(name, set())
        assert keys - covered[name] == unedited | edits.NESTED_ELSEWHERE.get(name, set()), name


def declare_in_place(shared, around, step):
    """Each row plainly, and each of `in_place` protected too. Returns the services' names."""
    lines, names = [], []
    for suffix, options in (("", ""), ("-protected", PROTECT)):
        for key in (*edits.in_place(around), *([] if options else edits.nested(around))):
            name = key + suffix
            row = (edits.in_place(around, name) | edits.nested(around))[key]
            if options and not row.protectable:
                continue
            args = {"cluster": "sandbox", "service_name": name, "subnets": around.subnets, "desired_count": 2}
            args |= row.fixed | at(step, row.edits)
            app = (
                {"image": around.images[0], "port": 3000} | (CHECKED if step == 0 else {}) | at(step, row.app)
            )
            containers = args.get("containers", {})
            args["containers"] = containers | {"app": app | containers.get("app", {})}
            args = edits.edit_inside(args, step, row.inside)
            lines.append(f"Service({name!r}, **{args!r}, {options})")
            names.append(name)
        lines.append(f"Repository('images{suffix}', **{at(step, edits.REPOSITORY.edits)!r}, {options})")
        for key, row in edits.pipeline_roles(around).items():
            lines.append(f"PipelineRole('{key}{suffix}', **{row.fixed | at(step, row.edits)!r}, {options})")
    shared.extra = "\n".join(lines)
    return names


@through_engine
def test_edits_in_place_keep_tasks_serving_and_remove_nothing_before_the_rollout(live_box, tmp_path):
    box, around, shared = live_box, edits.Surroundings(live_box), SharedStack(live_box, tmp_path, CHECKED)
    names = declare_in_place(shared, around, 0)
    shared.up(parallel=32)

    def described():
        describe = partial(box.client("ecs").describe_services, cluster="sandbox")
        return [one for some in (names[:10], names[10:]) for one in describe(services=some)["services"]]

    faults = []

    def look(call):
        for service in described():
            is_rolling_out = [found["rolloutState"] for found in service["deployments"]] != ["COMPLETED"]
            if not service["runningCount"] or (is_rolling_out and any(map(call.is_a, REMOVALS))):
                faults.append((call.operation, service["serviceName"], service["runningCount"]))

    for operation in (*REMOVALS, "UpdateService", "ListTasks"):
        box.faults.before(operation, look, times=None)
    for step in (1, 2, 3):
        before = {service["serviceName"]: service["taskDefinition"] for service in described()}
        box.calls.clear()
        declare_in_place(shared, around, step)
        assert "downtime" not in shared.up(parallel=32).output
        assert faults == []
        assert box.calls.of("ecs:CreateService", "ecs:DeleteService", "DeleteRepository") == []
        order = box.calls.of("UpdateService", *REMOVALS)
        assert order == [*box.calls.of("UpdateService"), *box.calls.of(*REMOVALS)]
        assert [one["serviceName"] for one in described() if one["taskDefinition"] in before.values()] == []
        if step == 2:
            plain = [one for one in described() if one["serviceName"] not in edits.nested(around)]
            assert [one["serviceName"] for one in plain if settings(one) != DEFAULTS] == []
    assert shared.preview().steps == []

    shared.extra = ""
    assert "protected" in shared.preview(expect_failure=True).output


@through_engine
def test_the_other_edits_are_announced_as_downtime_or_refused(live_box, tmp_path):
    around, shared = edits.Surroundings(live_box), SharedStack(live_box, tmp_path, CHECKED)
    rows = {key.replace("_", "-"): (key, *row) for key, row in edits.with_downtime(around).items()}
    for name, (key, others, (first, _)) in rows.items():
        shared.add(name, **others | {key: first})
    repository = "Repository('images', repository_name='first')"
    shared.extra = repository
    shared.up(parallel=32)
    live_box.push("first:v1")

    routes = shared.services["network-mode"]["routes"]
    shared.services["network-mode"]["routes"] = {"shop": routes["site"]}
    assert "routes.shop: takes the place of routes.site" in shared.preview(expect_failure=True).output
    shared.services["network-mode"]["routes"] = routes
    shared.services["cluster"]["import_existing"] = True
    assert (
        "import_existing: needs service_name and the cluster's ARN"
        in shared.preview(expect_failure=True).output
    )
    del shared.services["cluster"]["import_existing"]
    shared.extra = "Repository('images', import_existing=True)"
    assert "import_existing: needs repository_name" in shared.preview(expect_failure=True).output

    places = {name: f"sandbox/{args['service_name']}" for name, args in shared.services.items()}
    for name, (key, _, (_, second)) in rows.items():
        shared.services[name][key] = second
    shared.services["network-mode"]["subnets"] = around.subnets
    shared.extra = repository.replace("first", "second")
    for name in ("launch-type", "network-mode"):  # Pulumi's own question, and LastRun's check.
        for other in rows:
            shared.services[other]["replacement"] = None if other == name else "stop_first"
        assert "To accept the downtime" in shared.preview(expect_failure=True).output
    shared.services["network-mode"]["replacement"] = "stop_first"
    warnings = [line for line in shared.preview().output.splitlines() if "with downtime" in line]
    assert [
        name for name, place in places.items() if not any(f"warning: {place}" in one for one in warnings)
    ] == []

    # A new load balancer takes a minute.
    shared.services["load-balancer"]["load_balancer"] = rows["load-balancer"][2][0]
    shared.up(parallel=32)
    assert [name for name in rows if not shared.seen(name).tasks] == []
    assert live_box.client("ecr").list_images(repositoryName="first")["imageIds"]


@through_engine
def test_an_alias_or_a_new_parent_changes_nothing(live_box, tmp_path):
    shared = SharedStack(live_box, tmp_path, CHECKED)
    shared.add(
        "web",
        routes={"site": {"listener": live_box.listener_arn, "paths": ["/*"]}},
        strategy={"type": "blue_green", "bake_minutes": 0},
        scheduled_tasks={"nightly": {"schedule": "rate(1 day)", "command": ["job"]}},
        scaling={"max": 3, "cpu": 50},
        desired_count=None,
        cloud_map={"namespace_id": dns_namespace(live_box)["Id"]},
    )
    args = shared.services.pop("web")
    program = """
parent = pulumi.ComponentResource("acme:index:Shop", "shop")
def options(old):
    return pulumi.ResourceOptions({})
web = Service({!r}, **{!r}, opts=options("web"))
Repository({!r}, opts=options("images"))
PipelineRole({!r}, services=[web], github_subjects=["repo:a/b:environment:c"], opts=options("ci"))
"""
    shared.extra = program.format("", "web", args, "images", "ci")
    shared.up()
    live_box.calls.clear()
    for options in ("parent=parent, aliases=[pulumi.Alias(name=old, parent=None)]", "parent=parent"):
        shared.extra = program.format(options, "site", args, "store", "release")
        # Only our records change: the owner's name, and the name that clients look up.
        assert {operation for operation, _, _ in shared.up().steps} <= {"update"}
    assert shared.preview().steps == []
    assert live_box.calls.of("UpdateService", *REMOVALS) == []


@through_engine
def test_an_alias_outlasts_an_update_that_fails_halfway(live_box, tmp_path):
    shared = SharedStack(live_box, tmp_path, CHECKED)
    shared.add("web", scaling={"max": 3, "cpu": 50}, desired_count=None)
    shared.up()
    seen, release = shared.seen("web"), live_box.push("web:v2")
    seen.deploy({"app": release.reference})
    args = shared.services.pop("web")
    broken = args | {"containers": {"app": args["containers"]["app"] | {"secrets": {"DB": "/missing"}}}}
    program = "Service('site', **{!r}, opts=pulumi.ResourceOptions(aliases=[pulumi.Alias(name='web')]))"
    shared.extra = program.format(broken)
    assert "secret /missing" in shared.up(expect_failure=True).output
    shared.extra = program.format(args)
    live_box.calls.clear()
    shared.up()
    assert live_box.calls.of("CreateService", "DeleteService", "DeregisterScalableTarget") == []
    scaling = live_box.client("application-autoscaling")
    assert len(scaling.describe_scaling_policies(ServiceNamespace="ecs")["ScalingPolicies"]) == 1
    assert set(seen.digests()) == {release.digest}
    assert shared.preview().steps == []


@through_engine
def test_a_dropped_grant_outlasts_a_failed_rollout_even_under_protect(live_box, tmp_path):
    live_box.client("ssm").put_parameter(Name="/db", Value="x", Type="String")
    shared = SharedStack(live_box, tmp_path, CHECKED)
    image = shared.add("web", mode="follow", app={"secrets": {"DB": "/db"}})
    args, seen = shared.services["web"], shared.seen("web")
    shared.services.clear()

    def up(**options):
        shared.extra = f"Service('web', **{args!r}, {PROTECT})"
        return shared.up(**options)

    up()
    role = seen.revision["executionRoleArn"]
    args["containers"]["app"] = {"image": live_box.push("web:bad", behaviour="crash").reference}
    up(expect_failure=True)
    assert "ssm:GetParameters" in grants_of(live_box, role)
    args["containers"]["app"]["image"] = image.reference
    up()
    assert "ssm:GetParameters" not in grants_of(live_box, role)

    args |= {"service_name": "site", "replacement": "stop_first"}
    assert "marked for protection" in up(expect_failure=True).output
    assert "protected" in shared.stack.destroy(expect_failure=True).output
    assert seen.digests() == [image.digest] * 2
