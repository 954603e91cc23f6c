"""Compares one run's exit code and JSON with what it did, and with what ECS runs at the moment that it ends."""

from dataclasses import replace

from tests.rollout.histories.promises import Broken, keep, rivals_in
from tests.rollout.histories.runs import CUT_SHORT, TOUCHES, VERIFY, WRITES

# Waiting for another deployment, ours, and the way back; then as much again for a release that was overwritten.
_LONGEST = 2 * (3 * 1200 + 600)
_EXIT_CODES = {
    **dict.fromkeys(("succeeded", "unchanged", "started", "done", "dry run"), 0),
    "bad-input": 2,
    "refused": 3,
    "rolled-back": 4,
    "failed": 5,
    "superseded": 6,
    "timed-out": 7,
    "remote-error": 8,
    "paused": 10,
}


def judge_ending(run):
    """What holds for every run, whatever it was asked."""
    ending = run.ending
    keep(3, not run.process.is_deadlocked, "it deadlocked")
    keep(3, ending.verdict != "internal-error", "it crashed")
    keep(3, run.seconds < _LONGEST, "it took too long")
    # Under `up`, one member's refusal need not keep another from a change of configuration.
    if ending.is_refusal and not (ending.code is None and run.stage.shop.is_application):
        keep(5, not run.calls(*TOUCHES), "it refused after changing a service")
    keep(5, not run.overlaps, "two migrations ran at once", run.overlaps)
    if ending.code is not None:
        codes = {ending.code, ending.document["exit_code"], _EXIT_CODES[ending.verdict]}
        keep(3, len(codes) == 1, "the exit code and the JSON disagree", codes)
        if ending.reports and ending.verdict not in ("dry run", "paused"):
            all_succeeded = all(report["diagnosis"] is None for report in ending.reports)
            keep(3, ending.ok == all_succeeded, "the verdict is not that of the services")


class RunJudge:
    """`before` and `now` are each member as the run began and as it ended."""

    def __init__(self, run, intent, before, now):
        self.run, self.intent, self.before, self.now = run, intent, before, now
        self.ending, self.account, self.shop = run.ending, run.stage.account, run.stage.shop
        places = {member.place[1]: member for member in self.shop.members}
        self.reports = {places.get(report["service"]["name"]): report for report in run.ending.reports}
        self.is_cut_short = bool(run.of(*CUT_SHORT))
        self.has_rival = bool(run.of("rival", "takeover")) or any(one.is_under_way for one in before.values())

    def judge(self):
        run, intent, ending = self.run, self.intent, self.ending
        judge_ending(run)
        self._writes()
        self._holds()
        if ending.verdict == "killed":
            return
        if intent.must_refuse and not run.happened:
            keep(5, ending.is_refusal, f"{intent.verb} should have refused")
        for member, report in self.reports.items():
            if report["verdict"] in ("succeeded", "unchanged"):
                self._success(member, report)
            elif report["diagnosis"]:
                self._failure(member, report)
        if ending.ok:
            self._proof()
        elif not self.reports or ending.is_refusal:
            self._error()
        if self.reports and intent.verb != "up":
            is_whole = len(ending.reports) == len(intent.members) and set(self.reports) == set(intent.members)
            keep(6, is_whole, "the report does not list each service once")
        self._split()

    def _writes(self):
        run, intent = self.run, self.intent
        updated = {call.params["service"].rpartition("/")[2] for call in run.calls("UpdateService")}
        strangers = updated - {member.place[1] for member in intent.members}
        keep(1, not strangers, "it updated a service that is no member", strangers)
        if self.ending.is_refusal and not run.happened and intent.verb != "up":
            keep(5, not run.calls(*WRITES), "it refused after registering a revision")
        can_fall = (
            run.of("zero") or intent.count == 0 or (intent.proof == "stable-for" and not intent.can_run)
        )
        # Somebody may have set a count of 0 just before the run, whose tasks were still to be stopped.
        fallen = [member for member in run.went_down if self.before[member].count]
        keep(7, can_fall or not fallen, "a service was left with no tasks", fallen)

    def _holds(self):
        run, intent = self.run, self.intent
        if intent.is_rollback or intent.verb == "scale":
            return
        web = self.shop.web
        # A hold does not stop a rollout that is already under way, which may have to be taken back.
        is_unfinished = self.before[web].is_under_way or (self.shop.is_application and web in intent.goals)
        is_exempt = is_unfinished and intent.is_met_by(web, self.before[web].content)
        # Under `up`, a hold stops only its own service.
        touched = run.calls(*TOUCHES, of=web if intent.verb == "up" and self.shop.is_application else None)
        keep(5, not (intent.is_held and touched) or is_exempt, "the hold was ignored")
        for found in run.of("hold", "takeover"):
            updates = run.calls("UpdateService", of=web)
            is_first = len(run.calls("UpdateService", of=web, since=found.calls)) == len(updates)
            keep(
                1,
                not (is_first and updates) or (is_exempt and found.name == "hold"),
                f"it wrote after the {found.name}",
            )

    def _success(self, member, report):
        run, now, revision = self.run, self.now[member], report["revision"]
        content = self.account.content(revision)
        stays = self.intent.is_rollback and not run.calls("UpdateService", of=member)
        is_met = self.intent.is_met_by(member, content) or (stays and rivals_in(run, member))
        keep(3, is_met, "success with something else than was asked", content)
        last_write = max(
            (run.answered.index(call) for call in run.calls("UpdateService", of=member)), default=0
        )
        if now.count and member.has_tasks:
            keep(3, run.calls("ListTasks", since=last_write), "success, though no task was seen")
        rivals = rivals_in(run, member)
        # A read that lags can hide a deployment that is under way.
        is_hidden = run.reads_lag and self.before[member].is_under_way
        if not content.is_healthy and member.has_tasks:
            keep(3, now.count == 0 or rivals, "success with what cannot run")
            has_crashed = any(revision in found.detail for found in run.of("zero"))
            keep(3, not has_crashed, "success, though its tasks had crashed")
        elif rivals:
            self._success_despite(member, content, revision, rivals)
        elif is_hidden and report["verdict"] == "unchanged" and now.content == content:
            keep(3, now.runs(content.release) or not now.count, "success, but it does not serve", now)
        elif not (run.of("zero") or (stays and is_hidden)):
            # Only `scale` waits for surplus tasks to stop.
            seen = now if self.intent.verb == "scale" else replace(now, count=max(now.count, len(now.tasks)))
            keep(3, now.revision == revision and seen.is_serving, "success, but it does not serve", now)
            keep(3, report["tasks"] in (None, now.count, seen.count), "the report miscounts the tasks", now)
            said = report["digests"].get(member.container)
            keep(3, said in (None, content.release.image.digest), "the report names another digest", said)

    def _success_despite(self, member, content, revision, rivals):
        """What lands after the last read cannot be known. All else can, and a proof must be followed by a read."""
        now = self.now[member]
        completed = {self.account.content(one).release for one in member.ledger.ever_completed}
        keep(3, content.release in completed, "success with what never completed", revision)
        for rival, happened in rivals:
            is_gone = rival.kind == "rollback" or not now.runs(content.release)
            if (
                is_gone
                and now.release == rival.release != content.release
                and self._could_see(member, happened)
            ):
                when = "after a proof" if self.intent.proof else "with no proof"
                raise Broken(3, f"success {when}, while somebody else's release serves", now)

    def _could_see(self, member, happened):
        reads = self.run.calls("DescribeServices", of=member, since=happened.calls)
        # Under `up`, a member that is in no joint release reports as it ends, while the others go on.
        if self.intent.verb == "up" and self.shop.is_application:
            reads = [call for call in reads if call.time >= self.run.answered[-1].time]
        return happened.at is VERIFY or (bool(reads) and not self.run.reads_lag)

    def _proof(self):
        run, intent = self.run, self.intent
        if intent.proof == "verify":
            keep(3, run.verified and not intent.verify_fails, "success, though --verify did not pass")
            for member, found in run.verified[-1].items() if not self.has_rival else ():
                is_ready = found.is_serving and intent.is_met_by(member, found.content)
                keep(3, is_ready or run.of("zero"), "--verify ran before the release served", found)

    def _failure(self, member, report):
        """A failure has a cause, names it, and says what was done."""
        run, intent, before, now = self.run, self.intent, self.before[member], self.now[member]
        verdict, revision, diagnosis = report["verdict"], report["revision"], report["diagnosis"]
        cause = diagnosis["cause"]
        if run.calls(*TOUCHES, of=member):
            keep(3, revision and diagnosis["serving"], "it does not say what was done")
        if verdict == "remote-error" or cause == "unverified":
            keep(3, run.of("expire", "blind"), "a fault that passes was not retried")
        elif cause == "refused":
            self._refusal()
        elif cause == "another-service":
            others = [one["diagnosis"] for one in self.reports.values() if one["diagnosis"]]
            is_true = any(one["cause"] != cause for one in others) or intent.verb == "up"
            keep(3, is_true, "it blames another service, and none failed")
        elif verdict == "superseded":
            # After a stale first read, an earlier release looks like one that came meanwhile.
            is_misled = run.reads_lag and not run.calls("UpdateService", "StopServiceDeployment")
            keep(3, self.has_rival or is_misled, "superseded, though nobody else deployed")
            is_done = revision != before.revision and revision in member.ledger.ever_completed
            serves = now.tasks and all(found == revision for found, _ in now.tasks)
            # Tasks of an earlier deployment of that revision say nothing of this run's.
            is_done &= all(found != revision for found, _ in before.tasks)
            if is_done and serves and report["deployment"] and not (intent.proof or self.shop.is_application):
                is_taken_back = any(rival.kind == "rollback" for rival, _ in rivals_in(run, member))
                keep(
                    3,
                    is_taken_back or run.of("zero") or run.has_written_blind or run.reads_lag,
                    "superseded, though it had completed and serves",
                )
        elif verdict == "timed-out":
            crashes = any(not one.content.is_healthy for one in self.before.values())
            crashes |= any(not rival.release.is_healthy for rival, _ in rivals_in(run))
            is_blind = run.of("blind") and not intent.can_run
            keep(3, crashes or is_blind or run.seconds_lost > 600, "it hung")
        elif cause == "one-off-task":
            keep(3, intent.migration_fails or not intent.can_run, "it blames a migration that passed")
        elif cause == "verify-command":
            keep(3, intent.verify_fails, "it blames a --verify command that passed")
        else:
            self._failed_tasks(member, report)
        if verdict == "rolled-back" and not rivals_in(run, member) and not run.of("zero"):
            keep(3, now.is_well, "rolled back, but the old release does not serve", now)

    def _failed_tasks(self, member, report):
        run, cause = self.run, report["diagnosis"]["cause"]
        keep(3, cause != "wrong-image", "it blames a host for somebody else's release")
        if self.account.content(report["revision"]).is_healthy:
            # Somebody else ended the deployment, or replaced it with one that failed.
            was_ended = rivals_in(run, member) and cause not in ("exited", "out-of-memory")
            keep(3, was_ended, "it failed for no reason")
            return
        keep(3, cause in ("exited", "out-of-memory") or run.happened, "it names a wrong cause", cause)
        is_back = bool(report["verdict"] == "rolled-back" or run.happened or not self.before[member].count)
        # A stale read showed it a deployment that somebody had replaced already, so there was nothing to take back.
        is_back |= run.reads_lag and not run.deployed and self.before[member].revision != report["revision"]
        keep(3, is_back, "it was not rolled back")

    def _error(self):
        """It ended with no report of a rollout."""
        if self.ending.verdict == "remote-error":
            keep(3, self.run.of("expire", "blind"), "a fault that passes was not retried")
        elif self.ending.verdict == "superseded":
            keep(3, self.has_rival, "superseded, though nobody else deployed")
        else:
            self._refusal()
        keep(3, self.reports or not self.run.calls(*TOUCHES), "it does not say what was done")

    def _refusal(self):
        run, intent = self.run, self.intent
        words = [*intent.refusals, *(["on hold"] if intent.is_held or run.of("hold") else [])]
        words += ["image_mode"] if run.of("takeover") else []
        words += (
            ["last good release"] if any(not rival.release.is_healthy for rival, _ in rivals_in(run)) else []
        )
        is_right = any(word in self.ending.text for word in words)
        keep(4 if intent.is_rollback else 3, is_right, f"{intent.verb} refused for no reason")

    def _split(self):
        """With a repository each, only this run's own release shows what belongs together."""
        run, intent, members = self.run, self.intent, self.shop.members
        is_release = len(intent.goals) == len(members) > 1 and intent.verb != "up"
        if not (is_release and self.reports) or run.of("expire", "blind"):
            return
        rivals = rivals_in(run)
        is_clear = not any(one.is_under_way and not one.runs(one.release) for one in self.now.values())
        is_clear &= all(self._could_see(rival.member, happened) for rival, happened in rivals)
        if not self.shop.set_up.shares_repository:
            is_clear &= _on_one_tag(self.before) and not any(rival.moves for rival, _ in rivals)
            is_clear &= len({goal.tag for goal in intent.goals.values()}) == 1
        if not is_clear or any(not one.content.is_healthy for one in self.now.values()):
            return
        if _on_one_tag(self.now):
            keep(6, "split" not in self.ending.text, "it reports a split, and there is none", self.now)
        else:
            # A digest cannot be told from a tag that no task runs yet.
            cannot_compare = not self.shop.set_up.shares_repository or len(rivals) > 1
            is_listed = cannot_compare and "They are left with" in self.ending.text
            keep(
                6,
                is_listed or "split" in self.ending.text,
                "it leaves a split, and does not say so",
                self.now,
            )


def _on_one_tag(snapshots):
    return len({one.release.tag for one in snapshots.values()}) == 1


def judge_dry_run(dry, real, *, is_first):
    judge_ending(dry)
    keep(5, not dry.calls(*WRITES, "PutImage", "TagResource"), "a dry run wrote")
    first_write = min(map(real.answered.index, real.calls(*WRITES)), default=len(real.answered))
    if real.ending.verdict == "killed" or any(found.calls <= first_write for found in real.happened):
        return
    # A first read that lags may not show what the run before it wrote.
    if real.reads_lag and (not is_first or real.has_written_blind or real.began_misled):
        return
    planned, taken = ([report["step"] for report in run.ending.reports] for run in (dry, real))
    if "stop" in planned and real.has_outlasted_a_deployment:
        return
    if not dry.ending.ok:
        # What it must wait for may turn out otherwise than a dry run supposes.
        keep(5, not real.ending.ok or real.happened or "wait" in taken, "only the dry run refused")
    elif taken:
        is_same = all(step in (None, other) for step, other in zip(taken, planned, strict=True))
        keep(5, is_same, "the dry run named another step", planned)
    elif not real.happened:
        keep(5, "wait" in planned, "the dry run did not refuse")
