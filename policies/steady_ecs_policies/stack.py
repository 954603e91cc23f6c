"""The resources that the engine has shown so far, and how they refer to each other.

The engine shows each resource before it touches it, and the whole stack only afterwards. Remembering the
former lets a rule about several resources refuse the last of them in time.
"""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, TypeVar

from pulumi_policy import PolicyResource

from steady_ecs.model.image_ref import EcrRepository
from steady_ecs_policies import model
from steady_ecs_policies.readers import Declared, read
from steady_ecs_policies.values import UNKNOWN, Maybe, plain, text

_R = TypeVar("_R", bound=model.Resource)
_LINKS = ("taskDefinition", "resourceId", "repository")


class Stack:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.complete = False
        """No more resources will come, so what is absent now is not in the stack."""
        self._by_urn: dict[str, model.Resource | None] = {}
        self._by_kind: dict[type, list[Any]] = defaultdict(list)
        self._by_key: dict[tuple[type, Maybe[str]], list[Any]] = defaultdict(list)
        self._by_component: dict[tuple[type, str], list[Any]] = defaultdict(list)

    def add(self, declared: Declared) -> model.Resource | None:
        """Records the resource, and returns the one to judge now. For a Rollout, that is its service."""
        if declared.urn not in self._by_urn:
            resource = self._by_urn[declared.urn] = read(declared)
            if resource:
                self._by_kind[type(resource)].append(resource)
                self._by_key[type(resource), resource.key].append(resource)
                if resource.component:
                    self._by_component[type(resource), resource.component].append(resource)
            if isinstance(resource, model.Rollout):
                self._update_service(resource)
        return self._resolve(declared.urn)

    def finish(self, resources: Iterable[PolicyResource]) -> None:
        """Adds the dependencies and outputs, which the engine shows only at the end of the run."""
        if self.complete:
            return
        for declared in resources:
            self.add(declared)  # The engine shows an imported resource only now.
            resource = self._by_urn[declared.urn]
            if resource:
                links = declared.property_dependencies
                resource.sources = frozenset(each.urn for key in _LINKS for each in links.get(key, ()))
            if isinstance(resource, model.Repository):
                outputs = plain(declared.props)
                url = text(outputs.get("repositoryUrl") or outputs.get("repositoryUri"))
                resource.account = UNKNOWN if url is UNKNOWN else url.partition(".")[0]
        self.complete = True

    def all(self, kind: type[_R]) -> list[_R]:
        return self._by_kind[kind]

    def repository(self, wanted: EcrRepository) -> Maybe[model.Repository] | None:
        for repository in self._named(model.Repository, wanted.name):
            if _agree(repository.region, wanted.region) and _agree(repository.account, wanted.account):
                return repository
        return UNKNOWN if self._by_key[model.Repository, UNKNOWN] else None

    def repository_or_assumed(self, wanted: EcrRepository) -> model.Repository | None:
        """The declared repository, or a mutable one: a stack can have a policy for one that it lacks."""
        found = self.repository(wanted)
        if isinstance(found, model.Repository):
            return found
        if any(_agree(each.region, wanted.region) for each in self._named(model.Repository, wanted.name)):
            return None  # The stack's policies are for a repository of the same name in another account.
        return model.Repository(
            key=wanted.name,
            region=wanted.region,
            mutability=UNKNOWN if found is UNKNOWN else "MUTABLE",
            exclusions=(),
            scan_on_push=UNKNOWN,
            customer_key=UNKNOWN,
            lifecycle="",
        )

    def lifecycle_policies(self, repository: model.Repository) -> list[model.LifecyclePolicy]:
        named = self._named(model.LifecyclePolicy, repository.key)
        return [each for each in named if _agree(each.region, repository.region)] + [
            each for each in self._by_key[model.LifecyclePolicy, UNKNOWN] if repository.urn in each.sources
        ]

    def task_definitions(self, service: model.Service | model.TaskSet) -> list[model.TaskDefinition]:
        if service.steady:
            return self._by_component[model.TaskDefinition, service.component]
        if service.family is UNKNOWN:
            sources = (self._by_urn.get(urn) for urn in sorted(service.sources))
            return [each for each in sources if isinstance(each, model.TaskDefinition)]
        named = self._named(model.TaskDefinition, service.family)
        return [each for each in named if _agree(each.region, service.region)]

    def is_deployed(self, definition: model.TaskDefinition) -> bool:
        runners: list[model.Service | model.TaskSet] = [*self.all(model.Service), *self.all(model.TaskSet)]
        return any(definition in self.task_definitions(runner) for runner in runners)

    def scalers(self, service: model.Service) -> list[model.Scaler]:
        candidates = self._named(model.Scaler, service.key) + self._by_key[model.Scaler, UNKNOWN]
        return [scaler for scaler in candidates if self._scales(scaler, service)]

    def has_unmatched_scalers(self) -> bool:
        """Whether preview cannot tell which service some autoscaler is for."""
        services = self.all(model.Service)
        unnamed = self._by_key[model.Scaler, UNKNOWN]
        return any(not any(self._scales(scaler, service) for service in services) for scaler in unnamed)

    def _scales(self, scaler: model.Scaler, service: model.Service) -> bool:
        if scaler.steady and scaler.component == service.component:
            return True
        if scaler.key is UNKNOWN or service.cluster is UNKNOWN:
            if any(self._resolve(urn) is service for urn in scaler.sources):
                return True
            only_one = self.complete and len(self._named(model.Service, scaler.key)) == 1
            return only_one and _agree(scaler.region, service.region)
        return scaler.cluster == service.cluster and _agree(scaler.region, service.region)

    def _resolve(self, urn: str) -> model.Resource | None:
        resource = self._by_urn.get(urn)
        if isinstance(resource, model.Rollout):
            return next(iter(self._by_component[model.Service, resource.component]), None)
        return resource

    def _named(self, kind: type[_R], key: Maybe[str]) -> list[_R]:
        return [] if key is UNKNOWN or not key else self._by_key[kind, key]

    def _update_service(self, rollout: model.Rollout) -> None:
        for service in self._by_component[model.Service, rollout.component]:
            service.placement = rollout.placement or service.placement
            service.count, service.owns_count = rollout.count or 0, rollout.count is not None
            service.keeps_images = rollout.keeps_images


def _agree(first: Maybe[str], second: Maybe[str]) -> bool:
    """Whether two names can be the same, as far as they are known."""
    return first == second or not first or not second or UNKNOWN in (first, second)
