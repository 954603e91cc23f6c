"""Hides the values of secrets in text. Every output goes through a `Masker`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from steady_ecs.text import HIDDEN

# In our own messages, masking a secret such as "1" or "true" would garble everything.
SHORTEST_IN_MESSAGES = 6


class Masker:
    """Finds a secret also where it overlaps another, or is escaped for JSON or a URL. Build it once and reuse it."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self.secrets = frozenset(secrets)
        # A secret of several lines reaches a log as several events.
        parts = {part.strip() for secret in self.secrets for part in (secret, *secret.splitlines())} - {""}
        self._all = _pattern(parts)
        self._long = _pattern({part for part in parts if len(part) >= SHORTEST_IN_MESSAGES})

    def with_secrets(self, more: Iterable[str]) -> Masker:
        secrets = self.secrets.union(more)
        return self if secrets == self.secrets else Masker(secrets)

    def log(self, line: str) -> str:
        """For what a container or a user's command has printed."""
        return _masked(line, self._all)

    def message(self, text: str) -> str:
        """For our own words, and AWS's or Pulumi's, which can quote a secret."""
        return _masked(text, self._long)


def _pattern(secrets: set[str]) -> re.Pattern[str] | None:
    """The longest form comes first, so that a match covers every secret that starts at the same place."""
    forms = sorted({form for secret in secrets for form in _forms(secret)}, key=len, reverse=True)
    return re.compile("|".join(map(re.escape, forms))) if forms else None


def _forms(secret: str) -> list[str]:
    in_json = [json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)]
    in_url = [quote(secret, safe, errors="replace") for safe in ("", "/")]
    return [secret, *in_json, *in_url, quote_plus(secret, errors="replace")]


def _masked(text: str, pattern: re.Pattern[str] | None) -> str:
    """Each search begins just after the start of the last match, so that overlapping secrets are found too."""
    pieces, done, position = [], 0, 0
    while pattern and (found := pattern.search(text, position)):
        if found.start() >= done:
            pieces += [text[done : found.start()], HIDDEN]
        done, position = max(done, found.end()), found.start() + 1
    return "".join([*pieces, text[done:]])
