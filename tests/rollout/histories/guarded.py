"""A random history of releases that pause before traffic, or answer with errors. It has its own steps and judge.

`web` and `api` have a load balancer, alarms on their errors and perhaps a pause. `worker` has none of these.
Unlike other histories, a step may leave a release paused for the next one to find.
"""

from copy import deepcopy

from tests.rollout.histories import runs
from tests.rollout.histories.judge_run import judge_ending
from tests.rollout.histories.promises import keep
from tests.rollout.histories.runs import VERIFY, Disturbance, Run
from tests.rollout.histories.shop import SetUp
from tests.support.networks import guarded, pause_hook

_CONTINUE = "ContinueServiceDeployment"
_PAST_EXPIRY = 25 * 3600


def set_up(dice):
    names = dice.choice([("web",), ("web",), ("web", "worker"), ("web", "api"), ("web", "api", "worker")])
    return SetUp(names, True, False, ())


class GuardedHistory:
    def __init__(self, stage, dice):
        self.stage, self.dice, self.shop, self.box = stage, dice, stage.shop, stage.box
        self.account, self.members = stage.account, stage.shop.members
        strategy = dice.choice(["ROLLING", "BLUE_GREEN", "BLUE_GREEN", "CANARY", "CANARY", "LINEAR"])
        self.guarded = [member for member in self.members if member.name != "worker"]
        self.pausing = self.guarded if strategy != "ROLLING" and dice.random() < 0.85 else []
        for member in self.guarded:
            hooks = [pause_hook()] * bool(self.pausing)
            member.args["settings"] = guarded(
                self.box, member.name, strategy, hooks=hooks, max_error_percent=2
            )
        stage.log.append(f"{self.shop.set_up.names}, {strategy}, pausing: {self.pausing}")
        self.approved = {self.shop.web.declared.tag}
        """The releases that may get production traffic."""
        self.latest = self.shop.web.declared.tag
        """The tag of the last release that was deployed."""
        keep(3, self._run(self._up()).ending.ok, "a first `up` failed")
        self.box.settle()
        self.strategies, self._was_ever_cut_short = self._strategies(), False

    def step(self):
        weights = {self.deploy: 6, self.restart: 1, self.rollback: 1, self.edit_and_up: 1, self.go_on: 0.5}
        if self._paused():
            weights |= {self.deploy: 2, self.go_on: 6, self.rollback: 2, self.let_it_expire: 1}
        (action,) = self.dice.choices(list(weights), list(weights.values()))
        self.stage.log.append(action.__name__)
        action()
        self._rest()

    # Steps.

    def deploy(self):
        behaviour = self.dice.choice(["healthy", "healthy", "healthy", "errors", "errors", "crash"])
        release, verify = self.shop.new_release(behaviour)[self.shop.web], self._some_verify()
        self.stage.note(f"{release.tag}, {behaviour}, --verify {verify}")
        self.latest, was_at_rest = release.tag, not self._paused()
        if verify == "true":
            self.approved.add(release.tag)
        before = self._look()
        run = self._disturbed_and_retried("deploy", "--tag", release.tag, verify=verify)
        self._judge_release(run, release, verify, waits=bool(self.pausing) and not verify)
        if run.ending.verdict == "rolled-back" and was_at_rest and self._was_undisturbed:
            keep(6, self._tags() == self._tags(before), "a member kept a release that failed", self._look())

    def go_on(self):
        paused, verify = self._paused(), self._some_verify()
        tag = self.dice.choice([self.latest, self.latest, None, "v1"])
        release = paused[0].look().release if paused else None
        # A killed `deploy` can leave the members paused on two releases. Neither may go on.
        is_meant = len({one.look().release.tag for one in paused}) == 1 and tag in (None, release.tag)
        is_half_taken_back = is_meant and any(
            one.look().release != release and self.account.was_given(one.place, release)
            for one in self.pausing
        )
        self.stage.note(f"--to {tag}, --verify {verify}")
        if is_meant and verify != "false":
            self.approved.add(release.tag)
        run = self._disturbed_and_retried("continue", *["--to", tag] * bool(tag), verify=verify)
        if is_meant and is_half_taken_back:
            keep(6, not run.ending.ok and not run.calls(_CONTINUE), "it continued a release that has failed")
        elif is_meant:
            self._judge_release(run, release, verify, waits=False)
            if run.ending.verdict == "rolled-back" and self._was_undisturbed:
                keep(6, release.tag not in self._tags(), "a member kept a release that failed", self._look())
        elif paused:
            keep(1, not run.ending.ok and not run.calls(_CONTINUE), "it continued another release")
        elif run.ending.ok and tag:
            keep(3, tag in self._tags(), "it reports success for a release that does not run", self._look())

    def rollback(self):
        left = [member.look().release.tag for member in self._paused()]
        named = [one.look().revision.rpartition("/")[2] for one in self._paused()[: self.dice.randrange(2)]]
        run = self._run(self._command("rollback", *(f"--from={name}" for name in named)))
        keep(3, run.ending.verdict != "paused", "rollback waits for a person")
        if left:
            keep(4, run.ending.ok, "a paused release could not be rolled back")
            # Of two paused releases, only the named or the newer one goes back.
            is_gone = left[0] not in self._tags() if named else not set(left) <= set(self._tags())
            keep(6, is_gone, "a member kept the release that was paused", self._look())

    def restart(self):
        paused, before = self._paused(), self._look()
        run = self._run(self._command("restart"))
        keep(1, self._tags() == self._tags(before), "restart changed the release")
        if paused:
            keep(1, run.ending.is_refusal and self._paused() == paused, "restart touched a paused release")
        elif all(now.release.is_healthy for now in before.values()):
            keep(3, run.ending.ok, "restart failed, or waits for a person")

    def edit_and_up(self):
        """Somebody continues each pause at which `up` waits."""
        web, paused, before = self.shop.web, self._paused(), self._look()
        if not all(now.release.is_healthy for now in before.values()):
            return
        self.approved |= {member.look().release.tag for member in paused}
        web.args["memory"] = 1024 if web.args["memory"] == 512 else 512
        run = self.stage.start(self._up())
        for _ in range(3):
            self.stage.turns.sleep(4000)  # Longer than its deadline.
            if self._paused():
                self._run(self._command("continue", "--no-wait"))
        keep(3, self.stage.finish(run).ending.ok, "up did not wait at the pause")
        # What was paused is usually the latest release, but may be the way back of a run that was killed.
        expected = [before[paused[0]].release.tag] * len(self.members) if paused else self._tags(before)
        keep(1, self._tags() == expected, "up changed the release", self._look())
        keep(3, web.look().content.memory == web.args["memory"], "success, but the change does not run")

    def let_it_expire(self):
        self.box.clock.advance(_PAST_EXPIRY)
        run = self._run(self._command("continue", "--to", self.latest))
        keep(3, not run.ending.ok, "it reports success for a release whose pause has expired")
        keep(
            6,
            self.latest not in self._tags() or self.latest in self.approved,
            "an expired pause left a split",
        )

    # Running.

    def _up(self, **options):
        stacks = [member.stack for member in self.members]
        return lambda: runs.up(self.box, [stack.declare for stack in stacks], stacks=stacks, **options)

    def _command(self, verb, *arguments):
        return lambda: runs.command(self.box, verb, *self.shop.choice(self.members), *arguments)

    def _some_verify(self):
        return self.dice.choice([None, None, None, "true", "true", "false"])

    def _run(self, work, disturbances=()):
        watching = Disturbance("first continue", lambda *_: self._not_yet_paused(), (_CONTINUE,), 1)
        run = self.stage.run(work, [*disturbances, watching])
        judge_ending(run)
        for found in run.of(watching.name):
            keep(6, not found.detail, "a member went on before all had reached the pause", found.detail)
        return run

    def _disturbed_and_retried(self, *arguments, verify):
        work, dice = self._command(*arguments, *["--verify", verify] * bool(verify)), self.dice
        name = dice.choice([None] * 5 + ["kill", "kill", "expire", "lose_request", "lose_answer"])
        operations = dice.choice([("UpdateService",), (_CONTINUE,), (_CONTINUE,), ()])
        is_cut = name in ("kill", "expire")
        if name == "kill" and verify and dice.random() < 0.3:
            operations = (VERIFY.operation,)
        nth = dice.randint(1, len(self.members) if operations else 60 * len(self.members))
        troubles = (
            [Disturbance(name, getattr(Run, name), operations, nth, is_cut and dice.random() < 0.5)]
            if name
            else []
        )
        run = self._run(work, troubles if is_cut or operations else ())
        self._was_undisturbed = not run.of(*runs.CUT_SHORT)
        self._was_ever_cut_short |= not self._was_undisturbed
        if not self._was_undisturbed and dice.random() < 0.7:
            self.box.clock.advance(dice.choice([0, 50, 3000]))
            return self._run(work)
        return run

    # Judging.

    def _look(self):
        return {member: member.look() for member in self.members}

    def _tags(self, looks=None):
        return [now.release.tag for now in (looks or self._look()).values()]

    def _strategies(self):
        return [
            deepcopy(self.account.service(one.place).fields["deploymentConfiguration"])
            for one in self.guarded
        ]

    def _paused(self):
        return [member for member in self.members if "AWAITING_ACTION" in self.account.pauses(member.place)]

    def _not_yet_paused(self):
        return [one for one in self.pausing if one.look().is_under_way and not self.account.pauses(one.place)]

    def _judge_release(self, run, release, verify, *, waits):
        ending, now = run.ending, self._look()
        if ending.ok:
            is_running = all(one.is_serving and one.release.tag == release.tag for one in now.values())
            keep(3, is_running and not self._paused(), "success, but it does not serve", now)
            keep(3, verify != "false", "success, though --verify fails")
            # ECS ignores an alarm that already fires, as it does if a run that was cut short left errors behind.
            has_errors = any(not one.release.is_healthy for one in run.before.values())
            is_unguarded = ("already firing" in ending.text and has_errors) or not self._was_undisturbed
            keep(3, release.is_healthy or is_unguarded, "success, though it answers with errors")
        if ending.verdict == "paused":
            keep(3, waits and self._paused() == self.pausing, "it says paused, and is not", now)
        if not self._was_undisturbed:
            return
        if release.behaviour != "crash" and waits:
            keep(3, ending.verdict == "paused", "it did not end at the pause")
        elif release.is_healthy and verify != "false":
            keep(3, ending.ok, "a good release failed")
        elif not ending.ok:
            keep(3, ending.verdict == "rolled-back", "a bad release was not taken back")
            if release.behaviour == "errors" and verify != "false":
                causes = [report["diagnosis"]["cause"] for report in ending.reports]
                keep(3, "alarm" in causes, "the report does not name the alarm", causes)

    def _rest(self):
        self.box.settle()
        for member in (one for one in self.members if self.pausing and one not in self.pausing):
            tag = member.look().release.tag
            keep(
                6,
                tag in self.approved,
                "a member without a pause took a release that nobody had approved",
                tag,
            )
        for member in self.pausing:
            early = self.account.tags_with_traffic(member.place) - self.approved
            keep(1, not early, "a release got traffic that nobody had approved", early)
        paused = self._paused()
        status = self._run(lambda: runs.command(self.box, "status", *self.shop.choice([self.shop.web])))
        says_paused = bool((status.ending.document["rollout"] or {}).get("pause"))
        keep(3, says_paused == (self.shop.web in paused), "status is wrong about the pause")
        # A run that is cut short as it goes back leaves the strategy for the next rollout to restore.
        lacks_strategy = self._strategies() != self.strategies
        keep(1, self._was_ever_cut_short or not lacks_strategy, "a service lost its strategy")
        if self.dice.random() < 0.3:
            preview = self._run(self._up(preview=True)).ending
            is_right = preview.ok and bool(preview.document["changed"]) == lacks_strategy
            keep(2, is_right, "the preview is wrong about what will change", preview.document)
