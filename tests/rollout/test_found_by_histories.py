"""Races that the random histories found, each reduced to its cause."""

import pytest

from tests.support.cli import on_service, ship, steady_ecs
from tests.support.quick_stack import pipeline_stack
from tests.support.shop import FAILS, MIGRATION, Shop, killed_after, migrations


@pytest.fixture(autouse=True)
def _slow_polls(box, monkeypatch):
    monkeypatch.setattr("steady_ecs.rollout.watch.POLL_SECONDS", 10)


@pytest.mark.parametrize("theirs", [0, 2, 4])
def test_a_count_that_someone_changes_right_after_ours_is_not_taken_for_a_stale_read(box, theirs):
    stack = pipeline_stack(box)
    box.faults.after("UpdateService", lambda: stack.seen.update(desiredCount=theirs))
    stack.args["desired_count"] = 3
    stack.up()
    assert len(stack.seen.tasks) == theirs


def test_rollback_does_not_take_a_release_that_lands_as_it_begins_for_an_earlier_one(box):
    stack = pipeline_stack(box)
    ship(box, "v2")
    hotfix = box.push("web:v3")
    box.faults.before("ListServiceDeployments", lambda: stack.seen.deploy({"app": hotfix.reference}))
    assert "web:3 was released while this rollback began" in on_service(box, "rollback", code=6).out
    assert stack.seen.digests() == [hotfix.digest] * 2


def test_putting_back_an_overwritten_hotfix_keeps_a_count_that_someone_set_to_zero(box):
    stack = pipeline_stack(box)
    hotfix = box.push("web:v3")

    def goes_back(call):
        return call.params["taskDefinition"].endswith("web:1")

    box.faults.deny("StopServiceDeployment")
    box.faults.before(
        "UpdateService", lambda: stack.seen.deploy({"app": hotfix.reference}, wait=False), when=goes_back
    )
    box.faults.after("UpdateService", lambda: stack.seen.update(desiredCount=0), when=goes_back)
    ship(box, "v2", behaviour="crash", code=5)
    assert stack.seen.container()["image"] == hotfix.reference
    assert stack.seen.service["desiredCount"] == 0


@pytest.mark.parametrize("denied", ["ListTasks", "*"])
def test_an_overwritten_release_that_cannot_be_read_is_kept_or_named(box, denied):
    stack = pipeline_stack(box)
    second = box.push("web:v2")
    box.faults.before("UpdateService", lambda: stack.seen.deploy({"app": second.reference}, wait=False))
    box.faults.after("UpdateService", lambda: box.faults.deny(denied))
    stack.args["memory"] = 1024
    error = stack.up(fails=True).error
    box.faults.clear()
    box.settle()
    if denied == "*":
        assert "overwrote web:3, which is not running: deploy it again" in error
    else:
        assert stack.seen.digests() == [second.digest] * 2


def test_a_hotfix_over_a_rollback_that_only_stopped_a_deployment_can_be_rolled_back(box):
    stack = pipeline_stack(box)
    stack.seen.deploy({"app": box.push("web:v2").reference}, wait=False)
    box.faults.deny("StopServiceDeployment")
    on_service(box, "rollback", "--no-wait")
    stack.seen.deploy({"app": box.push("web:v3").reference})
    on_service(box, "rollback")
    assert stack.seen.digests() == [stack.first.digest] * 2


def test_a_hotfix_that_overtook_a_rollback_goes_back_to_the_release_before_it_if_there_is_no_other(box):
    stack = pipeline_stack(box)
    ship(box, "v2")
    on_service(box, "rollback")
    on_service(box, "rollback", "--to", "v2", "--no-wait")
    stack.seen.deploy({"app": box.push("web:v3").reference})
    on_service(box, "rollback")
    assert stack.seen.digests() == [stack.first.digest] * 2


@pytest.mark.parametrize("is_seen_in_time", [False, True])
def test_a_restart_of_the_revision_that_overwrote_a_hotfix_does_not_keep_the_hotfix_out(box, is_seen_in_time):
    stack = pipeline_stack(box)
    ship(box, "v2")
    hotfix = box.push("web:v3")

    def restart():
        stack.seen.update(forceNewDeployment=True)

    def overwritten():
        stack.seen.deploy({"app": hotfix.reference}, wait=False)
        if is_seen_in_time:
            box.faults.after("UpdateService", restart)
        else:
            theirs = stack.seen.service["taskDefinition"]
            box.faults.before(
                "UpdateService", restart, when=lambda call: call.params["taskDefinition"] == theirs
            )

    box.faults.before("UpdateService", overwritten)
    on_service(box, "rollback", code=6)
    box.settle()
    assert stack.seen.digests() == [hotfix.digest] * 2


def test_a_lost_answer_and_a_restart_do_not_hide_the_hotfix_that_our_write_overwrote(box):
    stack = pipeline_stack(box)
    ship(box, "v2")
    hotfix = box.push("web:v3")

    def overwritten():
        stack.seen.deploy({"app": hotfix.reference}, wait=False)
        box.faults.after("UpdateService", lambda: stack.seen.update(forceNewDeployment=True))
        box.faults.fail(
            "UpdateService", times=1, after_write=True, when=lambda call: "taskDefinition" in call.params
        )

    box.faults.before("UpdateService", overwritten)
    on_service(box, "rollback", code=6)
    box.settle()
    assert stack.seen.digests() == [hotfix.digest] * 2


def test_a_restart_does_not_keep_up_from_building_on_the_hotfix_that_it_overwrote(box):
    stack = pipeline_stack(box)
    hotfix = box.push("web:v3")

    def overwritten():
        stack.seen.deploy({"app": hotfix.reference}, wait=False)
        box.faults.after("RegisterTaskDefinition", lambda: stack.seen.update(forceNewDeployment=True))

    box.faults.before("UpdateService", overwritten)
    stack.args["memory"] = 1024
    stack.up()
    assert (stack.seen.digests(), stack.seen.revision["memory"]) == ([hotfix.digest] * 2, "1024")


def test_a_member_goes_back_with_the_others_if_whoever_superseded_it_has_put_it_back(box):
    shop, began = Shop(box), box.clock.monotonic()

    def overwrite_and_put_back():
        ours = shop.web.seen.service["taskDefinition"]
        shop.web.seen.update(taskDefinition="web:1")
        box.faults.before(
            "DescribeServices", lambda: shop.web.seen.update(taskDefinition=ours), when=is_later
        )

    def is_later(call):
        return call.time > began + 25

    box.faults.after(
        "UpdateService", overwrite_and_put_back, when=lambda call: "web" in call.params["service"]
    )
    shop.release("v2", code=4, behaviour="crash")
    assert shop.runs(shop.first) and "left alone" not in shop.ran.out


def test_a_migration_that_fails_before_it_is_first_read_is_not_run_again(box):
    pipeline_stack(box, before_rollout=MIGRATION)
    box.faults.after("RunTask", box.settle)
    ship(box, "v2", behaviour="crash", code=5)
    assert migrations(box) == 2  # The first start's, and this release's.


def test_a_restart_after_ecs_has_rolled_ours_back_does_not_keep_out_the_hotfix_that_ours_overwrote(box):
    stack = pipeline_stack(box)
    hotfix = box.push("web:v3")

    def roll_back_and_restart():
        box.settle()
        stack.seen.update(forceNewDeployment=True)
        box.settle()

    def overwritten():
        stack.seen.deploy({"app": hotfix.reference}, wait=False)
        began = box.clock.monotonic()
        box.faults.before("DescribeServices", roll_back_and_restart, when=lambda call: call.time > began + 5)

    box.faults.before("UpdateService", overwritten)
    ship(box, "v2", behaviour="crash", code=4)
    assert stack.seen.digests() == [hotfix.digest] * 2


def test_an_overwritten_release_is_built_on_after_all_if_the_one_that_replaced_it_fails(box):
    stack = pipeline_stack(box)
    good, bad = box.push("web:v2"), box.push("web:v3", behaviour="crash")

    def replace_it():
        box.settle()
        stack.seen.deploy({"app": bad.reference}, wait=False)

    box.faults.before("UpdateService", lambda: stack.seen.deploy({"app": good.reference}))
    box.faults.after(
        "UpdateService", replace_it, when=lambda call: call.params["taskDefinition"].endswith("web:2")
    )
    stack.args["memory"] = 1024
    stack.up()
    box.settle()
    assert stack.seen.digests() == [good.digest] * 2 and stack.seen.revision["memory"] == "1024"


def test_a_release_that_somebody_has_stopped_is_not_put_back(box):
    stack, ecs = pipeline_stack(box), box.client("ecs")
    second, stopped = box.push("web:v2"), box.push("web:v3")

    def release_and_stop():
        stack.seen.deploy({"app": stopped.reference}, wait=False)
        newest, *_ = ecs.list_service_deployments(cluster="sandbox", service="web")["serviceDeployments"]
        ecs.stop_service_deployment(serviceDeploymentArn=newest["serviceDeploymentArn"], stopType="ROLLBACK")

    on_service(box, "deploy", "--tag", "v2")
    box.faults.before("UpdateService", release_and_stop)
    stack.args["memory"] = 1024
    stack.up()
    assert stack.seen.digests() == [second.digest] * 2


def test_renaming_a_container_whose_tag_has_moved_runs_no_migration(box):
    stack = pipeline_stack(box, before_rollout=MIGRATION)
    box.push("web:v1")
    stack.args["containers"]["main"] = stack.args["containers"].pop("app")
    stack.up()
    assert migrations(box) == 1 and stack.seen.digests("main") == [stack.first.digest] * 2


def test_a_migration_that_ran_under_the_containers_earlier_name_is_followed(box):
    stack, second = pipeline_stack(box, before_rollout=MIGRATION), box.push("web:v2", run_seconds=900)
    with killed_after(box, "RunTask"):
        on_service(box, "deploy", "--tag", "v2")
    stack.args["containers"]["main"] = stack.args["containers"].pop("app")
    stack.up()
    on_service(box, "deploy", "--tag", "v2")
    assert stack.seen.digests("main") == [second.digest] * 2


def test_a_failed_return_to_the_release_of_a_member_that_is_behind_leaves_that_member_alone(box):
    shop = Shop(box)
    second = shop.release("v2")
    third = box.push("shop:v3")
    on_service(box, "deploy", "--tag", "v3")
    shop.run("deploy", "--tag", "v2", "--verify", FAILS, code=4)
    assert (shop.web.seen.digests(), shop.worker.seen.digests()) == ([third.digest] * 2, [second.digest] * 2)


def test_a_restart_whose_first_read_lags_does_not_bring_back_the_release_before(box):
    stack = pipeline_stack(box)
    second = box.push("web:v2")
    box.faults.stale_reads(2)
    with killed_after(box, "UpdateService"):
        on_service(box, "deploy", "--tag", "v2")
    box.settle()
    box.faults.stale_reads(2)
    with killed_after(box, "UpdateService"):
        on_service(box, "restart")
    box.settle()
    assert stack.seen.digests() == [second.digest] * 2


def test_a_migration_whose_revision_another_tool_has_just_deregistered_runs_on_a_copy(box):
    shop = Shop(box, before_rollout=MIGRATION)
    second = box.push("shop:v2")
    on_service(box, "deploy", "--tag", "v2")
    ours = shop.web.seen.service["taskDefinition"]
    rule = box.faults.before(
        "RunTask", lambda: box.client("ecs").deregister_task_definition(taskDefinition=ours)
    )
    shop.run("deploy", "--tag", "v2")
    assert rule.hits and shop.runs(second)


def test_two_restarts_at_once_do_not_lose_the_hotfix_that_one_of_them_overwrote(box):
    stack = pipeline_stack(box)
    hotfix = box.push("web:v3")

    def overwritten():
        stack.seen.deploy({"app": hotfix.reference}, wait=False)
        theirs = stack.seen.service["taskDefinition"]
        box.faults.before(
            "UpdateService",
            lambda: stack.seen.update(forceNewDeployment=True),
            when=lambda call: call.params.get("taskDefinition") == theirs,
        )

    box.faults.before("UpdateService", overwritten)
    on_service(box, "restart")
    assert stack.seen.digests() == [hotfix.digest] * 2


def test_a_failure_that_ecs_completes_just_before_our_way_back_is_no_rollback_target(box):
    stack = pipeline_stack(box)

    def complete_without_tasks():
        stack.seen.update(desiredCount=0)
        box.settle()

    box.faults.deny("StopServiceDeployment")
    box.faults.before(
        "UpdateService",
        complete_without_tasks,
        when=lambda call: call.params["taskDefinition"].endswith("web:1"),
    )
    ship(box, "v2", behaviour="crash", code=4)
    box.faults.clear()
    on_service(box, "scale", "--count", "2")
    assert "no earlier release" in on_service(box, "rollback", "--from", "v1", "--dry-run", code=3).text


def test_a_release_that_is_replaced_while_the_last_look_is_slow_is_no_success(box):
    stack = pipeline_stack(box)
    hotfix, theirs = box.push("web:v3"), []

    def release_after_ours():
        box.settle()
        theirs.append(stack.seen.deploy({"app": hotfix.reference}, wait=False))

    box.faults.after("UpdateService", release_after_ours)
    box.faults.before(
        "DescribeTaskDefinition", box.settle, when=lambda call: call.params["taskDefinition"] in theirs
    )
    ship(box, "v2", code=6)
    assert stack.seen.digests() == [hotfix.digest] * 2


def test_a_passed_migration_that_ecs_forgets_while_it_is_followed_still_counts(box):
    shop = Shop(box, before_rollout=MIGRATION)
    image = box.push("shop:v2")
    with killed_after(box, "RunTask"):
        shop.run("deploy", "--tag", "v2")
    box.settle()
    box.calls.clear()
    box.faults.after(
        "DescribeTasks", lambda: box.clock.advance(4000), when=lambda _: bool(box.calls.of("RunTask"))
    )
    shop.run("deploy", "--tag", "v2")
    assert shop.runs(image) and not box.calls.of("StopTask")


@pytest.mark.parametrize("behaviour", ["crash", "healthy"])
def test_an_overwritten_release_is_put_back_if_yet_another_deployment_comes_first_and_fails(box, behaviour):
    stack = pipeline_stack(box)
    ship(box, "v2")
    hotfix, third = box.push("web:v3"), box.push("web:v4", behaviour=behaviour)

    def deploy_third():
        box.settle()
        stack.seen.deploy({"app": third.reference}, wait=False)

    box.faults.before("UpdateService", lambda: stack.seen.deploy({"app": hotfix.reference}))
    box.faults.after("UpdateService", deploy_third)
    said = on_service(box, "rollback", code=6).out
    box.settle()
    assert "this update overwrote web:4" in said and "left alone" not in said
    assert stack.seen.digests() == [(hotfix if behaviour == "crash" else third).digest] * 2


def test_a_release_that_lagging_reads_hide_is_not_overwritten(box):
    stack = pipeline_stack(box)
    ship(box, "v2")
    hotfix = box.push("web:v3")
    box.faults.stale_reads(4)
    box.faults.before(
        "RegisterTaskDefinition", lambda: stack.seen.deploy({"app": hotfix.reference}, wait=False)
    )
    box.calls.clear()
    on_service(box, "rollback", code=6)
    box.settle()
    assert len(box.calls.of("UpdateService")) == 1 and stack.seen.digests() == [hotfix.digest] * 2


@pytest.mark.parametrize("has_completed", [True, False])
@pytest.mark.parametrize("name", ["v2", "web:v2", "{repository}:v2"])
def test_rollback_from_a_tag_leaves_an_image_that_another_tool_deployed_by_its_digest(
    box, has_completed, name
):
    stack = pipeline_stack(box)
    first, second = stack.seen.digests(), box.push("web:v2")
    box.push("web:v3")
    stack.seen.deploy({"app": f"{second.repository}@{second.digest}"}, wait=has_completed)
    if has_completed:
        for other in ("v3", "gone", "api:v2"):
            assert f"it does not run {other}" in on_service(box, "rollback", "--from", other).out
    box.faults.deny("BatchGetImage")
    on_service(box, "rollback", "--from", "v2", code=8)
    box.faults.clear()
    for _ in range(2):
        on_service(box, "rollback", "--from", name.format(repository=second.repository))
        assert stack.seen.digests() == first


@pytest.mark.parametrize("is_restarted", [False, True])
def test_a_hotfix_is_still_owed_if_ecs_rolls_back_the_write_that_overwrote_it(box, is_restarted):
    stack = pipeline_stack(box)
    hotfix = box.push("web:v2")

    def let_ours_fail():
        box.settle()
        if is_restarted:
            stack.seen.update(forceNewDeployment=True)

    def deploy_hotfix():
        stack.seen.deploy({"app": hotfix.reference}, wait=False, deregister=False)

    box.calls.clear()
    box.faults.before("UpdateService", deploy_hotfix)
    box.faults.before(
        "RegisterTaskDefinition", let_ours_fail, when=lambda _: bool(box.calls.of("UpdateService"))
    )
    stack.container()["environment"] = {"SANDBOX_BEHAVIOUR": "crash"}
    stack.up(fails=True)
    box.settle()
    assert stack.seen.digests() == [hotfix.digest] * 2


def test_a_release_that_a_killed_run_took_back_on_one_member_is_taken_off_all_when_it_fails_again(box):
    shop = Shop(box)
    image = shop.release("v2")
    on_service(box, "rollback", service="worker")
    shop.run("deploy", "--tag", "v2", "--verify", FAILS, code=4)
    assert shop.runs(shop.first) and not shop.runs(image)


@pytest.mark.parametrize(
    "arguments", [("deploy", "--tag", "v2", "--before", "migrate"), ("run", "--", "migrate")]
)
def test_a_task_that_a_try_with_no_answer_may_have_started_is_not_denied(box, arguments):
    pipeline_stack(box)
    box.push("web:v2")
    box.faults.after("RunTask", lambda: box.faults.deny("RunTask"))
    box.faults.fail("RunTask", times=1, after_write=True)
    said = steady_ecs(
        box, arguments[0], "--cluster", "sandbox", "--service", "web", *arguments[1:], code=8
    ).text
    assert "may have started the task" in said
    assert ("may still be running" in said) == (arguments[0] == "deploy")


@pytest.mark.parametrize("waits", [(), ("--no-wait",)])
def test_a_service_with_no_tasks_is_not_taken_for_unchanged_because_reads_lag(box, waits):
    stack = pipeline_stack(box)
    on_service(box, "scale", "--count", 0)
    box.faults.stale_reads(4)
    stack.seen.deploy({"app": box.push("web:v2").reference}, wait=False)
    box.settle()
    on_service(box, "deploy", "--tag", "v1", *waits)
    box.faults.clear()
    assert stack.seen.container()["image"] == stack.first.pinned


@pytest.mark.parametrize("changes", ["image", "variable"])
@pytest.mark.parametrize("is_under_way", [True, False])
@pytest.mark.parametrize("is_named", [True, False])
def test_a_hotfix_that_copied_the_id_of_a_joint_release_goes_back_alone(box, changes, is_under_way, is_named):
    shop = Shop(box)
    jobs = shop.add("jobs", box.push("jobs:v1"))
    released = {name: box.push(f"{name}:v2") for name in ("shop", "jobs")}
    shop.run("deploy", "--tag", "v2")
    if changes == "image":
        hotfix = jobs.seen.deploy({"app": box.push("jobs:v3").reference}, wait=not is_under_way)
    else:
        hotfix = jobs.seen.deploy(env={"app": {"GIT_HASH": "abc"}}, wait=not is_under_way)
    shop.run("rollback", *(["--from", hotfix.rpartition("/")[2]] if is_named else []))
    assert shop.runs(released["shop"])
    assert jobs.seen.digests() == [released["jobs"].digest] * 2
    assert "GIT_HASH" not in jobs.seen.variables()


def test_a_deployment_that_completes_before_it_can_be_stopped_is_not_said_to_have_been_stopped(box):
    stack = pipeline_stack(box)
    ship(box, "v2", "--no-wait")
    box.faults.before("StopServiceDeployment", box.settle)
    said = on_service(box, "rollback").text
    assert "web:2 completed before it could be stopped" in said and "was stopped" not in said
    assert stack.seen.digests() == [stack.first.digest] * 2


def test_a_member_that_another_tool_took_back_is_a_split_although_it_copied_the_joint_id(box):
    shop = Shop(box)
    old = box.push("jobs:v1")
    jobs = shop.add("jobs", old)
    for name in ("shop", "jobs"):
        box.push(f"{name}:v2")
    shop.run("deploy", "--tag", "v2")
    jobs.seen.deploy({"app": old.reference})
    assert shop.run("status", "--json").json["split"]
    assert steady_ecs(box, "status", "--cluster", "sandbox", "--json").json["split"]


def test_a_count_that_someone_sets_to_zero_as_a_deploy_overwrites_a_newer_build_stays(box):
    stack = pipeline_stack(box)
    box.push("web:v2")
    box.clock.sleep(60)
    newer = box.push("web:v3")

    def is_ours(call):
        return call.params.get("taskDefinition", "").endswith("web:2")

    box.faults.before("UpdateService", lambda: stack.seen.deploy({"app": newer.reference}))
    box.faults.after("UpdateService", lambda: stack.seen.update(desiredCount=0), when=is_ours)
    # Without an answer, it reads the service again, and so sees the new count.
    box.faults.fail("UpdateService", times=1, after_write=True, when=is_ours)
    on_service(box, "deploy", "--tag", "v2", code=6)
    assert stack.seen.container()["image"] == newer.reference
    assert stack.seen.service["desiredCount"] == 0


def test_no_split_is_reported_when_a_rollback_has_given_a_member_the_same_release(box):
    shop = Shop(box)
    hotfix = box.push("shop:hotfix")

    def overtake_and_take_back():
        box.settle()
        shop.worker.seen.deploy({"app": hotfix.reference})
        on_service(box, "rollback", service="worker")

    box.faults.after(
        "UpdateService", overtake_and_take_back, when=lambda call: call.params["service"].endswith("worker")
    )
    image = shop.release("v2", code=6)
    assert shop.runs(image) and "split" not in shop.ran.text
