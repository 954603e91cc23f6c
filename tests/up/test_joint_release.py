"""Members of an application whose images change in one update are one release, in whatever order they come."""

from contextlib import suppress

import pytest

from tests.support.cli import on_service, steady_ecs
from tests.support.quick_stack import Killed, QuickStack, up_together
from tests.support.shop import MIGRATION, killed_after

ORDERS = {
    "at once": (("web", "worker"), False),
    "the worker depends on web": (("web", "worker"), True),
    "web depends on the worker": (("worker", "web"), True),
}
CRASH = {"SANDBOX_BEHAVIOUR": "crash"}


class Shop:
    """The code owns the images, and web declares the migration."""

    def __init__(self, box, order="at once", *, repositories=("shop", "shop"), migration=MIGRATION):
        self.box, (self._names, self._is_chained) = box, ORDERS[order]
        self._repositories = dict(zip(("web", "worker"), repositories, strict=True))
        self.web = QuickStack(
            box, "web", application="shop", before_rollout=migration, containers={"app": {}}
        )
        self.worker = QuickStack(box, "worker", application="shop", containers={"app": {}})
        self._pushed = {}
        self.declare("v1")
        self.up()

    def declare(self, tag):
        for name, repository in self._repositories.items():
            if (repository, tag) not in self._pushed:
                self._pushed[repository, tag] = self.box.push(f"{repository}:{tag}")
            getattr(self, name).container()["image"] = self._pushed[repository, tag].reference

    def up(self, **options):
        self.box.calls.clear()
        return up_together(
            [getattr(self, name) for name in self._names], is_chained=self._is_chained, **options
        )

    @property
    def tags(self):
        """What web and the worker run."""
        self.box.settle()
        by_digest = {image.digest: tag for (_, tag), image in self._pushed.items()}
        return [by_digest[digest] for one in (self.web, self.worker) for digest in set(one.seen.digests())]

    @property
    def writes(self):
        return [call.operation for call in self.box.calls.of("RunTask", "UpdateService") if not call.error]

    @property
    def split(self):
        return steady_ecs(self.box, "status", "--cluster", "sandbox", "--application", "shop", "--json").json[
            "split"
        ]


@pytest.fixture(params=ORDERS)
def shop(box, request):
    return Shop(box, request.param)


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("repositories", [("shop", "shop"), ("web", "worker")])
def test_the_migration_runs_once_on_the_new_image_before_any_member_is_deployed(box, order, repositories):
    shop = Shop(box, order, repositories=repositories)
    shop.declare("v2")
    shop.up()
    assert (shop.writes, shop.tags) == (["RunTask", "UpdateService", "UpdateService"], ["v2", "v2"])
    (started,) = box.calls.of("RunTask")
    ran = shop.web.seen.ecs.describe_task_definition(taskDefinition=started.params["taskDefinition"])
    assert ran["taskDefinition"]["containerDefinitions"][0]["image"] == shop.web.seen.container()["image"]
    assert shop.up(preview=True).changed == [] and not shop.split


def test_a_migration_that_fails_moves_no_member_and_the_same_update_then_converges(shop):
    shop.declare("v2")
    shop.web.args["before_rollout"] = MIGRATION | {"command": ["false"]}
    assert "exited with code 1" in shop.up(fails=True).error
    assert (shop.writes, shop.tags) == (["RunTask"], ["v1", "v1"])
    shop.web.args["before_rollout"] = MIGRATION
    shop.up()
    assert shop.tags == ["v2", "v2"]


@pytest.mark.parametrize("name", ["web", "worker"])
def test_a_member_that_crashes_takes_all_back_and_one_report_says_what_each_runs(shop, name):
    shop.declare("v2")
    getattr(shop, name).container()["environment"] = CRASH
    error = shop.up(fails=True).error
    assert shop.tags == ["v1", "v1"] and not shop.split
    assert error.count("Cause:") == 1 and f"sandbox/{name}" in error
    if shop.writes.count("UpdateService") > 1:
        assert "They are left with" in error and "shop:v1 on web" in error and "shop:v1 on worker" in error
    getattr(shop, name).container()["environment"] = {}
    shop.up()
    assert shop.tags == ["v2", "v2"]


@pytest.mark.parametrize("when", ["release", "update"])
def test_reverting_the_code_runs_no_migration(box, when):
    shop = Shop(box, migration=MIGRATION | {"when": when})
    shop.declare("v2")
    shop.up()
    shop.declare("v1")
    assert "command does not run, because it has run this image before" in shop.up(preview=True).output
    shop.up()
    assert (shop.writes, shop.tags) == (["UpdateService"] * 2, ["v1", "v1"])


def test_an_image_that_only_another_tool_has_deployed_is_still_migrated(box):
    shop = Shop(box)
    shop.declare("v2")
    shop.web.seen.deploy({"app": shop.web.container()["image"]})
    shop.declare("v1")
    shop.up()
    shop.declare("v2")
    shop.up()
    assert shop.writes[0] == "RunTask"


@pytest.mark.parametrize("operation", ["RunTask", "UpdateService"])
@pytest.mark.parametrize("then", ["v2", "v1"])
def test_after_a_kill_the_same_update_converges_and_so_does_a_revert(box, shop, operation, then):
    shop.declare("v2")
    with killed_after(box, operation), suppress(Killed):
        shop.up()
    box.settle()
    shop.declare(then)
    shop.up()
    assert shop.tags == [then, then] and (then == "v2" or "RunTask" not in shop.writes)


@pytest.mark.parametrize("name", ["web", "worker"])
def test_a_hold_on_any_member_stops_the_release_before_anything_runs(box, shop, name):
    on_service(box, "hold", "--reason", "incident", service=name)
    shop.declare("v2")
    assert "incident" in shop.up(fails=True).error
    assert shop.writes == []


def test_a_later_members_missing_image_is_found_before_the_first_is_deployed(box):
    shop = Shop(box, "the worker depends on web", repositories=("web", "worker"))
    shop.declare("v2")
    shop.worker.container()["image"] += "-missing"
    assert "v2-missing" in shop.up(fails=True).error
    assert shop.writes == []


def test_a_later_member_that_is_refused_before_its_rollout_takes_the_first_back(box):
    shop = Shop(box, "the worker depends on web")
    shop.declare("v2")
    shop.worker.args["containers"]["logs"] = {"image": box.push("logs:v1").reference + "-missing"}
    error = shop.up(fails=True).error
    assert "UpdateService" in shop.writes and shop.tags == ["v1", "v1"]
    assert "v1-missing" in error and "was rolled back" in error


@pytest.mark.parametrize(("repositories", "migrates"), [(("shop", "shop"), True), (("web", "worker"), False)])
def test_a_target_moves_alone_after_the_migration_of_its_image_and_status_sees_the_split(
    box, repositories, migrates
):
    shop = Shop(box, repositories=repositories)
    shop.declare("v2")
    shop.up(target=[shop.worker])
    assert (shop.writes, shop.tags) == (["RunTask"] * migrates + ["UpdateService"], ["v1", "v2"])
    assert shop.split


def test_another_services_failure_takes_back_a_release_that_still_waits_for_a_member(box):
    shop = Shop(box, "the worker depends on web")
    other = QuickStack(
        box, "other", containers={"app": {"image": box.push("other:v1", behaviour="crash").reference}}
    )
    shop.declare("v2")
    error = up_together([shop.web, other, shop.worker], is_chained=True, fails=True).error
    assert shop.tags == ["v1", "v1"] and "sandbox/web: web:2" in error


def test_a_member_whose_image_stays_is_left_alone_by_a_failure(box):
    shop = Shop(box, repositories=("web", "worker"))
    shop.worker.container()["image"] = box.push("worker:v2", behaviour="crash").reference
    shop.up(fails=True)
    assert {call.params["service"] for call in box.calls.of("RunTask", "UpdateService")} == {"worker"}


def test_a_failure_names_a_split_that_a_killed_update_left(box):
    shop = Shop(box)
    shop.declare("v2")
    shop.up(target=[shop.web])
    shop.worker.container()["environment"] = CRASH
    assert "The services are split: shop:v2 on web; shop:v1 on worker" in shop.up(fails=True).error


def test_the_preview_says_that_they_go_together_and_that_the_migration_runs(shop):
    shop.declare("v2")
    lines = shop.up(preview=True).output.splitlines()
    assert (
        "sandbox/web: it is one release of application shop with worker: if one fails, all go back" in lines
    )
    assert "sandbox/worker: the migration of web runs first" in lines


def test_sidecars_of_different_versions_are_no_split(box):
    shop = Shop(box)
    for number, stack in enumerate((shop.web, shop.worker)):
        stack.container()["port"] = 3000
        stack.args["containers"]["agent"] = {"image": box.push(f"agent:v{number}").reference}
    shop.up()
    assert not shop.split


def test_a_member_cannot_be_replaced_and_get_a_new_image_in_one_update(box):
    shop = Shop(box)
    shop.declare("v2")
    shop.worker.args |= {"service_name": "jobs", "replacement": "stop_first"}
    assert "cannot get a new image in the update that replaces it" in shop.up(preview=True, fails=True).error


def test_status_sees_a_split_between_a_tag_and_a_digest_that_other_tools_deployed(box):
    shop = Shop(box)
    shop.web.seen.deploy({"app": box.push("shop:v2").reference})
    shop.worker.seen.deploy({"app": box.push("shop:v3").pinned})
    assert shop.split


def test_a_migration_does_not_run_with_the_configuration_of_an_update_that_failed(box):
    shop = Shop(box, "web depends on the worker")
    shop.web.container()["environment"] = CRASH
    shop.up(fails=True)
    del shop.web.container()["environment"]
    shop.declare("v2")
    shop.up()
    assert (shop.writes[0], shop.tags) == ("RunTask", ["v2", "v2"])


@pytest.mark.parametrize("order", ORDERS)
def test_a_member_that_does_not_wait_by_itself_still_takes_the_others_back(box, order):
    shop = Shop(box, order)
    before = shop.web.seen.digests()
    shop.worker.args["wait"] = "none"
    shop.worker.container()["environment"] = CRASH
    shop.declare("v2")
    shop.up(fails=True)
    box.settle()
    assert shop.web.seen.digests() == shop.worker.seen.digests() == before
