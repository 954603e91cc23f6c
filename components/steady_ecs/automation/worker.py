"""Runs a function in a stack's own environment.

Each stack can have its own keys, profile, endpoint, proxy and Docker logins in `env_vars`. boto3 reads all of
those from the process, so only another process is sure to act as the stack's providers do. Arguments travel
through a pipe: they can hold registry passwords.
"""

from __future__ import annotations

import base64
import pickle
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TypeVar, cast

from steady_ecs.errors import RemoteError, SteadyEcsError

Say = Callable[[str], None]
Request = TypeVar("Request")
T = TypeVar("T")
# Starts the line that holds the answer. No line of progress has it, because control characters are escaped there.
_ANSWER = b"\x00"


def call(
    function: Callable[[Request], T], request: Request, say: Say, *, env: Mapping[str, str], cwd: str
) -> T:
    command = [sys.executable, "-P", "-c", f"from {__name__} import serve; serve()"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env, cwd=cwd) as child:
        assert child.stdin is not None and child.stdout is not None
        with suppress(BrokenPipeError), child.stdin:
            pickle.dump((function, request), child.stdin)
        answer = None
        for line in child.stdout:
            if line.startswith(_ANSWER):
                answer = base64.b64decode(line.removeprefix(_ANSWER))
            elif line.strip():
                say(line.decode(errors="replace").rstrip())
    if answer is None:
        raise RemoteError(f"The process that calls AWS for this stack ended with status {child.returncode}.")
    value = pickle.loads(answer)
    if isinstance(value, SteadyEcsError):
        raise value
    return cast("T", value)


def serve() -> None:
    """Prints progress as a provider does, and then the answer."""
    function, request = pickle.load(sys.stdin.buffer)
    try:
        value = function(request)
    except SteadyEcsError as error:
        value = error
    sys.stdout.flush()
    sys.stdout.buffer.write(b"\n" + _ANSWER + base64.b64encode(pickle.dumps(value)) + b"\n")
