"""Retries, request rates and the meaning of errors, for every call to AWS."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from botocore import exceptions as boto
from botocore.credentials import DeferredRefreshableCredentials

from steady_ecs.aws.ecs import Ecs
from steady_ecs.aws.replies import will_pass
from steady_ecs.aws.session import Aws
from steady_ecs.errors import AccessDeniedError, RemoteError
from tests.support.cli import unmanaged

DEFINITION = {"family": "web", "containerDefinitions": [{"name": "app", "image": "web:v1", "memory": 64}]}


@pytest.fixture
def aws(box):
    return Aws(box.session()._session, clock=box.clock)


def service_of(box, aws, name="web"):
    unmanaged(box, name, app=box.push(f"{name}:v1").reference)
    return Ecs(aws).service("sandbox", name).id


def clusters(aws):
    return aws.call("list clusters", "ecs", "list_clusters")


def test_a_concurrent_registration_is_retried(box, aws):
    box.faults.concurrent_registration(times=3)
    assert Ecs(aws).register(DEFINITION, {}).name == "web:1"


@pytest.mark.parametrize(
    ("service", "operation", "arguments", "code"),
    [
        ("ecs", "list_clusters", {}, "ServerException"),
        ("ecr", "describe_repositories", {}, "TooManyRequestsException"),
        ("iam", "list_roles", {}, "ConcurrentModification"),
        ("elbv2", "describe_target_groups", {}, "PriorRequestNotComplete"),
        ("ssm", "describe_parameters", {}, "TooManyUpdates"),
        ("logs", "describe_log_groups", {}, "OperationAbortedException"),
        (
            "application-autoscaling",
            "describe_scalable_targets",
            {"ServiceNamespace": "ecs"},
            "ConcurrentUpdateException",
        ),
    ],
)
def test_each_services_passing_error_is_retried(box, aws, service, operation, arguments, code):
    fault = box.faults.fail("*", code, times=6, status=400)
    assert aws.call("read", service, operation, **arguments)["ResponseMetadata"]["HTTPStatusCode"] == 200
    assert fault.hits == 6


@pytest.mark.parametrize("code", ["ClientException", "LimitExceededException", "AccessDeniedException"])
def test_a_refusal_is_not_retried(box, aws, code):
    fault = box.faults.fail("ListClusters", code)
    with pytest.raises(RemoteError) as raised:
        clusters(aws)
    assert (fault.hits, raised.value.code, raised.value.transient) == (1, code, False)


@pytest.mark.parametrize("seconds", [0, 20, 300])
def test_retries_end_when_the_callers_time_is_up(box, aws, seconds):
    box.faults.throttle("ListClusters")
    began = box.clock.monotonic()
    with pytest.raises(RemoteError, match="Could not list clusters: ListClusters answered Throttl") as raised:
        clusters(aws.limited(retry_for=seconds).retrying_at_most(600))
    assert raised.value.transient
    assert seconds * 0.6 - 8 <= box.clock.monotonic() - began <= seconds


def test_a_new_role_is_waited_for_but_a_wrong_one_not_for_long(box, aws):
    message = "ECS was unable to assume the role 'web' that was provided for this task."
    made = box.clock.monotonic()

    def is_new():
        return box.clock.monotonic() < made + 90

    box.faults.fail("ListClusters", "ClientException", message=message, when=lambda _: is_new())
    assert clusters(aws)["clusterArns"]
    box.faults.fail("ListClusters", "ClientException", message=message)
    began = box.clock.monotonic()
    with pytest.raises(RemoteError, match="unable to assume"):
        clusters(aws.limited(retry_for=900))
    assert box.clock.monotonic() - began <= 120


def test_a_network_error_passes_but_a_bad_certificate_does_not():
    assert will_pass(boto.ReadTimeoutError(endpoint_url="x"))
    assert will_pass(boto.SSLError(endpoint_url="x", error="UNEXPECTED_EOF_WHILE_READING"))
    assert not will_pass(boto.SSLError(endpoint_url="x", error="[SSL: CERTIFICATE_VERIFY_FAILED]"))


def test_a_retry_repeats_the_idempotency_token(box, aws):
    box.add_hosts(1)
    revision = Ecs(aws).register(DEFINITION, {})
    box.faults.fail("RunTask", times=5)
    Ecs(aws).call("run a task", "run_task", cluster="sandbox", taskDefinition=revision.arn)
    tokens = [call.params["clientToken"] for call in box.calls.of("RunTask")]
    assert tokens == tokens[:1] * 6


def test_before_retry_runs_before_every_further_attempt_and_may_call_aws(box, aws):
    service, ecs = service_of(box, aws), Ecs(aws)
    box.faults.fail("UpdateService", times=2)
    box.faults.throttle("DescribeServices", times=1)
    box.calls.clear()
    ecs.update_service(service, before_retry=lambda: ecs.service("sandbox", "web"), desiredCount=3)
    assert "".join(call.operation[0] for call in box.calls) == "UDDUDU"


@pytest.mark.parametrize(
    "error", [KeyError("x"), boto.ClientError({}, "Other"), RemoteError("x", transient=True)]
)
def test_what_before_retry_raises_calls_the_update_off_and_passes_unchanged(box, aws, error):
    def call_off():
        raise error

    service, fault = service_of(box, aws), box.faults.fail("UpdateService")
    with pytest.raises(type(error)) as raised:
        Ecs(aws).update_service(service, before_retry=call_off, desiredCount=3)
    assert (raised.value, fault.hits) == (error, 1)


def test_threads_that_share_an_aws_are_never_throttled_and_do_not_use_up_each_others_time(box, aws):
    throttling = box.faults.rate_limits()
    box.faults.concurrent_registration(times=30)
    ecs = Ecs(aws.limited(retry_for=240, leave_room=True))
    with ThreadPoolExecutor(10) as pool:
        made = list(pool.map(lambda _: ecs.register(DEFINITION, {}).name, range(40)))
    assert (len(set(made)), throttling.hits) == (40, 0)


def test_limits_share_one_identity_and_clients_are_made_on_first_use(box, aws):
    session, made = box.session()._session, []
    session.register("creating-client-class", lambda event_name, **_: made.append(event_name.split(".")[1]))
    aws = Aws(session, clock=box.clock)
    ecs = Ecs(aws.limited(retry_for=1))
    assert made == []
    assert ecs.aws.account == aws.account
    assert (made, len(box.calls.of("GetCallerIdentity"))) == (["sts"], 1)


@pytest.mark.parametrize(
    ("service", "operation"), [("ecs", "list_clusters"), ("iam", "list_roles"), ("ec2", "describe_vpcs")]
)
def test_an_expired_session_is_a_denial(box, aws, service, operation):
    box.faults.expire_credentials()
    with pytest.raises(AccessDeniedError, match="expired"):
        aws.call("read", service, operation)


def failing_with(error):
    def refresh():
        raise error

    return refresh


def refused_by(operation, code, status):
    reply = {"Error": {"Code": code}, "ResponseMetadata": {"HTTPStatusCode": status}}
    return failing_with(boto.ClientError(reply, operation))


@pytest.mark.parametrize(
    "refresh",
    [
        failing_with(boto.UnauthorizedSSOTokenError()),
        failing_with(boto.SSOTokenLoadError(error_msg="no token")),
        failing_with(
            boto.TokenRetrievalError(provider="sso", error_msg="Token has expired and refresh failed")
        ),
        failing_with(boto.CredentialRetrievalError(provider="custom-process", error_msg="exit 1")),
        failing_with(boto.LoginRefreshRequired()),
        refused_by("AssumeRoleWithWebIdentity", "InvalidIdentityToken", 400),
        refused_by("GetRoleCredentials", "ForbiddenException", 403),
        lambda: {"access_key": "a", "secret_key": "b", "token": "c", "expiry_time": "2001-01-01T00:00:00Z"},
    ],
)
def test_credentials_that_cannot_be_renewed_are_a_denial(box, refresh):
    session = box.session()._session
    session._credentials = DeferredRefreshableCredentials(refresh, "test")
    with pytest.raises(AccessDeniedError, match="Could not list clusters"):
        clusters(Aws(session, clock=box.clock))


def test_service_revisions_are_read_a_service_at_a_time_and_those_of_a_deleted_service_are_left_out(box, aws):
    ecs = Ecs(aws)
    services = [service_of(box, aws, name) for name in ("web", "api", "gone")]
    web, api, gone = (ecs.service_deployments(service)[0]["targetServiceRevisionArn"] for service in services)
    box.client("ecs").delete_service(cluster="sandbox", service="gone", force=True)
    box.settle()
    never = web.replace("/web/", "/never/")
    found = ecs.service_revisions([web, gone, api, web, never, web + "0"])
    assert [revision["serviceRevisionArn"] for revision in found] == [web, api]
    assert ecs.service_revisions([]) == []
