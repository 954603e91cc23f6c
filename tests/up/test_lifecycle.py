"""Replacement, kills and destroy, through the engine."""

import time

import pytest

from tests.support.shared_stack import SharedStack, kill_at, urn

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def released(shared, *names):
    """Services that have had a release, and whose count something else has set to 4."""
    for name in names:
        shared.add(name, desired_count=None, replacement="stop_first")
    shared.up()
    images = {name: shared.box.push(f"{name}:v2") for name in names}
    for name, image in images.items():
        shared.seen(name).deploy({"app": image.reference})
        shared.seen(name).update(desiredCount=4)
    return images


def test_a_replaced_moved_or_deleted_service_returns_on_its_last_good_image_and_count(live_box, tmp_path):
    live_box.client("ecs").create_cluster(clusterName="other")
    shared = SharedStack(live_box, tmp_path)
    images = released(shared, "replaced", "moved", "renamed", "deleted")
    shared.up()
    images["deleted"] = live_box.push("deleted:v3")
    shared.seen("deleted").deploy({"app": images["deleted"].reference})
    shared.seen("deleted").delete()
    shared.services["moved"]["cluster"] = "other"
    shared.services["renamed"]["service_name"] = "new-name"
    created = shared.seen("replaced").service["createdAt"]

    shared.up(refresh=True, replace=urn("replaced"))
    assert shared.seen("replaced").service["createdAt"] > created
    assert {name: shared.seen(name).digests() for name in images} == {
        name: [images[name].digest] * 4 for name in images
    }
    assert shared.preview().steps == []


def test_a_kill_between_a_replacement_and_its_rollout_loses_nothing(live_box, tmp_path):
    shared = SharedStack(live_box, tmp_path)
    image = released(shared, "web")["web"]
    kill_at(shared, "RegisterTaskDefinition", lambda call: call.params["family"] == "web", replace=urn("web"))
    assert shared.seen("web").revision["family"] == "web-template"
    shared.up()
    assert shared.seen("web").digests() == [image.digest] * 4


def test_a_killed_rollout_is_followed_by_the_next_up_not_started_again(live_box, tmp_path):
    shared = SharedStack(live_box, tmp_path)
    image = released(shared, "web")["web"]
    live_box.settle()
    live_box.clock.speed = 0
    before = shared.histories()
    shared.services["web"]["memory"] = 1024
    kill_at(shared, "ListTasks", lambda call: call.params.get("desiredStatus") == "STOPPED")
    live_box.faults.after(
        "ListTasks", live_box.settle, when=lambda call: call.params.get("desiredStatus") == "STOPPED"
    )
    assert "web:3 is already being deployed; following it" in shared.up().output
    assert shared.since(before) == {"web": (1, 1)}
    assert shared.seen("web").digests() == [image.digest] * 4


@pytest.mark.parametrize("behaviour", ["healthy", "crash"])
def test_destroy_completes_and_deletes_no_image(live_box, tmp_path, behaviour):
    shared = SharedStack(live_box, tmp_path)
    image = shared.add("web", behaviour=behaviour)
    shared.up(expect_failure=behaviour == "crash")
    shared.stack.destroy()
    assert not shared.stack.export()["deployment"].get("resources")
    assert shared.seen("web").service["status"] == "INACTIVE"
    assert live_box.client("iam").list_roles()["Roles"] == []
    (kept,) = live_box.client("ecr").describe_images(repositoryName="web")["imageDetails"]
    assert kept["imageDigest"] == image.digest


def test_more_rollouts_wait_at_once_than_the_provider_host_has_threads(live_box, tmp_path):
    shared = SharedStack(live_box, tmp_path)
    for number in range(7):
        shared.add(f"web{number}")
    speed, live_box.clock.speed = live_box.clock.speed, 0  # No rollout can finish until all have begun.
    run = shared.written().start("up", parallel=50)
    while len(live_box.calls.of("UpdateService")) < 7:
        assert run.process.poll() is None, run.output
        time.sleep(0.2)
    live_box.clock.speed = speed
    assert "thread pool" not in run.wait().output
    assert all(len(shared.seen(name).tasks) == 2 for name in shared.services)


def test_a_saved_plan_is_applied_and_keeps_a_release_that_came_after_it(live_box, tmp_path):
    shared = SharedStack(live_box, tmp_path)
    released(shared, "web")
    shared.services["web"]["memory"] = 1024
    plan, experimental = tmp_path / "plan.json", {"PULUMI_EXPERIMENTAL": "true"}
    shared.preview(save_plan=plan, env=experimental)
    image = live_box.push("web:v3")
    shared.seen("web").deploy({"app": image.reference})
    shared.up(plan=plan, env=experimental)
    assert shared.seen("web").revision["memory"] == "1024"
    assert shared.seen("web").digests() == [image.digest] * 4
