"""The guides to secrets, pull requests and alerts, each run from its page's own blocks."""

import json
import os
import re
import shlex
import sys
from contextlib import contextmanager

import pytest
import yaml
from jsonpath_ng import parse
from moto.events.models import EventPattern

from tests.docs.pages import block_with, blocks
from tests.docs.shell import run
from tests.support.cli import on_service, steady_ecs
from tests.support.ecs import Seen, target_group
from tests.support.examples import grants_of, targets_of
from tests.support.shared_stack import fresh
from tests.support.stacks import Stack
from tests.support.state_machine import ExecutionFailed, as_cause, execute
from tests.test_workflows import problems

SECRETS, PULL_REQUESTS, ALERTS = (f"docs/{name}.md" for name in ("secrets", "pull-requests", "alerts"))


def stack_of(page, box, directory, **config):
    stack = Stack(box, directory, "\n".join(block.text for block in blocks(page, "py")))
    config |= {
        "cluster": box.cluster,
        "subnets": ",".join(box.subnets),
        "image": box.push("web:v1").reference,
    }
    stack.cli("config", "set-all", *(f"--plaintext={key}={value}" for key, value in config.items()))
    return stack


# Secrets


def follow(block, stack, answers):
    """Runs a block's commands, and answers each that asks for a secret."""
    script = re.sub(r"pulumi config set --secret (\w+)", r'printf %s "$\1" | \g<0>', block.text)
    env = {**stack.env, **answers, "PULUMI_SKIP_CONFIRMATIONS": "true"}
    return run(script.replace("--cluster prod", "--cluster sandbox"), stack.directory, env)


def secrets_given(box, container):
    """Each variable's value, read as ECS reads it."""

    def value(source):
        if ":ssm:" in source:
            reply = box.client("ssm").get_parameter(
                Name=source.partition(":parameter/")[2], WithDecryption=True
            )
            return reply["Parameter"]["Value"]
        parts = source.split(":")
        text = box.client("secretsmanager").get_secret_value(SecretId=":".join(parts[:7]))["SecretString"]
        return json.loads(text)[parts[7]] if parts[7:] else text

    return {secret["name"]: value(secret["valueFrom"]) for secret in container["secrets"]}


@pytest.mark.engine
def test_secrets_reach_the_container_and_its_migration_and_are_rotated(live_box, tmp_path):
    box, seen = live_box, Seen(live_box)
    stack = stack_of(SECRETS, box, tmp_path)
    answers = {"apiToken": "token-one", "databasePassword": 'hunter"two', "signingKey": "signing-three"}
    output = follow(block_with(SECRETS, "--secret signingKey"), stack, answers)

    expected = dict(zip(("API_TOKEN", "DATABASE_PASSWORD", "SIGNING_KEY"), answers.values(), strict=True))
    assert secrets_given(box, seen.container()) == expected
    (migration,) = box.calls.of("RunTask")
    migrated_on = seen.ecs.describe_task_definition(taskDefinition=migration.params["taskDefinition"])
    assert secrets_given(box, migrated_on["taskDefinition"]["containerDefinitions"][0]) == expected

    stored = {found["Name"][:3]: found for found in box.client("secretsmanager").list_secrets()["SecretList"]}
    sources = {secret["name"]: secret["valueFrom"] for secret in seen.container()["secrets"]}
    needed = {
        "secretsmanager:GetSecretValue": [stored["api"]["ARN"], stored["dat"]["ARN"]],
        "ssm:GetParameters": [sources["SIGNING_KEY"]],
        "kms:Decrypt": [stored["dat"]["KmsKeyId"]],
    }
    granted = grants_of(box, seen.revision["executionRoleArn"])
    assert {action: granted[action]["Resource"] for action in needed} == needed
    assert not needed.keys() & grants_of(box, seen.revision["taskRoleArn"]).keys()

    history, digests, old_tasks = seen.history, seen.digests(), {task["taskArn"] for task in seen.tasks}
    output += follow(block_with(SECRETS, "steady-ecs restart"), stack, {"apiToken": "token-four"})
    assert secrets_given(box, seen.container()) == expected | {"API_TOKEN": "token-four"}
    assert seen.since(history) == (0, 1)
    assert seen.digests() == digests != []
    assert not old_tasks & {task["taskArn"] for task in seen.tasks}

    sent_to_ecs = [call.params for call in box.calls.of("ecs:*")]
    readable = f"{output} {stack.export()} {sent_to_ecs} {(tmp_path / 'Pulumi.dev.yaml').read_text()}"
    assert re.findall("token-one|hunter|signing-three|token-four", readable) == []


# Pull requests

WORKFLOW = block_with(PULL_REQUESTS, "pull_request_target:").text
JOB = yaml.safe_load(WORKFLOW)["jobs"]["preview"]
EXPRESSION = re.compile(r"\$\{\{ (.*?) \}\}")
# The runner's tools that would need a network. `gh` answers from the pull request in $PULL_REQUEST.
TOOLS = {
    "aws": "echo password",
    "pip": "",
    "docker": 'case $1 in login) cat;; push) steady-ecs-sandbox push "$2";; esac',
    "gh": shlex.join(
        [
            sys.executable,
            "-c",
            "import functools, json, os, sys\n"
            "assert sys.argv[1:4] == ['api', 'repos/acme/shop/pulls/42', '--jq']\n"
            "print(functools.reduce(dict.get, sys.argv[4].split('.')[1:], json.loads(os.environ['PULL_REQUEST'])))",
        ]
    )
    + ' "$@"',
}


def test_the_workflow_passes_actionlint():
    assert problems(WORKFLOW) is None


def test_the_workflow_skips_forks_takes_turns_and_uses_no_text_of_a_pull_request():
    assert JOB["if"] == "github.event.pull_request.head.repo.full_name == github.repository"
    concurrency = yaml.safe_load(WORKFLOW)["concurrency"]
    assert concurrency == {"group": "preview-${{ github.event.number }}", "cancel-in-progress": False}
    from_github = {found for found in EXPRESSION.findall(WORKFLOW) if "github." in found}
    assert from_github == {f"github.{key}" for key in ("event.number", "run_id", "run_attempt", "token")}
    assert [step for step in JOB["steps"] if "${{" in step.get("run", "")] == []


class Runner:
    """Runs the job's scripts for pull request 42, each time in a new checkout."""

    def __init__(self, box, directory):
        self.box, self.directory, self.runs = box, directory, 0
        self.repository = box.client("ecr").create_repository(repositoryName="web")["repository"]
        for name in ("tools", "state"):
            (directory / name).mkdir()
        for name, script in TOOLS.items():
            (directory / "tools" / name).write_text(f"#!/bin/sh\n{script}\n")
            (directory / "tools" / name).chmod(0o755)
        self.env = box.env | {
            "PATH": f"{directory / 'tools'}{os.pathsep}{box.env['PATH']}",
            "PULUMI_BACKEND_URL": f"file://{directory / 'state'}",
            "GITHUB_REPOSITORY": "acme/shop",
            "GITHUB_OUTPUT": str(directory / "outputs"),
            "GITHUB_STEP_SUMMARY": str(directory / "summary"),
        }

    def run(self, state):
        """`state` is the pull request's when the job starts. Returns the job's summary."""
        self.runs += 1
        workspace, context = self._check_out(), self._context()
        for name in ("outputs", "summary"):
            (self.directory / name).write_text("")
        env = self.env | {"PULL_REQUEST": json.dumps({"state": state, "head": {"sha": "c0ffee"}})}
        for step in JOB["steps"]:
            name, _, wanted = step.get("if", "").partition(" == ")
            if "run" not in step or (name and repr(context[name]) != wanted):
                continue
            given = JOB["env"] | step.get("env", {})
            variables = {key: EXPRESSION.sub(lambda m: context[m[1]], text) for key, text in given.items()}
            run(step["run"], workspace / step.get("working-directory", ""), env | variables)
            for line in (self.directory / "outputs").read_text().splitlines():
                key, _, value = line.partition("=")
                context[f"steps.now.outputs.{key}"] = value
        assert context["steps.now.outputs.commit"] == "c0ffee"
        return (self.directory / "summary").read_text()

    def stacks(self):
        return json.loads(run("pulumi stack ls --all --json", self.directory, self.env))

    def _context(self):
        return {
            "github.event.number": "42",
            "github.run_id": str(self.runs),
            "github.run_attempt": "1",
            "github.token": "",
            "secrets.PULUMI_ACCESS_TOKEN": "",
            "vars.ECR_REPOSITORY_URL": self.repository["repositoryUri"],
        }

    def _check_out(self):
        workspace = self.directory / f"run-{self.runs}"
        (workspace / "trusted/preview").mkdir(parents=True)
        for name in ("preview/__main__.py", "preview/Pulumi.yaml"):
            text = block_with(PULL_REQUESTS, f"# {name}").text.replace("LISTENER_ARN", self.box.listener_arn)
            (workspace / "trusted" / name).write_text(text.replace("SUBNET_IDS", ",".join(self.box.subnets)))
        return workspace


@pytest.mark.engine
def test_a_pull_request_is_served_updated_and_removed_without_a_trace(live_box, tmp_path):
    box, runner, seen = live_box, Runner(live_box, tmp_path), Seen(live_box, "preview-pr-42-web", "previews")
    seen.ecs.create_cluster(clusterName="previews")
    target_group(box, "other")

    def rules():
        found = box.client("elbv2").describe_rules(ListenerArn=box.listener_arn)["Rules"]
        return {rule["Priority"]: rule for rule in found}

    def images():
        found = box.client("ecr").describe_images(repositoryName="web")["imageDetails"]
        return {tag: image["imageDigest"] for image in found for tag in image["imageTags"]}

    shared = rules()
    for tag in ("pr-42-1.1", "pr-42-2.1"):
        assert runner.run("open") == "http://pr-42.preview.example.com\n"
        assert seen.digests() == [images()[tag]]
    (condition,), (action,) = rules()["1042"]["Conditions"], rules()["1042"]["Actions"]
    assert condition["HostHeaderConfig"]["Values"] == ["pr-42.preview.example.com"]
    assert (3000, "healthy") in targets_of(box, action["TargetGroupArn"])

    # The run of the close, and then that of a push which lost the race against it.
    for _ in range(2):
        runner.run("closed")
        assert seen.ecs.list_services(cluster="previews")["serviceArns"] == []
        assert rules() == shared
        assert runner.stacks() == []

    box.settle()
    assert len(images()) == 4  # Each has a keep-tag too.
    steady_ecs(box, *shlex.split(block_with(PULL_REQUESTS, "steady-ecs prune").text)[1:])
    assert images().keys() == {"pr-42-1.1", "pr-42-2.1"}
    assert seen.ecs.list_task_definitions(status="ACTIVE")["taskDefinitionArns"] == []


# Alerts


def event(source, kind, detail, *resources):
    return {"source": f"aws.{source}", "detail-type": kind, "resources": list(resources), "detail": detail}


def task_event(task):
    detail = json.loads(json.dumps(task, default=str))
    return event("ecs", "ECS Task State Change", detail, task["taskArn"])


def call_event(operation, params):
    detail = {"eventSource": "ecs.amazonaws.com", "eventName": operation, "requestParameters": params}
    return event("ecs", "AWS API Call via CloudTrail", detail)


class Alerts:
    """The page's stack, and what its rules make of events."""

    def __init__(self, box, directory):
        self.box, self.seen = box, Seen(box)
        stack_of(ALERTS, box, directory, email="on-call@example.com").up()
        box.clock.speed = 0
        self.rules = {rule["Name"]: rule for rule in box.client("events").list_rules()["Rules"]}
        (self.topic,) = [topic["TopicArn"] for topic in box.client("sns").list_topics()["Topics"]]
        (self.alarm,) = box.client("cloudwatch").describe_alarms()["MetricAlarms"]

    def matching(self, event):
        return [
            name
            for name, rule in self.rules.items()
            if rule["State"] == "ENABLED" and EventPattern.load(rule["EventPattern"]).matches_event(event)
        ]

    def published(self, *events):
        messages = []
        for one in events:
            for rule in self.matching(one):
                for target in self.box.client("events").list_targets_by_rule(Rule=rule)["Targets"]:
                    assert target["Arn"] == self.topic
                    text = json.loads(target["InputTransformer"]["InputTemplate"])
                    for name, path in target["InputTransformer"]["InputPathsMap"].items():
                        text = text.replace(f"<{name}>", parse(path).find(one)[0].value)
                    messages.append(text)
        return messages

    def counted(self, *events):
        """Those that the alarm counts."""
        (dimension,) = self.alarm["Dimensions"]
        assert dimension["Name"] == "RuleName"
        return [one for one in events if dimension["Value"] in self.matching(one)]

    @contextmanager
    def recording(self):
        """Yields two lists, which it fills at the end: an event for each call to ECS, and for each stopped task."""
        self.box.settle()
        earlier, calls, tasks = self._stopped(), [], []
        self.box.calls.clear()
        yield calls, tasks
        calls += [call_event(call.operation, call.params) for call in self.box.calls.of("ecs:*")]
        self.box.settle()
        tasks += [task_event(task) for arn, task in self._stopped().items() if arn not in earlier]

    def deploy(self, tag, *arguments, behaviour="healthy", code=0):
        image = self.box.push(f"web:{tag}", behaviour=behaviour)
        on_service(self.box, "deploy", "--image", f"app={image.reference}", *arguments, code=code)

    def _stopped(self):
        ecs, cluster = self.seen.ecs, self.box.cluster
        arns = ecs.list_tasks(cluster=cluster, desiredStatus="STOPPED")["taskArns"]
        tasks = ecs.describe_tasks(cluster=cluster, tasks=arns)["tasks"] if arns else []
        return {task["taskArn"]: task for task in tasks}


@pytest.mark.engine
class TestAlerts:
    @pytest.fixture(scope="class")
    @staticmethod
    def alerts(sandbox, tmp_path_factory):
        return Alerts(fresh(sandbox), tmp_path_factory.mktemp("alerts"))

    def test_rules_and_alarms_may_publish_to_a_topic_with_a_subscriber(self, alerts):
        sns = alerts.box.client("sns")
        policy = json.loads(sns.get_topic_attributes(TopicArn=alerts.topic)["Attributes"]["Policy"])
        allowed = {
            one["Principal"]["Service"]: one.get("Condition")
            for one in policy["Statement"]
            if (one["Effect"], one["Action"], one["Resource"]) == ("Allow", "sns:Publish", alerts.topic)
        }
        assert allowed == {
            "events.amazonaws.com": None,
            "cloudwatch.amazonaws.com": {"StringEquals": {"aws:SourceAccount": alerts.box.account}},
        }
        (subscription,) = sns.list_subscriptions_by_topic(TopicArn=alerts.topic)["Subscriptions"]
        assert subscription["Endpoint"] == "on-call@example.com"
        assert alerts.alarm["AlarmActions"] == [alerts.topic]

    def test_routine_stops_alert_nobody(self, alerts):
        box = alerts.box
        with alerts.recording() as (calls, tasks):
            alerts.deploy("good")
            on_service(box, "scale", "--count", "3")
            first, second, _ = (task["taskArn"] for task in alerts.seen.tasks)
            box.faults.spot_interruption(first)
            alerts.seen.ecs.stop_task(cluster=box.cluster, task=second)
            box.settle()
            on_service(box, "scale", "--count", "1")
        codes = {"ServiceSchedulerInitiated", "SpotInterruption", "UserInitiated"}
        assert {task["detail"]["stopCode"] for task in tasks} == codes
        assert alerts.counted(*tasks) == alerts.published(*calls, *tasks) == []

    @pytest.mark.parametrize("behaviour", ["crash", "oom"])
    def test_a_release_that_steady_ecs_stops_is_published_and_its_tasks_count(self, alerts, behaviour):
        with alerts.recording() as (calls, tasks):
            alerts.deploy(behaviour, behaviour=behaviour, code=4)
        listed = alerts.seen.ecs.list_service_deployments(cluster=alerts.box.cluster, service="web")
        arn = listed["serviceDeployments"][0]["serviceDeploymentArn"]
        assert alerts.published(*calls, *tasks) == [f"A deployment was stopped: {arn}"]
        assert len(alerts.counted(*tasks)) >= 2

        of_neighbour = {"serviceDeploymentArn": arn.replace("/web/", "/web-admin/")}
        assert alerts.published(call_event("StopServiceDeployment", of_neighbour)) == []
        dead = alerts.counted(*tasks)[0]["detail"]
        for other in ({"group": "service:web-admin"}, {"clusterArn": "x"}, {"lastStatus": "DEPROVISIONING"}):
            assert alerts.counted(task_event(dead | other)) == []

    @pytest.mark.parametrize("failure", ["container health", "ELB health", "CannotPullContainerError"])
    def test_tasks_that_fail_a_health_check_or_cannot_start_count(self, alerts, failure):
        """Another tool deploys them, so they go on dying until the circuit breaker rolls back."""
        box, seen = alerts.box, alerts.seen
        image = box.push(f"web:{failure.split()[0]}", behaviour="unhealthy").reference
        container = {"name": "app", "image": image, "portMappings": [{"containerPort": 80}]}
        changes = {}
        if failure == "container health":
            container["healthCheck"] = {"command": ["CMD", "true"]}
        elif failure == "ELB health":
            route = {"targetGroupArn": target_group(box), "containerName": "app", "containerPort": 80}
            changes["loadBalancers"] = [route]
        else:
            container["image"] += "-missing"
        task = {
            key: seen.revision[key] for key in ("family", "networkMode", "cpu", "memory", "executionRoleArn")
        }
        revision = seen.ecs.register_task_definition(**task, containerDefinitions=[container])[
            "taskDefinition"
        ]
        with alerts.recording() as (_, tasks):
            seen.update(taskDefinition=revision["taskDefinitionArn"], **changes)
        failed = [task for task in tasks if failure in task["detail"]["stoppedReason"]]
        assert alerts.counted(*tasks) == failed
        assert len(failed) >= alerts.alarm["Threshold"]

    @pytest.mark.parametrize(
        ("name", "service", "alerted"),
        [
            ("FAILED", "", True),
            ("FAILED", "-admin", False),
            ("IN_PROGRESS", "", False),
            ("COMPLETED", "", False),
        ],
    )
    def test_only_this_services_failure_by_the_circuit_breaker_is_published(
        self, alerts, name, service, alerted
    ):
        arn = alerts.seen.service["serviceArn"] + service
        detail = {"eventName": f"SERVICE_DEPLOYMENT_{name}", "deploymentId": alerts.seen.deployment}
        messages = alerts.published(event("ecs", "ECS Deployment State Change", detail, arn))
        assert messages == [f"A deployment failed: {arn}"] * alerted

    @pytest.mark.parametrize(("option", "code"), [("--before", 5), ("--verify", 4)])
    def test_a_failed_migration_or_verification_is_not_seen_as_the_page_says(self, alerts, option, code):
        with alerts.recording() as (calls, tasks):
            alerts.deploy(option.strip("-"), option, "false", code=code)
        assert tasks
        assert alerts.counted(*tasks) == alerts.published(*calls, *tasks) == []

    def test_a_failed_scheduled_task_is_published_once_and_without_its_command(self, alerts):
        box, machines = alerts.box, alerts.box.client("stepfunctions")
        (arn,) = [found["stateMachineArn"] for found in machines.list_state_machines()["stateMachines"]]
        definition = machines.describe_state_machine(stateMachineArn=arn)["definition"]
        execution = f"{arn.replace(':stateMachine:', ':execution:')}:nightly"

        def ended(status, machine=arn, **more):
            detail = {"executionArn": execution, "stateMachineArn": machine, "status": status, **more}
            return event("states", "Step Functions Execution Status Change", detail, execution)

        def stopped(task):
            box.settle()
            return as_cause(
                alerts.seen.ecs.describe_tasks(cluster=box.cluster, tasks=[task["taskArn"]])["tasks"][0]
            )

        with alerts.recording() as (_, tasks), pytest.raises(ExecutionFailed):
            execute(box, json.loads(definition.replace("build-sitemap", "false")), failure=stopped)
        assert [task["detail"]["stopCode"] for task in tasks] == ["EssentialContainerExited"]
        error, cause = as_cause(tasks[0]["detail"])
        for failed in (ended("FAILED", error=error, cause=cause), ended("TIMED_OUT")):
            assert alerts.published(failed, *tasks) == [f"A scheduled task failed: {execution}"]
        assert alerts.counted(*tasks) == []
        assert (
            alerts.published(*map(ended, ["RUNNING", "SUCCEEDED", "ABORTED"]), ended("FAILED", f"{arn}2"))
            == []
        )
