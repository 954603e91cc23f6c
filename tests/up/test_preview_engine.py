"""What the real engine shows in a preview. One stack goes through one story, and each test reads a part of it."""

import copy
import json
import re
from types import SimpleNamespace

import pytest

from tests.support.shared_stack import SharedStack, fresh

pytestmark = pytest.mark.engine

OLD_SECRET, NEW_SECRET = "correct-horse", "battery-staple"
LATER = """
later = aws.ssm.Parameter("later", type="String", value="x")
group = aws.ec2.SecurityGroup("later", vpc_id=%r)
"""


class Code(str):
    """An argument that is written into the program as it is."""

    __repr__ = str.__str__


def secret(value):
    return Code(f"pulumi.Output.secret({value!r})")


def unknown(value):
    return Code(f"later.id.apply(lambda _: {value!r})")


class Program(SharedStack):
    first = ""

    def written(self):
        lines = [f"Service({name!r}, **{args!r})" for name, args in self.services.items()]
        imports = "import pulumi\nimport pulumi_aws as aws\nfrom steady_ecs import *"
        self.stack.write("\n".join([imports, self.first, *lines]))
        return self.stack


def lines_of(result, name):
    return re.findall(rf"^\s*sandbox/{name}: (.*)$", result.output, re.MULTILINE)


def revisions_read(box, run):
    before = len(box.calls)
    result = run()
    read = [call for call in box.calls[before:] if call.operation == "DescribeTaskDefinition"]
    return result, [call.params["taskDefinition"].rpartition("/")[2] for call in read]


@pytest.fixture(scope="module")
def story(sandbox, tmp_path_factory):
    box, directory = fresh(sandbox), tmp_path_factory.mktemp("preview")
    program, story = Program(box, directory), SimpleNamespace()
    sidecar = {"otel": {"image": box.push("otel:v1").reference}}
    variables = {"LOG": "info", "FLAG": "a"}
    app = {"environment": variables, "pipeline_env": ["FLAG"], "health_check": {"command": "true"}}
    program.add("web", app=app, containers=sidecar, volumes={"scratch": {}}, ephemeral_storage=30)
    program.add("keys", app={"environment": {"KEY": secret(OLD_SECRET), "SAME": secret("same-secret")}})
    program.add("wired", mode="follow", app={"environment": {"HOST": "a"}})
    program.add("odd", mode="follow", app={"environment": secret({"A": "1", "B": "2"})})
    story.first = program.preview()
    program.up()
    program.seen("web").deploy({"app": box.push("web:v2").reference})
    story.unchanged, story.read = revisions_read(box, program.preview)

    unedited = copy.deepcopy({name: program.services[name] for name in ("wired", "odd")})
    program.first = LATER % box.vpc_id
    variables |= {"LOG": "debug", "FLAG": "b"}
    program.services["web"]["memory"] = 1024
    program.app("web")["image"] = box.push("web:v3").reference
    program.app("keys")["environment"] |= {"KEY": secret(NEW_SECRET), "HOST": unknown("db")}
    program.app("keys")["stop_timeout"] = secret(77)
    program.app("keys")["memory"] = 300
    program.app("wired")["environment"] = unknown({"HOST": "b"})
    program.app("wired")["image"] = unknown(box.push("wired:v2").reference)
    program.services["wired"]["security_groups"] = [Code("group.id")]
    program.app("odd").update(
        environment=secret({"A": "1", "B": "3"}), image=secret(box.push("odd:hush").reference)
    )
    program.app("odd")["secrets"] = {"DB": Code("later.arn")}
    program.services["odd"]["memory"] = secret(2048)
    program.services["odd"]["volumes"] = {"data": {"efs": {"file_system": unknown("fs-0123456789abcdef0")}}}
    program.add("new", app={"port": unknown(80)}, service_name=unknown("new"))
    story.unknown = program.preview()

    program.app("keys")["environment"].pop("HOST")
    program.app("keys")["stop_timeout"] = 77
    program.services |= unedited
    del program.services["new"]
    program.first, plan = "", directory / "plan.json"
    experimental = {"PULUMI_EXPERIMENTAL": "true"}
    story.planned = program.preview(save_plan=plan, env=experimental)
    story.up = program.up(plan=plan, env=experimental)
    story.stored = plan.read_text() + json.dumps(program.stack.export())
    story.web = program.seen("web")
    return story


def test_a_new_service_gets_two_lines(story):
    assert lines_of(story.first, "web") == ["will be created", "it starts on web:v1, otel:v1"]


def test_an_unchanged_preview_is_empty_and_reads_no_template(story):
    assert story.unchanged.changes == {}
    assert "sandbox/" not in story.unchanged.output
    assert sorted(story.read) == ["keys:1", "odd:1", "web:2", "wired:1"]


def test_an_edit_says_what_changes_what_is_kept_and_what_is_ignored(story):
    assert lines_of(story.unknown, "web") == [
        "will deploy; keeps release web:v2",
        "containers.app.environment.LOG: changed",
        "memory: 512 -> 1024",
        "containers.app.environment.FLAG: the edit is ignored, because the pipeline owns it",
        "containers.app.image: the edit is ignored, because the pipeline owns it; "
        "the code gives only the starting image",
    ]


def test_secret_and_unknown_values_are_named_beside_the_others(story):
    assert lines_of(story.unknown, "keys") == [
        "will deploy; keeps release keys:v1",
        "containers.app.environment.KEY: changed (secret)",
        "containers.app.memory: unset -> 300",
        "containers.app.stopTimeout: changed (secret)",
        "containers.app.environment.HOST: not known until `up`",
    ]


def test_a_secret_size_image_or_whole_environment_shows_no_value(story):
    assert lines_of(story.unknown, "odd") == [
        "will deploy",
        "containers.app.environment.B: changed (secret)",
        "containers.app.image: changed (secret)",
        "memory: changed (secret)",
        "volumes.data: added",
        "containers.app.secrets.DB: not known until `up`",
    ]


def test_a_new_service_whose_name_is_unknown_goes_by_its_name_in_the_program(story):
    assert "\nnew: will be created\n" in story.unknown.output


def test_a_service_whose_only_edits_are_unknown_may_deploy(story):
    assert lines_of(story.unknown, "wired") == [
        "may deploy",
        "containers.app.environment: not known until `up`",
        "containers.app.image: not known until `up`",
        "networkConfiguration: not known until `up`",
    ]


def test_no_secret_reaches_output_events_plan_or_state(story):
    runs = (story.first, story.unchanged, story.unknown, story.planned, story.up)
    everything = story.stored + "".join(run.output + json.dumps(run.events) for run in runs)
    for text in (OLD_SECRET, NEW_SECRET, "same-secret", "odd:hush"):
        assert text not in everything
    assert '"draft"' not in "".join(json.dumps(run.events) for run in runs)


def test_a_saved_plan_applies_and_does_what_the_preview_said_without_repeating_it(story):
    assert lines_of(story.planned, "wired") == []
    assert story.web.variables() | {"LOG": "debug", "FLAG": "a"} == story.web.variables()
    assert story.web.variables()["STEADY_ECS_IMAGE"].endswith("/web:v2")
    assert "512 -> 1024" not in story.up.output


def test_the_diff_shows_no_default_as_removed(story):
    assert "containerDefinitions: (json)" in story.planned.output
    assert re.findall(r"^\s*- .*", story.planned.output, re.MULTILINE) == []


def test_a_service_under_a_provider_that_is_not_configured_yet_is_previewed(live_box, tmp_path):
    program = Program(live_box, tmp_path)
    program.first = (
        LATER % live_box.vpc_id + f"provider = aws.Provider('late', region={unknown('us-east-1')})"
    )
    program.add("web", opts=Code("pulumi.ResourceOptions(provider=provider)"))
    assert lines_of(program.preview(), "web")[0] == "will be created"
