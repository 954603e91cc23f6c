"""Runs the caller's own test of a release, on the caller's machine."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import IO

from steady_ecs.errors import InputError, RemoteError
from steady_ecs.frozen import frozen
from steady_ecs.model.service import ServiceView
from steady_ecs.pipeline.addresses import variables_for
from steady_ecs.report.outcome import Cause, Diagnosis
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.diagnose import ADVICE, log_excerpt
from steady_ecs.text import shown

DEFAULT_TIMEOUT = 600
_TAIL_LINES = 15
# The rest of a longer line is dropped. After `_MOST_SHOWN` characters, only the last lines are kept.
_LONGEST_LINE, _MOST_SHOWN = 65_536, 1_000_000
_SHOWN_OF_A_LINE = 2000


@frozen
class VerifyCommand:
    words: Sequence[str]
    timeout: float

    def __post_init__(self) -> None:
        # Checked now, because a command that could not start would later take a good release back.
        if problem := _why_it_cannot_start(self.words[0]):
            raise InputError(f"{shown(self.words[0])} {problem}", path="--verify")

    def run(self, context: Context, paused: Sequence[ServiceView]) -> Diagnosis | None:
        """Returns why the release is bad."""
        context.say(f"verifying the release with {self.words[0]}")
        tail: deque[str] = deque(maxlen=_TAIL_LINES)
        try:
            ending = self._run(context, tail, variables_for(context, paused))
        except RemoteError as error:
            ending = f"could not be told where the new tasks are. {error}"
        except OSError as error:
            ending = f"could not be started: {error.strerror}"
        if not ending:
            return None
        summary = f"the command that verifies the release {ending}"
        log = log_excerpt(list(tail), context.masker)
        return Diagnosis(Cause.VERIFY_COMMAND, summary, ADVICE[Cause.VERIFY_COMMAND], log_tail=log)

    def _run(self, context: Context, tail: deque[str], variables: Mapping[str, str]) -> str:
        def relay(output: IO[str]) -> None:
            room = _MOST_SHOWN
            for line in _lines(output):
                # It is masked before it is cut, as half a secret would not be found.
                text = context.masker.log(line)
                tail.append(text if len(text) <= _SHOWN_OF_A_LINE else f"{text[:_SHOWN_OF_A_LINE]} ...")
                if room > 0:
                    room -= len(tail[-1]) + 1
                    context.say(f"| {tail[-1]}" if room > 0 else "the rest of its output is left out")

        process = subprocess.Popen(
            self.words,
            env={**os.environ, **variables},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            start_new_session=True,
        )
        relaying = Thread(target=relay, args=[process.stdout], daemon=True)
        relaying.start()
        try:
            code = process.wait(self.timeout)
            return f"exited with code {code}" if code else ""
        except subprocess.TimeoutExpired:
            return f"was stopped after {self.timeout:g} s"
        finally:
            _kill(process)
            relaying.join(2)


def _lines(output: IO[str]) -> Iterator[str]:
    while piece := output.readline(_LONGEST_LINE):
        yield piece.rstrip("\r\n")
        while piece and not piece.endswith("\n"):
            piece = output.readline(_LONGEST_LINE)


def _why_it_cannot_start(program: str) -> str | None:
    path = shutil.which(program)
    if path is None:
        return "is not a program on this machine. Check its path, and that it is executable."
    try:
        with Path(path).open("rb") as file:
            start = file.read(256)
    except OSError:  # A compiled program need not be readable.
        return None
    if os.name != "posix" or b"\0" in start:
        return None
    first_line = start.partition(b"\n")[0]
    if not first_line.startswith(b"#!"):
        return "is a script that does not begin with #!. Put #!/bin/sh first, and save it with no byte order mark."
    if first_line.endswith(b"\r"):
        return "has Windows line endings, so its first line names no program. Save it with LF line endings."
    interpreter, *rest = os.fsdecode(first_line[2:]).split() or [""]
    is_by_env = Path(interpreter).name == "env" and rest and not rest[0].startswith("-")
    needed = rest[0] if is_by_env else interpreter
    if shutil.which(needed):
        return None
    return f"needs {shown(needed)}, which is not on this machine. Install it."


def _kill(process: subprocess.Popen[str]) -> None:
    """Kills its children too, which would otherwise keep a CI job's output open."""
    with suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
    process.kill()
    process.wait()
