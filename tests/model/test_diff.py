import pytest
from hypothesis import given

from steady_ecs.model.diff import differences
from steady_ecs.model.settings import changed_settings
from tests.support.definitions import definitions, quick, respelt


def task(**container):
    return {"family": "web", "containerDefinitions": [{"name": "app", "image": "localhost/a:1", **container}]}


def variable(value):
    return task(environment=[{"name": "memory", "value": value}])


@quick
@given(definitions())
def test_defaults_empties_and_order_are_no_difference(definition):
    assert differences(respelt(definition), definition) == differences(definition, respelt(definition)) == []


@quick
@given(definitions(), definitions())
def test_definitions_are_equal_only_if_their_fields_are(one, other):
    def fields(definition):
        return definition["memory"], [
            (
                found
                | {
                    "environment": None,
                    "portMappings": None,
                    "dockerLabels": found.get("dockerLabels") or {},
                },
                sorted(map(str, found["environment"] + found["portMappings"])),
            )
            for found in definition["containerDefinitions"]
        ]

    assert (differences(respelt(one), other) == []) == (fields(one) == fields(other))


@pytest.mark.parametrize(
    ("live", "wanted", "expected"),
    [
        (task(), variable(""), "containers.app.environment.memory: added"),
        (variable("old-secret"), variable("new-secret"), "containers.app.environment.memory: changed"),
        (task(command=["a", "b"]), task(command=["b", "a"]), "containers.app.command: changed"),
        (task(command=["a"]), task(command=["a", ""]), "containers.app.command: changed"),
        (task(), task(stopTimeout=0), "containers.app.stopTimeout: unset -> 0"),
        (task(), task(essential=False), "containers.app.essential: changed"),
        (task(user="root"), task(user="app"), "containers.app.user: changed"),
        (task(), task(image="localhost/a:2"), "containers.app.image: localhost/a:1 -> localhost/a:2"),
        (task(dockerLabels={"a\nb": "x"}), task(), "containers.app.dockerLabels.a\\nb: removed"),
    ],
)
def test_a_difference_names_its_field_and_shows_no_free_text(live, wanted, expected):
    assert [str(found) for found in differences(live, wanted)] == [expected]


def with_volume(**volume):
    return task() | {"volumes": [{"name": "secrets", **volume}]}


ROUTER = {"firelensConfiguration": {"type": "fluentbit"}}
EFS_DEFAULTS = {
    "rootDirectory": "/",
    "transitEncryption": "DISABLED",
    "authorizationConfig": {"iam": "DISABLED"},
}


@pytest.mark.parametrize(
    ("described", "registered"),
    [
        (task(links=["a:a", "b:b"]), task(links=["b:b", "a:a"])),
        (task(user="0", **ROUTER), task(**ROUTER)),
        (
            task(restartPolicy={"enabled": True, "restartAttemptPeriod": 300}),
            task(restartPolicy={"enabled": True}),
        ),
        (
            task(linuxParameters={"capabilities": {"add": ["A", "B"], "drop": []}, "tmpfs": []}),
            task(linuxParameters={"capabilities": {"add": ["B", "A"]}}),
        ),
        (with_volume(host={}), with_volume()),
        (
            with_volume(efsVolumeConfiguration={"fileSystemId": "fs-1", **EFS_DEFAULTS}),
            with_volume(efsVolumeConfiguration={"fileSystemId": "fs-1"}),
        ),
    ],
)
def test_what_describe_fills_in_or_reorders_is_no_difference(described, registered):
    assert differences(described, registered) == []


@pytest.mark.parametrize("field", ["dnsServers", "dnsSearchDomains", "environmentFiles"])
def test_order_counts_where_it_sets_precedence(field):
    assert differences(task(**{field: ["a", "b"]}), task(**{field: ["b", "a"]}))


def network(*subnets, **others):
    return {"networkConfiguration": {"awsvpcConfiguration": {"subnets": list(subnets), **others}}}


def connect(**fields):
    return {"serviceConnectConfiguration": {"enabled": True, **fields}}


def pair(first, second):
    return {
        "loadBalancers": [
            {"targetGroupArn": first, "advancedConfiguration": {"alternateTargetGroupArn": second}}
        ]
    }


BALANCED = {"loadBalancers": [{"targetGroupArn": "arn:a", "containerName": "app", "containerPort": 80}]}


@pytest.mark.parametrize(
    ("live", "wanted", "applied"),
    [
        (network("a", "b", assignPublicIp="DISABLED"), network("b", "a"), {}),
        (network("a"), network("a", assignPublicIp="DISABLED", securityGroups=[]), {}),
        ({"platformVersion": "LATEST"}, {}, {}),
        (pair("green", "blue"), pair("blue", "green"), pair("blue", "green")),
        ({"platformVersion": "1.4.0"}, {"platformVersion": "LATEST"}, {"platformVersion": "LATEST"}),
        (
            connect(namespace="arn:aws:servicediscovery:x"),
            connect(namespace="prod"),
            connect(namespace="prod"),
        ),
        ({"serviceConnectConfiguration": {"enabled": False}}, {}, connect()),
    ],
)
def test_what_ecs_adds_to_a_setting_is_no_change(live, wanted, applied):
    assert changed_settings(live, wanted, applied) == {}


@pytest.mark.parametrize(
    ("live", "wanted", "applied", "expected"),
    [
        (network("a", "b"), network("a"), {}, network("a")),
        (BALANCED, {}, {}, {"loadBalancers": []}),
        ({"platformVersion": "1.3.0"}, {}, {"platformVersion": "1.3.0"}, {"platformVersion": "LATEST"}),
        (
            connect(namespace="arn:x"),
            connect(namespace="new"),
            connect(namespace="old"),
            connect(namespace="new"),
        ),
        (connect(logConfiguration={"a": 1}), connect(), connect(logConfiguration={"a": 1}), connect()),
        (connect(), {}, connect(), {"serviceConnectConfiguration": {"enabled": False}}),
    ],
)
def test_a_changed_or_dropped_setting_is_sent(live, wanted, applied, expected):
    assert changed_settings(live, wanted, applied) == expected
