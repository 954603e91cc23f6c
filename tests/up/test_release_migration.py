"""A release's migration under `pulumi up`, where code owns the image."""

from tests.support.quick_stack import QuickStack


def test_it_runs_for_a_new_image_and_not_for_a_change_of_configuration(box):
    app, migration = {"image": box.push("web:v1").reference}, {"command": ["migrate"], "when": "release"}
    stack, runs = QuickStack(box, containers={"app": app}, before_rollout=migration), []
    for edit in ({}, {"environment": {"LEVEL": "debug"}}, {"image": box.push("web:v2").reference}):
        app.update(edit)
        box.calls.clear()
        assert "rollout" in stack.up().changed
        runs.append(len(box.calls.of("RunTask")))
    assert runs == [1, 0, 1]
