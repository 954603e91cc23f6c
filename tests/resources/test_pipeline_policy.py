import json

import pulumi
import pytest

from steady_ecs import PipelineRole, Service
from steady_ecs.errors import InputError
from steady_ecs.model.identity import Arn
from steady_ecs.resources.pipeline_role.github_trust import check_subjects, trust_policy
from steady_ecs.resources.pipeline_role.policy import Target, policy_for
from tests.support.iam import allows
from tests.support.mocks import HERE, WithArns, run_mocked

REGISTRY = "123456789012.dkr.ecr.us-east-1.amazonaws.com"
REPOSITORY = "arn:aws:ecr:us-east-1:123456789012:repository/"
SECRET = "arn:aws:secretsmanager:us-east-1:123456789012:secret:"
PROVIDER = "arn:aws:iam::123456789012:oidc-provider/token.actions.githubusercontent.com"


def target(name, **facts):
    service = Arn.parse(f"arn:aws:ecs:us-east-1:123456789012:service/production-cluster/{name}")
    usual = {
        "roles": [f"{name}-task-1234567", f"{name}-execution-1234567"],
        "images": [f"{REGISTRY}/{name}:v1", f"{REGISTRY}/sidecar:v1", "nginx:1"],
        "log_groups": [(f"/ecs/{name}", None)],
    }
    return Target(service, "production-cluster", name, **usual | facts)


def test_two_services_with_long_names_and_many_secrets_fit_one_policy():
    secrets = [f"{SECRET}secret-{number}-AbCdEf" for number in range(60)]
    policy = policy_for([target(letter * 40, secrets=secrets) for letter in "ab"])
    assert len("".join(policy.split())) <= 6144
    assert all(allows([policy], "secretsmanager:DescribeSecret", secret) for secret in secrets)
    assert not allows([policy], "secretsmanager:GetSecretValue", secrets[0])


def test_a_few_secrets_are_named_one_by_one():
    policy = policy_for([target("web", secrets=[f"{SECRET}ours"])])
    assert allows([policy], "secretsmanager:DescribeSecret", f"{SECRET}ours-AbCdEf")
    assert not allows([policy], "secretsmanager:DescribeSecret", f"{SECRET}theirs-AbCdEf")


def test_a_policy_that_iam_would_refuse_is_refused_first():
    with pytest.raises(InputError, match="IAM allows 6144"):
        policy_for([target(letter * 250) for letter in "ab"])


def test_pushing_is_allowed_only_where_it_was_asked_for():
    assert not allows([policy_for([target("web")])], "ecr:UploadLayerPart", f"{REPOSITORY}web")
    policy = policy_for([target("web", pushed=[f"{REGISTRY}/web:v1"])])
    assert allows([policy], "ecr:UploadLayerPart", f"{REPOSITORY}web")
    assert not allows([policy], "ecr:UploadLayerPart", f"{REPOSITORY}sidecar")
    assert not allows([policy], "ecr:BatchDeleteImage", f"{REPOSITORY}web")


@pytest.mark.parametrize(
    "subject",
    [
        "*",
        "",
        "acme/web",
        "repo:acme/web",
        "repo:acme/web:*",
        "repo:acme/*:ref:refs/heads/main",
        "repo:acme/web*:environment:production",
        "repo:acm?/web:environment:production",
        "repo:acme/web:pull_request",
        "repo:acme/web:ref:refs/pull/1/merge",
        "repo:acme/web:ref:*",
        "repo:acme/web:ref:refs/heads/*",
        "repo:acme/web:ref:refs/tags/?*",
        "repo:acme/web:environment:*",
        "repo:acme/web:environment:${stage}",
        "repo:acme/web:environment:production\n",
        "repository_owner:acme",
    ],
)
def test_a_wide_or_malformed_subject_is_refused(subject):
    with pytest.raises(InputError, match=r"github_subjects\[0\]"):
        check_subjects([subject])


def test_the_trust_policy_binds_audience_and_subjects():
    subjects = ["repo:acme/web:environment:Production EU", "repo:acme@12/web@34:ref:refs/tags/v*"]
    (statement,) = json.loads(trust_policy(PROVIDER, subjects))["Statement"]
    assert statement["Principal"] == {"Federated": PROVIDER}
    assert statement["Condition"] == {
        "StringEquals": {"token.actions.githubusercontent.com:aud": "sts.amazonaws.com"},
        "StringLike": {"token.actions.githubusercontent.com:sub": subjects},
    }
    with pytest.raises(InputError, match="IAM allows 2048"):
        trust_policy(PROVIDER, subjects * 30)


OTHER = {"cluster": "main", "service_name": "web", "family": "web"}


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"services": [OTHER]}, "either `role`"),
        ({"services": [], "role": "ci"}, "Give 1 to 20"),
        ({"services": ["web"], "role": "ci"}, r"services\[0\]: expected a Service or a dictionary"),
        ({"services": [OTHER | {"family": "*"}], "role": "ci"}, r"services\[0\].family"),
        ({"services": [OTHER | {"roles": ["*"]}], "role": "ci"}, "does not name one thing"),
        ({"services": [OTHER], "role": "ci", "repositories": ["nginx"]}, "private ECR"),
        ({"services": [OTHER], "role": "ci", "role_args": {"name": "x"}}, "role_args: a given role"),
        ({"services": [OTHER], "github_subjects": ["repo:acme/*:*"]}, "other repositories"),
        ({"services": [OTHER], "github_subject": "x"}, "Did you mean 'github_subjects'"),
    ],
)
def test_the_component_refuses_bad_arguments_before_it_registers_anything(arguments, expected):
    with pytest.raises(pulumi.RunError, match=f"PipelineRole 'ci': .*{expected}"):
        PipelineRole("ci", **arguments)


def test_only_the_tags_of_a_first_start_can_be_taken_off_a_revision():
    def untags(family, *keys):
        revision = f"arn:aws:ecs:us-east-1:123456789012:task-definition/{family}:1"
        return allows([policy_for([target("web")])], "ecs:UntagResource", revision, {"aws:TagKeys": keys})

    assert untags("web", "steady-ecs:first-start", "steady-ecs:start-count")
    assert not untags("web", "steady-ecs:note") and not untags("other", "steady-ecs:first-start")


def test_the_longest_names_that_the_first_release_allowed_still_fit_and_only_describing_is_widened():
    names = [letter * 54 for letter in "ab"]
    images = {name: [f"{REGISTRY}/shop/{name}:v1", f"{REGISTRY}/shop/sidecar:v1"] for name in names}
    policy = policy_for([target(name, images=images[name]) for name in names])
    other = "arn:aws:ecs:us-east-1:123456789012:service/production-cluster/other"
    assert allows([policy], "ecs:DescribeServices", other) and not allows(
        [policy], "ecs:DescribeClusters", "*"
    )
    assert allows([policy], "ecs:UpdateService", other.replace("other", names[0]))
    for action in ("ecs:UpdateService", "ecs:StopServiceDeployment", "ecs:TagResource", "ecr:BatchGetImage"):
        assert not allows([policy], action, other)


def test_only_a_member_may_read_the_other_services_and_only_those_of_its_cluster():
    def reads(cluster, **facts):
        here = "arn:aws:ecs:us-east-1:123456789012"
        policy, context = policy_for([target("web", **facts)]), {"ecs:cluster": f"{here}:cluster/{cluster}"}
        return allows([policy], "ecs:DescribeServices", f"{here}:service/{cluster}/other", context)

    assert reads("production-cluster", in_application=True)
    assert not reads("production-cluster") and not reads("another", in_application=True)


def test_a_shell_in_a_task_is_allowed_only_where_it_was_asked_for():
    task = "arn:aws:ecs:us-east-1:123456789012:task/production-cluster/1"
    for action in ("ecs:ExecuteCommand", "ssm:StartSession"):
        assert not allows([policy_for([target("web")])], action, task)
        policy = policy_for([target("web", allows_exec=True)])
        assert allows([policy], action, task)
        assert not allows([policy], action, task.replace("production", "another"))


def test_the_component_sees_a_members_application_and_where_its_router_logs():
    def program():
        output = {"Name": "cloudwatch_logs", "log_group_name": "/routed", "log_stream_prefix": "a"}
        containers = {
            "app": {"image": "nginx:1", "firelens": {"options": output}},
            "router": {"image": "fluent-bit:3", "log_router": {}},
        }
        web = Service("web", cluster="main", subnets=["a"], containers=containers, application="shop")
        other = OTHER | {"cluster": "second", "application": "blog"}
        PipelineRole("ci", services=[web, other], role="ci")

    policy, here = run_mocked(program, WithArns()).inputs("Policy")["ci-1"]["policy"], f"arn:aws:ecs:{HERE}"
    assert allows([policy], "logs:FilterLogEvents", f"arn:aws:logs:{HERE}:log-group:/routed:log-stream:")
    for cluster in ("main", "second"):
        context = {"ecs:cluster": f"{here}:cluster/{cluster}"}
        assert allows([policy], "ecs:DescribeServices", f"{here}:service/{cluster}/unknown", context)


def test_a_role_cannot_retag_the_revisions_of_its_family_that_another_cluster_runs():
    def retags(built_for):
        revision = "arn:aws:ecs:us-east-1:123456789012:task-definition/web:7"
        context = {"aws:TagKeys": ["steady-ecs:sequence"]}
        context |= {"aws:ResourceTag/steady-ecs:built-for": built_for} if built_for else {}
        return allows([policy_for([target("web")])], "ecs:TagResource", revision, context)

    assert retags("production-cluster/web") and retags(None) and not retags("production-cluster-2/web")


def test_a_session_must_name_a_document_and_only_its_owner_resumes_it():
    """The conditions are those of Systems Manager's guide, on session documents and on ending one's own sessions."""
    policy = policy_for([target("web", allows_exec=True)])
    (starting,) = (one for one in json.loads(policy)["Statement"] if "ssm:StartSession" in one["Action"])
    assert starting["Condition"] == {"BoolIfExists": {"ssm:SessionDocumentAccessCheck": "true"}}
    as_caller = policy.replace("${aws:userid}", "AROA1:ci")
    session, owner = (
        "arn:aws:ssm:us-east-1:123456789012:session/ci-1",
        "ssm:resourceTag/aws:ssmmessages:session-id",
    )
    for action in ("ssm:ResumeSession", "ssm:TerminateSession"):
        assert allows([as_caller], action, session, {owner: "AROA1:ci"})
        assert not allows([as_caller], action, session, {owner: "AROA2:admin"})
        assert action not in policy_for([target("web")])


@pytest.mark.parametrize(
    ("length", "has_strategy", "is_allowed"), [(3, True, True), (3, False, False), (54, True, False)]
)
def test_the_usual_strategy_may_be_recorded_where_there_is_one_and_the_policy_has_room(
    length, has_strategy, is_allowed
):
    names = [letter * length for letter in "ab"]
    images = {name: [f"{REGISTRY}/shop/{name}:v1", f"{REGISTRY}/shop/sidecar:v1"] for name in names}
    policy = policy_for([target(name, images=images[name], has_strategy=has_strategy) for name in names])
    assert ("steady-ecs:usual-strategy-1" in policy) == is_allowed


def test_long_names_lose_reconnecting_before_the_policy_is_refused():
    policy = policy_for([target(letter * 52, allows_exec=True) for letter in "ab"])
    assert "ssm:SessionDocumentAccessCheck" in policy and "ssm:ResumeSession" not in policy
