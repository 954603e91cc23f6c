"""Variables for a stack's `env` that make its engine behave like today's, or like the pinned one."""

import pytest

from steady_ecs_sandbox.engine import switches

# Today's CLI reads the second variable, and inherits options unasked, so these suit your own engine too.
RUN_PROGRAM = {switches.VARIABLE: switches.RUN_PROGRAM, "PULUMI_RUN_PROGRAM": "true"}
INHERIT_OPTIONS = {switches.VARIABLE: switches.INHERIT_OPTIONS}
OFF = {switches.VARIABLE: ""}


def both_ways(on):
    """Runs a test with `switches` off, and then on."""
    off = pytest.param(OFF, id="off", marks=pytest.mark.pinned_engine)
    return pytest.mark.parametrize("switches", [off, pytest.param(on, id="on")])
