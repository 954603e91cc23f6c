"""A deployed stack of many services."""

import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from steady_ecs_sandbox import Sandbox
from steady_ecs_sandbox.images import PushedImage
from tests.support.ecs import Seen
from tests.support.stacks import Stack

INSTANT = 100_000
"""A clock speed at which a rollout is over by the first poll."""

_UNMEASURED = {"PULUMI_EXPERIMENTAL": "true", "PULUMI_SKIP_CHECKPOINTS": "true"}


class Fleet:
    def __init__(
        self, box: Sandbox, directory: str, program: str, count: int, arguments: Mapping[str, object]
    ) -> None:
        self.box = box
        self.names = [f"{program}-{number}" for number in range(count)]
        self.stack = Stack(box, directory, "", project=program)
        shutil.copy(Path(__file__).parent / "programs" / f"{program}.py", Path(directory, "__main__.py"))
        self._sidecar = f"{program}-otel:stable"
        settings = {
            "apps": {name: box.push(f"{name}:v1").reference for name in self.names},
            "sidecar": self.move_sidecar().reference,
            "subnets": box.subnets,
            "vpc": box.vpc_id,
            "arguments": arguments,
        }
        self.stack.set_config("fleet", settings)
        box.clock.speed = INSTANT
        self.stack.up(env=_UNMEASURED, parallel=32)

    def move_sidecar(self) -> PushedImage:
        return self.box.push(self._sidecar)

    def check_that_all_run(self, sidecar: PushedImage) -> None:
        for name in self.names:
            assert Seen(self.box, name).digests("otel") == [sidecar.digest], f"{name} was not rolled out"


@contextmanager
def deployed(box: Sandbox, program: str, count: int, **arguments: object) -> Iterator[Fleet]:
    """`program` is a file of programs/, without its ending. `arguments` go to each `Service`."""
    with tempfile.TemporaryDirectory() as directory:
        yield Fleet(box, directory, program, count, arguments)
