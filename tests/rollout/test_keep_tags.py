import json
from dataclasses import replace

import pytest

from steady_ecs.aws.session import Aws
from steady_ecs.model.identity import ServiceId
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.keep_tags import keep_tag
from steady_ecs.model.lifecycle import with_shield
from steady_ecs.rollout.keep_tags import keep_images
from tests.support.lifecycle import policy, rule

WEB = ServiceId("123456789012", "us-east-1", "prod", "web")
WEEK = 7 * 24 * 3600


def keep(box, *pushed, service=WEB):
    images = [(parse_reference(image.reference), image.digest) for image in pushed]
    return keep_images(Aws(box.session()._session, clock=box.clock), service, images)


def tags_by_digest(ecr):
    details = ecr.describe_images(repositoryName="app")["imageDetails"]
    return {image["imageDigest"]: set(image.get("imageTags", ())) for image in details}


def set_policy(box, text):
    box.client("ecr").put_lifecycle_policy(repositoryName="app", lifecyclePolicyText=text)


def test_a_kept_image_and_its_children_outlive_a_moved_tag_and_the_rules(box):
    kept = box.push("app:stable", platforms=["amd64", "arm64"])
    others = [box.push("app:stable"), box.push("app:stable")]
    set_policy(box, with_shield(policy(rule("untagged", days=1), rule("any", days=1))))
    (protection,) = keep(box, kept)
    box.clock.advance(WEEK)
    assert (protection.image, protection.protected) == (kept.pinned, True)
    assert set(box.run_lifecycle()) == {image.digest for image in others}
    assert set(tags_by_digest(box.client("ecr"))) == {kept.digest, *kept.children}


def test_each_service_tags_each_image_once_even_in_an_immutable_repository(box):
    box.client("ecr").create_repository(repositoryName="app", imageTagMutability="IMMUTABLE")
    first, second, worker = box.push("app:v1"), box.push("app:v2"), replace(WEB, name="worker")
    box.calls.clear()
    assert [protection.protected for protection in keep(box, first, second, first)] == [True, True]
    assert len(box.calls) == 4
    box.calls.clear()
    keep(box, first, second)
    assert sorted(call.operation for call in box.calls) == ["BatchGetImage", "GetLifecyclePolicy"]
    keep(box, first, service=worker)
    assert tags_by_digest(box.client("ecr")) == {
        first.digest: {"v1", keep_tag(WEB, first.digest), keep_tag(worker, first.digest)},
        second.digest: {"v2", keep_tag(WEB, second.digest)},
    }


def test_an_image_in_another_account_and_region_is_tagged_there(box):
    there = {"account": "210987654321", "region": "eu-north-1"}
    image = box.push("app:v1", **there)
    assert keep(box, image)[0].protected
    assert keep_tag(WEB, image.digest) in tags_by_digest(box.client("ecr", **there))[image.digest]


def test_images_outside_private_ecr_are_left_out(box):
    images = [(parse_reference("public.ecr.aws/nginx/nginx:1"), "sha256:" + "0" * 64)]
    assert keep_images(Aws(box.session()._session), WEB, images) == []
    assert box.calls == []


@pytest.mark.parametrize(
    ("selects", "protected"), [("untagged", True), (["pr-"], True), (["v"], False), ("any", False)]
)
def test_without_a_shield_the_verdict_is_what_ecr_then_does(box, selects, protected):
    image = box.push("app:v1")
    set_policy(box, json.dumps(policy(rule(selects, days=1))))
    (protection,) = keep(box, image)
    box.clock.advance(WEEK)
    assert protection.protected is protected
    assert box.run_lifecycle() == ([] if protected else [image.digest])
    assert ("rule 10 (expire" in protection.reason) is not protected


@pytest.mark.parametrize("denied", ["BatchGetImage", "PutImage", "GetLifecyclePolicy", "DescribeImages"])
def test_a_denied_call_leaves_the_image_unprotected_and_the_rest_go_on(box, denied):
    image, other = box.push("app:v1"), box.push("other:v1")
    set_policy(box, json.dumps(policy(rule(["pr-"], days=1))))
    box.faults.deny(denied, when=lambda call: call.params["repositoryName"] == "app")
    refused, fine = keep(box, image, other)
    assert (refused.protected, fine.protected) == (False, True)
    assert denied in refused.reason


def test_with_no_policy_an_image_is_safe_even_if_it_cannot_be_tagged(box):
    box.faults.deny("PutImage")
    (protection,) = keep(box, box.push("app:v1"))
    assert protection.protected
    assert "no keep-tag" in protection.reason


def test_an_image_or_repository_that_is_gone_is_unprotected(box):
    image = box.push("app:v1")
    gone = replace(image, digest="sha256:" + "0" * 64), replace(image, repository=f"{image.repository}2")
    no_image, no_repository = keep(box, *gone)
    assert (no_image.protected, no_repository.protected) == (False, False)
    assert "no longer" in no_image.reason
    assert "no ECR repository 'app2'" in no_repository.reason


def test_a_tag_whose_reply_was_lost_still_counts(box):
    image = box.push("app:v1")
    set_policy(box, with_shield(policy(rule("any", days=1))))
    lost = box.faults.fail("PutImage", times=1, after_write=True)
    assert keep(box, image)[0].protected
    assert lost.hits == 1
