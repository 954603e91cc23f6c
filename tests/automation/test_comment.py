"""The Markdown of a result: what comes first, and that nothing is said twice."""

import re
from dataclasses import replace

from steady_ecs.automation import Cause, Result, ServicePreview, ServiceState, Verdict
from steady_ecs.automation.changes import Change, Violation
from steady_ecs.automation.results import Problem
from steady_ecs.model.diff import Difference
from steady_ecs.model.identity import ServiceId
from steady_ecs.report.outcome import Diagnosis, Outcome
from tests.policies.harness import container, steady, violations

MOVE = {"otel": {"from": "otel:v1", "to": "otel:v2"}}
ROLLOUT = "pulumi-python:dynamic/steady-ecs:Rollout"


def urn(name, kind="aws:ecs/taskDefinition:TaskDefinition"):
    return f"urn:pulumi:dev::shop::steady-ecs:index:Service${kind}::{name}"


def advice(*names):
    """What the pack says of services with two containers."""
    children = steady(container(), container(name="otel"))
    return tuple(
        Violation(each.rule, urn(name), "advisory", each.message.split("\n", 1)[-1])
        for name in names
        for each in violations(None, *(child.but(name=name) for child in children))
    )


def previews(*names, **fields):
    return {name: ServicePreview(f"main/{name}", "deploy", **fields) for name in names}


def headings(text):
    return re.findall(r"^(?:`(.+)` )?\*\*(.+)\*\*$", text, re.MULTILINE)


def test_what_blocks_comes_first_then_what_will_happen_and_last_each_advisory_once():
    blocked = Violation("own-rule", urn("web"), "mandatory", "Not on a Friday.")
    shown = {"api": ServicePreview("main/api", "nothing")} | previews("web")
    changes = (Change("create", urn("logs", "aws:s3:Bucket"), "aws:s3:Bucket", "logs"),)
    found = (*advice("web", "api", "it's"), blocked, replace(blocked, resource=urn("api")))
    text = Result("dev", "preview", False, changes=changes, violations=found, previews=shown).markdown()

    rules = sorted({each.rule for each in advice("web")})
    assert headings(text) == [
        ("own-rule", "mandatory policy"),
        ("main/web", "will deploy"),
        ("main/api", "will not deploy"),
        ("", "Resources"),
        *((rule, "advisory policy") for rule in rules),
    ]
    assert "Not on a Friday.\n  For:      api, web\n" in text
    assert text.count("names no unprivileged user") == text.count('"container_args": {"user": "1000"}') == 1
    assert "For:      api (app, otel), it's (app, otel), web (app, otel)\n" in text
    assert text.count("has no health check") == 1


def test_advice_alone_does_not_hide_that_nothing_changes():
    assert headings(Result("dev", "preview", True, violations=advice("web")).markdown())[0] == (
        "",
        "No changes",
    )


def test_an_advisory_on_many_services_names_them_all_and_a_long_one_keeps_its_fix():
    names = [f"service-{number}" for number in range(200)]
    message = f"{'A' * 300}. {'B' * 300}. Do this."
    found = tuple(Violation("own-rule", urn(name), "advisory", message) for name in names)
    text = Result("dev", "preview", True, violations=found).markdown()
    assert sorted(re.findall(r"service-\d+", text)) == sorted(names)
    assert text.count("Do this.") == 1


def test_an_application_is_described_once_in_each_place_that_it_runs():
    def member(name, region, *joint, own=()):
        release = f"1/{region}/main/shop"
        return ServicePreview(name, "deploy", notes=(*own, *joint), joint_release=release, joint_notes=joint)

    shown = {
        "api": member("api", "east", "with web", "the migration of web runs first"),
        "web": member("web", "east", "with api", own=["its migration runs first"]),
        "far": member("far", "west", "with near"),
    }
    text = Result("dev", "preview", True, previews=shown).markdown()
    assert re.findall(r"with \w+|.*migration.*", text) == [
        "with near",
        "its migration runs first",
        "with api",
    ]


def test_a_services_machinery_is_listed_only_if_its_section_does_not_explain_it():
    def change(name, operation="update", **fields):
        return Change(operation, urn(name, ROLLOUT), ROLLOUT, name, **fields)

    changes = (change("web"), change("webs"), change("gone", "delete"), change("api", failed=True))
    text = Result("dev", "preview", True, changes=changes, previews=previews("web", "api")).markdown()
    assert re.findall(r"Rollout (.*)", text) == ["webs", "gone", "api: failed"]


def test_a_failed_update_starts_with_the_cause_and_repeats_nothing_of_its_preview():
    def state(name, cause):
        found = Diagnosis(cause, "it ended", "look")
        outcome = Outcome(
            Verdict.ROLLED_BACK,
            ServiceId("123456789012", "us-east-1", "main", name),
            f"{name}:3",
            notes=("a note",),
            diagnosis=found,
            images=MOVE,
        )
        return ServiceState(urn(name), outcome=outcome)

    services = {"api": state("api", Cause.ANOTHER_SERVICE), "web": state("web", Cause.EXITED)}
    in_full = (Difference("containers.otel.image", "otel@sha256:1 -> otel@sha256:2"),)
    shown = previews("api", "web", images=MOVE, differences=in_full, notes=("a note",))
    text = Result("dev", "up", False, True, services=services, previews=shown).markdown()

    assert headings(text) == [("main/web", "rolled back"), ("main/api", "rolled back")]
    web = text.partition("`main/api`")[0]
    assert [web.count(each) for each in ("rolled back", "web:3", " -> ", "a note")] == [1, 1, 1, 1]


def test_an_error_is_said_once():
    errors = tuple(
        Problem("Pulumi", message, urn(name)) for name in "ab" for message in ("denied", "no image")
    )
    shown = {"web": ServicePreview("main/web", "refused", notes=("denied",))}
    text = Result("dev", "preview", False, errors=errors, previews=shown).markdown()
    assert (text.count("denied"), text.count("no image")) == (1, 1)
