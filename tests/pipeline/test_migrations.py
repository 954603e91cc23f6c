"""A release's migration runs once for each image, before any member is deployed."""

import pytest

from tests.support.cli import on_service, ship, writes
from tests.support.quick_stack import pipeline_stack
from tests.support.shop import MIGRATION, Shop, killed_after, migrations


def families_migrated(box):
    started = [call for call in box.calls.of("RunTask") if not call.error]
    return sorted(call.params["taskDefinition"].rpartition("/")[2].partition(":")[0] for call in started)


def test_the_same_command_runs_for_each_repositorys_image(box):
    shop = Shop(box, before_rollout=MIGRATION)
    shop.add("cron", before_rollout=MIGRATION)
    shop.add("reports", image=box.push("reports:v1"), before_rollout=MIGRATION)
    box.push("reports:v2")
    box.calls.clear()
    shop.release("v2")
    assert families_migrated(box) == ["cron", "reports"]


@pytest.mark.parametrize("first_as_application", [True, False])
def test_a_retry_that_names_the_services_another_way_follows_the_same_migration(box, first_as_application):
    shop = Shop(box, before_rollout=MIGRATION)
    image, before = box.push("shop:v2", run_seconds=300), migrations(box)
    ways = [lambda: shop.run("deploy", "--tag", "v2"), lambda: on_service(box, "deploy", "--tag", "v2")]
    with killed_after(box, "RunTask"):
        ways[not first_as_application]()
    ways[first_as_application]()
    assert migrations(box) == before + 1 and shop.web.seen.digests() == [image.digest] * 2


def test_an_older_build_that_waited_for_a_newer_ones_migration_runs_none(box):
    stack = pipeline_stack(box)
    box.push("web:v9")
    box.push("web:v10", run_seconds=300)
    with killed_after(box, "RunTask"):
        on_service(box, "deploy", "--tag", "v10", "--before", "migrate", "--sequence", 10)
    on_service(box, "deploy", "--tag", "v9", "--before", "migrate", "--sequence", 9, code=6)
    assert migrations(box) == 1 and stack.seen.digests() == [stack.first.digest] * 2


def test_a_rollback_during_the_migration_stops_the_deploy(box):
    stack = pipeline_stack(box)
    ship(box, "v2")
    box.push("web:v3")
    box.faults.after("RunTask", lambda: on_service(box, "rollback", "--to", "v1"))
    ran = on_service(box, "deploy", "--tag", "v3", "--before", "migrate", code=6)
    assert "it was rolled back meanwhile" in ran.out and "The migration has run" in ran.out
    assert stack.seen.digests() == [stack.first.digest] * 2


@pytest.mark.parametrize("replacement", ["start_first", "stop_first"])
def test_a_rename_runs_no_release_migration(box, replacement):
    stack = pipeline_stack(box, before_rollout=MIGRATION)
    ship(box, "v2")
    box.clock.advance(7200)
    box.calls.clear()
    stack.args |= {"service_name": "site", "replacement": replacement}
    stack.up()
    assert box.calls.of("RunTask") == [] and len(stack.seen.digests()) == 2


@pytest.mark.parametrize("dry_run", [(), ("--dry-run",)])
def test_a_command_that_is_too_long_for_ecs_is_refused_before_any_write(box, dry_run):
    pipeline_stack(box)
    box.push("web:v2")
    box.calls.clear()
    on_service(box, "deploy", "--tag", "v2", "--before", "migrate " + "-v " * 3000, *dry_run, code=2)
    assert writes(box) == []


def test_rollback_says_how_to_stop_a_deploy_that_is_still_migrating(box):
    pipeline_stack(box)
    box.push("web:v2", run_seconds=300)
    with killed_after(box, "RunTask"):
        on_service(box, "deploy", "--tag", "v2", "--before", "migrate")
    assert (
        "a deploy of web:2 is still migrating (`steady-ecs hold`" in on_service(box, "rollback", code=3).err
    )


def test_of_two_builds_that_start_their_migrations_at_once_the_later_one_waits(box):
    stack = pipeline_stack(box)
    last, ecs = box.push("web:v2", run_seconds=300), box.client("ecs")
    box.faults.before("RunTask", lambda call: ecs.run_task(**call.params | {"clientToken": "another-build"}))
    on_service(box, "deploy", "--tag", "v2", "--before", "migrate")
    arns = ecs.list_tasks(cluster="sandbox", startedBy="steady-ecs", desiredStatus="STOPPED")["taskArns"]
    ran = [task for task in ecs.describe_tasks(cluster="sandbox", tasks=arns)["tasks"] if "startedAt" in task]
    theirs, ours = sorted(ran, key=lambda task: task["startedAt"])
    assert theirs["executionStoppedAt"] <= ours["startedAt"] and stack.seen.digests() == [last.digest] * 2
