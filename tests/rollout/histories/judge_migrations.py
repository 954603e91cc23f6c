"""Counts the migrations of an operation: each that is due runs first, once, and no other runs at all."""

from collections import Counter

from tests.rollout.histories.promises import keep, rivals_in

_TOKEN_SECONDS = 3600
"""For this long after a migration has ended, a second deploy of its release must find it."""


def judge_migrations(runs, intent, new, before):
    """`runs` are a run and its retry. `new` are the members that had never run their goal's image."""
    stage = runs[0].stage
    shop, started = stage.shop, [task for run in runs for task in run.migrations]
    declaring = [member for member in intent.members if shop.migrates(member)]
    due = {
        intent.goals[member].image.digest for member in declaring if member in new and not intent.is_rollback
    }
    for run in runs:
        for sent in _ours(run, intent, before):
            passed = {task.release.image.digest for task in sent.migrated}
            if intent.verb == "up":
                keep(6, due <= passed, "`up` deployed a member before its release's migration had passed")
            keep(
                5,
                due <= passed,
                "a member was deployed before its release's migration had passed",
                due - passed,
            )
            returns = intent.verb == "up" and any(
                before[one].release != goal and (goal in one.rested_on or one not in new)
                for one, goal in intent.goals.items()
            )
            has_passed = returns or not intent.migration or set(sent.migrated) & set(started)
            keep(5, has_passed, "it was deployed without the command that must run first")
    last = runs[-1]
    if intent.verb == "deploy" and intent.migration and last.ending.ok and not last.migrations:
        keep(3, "not run" in last.ending.text, "the migration was skipped in silence")
    if intent.migration:
        return
    if not (declaring and _may_migrate(intent, new, before)):
        returns = intent.verb == "up" and any(
            goal != before[one].release for one, goal in intent.goals.items()
        )
        how = (
            "a return to an earlier image ran its migration"
            if returns
            else "a migration ran with no new image"
        )
        keep(2, not started, how, started)
    # A release that was taken back is migrated again when it is deployed again.
    was_taken_back = any(report["verdict"] == "rolled-back" for run in runs for report in run.ending.reports)
    is_plain = intent.is_good and not was_taken_back and not any(rivals_in(run) for run in runs)
    if is_plain and stage.box.clock.monotonic() - runs[0].began_at < _TOKEN_SECONDS:
        # For a sidecar's new image, the migration runs on one that has had it before. That may repeat after a kill.
        passed = [task.release.image.digest for task in started if task.has_passed]
        times = Counter(digest for digest in passed if digest in due or len(runs) == 1)
        keep(2, max(times.values(), default=0) <= 1, "a release's migration ran twice", started)


def _ours(run, intent, before):
    """The first write to each member of what the run is meant to deploy, but not of an overwritten release."""
    theirs = {rival.revision for rival, _ in rivals_in(run)}
    for member in intent.members:
        sent = next((one for one in run.deployed if one.place == member.place), None)
        if sent and sent.revision not in {*theirs, *before[member].known_revisions}:
            content = run.stage.account.content(sent.revision)
            is_new = content.release != before[member].release or not intent.goals or intent.migration
            if intent.is_met_by(member, content) and is_new:
                yield sent


def _may_migrate(intent, new, before):
    if intent.verb in ("deploy", "promote"):
        return True
    moves_sidecar = any(code[2] != {before[member].content.sidecar} for member, code in intent.code.items())
    was_taken_back = any(goal not in member.rested_on for member, goal in intent.goals.items())
    return intent.verb == "up" and bool(new or moves_sidecar or was_taken_back)
