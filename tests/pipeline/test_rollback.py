import pytest

from tests.support.cli import on_service, ship, unmanaged, writes
from tests.support.quick_stack import QuickStack, pipeline_stack


def runs(stack, image):
    return stack.seen.digests() == [image.digest] * 2


def test_it_returns_to_the_last_good_release_on_todays_configuration(box):
    stack = pipeline_stack(box, app={"pipeline_env": ["GIT_*"]})
    good = ship(box, "v2", "--env", "app:GIT_HASH=two")
    ship(box, "crash", behaviour="crash", code=4)
    ship(box, "v3", "--env", "app:GIT_HASH=three", "--env", "app:GIT_NEW=1")
    for memory in (1024, 2048):
        stack.args["memory"] = memory
        stack.up()
    on_service(box, "rollback")
    assert runs(stack, good)
    assert stack.seen.revision["memory"] == "2048"
    assert stack.seen.variables() == {"GIT_HASH": "two", "STEADY_ECS_IMAGE": good.reference}
    assert stack.preview().changed == []


def test_each_rollback_goes_further_back_and_never_forward(box):
    stack = pipeline_stack(box)
    second = ship(box, "v2")
    ship(box, "v3")
    on_service(box, "rollback")
    assert runs(stack, second)
    stack.args["memory"] = 1024
    stack.up()
    on_service(box, "rollback")
    assert runs(stack, stack.first)
    assert "no earlier release" in on_service(box, "rollback", code=3).err


def test_releases_that_a_named_rollback_jumped_over_are_not_returned_to(box):
    stack = pipeline_stack(box)
    second, _, fourth = (ship(box, tag) for tag in ("v2", "v3", "v4"))
    on_service(box, "rollback", "--to", "2")
    assert runs(stack, second)
    on_service(box, "rollback")
    assert runs(stack, stack.first)
    on_service(box, "rollback", "--to", "web:4")
    assert runs(stack, fourth)


def test_a_release_that_was_deployed_again_is_good_again(box):
    stack = pipeline_stack(box)
    second = ship(box, "v2")
    on_service(box, "rollback")
    on_service(box, "deploy", "--image", f"app={second.reference}")
    ship(box, "v3")
    on_service(box, "rollback")
    assert runs(stack, second)


def test_straight_after_a_failed_deploy_the_good_release_is_left_running(box):
    stack = pipeline_stack(box)
    good = ship(box, "v2")
    ship(box, "crash", behaviour="crash", code=4)
    assert "To go further back, add --to web:1" in on_service(box, "rollback", code=3).err
    assert runs(stack, good)
    assert "not a release" in on_service(box, "rollback", "--to", "web:3", code=2).err


@pytest.mark.parametrize("obstacle", ["denied", "deregistered", "moved"])
def test_a_failed_deploy_that_was_undone_by_deploying_again_counts_as_taken_back(box, obstacle):
    stack = pipeline_stack(box)
    good = box.push("web:v2")
    stack.seen.deploy({"app": good.reference})
    if obstacle == "deregistered":
        stack.seen.ecs.deregister_task_definition(taskDefinition="web:2")
    else:
        box.faults.deny("StopServiceDeployment")
    if obstacle == "moved":
        box.push("web:v2")
    ship(box, "crash", behaviour="crash", code=4)
    assert "To go further back, add --to web:1" in on_service(box, "rollback", code=3).err
    assert "web:3 failed and was rolled back" in on_service(box, "status", "--watch", code=4).out
    assert runs(stack, good)
    ship(box, "v3")
    on_service(box, "rollback")
    assert runs(stack, good)


def test_straight_after_a_failed_migration_the_good_release_is_left_running(box):
    stack = pipeline_stack(box)
    good = ship(box, "v2", "--before", "migrate")
    ship(box, "v3", "--before", "sh -c 'exit 3'", code=5)
    assert "web:3, left nothing to undo" in on_service(box, "rollback", code=3).err
    assert runs(stack, good)
    ship(box, "v4", "--before", "migrate")
    on_service(box, "rollback")
    assert runs(stack, good)


def test_after_a_failed_release_and_a_change_of_configuration_it_passes_over_the_failed_one(box):
    stack = pipeline_stack(box)
    ship(box, "v2")
    ship(box, "crash", behaviour="crash", code=4)
    stack.args["memory"] = 1024
    stack.up()
    on_service(box, "rollback")
    assert runs(stack, stack.first) and stack.seen.revision["memory"] == "1024"


def test_a_failed_change_of_code_does_not_stand_in_the_way(box):
    stack = pipeline_stack(box)
    ship(box, "v2")
    stack.container()["environment"] = {"SANDBOX_BEHAVIOUR": "crash"}
    stack.up(fails=True)
    on_service(box, "rollback")
    assert runs(stack, stack.first)


def test_it_runs_the_old_digest_though_the_tag_moved_and_the_revision_was_deregistered(box):
    stack = pipeline_stack(box)
    stack.seen.deploy({"app": box.push("web:v2").reference})
    box.push("web:v1")
    assert (
        stack.seen.ecs.describe_task_definition(taskDefinition="web:1")["taskDefinition"]["status"]
        == "INACTIVE"
    )
    on_service(box, "rollback")
    assert runs(stack, stack.first)
    assert stack.preview().changed == []


def test_a_revision_that_ecs_no_longer_describes_still_gives_its_images(box):
    stack = pipeline_stack(box, app={"pipeline_env": ["KEPT"]})
    ship(box, "v2", "--env", "app:KEPT=1")
    box.faults.fail(
        "DescribeTaskDefinition",
        "ClientException",
        message="Unable to describe task definition.",
        when=lambda call: call.params["taskDefinition"].endswith("/web:1"),
    )
    assert "only its images are restored" in on_service(box, "rollback").out
    assert runs(stack, stack.first) and stack.seen.variables()["KEPT"] == "1"


def test_a_deleted_image_is_refused_before_any_task_is_replaced(box):
    stack = pipeline_stack(box)
    image = ship(box, "v2")
    box.client("ecr").batch_delete_image(repositoryName="web", imageIds=[{"imageDigest": stack.first.digest}])
    assert "was deleted" in on_service(box, "rollback", code=3).err
    assert runs(stack, image)


def test_a_sidecar_that_code_owns_stays_as_it_is_today(box):
    stack = pipeline_stack(box, sidecars={"proxy": {"image": box.push("proxy:stable").reference}})
    ship(box, "v2")
    newer = box.push("proxy:stable")
    stack.up()
    on_service(box, "rollback")
    assert runs(stack, stack.first) and stack.seen.digests("proxy") == [newer.digest] * 2


def test_a_service_that_code_owns_whole_is_sent_to_the_code(box):
    stack = QuickStack(box, containers={"app": {"image": box.push("web:v1").reference}})
    stack.up()
    box.push("web:v1")
    stack.up()
    assert "revert the code" in on_service(box, "rollback", code=3).err


def test_an_unmanaged_service_gets_its_images_back_and_nothing_else(box):
    first, proxy = box.push("web:v1"), box.push("proxy:stable")
    seen = unmanaged(box, app=first.reference, proxy=proxy.reference)
    seen.deploy({"app": box.push("web:v2").reference}, env={"app": {"NEW": "1"}})
    box.push("proxy:stable")
    on_service(box, "rollback")
    assert (seen.digests(), seen.digests("proxy")) == ([first.digest] * 2, [proxy.digest] * 2)
    assert seen.variables()["NEW"] == "1"


def test_it_stops_a_rollout_in_progress(box):
    stack = pipeline_stack(box)
    good = ship(box, "v2")
    ship(box, "v3", "--no-wait", behaviour="slow")
    box.calls.clear()
    assert "web:3 would be stopped" in on_service(box, "rollback", "--dry-run").out
    assert writes(box) == []
    result = on_service(box, "rollback", "--json").json
    assert (result["verdict"], result["notes"][0]) == ("succeeded", "the deployment of web:3 was stopped")
    box.settle()
    assert runs(stack, good)


def test_a_named_release_does_not_wait_for_the_rollout_in_progress(box):
    stack = pipeline_stack(box)
    ship(box, "v2")
    ship(box, "v3", "--no-wait", behaviour="slow")
    on_service(box, "rollback", "--to", "1")
    assert runs(stack, stack.first)
    assert [found["revision"][-5:] for found in on_service(box, "status", "--json").json["releases"]] == [
        "web:4",
        "web:2",
        "web:1",
    ]


def test_repeating_an_unfinished_rollback_follows_it(box):
    stack = pipeline_stack(box)
    second = ship(box, "v2")
    ship(box, "v3")
    before = stack.seen.history
    on_service(box, "rollback", "--no-wait")
    on_service(box, "rollback")
    assert runs(stack, second) and stack.seen.since(before) == (1, 1)


def test_a_return_by_deploying_again_is_followed_and_not_stopped(box):
    stack = pipeline_stack(box)
    good = ship(box, "v2")
    ship(box, "v3", "--no-wait", behaviour="slow")
    box.faults.deny("StopServiceDeployment", times=1)
    on_service(box, "rollback", "--no-wait")
    box.calls.clear()
    on_service(box, "rollback")
    assert runs(stack, good) and {"StopServiceDeployment", "UpdateService"}.isdisjoint(writes(box))


def test_a_rollout_can_be_stopped_by_a_role_that_may_not_read_the_history(box):
    stack = pipeline_stack(box)
    ship(box, "v2", "--no-wait", behaviour="slow")
    box.faults.deny("ListServiceDeployments")
    on_service(box, "rollback")
    assert runs(stack, stack.first)


def test_it_stops_a_first_release_and_the_next_deploy_starts_the_tasks(box):
    url = box.client("ecr").create_repository(repositoryName="web")["repository"]["repositoryUri"]
    stack = QuickStack(box, containers={"app": {"image": f"{url}:v1", "image_mode": "pipeline"}})
    stack.up()
    ship(box, "v1", "--no-wait", behaviour="slow")
    assert "no release to return to" in on_service(box, "rollback").out
    assert stack.seen.service["desiredCount"] == 0
    assert runs(stack, ship(box, "v2"))


def test_it_replaces_a_failed_deployment_that_nothing_rolled_back(box):
    first = box.push("web:v1")
    seen = unmanaged(box, app=first.reference)
    seen.update(deploymentConfiguration={"deploymentCircuitBreaker": {"enable": True, "rollback": False}})
    seen.deploy({"app": box.push("web:v2", behaviour="crash").reference}, deregister=False)
    box.push("web:v1")
    on_service(box, "rollback")
    assert seen.digests() == [first.digest] * 2
    assert [found["rolloutState"] for found in seen.service["deployments"]] == ["COMPLETED"]


def test_tags_that_another_tool_copied_make_no_note_and_no_rollback(box):
    stack = pipeline_stack(box)
    ship(box, "v2")
    on_service(box, "rollback", "--note", "too slow")
    third = box.push("web:v3")
    stack.seen.deploy({"app": third.reference})
    stack.seen.deploy({"app": box.push("web:v4").reference})
    listed = on_service(box, "status", "--json").json["releases"]
    assert [(found["note"], found["rolled_back_from"]) for found in listed[:3]] == [
        ("", None),
        ("", None),
        ("too slow", "web:2"),
    ]
    stack.seen.deploy({"app": box.push("web:v5").reference}, wait=False)
    assert "was stopped" in on_service(box, "rollback").out
    assert "--to web:4" in on_service(box, "rollback", code=3).err


def test_a_sidecar_that_code_locks_but_runs_by_a_moved_tag_stands_in_nobodys_way(box):
    proxy = box.push("proxy:stable")
    stack = pipeline_stack(box, sidecars={"proxy": {"image": proxy.reference, "image_mode": "locked"}})
    for step in (lambda: ship(box, "v2"), lambda: on_service(box, "rollback")):
        tagged = box.push("proxy:stable")
        stack.seen.deploy({"proxy": tagged.reference})
        box.push("proxy:stable")
        step()
        assert stack.seen.digests("proxy") == [tagged.digest] * 2
    assert runs(stack, stack.first)


def test_a_number_is_never_taken_for_the_wrong_one_of_a_tag_and_a_revision(box):
    stack = pipeline_stack(box)
    first, second, third = (ship(box, tag) for tag in "123")
    ship(box, "4", behaviour="crash", code=4)
    assert "it does not run 4" in on_service(box, "rollback", "--from", "4").out
    # The repository has the family's name.
    assert "could be a revision or an image" in on_service(box, "rollback", "--from", "web:4", code=2).err
    refusal = on_service(box, "rollback", "--to", "2", code=2).err
    assert "--to web:2" in refusal and f"--to {second.reference}" in refusal
    assert runs(stack, third)
    on_service(box, "rollback", "--to", second.reference)
    assert runs(stack, second)
    on_service(box, "rollback", "--to", "web:2")
    assert runs(stack, first)


@pytest.mark.parametrize("wait", [(), ("--no-wait",)])
def test_from_passes_over_every_release_of_that_name(box, wait):
    stack = pipeline_stack(box, app={"pipeline_env": ["GIT_*"]})
    good = ship(box, "v2")
    ship(box, "v3")
    on_service(box, "deploy", "--env", "app:GIT_A=1", *wait)
    for _ in range(2):
        on_service(box, "rollback", "--from", "v3")
        assert runs(stack, good)


def test_from_is_refused_if_every_release_has_that_name(box):
    pipeline_stack(box)
    ship(box, "v1")
    assert "Each earlier one is also called v1" in on_service(box, "rollback", "--from", "v1", code=3).err


def test_a_restart_is_no_change_of_configuration_and_hides_none(box):
    stack = pipeline_stack(box)
    ship(box, "v2")
    on_service(box, "restart")
    assert "of configuration" not in on_service(box, "rollback", "--dry-run").out
    stack.args["memory"] = 1024
    stack.up()
    on_service(box, "restart")
    assert "of configuration" in on_service(box, "rollback", "--dry-run").out
