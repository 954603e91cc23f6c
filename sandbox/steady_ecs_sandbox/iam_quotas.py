"""IAM's limits on the size and number of a role's policies, which moto does not enforce."""

from __future__ import annotations

from typing import TYPE_CHECKING

from steady_ecs_sandbox import moto_backends
from steady_ecs_sandbox.calls import Call
from steady_ecs_sandbox.protocol import AwsError

if TYPE_CHECKING:
    from steady_ecs_sandbox.world import Region

_MANAGED_POLICY, _INLINE_POLICIES, _POLICIES_PER_ROLE = 6144, 10240, 10


def check(region: Region, call: Call) -> None:
    params, roles = call.params, moto_backends.backend("iam", region.account, "aws").roles.values()
    role = next((one for one in roles if one.name == params.get("RoleName")), None)
    size = _size(params.get("PolicyDocument", ""))
    if call.operation in ("CreatePolicy", "CreatePolicyVersion") and size > _MANAGED_POLICY:
        raise _exceeded(f"Cannot exceed quota for PolicySize: {_MANAGED_POLICY}")
    if role and call.operation == "PutRolePolicy":
        others = (text for name, text in role.policies.items() if name != params["PolicyName"])
        if size + sum(map(_size, others)) > _INLINE_POLICIES:
            raise _exceeded(f"Maximum policy size of {_INLINE_POLICIES} bytes exceeded for role {role.name}")
    is_attaching = role and call.operation == "AttachRolePolicy"
    if role and is_attaching and len({*role.managed_policies, params["PolicyArn"]}) > _POLICIES_PER_ROLE:
        raise _exceeded(f"Cannot exceed quota for PoliciesPerRole: {_POLICIES_PER_ROLE}")


def _size(document: str) -> int:
    """White space does not count."""
    return len("".join(document.split()))


def _exceeded(message: str) -> AwsError:
    return AwsError("LimitExceeded", message, 409)
