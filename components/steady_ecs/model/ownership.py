"""Who owns each field of a container, and the merge that gives each owner its way."""

from __future__ import annotations

import copy
import json
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any, Literal

from steady_ecs.errors import RefusedError
from steady_ecs.frozen import frozen
from steady_ecs.model.names import (
    IMAGE_VARIABLE,
    LABEL_PREFIX,
    OWNERSHIP_LABEL,
    SECRET_FIELDS_LABEL,
    SECRET_VARIABLES_LABEL,
    TEMPLATE_SUFFIX,
)
from steady_ecs.model.records import read_record
from steady_ecs.model.renames import followed
from steady_ecs.model.revision import (
    Container,
    Definition,
    Revision,
    containers_of,
    image_if_valid,
    image_of,
    labels_of,
    mark_placeholder,
    set_image,
    set_variables,
    tag_of,
    variables_of,
)
from steady_ecs.model.secret_fields import FieldPath, values_at

ImageMode = Literal["follow", "locked", "pipeline", "floating"]
PipelineField = Literal["command", "entry_point", "secrets", "docker_labels"]

FORMAT_VERSION = 2
"""A record is written as version 1 unless it declares a release's migration, which an older command would skip."""
_API_FIELD = {"command": "command", "entry_point": "entryPoint", "secrets": "secrets"}


@frozen
class Ownership:
    """One container's record, stored as JSON in a label of the template."""

    image: ImageMode = "follow"
    env: tuple[str, ...] = ()
    """Names and globs of the variables that the pipeline owns."""
    fields: tuple[PipelineField, ...] = ()
    start: str | None = None
    """A pipeline container's declared reference, as it was written."""
    hidden: tuple[str, ...] = ()
    """The variables whose values are Pulumi secrets."""
    fixed: bool = False
    """The code names the image by its digest."""
    before_rollout: Mapping[str, Any] | None = None
    """On one container: the Service's argument if its `when` is "release", or else only {"when": "update"}."""
    no_keep_tags: bool = False
    """The Service has `keep_images=False`, which the command follows too."""
    hidden_fields: tuple[FieldPath, ...] = ()
    """Where else the container holds a Pulumi secret."""
    hidden_words: tuple[int, ...] = ()
    """The positions of the Pulumi secrets in the command of `before_rollout`."""

    @property
    def involves_pipeline(self) -> bool:
        return self.image == "pipeline" or bool(self.env or self.fields)

    def pipeline_owns_variable(self, name: str) -> bool:
        return name != IMAGE_VARIABLE and any(fnmatchcase(name, pattern) for pattern in self.env)

    def to_label(self) -> str:
        version = FORMAT_VERSION if (self.before_rollout or {}).get("when") == "release" else 1
        record = {"version": version, **{key: value for key, value in vars(self).items() if value}}
        return json.dumps(record, sort_keys=True, separators=(",", ":"))


def ownership_of(template: Revision) -> dict[str, Ownership]:
    return {name: _read(container, template) for name, container in template.containers.items()}


def pipeline_containers(owners: Mapping[str, Ownership]) -> list[str]:
    return [name for name, owner in owners.items() if owner.image == "pipeline"]


def _read(container: Container, template: Revision) -> Ownership:
    where = f"The ownership record of container {container['name']!r} in {template.name}"
    try:
        record = read_record(labels_of(container)[OWNERSHIP_LABEL], FORMAT_VERSION, f"{where} was written")
        lists = {key: tuple(record.get(key, ())) for key in ("env", "fields", "hidden", "hidden_words")}
        return Ownership(
            image=record["image"],
            start=record.get("start"),
            fixed=bool(record.get("fixed")),
            no_keep_tags=bool(record.get("no_keep_tags")),
            before_rollout=record.get("before_rollout"),
            hidden_fields=tuple(map(tuple, record.get("hidden_fields", ()))),
            **lists,
        )
    except (AttributeError, KeyError, TypeError, ValueError):
        raise RefusedError(f"{where} cannot be read. Only Pulumi may register that family.") from None


def merge(template: Revision, released: Mapping[str, Container]) -> Definition:
    """The template, with what the pipeline owns taken from the containers that it has released, under any name."""
    definition, released = template.copy(), followed(template.containers, released)
    definition["family"] = template.family.removesuffix(TEMPLATE_SUFFIX)
    owners = ownership_of(template)
    for name, container in containers_of(definition).items():
        owner = owners[name]
        container["dockerLabels"].pop(OWNERSHIP_LABEL)
        if owner.hidden:
            container["dockerLabels"][SECRET_VARIABLES_LABEL] = json.dumps(owner.hidden)
        if owner.hidden_fields:
            container["dockerLabels"][SECRET_FIELDS_LABEL] = json.dumps(owner.hidden_fields)
        if name in released:
            take_pipeline_fields(container, released[name], owner)
        elif owner.start:
            # The template holds a digest for every image that could be found.
            exists = image_of(container).digest is not None
            set_image(container, owner.start)
            if not exists:
                mark_placeholder(container)
    return definition


def take_pipeline_fields(container: Container, source: Container, owner: Ownership) -> None:
    """Copy all that the pipeline owns from `source`. What `source` lacks is removed from `container`."""
    ours = {k: v for k, v in variables_of(container).items() if not owner.pipeline_owns_variable(k)}
    theirs = {k: v for k, v in variables_of(source).items() if owner.pipeline_owns_variable(k)}
    set_variables(container, ours | theirs)
    for field in owner.fields:
        if field == "docker_labels":
            ours = {k: v for k, v in labels_of(container).items() if k.startswith(LABEL_PREFIX)}
            theirs = {k: v for k, v in labels_of(source).items() if not k.startswith(LABEL_PREFIX)}
            container["dockerLabels"] = ours | theirs
        elif value := source.get(_API_FIELD[field]):
            container[_API_FIELD[field]] = copy.deepcopy(value)
        else:
            container.pop(_API_FIELD[field], None)
    if owner.image == "pipeline" and image_if_valid(source):
        set_image(container, source["image"], tagged=tag_of(source))
    elif owner.image == "pipeline":
        container["image"] = source["image"]


def secret_values(template: Revision, *revisions: Revision | None) -> frozenset[str]:
    """What must be masked if a task prints it. A revision may still hold an older value than the template."""
    owners, values = ownership_of(template), set()
    for owner in owners.values():
        values |= _migration_secrets(owner)
    for revision in filter(None, (template, *revisions)):
        for name, container in revision.containers.items():
            values |= _container_secrets(container, owners.get(name, Ownership()))
    return frozenset(values - {""})


def _migration_secrets(owner: Ownership) -> set[str]:
    migration = owner.before_rollout or {}
    variables = {migration["environment"][name] for name in migration.get("secret_variables", ())}
    return variables | {migration["command"][index] for index in owner.hidden_words}


def _container_secrets(container: Container, owner: Ownership) -> set[str]:
    """The container's own labels say what was secret when it was registered, and the template says what is now."""
    names = [*owner.hidden, *_listed(container, SECRET_VARIABLES_LABEL)]
    paths = [*owner.hidden_fields, *_listed(container, SECRET_FIELDS_LABEL)]
    variables = {value for name, value in variables_of(container).items() if name in names}
    return variables | values_at(container, paths)


def _listed(container: Container, label: str) -> list[Any]:
    """The items of a label that holds a JSON list. Another tool may have written any text there."""
    try:
        return list(json.loads(labels_of(container).get(label, "[]")))
    except (TypeError, ValueError):
        return []
