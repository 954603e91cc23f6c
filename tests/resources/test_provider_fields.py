"""A field that the installed pulumi-aws would lose is refused, with the advice to upgrade."""

import json

import pulumi
import pulumi_aws as aws
import pytest

from steady_ecs import Service
from steady_ecs.aws.shapes import shape_named
from steady_ecs.errors import InputError
from steady_ecs.resources.base.provider_fields import check_arguments, check_containers_kept
from tests.support.shared_stack import SharedStack


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"service_args": {"warp": 9}}, "service_args: unknown key 'warp'"),
        (
            {"service_args": {"deployment_circuit_breaker": {"warp": 9}}},
            "service_args.deployment_circuit_breaker: unknown key 'warp'",
        ),
        (
            {"task_definition_args": {"runtime_platform": {"warp": 9}}},
            "task_definition_args.runtime_platform: unknown key 'warp'",
        ),
    ],
)
def test_an_argument_that_the_sdk_lacks_is_refused_at_any_depth(arguments, expected):
    containers = {"app": {"image": "localhost/app:v1"}}
    with pytest.raises(pulumi.RunError, match=r"pulumi-aws 7\.\d+.*upgrade pulumi-aws") as refusal:
        Service("web", cluster="c", subnets=["subnet-1"], containers=containers, **arguments)
    assert expected in str(refusal.value)


def test_both_spellings_and_any_key_of_a_map_pass():
    docker = {"driverOpts": {"any": "key"}, "autoprovision": True}
    given = {"volumes": [{"name": "data", "docker_volume_configuration": docker}], "tags": {"any": "key"}}
    check_arguments(given, aws.ecs.TaskDefinitionArgs, "")
    docker["drivr"] = "local"
    with pytest.raises(InputError, match="Did you mean 'driver'"):
        check_arguments(given, aws.ecs.TaskDefinitionArgs, "")


def test_sorting_defaults_and_dropped_empties_lose_nothing():
    variables = [{"name": "B", "value": ""}, {"name": "A", "value": "1"}]
    declared = [{"name": "b", "environment": variables, "links": [], "cpu": 0}, {"name": "a", "user": "x"}]
    stored = [{"name": "a", "user": "x"}, {"name": "b", "environment": variables[::-1], "essential": True}]
    check_containers_kept(json.dumps(declared), json.dumps(stored))
    del stored[0]["user"]
    with pytest.raises(InputError, match=r"containers\.a: .* 'user'"):
        check_containers_kept(json.dumps(declared), json.dumps(stored))


@pytest.mark.engine
@pytest.mark.pinned_engine
@pytest.mark.skipif(
    "sharingStrategy" not in shape_named("ResourceRequirement").members,
    reason="needs a boto3 that is newer than the pinned provider",
)
def test_a_container_field_that_the_provider_drops_stops_preview_and_up(live_box, tmp_path):
    gpu = {"type": "GPU", "value": "1", "sharingStrategy": {"nvidiaMps": {"memory": 1024}}}
    shared = SharedStack(live_box, tmp_path)
    app = {"memory": 512, "container_args": {"resourceRequirements": [gpu]}}
    shared.add("web", launch_type="EC2", app=app)
    for run in (shared.preview, shared.up):
        output = run(expect_failure=True).output
        assert "does not know 'resourceRequirements.sharingStrategy.nvidiaMps.memory'" in output
        assert "Traceback" not in output
    assert live_box.client("ecs").list_services(cluster="sandbox")["serviceArns"] == []
