"""Reading and checking the text of an ECR lifecycle policy."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import field
from fnmatch import fnmatchcase
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.frozen import frozen
from steady_ecs.text import plural, shown, suggest

MAX_RULES = 50
MAX_POLICY_LENGTH = 30720
_MAX_WILDCARDS = 4
_AGES = {
    "sinceImagePushed": "after the push",
    "sinceImagePulled": "after the last pull",
    "sinceImageTransitioned": "after archiving",
}
COUNT = "imageCountMoreThan"


@frozen
class Rule:
    priority: int
    tag_status: str
    count_type: str
    count: int
    action: str = "expire"
    prefixes: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    storage_class: str = "standard"
    description: str = ""
    source: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)
    """The rule as it was given, with any fields that are unknown here."""

    def selects(self, tags: Collection[str]) -> bool:
        """Every prefix and every pattern must match one of the image's tags."""
        if self.tag_status != "tagged":
            return self.tag_status == "any" or not tags
        return all(any(tag.startswith(prefix) for tag in tags) for prefix in self.prefixes) and all(
            any(_matches(pattern, tag) for tag in tags) for pattern in self.patterns
        )

    def __str__(self) -> str:
        wanted = " and ".join(map(shown, (*(f"{prefix}*" for prefix in self.prefixes), *self.patterns)))
        images = {"any": "any image", "untagged": "untagged images"}.get(
            self.tag_status, f"images tagged {wanted}"
        )
        when = (
            f"beyond the newest {self.count}"
            if self.count_type == COUNT
            else f"{plural(self.count, 'day')} {_AGES[self.count_type]}"
        )
        return f"rule {self.priority} ({'expire' if self.action == 'expire' else 'archive'} {images} {when})"


@frozen
class Policy:
    rules: tuple[Rule, ...] = ()
    """In the order that ECR applies them."""
    source: Mapping[str, Any] = field(default_factory=dict, compare=False, repr=False)


PolicyLike = Policy | str | bytes | Mapping[str, Any] | None


def parse_policy(policy: PolicyLike, *, path: str = "lifecycle policy") -> Policy:
    """`None` stands for a repository that has no policy."""
    if policy is None or isinstance(policy, Policy):
        return policy or Policy()
    document = _load(policy, path) if isinstance(policy, str | bytes) else policy
    rules = document.get("rules") if isinstance(document, Mapping) else None
    if not isinstance(rules, list | tuple):
        raise InputError(f'expected {{"rules": [...]}}, not {shown(document)}.', path=path)
    if len(rules) > MAX_RULES:
        raise InputError(f"there are {len(rules)} rules; ECR allows {MAX_RULES}.", path=path)
    parsed = [parse_rule(rule, path=f"{path}: rules[{index}]") for index, rule in enumerate(rules)]
    priorities = [rule.priority for rule in parsed]
    for priority in priorities:
        if priorities.count(priority) > 1:
            raise InputError(f"two rules have rulePriority {priority}. Give each its own.", path=path)
    return Policy(tuple(sorted(parsed, key=lambda rule: rule.priority)), document)


def parse_rule(rule: object, *, path: str) -> Rule:
    source = _object(rule, path)
    where = f"{path}.selection"
    selection = _object(source.get("selection"), where)
    action = _object(source.get("action"), f"{path}.action")
    status = _choice(selection.get("tagStatus"), ("tagged", "untagged", "any"), f"{where}.tagStatus")
    prefixes = _strings(selection.get("tagPrefixList"), f"{where}.tagPrefixList")
    patterns = _strings(selection.get("tagPatternList"), f"{where}.tagPatternList")
    if status == "tagged" and bool(prefixes) == bool(patterns):
        raise InputError("a 'tagged' rule needs either tagPrefixList or tagPatternList.", path=where)
    if status != "tagged" and (prefixes or patterns):
        raise InputError(f"a list of tags needs tagStatus 'tagged', not {status!r}.", path=where)
    for pattern in patterns:
        check_pattern(pattern, f"{where}.tagPatternList")
    count_type = _choice(selection.get("countType"), (COUNT, *_AGES), f"{where}.countType")
    if count_type != COUNT:
        _choice(selection.get("countUnit"), ("days",), f"{where}.countUnit")
    storage = selection.get("storageClass", "standard")
    return Rule(
        priority=whole_number(source.get("rulePriority"), f"{path}.rulePriority"),
        tag_status=status,
        count_type=count_type,
        count=whole_number(selection.get("countNumber"), f"{where}.countNumber"),
        action=_choice(action.get("type"), ("expire", "transition"), f"{path}.action.type"),
        prefixes=prefixes,
        patterns=patterns,
        storage_class=_choice(storage, ("standard", "archive"), f"{where}.storageClass"),
        description=str(source.get("description") or ""),
        source=source,
    )


def check_pattern(pattern: str, path: str) -> None:
    if pattern.count("*") > _MAX_WILDCARDS:
        raise InputError(f"{shown(pattern)} has too many '*'; ECR allows {_MAX_WILDCARDS}.", path=path)


def whole_number(value: object, path: str) -> int:
    # Pulumi hands every number over as a float.
    if isinstance(value, bool) or not isinstance(value, int | float) or value < 1 or value % 1 != 0:
        raise InputError(f"expected a whole number of at least 1, not {shown(value)}.", path=path)
    return int(value)


def _matches(pattern: str, tag: str) -> bool:
    return fnmatchcase(tag, pattern.replace("[", "[[]").replace("?", "[?]"))


def _load(text: str | bytes, path: str) -> Any:
    # Generous, because indentation and UTF-16 take room that ECR's limit does not count.
    if len(text) > 16 * MAX_POLICY_LENGTH:
        raise InputError(f"the text is too long; ECR allows {MAX_POLICY_LENGTH} characters.", path=path)
    try:
        return json.loads(text.removeprefix("\ufeff") if isinstance(text, str) else text)
    except ValueError as error:
        raise InputError(f"this is not valid JSON: {error}.", path=path) from None
    except RecursionError:
        raise InputError("the JSON is nested too deeply to be a policy.", path=path) from None


def _object(value: object, path: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        problem = "is missing" if value is None else f"must be an object, not {shown(value)}"
        raise InputError(f"this {problem}.", path=path)
    return value


def _choice(value: object, choices: tuple[str, ...], path: str) -> str:
    if not isinstance(value, str) or value not in choices:
        problem = "this is missing" if value is None else f"{shown(value)} is not allowed"
        raise InputError(f"{problem}. {suggest(value if isinstance(value, str) else '', choices)}", path=path)
    return value


def _strings(value: object, path: str) -> tuple[str, ...]:
    if value is None:
        return ()
    if not isinstance(value, list | tuple) or not all(isinstance(item, str) and item for item in value):
        raise InputError(f"expected a list of strings, none of them empty, not {shown(value)}.", path=path)
    return tuple(value)
