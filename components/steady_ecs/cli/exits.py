"""Exit codes. Users' pipelines branch on them: never change one."""

from __future__ import annotations

from collections.abc import Iterable
from enum import IntEnum
from typing import Any

from steady_ecs.errors import InputError, RefusedError, RemoteError, SupersededError
from steady_ecs.report.outcome import Outcome, Verdict
from steady_ecs.report.report import WORST_FIRST


class Exit(IntEnum):
    OK = 0
    INTERNAL_ERROR = 1
    BAD_INPUT = 2
    REFUSED = 3
    ROLLED_BACK = 4
    FAILED = 5
    SUPERSEDED = 6
    TIMED_OUT = 7
    REMOTE_ERROR = 8
    FINDINGS = 9
    PAUSED = 10
    INTERRUPTED = 130
    TERMINATED = 143


_OF_VERDICT = {
    Verdict.PAUSED: Exit.PAUSED,
    Verdict.ROLLED_BACK: Exit.ROLLED_BACK,
    Verdict.FAILED: Exit.FAILED,
    Verdict.SUPERSEDED: Exit.SUPERSEDED,
    Verdict.TIMED_OUT: Exit.TIMED_OUT,
    Verdict.REMOTE_ERROR: Exit.REMOTE_ERROR,
}
_OF_ERROR = {
    SupersededError: Exit.SUPERSEDED,
    InputError: Exit.BAD_INPUT,
    RefusedError: Exit.REFUSED,
    RemoteError: Exit.REMOTE_ERROR,
}


def worst(codes: Iterable[Exit]) -> Exit:
    """The exit code for several services."""
    order = [_OF_VERDICT.get(verdict, Exit.OK) for verdict in WORST_FIRST]
    return min(codes, key=order.index)


def exit_of_outcome(outcome: Outcome) -> Exit:
    return _OF_VERDICT.get(outcome.verdict, Exit.OK if outcome.ok else Exit.FAILED)


def error_json(code: Exit, message: str) -> dict[str, Any]:
    """What an error adds to a JSON document."""
    return {"error": {"kind": code.name.lower().replace("_", "-"), "message": message}}


def error_of(outcome: Outcome) -> dict[str, Any]:
    """What to add to a rollout's JSON. Scripts look for `error` whenever the exit code is that of a remote error."""
    if outcome.verdict is Verdict.REMOTE_ERROR and outcome.diagnosis:
        return error_json(Exit.REMOTE_ERROR, outcome.diagnosis.summary)
    return {}


def exit_of_error(error: BaseException) -> Exit:
    return next((code for kind, code in _OF_ERROR.items() if isinstance(error, kind)), Exit.INTERNAL_ERROR)
