import random
from contextlib import suppress

import pytest
from botocore.exceptions import ClientError

PORT = {"portMappings": [{"containerPort": 80}]}
EC2 = {"launchType": "EC2", "networkConfiguration": None}


@pytest.mark.parametrize(
    ("count", "low", "high", "floor", "ceiling"),
    [(2, 100, 200, 2, 4), (4, 50, 100, 2, 4), (1, 0, 100, 0, 1), (3, 100, 134, 3, 4)],
)
def test_a_rollout_stays_between_floor_and_ceiling(box, web, count, low, high, floor, ceiling):
    web.create(desiredCount=count, settings={"minimumHealthyPercent": low, "maximumPercent": high})
    new, seen = web.release(), []
    for _ in range(60):
        box.clock.advance(7)
        service = web.describe()
        seen.append((service["runningCount"], service["runningCount"] + service["pendingCount"]))
    assert min(running for running, _ in seen) == floor
    assert max(total for _, total in seen) == ceiling
    assert web.states() == [(new, "COMPLETED")]
    assert {task["taskDefinitionArn"] for task in web.tasks()} == {new}


def test_percentages_that_cannot_progress_are_reported(box, web):
    web.create(settings={"minimumHealthyPercent": 50, "maximumPercent": 150})
    web.release()
    assert not box.settle()
    assert "unable to stop or start tasks" in web.events()


@pytest.mark.parametrize("behaviour", ["crash", "oom", "unhealthy"])
def test_the_breaker_rolls_back_after_12_to_18_minutes(box, web, behaviour):
    good = web.create(rollback=True)
    first, began = web.describe()["deployments"][0]["id"], box.clock.monotonic()
    web.release(behaviour, {"healthCheck": {"command": ["CMD", "true"]}})
    assert box.settle()
    assert 12 <= (box.clock.monotonic() - began) / 60 <= 19
    assert web.states() == [(good, "COMPLETED")]
    assert (web.describe()["deployments"][0]["id"], web.describe()["taskDefinition"]) == (first, good)
    assert [entry["status"] for entry in web.history()] == ["ROLLBACK_SUCCESSFUL", "SUCCESSFUL"]
    assert len(web.tasks("STOPPED")) == 3


def test_without_rollback_the_old_tasks_keep_serving_and_are_replaced(box, web):
    good = web.create(rollback=False)
    bad = web.release("crash")
    box.settle()
    box.faults.stop_task(web.tasks()[0]["taskArn"])
    box.settle()
    assert web.states() == [(bad, "FAILED"), (good, "COMPLETED")]
    assert [task["taskDefinitionArn"] for task in web.tasks()] == [good]
    assert web.history()[0]["status"] == "STOPPED"


def test_without_a_breaker_ecs_never_gives_up(box, web):
    bad = web.create(web.register(box.push("app:v1", "crash")), settle=False)
    box.clock.advance(86400)
    assert web.states() == [(bad, "IN_PROGRESS")]
    assert web.describe()["deployments"][0]["failedTasks"] > 100


def test_a_first_deployment_has_nothing_to_roll_back_to(box, web):
    bad = web.create(web.register(box.push("app:v1", "crash")), rollback=True)
    assert web.states() == [(bad, "FAILED")]
    assert web.history()[0]["status"] == "ROLLBACK_FAILED"
    assert "No rollback candidate" in web.history()[0]["statusReason"]


def test_a_deployment_started_during_a_rollback_cannot_roll_back(box, web):
    web.create(rollback=True)
    web.release()
    box.clock.advance(5)
    web.ecs.stop_service_deployment(
        serviceDeploymentArn=web.history()[0]["serviceDeploymentArn"], stopType="ROLLBACK"
    )
    assert web.history()[0]["status"] == "ROLLBACK_IN_PROGRESS"
    web.release("crash")
    box.settle()
    assert web.history()[0]["status"] == "ROLLBACK_FAILED"


def test_a_superseded_deployment_is_stopped_and_cannot_be_stopped_again(box, web):
    web.create()
    web.release()
    box.clock.advance(35)
    last = web.release()
    box.settle()
    assert web.states() == [(last, "COMPLETED")]
    assert [entry["status"] for entry in web.history()] == ["SUCCESSFUL", "STOPPED", "SUCCESSFUL"]
    with pytest.raises(ClientError, match="ConflictException"):
        web.ecs.stop_service_deployment(serviceDeploymentArn=web.history()[1]["serviceDeploymentArn"])


def test_a_count_that_rises_with_a_new_revision_starts_the_old_one_too(box, web):
    empty = web.create(web.register(box.push("app:v0", "crash")), desiredCount=0)
    assert web.states() == [(empty, "COMPLETED")]
    real = web.register(box.push("app:v1"))
    web.update(taskDefinition=real, desiredCount=2)
    box.settle()
    assert [task["taskDefinitionArn"] for task in web.tasks()] == [real, real]
    assert [task["taskDefinitionArn"][-5:] for task in web.tasks("STOPPED")] == ["web:1", "web:1"]


def test_a_crash_leaves_an_exit_code_and_logs(box, web):
    web.create(
        web.register(box.push("app:v1", "crash", exit_code=3, logs=["boom"]), web.logging()), rollback=False
    )
    task = web.tasks("STOPPED")[0]
    assert (task["stopCode"], task["containers"][0]["exitCode"]) == ("EssentialContainerExited", 3)
    assert web.log_lines(task) == ["boom"]


@pytest.mark.parametrize(
    ("container", "fields", "evidence"),
    [
        ({"image": "123456789012.dkr.ecr.us-east-1.amazonaws.com/app:no"}, {}, "not found"),
        ({}, {"runtimePlatform": {"cpuArchitecture": "ARM64"}}, "matching platform 'linux/arm64'"),
        ({"secrets": [{"name": "A", "valueFrom": "/gone"}]}, {}, "invalid ssm parameters: /gone"),
        (
            {
                "logConfiguration": {
                    "logDriver": "awslogs",
                    "options": {"awslogs-group": "x", "awslogs-region": "us-east-1"},
                }
            },
            {},
            "log group",
        ),
        ({}, {"taskRoleArn": "gone"}, "unable to assume the role 'gone'"),
        ({"environment": [{"name": "SANDBOX_BEHAVIOUR", "value": "oom"}]}, {}, "OutOfMemoryError"),
    ],
)
def test_a_task_that_cannot_run_says_why(box, web, container, fields, evidence):
    bad = web.create(web.register(box.push("app:v1"), container, **fields), rollback=False)
    assert web.states() == [(bad, "FAILED")]
    assert evidence in str(web.tasks("STOPPED")) + web.events()


def test_secrets_and_roles_that_exist_let_a_task_start(box, web):
    box.client("ssm").put_parameter(Name="/a/b", Value="x", Type="String")
    secret = box.client("secretsmanager").create_secret(Name="s", SecretString="{}")["ARN"]
    role = box.client("iam").create_role(RoleName="r", AssumeRolePolicyDocument="{}")["Role"]["Arn"]
    sources = [
        "/a/b",
        f"arn:aws:ssm:{box.region}:{box.account}:parameter/a/b",
        secret[:-7],
        f"{secret}:key::",
    ]
    secrets = [{"name": f"S{index}", "valueFrom": source} for index, source in enumerate(sources)]
    good = web.create(web.register("nginx", {"secrets": secrets}, executionRoleArn=role))
    assert web.states() == [(good, "COMPLETED")]


@pytest.mark.parametrize("consistency", ["enabled", "disabled"])
def test_a_deployment_holds_its_digest_unless_told_not_to(box, web, consistency):
    first = box.push("app:v1")
    web.create(web.register(first, {"versionConsistency": consistency}))
    moved = box.push("app:v1")
    web.update(desiredCount=2)
    box.settle()
    assert set(web.digests()) == {first.digest} | ({moved.digest} if consistency == "disabled" else set())


def test_scaling_out_fails_when_the_held_digest_is_gone(box, web):
    first = box.push("app:v1")
    web.create(web.register(first))
    box.push("app:v1")
    box.client("ecr").batch_delete_image(repositoryName="app", imageIds=[{"imageDigest": first.digest}])
    web.update(desiredCount=2)
    box.settle()
    assert f"failed to resolve ref {first.pinned}" in web.tasks("STOPPED")[0]["stoppedReason"]


def test_an_unhealthy_target_is_stopped_only_after_the_grace_period(box, web):
    balancer = web.target_group()
    revision = web.register(box.push("app:v1", "unhealthy"), PORT)
    web.create(revision, loadBalancers=[balancer], healthCheckGracePeriodSeconds=200, settle=False)

    def health_after(seconds):
        box.clock.advance(seconds)
        answer = box.client("elbv2").describe_target_health(TargetGroupArn=balancer["targetGroupArn"])
        return answer["TargetHealthDescriptions"][0]["TargetHealth"]["Reason"]

    assert [health_after(seconds) for seconds in (40, 180, 40)] == [
        "Elb.InitialHealthChecking",
        "Target.ResponseCodeMismatch",
        "Target.DeregistrationInProgress",
    ]
    assert "failed ELB health checks" in web.tasks("STOPPED")[0]["stoppedReason"]


def test_a_slow_image_and_a_spot_interruption_are_no_failure(box, web):
    slow = web.create(web.register(box.push("app:v1", "slow"), PORT), loadBalancers=[web.target_group()])
    assert box.clock.monotonic() > 240
    box.faults.spot_interruption(web.tasks()[0]["taskArn"])
    box.settle()
    assert (web.states(), web.describe()["runningCount"]) == ([(slow, "COMPLETED")], 1)
    assert [task["stopCode"] for task in web.tasks("STOPPED")] == ["SpotInterruption"]


def test_tasks_are_placed_when_capacity_returns(box, web):
    box.faults.no_capacity()
    revision = web.create()
    assert "unable to place a task" in web.events()
    box.faults.clear()
    box.settle()
    assert web.states() == [(revision, "COMPLETED")]


def test_a_daemon_runs_once_on_each_host(box, web):
    box.add_hosts(2)
    web.create(
        web.register("nginx", networkMode="host"), schedulingStrategy="DAEMON", desiredCount=None, **EC2
    )
    box.add_hosts(1)
    new = web.register("nginx:2", networkMode="host")
    web.update(taskDefinition=new)
    box.settle()
    assert web.states() == [(new, "COMPLETED")]
    assert len({task["containerInstanceArn"] for task in web.tasks()}) == len(web.tasks()) == 3


def test_a_fixed_host_port_blocks_a_rollout_on_a_full_cluster(box, web):
    box.add_hosts(1)
    web.create(web.register("nginx", PORT, networkMode="host"), **EC2)
    web.update(forceNewDeployment=True)
    box.settle()
    assert "already using a port" in web.events()


def test_one_bad_host_delays_a_rollout(box, web):
    bad, _ = box.add_hosts(2)
    box.faults.bad_host(bad)
    revision = web.create(web.register("nginx", networkMode="bridge"), **EC2)
    (failed,) = web.tasks("STOPPED")
    hosts = web.ecs.describe_container_instances(
        cluster="sandbox", containerInstances=[failed["containerInstanceArn"]]
    )
    assert hosts["containerInstances"][0]["ec2InstanceId"] == bad
    assert web.states() == [(revision, "COMPLETED")]


def test_a_stale_host_runs_its_cached_image_and_ecs_reports_steady(box, web):
    stale, _ = box.add_hosts(2)
    old = box.push("app:v1")
    revision = web.create(web.register(old, networkMode="bridge"), desiredCount=2, **EC2)
    new = box.push("app:v1")
    box.faults.stale_host(stale)
    web.update(forceNewDeployment=True)
    box.settle()
    assert (web.states(), set(web.digests())) == ([(revision, "COMPLETED")], {old.digest, new.digest})


def test_tasks_can_carry_an_injected_container_and_no_digest(box, web):
    box.faults.inject_container("proxy")
    box.faults.no_digests()
    web.create()
    assert [(c["name"], c.get("imageDigest")) for c in web.tasks()[0]["containers"]] == [
        ("app", None),
        ("proxy", None),
    ]


@pytest.mark.parametrize(
    ("settings", "minutes"),
    [
        ({"strategy": "BLUE_GREEN"}, 5),
        ({"strategy": "CANARY"}, 15),
        ({"strategy": "LINEAR", "linearConfiguration": {"stepPercent": 25, "stepBakeTimeInMinutes": 2}}, 11),
    ],
)
def test_both_revisions_run_until_the_bake_ends(box, web, settings, minutes):
    web.create(settings={**settings, "bakeTimeInMinutes": 5})
    new = web.release()
    box.clock.advance(60 * minutes + 60)
    arn = web.history()[0]["serviceDeploymentArn"]
    (rollout,) = web.ecs.describe_service_deployments(serviceDeploymentArns=[arn])["serviceDeployments"]
    assert (rollout["lifecycleStage"], len(web.tasks())) == ("BAKE_TIME", 2)
    box.clock.advance(60)
    assert web.states() == [(new, "COMPLETED")]


def test_an_alarm_rolls_back_unless_it_was_firing_at_the_start(box, web):
    alarms = box.client("cloudwatch")
    alarms.put_metric_alarm(AlarmName="5xx", EvaluationPeriods=1, ComparisonOperator="GreaterThanThreshold")
    good = web.create(settings={"alarms": {"alarmNames": ["5xx"], "enable": True, "rollback": True}})
    web.release()
    box.clock.advance(200)
    alarms.set_alarm_state(AlarmName="5xx", StateValue="ALARM", StateReason="test")
    box.settle()
    assert web.states() == [(good, "COMPLETED")]
    fix = web.release()
    box.settle()
    assert web.states() == [(fix, "COMPLETED")]


@pytest.mark.parametrize(
    ("behaviour", "command", "code"), [("healthy", "up", 0), ("crash", "up", 1), ("healthy", "exit 7", 7)]
)
def test_a_one_off_task_ends_with_an_exit_code_and_logs(box, web, behaviour, command, code):
    web.ecs.run_task(
        cluster="sandbox",
        taskDefinition=web.register(box.push("app:v1", behaviour), web.logging()),
        launchType="FARGATE",
        networkConfiguration=web.network,
        overrides={"containerOverrides": [{"name": "app", "command": ["sh", "-c", command]}]},
    )
    box.settle()
    (task,) = web.tasks("STOPPED")
    assert task["containers"][0]["exitCode"] == code
    assert web.log_lines(task)


def disturb(box, web, dice):
    match dice.randrange(7):
        case 0 | 1:
            behaviour = dice.choice(["healthy", "crash", "slow", "unhealthy"])
            web.release(behaviour, {"healthCheck": {"command": ["x"]}})
        case 2:
            web.update(desiredCount=dice.randrange(5))
        case 3 if tasks := web.tasks():
            box.faults.spot_interruption(dice.choice(tasks)["taskArn"])
        case 4:
            with suppress(web.ecs.exceptions.ConflictException):
                web.ecs.stop_service_deployment(serviceDeploymentArn=web.history()[0]["serviceDeploymentArn"])
        case 5:
            box.faults.no_capacity(dice.random() < 0.4)
    box.clock.advance(dice.choice([0, 1, 20, 45, 100, 900, 5000]))


def test_a_healthy_release_completes_whatever_came_before(box, web):
    for seed in range(100):
        box.reset()
        dice = random.Random(seed)
        low, high = dice.choice([(100, 200), (0, 100), (50, 200)])
        rollback, count = dice.choice([None, True, False]), dice.randrange(4)
        strategy = dice.choice(["ROLLING"] * 3 + ["BLUE_GREEN", "CANARY"])
        settings = {"minimumHealthyPercent": low, "maximumPercent": high, "strategy": strategy}
        web.create(rollback=rollback, desiredCount=count, settings=settings, settle=dice.random() < 0.7)
        for _ in range(12):
            disturb(box, web, dice)
        box.faults.clear()
        last = web.release()
        assert box.settle(), seed
        assert web.states() == [(last, "COMPLETED")], seed
        assert len(web.tasks()) == web.describe()["desiredCount"], seed
