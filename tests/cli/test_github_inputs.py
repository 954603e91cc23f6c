"""What the action's script makes of its inputs, and of those that the example's rollback gives it."""

import json
import os
import re
import runpy
import shlex
from unittest import mock

import pytest
import yaml

from tests.cli.github import DEFAULTS, ROOT, WORKFLOWS
from tests.support.cli import ship, writes
from tests.support.quick_stack import aws_of, pipeline_stack

RELEASE = {"tag": "v2", "env": "app:GIT_HASH=new"}


@pytest.fixture
def stack(box):
    stack = pipeline_stack(box, app={"pipeline_env": ["GIT_*"]}, application="shop")
    stack.second = box.push("web:v2")
    box.calls.clear()
    return stack


@pytest.fixture
def action(box, tmp_path):
    """Runs the script in this process, and returns the step's outputs."""

    def run(given, code=0, **variables):
        outputs = tmp_path / "outputs"
        outputs.write_text("")
        inputs = DEFAULTS | {"cluster": "sandbox", "service": "web"} | given
        variables |= {"STEADY_ECS_ACTION_INPUTS": json.dumps(inputs), "GITHUB_OUTPUT": str(outputs)}
        # The tests may themselves run on GitHub.
        own = {name: text for name, text in os.environ.items() if not name.startswith("GITHUB_")}
        with (
            mock.patch.dict(os.environ, own | variables, clear=True),
            mock.patch("steady_ecs.aws.connection.connect", lambda _: aws_of(box)),
            pytest.raises(SystemExit) as ended,
        ):
            runpy.run_path(str(ROOT / "action/release.py"), run_name="__main__")
        found = dict(line.split("=", 1) for line in outputs.read_text().splitlines())
        assert ended.value.code == int(found["exit-code"]) == code, found
        return found

    return run


def refusal(outputs):
    assert outputs["verdict"] == "bad-input"
    return json.loads(outputs["result"])["error"]["message"]


@pytest.mark.parametrize("empty", ["", " \n"])
def test_each_empty_input_is_refused_before_any_call(box, stack, action, empty):
    commands = {"to": "continue", "from": "rollback", "from-cluster": "promote"}
    for name in DEFAULTS.keys() - {"note", "python", "application"}:
        given = {"command": commands[name]} if name in commands else RELEASE
        outputs = action(given | {name: empty}, 2, STEADY_ECS_CLUSTER="sandbox", STEADY_ECS_SERVICE="web")
        assert refusal(outputs).startswith(f"{name}: ")
    assert not list(box.calls)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({"command": "rollback", "to": ""}, "to: is empty"),
        ({"service": "", "application": ""}, "application: is empty"),
        ({"tag": "", "image": "app=web:v2", "verify": ""}, "tag: is empty.*\nverify: is empty"),
        ({"service": "web\n\n"}, "service: line 2 is empty"),
        ({"image": "\napp=web:v2"}, "image: line 1 is empty"),
        ({"image": "app="}, "image: line 1 has nothing"),
        ({"tag": "v2", "env": "app:GIT_A=private\napp:GIT_HASH= \n"}, "env: line 2 has nothing"),
        ({"tag": "v2", "arguments": "--env app:GIT_A=private --region ''"}, "arguments: word 4"),
        ({"tag": "v2", "arguments": "--profile="}, "arguments: word 1"),
        ({"tag": "v2", "arguments": "--note 'private"}, "arguments: cannot be split"),
    ],
)
def test_a_refusal_says_where_the_gap_is_and_repeats_no_value(box, action, capsys, given, said):
    assert re.search(said, refusal(action(given, 2)))
    printed = capsys.readouterr().err
    assert re.search(said, printed) and "private" not in printed and not list(box.calls)


@pytest.mark.parametrize("form", ["", "{}:", "{}@", "{}:v2@", ":v2", "/web:v2"])
def test_an_image_that_lacks_a_part_is_refused(box, stack, action, form):
    repository = stack.second.reference.removesuffix(":v2")
    action({"image": f"app={form.format(repository)}"}, 2)
    action(RELEASE | {"arguments": f"--image app={form.format(repository)}"}, 2)
    assert not writes(box)


@pytest.mark.parametrize(
    "harmless",
    [
        {},
        {"note": "", "to": "", "from": "", "from-cluster": "", "application": ""},
        {"service": "", "application": "shop", "arguments": "--note ''"},
    ],
)
def test_an_input_may_be_left_out_or_be_empty_where_that_drops_nothing(stack, action, harmless):
    action(RELEASE | harmless)
    assert stack.seen.digests() == [stack.second.digest] * 2 and stack.seen.variables()["GIT_HASH"] == "new"


def test_a_variable_can_be_set_empty_on_purpose(stack, action):
    action({"env": "app:GIT_A=YQ==\n", "arguments": "--env app:GIT_B="})
    assert stack.seen.variables().items() >= {"GIT_A": "YQ==", "GIT_B": ""}.items()


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "first abc"),
        ({"GITHUB_TRIGGERING_ACTOR": "again"}, "again abc"),
        ({"STEADY_ECS_ACTOR": "own", "STEADY_ECS_COMMIT": "def"}, "own def"),
        ({"STEADY_ECS_ACTOR": "", "STEADY_ECS_COMMIT": ""}, "first abc"),
    ],
)
def test_the_command_is_told_the_actor_and_the_commit(stack, action, variables, expected):
    check = shlex.join(["sh", "-c", f'test "$STEADY_ECS_ACTOR $STEADY_ECS_COMMIT" = "{expected}"'])
    outputs = action({"tag": "v2", "verify": check}, GITHUB_ACTOR="first", GITHUB_SHA="abc", **variables)
    assert outputs["verdict"] == "succeeded"


class TestTheExamplesRollback:
    workflow = yaml.safe_load((WORKFLOWS / "rollback.yml").read_text())

    def inputs(self, **typed):
        """The step's `with`, as GitHub would fill it in from the form."""
        known = {f"inputs.{name}": text for name, text in typed.items()}
        known |= {"vars.ECS_CLUSTER": "sandbox", "vars.ECS_APPLICATION": "shop"}
        (step,) = (one for one in self.workflow["jobs"]["rollback"]["steps"] if one.get("id") == "rollback")
        expression = re.compile(r"\$\{\{ (\S+)(?: \|\| '(.*)')? \}\}")
        return {"service": DEFAULTS["service"]} | {
            name: expression.sub(lambda found: known.get(found[1]) or found[2] or "", text)
            for name, text in step["with"].items()
        }

    @pytest.mark.parametrize("to", ["", "v1"])
    def test_it_goes_back_once_and_leaves_a_later_release_alone(self, box, stack, action, to):
        second = ship(box, "good")
        ship(box, "bad")
        inputs = self.inputs(**{"from": "bad", "to": to})
        for verdict in ("succeeded", "unchanged"):
            assert action(inputs)["verdict"] == verdict
            assert stack.seen.digests() == [(stack.first if to else second).digest] * 2
        fix = ship(box, "fix")
        assert action(inputs)["verdict"] == "unchanged" and stack.seen.digests() == [fix.digest] * 2

    def test_it_needs_the_release_to_leave(self, action):
        assert refusal(action(self.inputs(), 2)).startswith("from: is empty")

    def test_no_rollback_is_in_a_concurrency_group_where_a_later_run_would_cancel_it(self):
        scopes = [
            workflow.keys() | job.keys()
            for workflow in (yaml.safe_load(path.read_text()) for path in WORKFLOWS.iterdir())
            for job in workflow["jobs"].values()
            if any(step.get("with", {}).get("command") == "rollback" for step in job["steps"])
        ]
        assert scopes and not any("concurrency" in keys for keys in scopes)
