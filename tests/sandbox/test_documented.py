"""What AWS's documentation says, or its users report. "Model" is the ECS or ECR model in botocore."""

import json
from collections import Counter

import pytest
from botocore.exceptions import ClientError

from tests.support.ecs import target_group
from tests.support.networks import ipv6_subnet, shifting_balancer

FARGATE = {"requiresCompatibilities": ["FARGATE"]}
ON_HOSTS = {"launchType": None, "capacityProviderStrategy": [{"capacityProvider": "hosts", "weight": 1}]}
SPOT = [{"capacityProvider": "FARGATE_SPOT", "weight": 1}]
EBS = {"volumeConfigurations": [{"name": "data", "managedEBSVolume": {"roleArn": "role", "sizeInGiB": 1}}]}
MOUNT = {"mountPoints": [{"sourceVolume": "data", "containerPath": "/data"}]}
AT_LAUNCH = {"volumes": [{"name": "data", "configuredAtLaunch": True}]}
LINEAR = {"strategy": "LINEAR", "linearConfiguration": {"stepPercent": 34, "stepBakeTimeInMinutes": 2}}


def refused(words):
    return pytest.raises(ClientError, match=words)


def awslogs(**options):
    named = {f"awslogs-{key.replace('_', '-')}": value for key, value in options.items()}
    return {"logConfiguration": {"logDriver": "awslogs", "options": named}}


def restarts(**policy):
    return {"restartPolicy": {"enabled": True, **policy}}


def waits_for(name, condition):
    return {"dependsOn": [{"containerName": name, "condition": condition}]}


@pytest.mark.parametrize(
    ("container", "fields", "words"),
    [
        ({"memory": 513}, {}, "greater than for the task"),
        ({"memoryReservation": 513}, {}, "memoryReservation"),
        ({"memory": 128, "memoryReservation": 256}, {}, "memoryReservation"),
        ({}, {"memory": ""}, "At least one of"),
        ({"cpu": 257}, {}, "'cpu' values"),
        ({}, {"ephemeralStorage": {"sizeInGiB": 20}}, "at least 21"),
        ({}, {"ephemeralStorage": {"sizeInGiB": 201}}, "at most 200"),
        ({}, {"ephemeralStorage": {"sizeInGiB": 21}, "requiresCompatibilities": ["EC2"]}, "EphemeralStorage"),
        ({"healthCheck": {"command": ["CMD", "true"], "interval": 4}}, {}, "interval"),
        (
            {"environment": [{"name": "A", "value": ""}], "secrets": [{"name": "A", "valueFrom": "a"}]},
            {},
            "unique",
        ),
        (restarts(restartAttemptPeriod=59), {}, "restartAttemptPeriod"),
        (restarts(restartAttemptPeriod=1801), {}, "restartAttemptPeriod"),
        (restarts(ignoredExitCodes=list(range(51))), {}, "at most 50"),
        ({"links": ["side"]}, {}, "awsvpc"),
        (awslogs(group="web"), {}, "awslogs-region"),
        (awslogs(group="web", region="us-east-1"), FARGATE, "stream-prefix"),
        ({"logConfiguration": {"logDriver": "awsfirelens"}}, {}, "firelens configuration"),
        ({"logConfiguration": {"logDriver": "syslog"}}, FARGATE, "log driver"),
        (waits_for("side", "SUCCESS"), {}, "essential"),
        (waits_for("side", "HEALTHY"), {}, "health check"),
        (waits_for("app", "START"), {}, "cycle"),
        ({"portMappings": [{"containerPort": 9000}]}, {}, "multiple times"),
        ({"portMappings": [{"containerPort": 80, "name": "side"}]}, {}, "more than once"),
        ({"portMappings": [{"containerPortRange": "90-80"}]}, {}, "containerPortRange"),
        (MOUNT, {}, "Unknown volume"),
        ({}, AT_LAUNCH, "not referenced"),
        ({"privileged": True}, FARGATE, "privileged"),
        ({"linuxParameters": {"capabilities": {"add": ["NET_ADMIN"]}}}, FARGATE, "NET_ADMIN"),
        ({}, {**FARGATE, "volumes": [{"name": "a", "host": {"sourcePath": "/"}}]}, "sourcePath"),
        ({}, {"requiresCompatibilities": ["MANAGED_INSTANCES"], "networkMode": "bridge"}, "network mode"),
    ],
)
def test_what_registration_refuses(web, container, fields, words):
    """The model, pulumi/pulumi-awsx#1220, and the ECS rules of badmintoncryer/cdk-preflight."""
    side = {"name": "side", "image": "side", "portMappings": [{"containerPort": 9000, "name": "side"}]}
    with refused(f"ClientException.*{words}"):
        web.register("app", container, [side], **fields)


def test_a_health_check_may_start_with_anything(web):
    """aws-observability/aws-otel-collector#2034."""
    web.create(web.register("app", {"healthCheck": {"command": ["/healthcheck"]}}))
    assert web.tasks()[0]["healthStatus"] == "HEALTHY"


def test_an_execution_role_can_be_required(box, web):
    box.faults.require_execution_role()
    image = box.push("app:v1")
    with refused("ECR images"):
        web.register(image, **FARGATE)
    assert web.register(image, executionRoleArn=web.role(), **FARGATE)


@pytest.mark.parametrize(
    ("value", "reason"), [("True", "exited"), ("1", "exited"), ("F", "not exist"), ("yes", "ParseBool")]
)
def test_awslogs_reads_booleans_as_go_does(box, web, value, reason):
    arn = web.run(web.register("app", awslogs(group="new", region="us-east-1", create_group=value)))
    box.settle()
    assert reason in web.task(arn)["stoppedReason"]


def test_a_volume_configured_at_launch_needs_its_configuration(box, web):
    """The model's Volume, and kayac/ecspresso#659."""
    definition = web.register("app", MOUNT, **AT_LAUNCH)
    with refused("no volume configuration"):
        web.run(definition)
    with refused("no matching"):
        web.run(web.register("app"), **EBS)
    web.run(definition, **EBS)
    web.create(definition, **EBS)
    assert web.update(taskDefinition=web.register("app", MOUNT, **AT_LAUNCH))["deployments"][0][
        "volumeConfigurations"
    ]
    box.unknowns.update_keeps_volumes = False
    with refused("no volume configuration"):
        web.update(taskDefinition=definition)


def connect(**endpoint):
    services = [{"portName": "api", **endpoint}]
    return {"serviceConnectConfiguration": {"enabled": True, "namespace": "shop", "services": services}}


def test_only_http_endpoints_take_a_per_request_timeout(web):
    """pulumi/pulumi-aws#4265."""
    port, timeout = {"containerPort": 80, "name": "api"}, connect(timeout={"perRequestTimeoutSeconds": 0})
    with refused("tcp application"):
        web.create(web.register("app", {"portMappings": [port]}), **timeout)
    web.create(web.register("app", {"portMappings": [{**port, "appProtocol": "http"}]}), **timeout)


def test_services_share_a_target_group_and_a_registry_but_no_service_connect_name(box, web):
    """aws/copilot-cli#4337 and #5431. No source shows a refusal of the other two."""
    cloud_map = box.client("servicediscovery")
    cloud_map.create_http_namespace(Name="shop")
    namespace = cloud_map.list_namespaces()["Namespaces"][0]
    registry = cloud_map.create_service(Name="found", NamespaceId=namespace["Id"])["Service"]["Arn"]
    definition = web.register("app", {"portMappings": [{"containerPort": 80, "name": "api"}]})
    group = web.target_group()
    shared = {"loadBalancers": [group], "serviceRegistries": [{"registryArn": registry}]}
    web.create(definition, **shared, **connect())
    for name in ("api", "found"):
        with refused(f"already used by {namespace['Arn']}"):
            web.create(definition, name="next", **shared, **connect(discoveryName=name))
    web.create(definition, name="next", **shared, **connect(discoveryName="next"))
    health = box.client("elbv2").describe_target_health(TargetGroupArn=group["targetGroupArn"])
    assert len(health["TargetHealthDescriptions"]) == 2
    web.ecs.delete_service(cluster="sandbox", service="web", force=True)
    box.settle()
    web.create(definition, name="third", **connect())


def test_a_task_runs_on_without_guarddutys_agent(box, web):
    """aws/aws-cdk#32877."""
    box.faults.guardduty()
    web.create()
    app, agent = web.tasks()[0]["containers"]
    assert (app["lastStatus"], agent["lastStatus"], web.states()[0][1]) == ("RUNNING", "STOPPED", "COMPLETED")
    assert agent["name"].startswith("aws-guardduty-agent-") and "CannotPullContainerError" in agent["reason"]


@pytest.mark.parametrize(
    ("launch", "words"), [("FARGATE", "403 Forbidden"), ("EC2", "repository does not exist")]
)
def test_a_denied_pull_is_worded_by_who_pulls_and_can_pass(box, web, launch, words):
    """aws/aws-cdk#29876, and the ECS agent's error_messages.go."""
    box.add_hosts(1)
    box.faults.deny_pulls("app", times=1)
    web.create(launchType=launch)
    (task,) = web.tasks("STOPPED")
    assert words in task["containers"][0].get("reason", task["stoppedReason"])
    assert web.states()[0][1] == "COMPLETED"


def test_a_capacity_provider_reports_a_shortage_through_a_stopped_task(box, web):
    """The Developer Guide's "API failure reasons"."""
    with refused("not associated"):
        web.create(**ON_HOSTS)
    box.add_capacity_provider("hosts")
    web.create(**ON_HOSTS, settle=False)
    box.clock.advance(5)
    assert "No Container Instances were found in your capacity provider" in web.events()
    box.add_hosts(1, memory=256)
    box.clock.advance(100)
    (task,) = web.tasks("STOPPED")
    assert (task["stoppedReason"], task["containers"]) == ("TaskFailedToStart: RESOURCE:MEMORY", [])
    answer = web.ecs.run_task(
        cluster="sandbox", taskDefinition="web", launchType="EC2", networkConfiguration=web.network
    )
    assert [failure["reason"] for failure in answer["failures"]] == ["RESOURCE:MEMORY"]


def test_one_placement_event_need_not_stop_a_rollout(box, web):
    """fabfuel/ecs-deploy#11."""
    box.faults.unplaceable()
    web.create()
    assert "unable to place a task" in web.events() and web.states()[0][1] == "COMPLETED"


def test_managed_instances_are_reached_through_their_provider(box, web):
    """The model's CreateServiceRequest."""
    with refused("capacity provider"):
        web.create(launchType="MANAGED_INSTANCES")
    box.add_capacity_provider("hosts", managed=True)
    web.create(**ON_HOSTS)
    assert "launchType" not in web.describe()
    assert [task["launchType"] for task in web.tasks()] == ["MANAGED_INSTANCES"]


def test_tasks_fill_the_base_and_then_follow_the_weights(web):
    strategy = [{"capacityProvider": "FARGATE", "base": 1, "weight": 1}, {**SPOT[0], "weight": 3}]
    web.create(launchType=None, capacityProviderStrategy=strategy, desiredCount=5)
    assert (
        sorted(task["capacityProviderName"] for task in web.tasks()) == ["FARGATE"] * 2 + ["FARGATE_SPOT"] * 3
    )


def test_a_service_returns_only_to_the_launch_type_that_it_was_created_with(box, web):
    """The model's UpdateServiceRequest, and CloudFormation's page on AWS::ECS::Service."""
    web.create()
    with refused("force a new deployment"):
        web.update(capacityProviderStrategy=SPOT)
    assert "launchType" not in web.update(capacityProviderStrategy=SPOT, forceNewDeployment=True)
    back = {"capacityProviderStrategy": [], "forceNewDeployment": True}
    assert web.update(**back)["launchType"] == "FARGATE"
    web.ecs.delete_service(cluster="sandbox", service="web", force=True)
    box.settle()
    web.create(launchType=None, capacityProviderStrategy=SPOT)
    with refused("No launch type to fall back to"):
        web.update(**back)
    box.unknowns.providers_imply_launch_type = True
    assert web.update(**back)["launchType"] == "FARGATE"


def test_a_protected_task_holds_a_deployment_open(box, web):
    """The model's UpdateTaskProtection, and aws-containers/ecs-task-protection-examples."""
    web.create()
    protect = {"cluster": "sandbox", "protectionEnabled": True, "expiresInMinutes": 30}
    old = web.tasks()[0]["taskArn"]
    web.ecs.update_task_protection(tasks=[old], **protect)
    web.release()
    box.clock.advance(1700)
    assert "unable to scale in due to (reason 1 tasks under protection)" in web.events()
    assert web.states()[0][1] == "IN_PROGRESS"
    (new,) = {task["taskArn"] for task in web.tasks()} - {old}
    assert (
        web.ecs.update_task_protection(tasks=[new], **protect)["failures"][0]["reason"]
        == "DEPLOYMENT_BLOCKED"
    )
    assert box.settle() and [task["taskArn"] for task in web.tasks()] == [new]


def test_a_service_with_a_short_arn_cannot_be_tagged(box, web):
    box.faults.short_service_arns()
    web.create()
    arn = web.describe()["serviceArn"]
    assert arn.endswith(":service/web") and revisions_of(web)
    with refused("Long arn format"):
        web.ecs.tag_resource(resourceArn=arn, tags=[{"key": "a", "value": "b"}])


def revisions_of(web):
    arns = [one["targetServiceRevisionArn"] for one in web.history()]
    return web.ecs.describe_service_revisions(serviceRevisionArns=arns)["serviceRevisions"]


def test_only_a_pull_sees_what_a_cache_does_not_hold_yet(box, web):
    """The ECR User Guide on pull-through caches, and the errors of the model's BatchGetImage."""
    ecr, image = box.client("ecr"), box.push_upstream("hub/library/nginx:1")
    named = {"repositoryName": "hub/library/nginx", "imageIds": [{"imageTag": "1"}]}
    with refused("RepositoryNotFoundException"):
        ecr.describe_images(**named)
    assert ecr.batch_get_image(**named)["images"][0]["imageId"]["imageDigest"] == image.digest
    with refused("ImageNotFoundException"):
        ecr.describe_images(**named)
    box.clock.advance(30)
    assert ecr.describe_images(**named)["imageDetails"][0]["imageTags"] == ["1"]
    other = box.push_upstream("hub/library/nginx:2", platforms=["amd64", "arm64"])
    web.create(web.register(other.pinned))
    assert web.digests() == [other.digest]


def test_repositories_are_paged_and_tagging_is_no_push(box):
    """The model's DescribeRepositories, and aws/containers-roadmap#2746."""
    ecr = box.client("ecr")
    for number in range(101):
        box.push(f"app{number}:v1")
    pages = ecr.get_paginator("describe_repositories").paginate()
    assert [len(page["repositories"]) for page in pages] == [100, 1]
    with refused("repositoryNames"):
        ecr.describe_repositories(repositoryNames=["app0"], maxResults=5)
    (before,) = ecr.describe_images(repositoryName="app0")["imageDetails"]
    box.clock.advance(60)
    (image,) = ecr.batch_get_image(repositoryName="app0", imageIds=[{"imageTag": "v1"}])["images"]
    ecr.put_image(repositoryName="app0", imageManifest=image["imageManifest"], imageTag="more")
    assert (
        ecr.describe_images(repositoryName="app0")["imageDetails"][0]["imagePushedAt"]
        == before["imagePushedAt"]
    )


def test_a_run_can_change_its_size_within_limits(box, web):
    """The model's RunTaskRequest."""
    definition = web.register("app")
    task = web.task(web.run(definition, overrides={"cpu": "1 vCPU", "memory": "2048"}, startedBy="me/1"))
    assert (task["cpu"], task["memory"]) == ("1024", "2048")
    assert web.ecs.list_tasks(cluster="sandbox", startedBy="me/1")["taskArns"] == [task["taskArn"]]
    for request, words in [
        ({"overrides": {"memory": "4096"}}, "No Fargate configuration"),
        (
            {"overrides": {"containerOverrides": [{"name": "app", "memory": 1024}]}},
            "greater than for the task",
        ),
        ({"overrides": {"containerOverrides": [{"name": "app", "command": ["x" * 8192]}]}}, "8192"),
        ({"startedBy": "me@example.com"}, "startedBy"),
        ({"clientToken": "x" * 65}, "clientToken"),
        ({"propagateTags": "SERVICE"}, "propagated"),
        ({"capacityProviderStrategy": SPOT}, "both a launch type"),
    ]:
        with refused(f"InvalidParameterException.*{words}"):
            web.run(definition, **request)


def test_exec_needs_a_role_the_setting_and_a_running_agent(box, web):
    """The model's ExecuteCommand, and its errors as users quote them."""

    def execute(**fields):
        request = {"task": web.tasks()[0]["taskArn"], "command": "sh", "interactive": True, **fields}
        return web.ecs.execute_command(cluster="sandbox", **request)

    with refused("taskRoleArn"):
        web.create(enableExecuteCommand=True)
    sealed = {"name": "sealed", "image": "sealed", "readonlyRootFilesystem": True}
    web.create(web.register("app", None, [sealed], taskRoleArn=web.role()))
    web.update(enableExecuteCommand=True)
    with refused("was not enabled"):
        execute(container="app")
    web.update(forceNewDeployment=True)
    box.settle()
    assert [c["managedAgents"][0]["lastStatus"] for c in web.tasks()[0]["containers"]] == [
        "RUNNING",
        "STOPPED",
    ]
    assert execute(container="app")["session"]["streamUrl"].startswith("ws://127.0.0.1:")
    for fields, words in [
        ({}, "container name"),
        ({"container": "sealed"}, "agent"),
        ({"interactive": False}, "Interactive"),
    ]:
        with refused(words):
            execute(**fields)
    box.faults.exec_not_connected()
    with refused("TargetNotConnectedException"):
        execute(container="app")


def test_a_log_search_merges_streams_by_time(box, web):
    """CloudWatch Logs' FilterLogEvents, which may also give empty pages."""
    web.create(web.register("app", web.logging()), desiredCount=2)
    first, second = (task["taskArn"] for task in web.tasks())
    for arn, line in [(second, "one"), (first, "two"), (second, "three")]:
        box.log(arn, line)
    box.clock.advance(5)
    box.faults.empty_log_pages()

    def pages(**request):
        found = box.client("logs").get_paginator("filter_log_events").paginate(logGroupName="web", **request)
        return [[event["message"] for event in page["events"]] for page in found]

    assert pages(limit=3) == [[], ["Started", "Started", "one"], [], ["two", "three"]]
    assert pages(logStreamNamePrefix=f"ecs/app/{first[-32:]}") == [[], ["Started", "two"]]


@pytest.mark.parametrize(
    ("options", "stream", "as_json"),
    [
        (
            {"Name": "cloudwatch_logs", "log_stream_prefix": "a-", "auto_create_group": "On"},
            "a-app-firelens-{}",
            True,
        ),
        (
            {
                "Name": "cloudwatch",
                "log_stream_name": "a/$(ecs_task_id)",
                "auto_create_group": "true",
                "log_key": "log",
            },
            "a/{}",
            False,
        ),
    ],
)
def test_firelens_writes_where_fluent_bit_would(box, web, options, stream, as_json):
    router = {"name": "router", "image": "fluent-bit", "firelensConfiguration": {"type": "fluentbit"}}
    routed = {
        "logDriver": "awsfirelens",
        "options": {"log_group_name": "web", "region": "us-east-1", **options},
    }
    arn = web.run(web.register("app", {"logConfiguration": routed}, [router]))
    box.settle()
    (event,) = box.client("logs").filter_log_events(logGroupName="web")["events"]
    assert event["logStreamName"] == stream.format(arn[-32:])
    assert (json.loads(event["message"])["log"] if as_json else event["message"]) == "Started"


def test_scaling_policies_are_found_by_their_own_service_and_name(box, web):
    """Application Auto Scaling's model: DescribeScalingPolicies."""
    scaling = box.client("application-autoscaling")
    target = {"ServiceNamespace": "ecs", "ScalableDimension": "ecs:service:DesiredCount"}
    revision = web.register(box.push("app:v1"))
    for name in ("web", "web-admin"):
        web.create(revision, name=name)
        target["ResourceId"] = f"service/sandbox/{name}"
        scaling.register_scalable_target(**target, MinCapacity=1, MaxCapacity=2)
        for policy in ("cpu", "memory"):
            steps = {"AdjustmentType": "ChangeInCapacity", "StepAdjustments": [{"ScalingAdjustment": 1}]}
            scaling.put_scaling_policy(
                **target, PolicyName=policy, PolicyType="StepScaling", StepScalingPolicyConfiguration=steps
            )
    (found,) = scaling.describe_scaling_policies(**target, PolicyNames=["cpu"])["ScalingPolicies"]
    assert (found["ResourceId"], found["PolicyName"]) == ("service/sandbox/web-admin", "cpu")


def run_with_token(web, revision, **fields):
    request = {"launchType": "FARGATE", "networkConfiguration": web.network, "cluster": "sandbox", **fields}
    answer = web.ecs.run_task(taskDefinition=revision, clientToken="once", **request)
    return {key: answer[key] for key in ("tasks", "failures")}


def test_a_token_repeats_the_first_result_with_its_failures(box, web):
    """The guide's "Ensuring idempotency": the retry rules, and that each cluster has its own tokens."""
    revision = web.register("app")
    box.faults.unplaceable()
    first = run_with_token(web, revision, count=2)
    assert (len(first["tasks"]), len(first["failures"])) == (1, 1)
    assert run_with_token(web, revision, count=2) == first
    with refused("ConflictException"):
        run_with_token(web, revision, count=1)
    box.settle()
    brief = {"taskArn": first["tasks"][0]["taskArn"], "lastStatus": "STOPPED", "desiredStatus": "STOPPED"}
    assert run_with_token(web, revision, count=2) == {"tasks": [brief], "failures": first["failures"]}
    web.ecs.create_cluster(clusterName="other")
    assert len(run_with_token(web, revision, count=2, cluster="other")["tasks"]) == 2


@pytest.mark.parametrize(("runs_for", "lasts"), [(1000, 1050 + 3600), (10**6, 24 * 3600)])
def test_a_token_lasts_an_hour_longer_than_its_task_and_a_day_at_most(box, web, runs_for, lasts):
    """The guide's "Ensuring idempotency". A task takes 50 s to start and to stop."""
    revision = web.register(box.push("app:v1", run_seconds=runs_for))
    first = web.run(revision, clientToken="once")
    box.clock.advance(lasts - 1)
    assert web.run(revision, clientToken="once") == first
    box.clock.advance(2)
    assert web.run(revision, clientToken="once") != first


@pytest.mark.parametrize("spent", [True, False])
def test_a_request_that_placed_nothing_may_spend_its_token(box, web, spent):
    """The guide's "Ensuring idempotency" repeats any answer of 200, but gives no case without a task."""
    box.unknowns.unplaced_runs_spend_token = spent
    revision = web.register("app")
    box.faults.unplaceable()
    first = run_with_token(web, revision)
    assert not first["tasks"]
    box.clock.advance(3599)
    assert (run_with_token(web, revision) == first) == spent
    box.clock.advance(1)
    assert len(run_with_token(web, revision)["tasks"]) == 1


def test_deployments_are_forgotten_after_ninety_days_and_their_revisions_are_not(box, web):
    """The guide's "View service history using Amazon ECS service deployments" and "Amazon ECS service revisions"."""
    revision = web.create()
    (first,) = web.history()
    box.clock.advance(90 * 86400 - box.clock.monotonic() - 1)
    web.release()
    second, still_listed = web.history()
    assert still_listed == first
    box.clock.advance(2)
    assert web.history() == [second]
    described = web.ecs.describe_service_deployments(serviceDeploymentArns=[first["serviceDeploymentArn"]])
    assert (described["serviceDeployments"], described["failures"][0]["reason"]) == ([], "MISSING")
    kept = web.ecs.describe_service_revisions(serviceRevisionArns=[first["targetServiceRevisionArn"]])
    assert kept["serviceRevisions"][0]["taskDefinition"] == revision


@pytest.mark.parametrize(
    ("policy", "behaviour", "seconds", "again"),
    [
        ({}, "healthy", 300, True),
        ({}, "crash", 300, True),
        ({}, "healthy", 299, False),
        ({"restartAttemptPeriod": 60}, "healthy", 60, True),
        ({"ignoredExitCodes": [0]}, "healthy", 300, False),
        ({"ignoredExitCodes": [0]}, "crash", 300, True),
        ({"enabled": False}, "crash", 300, False),
    ],
)
def test_a_restart_policy_runs_a_command_again_whatever_its_exit_code(
    box, web, policy, behaviour, seconds, again
):
    """The model's ContainerRestartPolicy, and `restart_tracker.go` in aws/amazon-ecs-agent."""
    image = box.push("app:v1", behaviour, run_seconds=seconds, logs=["begins", "ends"])
    arn = web.run(web.register(image, restarts(**policy) | web.logging()))
    box.clock.advance(40 + 2 * seconds)
    task = web.task(arn)
    seen = task["lastStatus"], "exitCode" in task["containers"][0], web.log_lines(task).count("begins")
    assert seen == (("RUNNING", False, 3) if again else ("STOPPED", True, 1))


def test_a_restart_policy_keeps_a_services_task_until_it_is_told_to_stop(box, web):
    """The model's ContainerRestartPolicy, and `restart_tracker.go` in aws/amazon-ecs-agent."""
    web.create(web.register(box.push("app:v1", "oom", run_seconds=400), restarts()))
    before = web.tasks()
    box.clock.advance(2000)
    assert (web.tasks(), web.tasks("STOPPED")) == (before, [])
    web.update(desiredCount=0)
    box.clock.advance(500)
    assert web.task(before[0]["taskArn"])["containers"][0]["lastStatus"] == "STOPPED"


def minutes_in_stages(box, web):
    """Follows the newest deployment to its end, and gives the whole minutes that it spent in each stage."""
    arns, seen = [web.history()[0]["serviceDeploymentArn"]], Counter()
    while True:
        box.clock.advance(60)
        (rollout,) = web.ecs.describe_service_deployments(serviceDeploymentArns=arns)["serviceDeployments"]
        if rollout["status"] == "SUCCESSFUL":
            return [seen[stage] for stage in ("TEST_TRAFFIC_SHIFT", "PRODUCTION_TRAFFIC_SHIFT", "BAKE_TIME")]
        seen[rollout.get("lifecycleStage")] += 1


@pytest.mark.parametrize(
    ("kind", "settings", "each_step", "minutes"),
    [
        ("application", LINEAR, True, [0, 4, 3]),
        ("network", {"strategy": "ROLLING"}, True, [0, 0, 0]),
        ("network", {"strategy": "BLUE_GREEN"}, True, [10, 10, 3]),
        ("network", {"strategy": "CANARY"}, True, [10, 30, 3]),
        ("network", LINEAR, True, [10, 34, 3]),
        ("network", LINEAR, False, [10, 14, 3]),
    ],
)
def test_a_network_load_balancer_slows_both_traffic_shifts(box, web, kind, settings, each_step, minutes):
    """The guide's "Network Load Balancer resources for Amazon ECS blue/green, linear and canary deployments".

    That each step is delayed is from "ECS + NLB Linear / Canary Deployments" on shinyaz.com, March 2026.
    """
    box.unknowns.network_balancers_delay_each_step = each_step
    web.create(
        web.register("app", {"portMappings": [{"containerPort": 80}]}),
        settings={**settings, "bakeTimeInMinutes": 3},
        loadBalancers=[shifting_balancer(box, kind, 80)],
    )
    web.update(forceNewDeployment=True)
    assert minutes_in_stages(box, web) == minutes


@pytest.mark.parametrize("waits", [True, False])
def test_a_strategy_may_take_its_time_without_tasks_and_at_creation(box, web, waits):
    """The model's LinearConfiguration gives the waits. No source says whether these two deployments take them."""
    box.unknowns.first_deployments_wait = waits
    web.create(settings=LINEAR, desiredCount=0, settle=False)
    assert minutes_in_stages(box, web) == [0, 4 * waits, 0]
    box.unknowns.empty_deployments_wait = not waits
    web.release()
    assert minutes_in_stages(box, web) == [0, 4 * (not waits), 0]


@pytest.mark.parametrize(
    "settings",
    [
        {"bakeTimeInMinutes": 1441},
        {"strategy": "CANARY", "canaryConfiguration": {"canaryPercent": 101}},
        {"strategy": "LINEAR", "linearConfiguration": {"stepPercent": 101}},
        {"strategy": "LINEAR", "linearConfiguration": {"stepBakeTimeInMinutes": 1441}},
    ],
)
def test_a_strategys_steps_and_waits_have_limits(web, settings):
    """The model's CanaryConfiguration and LinearConfiguration, and `service.go` in terraform-provider-aws."""
    with refused("InvalidParameterException.*must be between"):
        web.create(settings=settings)


def test_a_write_to_a_scalable_target_conflicts_with_one_that_is_pending(box, web):
    """Application Auto Scaling's model: ConcurrentUpdateException. hashicorp/terraform-provider-aws#17915."""
    scaling = box.client("application-autoscaling")
    of_ecs = {"ServiceNamespace": "ecs", "ScalableDimension": "ecs:service:DesiredCount"}
    target, other = ({**of_ecs, "ResourceId": f"service/sandbox/{name}"} for name in ("web", "other"))
    web.create(web.create(), name="other")
    scaling.register_scalable_target(**target, MinCapacity=1, MaxCapacity=2)

    def schedule(name):
        scaling.put_scheduled_action(**target, ScheduledActionName=name, Schedule="rate(1 day)")

    def scheduled():
        return [
            one["ScheduledActionName"]
            for one in scaling.describe_scheduled_actions(**target)["ScheduledActions"]
        ]

    def meanwhile():
        with refused("ConcurrentUpdateException"):
            schedule("second")
        with refused("ConcurrentUpdateException"):
            scaling.deregister_scalable_target(**target)
        scaling.register_scalable_target(**other, MinCapacity=1, MaxCapacity=2)
        assert scheduled() == ["first"]

    hook = box.faults.after("PutScheduledAction", meanwhile)
    schedule("first")
    schedule("third")
    assert (hook.hits, scheduled()) == (1, ["first", "third"])


def serve_in(box, web, subnet, address_type):
    """Creates the service behind a target group of that type, and gives the group's targets and their states."""
    group = target_group(box, IpAddressType=address_type)
    web.create(
        web.register("app", {"portMappings": [{"containerPort": 80}]}),
        rollback=False,
        networkConfiguration={"awsvpcConfiguration": {"subnets": [subnet]}},
        loadBalancers=[{"targetGroupArn": group, "containerName": "app", "containerPort": 80}],
    )
    targets = box.client("elbv2").describe_target_health(TargetGroupArn=group)["TargetHealthDescriptions"]
    return {one["Target"]["Id"]: one["TargetHealth"]["State"] for one in targets}


@pytest.mark.parametrize(
    ("dual_stack", "address_type", "registered"),
    [(True, "ipv4", "privateIpv4Address"), (True, "ipv6", "ipv6Address"), (False, "ipv6", "ipv6Address")],
)
def test_a_target_group_registers_the_address_of_its_own_type(box, web, dual_stack, address_type, registered):
    """The models' NetworkInterface and TargetGroup, and the guide's "Using a VPC in dual-stack mode"."""
    targets = serve_in(box, web, ipv6_subnet(box, dual_stack=dual_stack), address_type)
    (interface,) = web.tasks()[0]["containers"][0]["networkInterfaces"]
    assert interface["ipv6Address"].startswith("2001:db8:")
    assert ("privateIpv4Address" in interface) == dual_stack
    assert targets == {interface[registered]: "healthy"}


def test_a_subnet_that_assigns_no_ipv6_addresses_cannot_serve_an_ipv6_target_group(box, web):
    """The guide's "Using a VPC in dual-stack mode". How the deployment then fails is a guess."""
    assert serve_in(box, web, ipv6_subnet(box, dual_stack=True, assigns=False), "ipv6") == {}
    assert web.states()[0][1] == "FAILED"
    assert "failed to register targets" in web.events()


def test_iam_limits_the_size_and_number_of_a_roles_policies(box):
    """IAM User Guide, "IAM and AWS STS quotas"."""

    def document(size):
        statement = {"Effect": "Allow", "Action": "s3:GetObject", "Resource": "arn:aws:s3:::"}
        empty = json.dumps({"Version": "2012-10-17", "Statement": [statement]}, indent=8)
        return empty.replace(":::", ":::" + "a" * (size - len("".join(empty.split()))))

    iam = box.client("iam")
    iam.create_role(RoleName="task", AssumeRolePolicyDocument="{}")
    with refused("PolicySize: 6144"):
        iam.create_policy(PolicyName="large", PolicyDocument=document(6145))
    *fitting, last = (iam.create_policy(PolicyName=f"p{n}", PolicyDocument=document(6144)) for n in range(11))
    for made in fitting:
        iam.attach_role_policy(RoleName="task", PolicyArn=made["Policy"]["Arn"])
    with refused("PoliciesPerRole"):
        iam.attach_role_policy(RoleName="task", PolicyArn=last["Policy"]["Arn"])
    for name in ("first", "first", "second"):
        iam.put_role_policy(RoleName="task", PolicyName=name, PolicyDocument=document(5120))
    with refused("10240 bytes exceeded"):
        iam.put_role_policy(RoleName="task", PolicyName="third", PolicyDocument=document(200))


def test_namespaces_come_in_pages_of_a_hundred(box):
    """Cloud Map's model, ListNamespaces."""
    cloud_map = box.client("servicediscovery")
    for number in range(101):
        cloud_map.create_http_namespace(Name=f"n{number}")
    first = cloud_map.list_namespaces()
    second = cloud_map.list_namespaces(NextToken=first["NextToken"])
    assert (len(first["Namespaces"]), len(second["Namespaces"]), "NextToken" in second) == (100, 1, False)
    with refused("InvalidInput"):
        cloud_map.list_namespaces(MaxResults=101)


def test_a_log_groups_tags_are_read_by_an_arn_without_a_star(box):
    """CloudWatch Logs' model, ListTagsForResource."""
    logs, arn = box.client("logs"), f"arn:aws:logs:{box.region}:{box.account}:log-group:/ecs/web"
    with refused("ResourceNotFoundException"):
        logs.list_tags_for_resource(resourceArn=arn)
    logs.create_log_group(logGroupName="/ecs/web", tags={"team": "shop"})
    assert logs.list_tags_for_resource(resourceArn=arn)["tags"] == {"team": "shop"}
    with refused("Invalid resourceArn"):
        logs.list_tags_for_resource(resourceArn=f"{arn}:*")


def test_a_target_group_is_behind_only_one_load_balancer(box):
    """Model: TargetGroupAssociationLimit. terraform-provider-aws#22005 has its words."""
    first, second = (shifting_balancer(box, "application", 80, prefix) for prefix in ("a", "b"))
    forward = [{"Type": "forward", "TargetGroupArn": first["targetGroupArn"]}]
    rule = {"Priority": 1, "Conditions": [{"Field": "path-pattern", "Values": ["/a"]}], "Actions": forward}
    elb = box.client("elbv2")
    elb.create_rule(ListenerArn=first["advancedConfiguration"]["productionListenerRule"], **rule)
    with refused("cannot be associated with more than one load balancer"):
        elb.create_rule(ListenerArn=second["advancedConfiguration"]["productionListenerRule"], **rule)


@pytest.mark.parametrize("direction", ["ingress", "egress"])
def test_a_security_group_rule_is_refused_twice_and_revoked_once(box, direction):
    """EC2's list of error codes. terraform-provider-aws takes the second code to mean that the rule is gone."""
    ec2 = box.client("ec2")
    authorize, revoke = (
        getattr(ec2, f"{verb}_security_group_{direction}") for verb in ("authorize", "revoke")
    )
    group = ec2.create_security_group(GroupName="tasks", Description="-", VpcId=box.vpc_id)["GroupId"]
    rule = {"IpProtocol": "tcp", "FromPort": 80, "ToPort": 80, "UserIdGroupPairs": [{"GroupId": group}]}
    (made,) = authorize(GroupId=group, IpPermissions=[rule])["SecurityGroupRules"]
    with refused(r"InvalidPermission\.Duplicate"):
        authorize(GroupId=group, IpPermissions=[rule])
    revoke(GroupId=group, SecurityGroupRuleIds=[made["SecurityGroupRuleId"]])
    with refused(r"InvalidSecurityGroupRuleId\.NotFound"):
        revoke(GroupId=group, SecurityGroupRuleIds=[made["SecurityGroupRuleId"]])


def test_two_rules_of_a_listener_cannot_share_a_priority(box):
    """Model: PriorityInUse, of CreateRule and SetRulePriorities."""
    elb = box.client("elbv2")
    reply = {"StatusCode": "404", "ContentType": "text/plain"}
    rule = {
        "ListenerArn": box.listener_arn,
        "Conditions": [{"Field": "path-pattern", "Values": ["/a"]}],
        "Actions": [{"Type": "fixed-response", "FixedResponseConfig": reply}],
    }
    first, _ = (elb.create_rule(**rule, Priority=priority)["Rules"][0]["RuleArn"] for priority in (1, 2))
    with refused("PriorityInUse"):
        elb.create_rule(**rule, Priority=1)
    with refused("PriorityInUse"):
        elb.set_rule_priorities(RulePriorities=[{"RuleArn": first, "Priority": 2}])
    elb.set_rule_priorities(RulePriorities=[{"RuleArn": first, "Priority": 3}])
    elb.create_rule(**rule, Priority=1)
