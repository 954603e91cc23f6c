"""Lets the code go back to a listener rule or security group rule that a failed update has replaced.

Pulumi deletes a replaced rule only at the end of an update that succeeds, and never uses it again. So when the edit is
reverted, it creates a second copy of the old rule, which AWS refuses. This resource comes just before the rule, and
makes room for that copy.

It touches only a rule that it has seen an edit leave behind, and never one that Pulumi still counts on.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steady_ecs.aws.rules import ListenerRule, SecurityGroupRule
from steady_ecs.providers import run
from steady_ecs.providers.host import Provider, only

_MOST_REMEMBERED = 20


class RuleGuardProvider(Provider):
    """Its output `earlier` has the ids of the rules that were in use before each edit, the latest last.

    `occupant` is the id of a rule that already had the wanted place, and may be somebody else's.
    """

    state_id = "rule-guard"
    tracked = ("rule",)

    def apply(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        if not olds:
            return only(news, *self.tracked)
        aws, wanted = run.context_of(news, writing=True).aws, _rule(news["rule"])
        earlier = list(olds.get("earlier", []))
        in_use, occupant = _rule(olds["rule"]).find(aws), wanted.find(aws)
        if in_use in (None, olds.get("occupant")):  # The last edit's rule was never created.
            in_use = earlier.pop() if earlier else None
        if occupant == in_use:
            occupant = None
        elif in_use:
            if occupant and occupant in earlier:
                wanted.make_room(aws, occupant)
                earlier.remove(occupant)
            earlier.append(in_use)
        return only(news, *self.tracked) | {"earlier": earlier[-_MOST_REMEMBERED:], "occupant": occupant}


def _rule(fields: Mapping[str, Any]) -> ListenerRule | SecurityGroupRule:
    return ListenerRule(**fields) if "listener" in fields else SecurityGroupRule(**fields)
