"""The steps that operations on one stack are made of."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pulumi import automation as auto

from steady_ecs.automation import worker
from steady_ecs.automation.engine import Command, Run, environment_of, problem_of, run_engine
from steady_ecs.automation.pack import Pack
from steady_ecs.automation.results import Operation, Problem, Result, ServiceState
from steady_ecs.automation.state import State, keys_by_urn, masked, read_state
from steady_ecs.automation.survey import survey
from steady_ecs.errors import RemoteError, SteadyEcsError
from steady_ecs.model.diff import Difference
from steady_ecs.model.identity import name_in
from steady_ecs.providers.reports import Reports
from steady_ecs.report.outcome import Outcome
from steady_ecs.up.preview import ServicePreview


@dataclass(frozen=True)
class Driver:
    stack: auto.Stack
    pack: Pack | None
    say: worker.Say

    def run(self, command: Command, **options: Any) -> Run:
        return run_engine(self.stack, command, self.pack, self.say, **options)

    def state(self) -> State:
        try:
            return read_state(self.stack.export_stack().deployment)
        except auto.CommandError as error:
            problem = problem_of(error)
        # Outside the handler, so that the CLI's output is not kept as this error's context.
        raise RemoteError(f"Could not read the state of stack {self.stack.name}: {problem.message}")

    def call(
        self, function: Callable[[worker.Request], worker.T], request: worker.Request, state: State
    ) -> worker.T:
        """Call AWS as the stack's providers do."""
        return worker.call(
            function,
            request,
            lambda line: self.say(state.masker.message(line)),
            env=environment_of(self.stack),
            cwd=self.stack.workspace.work_dir,
        )

    def survey(self, state: State) -> dict[str, ServiceState]:
        return self.call(survey, state.services, state) if state.services else {}

    def result(self, operation: Operation, run: Run, preview: Run | None = None) -> Result:
        """`preview` is the run that came before an `up`."""
        reports = preview.reports | run.reports if preview else run.reports
        return self.with_services(self.bare_result(operation, run), reports, {})

    def bare_result(self, operation: Operation, run: Run) -> Result:
        applied, events = run.command != "preview", run.events
        return Result(
            self.stack.name, operation, run.ok, applied, events.changes(), events.violations(), run.errors
        )

    def with_services(self, result: Result, reports: Reports, outcomes: Mapping[str, Outcome]) -> Result:
        """`outcomes` are by URN. If the services cannot be read, the operation still counts as `ok`."""
        outcomes = {
            urn: Outcome.from_json(report["outcome"])
            for (urn, kind), report in reports.items()
            if kind == "outcome"
        } | dict(outcomes)
        state = State()
        try:
            state = self.state()
            services = self.survey(state)
        except SteadyEcsError as error:
            services = {name_in(urn): ServiceState(urn, unreadable=Problem.of(error)) for urn in outcomes}
            result = replace(result, errors=(*result.errors, Problem.of(error)))
        for name, service in services.items():
            found = reports.get((service.resource, "drift"), {}).get("differences", ())
            differences = tuple(Difference(**each) for each in found)
            services[name] = replace(service, outcome=outcomes.get(service.resource), differences=differences)
        previews = _previews(reports, services)
        return masked(replace(result, services=services, previews=previews), state.masker)


def _previews(reports: Reports, services: Mapping[str, ServiceState]) -> dict[str, ServicePreview]:
    found = {urn: report["preview"] for (urn, kind), report in sorted(reports.items()) if kind == "preview"}
    existing = {service.resource: key for key, service in services.items()}
    keys = keys_by_urn(found.keys() | existing.keys()) | existing
    return {keys[urn]: ServicePreview.from_json(preview) for urn, preview in found.items()}
