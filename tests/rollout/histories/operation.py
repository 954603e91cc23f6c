"""One `up`, `deploy` or `rollback` in a history, from a service at rest until it is at rest again."""

from tests.rollout.histories.attempts import WRITES, Attempt
from tests.rollout.histories.judge import CUT_SHORT, judge_attempt, judge_dry_run, rightful_releases
from tests.rollout.histories.troubles import Troubles
from tests.support.cli import on_service


class Operation:
    def __init__(self, history):
        self.history = history
        self.box, self.dice, self.seen, self.ledger = history.box, history.dice, history.seen, history.ledger
        self.chance, self.note = history.chance, history.note
        self.troubles = Troubles(history)

    def run(self, intend, work):
        """Run it, perhaps disturbed. If it is cut short, perhaps run it again. `intend` gets the service as it is."""
        ledger, at_rest = self.ledger, self.history.now
        if self.chance(self.history.unrest / 5):
            self.history.release_rival(self.dice.choice(["healthy", "crash"]), wait=False)
            self.box.clock.advance(self.dice.choice([0, 20, 80, 500, 900]))
            self.history.last_deploy = "unclear"
        if is_held := self.chance(self.history.unrest / 12):
            self.note("on hold")
            self.troubles.hold()
        done = []
        while not done or (len(done) == 1 and done[0].of(*CUT_SHORT) and self.chance(0.7)):
            if done:
                self.box.clock.advance(self.dice.choice([0, 0, 50, 3000]))
            ledger.catch_up()
            before = ledger.look()
            intent = intend(before)
            intent.is_held = is_held or any(attempt.of("hold") for attempt in done)
            if not done:
                allowed = {ledger.present, before.content.release}
            done.append(self.run_and_judge(intent, work, before, is_first=not done))
            allowed = rightful_releases(done[-1], intent, allowed)
        self.box.settle()
        ledger.catch_up()
        self.judge_rest(done, intent, at_rest, allowed)
        self.recover(done, intent, at_rest)

    def run_and_judge(self, intent, work, before, *, is_first):
        ledger, dry = self.ledger, None
        if intent.verb != "up" and self.chance(0.5):
            dry = Attempt(self.box).run(lambda: work("--dry-run"))
        was_clean = intent.verb == "up" and self.history.is_clean and before == self.history.now and is_first
        self.troubles.weather()
        attempt = self.history.attempt(work, self.troubles.choose(intent) if is_first else ())
        ending = attempt.ending
        if intent.verb.startswith("rollback"):
            sent = [call.params.get("taskDefinition") for call in attempt.calls("UpdateService")]
            ledger.rollbacks |= {
                revision
                for revision in filter(None, sent)
                if ledger.content(revision).release == intent.release != ledger.present
            }
        if ending.verdict == "rolled-back" and ending.revision not in ledger.completed:
            ledger.failed.add(ending.revision)
        present = ledger.present
        completed = ledger.catch_up()
        now = ledger.look()
        judge_attempt(attempt, intent, ledger, before, now)
        if dry:
            judge_dry_run(dry, attempt)
        if before == self.history.now and not attempt.happened and ending.ok:
            is_there = was_clean or (intent.verb != "up" and intent.release == present)
            most = 0 if is_there else 1
            deployments = [call for call in attempt.calls("UpdateService") if "taskDefinition" in call.params]
            assert len(completed) <= most and len(deployments) <= most, "promise 2: too many deployments"
            assert not is_there or not attempt.calls(*WRITES), "promise 2: nothing had changed"
        self.remember(attempt, intent, before, has_moved=ledger.present != present)
        return attempt

    def remember(self, attempt, intent, before, *, has_moved):
        """How the last deploy ended, which decides whether `rollback` refuses."""
        is_plain = before == self.history.now and not attempt.happened
        if attempt.of("rival", "takeover", "zero") or before.is_under_way:
            self.history.last_deploy = "unclear"
        elif attempt.ending.ok and has_moved:
            self.history.last_deploy = "succeeded"
        elif intent.verb == "deploy" and attempt.calls(*WRITES):
            is_another = intent.release != self.ledger.present
            has_failed = is_plain and is_another and attempt.ending.verdict in ("rolled-back", "failed")
            self.history.last_deploy = "failed" if has_failed else "unclear"
        elif attempt.calls(*WRITES):
            self.history.doubt_last_deploy()
            if not intent.can_run:
                self.history.last_deploy = "unclear"

    def judge_rest(self, done, intent, before, allowed):
        """Promise 1, now that ECS has come to rest: every field has its owner's value."""
        now, last = self.ledger.look(), done[-1]
        happened = {found.name for attempt in done for found in attempt.happened}
        content = now.content
        assert content.release in allowed, f"promise 1: {content.release} runs, not one of {allowed}"
        if "zero" not in happened:
            assert now.is_serving and content.is_healthy, f"promise 3: it came to rest on {now}"
        is_up = intent.verb == "up"
        if "takeover" not in happened and content.configuration != before.content.configuration:
            assert is_up, f"promise 1: a release changed the configuration to {content}"
            memory, variables, _ = intent.code
            is_declared = (content.memory, content.variables["LEVEL"]) == (memory, variables["LEVEL"])
            assert is_declared, f"promise 1: the configuration became {content}"
        if last.ending.ok and not last.happened and content.is_healthy:
            assert intent.is_met_by(content), f"promise 3: success, but it came to rest on {content}"
        counts = {0 if "zero" in happened else before.count}
        if (is_up or "takeover" in happened) and not self.history.is_autoscaled:
            declared = self.history.stack.args["desired_count"]
            counts = {declared} if last.ending.ok and not last.of("zero") else {*counts, declared}
        assert now.count in counts, f"promise 1: the count is {now.count}, not one of {counts}"

    def recover(self, done, intent, before):
        """Leave a service that serves, with no hold, whose image the pipeline owns."""
        last = done[-1]
        if intent.is_held or last.of("hold"):
            on_service(self.box, "release")
        if last.of("takeover"):
            self.history.stack.container()["image_mode"] = "pipeline"
            self.history.stack.up()
        if any(attempt.of("zero") for attempt in done):
            if not self.ledger.look().content.is_healthy:
                self.history.release_rival(wait=True)
            self.seen.update(desiredCount=before.count)
            self.history.is_clean = False
        elif intent.verb == "up" and last.ending.ok and not last.of("rival"):
            return self.history.rest(up_succeeded=True)
        if intent.verb == "up" or last.of("takeover"):
            self.history.is_clean = False
        return self.history.rest()
