"""Hands a session over to AWS's session-manager-plugin, which takes its arguments as the AWS CLI passes them."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import ExitStack

from steady_ecs.aws.session import Aws
from steady_ecs.errors import RefusedError
from steady_ecs.pipeline.exec import Session

_PROGRAM = "session-manager-plugin"
_SESSION_VARIABLE = "AWS_SSM_START_SESSION_RESPONSE"
_LAST_WITHOUT_VARIABLE = (1, 2, 497, 0)
_KEYBOARD_SIGNALS = ("SIGINT", "SIGQUIT", "SIGTSTP")
_STDERR = 2


class Plugin:
    """The constructor refuses if the plugin is missing, so that no session is started in vain."""

    def __init__(self) -> None:
        path = shutil.which(_PROGRAM)
        if path is None:
            raise RefusedError(
                f"AWS's {_PROGRAM} is not on PATH. Install it:\n  https://docs.aws.amazon.com/systems-manager/"
                "latest/userguide/session-manager-working-with-install-plugin.html"
            )
        try:
            asked = subprocess.run(
                [path, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=30
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise RefusedError(f"{path} cannot be run: {error}. Install it again.") from None
        self._path = path
        self._version = tuple(map(int, re.findall(rb"\d+", asked.stdout)))

    def join(self, aws: Aws, session: Session, profile: str | None, *, to_stderr: bool) -> int:
        """Gives the plugin the terminal until the session ends, and returns its exit code."""
        reply, environment = json.dumps(session.reply), dict(os.environ)
        if self._version > _LAST_WITHOUT_VARIABLE:  # Any user of this machine can read arguments.
            environment[_SESSION_VARIABLE], reply = reply, _SESSION_VARIABLE
        request, endpoint = json.dumps(session.request), aws.client("ssm").meta.endpoint_url
        command = [self._path, reply, aws.region, "StartSession", profile or "", request, endpoint]
        with ExitStack() as handlers:
            # Ctrl-C is meant for the remote command. The plugin would inherit SIG_IGN, but not a handler.
            for number in (getattr(signal, name) for name in _KEYBOARD_SIGNALS if hasattr(signal, name)):
                handlers.callback(signal.signal, number, signal.signal(number, lambda *_: None))
            return subprocess.run(command, env=environment, stdout=_STDERR if to_stderr else None).returncode
