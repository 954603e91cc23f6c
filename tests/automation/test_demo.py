"""The demo, as `make demo` runs it."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.quick_stack import pipeline_stack

DEMO = Path(__file__).parents[2] / "examples" / "demo" / "demo.py"


@pytest.mark.engine
@pytest.mark.slow
def test_the_demo_tells_its_story_whatever_aws_settings_the_user_has(plain_subprocesses, tmp_path):
    settings = {"AWS_PROFILE": "no-such-profile", "AWS_REGION": "eu-west-1", "COLUMNS": "200"}
    done = subprocess.run(
        [sys.executable, DEMO], cwd=tmp_path, env=os.environ | settings, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert done.stdout.count("ECS holds") == done.stdout.count("checked") == 12
    for line in ("0 changes", "failed and was rolled back", "refused by ecr-immutable-tags", "is not undone"):
        assert line in done.stdout
    assert "answered with 5xx" in done.stdout
    assert list(tmp_path.iterdir()) == []


def test_the_demo_fails_when_ecs_runs_something_else(box):
    demo = runpy.run_path(str(DEMO))
    sidecar = box.push("log-router:stable")
    stack = pipeline_stack(box, sidecars={"logs": {"image": sidecar.reference}})
    story = object.__new__(demo["Story"])
    vars(story).update(box=box, names={}, app=stack.first.digest, logs=sidecar.digest)
    assert story.expect_running(memory=512).tasks == 2

    stack.seen.deploy({"app": box.push("web:v2").reference})
    with pytest.raises(demo["WrongOutcome"], match="app to run"):
        story.expect_running(memory=512)
