"""The reference is what the source says today, and leaves nothing out."""

import re
import typing

import pulumi
import pytest

from tests.docs.reference import PAGE, PUBLIC, page

ARGUMENTS = {name: found for name, found in PUBLIC.items() if typing.is_typeddict(found)}
# `pulumi.Input` names these in a string.
_NAMES_IN_INPUT = {"Output": pulumi.Output, "T": typing.Any}


def test_the_reference_is_up_to_date():
    assert PAGE.read_text(encoding="utf-8") == page(), "Run: .venv/bin/python tests/docs/reference.py"


def rows_of(name):
    """Each key's name, and whether it is marked as required."""
    text = PAGE.read_text(encoding="utf-8")
    if name == "TaskDefinitionArgs":
        listed = re.findall(r"`(\w+)`", re.search(r"It takes these arguments of .*?\.\n", text, re.DOTALL)[0])
        return {key: rows_of("ServiceArgs")[key] for key in listed}
    if heading := re.search(rf"^(## {name.removesuffix('Args')}|### {name})$", text, re.MULTILINE):
        start, prefix = heading.end(), ""
    else:
        parent = re.search(rf"^\| `([^`]+)` \| [^|]*`{name}`", text, re.MULTILINE)
        start, prefix = parent.end(), re.escape(parent[1]) + r"(?:\[\]|\.\*)?\."
    table = text[start:].partition("\n#")[0].partition("| Attribute |")[0]
    rows = re.findall(rf"^\| `{prefix}(\w+)` (.*)", table, re.MULTILINE)
    return {key: "**required**" in rest for key, rest in rows}


@pytest.mark.parametrize("name", ARGUMENTS)
def test_each_key_has_a_row_that_says_whether_it_is_required(name):
    hints = typing.get_type_hints(ARGUMENTS[name], include_extras=True, localns=_NAMES_IN_INPUT)
    assert rows_of(name) == {key: typing.get_origin(hint) is typing.Required for key, hint in hints.items()}
