"""What `steady-ecs adopt` prints, and what it refuses."""

import ast
import inspect
import typing

import botocore.session
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pulumi_aws import ecs as pulumi_ecs

from steady_ecs.adopt import field_names
from steady_ecs.adopt.codegen import Commented, service_program
from tests.adopt.running import BREAKER, adopt, arguments_in, by_hand, config_from

TEXT = st.text() | st.lists(st.sampled_from([*"\"'\\\n\r#`$ {}\x1b\u202e", "##[", "::"])).map("".join)
DATA = st.recursive(
    TEXT | st.integers() | st.booleans(),
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
    max_leaves=12,
)


def app(box, variables=None, **fields):
    environment = [{"name": name, "value": value} for name, value in (variables or {}).items()]
    return [{"name": "app", "image": box.push("app:v1").reference, "environment": environment, **fields}]


@settings(derandomize=True, deadline=None)
@given(name=TEXT, value=DATA, comment=TEXT)
def test_any_value_is_written_as_that_value(name, value, comment):
    program = service_program(
        name, {"plain": value, "noted": {name: Commented(value, comment)}}, reads_config=False
    )
    assert program.isascii()
    assert len(ast.parse(program).body) == 2
    assert arguments_in(program) == {"plain": value, "noted": {name: value}}


@settings(derandomize=True, deadline=None, max_examples=25, suppress_health_check=list(HealthCheck))
@given(name=TEXT.filter(bool), value=TEXT)
def test_any_variable_label_or_command_comes_back_from_the_program_and_its_config(box, name, value):
    box.reset()
    variables, command = {name: value, f"{name}_TOKEN": f"x{value}"}, [value, name]
    by_hand(
        box, containers=app(box, variables, command=command, dockerLabels={f"{name}.secret": f"x{value}"})
    )
    ran = adopt(box)
    found = arguments_in(ran.out, config_from(box, ran.err))["containers"]["app"]
    assert (found["environment"], found["command"]) == (variables, command)
    assert found["docker_labels"] == {f"{name}.secret": f"x{value}"}


def test_secrets_are_never_printed_and_the_commands_copy_each_one(box):
    hidden = {
        "DB_PASSWORD": "hush1",
        "apiKey": "hush2",
        "URL": "postgres://app:hush3@db/x",
        "DB.PASSWORD": "hush4",
    }
    plain = {
        "LEVEL": "info",
        "KEYBOARD": "dvorak",
        "SECRET_ARN": "arn:aws:secretsmanager:us-east-1:123456789012:secret:a",
    }
    logs = {"logDriver": "splunk", "options": {"splunk-token": "hush5", "splunk-format": "json"}}
    command = ["redis-server", "--requirepass", "hush6"]
    by_hand(box, containers=app(box, hidden | plain, logConfiguration=logs, command=command))
    ran = adopt(box)
    assert "hush" not in ran.text + adopt(box, "web", "--json").text
    config = config_from(box, ran.err)
    found = arguments_in(ran.out, config)["containers"]["app"]
    assert len(config) == 6
    assert (found["environment"], found["command"]) == (hidden | plain, command)
    assert found["container_args"] == {"logConfiguration": logs}


def test_it_only_reads_and_locks_what_the_pipeline_does_not_own(box):
    proxy = box.push("proxy:stable")
    floating = {"name": "agent", "image": box.push("agent:1").reference, "versionConsistency": "disabled"}
    by_hand(box, containers=[*app(box), {"name": "proxy", "image": proxy.reference}, floating])
    box.push("proxy:stable")
    start = len(box.calls)
    ran = adopt(box, "web", "--pipeline", "app")
    assert all(call.operation.startswith(("Describe", "List", "Get")) for call in list(box.calls)[start:])
    modes = {name: found["image_mode"] for name, found in arguments_in(ran.out)["containers"].items()}
    assert modes == {"app": "pipeline", "proxy": "locked", "agent": "floating"}
    assert proxy.digest in ran.out
    assert "agent has versionConsistency disabled" in ran.err


def test_a_failed_release_is_not_what_gets_adopted(box):
    web = by_hand(box, deploymentConfiguration=BREAKER)
    good = web.container()["image"]
    web.deploy({"app": box.push("web:bad", behaviour="crash").reference})
    assert arguments_in(adopt(box).out)["containers"]["app"]["image"] == good


def test_a_rollout_is_waited_for_unless_it_changes_only_what_the_pipeline_owns(box):
    by_hand(box).deploy({"app": box.push("web:v2").reference}, env={"app": {"BUILD": "2"}}, wait=False)
    assert "is changing containers.app.environment.BUILD, containers.app.image" in adopt(box, code=3).err
    assert (
        "is changing containers.app.environment.BUILD," in adopt(box, "web", "--pipeline", "app", code=3).err
    )
    assert adopt(box, "web", "--pipeline", "app", "--pipeline-env", "BUILD").out


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"settle": False}, "none of its deployments has completed"),
        ({"task": {"family": "web-template"}}, "its family ends in '-template'"),
        (
            {"task": {"inferenceAccelerators": [{"deviceName": "a", "deviceType": "b"}]}},
            "inferenceAccelerators",
        ),
    ],
)
def test_what_cannot_be_adopted_is_refused_by_name_and_nothing_is_printed(box, options, reason):
    by_hand(box, **options)
    ran = adopt(box, code=3)
    assert (ran.out, reason in ran.err) == ("", True)


def test_what_the_program_does_not_carry_is_said(box):
    breaker = {"enable": True, "rollback": True, "thresholdConfiguration": {"type": "COUNT", "value": 5}}
    web = by_hand(
        box,
        task={"tags": [{"key": "built-by", "value": "ci"}]},
        deploymentConfiguration={"deploymentCircuitBreaker": breaker},
    )
    web.autoscale(2)
    web.ecs.deregister_task_definition(taskDefinition="web-tasks:1")
    notes = adopt(box).err
    for expected in (
        "deploymentCircuitBreaker.thresholdConfiguration",
        "built-by",
        "deregistered",
        "autoscaler",
    ):
        assert expected in notes


def test_fields_with_arguments_of_their_own_are_written_as_those(box):
    check = {"command": ["/healthcheck"], "interval": 5, "timeout": 2, "retries": 1}
    containers = app(box, stopTimeout=90, healthCheck=check)
    by_hand(
        box,
        containers=containers,
        task={"ephemeralStorage": {"sizeInGiB": 30}},
        healthCheckGracePeriodSeconds=45,
    )
    found = arguments_in(adopt(box).out)
    container = found["containers"]["app"]
    assert (found["ephemeral_storage"], found["health_check_grace"], container["stop_timeout"]) == (
        30,
        45,
        90,
    )
    assert container["container_args"] == {"healthCheck": check}
    assert "task_definition_args" not in found


def test_a_repeated_variable_keeps_its_last_value(box):
    repeated = [{"name": "LEVEL", "value": value} for value in ("info", "debug")]
    web = by_hand(box, containers=[app(box)[0] | {"environment": repeated}])
    ran = adopt(box)
    assert arguments_in(ran.out)["containers"]["app"]["environment"] == web.variables()


def test_wrong_flags_are_named(box):
    by_hand(box)
    assert "--pipeline: there is no container 'ap'" in adopt(box, "web", "--pipeline", "ap", code=2).err
    assert "is not the URN of an aws.ecs.Service" in adopt(box, "web", "--urn", "web", code=2).err


def unknown_names(fields, shapes, arguments):
    """Fields that ECS lacks, and names that the pulumi-aws class `arguments` lacks."""
    parameters = inspect.signature(arguments).parameters
    for key, field in fields.items():
        name = field.name or field_names.snake_case(key)
        shape = next((found.members[key] for found in shapes if key in found.members), None)
        if shape is None or name not in parameters:
            yield key
        elif field.fields:
            inner = next(classes_in(parameters[name].annotation))
            yield from unknown_names(field.fields, [getattr(shape, "member", shape)], inner)


def classes_in(hint):
    if isinstance(hint, typing.ForwardRef) and hasattr(pulumi_ecs, hint.__forward_arg__):
        yield getattr(pulumi_ecs, hint.__forward_arg__)
    for inner in typing.get_args(hint):
        yield from classes_in(inner)


def test_every_carried_field_exists_in_ecs_and_in_pulumi_aws():
    shape = botocore.session.get_session().get_service_model("ecs").shape_for
    of_service = [shape("CreateServiceRequest"), shape("DeploymentConfiguration")]
    of_task = [shape("RegisterTaskDefinitionRequest")]
    assert list(unknown_names(field_names.SERVICE, of_service, pulumi_ecs.ServiceArgs)) == []
    assert list(unknown_names(field_names.TASK, of_task, pulumi_ecs.TaskDefinitionArgs)) == []


def test_it_warns_of_what_deleting_copilots_stack_would_take_with_it(box):
    seen = by_hand(box, "web")
    with box._world() as world:  # No caller may set a tag that starts with "aws:".
        tags = world.region(box.account, box.region).tags.setdefault(seen.service["serviceArn"], {})
        tags |= {"aws:cloudformation:stack-name": "shop-prod-web", "copilot-application": "shop"}
    notes = " ".join(adopt(box, "web").err.split())
    assert "Do not delete that stack" in notes and "load balancer, NAT gateways and EFS" in notes
