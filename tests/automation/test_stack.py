"""Operations on one stack, through the real engine."""

import dataclasses
import json

import pulumi
import pytest
from pulumi import automation as auto

from steady_ecs import Repository, Service
from steady_ecs.automation import OperationError, Verdict
from tests.support.ecs import Seen

pytestmark = [pytest.mark.engine]

PASSWORD = "correct-horse-battery"


def as_json(result):
    return json.dumps(dataclasses.asdict(result))


def test_up_applies_nothing_of_a_stack_that_the_pack_refuses(engine_box, inline):
    def program():
        allowed = Repository("allowed")
        Repository(
            "cache",
            repository_args={"image_tag_mutability": "MUTABLE"},
            opts=pulumi.ResourceOptions(depends_on=[allowed]),
        )

    stack = inline("dev", program, policy_config={"ecr-customer-key": "disabled"})
    with pytest.raises(OperationError, match=r"Nothing was changed\.\necr-immutable-tags") as raised:
        stack.up()

    result = raised.value.result
    (refusal,) = [violation for violation in result.violations if violation.level == "mandatory"]
    assert refusal.rule == "ecr-immutable-tags"
    assert refusal.resource.endswith("aws:ecr/repository:Repository::cache")
    assert refusal.message.startswith("Repository 'cache' lets every tag move")
    assert "ecr-customer-key" not in {violation.rule for violation in result.violations}
    assert (result.ok, result.applied, result.errors) == (False, False, ())
    assert engine_box.client("ecr").describe_repositories()["repositories"] == []


@pytest.mark.slow
def test_a_stack_from_first_up_through_drift_and_failure_to_destroy(engine_box, inline):
    box, seen, lines = engine_box, Seen(engine_box), []
    first = box.push("app:v1")

    def program():
        config = pulumi.Config()
        app = {
            "image": config.require("image"),
            "environment": {"DB": config.require_secret("password")},
        }
        Service(
            "web", service_name="web", cluster="sandbox", subnets=box.subnets, cpu=256, memory=512,
            containers={"app": app},
        )  # fmt: skip

    stack = inline("dev", program, enforce_policies=False, on_output=lines.append)
    stack.pulumi.set_config("password", auto.ConfigValue(PASSWORD, secret=True))
    stack.pulumi.set_config("image", auto.ConfigValue(first.reference))

    created = stack.up()
    web = created.services["web"]
    assert (web.outcome.verdict, web.revision) == (Verdict.SUCCEEDED, seen.service["taskDefinition"])
    assert (web.running, web.containers["app"].digests) == (1, (first.digest,))
    assert ("create", "aws:ecs/service:Service", "web") in {
        (c.operation, c.type, c.name) for c in created.changes
    }
    assert created.violations == ()
    assert created.previews["web"].action == "create"
    assert "`sandbox/web` **succeeded**" in created.markdown()

    assert stack.drift().changes == ()
    edited = seen.deploy(edit=lambda definition: definition.update(memory="1024"))
    box.client("logs").put_retention_policy(
        logGroupName=seen.container()["logConfiguration"]["options"]["awslogs-group"], retentionInDays=1
    )
    state = stack.pulumi.export_stack().deployment["resources"]
    drifted = stack.drift()
    assert [str(difference) for difference in drifted.services["web"].differences] == ["memory: 1024 -> 512"]
    assert drifted.previews["web"].differences == drifted.services["web"].differences
    assert "`sandbox/web` **will deploy**\n\n```text\nmemory: 1024 -> 512\n```" in drifted.markdown()
    assert {change.type.rpartition(":")[2] for change in drifted.changes} == {"Rollout", "LogGroup"}
    assert seen.service["taskDefinition"] == edited
    assert stack.pulumi.export_stack().deployment["resources"] == state

    bad = box.push("app:v1", "crash", logs=[f"cannot log in with {PASSWORD}"])
    failed = stack.up(check=False)
    web = failed.services["web"]
    assert (failed.ok, failed.applied, failed.errors) == (False, True, ())
    assert web.outcome.verdict == Verdict.ROLLED_BACK
    assert web.outcome.diagnosis.log_tail[-1].startswith("cannot log in with ")
    assert (web.revision, web.containers["app"].digests) == (edited, (first.digest,))
    assert [(c.old_digest, c.new_digest) for c in failed.changes if c.new_digest] == [
        (first.digest, bad.digest)
    ]
    assert [change.type.rpartition(":")[2] for change in failed.changes if change.failed] == ["Rollout"]
    assert any("rolled back" in line for line in lines)
    assert PASSWORD not in "".join([*map(as_json, (created, drifted, failed)), failed.markdown(), *lines])

    stack.pulumi.set_config("image", auto.ConfigValue(first.reference + "0"))
    missing = stack.preview(check=False)
    assert not missing.ok
    assert "app:v10' does not exist" in missing.errors[0].message
    assert missing.errors[0].resource.endswith("::web/app")

    destroyed = stack.destroy()
    assert {change.operation for change in destroyed.changes} == {"delete"}
    assert destroyed.services == {}
    assert seen.service["status"] != "ACTIVE"
    assert stack.pulumi.workspace.program is program
    assert stack.pulumi.workspace.env_vars == {}
