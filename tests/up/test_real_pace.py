"""What a first `up` meets on AWS, and a sandbox that answers at once would hide."""

import time

import pytest

from tests.support.shared_stack import CHECKED, SharedStack

pytestmark = pytest.mark.engine


def test_a_first_start_takes_over_from_an_empty_deployment_that_is_still_in_progress(live_box, tmp_path):
    shared, speed, met = SharedStack(live_box, tmp_path, CHECKED), live_box.clock.speed, []
    image, seen = shared.add("web"), shared.seen("web")

    def look_and_hurry():
        met.extend(seen.service["deployments"])
        live_box.clock.speed = speed

    live_box.clock.speed = 1
    live_box.faults.before("UpdateService", look_and_hurry)
    shared.up()
    (empty,) = met
    assert (empty["rolloutState"], empty["desiredCount"]) == ("IN_PROGRESS", 0)
    assert empty["taskDefinition"].endswith("/web-template:1")
    assert seen.digests() == [image.digest] * 2
    assert seen.ecs.list_tasks(cluster="sandbox", desiredStatus="STOPPED")["taskArns"] == []


@pytest.mark.slow
def test_the_writes_to_an_autoscaler_take_turns(live_box, tmp_path):
    shared = SharedStack(live_box, tmp_path, CHECKED)
    schedules = {"day": {"schedule": "cron(0 8 * * ? *)", "min": 2}}
    shared.add("web", desired_count=None, scaling={"max": 4, "cpu": 60, "memory": 70, "schedules": schedules})

    def conflicts():
        return [call.operation for call in live_box.calls if call.error == "ConcurrentUpdateException"]

    def keep_pending():
        """Until another write has come, or for long enough to show that none will."""
        give_up_at = time.monotonic() + 10
        while not conflicts() and time.monotonic() < give_up_at:
            time.sleep(0.05)

    live_box.faults.after(
        "application-autoscaling:*", keep_pending, when=lambda call: call.operation.startswith("Put")
    )
    run = shared.written().start("up")
    run.process.wait()
    assert conflicts() == []
    run.wait()
    assert len(live_box.calls.of("PutScalingPolicy", "PutScheduledAction")) == 3
