"""Whether a rolling deployment has room to move."""

from __future__ import annotations

import math

MOST_TASKS = 5000
# A percentage of a count rounds the same way every hundred counts, and a higher count has more room. So only
# the first hundred counts of a range can hold its first deadlock.
_ROUNDING_PERIOD = 100


def can_progress(count: int, minimum_percent: int, maximum_percent: int) -> bool:
    """ECS must be allowed either to stop an old task or to start a new one."""
    must_keep = math.ceil(count * minimum_percent / 100)
    may_run = count * maximum_percent // 100
    return count == 0 or must_keep < count or may_run > count


def first_deadlock(counts: range, minimum_percent: int, maximum_percent: int) -> int | None:
    """The lowest of `counts` at which a deployment would never move."""
    candidates = counts[: _ROUNDING_PERIOD + 1]
    return next((n for n in candidates if not can_progress(n, minimum_percent, maximum_percent)), None)
