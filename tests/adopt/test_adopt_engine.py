"""`steady-ecs adopt`, then `pulumi up`, through the real engine."""

import json

import pytest

from steady_ecs_sandbox.clock import DEFAULT_SPEED
from tests.adopt.running import (
    BREAKER,
    adopt,
    by_hand,
    config_from,
    network,
    role,
    settings,
    snapshot,
    tags,
)
from tests.support.cli import on_service
from tests.support.ecs import target_group
from tests.support.stacks import Stack

pytestmark = pytest.mark.engine

PASSWORD = "correct horse 'battery' staple"
ON_EC2 = {"launchType": "EC2", "networkConfiguration": None}
TUNED = {"stopTimeout": 90, "healthCheck": {"command": ["/healthcheck"]}, "versionConsistency": "disabled"}
BARE_TASK = dict.fromkeys(("requiresCompatibilities", "networkMode", "cpu", "memory", "executionRoleArn"))


def adopted(box, directory, names, *flags):
    """A stack whose program is just what the command printed."""
    printed = [adopt(box, name, *flags) for name in names]
    stack = Stack(box, directory, "\n".join(ran.out for ran in printed))
    for key, value in config_from(box, "".join(ran.err for ran in printed)).items():
        stack.set_config(key, value, secret=True)
    box.clock.speed = DEFAULT_SPEED
    return stack


def edit(stack, old, new):
    program = (stack.directory / "__main__.py").read_text()
    assert old in program
    stack.write(program.replace(old, new))


def behind_a_load_balancer(box):
    box.client("logs").create_log_group(logGroupName="/old/web")
    group = box.client("ec2").create_security_group(GroupName="web", Description="web", VpcId=box.vpc_id)
    logs = {"awslogs-group": "/old/web", "awslogs-region": box.region, "awslogs-stream-prefix": "web"}
    variables = {"DB_PASSWORD": PASSWORD, "GIT_HASH": "1", "LEVEL": "info"}
    containers = [
        {
            "name": "app",
            "image": box.push("web:v1").reference,
            "portMappings": [{"containerPort": 80}],
            "environment": [{"name": name, "value": value} for name, value in variables.items()],
            "logConfiguration": {"logDriver": "awslogs", "options": logs},
        },
        {"name": "moved", "image": box.push("moved:stable").reference, "essential": False},
        {"name": "gone", "image": box.push("gone:stable").reference},
    ]
    return by_hand(
        box,
        "web",
        containers,
        task={"taskRoleArn": role(box, "web")},
        networkConfiguration=network(box, securityGroups=[group["GroupId"]], assignPublicIp="ENABLED"),
        loadBalancers=[{"targetGroupArn": target_group(box), "containerName": "app", "containerPort": 80}],
        deploymentConfiguration=BREAKER,
    )


def test_an_adopted_service_is_not_deployed_and_then_takes_releases_and_changes(box, tmp_path):
    web = behind_a_load_balancer(box)
    web.autoscale(3)
    sidecars = {name: web.digests(name)[0] for name in ("moved", "gone")}
    box.push("moved:stable")
    ecr = box.client("ecr")
    (image,) = ecr.batch_get_image(repositoryName="gone", imageIds=[{"imageTag": "stable"}])["images"]
    ecr.put_image(repositoryName="gone", imageManifest=image["imageManifest"], imageTag="archive")
    ecr.batch_delete_image(repositoryName="gone", imageIds=[{"imageTag": "stable"}])
    before = snapshot(web), settings(web)
    stack = adopted(box, tmp_path, ["web"], "--pipeline", "app", "--pipeline-env", "GIT_*")

    assert "warning" not in stack.preview().output
    assert tags(web) == {}
    result = stack.up()
    assert (snapshot(web), settings(web)) == before
    made = {kind for operation, kind, _ in result.steps if kind.startswith("aws:") and operation == "create"}
    assert made == {"aws:ecs/taskDefinition:TaskDefinition"}
    assert "battery" not in result.output + json.dumps(stack.export())
    assert stack.preview().changes == {}

    release = box.push("web:v2")
    on_service(box, "deploy", "--image", f"app={release.reference}", "--env", "app:GIT_HASH=2")
    web.autoscale(4)
    assert stack.preview().changes == {}
    history = web.history
    edit(stack, '"info"', '"debug"')
    edit(stack, "import_existing=True,", "")
    stack.up()
    assert web.since(history) == (1, 1)
    assert web.digests() == [release.digest] * 4
    assert {name: set(web.digests(name)) for name in sidecars} == {k: {v} for k, v in sidecars.items()}
    assert web.variables().items() >= {"DB_PASSWORD": PASSWORD, "GIT_HASH": "2", "LEVEL": "debug"}.items()
    assert web.revision["family"] == "web-tasks"


@pytest.mark.slow
def test_a_forgotten_import_existing_never_deletes_the_service(box, tmp_path):
    web = by_hand(box, "web", deploymentConfiguration=BREAKER)
    before = snapshot(web)
    stack = adopted(box, tmp_path, ["web"])
    for _ in range(3):
        stack.up()
    assert (web.service["status"], snapshot(web)) == ("ACTIVE", before)
    edit(stack, "import_existing=True,", "")
    stack.up()
    assert snapshot(web) == before
    stack.destroy()
    assert web.service["status"] != "ACTIVE"


@pytest.mark.slow
def test_a_service_with_a_short_arn_is_told_how_to_get_a_long_one(box, tmp_path):
    box.faults.short_service_arns()
    web = by_hand(box)
    assert "serviceLongArnFormat" in adopt(box, code=3).err
    program = f"""
        from steady_ecs import Service
        Service(
            "web", cluster={web.service["clusterArn"]!r}, service_name="web", import_existing=True,
            subnets={box.subnets!r}, containers={{"app": {{"image": {web.container()["image"]!r}}}}},
        )
    """
    stack = Stack(box, tmp_path, program)
    for run in (stack.preview, stack.up):
        assert "serviceLongArnFormat" in run(expect_failure=True).output


def on_ec2(box, name, port, **service):
    container = {
        "name": "app",
        "image": box.push(f"{name}:v1").reference,
        "memoryReservation": 64,
        "portMappings": [{"containerPort": 80, "hostPort": port}],
        "mountPoints": [{"sourceVolume": "data", "containerPath": "/data"}],
    }
    volumes = [{"name": "data", "host": {"sourcePath": "/srv"}}, {"name": "scratch"}]
    return by_hand(box, name, [container], task=BARE_TASK | {"volumes": volumes}, **ON_EC2 | service)


def managed_instances(box):
    template = {"ec2InstanceProfileArn": role(box, "hosts"), "networkConfiguration": {"subnets": box.subnets}}
    provider = {"infrastructureRoleArn": role(box, "infrastructure"), "instanceLaunchTemplate": template}
    box.client("ecs").create_capacity_provider(
        name="managed", cluster="sandbox", managedInstancesProvider=provider
    )
    return "managed"


def many_kinds(box):
    box.add_hosts(2)
    port = [{"containerPort": 80, "name": "http"}]
    mount = {"sourceVolume": "data", "containerPath": "/data"}
    services = [
        on_ec2(
            box,
            "bridge",
            0,
            desiredCount=2,
            placementStrategy=[
                {"type": "spread", "field": "instanceId"},
                {"type": "binpack", "field": "memory"},
            ],
            placementConstraints=[{"type": "distinctInstance"}],
            deploymentConfiguration={"minimumHealthyPercent": 50, "maximumPercent": 100},
        ),
        on_ec2(box, "daemon", 8125, schedulingStrategy="DAEMON", desiredCount=None),
        by_hand(
            box,
            "spot",
            launchType=None,
            capacityProviderStrategy=[
                {"capacityProvider": "FARGATE", "base": 1},
                {"capacityProvider": "FARGATE_SPOT", "weight": 3},
            ],
            platformVersion="1.4.0",
        ),
        by_hand(
            box,
            "formation",
            tags=[{"key": "team", "value": "shop"}],
            propagateTags="SERVICE",
            enableECSManagedTags=True,
            enableExecuteCommand=True,
            task={"taskRoleArn": role(box, "formation")},
        ),
        by_hand(
            box,
            "connected",
            [{"name": "app", "image": box.push("connected:v1").reference, "portMappings": port}],
            serviceConnectConfiguration={
                "enabled": True,
                "namespace": "shop",
                "services": [{"portName": "http", "clientAliases": [{"port": 80, "dnsName": "api"}]}],
            },
            deploymentConfiguration={"strategy": "BLUE_GREEN", "bakeTimeInMinutes": 2},
        ),
        by_hand(box, "deregistered", task={"executionRoleArn": "execution"}),
        by_hand(box, "stopped", desiredCount=0),
        by_hand(
            box,
            "tuned",
            [{"name": "app", "image": box.push("tuned:v1").reference, **TUNED}],
            task={"ephemeralStorage": {"sizeInGiB": 30}},
            healthCheckGracePeriodSeconds=45,
        ),
        by_hand(
            box,
            "managed",
            task={"requiresCompatibilities": ["MANAGED_INSTANCES"]},
            launchType=None,
            capacityProviderStrategy=[{"capacityProvider": managed_instances(box), "weight": 1}],
        ),
        by_hand(
            box,
            "storage",
            [{"name": "app", "image": box.push("storage:v1").reference, "mountPoints": [mount]}],
            task={"volumes": [{"name": "data", "configuredAtLaunch": True}]},
            volumeConfigurations=[
                {"name": "data", "managedEBSVolume": {"roleArn": role(box, "volumes"), "sizeInGiB": 10}}
            ],
            serviceRegistries=[
                {"registryArn": f"arn:aws:servicediscovery:{box.region}:{box.account}:service/srv-1"}
            ],
            deploymentConfiguration={"alarms": {"alarmNames": ["errors"], "enable": True, "rollback": True}},
        ),
    ]
    box.client("ecs").deregister_task_definition(taskDefinition="deregistered-tasks:1")
    tag_as_cloudformation(box, services[3])
    return services


def tag_as_cloudformation(box, seen):
    """No caller may set these tags, so they go straight into the model."""
    arn = seen.service["serviceArn"]
    with box._world() as world:
        world.region(box.account, box.region).tags[arn]["aws:cloudformation:stack-name"] = "shop"


@pytest.mark.slow
def test_services_of_every_kind_are_adopted_as_they_are(box, tmp_path):
    services = many_kinds(box)
    rolling = by_hand(box, "rolling")
    release = box.push("rolling:v2")
    rolling.deploy({"app": release.reference}, wait=False)
    rolled = rolling.deployment, rolling.history
    before = [(snapshot(seen), settings(seen)) for seen in services]
    stack = adopted(box, tmp_path, [seen.name for seen in (*services, rolling)], "--pipeline", "app")

    stack.up()
    assert [(snapshot(seen), settings(seen)) for seen in services] == before
    assert (rolling.deployment, rolling.history, rolling.digests()) == (*rolled, [release.digest])
    assert tags(services[3]).keys() == {
        "team",
        "aws:cloudformation:stack-name",
        "steady-ecs:template",
        "steady-ecs:owner",
    }
    assert stack.preview().changes == {}
    assert stack.preview(refresh=True).changes == {}

    histories = [seen.history for seen in services]
    edit(stack, '"image_mode": "pipeline"', '"image_mode": "pipeline", "environment": {"NEW": "1"}')
    stack.up()
    assert {seen.since(history) for seen, history in zip(services, histories, strict=True)} == {(1, 1)}
    assert all(seen.variables()["NEW"] == "1" for seen in services)


@pytest.mark.slow
def test_a_hold_survives_up_whether_it_came_before_or_after_the_adoption(box, tmp_path):
    early, late = by_hand(box, "early"), by_hand(box, "late")
    hold = [{"key": "steady-ecs:hold", "value": "incident"}]
    early.ecs.tag_resource(resourceArn=early.service["serviceArn"], tags=hold)
    stack = adopted(box, tmp_path, ["early", "late"])
    edit(stack, "import_existing=True,", 'import_existing=True, application="shop",')
    before = snapshot(late)
    warnings = {line.strip() for line in stack.preview().output.splitlines() if "warning" in line}
    assert warnings == {"warning: sandbox/early is on hold: incident"}
    stack.up()
    assert (snapshot(late), tags(late)["steady-ecs:application"]) == (before, "shop")
    on_service(box, "hold", "--reason", "incident", service="late")
    edit(stack, "import_existing=True,", 'import_existing=True, tags={"team": "shop"},')
    stack.up(refresh=True)
    for seen in (early, late):
        assert tags(seen).items() >= {"steady-ecs:hold": "incident", "team": "shop"}.items()


@pytest.mark.slow
def test_a_codedeploy_service_is_adopted_after_its_target_groups_were_swapped(box, tmp_path):
    containers = [
        {"name": "app", "image": box.push("web:v1").reference, "portMappings": [{"containerPort": 80}]}
    ]
    balancer = {"targetGroupArn": target_group(box), "containerName": "app", "containerPort": 80}
    web = by_hand(
        box, "web", containers, loadBalancers=[balancer], deploymentController={"type": "CODE_DEPLOY"}
    )
    box.code_deploy("web", web.service["taskDefinition"], target_group_arn=target_group(box, "green"))
    box.settle()
    before = settings(web)
    stack = adopted(box, tmp_path, ["web"], "--pipeline", "app")
    stack.up()
    assert settings(web) == before
    assert len(web.ecs.list_task_definitions(familyPrefix="web-tasks")["taskDefinitionArns"]) == 1
    assert stack.preview().changes == {}
