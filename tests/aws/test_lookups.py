"""One eventually consistent answer of "missing" is no verdict."""

import pytest

from steady_ecs.aws import lookups
from steady_ecs.aws.session import Aws
from steady_ecs.errors import AccessDeniedError

ACCOUNT = "123456789012"
SECRET = f"arn:aws:secretsmanager:us-east-1:{ACCOUNT}:secret:token"


@pytest.fixture
def aws(box):
    return Aws(box.session()._session, clock=box.clock)


def test_a_new_parameter_is_found_once_it_is_listed(box, aws):
    box.faults.parameter_lag(10)
    box.client("ssm").put_parameter(Name="/web/token", Value="x", Type="SecureString")
    assert not lookups.secret_exists(aws, "/web/token", ACCOUNT, deadline=0)
    assert lookups.secret_exists(aws, "/web/token", ACCOUNT)


def test_a_role_a_secret_and_a_log_group_are_found_on_a_later_look(box, aws):
    box.client("iam").create_role(RoleName="web", AssumeRolePolicyDocument="{}")
    secret = box.client("secretsmanager").create_secret(Name="token", SecretString="x")["ARN"]
    box.faults.fail("GetRole", "NoSuchEntity", times=2, status=404)
    box.faults.fail("DescribeSecret", "ResourceNotFoundException", times=2)
    box.faults.after("DescribeLogGroups", lambda: box.client("logs").create_log_group(logGroupName="/web"))
    assert lookups.role(aws, "web")["RoleName"] == "web"
    assert lookups.secret_exists(aws, f"{secret}:key::", ACCOUNT)
    assert lookups.log_group_exists(aws, "/web", None)


def test_look_ups_that_share_a_deadline_wait_once_for_what_is_missing(box, aws):
    deadline = lookups.deadline_for_new(aws)
    assert lookups.role(aws, "web", deadline=deadline) is None
    assert not lookups.secret_exists(aws, SECRET, ACCOUNT, deadline=deadline)
    assert not lookups.secret_exists(aws, "/web/token", ACCOUNT, deadline=deadline)
    assert not lookups.log_group_exists(aws, "/web", None, deadline=deadline)
    assert deadline <= box.clock.monotonic() <= deadline + 2


def test_a_bare_word_is_never_shown_because_it_may_be_the_secret_itself(box, aws):
    box.faults.deny("DescribeParameters")
    with pytest.raises(AccessDeniedError) as raised:
        lookups.secret_exists(aws, "hunter2", ACCOUNT)
    assert "hunter2" not in str(raised.value)
