"""Where a component's AWS provider points. Dynamic providers do not inherit that, so it is passed to them."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from functools import cached_property
from typing import Any, TypeVar

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from steady_ecs.aws.connection import connection_text
from steady_ecs.errors import InputError
from steady_ecs.model.identity import Arn
from steady_ecs.pulumi_sdk import is_mocked, resolve, state_of
from steady_ecs.resources.base.mistakes import run_error
from steady_ecs.resources.base.mocks import MOCK_ACCOUNT, MOCK_REGION, or_stand_in
from steady_ecs.resources.base.outputs import applied, detached
from steady_ecs.resources.base.provider_settings import FOLLOWED, connection_of
from steady_ecs.text import shown

T = TypeVar("T")


class Account:
    """The account and region of one AWS provider. Each look-up is made once, however many services use it."""

    def __init__(self, provider: pulumi.ProviderResource | None) -> None:
        self.invoke_options = pulumi.InvokeOutputOptions(provider=provider)
        self.provider = provider
        self._vpcs: dict[str, Output[str]] = {}

    @cached_property
    def region(self) -> Output[str]:
        region = aws.get_region_output(opts=self.invoke_options).region
        if not is_mocked():
            return or_stand_in(region, MOCK_REGION)
        # Where the mocks return no region, use the one that is configured, if any.
        configured = self.provider.region if isinstance(self.provider, aws.Provider) else aws.config.region
        return applied(
            lambda found, given: found or given or MOCK_REGION, or_stand_in(region, ""), configured
        )

    @cached_property
    def _caller(self) -> Output[aws.GetCallerIdentityResult]:
        return aws.get_caller_identity_output(opts=self.invoke_options)

    @cached_property
    def caller_arn(self) -> Output[str | None]:
        return detached(self._caller.arn)

    @cached_property
    def here(self) -> Output[Arn]:
        """The partition, region and account, as an ARN without service or resource."""
        arn = or_stand_in(self._caller.arn, "arn:aws:")
        return applied(_here, arn, self.region, or_stand_in(self._caller.account_id, MOCK_ACCOUNT))

    @cached_property
    def id(self) -> Output[str]:
        return self.here.apply(lambda here: here.account)

    @cached_property
    def connection(self) -> Output[str]:
        return self.connection_in(self.region)

    def connection_in(self, region: Input[str] | None) -> Output[str]:
        """The text that tells a dynamic provider how to call AWS. It is a secret if it holds a credential."""
        return applied(_connection_text, region, self._settings)

    @cached_property
    def default_subnets(self) -> Output[list[str]]:
        filters: list[aws.ec2.GetSubnetsFilterArgsDict] = [{"name": "default-for-az", "values": ["true"]}]
        found = aws.ec2.get_subnets_output(filters=filters, opts=self.invoke_options)
        return or_stand_in(found.ids, ["subnet-mock-a", "subnet-mock-b"]).apply(sorted)

    def vpc_of(self, subnet: str) -> Output[str]:
        if subnet not in self._vpcs:
            self._vpcs[subnet] = self.here.apply(lambda here: self._look_up_vpc(subnet, here))
        return self._vpcs[subnet]

    def _look_up_vpc(self, subnet: str, here: Arn) -> str:
        problem = (
            f"subnets: {shown(subnet)} could not be found in account {here.account} and {here.region}. "
            "Check the id, and that the credentials and region are the right ones."
        )
        return self.look_up(aws.ec2.get_subnet, problem, id=subnet).vpc_id

    def look_up(self, function: Callable[..., T], problem: str, **arguments: str) -> T:
        """Calls a `get_` function of pulumi-aws. If that fails, the program ends with `problem` and AWS's error."""
        try:
            return function(**arguments, opts=pulumi.InvokeOptions(provider=self.provider))
        except Exception as error:  # An invoke raises nothing narrower.
            raise run_error(f"{problem} {error}") from None

    @cached_property
    def _settings(self) -> Output[dict[str, Any]]:
        if self.provider is None:
            return Output.from_input(_stack_settings())
        # `aws.Provider` has no attributes for its nested settings, so they are read from the engine.
        return Output.from_input(_provider_settings(state_of(self.provider)))


def _here(caller_arn: str, region: str, account: str) -> Arn:
    return Arn(caller_arn.split(":")[1], "", region, account, "")


def _stack_settings() -> dict[str, Any]:
    config = pulumi.Config("aws")
    is_secret = pulumi.runtime.is_config_secret
    settings = {
        key: config.get_secret(key) if is_secret(config.full_key(key)) else config.get(key)
        for key in FOLLOWED
    }
    return {key: value for key, value in settings.items() if value is not None}


async def _provider_settings(provider_record: Output[Any]) -> Any:
    # `apply` would not run: a new provider's id is unknown in a preview.
    record = await resolve(provider_record)
    state = record.value["state"] if record.value else {}
    settings = {key: state[key] for key in FOLLOWED if key in state}
    return Output.secret(settings) if settings and record.is_secret else settings


def _connection_text(region: str | None, settings: dict[str, Any]) -> str | Output[str]:
    try:
        connection = connection_of(region, settings)
    except InputError as error:
        raise run_error(str(error)) from None
    text = connection_text(connection)
    return Output.secret(text) if connection.holds_credentials else text


# Keyed by a resource of the run: the Automation API runs many programs in one process.
_accounts: weakref.WeakKeyDictionary[pulumi.Resource, dict[int, Account]] = weakref.WeakKeyDictionary()


def account_of(component: pulumi.ComponentResource) -> Account:
    provider = component.get_provider("aws:ecs/service:Service")
    known = _accounts.setdefault(pulumi.runtime.get_root_resource() or component, {})
    if id(provider) not in known:
        known[id(provider)] = Account(provider)
    return known[id(provider)]
