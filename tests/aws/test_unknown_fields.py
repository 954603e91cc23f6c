"""With a boto3 that is older than a field of ECS, nothing that we send back loses that field."""

import json

import botocore.session
import pytest

from steady_ecs.aws.session import Aws
from steady_ecs.aws.shapes import in_api_shape
from steady_ecs.aws.unknown_fields import DROP_VARIABLE
from steady_ecs.errors import InputError, RefusedError
from tests.support import cli
from tests.support.cli import on_service, ship, unmanaged, writes


@pytest.fixture
def forget(box, monkeypatch, tmp_path):
    """Gives the product a model of ECS that lacks a field. The sandbox still knows it."""

    def forget(field, *shapes):
        model = botocore.session.get_session().get_service_data("ecs")
        for shape in shapes:
            del model["shapes"][shape]["members"][field]
        directory = tmp_path / "ecs" / model["metadata"]["apiVersion"]
        directory.mkdir(parents=True)
        (directory / "service-2.json").write_text(json.dumps(model))
        for name, value in box.aws_env.items():
            monkeypatch.setenv(name, value)
        session = botocore.session.get_session()
        session.set_config_variable("data_path", str(tmp_path))
        aws = Aws(session, clock=box.clock)
        monkeypatch.setattr(cli, "aws_of", lambda _: aws)
        return aws

    return forget


def running(box, container=None, **task):
    seen = unmanaged(box, app=box.push("web:v1").reference)
    fields = ("family", "networkMode", "cpu", "memory")
    registered = seen.ecs.register_task_definition(
        **{key: seen.revision[key] for key in fields},
        containerDefinitions=[seen.container() | (container or {})],
        **task,
    )
    arn = registered["taskDefinition"]["taskDefinitionArn"]
    seen.ecs.update_service(cluster="sandbox", service="web", taskDefinition=arn)
    box.settle()
    return seen


@pytest.mark.parametrize(
    ("given", "field", "shapes", "path"),
    [
        (
            {"container": {"stopTimeout": 9}},
            "stopTimeout",
            ["ContainerDefinition"],
            "containerDefinitions[0].stopTimeout",
        ),
        (
            {"ephemeralStorage": {"sizeInGiB": 30}},
            "ephemeralStorage",
            ["TaskDefinition", "RegisterTaskDefinitionRequest"],
            "ephemeralStorage",
        ),
    ],
)
def test_a_deploy_is_refused_before_any_write_and_status_still_works(box, forget, given, field, shapes, path):
    running(box, **given)
    image = box.push("web:v2")
    forget(field, *shapes)
    box.calls.clear()
    text = on_service(box, "deploy", "--image", f"app={image.reference}", code=3).text
    assert f"would lose '{path}'" in text
    assert "pip install --upgrade boto3" in text
    assert writes(box) == []
    assert "web:2" in on_service(box, "status").text


def test_the_printed_way_out_works(box, forget, monkeypatch):
    seen = running(box, {"stopTimeout": 9})
    forget("stopTimeout", "ContainerDefinition")
    text = on_service(box, "deploy", "--image", f"app={box.push('web:v2').reference}", code=3).text
    assert f"{DROP_VARIABLE}=stopTimeout " in text
    monkeypatch.setenv(DROP_VARIABLE, "stopTimeout")
    assert [ship(box, "v3").digest] * 2 == seen.digests()
    assert "stopTimeout" not in seen.container()


@pytest.mark.parametrize(
    ("field", "shape"), [("registeredAt", "TaskDefinition"), ("mountPoints", "ContainerDefinition")]
)
def test_a_record_or_an_empty_default_stops_nothing(box, forget, field, shape):
    seen = running(box)
    assert field in seen.revision | seen.container()
    forget(field, shape)
    assert [ship(box, "v2").digest] * 2 == seen.digests()


def test_a_setting_that_was_read_cannot_be_sent_back_without_its_field(box, forget):
    seen = running(box)
    client = forget("assignPublicIp", "AwsVpcConfiguration").client("ecs")
    [service] = client.describe_services(cluster="sandbox", services=["web"])["services"]
    assert service["networkConfiguration"] == seen.service["networkConfiguration"]
    with pytest.raises(RefusedError, match=r"networkConfiguration\.awsvpcConfiguration\.assignPublicIp"):
        client.update_service(
            cluster="sandbox", service="web", networkConfiguration=service["networkConfiguration"]
        )


def test_a_users_unknown_field_says_to_upgrade():
    with pytest.raises(InputError, match=r"no field 'warpDrive'.*after botocore 1\.\d+.*upgrade boto3"):
        in_api_shape({"warpDrive": True}, "ContainerDefinition", path="container_args")
