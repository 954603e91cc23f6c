"""What a Docker Compose user writes first: the advice works as printed, and all mistakes come at once."""

import ast
import json
import re

import pulumi
import pytest

from steady_ecs import Service, TaskDefinition
from tests.support.mocks import run_mocked
from tests.support.stacks import Stack

APP = {"image": "nginx:1.27"}
DB = APP | {"health_check": {"command": "true"}}


def declare(app, **arguments):
    arguments = {
        "cluster": "main",
        "subnets": ["a", "b"],
        "containers": {"app": APP | app, "db": DB},
    } | arguments
    definition = run_mocked(lambda: Service("web", **arguments)).inputs("TaskDefinition")["web"]
    return json.loads(definition["containerDefinitions"])[0]


def refusal(app, **arguments):
    with pytest.raises(pulumi.RunError) as raised:
        declare(app, **arguments)
    return str(raised.value)


def paths(text):
    return sorted(re.findall(r"^\w+ '\w+': ([\w.\[\]]+): ", text, re.MULTILINE))


def printed(text):
    """The value that the advice says to write."""
    return ast.literal_eval(re.search(r'[Ww]rite (\[.*\]|\{.*\}|"\w+"|\d+)[.,:]', text)[1])


@pytest.mark.parametrize(
    ("key", "habit", "field", "expected"),
    [
        ("command", "npm run 'my task'", "command", ["npm", "run", "my task"]),
        ("command", "migrate && serve -p $$PORT", "command", ["sh", "-c", "migrate && serve -p $PORT"]),
        ("command", "DEBUG=1 serve", "command", ["sh", "-c", "DEBUG=1 serve"]),
        ("command", 'bash -c "a && b"', "command", ["bash", "-c", "a && b"]),
        ("entry_point", "/start.sh --wait", "entryPoint", ["/start.sh", "--wait"]),
        ("depends_on", ["db", "elsewhere"], "dependsOn", [{"containerName": "db", "condition": "START"}]),
        ("memory", "1g", "memory", 1024),
        ("cpu", 0.5, "cpu", 512),
        ("stop_timeout", "1m30s", "stopTimeout", 90),
        ("stop_timeout", "5m", "stopTimeout", 120),
    ],
)
def test_the_printed_value_gives_what_was_meant(key, habit, field, expected):
    assert declare({key: printed(refusal({key: habit}))})[field] == expected


@pytest.mark.parametrize(
    ("habit", "port", "protocol"),
    [("8080:80", 80, "tcp"), ("127.0.0.1:5353:53/udp", 53, "udp"), ("80", 80, "tcp")],
)
def test_a_published_port_becomes_the_containers(habit, port, protocol):
    (mapping,) = declare({"ports": [printed(refusal({"ports": [habit]}))]})["portMappings"]
    assert (mapping["containerPort"], mapping.get("protocol", "tcp")) == (port, protocol)


def test_a_condition_of_compose_becomes_that_of_ecs():
    condition = printed(refusal({"depends_on": {"db": {"condition": "service_healthy"}}}))
    assert declare({"depends_on": {"db": condition}})["dependsOn"][0]["condition"] == "HEALTHY"


@pytest.mark.parametrize(
    ("habit", "field"),
    [
        ({"env_file": ".env"}, "environmentFiles"),
        ({"init": True}, "linuxParameters"),
        ({"cap_add": ["NET_ADMIN"]}, "linuxParameters"),
        ({"cap_drop": ["ALL"]}, "linuxParameters"),
        ({"ulimits": {"nofile": 1}}, "ulimits"),
        ({"sysctls": {"a": 1}}, "systemControls"),
        ({"ports": ["8000-8010:8000-8010"]}, "portMappings"),
    ],
)
def test_the_printed_pass_through_is_accepted(habit, field):
    passed = ast.literal_eval(re.search(r"container_args=(\{.*\})\.", refusal(habit))[1])
    assert declare({"container_args": passed})[field]


@pytest.mark.parametrize(
    ("habit", "advice"),
    [
        ({"cpus": 2}, "cpu=2048"),
        ({"mem_limit": "512M"}, "memory=512"),
        ({"restart": "always"}, "Leave it out"),
        ({"hostname": "app"}, "Leave it out"),
        ({"privileged": True}, "Leave it out"),
        ({"working_dir": "/app"}, "as 'workingDirectory'"),
        ({"volumes": ["data:/data"]}, "mounts="),
        ({"environment": ["PASSWORD=hunter2"]}, '{"A": "b"}'),
        ({"annotations": {}}, "Choose from"),
    ],
)
def test_it_does_not_guess(habit, advice):
    text = refusal(habit)
    assert advice in text and "Did you mean" not in text and "hunter2" not in text


def test_a_secret_command_is_not_printed():
    def program():
        Service(
            "web", cluster="c", subnets=["a"], containers={"app": APP | {"command": secret("go hunter2")}}
        )

    secret = pulumi.Output.secret
    with pytest.raises(pulumi.RunError, match="Write a list of its words") as raised:
        run_mocked(program)
    assert "hunter2" not in str(raised.value)


def test_a_misnamed_argument_is_checked_inside_too():
    text = refusal({"healthcheck": {"test": ["CMD", "true"], "interval": "2s", "retries": 3}})
    assert len(text.splitlines()) == 3
    assert all(one in text for one in ("argument health_check.", "argument command.", "Write 5,"))


def test_mistakes_of_type_and_of_value_come_together():
    app = {"command": "serve", "stop_timeout": 500, "mounts": {"/x": "none"}, "port": "80:80"}
    text = refusal(app, cluster=None, subnets=None, cpu=300, timeout=0, scaling={"min": 3, "max": 1})
    in_app = [f"containers.app.{key}" for key in sorted(app)]
    assert paths(text) == ["cluster", *in_app, "cpu", "scaling", "subnets", "timeout"]


@pytest.mark.parametrize(
    ("app", "arguments"),
    [
        ({"ports": ["80:80"]}, {"load_balancer": {"internal": True}, "strategy": {"type": "canary"}}),
        ({"port": 70000}, {"routes": {"a": {"listener": "arn", "paths": ["/*"]}}}),
        ({"mounts": {"/x": "data"}}, {"volumes": {"data": None}}),
        ({}, {"subnets": None, "subnet": ["a"]}),
        ({}, {"subnets": None, "assign_public_ip": "yes"}),
        ({}, {"launch_type": "ec2", "network_mode": "bridge", "subnets": None}),
        ({}, {"containers": {"app": APP | {"mem_limit": "1g"}}, "launch_type": "EC2"}),
        (
            {},
            {
                "containers": {
                    "app": APP | {"depends_on": {"db": "HEALTHY"}},
                    "db": APP | {"health_check": "x"},
                }
            },
        ),
        ({}, {"containers": [APP]}),
    ],
)
def test_one_mistake_brings_no_others_with_it(app, arguments):
    assert len(refusal(app, **arguments).splitlines()) == 1


def test_a_task_definition_reports_all_too():
    with pytest.raises(pulumi.RunError) as raised:
        TaskDefinition("job", containers={"app": APP | {"command": "go"}}, cpu=300, family="a b")
    assert paths(str(raised.value)) == ["containers.app.command", "cpu", "family"]


@pytest.mark.engine
def test_one_preview_lists_them_though_an_output_holds_another(live_box, tmp_path):
    program = """
        import pulumi, steady_ecs
        app = {"image": "nginx", "command": "npm start", "env_file": ".env", "ports": ["80:80"], "environment": ["A=b"]}
        steady_ecs.Service("web", cluster="sandbox", cpu=pulumi.Output.from_input(300), containers={"app": app})
    """
    output = Stack(live_box, tmp_path, program).preview(expect_failure=True).output
    assert output.count("Service 'web': ") == 5 and "Traceback" not in output
