"""examples/application through the engine, with the commands of its README."""

import json
import shutil

import pytest

from tests.docs.pages import blocks
from tests.docs.shell import run
from tests.support.ecs import Seen
from tests.support.examples import ROOT
from tests.support.stacks import Stack
from tests.support.state_machine import execute

pytestmark = [pytest.mark.engine, pytest.mark.slow]

MAILER = """
Service(
    "mailer", application="shop", cluster=cluster, subnets=subnets, containers={"app": {**app, "command": ["mail"]}}
)
"""


def environment(box, directory, name, image):
    box.client("ecs").create_cluster(clusterName=name)
    shutil.copytree(ROOT / "examples/application", directory / name)
    stack = Stack(box, directory / name, None, name=name)
    settings = {
        "cluster": name,
        "subnets": ",".join(box.subnets[:2]),
        "listener": box.listener_arn,
        "host": f"{name}.example.com",
        "image": image.reference,
        "github_subject": f"repo:acme/shop:environment:{name}",
    }
    stack.cli("config", "set-all", *(f"--plaintext={key}={value}" for key, value in settings.items()))
    return stack


def migrations(box, cluster):
    started = [call.params for call in box.calls.of("RunTask") if call.params["cluster"].endswith(cluster)]
    return [
        one["overrides"]
        for one in started
        if one["overrides"]["containerOverrides"][0]["command"] == ["migrate"]
    ]


def test_it_is_released_promoted_grown_and_taken_back(live_box, tmp_path):
    box = live_box
    first, second = box.push("shop:v1"), box.push("shop:v2")
    staging, production = (environment(box, tmp_path, name, first) for name in ("staging", "production"))
    web, worker, mailer = (
        Seen(box, f"shop-production-{name}", "production") for name in ("web", "worker", "mailer")
    )
    staging.up(policy_packs=[ROOT / "policies"])
    production.up()
    assert [(one["cpu"], one["memory"]) for one in migrations(box, "production")] == [("256", "2048")]

    (tmp_path / "smoke.sh").write_text("#!/bin/sh\ntouch smoked\n")
    (tmp_path / "smoke.sh").chmod(0o755)
    variables = box.env | {"TAG": "v2", "GIT_SHA": "b2", "RUN_NUMBER": "2"}
    release, rollback = blocks("examples/application/README.md", "sh")
    run(release.text, tmp_path, variables)
    assert (tmp_path / "smoked").exists()
    assert web.digests() == worker.digests() == [second.digest]
    assert (worker.variables()["GIT_SHA"], worker.variables()["STAGE"]) == ("b2", "production")
    assert len(migrations(box, "staging")) == len(migrations(box, "production")) == 2

    machines = box.client("stepfunctions")
    definitions = [
        machines.describe_state_machine(stateMachineArn=found["stateMachineArn"])["definition"]
        for found in machines.list_state_machines()["stateMachines"]
    ]
    (nightly,) = [text for text in definitions if "production" in text]
    task = execute(box, json.loads(nightly))
    assert (task["taskDefinitionArn"], task["cpu"]) == (worker.service["taskDefinition"], "1024")

    # One update adds a member, changes web's configuration, and gives the migration a secret.
    program = (production.directory / "__main__.py").read_text()
    secret = '"memory": 2048, "environment": {"PASSWORD": pulumi.Output.secret("hunter2" + "-ddl")}'
    production.write(
        program.replace('["serve"]', '["serve", "-v"]').replace('"memory": 2048', secret) + MAILER
    )
    history = worker.history
    preview = production.preview()
    assert f"present release, {second.reference}@{second.digest}" in preview.output
    updated = production.up()
    assert (mailer.digests(), mailer.variables()["GIT_SHA"]) == ([second.digest], "b2")
    assert (web.container()["command"], worker.since(history)) == (["serve", "-v"], (0, 0))
    assert len(migrations(box, "production")) == 2
    assert "hunter2-ddl" not in json.dumps(production.export()) + preview.output + updated.output
    assert production.preview().steps == []

    run(rollback.text, tmp_path, variables)
    assert web.digests() == worker.digests() == mailer.digests() == [first.digest]
