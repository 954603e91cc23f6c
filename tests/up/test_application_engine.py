"""An application's release under the real engine, whose order `depends_on`, `--parallel` and `--target` decide."""

import time

import pytest

from tests.support.cli import steady_ecs
from tests.support.ecs import Seen
from tests.support.shared_stack import CHECKED
from tests.support.stacks import Stack

pytestmark = [pytest.mark.engine, pytest.mark.slow]

PROGRAM = """
import pulumi
from steady_ecs import Service

class Builder(pulumi.dynamic.ResourceProvider):
    def create(self, props):
        return pulumi.dynamic.CreateResult("build", {{"image": props["source"]}})
    def update(self, _id, _olds, news):
        return pulumi.dynamic.UpdateResult({{"image": news["source"]}})

class Build(pulumi.dynamic.Resource):
    def __init__(self, source):
        super().__init__(Builder(), "build", {{"source": source, "image": None}})

image = Build({image!r}).image
def member(name, variables={{}}, after=None, **others):
    if name == {crashing!r}:
        variables = variables | {{"SANDBOX_BEHAVIOUR": "crash"}}
    if name == "web":
        others["before_rollout"] = {{"command": [{command!r}], "when": "release"}}
    return Service(
        name, service_name=name, application="shop", cluster="sandbox", subnets={subnets!r},
        containers={{"app": {{"image": image, "environment": variables, **{checked!r}}}}},
        opts=pulumi.ResourceOptions(depends_on=after), **others,
    )
{members}
"""


class Shop:
    """Its image comes from a build, so a preview does not know it."""

    def __init__(self, box, directory, members, names=("web", "worker")):
        self.box, self.members, self._names = box, members, names
        self.images = {tag: box.push(f"shop:{tag}") for tag in ("v1", "v2")}
        self.stack = Stack(box, directory, "")
        self.declare("v1").up()

    def declare(self, tag, crashing=None, command="migrate"):
        values = {"subnets": self.box.subnets, "checked": CHECKED, "members": self.members}
        self.stack.write(
            PROGRAM.format(image=self.images[tag].reference, crashing=crashing, command=command, **values)
        )
        self.box.calls.clear()
        return self.stack

    @property
    def tags(self):
        self.box.settle()
        running = [Seen(self.box, name).digests() for name in self._names]
        return [tag for (digest,) in running for tag, image in self.images.items() if image.digest == digest]

    @property
    def writes(self):
        return [call.operation for call in self.box.calls.of("RunTask", "UpdateService")]


def release_id(seen):
    tags = seen.ecs.list_tags_for_resource(resourceArn=seen.service["taskDefinition"])["tags"]
    return next(tag["value"] for tag in tags if tag["key"] == "steady-ecs:release")


def test_a_member_that_depends_on_the_others_is_migrated_first_and_takes_them_back(live_box, tmp_path):
    members = 'member("web", after=[member("worker", {"CRON": member("cron").name})])'
    shop = Shop(live_box, tmp_path, members, ("cron", "worker", "web"))
    said = shop.declare("v2").preview().output
    assert "sandbox/cron: it is one release of application shop with worker, web" in said
    assert "sandbox/cron: the migration of web runs first" in said and "pause" not in said

    said = shop.declare("v2", crashing="web").up(expect_failure=True).output
    assert shop.writes[:4] == ["RunTask", *["UpdateService"] * 3] and shop.writes.count("RunTask") == 1
    assert (
        shop.tags == ["v1"] * 3
        and "They are left with shop:v1 on cron; shop:v1 on worker; shop:v1 on web" in said
    )

    shop.declare("v2").up()
    assert shop.tags == ["v2"] * 3


def test_one_worker_and_a_target_neither_deadlock_nor_skip_the_migration(live_box, tmp_path):
    shop = Shop(
        live_box, tmp_path, 'member("cron"), member("worker"), member("web")', ("cron", "worker", "web")
    )
    program = shop.declare("v2").directory / "__main__.py"
    program.write_text(program.read_text().replace('member("worker")', "1 / 0"))
    assert "ZeroDivisionError" in shop.stack.up(expect_failure=True).output and shop.writes == []

    shop.declare("v2").up(target=["**::build", "**::worker", "**::worker/*"])
    assert (shop.writes, shop.tags) == (["RunTask", "UpdateService"], ["v1", "v2", "v1"])

    shop.declare("v2", crashing="cron").up(parallel=1, expect_failure=True)
    assert shop.tags == ["v1", "v2", "v1"]
    shop.declare("v2").up(parallel=1)
    assert shop.tags == ["v2"] * 3
    shop.declare("v1").up()
    assert (shop.writes, shop.tags) == (["UpdateService"] * 3, ["v1"] * 3)


def test_a_dependency_that_keeps_members_from_pausing_together_is_announced(live_box, tmp_path):
    pausing = {"type": "blue_green", "pause": True, "bake_minutes": 0}
    shop = Shop(live_box, tmp_path, f'member("web", after=[member("worker")], strategy={pausing})')
    note = (
        "sandbox/worker: it gets traffic before web can start, so the members cannot wait at a pause together"
    )
    assert note in shop.declare("v2").preview().output
    said = shop.declare("v2", crashing="web").up(expect_failure=True).output
    assert f"warning: {note}" in said and shop.tags == ["v1", "v1"]


def test_members_reach_the_pause_together_though_pulumi_has_one_worker(live_box, tmp_path):
    pausing = {"type": "blue_green", "pause": True, "bake_minutes": 0}
    names = ("api", "cron", "web", "worker")
    members = (
        f'[member(name, strategy={pausing}) for name in ("api", "web")]; member("worker"); member("cron")'
    )
    shop = Shop(live_box, tmp_path, members, names)

    def up_to_the_pause():
        run = shop.declare("v2").start(parallel=1)
        while not all(f"sandbox/{name}: To go on" in run.output for name in ("api", "web")):
            assert run.process.poll() is None and "cannot wait at a pause together" not in run.output, (
                run.output
            )
            time.sleep(0.2)
        updated = {call.params["service"].rpartition("/")[2] for call in live_box.calls.of("UpdateService")}
        assert updated == {"api", "web"}
        return run

    def command(verb, *arguments):
        steady_ecs(live_box, verb, "--cluster", "sandbox", "--application", "shop", "--no-wait", *arguments)

    run = up_to_the_pause()
    command("rollback", "--from", "v2")
    run.wait(expect_failure=True)
    assert shop.tags == ["v1"] * 4

    run = up_to_the_pause()
    command("continue", "--to", "v2")
    run.wait()
    assert shop.tags == ["v2"] * 4 and shop.writes == ["RunTask", *["UpdateService"] * 4]
    assert len({release_id(Seen(live_box, name)) for name in names}) == 1
    assert not shop.stack.preview().changes


def test_a_new_member_and_dropped_settings_get_past_the_pause_with_one_worker(live_box, tmp_path):
    """All three pause, so whichever rollout Pulumi starts first has to deploy one that is not checked yet."""
    pausing = {"type": "blue_green", "pause": True, "bake_minutes": 0}
    members = '[member(name, strategy={}, {}) for name in ("a", "b", "c")]'
    shop = Shop(
        live_box, tmp_path, members.format(pausing, 'service_args={"platform_version": "1.3.0"}'), "abc"
    )
    shop.members = members.format(pausing, "") + '; member("new")'
    run = shop.declare("v2").start(parallel=1)
    while not all(f"sandbox/{name}: To go on" in run.output for name in "abc"):
        assert run.process.poll() is None, run.output
        time.sleep(0.2)
    continued = 0
    while run.process.poll() is None:
        if (pauses := run.output.count("To go on")) > continued:
            steady_ecs(live_box, "continue", "--cluster", "sandbox", "--application", "shop", "--no-wait")
            continued = pauses
        time.sleep(0.2)
    assert "is reset only now" in run.wait().output
    assert shop.tags == ["v2"] * 3 and Seen(live_box, "new").digests() == [shop.images["v2"].digest]
    assert {Seen(live_box, name).service["platformVersion"] for name in "abc"} == {"LATEST"}
