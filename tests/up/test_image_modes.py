"""What each image mode does when tags move, vanish or cannot be read."""

import pytest

from steady_ecs.report.outcome import Verdict
from tests.support.quick_stack import QuickStack, pipeline_stack


def test_a_lock_survives_a_moved_tag_and_a_reverted_bad_edit(box):
    stack = pipeline_stack(box, app={"image_mode": "locked"})
    box.push("web:v1")
    stack.container()["image"] = box.push("web:v2", behaviour="crash").reference
    stack.up(fails=True)
    stack.container()["image"] = stack.first.reference
    before = stack.seen.history
    stack.up()
    assert stack.seen.digests() == [stack.first.digest] * 2
    assert stack.seen.since(before) == (0, 0)


def test_a_followed_tag_that_names_the_same_digest_under_a_new_name_deploys_nothing(box):
    stack = pipeline_stack(box, app={"image_mode": "follow"})
    before = stack.seen.history
    stack.container()["image"] = stack.first.pinned
    stack.up()
    assert stack.seen.since(before) == (0, 0)


def test_a_code_owned_image_deployed_by_another_tool_is_put_back(box):
    stack = pipeline_stack(box, app={"image_mode": "locked"})
    stack.seen.deploy({"app": box.push("web:v2").pinned})
    assert "-> web:v1" in stack.preview().output
    stack.up()
    assert stack.seen.digests() == [stack.first.digest] * 2


def test_a_floating_image_with_a_digest_is_refused(box):
    stack = QuickStack(
        box, containers={"app": {"image": box.push("web:v1").pinned, "image_mode": "floating"}}
    )
    assert "cannot float" in stack.preview(fails=True).error


@pytest.mark.parametrize("mode", ["follow", "locked", "pipeline", "floating"])
def test_a_missing_tag_is_named_with_its_neighbours(box, mode):
    image = box.push("web:v1.2.3").reference.replace("1.2.3", "1.2.4")
    error = (
        QuickStack(box, containers={"app": {"image": image, "image_mode": mode}}).preview(fails=True).error
    )
    assert image in error
    assert "Nearest tags: 'v1.2.3'" in error


def test_an_index_is_pinned_and_a_missing_architecture_is_refused(box):
    both = box.push("web:v1", platforms=["linux/amd64", "linux/arm64"])
    stack = QuickStack(box, containers={"app": {"image": both.reference}})
    stack.up()
    assert stack.seen.container()["image"] == both.pinned
    stack.container()["image"] = box.push("web:arm", platforms=["linux/arm64"]).reference
    assert "built for linux/arm64, and the task runs on linux/amd64" in stack.preview(fails=True).error


@pytest.mark.parametrize("mode", ["locked", "pipeline", "floating"])
def test_an_unchanged_service_needs_no_registry(box, mode):
    image = box.registry.push("team/web:v1")
    stack = QuickStack(box, containers={"app": {"image": image.reference, "image_mode": mode}})
    stack.up()
    box.registry.down = True
    assert stack.up().changed == []


def test_a_followed_tag_that_cannot_be_read_is_an_error(box):
    image = box.registry.push("team/web:v1")
    stack = QuickStack(box, containers={"app": {"image": image.reference}})
    stack.up()
    box.registry.down = True
    assert "Could not look up image" in stack.preview(fails=True).error


def test_a_carried_over_tag_that_has_moved_stops_a_code_change(box):
    stack = pipeline_stack(box)
    running = box.push("web:latest")
    stack.seen.deploy({"app": running.reference})
    moved = box.push("web:latest")
    assert stack.up().changed == []

    stack.args["memory"] = 1024
    before = stack.seen.history
    error = stack.up(fails=True).error
    assert f"has moved to {moved.digest}" in error
    assert f"--image app={running.reference}\n" in error
    assert f"--image app={running.pinned}" in error
    assert stack.seen.since(before) == (0, 0)

    stack.seen.deploy({"app": running.pinned})
    assert stack.up().outcome.verdict is Verdict.SUCCEEDED
    assert stack.seen.digests() == [running.digest] * 2


def test_a_moved_tag_is_noticed_while_no_task_runs(box):
    stack = pipeline_stack(box)
    stack.args["desired_count"] = 0
    stack.up()
    box.push("web:v1")
    stack.args |= {"memory": 1024, "desired_count": 2}
    assert "has moved" in stack.up(fails=True).error


def test_a_moved_tag_does_not_stop_a_change_of_count(box):
    stack = pipeline_stack(box)
    box.push("web:v1")
    stack.args["desired_count"] = 3
    stack.up()
    assert stack.seen.digests() == [stack.first.digest] * 3


def test_an_unchanged_preview_reads_the_service_once_and_no_task(box):
    stack = pipeline_stack(box, sidecars={"otel": {"image": box.push("otel:stable").reference}})
    box.calls.clear()
    assert stack.preview().changed == []
    others = [call.operation for call in box.calls if call.operation != "DescribeTaskDefinition"]
    assert others == ["DescribeServices", "BatchGetImage"]


def test_ecr_is_asked_again_after_the_sdks_own_attempts_were_throttled(box):
    stack = pipeline_stack(box, app={"image_mode": "follow"})
    moved = box.push("web:v1")
    box.faults.throttle("BatchGetImage", times=6)
    box.faults.throttle("PutImage", times=6)
    assert "unprotected" not in stack.up().output
    assert stack.seen.digests() == [moved.digest] * 2
