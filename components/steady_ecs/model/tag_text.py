"""Free text in AWS tags, whose values have a narrow alphabet and 256 characters."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping

from steady_ecs.errors import InputError
from steady_ecs.model.names import NOTE_TAG

LONGEST_VALUE = 256
MOST_TAGS = 50
_MOST_PARTS = 4
_HASH_LENGTH = 16
_BETWEEN_FIELDS = "=/"  # `escape` never writes this.
# A value may not begin with "aws:", and spaces at its ends may be trimmed.
_NEEDS_ESCAPE = re.compile(r"[^A-Za-z0-9 _.:/+@-]|\A | \Z|(?<=\A[Aa][Ww][Ss]):")


def escape(text: str) -> str:
    """What a tag cannot hold becomes `=XX` for each of its bytes, as in mail."""

    def in_hex(found: re.Match[str]) -> str:
        return "".join(f"={byte:02X}" for byte in found[0].encode(errors="surrogateescape"))

    return _NEEDS_ESCAPE.sub(in_hex, text)


def fitted(name: str) -> str:
    """One tag's value. A name that is too long ends in its hash, so that two names never share a value."""
    value = escape(name)
    if len(value) <= LONGEST_VALUE:
        return value
    return value[: LONGEST_VALUE - _HASH_LENGTH] + hashlib.sha256(value.encode()).hexdigest()[:_HASH_LENGTH]


def unescape(value: str) -> str:
    def as_text(found: re.Match[str]) -> str:
        return bytes.fromhex(found[0].replace("=", "")).decode(errors="replace")

    return re.sub(r"(?:=[0-9A-F]{2})+", as_text, value)


def split(text: str, most: int, what: str) -> list[str]:
    """At most `most` tag values that together hold all of `text`."""
    values: list[str] = []
    rest = text
    while rest:
        if len(values) == most:
            raise InputError(
                f"{what} is too long: only {len(text) - len(rest)} of its {len(text)} characters fit in "
                "AWS tags, where most punctuation counts as three. Shorten it."
            )
        size = next(n for n in range(LONGEST_VALUE, 0, -1) if len(escape(rest[:n])) <= LONGEST_VALUE)
        values.append(escape(rest[:size]))
        rest = rest[size:]
    return values


def packed(*fields: str) -> str:
    """Several texts in one tag's value. What does not fit is cut from the end."""
    value = _BETWEEN_FIELDS.join(map(escape, fields))
    if len(value) <= LONGEST_VALUE:
        return value
    # Escapes at the end are dropped, because the cut may have split one.
    return re.sub(r"(=[0-9A-F]{0,2})*$", "", value[: LONGEST_VALUE - 3]) + "..."


def unpacked(value: str, count: int) -> list[str] | None:
    """None unless it holds `count` fields."""
    fields = value.split(_BETWEEN_FIELDS)
    return list(map(unescape, fields)) if len(fields) == count else None


def note_tags(note: str) -> dict[str, str]:
    return dict(zip(_keys(), split(note, _MOST_PARTS, "the note"), strict=False))


def note_of(tags: Mapping[str, str]) -> str:
    return "".join(unescape(tags.get(key, "")) for key in _keys())


def _keys() -> list[str]:
    return [NOTE_TAG, *(f"{NOTE_TAG}-{part}" for part in range(2, _MOST_PARTS + 1))]
