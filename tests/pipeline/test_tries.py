"""`steady-ecs history`, and the causes that `status` still knows once ECS has forgotten the tasks."""

from collections import Counter
from dataclasses import replace

import pytest

from steady_ecs.model.identity import Arn
from steady_ecs.resources.pipeline_role.policy import Target, policy_for
from tests.support.cli import on_service, ship, steady_ecs, unmanaged, writes
from tests.support.iam import only_allowed_by
from tests.support.networks import guarded, pause_hook
from tests.support.quick_stack import LOG_GROUP, QuickStack, pipeline_stack
from tests.support.shop import FAILS, Shop

TWO_HOURS = 7200


def history(box, *arguments, **where):
    return on_service(box, "history", "--json", *arguments, **where).json


def tries(box, *keys, **where):
    (service,) = history(box, **where)["services"]
    return [tuple(one[key] for key in keys) if keys[1:] else one[keys[0]] for one in service["rollouts"]]


def last_try(box, service="web"):
    return on_service(box, "status", "--json", service=service).json["last_try"]


@pytest.fixture
def web(box):
    return pipeline_stack(box, app={"pipeline_env": ["GIT_*"]})


def test_every_try_is_listed_with_a_cause_that_outlives_its_tasks(box, web):
    ship(box, "v2", "--note", "fix, for #12")
    ship(box, "v3", behaviour="oom", code=4)
    box.push("web:v4")
    assert (
        "is a copy of the release" in on_service(box, "deploy", "--tag", "v4", "--verify", FAILS, code=4).out
    )
    ship(box, "v5", "--before", "false", code=5)
    box.clock.advance(TWO_HOURS)
    box.calls.clear()
    found = tries(box, "verdict", "images", "note", "cause")
    assert [one[:3] for one in found] == [
        ("failed", {"app": "web:v5"}, ""),
        ("rolled-back", {"app": "web:v4"}, ""),
        ("rolled-back", {"app": "web:v3"}, ""),
        ("succeeded", {"app": "web:v2"}, "fix, for #12"),
        ("succeeded", {"app": "web:v1"}, ""),
    ]
    causes = ["before the rollout exited with code 1", "exited with code 3", "ran out of memory"]
    assert all(words in one[3] for words, one in zip(causes, found, strict=False)) and found[3][3] is None
    assert "web:6 was not deployed: the migration failed" in last_try(box)
    totals = history(box)["totals"]
    assert (totals["releases"], totals["failed"], totals["failed_share"]) == (5, 3, 0.6)
    assert totals["median_seconds_to_release"] > 0 and totals["median_seconds_to_recover"] > 0
    assert "5 releases, 3 failed (60%)" in on_service(box, "history").out and writes(box) == []


def test_changes_of_configuration_restarts_and_rollbacks_are_told_apart(box, web):
    ship(box, "v2", "--env", "app:GIT_HASH=hunter2")
    web.args["memory"] = 1024
    web.up()
    on_service(box, "restart")
    on_service(box, "rollback")
    assert tries(box, "kind", "images", "fields")[:4] == [
        ("rollback", {"app": "web:v1"}, ["containers.app.environment.GIT_HASH"]),
        ("restart", {}, []),
        ("release", {}, ["memory"]),
        ("release", {"app": "web:v2"}, ["containers.app.environment.GIT_HASH"]),
    ]
    assert tries(box, "by")[1] is None
    document = on_service(box, "history", "--json")
    assert "hunter2" not in document.text
    assert (document.json["totals"]["releases"], document.json["totals"]["rollbacks"]) == (3, 1)


def test_another_tools_tries_are_listed_and_inherit_no_author_note_or_cause(box, web, monkeypatch):
    monkeypatch.setenv("STEADY_ECS_ACTOR", "zoë [bot]")
    monkeypatch.setenv("STEADY_ECS_COMMIT", "abc123")
    ship(box, "v2", "--note", "ours")
    ecs = box.client("ecs")
    tags = ecs.list_tags_for_resource(resourceArn=web.seen.service["taskDefinition"])["tags"]
    for tag, behaviour in (("v3", "healthy"), ("v4", "crash")):
        web.seen.deploy({"app": box.push(f"web:{tag}", behaviour=behaviour).reference})
        ecs.tag_resource(resourceArn=web.seen.service["taskDefinition"], tags=tags)
        box.settle()
    crash, theirs, ours, _ = tries(box, "verdict", "by", "commit", "note", "cause")
    assert ours == ("succeeded", "zoë [bot]", "abc123", "ours", None)
    assert theirs[1].startswith("arn:") and theirs[2:] == (None, "", None)
    assert crash[0] == "rolled-back" and "exited with code 1" in crash[4]
    box.clock.advance(TWO_HOURS)
    assert "rolled back" in tries(box, "cause")[0]


def test_a_deployment_that_is_replaced_paused_or_timed_out_is_called_so(box):
    web = pipeline_stack(box, settings=guarded(box, "web", hooks=[pause_hook()]))
    box.push("web:slow", pull_seconds=900)
    on_service(box, "deploy", "--tag", "slow", "--timeout", 60, code=7)
    ship(box, "v2", code=10)
    ship(box, "v3", code=10)
    assert tries(box, "verdict") == ["paused", "superseded", "timed-out", "succeeded"]
    assert tries(box, "seconds")[0] is None and history(box)["totals"]["releases"] == 2
    assert web.preview().changed == []


def test_a_first_start_that_crashes_is_a_failure_though_ecs_completed_it(box):
    web = QuickStack(box, containers={"app": {"image": box.push("web:v1", behaviour="crash").reference}})
    web.up(fails=True)
    box.clock.advance(TWO_HOURS)
    ((verdict, cause),) = tries(box, "verdict", "cause")
    assert verdict == "failed" and "exited with code 1" in cause


def test_each_member_says_why_it_went_back_and_the_release_counts_once(box):
    shop = Shop(box)
    box.clock.advance(600)
    shop.release("v2")
    box.push("shop:v3")
    steady_ecs(
        box, "deploy", "--cluster", "sandbox", "--service", "web", "--env", "app:SANDBOX_BEHAVIOUR=healthy"
    )
    said = shop.run("deploy", "--tag", "v3", "--before", "false", code=5).out
    assert "not deployed to" in said
    box.clock.advance(TWO_HOURS)
    assert "was not deployed, because of web: the migration failed" in last_try(box, "worker")
    totals = shop.run("history", "--json").json["totals"]
    assert (totals["releases"], totals["failed"]) == (4, 1)


def test_a_member_that_only_went_back_with_another_does_not_say_that_it_failed(box):
    shop = Shop(box)
    for name, behaviour in (("web", "crash"), ("jobs", "healthy")):
        box.push(f"{name}:v2", behaviour=behaviour)
    web, jobs = (shop.add(f"own-{name}", box.push(f"{name}:v1")) for name in ("web", "jobs"))
    choice = ["--cluster", "sandbox", "--service", "own-web", "--service", "own-jobs"]
    said = steady_ecs(box, "deploy", *choice, "--tag", "v2", code=4).out
    assert [line.count("rolled back") for line in said.splitlines() if line.startswith("sandbox/")] == [1, 1]
    box.clock.advance(TWO_HOURS)
    assert "failed and was rolled back: container app exited with code 1" in last_try(box, "own-web")
    assert "was rolled back, because of own-web: container app exited" in last_try(box, "own-jobs")
    assert (
        "failed and" not in last_try(box, "own-jobs")
        and web.preview().changed == jobs.preview().changed == []
    )


def test_a_promotion_carries_the_note_and_the_commit_past_a_change_of_configuration(box, monkeypatch):
    box.client("ecs").create_cluster(clusterName="prod")
    staging = Shop(box)
    prod = Shop(box, "prod", staging.first)
    monkeypatch.setenv("STEADY_ECS_COMMIT", "built")
    staging.release("v2", "--note", "the fix")
    monkeypatch.setenv("STEADY_ECS_COMMIT", "later")
    staging.web.args["memory"] = 1024
    staging.web.up()
    prod.run("promote", "--from-cluster", "sandbox")
    assert tries(box, "note", "commit", cluster="prod")[0] == ("the fix", "built")
    staging.release("v3", "--note", "theirs")
    prod.run("promote", "--from-cluster", "sandbox", "--note", "its own")
    assert tries(box, "note", cluster="prod")[0] == "its own"


def test_a_hold_has_an_author_and_a_time(box, web, monkeypatch):
    monkeypatch.setenv("STEADY_ECS_ACTOR", "on-call")
    on_service(box, "hold", "--reason", "incident")
    box.push("web:v2")
    assert "incident (held by on-call since 20" in on_service(box, "deploy", "--tag", "v2", code=3).text
    assert on_service(box, "status", "--json").json["held"]["by"] == "on-call"
    by_hand = [{"key": "steady-ecs:hold", "value": "freeze"}]
    box.client("ecs").tag_resource(resourceArn=web.seen.service["serviceArn"], tags=by_hand)
    assert on_service(box, "status", "--json").json["held"] is None
    on_service(box, "release")
    assert not [tag for tag in web.seen.service["tags"] if "hold" in tag["key"] or "held" in tag["key"]]


def test_the_pipelines_role_keeps_causes_and_reads_the_history(box):
    web = pipeline_stack(box, settings=guarded(box, "web"))
    arn, logs = Arn.parse(web.seen.service["serviceArn"]), [(LOG_GROUP, None)]
    target = Target(arn, "sandbox", "web", images=[web.first.reference], log_groups=logs)
    target = replace(target, infrastructure_roles=["balancer"])
    box.push("web:v2", behaviour="crash")
    box.push("web:v3")
    with only_allowed_by(box, [policy_for([target])]) as denied:
        on_service(box, "deploy", "--tag", "v2", code=4)
        for verb in (["deploy", "--tag", "v3"], ["hold"], ["status"], ["release"]):
            on_service(box, *verb)
        box.clock.advance(TWO_HOURS)
        assert "exited with code 1" in tries(box, "cause")[1]
    assert denied == []


def test_the_cost_follows_what_is_shown(box):
    web, ecs = unmanaged(box, app=box.push("web:v1").reference), box.client("ecs")
    image = box.push("web:v2").reference
    for _ in range(130):
        web.deploy({"app": image})
        box.clock.advance(1)
    box.settle()
    web.deploy({"app": image})
    box.settle()
    box.calls.clear()
    assert len(tries(box, "verdict")) == 132 and not [call for call in box.calls if call.error]
    assert Counter(call.operation for call in box.calls)["DescribeTaskDefinition"] < 136
    (newest, *_) = ecs.list_service_deployments(cluster="sandbox", service="web")["serviceDeployments"]
    box.calls.clear()
    (service,) = history(box, "--since", newest["createdAt"].isoformat())["services"]
    assert len(service["rollouts"]) == 1 and len(list(box.calls)) < 12


def test_a_release_that_fails_its_proof_later_is_blamed_and_not_the_restart(box, web):
    ship(box, "v2")
    on_service(box, "restart")
    on_service(box, "deploy", "--tag", "v2", "--verify", FAILS, code=4)
    assert tries(box, "kind", "verdict") == [
        ("restart", "succeeded"),
        ("release", "rolled-back"),
        ("start", "succeeded"),
    ]
    assert history(box)["totals"]["failed"] == 1


def test_it_says_what_ecs_has_forgotten(box, web):
    box.clock.advance(100 * 86_400)
    ship(box, "v2")
    ship(box, "v3")

    def gone(call):
        return call.params["taskDefinition"].endswith("web:2")

    box.faults.fail(
        "DescribeTaskDefinition",
        code="ClientException",
        message="Unable to describe task definition.",
        when=gone,
        times=None,
    )
    said = on_service(box, "history", "--since", "365d").out
    assert "no longer lists what happened before" in said and "ECS has deleted 1 revision" in said
