"""One run of a verb: its AWS identity, its output, and how it ends."""

from __future__ import annotations

import os
import signal
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NoReturn

import click

from steady_ecs.aws import connection
from steady_ecs.aws.session import Aws
from steady_ecs.cli.choice import Choice
from steady_ecs.cli.exits import Exit, error_json, error_of, exit_of_error, exit_of_outcome
from steady_ecs.cli.interruption import explain
from steady_ecs.cli.output import Output
from steady_ecs.cli.summary import Summary
from steady_ecs.errors import InputError, SteadyEcsError
from steady_ecs.model.identity import ServiceId
from steady_ecs.pipeline.application import members
from steady_ecs.pipeline.lookup import find_service, named_service
from steady_ecs.report.dry_run import DryRun
from steady_ecs.report.report import Report
from steady_ecs.rollout.context import Context
from steady_ecs.rollout.live import Live
from steady_ecs.rollout.read import live_of, live_with_template
from steady_ecs.text import printable
from steady_ecs.threads import each


class Interrupted(BaseException):
    def __init__(self, code: Exit) -> None:
        self.code = code


def connect(region: str | None, profile: str | None) -> Aws:
    # botocore reads only AWS_DEFAULT_REGION. The AWS CLI prefers AWS_REGION.
    region = region or os.environ.get("AWS_REGION") or None
    return connection.connect(connection.Connection(region, profile or None))


class Invocation:
    def __init__(self, region: str | None, profile: str | None, as_json: bool) -> None:
        self.output = Output(as_json)
        self.services: list[ServiceId] = []
        """On a signal, the user is told what ECS is still doing with these."""
        self.region = region
        self.profile = profile
        self._summary: Summary | None = None

    def summarise(self, verb: str, file: str | None) -> None:
        """From here on, a summary of how the run ends is appended to `file`, even after an error."""
        self._summary = None if file is None else Summary(verb, file, self.output.progress)

    def fail(self, code: Exit, message: str) -> NoReturn:
        if "context" in vars(self):  # AWS has been called, and its errors can quote a secret.
            message = self.context.masker.message(message)
        if self._summary:
            self._summary.of_error(code, message)
        self.output.error(code, message)
        raise click.exceptions.Exit(code) from None

    @cached_property
    def context(self) -> Context:
        return Context(connect(self.region, self.profile), progress=self.output.progress)

    @property
    def identity_options(self) -> list[str]:
        """The --region and --profile that were given, to repeat in a command that we suggest."""
        given = {"--region": self.region, "--profile": self.profile}
        return [word for option, value in given.items() if value for word in (option, value)]

    def find(self, cluster: str, service: str) -> Live:
        live = find_service(self.context.ecs, cluster, service)
        self.services.append(live.service.id)
        return live

    def choose(
        self,
        cluster: str,
        choice: Choice,
        *,
        digests: bool = True,
        templates: bool = False,
    ) -> list[Live]:
        """The chosen services, each once. Without `digests`, their tasks are not read.

        With `templates`, each service's template is read together with its revisions, instead of on first use.
        """
        ecs = self.context.ecs
        if not choice:
            raise InputError("no service is named. Give --service or --application.")
        if choice.application is not None:
            services = members(ecs, cluster, choice.application)
        else:
            found = each(partial(named_service, ecs, cluster), choice.services)
            services = list({service.id: service for service in found}.values())
        lives = each(
            partial(live_with_template, ecs) if templates else partial(live_of, ecs, digests=digests),
            services,
        )
        self.services += [live.service.id for live in lives]
        return lives

    def finish(self, text: str | list[str], data: Mapping[str, Any], code: int = Exit.OK) -> NoReturn:
        """Give a list if a line can hold someone else's text, so that its line breaks are escaped."""
        text = text if isinstance(text, str) else "\n".join(map(printable, text))
        self.output.result(text, {**data, "exit_code": code})
        raise click.exceptions.Exit(code)

    def finish_each(
        self,
        choice: Choice,
        lives: Sequence[Live],
        work: Callable[[Live], tuple[list[str], Mapping[str, Any]]],
    ) -> NoReturn:
        """`work` gives one service's lines and JSON. Where it fails for one of several, the others still go on."""
        if choice.is_one_service:
            self.finish(*work(lives[0]))
        lines: list[str] = []
        documents: list[Mapping[str, Any]] = []
        code = Exit.OK
        for live in lives:
            try:
                text, data = work(live)
            except SteadyEcsError as error:
                code = exit_of_error(error)
                text = [f"{live.service.id}: {error}"]
                data = {"service": live.service.id, **error_json(code, str(error))}
            lines += text
            documents.append(data)
        self.finish(lines, {"application": choice.application, "services": documents}, code)

    def conclude(self, choice: Choice, report: Report) -> NoReturn:
        if self._summary:
            self._summary.of_rollouts(report)
        if choice.is_one_service:
            text, data = report.alone().report(), report.alone().to_json()
        else:
            text, data = report.text(), {"application": choice.application, **report.to_json()}
        self.finish(text, data | error_of(report.deciding), exit_of_outcome(report.deciding))

    def show(self, choice: Choice, dry_runs: Sequence[DryRun], notes: Sequence[str] = ()) -> NoReturn:
        if self._summary:
            self._summary.of_dry_runs(dry_runs, notes)
        if choice.is_one_service:
            dry_runs, notes = [replace(dry_runs[0], notes=(*dry_runs[0].notes, *notes))], ()
        lines = [
            line
            for one in dry_runs
            for line in (f"{one.service}: {one.headline} (dry run).", *(f"  {text}" for text in one.lines()))
        ]
        several = {"application": choice.application, "services": dry_runs, "notes": notes}
        self.finish(
            [*lines, *notes], {"dry_run": True, **(vars(dry_runs[0]) if choice.is_one_service else several)}
        )


@contextmanager
def invocation(region: str | None, profile: str | None, as_json: bool) -> Iterator[Invocation]:
    """Wraps a verb's body, so that an error or a signal ends in a message and an exit code."""
    run = Invocation(region, profile, as_json)
    try:
        with _interruptible():
            yield run
    except click.exceptions.Exit:
        raise
    except Interrupted as interruption:
        run.output.stop_progress()
        run.fail(interruption.code, explain(lambda: run.context.aws, run.services, run.identity_options))
    except Exception as error:
        run.fail(exit_of_error(error), str(error) if isinstance(error, SteadyEcsError) else _as_bug(error))
    finally:
        run.output.stop_progress()


def _as_bug(error: Exception) -> str:
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return (
        f"steady-ecs has a bug: {type(error).__name__}: {error} ({frame.filename}, line {frame.lineno}). "
        "`steady-ecs status` shows where the service stands."
    )


@contextmanager
def _interruptible() -> Iterator[None]:
    def interrupt(number: int, _frame: object) -> None:
        raise Interrupted(Exit(128 + number))

    with ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                handlers.callback(signal.signal, number, signal.signal(number, interrupt))
        yield
