"""A random history of one service or of an application, judged by a model that shares nothing with the product.

The dice choose a set-up (`shop.py`) and then a series of steps: by the code's author (`author.py`), by the pipeline
(`pipeline.py`) and by everybody else (`others.py`). Most steps are an `Operation`: a run of `up` or of the command
(`runs.py`), which something may disturb between any two calls (`troubles.py`), and perhaps a retry. The judges then
hold it to the promises (`promises.py`), by what ECS really holds (`model.py`).

A seed replays the same way, because threads take turns (`turns.py`) and time is simulated. Each step has dice of its
own, so a change to the product that alters one step does not alter the choices of the next.
"""

import random

from tests.rollout.histories import guarded, runs
from tests.rollout.histories.author import Author
from tests.rollout.histories.judge_run import judge_ending
from tests.rollout.histories.model import Account
from tests.rollout.histories.others import Others
from tests.rollout.histories.pipeline import Pipeline
from tests.rollout.histories.promises import keep
from tests.rollout.histories.shop import FAIL, MIGRATE, SetUp, Shop
from tests.rollout.histories.turns import Turns
from tests.support.quick_engine import aws_of


def play(box, kind, seed):
    """Returns the `Stage`, with the history's `log` and each promise that was `broken`."""
    (make_history, set_up, steps), dice = KINDS[kind], random.Random(f"{kind} {seed}")
    turns = Turns(box.clock, random.Random(seed), least_sleep=dice.choice([20, 50, 100]))
    outer_dice = random.getstate()
    random.seed(seed)  # For the product's pauses between retries.
    aws_of.cache_clear()  # Its clients remember how many calls they have made.
    stage = runs.Stage(turns, Shop(Account(box), set_up(dice)))
    try:
        with turns.taken(), stage.opened(), stage.judging():
            history = make_history(stage, dice)
            for step in range(steps):
                dice.seed(f"{kind} {seed} {step}")
                history.step()
    except Exception as error:
        error.add_note("\n".join([*stage.log, stage.last_text]))
        raise
    finally:
        random.setstate(outer_dice)
        aws_of.cache_clear()
        box.faults.clear()
    return stage


class History:
    def __init__(self, stage, dice):
        self.stage, self.dice = stage, dice
        self.shop, self.account, self.box = stage.shop, stage.account, stage.box
        # Some histories are mostly races, and others mostly long chains of releases.
        self.unrest = dice.choice([0, 0.5, 0.5, 0.9])
        self.now = {}
        """Each member as it was when the last step ended, with ECS at rest."""
        self.moved_tags = set()
        self.is_clean = True
        """Whether `up` has nothing to do."""
        self.is_protected = True
        """False once another tool has released, until `protect` runs."""
        self.last_deploy = "succeeded"
        """Or "failed", after which `rollback` must refuse, or "unclear", after which it may."""
        self.author, self.pipeline, self.others = Author(self), Pipeline(self), Others(self)
        stage.log.append(f"{self.shop.set_up}, unrest {self.unrest}")
        self.author.make()

    def step(self):
        author, pipeline, others = self.author, self.pipeline, self.others
        weights = {pipeline.clean_up: 2, author.move: 0.8, author.replace: 0.4, author.rename_container: 0.2}
        weights |= {author.fail_to_move: 0.3, author.destroy_and_make_again: 0.3, pipeline.misuse: 0.2}
        if self.shop.set_up.code_owns_image:
            weights |= {author.release_with_up: 10}
        else:
            weights |= {
                pipeline.deploy: 9,
                pipeline.rollback: 5,
                pipeline.rollback_to: 1.5,
                pipeline.promote: 1.5,
            }
            weights |= {pipeline.race_builds: 0.7, pipeline.deploy_alone: 1.5 * self.shop.is_application}
        if self.unrest:
            weights |= {author.up: 1.5, author.edit_and_up: 4, others.release_between_runs: 2}
            weights |= {
                pipeline.restart: 1.5,
                pipeline.scale: 1.5,
                pipeline.run_command: 0.3,
                pipeline.redeploy: 0.3,
            }
            weights |= dict.fromkeys(
                (author.edit, others.edit_by_hand, others.move_tag, others.autoscale), 0.8
            )
        (action,) = self.dice.choices(list(weights), list(weights.values()))
        self.stage.log.append(action.__name__)
        action()

    def chance(self, share):
        return self.dice.random() < share

    def some_migration(self):
        """Now and then, a command to run before every new revision."""
        can_have_one = self.unrest and not self.shop.set_up.migrating
        return self.dice.choice([None] * 5 + [MIGRATE, MIGRATE, FAIL]) if can_have_one else None

    def is_pipelines(self, member):
        return member.code["image_mode"] == "pipeline"

    # Runs that nothing disturbs.

    def up_work(self, *, removing=False, replaced=None, **options):
        def program(member):
            if removing:
                return member.stack.remove
            return lambda update: member.stack.declare(update, replace=member is replaced)

        order = self.shop.set_up.order
        members = self.shop.members[:: order or 1]
        options |= {"stacks": [member.stack for member in members], "is_chained": bool(order)}
        return lambda: runs.up(self.box, [program(member) for member in members], **options)

    def run(self, work, *, may_find=False):
        run = self.stage.run(work)
        if not (may_find and run.ending.code == 9):
            judge_ending(run)
        return run

    def command(self, verb, *, members=None):
        run = self.run(lambda: runs.command(self.box, verb, *self.shop.choice(members or self.shop.members)))
        keep(3, run.ending.ok, f"{verb} failed for no reason")
        return run

    def plain_up(self):
        keep(3, self.run(self.up_work()).ending.ok, "up failed for no reason")

    # Between steps.

    def look(self):
        for member in self.shop.members:
            member.catch_up()
        return {member: member.look() for member in self.shop.members}

    def doubt_last_deploy(self):
        if self.last_deploy == "failed":
            self.last_deploy = "unclear"

    def forget_piles(self):
        for member, now in self.look().items():
            member.ledger.forget(now.revision)
        self.last_deploy = "unclear"

    def rest(self, *, up_succeeded=False):
        self.box.settle()
        self.now = self.look()
        assert all(now.is_serving for now in self.now.values()), f"the history is broken: {self.now}"
        for member, now in self.now.items():
            member.rested_on.add(now.release)
        if up_succeeded:
            self.is_clean, self.author.locks = True, {self.now[self.shop.web].content.sidecar}
        if self.is_clean and (up_succeeded or self.chance(0.5)):
            preview = self.run(self.up_work(preview=True)).ending
            keep(
                2,
                preview.ok and not preview.document["changed"],
                "the preview is not empty",
                preview.document,
            )


KINDS = {
    "service": (History, SetUp.of_service, 10),
    "application": (History, SetUp.of_application, 7),
    "guarded": (guarded.GuardedHistory, guarded.set_up, 8),
}
"""Each kind's steps and judge, how it is set up, and how many steps it has."""
