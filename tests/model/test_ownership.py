import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from steady_ecs.errors import RefusedError
from steady_ecs.model.diff import differences
from steady_ecs.model.names import OWNERSHIP_LABEL
from steady_ecs.model.ownership import Ownership, merge, ownership_of
from steady_ecs.model.revision import Revision, containers_of, variables_of
from tests.support.definitions import definitions, quick, respelt

OWNERS = st.builds(
    Ownership,
    image=st.sampled_from(["follow", "pipeline"]),
    env=st.sampled_from([(), ("GIT_*",), ("A", "GIT_HASH"), ("*",)]),
    fields=st.sampled_from([(), ("command",), ("docker_labels",)]),
)


def template_of(definition, label):
    template = copy.deepcopy(definition) | {"family": "web-template"}
    for container in template["containerDefinitions"]:
        container["dockerLabels"] = container.get("dockerLabels", {}) | {OWNERSHIP_LABEL: label}
    return Revision("arn:aws:ecs:r:1:task-definition/web-template:1", template)


@quick
@given(definitions(), definitions(), OWNERS)
def test_each_field_comes_from_its_owner(code, live, owner):
    merged = merge(template_of(code, owner.to_label()), containers_of(live))
    assert (merged["family"], merged["memory"]) == ("web", code["memory"])
    assert containers_of(merged).keys() == containers_of(code).keys()
    for name, result in containers_of(merged).items():
        declared = containers_of(code)[name]
        if name not in containers_of(live) and containers_of(live).keys() - containers_of(code).keys():
            continue  # It may be a renamed container, which `test_renames.py` covers.
        released = containers_of(live).get(name, declared)
        assert result["image"] == (released if owner.image == "pipeline" else declared)["image"]
        assert result.get("command") == (released if "command" in owner.fields else declared).get("command")
        assert result.get("memory") == declared.get("memory")
        labels = {key: value for key, value in result["dockerLabels"].items() if "steady-ecs" not in key}
        assert labels == (released if "docker_labels" in owner.fields else declared).get("dockerLabels", {})
        for variable in ("A", "B", "GIT_HASH", "GIT_REF"):
            handed_over = bool({"*", variable, variable[:4] + "*"} & set(owner.env))
            expected = variables_of(released if handed_over else declared).get(variable)
            assert variables_of(result).get(variable) == expected


@quick
@given(definitions(), definitions(), OWNERS)
def test_merging_what_was_merged_changes_nothing(code, live, owner):
    template = template_of(code, owner.to_label())
    once = merge(template, containers_of(live))
    assert differences(once, merge(template, containers_of(respelt(once)))) == []


def test_the_stored_record_keeps_its_format():
    label = '{"env":["GIT_*"],"fields":["command"],"image":"pipeline","start":"a:1","version":1}'
    owner = Ownership("pipeline", ("GIT_*",), ("command",), "a:1")
    assert owner.to_label() == label
    assert ownership_of(template_of({"containerDefinitions": [{"name": "app"}]}, label)) == {"app": owner}


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        (json.dumps({"version": 3, "image": "new"}), "newer steady-ecs"),
        ("{", "cannot be read"),
        ("[]", "cannot be read"),
    ],
)
def test_a_record_from_the_future_or_a_broken_one_is_refused(label, expected):
    with pytest.raises(RefusedError, match=expected):
        ownership_of(template_of({"containerDefinitions": [{"name": "app"}]}, label))
