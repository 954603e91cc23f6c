"""Bad input names the argument, the value and the fix."""

import pulumi
import pytest

from steady_ecs import Image, Service, TaskDefinition
from tests.support.shared_stack import SharedStack
from tests.support.stacks import Stack

VALID = {"cluster": "c", "subnets": ["subnet-1"], "containers": {"app": {"image": "localhost/app:v1"}}}


def with_app(**fields):
    return {"containers": {"app": VALID["containers"]["app"] | fields}}


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


THROUGH_THE_ENGINE = [
    (with_app(enviroment={}), "containers.app: unknown key 'enviroment'. Did you mean 'environment'"),
    (
        with_app(image="localhost/App:v1"),
        "containers.app.image: 'localhost/App:v1' is not an image reference. Repository",
    ),
    ({"memory": 1000}, "memory: Fargate has no task with 1000 MiB and cpu 256. Use 512, 1024 or 2048."),
    ({"containers": {}}, "containers: is empty. Give at least one"),
    ({"desired_count": 2, "minimum_healthy_percent": 75, "maximum_percent": 125}, "Raise the maximum to 150"),
]
OTHERS = [
    ({"memroy": 512}, "unknown key 'memroy'. Did you mean 'memory'"),
    ({"cluster": None}, "cluster: is required."),
    ({"cpu": "256"}, "cpu: expected a whole number, not '256'. Leave out the quotes."),
    ({"cpu": 300}, "cpu: 300 is not a Fargate size"),
    ({"cpu": 256, "memory": 4096}, "or set cpu to 512"),
    ({"desired_count": -1}, "desired_count: -1 is not a number of tasks"),
    ({"desired_count": True}, "desired_count: expected a whole number, not True"),
    ({"subnets": "subnet-1"}, "Write it as a list"),
    ({"subnets": []}, "subnets: has 0 subnets"),
    ({"subnets": None}, "subnets: is required"),
    ({"service_name": "my web"}, "service_name: 'my web' is not a name that ECS accepts"),
    ({"family": "web-template"}, "ends like a template's family"),
    ({"timeout": 0}, "timeout: 0 is too small"),
    ({"network_mode": "bridge"}, "Fargate has no 'bridge' mode"),
    ({"task_role": "arn", "task_role_statements": []}, "a given task_role is never modified"),
    ({"before_rollout": {"command": ["x"], "container": "ap"}}, "Did you mean 'app'"),
    (
        {"service_args": {"force_new_deployment": True}},
        "service_args.force_new_deployment: would deploy on every update",
    ),
    ({"service_args": {"wait_for_steady_state": True}}, "Use the argument wait"),
    ({"service_args": {"load_balancers": [{"contaner_name": "a"}]}}, "ECS has no field 'contaner_name'"),
    ({"task_definition_args": {"volume": []}}, "Did you mean 'volumes'"),
    (
        with_app(image_mode="lock"),
        "image_mode: expected 'follow' or 'locked' or 'pipeline' or 'floating', not 'lock'",
    ),
    (with_app(environment={"PORT": 80}), "environment.PORT: expected a string, not 80. Put it in quotes"),
    (with_app(environment={"STEADY_ECS_IMAGE": "x"}), "is set by steady-ecs"),
    (with_app(environment={"A": "1"}, secrets={"A": "/a"}), "'A' is also in environment"),
    (with_app(pipeline_env="GIT_HASH"), "Write it as a list"),
    ({"service_args": {"deployment_controller": "EXTERNAL"}}, "deployment_controller: expected a dictionary"),
    (
        with_app(container_args={"environmentFiles": [{"type": "s3"}]}),
        "environmentFiles[0].value: is required",
    ),
    (with_app(port=70000), "containers.app.port: 70000 is not a port"),
    (with_app(essential=False), "none is essential"),
    (with_app(container_args={"stopTimout": 1}), "Did you mean 'stopTimeout'"),
    (with_app(container_args={"entryPoint": ["x"]}), "use the argument entry_point instead"),
    (with_app(container_args=nested(40)), "is nested more than 32 levels deep"),
    ({"containers": {f"c{n}": {"image": "a"} for n in range(11)}}, "ECS allows 10"),
]


@pytest.mark.parametrize(("arguments", "expected"), THROUGH_THE_ENGINE + OTHERS)
def test_it_is_refused_before_anything_is_registered(arguments, expected):
    with pytest.raises(pulumi.RunError, match=r"^Service 'web': ") as refusal:
        Service("web", **VALID | arguments)
    assert expected in str(refusal.value)


def test_the_other_components_check_their_arguments_too():
    with pytest.raises(pulumi.RunError, match="only a Service can hand fields to a pipeline"):
        TaskDefinition("job", **with_app(image_mode="pipeline"))
    with pytest.raises(pulumi.RunError, match="Image 'base': image: 'a b' is not an image reference"):
        Image("base", image="a b")


@pytest.mark.engine
@pytest.mark.parametrize(("arguments", "expected"), THROUGH_THE_ENGINE)
def test_preview_shows_it_without_a_traceback(live_box, tmp_path, arguments, expected):
    shared = SharedStack(live_box, tmp_path)
    shared.services["web"] = VALID | arguments
    output = shared.preview(expect_failure=True).output
    assert expected in output
    assert "Traceback" not in output


@pytest.mark.engine
@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (
            "'port': pulumi.Output.secret('hunter' + '2')",
            "containers.app.port: expected a whole number, not a value of type str",
        ),
        ("'secrets': {'KEY': 'hunter' + '2!'}", "containers.app.secrets.KEY: is neither a secret's ARN nor"),
        ("'secrets': {'KEY': {'secrets_manager': 'absent'}}", "secret 'absent' could not be found"),
    ],
)
def test_a_value_that_is_only_known_later_is_checked_then_and_never_shown(
    live_box, tmp_path, fields, expected
):
    containers = f"{{'app': {{'image': {live_box.push('web:v1').reference!r}, {fields}}}}}"
    program = f"""
        import pulumi, steady_ecs
        steady_ecs.Service("web", cluster="sandbox", assign_public_ip=True, containers={containers})
    """
    output = Stack(live_box, tmp_path, program).preview(expect_failure=True).output
    assert expected in output
    assert "Traceback" not in output
    assert "hunter2" not in output
