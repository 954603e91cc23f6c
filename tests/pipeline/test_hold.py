import pytest

from tests.support.cli import on_service, ship, writes
from tests.support.quick_stack import pipeline_stack
from tests.support.shop import FAILS, Shop

REASON = "Incident #42, don't deploy"


def test_a_hold_stops_deploy_and_up_until_it_is_released(box):
    stack = pipeline_stack(box)
    on_service(box, "hold", "--reason", REASON)
    image, stack.args["memory"] = box.push("web:v2"), 1024
    before = stack.seen.history
    for more in ((), ("--dry-run",)):
        assert REASON in on_service(box, "deploy", "--image", f"app={image.reference}", *more, code=3).err
    assert REASON in stack.up(fails=True).error
    assert on_service(box, "status", "--json").json["hold"] == REASON
    assert stack.seen.since(before) == (0, 0)
    assert REASON in on_service(box, "release").out
    on_service(box, "deploy", "--image", f"app={image.reference}")
    stack.up()
    assert (stack.seen.digests(), stack.seen.revision["memory"]) == ([image.digest] * 2, "1024")


def test_rollback_and_run_work_during_a_hold_and_leave_it(box):
    stack = pipeline_stack(box)
    ship(box, "v2")
    on_service(box, "hold")
    on_service(box, "run", "--", "true")
    on_service(box, "rollback")
    assert stack.seen.digests() == [stack.first.digest] * 2
    ship(box, "v3", code=3)


def test_an_earlier_reason_is_kept_or_shown(box):
    pipeline_stack(box)
    assert "was not on hold" in on_service(box, "release").out
    on_service(box, "hold", "--reason", REASON)
    assert on_service(box, "hold", "--json").json["hold"] == REASON
    assert REASON in on_service(box, "hold", "--reason", "another").out
    box.calls.clear()
    assert "too long" in on_service(box, "hold", "--reason", "x" * 257, code=2).err
    assert writes(box) == []


def test_a_hold_says_that_it_does_not_stop_a_rollout(box):
    pipeline_stack(box)
    ship(box, "v2", "--no-wait")
    assert "a hold does not stop it" in on_service(box, "hold").out


def test_a_service_with_a_short_arn_is_told_how_to_get_a_long_one(box):
    box.faults.short_service_arns()
    ecs = box.client("ecs")
    container = {"name": "app", "image": box.push("web:v1").reference, "memory": 128}
    ecs.register_task_definition(family="web", containerDefinitions=[container])
    ecs.create_service(
        cluster="sandbox", serviceName="web", taskDefinition="web", launchType="EC2", desiredCount=0
    )
    box.calls.clear()
    assert "serviceLongArnFormat" in on_service(box, "hold", code=3).err
    assert writes(box) == []


@pytest.mark.parametrize("proof", [("--verify", FAILS), ("--stable-for", 60)])
def test_a_repeated_job_with_a_proof_cannot_take_a_held_release_back(box, proof):
    shop = Shop(box)
    image = shop.release("v2")
    on_service(box, "hold", "--reason", "incident", service="worker")
    assert "is on hold: incident" in shop.run("deploy", "--tag", "v2", *proof, code=3).err
    assert shop.runs(image)
    shop.run("deploy", "--tag", "v2")
