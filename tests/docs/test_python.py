"""Every Python block of the manual is run. The two walkthroughs have tests of their own."""

import ast
import json
import re
import shlex
import sys
from types import SimpleNamespace
from unittest.mock import create_autospec

import pulumi.automation
import pytest

from steady_ecs import automation
from tests.docs.pages import PAGES, block_with, blocks
from tests.docs.shell import assert_shows, run
from tests.support.ecs import Seen
from tests.support.examples import dns_namespace
from tests.support.stacks import Stack

README = block_with("README.md", "before_rollout=")
README_DRIVER = block_with("README.md", "EcsStack(")
MERGED_PACK = block_with("docs/policies.md", "PolicyPack(")
USERS_TEST = block_with("docs/testing.md", "(ecs_sandbox):")
UNIT_TEST = block_with("docs/testing.md", "set_mocks")
DRIVER, *FLEET = blocks("docs/automation.md", "python")
DECLARATIONS = [
    block
    for page in PAGES
    for block in blocks(page, "python")
    if not block.text.startswith("# __main__.py")
    and block not in [README, README_DRIVER, MERGED_PACK, USERS_TEST, UNIT_TEST, DRIVER, *FLEET]
]

# What the pages take as given.
GIVEN = """
from pathlib import Path
from types import SimpleNamespace

import pulumi
import pulumi_aws as aws
from steady_ecs import *

cluster = aws.ecs.get_cluster(cluster_name=cluster_name)
namespace = SimpleNamespace(**namespace)
repository = aws.ecr.Repository("given")
repository_url = f"{registry}/app"
task_role_arn = execution_role_arn = f"arn:aws:iam::{account}:role/billing"
secret_arn = f"arn:aws:secretsmanager:us-east-1:{account}:secret:billing-AbCdEf"

def service_with(name, **arguments):
    app = {"image": f"{registry}/app:v1", "image_mode": "pipeline", "ports": [{"port": 3000, "name": "orders"}]}
    if "placement" in arguments:
        arguments |= {"launch_type": "EC2", "memory": 512}
    if "strategy" in arguments:
        arguments.setdefault("load_balancer", {"subnets": subnet_ids})
    return Service(name, cluster=cluster_name, subnets=subnet_ids, containers={"app": app}, **arguments)

certificate = f"arn:aws:acm:us-east-1:{account}:certificate/given"
web = service_with("web", load_balancer={"subnets": subnet_ids, "certificate": certificate})
worker = service_with("worker")

for where, code in declarations.items():
    exec(compile(code, where, "exec"), dict(globals()))
"""


def prefix_of(block):
    return f"block{DECLARATIONS.index(block)}-"


def as_code(block):
    """Resources get a prefix, so that all pages fit one stack. Bare `key={...}` lines are a Service's arguments."""
    if re.match(r"\w+=", block.text):
        arguments = re.sub(r"\n(?=\w+=)", ",\n", block.text)
        return f"service_with('{prefix_of(block)}web', {arguments})"
    tree = ast.parse(block.text)
    for node in ast.walk(tree):
        match node:
            case ast.Call(ast.Name(kind) | ast.Attribute(attr=kind), [ast.Constant(str()) as name, *_]):
                if kind[0].isupper() and kind not in ("Path", "ProviderResource"):
                    name.value = prefix_of(block) + name.value
    return ast.unparse(tree)


def write_given_files(directory, registry):
    containers = [
        {"name": "app", "image": f"{registry}/app:${{TAG}}"},
        {"name": "proxy", "image": f"{registry}/app:v1"},
    ]
    task = {"family": "web", "requiresCompatibilities": ["FARGATE"], "networkMode": "awsvpc"}
    task |= {"cpu": "512", "memory": "1024", "containerDefinitions": containers}
    task["executionRoleArn"] = f"arn:aws:iam::{registry.partition('.')[0]}:role/billing"
    (directory / "task.json").write_text(json.dumps(task))
    selection = {"tagStatus": "any", "countType": "imageCountMoreThan", "countNumber": 5}
    rule = {"rulePriority": 1, "selection": selection, "action": {"type": "expire"}}
    (directory / "lifecycle.json").write_text(json.dumps({"rules": [rule]}))


@pytest.mark.engine
def test_the_topic_pages_declarations_pass_one_preview(live_box, tmp_path):
    registry = live_box.push("app:v1").reference.partition("/")[0]
    live_box.client("ecr").create_repository(repositoryName="shop/app")
    write_given_files(tmp_path, registry)
    namespace = dns_namespace(live_box)
    values = {
        "account": live_box.account,
        "cluster_name": live_box.cluster,
        "subnet_ids": live_box.subnets,
        "registry": registry,
        "namespace": {"id": namespace["Id"], "arn": namespace["Arn"]},
        "declarations": {str(block): as_code(block) for block in DECLARATIONS},
    }
    result = Stack(live_box, tmp_path, f"globals().update({values!r})\n{GIVEN}").preview(diff=False)

    planned = " ".join(name for _, kind, name in result.steps if kind.startswith("aws:"))
    idle = [block for block in DECLARATIONS if prefix_of(block) not in planned]
    assert idle == [block_with("docs/adoption.md", "pulumi.Alias(parent=")]
    assert [line for line in result.output.splitlines() if "warning" in line] == []


@pytest.mark.engine
def test_the_readmes_example_is_deployed_released_to_and_left_alone(live_box, tmp_path):
    """To save engine runs, the automation page's script does the `up`, and the merged pack judges the preview."""
    first, second = map(live_box.push, ("shop:v1", "shop:v2"))
    stack = Stack(live_box, tmp_path / "infra", README.text, name="prod")
    members = [Seen(live_box, name) for name in ("web", "worker")]
    output = run(shlex.join([sys.executable, "-c", DRIVER.text]), tmp_path, stack.env)
    assert re.search(rf"^web .*{first.digest}", output, re.MULTILINE), output
    assert [seen.digests() for seen in members] == [[first.digest]] * 2

    shown(block_with("README.md", "$ steady-ecs deploy"), tmp_path, stack.env)
    assert [seen.digests() for seen in members] == [[second.digest]] * 2

    result = stack.preview(policy_packs=[write_merged_pack(tmp_path / "policy")])
    assert result.steps == []
    assert "platform@" in result.output
    assert "ecs-no-public-ip" in result.output

    (tmp_path / "infra/__main__.py").write_text(README.text.replace("512", "1024"))
    shown(block_with("README.md", "$ pulumi preview"), tmp_path / "infra", stack.env)


def shown(block, directory, env):
    """Runs a console block's command, which must print the block's other lines."""
    command, _, printed = block.text.removeprefix("$ ").partition("\n")
    assert_shows(SimpleNamespace(text=printed), run(command, directory, env))


def write_merged_pack(directory):
    directory.mkdir()
    (directory / "PulumiPolicy.yaml").write_text("runtime: python\nversion: 1.0.0\n")
    given = "import steady_ecs_policies\nfrom pulumi_policy import PolicyPack\nown_policies = []\n"
    (directory / "__main__.py").write_text(given + MERGED_PACK.text)
    return directory


@pytest.mark.parametrize("block", FLEET, ids=str)
def test_promotion_and_wave_calls_fit_the_real_signatures(block):
    """Running them takes five stacks. tests/automation/test_fleet.py does such work through the engine."""
    functions = {name: create_autospec(getattr(automation, name)) for name in ("promote", "run_waves")}
    exec(block.text, functions | dict.fromkeys(["staging", "prod", "canary", "east", "west"]))
    assert sum(function.call_count for function in functions.values()) == len(block.text.splitlines())


def test_the_readmes_automation_fits_the_real_signatures(monkeypatch, capsys):
    """The automation page's longer script runs through the engine, above."""
    select, stack = create_autospec(pulumi.automation.select_stack), create_autospec(automation.EcsStack)
    result = stack.return_value.up.return_value = create_autospec(automation.Result, instance=True)
    result.report.return_value = "the report"
    monkeypatch.setattr(pulumi.automation, "select_stack", select)
    monkeypatch.setattr(automation, "EcsStack", stack)
    exec(README_DRIVER.text, {})
    assert capsys.readouterr().out == "the report\n"


def test_the_sandbox_pages_test_passes(live_box):
    module = {}
    exec(USERS_TEST.text, module)
    (test,) = [value for name, value in module.items() if name.startswith("test_")]
    test(live_box)
