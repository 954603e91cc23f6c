"""Taking over a service that already runs, from outside Pulumi or from elsewhere in the stack."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output, ResourceOptions, ResourceTransformationArgs, ResourceTransformationResult

from steady_ecs.errors import InputError, RefusedError
from steady_ecs.model.hold import check_can_tag
from steady_ecs.model.identity import Arn, short_name
from steady_ecs.model.names import OWNER_TAG, TEMPLATE_TAG
from steady_ecs.resources.arguments import ServiceArgs
from steady_ecs.resources.base.account import Account, account_of
from steady_ecs.resources.base.dynamic import Claim
from steady_ecs.resources.base.mistakes import run_error


def moved_from(old: str | pulumi.Alias) -> ResourceOptions:
    """Options for a `Service` that takes the place of an `aws.ecs.Service` in the same stack.

    `old` is that resource's URN, or an alias of it. The service is protected until this is removed, so a
    mistake in the move cannot replace it.
    """
    return ResourceOptions(transformations=[_MovedFrom(old)])


@dataclass(eq=False)
class _MovedFrom:
    old: str | pulumi.Alias

    def __call__(self, child: ResourceTransformationArgs) -> ResourceTransformationResult | None:
        if not isinstance(child.resource, aws.ecs.Service):
            return None
        options = child.opts.merge(ResourceOptions(aliases=[self.old], protect=True))
        return ResourceTransformationResult(child.props, options)


def is_moved(opts: ResourceOptions | None) -> bool:
    return any(isinstance(one, _MovedFrom) for one in (opts and opts.transformations) or ())


def check_import(args: ServiceArgs) -> None:
    if not args.get("import_existing"):
        return
    cluster, name = args["cluster"], args.get("service_name")
    # An import records the cluster's ARN. A name would differ from that, and replace the service.
    if not (isinstance(cluster, str) and Arn.parse(cluster) and isinstance(name, str)):
        raise InputError(
            "needs service_name and the cluster's ARN, as plain strings. `steady-ecs adopt` prints both.",
            path="import_existing",
        )


def service_options(args: ServiceArgs, own_tags: Mapping[str, Input[str]]) -> ResourceOptions:
    """The options with which the `aws.ecs.Service` imports a running service, if `import_existing` asks for that."""
    if not args.get("import_existing"):
        return ResourceOptions()
    cluster, name = str(args["cluster"]), str(args["service_name"])  # `check_import` has found both plain.
    return ResourceOptions(
        import_=f"{short_name(cluster)}/{name}",
        # A Pulumi CLI from before May 2025 can import the service a second time, and then delete the first copy,
        # which is the same service.
        retain_on_delete=True,
        # An import leaves this unset. Once any ignored field differs, the provider would plan to set its default.
        ignore_changes=["waitForSteadyState"],
        transformations=[partial(_claim_first, cluster, name, own_tags)],
    )


def _claim_first(
    cluster: str, name: str, own_tags: Mapping[str, Input[str]], service: ResourceTransformationArgs
) -> ResourceTransformationResult:
    """Makes the import wait for a Claim, which gives the running service the tags that the program declares."""
    parent = service.opts.parent
    assert isinstance(parent, pulumi.ComponentResource)
    account = account_of(parent)
    inputs = {
        "connection": account.connection,
        "account": account.id,
        "cluster": cluster,
        "service_name": name,
        "template_family": Output.from_input(service.props["tags"])[TEMPLATE_TAG],
        "member_tags": own_tags,
    }
    # Asked before the Claim can run, so that a preview and its update agree, as a saved plan needs.
    is_claimed = _is_claimed(account, cluster, name, own_tags[OWNER_TAG])
    claim = Claim(service.name, inputs, ResourceOptions(parent=parent))
    options = service.opts.merge(ResourceOptions(depends_on=[claim]))
    if not is_claimed:
        # In a preview the Claim has not tagged the service, so the import must ignore all tags. The whole maps
        # come first in the list, because the engine fails on a key of a map that does not exist.
        options.ignore_changes = ["tags", "tagsAll", *(options.ignore_changes or ())]
    return ResourceTransformationResult(service.props, options)


def _is_claimed(account: Account, cluster: str, name: str, owner: Input[str]) -> bool:
    problem = (
        f"import_existing: service {short_name(cluster)}/{name} could not be read. "
        "To create it, leave out import_existing."
    )
    found = account.look_up(aws.ecs.get_service, problem, cluster_arn=cluster, service_name=name)
    try:
        if found.arn:  # A unit test's mocks may leave it out.
            check_can_tag(found.arn, "be imported")
    except RefusedError as error:
        raise run_error(f"import_existing: {error}") from None
    tags = found.tags or {}
    return TEMPLATE_TAG in tags and tags.get(OWNER_TAG, owner) == owner
