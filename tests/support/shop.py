"""An application to release to, and ways to interfere with a release."""

import sys
from contextlib import contextmanager, suppress

from steady_ecs.pipeline.verify_command import VerifyCommand
from tests.support.cli import steady_ecs
from tests.support.quick_stack import Killed, QuickStack

MIGRATION = {"command": ["migrate"], "when": "release"}
FAILS = f"{sys.executable} -c 'print(\"login is broken\"); raise SystemExit(3)'"
PASSES = f"{sys.executable} -c pass"


class Shop:
    """A web service and a worker on one image."""

    def __init__(self, box, cluster="sandbox", first=None, **web):
        self.box, self.cluster = box, cluster
        self.first = first or box.push("shop:v1")
        self.web, self.worker = self.add("web", **web), self.add("worker")

    def add(self, name, image=None, **args):
        app = {
            "image": (image or self.first).reference,
            "image_mode": "pipeline",
            "pipeline_env": ["GIT_*", "SANDBOX_*"],
        } | args.pop("app", {})
        stack = QuickStack(
            self.box, name, cluster=self.cluster, application="shop", containers={"app": app}, **args
        )
        stack.up()
        return stack

    def run(self, verb, *arguments, code=0):
        return steady_ecs(
            self.box, verb, "--cluster", self.cluster, "--application", "shop", *arguments, code=code
        )

    def release(self, tag, *arguments, code=0, **behaviour):
        image = self.box.push(f"shop:{tag}", **behaviour)
        self.ran = self.run("deploy", "--tag", tag, *arguments, code=code)
        return image

    def runs(self, image):
        self.box.settle()
        return self.web.seen.digests() == self.worker.seen.digests() == [image.digest] * 2


def migrations(box):
    ecs = box.client("ecs")
    return sum(
        len(ecs.list_tasks(cluster="sandbox", startedBy="steady-ecs", desiredStatus=s)["taskArns"])
        for s in ("RUNNING", "STOPPED")
    )


def kill():
    raise Killed


@contextmanager
def killed_after(box, operation, **which):
    """The command in the block makes no call after that one."""
    rule = box.faults.after(operation, lambda: box.faults.before("*", kill, times=None), **which)
    with suppress(Killed):
        yield
    box.faults.clear()
    assert rule.hits


def during_verification(monkeypatch, act):
    """`act` is what somebody else does while the next --verify command runs."""
    run = VerifyCommand.run

    def act_and_run(*arguments):
        monkeypatch.setattr(VerifyCommand, "run", run)
        act()
        return run(*arguments)

    monkeypatch.setattr(VerifyCommand, "run", act_and_run)
