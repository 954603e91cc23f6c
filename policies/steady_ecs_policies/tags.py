"""What a pattern of image tags can match, as ECR's filters and lifecycle rules write them."""

from __future__ import annotations

import itertools
import re

# A version number or a commit hash, bare or after a usual prefix.
_RELEASE = re.compile(
    r"(?:(?:release|prod|production|main|master|build|sha|git|commit)[-_.]?)?(?:v?\d+(?:[.-]\d+)*|[0-9a-f]{7,})"
)
# cosign and the OCI referrers fallback name a signature, attestation or SBOM after its image's digest.
_ATTACHMENT = re.compile(r"sha(?:256|384|512)[-*].*|.*\.(?:sig|att|sbom)")
# What a '*' is tried as. ECR allows a filter two of them.
_FILLERS = ("", "0", "0000000")


def matches_only_attachments(pattern: str) -> bool:
    """Whether the pattern is for signatures, attestations or SBOMs, which no task can run."""
    return bool(_ATTACHMENT.fullmatch(pattern))


def matches_releases(pattern: str) -> bool:
    """Whether a version number or a commit hash can match the pattern."""
    head, *rest = re.sub(r"\*+", "*", pattern).split("*", 4)
    return not matches_only_attachments(pattern) and any(
        _RELEASE.fullmatch(head + "".join(map("".join, zip(fillers, rest, strict=True))))
        for fillers in itertools.product(_FILLERS, repeat=len(rest))
    )
