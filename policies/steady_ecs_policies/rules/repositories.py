"""Rules on ECR repositories."""

from __future__ import annotations

import itertools
from typing import Any

from steady_ecs.text import shown
from steady_ecs_policies.model import LifecyclePolicy, RegistryScanning, Repository
from steady_ecs_policies.rule import Finding, Undecided, Verdicts, rule
from steady_ecs_policies.stack import Stack
from steady_ecs_policies.tags import matches_releases
from steady_ecs_policies.values import UNKNOWN, matches

_FILTERS = "imageTagMutabilityExclusionFilters"
_IMMUTABLE = 'Set `repository_args={"image_tag_mutability": "IMMUTABLE"}`'


def _make_immutable(props: Any, repository: Repository) -> None:
    filters = props.get(_FILTERS)
    kept = []
    if repository.mutability == "IMMUTABLE_WITH_EXCLUSION":
        harmless = (each is UNKNOWN or not matches_releases(each) for each in repository.exclusions)
        kept = list(itertools.compress(filters, harmless))
    props["imageTagMutability"] = "IMMUTABLE_WITH_EXCLUSION" if kept else "IMMUTABLE"
    if filters is not None:
        props[_FILTERS] = kept or None


@rule(
    "ecr-immutable-tags",
    "A repository lets no release tag move.",
    Repository,
    mandatory=True,
    remediate=_make_immutable,
    controls=("ECR.2",),
    steps="Set `imageTagMutability` to IMMUTABLE, as a `steady_ecs.Repository` does. IMMUTABLE_WITH_EXCLUSION "
    "for names such as 'latest' passes this rule too, but not Security Hub's control.",
)
def immutable_tags(repository: Repository, _: Stack) -> Verdicts:
    consequence = "so a push can change what a release, or a rollback to it, runs"
    patterns = [each for each in repository.exclusions if each is not UNKNOWN]
    partly_unknown = UNKNOWN in repository.exclusions
    if repository.mutability is UNKNOWN:
        yield Undecided("the tag mutability")
    elif repository.mutability == "IMMUTABLE_WITH_EXCLUSION":
        for pattern in filter(matches_releases, patterns):
            fix = "Narrow the filter to names such as 'latest' or 'dev-*'."
            if repository.made_by:
                fix = (
                    f"{_IMMUTABLE} with no filters, or narrow this one to names such as 'latest' or 'dev-*'."
                )
            yield Finding(
                f"lets tags that match {shown(pattern)} move, version numbers or commit hashes among them, "
                f"{consequence}. {fix}"
            )
        if partly_unknown:
            yield Undecided("the exclusion filters")
    elif repository.mutability == "MUTABLE_WITH_EXCLUSION":
        if any(set(pattern) == {"*"} for pattern in patterns):
            return
        if partly_unknown:
            yield Undecided("the exclusion filters")
        else:
            fix = "Set `imageTagMutability` to IMMUTABLE_WITH_EXCLUSION, with filters for the few tags that must move."
            if repository.made_by:
                fix = f"{_IMMUTABLE} with no filters, or IMMUTABLE_WITH_EXCLUSION for the few that must move."
            yield Finding(f"lets every tag outside its filters move, {consequence}. {fix}")
    elif repository.mutability != "IMMUTABLE":
        fix = _IMMUTABLE if repository.made_by else "Set `imageTagMutability` to IMMUTABLE"
        yield Finding(f"lets every tag move, {consequence}. {fix}.")


@rule(
    "ecr-scan-on-push",
    "Images are scanned when pushed.",
    Repository,
    also_reads=(RegistryScanning,),
    controls=("ECR.1",),
    steps="Set `scanOnPush` in `imageScanningConfiguration`, as a `steady_ecs.Repository` does, or cover the "
    "repository in the registry's scanning configuration.",
)
def scan_on_push(repository: Repository, stack: Stack) -> Verdicts:
    name = repository.key
    if repository.scan_on_push is not False or not stack.complete:
        return
    for pattern in (each for scanning in stack.all(RegistryScanning) for each in scanning.patterns):
        # A registry's filter without a '*' matches any name that contains it.
        if pattern is UNKNOWN or name is UNKNOWN or matches(pattern, name) or pattern in name:
            return
    fix = "`scanOnPush` in `imageScanningConfiguration`"
    if repository.made_by:
        fix = '`repository_args={"image_scanning_configuration": {"scan_on_push": True}}`'
    yield Finding(
        f"does not scan images, so known vulnerabilities ship unseen. Set {fix}, or cover it in the registry's "
        "scanning configuration."
    )


@rule(
    "ecr-lifecycle-configured",
    "A repository has a lifecycle policy.",
    Repository,
    also_reads=(LifecyclePolicy,),
    controls=("ECR.3",),
    steps="Add a lifecycle policy that spares running images, as a `steady_ecs.Repository` does.",
)
def lifecycle_configured(repository: Repository, stack: Stack) -> Verdicts:
    if stack.complete and not repository.lifecycle and not stack.lifecycle_policies(repository):
        yield Finding(
            "has no lifecycle policy, so old images and their cost pile up. Add one that spares running "
            "images, as `steady_ecs.Repository` does."
        )


@rule(
    "ecr-customer-key",
    "A repository is encrypted with a customer managed key.",
    Repository,
    controls=("ECR.5",),
    steps="Give the repository's encryption configuration the type KMS and your own `kmsKey`. In a "
    "`steady_ecs.Repository` it goes in `repository_args`. That replaces an existing repository.",
)
def customer_key(repository: Repository, _: Stack) -> Verdicts:
    if repository.customer_key is False:
        fix = "Give a `kmsKey` in its encryption configuration"
        if repository.made_by:
            fix = (
                'Set `repository_args={"encryption_configurations": [{"encryption_type": "KMS", '
                '"kms_key": "<your key\'s ARN>"}]}`'
            )
        yield Finding(
            f"is encrypted with a key that AWS manages, so you cannot control or revoke its use. {fix}; that "
            "replaces an existing repository."
        )
