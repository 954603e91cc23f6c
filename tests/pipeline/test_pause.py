"""A release that waits at a pause, with no production traffic, for --verify or for `continue`."""

import json
import shlex
import sys
from dataclasses import replace

import pytest

from steady_ecs.model.identity import Arn
from steady_ecs.resources.pipeline_role.policy import Target, policy_for
from tests.support.cli import on_service, ship, steady_ecs, writes
from tests.support.iam import only_allowed_by
from tests.support.networks import guarded, pause_hook, weights_of
from tests.support.quick_stack import LOG_GROUP, QuickStack, pipeline_stack, up_together
from tests.support.shop import FAILS, PASSES, Shop, during_verification, killed_after

DAY = 86_400


def pausing(box, name="web", *hooks, **options):
    return guarded(box, name, hooks=hooks or [pause_hook()], **options)


def weights(stack):
    return weights_of(stack.box, stack.args["settings"]["loadBalancers"][0])


def runs(stack, image):
    stack.box.settle()
    return stack.seen.digests() == [image.digest] * 2


@pytest.fixture
def web(box):
    return pipeline_stack(box, settings=pausing(box))


@pytest.fixture
def shop(box):
    """Two members that pause, and a worker that does not."""
    shop = Shop(box, settings=pausing(box), app={"port": 3000})
    shop.api = shop.add("api", settings=pausing(box, "api"), app={"port": 3000})
    return shop


def test_a_deploy_ends_at_the_pause_and_the_printed_command_finishes_it(box, web):
    image = box.push("web:v2")
    said = on_service(box, "deploy", "--tag", "v2", code=10).out
    assert "To go back: steady-ecs rollback --cluster sandbox --service web" in said
    assert (weights(web), len(web.seen.tasks)) == ((100, 0), 4)
    assert "paused before it gets production traffic" in " ".join(on_service(box, "status").out.split())
    assert on_service(box, "status", "--json").json["rollout"]["pause"]["stage"] == "POST_TEST_TRAFFIC_SHIFT"
    on_service(box, "status", "--watch", code=10)
    assert on_service(box, "deploy", "--tag", "v2", "--json", code=10).json["verdict"] == "paused"
    assert web.preview().changed == []

    box.calls.clear()
    on_service(box, "continue", "--dry-run")
    assert writes(box) == []
    words = next(line for line in said.splitlines() if "To go on" in line).split()
    assert on_service(box, "continue", *words[-2:], "--json").json["verdict"] == "succeeded"
    assert runs(web, image) and weights(web) == (0, 100)
    assert on_service(box, "continue", "--to", "v2", "--json").json["verdict"] == "unchanged"


def test_rollback_ends_a_pause_and_nothing_is_left_to_continue(box, web):
    ship(box, "v2", code=10)
    on_service(box, "rollback")
    assert runs(web, web.first) and weights(web) == (100, 0)
    assert "nothing to continue" in on_service(box, "continue", code=3).text


@pytest.mark.parametrize("verb", ["deploy", "continue"])
@pytest.mark.parametrize(("command", "code"), [(PASSES, 0), (FAILS, 4)])
def test_verify_runs_at_the_pause_and_decides(box, web, monkeypatch, verb, command, code):
    seen, image = [], box.push("web:v2")
    during_verification(monkeypatch, lambda: seen.append(weights(web)))
    if verb == "continue":
        on_service(box, "deploy", "--tag", "v2", code=10)
    on_service(box, verb, *["--tag", "v2"] * (verb == "deploy"), "--verify", command, code=code)
    assert seen == [(100, 0)] and runs(web, web.first if code else image)
    assert len(box.calls.of("ContinueServiceDeployment")) == (not code)


def add_test_listener(box, settings):
    """Returns its URL."""
    elb = box.client("elbv2")
    (entry,) = settings["loadBalancers"]
    (balancer,) = elb.describe_load_balancers(Names=["web-application"])["LoadBalancers"]
    forward = [{"Type": "forward", "TargetGroupArn": entry["targetGroupArn"]}]
    reply = elb.create_listener(
        LoadBalancerArn=balancer["LoadBalancerArn"], Protocol="HTTP", Port=8080, DefaultActions=forward
    )
    entry["advancedConfiguration"]["testListenerRule"] = reply["Listeners"][0]["ListenerArn"]
    return f"http://{balancer['DNSName']}:8080"


def test_verify_is_told_where_the_new_tasks_and_the_test_listener_are(box, tmp_path):
    url = add_test_listener(box, settings := pausing(box))
    web, script = pipeline_stack(box, settings=settings), tmp_path / "smoke.py"
    script.write_text("import json, os, sys\njson.dump(dict(os.environ), open(sys.argv[1], 'w'))")
    ship(box, "v2", "--verify", f"{sys.executable} {script} {tmp_path / 'seen'}")
    box.settle()
    seen = json.loads((tmp_path / "seen").read_text())
    addresses = {
        f"{task['containers'][0]['networkInterfaces'][0]['privateIpv4Address']}:3000"
        for task in web.seen.tasks
    }
    assert (
        set(seen["STEADY_ECS_ADDRESSES"].split())
        == addresses
        == set(json.loads(seen["STEADY_ECS_PAUSED"])["web"]["addresses"])
    )
    assert seen["STEADY_ECS_TEST_URLS"] == url


def test_the_pipelines_role_continues_a_service_only_if_it_pauses(box):
    add_test_listener(box, settings := pausing(box, max_error_percent=2))
    web = pipeline_stack(box, settings=settings)
    arn, logs = Arn.parse(web.seen.service["serviceArn"]), [(LOG_GROUP, None)]
    plain = Target(arn, "sandbox", "web", images=[web.first.reference], log_groups=logs)
    guarded_target = replace(plain, pauses=True, has_alarms=True, has_strategy=True, has_test_listener=True)
    box.push("web:v2")
    with only_allowed_by(box, [policy_for([guarded_target])]) as denied:
        on_service(box, "deploy", "--tag", "v2", code=10)
        on_service(box, "status")
        on_service(box, "continue", "--verify", PASSES)
        on_service(box, "rollback")
    assert denied == []
    ship(box, "v3", code=10)
    with only_allowed_by(box, [policy_for([plain])]) as denied:
        on_service(box, "continue", code=8)
    assert "ecs:ContinueServiceDeployment" in dict(denied) and weights(web) == (100, 0)


def test_redeploy_stops_at_a_pause_and_does_not_call_it_a_failure(box, web):
    moved = box.push("web:v1")
    said = steady_ecs(box, "redeploy", "--cluster", "sandbox", moved.reference, code=10).out
    assert "Moved 0 services. Paused: " in said and "To go on" in said


def test_tasks_that_crash_during_verify_get_no_traffic(box, web, monkeypatch):
    box.push("web:v2", behaviour="crash", run_seconds=200)
    during_verification(monkeypatch, lambda: box.clock.advance(230))
    said = on_service(box, "deploy", "--tag", "v2", "--verify", PASSES, code=4).out
    assert "exited" in said and box.calls.of("ContinueServiceDeployment") == [] and runs(web, web.first)


def test_a_newer_release_replaces_a_paused_one_whose_approval_does_not_count_for_it(box, web):
    ship(box, "v2", "--sequence", 2, code=10)
    ship(box, "v1b", "--sequence", 1, code=6)
    third = ship(box, "v3", "--sequence", 3, code=10)
    assert "not the release 'v2'" in on_service(box, "continue", "--to", "v2", code=6).text
    assert weights(web) == (100, 0)
    on_service(box, "continue", "--to", "v3")
    assert runs(web, third)
    on_service(box, "continue", "--to", "v2", code=6)


def test_a_release_that_comes_during_verify_is_not_continued(box, web, monkeypatch):
    during_verification(
        monkeypatch, lambda: (web.seen.deploy({"app": box.push("web:v3").reference}), box.settle())
    )
    ship(box, "v2", "--verify", PASSES, code=6)
    assert box.calls.of("ContinueServiceDeployment") == []


def test_deploying_what_runs_takes_a_paused_release_back(box, web):
    ship(box, "v2", code=10)
    on_service(box, "deploy", "--image", f"app={web.first.reference}")
    assert runs(web, web.first) and weights(web) == (100, 0)


def test_an_expired_pause_is_named(box, web):
    ship(box, "v2", code=10)
    box.clock.advance(DAY + 3600)
    assert "pause expired" in on_service(box, "continue", "--to", "v2", code=3).text
    assert "pause expired" in " ".join(on_service(box, "status").out.split()) and runs(web, web.first)


@pytest.mark.parametrize("operation", ["UpdateService", "ContinueServiceDeployment"])
def test_a_run_that_is_killed_is_finished_by_its_retry(box, web, operation):
    image = box.push("web:v2")
    with killed_after(box, operation):
        on_service(box, "deploy", "--tag", "v2", "--verify", PASSES)
    on_service(box, "continue", "--to", "v2")
    assert runs(web, image)


def test_a_lost_answer_to_continue_is_no_failure(box, web):
    image = ship(box, "v2", code=10)
    box.faults.fail("ContinueServiceDeployment", times=1, after_write=True)
    on_service(box, "continue")
    assert runs(web, image)


def test_a_hold_keeps_a_release_at_its_pause(box, web, monkeypatch):
    during_verification(monkeypatch, lambda: on_service(box, "hold", "--reason", "incident"))
    ship(box, "v2", "--verify", PASSES, code=10)
    assert "incident" in on_service(box, "continue", code=3).text and weights(web) == (100, 0)
    on_service(box, "rollback")


@pytest.mark.parametrize("waits", [(), ("--no-wait",)])
def test_a_restart_and_a_rollback_wait_for_nobody(box, web, waits):
    ship(box, "v2", "--verify", PASSES)
    on_service(box, "restart", *waits)
    box.settle()
    on_service(box, "rollback", *waits)
    assert runs(web, web.first)


def test_what_would_wait_for_a_paused_release_is_refused_at_once(box, web):
    ship(box, "v2", code=10)
    began = box.clock.monotonic()
    for verb in (["restart"], ["scale", "--count", 3]):
        assert "steady-ecs continue" in on_service(box, *verb, code=3).text
    assert box.clock.monotonic() - began < 200


def test_a_first_release_from_the_pipeline_neither_pauses_nor_loses_the_strategy(box):
    repository = box.client("ecr").create_repository(repositoryName="web")["repository"]["repositoryUri"]
    app = {"image": f"{repository}:v1", "image_mode": "pipeline", "port": 3000}
    web = QuickStack(box, containers={"app": app}, settings=pausing(box, strategy="LINEAR"))
    web.up()
    began = box.clock.monotonic()
    assert runs(web, ship(box, "v1")) and box.clock.monotonic() - began < 600
    assert web.preview().changed == []
    ship(box, "v2", code=10)


def test_a_users_own_hooks_pause_each_step_and_verify_waits_for_tasks(box, monkeypatch):
    hooks, seen = (pause_hook("PRE_SCALE_UP"), pause_hook("PRE_PRODUCTION_TRAFFIC_SHIFT")), []
    web = pipeline_stack(box, settings=pausing(box, "web", *hooks, strategy="CANARY"))
    ship(box, "v2", code=10)
    assert len(web.seen.tasks) == 2
    for code in (10, 10, 0):
        on_service(box, "continue", code=code)
    during_verification(monkeypatch, lambda: seen.append(weights(web)))
    assert runs(web, ship(box, "v3", "--verify", PASSES)) and seen[0] == (0, 100)


def test_all_members_reach_the_pause_before_any_goes_on(box, shop):
    shop.api.container()["environment"] = {"SANDBOX_BEHAVIOUR": "slow"}
    image = box.push("shop:v2")
    counts = []
    box.faults.before(
        "ContinueServiceDeployment",
        lambda: counts.extend(one.seen.digests().count(image.digest) for one in (shop.web, shop.api)),
    )
    shop.run("deploy", "--tag", "v2", "--no-wait")
    shop.run("continue", "--to", "v2")
    assert counts == [2, 2] and shop.runs(image) and runs(shop.api, image)


def test_a_member_that_fails_takes_the_paused_ones_back(box, shop):
    shop.release("v2", "--env", "app:SANDBOX_BEHAVIOUR=unhealthy", code=4)
    assert shop.runs(shop.first) and box.calls.of("ContinueServiceDeployment") == []


@pytest.mark.parametrize(("way_back", "code"), [(["rollback"], 0), (["continue", "--verify", FAILS], 4)])
def test_a_member_without_a_pause_never_meets_a_release_that_is_rejected(box, shop, way_back, code):
    _, deployments = shop.worker.seen.history
    shop.release("v2", code=10)
    assert "waits for the other services' pause" in shop.ran.out and "--application shop" in shop.ran.out
    assert "split" not in shop.ran.out
    shop.run(*way_back, code=code)
    assert shop.runs(shop.first) and runs(shop.api, shop.first)
    assert shop.worker.seen.history[1] == deployments


def test_an_expired_pause_leaves_the_whole_application_as_it_was(box, shop):
    shop.release("v2", code=10)
    box.clock.advance(DAY + 3600)
    assert shop.runs(shop.first) and runs(shop.api, shop.first)
    for to in (["--to", "v2"], []):
        assert "pause expired" in shop.run("continue", *to, code=3).text
    assert shop.runs(shop.first)


def test_continue_gives_a_waiting_member_the_release_on_its_newest_configuration(box, shop):
    image = shop.release("v2", "--env", "app:GIT_HASH=2", "--note", "a note", "--sequence", 7, code=10)
    shop.worker.args["memory"] = 1024
    shop.worker.up()
    assert runs(shop.worker, shop.first)
    assert "v1 -> " in shop.run("continue", "--dry-run").out
    shop.run("continue", "--to", "v2")
    assert shop.runs(image) and shop.worker.seen.variables()["GIT_HASH"] == "2"
    assert shop.worker.seen.revision["memory"] == "1024"
    assert "a note" in on_service(box, "status", service="worker").out
    shop.release("v0", "--sequence", 6, code=6)
    shop.run("rollback")
    assert shop.runs(shop.first)


def test_a_waiting_member_outlasts_prune_and_a_continue_that_was_killed(box, shop):
    image = shop.release("v2", code=10)
    steady_ecs(box, "prune", "--cluster", "sandbox", "--keep", 1, "--yes")
    for name in ("web", "api"):
        on_service(box, "continue", service=name)
    assert runs(shop.worker, shop.first)
    box.calls.clear()
    shop.run("continue")
    assert shop.runs(image) and box.calls.of("RegisterTaskDefinition") == []
    on_service(box, "rollback", service="worker")
    shop.run("continue")
    assert runs(shop.worker, shop.first)


def test_a_waiting_member_that_fails_takes_the_others_back(box, shop):
    box.push("shop:v2")
    shop.run("deploy", "--tag", "v2", code=10)
    box.faults.fail(
        "UpdateService", code="AccessDeniedException", when=lambda call: call.params["service"] == "worker"
    )
    shop.run("continue", code=8)
    assert shop.runs(shop.first) and runs(shop.api, shop.first)


def test_a_waiting_member_that_fails_leaves_a_hotfix_that_copied_the_releases_id(box, shop):
    shop.release("v2", code=10)
    on_service(box, "continue", service="web")
    hotfix = box.push("shop:hotfix")
    shop.web.seen.deploy({"app": hotfix.reference}, wait=False)
    on_service(box, "continue", service="web")
    box.faults.fail(
        "UpdateService", code="AccessDeniedException", when=lambda call: call.params["service"] == "worker"
    )
    shop.run("continue", code=8)
    assert runs(shop.web, hotfix) and runs(shop.api, shop.first)


def test_a_waiting_members_own_release_or_hold_keeps_the_others_paused(box, shop, monkeypatch):
    during_verification(
        monkeypatch, lambda: on_service(box, "hold", "--reason", "incident", service="worker")
    )
    shop.release("v2", "--verify", PASSES, code=10)
    on_service(box, "release", service="worker")
    box.push("shop:hotfix")
    on_service(box, "deploy", "--tag", "hotfix", service="worker")
    assert "has had another release" in shop.run("continue", "--to", "v2", code=6).text
    assert box.calls.of("ContinueServiceDeployment") == []


@pytest.mark.parametrize("answer", ["continue", "rollback", "expire"])
def test_under_up_a_member_without_a_pause_waits_for_the_others(box, answer):
    first, second = box.push("shop:v1"), box.push("shop:v2")
    app = {"image": first.reference, "port": 3000}
    web = QuickStack(box, "web", application="shop", containers={"app": app}, settings=pausing(box))
    worker = QuickStack(box, "worker", application="shop", containers={"app": {"image": first.reference}})
    up_together([web, worker])
    web.container()["image"] = worker.container()["image"] = second.reference
    began, said = box.clock.monotonic(), []

    def end_it():
        assert worker.seen.digests() == [first.digest] * 2
        if answer == "expire":
            box.clock.advance(DAY)
            return
        revision = web.seen.service["taskDefinition"].rpartition("/")[2]
        choice = ["--cluster", "sandbox", "--application", "shop", "--no-wait"]
        said.append(steady_ecs(box, answer, *choice, "--to" if answer == "continue" else "--from", revision))

    box.faults.before("DescribeServices", end_it, when=lambda call: call.time > began + 3000)
    result = up_together([web, worker], fails=answer != "continue")
    image = second if answer == "continue" else first
    assert runs(web, image) and runs(worker, image)
    assert len(said) == (answer != "expire")
    assert ("rolled back at its pause" in result.output) == (answer == "rollback"), result.output


@pytest.mark.parametrize(("verb", "code"), [("continue", None), ("rollback", None), (None, None)])
def test_up_waits_at_a_pause_with_its_clock_stopped(box, web, verb, code):
    began = box.clock.monotonic()

    def end_it():
        on_service(box, verb, "--no-wait", code=code) if verb else box.clock.advance(DAY)

    box.faults.before("DescribeServices", end_it, when=lambda call: call.time > began + 3000)
    web.args["memory"] = 1024
    result = web.up(fails=verb != "continue")
    assert "steady-ecs continue --cluster sandbox --service web" in result.output
    assert ("pause expired" in result.output) == (verb is None)
    box.settle()
    assert web.seen.revision["memory"] == ("1024" if verb == "continue" else "512")


def test_reverting_the_code_stops_the_deployment_that_a_killed_update_left_paused(box, web):
    web.args["memory"] = 1024
    with killed_after(box, "UpdateService"):
        web.up()
    box.settle()
    web.args["memory"] = 512
    assert "will stop the deployment that is paused" in web.preview().output
    web.up()
    assert runs(web, web.first) and web.seen.revision["memory"] == "512"


def test_up_waits_for_a_pipelines_paused_release_and_keeps_it(box, web):
    image, began = ship(box, "v2", code=10), box.clock.monotonic()
    for seconds in (3000, 6000):
        box.faults.before(
            "DescribeServices",
            lambda: on_service(box, "continue", "--no-wait"),
            when=lambda call, seconds=seconds: call.time > began + seconds,
        )
    web.args["memory"] = 1024
    web.up()
    assert runs(web, image) and web.seen.revision["memory"] == "1024"


def printed(text, way):
    """The arguments of a command that the output offers."""
    return shlex.split(next(line for line in text.splitlines() if way in line).partition("steady-ecs ")[2])


@pytest.mark.parametrize("change", [["--tag", "v2"], ["--env", "app:GIT_HASH=2"]])
def test_the_printed_way_back_takes_the_whole_release_back_and_never_a_newer_one(box, shop, change):
    box.push("shop:v2")
    back = printed(shop.run("deploy", *change, code=10).out, "To go back")
    steady_ecs(box, *back)
    assert shop.runs(shop.first) and runs(shop.api, shop.first)
    assert [one.seen.variables().get("GIT_HASH") for one in (shop.web, shop.api, shop.worker)] == [None] * 3
    third = shop.release("v3", "--verify", PASSES)
    steady_ecs(box, *back)
    assert shop.runs(third) and runs(shop.api, third)


@pytest.mark.parametrize("is_printed", [True, False])
def test_rejecting_a_paused_change_of_configuration_keeps_the_release(box, shop, is_printed):
    second = shop.release("v2", "--verify", PASSES)
    shop.web.args["memory"] = 1024
    with killed_after(box, "UpdateService"):
        shop.web.up()
    box.settle()
    back = printed(" ".join(on_service(box, "status", "--json").json["notes"][-1:]), "To go back")
    steady_ecs(box, *back[: None if is_printed else -2])
    assert shop.runs(second) and runs(shop.api, second) and shop.web.seen.revision["memory"] == "512"


def test_an_approval_does_not_count_for_a_members_newer_release(box, shop):
    on = printed(shop.release("v2", code=10) and shop.ran.out, "To go on")
    box.push("shop:v3")
    on_service(box, "deploy", "--tag", "v3", code=10)
    steady_ecs(box, *on, code=6)
    shop.run("continue", "--to", "v2", code=6)
    assert box.calls.of("ContinueServiceDeployment") == []


@pytest.mark.parametrize("to", [[], ["--to", "v2"], ["--to", "v3"]])
def test_members_that_are_paused_on_two_releases_are_not_continued(box, shop, to):
    """A `deploy` that is killed after its first member leaves them so too."""
    shop.release("v2", code=10)
    third = box.push("shop:v3")
    on_service(box, "deploy", "--service", "worker", "--tag", "v3", code=10)
    assert "nothing was continued" in shop.run("continue", *to, code=6).text
    assert box.calls.of("ContinueServiceDeployment") == []

    shop.run("deploy", "--tag", "v3", code=10)
    shop.run("continue")
    assert shop.runs(third) and runs(shop.api, third)


@pytest.mark.parametrize("names", [["v2", "v3"], ["v3", "v2"], ["web:3", "api:2"], [None, None]])
def test_members_that_are_paused_on_two_releases_go_back_one_release_at_a_time(box, shop, names):
    shop.release("v2", code=10)
    box.push("shop:v3")
    on_service(box, "deploy", "--service", "worker", "--tag", "v3", code=10)
    first, second = (["--from", name] if name else [] for name in names)
    assert "is left as it is" in " ".join(shop.run("rollback", *first).out.split())
    shop.run("rollback", *second)
    assert shop.runs(shop.first) and runs(shop.api, shop.first)


@pytest.mark.parametrize("waits", [[], ["--no-wait"]])
def test_a_members_own_pause_does_not_keep_the_others_from_going_back(box, shop, waits):
    bad, own = box.push("shop:v2"), box.push("shop:v3")
    on_service(box, "deploy", "--service", "worker", "--tag", "v2", "--verify", PASSES)
    assert shop.runs(bad)
    on_service(box, "deploy", "--tag", "v3", *waits, service="api", code=None)
    shop.run("rollback", "--from", "v2")
    assert shop.runs(shop.first)
    on_service(box, "continue", "--to", "v3", service="api")
    assert runs(shop.api, own)


def test_a_paused_member_that_still_serves_the_release_to_leave_is_not_passed_over(box, shop):
    shop.release("v2", "--verify", PASSES)
    box.push("shop:v3")
    on_service(box, "deploy", "--tag", "v3", service="api", code=10)
    steady_ecs(box, *printed(shop.run("rollback", "--from", "v2", code=3).text, "To go back"))
    shop.run("rollback", "--from", "v2")
    assert shop.runs(shop.first) and runs(shop.api, shop.first)


def test_dry_runs_and_a_deploy_that_does_not_wait_speak_of_the_pause(box, web):
    box.push("web:v2")
    assert "would wait at its pause" in on_service(box, "deploy", "--tag", "v2", "--dry-run").out
    assert "needs `steady-ecs continue`" in on_service(box, "deploy", "--tag", "v2", "--no-wait").out
    box.settle()
    said = on_service(box, "continue", "--dry-run").out
    assert "would be continued" in said and "nothing to deploy" not in said


def test_a_service_with_a_paused_release_is_not_replaced(box, web):
    ship(box, "v2", code=10)
    web.args |= {"service_name": "web2", "replacement": "stop_first"}
    assert "End that first" in web.up(fails=True).output and box.calls.of("DeleteService") == []


def test_code_that_returns_to_an_earlier_image_waits_for_nobody(box):
    first, second = box.push("web:v1"), box.push("web:v2")
    web = QuickStack(box, containers={"app": {"image": first.reference, "port": 3000}}, settings=pausing(box))
    web.up()
    web.container()["image"], began = second.reference, box.clock.monotonic()
    assert "will wait at its pause" in web.preview().output
    box.faults.before(
        "DescribeServices", lambda: on_service(box, "continue"), when=lambda call: call.time > began + 3000
    )
    web.up()
    web.container()["image"] = first.reference
    assert "pause" not in web.preview().output
    web.up()
    assert runs(web, first)


def test_a_second_deploy_that_changes_only_a_waiting_member_is_the_one_that_is_continued(box, shop):
    jobs = shop.add("jobs", box.push("jobs:v1"))
    for image in ("shop:v2", "jobs:v2"):
        box.push(image)
    on_service(box, "deploy", "--tag", "v2", code=10)
    earlier = printed(shop.run("deploy", "--tag", "v2", code=10).out, "To go on")
    newest = box.push("jobs:v2")
    later = printed(shop.run("deploy", "--tag", "v2", code=10).out, "To go on")
    steady_ecs(box, *earlier, code=6)
    assert "the note was not kept" not in steady_ecs(box, *later).out
    assert (
        runs(jobs, newest)
        and shop.web.seen.digests() == shop.worker.seen.digests() != [shop.first.digest] * 2
    )


@pytest.mark.parametrize("to", [["--to", "v2"], []])
def test_a_failure_takes_back_the_members_that_an_earlier_continue_has_completed(box, shop, to):
    shop.release("v2", code=10)
    assert "continue --application shop" in on_service(box, "continue").out
    on_service(box, "continue", service="api")
    shop.run("continue", *to, "--verify", FAILS, code=4)
    assert shop.runs(shop.first) and runs(shop.api, shop.first)


def test_a_proof_that_fails_after_the_release_was_continued_takes_it_back(box, web):
    ship(box, "v2", code=10)
    on_service(box, "continue")
    on_service(box, "continue", "--to", "v2", "--verify", FAILS, code=4)
    assert runs(web, web.first)


class CodeOwned:
    """An application whose images the code owns. Only `web` pauses."""

    def __init__(self, box):
        self.box, self.images = box, {tag: box.push(f"shop:{tag}") for tag in ("v1", "v2", "v3")}
        first = {"image": self.images["v1"].reference}
        app = {"app": first | {"port": 3000}}
        self.web = QuickStack(box, "web", application="shop", containers=app, settings=pausing(box))
        self.worker = QuickStack(box, "worker", application="shop", containers={"app": first})
        self.up("v1")

    def up(self, tag, **options):
        self.web.container()["image"] = self.worker.container()["image"] = self.images[tag].reference
        return up_together([self.web, self.worker], **options)

    def pause(self, tag):
        """Leaves the release at its pause, as a killed `up` does."""
        with killed_after(self.box, "UpdateService"):
            self.up(tag, fails=None)
        self.box.settle()

    def run(self, verb, *arguments, code=0):
        return steady_ecs(
            self.box, verb, "--cluster", "sandbox", "--application", "shop", *arguments, code=code
        )


def test_a_tag_approves_or_rejects_a_release_that_the_code_owns(box):
    shop = CodeOwned(box)
    shop.pause("v2")
    assert "only `pulumi up` deploys worker" in " ".join(shop.run("continue", "--to", "v2").out.split())
    shop.up("v2")
    shop.run("continue", "--to", "v2")
    assert "only `pulumi up` takes that back" in " ".join(shop.run("rollback", "--from", "v2").out.split())
    shop.pause("v3")
    shop.run("continue", "--to", "v2", code=6)
    shop.run("rollback", "--from", "v3")
    assert runs(shop.web, shop.images["v2"]) and runs(shop.worker, shop.images["v2"])


def test_a_release_that_the_code_has_reverted_pauses_when_it_returns(box):
    shop = CodeOwned(box)
    shop.pause("v2")
    shop.run("continue")
    shop.up("v2")
    shop.up("v1")
    began = box.clock.monotonic()
    box.faults.before(
        "DescribeServices", lambda: box.clock.advance(DAY), when=lambda call: call.time > began + 3000
    )
    assert "is paused" in shop.up("v2", fails=True).output
    assert runs(shop.web, shop.images["v1"]) and runs(shop.worker, shop.images["v1"])


def test_a_second_continue_names_the_members_that_kept_a_release_which_failed_unwatched(box):
    settings = pausing(box, strategy="CANARY", max_error_percent=2)
    shop = Shop(box, settings=settings, app={"port": 3000})
    box.push("shop:v2", behaviour="errors")
    shop.run("deploy", "--tag", "v2", code=10)
    shop.run("continue", "--to", "v2", "--no-wait")
    box.settle()
    assert "shop:v1 on web; shop:v2 on worker" in shop.run("continue", "--to", "v2", code=3).text


def test_two_continues_at_once_both_succeed(box, shop):
    image = box.push("shop:v2")
    shop.run("deploy", "--tag", "v2", code=10)
    codes = []
    box.faults.before(
        "ContinueServiceDeployment",
        lambda: codes.append(shop.run("continue", "--to", "v2", "--no-wait", code=None).code),
    )
    shop.run("continue", "--to", "v2")
    assert codes == [0] and shop.runs(image)


def test_a_second_continue_does_not_take_the_way_back_for_the_release(box):
    shop = Shop(box, settings=pausing(box, strategy="CANARY", max_error_percent=2), app={"port": 3000})
    box.push("shop:v2", behaviour="errors")
    shop.run("deploy", "--tag", "v2", code=10)
    shop.run("continue", "--no-wait")
    box.settle()
    on_service(box, "rollback", "--no-wait", service="worker")
    assert "web has nothing to continue" in shop.run("continue", code=3).text
