import pytest

from tests.support.cli import on_service, ship, steady_ecs, unmanaged, writes
from tests.support.quick_stack import QuickStack, pipeline_stack


def tasks(seen):
    return {task["taskArn"] for task in seen.tasks}


def test_all_tasks_are_replaced_on_the_same_revision_and_the_next_preview_is_empty(box):
    stack = pipeline_stack(box)
    image = ship(box, "v2")
    box.push("web:v2")
    old, history = tasks(stack.seen), stack.seen.history
    result = on_service(box, "restart", "--json").json
    assert (result["verdict"], result["tasks"]) == ("succeeded", 2)
    assert not old & tasks(stack.seen) and stack.seen.digests() == [image.digest] * 2
    assert stack.seen.since(history) == (0, 1)
    assert stack.preview().changed == []
    assert "deployed again" in on_service(box, "status").out
    on_service(box, "rollback")
    assert stack.seen.digests() == [stack.first.digest] * 2


@pytest.mark.parametrize("moved", [False, True])
@pytest.mark.parametrize("managed", [False, True])
def test_a_tag_is_pinned_only_if_it_has_moved(box, managed, moved):
    stack = pipeline_stack(box) if managed else None
    image = box.push("web:latest")
    seen = stack.seen if stack else unmanaged(box, app=image.reference)
    if stack:
        seen.deploy({"app": image.reference})
    if moved:
        box.push("web:latest")
    old, history = tasks(seen), seen.history
    assert ("is pinned" in on_service(box, "restart").out) == moved
    assert not old & tasks(seen) and seen.digests() == [image.digest] * 2
    assert seen.since(history) == (int(moved), 1)
    assert stack is None or stack.preview().changed == []


def test_a_floating_image_stays_floating_and_says_so(box):
    stack = QuickStack(
        box, containers={"app": {"image": box.push("web:v1").reference, "image_mode": "floating"}}
    )
    stack.up()
    assert "floats" in on_service(box, "restart").out
    assert stack.preview().changed == []


def test_new_tasks_that_cannot_start_are_diagnosed_and_the_old_ones_go_on(box):
    stack = pipeline_stack(box)
    old = tasks(stack.seen)
    box.faults.fail_starts("ResourceInitializationError: unable to pull secrets or registry auth")
    assert on_service(box, "restart", "--json", code=4).json["diagnosis"]["cause"] == "secret"
    assert tasks(stack.seen) == old


def test_it_waits_for_a_rollout_and_restarts_its_release(box):
    stack = pipeline_stack(box)
    image = ship(box, "v2", "--no-wait")
    on_service(box, "restart")
    assert stack.seen.digests() == [image.digest] * 2


def test_a_hold_a_dry_run_and_a_service_without_tasks_write_nothing(box):
    stack = pipeline_stack(box)
    box.calls.clear()
    assert "tasks: 2 would be replaced" in on_service(box, "restart", "--dry-run").out
    assert writes(box) == []
    on_service(box, "hold", "--reason", "incident")
    box.calls.clear()
    assert "incident" in on_service(box, "restart", code=3).err
    assert writes(box) == []
    on_service(box, "release")
    stack.seen.update(desiredCount=0)
    box.settle()
    history = stack.seen.history
    assert "no tasks to restart" in on_service(box, "restart").out
    assert stack.seen.since(history) == (0, 0)


def test_an_application_is_checked_as_a_whole_and_then_restarted(box):
    stacks = [pipeline_stack(box, name, application="shop") for name in ("web", "worker")]
    command = ("restart", "--cluster", "sandbox", "--application", "shop", "--json")
    old = tasks(stacks[0].seen) | tasks(stacks[1].seen)
    on_service(box, "hold", service="worker")
    box.calls.clear()
    steady_ecs(box, *command, code=3)
    assert writes(box) == []
    on_service(box, "release", service="worker")
    assert [one["verdict"] for one in steady_ecs(box, *command).json["services"]] == ["succeeded"] * 2
    assert not old & (tasks(stacks[0].seen) | tasks(stacks[1].seen))
