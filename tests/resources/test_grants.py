import pytest

from steady_ecs.model.identity import Arn
from steady_ecs.resources import grants

HERE = Arn("aws", "", "us-east-1", "123456789012", "")


@pytest.mark.parametrize(
    ("options", "action", "resource"),
    [
        (
            {"Name": "cloudwatch_logs", "log_group_name": "/app/$(ecs_cluster)", "auto_create_group": "On"},
            "logs:CreateLogGroup",
            "arn:aws:logs:us-east-1:123456789012:log-group:/app/*:*",
        ),
        (
            {"name": "kinesis_streams", "Stream": "events", "region": "eu-west-1"},
            "kinesis:PutRecords",
            "arn:aws:kinesis:eu-west-1:123456789012:stream/events",
        ),
        ({"Name": "s3", "bucket": "logs"}, "s3:PutObject", "arn:aws:s3:::logs/*"),
        ({"Name": "s3", "bucket": "logs", "role_arn": "arn:role"}, "sts:AssumeRole", "arn:role"),
    ],
)
def test_a_log_output_is_granted_its_destination_only(options, action, resource):
    (statement,) = grants.route_logs(HERE, options)
    assert action in statement["Action"]
    assert statement["Resource"] == [resource]


def test_a_log_output_outside_aws_is_granted_nothing():
    assert grants.route_logs(HERE, {"Name": "datadog", "bucket": "logs"}) == []


def test_a_volume_that_is_only_read_cannot_be_written():
    (statement,) = grants.mount_efs(HERE, "fs-1", None, write=False, root=False)
    assert statement["Action"] == ["elasticfilesystem:ClientMount"]


def test_a_secret_is_granted_by_wildcard_only_when_its_arn_lacks_the_random_suffix():
    prefix = "arn:aws:secretsmanager:us-east-1:123456789012:secret:"
    (statement,) = grants.read_secrets([f"{prefix}db-Ab12Cd:password::", f"{prefix}api"], HERE)
    assert statement["Resource"] == [f"{prefix}api", f"{prefix}api-??????", f"{prefix}db-Ab12Cd"]
