"""The checks on a schedule and its time zone, for scheduled tasks and for scaling."""

from __future__ import annotations

import re
import zoneinfo

from steady_ecs.errors import InputError
from steady_ecs.text import nearest, shown

_CRON_FIELDS = (
    ("minute", 0, 59),
    ("hour", 0, 23),
    ("day of the month", 1, 31),
    ("month", 1, 12),
    ("day of the week", 1, 7),
    ("year", 1970, 2199),
)
# A step, the 2 of "3#2" and the 3 of "L-3" are not values of their field. AWS may read "0/5" as "*/5".
_NOT_A_VALUE = re.compile(r"(?:\b0)?/\d+|#\d+|L-\d+")
# AWS does not document whether it takes an offset, so one is left for it to judge.
_UTC_OR_OFFSET = re.compile(r"UTC|Z|(?:UTC?|GMT)?[+-][\d:]+")


def checked_schedule(path: str, expression: str) -> str:
    cron = re.fullmatch(r"cron\((.*)\)", expression)
    if cron and len(fields := cron[1].split()) == 6 and (fields[2] == "?") != (fields[4] == "?"):
        _check_ranges(path, fields)
        return expression
    if re.fullmatch(r"rate\([1-9]\d* (minute|hour|day)s?\)|at\(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\)", expression):
        return expression
    raise InputError(
        f"{shown(expression)} is not a schedule. Write rate(5 minutes), at(2030-01-31T08:00:00) or "
        "cron(0 8 ? * MON-FRI *), which has six fields and a '?' for one of the two days.",
        path=path,
    )


def _check_ranges(path: str, fields: list[str]) -> None:
    for text, (name, least, most) in zip(fields, _CRON_FIELDS, strict=True):
        numbers = re.findall(r"\d{1,9}", _NOT_A_VALUE.sub("", text))
        if not all(least <= int(number) <= most for number in numbers):
            raise InputError(f"the {name} {shown(text)} is out of range. Use {least} to {most}.", path=path)


def checked_timezone(path: str, name: str) -> str:
    if _UTC_OR_OFFSET.fullmatch(name) or _is_zone(name):
        return name
    zones = {zone.lower(): zone for zone in zoneinfo.available_timezones()}
    # Some machines have no database, or one without the older names, which AWS accepts.
    if "us/eastern" not in zones or name.lower() in zones:
        return name
    of_city = [key for key in sorted(zones) if key.endswith(f"/{name.lower()}")]
    example = zones[[*of_city, *nearest(name.lower(), zones), "us/eastern"][0]]
    raise InputError(
        f"{shown(name)} is not a time zone. Give its IANA name, such as {shown(example)}. "
        "If the zone is new, update this machine's tzdata.",
        path=path,
    )


def _is_zone(name: str) -> bool:
    """Reads one file, where listing the zones reads them all."""
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True
