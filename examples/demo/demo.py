"""The story of a service that grows into an application, told against a local model of AWS. Run it with `make demo`."""

from __future__ import annotations

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
import textwrap
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from pulumi import automation as auto
from rich.console import Console
from rich.text import Text

from steady_ecs import ContainerArgs, Repository, Service, SteadyEcsError
from steady_ecs.automation import EcsStack, Result, Verdict
from steady_ecs_sandbox import Sandbox

console = Console(highlight=False, markup=False)


@dataclass
class Code:
    """The Pulumi program. Where a team would edit its code, the story edits these fields."""

    subnets: list[str]
    app_image: str
    sidecar_image: str
    memory: int = 512
    mutable_repository: bool = False
    has_worker: bool = False
    image_mode: Literal["pipeline", "follow"] = "pipeline"
    worker_variables: dict[str, str] = field(default_factory=dict)
    listener: str | None = None

    def __call__(self) -> None:
        app: ContainerArgs = {"image": self.app_image, "image_mode": self.image_mode}
        member: dict[str, Any] = {}
        if self.has_worker:
            member = {"application": "shop", "before_rollout": {"command": ["migrate"], "when": "release"}}
            Service(
                "worker",
                service_name="worker",
                application="shop",
                cluster="sandbox",
                subnets=self.subnets,
                containers={"app": {**app, "environment": self.worker_variables}},
            )
        traffic: dict[str, Any] = {}
        if self.listener:
            traffic = {
                "routes": {"site": {"listener": self.listener, "paths": ["/*"], "priority": 1}},
                "strategy": {"type": "canary", "max_error_percent": 2, "step_minutes": 3, "bake_minutes": 0},
            }
        Service(
            "web",
            service_name="web",
            cluster="sandbox",
            subnets=self.subnets,
            cpu=256,
            memory=self.memory,
            desired_count=2,
            containers={
                "app": {**app, "port": 3000},
                "logs": {"image": self.sidecar_image},
            },
            **member,
            **traffic,
        )
        if self.mutable_repository:
            Repository("cache", repository_args={"image_tag_mutability": "MUTABLE"})


@dataclass(frozen=True)
class Held:
    """What ECS holds, read with plain boto3."""

    revision: str
    deployment: str
    memory: int
    tasks: int
    digests: dict[str, set[str]]


class WrongOutcome(Exception):
    pass


class Story:
    def __init__(self, box: Sandbox, directory: str) -> None:
        self.box = box
        self.names: dict[str, str] = {}
        self.app, first = self.push("app:v1")
        self.logs, sidecar = self.push("log-router:stable")
        self.code = Code(box.subnets, first, sidecar)
        options = auto.LocalWorkspaceOptions(work_dir=directory)
        self.stack = EcsStack(auto.create_stack("dev", "demo", self.code.__call__, opts=options))

    def tell(self) -> None:
        with step(1, "The first up", "A pipeline will own the image of `app`. The code owns all the rest."):
            self.first_up()
        with step(
            2, "The pipeline releases v2", "It uses the real `ecs deploy`, and knows nothing of Pulumi."
        ):
            self.release()
        with step(3, "Pulumi has nothing to undo", "The code still says app:v1."):
            self.empty_preview()
        with step(4, "The code asks for more memory", "512 MiB becomes 1024. The code still says app:v1."):
            self.more_memory()
        with step(5, "A sidecar's tag moves", "Someone pushes over log-router:stable. No code changes."):
            self.moved_tag()
        with step(
            6, "The sidecar's new image crashes", "We accept that diff, but the image exits as it starts."
        ):
            self.crash()
        with step(
            7, "A policy says no", "The code adds a repository with mutable tags, and doubles the memory."
        ):
            self.refusal()
        with step(
            8, "A worker joins", "web and a new worker become application shop. The code still says app:v1."
        ):
            self.worker_joins()
        with step(9, "One release goes out together", "One command, one migration, both services."):
            self.release_together()
        with step(10, "One comes back together", "v4 starts well, but fails the smoke test."):
            self.back_together()
        with step(
            11, "`pulumi up` releases too", "The code takes the image over and names v5. The worker crashes."
        ):
            self.back_together_under_up()
        with step(
            12,
            "Errors take a release back",
            "web gets a canary. v6 passes its health checks, and answers 500.",
        ):
            self.back_for_errors()

    def first_up(self) -> None:
        result = self.stack.up()
        show("up", f"{len(result.changes)} resources created; {verdict_of(result)}")
        self.expect_running(memory=512)
        passed("Every task runs the digests that the tags named.")

    def release(self) -> None:
        self.app, _ = self.push("app:v2")
        arguments = ["deploy", "sandbox", "web", "--image", "app", self.code.app_image.replace(":v1", ":v2")]
        expect(shutil.which("ecs") is not None, "the command `ecs`. Install the package ecs-deploy.")
        done = subprocess.run(["ecs", *arguments], capture_output=True, text=True)
        expect(done.returncode == 0, f"`ecs deploy` to succeed, but it said:\n{done.stdout}{done.stderr}")
        show("pipeline", "ecs deploy sandbox web --image app .../app:v2")
        self.expect_running(memory=512)
        passed("v2 is live.")

    def empty_preview(self) -> None:
        result = self.stack.preview()
        show("preview", f"{len(result.changes)} changes")
        self.expect_running(memory=512)
        expect(not result.changes, f"an empty preview, not {result.changes}")
        passed("The release is not drift.")

    def more_memory(self) -> None:
        before = self.deployment_count()
        self.code.memory = 1024
        show("up", verdict_of(self.stack.up()))
        self.expect_running(memory=1024)
        expect(self.deployment_count() == before + 1, "exactly one deployment")
        passed("One deployment, with the new memory and the pipeline's v2.")

    def moved_tag(self) -> None:
        moved, _ = self.push("log-router:stable", behaviour="crash")
        diffs = [change for change in self.stack.preview().changes if change.new_digest]
        for change in diffs:
            show("preview", f"{change.name}: {short(change.old_digest)} -> {short(change.new_digest)}")
        self.expect_running(memory=1024)
        found = [(change.old_digest, change.new_digest) for change in diffs]
        expect(found == [(self.logs, moved)], "the preview to show the old and the new digest")
        passed("It is a diff to review. Until `up`, tasks keep the old digest.")

    def crash(self) -> None:
        before = self.held()
        result = self.stack.up(check=False)
        outcome = result.services["web"].outcome
        if result.ok or outcome is None or outcome.diagnosis is None:
            raise WrongOutcome(f"`up` to fail with a diagnosis, but: {result.report()}")
        show("up", verdict_of(result), "red")
        show("cause", outcome.diagnosis.summary)
        show("its log", "\n".join(outcome.diagnosis.log_tail))
        after = self.expect_running(memory=1024)
        expect(outcome.verdict == Verdict.ROLLED_BACK, f"a rollback, not {outcome.verdict}")
        expect(after.revision == before.revision, f"{before.revision} to be serving again")
        passed("`up` failed and said why. The last good revision serves.")

    def refusal(self) -> None:
        before = self.held()
        self.code.memory, self.code.mutable_repository = 2048, True
        result = self.stack.up(check=False)
        refusals = [violation for violation in result.violations if violation.level == "mandatory"]
        for violation in refusals:
            show("up", f"refused by {violation.rule}", "red")
            show("reason", violation.message)
        after = self.expect_running(memory=1024)
        expect(
            [each.rule for each in refusals] == ["ecr-immutable-tags"], f"a refusal, but: {result.report()}"
        )
        repositories = self.box.client("ecr").describe_repositories()["repositories"]
        expect(not result.applied and after == before and len(repositories) == 2, "nothing to be applied")
        passed("Nothing was applied, not even the memory.")

    def worker_joins(self) -> None:
        before = self.held()
        # The sidecar's tag still names the image that crashes, so the code goes back to the last good digest.
        self.code.sidecar_image += f"@{self.logs}"
        self.code.memory, self.code.mutable_repository, self.code.has_worker = 1024, False, True
        show("up", verdict_of(self.stack.up(), "worker"))
        self.expect_both_running()
        expect(self.held().deployment == before.deployment, "no deployment of web")
        passed("The worker starts on the application's v2. web was not deployed.")

    def release_together(self) -> None:
        self.app, _ = self.push("app:v3")
        self.deploy("--tag", "v3", status=0)
        self.expect_both_running()
        expect(len(self.box.calls.of("RunTask")) == 1, "exactly one migration")
        passed("The migration ran once, and then both rolled.")

    def back_together(self) -> None:
        self.push("app:v4")
        self.deploy("--tag", "v4", "--verify", "false", status=4)
        self.expect_both_running()
        passed("Both run v3 again.")

    def back_together_under_up(self) -> None:
        _, self.code.app_image = self.push("app:v5")
        self.code.image_mode, self.code.worker_variables = "follow", {"SANDBOX_BEHAVIOUR": "crash"}
        result = self.stack.up(check=False)
        for name in ("web", "worker"):
            show("up", verdict_of(result, name), "red")
        self.expect_both_running()
        outcomes = [service.outcome for service in result.services.values()]
        expect(all(one and one.verdict == Verdict.ROLLED_BACK for one in outcomes), "both to be rolled back")
        passed("One member failed, so both run v3 again.")

    def back_for_errors(self) -> None:
        self.code.image_mode, self.code.worker_variables = "pipeline", {}
        self.code.listener = self.box.listener_arn
        show("up", verdict_of(self.stack.up()))
        self.push("app:v6", behaviour="errors")
        self.deploy("--tag", "v6", status=4)
        self.expect_both_running()
        passed("The canary's errors took both back to v3.")

    def deploy(self, *options: str, status: int) -> None:
        arguments = ["deploy", "--cluster", "sandbox", "--application", "shop", *options]
        show("pipeline", shlex.join(["steady-ecs", *arguments]))
        command = [sys.executable, "-m", "steady_ecs.cli", *arguments]
        done = subprocess.run(command, capture_output=True, text=True)
        expect(done.returncode == status, f"exit status {status}, but it said:\n{done.stdout}{done.stderr}")
        show("report", done.stdout.strip(), "red" if status else "")

    def push(self, name: str, behaviour: str = "healthy") -> tuple[str, str]:
        image = self.box.push(name, behaviour)
        self.names[image.digest] = name
        return image.digest, image.reference

    def held(self, name: str = "web") -> Held:
        ecs = self.box.client("ecs")
        service = ecs.describe_services(cluster="sandbox", services=[name])["services"][0]
        definition = ecs.describe_task_definition(taskDefinition=service["taskDefinition"])["taskDefinition"]
        arns = ecs.list_tasks(cluster="sandbox", serviceName=name)["taskArns"]
        tasks = ecs.describe_tasks(cluster="sandbox", tasks=arns)["tasks"] if arns else []
        running = [task for task in tasks if task["lastStatus"] == "RUNNING"]
        digests: dict[str, set[str]] = {}
        for container in (container for task in running for container in task["containers"]):
            digests.setdefault(container["name"], set()).add(container["imageDigest"])
        revision = f"{definition['family']}:{definition['revision']}"
        return Held(
            revision, service["deployments"][0]["id"], int(definition["memory"]), len(running), digests
        )

    def deployment_count(self) -> int:
        listed = self.box.client("ecs").list_service_deployments(cluster="sandbox", service="web")
        return len(listed["serviceDeployments"])

    def expect_running(self, *, memory: int) -> Held:
        held = self.held()
        lines = [f"revision {held.revision}, {held.memory} MiB, {held.tasks} tasks running"]
        for name, digests in sorted(held.digests.items()):
            lines += [f"{name:<5}{short(each)}  {self.names.get(each, '?')}" for each in sorted(digests)]
        show("ECS holds", "\n".join(lines), "cyan")
        expect((held.tasks, held.memory) == (2, memory), f"2 tasks of {memory} MiB")
        wanted = {"app": {self.app}, "logs": {self.logs}}
        expect(held.digests == wanted, f"app to run {short(self.app)} and logs to run {short(self.logs)}")
        return held

    def expect_both_running(self) -> None:
        running = {name: self.held(name).digests.get("app", set()) for name in ("web", "worker")}
        lines = [
            f"{name:<7}{short(each)}  {self.names.get(each, '?')}"
            for name, digests in running.items()
            for each in sorted(digests)
        ]
        show("ECS holds", "\n".join(lines), "cyan")
        expect(all(each == {self.app} for each in running.values()), f"both to run {short(self.app)}")


def expect(holds: bool, expectation: str) -> None:
    if not holds:
        raise WrongOutcome(expectation)


def short(digest: str | None) -> str:
    return (digest or "none")[: len("sha256:") + 12]


def verdict_of(result: Result, service: str = "web") -> str:
    outcome = result.services[service].outcome
    if outcome is None:
        raise WrongOutcome("`up` to roll the service out")
    return outcome.report().split("\n")[0]


@contextmanager
def step(number: int, title: str, situation: str) -> Iterator[None]:
    console.print(f"\n{number}. {title}", style="bold")
    console.print(f"   {situation}")
    with console.status("working"):
        yield


def show(label: str, text: str, style: str = "") -> None:
    for paragraph in text.split("\n"):
        for line in textwrap.wrap(paragraph, max(console.width - 15, 20)):
            console.print(Text.assemble((f"   {label:<11}", "dim"), (line, style)))
            label = ""


def passed(moral: str) -> None:
    show("checked", moral, "green")


def main() -> int:
    started = time.monotonic()
    console.print("steady-ecs: Pulumi and a deploy pipeline share one ECS service", style="bold")
    console.print("Pulumi and `ecs deploy` are real, and the policy pack is on. AWS is a local")
    console.print("model on a fast clock: no account is needed, and none is touched.")
    try:
        with Sandbox() as box, tempfile.TemporaryDirectory() as directory:
            with console.status("starting the sandbox; the first run installs Pulumi and the AWS provider"):
                environment = box.env
                # Pulumi adds to this process's environment, so your own AWS settings must leave it.
                os.environ.clear()
                os.environ.update(environment)
                story = Story(box, directory)
            story.tell()
    except WrongOutcome as error:
        console.print(f"\nThe demo failed. It expected {error}", style="bold red")
        return 1
    except SteadyEcsError as error:
        console.print(f"\nThe demo failed. {error}", style="bold red")
        return 1
    console.print(f"\nAll 12 steps went as told, in {time.monotonic() - started:.0f} s.", style="bold")
    console.print("The program is the class `Code` in examples/demo/demo.py.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
