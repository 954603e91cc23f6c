"""Task definition files, deployed through the real engine."""

import json
import shutil

import pytest

from steady_ecs.model.diff import differences
from tests.adopt.running import EXAMPLES, role
from tests.support.ecs import Seen
from tests.support.quick_stack import context_of
from tests.support.stacks import Stack

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def test_the_example_deploys_and_a_release_leaves_its_preview_empty(live_box, tmp_path):
    box, web = live_box, Seen(live_box)
    shutil.copytree(EXAMPLES / "from-file", tmp_path, dirs_exist_ok=True)
    stack = Stack(box, tmp_path, None)
    stack.set_config("cluster", "sandbox")
    stack.set_config("subnets", ",".join(box.subnets))
    stack.set_config("image", box.push("app:v1").reference)
    stack.up()
    assert (web.revision["cpu"], web.revision["memory"], web.variables()["STAGE"]) == ("512", "2048", "dev")
    assert web.container()["command"][-1] == "exec serve --port ${PORT}"
    assert web.container()["logConfiguration"]["options"]["awslogs-group"] == "/ecs/from-file/dev/web"
    assert "web-execution" in web.revision["executionRoleArn"]
    assert not web.revision.get("taskRoleArn")
    web.ecs_deploy("--image", "app", box.push("app:v2").reference)
    assert stack.preview().changes == {}


def every_field(box):
    secret = f"arn:aws:secretsmanager:{box.region}:{box.account}:secret:db-AbCdEf"
    app = {
        "name": "app",
        "image": box.push("app:v1").pinned,
        "repositoryCredentials": {"credentialsParameter": secret},
        "cpu": 128,
        "memory": 256,
        "memoryReservation": 128,
        "portMappings": [
            {"containerPort": 80, "name": "http", "appProtocol": "http"},
            {"containerPortRange": "90-99"},
        ],
        "restartPolicy": {"enabled": True, "ignoredExitCodes": [0], "restartAttemptPeriod": 60},
        "entryPoint": ["sh", "-c"],
        "command": ["serve", ""],
        "environment": [{"name": "EMPTY", "value": ""}, {"name": "TEXT", "value": '"ü"\n<b> & \\'}],
        "environmentFiles": [{"type": "s3", "value": "arn:aws:s3:::bucket/app.env"}],
        "secrets": [{"name": "DB", "valueFrom": f"{secret}:password::"}],
        "mountPoints": [
            {"sourceVolume": "host", "containerPath": "/host", "readOnly": True},
            {"sourceVolume": "ebs", "containerPath": "/data"},
        ],
        "volumesFrom": [{"sourceContainer": "router"}],
        "linuxParameters": {
            "capabilities": {"drop": ["ALL"]},
            "devices": [{"hostPath": "/dev/fuse", "permissions": ["read"]}],
            "tmpfs": [{"containerPath": "/run", "size": 8, "mountOptions": ["noexec"]}],
            "initProcessEnabled": True,
            "sharedMemorySize": 64,
            "maxSwap": 0,
            "swappiness": 0,
        },
        "dependsOn": [{"containerName": "router", "condition": "START"}],
        "startTimeout": 30,
        "stopTimeout": 60,
        "user": "1000",
        "workingDirectory": "/app",
        "privileged": True,
        "readonlyRootFilesystem": True,
        "interactive": True,
        "pseudoTerminal": True,
        "dockerSecurityOptions": ["no-new-privileges"],
        "dockerLabels": {"team": "shop", "empty": ""},
        "ulimits": [{"name": "core", "softLimit": 0, "hardLimit": 0}],
        "logConfiguration": {
            "logDriver": "awsfirelens",
            "secretOptions": [{"name": "key", "valueFrom": secret}],
        },
        "healthCheck": {
            "command": ["CMD", "true"],
            "interval": 10,
            "timeout": 2,
            "retries": 1,
            "startPeriod": 5,
        },
        "systemControls": [{"namespace": "net.core.somaxconn", "value": "1024"}],
        "resourceRequirements": [{"type": "GPU", "value": "1"}],
        "credentialSpecs": ["credentialspec:arn:aws:s3:::bucket/spec"],
    }
    router = {
        "name": "router",
        "image": box.push("router:1").reference,
        "versionConsistency": "disabled",
        "essential": False,
        "portMappings": [{"containerPort": 8125, "protocol": "udp"}],
        "firelensConfiguration": {"type": "fluentbit", "options": {"enable-ecs-log-metadata": "true"}},
    }
    efs = {"fileSystemId": "fs-1", "transitEncryption": "ENABLED", "transitEncryptionPort": 2999}
    docker = {
        "scope": "shared",
        "autoprovision": True,
        "driver": "local",
        "driverOpts": {"a": "b"},
        "labels": {"c": "d"},
    }
    fsx = {"fileSystemId": "fs-2", "rootDirectory": "share"}
    login = {"credentialsParameter": secret, "domain": "example.com"}
    return {
        "family": "everything",
        "taskRoleArn": role(box, "task"),
        "executionRoleArn": role(box, "execution"),
        "networkMode": "awsvpc",
        "requiresCompatibilities": ["EC2"],
        "cpu": "512",
        "memory": "1024",
        "pidMode": "task",
        "ipcMode": "none",
        "enableFaultInjection": True,
        "runtimePlatform": {"cpuArchitecture": "X86_64", "operatingSystemFamily": "LINUX"},
        "placementConstraints": [{"type": "memberOf", "expression": "attribute:ecs.os-type == linux"}],
        "proxyConfiguration": {
            "type": "APPMESH",
            "containerName": "router",
            "properties": [{"name": "IgnoredUID", "value": "1"}],
        },
        "containerDefinitions": [app, router],
        "volumes": [
            {"name": "host", "host": {"sourcePath": "/srv"}},
            {"name": "bare", "host": {}},
            {"name": "ebs", "configuredAtLaunch": True},
            {"name": "docker", "dockerVolumeConfiguration": docker},
            {
                "name": "efs",
                "efsVolumeConfiguration": efs
                | {"authorizationConfig": {"accessPointId": "fsap-1", "iam": "ENABLED"}},
            },
            {"name": "fsx", "fsxWindowsFileServerVolumeConfiguration": fsx | {"authorizationConfig": login}},
        ],
    }


def test_no_field_is_lost_or_added_and_an_output_fills_in_a_placeholder(live_box, tmp_path):
    definition = every_field(live_box)
    (tmp_path / "task.json").write_text(
        json.dumps(definition | {"taskRoleArn": "arn:aws:iam::${ACCOUNT}:role/task"})
    )
    program = """
        import pulumi_aws as aws
        from steady_ecs import TaskDefinition, load_task_definition
        values = {"ACCOUNT": aws.get_caller_identity_output().account_id}
        TaskDefinition("task", **load_task_definition("task.json", values=values))
    """
    Stack(live_box, tmp_path, program).up()
    held = context_of(live_box).ecs.revision("everything").definition
    assert differences(held, definition) == []
    assert held["taskRoleArn"] == definition["taskRoleArn"]
