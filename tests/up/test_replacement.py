"""Replacing a service, through the engine: what is checked first, and the move with no downtime."""

import json
import re
from contextlib import contextmanager

import pytest

from tests.support.cli import steady_ecs
from tests.support.ecs import Seen
from tests.support.shared_stack import CHECKED, SharedStack, kill_at, urn

pytestmark = [pytest.mark.engine, pytest.mark.slow]

WRITES = ("CreateService", "UpdateService", "DeleteService")


@pytest.fixture
def shared(live_box, tmp_path):
    live_box.client("ecs").create_cluster(clusterName="other")
    return SharedStack(live_box, tmp_path, CHECKED)


def release(shared, name, tag, *arguments, seen=None):
    image, seen = shared.box.push(f"{name}:{tag}"), seen or shared.seen(name)
    command(shared, seen, "deploy", "--image", f"app={image.reference}", *arguments)
    return image


def command(shared, seen, verb, *arguments, code=0):
    return steady_ecs(
        shared.box, verb, "--cluster", seen.cluster, "--service", seen.name, *arguments, code=code
    )


def active(box):
    ecs = box.client("ecs")
    arns = [arn for name in ("sandbox", "other") for arn in ecs.list_services(cluster=name)["serviceArns"]]
    return sorted(arn.partition("/")[2] for arn in arns)


@contextmanager
def edited(shared, name, **changes):
    before = shared.services[name]
    shared.services[name] = before | changes
    yield
    shared.services[name] = before


def test_whatever_would_fail_is_refused_before_the_service_is_deleted(shared):
    box = shared.box
    image = shared.add("web", memory=512, replacement="stop_first")
    shared.add("taken")
    shared.up()
    app = shared.app("web")
    missing_secret = {"app": app | {"secrets": {"DB": "/missing"}}}
    box.calls.clear()
    refusals = [
        ({"cluster": "sandbx"}, "cluster 'sandbx' does not exist"),
        ({"service_name": "site", "containers": missing_secret}, "secret /missing of container 'app'"),
        ({"service_name": "taken"}, "sandbox/taken is also declared by|sandbox/taken belongs to"),
        ({"cluster": "other", "capacity_providers": [{"name": "FARGATE_SPOT"}]}, "capacity provider"),
        ({"capacity_providers": [{"name": "FARGATE_SPT"}]}, "Did you mean 'FARGATE_SPOT'"),
        ({"launch_type": "EC2"}, "has no container instance for the 2 tasks"),
        ({"cluster": "other", "security_groups": ["sg-0123"]}, "security group 'sg-0123' does not exist"),
    ]
    for index, (changes, words) in enumerate(refusals):
        with edited(shared, "web", **changes):
            assert re.search(words, shared.preview(expect_failure=True).output)
            if index in (1,):
                assert words in shared.up(expect_failure=True).output
    with edited(shared, "web", replacement="start_first"):
        assert (
            "needs a new service_name or cluster"
            in shared.preview(expect_failure=True, replace=urn("web")).output
        )

    lines = [line for line in shared.preview(replace=urn("web")).output.splitlines() if "be replaced" in line]
    assert len(set(map(str.strip, lines))) == 1
    assert "with downtime" in lines[0]
    assert 'replacement="start_first"' in lines[0]

    command(shared, shared.seen("web"), "hold", "--reason", "freeze")
    assert "is on hold: freeze" in shared.up(expect_failure=True, replace=urn("web")).output
    box.add_hosts(2)
    with edited(shared, "web", launch_type="EC2"):
        assert "is on hold: freeze" in shared.preview(expect_failure=True).output
    command(shared, shared.seen("web"), "release")

    # A cluster's ARN in place of its name is the same cluster.
    shared.services["web"]["cluster"] = shared.seen("web").service["clusterArn"]
    shared.up()
    assert box.calls.of(*WRITES) == []
    assert shared.seen("web").digests() == [image.digest] * 2
    assert shared.preview().steps == []


def test_a_cluster_and_a_secret_may_be_made_by_the_update_that_moves_there(shared):
    image = shared.add("web", replacement="stop_first")
    shared.up()
    args = shared.services.pop("web")
    shared.extra = f"""
args = {args!r}
args["cluster"] = aws.ecs.Cluster("new", name="new").name
secret = aws.ssm.Parameter("db", name="/db", type="String", value="x")
args["containers"]["app"]["secrets"] = {{"DB": secret.name}}
Service("web", **args)
"""
    assert "sandbox/web will be replaced by new/web, with downtime" in shared.preview().output
    shared.up()
    assert Seen(shared.box, "web", "new").digests() == [image.digest] * 2

    # A renamed cluster is deleted first, and with it the service, before the program has declared that.
    command(shared, Seen(shared.box, "web", "new"), "hold", "--reason", "freeze")
    shared.extra = shared.extra.replace('name="new"', 'name="newer"')
    assert "is on hold: freeze" in shared.up(expect_failure=True).output
    command(shared, Seen(shared.box, "web", "new"), "release")
    shared.extra = shared.extra.replace("stop_first", "start_first").replace('name="newer"', 'name="new"')
    shared.up()
    shared.extra = shared.extra.replace('name="new"', 'name="newer"')
    assert "To accept the downtime" in shared.up(expect_failure=True).output
    assert Seen(shared.box, "web", "new").digests() == [image.digest] * 2


def test_rollback_reaches_the_releases_from_before_every_kind_of_replacement(shared):
    names = ("moved", "renamed", "forced", "started")
    for name in names:
        shared.add(name, replacement="stop_first")
    shared.up()
    images = {name: [release(shared, name, f"v{n}", "--sequence", str(n)) for n in (2, 3)] for name in names}
    shared.services["moved"]["cluster"] = "other"
    shared.services["renamed"]["service_name"] = "second"
    shared.services["started"] |= {"cluster": "other", "replacement": "start_first"}
    shared.up(replace=urn("forced"))

    # A second move follows at once, with a release in between that no update has seen.
    for name in ("renamed", "started"):
        images[name].append(release(shared, name, "v4", "--sequence", "4"))
    shared.services["renamed"]["service_name"] = "third"
    shared.services["started"]["cluster"] = "sandbox"
    shared.up()
    assert active(shared.box) == ["other/moved", "sandbox/forced", "sandbox/started", "sandbox/third"]
    assert shared.preview().steps == []

    for name, (*earlier, last) in images.items():
        seen = shared.seen(name)
        assert seen.digests() == [last.digest] * 2
        tags = seen.ecs.list_tags_for_resource(resourceArn=seen.service["taskDefinition"])["tags"]
        assert {"key": "steady-ecs:sequence", "value": str(len(earlier) + 2)} in tags
        for image in reversed(earlier):
            command(shared, seen, "rollback")
            assert seen.digests() == [image.digest] * 2


def test_a_start_first_move_serves_throughout_and_everything_follows_it(shared):
    box, cloud_map = shared.box, shared.box.client("servicediscovery")
    cloud_map.create_private_dns_namespace(Name="internal", Vpc=box.vpc_id)
    shared.add(
        "web",
        desired_count=None,
        scaling={"min": 1, "max": 9, "cpu": 60, "schedules": {"day": {"schedule": "rate(1 day)", "min": 2}}},
        routes={"site": {"listener": box.listener_arn, "paths": ["/*"], "priority": 5}},
        cloud_map={"namespace_id": cloud_map.list_namespaces()["Namespaces"][0]["Id"]},
        scheduled_tasks={"nightly": {"schedule": "rate(1 day)", "command": ["job"]}},
    )
    shared.extra = (
        'PipelineRole("ci", services=[services["web"]], github_subjects=["repo:a/b:environment:c"])'
    )
    shared.up()
    old, new = shared.seen("web"), Seen(box, "site", "other")
    release(shared, "web", "v2")
    old.update(desiredCount=3)
    box.settle()
    attached = {key: old.service[key] for key in ("loadBalancers", "serviceRegistries")}

    shared.services["web"] |= {"service_name": "site", "cluster": "other", "replacement": "start_first"}
    preview = shared.preview().output
    assert "sandbox/web will be replaced by other/site, with no downtime" in preview

    # One release lands while the new service starts, and one after it has been verified.
    v3, v4, at_deletion = box.push("web:v3"), box.push("web:v4"), []
    box.faults.before(
        "UpdateService",
        lambda _: old.deploy({"app": v3.reference}),
        when=lambda call: call.params["service"] == "site",
    )
    box.faults.before("RegisterScalableTarget", lambda _: old.deploy({"app": v4.reference}))
    box.faults.before(
        "UpdateService",
        lambda _: at_deletion.append((old.digests(), new.digests())),
        when=lambda call: call.params["service"].endswith("web") and call.params.get("desiredCount") == 0,
    )
    output = shared.up().output
    assert "was released to sandbox/web during the move, and was carried over" in output
    assert at_deletion == [([v4.digest] * 3, [v4.digest] * 3)]
    assert active(box) == ["other/site"]
    assert {key: new.service[key] for key in attached} == attached

    scaling = box.client("application-autoscaling")
    for operation, key in (
        ("describe_scalable_targets", "ScalableTargets"),
        ("describe_scaling_policies", "ScalingPolicies"),
        ("describe_scheduled_actions", "ScheduledActions"),
    ):
        listed = getattr(scaling, operation)(ServiceNamespace="ecs")[key]
        assert [found["ResourceId"] for found in listed] == ["service/other/site"]
    state = shared.stack.export()["deployment"]["resources"]
    for kind, key in (
        ("aws:iam/policy:Policy", "policy"),
        ("aws:sfn/stateMachine:StateMachine", "definition"),
    ):
        (text,) = [json.dumps(found["outputs"][key]) for found in state if found["type"] == kind]
        assert "other" in text
        assert "sandbox/web" not in text
    assert shared.preview().steps == []

    # Without the argument, it is the same service under its plain name.
    box.calls.clear()
    del shared.services["web"]["replacement"]
    shared.up()
    assert box.calls.of("CreateService", "DeleteService") == []
    assert urn("web") in [found["urn"] for found in shared.stack.export()["deployment"]["resources"]]


def test_after_a_failed_move_both_trying_again_and_reverting_leave_one_service(shared):
    box, names = shared.box, ("retried", "reverted", "undone")
    images = {name: shared.add(name) for name in names}
    shared.up()
    crashing = {"image": box.push("sidecar:bad", behaviour="crash").reference}
    before = {name: shared.services[name] for name in names}
    created = {name: shared.seen(name).service["createdAt"] for name in names}
    for name, args in before.items():
        broken = {"containers": args["containers"] | {"sidecar": crashing}}
        shared.services[name] = args | broken | {"cluster": "other", "replacement": "start_first"}
    output = shared.up(expect_failure=True, continue_on_error=True).output
    assert "was not deleted. Run this again, or revert the change" in output
    for name in names:
        assert Seen(box, name).digests() == [images[name].digest] * 2

    with edited(shared, "retried", replacement="stop_first"):
        assert "is unfinished" in shared.preview(expect_failure=True).output
    images["retried"] = release(shared, "retried", "v2", seen=Seen(box, "retried"))
    shared.services["retried"]["containers"] = before["retried"]["containers"]
    shared.services["reverted"] = before["reverted"] | {"replacement": "start_first"}
    shared.services["undone"] = before["undone"]
    shared.up()
    assert active(box) == ["other/retried", "sandbox/reverted", "sandbox/undone"]
    for name in names:
        assert shared.seen(name).digests() == [images[name].digest] * 2
        assert name == "retried" or shared.seen(name).service["createdAt"] == created[name]
    assert shared.preview().steps == []


def test_a_move_that_is_killed_at_any_step_can_be_tried_again_or_reverted(shared):
    box = shared.box
    image = shared.add("web", desired_count=None)
    shared.up()
    shared.seen("web").update(desiredCount=3)
    box.settle()
    home = shared.services["web"]
    away = home | {"cluster": "other", "replacement": "start_first"}
    steps = [
        ("CreateService", {"takes_effect": True}),
        ("RegisterTaskDefinition", {"when": lambda call: call.params["family"] == "web"}),
        ("UpdateService", {"when": lambda call: call.params.get("desiredCount") == 3, "takes_effect": True}),
        ("DeleteService", {"when": lambda call: call.params["cluster"] == "sandbox"}),
    ]

    def serving():
        box.settle()
        return [digest for place in active(box) for digest in Seen(box, "web", place.split("/")[0]).digests()]

    for operation, how in (steps[0], steps[3]):
        shared.services["web"] = away
        kill_at(shared, operation, **how)
        assert serving() == [image.digest] * 3
        shared.services["web"] = home
        shared.up()
        assert (active(box), serving()) == (["sandbox/web"], [image.digest] * 3)

    shared.services["web"] = away
    for operation, how in steps:
        kill_at(shared, operation, **how)
        assert serving()[:3] == [image.digest] * 3
    shared.up()
    assert (active(box), serving()) == (["other/web"], [image.digest] * 3)
    assert shared.preview().steps == []


def test_start_first_is_refused_while_a_service_connect_name_is_held(shared):
    shared.box.client("servicediscovery").create_http_namespace(Name="mesh")
    ports = {"port": None, "ports": [{"port": 3000, "name": "api"}]}
    shared.add("web", app=ports, service_connect={"namespace": "mesh", "endpoints": {"api": {}}})
    shared.up()
    shared.services["web"] |= {"service_name": "site", "replacement": "start_first"}
    assert "holds the Service Connect name 'api'" in shared.preview(expect_failure=True).output
    shared.services["web"]["service_connect"]["endpoints"]["api"] = {"discovery_name": "api-2"}
    assert "running clients never learn of a new one" in shared.preview(expect_failure=True).output
    del shared.services["web"]["replacement"]
    advice = shared.preview(expect_failure=True).output
    assert "add a second Service" in advice and "start_first" not in advice
    assert active(shared.box) == ["sandbox/web"]


@pytest.mark.pinned_engine
def test_the_documented_way_out_of_an_interrupted_replacement(shared):
    first = shared.add("web", replacement="stop_first")
    shared.up()
    image = release(shared, "web", "v2")
    shared.services["web"]["cluster"] = "other"
    kill_at(shared, "CreateService", takes_effect=True)
    assert "integrity" in shared.up(expect_failure=True).output
    shared.up(disable_integrity_checking=True)
    assert shared.seen("web").digests() == [image.digest] * 2
    assert shared.preview().steps == []
    command(shared, shared.seen("web"), "rollback")
    assert shared.seen("web").digests() == [first.digest] * 2


def test_a_moved_service_is_not_deleted_by_an_update_that_goes_on_after_it_could_not_be_read(shared):
    image = shared.add("web", replacement="start_first")
    shared.up()
    shared.services["web"]["service_name"] = "site"
    shared.up()
    shared.box.faults.deny("DescribeTaskDefinition")
    shared.up(continue_on_error=True, expect_failure=True)
    shared.box.faults.clear()
    assert shared.seen("web").digests() == [image.digest] * 2 and shared.preview().steps == []
