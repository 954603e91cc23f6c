"""An ECR repository whose lifecycle rules cannot remove an image that a service needs."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack, cast

import pulumi
import pulumi_aws as aws
from pulumi import Input, Output

from steady_ecs.errors import InputError
from steady_ecs.resources.arguments import StringMap
from steady_ecs.resources.base.checker import Checker, passed_through
from steady_ecs.resources.base.children import component_options
from steady_ecs.resources.base.mocks import MOCK_REGISTRY, MOCK_REPOSITORIES, or_stand_in, output_or_stand_in
from steady_ecs.resources.repository.retention import policy_text
from steady_ecs.text import shown

_TYPE = "steady-ecs:index:Repository"
_NAME = re.compile(r"(?=.{2,256}$)[a-z0-9]+(?:(?:[./]|__?|-+)[a-z0-9]+)*")
_OWN_ARGUMENTS = {
    "name": "use the argument repository_name instead.",
    "tags": "use the argument tags instead.",
    "force_delete": "use the argument delete_images_on_destroy instead.",
}


class RetentionRule(TypedDict, total=False):
    """Which images (by default all of them), and one of `keep_newest` and `keep_days`. The rest expire."""

    tag_pattern: Input[str]
    """Images with a tag like this, where `*` stands for any text."""
    untagged: Input[bool]
    """True selects the images that have no tag."""
    keep_newest: Input[int]
    keep_days: Input[int]
    """Counted from the push."""


class RepositoryArgs(TypedDict, total=False):
    repository_name: Input[str]
    """Default: the resource's name with Pulumi's random suffix."""
    retention: Input[Sequence[Input[RetentionRule]]]
    """What to expire; the first rule that selects an image decides. Default: nothing."""
    lifecycle_rules: Input[Sequence[Input[Mapping[str, Any]]]]
    """More rules, in ECR's own JSON form. They follow those of `retention`."""
    delete_images_on_destroy: bool
    """Default: `destroy` leaves the repository and its images in ECR."""
    import_existing: bool
    """Take over the repository called `repository_name` instead of creating it."""
    tags: StringMap
    repository_args: Mapping[str, Any] | aws.ecr.RepositoryArgs
    """Other arguments of `aws.ecr.Repository`. They override the defaults."""


class Repository(pulumi.ComponentResource):
    """Immutable tags, scan on push, and a lifecycle policy that starts with the shield rule."""

    repository: aws.ecr.Repository
    lifecycle_policy: aws.ecr.LifecyclePolicy
    url: Output[str]
    name: Output[str]
    arn: Output[str]

    def __init__(
        self,
        resource_name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **arguments: Unpack[RepositoryArgs],
    ) -> None:
        checker = Checker("Repository", resource_name)
        args = checker.arguments(RepositoryArgs, arguments)
        name, deletes_images = args.get("repository_name"), args.get("delete_images_on_destroy", False)
        with checker.reporting():
            _check_name(resource_name, name, args.get("import_existing", False))
            given = cast("Mapping[str, Any]", args.get("repository_args", {}))
            others = passed_through(given, aws.ecr.RepositoryArgs, _OWN_ARGUMENTS, "repository_args")
        # `retention` is read unchecked, because checking drops a None, and a rule without a selection expires all
        # images.
        policy = checker.when_known(policy_text, arguments.get("retention"), args.get("lifecycle_rules"))
        super().__init__(_TYPE, resource_name, None, component_options(_TYPE, resource_name, opts))

        defaults: dict[str, Any] = {
            "image_tag_mutability": "IMMUTABLE",
            "image_scanning_configuration": {"scan_on_push": True},
        }
        self.repository = aws.ecr.Repository(
            resource_name,
            name=name,
            tags=args.get("tags"),
            force_delete=deletes_images or None,
            **defaults | others,
            opts=pulumi.ResourceOptions(
                parent=self,
                # ECR refuses to delete a repository that has images, which would stop `destroy` halfway.
                retain_on_delete=not deletes_images,
                # A replacement that keeps the name must fail because the name is taken, not delete the images first.
                delete_before_replace=False,
                import_=str(name) if args.get("import_existing") else None,
            ),
        )
        self.lifecycle_policy = aws.ecr.LifecyclePolicy(
            resource_name,
            repository=self.repository.name,
            policy=policy,
            region=others.get("region"),
            # A repository has one policy: deleting the old one last would delete the new one.
            opts=pulumi.ResourceOptions(parent=self, delete_before_replace=True, protect=False),
        )
        mock_url = Output.concat(MOCK_REGISTRY, "/", name or resource_name)
        self.url = or_stand_in(self.repository.repository_url, mock_url)
        self.name = output_or_stand_in(self.repository.name, str, name or resource_name)
        self.arn = output_or_stand_in(self.repository.arn, "{}/{}".format, MOCK_REPOSITORIES, self.name)
        self.register_outputs({"url": self.url, "name": self.name, "arn": self.arn})


def _check_name(resource_name: str, name: object, import_existing: bool) -> None:
    if import_existing and not isinstance(name, str):
        raise InputError("needs repository_name, as a plain string.", path="import_existing")
    start = f"{resource_name}-0" if name is None else name
    if isinstance(start, str) and not _NAME.fullmatch(start):
        raise InputError(
            f"{shown(resource_name if name is None else name)} cannot name an ECR repository. Give 2 to 256 "
            "lower-case letters and digits, with '.', '_', '-' or '/' between them.",
            path="repository_name",
        )
