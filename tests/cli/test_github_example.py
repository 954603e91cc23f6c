"""The GitHub Action, and the example workflow that uses it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from steady_ecs_sandbox.engine import toolchain
from tests.support.cli import on_service
from tests.support.networks import guarded, pause_hook
from tests.support.quick_stack import pipeline_stack

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOWS = ROOT / "examples/github-release/.github/workflows"


def lint(folder, workflow):
    """actionlint checks an action, and the inputs given to it, where a workflow uses it from its own repository."""
    (folder / ".github/workflows").mkdir(parents=True, exist_ok=True)
    (folder / ".git").mkdir(exist_ok=True)
    shutil.copy(ROOT / "action.yml", folder)
    (folder / ".github/workflows/release.yml").write_text(workflow.replace("OWNER/steady-ecs@COMMIT", "./"))
    return subprocess.run([toolchain.tool("actionlint")], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["release.yml", "approve.yml"])
def test_the_workflow_and_the_action_pass_actionlint_and_no_input_is_shell_text(tmp_path, name):
    workflow = (WORKFLOWS / name).read_text()
    assert (found := lint(tmp_path, workflow)).returncode == 0, found.stdout + found.stderr
    assert '"klaster" is not defined' in lint(tmp_path, workflow.replace("cluster:", "klaster:")).stdout
    jobs = yaml.safe_load(workflow)["jobs"].values()
    steps = [*ACTION["runs"]["steps"], *(step for job in jobs for step in job["steps"])]
    assert not [step for step in steps if "${{" in step.get("run", "")]


@pytest.mark.slow
def test_the_action_installs_without_pulumi_releases_and_rolls_back(live_box, tmp_path):
    install, release = (step["run"] for step in ACTION["runs"]["steps"])
    runner = {"RUNNER_TEMP": str(tmp_path), "GITHUB_ACTION_PATH": str(ROOT), "PYTHON": sys.executable}
    subprocess.run(["bash", "-e", "-c", install], env=os.environ | runner, check=True)
    assert not list(tmp_path.glob("steady-ecs/lib/*/site-packages/pulumi*"))
    settings = guarded(live_box, "web")
    stack = pipeline_stack(live_box, app={"pipeline_env": ["GIT_*"]}, application="shop", settings=settings)
    outputs, summary = tmp_path / "outputs", tmp_path / "summary"

    def action(**given):
        inputs = {name: found.get("default", "") for name, found in ACTION["inputs"].items()}
        files = {"GITHUB_OUTPUT": str(outputs), "GITHUB_STEP_SUMMARY": str(summary)}
        env = live_box.aws_env | runner | files
        env["STEADY_ECS_ACTION_INPUTS"] = json.dumps(
            inputs | {"cluster": "sandbox", "application": "shop"} | given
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
