"""A random history of one service: what its authors, its pipeline and everybody else do to it."""

from steady_ecs import with_shield
from tests.rollout.histories import attempts
from tests.rollout.histories.attempts import Attempt, Disturbance
from tests.rollout.histories.judge import (
    Intent,
    Rival,
)
from tests.rollout.histories.model import Ledger
from tests.rollout.histories.operation import Operation
from tests.rollout.histories.story import Story
from tests.support.cli import steady_ecs
from tests.support.lifecycle import policy, rule
from tests.support.quick_stack import pipeline_stack

MIGRATIONS = {"passes": "migrate", "fails": "false"}


class History(Story):
    STEPS = 10

    def __init__(self, box, dice):
        super().__init__(box, dice)
        self.sidecar_tag = box.push("sidecar:stable")
        self.stack = pipeline_stack(
            box,
            app={"pipeline_env": ["GIT_*"], "environment": {"LEVEL": "1"}},
            sidecars={"sidecar": {"image": self.sidecar_tag.reference, "image_mode": "follow"}},
        )
        self.seen = self.stack.seen
        self.ledger = Ledger(box, self.seen)
        self.ledger.know(self.stack.first, None)
        self.ledger.catch_up()
        self.now = self.ledger.look()
        """As it was when the last step ended, with ECS at rest."""
        box.client("ecr").put_lifecycle_policy(
            repositoryName="web", lifecyclePolicyText=with_shield(policy(rule("any", newest=1)))
        )
        self.locks = {self.sidecar_tag.digest}
        """The digests that a locked sidecar may rightly be on. More than one only after a failed or killed run."""
        self.spare = None
        """For a rival: an image that was pushed before ours, so that `deploy` does not give way to it."""
        self.moved_tags = set()
        self.is_autoscaled = False
        self.is_clean = True
        """Whether `up` has nothing to do."""
        self.is_protected = True
        """False once another tool has released, until `protect` runs."""
        self.last_deploy = "succeeded"
        """Or "failed", after which `rollback` must refuse, or "unclear", after which it may."""
        # Some histories are mostly races, and others mostly long chains of releases.
        self.unrest = dice.choice([0, 0.5, 0.9])

    def step(self):
        weights = {self.deploy: 8, self.rollback: 5, self.rollback_to: 2, self.up: 2, self.edit_and_up: 5}
        weights |= {self.release_by_another_tool: 2, self.clean_up: 2, self.replace: 1}
        weights |= dict.fromkeys((self.edit_code, self.edit_by_hand, self.move_tag, self.autoscale), 1)
        if not self.unrest:
            weights = {
                self.deploy: 6,
                self.rollback: 3,
                self.rollback_to: 1,
                self.clean_up: 2,
                self.replace: 0.3,
            }
        (action,) = self.dice.choices(list(weights), list(weights.values()))
        self.log.append(action.__name__)
        action()

    # What the code's author does.

    @property
    def variables(self):
        return self.stack.container()["environment"]

    def edit_code(self):
        self.variables.pop("SANDBOX_BEHAVIOUR", None)
        what = self.dice.choice(["memory", "variable", "count", "mode", "starting image", "break", "break"])
        if what == "memory":
            self.stack.args["memory"] = self.dice.choice([512, 1024, 2048])
        elif what == "variable":
            self.variables["LEVEL"] = self.dice.choice("123")
        elif what == "count":
            self.stack.args["desired_count"] = self.dice.randint(1, 3)
        elif what == "mode":
            self.stack.container("sidecar")["image_mode"] = self.dice.choice(["follow", "locked"])
        elif what == "break":
            self.variables["SANDBOX_BEHAVIOUR"] = self.dice.choice(["crash", "oom"])
        else:
            self.stack.container()["image"] = self.new_release().image.reference
        self.note(what)
        self.is_clean = False

    def edit_and_up(self):
        self.edit_code()
        self.up()

    def up(self):
        migration = self.migration()
        self.stack.args["before_rollout"] = migration and {"command": [MIGRATIONS[migration]]}
        Operation(self).run(lambda _: self.intent_of_up(migration), lambda: attempts.up(self.stack))

    def intent_of_up(self, migration=None):
        if follows := self.stack.container("sidecar")["image_mode"] == "follow":
            self.locks.add(self.sidecar_tag.digest)
        sidecars = {self.sidecar_tag.digest} if follows else set(self.locks)
        return Intent(
            "up",
            code=(self.stack.args["memory"], dict(self.variables), sidecars),
            can_run="SANDBOX_BEHAVIOUR" not in self.variables,
            migration=migration,
            refusals=["pin what runs"] * bool(self.moved_tags),
        )

    def replace(self):
        self.variables.pop("SANDBOX_BEHAVIOUR", None)  # It would leave nothing running.
        self.stack.args["before_rollout"] = None
        count, intent = self.now.count if self.is_autoscaled else None, self.intent_of_up()
        kill = Disturbance("kill", Attempt.kill, (), self.dice.randint(1, 50))
        first = self.attempt(lambda: attempts.up(self.stack, replace=True), [kill] * self.chance(self.unrest))
        was_deleted = bool(first.calls("DeleteService"))
        if first.ending.verdict == "killed":
            self.box.clock.advance(self.dice.choice([0, 50, 3000]))
            service = self.seen.service
            if (service["status"], service["runningCount"]) == ("ACTIVE", count):
                # It is back, so its autoscaler is registered again.
                self.seen.autoscale(count, minimum=0)
            first = self.attempt(lambda: attempts.up(self.stack, refresh=True))
        assert first.ending.ok or "pin what runs" in first.ending.text, "promise 3: the replacement failed"
        now = self.ledger.look()
        assert now.is_serving, f"promise 3: success, but {now}"
        assert now.content.release == self.now.content.release, "promise 1: the release was lost"
        if first.ending.ok:
            assert intent.is_met_by(now.content)
            assert now.count == (count or self.stack.args["desired_count"]), "promise 1: the count was lost"
        if count:  # The autoscaler went with the old service.
            self.seen.autoscale(count, minimum=0)
        self.last_deploy = "unclear"
        if was_deleted:  # QuickStack lacks the engine's early diff, in which the history is handed over.
            self.ledger.completed.clear()
            self.ledger.pile = []
        self.rest(up_succeeded=first.ending.ok)

    # What the pipeline does.

    def new_release(self, behaviour="healthy"):
        return self.ledger.push(f"v{next(self.numbers)}", behaviour)

    def migration(self):
        return self.dice.choice([None] * 5 + ["passes", "passes", "fails"]) if self.unrest else None

    def deploy(self):
        self.spare = self.new_release() if self.chance(0.5) else None
        earlier = [self.ledger.content(revision).release for revision in self.ledger.completed]
        earlier = [release for release in earlier if release.commit and release.is_healthy]
        release = self.dice.choice(earlier) if earlier and self.chance(0.35) else None
        if release is None or not self.ledger.exists(release):
            release = self.new_release("crash" if self.chance(0.1 + self.unrest / 3) else "healthy")
        migration = self.migration()
        arguments = ["deploy", "--image", f"app={release.pinned}", "--env", f"app:GIT_HASH={release.commit}"]
        if self.chance(self.unrest / 6):
            self.note("it is already on its way")
            self.command(*arguments, "--no-wait")
        if migration:
            arguments += ["--before", MIGRATIONS[migration], "--before-container", "app"]
        self.note(f"{release}, {release.behaviour}, migration {migration}")
        Operation(self).run(
            lambda _: Intent("deploy", release, can_run=release.is_healthy, migration=migration),
            lambda *extra: self.command(*arguments, *extra),
        )

    def rollback(self):
        Operation(self).run(self.intent_of_rollback, lambda *extra: self.command("rollback", *extra))

    def intent_of_rollback(self, now):
        ledger = self.ledger
        if now.is_under_way:
            release = now.content.release if now.revision in ledger.rollbacks else ledger.present
            return Intent("rollback", release, can_run=release.is_healthy)
        release, refusals = ledger.target, []
        if not ledger.is_certain:
            digests = self.command("rollback", "--dry-run").document.get("digests", {})
            known = [ledger.content(revision).release for revision in ledger.completed] + ledger.pile
            release = next((one for one in known if one.image.digest == digests.get("app")), None)
            refusals = [""]
        elif release is None:
            refusals = ["no earlier release"]
        elif not ledger.exists(release):
            refusals = [release.image.digest]
        must_refuse = ledger.is_certain and bool(refusals or self.last_deploy == "failed")
        refusals += ["last good release"] * (self.last_deploy != "succeeded")
        can_run = bool(release and release.is_healthy)
        return Intent("rollback", release, can_run=can_run, refusals=refusals, must_refuse=must_refuse)

    def rollback_to(self):
        revision = self.dice.choice(self.ledger.completed)
        release = self.ledger.content(revision).release
        self.note(f"{revision.rpartition('/')[2]}: {release}")
        refusals = [release.image.digest] * (not self.ledger.exists(release))
        refusals += ["is not a release"] * (not self.ledger.is_certain)
        Operation(self).run(
            lambda _: Intent("rollback --to", release, can_run=release.is_healthy, refusals=refusals),
            lambda *extra: self.command("rollback", "--to", revision.rpartition(":")[2], *extra),
        )

    def command(self, *arguments):
        return attempts.command(self.box, *arguments, "--service", "web")

    def clean_up(self):
        """Promise 4: `prune` and the lifecycle rules leave what runs, and what `rollback` would choose."""
        ledger = self.ledger
        needed = [ledger.present, *([ledger.target] if ledger.target and ledger.is_certain else [])]
        needed = [release for release in needed if ledger.exists(release)]
        if not self.is_protected:
            steady_ecs(self.box, "protect", "--cluster", "sandbox")
            self.is_protected = True
        if self.chance(0.8):
            steady_ecs(self.box, "prune", "--yes", "--keep", self.dice.choice([1, 1, 2, 3]))
        self.box.run_lifecycle()
        self.spare = None
        for release in needed:
            assert ledger.exists(release), f"promise 4: {release} was deleted"

    # What everybody else does.

    def release_rival(self, behaviour="healthy", *, wait):
        """Another tool copies the service's revision. It is a hotfix, so it leaves out what made that crash."""
        release = self.spare if self.spare and behaviour == "healthy" else self.new_release(behaviour)
        self.spare = None
        spelt = self.dice.choice([release.image.reference, release.image.pinned])

        def mend(definition):
            for container in definition["containerDefinitions"]:
                container["environment"] = [
                    entry for entry in container["environment"] if entry["name"] != "SANDBOX_BEHAVIOUR"
                ]

        revision = self.seen.deploy(
            {"app": spelt}, env={"app": {"GIT_HASH": release.commit}}, edit=mend, wait=wait
        )
        self.is_protected = False
        self.note(
            f"rival {revision.rpartition('/')[2]}: {release}, {behaviour}, {'waits' if wait else 'goes'}"
        )
        return Rival(release, revision, wait)

    def release_by_another_tool(self):
        rival = self.release_rival(self.dice.choice(["healthy", "healthy", "crash"]), wait=True)
        self.last_deploy = "succeeded" if rival.release.is_healthy else "failed"
        self.rest()

    def edit_by_hand(self):
        if self.chance(0.3) and not self.is_autoscaled:
            self.seen.update(desiredCount=self.dice.randint(1, 4))
        elif self.now.content.release.tag not in self.moved_tags:
            self.seen.deploy(env={"app": {"DEBUG": "1"}}, edit=lambda found: found.update(memory="2048"))
            self.doubt_last_deploy()
        self.is_clean = False
        self.rest()

    def move_tag(self):
        if "@" not in self.seen.container()["image"] and self.is_protected:
            self.moved_tags.add(self.now.content.release.tag)
            self.box.push(f"web:{self.now.content.release.tag}")
        else:
            self.sidecar_tag = self.box.push("sidecar:stable")
            self.is_clean = False

    def autoscale(self):
        self.seen.autoscale(self.dice.randint(1, 4), minimum=0)
        self.is_autoscaled = True
        self.rest()

    # Between steps.

    def doubt_last_deploy(self):
        if self.last_deploy == "failed":
            self.last_deploy = "unclear"

    def rest(self, *, up_succeeded=False):
        self.box.settle()
        self.ledger.catch_up()
        self.now = self.ledger.look()
        assert self.now.is_serving, f"the history is broken: {self.now}"
        if up_succeeded:
            self.is_clean, self.locks = True, {self.now.content.sidecar}
        if self.is_clean:
            assert self.stack.preview().changed == [], "promise 2: the preview is not empty"
