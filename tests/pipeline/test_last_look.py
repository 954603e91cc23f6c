"""A verdict says what serves at the end, whatever this run did to get there."""

import pytest

from steady_ecs.rollout import loop
from tests.support.cli import on_service, ship, unmanaged, writes
from tests.support.ecs import Seen
from tests.support.quick_stack import pipeline_stack
from tests.support.shop import FAILS, PASSES, Shop, during_verification, killed_after


@pytest.mark.parametrize(("waits", "stale_reads"), [((), 0), (("--no-wait",), 0), (("--no-wait",), 3)])
def test_a_release_that_is_rolled_back_during_its_verification_is_no_success(
    box, monkeypatch, waits, stale_reads
):
    stack = pipeline_stack(box)
    box.faults.stale_reads(stale_reads)
    during_verification(monkeypatch, lambda: on_service(box, "rollback", *waits))
    ship(box, "v2", "--verify", PASSES, code=6)
    box.settle()
    assert stack.seen.digests() == [stack.first.digest] * 2


def test_a_release_that_is_rolled_back_while_it_is_watched_is_no_success(box):
    stack = pipeline_stack(box)
    image, began = box.push("web:v2"), box.clock.monotonic()
    box.faults.before(
        "DescribeServices",
        lambda: stack.seen.update(taskDefinition="web:1"),
        when=lambda _: box.clock.monotonic() > began + 400,
    )
    on_service(box, "deploy", "--image", f"app={image.reference}", "--stable-for", 900, code=6)
    box.settle()
    assert stack.seen.digests() == [stack.first.digest] * 2


def test_a_restart_during_a_verification_that_passes_is_followed(box, monkeypatch):
    stack = pipeline_stack(box)
    during_verification(monkeypatch, lambda: on_service(box, "restart", "--no-wait"))
    image = ship(box, "v2", "--verify", PASSES)
    assert stack.seen.digests() == [image.digest] * 2


@pytest.mark.parametrize("change", ["restart", "memory"])
def test_a_failed_release_goes_back_though_somebody_has_deployed_it_again(box, monkeypatch, change):
    shop = Shop(box)
    shop.web.args["memory"] = 1024
    during_verification(
        monkeypatch, shop.web.up if change == "memory" else lambda: on_service(box, "restart")
    )
    shop.release("v2", "--verify", FAILS, code=4)
    assert shop.runs(shop.first) and "split" not in shop.ran.out
    assert shop.web.seen.revision["memory"] == ("1024" if change == "memory" else "512")


def test_the_report_of_a_failure_does_not_take_what_each_member_runs_from_a_stale_read(box, monkeypatch):
    shop, hotfix = Shop(box), box.push("shop:v3")

    def release_as_it_ends():
        box.faults.stale_reads(2)
        shop.web.seen.deploy({"app": hotfix.pinned}, wait=False)

    real = loop.conclude
    monkeypatch.setattr(
        loop, "conclude", lambda *given, **more: (release_as_it_ends(), real(*given, **more))[1]
    )
    shop.release("v2", code=4, behaviour="crash")
    assert "split" in shop.ran.out


def test_a_stale_read_of_the_wanted_release_is_no_success(box):
    stack = pipeline_stack(box)
    image = ship(box, "v2")
    box.faults.stale_reads(1)
    stack.seen.deploy({"app": stack.first.pinned}, wait=False)
    box.settle()
    on_service(box, "deploy", "--image", f"app={image.reference}")
    assert stack.seen.digests() == [image.digest] * 2


def test_a_failure_that_leaves_members_apart_names_what_each_runs(box):
    shop = Shop(box)
    shop.worker.seen.deploy({"app": box.push("shop:hotfix").reference})
    shop.release("v2", "--verify", FAILS, code=4)
    assert "The services are split: shop:v1 on web; shop:hotfix on worker." in shop.ran.out


def test_a_verification_that_cannot_run_is_named_as_skipped(box):
    first = box.push("shop:v1")
    revision, ecs = unmanaged(box, app=first.reference).service["taskDefinition"], box.client("ecs")
    ecs.create_service(
        cluster="sandbox", serviceName="edge", desiredCount=1, deploymentController={"type": "EXTERNAL"}
    )
    network = Seen(box).service["networkConfiguration"]
    box.code_deploy("edge", revision, task_set={"networkConfiguration": network, "launchType": "FARGATE"})
    box.settle()
    box.push("shop:v2")
    ran = on_service(box, "deploy", "--service", "edge", "--tag", "v2", "--verify", FAILS, "--stable-for", 5)
    assert "The --verify command was not run, because sandbox/edge" in ran.out
    assert "it was not watched for 5 s more" in ran.out


def test_the_digest_that_another_tool_runs_by_tag_is_deployed_only_once_the_tag_has_moved(box):
    stack, image = pipeline_stack(box), box.push("web:main")
    stack.seen.deploy({"app": image.reference})
    before = stack.seen.history
    on_service(box, "deploy", "--image", f"app={image.pinned}")
    assert stack.seen.since(before) == (0, 0)
    box.push("web:main")
    on_service(box, "deploy", "--image", f"app={image.pinned}")
    assert stack.seen.since(before) == (1, 1) and stack.seen.container()["image"] == image.pinned


@pytest.mark.parametrize("then", ["status", "deploy", "up"])
def test_a_release_that_a_killed_run_overwrote_is_named(box, then):
    stack, hotfix = pipeline_stack(box), box.push("web:hotfix")
    stack.args["memory"] = 1024
    box.faults.before("UpdateService", lambda: stack.seen.deploy({"app": hotfix.reference}, wait=False))
    with killed_after(box, "UpdateService"):
        stack.up()
    box.settle()
    assert stack.seen.digests() == [stack.first.digest] * 2
    arguments = ["--tag", "v1"] if then == "deploy" else []
    said = stack.up().output if then == "up" else on_service(box, then, *arguments).text
    assert "(web:hotfix) was deployed" in said and "overwrote it" in said


@pytest.mark.parametrize("dry_run", [(), ("--dry-run",)])
@pytest.mark.parametrize(
    ("script", "said"),
    [
        (b"#!/bin/sh\r\nexit 0\r\n", "Windows line endings"),
        (b"\xef\xbb\xbf#!/bin/sh\nexit 0\n", "byte order mark"),
        (b"#!/usr/bin/env no-such-shell\n", "no-such-shell"),
    ],
)
def test_a_verification_that_could_not_start_is_refused_first(box, tmp_path, script, said, dry_run):
    pipeline_stack(box)
    smoke = tmp_path / "smoke"
    smoke.write_bytes(script)
    smoke.chmod(0o755)
    box.push("web:v2")
    box.calls.clear()
    assert said in on_service(box, "deploy", "--tag", "v2", "--verify", smoke, *dry_run, code=2).err
    assert writes(box) == []


def test_a_verification_that_prints_without_end_is_cut(box):
    pipeline_stack(box)
    box.push("web:v2")
    noisy = PASSES.replace("pass", '\'print("x" * 30_000_000); print("y\\n" * 1_000_000, "done"); exit(1)\'')
    ran = on_service(box, "deploy", "--tag", "v2", "--verify", noisy, code=4)
    assert len(ran.text) < 3_000_000 and "done" in ran.out


def test_a_registry_login_that_is_gone_refuses_the_deploy(box):
    secrets = box.client("secretsmanager")
    login = secrets.create_secret(Name="registry", SecretString="{}")["ARN"]
    seen = unmanaged(box, app=box.push("web:v1").reference)

    def with_login(definition):
        definition["containerDefinitions"][0]["repositoryCredentials"] = {"credentialsParameter": login}

    seen.deploy(edit=with_login)
    secrets.delete_secret(SecretId=login, ForceDeleteWithoutRecovery=True)
    box.push("web:v2")
    box.calls.clear()
    assert login in on_service(box, "deploy", "--tag", "v2", code=3).err
    assert writes(box) == []


@pytest.mark.parametrize("change", ["restart", "memory"])
def test_a_failed_release_goes_back_though_somebody_deploys_it_during_the_way_back(box, monkeypatch, change):
    stack = pipeline_stack(box)
    stack.args["memory"] = 1024
    again = stack.up if change == "memory" else lambda: on_service(box, "restart", "--no-wait")
    during_verification(monkeypatch, lambda: box.faults.before("UpdateService", again))
    ship(box, "v2", "--verify", FAILS, code=4)
    box.settle()
    assert stack.seen.digests() == [stack.first.digest] * 2
    assert stack.seen.revision["memory"] == ("1024" if change == "memory" else "512")


@pytest.mark.parametrize("is_retry", [False, True])
def test_a_failed_verification_takes_back_only_what_its_deploy_sets(box, monkeypatch, is_retry):
    shop = Shop(box)
    box.push("shop:v2")
    release = ("deploy", "--tag", "v2", "--env", "app:GIT_HASH=2")

    def set_flag():
        on_service(box, "deploy", "--env", "app:GIT_FLAG=on")

    if is_retry:
        shop.run(*release)
        set_flag()
    else:
        during_verification(monkeypatch, set_flag)
    ran = shop.run(*release, "--verify", FAILS, code=4)
    assert shop.runs(shop.first) and "They are left with shop:v1 on web; shop:v1 on worker." in ran.out
    assert [name for name in shop.web.seen.variables() if name.startswith("GIT_")] == ["GIT_FLAG"]


def test_a_verification_is_named_as_skipped_when_a_member_is_superseded(box):
    shop, rival = Shop(box), box.push("shop:rival")
    box.faults.after(
        "UpdateService",
        lambda: shop.worker.seen.deploy({"app": rival.reference}, wait=False),
        when=lambda call: call.params["service"] == "worker",
    )
    shop.release("v2", "--verify", FAILS, code=6)
    assert "The --verify command was not run, because sandbox/worker" in shop.ran.out


def test_a_deployment_of_our_own_revision_does_not_supersede_ours(box):
    stack = pipeline_stack(box)
    box.faults.after("UpdateService", lambda: stack.seen.update(forceNewDeployment=True))
    image = ship(box, "v2")
    assert stack.seen.digests() == [image.digest] * 2


def test_a_release_that_a_killed_restart_overwrote_is_named(box):
    stack, hotfix = pipeline_stack(box), box.push("web:hotfix")
    box.faults.before("UpdateService", lambda: stack.seen.deploy({"app": hotfix.reference}, wait=False))
    with killed_after(box, "UpdateService"):
        on_service(box, "restart")
    box.settle()
    assert "(web:hotfix) was deployed" in on_service(box, "restart").out
