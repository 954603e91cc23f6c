"""Sets the target groups that a listener rule forwards to, and leaves their weights to ECS.

ECS changes the weights in each blue/green deployment, so Pulumi must ignore the rule's actions as a whole.
Without this, a service that turns to blue/green would never get its alternate group into the rule.
"""

from __future__ import annotations

from typing import Any

from steady_ecs.aws import lookups
from steady_ecs.providers import run
from steady_ecs.providers.host import Provider, only


class RuleTargetsProvider(Provider):
    state_id = "rule-targets"
    tracked = ("rule", "target_groups")

    def apply(self, olds: dict[str, Any], news: dict[str, Any]) -> dict[str, Any]:
        rule, groups = news["rule"], news["target_groups"]
        aws = run.context_of(news, writing=True).aws
        reply = aws.call(f"read rule {rule}", "elbv2", "describe_rules", RuleArns=[rule])
        actions = reply["Rules"][0]["Actions"]
        # A rule that has just been replaced has the code's weights, and not those that ECS has set since.
        is_replaced = olds.get("rule", rule) != rule
        filled = [arn for arn in groups if is_replaced and lookups.target_health(aws, arn)]
        edited = [action for action in actions if _retarget(action, groups, filled)]
        if edited:
            aws.call(f"change rule {rule}", "elbv2", "modify_rule", RuleArn=rule, Actions=actions)
        return only(news, *self.tracked)


def _retarget(action: dict[str, Any], groups: list[str], filled: list[str]) -> bool:
    """Edits the action in place, and returns whether it needs to be written. `filled` are known to have targets."""
    if oidc := action.get("AuthenticateOidcConfig"):
        oidc["UseExistingClientSecret"] = True  # DescribeRules leaves the secret out.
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
