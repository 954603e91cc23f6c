"""What the official plugin does, by its source, asked of the bridge without an engine.

Sources: "bridge" is pulumi/pulumi-terraform-bridge at 59de6c661, "aws" is pulumi/pulumi-aws 7, and
"provider" is hashicorp/terraform-provider-aws 6, whose code runs here.
"""

import json

import pytest
from pulumi.runtime.proto import provider_pb2 as pb

from steady_ecs_sandbox.engine.bridge import catalog, ignoring, reading
from steady_ecs_sandbox.engine.bridge.errors import BridgeError
from steady_ecs_sandbox.engine.bridge.pool import Pool
from steady_ecs_sandbox.engine.bridge.servicer import Servicer
from steady_ecs_sandbox.engine.bridge.shapes import Shape
from steady_ecs_sandbox.engine.bridge.values import UNKNOWN, to_terraform
from steady_ecs_sandbox.engine.bridge.wire import decode, encode

pytestmark = pytest.mark.pinned_engine

SERVICE = "aws:ecs/service:Service"
TASK = "aws:ecs/taskDefinition:TaskDefinition"
RULE = "aws:vpc/securityGroupIngressRule:SecurityGroupIngressRule"
SPOT = [{"capacityProvider": "FARGATE_SPOT", "weight": 1}]


def wire(properties):
    return encode(properties, Shape("object"))


class Resource:
    """One resource, driven with the engine's calls."""

    def __init__(self, provider, token, **inputs):
        self.provider, self.urn = provider, f"urn:pulumi:dev::test::{token}::web"
        self.declared = inputs
        self.inputs = self.checked()

    def checked(self, **changes):
        response = self.provider.check(pb.CheckRequest(urn=self.urn, news=wire(self.declared | changes)))
        assert not response.failures
        return decode(response.inputs)

    def create(self, preview=False):
        request = pb.CreateRequest(urn=self.urn, properties=wire(self.inputs), preview=preview)
        response = self.provider.create(request)
        self.id, self.outputs = response.id, decode(response.properties)
        return self

    def refresh(self):
        state = {"properties": wire(self.outputs), "inputs": wire(self.inputs)}
        response = self.provider.read(pb.ReadRequest(urn=self.urn, id=self.id, **state))
        self.inputs, self.outputs = decode(response.inputs), decode(response.properties)

    def diff(self, *ignored, **changes):
        return self.provider.diff(pb.DiffRequest(**self._change(ignored, changes)))

    def update(self, *ignored, **changes):
        response = self.provider.update(pb.UpdateRequest(**self._change(ignored, changes)))
        self.outputs = decode(response.properties)

    def _change(self, ignored, changes):
        sides = {"olds": wire(self.outputs), "news": wire(self.checked(**changes))}
        return {"urn": self.urn, "id": self.id, "ignoreChanges": ignored, **sides}


@pytest.fixture(scope="module")
def pool(sandbox):
    pool = Pool(sandbox.aws_env["AWS_ENDPOINT_URL"])
    yield pool
    pool.close()


@pytest.fixture
def provider(pool, box):
    servicer = Servicer(pool, box.aws_env)
    settings = {"defaultTags": '{"tags": {"team": "a"}}', "ignoreTags": '{"keyPrefixes": ["cost:"]}'}
    servicer.configure(pb.ConfigureRequest(args=wire(settings)))
    yield servicer
    servicer.close()


@pytest.fixture
def service(provider, box):
    box.client("ecs").register_task_definition(
        family="web",
        networkMode="awsvpc",
        requiresCompatibilities=["FARGATE"],
        cpu="256",
        memory="512",
        containerDefinitions=[{"name": "app", "image": "app"}],
    )
    return Resource(
        provider,
        SERVICE,
        name="web",
        cluster="sandbox",
        taskDefinition="web:1",
        desiredCount=0,
        launchType="FARGATE",
        networkConfiguration={"subnets": list(box.subnets[:1])},
        tags={"release": "1"},
    ).create()


def live_tags(box, service):
    found = box.client("ecs").list_tags_for_resource(resourceArn=service.id)["tags"]
    return {tag["key"]: tag["value"] for tag in found}


def tag_from_outside(box, service, key="a:b"):
    box.client("ecs").tag_resource(resourceArn=service.id, tags=[{"key": key, "value": "x"}])
    service.refresh()


def move_to_spot(box):
    box.client("ecs").update_service(
        cluster="sandbox", service="web", capacityProviderStrategy=SPOT, forceNewDeployment=True
    )


class TestIgnoreChanges:
    """Bridge: computeIgnoreChanges in pkg/tfbridge/diff.go, PlanResourceChange in sdk-v2/provider2.go."""

    def test_a_top_level_path_is_neither_shown_nor_sent(self, service, box):
        ignored, stale = ("desiredCount", "taskDefinition"), {"desiredCount": 3, "taskDefinition": "web:9"}
        assert service.diff(*ignored, **stale).diffs == []
        service.update(*ignored, **stale, enableEcsManagedTags=True)
        [live] = box.client("ecs").describe_services(cluster="sandbox", services=["web"])["services"]
        assert (live["enableECSManagedTags"], live["desiredCount"]) == (True, 0)
        assert live["taskDefinition"].endswith("web:1")

    @pytest.mark.parametrize(
        ("key", "ignored", "stays"),
        [
            ("a:b", ['tags["a:b"]', 'tagsAll["a:b"]'], False),
            ("a:b", ["tags.*", "tagsAll.*"], False),
            # Provider: internal/provider/sdkv2/tags_interceptor.go writes the difference in tags_all.
            ("a:b", ["tags.a:b"], False),
            ("a:b", ["tags"], False),
            ("a:b", ["tags.a:b", "tagsAll.a:b"], True),
            ("a.b", ['tags["a.b"]', 'tagsAll["a.b"]'], False),
            ("a.b", ['tags.["a.b"]', 'tagsAll.["a.b"]'], True),
        ],
    )
    def test_a_tag_stays_only_if_both_maps_name_it_in_the_bridges_spelling(
        self, service, box, key, ignored, stays
    ):
        tag_from_outside(box, service, key)
        assert (service.diff(*ignored).diffs == []) == stays
        service.update(*ignored, tags={"release": "2"})
        assert live_tags(box, service) == {"team": "a", "release": "2"} | ({key: "x"} if stays else {})

    def test_with_all_of_tags_all_ignored_no_tag_is_written(self, service, box):
        service.update("tagsAll", tags={"release": "2"})
        assert live_tags(box, service) == {"team": "a", "release": "1"}

    def test_the_providers_plan_check_sees_an_ignored_difference(self, service, box):
        """Provider: capacityProviderStrategyCustomizeDiff in internal/service/ecs/service.go."""
        move_to_spot(box)
        service.refresh()
        ignored = ("capacityProviderStrategies", "launchType")
        with pytest.raises(BridgeError, match="force_new_deployment should be true"):
            service.diff(*ignored)
        assert service.diff(*ignored, capacityProviderStrategies=SPOT).diffs == []
        assert service.diff(*ignored, "forceNewDeployment", forceNewDeployment=True).diffs == []

    def test_an_ignored_difference_replaces_nothing(self, service):
        assert service.diff(launchType="EC2").replaces == ["launchType"]
        assert service.diff("launchType", launchType="EC2").diffs == []
        assert service.diff(launchType=None).diffs == []

    def test_an_update_that_needs_a_replacement_is_refused(self, service):
        """Bridge: Update in pkg/tfbridge/provider.go."""
        with pytest.raises(BridgeError, match="cannot change launchType"):
            service.update(launchType="EC2")

    def test_a_path_reaches_into_blocks_but_not_past_the_end_of_a_list(self):
        shape = catalog.resource(SERVICE).shape

        def state(public, *fields):
            placement = [{"type": "spread", "field": field} for field in fields]
            values = {"networkConfiguration": {"assignPublicIp": public}}
            return to_terraform(shape, values | {"orderedPlacementStrategies": placement}, config=False)

        ignored = [
            "networkConfiguration.assignPublicIp",
            "orderedPlacementStrategies[0].field",
            "orderedPlacementStrategies[1]",
        ]
        planned = ignoring.in_plan(shape, state(True, "a"), state(False, "b", "c"), ignored)
        assert planned == state(True, "a", "c")

    def test_a_framework_resource_understands_the_engines_spelling(self, provider, box):
        """Bridge: pkg/pf/tfbridge/provider_diff.go."""
        ec2 = box.client("ec2")
        group = ec2.create_security_group(GroupName="web", Description="web", VpcId=box.vpc_id)["GroupId"]
        where = {"securityGroupId": group, "ipProtocol": "-1", "cidrIpv4": "10.0.0.0/8"}
        rule = Resource(provider, RULE, **where, tags={"a:b": "1"}).create()
        assert "tagsAll" not in rule.inputs
        assert "tags" in rule.diff(tags={"a:b": "2"}).diffs
        assert rule.diff('tags["a:b"]', tags={"a:b": "2"}).diffs == []


class TestTagsAll:
    """Aws: applyTags in provider/tags.go."""

    @pytest.mark.parametrize(
        ("tags", "expected"),
        [
            (None, {"team": "a"}),
            ({"team": "b", "app": "web", "cost:centre": "1"}, {"team": "b", "app": "web"}),
            ({"app": UNKNOWN}, UNKNOWN),
        ],
    )
    def test_checked_inputs_hold_the_default_tags_and_the_resources_own(self, provider, tags, expected):
        service = Resource(provider, SERVICE, name="web", tags=tags, tagsAll={"given": "is overwritten"})
        assert service.inputs["tagsAll"] == expected

    def test_removing_the_last_default_tag_is_a_change(self, provider, box):
        logs = Resource(provider, "aws:cloudwatch/logGroup:LogGroup", name="logs").create()
        provider.configure(pb.ConfigureRequest(args=wire({})))
        assert logs.diff().diffs == ["tagsAll"]


class TestRefresh:
    """Bridge: extractInputs and matchSetElements in pkg/tfbridge/schema.go."""

    def test_nothing_is_added_to_the_inputs(self, service, box):
        network = {"awsvpcConfiguration": {"subnets": list(box.subnets[:2])}}
        box.client("ecs").update_service(cluster="sandbox", service="web", networkConfiguration=network)
        move_to_spot(box)
        tag_from_outside(box, service)
        assert "a:b" in service.outputs["tags"]
        assert len(service.outputs["networkConfiguration"]["subnets"]) == 2
        assert service.outputs["capacityProviderStrategies"]
        assert service.inputs["tags"] == {"release": "1"}
        assert len(service.inputs["networkConfiguration"]["subnets"]) == 1
        assert "capacityProviderStrategies" not in service.inputs

    def test_items_of_a_set_are_paired_by_content(self):
        def refreshed(old, new):
            key = "capacityProviderStrategies"
            return reading.refreshed(catalog.resource(SERVICE).shape, {key: old}, {key: new})[key]

        a, b = {"capacityProvider": "a", "weight": 1}, {"capacityProvider": "b", "weight": 2}
        assert refreshed([a, b], [b | {"base": 0}, a | {"weight": 5}]) == [a | {"weight": 5}, b]
        assert refreshed([a, b], [b]) == [b]
        assert refreshed([a], [b, a]) == [a]

    def test_a_default_that_has_drifted_is_no_longer_a_default(self):
        shape = catalog.resource("aws:ec2/securityGroup:SecurityGroup").shape
        old = {"name": "a", "description": "b", "__defaults": ["description", "name"]}
        assert reading.refreshed(shape, old, {"name": "a", "description": "c"})["__defaults"] == ["name"]


@pytest.mark.parametrize("preview", [True, False])
def test_the_providers_private_state_holds_no_input(provider, preview):
    containers = json.dumps([{"name": "app", "image": "app", "memory": 128, "command": ["hunter2"]}])
    task = Resource(provider, TASK, family="web", containerDefinitions=containers).create(preview)
    assert [name for name, value in task.outputs.items() if "hunter2" in str(value)] == [
        "containerDefinitions"
    ]
