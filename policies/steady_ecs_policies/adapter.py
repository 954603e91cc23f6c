"""A rule as pulumi-policy wants it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from pulumi_policy import (
    EnforcementLevel,
    Policy,
    PolicyComplianceFramework,
    PolicyConfigSchema,
    ReportViolation,
    ResourceValidationArgs,
    ResourceValidationPolicy,
    StackValidationArgs,
    StackValidationPolicy,
)
from pulumi_policy.proxy import UNKNOWN_STRING_VALUE, UnknownValueError

from steady_ecs.text import harmless
from steady_ecs_policies import exemptions, messages
from steady_ecs_policies.controls import FRAMEWORK
from steady_ecs_policies.model import Resource
from steady_ecs_policies.readers import read
from steady_ecs_policies.rule import Finding, Rule, Undecided
from steady_ecs_policies.stack import Stack


def policy_for(rule: Rule, stack: Stack) -> Policy:
    # The SDK decodes the whole stack again for each stack policy, so only rules that need it are one.
    return (_StackAwarePolicy if rule.also_reads else _ResourcePolicy)(rule, stack)


class _ResourcePolicy(ResourceValidationPolicy):
    def __init__(self, rule: Rule, stack: Stack) -> None:
        level = EnforcementLevel.MANDATORY if rule.mandatory else EnforcementLevel.ADVISORY
        schema = PolicyConfigSchema({"exemptions": exemptions.SCHEMA})
        # Not super(): the constructors of the SDK's two kinds of policy cannot be chained.
        Policy.__init__(
            self,
            rule.name,
            rule.description,
            level,
            schema,
            severity=rule.severity,
            framework=_framework(rule),
            tags=[control.id for control in rule.controls],
            remediation_steps=rule.steps,
            url=rule.controls[0].url if rule.controls else None,
        )
        self._rule = rule
        self._stack = stack
        self._reported: set[tuple[str, str]] = set()

    def has_validation(self) -> bool:
        return True

    def has_remediation(self) -> bool:
        return self._rule.remediate is not None

    def validate(self, args: ResourceValidationArgs, report_violation: ReportViolation) -> None:
        with self._stack.lock:
            resource = self._stack.add(args)
            if isinstance(resource, self._rule.subject):
                undecided = self._judge(resource, args.get_config(), report_violation)
                if undecided and self._rule.mandatory:
                    raise _notice(undecided)
            elif isinstance(resource, self._rule.also_reads):
                self._judge_all(args.get_config(), report_violation)

    def remediate(self, args: ResourceValidationArgs) -> Any:
        resource = read(args)
        if self._rule.remediate is None or not isinstance(resource, self._rule.subject):
            return None
        if not any(isinstance(each, Finding) for each in self._verdicts(resource, args.get_config())):
            return None
        # Through the SDK's proxy, which keeps secret inputs secret.
        self._rule.remediate(args.props, resource)
        return args.props

    def _judge_all(self, config: Mapping[str, Any], report: ReportViolation) -> None:
        for kind in self._rule.subject:
            for subject in self._stack.all(kind):
                self._judge(subject, config, report)

    def _judge(self, subject: Resource, config: Mapping[str, Any], report: ReportViolation) -> list[str]:
        """Reports each finding once in a run. Returns what could not be judged."""
        undecided = []
        for verdict in self._verdicts(subject, config):
            if isinstance(verdict, Undecided):
                undecided.append(verdict.what)
            elif (subject.urn, message := _message(subject, verdict)) not in self._reported:
                self._reported.add((subject.urn, message))
                report(harmless(message), subject.urn)
        return undecided

    def _verdicts(self, subject: Resource, config: Mapping[str, Any]) -> Iterator[Finding | Undecided]:
        for verdict in self._rule.check(subject, self._stack):
            cause = [verdict.cause] if isinstance(verdict, Finding) and verdict.cause else []
            if not exemptions.is_exempt(config, [subject, *cause], verdict.container):
                yield verdict


class _StackAwarePolicy(_ResourcePolicy, StackValidationPolicy):
    """Both kinds of policy in one, so that a rule has one name, one level and one list of exemptions."""

    def validate(
        self, args: ResourceValidationArgs | StackValidationArgs, report_violation: ReportViolation
    ) -> None:
        if isinstance(args, ResourceValidationArgs):
            super().validate(args, report_violation)
            return
        with self._stack.lock:
            self._stack.finish(args.resources)
            self._judge_all(args.get_config(), report_violation)


def _framework(rule: Rule) -> PolicyComplianceFramework | None:
    """The SDK takes one reference for a policy, so several controls are joined. Each is a tag as well."""
    if not rule.controls:
        return None
    return PolicyComplianceFramework(
        name=FRAMEWORK,
        reference=", ".join(control.id for control in rule.controls),
        specification="; ".join(control.title for control in rule.controls),
    )


def _message(subject: Resource, finding: Finding) -> str:
    return messages.message(subject.noun, subject.name, finding.container, finding.problem)


def _notice(undecided: list[str]) -> UnknownValueError:
    """Raising this is the SDK's only way for a mandatory rule to warn. Violations already reported still count."""
    notice = UnknownValueError(UNKNOWN_STRING_VALUE, [])
    notice.message = (
        f"not known yet: {harmless(', '.join(dict.fromkeys(undecided)))}. The rest was judged. "
        "`pulumi up` judges this too, before it changes the resource."
    )
    return notice
