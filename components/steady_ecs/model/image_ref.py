"""Image references, read as Docker reads them."""

from __future__ import annotations

import functools
import re

from steady_ecs.errors import InputError
from steady_ecs.frozen import frozen
from steady_ecs.text import HIDDEN, shown

DOCKER_HUB = "docker.io"
MAX_REFERENCE_LENGTH = 1024

_DOCKER_HUB_HOSTS = frozenset({DOCKER_HUB, "index.docker.io", "registry-1.docker.io"})
_PUBLIC_ECR_HOSTS = frozenset({"public.ecr.aws", "ecr-public.aws.com"})
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}")
_IMAGE_ID = re.compile(r"[0-9a-f]{64}")
_TAG = r"\w[\w.-]{0,127}"
_REFERENCE = re.compile(
    rf"(?P<name>[^@]+?)(?::(?P<tag>{_TAG}))?(?:@(?P<digest>{_DIGEST.pattern}))?", re.ASCII
)
_LABEL = r"[A-Za-z0-9]+(?:-+[A-Za-z0-9]+)*"
_REGISTRY = re.compile(rf"(?:{_LABEL}(?:\.{_LABEL})*|\[[0-9A-Fa-f:]+\])(?::[0-9]+)?")
_REPOSITORY = re.compile(r"[a-z0-9]+(?:(?:[._/]|__|-+)[a-z0-9]+)*")
_ECR_HOST = re.compile(r"(\d{12})\.dkr[.-]ecr(?:-fips)?\.([a-z0-9][a-z0-9-]*)\.(.+?)(?::443)?")
_PARTITION_OF_DOMAIN = {
    "amazonaws.com": "aws",
    "on.aws": "aws",
    "amazonaws.com.cn": "aws-cn",
    "on.amazonwebservices.com.cn": "aws-cn",
    "amazonaws.eu": "aws-eusc",
    "c2s.ic.gov": "aws-iso",
    "sc2s.sgov.gov": "aws-iso-b",
    "cloud.adc-e.uk": "aws-iso-e",
    "csp.hci.ic.gov": "aws-iso-f",
}
_AFTER_AT = "After '@' comes 'sha256:' and 64 lower-case hexadecimal digits."
_FORM = "Write [registry/]repository[:tag][@sha256:digest], such as 'nginx:1.27' or 'ghcr.io/acme/app:v1'."


@frozen
class EcrRepository:
    account: str
    region: str
    partition: str
    name: str

    @property
    def arn(self) -> str:
        return f"arn:{self.partition}:ecr:{self.region}:{self.account}:repository/{self.name}"


@frozen
class Reference:
    name: str
    """As it was written, without tag or digest."""
    registry: str
    repository: str
    tag: str | None = None
    digest: str | None = None

    def __str__(self) -> str:
        return self.name + (f":{self.tag}" if self.tag else "") + (f"@{self.digest}" if self.digest else "")

    @property
    def ecr(self) -> EcrRepository | None:
        """The private ECR repository, if that is where the image is."""
        host = _ECR_HOST.fullmatch(self.registry.lower())
        if not host or host[3] not in _PARTITION_OF_DOMAIN:
            return None
        account, region, domain = host.groups()
        partition = "aws-us-gov" if region.startswith("us-gov-") else _PARTITION_OF_DOMAIN[domain]
        return EcrRepository(account, region, partition, self.repository)

    @property
    def tagged(self) -> str | None:
        """`name:tag`, with Docker's default tag if nothing was given. None for a digest alone."""
        if self.digest and not self.tag:
            return None
        return f"{self.name}:{self.tag or 'latest'}"

    @property
    def version(self) -> str:
        """What a registry is asked for: the digest, or else the tag."""
        return self.digest or self.tag or "latest"

    @property
    def location(self) -> EcrRepository | tuple[str, str]:
        """A key that is equal for all spellings of one repository."""
        if ecr := self.ecr:
            return ecr
        host = canonical_host(self.registry)
        if host in _PUBLIC_ECR_HOSTS:
            host = "public.ecr.aws"
        return host, self.repository

    def same_repository(self, other: Reference) -> bool:
        return self.location == other.location

    def pinned(self, digest: str, *, keep_tag: bool = False) -> str:
        name = self.tagged if keep_tag and self.tagged else self.name
        return f"{name}@{digest}"


def canonical_host(registry: str) -> str:
    host = registry.lower().removesuffix(":443")
    return DOCKER_HUB if host in _DOCKER_HUB_HOSTS else host


def is_digest(text: object) -> bool:
    return isinstance(text, str) and _DIGEST.fullmatch(text) is not None


def is_tag(text: str) -> bool:
    return re.fullmatch(_TAG, text, re.ASCII) is not None


def parse_reference(text: object, *, path: str = "") -> Reference:
    if not isinstance(text, str):
        raise InputError(f"an image reference must be a string, not {shown(text)}. {_FORM}", path=path)
    if after := _after_login(text):
        raise InputError(
            f"{shown(HIDDEN + after)} is not an image reference. If it starts with a login, give that as "
            f"registry_login or repository_credentials instead. {_AFTER_AT}",
            path=path,
        )
    if len(text) > MAX_REFERENCE_LENGTH:
        raise InputError(
            f"{shown(text)} has {len(text)} characters; an image reference may have {MAX_REFERENCE_LENGTH}.",
            path=path,
        )
    reference = _parse(text)
    if reference is None:
        raise InputError(f"{shown(text)} is not an image reference. {_fix(text)}", path=path)
    return reference


def _after_login(text: str) -> str | None:
    """The text from the '@' on, if what comes before may be 'user:password' or a token."""
    before, at, after = text.rpartition("@")
    if re.match(r"sha\d+:[^/]*$", after, re.IGNORECASE):
        before, at, after = before.rpartition("@")
    return at + after if at and (":" in before or "/" in after) else None


@functools.lru_cache(maxsize=4096)
def _parse(text: str) -> Reference | None:
    parts = _REFERENCE.fullmatch(text)
    if parts is None or _IMAGE_ID.fullmatch(text):
        return None
    first, slash, rest = parts["name"].partition("/")
    # The first part is a registry only if it could not be the start of a repository on Docker Hub.
    has_registry = slash and (first == "localhost" or "." in first or ":" in first or first != first.lower())
    registry, repository = (first, rest) if has_registry else (DOCKER_HUB, parts["name"])
    if registry in (DOCKER_HUB, "index.docker.io"):
        registry = DOCKER_HUB
        repository = repository if "/" in repository else f"library/{repository}"
    if not (_REGISTRY.fullmatch(registry) and _REPOSITORY.fullmatch(repository)) or len(repository) > 255:
        return None
    return Reference(parts["name"], registry, repository, parts["tag"], parts["digest"])


def _fix(text: str) -> str:
    name, at, digest = text.partition("@")
    _, colon, tag = name.rpartition("/")[2].partition(":")
    repository = name.removesuffix(colon + tag)
    if "$" in text or "{{" in text:
        return "It holds a variable that was never filled in."
    if any(character.isspace() for character in text):
        return "Remove the white space."
    if "://" in text:
        return f"Leave out {shown(text.partition('://')[0] + '://')}."
    if text.startswith("arn:"):
        return "Give the repository's URL, not its ARN."
    if at and not is_digest(digest):
        return _AFTER_AT
    if colon and not is_tag(tag):
        return "A tag is 1 to 128 letters, digits, '_', '.' or '-', and starts with neither '.' nor '-'."
    if repository != repository.lower() and _parse(repository.lower()):
        return f"Repository names are lower case: {shown(repository.lower() + colon + tag + at + digest)}."
    if len(repository) > 255:
        return "A repository name may have 255 characters."
    return _FORM
