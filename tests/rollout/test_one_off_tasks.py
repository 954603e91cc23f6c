"""A command runs exactly once, whatever RunTask's token and a container's restart policy do."""

import pytest

from tests.resources.test_scheduled_release import fire
from tests.support.cli import on_service, ship
from tests.support.quick_stack import LOG_GROUP, QuickStack, pipeline_stack
from tests.support.state_machine import ExecutionFailed

MIGRATION = {"command": ["migrate"], "when": "release", "timeout": 200}
RESTARTS = {"container_args": {"restartPolicy": {"enabled": True, "restartAttemptPeriod": 60}}}


def runs(box):
    """How often a command has begun in the tasks that belong to no service, by their logs."""
    ecs, logs = box.client("ecs"), box.client("logs")
    listed = (ecs.list_tasks(cluster="sandbox", desiredStatus=status) for status in ("RUNNING", "STOPPED"))
    tasks = ecs.describe_tasks(cluster="sandbox", tasks=[arn for one in listed for arn in one["taskArns"]])
    ids = tuple(task["taskArn"][-32:] for task in tasks["tasks"] if not task["group"].startswith("service:"))
    events = logs.filter_log_events(logGroupName=LOG_GROUP)["events"]
    return sum(event["logStreamName"].endswith(ids) for event in events)


def test_a_service_that_is_destroyed_and_made_again_is_migrated_again(box):
    app = {"image": box.push("web:v1").reference}
    for made in (1, 2):
        stack = QuickStack(box, containers={"app": app}, before_rollout=MIGRATION)
        stack.up()
        assert runs(box) == made
        stack.seen.delete()


@pytest.mark.parametrize("when", ["release", "update"])
def test_a_migration_is_tried_again_when_there_was_no_capacity(box, when):
    app = {"image": box.push("web:v1").reference}
    box.faults.unplaceable()
    QuickStack(box, containers={"app": app}, before_rollout=MIGRATION | {"when": when}).up()
    assert runs(box) == 1


@pytest.mark.parametrize("spent", [True, False])
def test_a_release_can_be_deployed_again_once_there_is_capacity_for_its_migration(box, spent):
    box.unknowns.unplaced_runs_spend_token = spent
    stack = pipeline_stack(box, before_rollout=MIGRATION)
    box.faults.no_capacity()
    image = ship(box, "v2", code=None)
    assert stack.seen.digests() == [stack.first.digest] * 2
    box.faults.clear()
    on_service(box, "deploy", "--image", f"app={image.reference}")
    assert stack.seen.digests() == [image.digest] * 2


def as_a_migration(box, stack):
    stack.args["before_rollout"] = MIGRATION | {"when": "update"}
    stack.args["memory"] = 1024
    stack.up()


def with_run(box, stack):
    on_service(box, "run", "--timeout", 200, "--", "report")


def on_a_schedule(box, stack):
    with pytest.raises(ExecutionFailed, match="Timeout"):
        fire(box, timeout=200, waits=True)
    box.clock.advance(200)


@pytest.mark.parametrize("start", [as_a_migration, with_run, on_a_schedule])
def test_a_restart_policy_does_not_repeat_a_command(box, start):
    app = {"image": box.push("web:v1", run_seconds=70).reference, **RESTARTS}
    stack = QuickStack(box, containers={"app": app})
    stack.up()
    start(box, stack)
    assert runs(box) == 1


@pytest.mark.parametrize("spent", [True, False])
def test_a_migration_that_was_placed_late_is_still_found_by_the_next_run(box, spent):
    box.unknowns.unplaced_runs_spend_token = spent
    pipeline_stack(box, before_rollout=MIGRATION)
    before = runs(box)
    box.faults.unplaceable(3)
    box.faults.deny("UpdateService", times=1)
    image = ship(box, "v2", code=None)
    on_service(box, "deploy", "--image", f"app={image.reference}")
    assert runs(box) == before + 1


@pytest.mark.parametrize("when", ["release", "update"])
def test_a_migration_outlasts_a_denied_pull(box, when):
    app = {"image": box.push("web:v1").reference}
    box.faults.deny_pulls("web", times=1)
    QuickStack(box, containers={"app": app}, before_rollout=MIGRATION | {"when": when}).up()
    assert runs(box) == 1


def test_a_migration_that_never_begins_is_not_blamed(box):
    pipeline_stack(box, before_rollout=MIGRATION)
    box.faults.deny_pulls("web")
    began, image = box.clock.monotonic(), box.push("web:v2")
    text = on_service(box, "deploy", "--image", f"app={image.reference}", code=5).text
    assert "never began, because an image could not be pulled" in text and "Fix the command" not in text
    assert 120 < box.clock.monotonic() - began < 300


def test_run_is_tried_again_only_while_that_may_help(box):
    pipeline_stack(box)
    box.faults.unplaceable()
    box.faults.deny_pulls("web", times=1)
    assert "start_failure" not in on_service(box, "run", "--json", "--", "report").json
    assert runs(box) == 1
    box.calls.clear()
    box.faults.fail_starts("CannotPullContainerError: not found")
    on_service(box, "run", "--", "report", code=5)
    assert len(box.calls.of("RunTask")) == 1


@pytest.mark.parametrize(
    ("source", "team"), [("SERVICE", "shop"), ("TASK_DEFINITION", "web"), ("NONE", None)]
)
def test_a_task_has_the_tags_that_the_services_own_tasks_get(box, source, team):
    seen = pipeline_stack(box).seen
    for arn, value in ((seen.service["serviceArn"], "shop"), (seen.service["taskDefinition"], "web")):
        seen.ecs.tag_resource(resourceArn=arn, tags=[{"key": "team", "value": value}])
    seen.update(propagateTags=source, enableECSManagedTags=True)
    on_service(box, "run", "--image", f"app={box.push('web:v2').reference}", "--", "report")
    sent = box.calls.of("RunTask")[-1].params
    tags = {tag["key"]: tag["value"] for tag in sent["tags"]}
    assert tags == {"steady-ecs:service": "sandbox/web"} | ({"team": team} if team else {})
    assert sent["enableECSManagedTags"]
