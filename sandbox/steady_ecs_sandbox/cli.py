"""The `steady-ecs-sandbox` command."""

from __future__ import annotations

import argparse
import http.client
import json
import os
import re
import signal
import sys
from collections.abc import Sequence

from steady_ecs_sandbox import processes
from steady_ecs_sandbox.clock import DEFAULT_SPEED
from steady_ecs_sandbox.environment import ENDPOINT_VARIABLE
from steady_ecs_sandbox.images import BEHAVIOURS


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="steady-ecs-sandbox", description="A local AWS for ECS deployments."
    )
    verbs = parser.add_subparsers(dest="verb", required=True)
    run = verbs.add_parser("run", help="start the sandbox, run a command in it, and stop it")
    run.add_argument("--speed", type=float, default=DEFAULT_SPEED, help="simulated seconds per real second")
    run.add_argument("--no-engine", action="store_true", help="set up AWS only, without Pulumi")
    run.add_argument("command", nargs="+", metavar="COMMAND", help="put -- before it")
    push = verbs.add_parser(
        "push", help="inside the sandbox: push a new image to ECR and print its reference"
    )
    push.add_argument("image", metavar="REPOSITORY:TAG")
    push.add_argument("--behaviour", choices=BEHAVIOURS, default="healthy")
    push.add_argument("--platform", action="append", help="such as linux/arm64; repeat it for an index")
    push.add_argument("--run-seconds", type=float, help="how long it runs well before it crashes or ends")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        return _run(arguments) if arguments.verb == "run" else _push(arguments)
    except (ImportError, OSError, RuntimeError, ValueError) as error:
        return _fail(str(error), 2)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT


def _fail(message: str, status: int) -> int:
    print(f"steady-ecs-sandbox: {message}", file=sys.stderr)
    return status


def _run(arguments: argparse.Namespace) -> int:
    # Until the command runs, a signal must still unwind and clean up.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda received, _: sys.exit(128 + received))
    # This process needs none of them, and a profile that does not exist would stop moto from loading.
    for name in [name for name in os.environ if name.startswith(("AWS_", "MOTO_"))]:
        del os.environ[name]
    from steady_ecs_sandbox import Sandbox

    with Sandbox(speed=arguments.speed) as box:
        env = {
            **(box.aws_env if arguments.no_engine else box.env),
            "STEADY_ECS_SANDBOX_SUBNETS": ",".join(box.subnets),
            "STEADY_ECS_SANDBOX_VPC": box.vpc_id,
            "STEADY_ECS_SANDBOX_LISTENER": box.listener_arn,
        }
        try:
            return processes.run(arguments.command, env)
        except OSError as error:
            status = 127 if isinstance(error, FileNotFoundError) else 126
            return _fail(f"cannot run {arguments.command[0]!r}: {error.strerror}", status)


def _push(arguments: argparse.Namespace) -> int:
    endpoint = re.fullmatch(r"http://(127\.0\.0\.1:\d+)", os.environ.get(ENDPOINT_VARIABLE, ""))
    if endpoint is None:
        raise ValueError("push works inside a sandbox. Start one with: steady-ecs-sandbox run -- bash")
    request = {"image": arguments.image, "behaviour": arguments.behaviour, "platforms": arguments.platform}
    if arguments.run_seconds is not None:
        request["run_seconds"] = arguments.run_seconds
    connection = http.client.HTTPConnection(endpoint[1], timeout=60)
    connection.request("POST", "/_sandbox/push", json.dumps(request))
    response = connection.getresponse()
    text = response.read().decode()
    if response.status != 200:
        return _fail(text, 1)
    print(text)
    return 0
