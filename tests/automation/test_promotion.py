"""Promotion between two stacks' services. The real providers made them; no engine or child process runs."""

from contextlib import redirect_stdout
from io import BytesIO, TextIOWrapper
from types import SimpleNamespace
from unittest import mock

import pytest

from steady_ecs.automation import Verdict, promote
from steady_ecs.automation.driver import Driver
from steady_ecs.automation.state import Record, State
from steady_ecs.providers import run
from steady_ecs.release.promotion import SourceVariables
from tests.support.cli import on_service, writes
from tests.support.quick_stack import QuickStack, aws_of


class Stage:
    """`api` sorts before `web`, which has the migration."""

    def __init__(self, box, name, image, **own):
        app = {"image": image.reference, "image_mode": "pipeline", "pipeline_env": ["GIT_*"]}
        own = {"api": {}, "web": {"before_rollout": {"command": ["migrate"], "when": "release"}}} | own
        self.box, self.stacks = box, {}
        for member, args in own.items():
            container = (
                app | {"environment": {"STAGE": name, f"GIT_{name.upper()}": "1"}} | args.pop("app", {})
            )
            stack = QuickStack(
                box, f"{name}-{member}", containers={"app": container}, desired_count=1, **args
            )
            stack.up()
            self.stacks[member] = stack
        stage = self

        class InProcess(Driver):
            def state(self):
                return State({member: stage.record(member) for member in stage.stacks})

            def call(self, function, request, state):
                with (
                    mock.patch("steady_ecs.aws.connection.connect", lambda _: aws_of(box)),
                    redirect_stdout(TextIOWrapper(BytesIO())),
                ):
                    try:
                        return function(request)
                    finally:
                        run.forget()

        self._driver = InProcess(SimpleNamespace(name=name), None, print)

    def record(self, member):
        stack = self.stacks[member]
        inputs, _ = stack.state["rollout"]
        mode, image = (stack.container()[key] for key in ("image_mode", "image"))
        return Record(
            f"urn:pulumi:dev::shop::steady-ecs:index:Service::{member}",
            (inputs,),
            inputs,
            {"app": mode},
            {"app": image},
        )

    def release(self, image):
        for stack in self.stacks.values():
            changes = (
                "--image",
                f"app={image.reference}",
                "--env",
                "app:GIT_SHA=tested-commit",
                "--note",
                "the fix",
            )
            on_service(self.box, "deploy", *changes, service=stack.name)

    def digests(self):
        self.box.settle()
        return {member: stack.seen.digests() for member, stack in self.stacks.items()}


@pytest.fixture
def stages(box):
    def make(**own):
        first, second = box.push("shop:v1"), box.push("shop:v2")
        staging, prod = Stage(box, "staging", first), Stage(box, "prod", first, **own)
        staging.release(second)
        box.calls.clear()
        return staging, prod, [first.digest], [second.digest]

    return make


def commands(box):
    return [call.params["overrides"]["containerOverrides"][0]["command"] for call in box.calls.of("RunTask")]


@pytest.mark.parametrize("together", [False, True])
def test_the_releases_migration_runs_once_before_any_service_moves(box, stages, together):
    staging, prod, _, new = stages(api={"before_rollout": {"command": ["warm"]}})
    result = promote(staging, prod, together=together)
    assert prod.digests() == {"api": new, "web": new}
    assert commands(box) == [["migrate"], ["warm"]]
    order = writes(box)
    assert order.index("RunTask") < order.index("UpdateService")
    assert [state.outcome.notes for state in result.services.values()] == [(), ()]
    again = promote(staging, prod, together=together)
    assert {state.outcome.verdict for state in again.services.values()} == {Verdict.UNCHANGED}
    assert len(commands(box)) == 2


@pytest.mark.parametrize("together", [False, True])
def test_only_together_takes_back_the_service_that_succeeded(box, stages, together):
    crashing = {"pipeline_env": ["SANDBOX_*"]}
    staging, prod, old, new = stages(api={"app": crashing})
    # Production alone crashes, by a variable that is said to come from staging.
    variables = [{"app": SourceVariables({"SANDBOX_BEHAVIOUR": "crash"})}, {"app": SourceVariables({})}]
    with mock.patch("steady_ecs.automation.promotion.read_variables", lambda _: variables):
        result = promote(staging, prod, together=together, variables=True, check=False)
    assert (result.ok, result.services["api"].outcome.verdict) == (False, Verdict.ROLLED_BACK)
    assert prod.digests() == {"api": old, "web": old if together else new}
    assert not together or "is not undone" in result.report()


def test_variables_stay_behind_with_a_note_unless_they_are_asked_for(stages):
    staging, prod, *_ = stages()
    result = promote(staging, prod, only=["api"])
    (note,) = result.notes
    assert "api/app keeps its own GIT_PROD, GIT_SHA, GIT_STAGING" in note and note in result.report()
    assert "GIT_SHA" not in prod.stacks["api"].seen.variables()

    result = promote(staging, prod, variables=True)
    for stack in prod.stacks.values():
        found = {name: value for name, value in stack.seen.variables().items() if name != "STEADY_ECS_IMAGE"}
        assert found == {"STAGE": "prod", "GIT_STAGING": "1", "GIT_SHA": "tested-commit"}
    assert "tested-commit" not in repr(result)
    assert result.notes == promote(staging, prod, dry_run=True).notes == ()


def test_an_image_that_code_owns_cannot_go_together(box, stages):
    staging, prod, *_ = stages(api={"app": {"image_mode": "follow"}})
    result = promote(staging, prod, config_keys={"api/app": "image"}, together=True, check=False)
    assert "cannot be taken back" in result.errors[0].message
    assert writes(box) == []


def test_a_promotion_keeps_the_releases_note(box, stages):
    staging, prod, *_ = stages()
    promote(staging, prod)
    assert "note: Promoted from staging: the fix" in on_service(box, "history", service="prod-web").out
