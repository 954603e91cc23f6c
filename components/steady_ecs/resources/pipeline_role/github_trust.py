"""Which GitHub Actions jobs may assume a role."""

from __future__ import annotations

import re
from collections.abc import Sequence

from steady_ecs.errors import InputError
from steady_ecs.model.identity import Arn
from steady_ecs.resources.iam.grants import document, size_of
from steady_ecs.text import shown

ISSUER = "token.actions.githubusercontent.com"
_LARGEST_TRUST_POLICY = 2048
_SUBJECT = re.compile(r"repo:(?P<repository>[^:/\s]+/[^:/\s]+):(?P<scope>\S[^\n]*)")
# A wildcard must follow the start of a name.
_NARROW_SCOPE = re.compile(r"(environment:|ref:refs/heads/|ref:refs/tags/)[^*?/].*|job_workflow_ref:[^*?]+")
_FORM = (
    "Write 'PREFIX:environment:production' or 'PREFIX:ref:refs/heads/main'. PREFIX is 'repo:OWNER@ID/NAME@ID', or "
    "'repo:OWNER/NAME' for older repositories: `gh api repos/OWNER/NAME/actions/oidc/customization/sub` shows it "
    "as sub_claim_prefix."
)


def check_subjects(subjects: Sequence[str]) -> list[str]:
    if not subjects:
        raise InputError(f"is empty. {_FORM}", path="github_subjects")
    for index, subject in enumerate(subjects):
        if problem := _problem(subject):
            raise InputError(f"{shown(subject)} {problem}. {_FORM}", path=f"github_subjects[{index}]")
    return list(subjects)


def _problem(subject: str) -> str | None:
    parts = _SUBJECT.fullmatch(subject)
    if "${" in subject or "{{" in subject:
        return "holds a variable that was never filled in"
    if parts is None or subject != subject.strip():
        return "does not name one repository and a part of it"
    if set(parts["repository"]) & set("*?"):
        return "would let other repositories deploy"
    if parts["scope"].startswith(("pull_request", "ref:refs/pull/")):
        return "would let any pull request deploy"
    if not _NARROW_SCOPE.fullmatch(parts["scope"]):
        return "does not narrow the role to named environments, branches or tags"
    return None


def trust_policy(provider: str, subjects: Sequence[str]) -> str:
    """`provider` is the ARN of the account's identity provider for GitHub."""
    arn = Arn.parse(provider)
    if arn is None or not arn.resource.startswith("oidc-provider/"):
        raise InputError(f"{shown(provider)} is not the ARN of an OIDC provider.", path="oidc_provider")
    issuer = arn.resource.removeprefix("oidc-provider/")
    audience = "sts.amazonaws.com.cn" if arn.partition == "aws-cn" else "sts.amazonaws.com"
    statement = {
        "Effect": "Allow",
        "Principal": {"Federated": provider},
        "Action": "sts:AssumeRoleWithWebIdentity",
        "Condition": {
            "StringEquals": {f"{issuer}:aud": audience},
            "StringLike": {f"{issuer}:sub": check_subjects(subjects)},
        },
    }
    text = document([statement])
    if (size := size_of(text)) > _LARGEST_TRUST_POLICY:
        raise InputError(
            f"make a trust policy of {size} characters, and IAM allows {_LARGEST_TRUST_POLICY}. Give fewer.",
            path="github_subjects",
        )
    return text
