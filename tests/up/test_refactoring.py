"""Each ordinary change to a program keeps the release, the count and the logs, or is refused with the way on."""

import subprocess

import pytest

from tests.support.cli import on_service
from tests.support.ecs import Seen
from tests.support.shared_stack import CHECKED, SharedStack
from tests.support.stacks import Stack

pytestmark = [pytest.mark.engine, pytest.mark.slow]

IMPORTS = "import pulumi\nfrom pulumi import Alias, ResourceOptions as Options\nfrom steady_ecs import *\n"
PARENT = "pulumi.ComponentResource('acme:index:{}', {!r}, None, {})"


class Web:
    """A service with default names and an autoscaler, which started on v1 and runs v2 on three tasks."""

    def __init__(self, box, directory, before="", options=""):
        self.box, self.stack = box, Stack(box, directory, "")
        self.app = {"image": box.push("web:v1").reference, "image_mode": "pipeline", **CHECKED}
        self.declare(before=before, options=options).up()
        self.seen, self.release = Seen(box, "test-dev-web"), box.push("web:v2")
        self.seen.deploy({"app": self.release.reference})
        self.seen.update(desiredCount=3)
        box.settle()
        box.calls.clear()

    def declare(self, name="web", *, before="", options="", after="", stack=None, **arguments):
        shared = {"cluster": "sandbox", "subnets": self.box.subnets, "scaling": {"max": 4, "cpu": 50}}
        arguments = shared | {"containers": {"app": self.app}} | arguments
        stack = stack or self.stack
        stack.write(
            f"{IMPORTS}{before}\nService({name!r}, **{arguments!r}, opts=Options({options}))\n{after}"
        )
        return stack

    @property
    def is_whole(self):
        self.box.settle()
        removed = self.box.calls.of(
            "DeleteService", "DeleteLogGroup", "DeregisterScalableTarget", "DeleteScalingPolicy"
        )
        return self.seen.digests() == [self.release.digest] * 3 and not removed


def test_a_rename_without_an_alias_creates_nothing_and_its_advice_works(live_box, tmp_path):
    web = Web(live_box, tmp_path)
    for run in (web.declare("site").preview, web.stack.up):
        said = run(expect_failure=True).output
        assert "aliases=[Alias(name='web')]" in said and "service_name='test-dev-web'" in said
    wrapped = web.declare(before=f"shop = {PARENT.format('Shop', 'shop', None)}", options="parent=shop")
    assert "Alias(parent=...)" in wrapped.up(expect_failure=True).output
    assert [
        call.operation for call in live_box.calls if call.operation.startswith(("Create", "Register"))
    ] == []

    # A second service of the same repository is no rename, wherever it is declared.
    jobs = {"cluster": "sandbox", "subnets": live_box.subnets, "containers": {"app": web.app}}
    renamed = {"options": "aliases=[Alias(name='web')]", "service_name": "test-dev-web"}
    web.declare("site", before=f"Service('jobs', **{jobs!r})", **renamed).up()
    assert web.is_whole and Seen(live_box, "test-dev-jobs").tasks

    # The renamed Service still has the log group of its old name.
    again = f"Service('jobs', **{jobs!r})\nService('web', service_name='new', **{jobs!r})"
    said = web.declare("site", before=again, service_name="test-dev-web").preview(expect_failure=True).output
    assert "set log_group='/ecs/test/dev/web'" in said


def test_a_task_definition_keeps_its_logs_when_it_is_renamed_or_wrapped(live_box, tmp_path):
    stack, image = Stack(live_box, tmp_path, ""), live_box.push("job:v1").reference

    def declare(*tasks, before="", container="app"):
        containers = {container: {"image": image}}
        lines = [
            f"TaskDefinition({name!r}, containers={containers!r}, opts=Options({opts}))"
            for name, opts in tasks
        ]
        stack.write("\n".join([IMPORTS, before, *lines]))
        return stack

    declare(("job", "")).up()
    live_box.calls.clear()
    for run in (declare(("batch", "")).preview, stack.up):
        assert "aliases=[Alias(name='job')]" in run(expect_failure=True).output
    wrapped = declare(("job", "parent=shop"), before=f"shop = {PARENT.format('Shop', 'shop', None)}")
    assert "Alias(parent=...)" in wrapped.up(expect_failure=True).output
    assert live_box.calls.of("CreateLogGroup", "CreateRole") == []

    # Others of the same repository are no rename, in the update that has the alias or in a later one.
    declare(("second", ""), ("batch", "aliases=[Alias(name='job')]"), container="main").up()
    declare(("second", ""), ("batch", ""), ("third", ""), container="main").up()
    assert live_box.calls.of("DeleteLogGroup") == [] and len(live_box.calls.of("CreateLogGroup")) == 2


def test_an_alias_on_a_grandparent_outlasts_an_update_that_fails_halfway(live_box, tmp_path):
    def parents(kind, options):
        top, shop = PARENT.format(kind, "top", options), PARENT.format("Shop", "shop", "Options(parent=top)")
        return f"top = {top}\nshop = {shop}"

    web = Web(live_box, tmp_path, parents("Top", None), "parent=shop")
    before = parents("Roof", "Options(aliases=[Alias(type_='acme:index:Top')])")
    broken = {"app": web.app | {"secrets": {"DB": "/missing"}}}
    said = web.declare(before=before, options="parent=shop", containers=broken).up(expect_failure=True).output
    assert "secret /missing" in said
    web.declare(before=before, options="parent=shop").up()
    assert web.is_whole and live_box.calls.of("CreateRole", "RegisterScalableTarget") == []


def test_the_logs_stay_when_the_code_names_another_group_and_a_hold_stops_every_deletion(live_box, tmp_path):
    web = Web(live_box, tmp_path)
    live_box.client("logs").create_log_group(logGroupName="mine")
    task = f"TaskDefinition('job', containers={{'app': {{'image': {web.app['image']!r}}}}}, "
    web.declare(log_group="mine", after=f"{task})").up()
    web.declare(log_group="mine", after=f"{task}log_group=False)").up()
    assert web.stack.preview().steps == []
    web.declare(after=f"{task})").up()
    assert web.is_whole and live_box.calls.of("CreateLogGroup")[2:] == []

    on_service(live_box, "hold", "--reason", "incident", service="test-dev-web")
    web.stack.write(f"{IMPORTS}{task})")
    assert "is on hold: incident" in web.stack.up(expect_failure=True).output and web.is_whole
    on_service(live_box, "release", service="test-dev-web")
    web.stack.destroy()
    groups = live_box.client("logs").describe_log_groups()["logGroups"]
    assert [group["logGroupName"] for group in groups] == ["mine"]


def test_a_service_follows_a_renamed_stack_and_a_state_move(live_box, tmp_path):
    web = Web(live_box, tmp_path)
    web.stack.cli("stack", "rename", "live")
    web.stack.name = "live"
    assert 'keep service_name="test-dev-web"' in web.stack.preview(expect_failure=True).output
    web.declare(service_name="test-dev-web").up()

    other = Stack(live_box, tmp_path, None, name="other")
    assert "Service 'web' of stack 'test/live'" in other.preview(expect_failure=True).output
    component = "urn:pulumi:live::test::steady-ecs:index:Service::web"
    move = ["pulumi", "state", "move", "--source", "live", "--dest", "other", "--yes", component]
    subprocess.run(move, cwd=tmp_path, env=other.env, check=True)
    other.up()
    assert web.is_whole and live_box.calls.of("UpdateService") == []
    assert "Service 'web' of stack 'test/other'" in web.stack.preview(expect_failure=True).output


def test_a_dropped_grant_outlasts_a_failed_rollout_however_many_secrets_there_are(live_box, tmp_path):
    def is_granted(name):
        iam, role = live_box.client("iam"), shared.seen("web").revision["executionRoleArn"].rpartition("/")[2]
        attached = iam.list_attached_role_policies(RoleName=role)["AttachedPolicies"]
        versions = [iam.get_policy_version(PolicyArn=one["PolicyArn"], VersionId="v1") for one in attached]
        return f"parameter{name}'" in str(versions)

    secrets = {f"S{number}": f"/shop/{'long-name-' * 10}{number}" for number in range(50)}
    for name in secrets.values():
        live_box.client("ssm").put_parameter(Name=name, Value="x", Type="String")
    shared = SharedStack(live_box, tmp_path, CHECKED)
    shared.add("web", app={"secrets": secrets})
    shared.up()
    dropped = secrets.pop("S7")
    shared.app("web")["environment"] = {"SANDBOX_BEHAVIOUR": "crash"}
    shared.up(expect_failure=True)
    assert is_granted(dropped)
    del shared.app("web")["environment"]
    shared.up()
    assert not is_granted(dropped) and all(map(is_granted, secrets.values()))
    secrets |= {f"MORE{number}": f"/shop/{'long-name-' * 10}more{number}" for number in range(50)}
    assert "IAM allows 6144" in shared.preview(expect_failure=True).output


def test_our_lines_are_on_their_service_and_a_missing_group_or_namespace_is_named(live_box, tmp_path):
    shared = SharedStack(live_box, tmp_path, CHECKED)
    shared.add("web")
    events = shared.up().events
    shared.services["web"] |= {"service_name": "site", "replacement": "stop_first"}
    notes = [
        one["diagnosticEvent"] for one in (*events, *shared.preview().events) if "diagnosticEvent" in one
    ]
    for words, severity, is_passing in (
        ("deploying web:1", "info", True),
        ("web:1 is running", "info", False),
        ("with downtime", "warning", False),
    ):
        (note,) = (one for one in notes if words in one["message"])
        assert note["urn"].endswith("steady-ecs:index:Service::web")
        assert (note["severity"], note.get("ephemeral", False)) == (severity, is_passing)

    group = "arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/gone/0123456789abcdef"
    for edit, words in (
        (
            {"routes": {"site": {"target_group": group}}},
            "targetgroup/gone/0123456789abcdef' could not be found",
        ),
        ({"routes": None, "service_connect": {"namespace": "gone"}}, "no Cloud Map namespace 'gone'"),
    ):
        shared.services["web"] |= edit
        said = shared.preview(expect_failure=True).output
        assert words in said and "Traceback" not in said
