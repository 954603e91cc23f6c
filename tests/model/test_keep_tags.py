from dataclasses import replace

import pytest

from steady_ecs.model.identity import ServiceId
from steady_ecs.model.image_ref import parse_reference
from steady_ecs.model.keep_tags import is_keep_tag, keep_tag, prefix_of, service_prefix

WEB = ServiceId("210987654321", "eu-west-1", "prod", "web")
DIGEST = "sha256:" + "0123456789abcdef" * 4


def test_the_format_that_registries_already_hold_does_not_change():
    assert keep_tag(WEB, DIGEST) == (
        "steady-ecs-keep-210987654321-eu-west-1-6754af9632a2-4b5e57f6eb2f-0123456789abcdef0123456789abcdef"
    )


def test_the_longest_names_still_make_a_docker_tag():
    tag = keep_tag(ServiceId("210987654321", "us-isof-southeast-10", "c" * 255, "S" * 255), DIGEST)
    assert parse_reference(f"app:{tag}").tag == tag
    assert is_keep_tag(tag)


@pytest.mark.parametrize(
    "change", [{"account": "111111111111"}, {"region": "eu-west-10"}, {"cluster": "prod2"}, {"name": "Web"}]
)
def test_a_tag_belongs_to_one_service_only(change):
    tag = keep_tag(replace(WEB, **change), DIGEST)
    assert prefix_of(tag) == service_prefix(replace(WEB, **change)) != service_prefix(WEB)
