"""A renamed container keeps its release and its history. Where that is unclear, the update is refused."""

import pytest

from tests.support.cli import on_service, ship, writes
from tests.support.quick_stack import pipeline_stack
from tests.support.shop import MIGRATION


def rename(stack, old="app", new="rails"):
    stack.args["containers"][new] = stack.args["containers"].pop(old)


def test_the_release_its_variables_and_its_history_follow_the_container(box):
    stack = pipeline_stack(box, before_rollout=MIGRATION, app={"pipeline_env": ["GIT_*"]})
    second = ship(box, "v2", "--env", "app:GIT_HASH=two")
    third = ship(box, "v3", "--env", "app:GIT_HASH=three")
    rename(stack)
    box.calls.clear()
    assert "keeps release web:v3" in stack.preview().output
    stack.up()
    assert stack.seen.digests("rails") == [third.digest] * 2 and box.calls.of("RunTask") == []
    assert stack.seen.variables("rails")["GIT_HASH"] == "three" and stack.preview().changed == []
    on_service(box, "rollback")
    assert (
        stack.seen.digests("rails") == [second.digest] * 2
        and stack.seen.variables("rails")["GIT_HASH"] == "two"
    )


def test_another_tools_tag_that_has_moved_is_pinned_to_what_ran(box):
    stack = pipeline_stack(box)
    release = box.push("web:v2")
    stack.seen.deploy({"app": release.reference})
    box.push("web:v2")
    rename(stack)
    stack.up()
    assert stack.seen.digests("rails") == [release.digest] * 2


def test_the_release_follows_a_rename_that_comes_with_a_move(box):
    stack = pipeline_stack(box)
    release = ship(box, "v2")
    rename(stack)
    stack.args |= {"service_name": "site", "replacement": "start_first"}
    stack.up()
    assert stack.seen.digests("rails") == [release.digest] * 2


def test_the_pipeline_can_still_deploy_after_a_rename_that_failed(box):
    stack = pipeline_stack(box)
    rename(stack)
    stack.container("rails")["environment"] = {"SANDBOX_BEHAVIOUR": "crash"}
    stack.up(fails=True)
    release = box.push("web:v2")
    on_service(box, "deploy", "--tag", "v2")
    assert stack.seen.digests() == [release.digest] * 2


def two_of_one_repository(box, stack):
    stack.args["containers"]["jobs"] = {"image": stack.first.reference, "image_mode": "pipeline"}
    stack.up()
    on_service(box, "deploy", "--image", f"app={box.push('web:v3').reference}")
    rename(stack)
    rename(stack, "jobs", "sidekiq")


def with_another_repository(box, stack):
    rename(stack)
    stack.container("rails")["image"] = box.push("rails:v1").reference


def whose_name_goes_to_a_sidecar(box, stack):
    rename(stack)
    stack.args["containers"]["app"] = {"image": box.push("proxy:v1").reference}


@pytest.mark.parametrize(
    "edit", [two_of_one_repository, with_another_repository, whose_name_goes_to_a_sidecar]
)
def test_a_rename_that_is_unclear_is_refused(box, edit):
    stack = pipeline_stack(box)
    ship(box, "v2")
    edit(box, stack)
    box.calls.clear()
    assert "unclear" in stack.preview(fails=True).error and "unclear" in stack.up(fails=True).error
    assert "UpdateService" not in str(writes(box))
