"""The command and the real engine, taking turns on one service."""

import json

import pytest

from tests.support.cli import on_service, ship
from tests.support.ecs import Seen
from tests.support.iam import allows, only_allowed_by
from tests.support.stacks import Stack

pytestmark = pytest.mark.engine

PROGRAM = """
import pulumi
from steady_ecs import PipelineRole, Repository, Service

web = Service(
    "web",
    service_name="web",
    cluster="sandbox",
    subnets={subnets!r},
    desired_count=2,
    containers={{
        "app": {{
            "image": {image},
            "image_mode": "pipeline",
            "pipeline_env": ["GIT_HASH"],
            "environment": {{"TOKEN": pulumi.Output.secret("hunter2")}},
        }},
    }},
    **{arguments!r},
)
{more}
"""
ROLES = """
made = PipelineRole("made", services=[web], github_subjects=["repo:acme/web:environment:production"])
others = [{"cluster": "sandbox", "service_name": name, "family": name} for name in ("one", "two")]
PipelineRole("given", services=[*others, web], role="existing", push_images=True)
pulumi.export("role", made.arn)
"""


def program(box, image, more="", **arguments):
    return PROGRAM.format(subnets=box.subnets, image=image, arguments=arguments, more=more)


def policies_of(box, role):
    iam = box.client("iam")
    documents = []
    for attached in iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"]:
        version = iam.get_policy(PolicyArn=attached["PolicyArn"])["Policy"]["DefaultVersionId"]
        reply = iam.get_policy_version(PolicyArn=attached["PolicyArn"], VersionId=version)
        documents.append(reply["PolicyVersion"]["Document"])
    return documents


def test_a_pipeline_starts_an_empty_service_with_only_the_generated_role(live_box, tmp_path):
    box, seen = live_box, Seen(live_box)
    box.client("iam").create_role(RoleName="existing", AssumeRolePolicyDocument="{}")
    stack = Stack(
        box,
        tmp_path,
        program(box, 'Repository("web", repository_name="web").url.apply("{}:v1".format)', ROLES),
    )
    result = stack.up()
    assert "repository is empty" in result.output and seen.tasks == []

    role = result.outputs["role"].rpartition("/")[2]
    release = (
        "deploy",
        "--image",
        f"app={(image := box.push('web:v2')).reference}",
        "--env",
        "app:GIT_HASH=2",
        "--json",
    )
    with only_allowed_by(box, policies_of(box, role)) as denied:
        first, again = (on_service(box, *release, "--before", "migrate").json for _ in range(2))
    assert denied == []
    assert (first["verdict"], first["notes"], again["verdict"]) == ("succeeded", [], "unchanged")
    assert (seen.digests(), seen.container()["image"]) == ([image.digest] * 2, image.pinned)
    assert "owned by the Pulumi code" in on_service(box, "deploy", "--env", "app:TOKEN=x", code=3).err
    assert stack.preview(refresh=True).changes == {}

    trust = box.client("iam").get_role(RoleName=role)["Role"]["AssumeRolePolicyDocument"]
    assert "repo:acme/web:environment:production" in json.dumps(trust)
    given, here = policies_of(box, "existing"), f"{box.region}:{box.account}"
    names = ("one", "two", "web", "three")
    allowed = [
        allows(given, "ecs:UpdateService", f"arn:aws:ecs:{here}:service/sandbox/{name}") for name in names
    ]
    assert allowed == [True, True, True, False]
    assert allows(given, "ecr:UploadLayerPart", f"arn:aws:ecr:{here}:repository/web")
    state = [
        found
        for found in stack.export()["deployment"]["resources"]
        if found["type"] == "aws:iam/policy:Policy"
    ]
    assert [type(found["inputs"]["policy"]) for found in state] == [str] * 3  # A secret would be an object.


@pytest.mark.slow
def test_up_neither_removes_a_hold_nor_rolls_and_a_rollback_keeps_its_change(live_box, tmp_path):
    box, seen = live_box, Seen(live_box)
    image = repr(box.push("web:v1").reference)
    stack = Stack(box, tmp_path, program(box, image))
    stack.up()
    good = ship(box, "v2")
    ship(box, "crash", behaviour="crash", code=4)
    ship(box, "v3")
    on_service(box, "hold", "--reason", "Incident #7, checkout")
    before = seen.history

    def is_held():
        return on_service(box, "status", "--json").json["hold"] == "Incident #7, checkout"

    stack.write(program(box, image, tags={"team": "a"}))
    stack.up()
    assert is_held() and {"key": "team", "value": "a"} in seen.service["tags"]
    stack.write(program(box, image, tags={"team": "b"}, memory=1024))
    assert "Incident #7, checkout" in stack.up(refresh=True, expect_failure=True).output
    assert is_held() and seen.since(before) == (0, 0)

    on_service(box, "release")
    stack.up()  # Its state still has the hold, from the refresh.
    assert on_service(box, "status", "--json").json["hold"] is None
    on_service(box, "rollback")
    assert (seen.digests(), seen.revision["memory"]) == ([good.digest] * 2, "1024")
    assert stack.preview().changes == {}


@pytest.mark.slow
def test_a_failed_migration_stops_up_and_a_whole_json_file_shows_as_drift(live_box, tmp_path):
    box, seen = live_box, Seen(live_box)
    image = repr(box.push("web:v1").reference)
    stack = Stack(box, tmp_path, program(box, image, before_rollout={"command": ["migrate"]}))
    stack.up()
    migration, revision, count = box.calls.of("RunTask", "UpdateService")
    assert migration.operation == "RunTask"
    assert "taskDefinition" in revision.params and count.params["desiredCount"] > 0

    released = box.push("web:v2")
    seen.ecs.register_task_definition(
        family="web",
        networkMode="awsvpc",
        cpu="256",
        memory="2048",
        executionRoleArn=seen.revision["executionRoleArn"],
        containerDefinitions=[{"name": "app", "image": released.reference}],
    )
    seen.update(taskDefinition="web")
    box.settle()
    assert "memory: 2048 -> 512" in stack.preview().output

    deployment = seen.deployment
    stack.write(program(box, image, before_rollout={"command": ["sh", "-c", "exit 3"]}))
    output = stack.up(expect_failure=True).output
    assert "exited with code 3" in output and "could not start" in output
    assert seen.deployment == deployment

    stack.write(program(box, image, before_rollout={"command": ["migrate"]}))
    stack.up()
    assert (seen.digests(), seen.revision["memory"]) == ([released.digest] * 2, "512")
