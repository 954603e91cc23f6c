"""How a new revision replaces the old one."""

from __future__ import annotations

from typing import Any

from pulumi import Input, Output

from steady_ecs.errors import InputError
from steady_ecs.resources.arguments import ServiceArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.rules import refuse, within
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.iam import grants
from steady_ecs.resources.iam.service_role import ServiceRole, role_others

_CONTROLLERS = ("code_deploy", "external")
_SIDE_BY_SIDE = ("blue_green", "canary", "linear")
_BAKE_MINUTES = 5
_MOST_MINUTES = 1440
# The least percentage, the default percentage and the default minutes of a step.
_STEPS = {"canary": (0.1, 5, 10), "linear": (3, 10, 6)}


class Strategy:
    role: ServiceRole | None = None

    def __init__(self, checker: Checker, args: ServiceArgs) -> None:
        self._args = given = args.get("strategy", {})
        self.type = given.get("type", "rolling")
        self.shifts_traffic = self.type in _SIDE_BY_SIDE
        self.has_controller = self.type in _CONTROLLERS
        self.fields: dict[str, Any] = {}
        """Arguments of `aws.ecs.Service`."""
        self._role_others = role_others(given, "strategy") if "role_args" in given else {}
        if "strategy" not in args:
            return
        self._check(args)
        if self.has_controller:
            self.fields["deployment_controller"] = {"type": self.type.upper()}
            return
        self.fields["deployment_configuration"] = self._configuration(checker)
        if alarms := given.get("alarms"):
            self.fields["alarms"] = {"alarm_names": alarms, "enable": True, "rollback": True}

    def role_arn(self, scope: Scope, groups: list[Input[str]], rules: list[Input[str]]) -> Input[str]:
        if "role" in self._args:
            return self._args["role"]
        statements = Output.all(groups, rules).apply(lambda known: grants.shift_traffic(*known))
        trust = grants.trust("ecs.amazonaws.com")
        self.role = ServiceRole(scope, ["traffic"], trust, statements, self._role_others, serves_rollout=True)
        return self.role.arn

    def _check(self, args: ServiceArgs) -> None:
        given = self._args
        if self.has_controller:
            others = sorted(given.keys() - {"type"})
            refuse(given, others, "is the controller's to decide.", "strategy")
            refuse(args, ["service_connect", "before_rollout"], "needs ECS to run the deployments.")
        if self.type not in _STEPS:
            refuse(
                given, ["step_percent", "step_minutes"], "only applies to 'canary' and 'linear'.", "strategy"
            )
        elif not (args.get("routes") or args.keys() & {"load_balancer", "service_connect"}):
            raise InputError(
                f"{self.type!r} has no traffic to move. Add routes, a load_balancer or service_connect.",
                path="strategy.type",
            )
        if "role" in given:
            refuse(given, ["role_args"], "a given role is never modified.", "strategy")

    def _configuration(self, checker: Checker) -> dict[str, Any]:
        given = self._args

        def minutes(value: Input[int], key: str) -> Input[str]:
            return checker.when_known(str, within(checker, value, 0, _MOST_MINUTES, f"strategy.{key}"))

        bake = _BAKE_MINUTES if self.shifts_traffic or given.get("alarms") else 0
        configuration: dict[str, Any] = {
            "strategy": self.type.upper(),
            "bake_time_in_minutes": minutes(given.get("bake_minutes", bake), "bake_minutes"),
            "lifecycle_hooks": given.get("lifecycle_hooks"),
        }
        if self.type in _STEPS:
            least, percent, wait = _STEPS[self.type]
            step = "canary" if self.type == "canary" else "step"
            configuration[f"{self.type}_configuration"] = {
                f"{step}_percent": within(
                    checker, given.get("step_percent", percent), least, 100, "strategy.step_percent"
                ),
                f"{step}_bake_time_in_minutes": minutes(given.get("step_minutes", wait), "step_minutes"),
            }
        return configuration
