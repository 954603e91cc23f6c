"""Other deployers, kills and replacement never lose a release."""

import pytest

from steady_ecs.report.outcome import Verdict
from tests.support.quick_stack import Killed, QuickStack, pipeline_stack


@pytest.fixture(autouse=True)
def _slow_polls(box, monkeypatch):
    monkeypatch.setattr("steady_ecs.rollout.watch.POLL_SECONDS", 15)


def is_ours(call):
    return call.params.get("family") == "web" or "taskDefinition" in call.params


def kill():
    raise Killed


def runs(stack, image, memory, count=2):
    return stack.seen.digests() == [image.digest] * count and stack.seen.revision["memory"] == str(memory)


@pytest.mark.parametrize("operation", ["RegisterTaskDefinition", "UpdateService"])
@pytest.mark.parametrize("finishes", [False, True])
def test_a_release_that_lands_in_the_middle_of_up_is_kept(box, operation, finishes):
    stack = pipeline_stack(box)
    second = box.push("web:v2")
    box.faults.before(
        operation, lambda: stack.seen.deploy({"app": second.reference}, wait=finishes), when=is_ours
    )
    stack.args["memory"] = 1024
    stack.up()
    assert runs(stack, second, 1024)
    assert stack.preview().changed == []


def test_a_release_that_a_stale_read_hides_is_kept(box):
    stack = pipeline_stack(box)
    second = box.push("web:v2")
    box.faults.stale_reads(times=6)
    stack.seen.deploy({"app": second.reference}, wait=False)
    stack.args["memory"] = 1024
    stack.up()
    box.faults.clear()
    assert runs(stack, second, 1024)


def test_a_deployment_that_supersedes_ours_is_reported_and_left_alone(box):
    stack = pipeline_stack(box)
    second = box.push("web:v2")
    read_earlier = {"memory": "512"}

    def deploy():
        box.clock.advance(10)
        stack.seen.deploy(
            {"app": second.reference}, edit=lambda found: found.update(read_earlier), wait=False
        )

    box.faults.after("UpdateService", deploy)
    stack.args["memory"] = 1024
    result = stack.up(fails=True)
    assert result.outcome.verdict is Verdict.SUPERSEDED
    assert f"deployment {stack.seen.deployment} of web:3, registered by arn:aws:" in result.error
    box.settle()
    assert runs(stack, second, 512)
    stack.up()
    assert runs(stack, second, 1024)


@pytest.mark.parametrize("behaviour", ["healthy", "crash"])
def test_up_waits_for_a_release_under_way_and_builds_on_its_outcome(box, behaviour):
    stack = pipeline_stack(box)
    second = box.push("web:v2", behaviour=behaviour)
    stack.seen.deploy({"app": second.reference}, wait=False)
    assert stack.preview().changed == []
    stack.args["memory"] = 1024
    assert "waiting for deployment" in stack.up().output
    assert runs(stack, second if behaviour == "healthy" else stack.first, 1024)
    assert not box.calls.of("StopServiceDeployment")


def test_up_does_not_wait_for_a_failing_release_that_nothing_would_end(box):
    stack = pipeline_stack(box, service={"deploymentConfiguration": {}})
    stack.seen.deploy({"app": box.push("web:v2", behaviour="crash").reference}, wait=False)
    stack.args["memory"] = 1024
    stack.up()
    assert runs(stack, stack.first, 1024)


def test_waiting_for_another_deployment_has_a_deadline(box):
    stack = pipeline_stack(box, timeout=300)
    box.faults.no_capacity()
    theirs = stack.seen.deploy({"app": box.push("web:v2").reference}, wait=False)
    stack.args["memory"] = 1024
    assert stack.up(fails=True).outcome.verdict is Verdict.TIMED_OUT
    assert stack.seen.service["taskDefinition"] == theirs


def kill_at(box, stack, step, **options):
    """Run `up` and kill it after its nth call. Returns False if it made fewer."""
    calls = iter(range(10_000))
    rule = box.faults.after("*", kill, when=lambda _: next(calls) == step)
    try:
        stack.up(fails=None, **options)
    except Killed:
        return True
    finally:
        rule.remove()
    return False


def steps(last=24):
    """Every call up to the first polls, then a sample of the rest."""
    return [*range(last), *range(last, 400, 9)]


def test_a_kill_at_any_step_of_a_change_leads_to_one_deployment(box):
    for step in steps():
        box.reset()
        stack = pipeline_stack(box)
        second = box.push("web:v2")
        stack.seen.deploy({"app": second.reference})
        before = stack.seen.history
        stack.args["memory"] = 1024
        if not kill_at(box, stack, step):
            break
        stack.up()
        assert runs(stack, second, 1024), step
        assert stack.seen.since(before)[1] == 1, step
        assert stack.preview().changed == [], step
    assert step > 24


@pytest.mark.parametrize("behaviour", ["healthy", "crash"])
def test_a_kill_at_any_step_of_the_first_up_converges(box, behaviour):
    for step in steps():
        box.reset()
        first = box.push("web:v1", behaviour=behaviour)
        stack = QuickStack(box, containers={"app": {"image": first.reference, "image_mode": "pipeline"}})
        if not kill_at(box, stack, step):
            break
        if "service" not in stack.state and stack.seen.ecs.list_services(cluster="sandbox")["serviceArns"]:
            continue  # Created but not saved: Pulumi itself asks the user to import it.
        if behaviour == "crash":
            box.clock.advance(step * 20)
            first = box.push("web:v2")
            stack.container()["image"] = first.reference
        stack.up()
        assert runs(stack, first, 512), step
    assert step > 24


def test_a_kill_at_any_step_of_a_replacement_loses_neither_image_nor_count(box):
    for step in steps(30):
        box.reset()
        stack = pipeline_stack(box, replacement="stop_first")
        second = box.push("web:v2")
        stack.seen.deploy({"app": second.reference})
        stack.seen.autoscale(5)
        if not kill_at(box, stack, step, replace=True):
            break
        if "service" not in stack.state and stack.seen.service["status"] == "ACTIVE":
            continue
        service = stack.seen.service
        if (service["status"], service["runningCount"]) == ("ACTIVE", 5):
            # It is back. Without a new autoscaler, the code would own the count again.
            stack.seen.autoscale(5)
        stack.up(refresh=True)
        assert runs(stack, second, 512, count=5), step
    assert step > 30


@pytest.mark.parametrize("change", [{"cluster": "other"}, {"service_name": "site"}])
def test_a_moved_service_returns_on_its_last_good_release_and_count(box, change):
    box.client("ecs").create_cluster(clusterName="other")
    stack = pipeline_stack(
        box, replacement="stop_first", desired_count=None, app={"pipeline_env": ["GIT_HASH"]}
    )
    second = box.push("web:v2")
    stack.seen.deploy({"app": second.reference}, env={"app": {"GIT_HASH": "abc"}})
    stack.seen.deploy({"app": box.push("web:v3", behaviour="crash").reference})
    stack.seen.update(desiredCount=4)
    stack.args |= change
    stack.up()
    assert runs(stack, second, 512, count=4)
    assert stack.seen.variables()["GIT_HASH"] == "abc"
    assert stack.preview().changed == []


def test_a_replaced_service_returns_on_the_digest_it_ran_if_the_tag_has_moved(box):
    stack = pipeline_stack(box, replacement="stop_first")
    box.push("web:v1")
    assert "is pinned" in stack.up(replace=True).output
    assert runs(stack, stack.first, 512)


def test_a_replacement_that_fails_still_remembers_the_release(box):
    stack = pipeline_stack(box, replacement="stop_first")
    second = box.push("web:v2")
    stack.seen.deploy({"app": second.reference})
    stack.container()["environment"] = {"SANDBOX_BEHAVIOUR": "crash"}
    stack.up(replace=True, fails=True)
    stack.container()["environment"] = {}
    stack.up()
    assert runs(stack, second, 512)


def test_a_service_deleted_by_hand_returns_on_the_release_that_ecs_remembers(box):
    stack = pipeline_stack(box)
    second = box.push("web:v2")
    stack.seen.deploy({"app": second.reference})
    stack.seen.delete()
    assert "pulumi up --refresh" in stack.up(fails=True).error
    stack.up(refresh=True)
    assert runs(stack, second, 512)


def test_a_service_that_ecs_has_forgotten_asks_for_an_image(box):
    stack = pipeline_stack(box, replacement="stop_first")
    stack.up()
    second = box.push("web:v2")
    stack.seen.deploy({"app": second.reference})
    stack.seen.ecs.delete_service(cluster="sandbox", service="web", force=True)
    box.settle()
    stack.seen.ecs.delete_cluster(cluster="sandbox")
    box.faults.fail(
        "ListServiceDeployments", "ServiceNotFoundException", when=lambda c: c.params["cluster"] == "sandbox"
    )
    box.client("ecs").create_cluster(clusterName="other")
    del stack.state["service"]
    stack.args["cluster"] = "other"

    error = stack.up(fails=True).error
    assert "ECS no longer says what it last ran" in error
    assert f"it ran {stack.first.reference}@{stack.first.digest}" in error
    assert stack.seen.ecs.list_services(cluster="other")["serviceArns"] == []
    stack.container()["image"] = second.reference
    stack.up()
    assert runs(stack, second, 512)
    assert stack.preview().changed == []


@pytest.mark.parametrize("under_way", [False, True])
def test_a_release_that_a_replacement_drops_is_named_and_fails_the_update(box, under_way):
    stack = pipeline_stack(box, replacement="stop_first")
    second = box.push("web:v2")
    if under_way:
        stack.seen.deploy({"app": second.reference}, wait=False)
    else:
        box.faults.before("DeleteService", lambda: stack.seen.deploy({"app": second.reference}))
    error = stack.up(replace=True, fails=True).error
    assert "web:2, registered by arn:aws:" in error
    assert "was released while the service was being replaced" in error
    assert runs(stack, stack.first, 512)
    stack.up()


def test_a_release_that_is_being_rolled_back_is_not_missed_by_a_replacement(box):
    stack = pipeline_stack(box, replacement="stop_first")
    crashing = stack.seen.deploy({"app": box.push("web:v2", behaviour="crash").reference}, wait=False)
    while stack.seen.service["taskDefinition"] == crashing:
        box.clock.advance(1)
    assert stack.seen.service["deployments"][0]["rolloutState"] == "IN_PROGRESS"
    stack.up(replace=True)
    assert runs(stack, stack.first, 512)


def test_a_held_service_is_not_deleted_for_a_new_name(box):
    stack = pipeline_stack(box)
    old, hold = stack.seen, {"key": "steady-ecs:hold", "value": "failover"}
    old.ecs.tag_resource(resourceArn=old.service["serviceArn"], tags=[hold])
    stack.args["service_name"] = "site"
    assert "sandbox/web is on hold" in stack.preview(fails=True).error
    assert "failover" in stack.up(fails=True).error
    assert len(old.tasks) == 2


@pytest.mark.parametrize("obstacle", ["denial", "moved tag"])
def test_an_overwritten_release_is_put_back_if_both_changes_cannot_be_deployed(box, obstacle):
    stack = pipeline_stack(box)
    second = box.push("web:v2")

    def release():
        stack.seen.deploy({"app": second.reference})
        if obstacle == "denial":
            box.faults.deny("RegisterTaskDefinition", times=1)
        else:
            box.push("web:v2")

    box.faults.before("UpdateService", release)
    stack.args["memory"] = 1024
    assert "this update overwrote web:3" in stack.up(fails=True).error
    box.settle()
    assert runs(stack, second, 512)


def test_an_overwritten_release_runs_while_the_migration_is_repeated(box):
    stack = pipeline_stack(box)
    second = box.push("web:v2")
    box.faults.before("UpdateService", lambda: stack.seen.deploy({"app": second.reference}))
    during = []
    box.faults.before("RunTask", lambda: during.append(stack.seen.container()["image"]), times=None)
    stack.args |= {"memory": 1024, "before_rollout": {"command": ["migrate"]}}
    stack.up()
    assert during == [stack.first.reference, second.reference]
    assert runs(stack, second, 1024)
