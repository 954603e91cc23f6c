"""The one way to ask about an image, whichever registry holds it."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from contextlib import contextmanager, suppress

from steady_ecs.aws.ecr import ANY_PREFIX, Ecr
from steady_ecs.aws.lookups import until_found
from steady_ecs.aws.session import Aws
from steady_ecs.errors import (
    EmptyRepositoryError,
    ImageNotFoundError,
    RemoteError,
    RepositoryNotFoundError,
    SteadyEcsError,
)
from steady_ecs.model.image_ref import Reference
from steady_ecs.model.keep_tags import is_keep_tag
from steady_ecs.model.manifest import ImageFacts, Manifest, digest_of
from steady_ecs.registry.credentials import Login
from steady_ecs.registry.http import Web
from steady_ecs.registry.oci import Registry
from steady_ecs.text import nearest
from steady_ecs.threads import Memo

_IMAGES_TO_SUGGEST_FROM = 3000


class Images:
    """Resolves and inspects images. Safe to share between threads.

    With `cache`, each tag is resolved once and a failure is remembered too, so later pushes are not seen.
    A `login` is ignored for private ECR, which is read with the AWS credentials.
    """

    def __init__(self, aws: Aws, *, cache: bool = False) -> None:
        self._aws = aws
        self._web = Web(aws.clock)
        self._answers = Memo() if cache else None
        self._registries = Memo()
        self._manifests: dict[Hashable, Manifest] = {}
        self._facts: dict[Hashable, ImageFacts] = {}

    def digest(self, reference: Reference, *, login: Login | None = None) -> str:
        """The digest that the reference names now. A digest in the reference is checked to exist."""
        if self._answers is None:
            return self._resolve(reference, login)
        key = (reference.location, reference.version, login)
        return self._answers.get(key, lambda: self._resolve(reference, login))

    def inspect(self, reference: Reference, *, login: Login | None = None) -> ImageFacts:
        """The image's platforms and children. They are remembered by digest, so this does not prove that it exists."""
        digest = reference.digest or self.digest(reference, login=login)
        key = (reference.location, digest)
        if key in self._facts:
            return self._facts[key]
        with self._naming_image_in_errors(reference, login):
            manifest = self._manifests.get(key) or self._manifest(reference, login, digest)
        if manifest is None:
            raise self._not_found(reference, login)
        config = None
        if config_digest := manifest.config_digest:
            try:
                config = self._blob(reference, login, config_digest)
            except SteadyEcsError:
                # Without the platform. It is not cached, so that the next call tries again.
                return manifest.facts()
        return self._facts.setdefault(key, manifest.facts(config))

    def _resolve(self, reference: Reference, login: Login | None) -> str:
        source = self._source(reference, login)
        digest = None
        with self._naming_image_in_errors(reference, login):
            if isinstance(source, Registry):
                digest = source.digest(reference.version)
            elif manifest := self._manifest(reference, login, reference.version):
                digest = manifest.digest
                self._manifests[reference.location, digest] = manifest  # Saves `inspect` a call.
        if digest is None:
            raise self._not_found(reference, login)
        return digest

    def _manifest(self, reference: Reference, login: Login | None, version: str) -> Manifest | None:
        source = self._source(reference, login)
        if isinstance(source, Registry):
            return source.manifest(version)
        no_repository = None
        try:
            if manifest := source.manifest(version):
                return manifest
        except RepositoryNotFoundError as error:
            no_repository = error
        if upstream := _upstream_of(source, exists=no_repository is None):
            return self._await_import(source, reference, version, upstream)
        if no_repository:
            raise no_repository
        return None

    def _await_import(self, cache: Ecr, reference: Reference, version: str, upstream: str) -> Manifest:
        """Asking a pull-through cache for an image makes ECR import it, and create its repository."""

        def look() -> Manifest | None:
            with suppress(RepositoryNotFoundError):
                return cache.manifest(version)
            return None

        if manifest := until_found(self._aws, look):
            return manifest
        raise ImageNotFoundError(
            f"image '{reference}' is not in its pull-through cache, and ECR did not import it from {upstream}. "
            "Check the name and the tag there, and that these credentials are allowed "
            "ecr:BatchImportUpstreamImage and ecr:CreateRepository on the repository."
        )

    def _source(self, reference: Reference, login: Login | None) -> Ecr | Registry:
        if repository := reference.ecr:
            return Ecr(self._aws, repository)
        # A Registry is reused because it holds its bearer token.
        key = (reference.registry, reference.repository, login)
        return self._registries.get(key, lambda: Registry(self._web, reference, login))

    def _blob(self, reference: Reference, login: Login | None, digest: str) -> bytes:
        source = self._source(reference, login)
        if isinstance(source, Registry):
            return source.blob(digest)
        content = self._web.request("GET", source.blob_url(digest)).body
        if digest_of(content, like=digest) != digest:
            raise RemoteError(f"ECR sent content that does not match {digest}.")
        return content

    @contextmanager
    def _naming_image_in_errors(self, reference: Reference, login: Login | None) -> Iterator[None]:
        try:
            yield
        except RepositoryNotFoundError as error:
            source, names = self._source(reference, login), []
            with suppress(SteadyEcsError):
                names = source.neighbours() if isinstance(source, Ecr) else []
            hint = _hint("Nearest repositories", nearest(reference.repository, names))
            raise RepositoryNotFoundError(f"image '{reference}' does not exist: {error}{hint}") from None
        except RemoteError as error:
            message = f"Could not look up image '{reference}'. {error}"
            raise type(error)(message, code=error.code, transient=error.transient) from None

    def _not_found(self, reference: Reference, login: Login | None) -> ImageNotFoundError:
        missing = f"image '{reference}' does not exist"
        source = self._source(reference, login)
        tags: list[str] = []
        with suppress(SteadyEcsError):  # The hint needs a permission that the look-up does not.
            if isinstance(source, Registry):
                tags = [] if reference.digest else source.tags()[::-1]
            elif images := source.images(limit=1 if reference.digest else _IMAGES_TO_SUGGEST_FROM):
                images.sort(key=lambda image: image.pushed_at, reverse=True)
                tags = [tag for image in images for tag in image.tags]
            else:
                return EmptyRepositoryError(f"{missing}: its repository is empty. Push an image first.")
        if reference.digest:
            return ImageNotFoundError(f"{missing}: it was deleted, or never pushed to this repository.")
        tags = [tag for tag in tags if not is_keep_tag(tag)]
        hint = _hint("Nearest tags", nearest(reference.version, tags)) or _hint("Other tags", tags[:5])
        return ImageNotFoundError(f"{missing}. Push it, or correct the name.{hint}")


def _upstream_of(repository: Ecr, *, exists: bool) -> str | None:
    """The registry that this repository caches, as far as can be told."""
    try:
        rule = repository.cache_rule()
    except RemoteError as error:
        if error.transient:
            raise
        return None  # A role that uses no cache needs no such permission, and not every region has caches.
    # A rule for every name also covers the repositories that users make and push to.
    if rule is None or (exists and rule["ecrRepositoryPrefix"] == ANY_PREFIX):
        return None
    return str(rule["upstreamRegistryUrl"])


def _hint(label: str, names: list[str]) -> str:
    return f" {label}: {', '.join(map(repr, names))}." if names else ""
