"""Sets the target groups that a listener rule forwards to, and leaves their weights to ECS.

ECS changes the weights in each blue/green deployment, so Pulumi must ignore the rule's actions as a whole.
Without this, a service that turns to blue/green would never get its alternate group into the rule.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from steady_ecs.aws import lookups
from steady_ecs.aws.session import Aws
from steady_ecs.errors import RemoteError
from steady_ecs.model.identity import Arn
from steady_ecs.providers import run
from steady_ecs.providers.host import Provider, only


class RuleTargetsProvider(Provider):
    state_id = "rule-targets"
    tracked = ("rule", "target_groups")

    def apply(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        rule, groups = news["rule"], news["target_groups"]
        aws = run.context_of(news, writing=True).aws
        actions = _actions(aws, rule)
        # A rule that has just been replaced has the code's weights, and not those that ECS has set since.
        is_replaced = olds.get("rule", rule) != rule
        filled = [arn for arn in groups if is_replaced and lookups.target_health(aws, arn)]
        edited = [action for action in actions if _retarget(action, groups, filled)]
        if edited:
            _write(aws, rule, actions)
        return only(news, *self.tracked)

    def delete(self, _id: str, _props: dict[str, Any]) -> None:
        """Takes an unused alternate group out of the rule, or AWS would refuse to delete that group next.

        That is needed when the code reverts a failed change to blue/green, because Pulumi sees no change in the rule.
        """
        rule, (first, *_) = _props["rule"], _props["target_groups"]
        arn = Arn.parse(rule)
        area = arn and f"{arn.account}/{arn.region}"
        # With no Service left in the rule's region, the rule is deleted too.
        declared = next(
            (one.declared for one in list(run.services.values()) if one.declared.area == area), None
        )
        if declared is None:
            return
        # The rule may be gone already, or these credentials may not read it. Neither must stop a deletion.
        with suppress(RemoteError):
            aws = run.context_of({"connection": declared.connection}, writing=True).aws
            actions = _actions(aws, rule)
            if lookups.groups_with_traffic(actions) == [first]:
                forward = next(action for action in actions if action["Type"] == "forward")
                forward.pop("ForwardConfig", None)
                forward["TargetGroupArn"] = first
                _write(aws, rule, actions)


def _actions(aws: Aws, rule: str) -> list[dict[str, Any]]:
    reply = aws.call(f"read rule {rule}", "elbv2", "describe_rules", RuleArns=[rule])
    return list(reply["Rules"][0]["Actions"])


def _write(aws: Aws, rule: str, actions: list[dict[str, Any]]) -> None:
    for oidc in filter(None, (action.get("AuthenticateOidcConfig") for action in actions)):
        oidc["UseExistingClientSecret"] = True  # DescribeRules leaves the secret out.
    aws.call(f"change rule {rule}", "elbv2", "modify_rule", RuleArn=rule, Actions=actions)


def _retarget(action: dict[str, Any], groups: list[str], filled: list[str]) -> bool:
    """Edits the action in place, and returns whether it needs to be written. `filled` are known to have targets."""
    if action["Type"] != "forward":
        return False
    weights = {entry["TargetGroupArn"]: entry.get("Weight", 1) for entry in lookups.targets_of([action])}
    serving = max(filled or groups, key=lambda arn: weights.get(arn, 0))
    if weights.keys() == set(groups) and weights[serving]:
        return False
    action.pop("TargetGroupArn", None)
    action.setdefault("ForwardConfig", {})["TargetGroups"] = [
        {"TargetGroupArn": arn, "Weight": 100 if arn == serving else 0} for arn in groups
    ]
    return True
