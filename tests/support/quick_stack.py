"""A Service without the engine, for the many variants of what the engine tests show once.

It declares the same children as `Service` to `quick_engine.py`. boto3 stands in for pulumi-aws.
"""

import copy
import json
from contextlib import suppress
from functools import partial

from botocore.exceptions import ClientError
from pulumi.output import UNKNOWN

from steady_ecs.aws.connection import Connection, connection_text
from steady_ecs.providers.host import Failed
from steady_ecs.providers.image import ImageProvider
from steady_ecs.providers.inputs import LastRunInputs, RolloutInputs
from steady_ecs.providers.last_run import LastRunProvider
from steady_ecs.providers.replacement import ReplacementProvider
from steady_ecs.providers.rollout import RolloutProvider
from steady_ecs.resources.base.secret_arguments import SecretArguments
from steady_ecs.resources.container import definition as definitions
from steady_ecs.resources.jobs.one_off import for_template
from steady_ecs.rollout.context import Context
from steady_ecs.up import members
from steady_ecs.up.draft import Draft
from tests.support.ecs import Seen
from tests.support.quick_engine import Killed, Update, aws_of

__all__ = ["LOG_GROUP", "Killed", "QuickStack", "aws_of", "context_of", "pipeline_stack", "up_together"]

LOG_GROUP = "/ecs/quick"


def context_of(box, **options):
    return Context(aws_of(box), **options)


class QuickStack:
    """`args` are Service's, and may be edited between runs. `settings` and `service` are in the API's shape.

    To update several in one run, give each one's `declare` to an `Update`.
    """

    def __init__(self, box, name="web", **args):
        self.box, self.name, self.stack_name = box, name, "dev"
        self.args = {
            "service_name": name,
            "cluster": "sandbox",
            "cpu": 256,
            "memory": 512,
            "desired_count": 2,
        } | args
        self.other_services = None
        """The names that the rest of the program declares, as JSON. Renames are looked for only if this is set."""
        self.state = {}
        """After a start-first move, "service" and "rollout" are followed by `/<cluster>/<service>`."""
        logs = box.client("logs")
        with suppress(logs.exceptions.ResourceAlreadyExistsException):
            logs.create_log_group(logGroupName=LOG_GROUP)

    @property
    def seen(self):
        return Seen(self.box, self.args["service_name"], self.args["cluster"])

    @property
    def owner_tag(self):
        return f"quick/{self.stack_name}/{self.name}"

    def container(self, name="app"):
        return self.args["containers"][name]

    def up(self, *, fails=False, replace=False, refresh=False):
        """`fails=None` accepts either ending."""
        return Update(self.box, refresh=refresh).run([partial(self.declare, replace=replace)], fails=fails)

    def preview(self, *, fails=False):
        return Update(self.box, preview=True).run([self.declare], fails=fails)

    def declare(self, update, *, replace=False):
        args, state = self.args, self.state
        where = {"cluster": args["cluster"], "service_name": args["service_name"]}
        family = args.get("family", args["service_name"])
        connection = connection_text(Connection(self.box.region))
        shared = {"owner": f"urn:{self.name}", "connection": connection, "account": self.box.account}
        count, starts_first = args.get("desired_count"), args.get("replacement") == "start_first"
        stops_first = args.get("replacement") == "stop_first" or None
        about = {
            **shared,
            **where,
            "desired_count": count,
            "owner_tag": self.owner_tag,
            "stops_first": stops_first,
        }
        last_run = LastRunInputs.build(
            **about,
            family=family,
            preview=update.preview,
            application=args.get("application"),
            starts_first=starts_first or None,
            containers=list(args["containers"]),
        )
        slot = update.step(state, "last-run", LastRunProvider(), last_run).get("slot")
        containers = [self._container(update, name, shared) for name in sorted(args["containers"])]
        definition = self._definition(family, containers)
        template = self._template(update, definition)
        attempt = self._replacement(update, shared, definition).get("attempt")
        suffix, move_tag = self._take_slot(slot, starts_first)
        draft = Draft({key: value for key, value in definition.items() if key != "tags"})
        inputs = RolloutInputs.with_options(
            args,
            **about,
            service_arn=self._service(
                update,
                suffix,
                where | move_tag | ({"attempt": attempt} if attempt else {}),
                template,
                replace,
            ),
            template=template,
            settings=self._settings(),
            start_count=1 if count is None else count,
            draft=draft.to_text() if update.preview else None,
        )
        if args.get("application") and update.stacks:
            update.wait_for_the_others(self)
            inputs["members"] = members.to_text(
                one._as_member(update)
                for one in update.stacks
                if one is not self and one.args.get("application")
            )
        update.step(state, f"rollout{suffix}", RolloutProvider(), inputs, shown_as="rollout")
        images = {f"image:{name}" for name in args["containers"]}
        update.at_the_end(
            partial(self._delete, keep={"last-run", "replacement", "template", *images}, keep_suffix=suffix)
        )

    def remove(self, update):
        """In place of `declare`, once the Service has left the program."""
        update.at_the_end(self._delete)

    def _as_member(self, update):
        args, modes = (
            self.args,
            {name: one.get("image_mode", "follow") for name, one in self.args["containers"].items()},
        )
        return members.OtherMember(
            self.name,
            args["cluster"],
            args["service_name"],
            "later" if update.is_chained and self not in update.ready else "ready",
            {
                name: (self.container(name)["image"], mode)
                for name, mode in modes.items()
                if mode != "pipeline"
            },
            args.get("before_rollout"),
        )

    def _container(self, update, name, shared):
        given = self.container(name)
        mode = given.get("image_mode", "follow")
        inputs = {
            "container": name,
            "path": name,
            "mode": mode,
            "declared": given["image"],
            "reference": given["image"],
            "platform": "linux/amd64" if self._launch_type() == "FARGATE" else "",
        }
        image = update.step(self.state, f"image:{name}", ImageProvider(), shared | inputs)
        container = definitions.without_image(
            name, given, self.args.get("log_group", LOG_GROUP), self.box.region
        )
        container = definitions.with_image(container, given, image["reference"], image["digest"])
        migration = self.args.get("before_rollout") if name == min(self.args["containers"]) else None
        return definitions.with_ownership(
            container,
            given,
            image["reference"],
            SecretArguments(given.get("hidden", ())),
            for_template(self.args, migration) if migration else None,
            keep_images=self.args.get("keep_images", True),
        )

    def _definition(self, family, containers):
        args = self.args
        return {
            "family": f"{family}-template",
            "containerDefinitions": containers,
            "cpu": str(args["cpu"]),
            "memory": str(args["memory"]),
            "networkMode": "awsvpc",
            "requiresCompatibilities": [self._launch_type()],
            "tags": [
                {"key": "steady-ecs:service", "value": f"{args['cluster']}/{args['service_name']}"},
                {"key": "steady-ecs:owner", "value": self.owner_tag},
            ],
            **args.get("task_definition", {}),
        }

    def _template(self, update, definition):
        old_definition, arn = self.state.get("template", (None, None))
        if definition == old_definition:
            return arn
        update.begin_step()
        update.result.changed.append("template")
        if update.preview:
            return UNKNOWN
        new = context_of(self.box).ecs.register(definition, {}).arn
        self.state["template"] = (copy.deepcopy(definition), new)
        self.state |= {f"old template {arn}": (None, arn)} if arn else {}
        return new

    def _replacement(self, update, shared, definition):
        checked = ("family", "executionRoleArn", "taskRoleArn", "networkMode", "requiresCompatibilities")
        successor = {
            "name": self.args["service_name"],
            "cluster": self.args["cluster"],
            "capacity": {"launch_type": self._launch_type(), "strategy": []},
            "task": {key: definition[key] for key in checked if key in definition}
            | {"containerDefinitions": json.dumps(definition["containerDefinitions"])},
            "settings": self._settings(),
            "limits": {"deploymentController": {"type": "ECS"}, "schedulingStrategy": "REPLICA"},
        }
        return update.step(
            self.state,
            "replacement",
            ReplacementProvider(),
            shared | {"successor": successor, "other_services": self.other_services},
        )

    def _take_slot(self, slot, starts_first):
        """Follows LastRun's aliases. Returns what the service's name in state ends in, and its move's tag."""
        if not slot:
            return "", {}
        suffix, *aliases = (f"/{key}" if key else "" for key in (slot["key"], *slot["aliases"]))
        for kind in ("service", "rollout"):
            for alias in aliases:
                if kind + suffix not in self.state and kind + alias in self.state:
                    self.state[kind + suffix] = self.state.pop(kind + alias)
        return suffix, {"move": str(slot["starts"])} if starts_first and slot["is_tagged"] else {}

    def _service(self, update, suffix, identity, template, replace):
        """A change to `identity` replaces the service, but for a move's tag that is only taken off."""
        name = f"service{suffix}"
        old_identity, arn = self.state.get(name, (None, None))
        exists = old_identity is not None and (not update.refresh or self._is_active(old_identity))
        if exists and identity.items() <= old_identity.items() and not replace:
            return arn
        update.begin_step()
        update.result.changed.append("service")
        if exists and f"rollout{suffix}" in self.state:
            # Before it deletes a resource that it replaces, the engine asks each dependent for a diff.
            inputs, outputs = self.state[f"rollout{suffix}"]
            RolloutProvider().diff("id", outputs, inputs | {"service_arn": UNKNOWN})
        if update.preview:
            return UNKNOWN
        if exists:
            self._delete_service(name)
        elif old_identity:
            self.box.settle()  # The provider waits until the name is free.
        self.state[name] = (identity, self._create_service(identity, template))
        return self.state[name][1]

    def _create_service(self, identity, template):
        breaker = {"deploymentCircuitBreaker": {"enable": True, "rollback": True}}
        family = self.args.get("family", identity["service_name"])
        tags = {"steady-ecs:template": f"{family}-template", "steady-ecs:owner": self.owner_tag}
        if application := self.args.get("application"):
            tags |= {"steady-ecs:application": application, "steady-ecs:member": self.name}
        tags |= {f"steady-ecs:{key}": identity[key] for key in ("move", "attempt") if key in identity}
        try:
            created = self.seen.ecs.create_service(
                cluster=identity["cluster"],
                serviceName=identity["service_name"],
                taskDefinition=template,
                desiredCount=0,
                launchType=self._launch_type(),
                tags=[{"key": key, "value": value} for key, value in tags.items()],
                **self._settings() | {"deploymentConfiguration": breaker} | self.args.get("service", {}),
            )
        except ClientError as error:
            raise Failed(str(error)) from None
        return created["service"]["serviceArn"]

    def _is_active(self, identity):
        reply = self.seen.ecs.describe_services(
            cluster=identity["cluster"], services=[identity["service_name"]]
        )
        return any(found["status"] == "ACTIVE" for found in reply["services"])

    def _delete_service(self, name):
        identity, _ = self.state[name]
        self.seen.ecs.delete_service(
            cluster=identity["cluster"], service=identity["service_name"], force=True
        )
        del self.state[name]
        self.box.settle()  # The provider waits until the service is gone.

    def _delete(self, keep=(), keep_suffix=None):
        """Deletes the rest of what state holds, each resource before those that it depends on."""
        for kind in ("rollout", "service"):
            for name in [name for name in self.state if name.startswith(kind)]:
                if name.removeprefix(kind) == keep_suffix:
                    keep = {*keep, name}
                elif kind == "service":
                    self._delete_service(name)
                else:
                    RolloutProvider().delete("id", self.state[name][1])
                    del self.state[name]
        for name in [name for name in self.state if name not in keep]:
            if name == "template" or name.startswith("old template"):
                arn = self.state[name][1]
                context_of(self.box).ecs.call("deregister", "deregister_task_definition", taskDefinition=arn)
            del self.state[name]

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


def up_together(stacks, *, target=None, fails=False, **options):
    """One update of a program that declares them all. `options` are those of `Update`."""
    update = Update(stacks[0].box, stacks=stacks, **options)
    return update.run([stack.declare for stack in target or stacks], fails=fails)
