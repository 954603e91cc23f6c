import json

import pytest

from tests.support.ecs import Seen
from tests.support.examples import Example, grants_of, group_of, rules_of
from tests.support.state_machine import execute

pytestmark = [pytest.mark.engine, pytest.mark.slow]


def test_a_task_gets_its_volumes_logs_and_grants_and_its_schedule_follows_a_release(live_box, tmp_path):
    box = live_box
    nfs = box.client("ec2").create_security_group(GroupName="nfs", Description="nfs", VpcId=box.vpc_id)[
        "GroupId"
    ]
    efs = {"file_system": "fs-0123abcd", "access_point": "fsap-0123abcd", "mount_target_group": nfs}
    example = Example(box, tmp_path, "tasks", fluent_bit_image=box.push("fluent-bit:3").reference, **efs)
    example.up_with_policies()
    cms, here = Seen(box, "cms"), f"{box.region}:{box.account}"

    app, volumes = cms.container(), {volume["name"]: volume for volume in cms.revision["volumes"]}
    mounted = volumes["uploads"]["efsVolumeConfiguration"]
    assert mounted["transitEncryption"] == "ENABLED"
    assert mounted["authorizationConfig"] == {"accessPointId": "fsap-0123abcd", "iam": "ENABLED"}
    assert {"containerPath": "/etc/cms", "sourceVolume": "settings", "readOnly": True} in app["mountPoints"]
    assert {"containerName": "setup", "condition": "SUCCESS"} in app["dependsOn"]
    assert rules_of(box, nfs) == {(2049, 2049, group_of(cms))}
    assert app["logConfiguration"]["logDriver"] == "awsfirelens"
    assert cms.container("logs")["firelensConfiguration"] == {"type": "fluentbit"}
    assert cms.container("logs")["logConfiguration"]["logDriver"] == "awslogs"
    assert cms.service["enableExecuteCommand"]
    granted = grants_of(box, cms.revision["taskRoleArn"])
    assert {action.partition(":")[0] for action in granted} == {
        "elasticfilesystem",
        "firehose",
        "ssmmessages",
    }
    assert granted["firehose:PutRecordBatch"]["Resource"] == [
        f"arn:aws:firehose:{here}:deliverystream/cms-logs"
    ]
    writing = granted["elasticfilesystem:ClientWrite"]
    assert writing["Resource"] == [f"arn:aws:elasticfilesystem:{here}:file-system/fs-0123abcd"]
    assert "access-point/fsap-0123abcd" in str(writing["Condition"])

    scheduler = box.client("scheduler")
    schedule = scheduler.get_schedule(Name=scheduler.list_schedules()["Schedules"][0]["Name"])
    target = schedule["Target"]
    machine = box.client("stepfunctions").describe_state_machine(stateMachineArn=target["Arn"])
    assert schedule["ScheduleExpression"] == "cron(0 3 * * ? *)"
    assert grants_of(box, target["RoleArn"])["states:StartExecution"]["Resource"] == [target["Arn"]]
    granted = grants_of(box, machine["roleArn"])
    assert granted["ecs:RunTask"]["Resource"] == [f"arn:aws:ecs:{here}:task-definition/cms:*"]
    roles = {cms.revision["taskRoleArn"], cms.revision["executionRoleArn"]}
    assert set(granted["iam:PassRole"]["Resource"]) == roles

    example.release("cms")
    task = execute(box, json.loads(machine["definition"]))
    assert task["taskDefinitionArn"] == cms.service["taskDefinition"]
    assert task["overrides"]["containerOverrides"][0]["command"] == ["build-sitemap"]
    network = box.calls.of("RunTask")[-1].params["networkConfiguration"]["awsvpcConfiguration"]
    assert (network["subnets"], network["securityGroups"]) == (box.subnets[:2], [group_of(cms)])
    example.assert_nothing_to_do()
    example.destroy()
    assert (scheduler.list_schedules()["Schedules"], rules_of(box, nfs)) == ([], set())
