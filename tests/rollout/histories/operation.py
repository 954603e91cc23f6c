"""One operation in a history, from services at rest until they are at rest again."""

from tests.rollout.histories.judge_migrations import judge_migrations
from tests.rollout.histories.judge_run import RunJudge, judge_dry_run
from tests.rollout.histories.model import BREAKS
from tests.rollout.histories.promises import Broken, keep, rivals_in
from tests.rollout.histories.runs import CUT_SHORT, WRITES
from tests.rollout.histories.troubles import Troubles


class Operation:
    """`intend` turns the members as they are into an `Intent`. `work` takes more options and returns an `Ending`."""

    def __init__(self, history, intend, work, *, retry=None, is_calm=False):
        """`retry` is another way to run the same after a kill. Nothing disturbs a calm operation."""
        self.history, self.shop, self.stage = history, history.shop, history.stage
        self._intend, self._work, self._retry = intend, work, retry
        self._unrest = 0 if is_calm else history.unrest
        self._troubles = Troubles(history, self._unrest)
        self.runs = []
        self._completed_before = {found for one in self.shop.members for found in one.ledger.ever_completed}
        self._broken_before = len(self.stage.broken)

    def run(self):
        """Runs it, perhaps disturbed. If it is cut short, perhaps runs it again. Returns the last run."""
        history, members, runs = self.history, self.shop.members, self.runs
        at_rest, intent = history.now, None
        self._troubles.beforehand()
        while not runs or (len(runs) == 1 and runs[0].of(*CUT_SHORT) and history.chance(0.7)):
            if runs:
                history.box.clock.advance(history.dice.choice([0, 0, 50, 3000]))
            before = history.look()
            undecided = intent.undecided if runs else []
            intent = self._intend(before)
            intent.undecided = [*intent.undecided, *undecided]
            intent.is_held = self._troubles.is_held and self.shop.web in intent.members
            if any(
                rival.kind == "rollback" for rival in self._rivals()
            ):  # The ledger does not know of it yet.
                intent.refusals.append("no earlier release")
                if intent.verb == "rollback":  # Then a second one goes further back.
                    intent.goals, intent.undecided, intent.is_certain = {}, list(intent.members), False
            if not runs:
                first, new = before, self._new_to(intent)
                earlier = {one: {one.ledger.present, before[one].release} for one in members}
                if self._troubles.has_head_start and not intent.is_good:  # That run's release goes back too.
                    earlier = {one: earlier[one] | {at_rest[one].release} for one in members}
                allowed = self._first = dict(earlier)
                repeated = {
                    one: one.ledger.target for one in members if before[one].release == intent.goals.get(one)
                }
            self._run_and_judge(intent, before)
            # A repeated release that fails on one member is also taken off those that had it already.
            for member in repeated if runs[-1].of("blind") and not runs[-1].ending.ok and members[1:] else ():
                earlier[member] = earlier[member] | {repeated[member]}
                allowed[member] = allowed[member] | {repeated[member]}
            allowed = {one: self._rightful(one, intent, allowed[one]) for one in members}
        history.box.settle()
        now = history.look()
        with self.stage.judging():
            judge_migrations(runs, intent, new, first)
        with self.stage.judging():
            for member in members:
                self._judge_release(member, intent, now[member], earlier[member], allowed[member])
                self._judge_other_fields(member, intent, at_rest[member], now[member])
        for member in members if not self._happened("zero") else ():
            if not now[member].is_well and now[member].revision in [
                one.revision for one in self._rivals(member) if one.kind == "release"
            ]:
                # A rival's crashing release interrupted ECS's rollback, which left ECS nothing to return to.
                history.others.release(member, wait=True)
                now = history.look()
                history.forget_piles()
            keep(3, now[member].is_well, "it came to rest on what does not serve", now[member])
        self._recover(intent, at_rest, now)
        return runs[-1]

    def _new_to(self, intent):
        content = self.history.account.content
        ran = {
            one: {content(found).release.tag for found in one.ledger.ever_completed} for one in intent.goals
        }
        return [member for member, goal in intent.goals.items() if goal.tag not in ran[member]]

    def _happened(self, *names):
        return any(run.of(*names) for run in self.runs)

    def _rivals(self, member=None):
        return [rival for run in self.runs for rival, _ in rivals_in(run, member)]

    def _run_and_judge(self, intent, before):
        history, stage, is_first, dry = self.history, self.stage, not self.runs, None
        is_at_rest = is_first and before == history.now
        if intent.verb.split()[0] in ("deploy", "rollback", "promote") and history.chance(0.3):
            dry = stage.run(lambda: self._work("--dry-run"))
        work = self._work
        if not is_first and self._retry and history.chance(0.5):
            work, intent.members = self._retry
            intent.goals = {member: intent.goals[member] for member in intent.members}
            intent.is_held &= self.shop.web in intent.members
            dry = None
        presents = {member: member.ledger.present for member in self.shop.members}
        self._troubles.weather()
        self.runs.append(run := stage.run(work, self._troubles.choose(intent) if is_first else ()))
        self._note_in_ledgers(run, intent)
        now = history.look()
        with stage.judging():
            RunJudge(run, intent, before, now).judge()
            if dry:
                judge_dry_run(dry, run, is_first=is_first)
            if is_at_rest and not run.happened and run.ending.ok:
                self._judge_economy(run, intent, before)
        has_moved = any(member.ledger.present != present for member, present in presents.items())
        self._remember_ending(run, intent, is_plain=is_at_rest and not run.happened, has_moved=has_moved)

    def _note_in_ledgers(self, run, intent):
        content = self.history.account.content
        for member in intent.members:
            ledger = member.ledger
            if intent.is_rollback:
                sent = {one.revision for one in run.deployed if one.place == member.place}
                # It meant only to stop a deployment. A new revision is a rollback too, if that completed first.
                if intent.goals.get(member) == ledger.present:
                    sent -= self.history.now[member].known_revisions
                ledger.rollbacks |= {one for one in sent if content(one).release == intent.goals.get(member)}
            for report in run.ending.reports:
                is_new = report["revision"] not in self.history.now[member].known_revisions
                if (
                    report["verdict"] == "rolled-back"
                    and report["service"]["name"] == member.place[1]
                    and is_new
                ):
                    ledger.failed.add(report["revision"])

    def _judge_economy(self, run, intent, before):
        """A change makes one revision and one deployment, and no change makes none."""
        if run.reads_lag and run.has_written_blind:
            return  # Its first read did not show the last deployment, which it then overwrote.
        for member in (one for one in intent.members if one not in intent.undecided):
            if intent.verb == "up":
                is_there = self.history.is_clean
            else:
                is_there = intent.goals.get(member, before[member].release) == before[member].release
            most = 0 if is_there and intent.verb != "restart" else 1
            sent = [one for one in run.deployed if one.place == member.place]
            family = member.place[1]
            made = [call for call in run.calls("RegisterTaskDefinition") if call.params["family"] == family]
            if most == 0:
                keep(
                    2,
                    not sent and (not made or run.began_misled),
                    f"{intent.verb} deployed what already runs",
                )
            keep(2, len(sent) <= 1, "one change made several deployments")
        if intent.verb == "up" and self.history.is_clean:
            keep(2, not run.calls(*WRITES), "up wrote, though nothing had changed")

    def _remember_ending(self, run, intent, *, is_plain, has_moved):
        """How the last deploy ended, which decides whether `rollback` refuses."""
        history, verdict = self.history, run.ending.verdict
        if run.of("rival", "takeover", "zero") or self._troubles.has_head_start:
            history.last_deploy = "unclear"
        elif run.ending.ok and has_moved and intent.members == self.shop.members:
            history.last_deploy = "succeeded"
        elif intent.verb in ("deploy", "promote") and run.calls(*WRITES):
            is_another = intent.goals.get(self.shop.web) != self.shop.web.ledger.present
            has_failed = is_plain and is_another and verdict in ("rolled-back", "failed")
            history.last_deploy = "failed" if has_failed and not self.shop.is_application else "unclear"
        elif run.calls(*WRITES):
            history.doubt_last_deploy()
            if not intent.is_good:
                history.last_deploy = "unclear"

    def _rightful(self, member, intent, earlier):
        """The releases that a member may come to rest on after the last run, if it could on `earlier` before."""
        run, goal = self.runs[-1], intent.goals.get(member)
        ours = {goal} if goal and (goal.is_healthy or run.of("zero") or not member.has_tasks) else set()
        allowed = earlier | ours
        moves = [(rival, happened) for rival, happened in rivals_in(run, member) if rival.moves]
        for rival, happened in moves:
            is_sure = rival.release.is_healthy and (rival.waited or rival is moves[-1][0])
            allowed = {rival.release} | (
                set() if is_sure and not self._may_be_lost(rival, happened, intent) else allowed
            )
            # Their rollback only left a later release, for ours, which has then failed its proof.
            if rival.kind == "rollback" and rival.release == goal and intent.verify_fails:
                allowed |= earlier
            # A named release follows another tool's. `rollback` gives way to others, and they give way to it.
            follows = intent.verb == "rollback --to" or "rollback" not in (intent.verb, rival.kind)
            # One that only stopped a deployment has left the service as this run found it.
            is_before_ours = all(sent.calls >= happened.calls for sent in run.deployed)
            follows |= (
                rival.kind == "rollback"
                and rival.release in earlier
                and (intent.verb == "rollback" or is_before_ours)
            )
            if follows and run.calls("UpdateService", of=member, since=happened.calls):
                allowed |= ours
        return allowed | self._put_back_over_a_rollback(member, intent)

    def _put_back_over_a_rollback(self, member, intent):
        """The release that our write overwrote, if the only later move was a rollback from our own release.

        Whoever rolled back never saw that release. They wanted ours gone, which putting it back also does.
        """
        run = self.runs[-1]
        moves = [(rival, happened) for rival, happened in rivals_in(run, member) if rival.moves]
        if len(moves) < 2:
            return set()
        (theirs, released), (rollback, rolled_back) = moves[-2:]
        is_overwritten = any(
            sent.place == member.place and released.calls <= sent.calls < rolled_back.calls
            for sent in run.deployed
        )
        leaves_ours = rollback.kind == "rollback" and rollback.left == intent.goals.get(member)
        is_owed = theirs.kind == "release" and theirs.release.is_healthy and is_overwritten
        return {theirs.release} if is_owed and leaves_ours else set()

    def _may_be_lost(self, rival, happened, intent):
        """ECS has no compare-and-swap, so a write can overwrite a release. A run cut short cannot mend that."""
        run = self.runs[-1]
        own = run.calls("UpdateService", "DescribeServices", of=rival.member, since=happened.calls)
        is_overwritten = any(
            call.operation == "UpdateService" for call in own[: None if run.reads_lag else 1]
        )
        # A run that cannot see tasks builds on their release, but never learns that its own must be taken back.
        return is_overwritten and bool(run.of("kill", "expire") or (run.of("blind") and not intent.is_good))

    def _judge_release(self, member, intent, now, earlier, allowed):
        last, rivals = self.runs[-1], self._rivals(member)
        moves = [rival for rival in rivals if rival.moves]
        is_replaced = any(rival.moves and rival.release.is_healthy for rival, _ in rivals_in(last, member))
        if member in intent.undecided and not is_replaced:
            ran = {self.history.account.content(one).release.tag for one in self._completed_before}
            allowed = allowed | ({now.release} if now.release.tag in ran else set())
        if now.release not in allowed:
            kind = moves[-1].kind if moves else None
            keep(1, kind != "rollback", "somebody's rollback was overwritten", now)
            keep(1, kind is None, "somebody's release was overwritten", now)
            raise Broken(1, f"{intent.verb} left a release that nobody asked for", now)
        expected = {intent.goals.get(member), *self._put_back_over_a_rollback(member, intent)}
        if moves and moves[-1].release.is_healthy and now.release not in {moves[-1].release, *expected}:
            self._judge_named(member, moves[-1])
        if last.of(*CUT_SHORT) or self._happened("zero") or any(rival.moves for rival in self._rivals()):
            return
        if last.ending.ok and not self._rivals():
            keep(3, intent.is_met_by(member, now.content), "success, but it came to rest elsewhere", now)
        elif (
            last.ending.verdict in ("rolled-back", "failed") and not intent.is_good
        ) or last.ending.is_refusal:
            if len(self.runs) > 1 and (intent.verb == "up" or not last.deployed):
                return  # The first run may have completed this member.
            if intent.verb == "up" and self._only_configuration_failed(intent):
                return
            how = "a member kept a release that failed"
            how = f"under `up`, {how}" if intent.verb == "up" else f"{how}, once restarted" if rivals else how
            keep(6, now.release in earlier, how, {member: now})

    def _only_configuration_failed(self, intent):
        """A member whose image stays is no part of the release, so neither its crash nor its hold takes that back."""
        members, is_refused = self.shop.members, self.runs[-1].ending.is_refusal
        failing = [self.shop.web] if is_refused else [one for one in members if BREAKS in one.variables]
        is_release_good = (
            all(goal.is_healthy for goal in intent.goals.values()) and not intent.migration_fails
        )
        return (
            is_release_good and failing and all(intent.goals.get(one) in self._first[one] for one in failing)
        )

    def _judge_named(self, member, rival):
        """A release that was overwritten and is not back must be named, by that run, its retry or `status`."""
        status = self.history.command("status", members=[member])
        said = "\n".join(run.ending.text for run in (*self.runs, status))
        keep(1, rival.revision.rpartition("/")[2] in said, "an overwritten release was lost without a word")

    def _judge_other_fields(self, member, intent, before, now):
        last, content = self.runs[-1], now.content
        updates = [rival for rival in self._rivals() if rival.kind == "up"]
        is_up = intent.verb == "up" or bool(updates) or self._happened("takeover")
        # Another tool that reads a stale service copies an old configuration.
        is_theirs = any(run.reads_lag and rivals_in(run, member) for run in self.runs)
        if content.configuration != before.content.configuration and is_theirs:
            self.history.is_clean = False
        elif content.configuration != before.content.configuration:
            keep(1, is_up, "a release changed the configuration", content)
            declared = (member.args["memory"], member.variables["LEVEL"])
            keep(
                1,
                (content.memory, content.variables["LEVEL"]) == declared,
                "the configuration is nobody's",
                content,
            )
        if (
            any(one.member is member for one in updates)
            and len(self._rivals()) == 1
            and not last.of(*CUT_SHORT)
        ):
            keep(1, content.memory == member.args["memory"], "somebody's `up` was undone", content)
        counts = {0 if self._happened("zero") else before.count}
        wanted = member.args["desired_count"] if is_up and not member.is_autoscaled else None
        if intent.count is not None and member in intent.members:
            wanted = intent.count
        if wanted is not None:
            is_set = last.ending.ok and not self._happened("zero") and not updates
            # A read that lags may show the wanted count. Nothing else in ECS tells of a change of count.
            is_set &= not last.began_misled or bool(last.calls("UpdateService", of=member))
            counts = {wanted} if is_set else {*counts, wanted}
        keep(1, now.count in counts, "the count is nobody's", f"{now.count}, not one of {counts}")

    def _recover(self, intent, before, now):
        """Leaves services that serve, with no hold, whose images have their first owner."""
        history, last, web = self.history, self.runs[-1], self.shop.web
        self._forget_what_is_unclear(intent, now)
        if self._troubles.is_held:
            history.command("release", members=[web])
        if self._happened("takeover"):
            web.code["image_mode"] = "pipeline"
            history.plain_up()
        if self._happened("zero"):
            if not now[web].content.is_healthy:
                history.others.release(web, wait=True)
                web.ledger.forget(web.look().revision)
            web.stack.seen.update(desiredCount=before[web].count)
        is_applied = intent.verb == "up" and last.ending.ok and not self._happened("rival", "zero")
        is_applied &= not last.began_misled
        if intent.verb in ("up", "scale") or self._happened("takeover", "zero") or self._troubles.has_edited:
            history.is_clean = False
        history.rest(up_succeeded=is_applied)

    def _forget_what_is_unclear(self, intent, now):
        """Where more than one pile of releases would be right, the judge goes on from what runs."""
        content, rivals = self.history.account.content, self._rivals()
        is_unclear = any(rival.kind == "rollback" for rival in rivals)
        if len(self.stage.broken) > self._broken_before:
            is_unclear, self.history.last_deploy = True, "unclear"
        # A release may have completed and been taken back, with no report to say so.
        may_complete = self.shop.is_application or intent.proof
        is_unclear |= bool(may_complete and (rivals or (not intent.is_good and self._happened(*CUT_SHORT))))
        for member in self.shop.members:
            ledger = member.ledger
            has_completed_a_crash = any(not content(one).is_healthy for one in ledger.releases)
            is_overtaken = intent.is_rollback and any(rival.moves for rival in self._rivals(member))
            is_guess = intent.is_rollback and not intent.is_certain
            if is_unclear or has_completed_a_crash or is_overtaken or is_guess:
                has_way_back = (
                    is_overtaken and not is_unclear and ledger.is_whole and ledger.target is not None
                )
                has_way_back &= now[member].release != intent.goals.get(member)  # The rollback may have won.
                ledger.forget(now[member].revision, has_way_back=has_way_back)
            elif intent.is_rollback:
                ledger.has_way_back = False
