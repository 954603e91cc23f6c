"""The `steady-ecs` command, run in this process against the sandbox, in simulated time."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from unittest import mock

from steady_ecs.cli import main
from tests.support.ecs import Seen
from tests.support.quick_stack import aws_of


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)


def steady_ecs(box, *arguments, code=0, terminals=()):
    """`code=None` accepts any exit code. `terminals` holds those of "out" and "err" that are not pipes."""
    out, err = io.StringIO(), io.StringIO()
    out.isatty, err.isatty = lambda: "out" in terminals, lambda: "err" in terminals
    with (
        mock.patch("steady_ecs.aws.connection.connect", lambda _: aws_of(box)),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        ran = Ran(main([str(argument) for argument in arguments]), out.getvalue(), err.getvalue())
    assert code in (None, ran.code), f"exit code {ran.code}\n{ran.text}"
    return ran


def on_service(box, verb, *arguments, service="web", cluster="sandbox", code=0):
    return steady_ecs(box, verb, "--cluster", cluster, "--service", service, *arguments, code=code)


def ship(box, tag, *arguments, behaviour="healthy", service="web", code=0):
    """Pushes `<service>:<tag>` and deploys it to container `app`. Returns the image."""
    image = box.push(f"{service}:{tag}", behaviour=behaviour)
    on_service(box, "deploy", "--image", f"app={image.reference}", *arguments, service=service, code=code)
    return image


def writes(box):
    """The calls since `box.calls.clear()` that could change something."""
    reading = ("Describe", "List", "Get", "BatchGet")
    return [call.operation for call in box.calls if not call.operation.startswith(reading)]


def unmanaged(box, name="web", *, family=None, breaker=True, **images):
    """A running service that was made without steady-ecs. `images` are references by container."""
    ecs = box.client("ecs")
    revision = ecs.register_task_definition(
        family=family or name,
        networkMode="awsvpc",
        cpu="256",
        memory="512",
        containerDefinitions=[{"name": key, "image": image} for key, image in images.items()],
        tags=[{"key": "team", "value": "payments"}],
    )
    ecs.create_service(
        cluster="sandbox",
        serviceName=name,
        taskDefinition=revision["taskDefinition"]["taskDefinitionArn"],
        desiredCount=2,
        launchType="FARGATE",
        networkConfiguration={"awsvpcConfiguration": {"subnets": box.subnets}},
        deploymentConfiguration={"deploymentCircuitBreaker": {"enable": breaker, "rollback": breaker}},
    )
    box.settle()
    return Seen(box, name)
