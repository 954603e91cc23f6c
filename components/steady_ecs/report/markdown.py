"""What happens to services, as Markdown for a pull request or a CI job's summary.

Users' text is only ever put in code spans and code blocks, where links, mentions and HTML have no effect.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from steady_ecs.frozen import frozen
from steady_ecs.model.identity import short_name
from steady_ecs.report.outcome import Outcome, Verdict, labelled
from steady_ecs.text import harmless, plural, printable

# GitHub refuses a comment of more than 65,536 characters.
MOST_CHARACTERS = 60_000
_MOST_LINES = 60
_LONGEST_LINE = 400


@frozen
class Section:
    subject: str
    """Such as a service's name. It may be empty."""
    headline: str
    """Our own words, which are not escaped."""
    lines: Sequence[str] = ()
    failed: bool = False


def words_for(verdict: Verdict) -> str:
    return verdict.value.replace("-", " ")


def outcome_section(outcome: Outcome, changes: Iterable[str] = ()) -> Section:
    """`changes` are lines that say what was to change."""
    rows, verdict = outcome.rows(), words_for(outcome.verdict)
    # A preview has foretold the images and some notes, which the outcome has too.
    said = {text for _, texts in rows for text in texts}
    lines = labelled([("Changes", [line for line in changes if line not in said]), *rows])
    if outcome.headline_only_repeats_verdict:  # The section's heading has the verdict.
        opening = labelled([("Revision", [short_name(outcome.revision)])])
    else:
        opening = [f"{outcome.headline}."]
    return Section(
        str(outcome.service), verdict, list(map(printable, opening + lines)), failed=not outcome.ok
    )


def markdown(title: Section, sections: Iterable[Section]) -> str:
    """At most `MOST_CHARACTERS`. Failures come first, so that they are the last to be left out."""
    blocks = [_block("### {} {}", title)]
    waiting = sorted(sections, key=lambda section: not section.failed)
    room = MOST_CHARACTERS - len(blocks[0]) - 100
    for index, section in enumerate(waiting):
        block = _block("{} **{}**", section)
        room -= len(block) + 1
        if room < 0:
            blocks.append(f"Left out for length: {plural(len(waiting) - index, 'more section')}.\n")
            break
        blocks.append(block)
    return "\n".join(blocks)


def _block(heading: str, section: Section) -> str:
    text = heading.format(_code(section.subject), section.headline).lstrip() + "\n"
    lines = [line for found in section.lines for line in found.split("\n")]
    if len(lines) > _MOST_LINES:
        # A report ends with what serves and what to try, so the middle goes.
        half = _MOST_LINES // 2
        lines[half:-half] = [f"... {plural(len(lines) - 2 * half, 'more line')} ..."]
    if not lines:
        return text
    body = "\n".join(map(_line, lines))
    fence = _backticks(body, least=3)
    return f"{text}\n{fence}text\n{body}\n{fence}\n"


def _code(text: str) -> str:
    line = _line(text)
    ticks, space = _backticks(line, least=1), " " if "`" in line else ""
    return f"{ticks}{space}{line}{space}{ticks}" if line else ""


def _line(text: str) -> str:
    line = harmless(printable(text))
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 3]}..."


def _backticks(text: str, *, least: int) -> str:
    """More than `text` has in a row, so that it cannot end its own span or block."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
