"""Which Terraform type stands behind a Pulumi token."""

from dataclasses import dataclass
from functools import cache

from steady_ecs_sandbox.engine import toolchain
from steady_ecs_sandbox.engine.bridge import schemas, sdk
from steady_ecs_sandbox.engine.bridge.errors import BridgeError
from steady_ecs_sandbox.engine.bridge.shapes import Shape, join

# Types whose Terraform name does not follow from the token.
_IRREGULAR = {
    "alb/loadbalancer": "alb",
    "lb/loadbalancer": "lb",
    "codedeploy/application": "codedeploy_app",
    "rds/instance": "db_instance",
    "s3/bucketobjectv2": "s3_object",
    "s3/bucketreplicationconfig": "s3_bucket_replication_configuration",
    "sqs/redrivepolicy": "sqs_queue_redrive_policy",
    "sqs/redriveallowpolicy": "sqs_queue_redrive_allow_policy",
    "autoscaling/tag": "autoscaling_group_tag",
}
_UNPREFIXED_MODULES = ("index", "ec2")

# Properties that pulumi-aws renames.
_RENAMES = {
    "aws_cloudwatch_metric_alarm": {"alarm_name": "name"},
    "aws_cloudwatch_log_subscription_filter": {"log_group_name": "log_group"},
    "aws_sns_topic_subscription": {"topic_arn": "topic"},
}


@dataclass(frozen=True)
class Type:
    name: str
    """Terraform's name."""
    shape: Shape

    @property
    def uses_plugin_sdk(self) -> bool:
        """Whether it is built on Terraform's older library, which gives every type an optional `id`."""
        return "id" in self.shape.fields and self.shape.fields["id"].optional


@cache
def resource(token: str) -> Type:
    return _find("resource", token, sdk.split_token(token)[1])


@cache
def data_source(token: str) -> Type:
    return _find("data", token, sdk.split_token(token)[1].removeprefix("get"))


@cache
def provider() -> Shape:
    return join(schemas.load("provider", "aws"), sdk.properties("pulumi:providers:aws"))


def _find(group: str, token: str, noun: str) -> Type:
    module = sdk.split_token(token)[0]
    guesses = [_IRREGULAR.get(f"{module}/{noun.lower()}", module + noun)]
    if module in _UNPREFIXED_MODULES:
        guesses.append(noun)
    if module == "s3":  # Older names of the same types, such as BucketV2.
        guesses.append(module + noun.removesuffix("V2"))
    for guess in guesses:
        if name := _names(group).get(sdk.squash(f"aws{guess}")):
            return Type(name, join(schemas.load(group, name), sdk.properties(token), _RENAMES.get(name)))
    raise BridgeError(
        f"The sandbox cannot map {token} to a type of terraform-provider-aws. "
        f"To use the official plugin instead, set {toolchain.ENGINE_VARIABLE}=own."
    )


@cache
def _names(group: str) -> dict[str, str]:
    return {sdk.squash(name): name for name in schemas.type_names(group)}
