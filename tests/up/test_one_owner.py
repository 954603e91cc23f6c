"""A service has one owner, and is deleted or taken down only where that owner's code asks for it."""

from contextlib import suppress
from types import SimpleNamespace

import pytest

from steady_ecs.errors import AccessDeniedError
from steady_ecs.providers.last_run import _check_caller
from tests.support.cli import on_service, ship, unmanaged, writes
from tests.support.quick_engine import Update
from tests.support.quick_stack import Killed, QuickStack, context_of, pipeline_stack, up_together
from tests.support.shop import killed_after


def twin_of(stack, **changes):
    twin = QuickStack(stack.box, changes.pop("name", stack.name), **stack.args | changes)
    twin.stack_name = "other"
    return twin


def retag(stack, key, value):
    stack.seen.ecs.tag_resource(
        resourceArn=stack.seen.service["serviceArn"], tags=[{"key": key, "value": value}]
    )


def test_a_second_stack_is_refused_before_any_write_and_told_the_owner(box):
    twin = twin_of(pipeline_stack(box))
    box.calls.clear()
    for result in (twin.preview(fails=True), twin.up(fails=True)):
        assert "belongs to Service 'web' of stack 'quick/dev'" in result.error
    assert writes(box) == []


def test_a_service_that_nobody_manages_is_not_given_a_template(box):
    unmanaged(box, app=box.push("web:v1").reference)
    stack = QuickStack(box, containers={"app": {"image": box.push("web:v9").reference}})
    box.calls.clear()
    assert "steady-ecs adopt" in stack.up(fails=True).error and writes(box) == []


def test_two_services_of_one_program_cannot_declare_the_same_place(box):
    first = QuickStack(box, containers={"app": {"image": box.push("web:v1").reference}})
    error = up_together([first, twin_of(first, name="site")], preview=True, fails=True).error
    assert "sandbox/web is also declared by" in error


def test_the_command_passes_over_a_template_that_another_stack_registered(box):
    stack = pipeline_stack(box)
    ecs = context_of(box).ecs
    template = ecs.newest_revision("web-template")
    stray = template.copy()
    stray["containerDefinitions"][0]["dockerLabels"]["steady-ecs.ownership"] = (
        '{"image":"follow","version":1}'
    )
    ecs.register(stray, {"steady-ecs:service": "sandbox/web"})
    release = ship(box, "v2")
    assert stack.seen.digests() == [release.digest] * 2


def renamed(box, **changes):
    """A stack whose only Service is now called "site", with no alias."""
    old = pipeline_stack(box)
    ship(box, "v2")
    box.client("ecs").create_cluster(clusterName="other")
    box.client("ecr").create_repository(repositoryName="empty")
    image = box.push(changes.pop("image")).reference if "image" in changes else old.first.reference
    image = image.replace("/web:", "/empty:") if changes.pop("is_empty", False) else image
    new = QuickStack(box, "site", containers={"app": {"image": image, "image_mode": "pipeline"}}, **changes)
    new.other_services = "[]"
    return new


@pytest.mark.parametrize(
    "changes",
    [
        {"cluster": "other"},
        {"image": "shop/web:v1"},
        {"image": "store:v1", "cluster": "other", "service_name": "web"},
        {"is_empty": True},
    ],
)
def test_a_rename_is_noticed_though_the_cluster_or_the_repository_changes_too(box, changes):
    new = renamed(box, **changes)
    for result in (new.preview(fails=True), new.up(fails=True)):
        assert "would delete sandbox/web" in result.error and "Alias(name='web')" in result.error
    assert "service" not in new.state


def test_an_unrelated_service_may_take_the_place_of_another_though_some_clusters_cannot_be_read(box):
    new = renamed(box, image="reports:v1")
    box.faults.deny("ListServices", when=lambda call: call.params["cluster"] == "other")
    assert "could not be checked" not in new.up().output and new.seen.tasks


def test_a_service_is_not_deleted_while_its_hold_cannot_be_read(box):
    stack = pipeline_stack(box)
    box.faults.expire_credentials("DescribeServices")
    assert "it may be on hold" in Update(box).run([stack.remove], fails=True).error
    box.faults.clear()
    assert len(stack.seen.tasks) == 2


def test_a_stack_whose_service_was_taken_over_neither_updates_nor_deletes_it(box):
    stack = pipeline_stack(box)
    retag(stack, "steady-ecs:owner", "quick/other/web")
    assert "pulumi state delete" in stack.up(fails=True).error
    assert "now belongs to" in Update(box).run([stack.remove], fails=True).error
    assert len(stack.seen.tasks) == 2


def test_a_renamed_stack_keeps_its_service_even_if_updates_fail_before_the_tag_is_written(box):
    stack = pipeline_stack(box)
    stack.stack_name = "renamed"
    for _ in range(3):  # The stand-in for pulumi-aws never writes the new tag.
        stack.up()
    assert len(stack.seen.tasks) == 2


def test_a_held_service_is_deleted_only_once_the_hold_has_ended(box):
    stack = pipeline_stack(box)
    on_service(box, "hold", "--reason", "incident")
    assert "incident" in Update(box).run([stack.remove], fails=True).error and len(stack.seen.tasks) == 2
    on_service(box, "release")
    Update(box).run([stack.remove])
    assert stack.seen.service["status"] == "INACTIVE"


@pytest.mark.parametrize("edit", [{"service_name": "site"}, {"cluster": "other"}, {}])
def test_downtime_is_refused_until_the_code_accepts_it(box, edit):
    box.client("ecs").create_cluster(clusterName="other")
    stack = pipeline_stack(box)
    release, old = ship(box, "v2"), stack.seen
    stack.args |= edit
    box.calls.clear()
    assert 'set replacement="stop_first"' in stack.up(replace=not edit, fails=True).error
    assert writes(box) == [] and len(old.tasks) == 2
    stack.args["replacement"] = "stop_first"
    stack.up(replace=not edit)
    assert stack.seen.digests() == [release.digest] * 2


def test_a_service_with_no_tasks_can_be_replaced_unasked(box):
    stack = pipeline_stack(box, desired_count=0)
    stack.args["service_name"] = "site"
    stack.up()
    assert stack.seen.service["status"] == "ACTIVE"


def test_a_move_is_refused_if_pulumi_has_replaced_the_record_of_the_last_run(box):
    stack = pipeline_stack(box, replacement="stop_first")
    release, old = ship(box, "v2"), stack.seen
    del stack.state["last-run"]
    box.client("ecs").create_cluster(clusterName="other")
    stack.args["cluster"] = "other"
    assert "its release lost" in stack.up(fails=True).error and old.digests() == [release.digest] * 2


@pytest.mark.parametrize("is_first", [True, False])
def test_an_update_that_is_killed_as_ecs_creates_the_service_converges(box, is_first):
    image = box.push("web:v1")
    stack = QuickStack(box, containers={"app": {"image": image.reference, "image_mode": "pipeline"}})
    if not is_first:
        stack.up()
        image = ship(box, "v2")
        stack.args |= {"service_name": "site", "replacement": "stop_first"}

    def kill():
        raise Killed

    box.faults.after("CreateService", kill)
    with suppress(Killed):
        stack.up()
    assert "service" not in stack.state
    stack.up()
    assert stack.seen.digests() == [image.digest] * 2 and stack.preview().changed == []


def test_a_first_rollout_that_has_begun_keeps_its_service(box):
    stack = QuickStack(box, containers={"app": {"image": box.push("web:v1").reference}})
    with killed_after(box, "RegisterTaskDefinition", when=lambda call: call.params["family"] == "web"):
        stack.up()
    assert "service" not in stack.up().changed


def test_our_calls_are_refused_as_another_identity_than_the_providers():
    role = "arn:aws:sts::123456789012:assumed-role"
    ours = SimpleNamespace(aws=SimpleNamespace(caller_arn=f"{role}/deploy/ours"))
    _check_caller(f"{role}/deploy/the-providers", ours)
    with pytest.raises(AccessDeniedError, match="env_var_mappings"):
        _check_caller(f"{role}/admin/the-providers", ours)
