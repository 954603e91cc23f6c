"""The GitHub Action, and the example workflow that uses it."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distributions, requires

import pytest
import yaml
from hatchling.metadata.core import ProjectMetadata
from hatchling.plugin.manager import PluginManager
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from steady_ecs_sandbox.engine import toolchain
from tests.cli.github import ACTION, DEFAULTS, ROOT, WORKFLOWS
from tests.support.cli import on_service
from tests.support.networks import guarded, pause_hook
from tests.support.quick_stack import pipeline_stack

LOCK = (ROOT / "action/requirements.txt").read_text().replace("\\\n", "").splitlines()
LOCKED = {one.name: one for one in (Requirement(line.partition("--hash")[0]) for line in LOCK)}


def lint(folder, workflow):
    """actionlint checks an action, and the inputs given to it, where a workflow uses it from its own repository."""
    (folder / ".github/workflows").mkdir(parents=True, exist_ok=True)
    (folder / ".git").mkdir(exist_ok=True)
    shutil.copy(ROOT / "action.yml", folder)
    (folder / ".github/workflows/release.yml").write_text(workflow.replace("OWNER/steady-ecs@COMMIT", "./"))
    return subprocess.run([toolchain.tool("actionlint")], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("name", sorted(path.name for path in WORKFLOWS.iterdir()))
def test_the_workflow_and_the_action_pass_actionlint_and_no_input_is_shell_text(tmp_path, name):
    workflow = (WORKFLOWS / name).read_text()
    assert (found := lint(tmp_path, workflow)).returncode == 0, found.stdout + found.stderr
    assert '"klaster" is not defined' in lint(tmp_path, workflow.replace("cluster:", "klaster:")).stdout
    jobs = yaml.safe_load(workflow)["jobs"].values()
    steps = [*ACTION["runs"]["steps"], *(step for job in jobs for step in job["steps"])]
    assert not [step for step in steps if "${{" in step.get("run", "")]


def test_the_lock_file_has_hashes_no_host_and_the_versions_that_the_tests_use():
    tested = (ROOT / "requirements-dev.txt").read_text().splitlines()
    assert set(LOCKED.values()) <= set(map(Requirement, tested)), "run `make lock`"
    for line in LOCK:
        assert re.fullmatch(r"[\w.-]+==[\w.]+( ;[^/]+?)?( +--hash=sha256:[0-9a-f]{64})+", line)


def test_the_lock_file_holds_all_that_builds_and_runs_the_command():
    project = ProjectMetadata(str(ROOT / "cli"), PluginManager())
    needed = list(map(Requirement, [*project.core.dependencies, *project.build.requires]))
    for one in needed:  # The list grows by what each one needs in turn.
        if one.marker is None or one.marker.evaluate({"extra": ""}):
            assert canonicalize_name(one.name) in LOCKED, "run `make lock`"
            (pin,) = LOCKED[canonicalize_name(one.name)].specifier
            assert pin.version in one.specifier, "run `make lock`"
            needed += map(Requirement, requires(one.name) or ())


def install_with(python, folder, **variables):
    runner = {"RUNNER_TEMP": str(folder), "GITHUB_ACTION_PATH": str(ROOT), "PYTHON": str(python)}
    command = ["bash", "-e", "-o", "pipefail", "-c", ACTION["runs"]["steps"][0]["run"]]
    env = {"PATH": os.environ["PATH"]} | runner | variables
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_the_installation_gets_no_credentials_and_downloads_only_by_hash(tmp_path):
    python = tmp_path / "steady-ecs/bin/python"
    python.parent.mkdir(parents=True)
    python.write_text('#!/bin/sh\necho "$@" $(env)\n')
    python.chmod(0o755)
    names = [
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "AWS_SESSION_TOKEN",
        "ACTIONS_ID_TOKEN_REQUEST_TOKEN",
    ]
    done = install_with(python, tmp_path, PIP_RETRIES="9", **dict.fromkeys(names, "credential"))
    assert done.returncode == 0 and "=credential" not in done.stdout
    download, build = (set(line.split()) for line in done.stdout.splitlines() if line.startswith("-m pip"))
    assert {"--require-hashes", "--only-binary", "PIP_RETRIES=9"} <= download and "--no-index" in build


@pytest.mark.parametrize("python", ["", "false"])
def test_the_installation_refuses_a_python_that_will_not_do(tmp_path, python):
    done = install_with(python, tmp_path)
    assert done.returncode == 2 and "Python 3.11 or newer" in done.stderr


@pytest.mark.slow
def test_the_action_installs_what_is_locked_releases_and_rolls_back(live_box, tmp_path):
    install, release = (step["run"] for step in ACTION["runs"]["steps"])
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str(ROOT), "PYTHON": sys.executable}
    subprocess.run(["bash", "-e", "-c", install], env=os.environ | runner, check=True)
    installed = distributions(path=list(map(str, tmp_path.glob("steady-ecs/lib/*/site-packages"))))
    versions = {canonicalize_name(one.name): one.version for one in installed}
    assert versions.keys() - LOCKED.keys() - {"pip", "setuptools"} == {"steady-ecs"}
    assert all(version in LOCKED[name].specifier for name, version in versions.items() if name in LOCKED)
    assert not [name for name in versions if name.startswith("pulumi")]
    settings = guarded(live_box, "web")
    stack = pipeline_stack(live_box, app={"pipeline_env": ["GIT_*"]}, application="shop", settings=settings)
    outputs, summary = tmp_path / "outputs", tmp_path / "summary"

    def action(**given):
        files = {"GITHUB_OUTPUT": str(outputs), "GITHUB_STEP_SUMMARY": str(summary)}
        env = live_box.aws_env | runner | files
        env["STEADY_ECS_ACTION_INPUTS"] = json.dumps(
            DEFAULTS | {"cluster": "sandbox", "application": "shop"} | given
        )
        outputs.write_text("")
        done = subprocess.run(["bash", "-e", "-c", release], env=env, capture_output=True, text=True)
        found = dict(line.split("=", 1) for line in outputs.read_text().splitlines())
        assert found["exit-code"] == str(json.loads(found["result"])["exit_code"]), done.stderr
        assert done.returncode == (0 if found["verdict"] == "paused" else int(found["exit-code"]))
        return found["verdict"], done.stdout

    image, note = live_box.push("web:v2"), '--fix "$(echo it)"; now\nverdict=forged'
    assert action(tag="v2", **{"dry-run": "true"})[0] == "dry-run"
    assert action(tag="v2", env="app:GIT_A=1\napp:GIT_B=2\n", note=note, sequence="7")[0] == "succeeded"
    assert stack.seen.digests() == [image.digest] * 2 and stack.seen.variables()["GIT_B"] == "2"
    assert on_service(live_box, "status", "--json").json["releases"][0]["note"] == note
    assert "web:v2" in summary.read_text()
    verdict, log = action(tag="v1", sequence="6")
    assert verdict == "superseded" and "has sequence 7" in log
    assert action(tag="v9")[0] == "bad-input"
    assert action(command="rollback")[0] == "succeeded"
    assert stack.seen.digests() == [stack.first.digest] * 2

    stack.args["settings"]["deploymentConfiguration"]["lifecycleHooks"] = [pause_hook()]
    stack.up()
    assert action(tag="v2")[0] == "paused"
    assert action(command="rollback", **{"from": "v2"})[0] == "succeeded"
    assert action(tag="v2")[0] == "paused"
    assert action(command="continue", to="v2")[0] == "succeeded"
    assert stack.seen.digests() == [image.digest] * 2
