"""The promises, checked for each attempt and for what it leaves behind."""

from dataclasses import dataclass, field

from tests.rollout.histories.attempts import TOUCHES, WRITES
from tests.rollout.histories.model import Release, Snapshot

# Waiting for another deployment, ours, and the way back; then as much again for a release that was overwritten.
LONGEST = 2 * (3 * 1200 + 600)
CUT_SHORT = ("kill", "expire", "blind")


@dataclass
class Intent:
    """What one run is asked to do, and what stands in its way."""

    verb: str
    release: Release | None = None
    """None for `up`, which must keep whichever is there."""
    code: tuple | None = None
    """For `up`: memory, variables, and the digests that the sidecar may have."""
    can_run: bool = True
    migration: str | None = None
    """Whether it "passes" or "fails"."""
    is_held: bool = False
    refusals: list = field(default_factory=list)
    """Words of the refusals that would be right."""
    must_refuse: bool = False

    def is_met_by(self, content):
        if self.verb != "up":
            return content.release == self.release
        memory, variables, sidecars = self.code
        return (content.memory, content.variables) == (memory, variables) and content.sidecar in sidecars


@dataclass(frozen=True)
class Rival:
    """Another tool's release."""

    release: Release
    revision: str
    waited: bool


def judge_attempt(attempt, intent, ledger, before: Snapshot, now: Snapshot):
    """`now` is the moment that it ended."""
    ending = attempt.ending
    assert ending.verdict != "internal-error"
    assert attempt.seconds < LONGEST, "promise 3: it took too long"
    _judge_checks(attempt, intent, ledger, before)
    if ending.verdict == "killed":
        return
    assert not (intent.must_refuse and not attempt.happened) or ending.is_refusal, "it should have refused"
    if ending.verdict in ("succeeded", "unchanged"):
        _judge_success(attempt, intent, ledger, now)
    elif not ending.ok:
        _judge_failure(attempt, intent, ledger, before, now)


def _judge_checks(attempt, intent, ledger, before):
    """Promise 5: check first, then write."""
    ending, touched = attempt.ending, attempt.calls(*TOUCHES)
    assert not (ending.is_refusal and touched), "promise 5: a refusal came after a write"
    # A hold stops neither `rollback` nor a rollout that is already under way, which may have to be taken back.
    is_exempt = "rollback" in intent.verb or (before.is_under_way and intent.is_met_by(before.content))
    assert not (intent.is_held and touched) or is_exempt, "promise 5: the hold was ignored"
    updates = attempt.calls("UpdateService")
    for found in attempt.of("hold", "takeover") if "rollback" not in intent.verb else ():
        is_first = not any(call in updates for call in attempt.answered[: found.calls])
        assert not (is_first and updates), f"promise 1: it wrote after the {found.name}"
    if not intent.migration:
        return
    migrated = set()
    for call in attempt.answered:
        revision = call.params.get("taskDefinition")
        if call.operation == "RunTask" and intent.migration == "passes":
            migrated.add(revision)
        elif call is next(iter(updates), None) and revision and revision not in ledger.completed:
            assert revision in migrated, "promise 5: it was deployed without its migration"
    if intent.verb == "deploy" and ending.ok and not migrated:
        assert "not run" in ending.text, "promise 3: the migration was skipped in silence"


def _judge_success(attempt, intent, ledger, now):
    """Promise 3: success means that it is running, and that was seen."""
    ending = attempt.ending
    content = ledger.content(ending.revision)
    assert intent.is_met_by(content), f"promise 3: success with {content}"
    last_write = max(map(attempt.answered.index, attempt.calls("UpdateService")), default=0)
    assert attempt.calls("ListTasks", since=last_write), "promise 3: success, though no task was seen"
    if not content.is_healthy:
        assert now.count == 0 or attempt.of("rival"), "promise 3: success with what cannot run"
        assert not any(ending.revision in found.detail for found in attempt.of("zero")), (
            "promise 3: success, though its tasks had crashed"
        )
    elif attempt.of("rival", "takeover"):
        assert ending.revision in ledger.completed, "promise 3: success with what never completed"
    elif not attempt.of("zero"):
        assert now.revision == ending.revision and now.is_serving, f"promise 3: success, but {now}"


def _judge_failure(attempt, intent, ledger, before, now):
    """Promise 3: a failure has a cause, names it, and says what was done."""
    ending, rivals = attempt.ending, [found.detail for found in attempt.of("rival")]
    verdict, diagnosis = ending.verdict, ending.document.get("diagnosis")
    if attempt.calls(*TOUCHES):
        assert ending.revision and diagnosis["serving"], "promise 3: it does not say what was done"
    if verdict == "remote-error":
        assert attempt.of("expire", "blind"), "promise 3: a fault that passes was not retried"
    elif ending.is_refusal or diagnosis["cause"] == "refused":
        words = [*intent.refusals, *(["on hold"] if intent.is_held or attempt.of("hold") else [])]
        words += ["image_mode"] if attempt.of("takeover") else []
        assert any(word in ending.text for word in words), "it was refused for no reason"
    elif verdict == "superseded":
        assert attempt.of("rival", "takeover") or before.is_under_way, "promise 3: nobody else deployed"
        is_done = ending.revision in ledger.completed and ending.document["deployment"]
        is_new = ending.revision != before.revision
        assert not (is_done and is_new and before.count) or attempt.of("zero"), (
            "promise 3: it had completed, so it was not superseded"
        )
    elif verdict == "timed-out":
        waits_for_a_crash = not before.content.is_healthy or any(not one.release.is_healthy for one in rivals)
        assert waits_for_a_crash or (attempt.of("blind") and not intent.can_run), "promise 3: it hung"
    elif diagnosis["cause"] == "one-off-task":
        assert intent.migration == "fails" or not intent.can_run, "the migration did not fail"
    else:
        assert not ledger.content(ending.revision).is_healthy, "promise 3: it failed for no reason"
        assert diagnosis["cause"] in ("exited", "out-of-memory") or attempt.happened, "promise 3: wrong cause"
        assert verdict == "rolled-back" or attempt.happened or not before.count, "it was not rolled back"
    if verdict == "rolled-back" and not attempt.of("rival", "zero"):
        assert now.is_serving and now.content.is_healthy, f"promise 3: rolled back, but {now}"


def judge_dry_run(dry, real):
    assert not dry.calls(*WRITES, "PutImage", "TagResource"), "a dry run wrote"
    first_write = min(map(real.answered.index, real.calls(*WRITES)), default=len(real.answered))
    if real.ending.verdict == "killed" or any(found.calls < first_write for found in real.happened):
        return
    if not dry.ending.ok:
        # What it must wait for may turn out otherwise than a dry run supposes.
        assert not real.ending.ok or real.happened or real.ending.step == "wait", "only the dry run refused"
    elif real.ending.step:
        assert dry.ending.step == real.ending.step, f"the dry run named {dry.ending.step}"
    elif not real.happened:
        assert dry.ending.step == "wait", "the dry run did not refuse"


def rightful_releases(attempt, intent, earlier):
    """Promise 1: the releases that may run once ECS has come to rest, if those in `earlier` could before."""
    allowed, ours = set(earlier), {intent.release} if intent.can_run or attempt.of("zero") else set()
    allowed |= ours
    rivals = attempt.of("rival", "takeover")
    for found in rivals:
        rival = found.detail
        is_sure = rival.release.is_healthy and (rival.waited or found is rivals[-1])
        allowed = {rival.release} | (set() if is_sure and not _may_be_lost(attempt, found) else allowed)
        # `rollback` gives way to a newer release. A release that was asked for by name follows it.
        if intent.verb != "rollback" and attempt.calls("UpdateService", since=found.calls):
            allowed |= ours
    return allowed


def _may_be_lost(attempt, found):
    """ECS has no compare-and-swap. A release that our write overwrote is lost to a kill, and else must be named."""
    following = attempt.answered[found.calls : None if attempt.reads_lag else found.calls + 1]
    if not any(call.operation == "UpdateService" for call in following):
        return False
    name = found.detail.revision.rpartition("/")[2]
    return attempt.ending.verdict == "killed" or bool(attempt.of("expire") and name in attempt.ending.text)
