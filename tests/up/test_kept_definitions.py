"""The keep-tags of a `TaskDefinition` and an `Image`, from their first `up` to `prune`."""

import pytest

from tests.support.cli import steady_ecs
from tests.support.fleet import DAY, SHIELD, UNTAGGED, expire, foreign, kept, stored
from tests.support.stacks import Stack

pytestmark = pytest.mark.engine

PROGRAM = """
    from steady_ecs import Image, TaskDefinition

    TaskDefinition("job", containers={{"job": {{"image": "{job}"}}}})
    TaskDefinition("bare", containers={{"job": {{"image": "{bare}", "image_mode": "locked"}}}}, keep_images=False)
    Image("tool", image="{tool}", image_mode="locked")
"""


def test_a_pinned_digest_is_kept_while_it_is_in_use_and_freed_afterwards(live_box, tmp_path):
    box = live_box
    first = {name: box.push(f"app:{name}") for name in ("job", "bare", "tool")}
    expire(box, "app", SHIELD, UNTAGGED)
    stack = Stack(box, tmp_path, PROGRAM.format(**{name: image.reference for name, image in first.items()}))
    stack.up()
    second = {name: box.push(f"app:{name}") for name in first}
    box.clock.advance(2 * DAY)
    box.run_lifecycle()
    assert "nothing to prune" in steady_ecs(box, "prune", "--deleted-services", "--yes").out
    assert [image.digest in stored(box, "app") for image in first.values()] == [True, False, True]

    stack.up()
    assert kept(box, "app").keys() == {first["job"].digest, second["job"].digest, first["tool"].digest}
    steady_ecs(box, "prune", "--deleted-services", "--yes")
    assert kept(box, "app") == {second["job"].digest: 1, first["tool"].digest: 1}

    foreign(box, "user", {"app": second["job"].pinned})
    stack.destroy()
    assert first["tool"].digest in stored(box, "app")
    steady_ecs(box, "prune", "--deleted-services", "--yes")
    assert kept(box, "app") == {second["job"].digest: 1}
