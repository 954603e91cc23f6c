"""What the code's author does: edits that `up` rolls out, and those that rename, move or destroy a service."""

from tests.rollout.histories.judge_run import judge_ending
from tests.rollout.histories.model import BREAKS, SIDECAR, Ledger
from tests.rollout.histories.operation import Operation
from tests.rollout.histories.promises import Intent, keep
from tests.rollout.histories.runs import TOUCHES, Disturbance, Run
from tests.rollout.histories.shop import FAIL, MIGRATE


class Author:
    def __init__(self, history):
        self.history, self.shop, self.stage, self.box = history, history.shop, history.stage, history.box
        self.dice, self.chance, self.note = history.dice, history.chance, history.stage.note
        self.locks = {self.shop.sidecar_tag.digest}
        """The digests that a locked sidecar may rightly be on. More than one only after a failed or killed run."""
        self._names = 1

    # Edits that are rolled out in place.

    def edit(self):
        shop, dice = self.shop, self.dice
        member = dice.choice(shop.working)
        shop.mend_code()
        what = dice.choice(["memory", "variable", "count", "mode", "starting image", "break", "break"])
        if what == "memory":
            member.args["memory"] = dice.choice([512, 1024, 2048])
        elif what == "variable":
            member.variables["LEVEL"] = dice.choice("123")
        elif what == "count":
            member.args["desired_count"] = dice.randint(1, 3)
        elif what == "mode":
            shop.web.stack.container(SIDECAR)["image_mode"] = dice.choice(["follow", "locked"])
        elif what == "break":
            shop.web.variables[BREAKS] = dice.choice(["crash", "oom"])
        elif not shop.set_up.code_owns_image:
            member.declare(shop.new_release()[member])
        self.note(what)
        self.history.is_clean = False

    def edit_and_up(self):
        self.edit()
        self.up()

    def release_with_up(self):
        """The code owns the image. After a failure, the tag is reverted."""
        shop, history = self.shop, self.history
        shop.mend_code()
        earlier = {member: member.declared for member in shop.members}
        trouble = self.dice.choice([None, None, None, None, "image", "member", "migration"])
        for member, release in shop.new_release("crash" if trouble == "image" else "healthy").items():
            member.declare(release)
            if trouble == "migration" and shop.migrates(member):
                member.args["before_rollout"]["command"] = [FAIL]
        if trouble == "member":
            shop.working[-1].variables[BREAKS] = "crash"
        self.note(f"{shop.web.declared}, trouble: {trouble}")
        history.is_clean = False
        self.up()
        if trouble or (self.chance(0.2) and all(map(history.account.exists, earlier.values()))):
            self.note("the tag is reverted")
            shop.mend_code()
            for member, release in earlier.items():
                member.declare(release if history.account.exists(release) else history.now[member].release)
            history.is_clean = False
            self.up(is_calm=True)

    def up(self, *, is_calm=False):
        web, migration = self.shop.web, None
        if not (self.shop.set_up.migrating or self.shop.is_application):
            migration = None if is_calm else self.history.some_migration()
            web.args["before_rollout"] = migration and {"command": [migration]}
        Operation(
            self.history, lambda _: self._intent(migration), self.history.up_work(), is_calm=is_calm
        ).run()

    def declared_code(self):
        """Each member's memory, its variables, and the digests that its sidecar may have."""
        shop = self.shop
        if follows := shop.web.stack.container(SIDECAR)["image_mode"] == "follow":
            self.locks.add(shop.sidecar_tag.digest)
        sidecars = {shop.sidecar_tag.digest} if follows else set(self.locks)
        return {
            one: (one.args["memory"], dict(one.variables), sidecars if one is shop.web else {""})
            for one in shop.members
        }

    def _intent(self, migration=None):
        members = self.shop.members
        goals = {member: member.declared for member in members} if self.shop.set_up.code_owns_image else {}
        commands = [(member.args.get("before_rollout") or {}).get("command") for member in members]
        return Intent(
            "up",
            members,
            goals,
            self.declared_code(),
            can_run=not any(BREAKS in one.variables for one in members)
            and all(one.is_healthy for one in goals.values()),
            migration=migration,
            migration_fails=[FAIL] in commands,
            refusals=["pin what runs"] * bool(self.history.moved_tags)
            # The code may still name a release that was taken back, and has since expired.
            + [one.image.reference for one in goals.values() if not self.history.account.exists(one)],
        )

    # Edits that must keep the release, or be refused before anything changes.

    def rename_container(self):
        self._apply_pending_edits()
        member = self.dice.choice(self.shop.working)
        old, new = member.container, f"main{self._new_number()}"

        def rename(before, after):
            member.args["containers"][after] = member.args["containers"].pop(before)
            member.container = after

        rename(old, new)
        run = self.stage.run(self.history.up_work())
        if run.ending.is_refusal:
            rename(new, old)
        self._judge_edit([run], "a renamed container", may_refuse=True)
        self.history.rest(up_succeeded=run.ending.ok)

    def move(self):
        """To a new name or cluster, with each choice of `replacement` and with none."""
        self._apply_pending_edits()
        member, how = (
            self.dice.choice(self.shop.working),
            self.dice.choice([*["start_first", "stop_first"] * 4, None]),
        )
        self.note(f"{member}, {how}")
        place = member.place
        self._declare_elsewhere(member, how)
        runs = self._up_despite_a_kill(refresh=how == "stop_first")
        if runs[-1].ending.is_refusal:
            member.args["cluster"], member.args["service_name"] = place
            self.history.is_clean = (
                False  # `replacement` and `before_rollout` may differ from the last update's.
            )
        elif runs[-1].ending.ok:
            member.place = member.declared_place
            keep(7, not self.history.account.service(place), "a move left the old service behind")
        with self.stage.judging():
            is_right = how == "stop_first" or not any(run.went_down for run in runs)
            keep(7, is_right, f"a move with replacement={how} had downtime")
        self._judge_edit(runs, "a move", may_refuse=how is None, replaced=member)
        self.history.rest(up_succeeded=runs[-1].ending.ok)

    def fail_to_move(self):
        """The new service crashes. The old one goes on, takes a release, and is all that a revert leaves."""
        self._apply_pending_edits()
        history, web = self.history, self.shop.web
        if not history.is_clean:
            return  # The pending edits were refused, so the move would not be the only one.
        place = web.place
        self._declare_elsewhere(web, "start_first")
        web.variables[BREAKS] = "crash"
        run, elsewhere = self.stage.run(history.up_work()), web.declared_place
        keep(3, not run.ending.ok, "a move to what cannot run succeeded")
        self._judge_edit([run], "a failed move", may_refuse=True, may_fail=True)
        web.args["cluster"], web.args["service_name"] = place
        self.shop.mend_code()
        history.is_clean, history.last_deploy = False, "unclear"
        history.rest()
        if not self.shop.set_up.code_owns_image and self.chance(0.5):
            history.pipeline.deploy(is_calm=True, refusals=["move"])
        run = self.stage.run(history.up_work())
        self._judge_edit([run], "a reverted move")
        keep(
            7,
            not (run.ending.ok and history.account.service(elsewhere)),
            "a reverted move left a service behind",
        )
        history.rest(up_succeeded=run.ending.ok)

    def replace(self):
        """`pulumi up --replace`."""
        self._apply_pending_edits()
        web = self.shop.web
        web.args["replacement"] = "stop_first"
        runs = self._up_despite_a_kill(refresh=True, replaced=web)
        self._judge_edit(runs, "a replacement", replaced=web)
        self.history.rest(up_succeeded=runs[-1].ending.ok)

    def destroy_and_make_again(self):
        history, shop = self.history, self.shop
        self._apply_pending_edits()
        destroy = history.up_work(removing=True)
        if self.chance(0.15):
            history.others.hold()
            run = self.stage.run(destroy)
            keep(7, not run.ending.ok and history.account.is_up(shop.web.place), "a held service was deleted")
            history.command("release", members=[shop.web])
        for _ in range(self.dice.choice([1, 2])):
            keep(3, self.stage.run(destroy).ending.ok, "destroy failed")
            if len({member.declared.tag for member in shop.members}) > 1 or not all(
                history.account.exists(member.declared) and member.declared.tag not in history.moved_tags
                for member in shop.members
            ):
                for member, release in shop.new_release().items():
                    member.declare(release)
            self.make()

    def make(self):
        """The first `up`."""
        history, shop = self.history, self.shop
        shop.mend_code()
        for member in shop.members:
            member.ledger, member.is_autoscaled = Ledger(history.account), False
        run = self.stage.run(history.up_work())
        judge_ending(run)
        keep(3, run.ending.ok, "a first `up` failed")
        for member, now in history.look().items():
            keep(
                3, now.is_serving and now.release == member.declared, "a first `up` runs something else", now
            )
        due = {member.declared.image.digest for member in shop.members if shop.migrates(member)}
        passed = [task.release.image.digest for task in run.migrations if task.has_passed]
        with self.stage.judging():
            keep(3, due <= set(passed), "a new service was not migrated")
            keep(2, len(passed) == len(due), "a release's migration ran twice", run.migrations)
        history.last_deploy = "succeeded"
        history.rest(up_succeeded=True)

    def _apply_pending_edits(self):
        """So that the next edit is the only one."""
        history = self.history
        if not history.is_clean or any(BREAKS in member.variables for member in self.shop.members):
            self.shop.mend_code()
            history.is_clean = False
            self.up(is_calm=True)
        self.shop.mend_code()

    def _new_number(self):
        self._names += 1
        return self._names

    def _declare_elsewhere(self, member, how):
        """An application's members share a cluster, so only a lone service moves to another."""
        number, member.args["replacement"] = self._new_number(), how
        if self.shop.is_application or self.chance(0.6):
            member.args["service_name"] = f"{member.name}{number}"
        else:
            member.args["cluster"] = f"cluster{number}"
            self.box.client("ecs").create_cluster(clusterName=member.args["cluster"])

    def _up_despite_a_kill(self, *, refresh, replaced=None):
        history, dice, kills = self.history, self.dice, []
        if self.chance(history.unrest):
            operations, nth = dice.choice(
                [((), dice.randint(1, 70)), (("CreateService", *TOUCHES), dice.randint(1, 4))]
            )
            kills = [Disturbance("kill", Run.kill, operations, nth, after=self.chance(0.3))]
        runs = [self.stage.run(history.up_work(replaced=replaced), kills)]
        if runs[0].ending.verdict == "killed":
            self.box.clock.advance(dice.choice([0, 50, 3000]))
            for member in self.shop.members:  # One that is back gets its autoscaler again.
                service, count = history.account.service(member.declared_place), history.now[member].count
                if member.is_autoscaled and service and service.desired == count:
                    member.stack.seen.autoscale(count, minimum=0)
            runs.append(self.stage.run(history.up_work(refresh=refresh)))
        return runs

    def _judge_edit(self, runs, edit, *, may_refuse=False, may_fail=False, replaced=None):
        history, last, code = self.history, runs[-1], self.declared_code()
        for run in runs:
            judge_ending(run)
        is_refused = last.ending.is_refusal and (may_refuse or "pin what runs" in last.ending.text)
        after = ", once killed," if len(runs) > 1 else ""
        all_exist = all(history.account.service(member.place) for member in self.shop.members)
        keep(7, all_exist and (last.ending.ok or is_refused or may_fail), f"{edit}{after} failed")
        for member, now in history.look().items():
            before = history.now[member]
            keep(
                7,
                now.release == before.release or not history.is_pipelines(member),
                f"{edit} lost the release",
                now,
            )
            keep(3, now.is_serving, f"{edit} left a service that does not serve", now)
            if last.ending.ok:
                keep(
                    3,
                    Intent("up", [member], code=code).is_met_by(member, now.content),
                    f"{edit} was not made",
                    now,
                )
                count = before.count if member.is_autoscaled else member.args["desired_count"]
                keep(1, now.count == count, f"{edit} lost the count", now)
        started = [task for run in runs for task in run.migrations if task.command == (MIGRATE,)]
        # The `up` that was to apply a sidecar's new image first may have been refused.
        moved = [
            one
            for one, now in history.look().items()
            if now.content.sidecar != history.now[one].content.sidecar
        ]
        with self.stage.judging():
            keep(2, moved or not started, "an edit ran a migration with no new image", started)
        history.last_deploy = "unclear"
        if replaced and last.ending.ok:
            if replaced.is_autoscaled:  # The autoscaler went with the old service.
                replaced.stack.seen.autoscale(history.now[replaced].count, minimum=0)
            if len(runs) > 1 or not history.is_pipelines(replaced):  # Only `rollback`'s history is carried.
                replaced.ledger.forget(replaced.look().revision)
