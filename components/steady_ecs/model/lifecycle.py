"""What an ECR lifecycle policy does to images, and the rule that shields kept images from it.

The first rule whose tag selection matches an image decides its fate: no later rule can touch it, even
when that first rule never fires.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from datetime import datetime, timedelta
from typing import Any

from steady_ecs.errors import InputError
from steady_ecs.frozen import frozen
from steady_ecs.model.keep_tags import PREFIX
from steady_ecs.model.lifecycle_policy import (
    COUNT,
    MAX_POLICY_LENGTH,
    MAX_RULES,
    PolicyLike,
    Rule,
    parse_policy,
)

# A count that is meant never to be reached. ECR documents no upper bound; AWS's own examples use this one.
SHIELD_COUNT = 9999


@frozen
class StoredImage:
    digest: str
    tags: tuple[str, ...]
    pushed_at: datetime
    pulled_at: datetime | None = None
    archived_at: datetime | None = None
    """None while the image is in standard storage."""
    children: frozenset[str] = frozenset()
    """The manifests that an index lists, where they are known."""
    is_index: bool = False


def evaluate(policy: PolicyLike, images: Iterable[StoredImage], now: datetime) -> dict[str, Rule]:
    """The digests that ECR would expire or archive now, each with the rule that does it."""
    newest_first = sorted(images, key=lambda image: image.pushed_at)[::-1]
    decided: set[str] = set()
    doomed: dict[str, Rule] = {}
    for rule in parse_policy(policy).rules:
        archived = rule.storage_class == "archive"
        selected = [i for i in newest_first if bool(i.archived_at) == archived and rule.selects(i.tags)]
        doomed |= {image.digest: rule for image in _due(rule, selected, now) if image.digest not in decided}
        decided.update(image.digest for image in selected)
    needed = {child for image in newest_first if image.digest not in doomed for child in image.children}
    return {digest: rule for digest, rule in doomed.items() if digest not in needed}


def threat(policy: PolicyLike, tags: Collection[str]) -> Rule | None:
    """The rule that can ever expire or archive an image for as long as it has exactly these tags."""
    deciding = next((rule for rule in _standard_rules(policy) if rule.selects(tags)), None)
    return deciding if deciding and _can_fire(deciding) else None


def threat_to_kept(policy: PolicyLike, keep_tag: str, other_tags: Collection[str]) -> Rule | None:
    """Like `threat`, but counting only on the keep-tag to stay: the others may move to a newer image."""
    for rule in _standard_rules(policy):
        if _can_fire(rule) and rule.selects([keep_tag, *other_tags]):
            return rule
        if rule.selects([keep_tag]):
            break
    return None


def can_remove_images(policy: PolicyLike) -> bool:
    return any(map(_can_fire, _standard_rules(policy)))


def is_shielded(policy: PolicyLike) -> bool:
    """Whether an image with a keep-tag is safe, whatever other tags it has or gets.

    That holds with the shield in front, and also where no rule can expire a tagged image.
    """
    for rule in _standard_rules(policy):
        if rule.tag_status == "untagged":
            continue
        if _can_fire(rule):
            return False
        # Only a final '*' makes a pattern that matches the bare prefix match every keep-tag too.
        if rule.selects([PREFIX]) and all(pattern.endswith("*") for pattern in rule.patterns):
            return True
    return True


def shield_rule() -> dict[str, Any]:
    return {
        "rulePriority": 1,
        "description": "steady-ecs: keep the images that services run or may roll back to",
        "selection": {
            "tagStatus": "tagged",
            "tagPrefixList": [PREFIX],
            "countType": COUNT,
            "countNumber": SHIELD_COUNT,
        },
        "action": {"type": "expire"},
    }


def with_shield(policy: PolicyLike = None) -> str:
    """The text of `policy` with the shield as rule 1, and its own rules after it in their order."""
    parsed = parse_policy(policy)
    own = [rule for rule in parsed.rules if not _selects_keep_tags(rule) or _can_fire(rule)]
    if clash := next(filter(_selects_keep_tags, own), None):
        raise InputError(
            f"{clash} removes images that services still need. Delete it, and release keep-tags with "
            "`steady-ecs prune`.",
            path="lifecycle policy",
        )
    rules = [shield_rule(), *(_renumbered(rule, priority) for priority, rule in enumerate(own, start=2))]
    text = json.dumps({**parsed.source, "rules": rules}, separators=(",", ":"))
    if len(rules) > MAX_RULES or len(text) > MAX_POLICY_LENGTH:
        raise InputError(
            f"with the shield it has {len(rules)} rules and {len(text)} characters; ECR allows {MAX_RULES} "
            f"and {MAX_POLICY_LENGTH}. Remove a rule.",
            path="lifecycle policy",
        )
    return text


def _renumbered(rule: Rule, priority: int) -> dict[str, Any]:
    selection = {**rule.source["selection"], "countNumber": rule.count}
    return {**rule.source, "rulePriority": priority, "selection": selection}


def _selects_keep_tags(rule: Rule) -> bool:
    return rule.storage_class == "standard" and rule.prefixes == (PREFIX,)


def _standard_rules(policy: PolicyLike) -> list[Rule]:
    return [rule for rule in parse_policy(policy).rules if rule.storage_class == "standard"]


def _can_fire(rule: Rule) -> bool:
    return rule.count < SHIELD_COUNT


def _due(rule: Rule, newest_first: Sequence[StoredImage], now: datetime) -> Sequence[StoredImage]:
    if rule.count_type == COUNT:
        return newest_first[rule.count :]
    return [image for image in newest_first if (now - _since(rule, image)) / timedelta(days=1) > rule.count]


def _since(rule: Rule, image: StoredImage) -> datetime:
    moments = {"sinceImagePulled": image.pulled_at, "sinceImageTransitioned": image.archived_at}
    return moments.get(rule.count_type) or image.pushed_at
