import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pulumi.runtime import proto

from steady_ecs_policies import pack_directory
from steady_ecs_policies.controls import CONTROLS
from steady_ecs_policies.readers import READERS
from steady_ecs_policies.rules import RULES
from tests.policies.harness import (
    APP,
    BREAKER,
    UNKNOWN,
    Declared,
    analyzer,
    container,
    lifecycle,
    native_repository,
    native_service,
    native_task,
    remediated,
    repository,
    scaler,
    secret,
    service,
    steady,
    task,
    verdicts,
    violations,
)

FILTERS = "imageTagMutabilityExclusionFilters"
UNPINNED = task(container("nginx", "proxy"), container("redis", "cache"))


@pytest.mark.parametrize(
    ("exemption", "left"),
    [
        ({"resource": "task", "reason": "Being retired"}, []),
        ({"resource": "urn:pulumi:dev::*::task", "reason": "Only in dev"}, []),
        ({"resource": "urn:pulumi:prod::*::task", "reason": "Only in prod"}, ["proxy", "cache"]),
        ({"resource": "ta*", "container": "proxy", "reason": "Vendor's"}, ["cache"]),
        ({"resource": "tas", "reason": "Names match whole"}, ["proxy", "cache"]),
        ({"resource": "task", "reason": " "}, ["proxy", "cache"]),
    ],
)
def test_an_exemption_covers_only_what_it_names(exemption, left):
    found = violations("ecs-pinned-images", UNPINNED, exemptions=[exemption])
    assert [re.search(r"container '(\w+)'", each.message)[1] for each in found] == left


@pytest.mark.parametrize(("name", "count"), [("web", 0), ("cleanup", 0), ("other", 1)])
def test_either_party_to_a_conflict_can_be_exempted(name, count):
    stack = [repository(), lifecycle("any"), task(), service()]
    exemptions = [{"resource": name, "reason": "A demo"}]
    assert len(violations("ecr-lifecycle-keeps-images", *stack, exemptions=exemptions)) == count


def test_the_breaker_is_remediated_and_other_inputs_stay_as_they_were():
    web = service(deploymentCircuitBreaker=None, tags={"key": secret("x")}, cluster=UNKNOWN)
    assert remediated("ecs-circuit-breaker", web) == web.props | {"deploymentCircuitBreaker": BREAKER}
    for before in (None, {"maximumPercent": 150}):
        after = remediated("ecs-circuit-breaker", native_service(before))["deploymentConfiguration"]
        assert after == (before or {}) | {"deploymentCircuitBreaker": BREAKER}


@pytest.mark.parametrize("make", [repository, native_repository])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([None], ["IMMUTABLE"]),
        (["MUTABLE_WITH_EXCLUSION", "v*"], ["IMMUTABLE"]),
        (["IMMUTABLE_WITH_EXCLUSION", "*"], ["IMMUTABLE"]),
        (["IMMUTABLE_WITH_EXCLUSION", "v*", "latest"], ["IMMUTABLE_WITH_EXCLUSION", "latest"]),
    ],
)
def test_immutability_is_remediated_and_harmless_filters_stay(make, before, after):
    props = remediated("ecr-immutable-tags", make(*before))
    assert {FILTERS: None} | props == {FILTERS: None} | make(*after).props


def test_what_is_sound_exempt_unknown_or_not_allowed_is_not_remediated():
    exempt = [{"resource": "repo", "reason": "A cache"}]
    code_deploy = service(deploymentCircuitBreaker=None, deploymentController={"type": "CODE_DEPLOY"})
    assert remediated(None, service()) is None
    assert remediated(None, code_deploy) is None
    assert remediated(None, repository(UNKNOWN)) is None
    assert remediated(None, repository("MUTABLE"), exemptions=exempt) is None


def test_no_message_holds_a_value():
    variables = [{"name": "DB_PASSWORD", "value": "hunter2"}, {"name": "A=hunter2_TOKEN", "value": "x"}]
    definitions = [
        container("https://me:hunter2@host/app", environment=variables),
        container(f"{APP}:hunter2"),
    ]
    found = verdicts(
        None,
        repository("MUTABLE"),
        lifecycle(policy='{"rules": "hunter2"}'),
        task(containerDefinitions=secret(task(*definitions).props["containerDefinitions"])),
        task(containerDefinitions='[{"hunter2').but(name="broken"),
        service(),
        Declared("aws:ec2/instance:Instance", "host", {"userData": "ECS_CLUSTER=hunter2"}),
    )
    messages = "\n".join(each.message for each in found)
    assert "'DB_PASSWORD'" in messages
    assert "hunter2" not in messages


def leaves(value, path=()):
    children = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, child in children:
        yield (*path, key)
        yield from leaves(child, (*path, key))


def replaced(value, path, new):
    if not path:
        return new
    copy = value.copy()
    copy[path[0]] = replaced(value[path[0]], path[1:], new)
    return copy


SOUND = [
    repository("IMMUTABLE_WITH_EXCLUSION", "latest"),
    lifecycle("untagged"),
    native_task(container(f"{APP}:v1", environment=[{"name": "A", "value": "b"}], user="app")),
    native_service({"deploymentCircuitBreaker": BREAKER, "minimumHealthyPercent": 50, "maximumPercent": 100}),
    scaler(2, 4),
    *steady(settings={"loadBalancers": [{"targetGroupArn": "arn"}]}),
]
PLACES = [(index, path) for index, resource in enumerate(SOUND) for path in leaves(resource.props)]


def with_value(place, value):
    index, path = place
    return replaced(SOUND, [index], SOUND[index].but(props=replaced(SOUND[index].props, path, value)))


@pytest.mark.parametrize("place", PLACES, ids=str)
def test_an_unknown_anywhere_does_not_fail_a_sound_stack(place):
    assert [each for each in verdicts(None, *with_value(place, UNKNOWN)) if each.blocks] == []


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.sampled_from(PLACES), st.sampled_from([None, "", "x", -1, 1e300, True, [], [None], {}, {"a": []}]))
def test_an_input_of_the_wrong_type_does_not_hide_other_violations(place, value):
    found = verdicts(None, *with_value(place, value), UNPINNED.but(name="last"))
    assert sum(each.blocks and "'last'" in each.message for each in found) == 2


def test_the_docs_list_every_rule_and_every_provider_type_is_real():
    import pulumi_aws

    docs = (Path(__file__).parents[2] / "docs" / "policies.md").read_text()
    rows = re.findall(r"^\| `(ec[rs]-[a-z-]+)` \| (\w+) \| ([^|]+?\.) ", docs, re.MULTILINE)
    assert rows == [(r.name, "mandatory" if r.mandatory else "advisory", r.description) for r in RULES]
    known = Path(pulumi_aws.__file__).read_text()
    assert [token for token in READERS if token.startswith("aws:") and f'"{token}"' not in known] == []


def test_the_engine_is_told_each_rules_severity_steps_and_controls():
    described = {each.name: each for each in analyzer().GetAnalyzerInfo(None, None).policies}
    assert [name for name, each in described.items() if not (each.severity and each.remediation_steps)] == []
    claimed = [control for each in described.values() for control in each.tags]
    assert sorted(claimed) == sorted(CONTROLS)

    shared = described["ecs-no-host-namespaces"]  # One control is high, and the other medium.
    assert (shared.framework.name, shared.framework.reference) == ("AWS Security Hub CSPM", "ECS.3, ECS.17")
    assert shared.severity == proto.PolicySeverity.POLICY_SEVERITY_HIGH
    assert shared.url.endswith("/ecs-controls.html#ecs-3")
    assert not described["ecs-circuit-breaker"].HasField("framework")


def test_the_shipped_pack_is_found_without_importing_pulumi():
    code = "import sys, steady_ecs_policies as p; p.pack_directory(); print('pulumi' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
    assert {"PulumiPolicy.yaml", "__main__.py"} <= {path.name for path in pack_directory().iterdir()}
