"""Where a component's AWS provider points. Dynamic providers do not inherit that, so it is passed to them."""

from __future__ import annotations

import json
import weakref
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from steady_ecs.aws.connection import AssumedRole, Connection, connection_text
from steady_ecs.model.identity import Arn
from steady_ecs.text import harmless, shown

# The provider's names for the endpoints of the services that we call, and boto3's.
_SERVICES = {
    "appautoscaling": "application-autoscaling",
    "applicationautoscaling": "application-autoscaling",
    "cloudwatchlog": "logs",
    "cloudwatchlogs": "logs",
    "elasticloadbalancingv2": "elbv2",
    **{name: name for name in ("ecr", "ecs", "elbv2", "iam", "logs", "secretsmanager", "ssm", "sts")},
}


class Account:
    """Look-ups are made once for each provider, however many services use it."""

    def __init__(self, provider: pulumi.ProviderResource | None) -> None:
        self.invoke_options = pulumi.InvokeOutputOptions(provider=provider)
        self.provider = provider
        self._vpcs: dict[str, Output[str]] = {}

    @cached_property
    def region(self) -> Output[str]:
        return aws.get_region_output(opts=self.invoke_options).region

    @cached_property
    def here(self) -> Output[Arn]:
        """The partition, region and account, as an ARN without service or resource."""
        caller = aws.get_caller_identity_output(opts=self.invoke_options)
        return Output.all(caller.arn, self.region, caller.account_id).apply(
            lambda known: Arn(known[0].split(":")[1], "", known[1], known[2], "")
        )

    @cached_property
    def id(self) -> Output[str]:
        return self.here.apply(lambda here: here.account)

    @cached_property
    def connection(self) -> Output[str]:
        return self.connection_in(self.region)

    def connection_in(self, region: Input[str] | None) -> Output[str]:
        settings = [self._setting(key) for key in ("profile", "assumeRoles", "endpoints")]
        return Output.all(region, *settings).apply(lambda known: connection_text(_connection(*known)))

    @cached_property
    def default_subnets(self) -> Output[list[str]]:
        filters: list[aws.ec2.GetSubnetsFilterArgsDict] = [{"name": "default-for-az", "values": ["true"]}]
        return aws.ec2.get_subnets_output(filters=filters, opts=self.invoke_options).ids.apply(sorted)

    def vpc_of(self, subnet: str) -> Output[str]:
        if subnet not in self._vpcs:
            self._vpcs[subnet] = self.here.apply(lambda here: self._look_up_vpc(subnet, here))
        return self._vpcs[subnet]

    def _look_up_vpc(self, subnet: str, here: Arn) -> str:
        try:
            return aws.ec2.get_subnet(id=subnet, opts=pulumi.InvokeOptions(provider=self.provider)).vpc_id
        except Exception as error:  # An invoke raises nothing narrower.
            raise pulumi.RunError(
                harmless(
                    f"subnets: {shown(subnet)} could not be found in account {here.account} and {here.region}. "
                    f"Check the id, and that the credentials and region are the right ones. {error}"
                )
            ) from None

    def _setting(self, key: str) -> Input[str] | None:
        if self.provider is not None:
            return Output.from_input(_setting_of(self._provider_record, key))
        config = pulumi.Config("aws")
        is_secret = pulumi.runtime.config.is_config_secret(config.full_key(key))
        return config.get_secret(key) if is_secret else config.get(key)

    @cached_property
    def _provider_record(self) -> Output[Any]:
        """The SDK gives a provider no attribute for its nested settings, so the engine is asked."""
        assert self.provider is not None
        return pulumi.runtime.invoke_output("pulumi:pulumi:getResource", {"urn": self.provider.urn.future()})


async def _setting_of(provider_record: Output[Any], key: str) -> Any:
    # `apply` would not run: a new provider's id is unknown in a preview.
    record = await provider_record.future(with_unknowns=True)
    value = record["state"].get(key) if record else None
    return Output.secret(value) if value and await provider_record.is_secret() else value


# Keyed by a resource of the run: the Automation API runs many programs in one process.
_accounts: weakref.WeakKeyDictionary[pulumi.Resource, dict[int, Account]] = weakref.WeakKeyDictionary()


def account_of(component: pulumi.ComponentResource) -> Account:
    provider = component.get_provider("aws:ecs/service:Service")
    known = _accounts.setdefault(pulumi.runtime.get_root_resource() or component, {})
    if id(provider) not in known:
        known[id(provider)] = Account(provider)
    return known[id(provider)]


def _connection(region: str | None, profile: str | None, roles: Any, endpoints: Any) -> Connection:
    assumed = tuple(
        AssumedRole(role["rolearn"], role.get("sessionname"), role.get("externalid"))
        for role in _records(roles)
        if role.get("rolearn")
    )
    urls = {
        _SERVICES[name]: url
        for record in _records(endpoints)
        for name, url in record.items()
        if name in _SERVICES
    }
    return Connection(region, profile or None, assumed, tuple(sorted(urls.items())))


def _records(setting: Any) -> list[dict[str, Any]]:
    """A provider's nested settings are JSON text, with keys in whichever case they were given."""
    parsed = json.loads(setting) if setting and isinstance(setting, str) else setting or []
    records = [parsed] if isinstance(parsed, Mapping) else parsed
    return [
        {key.replace("_", "").lower(): value for key, value in record.items() if value} for record in records
    ]
