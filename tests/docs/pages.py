"""The manual's pages, parsed."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PAGES = [
    str(path.relative_to(ROOT))
    for pattern in ("README.md", "CHANGELOG.md", "docs/*.md", "examples/*/README.md")
    for path in sorted(ROOT.glob(pattern))
]


@dataclass(frozen=True)
class Block:
    page: str
    line: int
    language: str
    text: str
    section: str
    """The heading of the second level that it stands under."""

    def __str__(self):
        return f"{self.page}:{self.line}"


def blocks(page, *languages):
    tokens, section, found = _tokens(page), "", []
    for at, token in enumerate(tokens):
        if token.type == "heading_open" and token.tag == "h2":
            section = tokens[at + 1].content
        elif token.type == "fence" and (not languages or token.info in languages):
            found.append(Block(page, token.map[0] + 1, token.info, token.content, section))
    return found


def block_with(page, text):
    (found,) = [block for block in blocks(page) if text in block.text]
    return found


def code_spans(page):
    return [token.content for token in _inline(page) if token.type == "code_inline"]


def links(page):
    return [token.attrs["href"] for token in _inline(page) if token.type == "link_open"]


def anchors(page):
    """As GitHub makes them from headings."""
    tokens = _tokens(page)
    headings = [tokens[at + 1].content for at, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse((ROOT / page).read_text(encoding="utf-8"))


def _inline(page):
    return [child for token in _tokens(page) for child in token.children or ()]
