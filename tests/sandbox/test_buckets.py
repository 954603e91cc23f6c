"""S3, whose clients put a bucket or an account in front of the host's name."""

import json

import boto3
import pytest
from botocore.exceptions import ClientError

from tests.support.stacks import Stack

PROGRAM = """
    import pulumi
    import pulumi_aws as aws

    bucket = aws.s3.Bucket("files", tags={"release": "RELEASE"}, force_destroy=True)
    aws.s3.BucketObject("settings", bucket=bucket.id, key="env/app one.env", content="RELEASE=1")
    aws.s3.BucketObjectv2("empty", bucket=bucket.id, key="empty", content="", tags={"release": "RELEASE"})
    aws.s3.BucketPublicAccessBlock("private", bucket=bucket.id, block_public_acls=True)
    aws.s3.BucketV2("older")
    aws.s3.BucketPolicy("read", bucket=bucket.id, policy=pulumi.Output.json_dumps({
        "Version": "2012-10-17",
        "Statement": [{
            "Effect": "Deny",
            "Principal": "*",
            "Condition": {"Bool": {"aws:SecureTransport": "false"}},
            "Action": "s3:*",
            "Resource": bucket.arn.apply("{}/*".format),
        }],
    }))
    pulumi.export("bucket", bucket.id)
"""


@pytest.mark.engine
def test_a_bucket_with_objects_and_a_policy_is_made_changed_and_destroyed(live_box, tmp_path):
    s3, stack = live_box.client("s3"), Stack(live_box, tmp_path, PROGRAM.replace("RELEASE", "first"))
    bucket = stack.up().outputs["bucket"]
    assert s3.get_bucket_tagging(Bucket=bucket)["TagSet"] == [{"Key": "release", "Value": "first"}]
    assert s3.get_object(Bucket=bucket, Key="env/app one.env")["Body"].read() == b"first=1"
    (statement,) = json.loads(s3.get_bucket_policy(Bucket=bucket)["Policy"])["Statement"]
    assert statement["Resource"] == f"arn:aws:s3:::{bucket}/*"
    assert stack.preview(refresh=True).changes == {}

    stack.write(PROGRAM.replace("RELEASE", "second").replace('"release"', '"build"'))
    stack.up()
    assert s3.get_bucket_tagging(Bucket=bucket)["TagSet"] == [{"Key": "build", "Value": "second"}]
    assert s3.get_object(Bucket=bucket, Key="env/app one.env")["Body"].read() == b"second=1"

    s3.put_object(Bucket=bucket, Key="stray", Body=b"")
    stack.destroy()
    assert (s3.list_buckets()["Buckets"], live_box.blocked) == ([], [])


def test_a_client_on_the_socket_gets_an_objects_size_and_the_errors_of_a_fault(box):
    session = boto3.Session("AKIASBOX" + box.account, "sandbox", region_name=box.region)
    s3 = session.client("s3", endpoint_url=box.endpoint)
    s3.create_bucket(Bucket="files")
    s3.put_object(Bucket="files", Key="form", Body=b"\xff=1", ContentType="application/x-www-form-urlencoded")
    assert s3.head_object(Bucket="files", Key="form")["ContentLength"] == 3
    box.faults.deny("GetObject")
    with pytest.raises(ClientError, match="AccessDenied"):
        s3.get_object(Bucket="files", Key="form")
