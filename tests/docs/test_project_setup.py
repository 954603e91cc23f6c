"""What the manual says about unit tests, and about other kinds of project."""

import inspect
import json
import subprocess
import sys

import pulumi_aws as aws
import pytest
import yaml

from steady_ecs import PipelineRole, Repository
from tests.docs.pages import block_with
from tests.support.ecs import Seen
from tests.support.mocks import EXAMPLES, run_example, run_mocked
from tests.support.stacks import Stack


def test_the_unit_test_passes_and_can_fail(tmp_path):
    text = block_with("docs/testing.md", "set_mocks").text
    wrong = text[text.index("@pulumi") :].replace("info", "debug")
    (tmp_path / "test_web.py").write_text(f"{text}\n\n{wrong}")
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "test_web.py"]
    output = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
    assert "1 failed, 1 passed" in output and "FAILED test_web.py::test_the_app_logs_at_debug" in output, (
        output
    )


def test_every_type_that_pulumi_names_for_us_is_exempted_from_autonaming():
    def others():
        Repository("images")
        PipelineRole("ci", services=[{"cluster": "main", "service_name": "web", "family": "web"}], role="ci")

    unnamed = {
        each.typ
        for mocks in (run_mocked(others), *map(run_example, EXAMPLES))
        for each in mocks.resources
        if each.typ.startswith("aws:")
        and not each.inputs.keys() & {"name", "namePrefix"}
        and "name" in _arguments(each.typ)
    }
    setting = yaml.safe_load(block_with("docs/getting-started.md", "mode: disabled").text)["config"][
        "pulumi:autonaming"
    ]
    assert (
        "aws:iam/role:Role" in unnamed and unnamed - setting["providers"]["aws"]["resources"].keys() == set()
    )


def _arguments(token):
    _, module, name = token.split(":")
    return inspect.signature(getattr(getattr(aws, module.partition("/")[0]), f"{name}Args")).parameters


@pytest.mark.engine
@pytest.mark.slow
def test_a_program_under_main_keeps_its_policy_and_service_when_everything_is_deleted_first(
    live_box, tmp_path
):
    box = live_box
    box.client("ssm").put_parameter(Name="/web/key", Value="x", Type="String")
    (tmp_path / "infra").mkdir()
    runtime = {"name": "python", "options": {"virtualenv": sys.prefix}}
    (tmp_path / "Pulumi.yaml").write_text(json.dumps({"name": "test", "main": "infra/", "runtime": runtime}))
    (tmp_path / "infra/__main__.py").write_text(f"""
import pulumi
from steady_ecs import Service

def delete_first(child):
    options = child.opts.merge(pulumi.ResourceOptions(delete_before_replace=True))
    return pulumi.ResourceTransformationResult(child.props, options)

app = {{"image": {box.push("web:v1").reference!r}, "secrets": pulumi.Config().get_object("secrets") or {{}}}}
Service("web", service_name="web", cluster="sandbox", subnets={box.subnets!r}, containers={{"app": app}},
        opts=pulumi.ResourceOptions(transformations=[delete_first]))
""")
    stack = Stack(box, tmp_path, None)
    stack.set_config("pulumi:autonaming", {"mode": "verbatim"})
    stack.up()
    stack.set_config("secrets", {"KEY": "/web/key"})
    steps = stack.up().steps
    assert {kind for operation, kind, _ in steps if "delete" in operation} == {
        "aws:ecs/taskDefinition:TaskDefinition"
    }
    assert ("update", "aws:iam/rolePolicy:RolePolicy", "web-execution") in steps
    assert Seen(box).container()["secrets"] == [{"name": "KEY", "valueFrom": "/web/key"}]
