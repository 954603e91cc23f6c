"""The command as a real process."""

import json
import shlex
import signal
import subprocess
import sys

import pytest

from tests.support.cli import steady_ecs, unmanaged
from tests.support.quick_stack import pipeline_stack

TARGET = ("--cluster", "sandbox", "--service", "web")


def start(env, *arguments, python=()):
    command = [sys.executable, *python, "-m", "steady_ecs.cli", *arguments]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def interrupt(process, number, once):
    """Returns the error's message."""
    assert any(once in line for line in process.stderr)
    process.send_signal(number)
    out, err = process.communicate()
    assert process.returncode == 128 + number and "Traceback" not in err
    return json.loads(out)["error"]["message"]


def offered(message, label):
    return shlex.split(next(line for line in message.splitlines() if label in line).partition(label)[2])


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_says_what_ecs_is_doing_and_how_to_follow_or_stop_it(box, number):
    stack = pipeline_stack(box)
    image = box.push("web:v2", behaviour="slow")
    process = start(box.aws_env, "deploy", *TARGET, "--image", f"app={image.reference}", "--json")
    message = interrupt(process, number, once="0/2 running")
    assert "ECS is still deploying web:2" in message
    steady_ecs(box, *offered(message, "Follow it:")[1:], "--timeout", 4, code=7)
    steady_ecs(box, *offered(message, "Stop it:")[1:])
    box.settle()
    assert stack.seen.digests() == [stack.first.digest] * 2


def test_a_signal_leaves_a_migration_running_and_names_it(box):
    stack = pipeline_stack(box)
    release = ("--image", f"app={box.push('web:v2').reference}", "--before", "migrate")
    process = start(box.aws_env, "deploy", *TARGET, *release, "--json")
    message = interrupt(process, signal.SIGTERM, once="runs the command")
    assert "no rollout is in progress" in message
    (task,) = stack.seen.ecs.list_tasks(cluster="sandbox", startedBy="steady-ecs")["taskArns"]
    assert offered(message, "Stop it:") == [
        "aws",
        "ecs",
        "stop-task",
        "--cluster",
        "sandbox",
        "--task",
        task.rpartition("/")[2],
    ]


def test_a_deploy_imports_neither_pulumi_nor_rich(box):
    seen = unmanaged(box, app=box.push("web:v1").reference)
    image = box.push("web:v2")
    arguments = ("deploy", *TARGET, "--image", f"app={image.reference}", "--no-wait")
    _, err = start(box.aws_env, *arguments, python=("-X", "importtime")).communicate()
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in err.splitlines()}
    assert "botocore" in imported and not imported & {
        "boto3",
        "s3transfer",
        "pulumi",
        "pulumi_aws",
        "grpc",
        "rich",
    }
    assert seen.container()["image"] == image.pinned


@pytest.mark.parametrize(
    ("variables", "options", "region"),
    [
        ({"AWS_REGION": "eu-west-1", "AWS_DEFAULT_REGION": "eu-west-2"}, (), "eu-west-1"),
        ({"AWS_REGION": "eu-west-1"}, ("--region", "eu-west-3"), "eu-west-3"),
        ({}, ("--profile", "other"), "eu-north-1"),
    ],
)
def test_the_region_is_chosen_as_the_aws_cli_chooses_it(box, tmp_path, variables, options, region):
    config = tmp_path / "config"
    config.write_text("[profile other]\nregion=eu-north-1\naws_access_key_id=a\naws_secret_access_key=b\n")
    env = {key: value for key, value in box.aws_env.items() if not key.endswith("_REGION")}
    _, err = start(
        env | variables | {"AWS_CONFIG_FILE": str(config)}, "status", *TARGET, *options
    ).communicate()
    assert f"does not exist in {region}" in err
    assert {call.region for call in box.calls.of("DescribeServices")} == {region}


def test_a_reader_that_has_gone_changes_nothing(live_box):
    stack, image = pipeline_stack(live_box), live_box.push("web:v2")
    process = start(live_box.aws_env, "deploy", *TARGET, "--image", f"app={image.reference}")
    process.stdout.close()
    process.stderr.close()
    assert process.wait() == 0
    assert stack.seen.digests() == [image.digest] * 2
