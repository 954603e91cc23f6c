"""What everybody else does: other tools, people at the console, and colleagues who run steady-ecs too."""

from tests.rollout.histories import runs
from tests.rollout.histories.judge_run import judge_ending
from tests.rollout.histories.model import BREAKS
from tests.rollout.histories.promises import Rival, keep


class Others:
    def __init__(self, history):
        self.history, self.shop, self.stage, self.box = history, history.shop, history.stage, history.box
        self.spare = None
        """A release that was pushed before ours, so that `deploy` does not give way to it."""

    # In the middle of a run. Each returns what it did to each member.

    def release(self, member, behaviour="healthy", *, wait):
        """Another tool copies the service's revision. It is a hotfix, so it leaves out what made that crash."""
        releases = self.spare if self.spare and behaviour == "healthy" else self.shop.new_release(behaviour)
        release, self.spare = releases[member], None
        spelt = self.history.dice.choice([release.image.reference, release.image.pinned])

        def mend(definition):
            for container in definition["containerDefinitions"]:
                container["environment"] = [
                    entry for entry in container["environment"] if entry["name"] != BREAKS
                ]

        variables = {member.container: {"GIT_HASH": release.commit}} if release.commit else None
        revision = member.stack.seen.deploy({member.container: spelt}, env=variables, edit=mend, wait=wait)
        self.history.is_protected = False
        self.stage.note(
            f"rival {revision.rpartition('/')[2]}: {release}, {behaviour}, {'waits' if wait else 'goes'}"
        )
        return Rival("release", member, release, revision, wait)

    def roll_back(self, *, wait):
        leaving = ["--from", self.shop.web.look().release.tag] if self.history.chance(0.7) else []
        return self._colleague("rollback", self.shop.members, *leaving, *["--no-wait"] * (not wait))

    def restart(self, member, *, wait):
        return self._colleague("restart", [member], *["--no-wait"] * (not wait))

    def update_memory(self, member):
        member.args["memory"] = 1024 if member.args["memory"] == 512 else 512
        return self._meanwhile("up", self.history.up_work())

    def take_over(self):
        """The code takes the image back from the pipeline."""
        web = self.shop.web
        self.shop.mend_code()
        web.declare(self.shop.new_release()[web])
        web.code["image_mode"] = "follow"
        self.history.author.declared_code()
        return self._meanwhile("up", self.history.up_work())

    def hold(self):
        seen = self.shop.web.stack.seen
        arn = self.history.account.service(self.shop.web.place).arn
        seen.ecs.tag_resource(resourceArn=arn, tags=[{"key": "steady-ecs:hold", "value": "failover"}])

    def _colleague(self, verb, members, *options):
        return self._meanwhile(
            verb, lambda: runs.command(self.box, verb, *self.shop.choice(members), *options)
        )

    def _meanwhile(self, kind, work):
        self.stage.note(f"meanwhile, {kind}")
        run = self.stage.finish(self.stage.start(work))
        judge_ending(run)
        rivals = []
        for member, earlier in run.before.items():
            if not run.calls("UpdateService", "StopServiceDeployment", of=member):
                continue
            now = member.look()
            # A run that gave way on one member keeps what it has deployed to another.
            is_kept = run.ending.verdict == "superseded" and now.revision not in earlier.known_revisions
            if run.ending.ok or is_kept:
                moves = now.release != earlier.release and (
                    kind == "rollback" or bool(self._code_owns(member))
                )
                waited = not now.is_under_way
                rivals.append(Rival(kind, member, now.release, now.revision, waited, moves, earlier.release))
        return rivals

    def _code_owns(self, member):
        return member.code["image_mode"] != "pipeline" and not self.shop.set_up.code_owns_image

    # As steps of their own.

    def release_between_runs(self):
        history, member = self.history, self.history.dice.choice(self.shop.working)
        rival = self.release(member, history.dice.choice(["healthy", "healthy", "crash"]), wait=True)
        has_failed = not rival.release.is_healthy
        history.last_deploy = (
            "unclear" if self.shop.is_application else "failed" if has_failed else "succeeded"
        )
        history.is_clean &= has_failed or not self.shop.set_up.code_owns_image
        history.rest()
        self.check_status()

    def check_status(self):
        """With a repository each, different tags need not be a split."""
        if self.shop.is_application and self.shop.set_up.shares_repository:
            says_split = bool(self.history.command("status").ending.document["split"])
            is_split = len({one.release.tag for one in self.history.now.values()}) > 1
            with self.stage.judging():
                keep(6, says_split or not is_split, "status does not see a split", self.history.now)
                keep(
                    6, is_split or not says_split, "status sees a split, and there is none", self.history.now
                )

    def edit_by_hand(self):
        history, member = self.history, self.history.dice.choice(self.shop.working)
        if history.chance(0.3) and not member.is_autoscaled:
            member.stack.seen.update(desiredCount=history.dice.randint(1, 4))
        elif history.now[member].release.tag not in history.moved_tags:
            variables = {member.container: {"DEBUG": "1"}}
            member.stack.seen.deploy(env=variables, edit=lambda found: found.update(memory="2048"))
            history.doubt_last_deploy()
        history.is_clean = False
        history.rest()

    def move_tag(self):
        history, web = self.history, self.shop.web
        names_a_tag = "@" not in web.stack.seen.container(web.container)["image"]
        if names_a_tag and history.is_protected and not self.shop.is_application:
            history.moved_tags.add(tag := history.now[web].release.tag)
            self.box.push(f"{web.repository}:{tag}")
        else:
            self.shop.sidecar_tag = self.box.push("sidecar:stable")
            history.is_clean = False

    def autoscale(self):
        member = self.history.dice.choice(self.shop.working)
        member.stack.seen.autoscale(self.history.dice.randint(1, 4), minimum=0)
        member.is_autoscaled = True
        self.history.rest()
