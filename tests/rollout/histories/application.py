"""A random history of two services that are released together.

Promise 6: they end on the same release, or the report says which do not.
"""

from tests.rollout.histories import attempts
from tests.rollout.histories.attempts import TOUCHES, WRITES, Attempt, Disturbance
from tests.rollout.histories.model import Ledger
from tests.rollout.histories.story import Story
from tests.support.quick_stack import QuickStack


class ApplicationHistory(Story):
    STEPS = 6

    def __init__(self, box, dice):
        super().__init__(box, dice)
        first = box.push("shop:v1")
        app = {"image": first.reference, "image_mode": "pipeline", "pipeline_env": ["GIT_*"], "port": 3000}
        # Only the worker has it, so a variable for it makes one member fail.
        helper = {"image": box.push("helper:v1").reference, "pipeline_env": ["SANDBOX_*"]}
        self.migrates = self.chance(0.5)
        migration = {"command": ["migrate"], "when": "release"} if self.migrates else None
        self.stacks = {
            "web": QuickStack(box, "web", containers={"app": app}, before_rollout=migration),
            "worker": QuickStack(box, "worker", containers={"app": app, "helper": helper}),
        }
        self.ledgers = {name: Ledger(box, stack.seen, "shop") for name, stack in self.stacks.items()}
        for stack in self.stacks.values():
            stack.args["application"] = "shop"
            stack.up()
        self.pile = [self.know(first, None)]
        """The releases that both completed, since another tool last released to one of them."""

    def step(self):
        action = self.dice.choice([self.deploy] * 4 + [self.rollback] * 2 + [self.edit_and_up])
        action = self.deploy if action == self.rollback and len(self.pile) < 2 else action
        self.log.append(action.__name__)
        action()

    def know(self, image, commit, behaviour="healthy"):
        return [ledger.know(image, commit, behaviour) for ledger in self.ledgers.values()][-1]

    def new_release(self, behaviour="healthy"):
        tag = f"v{next(self.numbers)}"
        return self.know(self.box.push(f"shop:{tag}", behaviour=behaviour), tag, behaviour)

    def edit_and_up(self):
        stack = self.dice.choice(list(self.stacks.values()))
        stack.args["memory"] = self.dice.choice([512, 1024, 2048])
        attempt = self.attempt(lambda: attempts.up(stack))
        assert attempt.ending.ok and not attempt.calls("RunTask")
        assert set(self.running().values()) == {self.pile[-1]}, "promise 1: `up` changed the release"

    def deploy(self, *, is_calm=False):
        fails = None if is_calm else self.dice.choice([None, None, None, "everywhere", "worker", "worker"])
        release = self.new_release("crash" if fails == "everywhere" else "healthy")
        self.note(f"{release} fails {fails}")
        arguments = ["deploy", "--tag", release.tag, "--env", f"app:GIT_HASH={release.commit}"]
        arguments += ["--env", "helper:SANDBOX_BEHAVIOUR=crash"] if fails == "worker" else []
        done = self.operate(
            arguments, self.pile[-1] if fails else release, can_run=not fails, is_calm=is_calm
        )
        if self.migrates and not fails and not any(attempt.of("rival") for attempt in done):
            calls = [call for attempt in done for call in attempt.calls("RunTask", "UpdateService")]
            assert calls[0].operation == "RunTask", "promise 5: a service was touched before the migration"
            started = {call.params["clientToken"] for call in calls if call.operation == "RunTask"}
            assert len(started) == 1, "the migration ran twice"
        if self.reunite(done) and not fails:
            self.pile.append(release)

    def rollback(self):
        if self.reunite(self.operate(["rollback", "--from", self.pile[-1].tag], self.pile[-2])):
            self.pile.pop()

    def reunite(self, done):
        """After another tool's release, give both the same one again. Returns whether there was no need."""
        if not any(attempt.of("rival") for attempt in done):
            return True
        self.deploy(is_calm=True)
        del self.pile[:-1]
        return False

    def disturbances(self):
        names = self.dice.sample(
            ["kill", "kill", "expire", "rival", "lose_answer"], self.dice.choice([0, 1, 1, 2])
        )
        found = []
        for name in dict.fromkeys(names):
            happen = self.race if name == "rival" else getattr(Attempt, name)
            if name != "lose_answer" and self.chance(0.5):
                found.append(Disturbance(name, happen, (), self.dice.randint(25, 110)))
            else:
                operations = self.dice.choice([WRITES, ("UpdateService",)])
                found.append(Disturbance(name, happen, operations, self.dice.randint(1, 3)))
        return found

    def race(self, _attempt, _call):
        name, release = self.dice.choice(list(self.stacks)), self.new_release()
        variables = {"app": {"GIT_HASH": release.commit}, "helper": {"SANDBOX_BEHAVIOUR": "healthy"}}
        revision = self.stacks[name].seen.deploy({"app": release.pinned}, env=variables, wait=False)
        self.note(f"rival {revision.rpartition('/')[2]}: {release}")
        return name, release

    def operate(self, arguments, goal, *, can_run=True, is_calm=False):
        """Both must end on `goal`. A run that is cut short is run again."""

        def work():
            # Two threads sleep on one manual clock, so time runs faster for each.
            return attempts.command(self.box, *arguments, "--application", "shop", "--timeout", 7200)

        done = [self.attempt(work, () if is_calm else self.disturbances())]
        first = done[0]
        assert first.ending.verdict != "internal-error"
        assert not (first.ending.is_refusal and first.calls(*TOUCHES)), "promise 5: it refused after a write"
        if first.of("rival"):
            self.judge_race(first, goal)
            return done
        if first.of("kill", "expire") and not first.ending.ok:
            if first.ending.verdict != "killed" and first.calls("UpdateService"):
                assert len(first.ending.document["services"]) == 2, (
                    "promise 6: a service is not in the report"
                )
            self.box.clock.advance(self.dice.choice([0, 50, 3000]))
            done.append(self.attempt(work))
        assert done[-1].ending.ok == can_run, f"promise 3: it ended {done[-1].ending.verdict}"
        if can_run:
            assert all(ledger.look().is_serving for ledger in self.ledgers.values()), "promise 3: not running"
        running = self.running()
        assert set(running.values()) == {goal}, f"promise 6: {running}, not {goal}"
        return done

    def judge_race(self, attempt, goal):
        (raced,) = attempt.of("rival")
        (name, theirs), running = raced.detail, self.running()
        if attempt.of("kill", "expire"):
            return
        assert running[name] == theirs or theirs.tag in attempt.ending.text, "promise 1: a release was lost"
        reports = {one["service"]["name"]: one for one in attempt.ending.document.get("services", [])}
        for member, report in reports.items():
            if report["verdict"] == "succeeded" and member != name:
                said = self.ledgers[member].content(report["revision"]).release
                assert running[member] == said, f"promise 6: {member} is not where the report says"
            elif member != name and running[member] != self.pile[-1]:
                assert running[member] == goal and member in attempt.ending.text, "promise 6: a silent split"

    def running(self):
        self.box.settle()
        found = {name: ledger.look() for name, ledger in self.ledgers.items()}
        assert all(now.is_serving for now in found.values()), f"promise 3: it came to rest on {found}"
        return {name: now.content.release for name, now in found.items()}
