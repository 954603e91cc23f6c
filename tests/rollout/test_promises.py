"""Random histories of one service, judged by a model that shares nothing with the product.

The promises: every field keeps its owner's value; nothing changed means nothing happens; and success means
that it is running, while failure is bounded and explained. STEADY_ECS_SEQUENCES=2000 runs more of them.
"""

import itertools
import os
import random
from contextlib import suppress

import pytest

from steady_ecs.rollout.outcome import Verdict
from tests.support.quick_stack import Killed, pipeline_stack

SEQUENCES = int(os.environ.get("STEADY_ECS_SEQUENCES", "40"))
STEPS = 10
LONGEST_UP = 3 * 1200 + 600


def kill():
    raise Killed


class History:
    def __init__(self, box, dice):
        self.box, self.dice = box, dice
        self.log = []
        self.numbers = itertools.count(2)
        self.sidecar_tag = box.push("sidecar:stable")
        self.stack = pipeline_stack(
            box,
            app={"pipeline_env": ["GIT_*"], "environment": {"LEVEL": "1"}},
            sidecars={"sidecar": {"image": self.sidecar_tag.reference, "image_mode": "follow"}},
        )
        self.seen = self.stack.seen
        self.release, self.commit = self.stack.first, None
        self.release_tag_moved = False
        self.locks = {self.sidecar_tag.digest}
        """The digests that a locked sidecar may rightly be on. More than one only after a failed or killed run."""
        self.scaled_to = None
        self.is_clean = True

    def step(self):
        actions = [self.edit_code] * 4 + [self.deploy] * 3 + [self.up] * 4
        actions += [
            self.break_code,
            self.edit_by_hand,
            self.move_sidecar_tag,
            self.move_release_tag,
            self.scale,
        ]
        actions += [
            self.killed_up,
            self.raced_up,
            self.flaky_up,
            self.stale_up,
            self.replacing_up,
            self.deploy_then_up,
        ]
        action = self.dice.choice(actions)
        self.log.append(action.__name__)
        action()

    # What the code's author does.

    @property
    def variables(self):
        return self.stack.container()["environment"]

    @property
    def code_is_broken(self):
        return "SANDBOX_BEHAVIOUR" in self.variables

    def edit_code(self):
        self.variables.pop("SANDBOX_BEHAVIOUR", None)
        what = self.dice.choice(["memory", "variable", "count", "mode", "starting image"])
        if what == "memory":
            self.stack.args["memory"] = self.dice.choice([512, 1024, 2048])
        elif what == "variable":
            self.variables["LEVEL"] = self.dice.choice("123")
        elif what == "count":
            self.stack.args["desired_count"] = self.dice.randint(1, 3)
        elif what == "mode":
            self.stack.container("sidecar")["image_mode"] = self.dice.choice(["follow", "locked"])
        else:
            self.stack.container()["image"] = self.box.push(f"web:v{next(self.numbers)}").reference
        self.is_clean = False

    def break_code(self):
        self.variables["SANDBOX_BEHAVIOUR"] = self.dice.choice(["crash", "oom"])
        self.is_clean = False

    # What everybody else does.

    def start_release(self, behaviour="healthy"):
        commit = f"v{next(self.numbers)}"
        image = self.box.push(f"web:{commit}", behaviour=behaviour)
        spelt = self.dice.choice([image.reference, image.pinned])
        return (
            image,
            commit,
            lambda wait: self.seen.deploy({"app": spelt}, env={"app": {"GIT_HASH": commit}}, wait=wait),
        )

    def released(self, image, commit):
        self.release, self.commit, self.release_tag_moved = image, commit, False

    def deploy(self, wait=True):
        self.box.settle()
        behaviour = self.dice.choice(["healthy", "healthy", "crash"])
        image, commit, send = self.start_release(behaviour)
        send(wait)
        if behaviour == "healthy":
            self.released(image, commit)
        if self.is_clean:
            assert self.stack.preview().changed == []

    def deploy_then_up(self):
        self.deploy(wait=False)
        self.box.clock.advance(self.dice.choice([0, 20, 80, 500, 900]))
        self.up(others_deploy=True)

    def edit_by_hand(self):
        self.box.settle()
        if self.dice.random() < 0.3 and self.scaled_to is None:
            self.seen.update(desiredCount=self.dice.randint(1, 4))
        elif not self.release_tag_moved:
            self.seen.deploy(env={"app": {"DEBUG": "1"}}, edit=lambda found: found.update(memory="2048"))
        self.is_clean = False

    def move_sidecar_tag(self):
        self.sidecar_tag = self.box.push("sidecar:stable")
        self.is_clean = False

    def move_release_tag(self):
        self.box.settle()
        if "@" not in self.seen.container()["image"]:
            self.box.push(self.release.reference.rpartition("/")[2])
            self.release_tag_moved = True

    def scale(self):
        self.box.settle()
        self.scaled_to = self.dice.randint(1, 4)
        self.seen.autoscale(self.scaled_to)

    # The ways that `up` can go.

    def run_up(self, **options):
        if self.stack.container("sidecar")["image_mode"] == "follow":
            self.locks.add(self.sidecar_tag.digest)
        began = self.box.clock.monotonic()
        try:
            return self.stack.up(fails=None, **options)
        finally:
            self.box.faults.clear()
            assert self.box.clock.monotonic() - began < LONGEST_UP

    def up(self, *, others_deploy=False, fault=lambda: None):
        before = self.seen.history
        was_at_rest = len(self.seen.service["deployments"]) == 1 and not others_deploy
        was_clean = self.is_clean
        fault()
        result = self.run_up()
        self.judge(result)
        if was_at_rest and not result.error:
            assert self.seen.since(before)[1] <= (0 if was_clean else 1)

    def flaky_up(self):
        self.up(fault=lambda: self.box.faults.flaky(5, seed=self.dice.randrange(1000)))

    def stale_up(self):
        self.up(fault=lambda: self.box.faults.stale_reads(self.dice.randint(1, 4)))

    def killed_up(self):
        calls = itertools.count(-self.dice.randrange(40))
        self.box.faults.after("*", kill, when=lambda _: next(calls) == 0)
        with suppress(Killed):
            self.judge(self.run_up())
        self.box.clock.advance(self.dice.choice([0, 0, 50, 3000]))

    def replacing_up(self):
        self.box.settle()
        if not self.code_is_broken:  # It would leave nothing running, which the other steps count on.
            self.release_tag_moved = False
            result = self.run_up(replace=True)
            if self.scaled_to:  # The autoscaler went with the old service.
                assert self.seen.service["desiredCount"] == self.scaled_to
                self.seen.autoscale(self.scaled_to)
            self.judge(result)

    def raced_up(self):
        self.box.settle()
        if self.code_is_broken:  # The pipeline would copy the broken revision, and fail by itself.
            return None
        image, commit, send = self.start_release()
        calls, wait = itertools.count(-self.dice.randrange(25)), self.dice.random() < 0.5
        race = self.box.faults.before("*", lambda: send(wait), when=lambda _: next(calls) == 0)
        result = self.run_up()
        if not race.hits:
            return self.judge(result)
        self.box.settle()
        was_refused = self.release_tag_moved and "has moved" in result.error
        self.released(image, commit)
        assert set(self.seen.digests()) == {image.digest}
        if not result.error:
            return self.judge(result)
        assert was_refused or (result.outcome.verdict is Verdict.SUPERSEDED and "took over" in result.error)
        return None

    def judge(self, result):
        if result.error:
            return self.judge_failure(result)
        assert not self.code_is_broken
        if not result.outcome or result.outcome.verdict is not Verdict.SUCCEEDED:
            self.box.settle()  # It had nothing to do, so someone else's rollout may still be under way.
        count = self.scaled_to or self.stack.args["desired_count"]
        assert self.seen.digests() == [self.release.digest] * count
        assert {task["taskDefinitionArn"] for task in self.seen.tasks} == {
            self.seen.service["taskDefinition"]
        }
        assert self.seen.revision["memory"] == str(self.stack.args["memory"])
        variables = self.seen.variables()
        del variables["STEADY_ECS_IMAGE"]
        assert variables == self.variables | ({"GIT_HASH": self.commit} if self.commit else {})
        (sidecar,) = set(self.seen.digests("sidecar"))
        follows = self.stack.container("sidecar")["image_mode"] == "follow"
        assert sidecar in ({self.sidecar_tag.digest} if follows else self.locks)
        self.locks = {sidecar}
        assert self.stack.preview().changed == []
        self.is_clean = True
        return None

    def judge_failure(self, result):
        if self.release_tag_moved and "has moved" in result.error:
            assert "steady-ecs deploy" in result.error
        else:
            assert self.code_is_broken, result.output
            assert result.outcome.verdict is Verdict.ROLLED_BACK, result.output
            assert result.outcome.diagnosis.cause in ("exited", "out-of-memory"), result.output
        self.box.settle()
        assert set(self.seen.digests()) == {self.release.digest}
        assert "SANDBOX_BEHAVIOUR" not in self.seen.variables()


@pytest.mark.parametrize("seed", range(SEQUENCES))
def test_the_promises_hold_over_a_random_history(box, seed, monkeypatch):
    dice = random.Random(seed)
    # Slow polls miss more of what happens between them, and make the test quick.
    interval = dice.choice([15, 40, 100])
    monkeypatch.setattr("steady_ecs.rollout.watch.POLL_SECONDS", interval)
    history = History(box, dice)
    try:
        for _ in range(STEPS):
            history.step()
        history.up()
    except AssertionError as error:
        error.add_note(f"Steps: {', '.join(history.log)}")
        raise
