"""Runs a command that must succeed before a rollout. A release's command runs once, however many deploy it."""

from __future__ import annotations

import hashlib
import json
from contextlib import suppress
from datetime import datetime

from steady_ecs.aws.ecs import Task
from steady_ecs.errors import (
    AccessDeniedError,
    NotFoundError,
    RefusedError,
    RemoteError,
    SteadyEcsError,
    SupersededError,
)
from steady_ecs.frozen import frozen
from steady_ecs.model.identity import short_name
from steady_ecs.model.one_off import OneOff
from steady_ecs.model.service import ServiceView
from steady_ecs.release.value import Image, sequence_of
from steady_ecs.report.outcome import Cause, Diagnosis, Verdict
from steady_ecs.rollout.attempt import Attempt, Ending
from steady_ecs.rollout.context import Context, Stage
from steady_ecs.rollout.diagnose import ADVICE, describe_failure
from steady_ecs.rollout.facts import MigrationEnded, MigrationStarted
from steady_ecs.rollout.one_off import OneOffResult, OneOffTask, ending_of, is_one_off_of, running_one_offs

_MOST_TRIES = 200
_SECONDS_TO_APPEAR = 10
_POLL_SECONDS = 5


@frozen
class MigrationKey:
    """Equal for all runs of one release's migration, however the services were chosen and whichever one runs it."""

    owner: str
    """The application, or else the service."""
    image: str
    command: str

    @classmethod
    def of(cls, service: ServiceView, command: OneOff, image: Image) -> MigrationKey:
        owner = f"{service.id.cluster} {service.application}" if service.application else str(service.id)
        return cls(
            owner,
            image.reference,
            json.dumps([list(command.command), dict(command.environment)], sort_keys=True),
        )

    def token(self, number: int) -> str:
        return hashlib.sha256(json.dumps([self.owner, self.image, self.command, number]).encode()).hexdigest()


def migrate(context: Context, attempt: Attempt) -> Attempt:
    """Runs the next command that is due. That takes time, so the rollout then decides again."""
    command, plan = attempt.due_migrations[0], attempt.plan
    revision, service = attempt.revision, attempt.latest
    assert revision is not None
    # A deferred member's revision is in the one-off family already.
    definition = revision.definition | {"family": plan.definition["family"]}
    task = OneOffTask(context, service, revision, definition, command, plan)
    image = Image.of(revision.containers[task.container], attempt.digests.get(task.container))

    def run_or_wait() -> OneOffResult | None:
        if earlier := _other_runs(context, task, image) or _start(context, attempt, task, image):
            _wait_for(context, task, image, earlier)
            _give_way_to_a_newer_build(context, task, earlier, plan.sequence)
            return None
        assert task.arn is not None
        return task.follow(task.arn, lambda line: context.say(f"{service.id}: | {line}"))

    try:
        result = task.until_begun(run_or_wait)
    except SteadyEcsError as error:
        if isinstance(error, RemoteError) and task.arn is None and _is_deregistered(context, task):
            return attempt.overtaken()
        has_started = task.arn or task.may_have_started
        started = [MigrationStarted(task.arn and short_name(task.arn))] if has_started else []
        return attempt.noting(*started).ended(Ending.of_error(error))
    if result is None:
        return attempt.from_the_top()
    attempt = attempt.noting(MigrationStarted(result.task))
    attempt = attempt.noting(MigrationEnded(command, plan.definition, has_passed=result.exit_code == 0))
    if result.exit_code == 0:
        return attempt.from_the_top()
    failure = result.start_failure
    ending = f"never began, because {describe_failure(failure)}" if failure else result.ending
    diagnosis = Diagnosis(
        Cause.ONE_OFF_TASK,
        f"the migration failed: the command that runs before the rollout {ending}",
        ADVICE[failure.cause if failure else Cause.ONE_OFF_TASK],
        (f"task {result.task}, container {result.container}: {result.reason or result.ending}",),
        result.log_tail,
    )
    return attempt.ended(Ending(Verdict.FAILED, diagnosis))


def _is_deregistered(context: Context, task: OneOffTask) -> bool:
    """A tool that deploys deregisters the revision that it replaces, and ECS starts no task on that."""
    with suppress(SteadyEcsError):
        return not context.ecs.revision(task.revision.arn).active
    return False


def _start(context: Context, attempt: Attempt, task: OneOffTask, image: Image) -> list[Task]:
    """Starts the task. If another run of the command got in first, stops ours again and returns that run.

    Two builds can both find that nothing runs, and then start at the same moment. A task whose command has begun is
    never stopped for this, because half a migration is worse.
    """
    if task.command.when == "release":
        key = MigrationKey.of(task.service, task.command, image)
        arn = _start_or_find(context, task, key, _not_before(attempt))
    else:
        arn = task.start()
    others = _other_runs(context, task, image)
    ours = context.ecs.tasks(task.service.id.cluster, [arn]) if others else []
    if not ours or ours[0]["lastStatus"] not in ("PROVISIONING", "PENDING"):
        return []
    if earlier := [found for found in others if found["createdAt"] <= ours[0]["createdAt"]]:
        task.stop()
        task.arn = None
    return earlier


def _not_before(attempt: Attempt) -> datetime:
    """The time before which a passed migration does not count: the service's creation, or its last release."""
    service = attempt.live.service
    deployment = attempt.live.deployment if attempt.plan.changes_images else None
    moment: datetime = deployment.created_at if deployment else service.described["createdAt"]
    return moment


def _other_runs(context: Context, task: OneOffTask, image: Image) -> list[Task]:
    """Tasks that still run the same command for this service or its application. An interrupted run leaves one.

    A release's own migration is not among them, because that is followed instead of waited for.
    """
    service, command = task.service, task.command

    def is_another(found: Task) -> bool:
        overrides = found.get("overrides", {}).get("containerOverrides", [])
        name = next((one["name"] for one in overrides if one.get("command") == list(command.command)), None)
        container = next((one for one in found.get("containers", []) if one["name"] == name), None)
        if container is None or found["taskArn"] == task.arn or ending_of(found, container["name"])[0]:
            return False
        theirs = Image.of({"image": "", **container}, container.get("imageDigest"))
        is_related = is_one_off_of(found, service) or (
            bool(service.application) and theirs.shares_repository(image)
        )
        return is_related and not (command.when == "release" and theirs == image)

    with suppress(AccessDeniedError):
        return list(filter(is_another, running_one_offs(context.ecs, service.id.cluster)))
    return []


def _wait_for(context: Context, task: OneOffTask, image: Image, running: list[Task]) -> None:
    give_up_at = context.clock.monotonic() + task.command.timeout
    context.say(
        f"{task.service.id}: waiting for task {short_name(running[0]['taskArn'])}, which runs the same command",
        Stage.WAITING,
    )
    while running := _other_runs(context, task, image):
        if context.clock.monotonic() >= give_up_at:
            name = short_name(running[0]["taskArn"])
            raise RefusedError(f"task {name} still runs the same command. Let it end, or stop it.")
        context.clock.sleep(_POLL_SECONDS)


def _give_way_to_a_newer_build(
    context: Context, task: OneOffTask, awaited: list[Task], sequence: int | None
) -> None:
    """Raises if a task that we waited for was a newer build's migration. That build may not have deployed yet."""
    arns = [found["taskArn"] for found in awaited if sequence is not None]
    for found in context.ecs.tasks(task.service.id.cluster, arns):
        with suppress(NotFoundError):
            theirs = sequence_of(context.ecs.revision(found["taskDefinitionArn"]).tags)
            if ending_of(found, task.container)[1] == 0 and (theirs or 0) > (sequence or 0):
                raise SupersededError(
                    f"the migration of sequence {theirs} has just run, and this build has {sequence}",
                    "Nothing is needed. To deploy the older build on purpose, leave --sequence out.",
                )


def _start_or_find(context: Context, task: OneOffTask, key: MigrationKey, not_before: datetime) -> str:
    """RunTask starts one task for a token, and names that task to whoever repeats the token. So it is a lock.

    ECS forgets a token an hour after its task has ended. A run that failed is passed over for the next token, and so
    is a request that placed no task, but only once ECS has said that it spent the token. Otherwise that token would
    be free for another run.
    """
    service = task.service.id
    for number in range(_MOST_TRIES):
        try:
            arn, is_ours = task.start(key.token(number)), True
            if not task.had_ended:
                return arn
        except RemoteError as error:
            if error.code != "ConflictException":
                raise
            if not error.reply.get("resourceIds"):
                continue
            arn, is_ours = error.reply["resourceIds"][0], False
        give_up_at = context.clock.monotonic() + _SECONDS_TO_APPEAR
        while not (found := context.ecs.tasks(service.cluster, [arn])) and not is_ours:
            if context.clock.monotonic() >= give_up_at:
                break
            context.clock.sleep(1)
        ran_in = found[0]["overrides"]["containerOverrides"] if found else []
        container = next((one["name"] for one in ran_in if "command" in one), task.container)
        has_ended, exit_code = ending_of(found[0], container) if found else (not is_ours, None)
        if not has_ended or (exit_code == 0 and found[0]["createdAt"] >= not_before):
            if not is_ours:
                context.say(
                    f"{service}: this release's migration was already started; following it", Stage.MIGRATING
                )
            task.arn, task.container = arn, container  # Another member may have started it.
            task.last_seen = found[0] if has_ended else {}
            return arn
        task.arn = None
    return task.start()
