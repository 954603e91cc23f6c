import json
import random
import re

from steady_ecs.cli.output import Output
from steady_ecs.text import harmless

PIECES = [
    "<",
    "{",
    "%",
    "}>",
    ":",
    "#",
    "[",
    "vso",
    "VSO",
    "teamcity",
    " ",
    "\t",
    "\xa0",
    "\n",
    "\r",
    "\x1b",
    "\\",
    '"',
]
OBEYED = re.compile(r"<\{%|^\s*::|##(vso|teamcity)?\[|[\r\x1b]", re.MULTILINE | re.IGNORECASE)


def texts():
    generator = random.Random(0)
    pieces = [*PIECES, "<{%", "::", "##"]
    return ["".join(generator.choices(pieces, k=12)) for _ in range(3000)]


def test_no_text_is_left_with_a_command_and_a_second_pass_changes_nothing():
    for text in texts():
        assert not OBEYED.search(harmless(text)), text
        assert harmless(harmless(text)) == harmless(text)


def test_ordinary_text_is_left_alone():
    text = "arn:aws:iam::1:role/a\n\t[::1]:80 ## 100% <{a}> café"
    assert harmless(text) == text


def test_json_holds_no_command_and_keeps_its_values(capsys):
    Output(as_json=True).result("", {"log": texts()})
    printed = capsys.readouterr().out
    assert not OBEYED.search(printed)
    assert json.loads(printed) == {"log": texts()}
