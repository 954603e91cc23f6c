"""A policy that is too large to be inline twice over, as it is during an edit."""

import json

import pytest

from steady_ecs import Service
from tests.support.mocks import run_mocked
from tests.support.stacks import Stack

BUCKETS = [f"arn:aws:s3:::{'b' * 60}-{number}/*" for number in range(100)]
ONE = [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": BUCKETS}]
MANY = [{"Effect": "Allow", "Action": "s3:GetObject", "Resource": bucket} for bucket in BUCKETS[:60]]
SECRETS = {f"S{number}": f"/{'long' * 50}/{number}" for number in range(22)}


@pytest.mark.parametrize(
    ("arguments", "secrets", "names"),
    [
        ({"task_role_statements": ONE}, {}, BUCKETS),
        ({"task_role_statements": MANY}, {}, BUCKETS[:60]),
        ({"execution_role_statements": ONE}, {}, BUCKETS),
        ({}, SECRETS, SECRETS.values()),
    ],
)
def test_it_becomes_managed_policies_that_say_the_same(arguments, secrets, names):
    containers = {"app": {"image": "nginx:1.27", "secrets": secrets}}
    mocks = run_mocked(lambda: Service("web", cluster="c", subnets=["a"], containers=containers, **arguments))
    managed = "".join(one["policy"] for one in mocks.inputs("Policy").values())
    assert all(managed.count(f'{name}"') == 1 for name in names)
    assert all(len(one["policy"]) < 5120 for one in mocks.inputs("RolePolicy").values())


@pytest.mark.engine
def test_it_can_be_edited(live_box, tmp_path):
    image = live_box.push("job:v1").reference

    def program(buckets):
        return f"""
            import steady_ecs
            steady_ecs.TaskDefinition("job", containers={{"app": {{"image": {image!r}}}}},
                                      task_role_statements={[ONE[0] | {"Resource": buckets}]!r})
        """

    stack, iam = Stack(live_box, tmp_path, program(BUCKETS[:-1])), live_box.client("iam")
    stack.up()
    stack.write(program(BUCKETS[1:]))
    stack.up()
    held = json.dumps(iam.get_account_authorization_details(Filter=["LocalManagedPolicy"]), default=str)
    assert [bucket for bucket in BUCKETS if bucket in held] == BUCKETS[1:]
