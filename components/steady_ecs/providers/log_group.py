"""Remembers that a component has made a log group, which then stays when the code names another or none."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

MAKES = "makes_log_group"
"""An input: the code asks for the default group."""
KEEPS = "keeps_log_group"
"""An output: the code no longer asks for it, but an earlier update made it."""


def derive(olds: Mapping[str, Any], news: Mapping[str, Any]) -> dict[str, Any]:
    return {KEEPS: True} if not news.get(MAKES) and (olds.get(MAKES) or olds.get(KEEPS)) else {}
