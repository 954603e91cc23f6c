"""What others do to a service, and AWS to its callers, in the middle of a run."""

from tests.rollout.histories.attempts import WRITES, Attempt, Disturbance
from tests.rollout.histories.judge import CUT_SHORT, Rival

HOLD = "steady-ecs:hold"


class Troubles:
    def __init__(self, history):
        self.history = history
        self.box, self.dice, self.seen, self.ledger = history.box, history.dice, history.seen, history.ledger
        self.chance, self.note = history.chance, history.note

    def choose(self, intent):
        found = [self.at_worst_moment(intent)] if self.chance(self.history.unrest / 2) else []
        while len(found) < 3 and self.chance(self.history.unrest / (1 + len(found) / 2)):
            name = self.dice.choice(["rival"] * 6 + [*CUT_SHORT, "kill", "expire", "retry", "retry", "zero"])
            if intent.migration and self.chance(0.4):
                name = self.dice.choice(["hold", "takeover"] if intent.verb == "deploy" else ["hold"])
            if name in ("rival", "retry") or all(name != other.name for other in found):
                found.append(self.disturbance(name, found))
        if any(one.name == "takeover" for one in found):
            return [one for one in found if one.name == "takeover"]
        return found

    def at_worst_moment(self, intent):
        """Chance alone would seldom hit these."""
        update = ("UpdateService",)
        if not intent.can_run:
            nth = self.dice.randrange(3)
            if nth == 0:
                return Disturbance("zero", self.drop_to_zero, update, 1, after=True)
            self.box.faults.deny("StopServiceDeployment")  # The way back is then a second write of ours.
            return Disturbance("rival", self.race, update, nth)
        name = self.dice.choice(
            ["kill", "expire"] if intent.verb == "rollback" else ["rival", "blind", "expire"]
        )
        happen = self.race if name == "rival" else getattr(Attempt, name)
        return Disturbance(name, happen, update, 1, after=intent.verb != "rollback")

    def disturbance(self, name, others):
        dice, update = self.dice, ("UpdateService",)
        if name in ("hold", "takeover"):
            happen = self.hold if name == "hold" else self.take_over
            return Disturbance(name, happen, (dice.choice(["RunTask", "RegisterTaskDefinition"]),), 1)
        if name == "retry":
            happen = dice.choice([Attempt.lose_request, Attempt.lose_answer])
            return Disturbance(name, happen, dice.choice([update, update, WRITES]), dice.randint(1, 2))
        if name == "zero":
            return Disturbance(name, self.drop_to_zero, update, 1, after=True)
        happen = self.race if name == "rival" else getattr(Attempt, name)
        where = dice.choice(["update", "update", "write", "call", "after"])
        if where == "call":
            return Disturbance(name, happen, (), dice.randint(2, 45))
        operations = WRITES if where == "write" else update
        nth = dice.choice([1, 1, 2, 2, 3] if others or where == "write" else [1, 1, 1, 2])
        return Disturbance(name, happen, operations, nth, after=where == "after")

    def race(self, attempt, call):
        if attempt.answered[-1:] == [call] and self.chance(0.5):
            self.box.settle(200)  # Ours may complete, unseen.
        return self.history.release_rival("crash" if self.chance(0.15) else "healthy", wait=self.chance(0.4))

    def hold(self, *_):
        tag = {"key": HOLD, "value": "failover"}
        self.seen.ecs.tag_resource(resourceArn=self.seen.service["serviceArn"], tags=[tag])

    def drop_to_zero(self, _attempt, _call):
        """Returns the revisions whose tasks had crashed by then."""
        self.box.clock.advance(self.dice.choice([0, 35, 70, 70]))
        ecs = self.seen.ecs
        stopped = ecs.list_tasks(cluster="sandbox", serviceName="web", desiredStatus="STOPPED")["taskArns"]
        tasks = ecs.describe_tasks(cluster="sandbox", tasks=stopped)["tasks"] if stopped else []
        self.seen.update(desiredCount=0)
        return {task["taskDefinitionArn"] for task in tasks if task["stopCode"] == "EssentialContainerExited"}

    def take_over(self, attempt, _call):
        """The code takes the image back from the pipeline."""
        stack, image = self.history.stack, self.history.new_release().image
        stack.args["before_rollout"] = None
        self.history.variables.pop("SANDBOX_BEHAVIOUR", None)
        stack.container().update(image=image.reference, image_mode="follow")
        self.history.intent_of_up()
        self.box.faults.clear()  # Its threads must not meet this attempt's hooks.
        stack.up()
        attempt.listen()
        now = self.ledger.look()
        return Rival(now.content.release, now.revision, True)

    def weather(self):
        """Faults that no run should notice."""
        if self.chance(self.history.unrest / 6):
            self.note("flaky")
            self.box.faults.flaky(6, seed=self.dice.randrange(1000))
        elif self.chance(self.history.unrest / 6):
            self.note("stale reads")
            self.box.faults.stale_reads(self.dice.randint(1, 4))
        elif self.chance(self.history.unrest / 2):
            self.note("ECS may not be asked to roll back")
            self.box.faults.deny("StopServiceDeployment")
