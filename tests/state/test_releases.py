"""A stack that a release made must keep working with today's code. record.py makes the fixtures."""

import json
import re
from pathlib import Path

import jmespath
import pytest

import steady_ecs
from tests.state.calls import Replay
from tests.support.ecs import Seen
from tests.support.stacks import Stack

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("releases/*/program.py"))
LISTINGS = {
    "acm list_certificates": "CertificateSummaryList[].CertificateArn",
    "ec2 describe_security_groups": "SecurityGroups[].GroupId",
    "ecr describe_repositories": "repositories[].repositoryName",
    "elbv2 describe_load_balancers": "LoadBalancers[].LoadBalancerArn",
    "elbv2 describe_target_groups": "TargetGroups[].TargetGroupArn",
    "iam list_policies": "Policies[].Arn",
    "iam list_roles": "Roles[].Arn",
    "logs describe_log_groups": "logGroups[].logGroupName",
    "scheduler list_schedules": "Schedules[].Arn",
    "servicediscovery list_services": "Services[].Id",
    "stepfunctions list_state_machines": "stateMachines[].stateMachineArn",
}
GRANTS_AND_RECORDS = (
    "aws:iam/policy:Policy",
    "aws:iam/rolePolicy:RolePolicy",
    "aws:sfn/stateMachine:StateMachine",
    "pulumi-python:dynamic/steady-ecs:DeletionGuard",
    "pulumi-python:dynamic/steady-ecs:ImageDigest",
    "pulumi-python:dynamic/steady-ecs:NameGuard",
    "aws:cloudwatch/logGroup:LogGroup",  # Its owner tag.
    # Its owner tag. The test also counts the calls that would change what it runs.
    "aws:ecs/service:Service",
    "pulumi-python:dynamic/steady-ecs:Replacement",
    # The template's labels, which the Rollout then compares with what runs.
    "aws:ecs/taskDefinition:TaskDefinition",
    "pulumi-python:dynamic/steady-ecs:Rollout",
)
SERVICE_WRITES = ("CreateService", "UpdateService", "DeleteService", "RunTask", "DeleteLogGroup")


def inventory(box):
    found = {}
    for listing, query in LISTINGS.items():
        service, operation = listing.split()
        found[listing] = set(jmespath.search(query, getattr(box.client(service), operation)()))
    return found


@pytest.mark.engine
@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_an_upgrade_changes_only_grants_and_records_and_the_stack_is_destroyed(live_box, tmp_path, release):
    box, account = live_box, json.loads((release / "account.json").read_text())
    *_, released = map(box.push, account["images"])
    replay = Replay(box)
    replay.run(account["before"])
    before = inventory(box)
    replay.run(account["stack"])
    assert [kind for kind, held in inventory(box).items() if not held > before[kind]] == []
    assert set(Seen(box, "web").digests()) == {released.digest}

    stack = Stack(box, tmp_path, (release / "program.py").read_text())
    settings = (f"--plaintext={key}={replay.translate(value)}" for key, value in account["config"].items())
    stack.cli("config", "set-all", *settings)
    (tmp_path / "state.json").write_text(replay.translate((release / "state.json").read_text()))
    stack.cli("stack", "import", "--file=state.json")

    preview = stack.preview()
    assert [step for step in preview.steps if step[1] not in GRANTS_AND_RECORDS] == [], preview.output
    writes = [len(box.calls.of(operation)) for operation in SERVICE_WRITES]
    registered = len(box.calls.of("RegisterTaskDefinition"))
    upgrade = stack.up()
    assert [step for step in upgrade.steps if step[1] not in GRANTS_AND_RECORDS] == [], upgrade.output
    assert [len(box.calls.of(operation)) for operation in SERVICE_WRITES] == writes, upgrade.output
    families = [call.params["family"] for call in box.calls.of("RegisterTaskDefinition")[registered:]]
    assert [family for family in families if not family.endswith("-template")] == []

    # With a refresh, a resource that the account lacked would be created.
    for refresh in (False, True):
        after = stack.preview(refresh=refresh)
        # Older CLIs forget an import's id in any update, and then show that they would import it again.
        imported = {step[1:] for step in after.steps if step[0] == "import-replacement"}
        assert imported <= {("aws:ecs/service:Service", "legacy")}
        assert [step for step in after.steps if step[1:] not in imported] == [], after.output

    stack.destroy()
    assert inventory(box) == before
    (still_being_imported,) = box.client("ecs").list_services(cluster=box.cluster)["serviceArns"]
    assert still_being_imported.endswith("/legacy")


def test_the_fixtures_hold_every_type_token_of_the_package():
    source = "".join(path.read_text() for path in Path(steady_ecs.__file__).parent.rglob("*.py"))
    dynamic = re.findall(r'module="steady-ecs", name="(\w+)"', source)
    declared = {
        *re.findall(r"steady-ecs:index:\w+", source),
        *(f"pulumi-python:dynamic/steady-ecs:{name}" for name in dynamic),
    }
    recorded = {
        resource["type"]
        for release in RELEASES
        for resource in json.loads((release / "state.json").read_text())["deployment"]["resources"]
    }
    assert declared == {token for token in recorded if "steady-ecs" in token}
