"""The real engine, through the bridge, against the real provider."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.support.stacks import Stack

pytestmark = [pytest.mark.engine, pytest.mark.pinned_engine]

LIFECYCLE = """
    import json
    import pulumi
    import pulumi_aws as aws

    second = SECOND
    role = aws.iam.Role("role", path="/b/" if second else "/a/", assume_role_policy={
        "Version": "2012-10-17",
        "Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "ecs"}}],
    })
    task = aws.ecs.TaskDefinition(
        "task", family="web", task_role_arn=role.arn,
        container_definitions=pulumi.Output.secret(
            json.dumps([{"name": "app", "image": "app", "memory": 128, "command": ["secret-text"]}])),
    )
    service = aws.ecs.Service(
        "service", name="web", cluster="sandbox", task_definition=task.arn, desired_count=0,
        tags={"release": "2" if second else "1"},
        opts=pulumi.ResourceOptions(ignore_changes=["desiredCount"]),
    )
    aws.cloudwatch.LogGroup("logs", name="logs", retention_in_days=7)
    aws.cloudwatch.LogGroup("lost", name="lost")
    aws.ssm.Parameter("token", name="token", type="SecureString", value="sensitive-text",
                      description=pulumi.Output.secret("secret-text"))
    vpc = aws.ec2.get_vpc(default=True)
    group = aws.ec2.SecurityGroup("group", vpc_id=vpc.id)
    aws.vpc.SecurityGroupIngressRule("rule", security_group_id=group.id, ip_protocol="tcp", from_port=80,
                                     to_port=81 if second else 80, cidr_ipv4="10.0.0.0/8")
    aws.lb.TargetGroup("targets", name="targets", port=81 if second else 80, protocol="HTTP", vpc_id=vpc.id,
                       deregistration_delay=30, health_check={"path": "/up"})
    pulumi.export("family", task.family.apply(str.upper))
    pulumi.export("service", service.id)
    pulumi.export("role", role.name)
"""


def operations(result, name):
    return [operation for operation, _, resource in result.steps if resource == name]


def test_a_stack_is_created_refreshed_changed_and_destroyed(live_box, tmp_path):
    ecs, logs, iam = live_box.client("ecs"), live_box.client("logs"), live_box.client("iam")
    stack = Stack(live_box, tmp_path, LIFECYCLE.replace("SECOND", "False"))

    preview = stack.preview()
    assert preview.outputs["family"] == "WEB"
    assert "service: output<string>" in preview.output
    assert ecs.list_task_definitions()["taskDefinitionArns"] == []

    created = stack.up()
    assert created.changes == preview.changes == {"create": 10}
    arn = created.outputs["service"]
    assert ecs.list_services(cluster="sandbox")["serviceArns"] == [arn]
    assert (
        live_box.client("ssm").get_parameter(Name="token", WithDecryption=True)["Parameter"]["Value"]
        == "sensitive-text"
    )
    for secret in ("sensitive-text", "secret-text"):
        assert secret not in json.dumps(stack.export()) + preview.output + created.output
        assert secret not in json.dumps(preview.events + created.events)

    assert stack.preview().changes == {}

    ecs.update_service(cluster="sandbox", service="web", desiredCount=2)
    ecs.tag_resource(resourceArn=arn, tags=[{"key": "stray", "value": "yes"}])
    logs.put_retention_policy(logGroupName="logs", retentionInDays=1)
    logs.delete_log_group(logGroupName="lost")
    refreshed = stack.refresh()
    assert (operations(refreshed, "logs"), operations(refreshed, "lost")) == (["update"], ["delete"])
    state = stack.export()["deployment"]["resources"]
    assert [item["inputs"]["retentionInDays"] for item in state if item.get("id") == "logs"] == [1]
    assert "secret-text" not in json.dumps(state)

    stack.write(LIFECYCLE.replace("SECOND", "True"))
    changed = stack.up()
    assert changed.diff("logs") == {"retentionInDays": "update"}
    assert changed.diff("role") == {"path": "update-replace"}
    assert operations(changed, "role") == ["create-replacement", "replace", "delete-replaced"]
    assert operations(changed, "targets") == ["delete-replaced", "replace", "create-replacement"]
    assert operations(changed, "rule") == ["update"]
    assert operations(changed, "token") == operations(changed, "group") == []
    assert [role["RoleName"] for role in iam.list_roles(PathPrefix="/b/")["Roles"]] == [
        changed.outputs["role"]
    ]
    assert changed.outputs["role"] != created.outputs["role"]
    [service] = ecs.describe_services(cluster="sandbox", services=["web"], include=["TAGS"])["services"]
    assert service["taskDefinition"].endswith("web:2")
    assert service["desiredCount"] == 2
    assert {tag["key"]: tag["value"] for tag in service["tags"]} == {"release": "2"}

    assert stack.destroy().changes == {"delete": 10}
    assert logs.describe_log_groups()["logGroups"] == []
    assert ecs.list_services(cluster="sandbox")["serviceArns"] == []


def test_imports_explicit_providers_dynamic_providers_and_policies_work_together(live_box, tmp_path):
    logs = live_box.client("logs")
    for name in ("adopted", "read"):
        logs.create_log_group(logGroupName=name)
        logs.put_retention_policy(logGroupName=name, retentionInDays=3)
    pack = tmp_path / "pack"
    pack.mkdir()
    (pack / "PulumiPolicy.yaml").write_text("runtime: python\n")
    (pack / "__main__.py").write_text(
        "from pulumi_policy import *\n"
        "def rule(args, report):\n"
        "    if args.name == 'far': report(f'keeps {args.props[\"retentionInDays\"]:.0f} days')\n"
        "PolicyPack('pack', [ResourceValidationPolicy('rule', 'A rule', rule)], EnforcementLevel.ADVISORY)\n"
    )
    program = """
        import pulumi
        import pulumi_aws as aws
        from pulumi import ResourceOptions, dynamic

        class Doubler(dynamic.ResourceProvider):
            def create(self, props):
                return dynamic.CreateResult("id", {"days": props["days"] * 2})

        class Double(dynamic.Resource):
            pass

        aws.cloudwatch.LogGroup("adopted", name="adopted", retention_in_days=3,
                                opts=ResourceOptions(import_="adopted"))
        read = aws.cloudwatch.LogGroup.get("read", "read")
        pulumi.export("days", Double(Doubler(), "twice", {"days": read.retention_in_days}).days)

        other = aws.Provider("other", region="eu-west-1", default_tags={"tags": {"team": "a"}},
                             assume_roles=[{"role_arn": "arn:aws:iam::210987654321:role/deploy"}])
        far = aws.cloudwatch.LogGroup("far", name="far", retention_in_days=5,
                                      opts=ResourceOptions(provider=other))
        pulumi.export("far", [far.arn, far.tags_all])
        pulumi.export("near", aws.get_region().region)
    """
    decoys = tmp_path / "bin"
    decoys.mkdir()
    for name in ("pulumi", "pulumi-resource-aws", "pulumi-resource-pulumi-python", "pulumi-language-python"):
        (decoys / name).write_text("#!/bin/sh\nexit 1\n")
        (decoys / name).chmod(0o755)
    path = os.pathsep.join([live_box.env["PATH"], str(decoys)])
    result = Stack(live_box, tmp_path / "stack", program).up(policy_packs=[pack], env={"PATH": path})
    assert operations(result, "adopted") == ["import"]
    assert "keeps 5 days" in result.output
    assert result.outputs == {
        "days": 6,
        "far": ["arn:aws:logs:eu-west-1:210987654321:log-group:far", {"team": "a"}],
        "near": "us-east-1",
    }


IGNORED_TAG = """
    import os
    import pulumi
    import pulumi_aws as aws

    def declare_tags_all(args):
        if "DECLARE" in os.environ:
            args.props["tagsAll"] = {}
        return pulumi.ResourceTransformationResult(args.props, args.opts)

    aws.cloudwatch.LogGroup("logs", name="logs", tags={"release": os.environ["RELEASE"]},
        opts=pulumi.ResourceOptions(ignore_changes=["tags.a:b", "tagsAll.a:b"],
                                    transformations=[declare_tags_all]))
"""


@pytest.mark.slow
def test_a_path_under_tags_all_needs_that_map_in_the_programs_inputs(live_box, tmp_path):
    """The engine applies ignored paths before Check, when only the old inputs have `tagsAll`."""
    logs, stack = live_box.client("logs"), Stack(live_box, tmp_path, IGNORED_TAG)
    stack.up(env={"RELEASE": "1"})
    arn = logs.describe_log_groups()["logGroups"][0]["arn"].removesuffix(":*")
    logs.tag_resource(resourceArn=arn, tags={"a:b": "x"})
    assert "cannot ignore changes" in stack.preview(env={"RELEASE": "1"}, expect_failure=True).output
    stack.up(env={"RELEASE": "2", "DECLARE": "yes"}, refresh=True)
    assert logs.list_tags_for_resource(resourceArn=arn)["tags"] == {"release": "2", "a:b": "x"}

    state = stack.export()
    del state["deployment"]["resources"][-1]["inputs"]["tagsAll"]
    (tmp_path / "older.json").write_text(json.dumps(state))
    stack.cli("stack", "import", "--file", "older.json")
    assert stack.preview(env={"RELEASE": "2", "DECLARE": "yes"}).changes == {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("properties", "message"),
    [
        (
            {"retentionDays": 7},
            "retentionDays: terraform-provider-aws, as pinned in the sandbox, has no such",
        ),
        ({"retentionInDays": 8}, "retentionInDays: expected retention_in_days to be one of"),
    ],
)
def test_a_bad_input_is_refused_before_anything_changes(live_box, tmp_path, properties, message):
    program = f"""
        import pulumi
        pulumi.CustomResource("aws:cloudwatch/logGroup:LogGroup", "logs", {properties!r})
    """
    assert message in Stack(live_box, tmp_path, program).up(expect_failure=True).output
    assert live_box.client("logs").describe_log_groups()["logGroups"] == []


WAITING = """
    import pulumi
    import pulumi_aws as aws

    # Nothing can place this task, so the provider waits until its timeout.
    task = aws.ecs.TaskDefinition(
        "task", family="web",
        container_definitions='[{"name": "app", "image": "missing", "memory": 128}]')
    aws.ecs.Service("service", name="web", cluster="sandbox", task_definition=task.arn, desired_count=1,
                    wait_for_steady_state=True,
                    opts=pulumi.ResourceOptions(custom_timeouts=pulumi.CustomTimeouts(create="TIMEOUT")))
"""


@pytest.mark.slow
def test_a_resource_that_times_out_after_it_was_created_stays_in_the_state(live_box, tmp_path):
    stack = Stack(live_box, tmp_path, WAITING.replace("TIMEOUT", "2s"))
    assert "timeout: 2s" in stack.up(expect_failure=True).output
    [service] = [item for item in stack.export()["deployment"]["resources"] if item.get("initErrors")]
    assert [service["id"]] == live_box.client("ecs").list_services(cluster="sandbox")["serviceArns"]


def providers_started_by(ancestor):
    rows = subprocess.check_output(["ps", "-A", "-ww", "-o", "pid=,ppid=,args="], text=True).splitlines()
    table = {int(pid): (int(parent), command) for pid, parent, command, *_ in map(str.split, rows)}

    def descends(pid):
        return pid == ancestor or (pid in table and descends(table[pid][0]))

    return {pid for pid, (_, command) in table.items() if "terraform-provider" in command and descends(pid)}


def is_running(pid):
    status = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return bool(status.strip()) and "Z" not in status


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.slow
def test_a_provider_at_work_dies_with_its_engine(live_box, tmp_path):
    run = Stack(live_box, tmp_path, WAITING.replace("TIMEOUT", "10m")).start("up")
    try:
        wait_until(lambda: live_box.client("ecs").list_services(cluster="sandbox")["serviceArns"])
        providers = providers_started_by(os.getpid())
        run.process.kill()
        wait_until(lambda: not all(map(is_running, providers)))
    finally:
        run.kill()


AUTOMATION = """
import os, pathlib, sys
import pulumi, pulumi_aws as aws
from pulumi import automation
from steady_ecs_sandbox.engine import engine_environment

def inline():
    pulumi.export("name", aws.cloudwatch.LogGroup("inline", name="inline").name)

directory = pathlib.Path(sys.argv[1])
(directory / "Pulumi.yaml").write_text("name: disk\\nruntime: python\\n")
(directory / "__main__.py").write_text("from pulumi_aws.cloudwatch import *; LogGroup('d', name='disk')")
with engine_environment(directory / "engine", os.environ["AWS_ENDPOINT_URL"]) as environment:
    os.environ.update(environment)
    automation.create_stack("dev", work_dir=str(directory)).up()
    print(automation.create_stack("dev", project_name="inline", program=inline).up().outputs["name"].value)
    sys.stdin.read()
"""


@pytest.mark.slow
def test_the_automation_api_works_and_warm_providers_die_with_their_sandbox(live_box, tmp_path):
    command = [sys.executable, "-u", "-c", AUTOMATION, str(tmp_path)]
    env = live_box.env
    with subprocess.Popen(
        command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as owner:
        assert owner.stdout.readline() == "inline\n"
        providers = providers_started_by(owner.pid)
        owner.kill()
    groups = live_box.client("logs").describe_log_groups()["logGroups"]
    assert sorted(group["logGroupName"] for group in groups) == ["disk", "inline"]
    assert providers
    wait_until(lambda: not any(map(is_running, providers)))
