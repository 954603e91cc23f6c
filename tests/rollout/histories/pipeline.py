"""What the pipeline and whoever is on call do with the command."""

import itertools
from functools import partial

from tests.rollout.histories import runs
from tests.rollout.histories.judge_run import judge_ending
from tests.rollout.histories.model import BREAKS
from tests.rollout.histories.operation import Operation
from tests.rollout.histories.promises import Intent, keep
from tests.rollout.histories.runs import TOUCHES, WRITES
from tests.rollout.histories.shop import FAIL
from tests.rollout.histories.staging import Staging


class Pipeline:
    def __init__(self, history):
        self.history, self.shop, self.stage, self.box = history, history.shop, history.stage, history.box
        self.dice, self.chance, self.note = history.dice, history.chance, history.stage.note
        self._sequences = itertools.count(10, 10)
        self._staging = None

    def _work(self, verb, members, *arguments):
        return lambda *extra: runs.command(self.box, verb, *self.shop.choice(members), *arguments, *extra)

    # Releases.

    def deploy(self, *, is_calm=False, refusals=()):
        history, shop, unrest = self.history, self.shop, 0 if is_calm else self.history.unrest
        members = [self.dice.choice(shop.working)] if unrest and self.chance(0.15) else shop.members
        history.others.spare = shop.new_release() if unrest and self.chance(0.5) else None
        intent = Intent("deploy", members, refusals=list(refusals))
        releases, options = None if is_calm or self.chance(0.65) else self._earlier_release(members), []
        if releases is None:
            options = [] if is_calm else self._choose_proof(intent)
            intent.can_run = is_calm or not self.chance(0.1 + unrest / 4)
            releases, poison = self._new_release(intent)
            options += poison
        intent.goals = {member: releases[member] for member in members}
        if self.chance(unrest / 6) and not intent.proof:
            self.note("it is already on its way")
            history.run(self._work("deploy", members, *self._naming(intent.goals), *options, "--no-wait"))
            history.last_deploy = history.last_deploy if intent.can_run else "unclear"
        if not is_calm and (command := history.some_migration()):
            intent.migration, intent.migration_fails = command, command == FAIL
            options += ["--before", command, "--before-container", members[0].container]
        self.note(f"{members}: {releases[members[0]]}, can run: {intent.can_run}, {options}")
        work, retry = self._work("deploy", members, *self._naming(intent.goals), *options), None
        declaring = [member for member in members if shop.migrates(member)][:1]
        if declaring and len(members) > 1 and not options:
            named = self._naming({member: releases[member] for member in declaring})
            retry = self._work("deploy", declaring, *named), declaring
        Operation(history, lambda _: intent, work, retry=retry, is_calm=is_calm).run()

    def deploy_alone(self):
        """One member has releases of its own, as is usual with a repository each."""
        member = self.dice.choice(self.shop.working)
        for _ in range(self.dice.randint(1, 3)):
            goals = {member: self.shop.new_release()[member]}
            work = self._work("deploy", [member], *self._naming(goals))
            Operation(self.history, partial(_intent, "deploy", goals), work, is_calm=True).run()
        self.history.others.check_status()

    def _earlier_release(self, members):
        """One that all have run, if its images are still there."""
        account = self.history.account
        ran = [[account.content(one).release for one in member.ledger.releases] for member in members]
        common = [
            one
            for one in dict.fromkeys(ran[0])
            if one.commit and one.is_healthy and all(one in other for other in ran)
        ]
        if not common:
            return None
        chosen = self.dice.choice(common)
        # Releases are equal by tag, but with a repository each, every member has its own image.
        releases = {member: own[own.index(chosen)] for member, own in zip(members, ran, strict=True)}
        is_named = chosen.tag not in self.history.moved_tags
        return releases if is_named and all(map(account.exists, releases.values())) else None

    def _choose_proof(self, intent):
        intent.proof = self.dice.choice([None, None, None, "verify", "verify", "stable-for"])
        if intent.proof == "verify":
            intent.verify_fails = self.chance(0.4)
            return ["--verify", "false" if intent.verify_fails else "true"]
        return ["--stable-for", "600"] if intent.proof else []

    def _new_release(self, intent):
        """Returns it, and the options that make the worker alone crash."""
        if intent.can_run:
            return self.shop.new_release(), []
        if intent.proof == "stable-for":
            return self.shop.new_release("crash", run_seconds=300), []
        workers = [member for member in intent.members if member.name == "worker"]
        if workers and self.chance(0.6):
            return self.shop.new_release(), ["--env", f"{workers[0].container}:{BREAKS}=crash"]
        return self.shop.new_release("crash"), []

    def _naming(self, goals):
        (member, release), *others = goals.items()
        image = ["--tag", release.tag] if others else ["--image", f"{member.container}={release.pinned}"]
        containers = dict.fromkeys(member.container for member in goals)
        return [
            *image,
            *(word for name in containers for word in ("--env", f"{name}:GIT_HASH={release.commit}")),
        ]

    def promote(self):
        history, shop = self.history, self.shop
        self._staging = self._staging or Staging(history)
        if not self._staging.matches():
            return
        intent = Intent("promote", shop.members)
        intent.goals, is_split = self._staging.release(splits=shop.is_application and self.chance(0.25))
        if is_split:
            run = history.run(self._work("promote", shop.members, "--from-cluster", Staging.CLUSTER))
            keep(6, run.ending.is_refusal, "a split source was promoted")
            return
        work = self._work(
            "promote", shop.members, "--from-cluster", Staging.CLUSTER, *self._choose_proof(intent)
        )
        Operation(history, lambda _: intent, work).run()

    def race_builds(self):
        """Two or three builds deploy at about the same time, in any order. The highest sequence must win."""
        history, shop, base = self.history, self.shop, next(self._sequences)
        releases = [shop.new_release() for _ in range(self.dice.randint(2, 3))]
        if len(releases) == 3 and self.chance(0.5):
            releases[2] = releases[0]  # A later build that changed nothing in the image.
        builds = {}
        for index in self.dice.sample(range(len(releases)), len(releases)):
            self.note(f"build {base + index}: {releases[index][shop.web]}")
            naming = self._naming(releases[index])
            builds[index] = self.stage.start(
                self._work("deploy", shop.members, *naming, "--sequence", base + index)
            )
            self.stage.turns.sleep(self.dice.choice([0.5, 20, 60, 400]))
        for run in builds.values():
            judge_ending(self.stage.finish(run))
        self.box.settle()
        winner = builds[len(releases) - 1]
        for member, now in history.look().items():
            keep(1, now.release == releases[-1][member], "an older build replaced a newer one", now)
        keep(3, winner.ending.ok, "the newest build runs, and reports a failure")
        released_at = min((call.time for call in winner.calls("UpdateService")), default=float("inf"))
        for run in builds.values():
            is_late = run is not winner and any(call.time > released_at + 1 for call in run.calls("RunTask"))
            keep(
                5, not (is_late and run.migrations), "an older build migrated after a newer one was deployed"
            )
        history.forget_piles()
        history.rest()

    def misuse(self):
        """What cannot work is refused before any write."""
        shop = self.shop
        releases = shop.new_release()
        if shop.set_up.code_owns_image:
            arguments = ["--tag", releases[shop.web].tag]
        else:
            mistake = self.dice.choice(
                [
                    ["--before", "x" * 9000],
                    ["--env", f"{shop.web.container}:LEVEL=9"],
                    ["--env", "nobody:GIT_HASH=1"],
                ]
            )
            arguments = [*self._naming(releases), *mistake]
            arguments += ["--before-container", shop.web.container] * ("--before" in mistake)
        run = self.history.run(self._work("deploy", shop.members, *arguments))
        keep(5, run.ending.is_refusal, "deploy should have refused")
        keep(5, not run.calls(*WRITES), "it refused after registering a revision")

    # Going back.

    def rollback(self):
        members = self.shop.members
        # A script that may be run again says which release it leaves.
        leaving = ["--from", self.history.now[self.shop.web].release.tag] * (
            self.shop.is_application and self.chance(0.3)
        )
        work = self._work("rollback", members, *leaving)
        Operation(self.history, partial(self._intent_of_rollback, work, bool(leaving)), work).run()

    def _intent_of_rollback(self, work, names_release, now):
        history, members = self.history, self.shop.members
        ledgers, intent = [member.ledger for member in members], Intent("rollback", members)
        web = self.shop.web
        is_agreed = len({(ledger.present, ledger.target) for ledger in ledgers}) == 1
        # A release over an unfinished rollback may go back to either of two.
        if self.shop.is_application or web.ledger.rollbacks - web.ledger.ever_completed:
            is_agreed &= now == history.now
        if not self.shop.is_application and now[web].is_under_way:
            # An earlier rollback goes on, unless it overwrote a release that had completed after it began.
            goes_on = now[web].revision in web.ledger.rollbacks and all(
                _number(one) < _number(now[web].revision) for one in web.ledger.completed[-1:]
            )
            intent.goals = {web: now[web].release if goes_on else web.ledger.present}
        elif is_agreed and web.ledger.target:
            intent.goals = {member: member.ledger.target for member in members}
            intent.refusals = [
                one.image.digest for one in intent.goals.values() if not history.account.exists(one)
            ]
            intent.must_refuse = bool(intent.refusals) or (
                history.last_deploy == "failed" and not names_release
            )
        elif is_agreed and all(ledger.is_whole for ledger in ledgers):
            intent.refusals, intent.must_refuse = ["no earlier release"], True
        else:
            dry = history.run(partial(work, "--dry-run"))
            intent.goals, intent.is_certain = self._goals_of(dry), False
            # A dry run supposes that a deployment under way completes, and that can decide for every member.
            if any(one.is_under_way and not one.release.is_healthy for one in now.values()):
                intent.goals = {}
            intent.undecided = [member for member in members if dry.ending.ok and member not in intent.goals]
            is_lost = (
                web.ledger.has_way_back
                and is_agreed
                and now == history.now
                and "no earlier release" in dry.ending.text
            )
            keep(4, not is_lost, "a hotfix over an unfinished rollback cannot be rolled back")
            intent.refusals = [""]
        intent.refusals += ["last good release"] * (history.last_deploy != "succeeded")
        intent.can_run = all(goal.is_healthy for member, goal in intent.goals.items() if member.has_tasks)
        return intent

    def _goals_of(self, dry):
        """The releases that a dry run names. Each must be one that its member has run."""
        goals, content = {}, self.history.account.content
        by_name = {report["service"]["name"]: report for report in dry.ending.reports}
        for member in self.shop.members:
            if digest := by_name.get(member.place[1], {}).get("digests", {}).get(member.container):
                ran = [
                    content(one).release
                    for one in sorted(member.ledger.ever_completed | {member.look().revision})
                ]
                ran += [
                    one.ledger.present for one in self.shop.members if one.repository == member.repository
                ]
                named = [release for release in ran if release.image.digest == digest]
                if len(set(named)) == 1:
                    goals[member] = named[0]
                keep(4, named or self.shop.is_application, "rollback would go to an image that never ran")
        return goals

    def rollback_to(self):
        history, member = self.history, self.dice.choice(self.shop.working)
        own = [one for one in member.ledger.releases if one in history.now[member].known_revisions]
        revision = self.dice.choice(own)
        goal = history.account.content(revision).release
        self.note(f"{revision.rpartition('/')[2]}: {goal}")
        intent = Intent("rollback --to", [member], {member: goal}, can_run=goal.is_healthy)
        intent.refusals = [goal.image.digest] * (not history.account.exists(goal))
        intent.refusals += ["is not a release"] * (not member.ledger.is_whole)
        Operation(
            history, lambda _: intent, self._work("rollback", [member], "--to", revision.rpartition("/")[2])
        ).run()

    # Looking after what runs.

    def restart(self):
        members = self.dice.choice([self.shop.members, [self.dice.choice(self.shop.working)]])
        history = self.history
        before = history.now
        run = Operation(history, lambda _: Intent("restart", members), self._work("restart", members)).run()
        for member in members:
            if run.ending.ok and member.has_tasks and not run.happened:
                keep(
                    3, history.now[member].deployment != before[member].deployment, "restart replaced no task"
                )

    def scale(self):
        """Perhaps by way of no tasks at all."""
        member = self.dice.choice(self.shop.working)
        counts = [0] * self.chance(0.2) + [self.dice.randint(1, 4)]
        for count in counts:
            self.note(f"{member} to {count}")
            intent = Intent("scale", [member], count=count)
            work = self._work("scale", [member], "--count", count)
            Operation(self.history, lambda _, intent=intent: intent, work, is_calm=len(counts) > 1).run()

    def run_command(self):
        history, member = self.history, self.dice.choice(self.shop.working)
        run = history.run(self._work("run", [member], "--container", member.container, "--", "report"))
        ran = [task.release for task in run.migrations if task.has_passed]
        keep(
            3,
            run.ending.ok and ran == [history.now[member].release],
            "run did not use the release that serves",
            ran,
        )
        keep(2, [call.operation for call in run.calls(*TOUCHES)] == ["RunTask"], "run touched the service")

    def redeploy(self):
        history, shop, web = self.history, self.shop, self.shop.web
        shop.sidecar_tag = self.box.push("sidecar:stable")
        arguments = [shop.sidecar_tag.reference, "--cluster", web.place[0]]
        run, before = history.run(lambda: runs.command(self.box, "redeploy", *arguments)), history.now[web]
        now = history.look()[web]
        keep(3, run.ending.ok or history.moved_tags, "redeploy failed for no reason")
        keep(1, now.release == before.release, "redeploy changed the release", now)
        if run.ending.ok:
            keep(
                3,
                now.is_serving and now.content.sidecar == shop.sidecar_tag.digest,
                "redeploy moved nothing",
                now,
            )
            history.author.locks = {now.content.sidecar}
        history.is_clean = False
        history.doubt_last_deploy()
        history.rest()

    def clean_up(self):
        """`prune` and the lifecycle rules leave what runs, and what `rollback` would choose."""
        history, account = self.history, self.history.account
        ask = self._work("rollback", self.shop.members, "--dry-run")
        needed = [one for member in self.shop.members for one in member.ledger.pile[-2:]]
        chosen = [] if self.shop.set_up.code_owns_image else list(self._goals_of(history.run(ask)).values())
        needed, chosen = ([one for one in found if account.exists(one)] for found in (needed, chosen))
        if not history.is_protected:
            history.run(lambda: runs.command(self.box, "protect"), may_find=True)
            history.is_protected = True
        if self.chance(0.8):
            keeps = self.dice.choice([1, 1, 2, 3])
            history.run(lambda: runs.command(self.box, "prune", "--yes", "--keep", keeps))
        self.box.run_lifecycle()
        history.others.spare = None
        for release in needed:
            keep(
                4, account.exists(release), "a release that runs, or the one before it, was deleted", release
            )
        for release in chosen:
            keep(4, account.exists(release), "the image that rollback had chosen was deleted", release)


def _intent(verb, goals, _now):
    return Intent(verb, list(goals), goals)


def _number(revision):
    return int(revision.rpartition(":")[2])
