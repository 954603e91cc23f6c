"""The rules about releases, over seeded random histories of an application."""

import itertools
import random
import time
from datetime import UTC, datetime, timedelta

import pytest

from steady_ecs.errors import RefusedError
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.names import RELEASE_TAG
from steady_ecs.model.ownership import Ownership
from steady_ecs.model.revision import Revision
from steady_ecs.release.member import History, Member, PastDeployment
from steady_ecs.release.promotion import check_sources
from steady_ecs.release.rollback_together import choose, ways_back
from steady_ecs.release.split import splits
from steady_ecs.release.value import Release
from steady_ecs.threads import each

START = datetime(2026, 1, 1, tzinfo=UTC)
OWNERS = {"app": Ownership("pipeline", env=("FLAG",)), "otel": Ownership("follow")}
NAMES = ("web", "worker", "cron")
SEEDS = range(200)


def digest(number):
    return f"sha256:{number:064x}"


def revision(name, number, image, flag="0", *, memory="512", sidecar=0, tags=None):
    variables = [{"name": "FLAG", "value": flag}, {"name": "MEMORY", "value": memory}]
    containers = [
        {"name": "app", "image": f"shop:v{image}@{digest(image)}", "environment": variables},
        {"name": "otel", "image": f"otel@{digest(sidecar)}"},
    ]
    return Revision(f"{name}:{number}", {"memory": memory, "containerDefinitions": containers}, tags or {})


def application(seed, *, ends_together):
    """Joint releases, releases to one member, and changes of configuration."""
    rng, histories, images = random.Random(seed), {name: [] for name in NAMES}, dict.fromkeys(NAMES, 0)
    steps = ["joint", *rng.choices(["joint", "alone", "configuration"], k=rng.randrange(8))]
    for number, step in enumerate(steps + ["joint"] * ends_together, 1):
        for name in NAMES if step == "joint" else [rng.choice(NAMES)]:
            images[name] = images[name] if step == "configuration" else number
            tags = {RELEASE_TAG: f"joint {number}"} if step == "joint" else {}
            made = revision(name, number, images[name], memory=str(number), tags=tags)
            at = START + timedelta(hours=number, seconds=rng.random())
            histories[name].insert(
                0, PastDeployment(made, f"{name}/{number}", at, {"app": digest(images[name])})
            )
    return [
        Member(
            ServiceId("1", "r", "prod", name),
            OWNERS,
            Release.of(history[0].revision, {}, OWNERS),
            history[0].id,
            history,
            history[0].finished_at,
        )
        for name, history in histories.items()
    ]


def test_only_what_the_pipeline_owns_tells_releases_apart():
    def release(*arguments, **more):
        return Release.of(revision("web", *arguments, **more), {}, OWNERS)

    assert release(1, 1) == release(2, 1, memory="1024", sidecar=9, tags={RELEASE_TAG: "other"})
    assert release(1, 1) != release(1, 2) and release(1, 1) != release(1, 1, "1")


def test_a_tag_is_the_same_release_as_the_digest_that_it_ran():
    pinned, tagged = revision("web", 1, 1), revision("web", 2, 1)
    tagged.definition["containerDefinitions"][0]["image"] = "shop:main"
    assert Release.of(tagged, {"app": digest(1)}, OWNERS) == Release.of(pinned, {}, OWNERS)
    assert Release.of(tagged, {"app": digest(2)}, OWNERS) != Release.of(pinned, {}, OWNERS)


def test_a_release_goes_onto_todays_configuration_and_changes_nothing_else():
    old, today = revision("web", 1, 1, "old"), revision("web", 2, 2, "new", memory="1024", sidecar=5)
    release = Release.of(old, {}, OWNERS)
    merged = Revision("web:3", release.on(today, OWNERS))
    assert Release.of(merged, {}, OWNERS) == release
    assert merged.definition["memory"] == "1024" and merged.containers["otel"] == today.containers["otel"]
    assert {"name": "MEMORY", "value": "1024"} in merged.containers["app"]["environment"]


def test_services_are_split_and_not_promoted_exactly_when_their_digests_differ():
    found = set()
    for seed in SEEDS:
        members = application(seed, ends_together=False)
        differ = len({member.present.digest("app") for member in members}) > 1
        found.add(differ)
        assert bool(splits(members)) == differ, seed
        if differ:
            with pytest.raises(RefusedError, match="do not run one release"):
                check_sources(members)
        else:
            check_sources(members)
    assert found == {True, False}


def test_a_rollback_never_parts_services_that_run_one_image_whatever_their_order():
    went_back = 0
    for seed in SEEDS:
        members, results = application(seed, ends_together=True), set()
        for order in (members, members[::-1]):
            try:
                choices = choose(order)
            except RefusedError:
                results.add(None)
                continue
            results |= {(choices[member].target or member.present).digest("app") for member in members}
        assert members[0].present.digest("app") not in results, seed
        assert len(results) == 1, seed
        went_back += results != {None}
    assert went_back > len(SEEDS) / 2


def test_rollbacks_in_a_row_end_and_never_return_to_an_image_that_one_has_left():
    for seed in SEEDS:
        members = application(seed, ends_together=True)
        steps = list(itertools.islice(ways_back(members), 50))
        assert len(steps) < 50, seed
        for member in members:
            path = [member.present, *(step[member] for step in steps if member in step)]
            assert len({release.digest("app") for release in path}) == len(path), seed


def test_several_threads_can_read_one_history_and_it_is_read_once():
    reads = []

    def read():
        for number in range(5):
            reads.append(number)
            time.sleep(0.001)  # Lets another thread in, as a call to AWS does.
            yield number

    history = History(read)
    assert each(lambda _: list(history), range(4)) == [[0, 1, 2, 3, 4]] * 4 and reads == [0, 1, 2, 3, 4]
