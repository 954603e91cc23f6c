"""An image's tag, resolved to a digest."""

from collections.abc import Mapping
from typing import Any, Literal, Required, TypedDict, Unpack

import pulumi
from pulumi import Input, Output

from steady_ecs.model.image_ref import parse_reference
from steady_ecs.resources.arguments import RegistryLoginArgs
from steady_ecs.resources.base.account import account_of
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.children import component_options
from steady_ecs.resources.base.dynamic import ImageDigest
from steady_ecs.resources.base.mocks import MOCK_DIGEST, output_or_stand_in
from steady_ecs.resources.base.outputs import applied

_TYPE = "steady-ecs:index:Image"


class ImageArgs(TypedDict, total=False):
    image: Required[Input[str]]
    image_mode: Literal["follow", "locked"]
    """Resolve the tag on every run ("follow", the default), or only when `image` is edited."""
    pin_with_tag: bool
    """Write `repo:tag@sha256:...`. Default: `repo@sha256:...`."""
    platform: Input[str]
    """Refuse an image that lacks this platform, such as "linux/arm64". Default: any."""
    keep_images: bool
    """Put a keep-tag on the image if it is in ECR, so that lifecycle rules spare it. Default: True."""
    registry_login: RegistryLoginArgs
    """Default: Docker's configuration, or the AWS identity for ECR."""


class Image(pulumi.ComponentResource):
    """A tag resolved to a digest, for use elsewhere: `Service` and `TaskDefinition` resolve their own."""

    pinned: Output[str]
    """The reference with its digest. It is known in preview."""
    digest: Output[str]

    def __init__(
        self,
        resource_name: str,
        *,
        opts: pulumi.ResourceOptions | None = None,
        **arguments: Unpack[ImageArgs],
    ) -> None:
        checker = Checker("Image", resource_name)
        args = checker.arguments(ImageArgs, arguments)
        image = checked_reference(checker, args["image"], "image")
        super().__init__(_TYPE, resource_name, None, component_options(_TYPE, resource_name, opts))
        inputs = {
            **declaration(image, args, container="image"),
            "path": f"{resource_name}: image",
            "keep": args.get("keep_images", True),
            "platform": args.get("platform"),
            # ECR is called in the image's own region, so an image needs none from the provider.
            "connection": account_of(self).connection_in(None),
        }
        resolved = ImageDigest(resource_name, inputs, pulumi.ResourceOptions(parent=self))
        self.digest = output_or_stand_in(resolved.digest, lambda: MOCK_DIGEST)
        self.pinned = applied(_pinned, resolved.reference, resolved.digest, args.get("pin_with_tag", False))
        self.register_outputs({"pinned": self.pinned, "digest": self.digest})


def _pinned(reference: str, digest: str, keep_tag: bool) -> str:
    """Under mocks there is no digest."""
    return parse_reference(reference).pinned(digest, keep_tag=keep_tag) if digest else reference


def checked_reference(checker: Checker, image: Input[str], path: str) -> Input[str]:
    return checker.when_known(lambda known: str(parse_reference(known, path=path)), image)


def declaration(image: Input[str], args: Mapping[str, Any], *, container: str) -> dict[str, Any]:
    login = args.get("registry_login")
    return {
        "container": container,
        "mode": args.get("image_mode", "follow"),
        # The provider may change `reference`, so `declared` keeps what the code says. The program sets `reference`
        # too, because Pulumi keeps an output secret only if the input of the same name is a secret.
        "declared": image,
        "reference": image,
        "logins": Output.secret({container: login}) if login else None,
    }
