"""The bridge's translation, against the real provider's schemas and the installed SDK."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steady_ecs_sandbox.engine.bridge import catalog, changes, ignoring, inputs, paths, values, wire
from steady_ecs_sandbox.engine.bridge.configuration import provider_config
from steady_ecs_sandbox.engine.bridge.errors import BridgeError, InputError
from steady_ecs_sandbox.engine.bridge.values import UNKNOWN

SERVICE = "aws:ecs/service:Service"
ROLE = "aws:iam/role:Role"
TARGET_GROUP = "aws:lb/targetGroup:TargetGroup"
SECURITY_GROUP = "aws:ec2/securityGroup:SecurityGroup"
RECORD = "aws:route53/record:Record"

TYPES = {
    SERVICE: "aws_ecs_service",
    ROLE: "aws_iam_role",
    TARGET_GROUP: "aws_lb_target_group",
    SECURITY_GROUP: "aws_security_group",
    RECORD: "aws_route53_record",
    "aws:ecs/taskDefinition:TaskDefinition": "aws_ecs_task_definition",
    "aws:ecr/repository:Repository": "aws_ecr_repository",
    "aws:lb/loadBalancer:LoadBalancer": "aws_lb",
    "aws:alb/listenerRule:ListenerRule": "aws_alb_listener_rule",
    "aws:vpc/securityGroupIngressRule:SecurityGroupIngressRule": "aws_vpc_security_group_ingress_rule",
    "aws:appautoscaling/policy:Policy": "aws_appautoscaling_policy",
    "aws:acm/certificate:Certificate": "aws_acm_certificate",
    "aws:servicediscovery/service:Service": "aws_service_discovery_service",
    "aws:efs/accessPoint:AccessPoint": "aws_efs_access_point",
    "aws:scheduler/schedule:Schedule": "aws_scheduler_schedule",
    "aws:cloudwatch/metricAlarm:MetricAlarm": "aws_cloudwatch_metric_alarm",
    "aws:ssm/parameter:Parameter": "aws_ssm_parameter",
    "aws:secretsmanager/secret:Secret": "aws_secretsmanager_secret",
    "aws:sqs/queue:Queue": "aws_sqs_queue",
    "aws:codedeploy/application:Application": "aws_codedeploy_app",
    "aws:codedeploy/deploymentGroup:DeploymentGroup": "aws_codedeploy_deployment_group",
    "aws:ec2/launchTemplate:LaunchTemplate": "aws_launch_template",
    "aws:index/getCallerIdentity:getCallerIdentity": "aws_caller_identity",
    "aws:ec2/getSubnets:getSubnets": "aws_subnets",
    "aws:lb/getLoadBalancer:getLoadBalancer": "aws_lb",
    "aws:iam/getPolicyDocument:getPolicyDocument": "aws_iam_policy_document",
    "aws:route53/getZone:getZone": "aws_route53_zone",
}


def shape(token):
    return catalog.resource(token).shape


def config(token, properties):
    return values.to_terraform(shape(token), properties, config=True)


def state(token, properties):
    return values.to_terraform(shape(token), properties, config=False)


def without_a_pulumi_name(of):
    if of.inner:
        yield from without_a_pulumi_name(of.inner)
    for name, field in of.fields.items():
        yield from without_a_pulumi_name(field.shape) if field.in_sdk else [name]


@pytest.mark.parametrize(("token", "name"), TYPES.items())
def test_every_attribute_at_every_depth_has_its_name_in_the_sdk(token, name):
    found = catalog.data_source(token) if ":get" in token else catalog.resource(token)
    assert found.name == name
    assert set(without_a_pulumi_name(found.shape)) <= {"id", "timeouts"}


def test_a_type_that_the_pinned_provider_lacks_is_refused_by_name():
    with pytest.raises(BridgeError, match="cannot map aws:ecs/daemon:Daemon"):
        catalog.resource("aws:ecs/daemon:Daemon")


def test_plurals_and_one_item_blocks_go_there_and_back():
    properties = {
        "name": "web",
        "enableEcsManagedTags": True,
        "capacityProviderStrategies": [{"capacityProvider": "FARGATE", "weight": 1}],
        "networkConfiguration": {"subnets": ["a", "b"]},
        "tags": {"camelCase_key": "kept"},
    }
    converted = config(SERVICE, properties)
    assert converted["capacity_provider_strategy"] == [
        {"capacity_provider": "FARGATE", "weight": 1, "base": None}
    ]
    assert converted["network_configuration"][0]["subnets"] == ["a", "b"]
    assert converted["alarms"] == []
    back = values.to_pulumi(shape(SERVICE), converted)
    assert {name: value for name, value in back.items() if value != []} == properties


def test_a_number_that_terraform_keeps_in_a_string_is_a_number_to_pulumi():
    converted = config(TARGET_GROUP, {"deregistrationDelay": 30, "healthCheck": {"matcher": "200"}})
    assert converted["deregistration_delay"] == "30"
    back = values.to_pulumi(shape(TARGET_GROUP), converted)
    assert (back["deregistrationDelay"], back["healthCheck"]) == (30, {"matcher": "200"})


def test_a_policy_given_as_an_object_becomes_json_once_all_of_it_is_known():
    def policy(document):
        return config(ROLE, {"assumeRolePolicy": document})["assume_role_policy"]

    assert json.loads(policy({"Statement": [{"Effect": "Allow"}]})) == {"Statement": [{"Effect": "Allow"}]}
    assert policy({"Statement": [{"Resource": UNKNOWN}]}) is UNKNOWN


def test_inputs_that_map_to_nothing_are_named():
    properties = {"nme": 1, "arn": "x", "loadBalancers": [{"port": 1}], "tags": {"any": "key"}, "unset": None}
    assert list(values.unmapped(shape(SERVICE), properties)) == ["nme", "arn", "loadBalancers[0].port"]


@pytest.mark.parametrize(
    ("properties", "message"),
    [
        ({"desiredCount": "two"}, "desiredCount: expected a number"),
        ({"networkConfiguration": {"subnets": "a"}}, "networkConfiguration.subnets: expected a list"),
        ({"networkConfiguration": []}, "networkConfiguration: expected an object"),
        ({"tags": {"a:b": []}}, 'tags["a:b"]: expected a string'),
    ],
)
def test_a_value_of_the_wrong_type_is_refused_with_its_path(properties, message):
    with pytest.raises(InputError) as caught:
        config(SERVICE, properties)
    assert str(caught.value) == message


def test_sensitive_attributes_reach_the_engine_as_secrets():
    properties = {"name": "n", "value": "hunter2", "arn": UNKNOWN, "version": 1}
    encoded = wire.encode(properties, shape("aws:ssm/parameter:Parameter"))
    assert (encoded["name"], encoded["value"]["value"]) == ("n", "hunter2")
    assert wire.decode(encoded) == properties


def test_nested_provider_settings_arrive_as_json_strings():
    converted = provider_config(
        {
            "version": "7.51.1",
            "profile": "123",
            "maxRetries": "3",
            "skipMetadataApiCheck": "false",
            "assumeRoles": '[{"roleArn": "arn", "session_name": "s"}]',
            "endpoints": '[{"ecs": "http://127.0.0.1:1"}]',
            "defaultTags": '{"tags": {"team": "a"}}',
        }
    )
    assert (converted["profile"], converted["max_retries"]) == ("123", 3)
    assert converted["assume_role"][0]["role_arn"] == "arn"
    assert converted["assume_role"][0]["session_name"] == "s"
    assert converted["endpoints"][0]["ecs"] == "http://127.0.0.1:1"
    assert converted["default_tags"] == [{"tags": {"team": "a"}}]
    assert converted["skip_metadata_api_check"] == "true"
    with pytest.raises(BridgeError, match="aws:regin"):
        provider_config({"regin": "us-east-1"})


HOLD = 'tags["steady-ecs:hold"]'


@pytest.mark.parametrize(
    ("path", "old", "new", "expected"),
    [
        ("a", {"a": 1}, {"a": 2, "b": 2}, {"a": 1, "b": 2}),
        ("a", {"a": 1}, {}, {"a": 1}),
        ("a", {}, {"a": 2}, {}),
        (HOLD, {"tags": {"steady-ecs:hold": "x"}}, {"tags": {}}, {"tags": {"steady-ecs:hold": "x"}}),
        (HOLD, {"tags": {}}, {"tags": {"steady-ecs:hold": "x", "b": "c"}}, {"tags": {"b": "c"}}),
        # As in the official bridge, a path does nothing unless its parent is on both sides.
        (HOLD, {"tags": {"steady-ecs:hold": "x"}}, {}, {}),
        (HOLD, {}, {"tags": {"steady-ecs:hold": "x"}}, {"tags": {"steady-ecs:hold": "x"}}),
        (HOLD, {"tags": {"steady-ecs:hold": "x"}}, {"tags": UNKNOWN}, {"tags": UNKNOWN}),
        ("a[1]", {"a": [1, 2]}, {"a": [3, 4]}, {"a": [3, 2]}),
        ("a[*].b", {"a": [{"b": 1}]}, {"a": [{"b": 2}, {"b": 3}]}, {"a": [{"b": 1}, {"b": 3}]}),
        ("a.*", {"a": {"b": 1}}, {"a": {"c": 2}}, {"a": {"b": 1}}),
    ],
)
def test_an_ignored_path_of_a_framework_resource_takes_the_old_state(path, old, new, expected):
    """Source: pulumi-terraform-bridge, unstable/propertyvalue/ignore_changes.go."""
    assert ignoring.in_inputs(old, new, [path]) == expected


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.lists(st.text(max_size=5) | st.integers(0, 99), max_size=4))
def test_a_path_parses_to_the_keys_it_was_made_from(keys):
    path = ""
    for key in keys:
        path = paths.child(path, key)
    assert paths.parse(path) == keys


def named(token, logical_name="web", olds=None, seed=b"seed", **news):
    return inputs.with_defaults(catalog.resource(token), logical_name, olds or {}, news, seed)


def test_an_automatic_name_is_kept_until_the_resource_is_replaced():
    first = named(ROLE)
    assert first["name"].startswith("web-")
    assert len(first["name"]) == len("web-") + 7
    assert named(ROLE, olds=first, seed=b"other") == first
    assert named(ROLE, seed=b"other")["name"] != first["name"]
    assert named(ROLE, olds=named(ROLE, name="chosen"))["name"] != "chosen"
    assert "name" not in named(ROLE, namePrefix="web")


@pytest.mark.parametrize(("token", "limit"), [(TARGET_GROUP, 32), (ROLE, 64)])
def test_an_automatic_name_must_fit(token, limit):
    assert len(named(token, "x" * (limit - 8))["name"]) == limit
    with pytest.raises(InputError, match=f"maximum length {limit}"):
        named(token, "x" * (limit - 7))


def test_only_a_chosen_name_makes_a_replacement_delete_first():
    def deletes_first(token, **news):
        return inputs.deletes_before_replacing(catalog.resource(token), named(token, **news))

    assert deletes_first(SERVICE, name="web")
    assert deletes_first("aws:iam/rolePolicyAttachment:RolePolicyAttachment")
    assert not deletes_first(SERVICE)
    assert not deletes_first(RECORD, name="a.example.com")
    assert not deletes_first("aws:ecs/taskDefinition:TaskDefinition", family="web")


def test_a_proposal_keeps_computed_values_and_drops_removed_ones():
    prior = state(SERVICE, {"arn": "arn", "launchType": "EC2", "desiredCount": 2})
    proposed = changes.propose(shape(SERVICE), prior, config(SERVICE, {}))
    assert (proposed["arn"], proposed["launch_type"], proposed["desired_count"]) == ("arn", "EC2", None)


def test_a_diff_names_what_changed_and_what_forces_a_replacement():
    strategies = [{"capacityProvider": "a"}, {"capacityProvider": "b"}]
    old = {"name": "a", "arn": "arn", "tags": {"gone": ""}, "capacityProviderStrategies": strategies}
    new = {"name": "b", "tags": {"a:b": "c"}, "capacityProviderStrategies": strategies[::-1], "triggers": {}}
    planned = state(SERVICE, {**new, "arn": UNKNOWN})
    found = changes.detailed_diff(
        shape(SERVICE), state(SERVICE, old), planned, config(SERVICE, new), [["name"], ["cluster"]]
    )
    assert found == {
        "name": {"name": "UPDATE_REPLACE"},
        "tags": {'tags["a:b"]': "ADD", "tags.gone": "DELETE"},
    }
