"""Relative links lead somewhere, and the README leads to every page."""

from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, ROOT, anchors, links


def is_broken(page, link):
    parts = urlsplit(link)
    if parts.scheme:
        return False
    target = (ROOT / page).parent / unquote(parts.path) if parts.path else ROOT / page
    return not target.exists() or bool(parts.fragment and parts.fragment not in anchors(target))


@pytest.mark.parametrize("page", PAGES)
def test_relative_links_reach_a_file_and_a_heading(page):
    assert [link for link in links(page) if is_broken(page, link)] == []


@pytest.mark.parametrize("link", ["no-such-page.md", "rollouts.md#no-such-heading", "#no-such-heading"])
def test_a_broken_link_is_noticed(link):
    assert is_broken("docs/ownership.md", link)


def test_the_readme_links_to_every_page():
    assert {page for page in PAGES if page.startswith("docs/")} - set(links("README.md")) == set()
