"""How a new revision replaces the old one."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pulumi
import pulumi_aws as aws
from pulumi import Input

from steady_ecs.errors import InputError
from steady_ecs.model.strategy import PAUSE_HOOK
from steady_ecs.resources.arguments import ServiceArgs
from steady_ecs.resources.base.checker import Checker
from steady_ecs.resources.base.mocks import or_stand_in
from steady_ecs.resources.base.outputs import applied
from steady_ecs.resources.base.rules import check_at_least, field_of, refuse, within
from steady_ecs.resources.base.scope import Scope
from steady_ecs.resources.iam import grants
from steady_ecs.resources.iam.service_role import ServiceRole, role_others
from steady_ecs.resources.traffic import error_alarms
from steady_ecs.resources.traffic.route import CONTROLLERS, Route
from steady_ecs.text import harmless, shown

_SIDE_BY_SIDE = ("blue_green", "canary", "linear")
_ALARM_ARN = re.compile(r"arn:[\w-]+:cloudwatch:[\w-]*:\d*:alarm:.+")
_BAKE_MINUTES = 5
_MOST_MINUTES = 1440
_MIN_REQUESTS = 10
# A minute's requests are counted when it has ended, and CloudWatch has them a minute or two later.
_MINUTES_TO_NOTICE = 3
_MOST_HOOKS_OF_A_KIND = 10
# The least percentage, the default percentage and the default minutes of a step.
_STEPS = {"canary": (0.1, 5, 10), "linear": (3, 10, 6)}


class Strategy:
    role: ServiceRole | None = None

    def __init__(self, checker: Checker, args: ServiceArgs) -> None:
        self._checker = checker
        self._args = given = args.get("strategy", {})
        self.alarms: dict[str, aws.cloudwatch.MetricAlarm] = {}
        """The alarms that `max_error_percent` makes."""
        self.type = given.get("type", "rolling")
        self.shifts_traffic = self.type in _SIDE_BY_SIDE
        self.has_controller = self.type in CONTROLLERS
        self.fields: dict[str, Any] = {}
        """Arguments of `aws.ecs.Service`."""
        self._role_others = role_others(given, "strategy") if "role_args" in given else {}
        self._given_alarms = [checker.when_known(_checked_alarm, one) for one in given.get("alarms", [])]
        self.pauses: Input[bool] = given.get("pause") or checker.when_known(
            lambda hooks: any(map(_is_pause, hooks)), given.get("lifecycle_hooks", [])
        )
        if "strategy" not in args:
            return
        self._check(args)
        if self.has_controller:
            self.fields["deployment_controller"] = {"type": self.type.upper()}
            return
        self.fields["deployment_configuration"] = self._configuration()
        if given.get("alarms") or "max_error_percent" in given:
            self.fields["alarms"] = _watching(self._given_alarms)
        if "max_error_percent" in given:
            self._percent = checker.when_known(_checked_percent, given["max_error_percent"])
            least = given.get("min_requests", _MIN_REQUESTS)
            self._least = checker.when_known(check_at_least, 1, "strategy.min_requests", least)

    def check_routes(self, routes: Mapping[str, Route]) -> None:
        if not any(route.shifted_by_ecs for route in routes.values()):
            why = "ECS uses this role only to move a route's traffic between two target groups, and no route has two."
            refuse(self._args, ["role", "role_args"], why, "strategy")
        if "max_error_percent" in self._args and all(route.kind == "network" for route in routes.values()):
            raise InputError(error_alarms.NO_METRIC.format("the service"), path=error_alarms.PATH)

    def create_alarms(self, scope: Scope, routes: Mapping[str, Route]) -> dict[str, Any]:
        """Returns arguments of `aws.ecs.Service`."""
        if "max_error_percent" not in self._args:
            return {}
        for route in (one for one in routes.values() if one.kind != "network"):
            self.alarms |= error_alarms.error_alarms(self._checker, scope, route, self._percent, self._least)
        if self.shifts_traffic:
            steps = self._args.get("step_minutes", _STEPS[self.type][2]) if self.type in _STEPS else 0
            self._checker.when_known(
                _warn_if_hasty, scope, self._args.get("bake_minutes", _BAKE_MINUTES), steps
            )
        names = [or_stand_in(alarm.name, key) for key, alarm in self.alarms.items()]
        return {"alarms": _watching([*self._given_alarms, *names])}

    def role_arn(self, scope: Scope, groups: list[Input[str]], rules: list[Input[str]]) -> Input[str]:
        if "role" in self._args:
            return self._args["role"]
        statements = applied(grants.shift_traffic, groups, rules)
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
        if "max_error_percent" not in given:
            refuse(given, ["min_requests"], "only applies with max_error_percent.", "strategy")
        if given.get("pause") and not self.shifts_traffic:
            raise InputError(
                "a rolling deployment gives each new task traffic at once. "
                "Set type to 'blue_green', 'canary' or 'linear'.",
                path="strategy.pause",
            )
        if "role" in given:
            refuse(given, ["role_args"], "a given role is never modified.", "strategy")

    def _configuration(self) -> dict[str, Any]:
        checker, given = self._checker, self._args

        def minutes(value: Input[int], key: str) -> Input[str]:
            return checker.when_known(str, within(checker, value, 0, _MOST_MINUTES, f"strategy.{key}"))

        bake = (
            _BAKE_MINUTES if self.shifts_traffic or given.get("alarms") or "max_error_percent" in given else 0
        )
        configuration: dict[str, Any] = {
            "strategy": self.type.upper(),
            "bake_time_in_minutes": minutes(given.get("bake_minutes", bake), "bake_minutes"),
            "lifecycle_hooks": checker.when_known(self._hooks, given.get("lifecycle_hooks", [])),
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

    def _hooks(self, given: list[Mapping[str, Any]]) -> list[Mapping[str, Any]] | None:
        hooks = [*given, PAUSE_HOOK] if self._args.get("pause") else list(given)
        pauses = list(filter(_is_pause, hooks))
        for index, hook in enumerate(given):
            if problem := _hook_problem(hook, self.shifts_traffic):
                raise InputError(problem, path=f"strategy.lifecycle_hooks[{index}]")
        if max(len(pauses), len(hooks) - len(pauses)) > _MOST_HOOKS_OF_A_KIND:
            raise InputError(
                f"ECS allows {_MOST_HOOKS_OF_A_KIND} hooks of each kind.", path="strategy.lifecycle_hooks"
            )
        return hooks or None


def _is_pause(hook: Mapping[str, Any]) -> bool:
    return bool(field_of(hook, "targetType") == "PAUSE")


def _hook_problem(hook: Mapping[str, Any], shifts_traffic: bool) -> str | None:
    stages = field_of(hook, "lifecycleStages")
    if not (isinstance(stages, list) and stages):
        return 'needs lifecycle_stages, such as ["POST_SCALE_UP"].'
    if not _is_pause(hook):
        return (
            None if field_of(hook, "hookTargetArn") else 'needs hook_target_arn, or "target_type": "PAUSE".'
        )
    if not shifts_traffic:
        return "a rolling deployment cannot pause. Set type to 'blue_green', 'canary' or 'linear'."
    if {"TEST_TRAFFIC_SHIFT", "PRODUCTION_TRAFFIC_SHIFT"}.intersection(map(str, stages)):
        return "ECS cannot pause while it shifts traffic. Use the stage before or after."
    return "a pause takes no hook_target_arn." if field_of(hook, "hookTargetArn") else None


def _watching(names: Sequence[Input[str]]) -> dict[str, Any]:
    return {"alarm_names": names, "enable": True, "rollback": True}


def _checked_alarm(name: str) -> str:
    if _ALARM_ARN.fullmatch(name):
        raise InputError(
            f"{shown(name)} is an ARN, and ECS takes names. Give the alarm's `name`, which follows ':alarm:'.",
            path="strategy.alarms",
        )
    return name


def _checked_percent(percent: float) -> float:
    if not 0 <= percent < 100:
        raise InputError(
            f"{percent:g} is out of range. Use 0 or more, and less than 100.", path=error_alarms.PATH
        )
    return percent


def _warn_if_hasty(scope: Scope, bake_minutes: int, step_minutes: int) -> None:
    if bake_minutes + step_minutes < _MINUTES_TO_NOTICE:
        pulumi.log.warn(
            harmless(
                f"{error_alarms.PATH}: a deployment may end before its errors are counted, which takes about "
                f"{_MINUTES_TO_NOTICE} minutes. Raise bake_minutes."
            ),
            scope.parent,
        )
