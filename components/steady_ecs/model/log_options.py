"""Log options, read as the program that consumes them reads them."""

from __future__ import annotations

from collections.abc import Mapping

# Docker reads a log driver's booleans with Go's strconv.ParseBool, which knows exactly these spellings.
_DOCKER_TRUE = frozenset({"1", "t", "T", "true", "True", "TRUE"})
# Fluent Bit's flb_utils_bool takes these in any case.
_FLUENT_BIT_TRUE = frozenset({"true", "on", "yes"})


def creates_log_group(options: Mapping[str, str]) -> bool:
    """Whether the awslogs driver creates its group when that is missing. Docker's keys are case-sensitive."""
    return options.get("awslogs-create-group") in _DOCKER_TRUE


def fluent_bit_options(options: Mapping[str, str]) -> dict[str, str]:
    """A FireLens output's options with lower-case keys. Fluent Bit ignores a key's case, and trims values."""
    return {key.lower(): value.strip() for key, value in options.items()}


def router_creates_log_group(options: Mapping[str, str]) -> bool:
    """Whether Fluent Bit's CloudWatch output creates its group when that is missing."""
    return fluent_bit_options(options).get("auto_create_group", "").lower() in _FLUENT_BIT_TRUE
