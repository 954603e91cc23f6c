import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from steady_ecs.errors import InputError
from steady_ecs.model.keep_tags import PREFIX
from steady_ecs.model.lifecycle import (
    SHIELD_COUNT,
    StoredImage,
    evaluate,
    is_shielded,
    shield_rule,
    threat,
    threat_to_kept,
    with_shield,
)
from steady_ecs.model.lifecycle_policy import parse_policy
from steady_ecs.resources.repository.retention import policy_text
from tests.support.lifecycle import policy, rule

NOW = datetime(2026, 6, 1, tzinfo=UTC)
KEEP = f"{PREFIX}abc"


def image(name, age, *tags, **more):
    return StoredImage(name, tags, NOW - timedelta(days=age), **more)


def expired(rules, *images):
    return {digest: rule.priority for digest, rule in evaluate(rules, images, NOW).items()}


def test_a_count_keeps_the_newest_and_an_age_keeps_the_young():
    images = [image("old", 30, "v1"), image("new", 1, "v3"), image("mid", 7, "v2"), image("bare", 8)]
    assert expired(policy(rule("any", newest=2)), *images) == {"old": 10, "bare": 10}
    assert expired(policy(rule("untagged", days=7), rule(["v"], days=7)), *images) == {"bare": 10, "old": 20}


def test_an_earlier_rule_shields_what_it_selects_but_those_images_fill_later_counts():
    rules = policy(rule(["release"], newest=5), rule("any", newest=1))
    images = [image("a", 9, "release-1"), image("b", 5, "dev-1"), image("c", 1, "release-2")]
    assert expired(rules, *images) == {"b": 20}


def test_priority_decides_the_order_not_the_place_in_the_list():
    rules = policy(rule(["release"], newest=5), rule("any", days=1))
    rules["rules"].reverse()
    assert expired(rules, image("a", 9, "release-1")) == {}


def test_every_entry_of_a_list_must_match_and_only_a_star_is_special():
    images = [image("both", 9, "pr-1", "x-arm"), image("one", 9, "pr-2")]
    assert expired(policy(rule(["pr-*", "*-arm"], days=1)), *images) == {"both": 10}
    assert expired(policy(rule(["pr-?*"], days=1), rule(["[p]r*"], days=1)), *images) == {}


def test_children_live_as_long_as_their_index():
    images = [image("index", 9, "v1", children=frozenset({"child"})), image("child", 9)]
    assert expired(policy(rule("untagged", days=1)), *images) == {}
    assert expired(policy(rule("any", days=1)), *images) == {"index": 10, "child": 10}


def test_archiving_goes_by_the_last_pull_and_archive_rules_see_only_archived_images():
    archive, purge = rule("any", days=30), rule("any", days=90)
    archive["selection"]["countType"] = "sinceImagePulled"
    archive["action"] = {"type": "transition", "targetStorageClass": "archive"}
    purge["selection"] |= {"countType": "sinceImageTransitioned", "storageClass": "archive"}
    idle = image("idle", 400, "v1")
    images = [
        idle,
        replace(idle, digest="pulled", pulled_at=NOW),
        replace(idle, digest="just archived", archived_at=NOW),
        replace(idle, digest="long archived", archived_at=NOW - timedelta(days=91)),
    ]
    assert expired(policy(archive, purge), *images) == {"idle": 10, "long archived": 20}
    assert str(threat(policy(archive), ["v1"])) == "rule 10 (archive any image 30 days after the last pull)"
    assert threat(policy(purge), ["v1"]) is None


@pytest.mark.parametrize(
    ("rules", "tags", "priority"),
    [
        ([], ["v1"], None),
        ([rule("untagged", days=1)], ["v1"], None),
        ([rule("untagged", days=1)], [], 10),
        ([rule(["v"], newest=500)], ["v1", KEEP], 10),
        ([rule(["v", "prod"], newest=1)], ["v1"], None),
        ([rule([PREFIX], newest=SHIELD_COUNT), rule("any", days=1)], ["v1", KEEP], None),
        ([rule([PREFIX], newest=SHIELD_COUNT), rule("any", days=1)], ["v1"], 20),
        ([rule([PREFIX], newest=SHIELD_COUNT - 1)], [KEEP], 10),
    ],
)
def test_a_threat_is_the_first_selecting_rule_if_it_can_ever_fire(rules, tags, priority):
    assert getattr(threat(policy(*rules), tags), "priority", None) == priority


def test_a_tag_that_can_move_away_is_no_protection_for_a_kept_image():
    rules = policy(rule(["stable"], newest=SHIELD_COUNT), rule("any", days=1))
    assert threat(rules, ["stable", KEEP]) is None
    assert threat_to_kept(rules, KEEP, ["stable"]).priority == 20


@pytest.mark.parametrize(
    ("rules", "shielded"),
    [
        ([rule("untagged", days=1)], True),
        ([rule([f"{PREFIX}*"], newest=99999), rule("any", days=1)], True),
        ([rule(["dev"], days=1), rule([PREFIX], newest=SHIELD_COUNT)], False),
        ([rule([PREFIX, "prod"], newest=SHIELD_COUNT), rule("any", days=1)], False),
        ([rule(["*-keep-"], newest=SHIELD_COUNT), rule("any", days=1)], False),
        ([rule([PREFIX], newest=10)], False),
    ],
)
def test_only_a_shield_ahead_of_every_firing_rule_counts(rules, shielded):
    assert is_shielded(policy(*rules)) is shielded


def test_the_shield_goes_first_and_everything_else_is_kept():
    mine = policy(rule(["dev"], days=3) | {"future": 1}, rule("any", newest=9)) | {"note": "ours"}
    shielded = json.loads(with_shield(mine))
    assert shielded["note"] == "ours"
    first, second = mine["rules"]
    assert shielded["rules"] == [shield_rule(), first | {"rulePriority": 2}, second | {"rulePriority": 3}]
    assert json.loads(with_shield(None)) == {"rules": [shield_rule()]}


@pytest.mark.parametrize(
    ("rules", "message"),
    [([rule([PREFIX], days=30)], "still need"), ([rule([f"t{n}"], days=1) for n in range(50)], "51 rules")],
)
def test_a_policy_that_cannot_take_the_shield_is_refused(rules, message):
    with pytest.raises(InputError, match=message):
        with_shield(policy(*rules))


SELECTIONS = st.sampled_from(["any", "untagged", ["a"], ["b"], ["a", "b"], ["*1"], ["*"], ["steady"]])
RULES = st.builds(rule, SELECTIONS, newest=st.integers(1, 3), days=st.none() | st.integers(1, 9))
TAGS = st.sets(st.sampled_from(["a1", "a2", "b1", KEEP]))


@settings(derandomize=True, deadline=None)
@given(st.lists(RULES, max_size=4), st.lists(st.tuples(st.integers(0, 12), TAGS), max_size=8))
def test_the_shield_saves_kept_images_and_changes_nothing_else(rules, contents):
    images = [image(str(n), age, *tags) for n, (age, tags) in enumerate(contents)]
    before, shielded = evaluate(policy(*rules), images, NOW), with_shield(policy(*rules))
    assert set(evaluate(shielded, images, NOW)) == {d for d in before if KEEP not in images[int(d)].tags}
    assert all(threat(policy(*rules), images[int(digest)].tags) == by for digest, by in before.items())
    assert is_shielded(shielded)
    assert with_shield(shielded) == shielded


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_policy_saved_on_windows_reads_like_a_clean_one(encoding):
    clean = policy(rule("any", days=1))
    saved = json.dumps(clean, indent=2).replace("\n", "\r\n")
    assert parse_policy(saved.encode(encoding)) == parse_policy("\ufeff" + saved) == parse_policy(clean)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('{"rules": [,]}', "not valid JSON.*line 1 column 12"),
        ("[" * 100_000, "nested too deeply"),
        (" " * 1_000_000, "too long"),
        ({"Rules": []}, "expected"),
        (policy({"action": {"type": "expire"}}), r"rules\[0\].selection: this is missing"),
        (policy(rule("untaged", days=1)), "Did you mean 'untagged'"),
        (policy(rule("tagged", days=1)), "tagPrefixList or tagPatternList"),
        (policy(rule("any", newest=0)), "countNumber: expected a whole number of at least 1, not 0"),
        (policy(rule(["*a*b*c*d*"], days=1)), "too many"),
        ({"rules": [shield_rule(), shield_rule()]}, "two rules have rulePriority 1"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_malformed_policy_says_what_is_wrong_and_where(bad, message):
    with pytest.raises(InputError, match=message):
        parse_policy(bad)


def test_retention_follows_the_shield_and_the_rule_for_all_images_goes_last():
    text = policy_text(
        [{"keep_newest": 50.0}, {"tag_pattern": "pr-*", "keep_days": 14}, {"untagged": True, "keep_days": 1}],
        [rule(["b"], newest=2) | {"rulePriority": 7}, rule(["a"], newest=3) | {"rulePriority": 4}],
    )
    assert is_shielded(text)
    assert [str(rule) for rule in parse_policy(text).rules[1:]] == [
        "rule 2 (expire images tagged 'pr-*' 14 days after the push)",
        "rule 3 (expire untagged images 1 day after the push)",
        "rule 4 (expire images tagged 'a*' beyond the newest 3)",
        "rule 5 (expire images tagged 'b*' beyond the newest 2)",
        "rule 6 (expire any image beyond the newest 50)",
    ]


@pytest.mark.parametrize(
    ("retention", "raw", "message"),
    [
        ({"keep_days": 1}, None, "retention: expected a list"),
        ([{"keep_day": 1}], None, r"retention\[0\]: unknown key 'keep_day'. Did you mean 'keep_days'"),
        ([{"keep_days": 1, "keep_newest": 1}], None, "needs one of"),
        ([{"keep_days": "7"}], None, r"retention\[0\].keep_days: .* not '7'"),
        ([{"untagged": False, "keep_days": 1}], None, "selects every tagged image"),
        ([{"tag_pattern": None, "keep_days": 1}], None, "can match no tag"),
        ([{"tag_pattern": "^v[0-9]+", "keep_days": 1}], None, "can match no tag"),
        ([{"keep_days": 1}], [rule("any", newest=1)], r"lifecycle_rules\[0\]: .* same images as retention"),
        (None, [rule(["a"], days=1), shield_rule()], "to every rule, or to none"),
    ],
)
def test_bad_retention_is_refused_with_its_place(retention, raw, message):
    with pytest.raises(InputError, match=message):
        policy_text(retention, raw)
