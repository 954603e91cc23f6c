"""Chooses what others do to the services, and AWS to its caller, before a run and in the middle of it."""

from functools import partial

from tests.rollout.histories.runs import CUT_SHORT, VERIFY, WRITES, Disturbance, Run

_UPDATE = ("UpdateService",)


class Troubles:
    def __init__(self, history, unrest):
        self.history, self.unrest = history, unrest
        self.box, self.dice, self.shop, self.others = history.box, history.dice, history.shop, history.others
        self.chance, self.note = history.chance, history.stage.note
        self.is_held = self.has_head_start = self.has_edited = False
        self._has_pipeline = not self.shop.set_up.code_owns_image

    def beforehand(self):
        if self._has_pipeline and self.chance(self.unrest / 5):
            member = self.dice.choice(self.shop.working)
            self.others.release(member, self.dice.choice(["healthy", "crash"]), wait=False)
            self.box.clock.advance(self.dice.choice([0, 20, 80, 500, 900]))
            self.has_head_start, self.history.last_deploy = True, "unclear"
        if self.chance(self.unrest / 12):
            self.note("on hold")
            self._hold()

    def weather(self):
        """Faults that no run should notice."""
        if self.chance(self.unrest / 6):
            self.note("flaky")
            self.box.faults.flaky(6, seed=self.dice.randrange(1000), when=self.history.stage.is_the_products)
        elif self.chance(self.unrest / 6):
            self.note("stale reads")
            self.box.faults.stale_reads(self.dice.randint(1, 4))
        elif self.chance(self.unrest / 2):
            self.note("ECS may not be asked to roll back")
            self.box.faults.deny("StopServiceDeployment")

    def choose(self, intent):
        if intent.proof == "stable-for" and not intent.can_run:
            return []  # Tasks that crash late would be left to crash for ever.
        migrates = intent.migration or (intent.goals and any(map(self.shop.migrates, intent.members)))
        found = []
        if (intent.proof or migrates) and not intent.is_rollback and self.chance(self.unrest * 0.6):
            found.append(self._while_it_waits(intent))
        elif self.chance(self.unrest / 2):
            found.append(self._at_worst_moment(intent))
        while len(found) < 3 and self.chance(self.unrest / (1 + len(found))):
            names = [*["rival"] * 5, *CUT_SHORT, "kill", "expire", "retry", "retry"]
            if intent.verb in ("deploy", "up") and not (self.shop.is_application or intent.proof):
                names.append("zero")
            if migrates and self.chance(0.4):
                can_take_over = intent.verb == "deploy" and not self.shop.is_application
                names = ["hold", "takeover"] if can_take_over else ["hold"]
            name = self.dice.choice(names)
            if name in ("rival", "retry") or all(name != other.name for other in found):
                found.append(self._at_random(name, intent, found))
        return [one for one in found if one.name == "takeover"] or found

    def _while_it_waits(self, intent):
        """During the migration, --verify or --stable-for."""
        race = partial(self._race, intent, ("release", "rollback", "rollback", "restart", "up"))
        if intent.proof == "verify":
            return Disturbance("rival", race, (VERIFY.operation,), 1)
        if intent.proof == "stable-for":
            return Disturbance(
                "rival", race, ("DescribeServices",), 2 * len(intent.members) + 1, when=_has_completed
            )
        if self.chance(0.3):
            return Disturbance("kill", Run.kill, ("RunTask",), 1, after=True)
        return Disturbance("rival", race, ("RunTask",), 1, after=True)

    def _at_worst_moment(self, intent):
        """Chance alone would seldom hit these."""
        race = partial(self._race, intent, ("release",))
        if not intent.can_run:
            nth = self.dice.randrange(3)
            if nth == 0 and not (self.shop.is_application or intent.proof):
                return Disturbance("zero", self._drop_to_zero, _UPDATE, 1, after=True)
            self.box.faults.deny("StopServiceDeployment")  # The way back is then a second write of ours.
            return Disturbance("rival", race, _UPDATE, nth or 1)
        name = self.dice.choice(["kill", "expire", "rival"] + ["blind"] * (not intent.is_rollback))
        happen = race if name == "rival" else getattr(Run, name)
        return Disturbance(name, happen, _UPDATE, 1, after=name == "rival" or not intent.is_rollback)

    def _at_random(self, name, intent, others):
        dice = self.dice
        if name in ("hold", "takeover"):
            happen = self._hold if name == "hold" else self._take_over
            return Disturbance(name, happen, (dice.choice(["RunTask", "RegisterTaskDefinition"]),), 1)
        if name == "retry":
            happen = dice.choice([Run.lose_request, Run.lose_answer])
            return Disturbance(name, happen, dice.choice([_UPDATE, _UPDATE, WRITES]), dice.randint(1, 2))
        if name == "zero":
            return Disturbance(name, self._drop_to_zero, _UPDATE, 1, after=True)
        kinds = (*["release"] * 6, "rollback", "restart")
        happen = partial(self._race, intent, kinds) if name == "rival" else getattr(Run, name)
        where = dice.choice(["update", "update", "write", "call", "after"])
        if where == "call":
            nth = dice.randint(2, 45 * len(intent.members))
            # What comes before the first read of the services is no race. An application is listed first.
            return Disturbance(name, happen, (), max(nth, 3) if self.shop.is_application else nth)
        operations = WRITES if where == "write" else _UPDATE
        nth = dice.choice([1, 1, 2, 2, 3] if others or where == "write" else [1, 1, 1, 2])
        return Disturbance(name, happen, operations, nth, after=where == "after")

    def _race(self, intent, kinds, run, call):
        if run.answered[-1:] == [call] and self.chance(0.5):
            self.box.settle(200)  # Ours may complete, unseen.
        kind = self.dice.choice(kinds) if self._has_pipeline else "restart"
        member, wait = self.dice.choice(self.shop.working), self.chance(0.5)
        if kind == "up" and intent.verb != "up" and self.history.is_clean:
            self.has_edited = True
            return self.others.update_memory(member)
        if kind == "rollback":
            return self.others.roll_back(wait=wait)
        if kind == "release":
            return [self.others.release(member, "crash" if self.chance(0.15) else "healthy", wait=wait)]
        return self.others.restart(member, wait=wait)

    def _hold(self, *_):
        self.is_held = True
        self.others.hold()

    def _take_over(self, *_):
        return self.others.take_over()

    def _drop_to_zero(self, *_):
        """Returns the revisions whose tasks had crashed by then."""
        web = self.shop.web
        self.box.clock.advance(self.dice.choice([0, 35, 70, 70]))
        crashed = self.history.account.crashed_revisions(web.place)
        web.stack.seen.update(desiredCount=0)
        return crashed


def _has_completed(run):
    return run.deployed and not any(member.look().is_under_way for member in run.stage.shop.members)
