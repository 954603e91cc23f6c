"""Hands a session over to AWS's session-manager-plugin, which takes its arguments as the AWS CLI passes them."""

from __future__ import annotations

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, suppress

from steady_ecs.aws.session import Aws
from steady_ecs.errors import RefusedError
from steady_ecs.frozen import frozen
from steady_ecs.pipeline.exec import Session

_PROGRAM = "session-manager-plugin"
_SESSION_VARIABLE = "AWS_SSM_START_SESSION_RESPONSE"
_KEYBOARD_SIGNALS = ("SIGINT", "SIGQUIT", "SIGTSTP")
_STDOUT, _STDERR = 1, 2
_KEPT_BYTES = 4096
# The plugin exits with 0 whatever happens, so its last words are the only sign. A remote command may print anything,
# but the plugin's farewell then follows.
_FAILURE = re.compile(r"Cannot perform start session: .*|^Session: \S+ timed out\.", re.MULTILINE)
_FAREWELL = "Exiting session with sessionId"


@frozen
class Ending:
    exit_code: int
    failure: str | None
    """Why the session never started, or was lost."""


class Plugin:
    """The constructor refuses if the plugin is missing, so that no session is started in vain."""

    def __init__(self) -> None:
        path = shutil.which(_PROGRAM)
        if path is None:
            raise RefusedError(
                f"AWS's {_PROGRAM} is not on PATH. Install it:\n  https://docs.aws.amazon.com/systems-manager/"
                "latest/userguide/session-manager-working-with-install-plugin.html"
            )
        self._path = path

    def join(self, aws: Aws, session: Session, profile: str | None, *, to_stderr: bool) -> Ending:
        """Gives the plugin the terminal until the session ends."""
        # Any user of this machine can read arguments, so the token goes in a variable. That needs plugin 1.2.536.
        environment = {**os.environ, _SESSION_VARIABLE: json.dumps(session.reply)}
        request, endpoint = json.dumps(session.request), aws.client("ssm").meta.endpoint_url
        command = [
            self._path,
            _SESSION_VARIABLE,
            aws.region,
            "StartSession",
            profile or "",
            request,
            endpoint,
        ]
        with ExitStack() as handlers:
            # Ctrl-C is meant for the remote command. The plugin would inherit SIG_IGN, but not a handler.
            for number in (getattr(signal, name) for name in _KEYBOARD_SIGNALS if hasattr(signal, name)):
                handlers.callback(signal.signal, number, signal.signal(number, lambda *_: None))
            try:
                code, last_words = _run(command, environment, _STDERR if to_stderr else _STDOUT, handlers)
            except OSError as error:
                raise RefusedError(f"{self._path} cannot be run: {error}. Install it again.") from None
        if said := _FAILURE.findall(last_words.rpartition(_FAREWELL)[2]):
            return Ending(code, f"{_PROGRAM} says: {said[-1].strip()}")
        return Ending(code, f"{_PROGRAM} exited with code {code}" if code else None)


def _run(command: list[str], environment: dict[str, str], output: int, cleanup: ExitStack) -> tuple[int, str]:
    """Returns the exit code and the end of what it wrote, all of which is passed on to `output`."""
    if sys.platform == "win32" and os.isatty(output):  # There the plugin needs the console itself.
        return subprocess.run(command, env=environment, stdout=output).returncode, ""
    ours, theirs = _terminal_like(output, cleanup) if os.isatty(output) else os.pipe()
    try:
        process = subprocess.Popen(command, env=environment, stdout=theirs)
    finally:
        os.close(theirs)
    kept = b""
    # An OSError ends the copying. Reading a terminal fails once its other end is closed. Writing fails once the
    # reader of `output` has gone, and closing `source` then passes that on to the plugin.
    with process, os.fdopen(ours, "rb", buffering=0) as source, suppress(OSError):
        while chunk := source.read(65536):
            kept = (kept + chunk)[-_KEPT_BYTES:]
            while chunk:
                chunk = chunk[os.write(output, chunk) :]
    return process.returncode, kept.decode(errors="replace")


def _terminal_like(output: int, cleanup: ExitStack) -> tuple[int, int]:
    """The two ends of a terminal that keeps the size of `output`. The plugin sizes the remote shell by its stdout."""
    import termios  # Imported here, because Windows has neither termios nor tty.
    import tty

    ours, theirs = os.openpty()
    tty.setraw(theirs)

    def resize(*_: object) -> None:
        with suppress(termios.error):
            termios.tcsetwinsize(ours, termios.tcgetwinsize(output))

    resize()
    cleanup.callback(signal.signal, signal.SIGWINCH, signal.signal(signal.SIGWINCH, resize))
    return ours, theirs
