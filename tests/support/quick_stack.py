"""One Service without the engine, for the many variants of what the engine tests show once.

The real providers are called in this process, in the engine's order and with its rules for saving state.
boto3 stands in for pulumi-aws.
"""

import copy
import functools
import io
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field
from unittest import mock

from pulumi.output import UNKNOWN

from steady_ecs.aws.connection import Connection, connection_text
from steady_ecs.aws.session import Aws
from steady_ecs.model.ownership import Ownership
from steady_ecs.providers import run
from steady_ecs.providers.host import Failed
from steady_ecs.providers.image import ImageProvider
from steady_ecs.providers.inputs import LastRunInputs, RolloutInputs
from steady_ecs.providers.last_run import LastRunProvider
from steady_ecs.providers.rollout import RolloutProvider
from steady_ecs.resources import containers as definitions
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.outcome import Outcome
from steady_ecs.up.draft import Draft
from tests.support.ecs import Seen

LOG_GROUP = "/ecs/quick"


class Killed(BaseException):
    """Raise it from a sandbox hook to stop a run dead."""


@functools.cache
def aws_of(box):
    """The product's clients, answered in this process and waiting in simulated time."""
    return Aws(box.session()._session, clock=box.clock)


def context_of(box, **options):
    return Context(aws_of(box), **options)


@dataclass
class Result:
    changed: list = field(default_factory=list)
    """Of "image:<container>", "template", "service" and "rollout"."""
    error: str = ""
    outcome: Outcome | None = None
    output: str = ""


class QuickStack:
    """`args` are Service's, and may be edited between runs. `settings` and `service` are in the API's shape."""

    def __init__(self, box, name="web", **args):
        self.box, self.name = box, name
        self.args = {
            "service_name": name,
            "cluster": "sandbox",
            "cpu": 256,
            "memory": 512,
            "desired_count": 2,
        } | args
        self.state = {}
        logs = box.client("logs")
        with suppress(logs.exceptions.ResourceAlreadyExistsException):
            logs.create_log_group(logGroupName=LOG_GROUP)

    @property
    def seen(self):
        return Seen(self.box, self.args["service_name"], self.args["cluster"])

    def container(self, name="app"):
        return self.args["containers"][name]

    def up(self, *, fails=False, replace=False, refresh=False):
        """`fails=None` accepts either ending."""
        return self._run(False, fails, replace, refresh)

    def preview(self, *, fails=False):
        return self._run(True, fails, False, False)

    def _run(self, preview, fails, replace, refresh):
        self._result, self._preview = Result(), preview
        printed = io.TextIOWrapper(io.BytesIO(), encoding="utf-8")
        with (
            mock.patch("steady_ecs.aws.connection.connect", lambda _: aws_of(self.box)),
            mock.patch("steady_ecs.providers.reports.write", self._report),
            redirect_stdout(printed),
        ):
            try:
                self._steps(replace, refresh)
            except Failed as error:
                self._result.error = str(error)
            finally:
                run.forget()
        self._result.output = printed.buffer.getvalue().decode() + self._result.error
        assert fails in (None, bool(self._result.error)), self._result.output or "it should have failed"
        return self._result

    def _report(self, _urn, kind, **fields):
        if kind == "outcome":
            self._result.outcome = Outcome.from_json(fields["outcome"])

    def _steps(self, replace, refresh):
        args = self.args
        where = {"cluster": args["cluster"], "service_name": args["service_name"]}
        family = args.get("family", args["service_name"])
        connection = connection_text(Connection(self.box.region))
        owner = f"urn:{self.name}"
        shared = {"owner": owner, "connection": connection, "account": self.box.account}
        count = args.get("desired_count")
        about = {**shared, **where, "desired_count": count}
        last_run = LastRunInputs.build(
            **about, family=family, preview=self._preview, application=args.get("application")
        )
        self._step("last-run", LastRunProvider(), last_run)
        built = [self._container(name, given, shared) for name, given in sorted(args["containers"].items())]
        template = self._template(family, built)
        inputs = RolloutInputs.with_options(
            args,
            **about,
            service_arn=self._service(where, template, replace, refresh),
            template=template,
            settings=self._settings(),
            start_count=1 if count is None else count,
            draft=self._draft.to_text() if self._preview else None,
        )
        self._step("rollout", RolloutProvider(), inputs)
        if not self._preview:
            for arn in self.state.pop("replaced templates", []):
                context_of(self.box).ecs.call("deregister", "deregister_task_definition", taskDefinition=arn)

    def _step(self, name, provider, news):
        old_inputs, old_outputs = self.state.get(name, ({}, None))
        checked = provider.check(copy.deepcopy(old_inputs), copy.deepcopy({"version": 1, **news}))
        if checked.failures:
            raise Failed(checked.failures[0].reason)
        outputs = old_outputs
        if old_outputs is None or provider.diff("id", old_outputs, checked.inputs).changes:
            self._result.changed.append(name)
            if self._preview:
                return checked.inputs
            if old_outputs is None:
                outputs = provider.create(checked.inputs).outs
            else:
                outputs = provider.update("id", old_outputs, checked.inputs).outs
        if not self._preview:
            self.state[name] = (checked.inputs, outputs)
        return outputs

    def _container(self, name, given, shared):
        mode = given.get("image_mode", "follow")
        inputs = {
            "container": name,
            "path": name,
            "mode": mode,
            "declared": given["image"],
            "reference": given["image"],
        }
        platform = "linux/amd64" if self._launch_type() == "FARGATE" else ""
        image = self._step(f"image:{name}", ImageProvider(), shared | inputs | {"platform": platform})
        container = definitions.definition(name, given)
        container = definitions.with_default_logging(
            container, self.args.get("log_group", LOG_GROUP), self.box.region
        )
        container = definitions.with_image(
            container, image["reference"], image["digest"], floating=mode == "floating", pin_with_tag=False
        )
        handed_over = tuple(given.get("pipeline_env", ())), tuple(given.get("pipeline_fields", ()))
        start = image["reference"] if mode == "pipeline" else None
        fixed = mode != "pipeline" and "@" in image["reference"]
        migration = self.args.get("before_rollout") if name == min(self.args["containers"]) else None
        if migration and migration.get("when") != "release":
            migration = {"when": "update"}
        ownership = Ownership(
            mode,
            *handed_over,
            start,
            given.get("hidden", ()),
            fixed,
            migration,
            self.args.get("keep_images") is False,
        )
        return definitions.with_ownership(container, ownership)

    def _template(self, family, containers):
        args = self.args
        definition = {
            "family": f"{family}-template",
            "containerDefinitions": containers,
            "cpu": str(args["cpu"]),
            "memory": str(args["memory"]),
            "networkMode": "awsvpc",
            "requiresCompatibilities": [self._launch_type()],
            "tags": [{"key": "steady-ecs:service", "value": f"{args['cluster']}/{args['service_name']}"}],
            **args.get("task_definition", {}),
        }
        self._draft = Draft({key: value for key, value in definition.items() if key != "tags"})
        old_definition, arn = self.state.get("template", (None, None))
        if definition == old_definition:
            return arn
        self._result.changed.append("template")
        if self._preview:
            return UNKNOWN
        new = context_of(self.box).ecs.register(definition, {}).arn
        self.state["template"] = (copy.deepcopy(definition), new)
        self.state.setdefault("replaced templates", []).extend([arn] if arn else [])
        return new

    def _service(self, where, template, replace, refresh):
        old_where, arn = self.state.get("service", (None, None))
        old = old_where and Seen(self.box, old_where["service_name"], old_where["cluster"])
        if old and refresh:
            found = old.ecs.describe_services(cluster=old.cluster, services=[old.name])["services"]
            old = old if found and found[0]["status"] == "ACTIVE" else None
        if old and where == old_where and not replace:
            return arn
        self._result.changed.append("service")
        if self._preview:
            return UNKNOWN
        if old:
            old.ecs.delete_service(cluster=old.cluster, service=old.name, force=True)
            del self.state["service"]
        if old_where:
            self.box.settle()  # The provider waits until the name is free.
        breaker = {"deploymentCircuitBreaker": {"enable": True, "rollback": True}}
        family = self.args.get("family", where["service_name"])
        tags = {"steady-ecs:template": f"{family}-template"}
        if application := self.args.get("application"):
            tags |= {"steady-ecs:application": application, "steady-ecs:member": self.name}
        created = self.seen.ecs.create_service(
            cluster=where["cluster"],
            serviceName=where["service_name"],
            taskDefinition=template,
            desiredCount=0,
            launchType=self._launch_type(),
            tags=[{"key": key, "value": value} for key, value in tags.items()],
            **{"deploymentConfiguration": breaker} | self._settings() | self.args.get("service", {}),
        )
        self.state["service"] = (where, created["service"]["serviceArn"])
        return created["service"]["serviceArn"]

    def _settings(self):
        network = {"awsvpcConfiguration": {"subnets": self.box.subnets, "assignPublicIp": "DISABLED"}}
        return {"networkConfiguration": network} | self.args.get("settings", {})

    def _launch_type(self):
        return self.args.get("launch_type", "FARGATE")


def pipeline_stack(box, name="web", **args):
    """A running service whose container `app` the pipeline owns. It starts on `<name>:v1`, kept as `.first`."""
    first = box.push(f"{name}:v1")
    app = {"image": first.reference, "image_mode": "pipeline", "port": 3000} | args.pop("app", {})
    stack = QuickStack(box, name, containers={"app": app} | args.pop("sidecars", {}), **args)
    stack.first = first
    stack.up()
    return stack
