"""Keeps why a try did not succeed, as a tag on its revision. ECS forgets the tasks that show it after an hour."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import replace

from steady_ecs.aws.ecs import Ecs
from steady_ecs.errors import RemoteError
from steady_ecs.frozen import frozen
from steady_ecs.model.identity import ServiceId, short_name
from steady_ecs.model.names import ENDING_TAG
from steady_ecs.model.revision import Revision
from steady_ecs.model.tag_text import packed, unpacked
from steady_ecs.report.outcome import FAILURES, Cause, Outcome, Verdict
from steady_ecs.report.report import Report
from steady_ecs.rollout.attempt import Attempt
from steady_ecs.rollout.facts import Registered
from steady_ecs.rollout.plan import Step
from steady_ecs.threads import each

_RETRY_FOR = 10


@frozen
class RecordedEnding:
    verdict: Verdict
    cause: str
    is_bystander: bool
    """It was another service that failed."""
    seconds: int
    """The time spent on checks and migrations, which ECS does not record."""

    @classmethod
    def of(cls, revision: Revision, service: ServiceId, deployment: str | None) -> RecordedEnding | None:
        """Reads how that deployment of the revision ended. With None, how a try ended that deployed nothing."""
        fields = unpacked(revision.tags.get(ENDING_TAG, ""), 5)
        if not fields or fields[0] != _key(revision.arn, service, deployment):
            return None
        _, verdict, whose, seconds, cause = fields
        is_known = verdict in FAILURES and seconds.isdecimal()
        return cls(Verdict(verdict), cause, whose == "other", int(seconds)) if is_known else None

    def tag(self, revision: str, service: ServiceId, deployment: str | None) -> dict[str, str]:
        whose, key = "other" if self.is_bystander else "own", _key(revision, service, deployment)
        return {ENDING_TAG: packed(key, self.verdict, whose, str(self.seconds), self.cause)}


def _key(revision: str, service: ServiceId, deployment: str | None) -> str:
    """Says which try is meant: other tools copy tags, services share families, and a revision can be deployed twice."""
    return hashlib.sha256(f"{short_name(revision)} {service} {deployment or ''}".encode()).hexdigest()[:12]


def record_endings(attempts: Sequence[Attempt], report: Report) -> Report:
    """`report` is on `attempts`, and its secrets are masked. It gets a note where a cause could not be kept."""
    pairs = list(zip(attempts, report.outcomes, strict=True))
    if report.deciding.ok:
        return report
    return replace(report, outcomes=each(lambda pair: _record(*pair, report.deciding), pairs))


def _record(attempt: Attempt, outcome: Outcome, deciding: Outcome) -> Outcome:
    revision, found = attempt.revision, outcome.diagnosis
    # A release that was running already can fail its proof, even if this run had nothing to take back.
    is_disproven = found is not None and found.cause is Cause.VERIFY_COMMAND and attempt.step is Step.NOTHING
    deployment = outcome.deployment or (attempt.live.deployment_id if is_disproven else None)
    is_a_try = deployment or attempt.of(Registered) or attempt.is_waiting
    if not (revision and revision.active and found and is_a_try) or attempt.options.observes:
        return outcome
    if outcome.verdict not in FAILURES:
        return outcome
    cause = found.summary
    if outcome.is_bystander and deciding.diagnosis and not deciding.is_bystander:
        cause = f"{deciding.service.name}: {deciding.diagnosis.summary}"
    seconds = round(outcome.timings["checks"] + outcome.timings["migration"])
    tag = RecordedEnding(outcome.verdict, cause, outcome.is_bystander, seconds).tag(
        revision.arn, outcome.service, deployment
    )
    ecs = Ecs(attempt.context.aws.retrying_at_most(_RETRY_FOR))
    try:
        ecs.tag("keep the cause", revision.arn, tag)
    except RemoteError as error:
        return replace(outcome, notes=(*outcome.notes, f"`history` will not show this cause. {error}"))
    return outcome
