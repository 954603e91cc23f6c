"""A result as Markdown: what stops it, what happens to each service, the other resources, and last the advice."""

from __future__ import annotations

import re
import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from steady_ecs.automation.changes import Change, Violation
from steady_ecs.model.identity import name_in
from steady_ecs.report.markdown import Section, markdown, outcome_section
from steady_ecs.report.outcome import Outcome, labelled
from steady_ecs.up.preview import ServicePreview
from steady_ecs_policies import messages

_DYNAMIC = "pulumi-python:dynamic/"
# The children of a Service that only carry out what its own section says.
_MACHINERY = {f"{_DYNAMIC}steady-ecs:{kind}" for kind in ("ImageDigest", "LastRun", "Replacement", "Rollout")}
_WIDTH = 100


def comment(
    title: Section,
    services: Mapping[str, Section],
    *,
    errors: Iterable[str],
    violations: Sequence[Violation],
    changes: Iterable[Change],
    lists: Mapping[str, Sequence[str]],
) -> str:
    """`lists` are further sections, by their titles."""
    said = {line for section in services.values() if section.failed for line in section.lines}
    resources = [_line_of(change) for change in changes if not _is_said(change, services)]
    happening = [
        *(
            Section("", "Error", [message], failed=True)
            for message in dict.fromkeys(errors)
            if message not in said
        ),
        *_policy_sections(violations, "mandatory"),
        *services.values(),
        *(Section("", name, lines) for name, lines in {**lists, "Resources": resources}.items() if lines),
    ]
    return markdown(
        title, [*(happening or [Section("", "No changes")]), *_policy_sections(violations, "advisory")]
    )


def service_sections(
    outcomes: Mapping[str, Outcome], previews: Mapping[str, ServicePreview], *, is_applied: bool
) -> dict[str, Section]:
    """By the service's key in the result. Those that only follow another's failure, or do nothing, come last."""
    previews = _with_joint_notes_once(previews)

    def order(name: str) -> tuple[bool, str]:
        return outcomes[name].is_bystander if name in outcomes else previews[name].action == "nothing", name

    sections = {}
    for name in sorted(outcomes.keys() | previews.keys(), key=order):
        preview = previews.get(name)
        lines = [*filter(None, [preview.release]), *preview.details()] if preview else []
        if name in outcomes:
            sections[name] = outcome_section(outcomes[name], lines)
        elif preview:
            headline = "was not rolled out" if is_applied else preview.headline
            sections[name] = Section(preview.service, headline, lines, failed=preview.is_blocked)
    return sections


def _with_joint_notes_once(previews: Mapping[str, ServicePreview]) -> dict[str, ServicePreview]:
    """Each member of an application describes all the others, so one of them is enough.

    The shortest description is kept. It is that of the member with a migration, whose section already has a
    line about the migration.
    """
    result, described = dict(previews), set()
    for name, preview in sorted(previews.items(), key=lambda item: (len(item[1].joint_notes), item[0])):
        if preview.joint_release in described:
            own = tuple(note for note in preview.notes if note not in preview.joint_notes)
            result[name] = replace(preview, notes=own)
        elif preview.joint_notes:
            described.add(preview.joint_release)
    return result


def _is_said(change: Change, services: Collection[str]) -> bool:
    """Whether the section of one of the `services` has said all that the change means."""
    is_routine = change.type in _MACHINERY and change.operation in ("create", "update") and not change.failed
    is_child = f"steady-ecs:index:Service${change.type}::" in change.resource
    return is_routine and is_child and any(f"{change.name}/".startswith(f"{name}/") for name in services)


def _line_of(change: Change) -> str:
    fields = f" ({', '.join(change.fields)})" if change.fields else ""
    kind = change.type.removeprefix(_DYNAMIC)
    return f"{change.operation} {kind} {change.name}{fields}{': failed' if change.failed else ''}"


def _policy_sections(violations: Iterable[Violation], level: str) -> Iterator[Section]:
    """One for each rule, in which each problem stands once, with all that it concerns."""
    rules: dict[str, dict[str, dict[str, list[str]]]] = defaultdict(lambda: defaultdict(dict))
    for violation in (each for each in violations if each.level == level):
        name = name_in(violation.resource) if violation.resource else ""
        container, text = None, violation.message
        # The engine passes on only a violation's text, so the container has to be read back from it. A message
        # from another policy pack has another form, and stays whole.
        if found := messages.parts(text, name):
            container, problem = found
            text = f"{'Each container' if container else 'Each'} {problem}"
        rules[violation.rule][text].setdefault(name, []).extend(filter(None, [container]))
    for rule, problems in sorted(rules.items()):
        lines = [line for text in sorted(problems) for line in _problem_lines(text, problems[text])]
        yield Section(rule, f"{level} policy", lines, failed=level == "mandatory")


def _problem_lines(text: str, containers: Mapping[str, list[str]]) -> list[str]:
    """`containers` are by the resource's name. Each sentence gets a line, since a long line would lose its fix."""
    names = ", ".join(
        f"{name} ({', '.join(sorted(set(inside)))})" if inside else name
        for name, inside in sorted(containers.items())
        if name
    )
    listed = textwrap.wrap(names, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return [*re.split(r"(?<=\.) (?=[A-Z])", text), *labelled([("For", listed)])]
