"""Users' unit tests: every component under mocks that echo inputs and answer no look-up."""

import json
import socket

import pulumi
import pulumi_aws as aws
import pytest

from steady_ecs import Image, PipelineRole, Repository, Service, TaskDefinition
from tests.support.mocks import EXAMPLES, HERE, REGISTRY, Echo, run_example, run_mocked

DIGEST = "sha256:" + "a" * 64
APP = {"image": f"{REGISTRY}/app:v1", "port": 3000, "secrets": {"KEY": {"secrets_manager": "db", "key": "k"}}}


@pytest.fixture(autouse=True)
def _no_network(monkeypatch):
    attempts = []

    def refuse(_socket, address):
        attempts.append(address)
        raise OSError("a unit test made a network call")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert attempts == []


def containers_of(mocks, name):
    return json.loads(mocks.inputs("TaskDefinition")[name]["containerDefinitions"])


@pytest.mark.parametrize("preview", [False, True])
def test_every_component_runs_and_its_containers_can_be_read(preview):
    seen = {}

    def program():
        web = Service("web", cluster="main", assign_public_ip=True, containers={"app": APP})
        job = TaskDefinition("job", containers={"app": APP})
        Repository("images")
        PipelineRole("ci", services=[web], github_subjects=["repo:acme@1/web@2:environment:production"])
        outputs = (web.template.container_definitions, job.task_definition.container_definitions)
        return pulumi.Output.all(*outputs, Image("base", image="nginx:1").pinned).apply(
            lambda known: seen.update(zip(("web", "job", "base"), known, strict=True))
        )

    mocks = run_mocked(program, preview=preview)
    for name in ("web", "job"):
        (container,) = json.loads(seen[name])
        assert (container["image"], container["portMappings"][0]["containerPort"]) == (APP["image"], 3000)
        assert container["secrets"][0]["valueFrom"].endswith(":secret:db:k::")
    assert seen["base"] == "nginx:1"
    assert preview or "service/main/shop-test-web" in mocks.inputs("Policy")["ci-1"]["policy"]


@pytest.mark.parametrize("example", EXAMPLES)
def test_every_optional_part_runs(example):
    mocks = run_example(example)
    services = [each.name for each in mocks.resources if each.typ == "aws:ecs/service:Service"]
    assert services and all(containers_of(mocks, name) for name in services)


def test_a_repositorys_url_and_a_clusters_arn_may_be_missing():
    def program():
        cluster, repository = aws.ecs.Cluster("main"), Repository("web")
        app = {"image": pulumi.Output.concat(repository.url, ":v1")}
        Service("web", cluster=cluster.arn, subnets=["subnet-a"], containers={"app": app})

    assert containers_of(run_mocked(program), "web")[0]["image"].endswith("/web:v1")


def test_the_arns_that_an_error_alarm_names_may_be_missing():
    def program():
        Service(
            "web",
            cluster="main",
            subnets=["subnet-a", "subnet-b"],
            containers={"app": APP},
            load_balancer={"internal": True},
            strategy={"max_error_percent": 2},
        )

    assert run_mocked(program).inputs("MetricAlarm")["web/default/errors"]["threshold"] == 2


def test_what_the_mocks_and_the_provider_do_say_is_used():
    class Answering(Echo):
        def new_resource(self, args):
            id_, state = super().new_resource(args)
            return id_, state | ({"digest": DIGEST} if args.typ.endswith(":ImageDigest") else {})

        def call(self, args):
            return {"accountId": "210987654321"} if "getCallerIdentity" in args.token else {}

    def program():
        options = pulumi.ResourceOptions(provider=aws.Provider("far", region="eu-west-1"))
        TaskDefinition("job", containers={"app": {"image": "nginx:1"}}, opts=options)

    mocks = run_mocked(program, Answering())
    assert containers_of(mocks, "job")[0]["image"] == f"nginx@{DIGEST}"
    assert "logs:eu-west-1:210987654321:" in mocks.inputs("RolePolicy")["job-execution"]["policy"]


def test_a_service_can_have_a_parent_that_comes_from_a_component_provider():
    def program():
        parent = pulumi.resource.DependencyResource("urn:pulumi:test::shop::acme:index:Shop::shop")
        containers = {"app": {"image": f"{REGISTRY}/app:v1"}}
        options = pulumi.ResourceOptions(parent=parent, protect=False)  # As a component provider passes them.
        Service("web", cluster="main", subnets=["subnet-a"], containers=containers, opts=options)

    assert list(run_mocked(program).inputs("Rollout")) == ["web"]


def test_a_resources_own_tags_are_added_to_the_components():
    balancer = {"internal": True, "load_balancer_args": {"tags": {"tier": "edge"}}}
    containers = {"app": {"image": "nginx:1.27", "port": 80}}
    mocks = run_mocked(
        lambda: Service(
            "web",
            cluster="main",
            subnets=["a", "b"],
            containers=containers,
            load_balancer=balancer,
            tags={"team": "shop"},
        )
    )
    assert mocks.inputs("LoadBalancer")["web"]["tags"] == {"team": "shop", "tier": "edge"}


def test_one_name_for_two_clients_is_refused():
    arguments = {
        "containers": {"app": {"image": "nginx:1.27", "ports": [{"port": 80, "name": "api"}]}},
        "cloud_map": {"namespace_id": "ns-1", "clients": {"shop": "sg-1"}},
        "service_connect": {"namespace": "local", "endpoints": {"api": {}}, "clients": {"shop": "sg-2"}},
    }
    with pytest.raises(pulumi.RunError, match="names two security groups for port 80"):
        run_mocked(lambda: Service("web", cluster="main", subnets=["a"], **arguments))


def test_every_public_output_has_a_stand_in():
    seen = {}

    def program():
        common = {"cluster": "main", "subnets": ["a", "b"], "containers": {"app": APP}}
        nightly = {"n": {"schedule": "rate(1 day)", "command": ["report"]}}
        web = Service("web", **common, load_balancer={"internal": True}, scheduled_tasks=nightly)
        components = {
            "web": web,
            "api": Service("api", **common, routes={"a": {"listener": "arn", "paths": ["/api/*"]}}),
            "job": TaskDefinition("job", containers={"app": APP}),
            "images": Repository("images"),
            "base": Image("base", image="nginx:1"),
            "ci": PipelineRole("ci", services=[web], role="deployer"),
            "role": web.scheduled_tasks["n"].schedule_role,
        }
        outputs = {
            f"{name}.{key}": value
            for name, component in components.items()
            for key, value in vars(component).items()
            if isinstance(value, pulumi.Output) and not key.startswith("_")
        }
        return pulumi.Output.all(**outputs).apply(seen.update)

    run_mocked(program)
    assert [key for key, value in seen.items() if not value or "None" in value] == []
    assert seen["web.arn"] == f"arn:aws:ecs:{HERE}:service/main/shop-test-web"
    assert seen["job.arn"] == f"arn:aws:ecs:{HERE}:task-definition/shop-test-job:1"
    assert seen["images.arn"] == f"arn:aws:ecr:{HERE}:repository/images"
    assert seen["role.arn"] == "arn:aws:iam::123456789012:role/web/n/start"
